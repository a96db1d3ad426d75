"""Chooses how a column of numbers is scaled, from figures that give away no single node's value."""

import math
from typing import NamedTuple

import numpy as np

NARROW = 0.1
"""Weight decay keeps a model from learning the large weights that numbers of a smaller span would need."""
ROUNDING = 1e-12
"""Numbers that differ by a smaller share than this are one constant."""
_EVEN = 0.75
"""Values that correlate less than this with their own ranks have a heavy tail. An exponential has 0.87."""
_FAR_OUT = 8
"""A column with no value this many standard deviations from its mean is not searched for a heavy tail."""


class Scaling(NamedTuple):
    """The fields of `Column` with these names."""

    offset: float = 0.0
    scale: float = 1.0
    centre: float = 0.0
    knee: float = 0.0


def compressed(values: np.ndarray, centre: np.ndarray | float, knee: np.ndarray | float) -> np.ndarray:
    """Is linear within a `knee` of `centre`, and a logarithm beyond it. A knee of 0 changes nothing."""
    return np.where(knee > 0, np.arcsinh((values - centre) / np.where(knee > 0, knee, 1)), values)


def expanded(values: np.ndarray, centre: np.ndarray | float, knee: np.ndarray | float) -> np.ndarray:
    """Undoes `compressed`."""
    return np.where(knee > 0, centre + knee * np.sinh(np.where(knee > 0, values, 0)), values)


def typical(values: np.ndarray) -> float | None:
    """Returns the mean of the middle fifth, and of three at least: nearly the median, but no node's own."""
    ordered = np.sort(values[~np.isnan(values)])
    cut = max(min(2 * len(ordered) // 5, (len(ordered) - 3) // 2), 0)
    return float(ordered[cut : len(ordered) - cut].mean()) if len(ordered) else None


def stand_in(values: np.ndarray) -> float | None:
    """Returns the `typical` value with no more decimals than `values` have, so that a node could have it."""
    if (middle := typical(values)) is None:
        return None
    known = values[~np.isnan(values)]
    decimals = next((count for count in range(7) if (np.round(known, count) == known).all()), None)
    return middle if decimals is None else round(middle, decimals)


def _rounded_up(value: float) -> float:
    """Keeps one digit."""
    digit, exponent = f"{value:e}".split("e")
    return float(f"{math.ceil(float(digit))}e{exponent}")


def divisor(largest: float) -> float:
    return 1.0 if largest == 0 or NARROW <= largest <= 1 else _rounded_up(largest)


def scaling(values: np.ndarray) -> Scaling:
    """Compresses a heavy tail, and then standardises numbers that leave [-1, 1] or span little of it.

    Mostly zeros are only divided, to stay sparse, and so is a constant. Gaps are left out.
    """
    # Sums are rounded, so sorting keeps the row order from changing the result.
    ordered = np.sort(values[~np.isnan(values)]).astype(np.float64)
    if not len(ordered):
        return Scaling()
    largest, span = float(np.abs(ordered).max()), ordered[-1] - ordered[0]
    if span <= ROUNDING * largest:
        return Scaling(0.0, divisor(largest))
    is_sparse = bool(2 * np.count_nonzero(ordered) < len(ordered))
    centre, knee = _compression(ordered, is_sparse)
    ordered = compressed(ordered, centre, knee) if knee else ordered
    if is_sparse:
        return Scaling(0.0, divisor(float(np.abs(ordered).max())), centre, knee)
    if largest <= 1 and span >= NARROW and not knee:
        return Scaling()
    # The squares of very small numbers would be 0.
    return Scaling(float(ordered.mean()), float(ordered.std()) or _rounded_up(largest), centre, knee)


def has_heavy_tail(matrix: np.ndarray) -> bool:
    """Says whether `scaling` would compress one of the columns, and sorts only the likely ones."""
    mean = matrix.mean(axis=0, dtype=np.float64)
    farthest = np.maximum(matrix.max(axis=0) - mean, mean - matrix.min(axis=0))
    likely = np.flatnonzero(farthest > _FAR_OUT * matrix.std(axis=0, dtype=np.float64))
    return any(scaling(matrix[:, at]).knee for at in likely)


def _compression(ordered: np.ndarray, is_sparse: bool) -> tuple[float, float]:
    """Returns the centre and the knee that spread the values most evenly, or zeros if they need none.

    Amounts of every size want a logarithm from 0, and a narrow bulk with outliers wants one from its middle.
    """
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
    counts = np.diff(starts, append=len(ordered))
    distinct, ranks = ordered[starts], starts + (counts - len(ordered)) / 2

    def evenness(centre: float, knee: float) -> float:
        x = compressed(distinct, centre, knee)
        x = (x - np.average(x, weights=counts)) / (np.ptp(x) or 1)
        return float(counts @ (x * ranks) / (np.sqrt((counts @ x**2) * (counts @ ranks**2)) or 1))

    if (plain := evenness(0, 0)) >= _EVEN:
        return 0.0, 0.0
    candidates = []
    for centre in [0.0] if is_sparse else [0.0, typical(ordered) or 0.0]:
        distances = np.abs(ordered - centre)
        quantiles = np.quantile(distances[distances > ROUNDING * abs(centre)], (0.05, 0.25, 0.5))
        candidates += [(centre, _rounded_up(float(distance))) for distance in quantiles]
    best = max(candidates, key=lambda candidate: evenness(*candidate))
    return best if evenness(*best) > plain else (0.0, 0.0)
