"""Runs an attack on a collection without the graphs that it does not aim at, which are often most of them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.copies import Copier
from robustgraph.graphs.graph import Graph
from robustgraph.threats.arrays import namespace
from robustgraph.threats.attempts import Attempt
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.rules import GroupRoom, Rule

if TYPE_CHECKING:
    from robustgraph.threats.attack import Knowledge


def on_targets_only(
    attempts: Callable[[Graph, "Knowledge", Ledger], list[Attempt]],
    graph: Graph,
    knowledge: "Knowledge",
    start: Ledger,
) -> list[Attempt]:
    """Calls `attempts` on the attacked graphs alone where the victim allows that, and else on `graph`."""
    kept, places = np.unique(knowledge.targets.nodes, return_inverse=True)
    objective, shares = knowledge.objective, start.rules.groups
    if graph.graph_index is None or len(kept) == graph.num_items:
        return attempts(graph, knowledge, start)
    if objective is not None and not objective.victim.abilities.graphs_apart:
        return attempts(graph, knowledge, start)
    assert shares is not None
    copier = Copier(graph)
    part, origin = copier.only(kept), copier.nodes_of(kept).astype(np.int32)
    own = GroupRoom(shares.left[kept], np.repeat(np.arange(len(kept), dtype=np.int32), copier.nodes[kept]))
    rules = tuple(own if rule is shares else Renumbered(rule, origin) for rule in start.rules.each)

    targets = knowledge.targets.replace(nodes=places)
    knowledge = knowledge._replace(
        targets=targets, objective=objective and objective.replace(targets=targets)
    )
    if knowledge.hint is not None:
        hint = pair_sets.checked(knowledge.hint, graph.num_nodes)
        inside, kinds = np.isin(hint, origin).all(axis=1), knowledge.hint_kinds
        knowledge = knowledge._replace(
            hint=origin.searchsorted(hint[inside]), hint_kinds=None if kinds is None else kinds[inside]
        )
    return [(origin[flips], info) for flips, info in attempts(part, knowledge, start.moved_to(part, rules))]


class Renumbered(Rule):
    """A rule of the whole collection, as it applies to the nodes at `origin`."""

    whole: Rule
    origin: Any

    pairwise = property(lambda self: self.whole.pairwise)  # pyright: ignore[reportAssignmentType]
    sided = property(lambda self: self.whole.sided)  # pyright: ignore[reportAssignmentType]
    projects = property(lambda self: self.whole.projects)  # pyright: ignore[reportAssignmentType]

    @property
    def makes_room(self) -> bool:
        return self.whole.makes_room

    def allows(self, pairs: Any, deletes: Any) -> Any:
        return self.whole.allows(self._there(pairs), deletes)

    def allows_in_turn(self, pairs: Any, deletes: Any, amounts: Any, made: Any) -> Any:
        return self.whole.allows_in_turn(self._there(pairs), deletes, amounts, made)

    def upheld(self, pairs: Any, deletes: Any, made: Any) -> Any:
        return self.whole.upheld(self._there(pairs), deletes, made)

    def allows_together(self, pairs: Any, deletes: Any) -> Any:
        return self.whole.allows_together(self._there(pairs), deletes)

    def spend(self, pairs: Any, deletes: Any, amounts: Any) -> Self:
        return self.replace(whole=self.whole.spend(self._there(pairs), deletes, amounts))

    def refund(self, pairs: Any, deletes: Any, amounts: Any) -> Self:
        return self.replace(whole=self.whole.refund(self._there(pairs), deletes, amounts))

    def shrink(self, pairs: Any, deletes: Any, extent: Any) -> Any:
        return self.whole.shrink(self._there(pairs), deletes, extent)

    def ends(self, deletes: bool) -> tuple[Any, Any]:
        acting, other = self.whole.ends(deletes)
        return self._here(acting), self._here(other)

    def overdrawn(self, start: Any) -> Any:
        return self._here(self.whole.overdrawn(start.whole))

    def room_for_flips(self) -> float:
        return self.whole.room_for_flips()

    def room_for_links(self) -> Any:
        return self._here(self.whole.room_for_links())

    def room_for_edits(self) -> Any:
        return self._here(self.whole.room_for_edits())

    def _there(self, pairs: Any) -> Any:
        return namespace(self, pairs).asarray(self.origin)[pairs]

    def _here(self, values: Any) -> Any:
        return values[self.origin] if np.ndim(values) else values
