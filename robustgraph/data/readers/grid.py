"""From rows of text to a table: finds the header, and skips titles, comments and empty rows."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from robustgraph.data.readers import guards
from robustgraph.data.readers.cells import TEXT, Cells, compute, first, is_filled, name_key, to_numpy
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import counted
from robustgraph.errors import InputError

Row = list[str]
Headers = Sequence[frozenset[str]]
"""The sets of column names by which a header is recognised, the surest first."""

HEAD_ROWS = 100
_BATCH_CELLS = 20_000


def find_header(head: Sequence[Row], headers: Headers) -> int | None:
    keys = [set(map(name_key, row)) for row in head]
    return next((index for names in headers for index, row in enumerate(keys) if names <= row), None)


def _first_wide_row(origin: str, head: Sequence[Row]) -> int:
    """Returns the first row with more than a title or a comment in it, or else the first with anything."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    if not any(filled):
        raise InputError(f"{origin} is empty: there is no table in its first {HEAD_ROWS} rows.")
    wide = (index for index, row in enumerate(head) if filled[index] > 1 and not row[0].startswith("# "))
    return next(wide, next(index for index, count in enumerate(filled) if count))


def _rectangle(origin: str, rows: list[Row], number: int, width: int, pad: bool) -> tuple[Cells, np.ndarray]:
    """Returns the cells of the rows that hold data, `width` a row, and those rows' numbers."""
    lists = pa.array(rows, pa.large_list(TEXT))
    cells, offsets = pa.concat_arrays([lists.flatten(), pa.array([""], TEXT)]), to_numpy(lists.offsets)
    starts, lengths = offsets[:-1], np.diff(offsets)
    filled = np.append(-1, np.flatnonzero(is_filled(compute.utf8_trim_whitespace(cells))))
    extents = np.maximum(filled[np.searchsorted(filled, offsets[1:]) - 1] + 1 - starts, 0)

    # An id may begin with #, so a comment is a row that also has the wrong shape for data.
    leading = cells.take(starts)
    comment = to_numpy(compute.starts_with(leading, "#")) & (lengths == 1) & (width > 1)
    comment |= to_numpy(compute.starts_with(leading, "# ")) & (lengths != width)
    kept = (extents > 0) & ~comment

    if (row := first(kept & ((extents > width) | ((lengths < width) & (not pad))))) is not None:
        hint = "Is it cut short?" if lengths[row] < width else "Does a value hold a separator without quotes?"
        found = counted(int(lengths[row]), "cell")
        raise InputError(f"{origin} row {number + row} has {found}, but the first row has {width}. {hint}")
    columns = np.arange(width)
    places = np.where(columns < lengths[kept, None], starts[kept, None] + columns, len(cells) - 1)
    return cells.take(places.ravel()), number + np.flatnonzero(kept).astype(np.int32)


def table_from_rows(origin: str, rows: Iterator[Row], headers: Headers, separator: str | None) -> Table:
    """Reads `rows` a batch at a time, so that few cells are Python objects at once.

    A sheet has no `separator`, and omits the empty cells that end a row. In text, a short row is an error.
    """
    head = list(itertools.islice(rows, HEAD_ROWS))
    found = find_header(head, headers)
    top = _first_wide_row(origin, head) if found is None else found
    names = [cell.strip() for cell in head[top]]
    while not names[-1]:
        names.pop()
    width, number = len(names), top + 2

    rows = itertools.chain(head[top + 1 :], rows)
    parts, numbers = [pa.array([], TEXT)], [np.zeros(0, np.int32)]
    while batch := list(itertools.islice(rows, max(_BATCH_CELLS // max(width, len(head[top])), 1))):
        part, kept = _rectangle(origin, batch, number, width, pad=separator is None)
        parts.append(part)
        numbers.append(kept)
        number += len(batch)
        guards.check_limit(origin, (number - top - 2) * width, guards.MAX_CELLS, "cells")
    cells = pa.concat_arrays(parts)
    del parts
    columns = tuple(cells.take(np.arange(column, len(cells), width)) for column in range(width))

    titles = sum(any(map(str.strip, row)) and not row[0].startswith("#") for row in head[:top])
    notes = (f"Skipped {counted(titles, 'row')} above the table in {origin}.",) if titles else ()
    guessed = top + 1 if found is None else None
    return Table(origin, tuple(names), columns, np.concatenate(numbers), guessed, separator, notes)
