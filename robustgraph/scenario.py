"""The threat that a job studies, in the user's terms."""

import dataclasses
import math
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from robustgraph.data.dataset import Dataset
from robustgraph.errors import InputError, unknown_name
from robustgraph.settings import check_number
from robustgraph.threats.attack import Attack
from robustgraph.threats.threat import INJECTED_RANGES, Threat

_USUAL_TARGETS = 40
_MOST_NEW_A_NODE = 10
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
      targets: ids of test nodes to attack one at a time. A budget is then the flips a target.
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

    def __post_init__(self) -> None:
        self._check_edits()
        for name in ("targets", "protected"):
            if (ids := getattr(self, name)) is not None:
                # One id alone is a list of one: "007" must not become the nodes 0 and 7.
                listed = [ids] if isinstance(ids, str | int | np.integer) else ids
                object.__setattr__(self, name, tuple(map(str, listed)))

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

    def _other_edits(self, attack: Attack, dataset: Dataset) -> dict[str, Any]:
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
            fields |= {"mutable": columns, "feature_edits": self.feature_budget or cells * dataset.num_nodes}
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
        chosen = {
            "mode": self.mode or ("evasion" if self.inductive or whole else None),
            "targeted": None if self.targets is None and self.num_targets is None else True,
            "knows_test_labels": self.knows_test_labels,
            "degree_share": self.degree_share,
        }
        threat = attack.threat(
            0,
            node_budget=self.node_budget,
            changes=self.changes,
            protected=tuple(_indices(dataset, self.protected, "protected node")),
            **{name: value for name, value in chosen.items() if value is not None},
            **self._other_edits(attack, dataset),
        )
        attack.check(threat, dataset.task)
        if reason := attack.edge_refusal(dataset.directed, dataset.weighted):
            raise InputError(reason)
        return threat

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
        if not threat.targeted:
            return test
        if self.targets is None:
            count = min(_USUAL_TARGETS, len(test)) if self.num_targets is None else self.num_targets
            check_number("num_targets", count, whole=True, at_least=1, at_most=len(test))
            return np.sort(np.random.default_rng(seed).choice(test, count, replace=False))
        if self.num_targets is not None or not self.targets:
            raise InputError("Give either a list of targets or their number.")
        nodes = _indices(dataset, self.targets, "target")
        if len(outside := np.setdiff1d(nodes, test)):
            raise InputError(
                f"Target {dataset.ids[outside[0]]!r} is not a test node, so it cannot be scored."
            )
        return nodes

    def describe(self, threat: Threat) -> str:
        return threat.describe() + (", inductive" if self.inductive else "")


def _indices(dataset: Dataset, ids: Sequence[str | int], kind: str) -> np.ndarray:
    def plain(name: str | int) -> str:
        """Matches an accent however it is stored, as the readers do."""
        return unicodedata.normalize("NFC", str(name))

    index = {plain(name): node for node, name in enumerate(dataset.ids)} if len(ids) else {}
    if missing := [name for name in ids if plain(name) not in index]:
        raise InputError(f"The {kind} {missing[0]!r} is not a node of {dataset.name}.")
    return np.unique(np.array([index[plain(name)] for name in ids], np.int64))
