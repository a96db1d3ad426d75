"""What every attack by new nodes or feature edits promises."""

from typing import Any

import numpy as np

from robustgraph.errors import CannotAttackError
from robustgraph.fingerprints import fingerprint
from robustgraph.testing.attack_fixtures import NODES, BlackBox, SmallProblem
from robustgraph.testing.promises import expect, refused
from robustgraph.threats.attack import Attack
from robustgraph.threats.perturbation import Perturbation

_THREATS: dict[str, tuple[int, dict[str, Any]]] = {"nodes": (4, {"injected_degree": 4}), "features": (30, {})}


def _run(attack: Attack, problem: SmallProblem, budget: int | None = None, **more: Any) -> Perturbation:
    usual_budget, usual = _THREATS[attack.edits]
    return problem.run(attack, usual_budget if budget is None else budget, **usual | more)[0]


def _does_harm_and_repeats(attack: Attack, problem: SmallProblem) -> None:
    found, clean = _run(attack, problem), problem.margin_after(problem.dataset.perturbation(()))
    expect(problem.margin_after(found) < 0.9 * clean, "It must take a tenth of a GCN's margin.")
    expect(
        fingerprint(found) == fingerprint(_run(attack, problem)),
        "The same key must give the same edits. Draw all randomness from `key`.",
    )
    expect(not len(_run(attack, problem, 0)), "A budget of 0 must change nothing.")


def _keeps_the_threat(attack: Attack, problem: SmallProblem) -> None:
    found = _run(attack, problem, protected=(protected := problem.test[:6]), node_budget=1)
    linked = np.zeros(0, int) if found.injected is None else found.injected.pairs.min(axis=1)
    touched = linked if found.feature_edits is None else found.feature_edits.nodes
    expect(
        len(touched) and not np.isin(touched, protected).any() and len(set(linked)) == len(linked),
        "It must find edits that leave the protected nodes alone, and keep to `node_budget`.",
    )
    with refused(CannotAttackError, "`protected`", "It must refuse a threat that allows no edit."):
        _run(attack, problem, protected=tuple(range(NODES)))


def _serves_a_black_box(attack: Attack, problem: SmallProblem) -> None:
    found = _run(attack, problem, victim=BlackBox(problem.victim))
    expect(len(found), "It must find edits against a victim that has only scores.")


NODE_CHECKS = (_does_harm_and_repeats, _keeps_the_threat, _serves_a_black_box)
