"""Excel workbooks."""

import dataclasses
import functools
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robustgraph.data.readers import guards
from robustgraph.data.readers.grid import HEAD_ROWS, Headers, Row, find_header, table_from_rows
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.data.readers.xml_checks import check_prolog
from robustgraph.errors import InputError

_SHEET_ROWS = 1 << 20
# One cell far to the right costs a whole row of empty ones, whatever the size of the file.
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
    # Some programs record a wrong size, which would cut the table short.
    sheet.reset_dimensions()
    cells = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells += len(row)
        guards.check_limit(path, cells, _SHEET_CELLS, "cells in a sheet")
        guards.check_limit(path, number, _SHEET_ROWS, "rows in a sheet")
        yield [_text(cell) for cell in row]


def _choose_sheet(path: Path, sheets: list[Any], headers: Headers) -> Any:
    """Returns the first sheet with a known header, so that one workbook can hold both edges and nodes."""
    heads = {sheet: list(itertools.islice(_rows(path, sheet), HEAD_ROWS)) for sheet in sheets}
    for names, sheet in itertools.product(headers, sheets):
        if find_header(heads[sheet], [names]) is not None:
            return sheet
    used = [sheet for sheet in sheets if any(map(any, heads[sheet]))] or sheets[:1]
    if len(used) > 1:
        raise InputError(
            f"{path} has the sheets {listed([sheet.title for sheet in used])}, and none has the columns "
            f"{listed(sorted(headers[0]))}. Give the right one that header."
        )
    return used[0]


def read_workbook(path: Path, headers: Headers) -> Table:
    """Reads the values that the workbook last showed. No formula or macro is run."""
    import openpyxl

    with guards.reading(path, "an xlsx workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles and extensions.
        guards.check_archive(path, guards.MAX_XML_BYTES)
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name.endswith((".xml", ".rels")):
                    with archive.open(name) as member:
                        check_prolog(path, iter(functools.partial(member.read, 4096), b""))
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets
        sheet = _choose_sheet(path, sheets, headers)
        table = table_from_rows(str(path), _rows(path, sheet), headers, None)
    chosen = (f"Read the sheet {quoted(sheet.title)} of {path}.",) if len(sheets) > 1 else ()
    return dataclasses.replace(table, notes=(*chosen, *table.notes))
