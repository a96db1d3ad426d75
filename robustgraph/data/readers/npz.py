"""The `.npz` layout of DeepRobust and Nettack. Its pickled members are never opened."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from robustgraph.data.dataset import Split
from robustgraph.data.readers import guards
from robustgraph.data.readers.attributes import WholeGraph
from robustgraph.data.readers.cells import TEXT, first
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.table import Table
from robustgraph.errors import InputError

_CSR_PARTS = ("data", "indices", "indptr", "shape")


def _csr(path: Path, arrays: Any, prefix: str) -> Any:
    if missing := [name for part in _CSR_PARTS if (name := f"{prefix}_{part}") not in arrays]:
        raise InputError(f"{path} lacks {', '.join(missing)}, so it is not in DeepRobust's layout.")
    data, indices, indptr, shape = (arrays[f"{prefix}_{part}"] for part in _CSR_PARTS)
    guards.check_limit(path, int(max(shape)), guards.MAX_ROWS, "nodes or features")
    matrix = scipy.sparse.csr_array((data.astype(np.float64), indices, indptr), shape=tuple(shape))
    # SciPy trusts these indices, and reads out of bounds if they are wrong.
    matrix.check_format(full_check=True)
    return matrix


def _labels(path: Path, labels: np.ndarray, choices: Choices) -> Any:
    """Returns the classes, given as names, as numbers or one-hot. A negative number means unknown."""
    if labels.ndim == 2 and labels.shape[1] > 1:
        if (np.count_nonzero(labels, axis=1) > 1).any():
            raise InputError(
                f"{path} gives a node more than one class. Several labels a node are not supported."
            )
        return pa.array(labels.argmax(axis=1), mask=~labels.any(axis=1))
    labels = labels.ravel()
    return pa.array(
        labels, mask=labels < 0 if labels.dtype.kind in "if" and not choices.unknown.vouches else None
    )


def _split(path: Path, arrays: Any, count: int) -> Any:
    parts = np.full(count, "", object)
    for part in Split._fields:
        nodes = arrays.get(f"idx_{part}", np.zeros(0, int)).ravel()
        nodes = np.flatnonzero(nodes) if nodes.dtype == bool else nodes.astype(np.int64)
        if (at := first((nodes < 0) | (nodes >= count))) is not None:
            raise InputError(
                f"{path} has node {nodes[at]} in idx_{part}, but its nodes are 0 to {count - 1}."
            )
        if (at := first(parts[nodes] != "")) is not None:
            raise InputError(f"{path} has node {nodes[at]} in both idx_{parts[nodes[at]]} and idx_{part}.")
        parts[nodes] = part
    return pa.array(parts, TEXT)


def read_npz(path: Path, choices: Choices) -> WholeGraph:
    """The nodes' ids are their indices."""
    with guards.reading(path, "an .npz file of plain arrays"):
        guards.check_archive(path, guards.MAX_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            adjacency = _csr(path, arrays, "adj")
            count = adjacency.shape[0]
            if adjacency.shape[1] != count:
                raise InputError(f"{path} has an adjacency of shape {adjacency.shape}, which is not square.")
            ids = np.arange(count).astype(str).astype(object)
            columns = {"id": pa.array(ids, TEXT), "split": _split(path, arrays, count)}
            for mask in (f"{part}_mask" for part in Split._fields):
                if mask in arrays:
                    columns[mask] = pa.array(arrays[mask].ravel())
            if "labels" in arrays:
                columns["label"] = _labels(path, arrays["labels"], choices)
            if "attr_data" in arrays:
                columns["features"] = _csr(path, arrays, "attr")
            elif "attr_matrix" in arrays:
                matrix = arrays["attr_matrix"]
                columns["features"] = matrix.astype(np.float64).reshape(len(matrix), -1)
    for name, column in columns.items():
        if (rows := len(column) if isinstance(column, pa.Array) else column.shape[0]) != count:
            raise InputError(f"{path} has {count:,} nodes but {rows:,} rows of {name!r}.")
    nodes = Table(str(path), tuple(columns), tuple(columns.values()), ids)
    entries = adjacency.tocoo()
    edges = Table(str(path), ("weight",), (pa.array(entries.data),), np.arange(entries.nnz) + 1)
    return WholeGraph(nodes, np.column_stack([entries.row, entries.col]), edges)
