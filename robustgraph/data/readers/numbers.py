"""Tells a column of numbers from one of words, and reads numbers as people write them."""

import contextlib

import numpy as np
import pyarrow as pa

from robustgraph.data.readers.cells import Cells, compute, first, is_filled, matches, to_numpy
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import quoted

LARGEST = float(np.finfo(np.float32).max)
NUMBER_LIKE = r"[+-]?[.,]?\d[\d.,]*(?:e[+-]?\d+)?"
"""Tells a number, with either decimal mark, from a column's name."""
MISSING = r"|na|n/a|#n/a|<na>|nan|null|\\n|none|[-–—?]"
_UNIT = r"(?:[$€£¥%]|\s\pL{1,4})"
# Meant as a number, whether or not it can be read as one.
_NUMERIC = rf"[(+−-]?[$€£¥]?\s?[+−-]?[.,]?\pN[\pN.,'’\pZ]*(?:e[+-]?\d+)?[)-]?{_UNIT}?|[+-]?inf(?:inity)?"

# Dates, versions and network addresses.
_DOTTED = r"\d+(?:\.\d+){2,}"


def _pattern(point: str, group: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}'’\pZ]\d{{3}})+)"
    return rf"[+−-]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d+)?"


def _parse(text: Cells, point: str) -> np.ndarray:
    text = compute.replace_substring(text, "−", "-")
    text = compute.replace_substring_regex(text, rf"[^\deE+{point}-]", "")
    return to_numpy(compute.replace_substring(text, point, ".").cast(pa.float64()))


def _written_numbers(table: Table, name: str, text: Cells) -> np.ndarray:
    """Reads a column with one decimal mark throughout, and stops where 1,234 could mean either number."""
    with_point, with_comma = matches(text, _pattern(".", ",")), matches(text, _pattern(",", "."))
    if not with_point.all() and not with_comma.all():
        bad = ~(with_point | with_comma)

        def problem(row: int) -> str:
            found = f"{quoted(cell)} in" if (cell := text[row].as_py()) else "no value in"
            return f"has {found} the numeric column {name}. Write a plain, finite number."

        table.refuse(bad if bad.any() else ~max(with_point, with_comma, key=np.sum), problem)
    if not (with_point.all() and with_comma.all()):
        return _parse(text, "." if with_point.all() else ",")
    english, continental = _parse(text, "."), _parse(text, ",")
    if (row := first(english != continental)) is None:
        return english
    cell = text[row].as_py()
    if "," in cell and table.separator == ";":
        return continental
    if "," not in cell and not table.has_decimal_commas:
        return english
    raise table.error(
        row,
        f"has {quoted(cell)} in {name}, which could be {english[row]:g} or {continental[row]:g}. "
        "Save numbers without thousands separators, and with one decimal mark.",
    )


def _plain_numbers(table: Table, text: Cells) -> np.ndarray | None:
    """Is the fast way, for a column in which a program wrote every number."""
    with contextlib.suppress(pa.ArrowInvalid):
        values = to_numpy(text.cast(pa.float64()))
        has_points = compute.match_substring(text, ".").true_count
        if (np.abs(values) <= LARGEST).all() and not (has_points and table.has_decimal_commas):
            return values
    return None


def read_numbers(table: Table, column: int, required: bool, gaps: bool = False) -> np.ndarray | None:
    """Returns a column's finite numbers. Unless they are `required`, returns None if it is mostly words.

    With `gaps`, a cell that is empty or holds a word such as NA is NaN.
    """
    name, cells = quoted(table.names[column]), table.columns[column]
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        values = to_numpy(cells).astype(np.float64)
        missing = np.isnan(values) & gaps
        if ((np.abs(values) <= LARGEST) | missing).all() and (required or not missing.all()):
            return np.where(missing, np.nan, values)
    text = table.text(column)
    if (values := _plain_numbers(table, text)) is not None:
        return values
    truths = matches(text, "true|false")
    missing = matches(text, MISSING)
    if truths.any() and (truths | ~is_filled(text)).all():
        return matches(text, "true").astype(np.float64)
    numeric = matches(text, _NUMERIC) & ~(matches(text, _DOTTED) & ~matches(text, _pattern(",", ".")))
    if not required and 2 * numeric.sum() <= (~missing).sum():
        return None
    missing = missing & gaps
    values = _written_numbers(table, name, compute.if_else(pa.array(missing), "0", text))
    if (row := first(np.abs(values) > LARGEST)) is not None:
        raise table.error(row, f"has {quoted(text[row].as_py())} in {name}, which is too large for float32.")
    return np.where(missing, np.nan, values)
