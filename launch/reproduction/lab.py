"""Makes each graph and attack of an experiment once, and measures accuracy, certificates and speed."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

import res_jax
from attacks import Attack, Threat, budget_for
from launch.reproduction.design import Case, Cell, Row
from robustgraph import (
    Dataset,
    InputError,
    Method,
    hyperparameters,
    load_dataset,
    load_published,
    progress,
    registry,
)
from robustgraph.auditing import attacking, certification, fitting, limits, runner, search_spaces
from robustgraph.auditing.cells import AttackCell, ScoreCell, Scores
from robustgraph.auditing.jobs import tune
from robustgraph.auditing.named import Named
from robustgraph.auditing.testbed import Flips, Testbed
from robustgraph.files import PathLike
from robustgraph.fingerprints import fingerprint
from robustgraph.models.training import History
from robustgraph.notes import Note, from_json, to_json
from robustgraph.scenario import Scenario
from robustgraph.threats.objectives import check_exposed

_SEARCH_SEEDS = 3


@dataclasses.dataclass(eq=False)
class Lab:
    runner: runner.Runner
    cells: Sequence[Cell]
    attacks: dict[str, Named[Attack]]
    seeds: list[int]
    data_dir: PathLike | None
    notes: list[Note] = dataclasses.field(default_factory=list)
    _datasets: dict[str, Dataset | InputError] = dataclasses.field(default_factory=dict)
    _digests: dict[str, str] = dataclasses.field(default_factory=dict)
    _testbeds: dict[Any, Testbed] = dataclasses.field(default_factory=dict)
    _searches: dict[Any, tuple[Method, Row]] = dataclasses.field(default_factory=dict)

    def dataset(self, name: str) -> Dataset:
        """Loads a data set, or raises the same error each time without trying again."""
        if name not in self._datasets:
            try:
                self._datasets[name] = load_dataset(name, self.data_dir)
            except InputError as error:
                self._datasets[name] = error
        if isinstance(found := self._datasets[name], InputError):
            raise found
        return found

    def budget(self, case: Case) -> int:
        return case.flips_a_target or budget_for(case.rate, self.dataset(case.dataset).edges_at_stake)

    def most_flips(self, name: str) -> int:
        return max(self.budget(cell.case) for cell in self.cells if cell.case.dataset == name)

    def digest(self, name: str) -> str:
        if name not in self._digests:
            self._digests[name] = fingerprint(self.dataset(name), self.most_flips(name), self.seeds)
        return self._digests[name]

    def testbed(self, dataset: Dataset, nodes: np.ndarray, most_flips: int, tag: Any = None) -> Testbed:
        """Cases with the same graph and split share their clean models, whichever nodes they score."""
        key = dataset.name, dataset.split.train.tobytes(), most_flips, tag
        self._testbeds = {k: testbed for k, testbed in self._testbeds.items() if k[0] == dataset.name}
        first = self._testbeds.setdefault(key, Testbed(dataset, nodes, self.seeds, most_flips))
        return (
            first
            if np.array_equal(first.nodes, nodes)
            else dataclasses.replace(first, dataset=dataset, nodes=nodes)
        )

    def tuned(self, cell: Cell, testbed: Testbed, flips: Flips) -> tuple[Method, Row]:
        """Returns the cell's method after its search, which sees the graph that training will see."""
        if not cell.variant.search:
            return cell.method, {}
        poisoned = cell.case.mode == "poisoning"
        if (key := (cell.case if poisoned else cell.case.dataset, cell.variant.label)) not in self._searches:
            method, seeds = Named(cell.variant.label, cell.method), testbed.seeds[:_SEARCH_SEEDS]
            candidates = search_spaces.candidates(cell.method, cell.variant.search, trials=20)
            trials = [
                self.runner.run(
                    tune.TrialCell(testbed, method, changes, seeds, flips[0] if poisoned else None)
                )
                for changes in progress.track(candidates, "tuning")
            ]
            chosen = tune.best(trials, testbed.metric)["settings"]
            described = ", ".join(f"{name}={value}" for name, value in chosen.items())
            self._searches[key] = hyperparameters.updated(cell.method, chosen), {"chosen": described}
        return self._searches[key]

    def attacked(self, cell: Cell) -> tuple[Testbed, Flips]:
        case, dataset = cell.case, self.dataset(cell.case.dataset)
        most = self.most_flips(case.dataset)
        limits.check_memory(dataset, [Named(cell.variant.method, cell.method)], most)
        if case.published:
            source_attack = case.attack if case.rate else "mettack"
            dataset, perturbation = load_published(
                dataset, case.published, source_attack, case.rate, self.data_dir
            )
            testbed, flips = self.testbed(dataset, dataset.split.test, most), [perturbation]
        elif not case.rate:
            testbed, flips = self.testbed(dataset, dataset.split.test, most), [dataset.perturbation(())]
        else:
            testbed, flips = self._attack(cell, dataset, most)
        if change := cell.variant.features:
            testbed = self.testbed(change(testbed.dataset), testbed.nodes, most, cell.variant.label)
        return testbed, flips

    def _attack(self, cell: Cell, dataset: Dataset, most: int) -> tuple[Testbed, Flips]:
        case, attack = cell.case, self.attacks[cell.case.attack].value
        limits.check_memory(dataset, [self.attacks[case.attack]])
        targets = max(round(case.rate * len(dataset.split.test)), 1) if case.flips_a_target else None
        scenario = Scenario(mode=case.mode if case.mode in attack.modes else None, num_targets=targets)
        threat: Threat = dataclasses.replace(scenario.threat(attack, dataset), budget=self.budget(case))
        testbed = self.testbed(dataset, scenario.scored_nodes(threat, dataset, self.seeds[0]), most)
        victim, attacked = Named(cell.variant.label, cell.method), testbed
        if case.aimed_at:
            # A stand-in is trained once, and its flips serve every method and seed.
            victim = Named(case.aimed_at, registry.method(case.aimed_at, dataset.task))
            attacked = dataclasses.replace(testbed, seeds=self.seeds[:1], _fitted={})
        if threat.targeted:
            attacked = dataclasses.replace(attacked, most_flips=threat.budget)
        named = Named(f"{dataset.name}-{case.attack}", attack)
        tried = attacking.attempt(self.runner, AttackCell(attacked, named, threat, victim))
        tried.write(self.runner, attacked)
        self.notes += tried.notes
        return testbed, tried.flips


@dataclasses.dataclass(frozen=True)
class MeasureCell(runner.Cell[Row]):
    """One figure of a table, with what the attacks behind it had to say."""

    lab: Lab
    cell: Cell

    def fingerprinted(self) -> Any:
        case, variant, method, measure = self.cell
        attack = self.lab.attacks.get(case.attack)
        return self.lab.digest(case.dataset), case, variant, Named("", method), measure, attack

    def compute(self) -> Row:
        self.lab.notes.clear()
        row = self.cell.measure(self.lab, self.cell)
        return row | to_json([*row.get("notes", ()), *self.lab.notes])

    def read(self, stored: Row) -> Row:
        return {name: value for name, value in stored.items() if name != "note_kinds"} | {
            "notes": from_json(stored)
        }


def _columns(accuracies: Any) -> Row:
    return {"accuracy_mean": float(np.mean(accuracies)), "accuracy_std": float(np.std(accuracies))}


def scored(scores: Scores) -> Row:
    return dict(scores.figures)


def _scores(lab: Lab, testbed: Testbed, method: Method, flips: Flips, mode: str) -> Scores:
    return lab.runner.run(ScoreCell(testbed, Named("", method), flips, mode))


def accuracy(lab: Lab, cell: Cell) -> Row:
    testbed, flips = lab.attacked(cell)
    if cell.case.rate:
        check_exposed(cell.method, cell.case.mode == "evasion")
    method, chosen = lab.tuned(cell, testbed, flips)
    found = _scores(lab, testbed, method, flips, cell.case.mode)
    return scored(found) | {"flips": len(flips[0]), "notes": list(testbed.dataset.notes)} | chosen


def retrained(lab: Lab, cell: Cell) -> Row:
    """For a method that holds its graph, and so meets an attack only by training on it."""
    if cell.case.flips_a_target:
        raise InputError("It would have to be retrained for each target.")
    testbed, flips = lab.attacked(cell)
    return scored(_scores(lab, testbed, cell.method, flips, "poisoning")) | {"flips": len(flips[0])}


def without_edges(lab: Lab, cell: Cell) -> Row:
    check_exposed(cell.method, evasive=True)
    testbed, flips = lab.attacked(cell)
    method, chosen = lab.tuned(cell, testbed, flips)
    runs = (
        run._replace(graph=run.graph.without_edges()) for run in testbed.evaluations(method, flips, "evasion")
    )
    plain = method.base if isinstance(method, res_jax.Smoothed) else method
    return scored(Scores.of(testbed, testbed.score(plain, runs))) | {"flips": 0} | chosen


def certified(lab: Lab, cell: Cell) -> Row:
    """The accuracy here is that at radius 0, so an abstention counts as wrong."""
    testbed, flips = lab.attacked(cell)
    method = cell.method if isinstance(cell.method, res_jax.Smoothed) else res_jax.Smoothed(cell.method)
    found = [
        res_jax.certify(fitting.certificate_key(seed), method, params, testbed.graph, **cell.variant.certify)
        for seed, params in zip(testbed.seeds, testbed.clean_params(cell.method), strict=True)
    ]
    summary = certification.summary(found, testbed.truth)
    row = _columns([run.accuracy(testbed.truth) for run in found])
    curves = {kind: summary[kind] for kind in ("insertions", "deletions")}
    unsmoothed = testbed.score(method.base, testbed.evaluations(cell.method, flips, "evasion"))
    row |= {"flips": 0, "all_edges_accuracy": Scores.of(testbed, unsmoothed).accuracy}
    return row | certification.columns(summary) | curves


def speed(lab: Lab, cell: Cell) -> Row:
    """Times whole fits after one that compiles, and divides by the epochs that all their stages ran."""
    testbed, _ = lab.attacked(cell)
    graph, labels, seconds, epochs = testbed.graph, testbed.labels, [], []
    for seed in [lab.seeds[0], *lab.seeds]:
        started = time.perf_counter()
        _, info = jax.block_until_ready(cell.method.fit(jax.random.key(seed), graph, labels))
        seconds.append(time.perf_counter() - started)
        stages = jax.tree.leaves(info, is_leaf=lambda part: isinstance(part, History))
        epochs.append(sum(np.isfinite(stage.loss).sum() for stage in stages if isinstance(stage, History)))
    return {
        "flips": 0,
        "ms_an_epoch": float(1000 * np.sum(seconds[1:]) / max(np.sum(epochs[1:]), 1)),
        "seconds_a_fit": float(np.mean(seconds[1:])),
        "seconds_first_fit": seconds[0],
    }
