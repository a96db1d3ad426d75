"""A data set as a model from outside reads it: numeric columns in the user's units, and sorted classes."""

import dataclasses
import re
from typing import Any

import numpy as np
import scipy.sparse

from robustgraph.data import encoding
from robustgraph.data.dataset import UNLABELLED, Dataset
from robustgraph.data.encoding import Column

_NUDGE = 1e-4
_WHOLE = re.compile(r"[+-]?[0-9]+")


def _numeric(dataset: Dataset) -> list[Column]:
    columns = dataset.columns if dataset.has_features else ()
    return [Column(column.name, column.width) for column in columns if column.categories is None]


def unscaled(dataset: Dataset) -> Dataset:
    """Returns the data set whose `features` are the `x` of a PyTorch model or a black box.

    Those are the numeric columns in their order, as they were given. A data set with none stays as it is.
    """
    is_plain = all((c.categories, c.offset, c.scale) == (None, 0, 1) for c in dataset.columns)
    return dataset if is_plain or not _numeric(dataset) else dataset.encoded_as(_numeric(dataset))


def with_sorted_classes(dataset: Dataset) -> Dataset:
    """Numbers the classes in the order of their names, which is numeric if all are whole numbers."""
    names, metric = dataset.class_names, dataset.metric
    ordered = tuple(sorted(names, key=int if all(map(_WHOLE.fullmatch, names)) else str))
    if ordered == names:
        return dataset
    numbers = np.array([*map(ordered.index, names), UNLABELLED])
    if metric is not None and metric.positive is not None:
        metric = dataclasses.replace(metric, positive=int(numbers[metric.positive]))
    return dataset.replace(classes=numbers[dataset.classes], class_names=ordered, metric=metric)


def _dense(matrix: Any) -> np.ndarray:
    return np.array(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix, np.float32)


class Decoder:
    """Turns the features that our own models read into `x`, even after an attack has edited or added some.

    A row that is as the data set has it gets the user's very numbers, and none that were scaled and back.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._numeric = dataset, _numeric(dataset)
        self._given = unscaled(dataset).features

    def __call__(self, features: Any) -> np.ndarray:
        dataset = self._dataset
        if not self._numeric:
            return np.zeros((features.shape[0], 0), np.float32)
        if self._given is dataset.features:
            return _dense(features)
        features, count = _dense(features), dataset.num_nodes
        raw = encoding.decode(features, dataset.columns)
        x = np.column_stack([raw[column.name] for column in self._numeric]).astype(np.float32)
        untouched = np.flatnonzero((features[:count] == _dense(dataset.features)).all(axis=1))
        x[untouched] = _dense(self._given[untouched])
        return x

    def pull_back(self, features: Any, slopes: np.ndarray) -> np.ndarray:
        """Turns a gradient in `x` into one in `features`. Each number of `x` depends on one entry alone."""
        if self._given is self._dataset.features:
            return slopes
        domain, stored = self._dataset.domain, _dense(features).astype(np.float64)
        numbers = np.zeros(stored.shape[1], bool)
        for one in domain.placed:
            numbers[one.entries] = one.categories is None
        rise = (domain.to_units(stored + _NUDGE * numbers) - domain.to_units(stored))[:, numbers]
        pulled = np.zeros(stored.shape, np.float32)
        pulled[:, numbers] = slopes * np.nan_to_num(rise / _NUDGE)
        return pulled
