"""Counts a model's votes over noisy graphs, in vmapped batches of bounded memory.

Sample s depends only on the key and on s, so the counts do not depend on the batch size, the buffers or
the devices.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from res_jax.sampling import Buffers, Shared, expected_counts, noisy_classes, share
from robustgraph import devices, progress
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.models.layers import Params
from robustgraph.models.method import Method
from robustgraph.precision import precise

_SAMPLES_A_CALL = 50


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
        # Under vmap each sample's edge weights would rule out the CSR kernel.
        classes = jax.vmap(vote)(batch) if len(batch) > 1 else vote(batch[0])[None]
        cast = jax.nn.one_hot(classes, shared.edgeless.shape[1], dtype=bool) & (batch >= 0)[:, None, None]
        return votes + cast.sum(axis=0, dtype=jnp.int32), (classes[:, 0] < 0) & (batch >= 0)

    batch_size = min(batch_size, len(samples))
    batches = jnp.pad(samples, (0, -len(samples) % batch_size), constant_values=-1).reshape(-1, batch_size)
    votes, overflowed = jax.lax.scan(add_batch, jnp.zeros(shared.edgeless.shape, jnp.int32), batches)
    return votes, overflowed.ravel()[: len(samples)]


@partial(jax.jit, static_argnames=("mesh", "method", "beta", "buffers", "batch_size"))
def _tally(
    mesh: Mesh | None,
    method: Method,
    model: tuple[Any, ...],
    samples: Array,
    beta: float,
    buffers: Buffers,
    batch_size: int,
) -> tuple[Array, Array]:
    """Runs `tally`, with the samples divided among the devices of `mesh`."""

    def own(samples: Array, model: tuple[Any, ...]) -> tuple[Array, Array]:
        params, shared, adjacency, key = model
        votes, overflowed = tally(method, params, shared, adjacency, key, samples, beta, buffers, batch_size)
        if mesh is None:
            return votes, overflowed
        return jax.lax.psum(votes, devices.AXIS), jax.lax.all_gather(overflowed, devices.AXIS, tiled=True)

    return own(samples, model) if mesh is None else devices.on_each(mesh, own, samples, model)


@partial(jax.jit, static_argnames=("method", "lone_edges"))
@precise
def _share(method: Method, params: Params, graph: Graph, lone_edges: bool) -> Shared:
    return share(method, params, method.prepared(params, graph.inputs), graph.adjacency, lone_edges)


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

    A sample that overflows the buffers is run again, with the same coins, at full size. Several devices share
    the samples, unless they already share the graph.
    """
    adjacency, sharded = graph.adjacency, graph.adjacency.mesh is not None
    mesh = None if sharded else devices.mesh()
    shares = 1 if mesh is None else mesh.size
    # Looking up lone edges pays once the samples hold more of them than the graph has edges.
    lone_edges = method.traits.local and not sharded
    lone_edges = lone_edges and samples * expected_counts(adjacency, beta)[2] > len(adjacency.pairs)
    shared = _share(method, params, graph, lone_edges)
    buffers = buffers or Buffers.for_graph(adjacency, beta, lone_edges)
    each = -(-samples // shares)
    batch_size = min(batch_size or default_batch_size(buffers), each)
    per_call = -(-min(_SAMPLES_A_CALL, each) // batch_size) * batch_size * shares
    model = (
        (params, shared, adjacency) if mesh is None else devices.replicated(mesh, (params, shared, adjacency))
    )
    run = partial(_tally, mesh, method, (*model, key), beta=beta)

    def count_from(start: int) -> np.ndarray:
        numbers = np.arange(start, start + per_call, dtype=np.int32)
        numbers = np.where(numbers < samples, numbers + first, -1)
        votes, overflowed = run(numbers, buffers=buffers, batch_size=batch_size)
        again = numbers[np.asarray(overflowed)]
        again = np.pad(again, (0, -len(again) % shares), constant_values=-1).reshape(-1, shares)
        reruns = (run(numbers, buffers=Buffers.full(adjacency), batch_size=1)[0] for numbers in again)
        return sum(map(np.asarray, reruns), np.asarray(votes, np.int64))

    workers = devices.threads()
    total: Any = 0
    with ThreadPoolExecutor(workers) as pool:
        for start in progress.track(range(0, samples, workers * per_call), "voting"):
            total += sum(pool.map(count_from, range(start, samples, per_call)[:workers]))
    return total
