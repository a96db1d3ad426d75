"""Reads a row's headline metric, and says whether two rows differ by more than their seeds do."""

import math
import warnings
from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]

SIGNIFICANCE = 0.05
FEWEST_SEEDS = 3
"""With two, a test has one degree of freedom, and misses even a fall from 83% to 55%."""
_SPELLING = {"roc-auc": "ROC-AUC", "macro-f1": "macro-F1"}


def metric(row: Row) -> str:
    return row.get("metric", "accuracy")


def stem(name: str) -> str:
    """Returns the start of a metric's fields, such as `roc_auc` in `roc_auc_mean`."""
    return name.replace("-", "_")


def spelt(name: str) -> str:
    """Returns a metric's name as it stands in a sentence."""
    return _SPELLING.get(name, name.replace("-", " "))


def name(row: Row) -> str:
    return spelt(metric(row))


def mean(row: Row) -> Any:
    """It is None where nothing was scored, or where the scored nodes do not define the metric."""
    return row.get(f"{stem(metric(row))}_mean")


def std(row: Row) -> float:
    return row.get(f"{stem(metric(row))}_std") or 0.0


def by_seed(row: Row) -> list[float] | None:
    return row.get(f"{stem(metric(row))}_by_seed")


def proved(row: Row) -> float | None:
    """Returns the figure that no attack within the row's budget can go below, if that is proved."""
    return row.get(f"proved_{stem(metric(row))}")


def sign(row: Row) -> int:
    """Returns 1 if a higher figure is better, and otherwise -1."""
    return 1 if row.get("higher_is_better", True) else -1


def merit(row: Row) -> float:
    """Orders rows from worst to best. A missing figure is the worst."""
    return -math.inf if mean(row) is None else sign(row) * mean(row)


def worst(rows: Iterable[Row]) -> Row:
    """Returns the worst of some attacks' rows. It is incomplete if any is."""
    rows = list(rows)
    return min(rows, key=merit) | {"incomplete": any(row.get("incomplete") for row in rows)}


def beyond_seed_noise(first: Row, second: Row) -> bool | None:
    """Tests two rows for a difference, by Welch's two-sided t-test. None means too few seeds.

    Two rows of one method share their seeds, so a paired test may find the difference too. A loss is thus
    put down to noise only if neither finds it.
    """
    from scipy import stats

    if min(first["seeds"], second["seeds"]) < FEWEST_SEEDS:
        return None

    def sample(row: Row) -> tuple[float, float, int]:
        # A row's deviation divides by n, and scipy's by n - 1.
        return mean(row), std(row) * math.sqrt(row["seeds"] / (row["seeds"] - 1)), row["seeds"]

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # seeds that all agree
        tests = [stats.ttest_ind_from_stats(*sample(first), *sample(second), equal_var=False)]
        if first["method"] == second["method"] and by_seed(first) and by_seed(second):
            tests.append(stats.ttest_rel(by_seed(first), by_seed(second)))
    return any(test.pvalue < SIGNIFICANCE for test in tests)
