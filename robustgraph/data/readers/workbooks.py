"""Excel workbooks."""

import dataclasses
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from robustgraph.data.readers import guards
from robustgraph.data.readers.cells import TEXT
from robustgraph.data.readers.grid import HEAD_ROWS, Headers, Row, Top, find_header
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.errors import InputError
from robustgraph.notes import Note

_SHEET_ROWS = 1 << 20
# One cell far to the right costs a whole column of empty ones, whatever the size of the file.
_SHEET_CELLS = 50_000_000


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    # A sheet shows the id 007 as the number 7 in the format 000.
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value).strip()


def _rows(path: Path, sheet: Any) -> Iterator[Row]:
    """Yields each row without the empty cells that end it."""
    # Some programs record a wrong size, which would cut the table short.
    sheet.reset_dimensions()
    seen, width = 0, 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [_text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        seen, width = seen + len(cells), max(width, len(row))
        guards.check_limit(path, max(seen, number * width * bool(row)), _SHEET_CELLS, "cells in a sheet")
        guards.check_limit(path, number, _SHEET_ROWS, "rows in a sheet")
        yield row


def _choose_sheet(path: Path, sheets: list[Any], headers: Headers) -> Any:
    """Returns the first sheet with a known header, so that one workbook can hold both edges and nodes."""
    heads = {sheet: list(itertools.islice(_rows(path, sheet), HEAD_ROWS)) for sheet in sheets}
    for names, sheet in itertools.product(headers, sheets):
        if find_header(heads[sheet], [names]) is not None:
            return sheet
    used = [sheet for sheet in sheets if any(heads[sheet])] or sheets[:1]
    if len(used) > 1:
        raise InputError(
            f"{path} has the sheets {listed([sheet.title for sheet in used])}, and none has the columns "
            f"{listed(sorted(headers[0]))}. Give the right one that header."
        )
    return used[0]


def read_workbook(path: Path, headers: Headers) -> Table:
    """Reads the values that the workbook last showed. No formula or macro is run."""
    import openpyxl  # It parses through defusedxml, which refuses XML entities.

    with guards.reading(path, "an xlsx workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles and extensions.
        guards.check_archive(path, guards.MAX_XML_BYTES)
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets
        sheet = _choose_sheet(path, sheets, headers)
        rows = list(_rows(path, sheet))
    top = Top.find(str(path), rows[:HEAD_ROWS], headers)
    numbers = np.array([index + 1 for index in range(top.index, len(rows)) if rows[index]])
    body = itertools.zip_longest(*filter(None, rows[top.index :]), fillvalue="")
    table = top.table([pa.array(cells, TEXT) for cells in body], numbers, None, {})
    chosen = Note("sheet-taken", f"Read the sheet {quoted(sheet.title)} of {table.name}.")
    return dataclasses.replace(table, notes=(chosen, *table.notes)) if len(sheets) > 1 else table
