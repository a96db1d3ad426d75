"""Columns of cells as Arrow arrays, which hold millions of ids without a Python object for each."""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from robustgraph.data.spelling import name_key as name_key

# Arrow generates its compute functions at import, out of a type checker's sight.
compute: Any = pyarrow.compute
Cells = Any
"""A one-dimensional Arrow array."""

TEXT = pa.large_string()


def as_text(cells: Cells) -> Cells:
    """Returns text, empty where a value is missing. Whole numbers get no point: 7.0 is the id `7`."""
    if pa.types.is_floating(cells.type):
        values = to_numpy(cells).astype(np.float64)
        whole = (values == np.round(values)) & (np.abs(values) < 2**63)
        integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(TEXT)
        cells = compute.if_else(whole, integers, pa.array(values, from_pandas=True).cast(TEXT))
    return cells.cast(TEXT).fill_null("")


def to_numpy(cells: Cells) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def is_filled(text: Cells) -> np.ndarray:
    return to_numpy(compute.binary_length(text)) > 0


def matches(text: Cells, pattern: str) -> np.ndarray:
    """Says for each cell whether all of it matches `pattern`, in any case."""
    return to_numpy(compute.match_substring_regex(text, f"(?i)^(?:{pattern})$"))


def positions(text: Cells, among: Cells) -> np.ndarray:
    """Returns the first place of each cell in `among`, or -1."""
    return to_numpy(compute.index_in(text, value_set=among).fill_null(-1))


def composed(text: str) -> str:
    """Returns one spelling for accents, which macOS often stores as a letter and a separate mark."""
    return unicodedata.normalize("NFC", text)


def look_up(text: Cells, among: Cells) -> np.ndarray:
    """Like `positions`, but a cell with no exact match may match one whose accents are stored differently."""
    found = positions(text, among)
    if (missing := found < 0).any() and is_filled(rest := text.filter(missing)).any():
        names = compute.unique(rest)
        wanted, known = (pa.array(map(composed, cells.to_pylist()), TEXT) for cells in (names, among))
        found = found.copy()
        found[missing] = positions(wanted, known)[positions(rest, names)]
    return found


def distinct(text: Cells) -> Cells:
    """Returns the values that occur, sorted, without the empty one."""
    values = compute.unique(text)
    return values.filter(is_filled(values)).sort()


def categories(text: Cells) -> Cells:
    """Like `distinct`, with one spelling for values that differ only in how their accents are stored."""
    return pa.array(sorted({composed(name): name for name in distinct(text).to_pylist()}.values()), TEXT)


def sorted_order(text: Cells) -> np.ndarray:
    return to_numpy(compute.sort_indices(text)).astype(np.int64)


def first(mask: np.ndarray) -> int | None:
    """Returns the index of the first True, if there is one."""
    return int(mask.argmax()) if mask.any() else None
