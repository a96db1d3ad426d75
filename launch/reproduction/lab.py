"""Makes each graph and attack of an experiment once, and measures accuracy, certificates and speed."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

import res_jax
from attacks import Attack, Threat, budget_for
from launch import hyperparameters, limits, registry, search_spaces
from launch.jobs import certification, models, tune
from launch.jobs.bench import Bench, Flips
from launch.jobs.scenario import Scenario
from launch.jobs.study import Study
from launch.output import Output
from launch.reproduction.design import Case, Cell, Row
from robustgraph import Dataset, InputError, Method, load_dataset, load_published, progress
from robustgraph.files import PathLike
from robustgraph.objectives import check_exposed
from robustgraph.training import History

_SEARCH_SEEDS = 3


@dataclasses.dataclass(eq=False)
class Lab:
    output: Output
    cells: Sequence[Cell]
    attacks: dict[str, Attack]
    seeds: list[int]
    data_dir: PathLike | None
    _datasets: dict[str, Dataset | InputError] = dataclasses.field(default_factory=dict)
    _benches: dict[Any, Bench] = dataclasses.field(default_factory=dict)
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

    def bench(self, dataset: Dataset, nodes: np.ndarray, most_flips: int, tag: Any = None) -> Bench:
        """Cases with the same graph and split share their clean models, whichever nodes they score."""
        key = dataset.name, dataset.split.train.tobytes(), most_flips, tag
        self._benches = {k: bench for k, bench in self._benches.items() if k[0] == dataset.name}
        first = self._benches.setdefault(key, Bench(dataset, nodes, self.seeds, most_flips))
        return (
            first
            if np.array_equal(first.nodes, nodes)
            else dataclasses.replace(first, dataset=dataset, nodes=nodes)
        )

    def tuned(self, cell: Cell, bench: Bench, flips: Flips) -> tuple[Method, Row]:
        """Returns the cell's method after its search, which sees the graph that training will see."""
        if not cell.variant.search:
            return cell.method, {}
        poisoned = cell.case.mode == "poisoning"
        if (key := (cell.case if poisoned else cell.case.dataset, cell.variant.label)) not in self._searches:
            graph = flips[0].apply(bench.graph, bench.labels) if poisoned else bench.graph
            candidates = search_spaces.candidates(cell.method, cell.variant.search, trials=20)
            trials = [
                tune.trial(cell.method, changes, bench.seeds[:_SEARCH_SEEDS], graph, bench.labels)
                for changes in progress.track(candidates, "tuning")
            ]
            chosen = tune.best(trials)["settings"]
            described = ", ".join(f"{name}={value}" for name, value in chosen.items())
            self._searches[key] = hyperparameters.updated(cell.method, chosen), {"chosen": described}
        return self._searches[key]

    def attacked(self, cell: Cell) -> tuple[Bench, Flips]:
        case, dataset = cell.case, self.dataset(cell.case.dataset)
        most = max(self.budget(other.case) for other in self.cells if other.case.dataset == case.dataset)
        limits.check_memory(dataset, {cell.variant.method: cell.method}, most)
        if case.published:
            source_attack = case.attack if case.rate else "mettack"
            dataset, perturbation = load_published(
                dataset, case.published, source_attack, case.rate, self.data_dir
            )
            bench, flips = self.bench(dataset, dataset.split.test, most), [perturbation]
        elif not case.rate:
            bench, flips = self.bench(dataset, dataset.split.test, most), [dataset.perturbation(())]
        else:
            bench, flips = self._attack(cell, dataset, most)
        if change := cell.variant.features:
            bench = self.bench(change(bench.dataset), bench.nodes, most, cell.variant.label)
        return bench, flips

    def _attack(self, cell: Cell, dataset: Dataset, most: int) -> tuple[Bench, Flips]:
        case, attack = cell.case, self.attacks[cell.case.attack]
        limits.check_memory(dataset, {case.attack: attack})
        targets = max(round(case.rate * len(dataset.split.test)), 1) if case.flips_a_target else None
        scenario = Scenario(mode=case.mode if case.mode in attack.modes else None, num_targets=targets)
        threat: Threat = dataclasses.replace(scenario.threat(attack, dataset), budget=self.budget(case))
        bench = self.bench(dataset, scenario.scored_nodes(threat, dataset, self.seeds[0]), most)
        victim, attacked = (cell.variant.label, cell.method), bench
        if case.aimed_at:
            # A stand-in is trained once, and its flips serve every method and seed.
            victim = case.aimed_at, registry.method(case.aimed_at, dataset.task)
            attacked = dataclasses.replace(bench, seeds=self.seeds[:1], _fitted={})
        if threat.targeted:
            attacked = dataclasses.replace(attacked, most_flips=threat.budget)
        study = Study(self.output, scenario)
        return bench, study.flips(attacked, f"{dataset.name}-{case.attack}", attack, threat, victim)


def scored(found: Row) -> Row:
    accuracies = found["accuracies"]
    return {"accuracy_mean": float(np.mean(accuracies)), "accuracy_std": float(np.std(accuracies))} | found[
        "ranking"
    ]


def accuracy(lab: Lab, cell: Cell) -> Row:
    bench, flips = lab.attacked(cell)
    if cell.case.rate:
        check_exposed(cell.method, cell.case.mode == "evasion")
    method, chosen = lab.tuned(cell, bench, flips)
    found = bench.score(method, bench.runs(method, flips, cell.case.mode))
    return scored(found) | {"flips": len(flips[0]), "notes": list(bench.dataset.notes)} | chosen


def retrained(lab: Lab, cell: Cell) -> Row:
    """For a method that holds its graph, and so meets an attack only by training on it."""
    if cell.case.flips_a_target:
        raise InputError("It would have to be retrained for each target.")
    bench, flips = lab.attacked(cell)
    return scored(bench.score(cell.method, bench.runs(cell.method, flips, "poisoning"))) | {
        "flips": len(flips[0])
    }


def without_edges(lab: Lab, cell: Cell) -> Row:
    check_exposed(cell.method, evasive=True)
    bench, flips = lab.attacked(cell)
    method, chosen = lab.tuned(cell, bench, flips)
    runs = (run._replace(graph=run.graph.without_edges()) for run in bench.runs(method, flips, "evasion"))
    plain = method.base if isinstance(method, res_jax.Smoothed) else method
    return scored(bench.score(plain, runs)) | {"flips": 0} | chosen


def certified(lab: Lab, cell: Cell) -> Row:
    """The accuracy here is that at radius 0, so an abstention counts as wrong."""
    bench, flips = lab.attacked(cell)
    method = cell.method if isinstance(cell.method, res_jax.Smoothed) else res_jax.Smoothed(cell.method)
    found = [
        res_jax.certify(models.certificate_key(seed), method, params, bench.graph, **cell.variant.certify)
        for seed, params in zip(bench.seeds, bench.clean_params(cell.method), strict=True)
    ]
    summary = certification.summary(found, bench.truth)
    row = scored({"accuracies": [run.accuracy(bench.truth) for run in found], "ranking": {}})
    curves = {kind: summary[kind] for kind in ("insertions", "deletions")}
    unsmoothed = scored(bench.score(method.base, bench.runs(cell.method, flips, "evasion")))
    row |= {"flips": 0, "all_edges_accuracy": unsmoothed["accuracy_mean"]}
    return row | certification.columns(summary) | curves


def speed(lab: Lab, cell: Cell) -> Row:
    """Times whole fits after one that compiles, and divides by the epochs that all their stages ran."""
    bench, _ = lab.attacked(cell)
    graph, labels, seconds, epochs = bench.graph, bench.labels, [], []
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
