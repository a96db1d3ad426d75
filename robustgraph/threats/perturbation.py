"""The result of an attack: a record of edits that knows which graph it was made for."""

import dataclasses
from typing import Any, Self

import numpy as np

from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph, Labels
from robustgraph.threats.budget import Budget
from robustgraph.threats.node_edits import FeatureEdits, InjectedNodes


@dataclasses.dataclass(frozen=True, eq=False)
class Perturbation:
    """Pairs to toggle, features to edit and nodes to inject, on the host. Any of the parts may be empty.

    Attributes:
      pairs: (flips, 2) node indices: low index first or, if `directed`, the source first.
      added: for each pair, True for an insertion and False for a deletion.
      attacked_nodes: for a targeted attack, the target that each flip serves. Every target's flips start from
        the clean graph, so take them one target at a time with `for_target`.
      feature_edits, injected: the other two parts, which `with_node_edits` adds.
      kinds: where edges have features, the kind of edge that each flip inserts, and 0 for a deletion. None
        means kind 0 throughout, which is the data set's `inserted_edge`. In a collection, `attacked_nodes`
        numbers graphs.
    """

    pairs: np.ndarray
    added: np.ndarray
    graph_digest: str
    split_digest: str
    attacked_nodes: np.ndarray | None = None
    feature_edits: FeatureEdits | None = None
    injected: InjectedNodes | None = None
    directed: bool = False
    kinds: np.ndarray | None = None

    @classmethod
    def create(
        cls,
        flips: Any,
        edges: Any,
        num_nodes: int,
        train: Any,
        attacked_nodes: Any = None,
        directed: bool = False,
        kinds: Any = None,
    ) -> Self:
        """Records that `flips` were made for the graph with these `edges` and these `train` nodes."""
        pairs = pair_sets.decode(pair_sets.encode(pair_sets.checked(flips, num_nodes), directed))
        targets = None if attacked_nodes is None else np.asarray(attacked_nodes, np.int32)
        rows = pairs if targets is None else np.column_stack([pairs, targets])
        if (pairs[:, 0] == pairs[:, 1]).any() or len(np.unique(rows, axis=0)) < len(rows):
            raise InputError("Flips must be distinct pairs of two different nodes.")
        added = ~pair_sets.contains(edges, pairs, directed)
        if kinds is not None:
            if (kinds := np.asarray(kinds, np.int32)).shape != added.shape or (kinds < 0).any():
                raise InputError("`kinds` must hold one number, from 0, for each flip.")
            kinds = kinds * added if (kinds * added).any() else None
        return cls(
            pairs,
            added,
            _graph_digest(edges, num_nodes, directed),
            _split_digest(train),
            targets,
            directed=directed,
            kinds=kinds,
        )

    def with_node_edits(
        self, feature_edits: FeatureEdits | None = None, injected: InjectedNodes | None = None
    ) -> Self:
        """Returns the same flips together with these parts."""
        if self.attacked_nodes is not None:
            raise InputError("Take one target's flips with `for_target` before adding other edits to them.")
        return dataclasses.replace(self, feature_edits=feature_edits, injected=injected)

    @property
    def spent(self) -> Budget:
        """Counts the edits of each kind, over all targets."""
        degrees = [] if self.injected is None else self.injected.degrees.tolist()
        cells = 0 if self.feature_edits is None else self.feature_edits.cells
        return Budget(len(self.pairs), cells, len(degrees), max(degrees, default=0))

    def __len__(self) -> int:
        """Counts the flips, the feature edits and the injected nodes."""
        spent = self.spent
        return spent.flips + spent.feature_edits + spent.injected_nodes

    def for_target(self, node: int) -> Self:
        """Returns the flips of a targeted attack that are aimed at `node`."""
        if self.attacked_nodes is None:
            raise InputError("These flips are one global attack, with no target of their own.")
        return dataclasses.replace(self.only(self.attacked_nodes == node), attacked_nodes=None)

    def together(self, graph_index: Any) -> Self:
        """Returns the flips on a collection's targets as one attack, since each stays in its own graph.

        Any other flips, and those on one graph, whose `graph_index` is None, come back as they are.
        """
        if graph_index is None or self.attacked_nodes is None:
            return self
        apart = (np.asarray(graph_index)[self.pairs[:, 0]] == self.attacked_nodes).all()
        return dataclasses.replace(self, attacked_nodes=None) if apart else self

    def only(self, kept: np.ndarray) -> Self:
        """Keeps some of the flips, given as indices or as a mask."""
        each = {name: getattr(self, name) for name in ("pairs", "added", "attacked_nodes", "kinds")}
        return dataclasses.replace(self, **{name: x[kept] for name, x in each.items() if x is not None})

    def first(self, count: int) -> Self:
        """Keeps the first `count` flips, for each target if there are targets."""
        targets = self.attacked_nodes
        owners = np.zeros(len(self.pairs), int) if targets is None else targets
        order = np.argsort(owners, kind="stable")
        kept = np.sort(order[np.arange(len(owners)) - np.searchsorted(owners[order], owners[order]) < count])
        return self.only(kept)

    def check(self, edges: Any, num_nodes: int, train: Any = None, directed: bool = False) -> None:
        """Raises unless the flips were made for these edges and, if given, these training nodes."""
        if _graph_digest(edges, num_nodes, directed) != self.graph_digest:
            raise InputError("These flips were made for another graph. Attack this graph itself.")
        if train is not None and _split_digest(train) != self.split_digest:
            raise InputError("These flips were made for other training nodes. Use the split of the attack.")

    def check_only_flips(self) -> None:
        """Raises if there are other edits, for a caller that would silently lose them."""
        if others := self.spent.beyond_flips():
            raise InputError(
                f"A list of flips cannot hold this perturbation's {others[0]}. Use its `apply`, or "
                "`write_perturbation`."
            )

    def toggle(self, edges: Any) -> np.ndarray:
        """Returns the flipped edge list, without `check`."""
        self.check_only_flips()
        self._check_one_graph()
        return pair_sets.toggled(edges, self.pairs, self.directed)

    def apply(self, graph: Graph, labels: Labels | None = None) -> Graph:
        """Returns the attacked graph. Flips keep its shapes if its padding has room. Not for use in `jit`.

        Untouched edges keep their weights and features, and a new one has the graph's `inserted_weight`.
        Injected nodes come after all others. The split is checked too when `labels` are given.
        """
        edges = graph.adjacency.present_pairs()
        self.check(
            edges, graph.num_nodes, None if labels is None else labels.train.nodes, graph.adjacency.directed
        )
        self.together(graph.graph_index and graph.graph_index.of_node)._check_one_graph()
        known = 1 if graph.adjacency.kinds is None else len(graph.adjacency.kinds.features)
        if self.kinds is not None and self.kinds.max(initial=0) >= known:
            raise InputError("These flips insert a kind of edge that this graph does not have.")
        graph = graph.replace(adjacency=graph.adjacency.flipped(self.pairs, kinds=self.kinds))
        for part in (self.feature_edits, self.injected):
            graph = graph if part is None else part.apply(graph)
        return graph

    def _check_one_graph(self) -> None:
        if self.attacked_nodes is not None and len(targets := np.unique(self.attacked_nodes)) > 1:
            raise InputError(
                f"These flips attack {len(targets)} nodes one at a time, each from the clean graph, so they "
                "cannot be applied together. Keep the flips of one attacked node."
            )


def _graph_digest(edges: Any, num_nodes: int, directed: bool) -> str:
    return pair_sets.digest([num_nodes] + [1] * directed, np.sort(pair_sets.encode(edges, directed)))


def _split_digest(train: Any) -> str:
    return pair_sets.digest(np.sort(np.asarray(train)))
