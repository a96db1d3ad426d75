"""Chooses the headline metric: what a job selects on, attacks, envelopes and reports first."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from robustgraph import registry
from robustgraph.data.dataset import Dataset
from robustgraph.data.storage import SavedModel
from robustgraph.errors import InputError
from robustgraph.metrics.decisions import Accuracy, BalancedAccuracy
from robustgraph.metrics.metric import Metric, class_sizes
from robustgraph.notes import Note

Choice = str | Metric | None
_SHOWN = 10


def named(metric: str | Metric) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if not isinstance(metric, str):
        raise InputError(f"`metric` must be a Metric or the name of one; got a {type(metric).__name__}.")
    name = metric.strip().lower()
    return dataclasses.replace(registry.build("metric", name), name=name)


def applied(dataset: Dataset, metric: Choice, positive: Any, model: SavedModel | None = None) -> Dataset:
    """Returns the data set with its `metric` settled, and with notes on that choice.

    What is not given comes from the saved `model`, then from the data set, and last from the classes'
    sizes. With a `model`, the positive class is counted in the model's order.
    """
    names, recorded = (dataset.class_names, {}) if model is None else (model.class_names, model.trained_on)
    sizes, notes = class_sizes(dataset.classes[dataset.split.train], dataset.num_classes), []
    if metric is None:
        metric = (
            recorded["metric"] if recorded.get("metric") in registry.entries("metric") else dataset.metric
        )
    if metric is None and 3 * sizes.max(initial=0) > 2 * sizes.sum():
        metric, notes = BalancedAccuracy(), [_imbalance_note(dataset, sizes, trains=model is None)]
    chosen = Accuracy() if metric is None else named(metric)

    if positive is None and chosen.positive is None:
        own = dataset.metric and dataset.metric.positive
        positive = recorded.get("positive", None if own is None or model else names[own])
    if positive is not None:
        chosen = dataclasses.replace(chosen, positive=_index(names, str(positive)))
    elif chosen.positive is None and len(names) == 2:
        counts = dict(zip(dataset.class_names, sizes, strict=True))
        chosen = dataclasses.replace(chosen, positive=int(counts.get(names[1], 0) <= counts.get(names[0], 0)))
    if chosen.positive not in range(len(names)) and (chosen.needs_positive or chosen.positive is not None):
        raise InputError(f"{chosen.name} needs a class to find. Name one as `positive`: {_listed(names)}.")
    notes += _absence_notes(dataset) if chosen.balances else []
    return dataset.replace(metric=chosen).noting(*notes)


def recorded(dataset: Dataset) -> dict[str, str]:
    """Returns what a model that is trained on the data set remembers of its metric."""
    return {} if dataset.metric is None else described(dataset.metric, dataset.class_names)


def described(metric: Metric, class_names: Sequence[str]) -> dict[str, str]:
    positive = {} if metric.positive is None else {"positive": class_names[metric.positive]}
    return {"metric": metric.name} | positive


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_SHOWN])) + (" and more" if len(names) > _SHOWN else "")


def _index(names: Sequence[str], positive: str) -> int:
    if positive not in names:
        raise InputError(f"`positive` names {positive!r}, which is no class. They are {_listed(names)}.")
    return list(names).index(positive)


def _imbalance_note(dataset: Dataset, sizes: np.ndarray, trains: bool) -> Note:
    weighted = ", and training weights the classes" if trains else ""
    return Note(
        "rare-class",
        f"One class holds {sizes.max() / sizes.sum():.0%} of the training {dataset.task}, so the metric is "
        f"balanced accuracy{weighted}. `metric='accuracy'` counts every {dataset.task[:-1]} alike.",
    )


def _absence_notes(dataset: Dataset) -> list[Note]:
    test = dataset.split.test
    absent = np.flatnonzero(class_sizes(dataset.classes[test], dataset.num_classes) == 0)
    if not (len(test) and len(absent)):
        return []
    shown = _listed([dataset.class_names[number] for number in absent])
    text = f"no test {dataset.task[:-1]} has these classes, so the figures say nothing of them: {shown}."
    return [Note.warning("class-not-tested", text)]
