"""The signs that a suite's attacks have missed the worst case, and how each is put to the user.

The thresholds are those of the suites' first version. On an honest GCN the gradient attack does about three
quarters of the search's harm, and no transfer comes near the search.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from robustgraph.auditing import fitting
from robustgraph.auditing.cells import ScoringCell
from robustgraph.auditing.named import Named
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Testbed
from robustgraph.notes import Note

_LEAST_SHARE = 1 / 3
_TELLING_HARM, _TRANSFER_GAP, _RISE, _LATE_GAIN = 0.05, 0.02, 0.01, 0.01
_FEW_NODES = 2.5
"""On a small graph, a gap of a point is a single node. A gap must also be wider than this many."""
_ROUNDING = 1e-4

_SIGNS = {
    "no-gradient": "the gradient of {name} in the edges is zero or not finite",
    "weak-gradient": (
        "the gradient attack does under a third of the search's harm to {name}, so its gradients mislead, "
        "and an evaluation by gradients alone would flatter it"
    ),
    "strong-transfer": "edits that were not aimed at {name} hurt it over 2 points more than those that were",
    "rising-curve": "{name} does better under a larger budget than under a smaller one",
    "unsettled-search": "the search still gained over 1 point on {name} in its last tenth",
    "random-victim": "{name} gives other scores each time on the same graph, and is not declared random",
    "edges-ignored": (
        "the trained {name} gives the same scores with no edges at all, so only edits before its training "
        "can hurt it, unless it holds a copy of the graph"
    ),
}


class Behaviour(NamedTuple):
    """What a trained model does that it has not declared."""

    random: bool = False
    ignores_edges: bool = False


@dataclasses.dataclass(frozen=True)
class BehaviourCell(ScoringCell[Behaviour]):
    testbed: Testbed
    method: Named[Subject]

    def compute(self) -> dict[str, Any]:
        graph, victim = self.testbed.graph, self.testbed.victims(self.method.value)[0]
        first, second = jax.random.split(fitting.choice_key(self.testbed.seeds[0]))
        usual = np.asarray(victim.scores(graph, first))

        def differs(other: Any) -> bool:
            return not np.allclose(other, usual, _ROUNDING, _ROUNDING * np.abs(usual).mean())

        has_edges = bool(self.testbed.dataset.num_edges)
        return {
            "random": not victim.abilities.random and differs(victim.scores(graph, second)),
            "ignores_edges": has_edges and not differs(victim.scores(graph.without_edges(), first)),
        }

    def read(self, stored: dict[str, Any]) -> Behaviour:
        return Behaviour(**stored)


class Evidence(NamedTuple):
    """One method at one budget. The figures are merits, which the attacker wants low, or None if not run."""

    clean: float
    nodes: int
    """How many are scored."""
    aimed: float | None = None
    """The lowest of the attacks that were aimed at the method."""
    unaimed: float | None = None
    search: float | None = None
    gradient: float | None = None
    gradient_failed: bool = False
    search_below: float | None = None
    """The search at the next lower budget."""
    late_gain: float = 0.0
    behaviour: Behaviour = Behaviour()


def fired(evidence: Evidence) -> list[str]:
    """Returns the kinds of the signs that show."""
    clean, search, gradient = evidence.clean, evidence.search, evidence.gradient

    def exceeds(high: float | None, low: float | None, gap: float) -> bool:
        return high is not None and low is not None and high - low > max(gap, _FEW_NODES / evidence.nodes)

    weak = (
        search is not None
        and gradient is not None
        and exceeds(clean, search, _TELLING_HARM)
        and exceeds(gradient, search, 0)
        and clean - gradient < _LEAST_SHARE * (clean - search)
    )
    signs = {
        "no-gradient": evidence.gradient_failed and not evidence.behaviour.ignores_edges,
        "weak-gradient": weak,
        "strong-transfer": exceeds(evidence.aimed, evidence.unaimed, _TRANSFER_GAP),
        "rising-curve": exceeds(search, evidence.search_below, _RISE),
        "unsettled-search": exceeds(evidence.late_gain, 0, _LATE_GAIN),
        "random-victim": evidence.behaviour.random,
        "edges-ignored": evidence.behaviour.ignores_edges,
    }
    return [kind for kind, shows in signs.items() if shows]


def note(kind: str, name: str, mode: str, searched_again: bool) -> Note:
    action = "The search was given more effort there. A" if searched_again else "A"
    return Note.self_check(
        kind, f"{_SIGNS[kind].format(name=name)} (by {mode}). {action} stronger attack may still exist."
    )
