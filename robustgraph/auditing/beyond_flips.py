"""A suite's rows for new nodes and feature edits: each kind alone, and then all that are allowed together."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from robustgraph import progress
from robustgraph.auditing import attacking, inputs, limits, subjects
from robustgraph.auditing.cells import AttackCell, ScoreCell, Scores
from robustgraph.auditing.findings import Findings, Outcome
from robustgraph.auditing.inputs import Level
from robustgraph.auditing.named import Named
from robustgraph.auditing.plans import Setup
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Flips, Testbed
from robustgraph.errors import CannotAttackError, InputError
from robustgraph.notes import NOT_RUN, Note
from robustgraph.threats.budget import EDITS
from robustgraph.threats.suite import Suite
from robustgraph.threats.victim import check_mode

_CLEAN = Level(0.0, 0)


class Found(NamedTuple):
    """Edits of one or more kinds, and the attacks that made them."""

    label: str
    flips: Flips
    scores: Scores
    incomplete: bool = False


class BeyondFlipsPlan:
    """Runs after the suite's flips, since the joint attack goes on from the worst of them at each budget."""

    def __init__(self, setup: Setup, name: str, suite: Suite, testbed: Testbed) -> None:
        self.setup, self.name, self.suite, self.testbed = setup, name, suite, testbed
        scenario, attacks = setup.scenario, {attack.name: attack for attack in setup.attacks}
        scenario = dataclasses.replace(scenario, knows_test_labels=scenario.knows_test_labels is not False)
        self.kinds = [kind for kind in ("features", "nodes") if kind in scenario.edits]
        self.members = {
            kind: [attacks[name] for name in suite.beyond_flips if attacks[name].value.edits == kind]
            for kind in self.kinds
        }
        for kind, members in self.members.items():
            if not members:
                raise InputError(f"The {name} audit has no attack that makes {EDITS[kind].unit}s.")
        self.threats = {
            kind: scenario.only([kind]).threat(members[0].value, setup.dataset)
            for kind, members in self.members.items()
        }
        self.joint = self.threats[self.kinds[0]].joined(self.threats[self.kinds[-1]])
        self.levels: list[Level] = []

    def planned(self) -> list[dict[str, Any]]:
        return [inputs.planned(self.joint, kind, self._level(kind)) for kind in self.kinds]

    def run(self, runner: Runner, findings: Findings) -> dict[str, Any]:
        of_flips = list(zip(findings.rows, findings.outcomes, strict=True))
        for method in progress.track(self.setup.methods, "new nodes and feature edits"):
            try:
                check_mode(*subjects.declared(method.value), "evasion")
            except InputError as error:
                what = " and ".join(f"{EDITS[kind].unit}s" for kind in self.kinds)
                findings.notes.append(Note(NOT_RUN, f"Not run: {what} on {method.name}. {error}"))
                continue
            cell = ScoreCell.clean(self.testbed, method)
            clean = Found("none", cell.flips, runner.run(cell))
            flipped = [
                (one.level, Found(row["worst_attack"], one.flips, one.scores, row["incomplete"]))
                for row, one in of_flips
                if one.method.name == method.name and one.threat.mode == "evasion" and one.level.budget
            ]
            for edits, curve in self._curves(_Search(self, runner, findings, method, clean), flipped):
                threat = self.joint.only(edits)
                for level, found in [(_CLEAN, clean), *curve]:
                    own = threat.at("edges", level.budget if "edges" in edits else 0)
                    scores = found.scores._replace(certificates=None, listing=None)
                    outcome = Outcome(self.testbed, method, self.name, own, level, found.flips, scores, edits)
                    about = {"worst_attack": found.label, "incomplete": found.incomplete}
                    findings.add_row(outcome, **about, suite=self.suite.version)
        return {}

    def _curves(
        self, search: "_Search", flipped: list[tuple[Level, Found]]
    ) -> Iterator[tuple[tuple[str, ...], list[tuple[Level, Found]]]]:
        """Yields each curve's kinds of edit, of which its budget counts the first, and its rows."""
        worst, alone, control = search.clean, {}, self.joint.control
        for kind in self.kinds:
            alone[kind] = found = search.after(search.clean, [kind])
            worst = search.worst(worst, found)
            yield (kind,), [(self._level(kind), found)]
        if len(self.kinds) > 1:
            worst = search.worst(worst, search.after(search.clean, self.kinds))
            yield tuple(self.kinds[::-1]), [(self._level(self.kinds[-1]), worst)]
        curve = []
        for level, start in flipped:
            # A budget is an upper limit, so whatever did more harm with less still counts.
            worst = search.worst(worst, search.after(start, self.kinds, level.budget))
            if "features" in alone and control and control.own_budget:
                fewer = search.beside(start, alone["features"])
                worst = search.worst(worst, search.after(fewer, self.kinds, level.budget))
            curve.append((level, worst))
        if curve:
            yield ("edges", *self.kinds[::-1]), curve

    def _level(self, kind: str) -> Level:
        return inputs.levels_within(self.setup.scenario, self.joint, kind, self.setup.dataset)[-1]


@dataclasses.dataclass(frozen=True)
class _Search:
    """Tries a plan's members on one method."""

    plan: BeyondFlipsPlan
    runner: Runner
    findings: Findings
    method: Named[Subject]
    clean: Found

    def worst(self, *each: Found) -> Found:
        """Returns the most harmful, which is incomplete if any of them is."""
        lowest = min(each, key=lambda found: found.scores.merit)
        return lowest._replace(incomplete=any(found.incomplete for found in each))

    def after(self, start: Found, kinds: list[str], flips: int = 0) -> Found:
        """Adds each kind of edit in turn, going on from what the attacker takes for the worst so far."""
        tried = [start]
        for kind in kinds:
            found = [start, *self._members(start, kind, flips)]
            start = min(found, key=lambda one: one.scores.seen_by(self.plan.joint, self.clean.scores))
            tried += found
        return self.worst(*tried)

    def beside(self, flipped: Found, edited: Found) -> Found:
        """Keeps the flips at the nodes that only flips turn. The others may edit features instead."""
        testbed, goal = self.plan.testbed, self.plan.joint.goal
        known = self.plan.joint.knows_test_labels
        classes = testbed.dataset.classes[testbed.nodes] if known else self.clean.scores.predicted
        needy = goal.is_met(flipped.scores.predicted, classes) & ~goal.is_met(
            edited.scores.predicted, classes
        )
        kept = [
            flips.only(np.isin(flips.pairs, testbed.nodes[marks]).sum(axis=1) > 0)
            for flips, marks in zip(itertools.cycle(flipped.flips), needy)
        ]
        scores = self.runner.run(ScoreCell(testbed, self.method, kept))
        return Found(f"part of {flipped.label}", kept, scores, flipped.incomplete)

    def _members(self, start: Found, kind: str, flips: int) -> Iterator[Found]:
        plan, method, testbed = self.plan, self.method, self.plan.testbed
        made = any(map(len, start.flips))
        for attack in plan.members[kind]:
            if not attack.value.reaches(method.value.traits.uses_edges):
                continue
            label = f"{start.label}+{attack.name}" if made else attack.name
            threat = plan.threats[kind].at("edges", flips if made else 0)
            try:
                if not limits.fits(attack.value, testbed.dataset, method.value):
                    raise CannotAttackError("It would not fit in memory.")
                cell = AttackCell(testbed, Named(label, attack.value), threat, method)
                tried = attacking.attempt(self.runner, cell, bases=start.flips if made else ())
            except CannotAttackError as error:
                text = f"{attack.name} was not run on {method.name}. {error}"
                self.findings.notes.append(Note.warning(NOT_RUN, text))
                yield start._replace(incomplete=True)
                continue
            tried.write(self.runner, testbed)
            self.findings.notes += tried.notes
            yield Found(label, tried.flips, self.runner.run(ScoreCell(testbed, method, tried.flips)))
