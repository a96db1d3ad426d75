"""What a row says of the attacker's goal: how many nodes withstood it before the attack, and then fell."""

from typing import Any

import numpy as np

from robustgraph.auditing import headline
from robustgraph.auditing.cells import Scores
from robustgraph.auditing.testbed import Testbed
from robustgraph.threats.goals import Goal


def described(testbed: Testbed) -> dict[str, Any]:
    """Names the goal, and the metric that the data set itself goes by."""
    if testbed.goal == Goal():
        return {}
    return {"goal": testbed.goal.stated(), "trained_for": headline.recorded(testbed.dataset)}


def counted(testbed: Testbed, clean: Scores, attacked: Scores) -> dict[str, Any]:
    """Counts for each seed the nodes that resist the goal on the clean graph, and those of them that fall.

    `success_mean` is the share over all seeds' nodes together, and None if no node resisted.
    """
    if (goal := testbed.goal) == Goal():
        return {}
    classes = testbed.dataset.classes[testbed.nodes]
    resisted = np.asarray(goal.concerns(classes)) & ~goal.is_met(clean.predicted, classes)
    fell = resisted & goal.is_met(attacked.predicted, classes)
    return {
        "success_mean": float(fell.sum() / resisted.sum()) if resisted.any() else None,
        "resisted_by_seed": resisted.sum(axis=1).tolist(),
        "fell_by_seed": fell.sum(axis=1).tolist(),
    }
