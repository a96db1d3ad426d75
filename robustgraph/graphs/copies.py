"""Builds a collection out of another one's graphs, on the host: a few of them, or edited copies of each."""

from typing import Any, NamedTuple

import jax
import numpy as np

from robustgraph.graphs.graph import Graph, padded_size
from robustgraph.graphs.graph_index import GraphIndex


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Joins the ranges that begin at `starts`."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


class Room(NamedTuple):
    """The static shape of a padded collection."""

    nodes: int
    edges: int
    graphs: int


class Toggles(NamedTuple):
    """Pairs to flip, each in one copy. Their nodes are numbered as in the original collection."""

    copy: np.ndarray
    pairs: np.ndarray
    edge: np.ndarray
    """The place among `Copier.pairs` of the edge that is deleted, or -1 for an insertion."""
    kinds: np.ndarray
    made: np.ndarray
    """Where it is False the copy stays as it is, but lists the pair, which so gets a gradient."""


_NONE = np.zeros(0, int)
_NO_TOGGLES = Toggles(_NONE, _NONE.reshape(0, 2), _NONE, _NONE, _NONE.astype(bool))


class Copier:
    """Attributes:
    pairs: the collection's edges in canonical order, in which those of one graph follow each other.
    nodes, edges: how many each graph has.
    first_node, first_edge: where they begin.
    """

    def __init__(self, graph: Graph) -> None:
        assert graph.graph_index is not None
        self._graph, self._index, self._features = graph, graph.graph_index, np.asarray(graph.features)
        self.graph_of = np.asarray(self._index.of_node)
        self.pairs, self.weights = graph.adjacency.present()
        self._kinds = graph.adjacency.host_kinds_of(self.pairs)
        self.nodes = np.bincount(self.graph_of)
        self.edges = np.bincount(self.graph_of[self.pairs[:, 0]], minlength=len(self.nodes))
        self.first_node, self.first_edge = (np.cumsum(sizes) - sizes for sizes in (self.nodes, self.edges))

    def nodes_of(self, graphs: np.ndarray) -> np.ndarray:
        return runs(self.first_node[graphs], self.nodes[graphs])

    def only(self, graphs: np.ndarray, spare_edges: int = 0) -> Graph:
        """Returns the collection of these graphs. Its padding has room for `spare_edges` more edges."""
        edges = padded_size(int(self.edges[graphs].sum()) + spare_edges)
        return self.copies(graphs, _NO_TOGGLES, Room(int(self.nodes[graphs].sum()), edges, len(graphs)))[0]

    def copies(self, graphs: np.ndarray, toggles: Toggles, room: Room | None) -> tuple[Graph, np.ndarray]:
        """Returns one copy for each of `graphs`, and the slot of each toggled pair among its edges.

        Without a `room` nothing is padded or indexed, and the arrays stay on the host.
        """
        nodes, edges = self.nodes[graphs], self.edges[graphs]
        rows, listed = self.nodes_of(graphs), runs(self.first_edge[graphs], edges)
        shifts = np.cumsum(nodes) - nodes - self.first_node[graphs]
        inserts, adjacency = toggles.edge < 0, self._graph.adjacency
        slots = toggles.edge + (np.cumsum(edges) - edges - self.first_edge[graphs])[toggles.copy]
        slots[inserts] = len(listed) + np.arange(inserts.sum())
        pairs = np.concatenate([self.pairs.take(listed, axis=0), toggles.pairs[inserts]], dtype=np.int32)
        pairs += np.concatenate([np.repeat(shifts, edges), shifts[toggles.copy[inserts]]], dtype=np.int32)[
            :, None
        ]
        weights = np.append(self.weights[listed], np.zeros(inserts.sum(), np.float32))
        weights[slots[toggles.made]] = inserts[toggles.made] * adjacency.inserted_weight
        kinds = np.concatenate([self._kinds[listed], toggles.kinds[inserts]], dtype=np.int32)
        of_node, count = np.repeat(np.arange(len(graphs), dtype=np.int32), nodes), len(graphs)

        if room is not None:
            rows, count = np.pad(rows, (0, room.nodes - len(rows))), room.graphs
            of_node = np.pad(of_node, (0, room.nodes - len(of_node)), constant_values=count)
            spare = 0, room.edges - len(pairs)
            pairs, weights, kinds = (
                np.pad(pairs, (spare, (0, 0))),
                np.pad(weights, spare),
                np.pad(kinds, spare),
            )
        origin = rows.astype(np.int32) if self._index.origin is None else np.asarray(self._index.origin)[rows]
        index: Any = of_node, count, self._index.most_nodes, origin
        parts: Any = self._features.take(rows, axis=0), GraphIndex(*index)
        adjacency = adjacency.with_pairs(pairs, weights, len(rows), kinds)  # pyright: ignore[reportArgumentType]
        if room is not None:
            parts, adjacency = jax.device_put(parts), adjacency.with_host_pairs(pairs, weights, kinds=kinds)
        return self._graph.replace(features=parts[0], adjacency=adjacency, graph_index=parts[1]), slots
