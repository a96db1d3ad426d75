"""The audits with one attack: run here, or published by others. A plan checks everything before it runs."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from attacks import Attack, Threat
from launch import limits
from launch.jobs import inputs
from launch.jobs.bench import Bench
from launch.jobs.inputs import Level
from launch.jobs.scenario import Scenario
from launch.jobs.study import Study, check_pairing
from robustgraph import Dataset, InputError, Method, load_published, progress
from robustgraph.data.published import published_files
from robustgraph.files import PathLike
from robustgraph.objectives import check_exposed

USUAL_RATES = (0, 0.05, 0.1, 0.2)
USUAL_FLIPS_A_TARGET = (0, 1, 2, 3, 5)


class Request(NamedTuple):
    """What an audit was asked for."""

    dataset: Dataset
    methods: dict[str, Method]
    attacks: dict[str, Attack]
    scenario: Scenario
    rates: Sequence[float] | None
    budgets: Sequence[int] | None
    seeds: list[int]

    def bench(self, threat: Threat, usual_rates: Sequence[float]) -> tuple[Bench, list[Level]]:
        nodes = self.scenario.scored_nodes(threat, self.dataset, self.seeds[0])
        rates, budgets = self.rates, self.budgets
        if rates is None and budgets is None:
            rates, budgets = (None, USUAL_FLIPS_A_TARGET) if threat.targeted else (usual_rates, None)
        levels = inputs.levels(
            rates, budgets, self.dataset.edges_at_stake, len(nodes) if threat.targeted else None
        )
        return Bench(self.dataset, nodes, self.seeds, levels[-1].budget, self.scenario.inductive), levels


class AttackPlan:
    def __init__(self, request: Request) -> None:
        self.methods = request.methods
        ((self.name, self.attack),) = request.attacks.items()
        self.threat = request.scenario.threat(self.attack, request.dataset)
        for method in request.methods.values():
            check_pairing(self.name, self.attack, self.threat, method, request.scenario.loss)
        self.bench, self.levels = request.bench(self.threat, USUAL_RATES)
        limits.check_memory(request.dataset, request.attacks)

    def run(self, study: Study) -> dict[str, Any]:
        bench = self.bench
        for level, victim in progress.track(
            list(itertools.product(self.levels, self.methods.items())), "audit"
        ):
            threat = dataclasses.replace(self.threat, budget=level.budget)
            flips = study.flips(bench, self.name, self.attack, threat, victim, study.scenario.loss)
            cell = study.cell(
                bench,
                victim,
                flips,
                threat.mode,
                level.budget,
                certify=not (threat.targeted and level.budget),
            )
            study.record(bench, victim[0], self.name, threat, level, flips, cell)
            if level.budget:
                study.describe(
                    bench, self.name, threat, level, victim[0] if self.attack.victim_loss else None, flips
                )
                study.check_spent(bench, self.name, threat, flips)
        if not self.attack.victim_loss and len(self.levels) > 1:
            study.notes.append(
                f"{self.name} does not look at the defence. One that does is stronger: try --attack=adaptive."
            )
        return {"exposed": study.exposed(bench)}


class PublishedPlan:
    def __init__(self, request: Request, source: str, data_dir: PathLike | None) -> None:
        self.methods, self.seeds, self.source = request.methods, request.seeds, source
        (self.name,) = request.attacks
        if dataclasses.replace(request.scenario, mode=None) != Scenario():
            raise InputError(
                "A published attack has its own threat. Of the threat's flags only --mode applies."
            )
        if request.dataset.node_ids is not None:
            raise InputError("Published attacks exist only for the named data sets. Use --dataset.")
        files, targeted = published_files(request.dataset.name, source, self.name), self.name == "nettack"
        if request.budgets is not None and not targeted:
            raise InputError(f"The published {self.name} graphs go by --rates, not by --budgets.")
        asked = request.rates if request.budgets is None else request.budgets
        if asked is None:
            asked = [
                rate
                for rate in (USUAL_FLIPS_A_TARGET if targeted else USUAL_RATES)
                if not rate or rate in files
            ]
        if not asked:
            raise InputError("Give at least one rate, such as 0.05.")
        self.graphs = [
            load_published(request.dataset, source, self.name, rate, data_dir) for rate in sorted(set(asked))
        ]
        self.levels = [
            Level(float(rate), int(rate) if targeted else len(graph.perturbation))
            for rate, graph in zip(sorted(set(asked)), self.graphs, strict=True)
        ]
        self.threat = Threat(
            mode=request.scenario.mode or "poisoning", targeted=targeted, knows_test_labels=targeted
        )
        for method in request.methods.values():
            check_exposed(method, self.threat.mode == "evasion")

    def run(self, study: Study) -> dict[str, Any]:
        most_flips = max(len(graph.perturbation) for graph in self.graphs)
        benches: dict[str, Bench] = {}
        steps = list(itertools.product(zip(self.levels, self.graphs, strict=True), self.methods.items()))
        for (level, (dataset, perturbation)), victim in progress.track(steps, "audit"):
            bench = benches.setdefault(
                perturbation.split_digest, Bench(dataset, dataset.split.test, self.seeds, most_flips)
            )
            cell = study.cell(bench, victim, [perturbation], self.threat.mode, level.budget, certify=True)
            study.record(
                bench, victim[0], self.name, self.threat, level, [perturbation], cell, published=self.source
            )
            study.notes += dataset.notes
            if level.budget:
                study.describe(bench, self.name, self.threat, level, None, [perturbation])
        study.notes.append(
            f"The attacked graphs are those published by {self.source}, and were not aimed at any defence."
        )
        (first, *others) = benches.values()
        if others:
            study.notes.append(
                "Warning: these graphs were made for different splits, and each is scored on its own."
            )
        return {"exposed": [] if others else study.exposed(first)}
