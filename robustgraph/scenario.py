"""The threat that a job studies, in the user's terms."""

import dataclasses
import unicodedata
from collections.abc import Sequence

import numpy as np

from robustgraph.data.dataset import Dataset
from robustgraph.errors import InputError
from robustgraph.settings import check_number
from robustgraph.threats.attack import Attack
from robustgraph.threats.threat import Threat

_USUAL_TARGETS = 40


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

    def __post_init__(self) -> None:
        for name in ("targets", "protected"):
            if (ids := getattr(self, name)) is not None:
                # One id alone is a list of one: "007" must not become the nodes 0 and 7.
                listed = [ids] if isinstance(ids, str | int | np.integer) else ids
                object.__setattr__(self, name, tuple(map(str, listed)))

    def threat(self, attack: Attack, dataset: Dataset) -> Threat:
        """Returns the checked threat for `attack`, with a budget of 0."""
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
