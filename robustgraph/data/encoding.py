"""Turns features in the user's units into the matrix that models read: scaled numbers and one-hot text."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from robustgraph.data.digests import IdDigests, composed
from robustgraph.errors import InputError, counted
from robustgraph.notes import Note

RawFeatures = Mapping[str, Any]
"""Each column by name, in the file's order, with one row a node. A numeric column is a float array of one
axis, a text column an array of `str` objects in which "" is missing, and a vector a matrix, dense or CSR."""

NARROW = 0.1
"""Weight decay keeps a model from learning the large weights that numbers of a smaller span would need."""
_ROUNDING = 1e-12
"""Numbers that differ by a smaller share than this are one constant."""
_FAR = 2
"""A value is far outside a range if it misses it by this many times the range's span."""
_IDS = "id"


class Column(NamedTuple):
    """Where some columns of the feature matrix came from.

    A saved model keeps these, so that another graph's features are encoded as they were for training.
    """

    name: str
    width: int = 1
    categories: tuple[str, ...] | IdDigests | None = None
    """For a one-hot encoded column, the value behind each of its `width` features. A file has digests."""
    offset: float | tuple[float, ...] = 0.0
    scale: float | tuple[float, ...] = 1.0
    """A numeric column is stored as (value - offset) / scale. A vector may have a pair for each component."""
    bounds: tuple[float, float] | None = None
    """The least and the greatest stored value on the nodes that the scaling was fitted on, where known."""


def is_text(values: Any) -> bool:
    return values.dtype == object


def compact(matrix: Any) -> Any:
    """Returns a sparse matrix as CSR, or as a NumPy array if most of it is filled."""
    is_dense = 2 * matrix.nnz > matrix.shape[0] * matrix.shape[1]
    return matrix.toarray(order="C") if is_dense else scipy.sparse.csr_array(matrix)


def id_column(ids: Sequence[str] | np.ndarray) -> Column:
    """Returns the encoding of a graph without features, in which each node is its own category."""
    return Column(_IDS, len(ids), tuple(ids))


def goes_by_id(columns: Sequence[Column], names: Sequence[str] | RawFeatures) -> bool:
    """Says whether `columns` encode the nodes' ids, and not one of the features called `names`."""
    return [(c.name, c.categories is None) for c in columns] == [(_IDS, False)] and _IDS not in names


def fit_column(name: str, values: Any) -> Column:
    """Chooses the encoding of one column from its values."""
    if is_text(values):
        kinds = sorted({composed(kind): kind for kind in sorted(set(values) - {""})}.values())
        return Column(name, len(kinds), tuple(kinds))
    if values.ndim == 1:
        column = Column(name, 1, None, *_scaling(values))
    else:
        column = Column(name, values.shape[1], None, *_vector_scaling(values))
    return column._replace(bounds=_bounds(_scaled(values, column))) if column.width else column


def _divisor(largest: float) -> float:
    return 1.0 if largest == 0 or NARROW <= largest <= 1 else largest


def _scaling(values: np.ndarray) -> tuple[float, float]:
    """Standardises numbers that leave [-1, 1] or span little of it. Mostly zeros are only divided, to stay
    sparse, and so is a constant."""
    # Sums are rounded, so sorting keeps the row order from changing the result.
    ordered = np.sort(values).astype(np.float64)
    largest, span = float(np.abs(ordered).max()), ordered[-1] - ordered[0]
    if 2 * np.count_nonzero(values) < len(values) or span <= _ROUNDING * largest:
        return 0.0, _divisor(largest)
    if largest <= 1 and span >= NARROW:
        return 0.0, 1.0
    # The squares of very small numbers would be 0.
    return float(ordered.mean()), float(ordered.std()) or largest


def _vector_scaling(matrix: Any) -> tuple[Any, Any]:
    """Divides a vector by one number, which keeps its geometry, unless that would drown a dense component."""
    if not matrix.shape[1]:
        return 0.0, 1.0
    divisor = _divisor(float(abs(matrix).max()))
    if 2 * (matrix != 0).sum() < matrix.shape[0] * matrix.shape[1]:
        return 0.0, divisor
    dense = _dense(matrix)
    spans = np.ptp(dense, axis=0)
    if ((spans >= NARROW * divisor) | (spans <= _ROUNDING * np.abs(dense).max(axis=0))).all():
        return 0.0, divisor
    offsets, scales = zip(*map(_scaling, dense.T), strict=True)
    return offsets, scales


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def _bounds(matrix: Any) -> tuple[float, float]:
    return float(matrix.min()), float(matrix.max())


def _scaled(values: Any, column: Column) -> Any:
    matrix = values[:, None] if values.ndim == 1 else values
    if scipy.sparse.issparse(matrix) and column.offset == 0 and not isinstance(column.scale, tuple):
        return matrix / column.scale
    return (_dense(matrix) - np.asarray(column.offset)) / np.asarray(column.scale)


def _numeric(values: Any, column: Column, notes: list[Note]) -> Any:
    scaled = _scaled(values, column)
    with np.errstate(over="ignore"):
        part = scipy.sparse.csc_array(scaled.astype(np.float32))
    if not np.isfinite(part.data).all():
        raise InputError(
            f"{column.name!r} has values so far outside the model's training range that they are too large "
            "for float32 once scaled. Give the column in the units that training had."
        )
    if column.bounds is not None:
        (low, high), (least, greatest) = column.bounds, _bounds(scaled)
        if max(low - least, greatest - high) > _FAR * (high - low or 1):
            notes.append(
                Note.warning(
                    "out-of-range",
                    f"{column.name!r} has values far outside the range that the model was trained on, "
                    "so predictions for those nodes and their neighbours may be wrong. Check the column's "
                    "units.",
                )
            )
    return part


def _places(kinds: list[str], categories: tuple[str, ...] | IdDigests) -> list[int]:
    if isinstance(categories, IdDigests):
        return categories.positions(kinds).tolist()
    exact = {kind: place for place, kind in enumerate(categories)}
    respelt = {composed(kind): place for kind, place in exact.items()}
    return [exact[kind] if kind in exact else respelt.get(composed(kind), -1) for kind in kinds]


def _one_hot(text: np.ndarray, column: Column, notes: list[Note]) -> Any:
    """The notes give counts and no values, since they end up in reports that people pass on."""
    assert column.categories is not None
    kinds = list(set(text) - {""})
    places = dict(zip(kinds, _places(kinds, column.categories), strict=True))
    codes, filled = np.fromiter((places.get(cell, -1) for cell in text), np.int32, len(text)), text != ""
    if unseen := int((filled & (codes < 0)).sum()):
        values = counted(sum(place < 0 for place in places.values()), "value")
        notes.append(
            Note(
                "unseen-categories",
                f"The model has not seen {values} in {column.name!r}, so that column is all zeros for "
                f"{counted(unseen, 'node')}.",
            )
        )
    if empty := int((~filled).sum()):
        notes.append(
            Note("empty-cells", f"{column.name!r} is empty, and so all zeros, for {counted(empty, 'node')}.")
        )
    rows = np.flatnonzero(codes >= 0).astype(np.int32)
    ones = np.ones(len(rows), np.float32)
    return scipy.sparse.csc_array((ones, (rows, codes[rows])), (len(text), column.width))


def _kind(text: bool, width: int) -> str:
    return "text" if text else counted(width, "number")


def _check_columns(raw: RawFeatures, columns: Sequence[Column], origin: str) -> None:
    advice = "Give the features that training had. In Python, read the graph with columns=model.columns."
    if missing := [repr(column.name) for column in columns if column.name not in raw]:
        lacking = ", ".join(missing[:5]) + (f" and {len(missing) - 5:,} more" if len(missing) > 5 else "")
        raise InputError(f"The model was trained on other features: {origin} lacks {lacking}. {advice}")
    for column in columns:
        values = raw[column.name]
        wanted = _kind(column.categories is not None, column.width)
        if (found := _kind(is_text(values), 1 if values.ndim == 1 else values.shape[1])) != wanted:
            raise InputError(
                f"The model was trained on other features: {wanted} in {column.name!r}, where {origin} has "
                f"{found}. {advice}"
            )


def encode(
    raw: RawFeatures, ids: np.ndarray, columns: Sequence[Column], origin: str
) -> tuple[Any, list[Note]]:
    """Returns the feature matrix under `columns`, and notes on whatever they do not cover.

    `origin` is what errors call the graph.
    """
    notes: list[Note] = []
    if goes_by_id(columns, raw):
        matrix = scipy.sparse.csr_array(_one_hot(ids, columns[0], notes))
        if not matrix.nnz:
            raise InputError(
                "The model was trained without features, so it knows nodes only by their ids, and it knows "
                f"none of the ids in {origin}. Use the ids that training had, or train a model on this graph."
            )
        return matrix, notes
    _check_columns(raw, columns, origin)
    parts = [(_numeric if c.categories is None else _one_hot)(raw[c.name], c, notes) for c in columns]
    return compact(scipy.sparse.hstack(parts, format="csc")), notes


def decode(matrix: Any, columns: Sequence[Column]) -> RawFeatures:
    """Undoes `encode`, as far as float32 allows. A category that is known only by its digest is missing."""
    raw, start = {}, 0
    for column in columns:
        part = matrix if len(columns) == 1 else matrix[:, start : start + column.width]
        start += column.width
        if column.categories is not None:
            known = ("",) * column.width if isinstance(column.categories, IdDigests) else column.categories
            places = (part @ np.arange(1, column.width + 1)).astype(int)
            raw[column.name] = np.array(["", *known], object)[places]
            continue
        if (column.offset, column.scale) != (0, 1):
            part = _dense(part) * np.asarray(column.scale) + np.asarray(column.offset)
        raw[column.name] = _dense(part)[:, 0] if column.width == 1 else part
    return raw


def rows_of(raw: RawFeatures | None, nodes: np.ndarray) -> RawFeatures | None:
    return None if raw is None else {name: values[nodes] for name, values in raw.items()}
