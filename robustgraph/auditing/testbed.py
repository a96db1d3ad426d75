"""One clean graph on which attacks are run and methods are scored.

It is the only place where attacks and methods meet, and it has no code for any particular pair of them.
"""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from robustgraph import progress
from robustgraph.auditing import fitting, scoring, subjects
from robustgraph.auditing.rehearsal import Locks
from robustgraph.auditing.subjects import Subject
from robustgraph.data.dataset import Dataset
from robustgraph.fingerprints import fingerprint
from robustgraph.graphs.graph import Graph, Labelled, Labels, padded_size
from robustgraph.metrics.decisions import Accuracy
from robustgraph.metrics.metric import Metric
from robustgraph.threats.attack import Attack, Knowledge, ShortBudgetWarning
from robustgraph.threats.goals import Goal
from robustgraph.threats.objectives import objective_for
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.surrogate import guess_classes
from robustgraph.threats.threat import Threat
from robustgraph.threats.victim import Victim

Flips = Sequence[Perturbation]
"""One perturbation for all seeds, or one for each where the attack was aimed at each seed's own model."""


class Evaluation(NamedTuple):
    """A trained model facing a graph, and the places of the scored nodes that it answers for."""

    seed_index: int
    victim: Victim
    graph: Graph
    scored: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Testbed:
    """Keeps the device graph and the clean models, which all cells share.

    Attributes:
      nodes: the nodes that attacks aim at and methods are scored on.
      most_flips: the largest budget, so that all attacked graphs share one shape and one compiled program.
      inductive: whether methods train without the test nodes.
      goal: the attacker's. A narrower one than any error has its own headline metric.
    """

    __test__ = False

    dataset: Dataset
    nodes: np.ndarray
    seeds: list[int]
    most_flips: int = 0
    inductive: bool = False
    goal: Goal = dataclasses.field(default_factory=Goal)
    _victims: dict[Subject, list[Victim]] = dataclasses.field(default_factory=dict)
    _locks: Locks = dataclasses.field(default_factory=Locks)

    def __post_init__(self) -> None:
        if len(self.nodes) and self.metric.balances:
            scoring.check_defined(self.metric, self.dataset.classes[self.nodes], self.dataset.num_classes)

    @functools.cached_property
    def metric(self) -> Metric:
        return self.goal.metric(self.dataset.metric or Accuracy())

    def fingerprinted(self) -> str:
        return self._digest

    @functools.cached_property
    def _digest(self) -> str:
        return fingerprint(
            self.dataset.content_key,
            self.dataset.metric,
            self.nodes,
            self.seeds,
            self.most_flips,
            self.inductive,
            self.goal,
        )

    @functools.cached_property
    def graph(self) -> Graph:
        room = min(self.dataset.num_edges + self.most_flips, self.dataset.num_nodes**2 // 2)
        return self.dataset.graph(padded_size(room))

    @functools.cached_property
    def labels(self) -> Labels:
        """A trained model can be attacked on graphs that have no training labels."""
        if len(self.dataset.split.train):
            return self.dataset.labels()
        none = Labelled.select(self.dataset.classes, ())
        return Labels(none, none, self.dataset.num_classes)

    @functools.cached_property
    def truth(self) -> Labelled:
        return self.metric.on(Labelled.select(self.dataset.classes, self.nodes))

    @functools.cached_property
    def untouched(self) -> Perturbation:
        return self.dataset.perturbation(())

    def victims(self, subject: Subject) -> list[Victim]:
        """Returns each seed's model before any attack."""
        with self._locks[subject]:
            if subject not in self._victims:
                seen = self.dataset.without(self.dataset.split.test) if self.inductive else None
                graph, labels = (self.graph, self.labels) if seen is None else (seen.graph(), seen.labels())
                self._victims[subject] = subjects.victims(subject, self.seeds, graph, labels)
        return self._victims[subject]

    def attack(
        self,
        attack: Attack,
        threat: Threat,
        victim: Subject | None = None,
        seed_index: int = 0,
        loss: str | None = None,
        hint: Perturbation | None = None,
        nodes: np.ndarray | None = None,
        base: Perturbation | None = None,
    ) -> tuple[Perturbation, dict[str, Any]]:
        """Runs an attack, against `victim` as trained from one seed if it aims at one.

        Its targets are `nodes`, by default all that are scored.
        """
        truth = self.truth if nodes is None else Labelled.select(self.dataset.classes, nodes)
        seed = self.seeds[seed_index]
        guess_key, key = jax.random.split(fitting.attack_key(seed))
        if threat.knows_test_labels:
            targets = truth
        elif victim is None and self.dataset.task == "graphs":
            targets = truth.replace(classes=0 * truth.classes)  # only a random attack has no victim
        elif victim is None:
            targets = guess_classes(guess_key, self.graph, self.labels, truth.nodes)
        else:
            predicted = fitting.classes(self.victims(victim)[seed_index], self.graph, seed)
            targets = Labelled.select(predicted, np.asarray(truth.nodes))

        if not np.any(threat.goal.concerns(targets.classes)):  # by the predictions, nobody is left to help
            return base or self.dataset.perturbation((), () if threat.targeted else None), {}
        targets, objective = self.metric.on(targets), None
        if victim is not None:
            # A saturating loss has no gradient left at one confident node.
            loss = loss or ("margin" if threat.targeted else attack.victim_loss)
            assert loss is not None
            if threat.mode == "evasion":
                aimed_at = self.victims(victim)[seed_index]
            else:
                aimed_at = subjects.to_poison(victim, self.labels)
            objective = objective_for(aimed_at, threat.mode, targets, loss)
        domain = self.dataset.domain if threat.full_budget.beyond_flips() else None
        knowledge = Knowledge(self.labels, targets, objective, domain=domain, base=base)
        if hint is not None:
            knowledge = knowledge._replace(hint=hint.pairs, hint_kinds=hint.kinds)
        with warnings.catch_warnings(action="ignore", category=ShortBudgetWarning):  # the job's notes say it
            return attack(key, self.graph, knowledge, threat)

    def evaluations(self, subject: Subject, flips: Flips, mode: str) -> Iterator[Evaluation]:
        """Yields every model and graph behind one score. In a targeted attack each target has its own."""
        everyone = list(range(len(self.seeds)))
        for number, perturbation in enumerate(flips):
            indices = everyone if len(flips) == 1 else [number]
            for part, scored in self._parts(perturbation):
                graph = part.apply(self.graph, self.labels) if len(part) else self.graph
                if mode == "poisoning" and len(part) and subject.traits.uses_edges:
                    seeds = [self.seeds[index] for index in indices]
                    fitted = subjects.retrained(subject, seeds, graph, self.labels, subject in self._victims)
                else:
                    fitted = [self.victims(subject)[index] for index in indices]
                for index, victim in zip(indices, fitted, strict=True):
                    yield Evaluation(index, victim, graph, scored)

    def _parts(self, perturbation: Perturbation) -> Iterator[tuple[Perturbation, np.ndarray]]:
        places = np.arange(len(self.nodes))
        perturbation = perturbation.together(self.dataset.graph_index)
        if perturbation.attacked_nodes is None or not len(perturbation):
            yield perturbation, places
            return
        for place in progress.track(places.tolist(), "scoring targets"):
            yield perturbation.for_target(self.nodes[place]), places[place : place + 1]

    def score(
        self, evaluations: Iterable[Evaluation], others: Sequence[Metric] | None = None
    ) -> dict[str, Any]:
        """Returns each seed's class for each scored node, and the figures of the headline and `others`."""
        metrics, names = scoring.applying(self.metric, others), self.dataset.class_names
        predicted = np.zeros((len(self.seeds), len(self.nodes)), int)
        ranks = any(metric.reads_scores for metric in metrics)
        blank = scoring.blank_scores(len(self.nodes), len(names))
        scores = [blank.copy() if ranks else blank for _ in self.seeds]
        for index, victim, graph, scored in evaluations:
            nodes, seed = self.nodes[scored], self.seeds[index]
            predicted[index, scored] = fitting.classes(victim, graph, seed)[nodes]
            if ranks:
                scores[index][scored] = fitting.scores(victim, graph, seed)[nodes]
        found = scoring.figures(metrics, names, list(predicted), scores, self.dataset.classes[self.nodes])
        return {"predicted": predicted, "figures": found}
