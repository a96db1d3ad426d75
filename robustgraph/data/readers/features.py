"""Turns a node table's columns into a feature matrix, afresh or exactly as a saved model's were."""

import collections
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse

from robustgraph.data.dataset import Column
from robustgraph.data.readers.cells import (
    TEXT,
    Cells,
    categories,
    distinct,
    first,
    is_filled,
    look_up,
    name_key,
)
from robustgraph.data.readers.numbers import LARGEST, read_numbers
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import counted, listed, quoted
from robustgraph.errors import InputError

_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


class Features(NamedTuple):
    matrix: Any
    columns: tuple[Column, ...]
    has_features: bool
    notes: tuple[str, ...]


def _is_block(cells: Any) -> bool:
    return not isinstance(cells, pa.Array)


def _block(table: Table, column: int) -> Any:
    block: Any = scipy.sparse.coo_array(table.columns[column], dtype=np.float64)
    if (entry := first(~(np.abs(block.data) <= LARGEST))) is not None:
        name = quoted(table.names[column])
        raise table.error(block.row[entry], f"has {block.data[entry]} in {name}. Features must be finite.")
    return block


def _scaling(name: str, values: np.ndarray) -> Column:
    """Standardises a column that leaves [-1, 1]. One of mostly zeros is only divided, to stay sparse."""
    largest = float(np.abs(values).max())
    if largest <= 1:
        return Column(name)
    # Sums are rounded, so sorting keeps the row order from changing the result.
    ordered = np.sort(values)
    if 2 * np.count_nonzero(values) < len(values) or ordered[0] == ordered[-1]:
        return Column(name, scale=largest)
    return Column(name, offset=float(ordered.mean()), scale=float(ordered.std()))


def _numeric(values: np.ndarray, column: Column) -> Any:
    scaled = ((values - column.offset) / column.scale).astype(np.float32)
    rows = np.flatnonzero(scaled).astype(np.int32)
    return scipy.sparse.csc_array((scaled[rows], rows, np.array([0, len(rows)], np.int32)), (len(values), 1))


def _scaled_block(block: Any, column: Column) -> Any:
    shifted = block.toarray() - column.offset if column.offset else block
    return scipy.sparse.csc_array(shifted / column.scale, dtype=np.float32)


def _one_hot(text: Cells, column: Column, notes: list[str]) -> Any:
    codes, filled = look_up(text, pa.array(column.categories, TEXT)), is_filled(text)
    if (unseen := filled & (codes < 0)).any():
        values = listed(distinct(text.filter(unseen)).to_pylist(), 3)
        notes.append(
            f"The model has not seen {values} in {quoted(column.name)}, so that column is all zeros for "
            f"{counted(int(unseen.sum()), 'node')}."
        )
    if empty := int((~filled).sum()):
        notes.append(f"{quoted(column.name)} is empty, and so all zeros, for {counted(empty, 'node')}.")
    rows = np.flatnonzero(codes >= 0).astype(np.int32)
    ones = np.ones(len(rows), np.float32)
    return scipy.sparse.csc_array((ones, (rows, codes[rows])), (len(text), column.width))


def _joined(parts: Sequence[Any]) -> Any:
    matrix: Any = scipy.sparse.hstack(parts, format="csc")
    if 2 * matrix.nnz > matrix.shape[0] * matrix.shape[1]:
        return matrix.toarray(order="C")
    return scipy.sparse.csr_array(matrix)


def _identity(ids: Cells, column: Column, notes: list[str]) -> Features:
    # Degrees would be better features, but they carry the edges past the noise that certificates rely on.
    notes.append(
        "There are no features, so each node gets a one-hot one of its own. The MLP, and defences that rely "
        "on features (SFR-GNN, Jaccard, GNNGuard, SimP-GCN, STABLE), lose their point."
    )
    return Features(scipy.sparse.csr_array(_one_hot(ids, column, notes)), (column,), False, tuple(notes))


def _named(table: Table, candidates: Sequence[int]) -> dict[str, int]:
    named: dict[str, int] = {}
    for index in candidates:
        name = table.names[index]
        if not _ROW_NUMBERS.fullmatch(name) and named.setdefault(name, index) != index:
            raise InputError(f"{table.origin} has more than one column {quoted(name)}. Rename the others.")
    return named


def fit_features(table: Table, candidates: Sequence[int], ids: Cells) -> Features:
    """Chooses an encoding for each of the columns `candidates`, and applies it."""
    named = _named(table, candidates)
    columns, parts, notes = [], [], []
    told: dict[str, list[str]] = collections.defaultdict(list)
    for index in sorted(set(candidates) - set(named.values())):
        if _is_block(table.columns[index]) or is_filled(table.text(index)).any():
            told["Ignored for having no name"].append(f"column {index + 1}")
    for name, index in named.items():
        if _is_block(table.columns[index]):
            block = _block(table, index)
            column = Column(name, block.shape[1], scale=float(np.abs(block.data).max(initial=1)))
            part = _scaled_block(block, column)
        elif pa.types.is_nested(table.columns[index].type):
            told["Ignored for holding neither numbers nor text"].append(name)
            continue
        elif (values := read_numbers(table, index, required=False)) is not None:
            column = _scaling(name, values)
            part = _numeric(values, column)
        else:
            text = table.text(index)
            kinds, filled = categories(text), is_filled(text).sum()
            if not filled or len(kinds) > (0.5 if len(kinds) > 20 else 0.9) * len(text):
                told["Ignored as free text" if filled else "Ignored for being empty"].append(name)
                continue
            column = Column(name, len(kinds), tuple(kinds.to_pylist()))
            part = _one_hot(text, column, notes)
            told["One-hot encoded as categories"].append(name)
        if (column.offset, column.scale) != (0, 1):
            told["Rescaled for having values outside [-1, 1]"].append(name)
        columns.append(column)
        parts.append(part)
    notes = [*(f"{what}: {listed(names)}." for what, names in told.items()), *notes]
    if not sum(column.width for column in columns):
        return _identity(ids, Column("id", len(ids), tuple(ids.to_pylist())), notes)
    return Features(_joined(parts), tuple(columns), True, tuple(notes))


def _locate(table: Table, named: dict[str, int], columns: Sequence[Column]) -> list[int]:
    """Finds each of a model's columns by its name, or else by a spelling that only one column has."""
    blocks = [index for index in named.values() if _is_block(table.columns[index])]
    if len(columns) == len(blocks) == 1 and columns[0].categories is None and columns[0].name not in named:
        return blocks  # The name of a lone matrix depends on the format that it came in.
    spelt = collections.defaultdict(list)
    for name in named.keys() - {column.name for column in columns}:
        spelt[name_key(name)].append(named[name])
    found = [[named[c.name]] if c.name in named else spelt[name_key(c.name)] for c in columns]
    if missing := [column.name for column, places in zip(columns, found, strict=True) if len(places) != 1]:
        raise InputError(
            f"The model was trained on other features: {table.origin} lacks {listed(missing)}. Give a node "
            "table with those columns, or train a model on this graph."
        )
    return [places[0] for places in found]


def encode_features(table: Table, candidates: Sequence[int], ids: Cells, saved: Sequence[Column]) -> Features:
    """Encodes the table as a model's `saved` columns say, whatever the order of its own."""
    named = _named(table, candidates)
    if len(saved) == 1 and saved[0].name == "id" and saved[0].categories is not None:
        ignored = [f"Ignored, as the model was trained without: {listed(list(named))}."] if named else []
        return _identity(ids, saved[0], ignored)
    places, parts, notes = _locate(table, named, saved), [], []
    for column, index in zip(saved, places, strict=True):
        cells = table.columns[index]
        width = cells.shape[1] if _is_block(cells) else 1
        if column.categories is not None:
            parts.append(_one_hot(table.text(index), column, notes))
        elif width != column.width:
            raise InputError(
                f"The model was trained on other features: {column.width:,} in {quoted(column.name)}, where "
                f"{table.origin} has {width:,}."
            )
        elif _is_block(cells):
            parts.append(_scaled_block(_block(table, index), column))
        elif (values := read_numbers(table, index, required=True)) is not None:
            parts.append(_numeric(values, column))
    if unused := [table.names[index] for index in sorted(set(named.values()) - set(places))]:
        notes.append(f"Ignored, as the model was trained without: {listed(unused)}.")
    return Features(_joined(parts), tuple(saved), True, tuple(notes))
