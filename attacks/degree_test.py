"""The likelihood-ratio test that keeps a degree distribution plausible (Zügner et al., 2018, section 4.1).

The statistic is a tiny difference of large numbers, so it is computed in float64 on the host.
"""

from typing import Any

import numpy as np

MIN_DEGREE = 2
CUTOFF = 0.004


def _terms(degrees: Any) -> np.ndarray:
    """Returns what each degree adds to (n, S): the count of degrees ≥ 2, and the sum of their logarithms."""
    counted = np.asarray(degrees) >= MIN_DEGREE
    return np.stack([counted, counted * np.log(np.maximum(degrees, 1))], axis=-1)


def _log_likelihood(summary: np.ndarray) -> np.ndarray:
    count, log_sum = summary[..., 0], summary[..., 1]
    alpha = 1 + count / np.maximum(log_sum - count * np.log(MIN_DEGREE - 0.5), 1e-12)
    # The sign of the last term is the authors'. DeepRobust's Mettack has a plus here.
    return count * np.log(alpha) + count * alpha * np.log(MIN_DEGREE) - (alpha + 1) * log_sum


def likelihood_ratio(
    clean: np.ndarray, current: np.ndarray, first: Any, second: Any, change: Any
) -> np.ndarray:
    """Returns Λ between the `clean` degrees and the `current` ones after one more flip.

    The flip's ends now have the degrees `first` and `second`, and `change` is +1 to insert or -1 to delete.
    The three broadcast against each other.
    """
    before = _terms(clean).sum(axis=0)
    after = _terms(current).sum(axis=0)
    for degree in (first, second):
        after = after + _terms(degree + change) - _terms(degree)
    return 2 * (_log_likelihood(before) + _log_likelihood(after) - _log_likelihood(before + after))


def passes(clean: np.ndarray, current: np.ndarray, first: Any, second: Any, change: Any) -> np.ndarray:
    return likelihood_ratio(clean, current, first, second, change) < CUTOFF
