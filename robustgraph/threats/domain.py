"""Which values a node's features can have, as measured on the real nodes."""

import dataclasses
from typing import Any, Self

import numpy as np
import scipy.sparse

NO_FIELD = -1
_MOST_DECIMALS = 6


@dataclasses.dataclass(frozen=True, eq=False)
class FeatureDomain:
    """The valid rows of a feature matrix. Each array has one entry for each column of that matrix.

    A field is what one edit changes: a number, or all the entries of a one-hot group. Here the user's units
    are those of the matrix. `Dataset.domain` is that of a data set.

    Attributes:
      low, high: the range on the real nodes, in the user's units.
      step: the distance between two valid values: 1 for a count, 0.01 for a price, 0 for any real number.
      field: rising numbers, or `NO_FIELD` where nobody chooses the entry, as with a node's id.
      cells: how many cells of the user's table an edit of the entry's field changes.
      most_filled: the most entries that are `optional` and not 0 in any real row.
      is_mark: the entry is 1 where the number before it is a gap, and belongs to that number's field.
    """

    low: np.ndarray
    high: np.ndarray
    step: np.ndarray
    field: np.ndarray
    one_hot: np.ndarray
    cells: np.ndarray
    most_filled: int
    is_mark: np.ndarray

    @classmethod
    def measure(
        cls, units: Any, field: np.ndarray | None = None, is_mark: np.ndarray | None = None, **more: Any
    ) -> Self:
        """Reads the domain off a dense or sparse matrix in the user's units, in which NaN is a gap.

        Entries that share a `field` are a category. Neighbouring columns of 0 and 1 of which every row has
        exactly one are taken for a category that the user encoded.
        """
        matrix: Any = scipy.sparse.csc_array(units, dtype=np.float64, copy=True)
        matrix.eliminate_zeros()
        (count, width), values, filled = matrix.shape, matrix.data, np.diff(matrix.indptr)
        columns = np.repeat(np.arange(width), filled)
        low, high = (np.where(filled < count, 0, np.nan) for _ in range(2))
        np.fmin.at(low, columns, values)
        np.fmax.at(high, columns, values)
        low, high = np.nan_to_num(low), np.nan_to_num(high)

        def everywhere(holds: np.ndarray) -> np.ndarray:
            return np.bincount(columns, ~holds & ~np.isnan(values), width) == 0

        step = np.zeros(width)
        for decimals in range(_MOST_DECIMALS, -1, -1):
            rounded = np.round(values, decimals)
            step[everywhere((rounded == values) | (rounded.astype(np.float32) == values))] = 10.0**-decimals
        at_ends = everywhere((values == low[columns]) | (values == high[columns]))
        step = np.where(at_ends & ((filled == count) | (low * high == 0)), high - low, step)

        field = np.arange(width) if field is None else field.copy()
        one_hot = (field != NO_FIELD) & (np.bincount(field + 1)[field + 1] > 1)
        cells = np.ones(width, int)
        for group in _one_hot_groups(matrix, (low == 0) & (high == 1) & (step == 1) & ~one_hot):
            field[group], one_hot[group], cells[group] = field[group.start], True, 2
        is_mark = np.zeros(width, bool) if is_mark is None else is_mark
        field = np.where(is_mark, np.roll(field, 1), field)
        found = cls(low, high, step, field, one_hot, cells, 0, is_mark, **more)
        rows = np.bincount(matrix.indices, found.optional[columns], count)
        return dataclasses.replace(found, most_filled=int(rows.max()))

    @property
    def two_valued(self) -> np.ndarray:
        """Marks the entries that have no valid value between their ends."""
        return self.step == self.high - self.low

    @property
    def optional(self) -> np.ndarray:
        """Marks the numbers that start from 0, such as the count of a word."""
        return (self.low == 0) & (self.high > 0) & ~self.one_hot & (self.field != NO_FIELD)

    def to_units(self, stored: np.ndarray) -> np.ndarray:
        """Turns rows as the model reads them into the user's units."""
        return stored.astype(np.float64)

    def to_stored(self, units: np.ndarray) -> np.ndarray:
        """Undoes `to_units`."""
        return units.astype(np.float32)

    def without_gaps(self, stored: np.ndarray) -> np.ndarray:
        """Returns the rows in which each gap is filled in with the number that stood in for it."""
        return np.where(self.is_mark, 0, stored).astype(stored.dtype)

    def stand_ins(self) -> np.ndarray:
        """Returns a row as the model reads it, in which every number that has a mark is a gap."""
        return self.to_stored(np.where(np.roll(self.is_mark, -1), np.nan, self.low)[None])

    def stored_range(self) -> np.ndarray:
        """Returns `low` and `high` as the model reads them."""
        return self.to_stored(np.stack([self.low, self.high]))

    def on_steps(self, units: np.ndarray, rounding: Any = np.round) -> np.ndarray:
        """Takes each entry to a whole number of steps from `low`, within its range."""
        steps = rounding(np.round((units - self.low) / np.where(self.step > 0, self.step, 1), 6))
        return np.clip(np.where(self.step > 0, self.low + steps * self.step, units), self.low, self.high)

    def within(self, stored: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the least and the greatest valid value within `radius` of each entry's range.

        Both are as the model reads them. A category or a yes or no has no distance, and may take any value.
        A gap lies at the number that stands in for it. It may be filled in with a value within the radius of
        that, and such a value may be left out.
        """
        units = self.to_units(self.without_gaps(stored))
        gaps = np.roll(self.is_mark & (stored > 0.5), -1, axis=1)
        exact = np.where(self.step > 0, self.on_steps(units), units)
        reach = np.where(self.two_valued, 1, radius) * (self.high - self.low)
        ends, slack = [], 4 * np.spacing(np.abs(self.stored_range()).max(axis=0))
        for sign, rounding in ((-1, np.ceil), (1, np.floor)):
            end = self.on_steps(exact + sign * reach, rounding)
            found = self.to_stored(end)
            # Rounding to float32 must not carry a value past the radius.
            beyond = (self.step == 0) | (sign * (self.on_steps(self.to_units(found)) - end) > 0)
            found = np.where(beyond & (end > self.low) & (end < self.high), found - sign * slack, found)
            ends.append(np.where((self.field == NO_FIELD) | ((end == exact) & ~gaps), stored, found))
        low, high, empty = np.minimum(ends[0], stored), np.maximum(ends[1], stored), self.stand_ins()
        may_be_empty = np.roll((low <= empty) & (empty <= high), 1, axis=1)
        return np.where(self.is_mark, 0, low), np.where(self.is_mark, may_be_empty, high)

    def snapped(self, stored: np.ndarray) -> np.ndarray:
        """Rounds rows as the model reads them to the nearest valid values."""
        return self.to_stored(self.on_steps(self.to_units(stored)))

    def widened(self) -> Self:
        """Returns GRB's domain: any number between the least and the greatest of the whole matrix."""
        numbers, (low, high) = (self.field != NO_FIELD) & ~self.one_hot & ~self.is_mark, self.stored_range()
        if not numbers.any():
            return self
        ends = np.where(numbers, [[low[numbers].min()], [high[numbers].max()]], [low, high])
        low, high = np.where(numbers, self.to_units(ends.astype(np.float32)), [self.low, self.high])
        step = np.where(numbers, 0, self.step)
        return dataclasses.replace(self, low=low, high=high, step=step, most_filled=len(step))

    def count_cells(self, nodes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns for each changed entry the cells that it accounts for. A field is counted once a node."""
        firsts = np.unique(nodes * len(self.field) + self.field[columns], return_index=True)[1]
        counts = np.zeros(len(nodes), int)
        counts[firsts] = self.cells[columns[firsts]]
        return counts


def _one_hot_groups(matrix: Any, binary: np.ndarray) -> list[slice]:
    groups, start = [], 0
    while start < len(binary):
        stop = int(np.searchsorted(matrix.indptr, matrix.indptr[start] + matrix.shape[0]))
        if start + 1 < stop <= len(binary) and binary[start:stop].all():
            entries = slice(matrix.indptr[start], matrix.indptr[stop])
            if (np.bincount(matrix.indices[entries], matrix.data[entries], matrix.shape[0]) == 1).all():
                groups.append(slice(start, stop))
                start = stop - 1
        start += 1
    return groups
