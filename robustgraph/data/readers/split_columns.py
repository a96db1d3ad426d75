"""The split that a table gives: one column of words, or a column of true and false for each part."""

import functools

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import Split
from robustgraph.data.readers.cells import TEXT, compute, is_filled, matches, positions
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import quoted

_SPELLINGS = (("train", "training"), ("val", "valid", "validation"), ("test", "testing"))
_PARTS = {word: part for part, words in enumerate(_SPELLINGS) for word in words}
_TRUE, _FALSE = r"true|t|yes|1(?:[.,]0)?", r"false|f|no|0(?:[.,]0)?|"
NO_PART = -1


def _masks(table: Table) -> dict[int, int]:
    """Maps each part to its column, such as `train_mask`. `train` and `is_train` need a `test` too."""
    for pattern in ("{}_mask", "is_{}", "{}"):
        found = (table.find(*map(pattern.format, words)) for words in _SPELLINGS)
        masks = {part: column for part, column in enumerate(found) if column is not None}
        if masks and pattern == "{}_mask":
            return masks
        if {0, 2} <= masks.keys() and all(
            table.is_plain(at) and matches(table.text(at), f"{_TRUE}|{_FALSE}").all() for at in masks.values()
        ):
            return masks
    return {}


def split_columns(table: Table) -> list[int]:
    column = table.find("split")
    return [*([] if column is None else [column]), *_masks(table).values()]


def _from_words(table: Table) -> np.ndarray:
    if (column := table.find("split")) is None:
        return np.full(len(table), NO_PART)
    text = table.text(column)
    spelling = positions(compute.utf8_lower(text), pa.array(list(_PARTS), TEXT))
    table.refuse(
        is_filled(text) & (spelling < 0),
        lambda row: (
            f"has the split {quoted(text[row].as_py())}. Write train, val or test, or leave it empty."
        ),
    )
    return np.array([*_PARTS.values(), NO_PART])[spelling]


def _mask(table: Table, column: int) -> np.ndarray:
    text = table.text(column)
    table.refuse(
        ~matches(text, f"{_TRUE}|{_FALSE}"),
        lambda row: f"has {quoted(text[row].as_py())} in {table.title(column)}. Write true or false.",
    )
    return matches(text, _TRUE)


def _from_masks(table: Table) -> np.ndarray:
    masks, inside = _masks(table), np.zeros((len(Split._fields), len(table)), bool)
    for part, mask in zip(
        masks, gather(*(functools.partial(_mask, table, at) for at in masks.values())), strict=True
    ):
        inside[part] = mask
    table.refuse(inside.sum(axis=0) > 1, lambda _: "is in more than one of train, val and test.")
    if masks and 2 not in masks:
        inside[2] = ~inside.any(axis=0)
    return np.where(inside.any(axis=0), inside.argmax(axis=0), NO_PART)


def given_parts(table: Table) -> np.ndarray:
    """Returns each row's index into `Split`, or `NO_PART`. Without a test mask, all other rows are tested."""
    words, masks = gather(lambda: _from_words(table), lambda: _from_masks(table))
    if (words != NO_PART).any() and (masks != NO_PART).any():
        table.refuse(
            words != masks,
            lambda _: "has one part in 'split' and another in the masks. Drop either with `ignore_columns`.",
        )
    return np.maximum(words, masks)
