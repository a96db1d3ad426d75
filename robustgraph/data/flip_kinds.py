"""The columns of `flips.csv` that say what each edge carries."""

from typing import Any

import numpy as np

from robustgraph.data.csv_files import unescape
from robustgraph.data.edge_features import EdgeFeatures
from robustgraph.data.encoding import is_text
from robustgraph.data.readers.cells import is_filled, name_key
from robustgraph.data.readers.numbers import read_numbers
from robustgraph.data.readers.table import Table

_TAKEN = ("source", "target", "change", "graph", "attackednode", "madefor", "method")


def _title(name: str) -> str:
    return f"edge_{name}" if name_key(name) in _TAKEN else name


def kind_columns(carried: EdgeFeatures, kinds: np.ndarray) -> dict[str, list[Any]]:
    """Returns the features of some kinds in the user's units. A missing number is an empty cell."""

    def cell(number: float) -> float | None:
        return None if np.isnan(number) else int(number) if number.is_integer() else number

    return {
        _title(name): values[kinds].tolist() if is_text(values) else [*map(cell, values[kinds].tolist())]
        for name, values in carried.raw.items()
    }


def _cells(table: Table, column: int, as_text: bool) -> list[Any]:
    text = table.text(column)
    if as_text:
        return [*map(unescape, text.to_pylist())]
    numbers, filled = np.full(len(table), np.nan), np.flatnonzero(is_filled(text))
    if len(filled):
        numbers[filled] = read_numbers(table.only(filled), column, required=True)
    return [None if np.isnan(number) else number for number in numbers.tolist()]


def read_kinds(table: Table, carried: EdgeFeatures, added: np.ndarray) -> np.ndarray:
    """Returns the first kind that has each added row's values. An empty cell matches a missing value if it
    can, and otherwise any value, so that a row without any is of kind 0."""
    found = {name: at for name in carried.raw if (at := table.find(_title(name))) is not None}
    cells = [_cells(table, at, is_text(carried.raw[name])) for name, at in found.items()]
    rows = [*zip(*cells, strict=True)] if found else [()] * len(table)

    def kind_of(row: tuple[Any, ...]) -> int:
        values = {name: np.nan if cell is None else cell for name, cell in zip(found, row, strict=True)}
        if not (matches := carried.matching(values)).any():
            filled = {name: cell for name, cell in zip(found, row, strict=True) if cell not in (None, "")}
            matches = carried.matching(filled)
        return int(matches.argmax()) if matches.any() else -1

    known = {row: kind_of(row) for row, adds in zip(rows, added, strict=True) if adds}
    kinds = np.array([known[row] if adds else 0 for row, adds in zip(rows, added, strict=True)], int)

    def unknown(row: int) -> str:
        values = ",".join(f"{name}={cell}" for name, cell in zip(found, rows[row], strict=True))
        return (
            f"adds an edge with {values}, which no edge of the graph has. Correct it, or give these values "
            "as `inserted_edge`."
        )

    table.refuse(kinds < 0, unknown)
    return kinds
