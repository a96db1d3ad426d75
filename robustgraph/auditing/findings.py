"""Collects the records of an audit or an attack into rows, summaries and notes."""

import dataclasses
from typing import Any

from robustgraph.auditing import anatomy, certification
from robustgraph.auditing.cells import Scores
from robustgraph.auditing.inputs import Level
from robustgraph.auditing.named import Named
from robustgraph.auditing.testbed import Flips, Testbed
from robustgraph.models.method import Method
from robustgraph.notes import Note
from robustgraph.scenario import Scenario
from robustgraph.threats.threat import Threat


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One method under one attack at one budget: what a row is made from."""

    testbed: Testbed
    method: Named[Method]
    attack: str
    threat: Threat
    level: Level
    flips: Flips
    scores: Scores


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

    def add_row(self, outcome: Outcome, **extra: Any) -> None:
        """The flips that the row describes are the first seed's."""
        testbed, name, threat, scores = outcome.testbed, outcome.method.name, outcome.threat, outcome.scores
        described, level = self.scenario.describe(threat), outcome.level
        where = {"rate": level.rate, "budget": level.budget, "targeted": threat.targeted}
        row = {
            "dataset": testbed.dataset.name,
            "method": name,
            "attack": outcome.attack,
            "rate": level.rate,
            "flips": len(outcome.flips[0]),
            "seeds": len(testbed.seeds),
            "accuracy_mean": scores.accuracy,
            "accuracy_std": scores.figures["accuracy_std"],
            "threat": described,
            "mode": threat.mode,
            **where,
            "scored_nodes": len(testbed.nodes),
            "uses_edges": outcome.method.value.traits.uses_edges,
            **scores.figures,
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

    def add_attack(self, outcome: Outcome, aimed: bool) -> None:
        """Adds what an attack did, once."""
        entry = {
            "attack": outcome.attack,
            "victim": outcome.method.name if aimed else None,
            "threat": self.scenario.describe(outcome.threat),
            "targeted": outcome.threat.targeted,
            **outcome.level._asdict(),
            "flips": len(outcome.flips[0]),
        }
        if not any(entry.items() <= other.items() for other in self.attacks):
            self.attacks.append(entry | anatomy.describe_flips(outcome.testbed.dataset, outcome.flips[0]))

    def exposed(self) -> list[dict[str, Any]]:
        """Returns the nodes that each method loses first, where one set of nodes has a clean row too."""
        found, curves = [], {}
        for row, outcome in zip(self.rows, self.outcomes, strict=True):
            curves.setdefault((row["method"], row["attack"], row["threat"]), []).append(outcome)
        for (method, attack, threat), (clean, *attacked) in curves.items():
            testbed = clean.testbed
            if not len(clean.flips[0]) and all(outcome.testbed is testbed for outcome in attacked):
                stages = [
                    anatomy.Stage(
                        outcome.level.rate, outcome.scores.correct.mean(axis=0), outcome.flips[0].pairs
                    )
                    for outcome in attacked
                ]
                nodes = anatomy.most_exposed(
                    testbed.dataset, testbed.nodes, clean.scores.correct.mean(axis=0), stages
                )
                found.append({"method": method, "attack": attack, "threat": threat, "nodes": nodes})
        return found
