"""The CSV files that we write: atomic, safe to open in a spreadsheet, and exactly readable again."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robustgraph.files import PathLike, replacing

# Apostrophes already in front are part of the match, so that no two texts share an escaped form.
# Spreadsheets may skip leading white space, and some take full-width signs as operators.
_FORMULA = re.compile(r"'*(?![+-][0-9]+(?:\.[0-9]+)?\Z)[=+\-@\s＝＋－＠]")


def escape(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet could run. A signed number such as -1 is harmless."""
    return "'" + text if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    """Undoes `escape`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _cells(values: Sequence[Any] | np.ndarray) -> list[Any]:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biu":
        return values.tolist()
    return [_cell(value) for value in values]


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return escape(value) if isinstance(value, str) else value


def write_csv(path: PathLike, columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
    """Writes columns of equal length as UTF-8. None is an empty cell, and a list is one cell of JSON.

    There is no byte-order mark, since most programs would take it for a part of the first column's name.
    """
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape, columns))
        writer.writerows(zip(*map(_cells, columns.values()), strict=True))


def read_csv(path: PathLike) -> dict[str, list[str]]:
    """Returns the columns of a file that `write_csv` wrote, as the text that they held."""
    with Path(path).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return {unescape(name): [unescape(row[index]) for row in rows] for index, name in enumerate(header)}
