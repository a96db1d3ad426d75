"""Fits one method from several seeds, in the way that suits the backend."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from robustgraph import progress
from robustgraph.graph import Graph, Labels
from robustgraph.layers import Params
from robustgraph.method import Method, compiled

_BATCHED_UP_TO = 2_000_000
"""Nodes and edges, over all seeds, that an accelerator fits at once."""


@compiled
def _fit_batch(method: Method, keys: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
    return jax.vmap(lambda key: method.fit(key, graph, labels)[0])(keys)


def fit_seeds(
    method: Method, seeds: Sequence[int], graph: Graph, labels: Labels, batched: bool | None = None
) -> list[Params]:
    """Returns `method.fit(jax.random.key(seed), ...)` for each seed, the same up to rounding either way.

    On an accelerator ten vmapped seeds cost little more than one. On a CPU they are slower than a loop.
    """
    if batched is None:
        size = len(seeds) * (graph.num_nodes + len(graph.adjacency.pairs))
        batched = jax.default_backend() != "cpu" and len(seeds) > 1 and size <= _BATCHED_UP_TO
    if batched:
        stacked = _fit_batch(method, jnp.stack([jax.random.key(seed) for seed in seeds]), graph, labels)
        return [jax.tree.map(lambda x, index=index: x[index], stacked) for index in range(len(seeds))]
    tracked = progress.track(seeds, "seeds") if len(seeds) > 1 else seeds
    return [jax.block_until_ready(method.fit(jax.random.key(seed), graph, labels)[0]) for seed in tracked]
