"""What an attacker may do, as data."""

import dataclasses
from collections.abc import Collection
from typing import Self

from robustgraph.errors import InputError, counted
from robustgraph.settings import Settings, option
from robustgraph.threats.budget import EDITS, Budget
from robustgraph.threats.constraints import Constraint, DegreeShare, NodeBudget, OneKind, Protected
from robustgraph.threats.control import Controlled
from robustgraph.threats.goals import Goal

MODES = ("evasion", "poisoning")
CHANGES = ("both", "add", "remove")
INJECTED_RANGES = ("columns", "global")
_FIELDS = {
    "nodes": ("injected_nodes", "injected_degree", "injected_range"),
    "features": ("feature_edits", "mutable", "feature_radius"),
}
"""The fields that speak of each kind of edit other than flips."""


@dataclasses.dataclass(frozen=True)
class Threat(Settings):
    """A mode, a goal, a budget and constraints.

    Attributes:
      budget: how many undirected pairs may be flipped. In a targeted attack, for each target.
      mode: "evasion" edits the graph under a trained model; "poisoning" edits it before training.
      targeted: attack each target on its own, from the clean graph, instead of all of them at once.
      node_budget: the most flips that may touch any one node, or None for no limit.
      changes: "add" allows only insertions, and "remove" only deletions.
      protected: nodes that no flip may touch: a flip is banned if either end is one of them.
      knows_test_labels: whether the attacker sees the targets' true classes, or has to predict them.
      degree_share: at most floor(this × its clean degree) flips may touch each node. None for no limit.
      goal: which of the targets to hurt, and what counts as success. By default, any error.
      constraints: further limits on the flips, beyond those that the fields above stand for.
      feature_edits, injected_nodes, injected_degree: the budgets of the other kinds of edit: see `Budget`.
      injected_range: "columns" keeps a new row like the real ones: valid, sparse and within each column's
        range. "global" is GRB's rule: any numbers between the least and the greatest of the whole matrix.
      mutable: the columns of the feature matrix that may be edited. Empty means all.
      feature_radius: a number moves by at most this share of its column's range.
    """

    budget: int = option(0, at_least=0)
    mode: str = option("evasion", choices=MODES)
    targeted: bool = False
    node_budget: int | None = None
    changes: str = option("both", choices=CHANGES)
    protected: tuple[int, ...] = ()
    knows_test_labels: bool = True
    degree_share: float | None = None
    goal: Goal = dataclasses.field(default_factory=Goal)
    constraints: tuple[Constraint, ...] = ()
    feature_edits: int = option(0, at_least=0)
    injected_nodes: int = option(0, at_least=0)
    injected_degree: int = option(0, at_least=0)
    injected_range: str = option("columns", choices=INJECTED_RANGES)
    mutable: tuple[int, ...] = ()
    feature_radius: float = option(1.0, at_least=0, at_most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "protected", Protected(self.protected).nodes)
        object.__setattr__(self, "constraints", tuple(self.constraints))
        object.__setattr__(self, "mutable", tuple(sorted({int(column) for column in self.mutable})))
        if self.mutable and self.mutable[0] < 0:
            raise InputError(f"`mutable` holds indices of columns, from 0; got {self.mutable[0]}.")
        if not isinstance(self.goal, Goal):
            raise InputError(f"`goal` must be a Goal, such as HideClass(1); got {self.goal!r}.")
        for constraint in self.all_constraints:
            if not isinstance(constraint, Constraint):
                raise InputError(f"`constraints` must hold Constraint objects; got {constraint!r}.")

    @property
    def full_budget(self) -> Budget:
        """The limit on each kind of edit."""
        return Budget(self.budget, self.feature_edits, self.injected_nodes, self.injected_degree)

    def limit(self, kind: str) -> int:
        """Returns the budget for "edges", "nodes" or "features"."""
        return self.full_budget.of(kind)

    def at(self, kind: str, count: int) -> Self:
        """Returns the threat with another budget for one kind of edit."""
        return dataclasses.replace(self, **{EDITS[kind].in_threat: count})

    @property
    def control(self) -> Controlled | None:
        """The constraint that says which nodes make the edits, if there is one."""
        return next((one for one in self.constraints if isinstance(one, Controlled)), None)

    def with_own_budget(self, each: int | None) -> Self:
        """Returns the threat with another limit on the edits of each controlled node."""
        control = self.control
        changed = (
            dataclasses.replace(one, own_budget=each) if one is control else one for one in self.constraints
        )
        return dataclasses.replace(self, constraints=tuple(changed))

    def only(self, kinds: Collection[str]) -> Self:
        """Drops the new nodes and the feature edits, unless they are among `kinds`."""
        dropped = (name for kind, names in _FIELDS.items() if kind not in kinds for name in names)
        return dataclasses.replace(self, **{name: getattr(Threat, name) for name in dropped})

    def joined(self, other: "Threat") -> Self:
        """Takes over the new nodes and the feature edits that `other` allows."""
        taken = (name for kind, names in _FIELDS.items() if other.limit(kind) for name in names)
        return dataclasses.replace(self, **{name: getattr(other, name) for name in taken})

    @property
    def all_constraints(self) -> tuple[Constraint, ...]:
        """Those that the fields stand for, and then `constraints`."""
        named = (
            None if self.changes == "both" else OneKind(self.changes),
            None if self.node_budget is None else NodeBudget(self.node_budget),
            None if self.degree_share is None else DegreeShare(self.degree_share),
            Protected(self.protected) if self.protected else None,
        )
        return (*filter(None, named), *self.constraints)

    def describe(self) -> str:
        """States everything but the number of flips in words."""
        parts = [self.mode, "targeted" if self.targeted else "global", self.goal.describe()]
        parts.append("test labels known" if self.knows_test_labels else "test labels unknown")
        parts += [constraint.describe() for constraint in self.all_constraints]
        parts += [f"up to {edits}" for edits in self.full_budget.beyond_flips()]
        if self.injected_nodes and self.injected_range == "global":
            parts.append("new features anywhere in the global range")
        if self.feature_edits:
            parts.append(f"edits only in {counted(len(self.mutable), 'model input')}" * bool(self.mutable))
            parts.append(
                f"numbers move by {self.feature_radius:g} of their range" * (self.feature_radius < 1)
            )
        return ", ".join(filter(None, parts))
