"""Turns each measurement of a table into the cells of an audit: its attack, its search and its row."""

import dataclasses
import time
from collections.abc import Mapping
from typing import Any

from launch.reproduction.design import SEARCH_SEEDS, SEARCH_TRIALS, Case, Measurement, Prepared, Row
from launch.reproduction.testbeds import Testbeds
from robustgraph import Attack, InputError, Method, hyperparameters, load_published, progress, registry
from robustgraph.auditing import attacking, limits, search_spaces
from robustgraph.auditing.cells import AttackCell
from robustgraph.auditing.jobs import tune
from robustgraph.auditing.named import Named
from robustgraph.auditing.rehearsal import Locks
from robustgraph.auditing.runner import Cell, Runner
from robustgraph.auditing.testbed import Flips, Testbed
from robustgraph.notes import Note, from_json, to_json
from robustgraph.scenario import Scenario


@dataclasses.dataclass(frozen=True, eq=False)
class TablePlan:
    runner: Runner
    testbeds: Testbeds
    attacks: Mapping[str, Named[Attack]]
    _refusals: dict[Any, InputError] = dataclasses.field(default_factory=dict)
    _locks: Locks = dataclasses.field(default_factory=Locks)

    def prepared(self, measurement: Measurement) -> Prepared:
        """Makes the attacked graph, and then changes its form and its features if it should."""
        case, variant, method, _ = measurement
        dataset, most_flips = self.testbeds.dataset(case.dataset), self.testbeds.most_flips(case.dataset)
        limits.check_memory(dataset, [Named(variant.method, method)], most_flips)
        testbed, flips, notes = self._attacked(measurement)
        if case.scored_on:
            changed = case.scored_on.of(testbed.dataset, dataset)
            testbed = self.testbeds.of(case, changed, tag=case.scored_on)
            flips = [changed.perturbation(each.pairs) for each in flips]
        if variant.features:
            testbed = self.testbeds.of(case, variant.features(testbed.dataset), testbed.nodes, variant.label)
        return Prepared(case, variant, Named(variant.label, method), testbed, flips, notes)

    def tuned(self, prepared: Prepared) -> tuple[Named[Method], Row]:
        """Returns the method and the choice of its search, which sees the graph that training will see."""
        case, variant, method, testbed, flips, _ = prepared
        if not variant.search:
            return method, {}
        # A search scores no test node, so cases that differ only in their targets share its trials.
        testbed = dataclasses.replace(testbed, nodes=testbed.dataset.split.test)
        seeds, poison = testbed.seeds[:SEARCH_SEEDS], flips[0] if case.mode == "poisoning" else None
        candidates = search_spaces.candidates(method.value, variant.search, SEARCH_TRIALS)
        trials = [
            self.runner.run(tune.TrialCell(testbed, method, changes, seeds, poison))
            for changes in progress.track(candidates, "tuning")
        ]
        best = tune.best(trials, testbed.metric)
        described = ", ".join(f"{name}={value}" for name, value in best["settings"].items())
        tuned = Named(method.name, hyperparameters.updated(method.value, best["settings"]))
        return tuned, {"chosen": described, "val_accuracy": best["val_accuracy"]}

    def _attacked(self, measurement: Measurement) -> tuple[Testbed, Flips, list[Note]]:
        case = measurement.case
        dataset = self.testbeds.formed(case)
        if case.published:
            attack, folder = case.attack if case.rate else "mettack", self.testbeds.data_dir
            dataset, perturbation = load_published(dataset, case.published, attack, case.rate, folder)
            return self.testbeds.of(case, dataset), [perturbation], []
        if not case.rate:
            return self.testbeds.of(case, dataset), [dataset.perturbation(())], []
        testbed, cell = self._attack_cell(measurement)
        tried = self._attempt(case, cell)
        tried.write(self.runner, cell.testbed)
        return testbed, tried.flips, tried.notes

    def _attempt(self, case: Case, cell: AttackCell) -> attacking.Attempt:
        """An attack that was refused or given up is not started again for each method that shares it."""
        key = case, cell.victim.value if cell.attack.value.victim_loss and cell.victim else None
        with self._locks[key]:
            if key in self._refusals:
                raise self._refusals[key]
            try:
                return attacking.attempt(self.runner, cell)
            except InputError as error:
                self._refusals[key] = error
                raise

    def _attack_cell(self, measurement: Measurement) -> tuple[Testbed, AttackCell]:
        """Returns the testbed that scores the case, and the attack, which may run on a smaller one."""
        case, seeds = measurement.case, self.testbeds.seeds
        dataset, attack = self.testbeds.formed(case), self.attacks[case.attack].value
        limits.check_memory(dataset, [self.attacks[case.attack]])
        targets = max(round(case.rate * len(dataset.split.test)), 1) if case.flips_a_target else None
        mode = case.mode if case.mode in attack.modes else None
        scenario = Scenario(mode=mode, num_targets=targets, max_degree="")  # the papers know no valences
        threat = dataclasses.replace(scenario.threat(attack, dataset), budget=self.testbeds.budget(case))
        testbed = self.testbeds.of(case, dataset, scenario.scored_nodes(threat, dataset, seeds[0]))
        victim, attacked = Named(measurement.variant.label, measurement.method), testbed
        if case.aimed_at:
            # A stand-in is trained once, and its flips serve every method and seed.
            victim = Named(case.aimed_at, registry.method(case.aimed_at, dataset.task))
            attacked = dataclasses.replace(testbed, seeds=seeds[:1], _victims={})
        if threat.targeted:
            attacked = dataclasses.replace(attacked, most_flips=threat.budget)
        name = "-".join(filter(None, [dataset.name, case.made_on and case.made_on.label, case.attack]))
        return testbed, AttackCell(attacked, Named(name, attack), threat, victim)


@dataclasses.dataclass(frozen=True)
class RowCell(Cell[Row]):
    """One figure of a table. It is stored beside the cells behind it, so a resumed run knows what is left."""

    plan: TablePlan
    measurement: Measurement

    def fingerprinted(self) -> Any:
        case, variant, method, measure = self.measurement
        attack = self.plan.attacks.get(case.attack)
        return self.plan.testbeds.digest(case.dataset), case, variant, Named("", method), measure, attack

    def compute(self) -> Row:
        started = time.perf_counter()
        row = self.measurement.measure(self.plan, self.measurement)
        return row | {"seconds": round(time.perf_counter() - started, 1)} | to_json(row.get("notes", ()))

    def read(self, stored: Row) -> Row:
        row = {name: value for name, value in stored.items() if name != "note_kinds"}
        return row | {"notes": from_json(stored)}
