"""Turns features in the user's units into the matrix that models read: scaled numbers and one-hot text."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from robustgraph.data import scaling
from robustgraph.data.digests import IdDigests, composed
from robustgraph.errors import InputError, counted
from robustgraph.notes import Note

RawFeatures = Mapping[str, Any]
"""Each column by name, in the file's order, with one row a node. A numeric column is a float array of one
axis in which NaN is a gap, a text column an array of `str` objects in which "" is missing, and a vector a
matrix, dense or CSR."""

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
    """Whole numbers around the stored values of the nodes that the scaling was fitted on, where known."""
    optional: bool = False
    """It holds the ids of a model that reads degree statistics too, and so can do without them."""
    centre: float | tuple[float, ...] = 0.0
    knee: float | tuple[float, ...] = 0.0
    """If it is not 0, asinh((value - centre) / knee) takes the value's place, to shorten a heavy tail."""
    fill: float | None = None
    """The value that stands in for a gap, in the user's units. Without one, a gap is an error."""
    marked: bool = False
    """The last of its `width` features is 1 where the value is a gap, and otherwise 0."""

    @property
    def size(self) -> int:
        """How many of its features hold values."""
        return self.width - self.marked

    @property
    def is_scaled(self) -> bool:
        return (self.offset, self.scale, self.knee) != (0, 1, 0)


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
        marked = bool(np.isnan(values).any())
        column = Column(name, 1 + marked, fill=scaling.stand_in(values) or 0.0, marked=marked)
        column, values = column._replace(**scaling.scaling(values)._asdict()), values[~np.isnan(values)]
    else:
        column = Column(name, values.shape[1], **_vector_scaling(values))
    if not (column.width and values.shape[0]):
        return column
    least, greatest = _bounds(_scaled(values, column))
    return column._replace(bounds=(float(np.floor(least)), float(np.ceil(greatest))))


def filled_from(column: Column, values: Any) -> Column:
    """Returns the column whose gaps take the typical one of `values`, if any of those is no gap."""
    fill = None if column.fill is None else scaling.stand_in(values)
    return column if fill is None else column._replace(fill=fill)


def has_gaps(values: Any) -> bool:
    return values.ndim == 1 and not is_text(values) and bool(np.isnan(values).any())


def _vector_scaling(matrix: Any) -> dict[str, Any]:
    """Divides a vector by one number, which keeps its geometry, unless that flattens a dense component."""
    if not matrix.shape[1]:
        return {}
    largest = float(abs(matrix).max())
    divided = {"scale": scaling.divisor(largest)}
    if 2 * (matrix != 0).sum() < matrix.shape[0] * matrix.shape[1]:
        return divided
    dense = _dense(matrix)
    spans, least = np.ptp(dense, axis=0), scaling.NARROW * (1 if divided["scale"] == 1 else largest)
    is_wide = (spans >= least) | (spans <= scaling.ROUNDING * np.abs(dense).max(axis=0))
    if is_wide.all() and not scaling.has_heavy_tail(dense):
        return divided
    return dict(zip(scaling.Scaling._fields, zip(*map(scaling.scaling, dense.T), strict=True), strict=True))


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def _bounds(matrix: Any) -> tuple[float, float]:
    return float(matrix.min()), float(matrix.max())


def _scaled(values: Any, column: Column) -> Any:
    matrix = values[:, None] if values.ndim == 1 else values
    if scipy.sparse.issparse(matrix) and column.offset == column.knee == 0:
        return matrix / column.scale
    matrix = _dense(matrix)
    if column.knee:
        matrix = scaling.compressed(matrix, np.asarray(column.centre), np.asarray(column.knee))
    return (matrix - np.asarray(column.offset)) / np.asarray(column.scale)


def _imputed(values: Any, column: Column, notes: list[Note], unit: str) -> Any:
    if not has_gaps(values):
        return values
    gaps = np.isnan(values)
    found = f"{column.name!r} is empty for {counted(int(gaps.sum()), unit)}"
    if column.fill is None:
        raise InputError(f"{found}, and the model has no value for a gap. Fill them in, or train it again.")
    mark = "and a mark" if column.marked else "which the model cannot tell from a real one"
    notes.append(Note("gaps", f"{found}. Each gets a typical value from training, {mark}."))
    return np.where(gaps, column.fill, values)


def _numeric(values: Any, column: Column, notes: list[Note], unit: str) -> Any:
    scaled = _scaled(_imputed(values, column, notes, unit), column)
    stored = np.column_stack([scaled, np.isnan(values)]) if column.marked else scaled
    with np.errstate(over="ignore"):
        part = scipy.sparse.csc_array(stored.astype(np.float32))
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


def has_category(column: Column, text: str) -> bool:
    return column.categories is not None and _places([text], column.categories)[0] >= 0


def _one_hot(text: np.ndarray, column: Column, notes: list[Note], unit: str) -> Any:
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
                f"{counted(unseen, unit)}.",
            )
        )
    if empty := int((~filled).sum()):
        notes.append(
            Note("empty-cells", f"{column.name!r} is empty, and so all zeros, for {counted(empty, unit)}.")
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
        wanted = _kind(column.categories is not None, column.size)
        if (found := _kind(is_text(values), 1 if values.ndim == 1 else values.shape[1])) != wanted:
            raise InputError(
                f"The model was trained on other features: {wanted} in {column.name!r}, where {origin} has "
                f"{found}. {advice}"
            )


def encode(
    raw: RawFeatures, ids: np.ndarray, columns: Sequence[Column], origin: str, unit: str = "node"
) -> tuple[Any, list[Note]]:
    """Returns the feature matrix under `columns`, and notes on whatever they do not cover.

    `origin` is what errors call the graph, and `unit` what notes call a row.
    """
    notes: list[Note] = []
    if goes_by_id(columns, raw):
        matrix = scipy.sparse.csr_array(_one_hot(ids, columns[0], [] if columns[0].optional else notes, unit))
        if columns[0].optional and (new := len(ids) - matrix.nnz):
            text = f"The model has not seen {counted(new, 'node')}, so it knows them only by their edges."
            notes.append(Note("unseen-categories", text))
        elif not matrix.nnz:
            raise InputError(
                "The model was trained without features, so it knows nodes only by their ids, and it knows "
                f"none of the ids in {origin}. Use the ids that training had, or train a model on this graph."
            )
        return matrix, notes
    _check_columns(raw, columns, origin)
    parts = [(_numeric if c.categories is None else _one_hot)(raw[c.name], c, notes, unit) for c in columns]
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
        marks, part = (_dense(part)[:, -1:], _dense(part)[:, :-1]) if column.marked else (None, part)
        if column.is_scaled:
            part = _dense(part) * np.asarray(column.scale) + np.asarray(column.offset)
        if column.knee:
            part = scaling.expanded(part, np.asarray(column.centre), np.asarray(column.knee))
        if marks is not None:
            part = np.where(marks > 0.5, np.nan, part)
        raw[column.name] = _dense(part)[:, 0] if column.size == 1 else part
    return raw


def rows_of(raw: RawFeatures | None, nodes: np.ndarray) -> RawFeatures | None:
    return None if raw is None else {name: values[nodes] for name, values in raw.items()}
