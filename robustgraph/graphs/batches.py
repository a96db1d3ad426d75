"""Draws padded minibatches from a collection of graphs, inside `jit`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from robustgraph.graphs.graph import Graph
from robustgraph.graphs.graph_index import GraphIndex

_SLACK = 1.15


class Batch(NamedTuple):
    graph: Graph
    places: Int[Array, "size"]
    """Where its graphs stand among those that were drawn from."""


class _Spans(NamedTuple):
    """Where each graph's nodes, or its edges, begin, and how many there are."""

    starts: Int[Array, "graphs"]
    sizes: Int[Array, "graphs"]

    @classmethod
    def of_sizes(cls, sizes: Array) -> "_Spans":
        return cls(jnp.cumsum(sizes) - sizes, sizes)

    def packed(self, chosen: Array, kept: Array, room: int) -> tuple[Array, Array, Array]:
        """Lays the kept spans end to end. Returns each slot's source and owner, and the spans' new starts."""
        starts, sizes = _Spans.of_sizes(self.sizes[chosen] * kept)
        slots = jnp.arange(room, dtype=jnp.int32)
        owners = jnp.searchsorted(starts + sizes, slots, side="right")
        shifts = jnp.append(self.starts[chosen] - starts, 0)
        return jnp.where(owners < len(chosen), slots + shifts[owners], 0), owners, starts


def batches(
    graph: Graph, size: int, among: Int[Array, "chosen"] | None = None
) -> Callable[[PRNGKeyArray], Batch]:
    """Returns a function that draws `size` distinct graphs of a collection, or of those `among`.

    As in jraph, a batch has static shapes, and its spare nodes form one more graph that nothing reads. The
    shapes hold a batch well above the mean size. A larger one loses its last graphs, in a random order.
    """
    index, (pairs, weights) = graph.graph_index, (graph.adjacency.pairs, graph.adjacency.weights)
    assert index is not None and isinstance(graph.features, jnp.ndarray)
    features, count = graph.features, index.num_graphs
    if among is None and count <= size:
        return lambda key: Batch(graph, jnp.arange(count))
    pool = jnp.arange(count) if among is None else among
    size = min(size, len(pool))
    node_room = min(math.ceil(_SLACK * size * graph.num_nodes / count) + index.most_nodes, graph.num_nodes)
    edge_room = min(math.ceil(_SLACK * node_room * len(pairs) / graph.num_nodes), len(pairs))

    owners = jnp.where(pairs[:, 0] == pairs[:, 1], count, index.of_node[pairs[:, 0]])  # padding has no graph
    order = jnp.argsort(owners, stable=True)
    nodes, edges = (_Spans.of_sizes(jnp.bincount(of, length=count)) for of in (index.of_node, owners))

    def draw(key: PRNGKeyArray) -> Batch:
        places = jax.lax.top_k(jax.random.uniform(key, pool.shape), size)[1]
        chosen = pool[places]
        kept = (jnp.cumsum(nodes.sizes[chosen]) <= node_room) & (jnp.cumsum(edges.sizes[chosen]) <= edge_room)
        rows, of_node, starts = nodes.packed(chosen, kept, node_room)
        slots, of_edge, _ = edges.packed(chosen, kept, edge_room)
        real, shifts = of_edge < size, jnp.append(starts - nodes.starts[chosen], 0)
        moved = jnp.where(real[:, None], pairs[order[slots]] + shifts[of_edge, None], 0)
        adjacency = graph.adjacency.with_pairs(moved, weights[order[slots]] * real, node_room)
        return Batch(Graph(features[rows], adjacency, GraphIndex(of_node, size, index.most_nodes)), places)

    return draw
