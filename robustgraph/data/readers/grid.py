"""From a grid of text, be it a text file or a sheet, to a table: finds the header, and skips empty rows."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from robustgraph.data.readers.cells import Cells, compute, is_filled, name_key
from robustgraph.data.readers.problems import Problems
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import likewise
from robustgraph.errors import InputError, counted
from robustgraph.notes import Note

Row = list[str]
Headers = Sequence[frozenset[str]]
"""The sets of column names by which a header is recognised, the surest first."""

HEAD_ROWS = 100


class UnevenRows(Problems):
    """Some rows do not fit the header. `rest` is the table without them, in which to look for more faults."""

    rest: Table


def find_header(head: Sequence[Row], headers: Headers) -> int | None:
    keys = [set(map(name_key, row)) for row in head]
    return next((index for names in headers for index, row in enumerate(keys) if names <= row), None)


@dataclasses.dataclass(frozen=True)
class Top:
    """Where a table begins: at its header or, if that is `guessed`, perhaps at its first row of data."""

    origin: str
    index: int
    guessed: bool
    titles: int

    @classmethod
    def find(cls, origin: str, head: Sequence[Row], headers: Headers) -> "Top":
        """Takes a known header, or else the first row with more than a title or a comment in it."""
        filled = [sum(bool(cell.strip()) for cell in row) for row in head]
        if not any(filled):
            raise InputError(f"{origin} is empty: there is no table in its first {HEAD_ROWS} rows.")
        index = known = find_header(head, headers)
        if index is None:
            wide = (at for at, row in enumerate(head) if filled[at] > 1 and not row[0].startswith("# "))
            index = next(wide, next(at for at, count in enumerate(filled) if count))
        titles = sum(bool(filled[at]) and not head[at][0].startswith("#") for at in range(index))
        return cls(origin, index, known is None, titles)

    def _uneven(self, lengths: dict[int, int], rest: Table) -> InputError:
        """Returns the error for the rows, by number, whose `lengths` kept them out of `rest`."""
        (number, length), *others = sorted(lengths.items())
        width = len(rest.names)
        found = f"{self.origin} row {number} has {counted(length, 'cell')}, but the first row has {width}."
        if others and self.guessed and number > max(HEAD_ROWS, rest.rows.max(initial=0)):
            return InputError(
                f"{found} A header must be within the first {HEAD_ROWS} rows. Delete those above it."
            )
        if others and not len(rest) and set(lengths.values()) == {width + 1}:
            return InputError(
                f"{found} So has every row: the header is one cell short, as when R writes row names. Name "
                "the first column too, or save the table with row.names=FALSE."
            )
        short = "Is it cut short, or no part of the table?"
        hint = short if length < width else "Does a value hold a separator without quotes?"
        message = f"{found} {hint}{likewise('row', [row for row, _ in others])}"
        # With much of a table missing, what is wrong with the rest says little.
        if len(lengths) > len(rest) / 2:
            return InputError(message)
        error = UnevenRows(message)
        error.rest = rest
        return error

    def table(
        self, columns: Sequence[Cells], numbers: np.ndarray, separator: str | None, uneven: dict[int, int]
    ) -> Table:
        """Makes the table of `columns`, which begin at the top. `uneven` has the rows that were left out."""
        names = [cells[0].as_py().strip() for cells in columns]
        width = max((at + 1 for at, name in enumerate(names) if name), default=1)
        extents = np.zeros(len(numbers), np.int32)
        for at, cells in enumerate(columns):
            extents[is_filled(compute.utf8_trim_whitespace(cells))] = at + 1
        extents[0] = 0
        uneven = uneven | dict(
            zip(numbers[extents > width].tolist(), extents[extents > width].tolist(), strict=True)
        )
        kept = (extents > 0) & (extents <= width)
        body = tuple(cells[1:] if kept[1:].all() else cells.filter(kept) for cells in columns[:width])
        guessed = self.index + 1 if self.guessed else None
        table = Table(self.origin, tuple(names[:width]), body, numbers[kept], guessed, separator)
        if uneven:
            raise self._uneven(uneven, table)
        skipped = f"Skipped {counted(self.titles, 'row')} above the table in {table.name}."
        return table.noting(Note("rows-skipped", skipped)) if self.titles else table
