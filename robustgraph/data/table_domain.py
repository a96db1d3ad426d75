"""Goes between rows of a data set's feature matrix and the cells of the user's node table."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse

from robustgraph.data import encoding
from robustgraph.data.encoding import Column, RawFeatures
from robustgraph.data.spelling import name_key
from robustgraph.errors import InputError
from robustgraph.threats.domain import NO_FIELD, FeatureDomain
from robustgraph.threats.node_edits import with_entries

if TYPE_CHECKING:
    from robustgraph.data.dataset import Dataset


class Placed(NamedTuple):
    """A column of the user's, and the entries of the feature matrix that hold its values."""

    column: Column
    start: int
    size: int
    categories: tuple[str, ...] | None
    """For text, the value behind each entry. It is empty where no node has it."""
    is_vector: bool

    @property
    def entries(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def names(self) -> list[str]:
        """What files and flags call its cells. Component j of a vector is NAME[j]."""
        name = self.column.name
        return [f"{name}[{index}]" for index in range(self.size)] if self.is_vector else [name]


@dataclasses.dataclass(frozen=True, eq=False)
class TableDomain(FeatureDomain):
    """The domain of a data set's features. In its units a category is still one-hot.

    Attributes:
      blank: a row as the model reads it, for the entries that no column of the user's stands behind.
    """

    placed: Sequence[Placed]
    blank: np.ndarray

    @functools.cached_property
    def cell_places(self) -> dict[str, tuple[Placed, int]]:
        """For each name of a cell, its column and its first entry."""
        return {name: (one, one.start + at) for one in self.placed for at, name in enumerate(one.names)}

    def named(self, names: Sequence[str], origin: str) -> tuple[tuple[int, ...], int]:
        """Returns the entries of the columns or cells with these names, and how many cells those are."""
        known = {name: [name] for name in self.cell_places} | {
            one.column.name: one.names for one in self.placed
        }
        if not known:
            raise InputError(f"{origin} has no features, so `mutable` can name none.")
        known = {"all": list(self.cell_places)} | known
        cells: set[str] = set()
        for name in names:
            alike = (
                [name] if name in known else [other for other in known if name_key(other) == name_key(name)]
            )
            if len(alike) != 1:
                shown = [repr(one.column.name) for one in self.placed]
                raise InputError(
                    f"`mutable` names {name!r}, which is no feature of {origin}. Its features are "
                    f"{', '.join(shown[:10])}{', and more' * (len(shown) > 10)}. "
                    "Or give `mutable='all'`."
                )
            cells.update(known[alike[0]])
        places = (self.cell_places[cell] for cell in cells)
        entries = (range(at, at + 1 if one.is_vector else at + one.column.width) for one, at in places)
        return tuple(sorted(entry for own in entries for entry in own)), len(cells)

    def to_units(self, stored: np.ndarray) -> np.ndarray:
        units = stored.astype(np.float64)
        for one in self._numeric:
            part = units[:, one.start : one.start + one.column.width]
            values = encoding.decode(part, [one.column])[one.column.name]
            units[:, one.entries] = values.reshape(len(units), -1)
        return units

    def to_stored(self, units: np.ndarray) -> np.ndarray:
        stored = np.tile(self.blank, (len(units), 1))
        for one in self.placed:
            if one.categories is not None:
                stored[:, one.entries] = units[:, one.entries]
        if self._numeric and len(units):
            columns = [one.column for one in self._numeric]
            raw = {one.column.name: _numbers(one, units) for one in self._numeric}
            matrix, _ = encoding.encode(raw, np.zeros(len(units), object), columns, "the new values")
            entries = np.concatenate([one.start + np.arange(one.column.width) for one in self._numeric])
            stored[:, entries] = _dense(matrix)
        return stored

    def written(self, stored: np.ndarray) -> np.ndarray:
        """Is `to_units`, with the roundest numbers that the model still reads as `stored`."""
        units = self.to_units(stored)
        for rounder in (_digits(units, 9), _digits(units, 7), _digits(self.on_steps(units), 15)):
            units = np.where(self.to_stored(rounder) == stored, rounder, units)
        # Rounding to float32 may have taken an end of the range a little way outside it.
        low, high = self.stored_range()
        return np.where(stored == low, self.low, np.where(stored == high, self.high, units))

    def to_raw(self, stored: np.ndarray) -> RawFeatures:
        """Returns rows as the columns of `Dataset.raw_features`."""
        units = self.written(stored)
        units[np.isnan(self.to_units(stored))] = np.nan
        return {
            one.column.name: _numbers(one, units) if one.categories is None else _texts(one, stored)
            for one in self.placed
        }

    @functools.cached_property
    def _numeric(self) -> list[Placed]:
        return [one for one in self.placed if one.categories is None]


def domain_of(dataset: "Dataset") -> TableDomain:
    """Measures which features the data set's nodes have. `Dataset.domain` keeps the result."""
    features, raw = scipy.sparse.csc_array(dataset.features), dataset.raw_features
    placed, parts, start = [], [], 0
    field = np.full(dataset.features.shape[1], NO_FIELD)
    is_mark = np.zeros(len(field), bool)
    for column in dataset.columns:
        stored: Any = features[:, start : start + column.width]
        values = raw.get(column.name)
        if values is None or not column.width:
            parts.append(scipy.sparse.csc_array(stored.shape))
        elif column.categories is not None:
            holders = stored.indices[np.minimum(stored.indptr[:-1], stored.nnz - 1)] if stored.nnz else 0
            names = np.where(np.diff(stored.indptr) > 0, values[holders], "")
            placed.append(Placed(column, start, column.width, tuple(map(str, names)), False))
            parts.append(stored)
            field[placed[-1].entries] = start
        else:
            numbers: Any = scipy.sparse.csc_array(values[:, None] if values.ndim == 1 else values)
            placed.append(Placed(column, start, numbers.shape[1], None, values.ndim > 1))
            parts += [numbers, scipy.sparse.csc_array((len(dataset.ids), column.width - numbers.shape[1]))]
            field[placed[-1].entries] = start + np.arange(numbers.shape[1])
            is_mark[start + column.size : start + column.width] = True
        start += column.width
    blank = _dense(features.min(axis=0)).ravel().astype(np.float32)
    units = scipy.sparse.hstack(parts, format="csc", dtype=np.float64)
    return TableDomain.measure(units, field, is_mark, placed=placed, blank=blank)


def rows_of(matrix: Any, nodes: np.ndarray) -> np.ndarray:
    """Returns a dense copy of some rows."""
    return np.array(_dense(matrix[nodes]))


def with_rows(values: Any, nodes: np.ndarray, rows: np.ndarray, changed: np.ndarray) -> Any:
    """Returns a matrix or a column in which the `changed` cells of `nodes` are those of `rows`."""
    places, columns = np.nonzero(changed.reshape(len(nodes), -1))
    matrix = values[:, None] if values.ndim == 1 else values
    edited = with_entries(matrix, nodes[places], columns, rows[changed])
    return edited[:, 0] if values.ndim == 1 else edited


def stacked(values: Any, rows: np.ndarray) -> Any:
    """Returns a matrix or a column with more rows."""
    if scipy.sparse.issparse(values):
        return scipy.sparse.vstack([values, scipy.sparse.csr_array(rows)], format="csr")
    return np.concatenate([values, rows])


def _numbers(one: Placed, units: np.ndarray) -> np.ndarray:
    return units[:, one.entries] if one.is_vector else units[:, one.start]


def _texts(one: Placed, stored: np.ndarray) -> np.ndarray:
    places = (stored[:, one.entries] @ np.arange(1, one.size + 1)).astype(int)
    return np.array(["", *(one.categories or ())], object)[places]


def _digits(values: np.ndarray, count: int) -> np.ndarray:
    """Rounds to significant digits through text, since only that gives the number that prints so short."""
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.{count}g}") for value in distinct.tolist()])[places].reshape(
        values.shape
    )


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if scipy.sparse.issparse(matrix) else np.asarray(matrix)
