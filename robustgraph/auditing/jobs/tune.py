"""The `tune` job."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robustgraph import hyperparameters, progress, registry
from robustgraph.auditing import choices, fitting, inputs, limits, named, scoring, search_spaces, timing
from robustgraph.auditing.cells import ScoreCell
from robustgraph.auditing.jobs import predictions
from robustgraph.auditing.jobs.job import TrainingJob
from robustgraph.auditing.named import Named
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Cell, Destination, Runner
from robustgraph.auditing.testbed import Testbed
from robustgraph.data.dataset import Dataset
from robustgraph.errors import InputError
from robustgraph.files import write_text
from robustgraph.metrics.metric import Metric
from robustgraph.models.method import Method
from robustgraph.report import tables
from robustgraph.settings import check_number
from robustgraph.threats.method_victim import MethodVictim
from robustgraph.threats.perturbation import Perturbation

MAX_TRIALS = 10_000


@dataclasses.dataclass(frozen=True)
class TrialCell(Cell[dict[str, Any]]):
    """The validation score of one setting, or None if it diverged. No test label is in reach."""

    testbed: Testbed
    method: Named[Method]
    changes: Mapping[str, Any]
    seeds: Sequence[int]
    poison: Perturbation | None = None

    def compute(self) -> dict[str, Any]:
        changed, labels = hyperparameters.updated(self.method.value, self.changes), self.testbed.labels
        graph = self.poison.apply(self.testbed.graph, labels) if self.poison else self.testbed.graph
        nodes, classes = np.asarray(labels.val.nodes), np.asarray(labels.val.classes)
        metric, blank = (
            self.testbed.metric.for_selection(),
            scoring.blank_scores(len(nodes), labels.num_classes),
        )
        try:
            fitted = fitting.fit(changed, list(self.seeds), graph, labels)
        except fitting.DivergedError:
            return dict.fromkeys([field_of(metric), "val_accuracy"])
        values, correct = [], []
        for params, seed in zip(fitted, self.seeds, strict=True):
            victim = MethodVictim(changed, params)
            predicted = fitting.classes(victim, graph, seed)[nodes]
            scores = fitting.scores(victim, graph, seed)[nodes] if metric.reads_scores else blank
            values.append(metric.value(predicted, scores, classes))
            correct.append(predicted == classes)
        return {field_of(metric): float(np.mean(values))} | {"val_accuracy": float(np.mean(correct))}

    def read(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {"settings": dict(self.changes)} | stored


def field_of(metric: Metric) -> str:
    """Names the field of a trial on which it is selected."""
    return f"val_{metric.for_selection().column}"


def _ranked(trials: list[dict[str, Any]], metric: Metric) -> list[dict[str, Any]]:
    field, merit = field_of(metric), metric.for_selection().merit
    return sorted(trials, key=lambda entry: np.inf if entry[field] is None else -merit(entry[field]))


def best(trials: list[dict[str, Any]], metric: Metric) -> dict[str, Any]:
    """Returns the first of the best trials, so a tie keeps the method's own settings."""
    winner = _ranked(trials, metric)[0]
    if winner[field_of(metric)] is None:
        raise fitting.DivergedError
    return winner


@dataclasses.dataclass(frozen=True, eq=False)
class Tuning(TrainingJob):
    """Searches hyperparameters by the metric on the validation nodes, and tests only the winner.

    The winner's settings are `results.content["best"]`, in the form that `settings` takes.

    Attributes:
      space: maps hyperparameters to lists, or to ranges such as "0.001..0.1". By default the method's preset.
      trials: the most settings to try beside the method's own.
      seeds: how many times each setting is trained.
    """

    method: str | Method | None = None
    space: search_spaces.Space | None = None
    _: dataclasses.KW_ONLY
    trials: int = 20
    seeds: int = 3

    def _run(self, destination: Destination) -> Results:
        seeds = inputs.seeds(self.seed, self.seeds)
        check_number("trials", self.trials, whole=True, at_least=1, at_most=MAX_TRIALS)
        if self.method is not None:
            self._candidates(self._method(None))
        dataset, num_flips = self._load()
        if not len(dataset.labels().val):
            raise InputError("Tuning needs validation nodes. Mark some nodes of each class as val.")
        start = self._method(dataset)
        name, candidates = start.name, self._candidates(start)
        choices.check_unseen(start, dataset)
        variants = [Named(name, hyperparameters.updated(start.value, changes)) for changes in candidates]
        limits.check_memory(dataset, variants)
        settings = {"methods": named.described([start]), "candidates": candidates, "seeds": seeds}
        runner = Runner("tune", destination, dataset, settings, ["best.flags"], [start])

        testbed = Testbed(dataset, dataset.split.test, seeds)
        costs = timing.announce([[timing.of_fits(variant, dataset, len(seeds))] for variant in variants])
        tried = [
            runner.run(TrialCell(testbed, start, changes, seeds))
            for changes in progress.track(candidates, "trials", costs)
        ]
        winner = best(tried, testbed.metric)
        chosen = dict(self.settings or {}) | {
            f"{name}.{key}": value for key, value in winner["settings"].items()
        }
        flags = "".join(f"--set={setting}={value}\n" for setting, value in chosen.items())
        runner.write("best.flags", lambda path: write_text(path, flags))

        final = ScoreCell.clean(testbed, variants[tried.index(winner)])
        metric = testbed.metric
        row = predictions.untouched_row(dataset, name, self.seeds, num_flips)
        row |= (
            runner.run(final).figures
            if len(testbed.nodes)
            else scoring.columns(metric, dataset.class_names, {})
        )
        row |= {field: winner[field] for field in (field_of(metric), "val_accuracy")}
        table = _table(name, self.seeds, tried, metric)
        sections = {"best": chosen, "trials": tried, "tables": [table._asdict()]}
        return runner.finish([row], fitting.training_notes(dataset, [start]), sections)

    def _method(self, dataset: Dataset | None) -> Named[Method]:
        defaults = registry.DEFAULTS[self._task].trained
        return choices.one_method(self.method, defaults, self._task, self.settings, dataset)

    def _candidates(self, start: Named[Method]) -> list[dict[str, Any]]:
        space = {key.removeprefix(f"{start.name}."): values for key, values in (self.space or {}).items()}
        space = space or search_spaces.preset(start.name, start.value)
        return search_spaces.candidates(start.value, space, self.trials, self.seed)


def _table(name: str, seeds: int, tried: list[dict[str, Any]], metric: Metric) -> tables.Table:
    ranked, field = _ranked(tried, metric), field_of(metric)
    return tables.Table(
        f"Validation {metric.for_selection().name} (%) of {name}, {seeds} seeds, the best first",
        [*ranked[0]["settings"], "validation"],
        [
            [
                *map(str, entry["settings"].values()),
                "diverged" if entry[field] is None else tables.percent(entry[field]),
            ]
            for entry in ranked
        ],
    )
