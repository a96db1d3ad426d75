"""Fits one method from several seeds, in the way that suits the devices."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import PRNGKeyArray

from robustgraph import devices, progress
from robustgraph.graph import Graph, Labels
from robustgraph.layers import Params
from robustgraph.method import Method, compiled

_BATCHED_UP_TO = 2_000_000
"""Nodes and edges, over all seeds, that an accelerator fits at once."""
_THREADED_UP_TO = 100_000
"""Nodes and edges of a graph whose steps are too small to keep a CPU's cores busy."""


@compiled
def _fit_batch(method: Method, keys: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
    return jax.vmap(lambda key: method.fit(key, graph, labels)[0])(keys)


@partial(jax.jit, static_argnums=(0, 1))
def _fit_on_each(mesh: Mesh, method: Method, keys: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
    def fit(keys: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
        if len(keys) == 1:
            return jax.lax.all_gather(method.fit(keys[0], graph, labels)[0], devices.AXIS)
        return jax.lax.all_gather(_fit_batch(method, keys, graph, labels), devices.AXIS, tiled=True)

    return devices.on_each(mesh, fit, keys, graph, labels)


def _fit_spread(
    mesh: Mesh, method: Method, seeds: Sequence[int], graph: Graph, labels: Labels, batched: bool
) -> list[Params]:
    """Gives each device its own seeds. Spare devices repeat some."""
    at_once = len(seeds) + -len(seeds) % mesh.size if batched else mesh.size
    problem, fitted = devices.replicated(mesh, (graph, labels)), []
    for start in progress.track(range(0, len(seeds), at_once), "rounds of seeds"):
        chosen = seeds[start : start + at_once]
        keys = jnp.stack([jax.random.key(chosen[place % len(chosen)]) for place in range(at_once)])
        stacked = jax.tree.map(np.asarray, _fit_on_each(mesh, method, keys, *problem))
        fitted += jax.device_put(_unstacked(stacked, len(chosen)))
    return fitted


@compiled
def _fit(method: Method, key: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
    return method.fit(key, graph, labels)[0]


def _fit_side_by_side(method: Method, seeds: Sequence[int], graph: Graph, labels: Labels) -> list[Params]:
    # It is compiled here, since other threads would not see this one's JAX settings.
    keys = [jax.random.key(seed) for seed in seeds]
    fit = cast(Any, _fit).lower(method, keys[0], graph, labels).compile()
    pool = ThreadPoolExecutor(devices.threads())
    try:
        fits = [pool.submit(lambda key: jax.block_until_ready(fit(key, graph, labels)), key) for key in keys]
        return [future.result() for future in progress.track(fits, "seeds")]
    finally:
        pool.shutdown(cancel_futures=True)


def _unstacked(stacked: Params, count: int) -> list[Params]:
    return [jax.tree.map(lambda x, index=index: x[index], stacked) for index in range(count)]


def fit_seeds(
    method: Method, seeds: Sequence[int], graph: Graph, labels: Labels, batched: bool | None = None
) -> list[Params]:
    """Returns `method.fit(jax.random.key(seed), ...)` for each seed, the same up to rounding either way.

    On an accelerator ten vmapped seeds cost little more than one. A CPU gives each core a seed instead.
    Several devices share the seeds, unless they already share the graph.
    """
    # Hosts spread even one seed, so that all end with the very same parameters.
    spread = graph.adjacency.mesh is None and (len(seeds) > 1 or jax.process_count() > 1)
    mesh = devices.mesh() if spread else None
    if batched is None:
        each = -(-len(seeds) // (1 if mesh is None else mesh.size))
        size = each * (graph.num_nodes + len(graph.adjacency.pairs))
        batched = jax.default_backend() != "cpu" and each > 1 and size <= _BATCHED_UP_TO
    if mesh is not None:
        return _fit_spread(mesh, method, seeds, graph, labels, batched)
    if batched:
        keys = jnp.stack([jax.random.key(seed) for seed in seeds])
        return _unstacked(_fit_batch(method, keys, graph, labels), len(seeds))
    size = graph.num_nodes + len(graph.adjacency.pairs)
    if min(len(seeds), devices.threads()) > 1 and size <= _THREADED_UP_TO and not method.traits.slow:
        return _fit_side_by_side(method, seeds, graph, labels)
    tracked = progress.track(seeds, "seeds") if len(seeds) > 1 else seeds
    return [jax.block_until_ready(method.fit(jax.random.key(seed), graph, labels)[0]) for seed in tracked]
