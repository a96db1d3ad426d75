"""A data set as a model from outside reads it: numeric columns in the user's units, and sorted classes."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from robustgraph.data.dataset import UNLABELLED, Dataset
from robustgraph.data.encoding import Column
from robustgraph.errors import InputError

_NUDGE = 1e-4
_WHOLE = re.compile(r"[+-]?[0-9]+")


def _plain(columns: Sequence[Column]) -> list[Column]:
    return [Column(c.name, c.size, c.categories, fill=c.fill) for c in columns]


def _are_plain(columns: Sequence[Column]) -> bool:
    return not any(column.is_scaled or column.marked for column in columns)


def _given(dataset: Dataset) -> list[Column]:
    """Returns the columns of `x`. A table's text is left out, unless it is all that a collection has."""
    columns = _plain(dataset.columns) if dataset.has_features or dataset.task == "graphs" else []
    numeric = [column for column in columns if column.categories is None]
    return numeric if dataset.task == "nodes" or (numeric and dataset.local_ids) else columns


def unscaled(dataset: Dataset) -> Dataset:
    """Returns the data set whose `features` are the `x` of a PyTorch model or a black box.

    Those are the numeric columns in their order, as they were given, and a gap holds the value that stands
    in for it. A data set with none keeps its features, and a collection that is not from tables keeps its
    one-hot labels. The edges' features become `edge_attr`: numbers likewise, and categories one-hot.
    """
    if not _are_plain(dataset.edge_columns):
        assert dataset.edge_features is not None
        carried = dataset.edge_features.encoded_as(_plain(dataset.edge_columns))[0]
        dataset = dataset.replace(edge_features=carried)
    columns = _given(dataset)
    is_plain = len(columns) == len(dataset.columns) and _are_plain(dataset.columns)
    return dataset if is_plain or not columns else dataset.encoded_as(columns)


def edge_rows(dataset: Dataset) -> np.ndarray | None:
    """Returns the row of `edge_attr` for each kind of edge."""
    carried = dataset.edge_features
    return carried and carried.encoded_as(_plain(carried.columns))[0].rows


def check_categories(name: str, dataset: Dataset, reads_edges: bool) -> None:
    """One-hot columns follow the categories at hand. Only labels can show that they are those of training."""
    columns = [*_given(dataset), *dataset.edge_columns * reads_edges]
    texts = [column.name for column in columns if column.categories is not None]
    if texts and (dataset.classes == UNLABELLED).all():
        raise InputError(
            f"{name} would get a column for each category that {texts[0]!r} has here, and those may differ "
            f"from the ones that it was trained on. Write {texts[0]!r} as numeric columns, or add these rows "
            "to the tables with labels."
        )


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

    A cell that is as the data set has it gets the user's very number, and none that was scaled and back. An
    edited count is a whole number again.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._numeric = dataset, _given(dataset)
        self._given = unscaled(dataset).features

    def __call__(self, features: Any) -> np.ndarray:
        dataset = self._dataset
        if not self._numeric:
            return np.zeros((features.shape[0], 0), np.float32)
        if self._given is dataset.features:
            return _dense(features)
        if dataset.task == "graphs":  # whose features no attack edits
            return _dense(self._given)
        stored, count, domain = _dense(features), dataset.num_nodes, dataset.domain
        numbers, x = self._numbers(), np.zeros((len(stored), self._given.shape[1]), np.float32)
        changed = np.ones(x.shape, bool)
        x[:count], changed[:count] = (
            _dense(self._given),
            (stored[:count] != _dense(dataset.features))[:, numbers],
        )
        if len(rows := np.flatnonzero(changed.any(axis=1))):
            units = domain.to_units(domain.without_gaps(stored[rows]))
            rounded = domain.on_steps(units)
            units = np.where(domain.to_stored(rounded) == stored[rows], rounded, units)
            x[rows] = np.where(changed[rows], units[:, numbers], x[rows])
        return x

    def _numbers(self) -> np.ndarray:
        """Marks the entries of the features that `x` has."""
        numbers = np.zeros(self._dataset.features.shape[1], bool)
        for one in self._dataset.domain.placed:
            numbers[one.entries] = one.categories is None
        return numbers

    def pull_back(self, features: Any, slopes: np.ndarray) -> np.ndarray:
        """Turns a gradient in `x` into one in `features`. Each number of `x` depends on one entry alone."""
        if self._given is self._dataset.features:
            return slopes
        domain, numbers = self._dataset.domain, self._numbers()
        stored = domain.without_gaps(_dense(features).astype(np.float64))
        rise = (domain.to_units(stored + _NUDGE * numbers) - domain.to_units(stored))[:, numbers]
        pulled = np.zeros(stored.shape, np.float32)
        pulled[:, numbers] = slopes * rise / _NUDGE
        return pulled
