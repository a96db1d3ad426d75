"""Fits one method from several seeds, in the way that suits the devices."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh
from jaxtyping import PRNGKeyArray

from robustgraph import devices, progress
from robustgraph.graphs.graph import Graph, Labels
from robustgraph.memory import available_memory, peak_memory
from robustgraph.models import threshold
from robustgraph.models.layers import Params
from robustgraph.models.method import Method, compiled

_BATCHED_UP_TO = 2_000_000
"""Nodes and edges, over all seeds, that an accelerator fits at once."""
_THREADED_UP_TO = 100_000
"""Nodes and edges of a graph whose steps are too small to keep a CPU's cores busy."""
_SLOW_THREADED_UP_TO = 2000
"""The same for a slow method, whose steps hold wide matrix products."""
_USABLE = 0.8
"""The share of the memory that several seeds may fill. The rest is for fitted models and other graphs."""


def _seeds_that_fit(most: int, program: Callable[[int], Any]) -> int:
    """Returns how many seeds, up to `most`, a device can fit at once. `program` compiles for a count."""
    count = most
    while count > 1:
        fitting = int(count * _USABLE * available_memory() / peak_memory(program(count)))
        if jax.process_count() > 1:
            fitting = int(multihost_utils.process_allgather(np.int32(min(fitting, count))).min())
        if fitting >= count:
            break
        count = max(fitting, 1)
    return count


def _keys(seeds: Sequence[int], count: int) -> PRNGKeyArray:
    """Returns `count` keys. Spare places repeat some seeds, so that every round runs one program."""
    return jnp.stack([jax.random.key(seeds[place % len(seeds)]) for place in range(count)])


@compiled
def _fit_batch(method: Method, keys: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
    return jax.vmap(lambda key: threshold.fitted(method, key, graph, labels))(keys)


@partial(jax.jit, static_argnums=(0, 1))
def _fit_on_each(mesh: Mesh, method: Method, keys: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
    def fit(keys: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
        if len(keys) == 1:
            return jax.lax.all_gather(threshold.fitted(method, keys[0], graph, labels), devices.AXIS)
        return jax.lax.all_gather(_fit_batch(method, keys, graph, labels), devices.AXIS, tiled=True)

    return devices.on_each(mesh, fit, keys, graph, labels)


def _fit_spread(
    mesh: Mesh, method: Method, seeds: Sequence[int], graph: Graph, labels: Labels, batched: bool
) -> list[Params]:
    """Gives each device its own seeds. Spare devices repeat some."""
    problem, fitted = devices.replicated(mesh, (graph, labels)), []

    def program(each: int) -> Any:
        return _fit_on_each.lower(mesh, method, _keys(seeds, each * mesh.size), *problem).compile()

    at_once = mesh.size * _seeds_that_fit(-(-len(seeds) // mesh.size) if batched else 1, program)
    for start in progress.track(range(0, len(seeds), at_once), "rounds of seeds"):
        chosen = seeds[start : start + at_once]
        keys = _keys(chosen, at_once)
        stacked = jax.tree.map(np.asarray, _fit_on_each(mesh, method, keys, *problem))
        fitted += jax.device_put(_unstacked(stacked, len(chosen)))
    return fitted


@compiled
def _fit(method: Method, key: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
    return threshold.fitted(method, key, graph, labels)


def _fit_side_by_side(method: Method, seeds: Sequence[int], graph: Graph, labels: Labels) -> list[Params]:
    # It is compiled here, since other threads would not see this one's JAX settings.
    keys = [jax.random.key(seed) for seed in seeds]
    fit = cast(Any, _fit).lower(method, keys[0], graph, labels).compile()
    fitting = int(_USABLE * available_memory() / peak_memory(fit))
    # Three seeds that share two cores end sooner than two and then one.
    at_once = -(-len(seeds) // max(len(seeds) // devices.threads(), 1))
    pool = ThreadPoolExecutor(max(min(at_once, fitting), 1))
    try:
        fits = [pool.submit(lambda key: jax.block_until_ready(fit(key, graph, labels)), key) for key in keys]
        return [future.result() for future in progress.track(fits, "seeds")]
    finally:
        pool.shutdown(cancel_futures=True)


def _fit_in_batches(method: Method, seeds: Sequence[int], graph: Graph, labels: Labels) -> list[Params]:
    def program(count: int) -> Any:
        return cast(Any, _fit_batch).lower(method, _keys(seeds, count), graph, labels).compile()

    at_once, fitted = _seeds_that_fit(len(seeds), program), []
    if at_once == 1:
        return _fit_in_turn(method, seeds, graph, labels)
    for start in progress.track(range(0, len(seeds), at_once), "rounds of seeds"):
        chosen = seeds[start : start + at_once]
        stacked = jax.block_until_ready(_fit_batch(method, _keys(chosen, at_once), graph, labels))
        fitted += _unstacked(stacked, len(chosen))
    return fitted


def _fit_in_turn(method: Method, seeds: Sequence[int], graph: Graph, labels: Labels) -> list[Params]:
    tracked = progress.track(seeds, "seeds") if len(seeds) > 1 else seeds
    return [
        jax.block_until_ready(threshold.fitted(method, jax.random.key(seed), graph, labels))
        for seed in tracked
    ]


def _unstacked(stacked: Params, count: int) -> list[Params]:
    return [jax.tree.map(lambda x, index=index: x[index], stacked) for index in range(count)]


def fit_seeds(
    method: Method, seeds: Sequence[int], graph: Graph, labels: Labels, batched: bool | None = None
) -> list[Params]:
    """Returns `threshold.fitted` from `jax.random.key(seed)` for each seed, equal up to rounding.

    On an accelerator ten vmapped seeds cost little more than one. A CPU gives each core a seed instead.
    Several devices share the seeds, unless they already share the graph. No more seeds run at once than the
    memory holds.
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
        return _fit_in_batches(method, seeds, graph, labels)
    most = _SLOW_THREADED_UP_TO if method.traits.slow else _THREADED_UP_TO
    if min(len(seeds), devices.threads()) > 1 and graph.num_nodes + len(graph.adjacency.pairs) <= most:
        return _fit_side_by_side(method, seeds, graph, labels)
    return _fit_in_turn(method, seeds, graph, labels)
