"""The audit with a suite: many attacks on each method, and the worst case at each budget."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from robustgraph import progress, registry
from robustgraph.auditing import certification, exposure, inputs, limits, subjects, timing
from robustgraph.auditing.cells import ScoreCell
from robustgraph.auditing.findings import Findings, Outcome
from robustgraph.auditing.inputs import Level
from robustgraph.auditing.named import Named
from robustgraph.auditing.plans import Setup
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.trials import Trial, Trials
from robustgraph.errors import CannotAttackError, InputError
from robustgraph.metrics.envelope import envelope, rauc
from robustgraph.notes import NOT_RUN, Note
from robustgraph.settings import check_number
from robustgraph.threats.suite import Suite
from robustgraph.threats.threat import Threat
from robustgraph.threats.victim import check_mode

_CORA = ("cora words", 5069)
"""Tells the benchmark graph from a user's file of that name, and from itself after flips."""
_CORA_FLOOR = 0.65
"""The MLP accuracy behind the published RAUC figures for Cora."""

Curve = tuple[str, Named[Subject]]
"""A mode and a method."""


class WorstCasePlan:
    def __init__(self, setup: Setup, name: str, suite: Suite, floor: float | None) -> None:
        scenario, dataset = setup.scenario, setup.dataset
        if scenario.loss is not None:
            raise InputError(f"The {name} audit tries its own losses. Drop `loss`, or name one attack.")
        if floor is not None:
            check_number("floor", floor, at_least=0, below=1)
        self.setup, self.name, self.suite, self.floor = setup, name, suite, floor
        self.attacks = {attack.name: attack.value for attack in setup.attacks}
        known = dataclasses.replace(scenario, knows_test_labels=scenario.knows_test_labels is not False)
        self.threat = known.threat(registry.attack("random"), dataset)
        if self.threat.targeted and not scenario.mode:  # poisoning would retrain for each target
            self.threat = dataclasses.replace(self.threat, mode="evasion")
        one_mode = scenario.mode or scenario.inductive or self.threat.targeted or dataset.task == "graphs"
        modes = [self.threat.mode] if one_mode else list(suite.members)
        self.testbed, levels = setup.testbed(self.threat, suite.rates)
        self.levels = levels if not levels[0].budget else [Level(0.0, 0), *levels]
        limits.check_memory(dataset, [Named(name := suite.at_teacher.attack, self.attacks[name])])
        self.skipped: list[Note] = []
        self.curves = [curve for curve in itertools.product(modes, setup.methods) if self._exposed(*curve)]
        if not self.curves:
            raise InputError(self.skipped[-1])

    def run(self, runner: Runner, findings: Findings) -> dict[str, Any]:
        trials = Trials(runner, self.testbed, self.suite, self.attacks, self.setup.methods)
        tried: dict[tuple[str, str], list[list[Trial]]] = {}
        steps = list(itertools.product(self.levels, self.curves))
        costs = timing.announce([self._costs(trials, *step) for step in steps])
        runner.rehearse(
            f"{self.name} audit",
            [functools.partial(self._rehearse, runner, *curve) for curve in self.curves],
            [sum(costs[number :: len(self.curves)]) for number in range(len(self.curves))],
        )
        for level, (mode, method) in progress.track(steps, f"{self.name} audit", costs):
            found = self._step(trials, level, mode, method)
            tried.setdefault((mode, method.name), []).append(found)

        floor, sections = self._floor(runner), {"rauc": [], "trials": []}
        for mode, method in self.curves:
            by_level, where = tried[mode, method.name], {"method": method.name, "mode": mode}
            gaps = [(method.name, self._threat(mode, level)) in trials.incomplete for level in self.levels]
            area = self._add_rows(findings, (mode, method), by_level, gaps, floor)
            threat = findings.scenario.describe(self._threat(mode, self.levels[0]))
            about = {"threat": threat, "rauc": area, "floor": floor, "published_floor": self._on_cora}
            sections["rauc"].append(where | about)
            for level, found in zip(self.levels[1:], by_level[1:], strict=True):
                sections["trials"] += [where | level._asdict() | _listed(trial) for trial in found]
        findings.notes += self.skipped + trials.notes
        self._add_exposure(runner, findings)
        return sections

    def _step(self, trials: Trials, level: Level, mode: str, method: Named[Subject]) -> list[Trial]:
        if level.budget and method.value.traits.uses_edges:
            return trials.on(method, self._threat(mode, level)) or [self._untouched(trials.runner, method)]
        return [self._untouched(trials.runner, method, certified=self._is_first(mode, method, level))]

    def _rehearse(self, runner: Runner, mode: str, method: Named[Subject]) -> Iterator[float]:
        """The method's own attacks come first, since a transfer has to wait for the other methods'."""
        trials = Trials(runner, self.testbed, self.suite, self.attacks, self.setup.methods)
        own = [functools.partial(trials.aimed_at, method, self._threat(mode, x)) for x in self.levels[1:]]
        parts = own + [functools.partial(self._step, trials, level, mode, method) for level in self.levels]
        for number, part in enumerate(parts, 1):
            part()
            yield number / len(parts)

    def _add_exposure(self, runner: Runner, findings: Findings) -> None:
        if self.suite.search is None or self.suite.exposure is None:
            return
        dataset, search = self.setup.dataset, exposure.search_of(self.suite, self.attacks[self.suite.search])
        evadable = [method for method in self.setup.methods if not method.value.traits.stores_graph]
        item = dataset.task[:-1]

        def measured(method: Named[Subject]) -> exposure.Exposure:
            evasions = [
                (one.flips[0], one.scores)
                for one in findings.outcomes
                if one.method is method and one.threat.mode == "evasion"
            ]
            hint = exposure.cheapest_known(self.testbed, self.threat, evasions)
            radii = certification.radii(findings.listings.get(method.name), dataset.class_names)
            return exposure.measured(runner, self.testbed, search, self.threat, method, radii, hint)

        steps = [functools.partial(measured, method) for method in evadable]
        runner.rehearse(f"each {item} alone", steps, [1] * len(steps))
        found: list[exposure.Exposure] = []
        for method in progress.track(evadable, f"each {item} alone"):
            about = f"the attack on each {item} of {method.name}."
            try:
                found.append(own := measured(method))
            except CannotAttackError as error:
                findings.notes.append(Note(NOT_RUN, f"Not run: {about} {error}"))
                continue
            findings.notes += [note.reworded(f"{note} This concerns {about}") for note in own.turned.notes]
            findings.turning[method.name] = own.turned.flips
        if found:
            findings.exposure = exposure.columns(dataset, dataset.labels_named, found)
            exposure.write(runner, dataset, findings.exposure, found)

    def planned(self) -> list[dict[str, Any]]:
        return [inputs.planned(self._threat("evasion", level), "edges", level) for level in self.levels]

    def _threat(self, mode: str, level: Level) -> Threat:
        return self.setup.scenario.at(dataclasses.replace(self.threat, mode=mode), "edges", level.budget)

    def _exposed(self, mode: str, method: Named[Subject]) -> bool:
        try:
            check_mode(*subjects.declared(method.value), mode)
        except InputError as error:
            self.skipped.append(Note(NOT_RUN, f"Not run: {mode} of {method.name}. {error}"))
            return False
        return True

    def _is_first(self, mode: str, method: Named[Subject], level: Level) -> bool:
        """Whether this is the method's first row, for which it is trained and certified."""
        return not level.budget and mode == next(each for each, other in self.curves if other is method)

    def _costs(self, trials: Trials, level: Level, curve: Curve) -> Iterator[timing.Cost]:
        mode, method = curve
        if self._is_first(mode, method, level):
            yield timing.of_fits(method, self.setup.dataset, len(self.setup.seeds))
        elif level.budget and method.value.traits.uses_edges:
            first = method is self.setup.methods[0] and level == self.levels[1]
            yield from trials.costs(method, self._threat(mode, level), first)

    def _untouched(self, runner: Runner, method: Named[Subject], certified: bool = False) -> Trial:
        cell = ScoreCell.clean(
            self.testbed, method, self.setup.certifying(method, True) if certified else None
        )
        return Trial("none", cell.flips, runner.run(cell), False)

    def _add_rows(
        self, findings: Findings, curve: Curve, trials: list[list[Trial]], gaps: list[bool], floor: float
    ) -> float | None:
        """Adds a row for each budget, with the worst trial up to it. Returns the curve's RAUC."""
        mode, method = curve
        worst = envelope([{trial.label: trial.scores.merit for trial in found} for found in trials])
        rates, merits = [level.rate for level in self.levels], [low.merit for low in worst]
        area = None if any(gaps) else rauc(rates, merits, self.testbed.metric.merit(floor))
        shared = {"suite": self.suite.version, "rauc": area, "rauc_up_to": rates[-1]}
        for level, low, incomplete in zip(self.levels, worst, gaps, strict=True):
            trial = next(trial for trial in trials[low.level] if trial.label == low.attack)
            scores = trial.scores._replace(certificates=None) if level.budget else trial.scores
            threat = self._threat(mode, level)
            outcome = Outcome(self.testbed, method, self.name, threat, level, trial.flips, scores)
            findings.add_row(outcome, worst_attack=trial.label, incomplete=incomplete, **shared)
            if level.budget:
                findings.add_attack(dataclasses.replace(outcome, attack=trial.label), aimed=True)
        return area

    @property
    def _on_cora(self) -> bool:
        """Whether the floor is that of the published figures."""
        dataset = self.setup.dataset
        is_cora = (dataset.columns[0].name, dataset.num_edges) == _CORA
        return self.floor is None and is_cora and not (self.testbed.inductive or self.testbed.metric.balances)

    def _floor(self, runner: Runner) -> float:
        if self.floor is not None:
            return self.floor
        if self._on_cora:
            return _CORA_FLOOR
        mlp = Named("mlp", registry.method("mlp", self.setup.dataset.task))
        return self._untouched(runner, mlp).scores.value


def _listed(trial: Trial) -> dict[str, Any]:
    metric = trial.scores.metric
    figures = {
        "metric": metric.name,
        "accuracy_mean": trial.scores.accuracy,
        f"{metric.column}_mean": trial.scores.value,
    }
    cost = trial.attempt.columns() if trial.attempt else {}
    return {"attack": trial.label, "direct": trial.direct} | figures | cost
