"""The RES paper's own certificate (Theorem 2), for comparison. It is looser than that of `bounds`.

k insertions are certified if m > 2Δ, with Δ = 1 - β^k E[C(d, e) / C(d + k, e)], where e of an item's d edges
survive. The authors' code averages over its samples and stops at k = 20. We take the exact mean, at any k.
"""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from res_jax import bounds


def _log_choose(n: Any, k: Any) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def delta(degree: int, beta: float, insertions: np.ndarray) -> np.ndarray:
    kept = np.arange(degree + 1)
    chances = _log_choose(degree, kept) + kept * math.log1p(-beta) + (degree - kept) * math.log(beta)
    ratios = _log_choose(degree, kept) - _log_choose(degree + insertions[:, None], kept)
    return 1 - beta**insertions * np.exp(chances + ratios).sum(axis=1)


def radius(margin: np.ndarray, beta: float, degrees: np.ndarray) -> np.ndarray:
    """Bisects below the tight radius, which this rule never exceeds."""
    tight = bounds.radii(margin, beta)[0]
    if beta in (0, 1):
        return tight
    low, high = np.minimum(tight, 0), tight.copy()
    for degree in np.unique(degrees):
        while len(items := np.flatnonzero((degrees == degree) & (low < high))):
            tried = (low[items] + high[items] + 1) // 2
            holds = margin[items] > 2 * delta(int(degree), beta, tried)
            low[items], high[items] = (
                np.where(holds, tried, low[items]),
                np.where(holds, high[items], tried - 1),
            )
    return low
