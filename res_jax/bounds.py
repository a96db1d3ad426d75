"""From vote counts to certified radii, in float64 on the host.

A noisy graph holds an edge that the attacker deleted, or one that it inserted, or neither. The lemma of
Neyman and Pearson over these three regions gives the worst case over all base classifiers. This is sparse
smoothing (Bojchevski, Klicpera & Günnemann, 2020) with no edge ever added by the noise. With the margin
m = pA - pB, a prediction survives r_a insertions and r_d deletions if and only if

    m > 1 - β^r_d · (2 - β^-r_a).
"""

import math
from typing import Any

import numpy as np
from scipy.special import betaincinv

from robustgraph.certifier import UNBOUNDED
from robustgraph.models.abstention import ABSTAIN

# A tie is no certificate, and rounding must not turn one into a proof.
_SLACK = 1e-12


def confidence_bounds(top: Any, runner_up: Any, samples: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns Clopper-Pearson bounds pA ≤ p(top) and pB ≥ p(any other class), failing together at rate alpha.

    `runner_up` is the largest count among the other classes. It is at least the count of the class that is
    truly second, so alpha / 2 covers any number of classes.
    """
    top, runner_up = np.asarray(top, np.float64), np.asarray(runner_up, np.float64)
    lower = np.where(top > 0, betaincinv(np.maximum(top, 1), samples - top + 1, alpha / 2), 0.0)
    # By the beta distribution's symmetry, so that 1 - alpha / 2 is never rounded.
    complement = betaincinv(np.maximum(samples - runner_up, 1), runner_up + 1, alpha / 2)
    return lower, np.minimum(1 - lower, np.where(runner_up < samples, 1 - complement, 1.0))


def margin(top: Any, runner_up: Any, samples: int, alpha: float) -> np.ndarray:
    """Returns m = pA - pB for the `confidence_bounds`."""
    return np.subtract(*confidence_bounds(top, runner_up, samples, alpha))


def survives(margin: Any, beta: float, insertions: int, deletions: int) -> np.ndarray:
    """Says which margins certify both counts at once. Any of the insertions may be deletions instead."""
    if beta == 0:
        threshold = float(insertions + deletions > 0)
    else:
        # From β^-r_a = 2 on nothing is certified, so a higher power is never needed.
        threshold = 1 - beta**deletions * (2 - math.exp(min(-insertions * math.log(beta), 1)))
    return np.asarray(margin, np.float64) - _SLACK > threshold


def radii(margin: Any, beta: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns how many insertions, and how many deletions, each margin certifies, or -1 to abstain.

    Insertions are the worst edits, so an insertion radius of R also covers any mix of R edits.
    """
    margin = np.asarray(margin, np.float64) - _SLACK
    certain = margin > 0
    if beta in (0, 1):
        radius = np.where(certain, UNBOUNDED if beta else 0, ABSTAIN)
        return radius, radius
    safe = np.where(certain, margin, 0.0)
    insertions, deletions = np.log1p(safe) / -np.log(beta), np.log1p(-safe) / np.log(beta)
    return _below(insertions), _below(deletions)


def _below(limit: np.ndarray) -> np.ndarray:
    """Returns the largest integer strictly below `limit`."""
    return (np.ceil(np.minimum(limit, UNBOUNDED)) - 1).astype(np.int64)
