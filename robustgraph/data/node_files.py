"""Injected nodes and feature edits as CSV files, in the ids, names and units of the user's node table."""

import functools

import numpy as np
import pyarrow as pa

from robustgraph.data.csv_files import unescape, write_csv
from robustgraph.data.dataset import Dataset
from robustgraph.data.encoding import has_gaps
from robustgraph.data.node_edits import changed_cells, edited_rows, new_ids
from robustgraph.data.readers.cells import TEXT, composed, is_filled, look_up, name_key, positions, to_numpy
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.node_ids import read_nodes
from robustgraph.data.readers.node_tables import NodeTable, node_headers
from robustgraph.data.readers.numbers import read_numbers
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.table_files import TableSource, read_table
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.data.table_domain import Placed, rows_of
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.threats.node_edits import FeatureEdits, InjectedNodes

_EDIT_COLUMNS = ("node", "column", "old", "new")
_SAME = 1e-5
"""A spreadsheet may round `old`. It must still agree to this share of its column's range."""


def _cells(values: np.ndarray) -> list[str | int | float | None]:
    """Whole numbers get no point, and a gap is an empty cell."""
    if values.dtype == object:
        return values.tolist()
    numbers = (float(str(value)) for value in values)  # a float32 keeps its own few digits
    return [None if np.isnan(x) else int(x) if x.is_integer() and abs(x) < 1e15 else x for x in numbers]


def write_injected(path: PathLike, dataset: Dataset, injected: InjectedNodes | None) -> None:
    """Writes the new nodes under the header of the node table. What is no id or feature is left empty."""
    domain = dataset.domain
    rows = np.zeros((0, len(domain.field)), np.float32) if injected is None else injected.features
    raw, cells = domain.to_raw(rows), {}
    for one in domain.placed:
        values = raw[one.column.name].reshape(len(rows), len(one.names))
        cells |= {name: _cells(values[:, at]) for at, name in enumerate(one.names)}
    vectors = {one.column.name for one in domain.placed if one.is_vector}
    header = {name: [None] * len(rows) for name in dataset.header.names if name not in vectors}
    ids = [] if injected is None else new_ids(dataset, injected)
    write_csv(path, header | cells | {dataset.header.id: ids})


def write_feature_edits(path: PathLike, dataset: Dataset, edits: FeatureEdits | None) -> None:
    """Writes one row for each changed cell, by node and then in the order of the columns."""
    found: list[tuple[int, str, object, object]] = []
    if edits is not None:
        nodes, before, after = edited_rows(dataset, edits)
        raw = dataset.domain.to_raw(after)
        for one in dataset.domain.placed:
            changed, name = changed_cells(one, before, after), one.column.name
            places, at = np.nonzero(changed.reshape(len(nodes), -1))
            old, new = rows_of(dataset.raw_features[name], nodes)[changed], raw[name][changed]
            names = np.array(one.names, object)[at]
            found += zip(nodes[places].tolist(), names, _cells(old), _cells(new), strict=True)
    found.sort(key=lambda row: row[0])
    columns = {name: [row[at] for row in found] for at, name in enumerate(_EDIT_COLUMNS)}
    write_csv(path, columns | {"node": dataset.ids[np.array(columns["node"], int)]})


def _values(table: Table, column: int, one: Placed, dataset: Dataset) -> np.ndarray:
    """Reads cells of one of the data set's columns: (rows, 1) numbers, or (rows, categories) one-hot."""
    if one.categories is None:
        gaps = one.column.marked or has_gaps(dataset.raw_features[one.column.name])
        numbers = read_numbers(table, column, required=True, gaps=gaps)
        assert numbers is not None
        return numbers[:, None]
    text, known = table.text(column), pa.array(one.categories, TEXT)
    plain = pa.array(map(unescape, text.to_pylist()), TEXT)
    places = np.where((typed := look_up(text, known)) >= 0, typed, look_up(plain, known))
    table.refuse(
        (places < 0) & is_filled(text),
        lambda row: f"has {quoted(text[row].as_py())} in {quoted(one.column.name)}, which no real node has.",
    )
    return ((places[:, None] == np.arange(one.size)) & is_filled(text)[:, None]).astype(np.float64)


def _stored(dataset: Dataset, table: Table, rows: np.ndarray) -> np.ndarray:
    try:
        return dataset.domain.to_stored(rows)
    except InputError as error:
        raise InputError(f"{table.origin}: {error}") from None


def read_injected(source: TableSource, dataset: Dataset, encoding: str) -> tuple[tuple[str, ...], np.ndarray]:
    """Returns the ids of the new nodes, and their features as the model reads them."""
    domain, own = dataset.domain, Choices(id_column=dataset.header.id)
    table = read_table(source, (*node_headers(own), *node_headers(Choices())), encoding, "injected nodes")
    if not len(table):
        return (), np.zeros((0, len(domain.field)), np.float32)
    named = bool(dataset.header.id) and table.find(dataset.header.id) is not None
    nodes = NodeTable.of(table, own if named else Choices(), None, False)
    nodes.check_ids()
    nodes.check_against(np.zeros((0, 2), int))
    ids = pa.array(map(unescape, nodes.ids.to_pylist()), TEXT)
    table.refuse(
        look_up(ids, pa.array(dataset.ids, TEXT)) >= 0,
        lambda row: f"has the id {quoted(ids[row].as_py())}, which is a node of {dataset.name} already.",
    )
    exact = {unescape(name): at for at, name in enumerate(table.names)}
    found = {name: exact[name] if name in exact else table.find(name) for name in domain.cell_places}
    columns = {name: at for name, at in found.items() if at is not None}
    if missing := [name for name in found if name not in columns]:
        raise InputError(f"{table.origin} lacks {listed(missing)}. A new node needs every feature.")
    rows = np.zeros((len(table), len(domain.field)))
    steps = (
        functools.partial(_values, table, at, domain.cell_places[name][0], dataset)
        for name, at in columns.items()
    )
    for (_, start), values in zip(domain.cell_places.values(), gather(*steps), strict=True):
        rows[:, start : start + values.shape[1]] = values
    return tuple(ids.to_pylist()), _stored(dataset, table, rows)


def _cell_names(table: Table, column: int, dataset: Dataset) -> np.ndarray:
    """Finds each column by its name, or else by a spelling that only one column has."""
    known, spelt = dataset.domain.cell_places, {}
    for name in known:
        spelt[name_key(name)] = None if name_key(name) in spelt else name
    typed = to_numpy(table.filled_text(column, "column"))
    found = {text: text if text in known else spelt.get(name_key(unescape(text))) for text in set(typed)}
    names = np.array([found[text] or "" for text in typed], object)
    table.refuse(
        names == "",
        lambda row: (
            f"names the column {quoted(typed[row])}, but the features are {listed(list(known)) or 'none'}."
        ),
    )
    return names


def read_feature_edits(source: TableSource, dataset: Dataset, encoding: str) -> FeatureEdits | None:
    """Reads a table of `node`, `column`, `new` and, to check that it fits the data set, `old`."""
    table = read_table(source, (frozenset({"node", "column", "new"}),), encoding, "feature edits")
    node, column, old, new = map(table.find, _EDIT_COLUMNS)
    if node is None or column is None or new is None:
        raise InputError(
            f"{table.origin} needs the columns node, column and new: its header is {listed(table.names)}."
        )
    if not len(table):
        return None
    domain, ids = dataset.domain, pa.array(dataset.ids, TEXT)
    owners, names = gather(
        lambda: read_nodes(table, node, ids, True), lambda: _cell_names(table, column, dataset)
    )
    starts = np.array([domain.cell_places[name][1] for name in names])
    keys = pa.array(owners * len(domain.field) + starts)
    earliest = positions(keys, keys)
    table.refuse(
        earliest != np.arange(len(table)),
        lambda row: f"edits the same cell as row {table.rows[earliest[row]]}. Keep one.",
    )
    nodes, places = np.unique(owners, return_inverse=True)
    before = rows_of(dataset.features, nodes).astype(np.float32)
    rows, touched = domain.written(before), np.zeros(before.shape, bool)
    for one in domain.placed:
        if not len(own := np.flatnonzero((one.start <= starts) & (starts < one.entries.stop))):
            continue
        part = table.only(own)
        values = _values(part, new, one, dataset)
        at = places[own, None], starts[own, None] + np.arange(values.shape[1])
        if old is not None:
            _check_old(part, old, one, rows_of(dataset.raw_features[one.column.name], nodes), at, dataset)
        rows[at], touched[at] = values, True
        touched[places[own], one.entries.stop : one.start + one.column.width] = True
    after = _stored(dataset, table, rows)
    changed, columns = np.nonzero(touched & (after != before))
    return FeatureEdits(
        nodes[changed], columns, before[changed, columns], after[changed, columns], len(table)
    )


def _check_old(
    table: Table, column: int, one: Placed, raw: np.ndarray, at: tuple[np.ndarray, ...], dataset: Dataset
) -> None:
    text, places, entries = table.text(column), at[0][:, 0], at[1][:, 0]
    if one.categories is None:
        actual, domain = raw.reshape(len(raw), -1)[places, entries - one.start], dataset.domain
        slack = _SAME * (domain.high - domain.low)[entries]
        same = np.isclose(_values(table, column, one, dataset)[:, 0], actual, 1e-7, slack, equal_nan=True)
    else:
        actual = raw[places]
        spellings = zip(text.to_pylist(), actual, strict=True)
        same = np.array(
            [composed(has) in (composed(said), composed(unescape(said))) for said, has in spellings]
        )
    table.refuse(
        ~same,
        lambda row: (
            f"has the old value {quoted(text[row].as_py())}, where {dataset.name} has "
            f"{quoted(str(actual[row]))}. Was it made for another table, or applied already?"
        ),
    )
