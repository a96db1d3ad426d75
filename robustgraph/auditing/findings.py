"""Collects the records of an audit or an attack into rows, summaries and notes."""

import dataclasses
from typing import Any

import numpy as np

from robustgraph.auditing import anatomy, certification, inputs, successes
from robustgraph.auditing.cells import ScoreCell, Scores
from robustgraph.auditing.inputs import Level
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Flips, Testbed
from robustgraph.notes import Note
from robustgraph.report import tables
from robustgraph.report.singles import Singles
from robustgraph.scenario import Scenario
from robustgraph.threats.budget import EDITS
from robustgraph.threats.goals import Goal
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.threat import Threat


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One method under one attack at one budget: what a row is made from."""

    testbed: Testbed
    method: Named[Subject]
    attack: str
    threat: Threat
    level: Level
    flips: Flips
    scores: Scores
    edits: tuple[str, ...] = ("edges",)
    """What the attacker could edit. The level's budget counts the first of these."""

    def described(self, scenario: Scenario) -> str:
        return scenario.describe(self.threat) + ", and flips" * (
            "edges" in self.edits and len(self.edits) > 1
        )

    def spent(self) -> dict[str, Any]:
        """Returns what a row says of the first seed's edits."""
        first = self.flips[0]
        own = inputs.own_budget(self.threat, self.edits[0], self.level)
        if self.edits == ("edges",):
            return {"flips": len(first)} | own
        return {
            "flips": len(first.pairs),
            **own,
            "edits": ",".join(self.edits),
            "unit": EDITS[self.edits[0]].unit,
            "injected_nodes": first.spent.injected_nodes,
            "injected_edges": 0 if first.injected is None else len(first.injected.pairs),
            "feature_edits": first.spent.feature_edits,
        }


@dataclasses.dataclass(eq=False)
class Findings:
    scenario: Scenario
    notes: list[Note] = dataclasses.field(default_factory=list)
    rows: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    attacks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    certificates: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    listings: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    """For each certified method, the columns of its file of certificates."""
    outcomes: list[Outcome] = dataclasses.field(default_factory=list)
    """What each of the rows was made from."""
    exposure: dict[str, list[Any]] = dataclasses.field(default_factory=dict)
    """The columns of `exposure.csv`, if each node or graph was attacked alone."""
    turning: dict[str, Perturbation] = dataclasses.field(default_factory=dict)
    """Each method's flips in those attacks."""

    def add_row(self, outcome: Outcome, **extra: Any) -> None:
        """The flips that the row describes are the first seed's."""
        testbed, name, threat, scores = outcome.testbed, outcome.method.name, outcome.threat, outcome.scores
        described, level = outcome.described(self.scenario), outcome.level
        where = {"rate": level.rate, "budget": level.budget, "targeted": threat.targeted}
        row = {
            "dataset": testbed.dataset.name,
            "method": name,
            "attack": outcome.attack,
            "rate": level.rate,
            **outcome.spent(),
            "seeds": len(testbed.seeds),
            "accuracy_mean": scores.accuracy,
            "accuracy_std": scores.figures["accuracy_std"],
            "threat": described,
            "mode": threat.mode,
            **where,
            "scored_nodes": len(testbed.nodes),
            "uses_edges": outcome.method.value.traits.uses_edges,
            **scores.figures,
            **successes.described(testbed),
            **extra,
        }
        if summary := scores.certificates:
            row |= certification.columns(summary)
            if not any(entry["method"] == name for entry in self.certificates):
                self.notes += certification.notes(name, summary)
            entry = {"method": name, "attack": outcome.attack if level.budget else "none"} | where | summary
            self.certificates += [entry] * (entry not in self.certificates)
        if scores.listing:
            self.listings.setdefault(name, scores.listing)
        self.rows.append(row)
        self.outcomes.append(outcome)

    def add_successes(self, runner: Runner) -> None:
        """Adds to each row how often the attacker's goal was met, if it has one."""
        for row, one in zip(self.rows, self.outcomes, strict=True):
            if one.testbed.goal != Goal():
                clean = runner.run(ScoreCell.clean(one.testbed, one.method))
                row |= successes.counted(one.testbed, clean, one.scores)

    def add_attack(self, outcome: Outcome, aimed: bool) -> None:
        """Adds what an attack did, once."""
        entry = {
            "attack": outcome.attack,
            "victim": outcome.method.name if aimed else None,
            "threat": outcome.described(self.scenario),
            "targeted": outcome.threat.targeted,
            **outcome.level._asdict(),
            **outcome.spent(),
        }
        if not any(entry.items() <= other.items() for other in self.attacks):
            self.attacks.append(entry | anatomy.describe_flips(outcome.testbed.dataset, outcome.flips[0]))

    def _histories(self) -> list[anatomy.History]:
        """Returns each method's worst case under each threat, where one set of nodes is scored throughout."""
        curves: dict[tuple[str, str], dict[int, tuple[dict[str, Any], Outcome]]] = {}
        mildest_first = sorted(
            zip(self.rows, self.outcomes, strict=True), key=lambda one: -one[1].scores.merit
        )
        for row in self.rows:
            curves.setdefault((row["method"], row["threat"]), {})
        for row, outcome in mildest_first:
            curves[row["method"], row["threat"]][row["budget"]] = row, outcome
        found = []
        for levels in curves.values():
            pairs = [levels[budget] for budget in sorted(levels)]
            testbed = pairs[0][1].testbed
            if all(np.array_equal(outcome.testbed.nodes, testbed.nodes) for _, outcome in pairs):
                stages = [
                    anatomy.Stage(row, one.scores.correct.mean(axis=0), one.flips[0]) for row, one in pairs
                ]
                found.append(anatomy.History(testbed.dataset, testbed.nodes, stages))
        return found

    def sections(self) -> dict[str, Any]:
        """Returns what an audit's results hold beside the rows."""
        histories = [history for history in self._histories() if history.starts_clean]
        return {
            "attacks": self.attacks,
            "certificates": self.certificates,
            "exposed": [history.most_exposed() for history in histories],
            "suffering": [
                history.suffering()
                for history in histories
                if history.stages[1:] and tables.is_reached(history.stages[0].row)
            ],
            "exposure": anatomy.cheapest_turns(self.exposure),
        }

    def singles(self) -> Singles | None:
        """Returns what `nodes.html` shows of each scored node."""
        if not (histories := self._histories()):
            return None
        first = histories[0]
        fates = [history.fate() for history in histories if np.array_equal(history.nodes, first.nodes)]
        return Singles(first.dataset, first.nodes, first.degrees, fates, self.exposure, self.turning)
