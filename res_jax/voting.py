"""Counts a model's votes over noisy graphs, in vmapped batches of bounded memory.

Sample s depends only on the key and on s, so the counts do not depend on the batch size or on the buffers.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from res_jax.sampling import Buffers, Shared, expected_counts, noisy_classes, share
from robustgraph import progress
from robustgraph.graph import Edges, Graph
from robustgraph.layers import Params
from robustgraph.method import Method

_SAMPLES_A_CALL = 50
_MOST_THREADS = 4


def default_batch_size(buffers: Buffers) -> int:
    """A CPU is fastest when a batch stays in its cache. An accelerator gets about a gigabyte."""
    budget = 2**23 if jax.default_backend() == "cpu" else 2**30
    per_sample = 4096 * (buffers.nodes + buffers.edges)
    return int(np.clip(budget // per_sample, 1, 256))


def tally(
    method: Method,
    params: Params,
    shared: Shared,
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

    def vote(sample: Array) -> Array:
        sample_key = jax.random.fold_in(key, sample)
        return noisy_classes(method, params, shared, adjacency, sample_key, beta, buffers)

    def add_batch(votes: Array, batch: Array) -> tuple[Array, Array]:
        classes = jax.vmap(vote)(batch)
        cast = (classes[..., None] == jnp.arange(shared.edgeless.shape[1])) & (batch >= 0)[:, None, None]
        return votes + cast.sum(axis=0, dtype=jnp.int32), (classes[:, 0] < 0) & (batch >= 0)

    batch_size = min(batch_size, len(samples))
    batches = jnp.pad(samples, (0, -len(samples) % batch_size), constant_values=-1).reshape(-1, batch_size)
    votes, overflowed = jax.lax.scan(add_batch, jnp.zeros(shared.edgeless.shape, jnp.int32), batches)
    return votes, overflowed.ravel()[: len(samples)]


_tally = jax.jit(tally, static_argnames=("method", "beta", "buffers", "batch_size"))


@partial(jax.jit, static_argnames=("method", "lone_edges"))
def _share(method: Method, params: Params, graph: Graph, lone_edges: bool) -> Shared:
    return share(method, params, method.prepare(params, graph.inputs), graph.adjacency, lone_edges)


def count_votes(
    method: Method,
    params: Params,
    graph: Graph,
    key: PRNGKeyArray,
    beta: float,
    samples: int,
    batch_size: int | None = None,
    buffers: Buffers | None = None,
    first: int = 0,
) -> Int[np.ndarray, "nodes classes"]:
    """Returns exact counts over `samples` noisy graphs, numbered from `first`. Not for use in `jit`.

    A sample that overflows the buffers is run again, with the same coins, at full size.
    """
    adjacency = graph.adjacency
    # Looking up lone edges pays once the samples hold more of them than the graph has edges.
    lone_edges = method.traits.local and samples * expected_counts(adjacency, beta)[2] > len(adjacency.pairs)
    shared = _share(method, params, graph, lone_edges)
    buffers = buffers or Buffers.for_graph(adjacency, beta, lone_edges)
    batch_size = min(batch_size or default_batch_size(buffers), samples)
    per_call = -(-min(_SAMPLES_A_CALL, samples) // batch_size) * batch_size
    run = partial(_tally, method, params, shared, adjacency, key, beta=beta)

    def count_from(start: int) -> np.ndarray:
        numbers = np.arange(start, start + per_call, dtype=np.int32)
        numbers = np.where(numbers < samples, numbers + first, -1)
        votes, overflowed = run(numbers, buffers=buffers, batch_size=batch_size)
        again = numbers[np.asarray(overflowed)]
        reruns = (run(number[None], buffers=Buffers.full(adjacency), batch_size=1)[0] for number in again)
        return sum(map(np.asarray, reruns), np.asarray(votes, np.int64))

    # Most of a sample's steps are too small for XLA to spread over a CPU's cores, so calls run side by side.
    workers = min(os.cpu_count() or 1, _MOST_THREADS) if jax.default_backend() == "cpu" else 1
    total: Any = 0
    with ThreadPoolExecutor(workers) as pool:
        for start in progress.track(range(0, samples, workers * per_call), "voting"):
            total += sum(pool.map(count_from, range(start, samples, per_call)[:workers]))
    return total
