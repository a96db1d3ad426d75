"""Turns a model's answers into the value of every metric that applies, and those into a row's fields."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from robustgraph import registry
from robustgraph.auditing import headline
from robustgraph.errors import InputError
from robustgraph.metrics.decisions import recalls
from robustgraph.metrics.metric import Metric

Figures = dict[str, Any]


def registered() -> tuple[Metric, ...]:
    return tuple(map(headline.named, registry.entries("metric")))


def applying(metric: Metric, others: Sequence[Metric] | None = None) -> list[Metric]:
    """Returns the headline `metric`, and with its positive class those `others` that can be computed."""
    others = registered() if others is None else others
    usable = (other for other in others if metric.positive is not None or not other.needs_positive)
    found = {other.column: dataclasses.replace(other, positive=metric.positive) for other in usable}
    return list((found | {metric.column: metric}).values())


def blank_scores(count: int, num_classes: int) -> np.ndarray:
    """Stands in where no metric reads the scores."""
    return np.broadcast_to(np.nan, (count, num_classes))


def certain(classes: np.ndarray, num_classes: int) -> np.ndarray:
    """Returns the scores of a model that is all but sure of these classes."""
    return np.where(classes[:, None] == np.arange(num_classes), np.float32(0), np.float32(-30))


def check_defined(metric: Metric, classes: np.ndarray, num_classes: int) -> None:
    """Raises if even a perfect model would have no value on nodes of these classes."""
    if np.isnan(metric.value(classes, certain(classes, num_classes), classes)):
        raise InputError(
            f"{metric.name} has no value on what is to be scored, which lacks a class that it needs. "
            "Score some of each class, or choose another `metric`."
        )


def figures(
    metrics: Sequence[Metric],
    class_names: Sequence[str],
    predicted: Sequence[np.ndarray],
    scores: Sequence[np.ndarray],
    classes: np.ndarray,
) -> Figures:
    """Returns a row's fields from each seed's answers. A metric that has no value is left out."""
    found: Figures = {}
    for metric in metrics:
        values = [float(metric.value(*answers, classes)) for answers in zip(predicted, scores, strict=True)]
        if np.isfinite(values).all():
            summary = {"mean": float(np.mean(values)), "std": float(np.std(values)), "by_seed": values}
            found |= {f"{metric.column}_{name}": value for name, value in summary.items()}
    shares = np.mean([recalls(each, classes, len(class_names)) for each in predicted], axis=0)
    by_class = {name: float(share) for name, share in zip(class_names, shares, strict=True) if share >= 0}
    return found | {"recall_by_class": by_class}


def columns(metric: Metric, class_names: Sequence[str], found: Figures) -> Figures:
    """Adds the fields that name the headline. Its own and accuracy's are None if nothing was scored."""
    empty = {f"{stem}_{name}": None for stem in ("accuracy", metric.column) for name in ("mean", "std")}
    named = headline.described(metric, class_names) | {"higher_is_better": metric.higher_is_better}
    return named | empty | found


def pooled(rows: Sequence[Figures]) -> Figures:
    """Merges rows of one seed each. A figure on which they differ becomes its mean."""

    def merged(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return {name: merged([one[name] for one in values]) for name in values[0]}
        return values[0] if values.count(values[0]) == len(values) else float(np.mean(values))

    names = [name for name in rows[0] if all(name in row for row in rows)]
    row: Figures = {
        name: None if name.endswith("_by_seed") else merged([one[name] for one in rows]) for name in names
    }
    for name in (name for name in names if name.endswith("_by_seed")):
        row[name] = [value for one in rows for value in one[name]]
        row[name.replace("_by_seed", "_std")] = float(np.std(row[name]))
    return row | {"seeds": len(rows)}


def as_clean(found: Figures) -> Figures:
    """Renames the figures from before an attack, to stand beside those from after it."""
    kept = (name for name in found if name.endswith(("_mean", "_std", "_by_seed", "_by_class")))
    return {f"clean_{name.removesuffix('_mean')}": found[name] for name in kept}
