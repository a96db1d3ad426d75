"""Counts a model's votes over noisy graphs, in vmapped batches of bounded memory.

Sample s depends only on the key and on s, so the counts do not depend on the batch size or on the buffers.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from res_jax.sampling import Buffers, edgeless_logits, noisy_classes
from robustgraph import progress
from robustgraph.graph import Edges, Graph
from robustgraph.layers import Params
from robustgraph.method import Method, compiled

_SAMPLES_A_CALL = 50


def default_batch_size(buffers: Buffers) -> int:
    """A CPU is fastest when a batch stays in its cache. An accelerator gets about a gigabyte."""
    budget = 2**23 if jax.default_backend() == "cpu" else 2**30
    per_sample = 4096 * (buffers.nodes + buffers.edges)
    return int(np.clip(budget // per_sample, 1, 256))


def tally(
    method: Method,
    params: Params,
    prepared: Any,
    adjacency: Edges,
    key: PRNGKeyArray,
    samples: Int[Array, "samples"],
    beta: float,
    buffers: Buffers,
    batch_size: int,
) -> tuple[Int[Array, "nodes classes"], Bool[Array, "samples"]]:
    """Returns the votes of the numbered `samples`, and which of them overflowed and so cast no vote.

    A negative number is padding. This function is pure, and works under `jit`.
    """
    edgeless = edgeless_logits(method, params, prepared, adjacency.num_nodes)
    isolated = edgeless.argmax(axis=1)

    def vote(sample: Array) -> Array:
        sample_key = jax.random.fold_in(key, sample)
        return noisy_classes(method, params, prepared, isolated, adjacency, sample_key, beta, buffers)

    def add_batch(votes: Array, batch: Array) -> tuple[Array, Array]:
        classes = jax.vmap(vote)(batch)
        cast = (classes[..., None] == jnp.arange(edgeless.shape[1])) & (batch >= 0)[:, None, None]
        return votes + cast.sum(axis=0, dtype=jnp.int32), (classes[:, 0] < 0) & (batch >= 0)

    batch_size = min(batch_size, len(samples))
    batches = jnp.pad(samples, (0, -len(samples) % batch_size), constant_values=-1).reshape(-1, batch_size)
    votes, overflowed = jax.lax.scan(add_batch, jnp.zeros(edgeless.shape, jnp.int32), batches)
    return votes, overflowed.ravel()[: len(samples)]


_tally = jax.jit(tally, static_argnames=("method", "beta", "buffers", "batch_size"))


@compiled
def _prepare(method: Method, params: Params, graph: Graph) -> Any:
    return method.prepare(params, graph.features)


def count_votes(
    method: Method,
    params: Params,
    graph: Graph,
    key: PRNGKeyArray,
    beta: float,
    samples: int,
    batch_size: int | None = None,
    buffers: Buffers | None = None,
) -> Int[np.ndarray, "nodes classes"]:
    """Returns exact counts over `samples` noisy graphs, with progress. Not for use in `jit`.

    A sample that overflows the buffers is run again, with the same coins, at full size.
    """
    buffers = buffers or Buffers.for_graph(graph.adjacency, beta)
    batch_size = min(batch_size or default_batch_size(buffers), samples)
    run = partial(_tally, method, params, _prepare(method, params, graph), graph.adjacency, key, beta=beta)
    per_call = -(-min(_SAMPLES_A_CALL, samples) // batch_size) * batch_size
    total: Any = 0
    for start in progress.track(range(0, samples, per_call), "voting"):
        numbers = np.arange(start, start + per_call, dtype=np.int32)
        numbers[numbers >= samples] = -1
        votes, overflowed = run(numbers, buffers=buffers, batch_size=batch_size)
        total += np.asarray(votes, np.int64)
        for number in numbers[np.asarray(overflowed)]:
            total += np.asarray(run(number[None], buffers=Buffers.full(graph.adjacency), batch_size=1)[0])
    return total
