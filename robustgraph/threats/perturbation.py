"""The result of an attack: a set of flipped pairs that knows which graph it was made for."""

import dataclasses
from typing import Any, Self

import numpy as np

from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Edges, Graph, Labels, padded_size


@dataclasses.dataclass(frozen=True, eq=False)
class Perturbation:
    """Undirected pairs to toggle, on the host.

    Attributes:
      pairs: (flips, 2) node indices, low index first.
      added: for each pair, True for an insertion and False for a deletion.
      attacked_nodes: for a targeted attack, the target that each flip serves. Every target's flips start from
        the clean graph, so take them one target at a time with `for_target`.
    """

    pairs: np.ndarray
    added: np.ndarray
    graph_digest: str
    split_digest: str
    attacked_nodes: np.ndarray | None = None

    @classmethod
    def create(cls, flips: Any, edges: Any, num_nodes: int, train: Any, attacked_nodes: Any = None) -> Self:
        """Records that `flips` were made for the graph with these `edges` and these `train` nodes."""
        pairs = pair_sets.decode(pair_sets.encode(pair_sets.checked(flips, num_nodes)))
        targets = None if attacked_nodes is None else np.asarray(attacked_nodes, np.int32)
        rows = pairs if targets is None else np.column_stack([pairs, targets])
        if (pairs[:, 0] == pairs[:, 1]).any() or len(np.unique(rows, axis=0)) < len(rows):
            raise InputError("Flips must be distinct pairs of two different nodes.")
        added = ~pair_sets.contains(edges, pairs)
        return cls(pairs, added, _graph_digest(edges, num_nodes), _split_digest(train), targets)

    def __len__(self) -> int:
        return len(self.pairs)

    def for_target(self, node: int) -> Self:
        """Returns the flips of a targeted attack that are aimed at `node`."""
        if self.attacked_nodes is None:
            raise InputError("These flips are one global attack, with no target of their own.")
        own = self.attacked_nodes == node
        return dataclasses.replace(self, pairs=self.pairs[own], added=self.added[own], attacked_nodes=None)

    def first(self, count: int) -> Self:
        """Keeps the first `count` flips, for each target if there are targets."""
        targets = self.attacked_nodes
        owners = np.zeros(len(self), int) if targets is None else targets
        order = np.argsort(owners, kind="stable")
        kept = np.sort(order[np.arange(len(self)) - np.searchsorted(owners[order], owners[order]) < count])
        targets = None if targets is None else targets[kept]
        return dataclasses.replace(
            self, pairs=self.pairs[kept], added=self.added[kept], attacked_nodes=targets
        )

    def check(self, edges: Any, num_nodes: int, train: Any = None) -> None:
        """Raises unless the flips were made for these edges and, if given, these training nodes."""
        if _graph_digest(edges, num_nodes) != self.graph_digest:
            raise InputError("These flips were made for another graph. Attack this graph itself.")
        if train is not None and _split_digest(train) != self.split_digest:
            raise InputError("These flips were made for other training nodes. Use the split of the attack.")

    def toggle(self, edges: Any) -> np.ndarray:
        """Returns the flipped edge list, without `check`."""
        if self.attacked_nodes is not None and len(targets := np.unique(self.attacked_nodes)) > 1:
            raise InputError(
                f"These flips attack {len(targets)} nodes one at a time, each from the clean graph, so they "
                "cannot be applied together. Keep the flips of one attacked node."
            )
        return pair_sets.toggled(edges, self.pairs)

    def apply(self, graph: Graph, labels: Labels | None = None) -> Graph:
        """Returns the attacked graph, in the same shapes if its padding has room. Not for use in `jit`.

        Untouched edges keep their weights, and an inserted one weighs 1. The split is checked too when
        `labels` are given.
        """
        edges, weights = graph.adjacency.present()
        self.check(edges, graph.num_nodes, None if labels is None else labels.train.nodes)
        flipped, room = self.toggle(edges), len(graph.adjacency.pairs)
        capacity = room if len(flipped) <= room else padded_size(len(flipped))
        adjacency = Edges.after_flips(edges, weights, self.pairs, graph.num_nodes, capacity)
        return graph.replace(adjacency=adjacency)


def _graph_digest(edges: Any, num_nodes: int) -> str:
    return pair_sets.digest([num_nodes], np.sort(pair_sets.encode(edges)))


def _split_digest(train: Any) -> str:
    return pair_sets.digest(np.sort(np.asarray(train)))
