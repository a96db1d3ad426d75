"""A digest of a data set's content, which stays the same from one release to the next."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from robustgraph.data.dataset import Dataset
from robustgraph.fingerprints import sha256

_ROWS_AT_ONCE = 4096
"""Spares a copy of all the features. It is part of the definition."""


def data_digest(dataset: Dataset) -> str:
    """Changes with the edges, the labels, the split and the features in the user's units, and nothing else.

    Results store it, and a baseline is matched by it, so its definition must never change.
    """
    whole = (dataset.pairs, dataset.classes, *dataset.split, dataset.graph_index)
    parts = [
        *(None if part is None else np.asarray(part, "<i8") for part in whole),
        [dataset.directed, *dataset.class_names],
        None if dataset.weights is None else np.asarray(dataset.weights, "<f4"),
    ]
    features = (part for column in dataset.raw_features.values() for part in _column(column))
    chained = itertools.chain(parts, features, _edge_features(dataset))
    return sha256(*(sha256(_buffer(part)).encode() for part in chained))[:16]


def _edge_features(dataset: Dataset) -> Iterator[Any]:
    if (carried := dataset.edge_features) is not None:
        for values in carried.raw.values():
            yield from _column(values[carried.of_edge])


def _column(values: Any) -> Iterator[Any]:
    """A matrix counts by its entries, whether it is stored dense or sparse."""
    if values.dtype == object:
        yield values.tolist()
    elif values.ndim == 1:
        yield np.asarray(values, "<f4")
    else:
        for start in range(0, values.shape[0], _ROWS_AT_ONCE):
            matrix = scipy.sparse.csr_array(values[start : start + _ROWS_AT_ONCE], copy=True)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
            yield from (np.asarray(matrix.indptr, "<i8"), np.asarray(matrix.indices, "<i8"))
            yield np.asarray(matrix.data, "<f4")


def _buffer(part: Any) -> Any:
    return np.ascontiguousarray(part).ravel() if isinstance(part, np.ndarray) else json.dumps(part).encode()
