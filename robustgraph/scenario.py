"""The threat that a job studies, in the user's terms."""

import dataclasses
import math
import os
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from robustgraph.data import lookups
from robustgraph.data.dataset import Dataset
from robustgraph.errors import InputError, unknown_name
from robustgraph.settings import check_number
from robustgraph.threats.attack import Attack
from robustgraph.threats.connectivity import KeepConnected
from robustgraph.threats.constraints import Constraint, MaxDegree
from robustgraph.threats.control import Controlled
from robustgraph.threats.goals import GOALS, Goal
from robustgraph.threats.threat import INJECTED_RANGES, Threat

_USUAL_TARGETS = 40
_FILE, _CLASS = "@", "class:"
_MOST_NEW_A_NODE, _MOST_EACH = 10, 10**6
_EDIT_FIELDS = {
    "nodes": ("inject", "inject_degree", "inject_range"),
    "features": ("mutable", "feature_radius", "feature_budget"),
}
"""The first of each allows that kind of edit, and the others qualify it."""
_NEEDED = {
    "nodes": "This attack adds nodes. Say how many with `inject`, and give their edges with `inject_degree`.",
    "features": "This attack edits features. Name them with `mutable`, or give `mutable='all'`.",
}


@dataclasses.dataclass(frozen=True)
class Scenario:
    """What the attacker may do and knows. None leaves a choice to the attack, which follows its paper.

    Attributes:
      mode: "evasion" or "poisoning".
      targets: ids of test nodes, or graphs, to attack one at a time. A budget is then the flips a target.
      num_targets: the same for this many test nodes drawn at random.
      node_budget: the most flips that may touch one node.
      changes: "both", "add" or "remove".
      protected: ids of nodes that no flip may touch.
      inductive: train on the graph without its test nodes, and attack the whole graph by evasion.
      loss: what an attack aimed at a victim maximises: a key of `robustgraph.threats.objectives.LOSSES`.
      degree_share: at most floor(this × its degree) flips may touch each node.
      inject: how many new nodes the attacker may add, each with at most `inject_degree` edges. That is by
        default the graph's mean degree.
      inject_range: "columns" keeps a new node's features like those of real nodes. "global" is GRB's rule.
      mutable: the names of the features that the attacker may change, or "all".
      feature_radius: a number moves by at most this share of its column's range, by default all of it.
      feature_budget: the most cells that may change, by default all.
      goal: "hide:CLASS" makes the test nodes of that class pass for another, and "reach:CLASS" the others for
        it. By default any error is a success.
      controlled: the nodes that make every edit: ids, "@FILE" for a file that lists them, or "class:CLASS".
        In a collection the last means all nodes of the graphs of that class.
      own_budget: the most edits that each controlled node makes. Unless a total is given too, they may all
        spend it. Several numbers are the budgets of an audit.
      max_degree: no insertion takes a node's degree past this number, or past its value in this column. By
        default a data set's own valences apply, and "" lifts them.
      keep_connected: no flips may split a graph or a component.
      encoding: that of the file which `controlled` names.
    """

    mode: str | None = None
    targets: Sequence[str | int] | None = None
    num_targets: int | None = None
    node_budget: int | None = None
    changes: str = "both"
    protected: Sequence[str | int] = ()
    knows_test_labels: bool | None = None
    inductive: bool = False
    loss: str | None = None
    degree_share: float | None = None
    inject: int | None = None
    inject_degree: int | None = None
    inject_range: str | None = None
    mutable: Sequence[str] | None = None
    feature_radius: float | None = None
    feature_budget: int | None = None
    goal: str | None = None
    controlled: Sequence[str | int] | None = None
    own_budget: int | Sequence[int] | None = None
    max_degree: str | int | None = None
    keep_connected: bool = False
    encoding: str = dataclasses.field(default="utf-8", compare=False)

    def __post_init__(self) -> None:
        self._check_edits()
        if isinstance(self.controlled, os.PathLike):
            object.__setattr__(self, "controlled", f"{_FILE}{self.controlled}")
        for name in ("targets", "protected", "controlled"):
            if (ids := getattr(self, name)) is not None:
                # One id alone is a list of one: "007" must not become the nodes 0 and 7.
                listed = [ids] if isinstance(ids, str | int | np.integer) else ids
                object.__setattr__(self, name, tuple(map(str, listed)))
        self._check_control()
        if self.goal is not None:
            self._goal_parts()

    @property
    def own_budgets(self) -> tuple[int, ...]:
        """Each value of `own_budget`, rising."""
        return () if self.own_budget is None else tuple(np.atleast_1d(self.own_budget).tolist())

    @property
    def sweeps(self) -> bool:
        """Whether the own budget grows from level to level, and the total with it."""
        return len(self.own_budgets) > 1

    def _check_control(self) -> None:
        if self.controlled is not None and not any(self.controlled):
            raise InputError("`controlled` must name at least one node.")
        if (given := self.own_budget) is None:
            return
        if self.controlled is None:
            raise InputError("`own_budget` needs `controlled`, which says whose budget it is.")
        each = (
            list(given)
            if isinstance(given, Sequence | np.ndarray) and not isinstance(given, str)
            else [given]
        )
        for count in each or [given]:
            check_number("`own_budget`", count, whole=True, at_least=0, at_most=_MOST_EACH)
        each = tuple(sorted(set(map(int, each))))
        object.__setattr__(self, "own_budget", each if each[1:] else each[0])
        if self.sweeps and (self.edits or self.targets is not None or self.num_targets is not None):
            raise InputError("With targets, `inject` or `mutable`, `own_budget` takes one number.")

    def _goal_parts(self) -> tuple[str, str]:
        kind, _, name = str(self.goal).partition(":")
        if not name or (kind := kind.strip().lower()) not in GOALS:
            forms = " or ".join(f"{kind}:CLASS" for kind in GOALS)
            raise InputError(f"`goal` takes {forms}, such as 'hide:fraud'; got {self.goal!r}.")
        return kind, name

    def aim(self, dataset: Dataset) -> Goal:
        """Returns the goal on this graph."""
        if self.goal is None:
            return Goal()
        kind, name = self._goal_parts()
        label = lookups.class_index(dataset, name, "goal")
        return GOALS[kind](label, dataset.class_names[label])

    def _controlled(self, dataset: Dataset) -> np.ndarray:
        """An id may itself begin with @ or class:, so a list of ids is tried first."""
        ids = list(map(str, self.controlled or ()))
        whole = ",".join(ids)  # a flag's value is split at its commas
        if not whole.startswith((_FILE, _CLASS)) or ids[0] in dataset.ids:
            return lookups.node_indices(dataset, ids, "controlled node")
        if whole.startswith(_FILE):
            from robustgraph.data.readers.id_lists import read_id_list  # Arrow is slow to import

            lookups.check_ids_differ(dataset)
            return read_id_list(os.path.expanduser(whole[1:]), dataset, self.encoding)  # noqa: PTH111
        members = dataset.classes == lookups.class_index(dataset, whole.removeprefix(_CLASS), "controlled")
        return np.flatnonzero(members if dataset.graph_index is None else members[dataset.graph_index])

    def _constraints(self, dataset: Dataset) -> list[Constraint]:
        found: list[Constraint] = []
        if self.controlled is not None:
            found.append(Controlled(tuple(self._controlled(dataset)), max(self.own_budgets, default=None)))
        if (limit := dataset.degree_column if self.max_degree is None else self.max_degree) not in (None, ""):
            found.append(MaxDegree(lookups.degree_limits(dataset, limit)))
        return found + [KeepConnected()] * self.keep_connected

    def recorded(self, dataset: Dataset) -> dict[str, Any]:
        """Returns the fields as results keep them. A file can change, so its ids stand in for its name."""
        fields = dataclasses.asdict(self)
        del fields["encoding"]
        if self.controlled and str(self.controlled[0]).startswith(_FILE):
            fields["controlled"] = dataset.ids[self._controlled(dataset)].tolist()
        return fields

    @property
    def edits(self) -> tuple[str, ...]:
        """The kinds of edit beside flips that it allows."""
        return tuple(kind for kind, (name, *_) in _EDIT_FIELDS.items() if getattr(self, name))

    def only(self, kinds: Collection[str]) -> "Scenario":
        """Drops the new nodes and the feature edits, unless they are among `kinds`."""
        dropped = (name for kind, names in _EDIT_FIELDS.items() if kind not in kinds for name in names)
        return dataclasses.replace(self, **dict.fromkeys(dropped))

    def _check_edits(self) -> None:
        if self.mutable is not None:
            names = self.mutable.split(",") if isinstance(self.mutable, str) else self.mutable
            object.__setattr__(self, "mutable", tuple(map(str, names)))
        for name, least in (("inject", 0), ("inject_degree", 1), ("feature_budget", 1)):
            if (count := getattr(self, name)) is not None:
                check_number(f"`{name}`", count, whole=True, at_least=least)
        if self.feature_radius is not None:
            check_number("`feature_radius`", self.feature_radius, at_least=0, at_most=1)
        if self.inject_range not in (None, *INJECTED_RANGES):
            raise unknown_name("`inject_range`", str(self.inject_range), INJECTED_RANGES)
        for first, *others in _EDIT_FIELDS.values():
            given = [name for name in others if getattr(self, name) is not None]
            if given and getattr(self, first) is None:
                raise InputError(f"`{given[0]}` needs `{first}`.")

    def _other_edits(self, attack: Attack, dataset: Dataset, control: Controlled | None) -> dict[str, Any]:
        """Returns the threat's fields on new nodes and feature edits."""
        if attack.edits not in ("edges", *self.edits):
            raise InputError(_NEEDED[attack.edits])
        if self.edits and dataset.task == "graphs":
            raise InputError("`inject` and `mutable` are for one graph, and not for a collection.")
        fields: dict[str, Any] = {}
        if self.inject:
            check_number("`inject`", self.inject, whole=True, at_most=_MOST_NEW_A_NODE * dataset.num_nodes)
            usual = math.ceil(dataset.num_edges * (1 if dataset.directed else 2) / dataset.num_nodes)
            fields |= {"injected_nodes": self.inject, "injected_degree": self.inject_degree or max(usual, 1)}
            fields |= {"injected_range": self.inject_range or "columns"}
        if self.mutable:
            columns, cells = dataset.domain.named(self.mutable, dataset.name)
            most = cells * dataset.num_nodes if control is None else control.most_edits(cells)
            fields |= {"mutable": columns, "feature_edits": self.feature_budget or most}
            fields |= {} if self.feature_radius is None else {"feature_radius": self.feature_radius}
        return fields

    def threat(self, attack: Attack, dataset: Dataset) -> Threat:
        """Returns the checked threat for `attack`, with no flips."""
        if self.inductive and self.mode == "poisoning":
            raise InputError(
                "An inductive split is attacked by evasion: its test nodes are absent in training."
            )
        whole = dataset.task == "graphs"
        if whole and self.inductive:
            raise InputError("A collection of graphs has no inductive split.")
        if not whole and (carried := dataset.edge_features) and carried.insertable > 1:
            raise InputError(
                "The search chooses among the kinds of edge only in a collection of graphs. Here, name one "
                f"kind at a time in `inserted_edge`, such as {carried.describe(1)!r}."
            )
        chosen = {
            "mode": self.mode or ("evasion" if self.inductive or whole else None),
            "targeted": None if self.targets is None and self.num_targets is None else True,
            "knows_test_labels": self.knows_test_labels,
            "degree_share": self.degree_share,
        }
        constraints = self._constraints(dataset)
        threat = attack.threat(
            0,
            goal=self.aim(dataset),
            constraints=constraints,
            node_budget=self.node_budget,
            changes=self.changes,
            protected=tuple(lookups.node_indices(dataset, self.protected, "protected node")),
            **{name: value for name, value in chosen.items() if value is not None},
            **self._other_edits(attack, dataset, Threat(constraints=tuple(constraints)).control),
        )
        attack.check(threat, dataset.task)
        if reason := attack.edge_refusal(dataset.directed, dataset.weighted):
            raise InputError(reason)
        return threat

    def totals(self, threat: Threat) -> list[int] | None:
        """Returns the flips in all that each own budget comes to, where nothing else has to limit them."""
        if threat.control is None or threat.targeted or not self.own_budgets:
            return None
        return [each * len(threat.control.nodes) for each in self.own_budgets]

    def at(self, threat: Threat, kind: str, count: int) -> Threat:
        """Returns the threat at one level of an audit. In a sweep the level also sets the own budget."""
        if self.sweeps and threat.control:
            threat = threat.with_own_budget(count // len(threat.control.nodes))
        return threat.at(kind, count)

    def encoded(self, dataset: Dataset) -> Dataset:
        """In an inductive split, not even the scaling of the features may come from the test nodes."""
        if not self.inductive or dataset.task == "graphs":
            return dataset
        return dataset.encoded_from(np.setdiff1d(np.arange(dataset.num_nodes), dataset.split.test))

    def scored_nodes(self, threat: Threat, dataset: Dataset, seed: int) -> np.ndarray:
        """Returns the nodes that the attack aims at and is scored on: the targets, or else all test nodes."""
        test = dataset.split.test
        if not len(test):
            raise InputError(
                f"{dataset.name} has no test {dataset.task} to score. Mark some labelled ones as test."
            )
        if not len(wanted := test[np.asarray(threat.goal.concerns(dataset.classes[test]))]):
            raise InputError(
                f"The `goal`, {threat.goal.describe()}, concerns none of the test {dataset.task}."
            )
        if not threat.targeted:
            return test
        if self.targets is None:
            count = min(_USUAL_TARGETS, len(wanted)) if self.num_targets is None else self.num_targets
            check_number("num_targets", count, whole=True, at_least=1, at_most=len(wanted))
            return np.sort(np.random.default_rng(seed).choice(wanted, count, replace=False))
        if self.num_targets is not None or not self.targets:
            raise InputError("Give either a list of targets or their number.")
        nodes = lookups.item_indices(dataset, self.targets, "target")
        if len(outside := np.setdiff1d(nodes, test)):
            raise InputError(
                f"Target {dataset.item_ids[outside[0]]!r} is not a test {dataset.task[:-1]}, so it cannot be "
                "scored."
            )
        if len(outside := np.setdiff1d(nodes, wanted)):
            raise InputError(
                f"The `goal`, {threat.goal.describe()}, does not concern the target "
                f"{dataset.item_ids[outside[0]]!r}."
            )
        return nodes

    def describe(self, threat: Threat) -> str:
        """The words are the same at every level of an audit."""
        if self.sweeps and threat.control:
            return self._described(threat.with_own_budget(None)) + ", the same budget for each"
        return self._described(threat)

    def _described(self, threat: Threat) -> str:
        return threat.describe() + (", inductive" if self.inductive else "")
