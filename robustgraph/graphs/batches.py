"""Draws padded minibatches from a collection of graphs, inside `jit`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Graph
from robustgraph.graphs.graph_index import GraphIndex
from robustgraph.graphs.pairs import count_among

_SLACK = 1.15
_AT_ONCE = 512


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


class _Packer:
    """Gathers some graphs of a collection into static shapes, which hold `size` graphs well above the mean.

    As in jraph, the spare nodes form one more graph that nothing reads.
    """

    def __init__(self, graph: Graph, size: int, least_edges: int = 0) -> None:
        assert graph.graph_index is not None and isinstance(graph.features, jnp.ndarray)
        self.graph, self.features, self.index = graph, graph.features, graph.graph_index
        pairs, count, total = graph.adjacency.pairs, self.index.num_graphs, graph.num_nodes
        self.node_room = min(math.ceil(_SLACK * size * total / count) + self.index.most_nodes, total)
        usual = math.ceil(_SLACK * self.node_room * len(pairs) / total)
        self.edge_room = min(max(usual, least_edges), len(pairs))
        # Padding has no graph.
        owners = jnp.where(pairs[:, 0] == pairs[:, 1], count, self.index.of_node[pairs[:, 0]])
        self.order = jnp.argsort(owners, stable=True)
        self.nodes, self.edges = (
            _Spans.of_sizes(jnp.bincount(of, length=count)) for of in (self.index.of_node, owners)
        )

    def __call__(self, chosen: Int[Array, "size"]) -> tuple[Graph, Bool[Array, "size"]]:
        """Returns as many of the `chosen` graphs as fit, from the first, and marks them."""
        nodes, edges, whole = self.nodes, self.edges, self.graph.adjacency
        kept = jnp.cumsum(nodes.sizes[chosen]) <= self.node_room
        kept &= jnp.cumsum(edges.sizes[chosen]) <= self.edge_room
        rows, of_node, starts = nodes.packed(chosen, kept, self.node_room)
        slots, of_edge, _ = edges.packed(chosen, kept, self.edge_room)
        slots, real = self.order[slots], of_edge < len(chosen)
        shifts = jnp.append(starts - nodes.starts[chosen], 0)
        moved = jnp.where(real[:, None], whole.pairs[slots] + shifts[of_edge, None], 0)
        weights, kinds = whole.weights[slots] * real, whole.kinds_at(slots)
        index = GraphIndex(of_node, len(chosen), self.index.most_nodes)
        return Graph(
            self.features[rows], whole.with_pairs(moved, weights, self.node_room, kinds), index
        ), kept


def batches(
    graph: Graph,
    size: int,
    among: Int[Array, "chosen"] | None = None,
    odds: Float[Array, "chosen"] | None = None,
) -> Callable[[PRNGKeyArray], Batch]:
    """Returns a function that draws `size` distinct graphs of a collection, or of those `among`.

    A batch has static shapes. One that is too large for them loses its last graphs, in a random order.
    With `odds`, graphs are drawn in proportion to those, and may repeat.
    """
    if among is None and graph.num_items <= size:
        return lambda key: Batch(graph, jnp.arange(graph.num_items))
    pool = jnp.arange(graph.num_items) if among is None else among
    size = min(size, len(pool))
    pack = _Packer(graph, size)

    def draw(key: PRNGKeyArray) -> Batch:
        if odds is None:
            places = jax.lax.top_k(jax.random.uniform(key, pool.shape), size)[1]
        else:
            places = jax.random.choice(key, len(pool), (size,), p=odds)
        return Batch(pack(pool[places])[0], places)

    return draw


def for_each_graph(graph: Graph, among: Int[Array, "chosen"]) -> Callable[[Callable[[Graph], Array]], Array]:
    """Returns what applies a function of a collection, with one row a graph, to those `among` it alone.

    They go through in batches, and none is lost. There is no gradient.
    """
    assert graph.graph_index is not None
    size, count = min(len(among), _AT_ONCE), len(among)
    densest = count_among(graph.graph_index.most_nodes, directed=True)
    if not count or graph.num_items <= 2 * _AT_ONCE or 2 * densest > len(graph.adjacency.pairs):
        return lambda function: function(graph)[among]
    pack, padded = _Packer(graph, size, densest), jnp.pad(among, (0, size))

    def apply(function: Callable[[Graph], Array]) -> Array:
        def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
            done, rows = state
            part, kept = pack(jax.lax.dynamic_slice_in_dim(padded, done, size))
            # The rows of graphs that did not fit are written again by the next batch.
            rows = jax.lax.dynamic_update_slice_in_dim(rows, function(part), done, 0)
            return done + jnp.maximum(kept.sum(dtype=done.dtype), 1), rows

        like = jax.eval_shape(function, graph)
        start = jnp.int32(0), jnp.zeros((count + size, *like.shape[1:]), like.dtype)
        return jax.lax.while_loop(lambda state: state[0] < count, step, start)[1][:count]

    return apply
