"""Reads a node table's columns as features, afresh or exactly as a saved model's were."""

import collections
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from robustgraph.data import encoding, scaling
from robustgraph.data.encoding import Column, RawFeatures
from robustgraph.data.readers.cells import Cells, first, is_filled, name_key, to_numpy
from robustgraph.data.readers.numbers import LARGEST, read_numbers
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.errors import InputError
from robustgraph.notes import Note


class Features(NamedTuple):
    matrix: Any
    columns: tuple[Column, ...]
    has_features: bool
    notes: tuple[Note, ...]
    raw: RawFeatures | None = None
    fitted: bool = False
    """The columns were chosen for this table, so their stand-ins for gaps still wait for the split."""


def _block(table: Table, column: int) -> Any:
    block: Any = scipy.sparse.coo_array(table.columns[column], dtype=np.float64)
    if (entry := first(~(np.abs(block.data) <= LARGEST))) is not None:
        name = quoted(table.names[column])
        raise table.error(block.row[entry], f"has {block.data[entry]} in {name}. Features must be finite.")
    return encoding.compact(block)


def _words(table: Table, column: int) -> np.ndarray:
    """Returns a column's text, with one Python object for each distinct value."""
    coded = table.text(column).dictionary_encode()
    return to_numpy(coded.dictionary)[to_numpy(coded.indices)]


def _values(table: Table, column: int) -> Any:
    """Returns a column as a matrix, as numbers or as words, or None if it is none of those."""
    if not table.is_plain(column):
        return _block(table, column) if table.is_block(column) else None
    numbers = read_numbers(table, column, required=False, gaps=True)
    return _words(table, column) if numbers is None else numbers


def _encoded(
    table: Table, raw: RawFeatures, ids: Cells, columns: Sequence[Column], notes: list[Note]
) -> Features:
    has_features = not encoding.goes_by_id(columns, raw)
    if not has_features:
        notes.append(
            Note(
                "no-features",
                "There are no features, so models go by the nodes' ids and degrees. The MLP, and defences "
                "that rely on features (SFR-GNN, Jaccard, GNNGuard, SimP-GCN, STABLE), lose their point.",
            )
        )
    matrix, uncovered = encoding.encode(raw, to_numpy(ids), columns, table.origin)
    return Features(matrix, tuple(columns), has_features, (*notes, *uncovered), raw)


def _named(table: Table, candidates: Sequence[int]) -> dict[str, int]:
    named: dict[str, int] = {}
    for index in candidates:
        name = table.names[index]
        if not table.is_index(index) and named.setdefault(name, index) != index:
            raise InputError(f"{table.origin} has more than one column {quoted(name)}. Rename the others.")
    return named


def fit_features(table: Table, candidates: Sequence[int], ids: Cells) -> Features:
    """Chooses an encoding for each of the columns `candidates`, and applies it."""
    readings = (functools.partial(_values, table, at) for at in candidates if not table.is_index(at))
    named, *found = gather(lambda: _named(table, candidates), *readings)
    columns, raw = [], {}
    told: dict[str, list[str]] = collections.defaultdict(list)
    for index in sorted(set(candidates) - set(named.values())):
        if table.is_block(index) or is_filled(table.text(index)).any():
            told["Ignored for having no name"].append(f"column {index + 1}")
    for name, values in zip(named, found, strict=True):
        if values is None:
            told["Ignored for holding neither numbers nor text"].append(name)
            continue
        column = encoding.fit_column(name, values)
        if column.categories is not None:
            if not column.width or column.width > (0.5 if column.width > 20 else 0.9) * len(values):
                told["Ignored as free text" if column.width else "Ignored for being empty"].append(name)
                continue
            told["One-hot encoded as categories"].append(name)
        elif np.any(column.knee):
            told["Put on a logarithmic scale for having a heavy tail"].append(name)
        elif column.is_scaled:
            is_large = (abs(values) > 1).sum() > 0
            why = "having values outside [-1, 1]" if is_large else f"spanning less than {scaling.NARROW}"
            told[f"Rescaled for {why}"].append(name)
        columns.append(column)
        raw[name] = values
    if not sum(column.width for column in columns):
        columns, raw = [encoding.id_column(ids.to_pylist())], {}
    notes = [Note("feature-encoding", f"{what}: {listed(names)}.") for what, names in told.items()]
    return _encoded(table, raw, ids, columns, notes)._replace(fitted=True)


def _locate(table: Table, named: dict[str, int], columns: Sequence[Column]) -> list[int]:
    """Finds each of a model's columns by its name, or else by a spelling that only one column has."""
    blocks = [index for index in named.values() if table.is_block(index)]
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
    wanted = () if encoding.goes_by_id(saved, named) else saved
    places, raw = _locate(table, named, wanted), {}
    for index, column in sorted(zip(places, wanted, strict=True), key=lambda pair: pair[0]):
        if table.is_block(index):
            raw[column.name] = _block(table, index)
        elif column.categories is not None:
            raw[column.name] = _words(table, index)
        else:
            raw[column.name] = read_numbers(table, index, required=True, gaps=True)
    unused = [table.names[index] for index in sorted(set(named.values()) - set(places))]
    ignored = Note("columns-ignored", f"Ignored, as the model was trained without: {listed(unused)}.")
    return _encoded(table, raw, ids, saved, [ignored] if unused else [])
