"""The cells that jobs are made of: one attack, and one method's score on the flips of one."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robustgraph.auditing import certification, fitting, scoring, subjects
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Cell, T
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Flips, Testbed
from robustgraph.certifier import Certifier
from robustgraph.errors import InputError
from robustgraph.metrics.metric import Metric
from robustgraph.notes import Note, from_json, to_json
from robustgraph.threats.attack import Attack
from robustgraph.threats.node_edits import FeatureEdits, InjectedNodes
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.threat import Threat


class Attacked(NamedTuple):
    """The flips of one run of an attack, and what it has to tell the user."""

    perturbation: Perturbation
    notes: list[Note]
    figures: Mapping[str, float] = {}
    """The single numbers among its diagnostics, such as "queries"."""


@dataclasses.dataclass(frozen=True)
class AttackCell(Cell[Attacked]):
    """Attributes:
    victim: what an aimed attack sees, as trained from the testbed's seed at `seed_index`.
    loss: replaces the attack's own loss.
    hint: flips from which the attack may start.
    base: edits of other kinds, to which the attack adds its own.
    """

    testbed: Testbed
    attack: Named[Attack]
    threat: Threat
    victim: Named[Subject] | None = None
    seed_index: int = 0
    loss: str | None = None
    hint: Perturbation | None = None
    base: Perturbation | None = None

    def compute(self) -> dict[str, Any]:
        victim = self.victim and self.victim.value
        found, info = self.testbed.attack(
            self.attack.value, self.threat, victim, self.seed_index, self.loss, self.hint, base=self.base
        )
        figures = {name: value for name, value in info.items() if isinstance(value, numbers.Real)}
        stored = {"pairs": found.pairs, "attacked_nodes": found.attacked_nodes, "figures": figures}
        stored |= {"feature_edits": found.feature_edits, "injected": found.injected, "kinds": found.kinds}
        return stored | to_json(info.get("notes", ()))

    def read(self, stored: dict[str, Any]) -> Attacked:
        dataset, edits, injected = self.testbed.dataset, stored["feature_edits"], stored["injected"]
        found = dataclasses.replace(
            dataset.perturbation(stored["pairs"], stored["attacked_nodes"], stored["kinds"]),
            feature_edits=edits and FeatureEdits.from_lists(*edits),
            injected=injected
            and InjectedNodes.among(dataset.num_nodes, injected[0], injected[1], dataset.directed),
        )
        return Attacked(found, from_json(stored), stored["figures"])


class Scores(NamedTuple):
    """One method on one attacked graph, or on each seed's own."""

    predicted: np.ndarray
    """Each seed's class for each scored node."""
    correct: np.ndarray
    figures: scoring.Figures
    """The fields of a row: each metric's mean, spread and value for each seed."""
    metric: Metric
    """The headline."""
    num_classes: int
    certificates: dict[str, Any] | None = None
    """The summary of `certification`, if the method was certified."""
    listing: dict[str, Any] | None = None
    """The columns of the first seed's `certificates.csv`, if they were asked for."""

    @classmethod
    def of(cls, testbed: Testbed, found: dict[str, Any]) -> "Scores":
        predicted = np.asarray(found["predicted"])
        correct = predicted == np.asarray(testbed.truth.classes)
        names, metric = testbed.dataset.class_names, testbed.metric
        figures = scoring.columns(metric, names, found["figures"])
        if figures[f"{metric.column}_mean"] is None:
            raise InputError(f"{metric.name} has no finite value on this model's answers.")
        return cls(
            predicted, correct, figures, metric, len(names), found.get("certificates"), found.get("listing")
        )

    @property
    def accuracies(self) -> np.ndarray:
        return self.correct.mean(axis=1)

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

    @property
    def value(self) -> float:
        """The mean of the headline metric."""
        return self.figures[f"{self.metric.column}_mean"]

    @property
    def merit(self) -> float:
        """The same, turned so that the attacker wants it low."""
        return self.metric.merit(self.value)

    def seen_by(self, threat: Threat, clean: "Scores") -> float:
        """Returns the merit as the attacker judges it. Without the test labels, the clean predictions stand
        for them."""
        if threat.knows_test_labels:
            return self.merit
        metric = self.metric.for_decisions() if self.metric.reads_scores else self.metric
        predicted, guessed = self.predicted.ravel(), clean.predicted.ravel()
        value = metric.value(predicted, scoring.certain(predicted, self.num_classes), guessed)
        return float(metric.merit(value) if np.isfinite(value) else np.mean(predicted == guessed))


class Certifying(NamedTuple):
    """How a method is certified, and whether each node's certificate is kept."""

    certifier: Named[Certifier]
    listed: bool = False


class ScoringCell(Cell[T]):
    """A cell that scores `method`. A model on the host can change unseen, so its figures are never stored."""

    method: Named[Subject]

    @property
    def lasts(self) -> bool:
        return not subjects.runs_on_host(self.method.value)


@dataclasses.dataclass(frozen=True)
class ScoreCell(ScoringCell[Scores]):
    testbed: Testbed
    method: Named[Subject]
    flips: Flips
    mode: str = "evasion"
    certifying: Certifying | None = None
    metrics: Sequence[Metric] = dataclasses.field(default_factory=scoring.registered)

    @classmethod
    def clean(
        cls, testbed: Testbed, method: Named[Subject], certifying: Certifying | None = None
    ) -> "ScoreCell":
        """Returns the cell that scores a method before any attack."""
        return cls(testbed, method, [testbed.untouched], certifying=certifying)

    def compute(self) -> dict[str, Any]:
        testbed = self.testbed
        evaluations = testbed.evaluations(self.method.value, self.flips, self.mode)
        if self.certifying is None:
            return testbed.score(evaluations, self.metrics)
        (certifier, listed), evaluations = self.certifying, list(evaluations)
        rule, names = certifier.value, testbed.dataset.class_names
        found = [
            rule.prove(fitting.certificate_key(testbed.seeds[index]), victim, graph, None)
            for index, victim, graph, _ in evaluations
        ]
        return testbed.score(evaluations, self.metrics) | {
            "certificates": certification.summary(certifier, found, testbed.truth, None, names),
            "listing": certification.listing(rule, names, found[0]) if listed else None,
        }

    def read(self, stored: dict[str, Any]) -> Scores:
        return Scores.of(self.testbed, stored)
