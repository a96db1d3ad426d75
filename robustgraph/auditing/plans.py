"""The audits of single attacks: run here, or published by others. A plan checks everything before it runs."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from robustgraph import progress
from robustgraph.auditing import attacking, inputs, limits, proving, subjects, timing
from robustgraph.auditing.attacking import Attempt
from robustgraph.auditing.cells import AttackCell, Certifying, ScoreCell, Scores
from robustgraph.auditing.findings import Findings, Outcome
from robustgraph.auditing.inputs import Level
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Testbed
from robustgraph.certifier import Certifier
from robustgraph.data.dataset import Dataset
from robustgraph.data.published import load_published, published_files
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.notes import Note
from robustgraph.scenario import Scenario
from robustgraph.threats.attack import Attack
from robustgraph.threats.threat import Threat
from robustgraph.threats.victim import check_mode

USUAL_RATES = (0, 0.05, 0.1, 0.2)
USUAL_FLIPS_A_TARGET = (0, 1, 2, 3, 5)


class Setup(NamedTuple):
    """An audit with its graph loaded and its names resolved."""

    dataset: Dataset
    methods: list[Named[Subject]]
    attacks: list[Named[Attack]]
    scenario: Scenario
    rates: Sequence[float] | None
    budgets: Sequence[int] | None
    seeds: list[int]
    certifier: Named[Certifier]
    testbeds: dict[Any, Testbed]
    """Attacks on the same nodes share their clean models."""

    def testbed(self, threat: Threat, usual_rates: Sequence[float]) -> tuple[Testbed, list[Level]]:
        nodes = self.scenario.scored_nodes(threat, self.dataset, self.seeds[0])
        rates, budgets = self.rates, self.budgets
        if totals := inputs.own_budgets(self.scenario, threat, rates, budgets):
            budgets = [0, *totals]
        elif rates is None and budgets is None:
            rates, budgets = (None, USUAL_FLIPS_A_TARGET) if threat.targeted else (usual_rates, None)
        levels = inputs.levels(
            rates, budgets, self.dataset.edges_at_stake, len(nodes) if threat.targeted else None
        )
        most = levels[-1].budget
        testbed = Testbed(self.dataset, nodes, self.seeds, most, self.scenario.inductive, threat.goal)
        return self.testbeds.setdefault((nodes.tobytes(), most), testbed), levels

    def certifying(self, method: Named[Subject], listed: bool) -> Certifying | None:
        """Says how a method is certified, if it can be."""
        certifier = proving.covering(self.certifier, method.value)
        return certifier and Certifying(certifier, listed)


class AuditPlan(Protocol):
    """The cells behind one part of an audit's rows, such as those of one attack."""

    levels: list[Level]

    def planned(self) -> list[dict[str, Any]]:
        """Returns what its rows will say of their budgets."""
        ...

    def run(self, runner: Runner, findings: Findings) -> dict[str, Any]:
        """Adds the rows to `findings`, and returns further sections of the results."""
        ...


def _shared(setup: Setup) -> Scenario:
    """Several attacks have the same knowledge. Each keeps its own mode, as it is far weaker in the other."""
    attacks, scenario = [attack.value for attack in setup.attacks], setup.scenario
    if scenario.knows_test_labels is None:
        return dataclasses.replace(
            scenario, knows_test_labels=any(attack.knows_test_labels for attack in attacks)
        )
    return scenario


class AttackPlan:
    def __init__(self, setup: Setup, attack: Named[Attack]) -> None:
        self.setup, self.attack = setup, attack
        self.kind, scenario = attack.value.edits, _shared(setup)
        covered = {other.value.edits for other in setup.attacks}
        scenario = scenario.only({self.kind} | (set(scenario.edits) - covered))
        self.threat = scenario.threat(attack.value, setup.dataset)
        for method in setup.methods:
            attacking.check_pairing(self.attack, self.threat, method.value, setup.scenario.loss)
        if self.kind == "edges":
            self.testbed, self.levels = setup.testbed(self.threat, USUAL_RATES)
        else:
            # Beside an attack that flips edges, the rates and the budgets are that one's.
            asked = (None, None) if "edges" in covered else (setup.rates, setup.budgets)
            self.levels = inputs.levels_within(scenario, self.threat, self.kind, setup.dataset, *asked)
            self.threat = self.threat.at(self.kind, max(self.levels[-1].budget, 1))
            self.testbed, _ = setup._replace(rates=[0], budgets=None).testbed(self.threat, ())
        limits.check_memory(setup.dataset, [*setup.methods, self.attack])

    def run(self, runner: Runner, findings: Findings) -> dict[str, Any]:
        aimed, below = bool(self.attack.value.victim_loss), {}
        steps = list(itertools.product(self.levels, self.setup.methods))
        costs = timing.announce([self._costs(*step) for step in steps])
        runner.rehearse("audit", [functools.partial(self._step, runner, *step) for step in steps], costs)
        for level, method in progress.track(steps, "audit", costs):
            tried, scores = self._step(runner, level, method)
            findings.notes += tried.notes
            if (
                aimed
                and method.name in below
                and self._harms_more(runner, method, below[method.name], scores)
            ):
                # A budget is an upper limit, so the attacker keeps what did more harm with fewer flips.
                tried = Attempt(dict(zip(tried.runs, below[method.name][0].runs.values(), strict=True)))
                scores = self._score(runner, method, tried, level)
            tried.write(runner, self.testbed)
            threat = self._threat(level) if self.kind == "edges" else self.threat
            outcome = Outcome(
                self.testbed, method, self.attack.name, threat, level, tried.flips, scores, (self.kind,)
            )
            findings.add_row(outcome, **tried.columns())
            if any(tried.runs):
                below[method.name] = tried, scores
                findings.add_attack(outcome, aimed)
        if not aimed and len(self.levels) > 1:
            findings.notes.append(
                Note(
                    "attack-not-aimed",
                    f"{self.attack.name} does not look at the defence. One that does is stronger: "
                    "try `attack='standard'`.",
                )
            )
        return {}

    def planned(self) -> list[dict[str, Any]]:
        return [inputs.planned(self._threat(level), self.kind, level) for level in self.levels]

    def _threat(self, level: Level) -> Threat:
        return self.setup.scenario.at(self.threat, self.kind, level.budget)

    def _costs(self, level: Level, method: Named[Subject]) -> Iterator[timing.Cost]:
        threat, seeds = self._threat(level), len(self.setup.seeds)
        yield timing.of_fits(method, self.setup.dataset, seeds * (level == self.levels[0]))
        yield timing.of_scoring(method, threat, self.testbed)
        if self.attack.value.victim_loss:
            runs = seeds if threat.mode == "evasion" else 1
        else:
            attacked = [other for other in self.levels if other.budget]
            runs = method is self.setup.methods[0] and (
                not self.attack.value.greedy or [level] == attacked[:1]
            )
        yield timing.of_attack(self.attack, method, threat, self.testbed, runs)

    def _step(self, runner: Runner, level: Level, method: Named[Subject]) -> tuple[Attempt, Scores]:
        tried = self._attempt(runner, method, self._threat(level))
        return tried, self._score(runner, method, tried, level)

    def _attempt(self, runner: Runner, method: Named[Subject], threat: Threat) -> Attempt:
        if not any(self.attack.value.reaches(other.value.traits.uses_edges) for other in self.setup.methods):
            return attacking.nothing(self.testbed, threat)
        cell = AttackCell(self.testbed, self.attack, threat, method, loss=self.setup.scenario.loss)
        return attacking.attempt(runner, cell)

    def _score(self, runner: Runner, method: Named[Subject], tried: Attempt, level: Level) -> Scores:
        # An edge certificate says nothing about new nodes or feature edits.
        blank = (self.threat.targeted and level.budget) or self.kind != "edges"
        certifying = None if blank else self.setup.certifying(method, level == self.levels[0])
        return runner.run(ScoreCell(self.testbed, method, tried.flips, self.threat.mode, certifying))

    def _harms_more(
        self, runner: Runner, method: Named[Subject], fewer: tuple[Attempt, Scores], scores: Scores
    ) -> bool:
        if self.threat.knows_test_labels:
            return fewer[1].merit < scores.merit
        clean = runner.run(ScoreCell.clean(self.testbed, method))
        return fewer[1].seen_by(self.threat, clean) < scores.seen_by(self.threat, clean)


class PublishedPlan:
    def __init__(self, setup: Setup, source: str, data_dir: PathLike | None) -> None:
        self.setup, self.source, self.name = setup, source, setup.attacks[0].name
        if dataclasses.replace(setup.scenario, mode=None) != Scenario():
            raise InputError("A published attack has its own threat, of which only `mode` can be chosen.")
        if setup.dataset.node_ids is not None:
            raise InputError("Published attacks exist only for the named data sets. Name one as `dataset`.")
        files, targeted = published_files(setup.dataset.name, source, self.name), self.name == "nettack"
        if setup.budgets is not None and not targeted:
            raise InputError(f"The published {self.name} graphs go by `rates`, not by `budgets`.")
        asked = setup.rates if setup.budgets is None else setup.budgets
        if asked is None:
            usual = USUAL_FLIPS_A_TARGET if targeted else USUAL_RATES
            asked = [rate for rate in usual if not rate or rate in files]
        if not asked:
            raise InputError("Give at least one rate, such as 0.05.")
        asked = sorted(set(asked))
        self.graphs = [load_published(setup.dataset, source, self.name, rate, data_dir) for rate in asked]
        self.levels = [
            Level(float(rate), int(rate) if targeted else len(graph.perturbation))
            for rate, graph in zip(asked, self.graphs, strict=True)
        ]
        self.threat = Threat(
            mode=setup.scenario.mode or "poisoning", targeted=targeted, knows_test_labels=targeted
        )
        for method in setup.methods:
            check_mode(*subjects.declared(method.value), self.threat.mode)

    def planned(self) -> list[dict[str, Any]]:
        return [level._asdict() for level in self.levels]

    def run(self, runner: Runner, findings: Findings) -> dict[str, Any]:
        setup, most_flips = self.setup, max(len(graph.perturbation) for graph in self.graphs)
        testbeds: dict[str, Testbed] = {}
        steps = list(itertools.product(zip(self.levels, self.graphs, strict=True), setup.methods))
        costs = timing.announce(
            [[timing.of_fits(part, setup.dataset, len(setup.seeds))] for _, part in steps]
        )
        for (level, (dataset, perturbation)), method in progress.track(steps, "audit", costs):
            testbed = testbeds.setdefault(
                perturbation.split_digest, Testbed(dataset, dataset.split.test, setup.seeds, most_flips)
            )
            certifying = setup.certifying(method, level == self.levels[0])
            scores = runner.run(ScoreCell(testbed, method, [perturbation], self.threat.mode, certifying))
            outcome = Outcome(testbed, method, self.name, self.threat, level, [perturbation], scores)
            findings.add_row(outcome, published=self.source)
            findings.notes += dataset.notes
            if level.budget:
                findings.add_attack(outcome, aimed=False)
        findings.notes.append(
            Note(
                "published-attack",
                f"The attacked graphs are those published by {self.source}, and were not aimed at any "
                "defence.",
            )
        )
        if len(testbeds) > 1:
            findings.notes.append(
                Note.warning(
                    "different-splits",
                    "these graphs were made for different splits, and each is scored on its own.",
                )
            )
        return {}
