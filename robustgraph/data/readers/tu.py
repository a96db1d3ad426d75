"""Reads a collection of graphs from a folder in the format of TUDataset (Morris et al., 2020)."""

import dataclasses
from pathlib import Path

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers.cells import TEXT, Cells, as_text, compute, first, matches
from robustgraph.data.readers.choices import Choices, Listed
from robustgraph.data.readers.delimited import read_delimited
from robustgraph.data.readers.edge_tables import weighed
from robustgraph.data.readers.features import Features, encode_features, fit_features
from robustgraph.data.readers.labels import read_labels
from robustgraph.data.readers.members import Members, collection, or_constant, with_constant
from robustgraph.data.readers.numbers import NUMBER_LIKE, read_numbers
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import listed
from robustgraph.errors import InputError, counted
from robustgraph.notes import Note


@dataclasses.dataclass
class _Folder:
    """The files NAME_PART.txt, in any letter case."""

    path: Path
    encoding: str

    def __post_init__(self) -> None:
        try:
            self.files = {file.name.lower(): file for file in self.path.iterdir()}
        except OSError as error:
            raise InputError(
                f"Cannot read the folder {self.path}: {error.strerror}. An archive must be unpacked first."
            ) from error
        names = [file.name[:-6] for name, file in self.files.items() if name.endswith("_a.txt")]
        names = sorted(name for name in names if not name.startswith("."))
        if len(names) != 1:
            found = listed(names) if names else "none"
            raise InputError(f"{self.path} must hold one NAME_A.txt, the list of edges, but has {found}.")
        self.name = names[0]

    def has(self, part: str) -> bool:
        return f"{self.name}_{part}.txt".lower() in self.files

    def table(self, part: str, width: int | None = None, rows: tuple[int, str] | None = None) -> Table:
        """TU files have no headers, but a first row of words counts as one. `rows` is what it must list."""
        if not self.has(part):
            raise InputError(f"{self.path} lacks {self.name}_{part}.txt.")
        path = self.files[f"{self.name}_{part}.txt".lower()]
        table = read_delimited(path, (), self.encoding, spaces=width != 1)
        numeric = matches(pa.array(table.names, TEXT), NUMBER_LIKE + "|nan|[+-]?inf").any()
        if numeric or (rows and len(table) != rows[0]):
            table = table.with_header_as_data([f"column {n + 1}" for n in range(len(table.names))])
        if width and len(table.names) != width:
            raise table.error(0, f"has {counted(len(table.names), 'value')}, but should have {width}.")
        if rows and len(table) != rows[0]:
            raise InputError(
                f"{table.origin} has {counted(len(table), 'row')}, but there are {counted(*rows)}. "
                "It needs one row for each, and an empty row does not count."
            )
        return table


def _indices(table: Table, column: int, most: int, what: str) -> np.ndarray:
    values = read_numbers(table, column, required=True)
    assert values is not None
    if (row := first((values < 1) | (values > most) | (values % 1 != 0))) is not None:
        raise table.error(row, f"names {what} {values[row]:.15g}. They are numbered from 1 to {most:,}.")
    return values.astype(np.int64) - 1


def _columns(folder: _Folder, item: str, count: int) -> tuple[dict[str, Cells], dict[str, Cells]]:
    """Returns the labels of the nodes or of the edges, which are categories, and their numeric attributes."""
    labels, attributes = {}, {}
    if folder.has(f"{item}_labels"):
        table = folder.table(f"{item}_labels", rows=(count, item))
        labels = {f"{item} label {at + 1}": table.text(at) for at in range(len(table.names))}
    if folder.has(f"{item}_attributes"):
        table = folder.table(f"{item}_attributes", rows=(count, item))
        for at in range(len(table.names)):
            attributes[f"{item} attribute {at + 1}"] = pa.array(read_numbers(table, at, required=True))
    return labels, attributes


def _features(folder: _Folder, count: int, columns: tuple[Column, ...] | None) -> Features:
    labels, attributes = _columns(folder, "node", count)
    prefix, space = pa.scalar("type", TEXT), pa.scalar(" ", TEXT)
    found = {name: compute.binary_join_element_wise(prefix, text, space) for name, text in labels.items()}
    found |= attributes
    ids = as_text(pa.array(np.arange(count) + 1))
    nodes = Table(str(folder.path), tuple(found), tuple(found.values()), np.arange(count) + 1)
    if columns is not None:
        nodes = with_constant(nodes, columns)
        return encode_features(nodes, range(len(nodes.names)), ids, columns)
    return or_constant(fit_features(nodes, range(len(found)), ids) if found else None, count)


def _edges(folder: _Folder, ends: Table, pairs: np.ndarray, choices: Choices) -> ListedEdges:
    """The edges' labels and attributes are their features, unless the user names others or none."""
    asked = choices.edge_features is not None or bool(choices.edge_columns)
    wanted = bool(choices.weight or choices.edge_columns or Listed.of(choices.edge_features).names)

    def read(choices: Choices) -> ListedEdges:
        labels, attributes = _columns(folder, "edge", len(pairs)) if wanted or not asked else ({}, {})
        found = labels | attributes
        table = Table(ends.origin, tuple(found), tuple(found.values()), ends.rows)
        if not asked:
            weight = table.chosen(choices.weight, "weight") if choices.weight else None
            names = [name for at, name in enumerate(found) if at != weight]
            choices = dataclasses.replace(choices, edge_features=names)
        return weighed(table, pairs, (), choices, labels)._replace(features_optional=not asked)

    try:
        return read(choices)
    except InputError as error:
        if wanted:
            raise
        cause = str(error).replace(str(folder.path), folder.path.name)
        return ListedEdges(pairs, notes=(Note("columns-ignored", f"Ignored the edges' features. {cause}"),))


def from_folder(
    folder: Path, encoding: str, choices: Choices, columns: tuple[Column, ...] | None, training: bool
) -> Dataset:
    """Nodes and graphs keep their numbers, from 1, as ids. Edges have no direction unless that is asked."""
    source, choices = _Folder(folder, encoding), dataclasses.replace(choices, directed=bool(choices.directed))
    indicator = source.table("graph_indicator", width=1)
    graph_of = _indices(indicator, 0, num_nodes := len(indicator), "graph")
    if (empty := first((sizes := np.bincount(graph_of, minlength=1)) == 0)) is not None:
        raise InputError(f"{indicator.origin} gives graph {empty + 1} no node.")

    edges = source.table("A", width=2)
    pairs = np.column_stack([_indices(edges, end, num_nodes, "node") for end in range(2)])
    if (row := first(np.ptp(ends := graph_of[pairs] + 1, axis=1) != 0)) is not None:
        raise edges.error(row, f"joins the graphs {ends[row, 0]} and {ends[row, 1]}. An edge stays in one.")

    parts = {"label": "graph_labels", "split": "graph_split"}
    needed = [name for name in parts if source.has(parts[name]) or (name == "label" and training)]
    tables = [source.table(parts[name], 1, (len(sizes), "graph")) for name in needed]
    numbers = np.arange(len(sizes)) + 1
    graphs = Table(
        tables[-1].origin if tables else str(folder),
        tuple(needed),
        tuple(table.text(0) for table in tables),
        tables[-1].rows if tables else numbers,
    )
    labelling = read_labels(graphs, as_text(pa.array(numbers)), choices, training, "graph")
    ids = (np.arange(num_nodes) + 1).astype(str)
    members = Members(graph_of, ids, _features(source, num_nodes, columns), {})
    found = _edges(source, edges, pairs, choices)
    return collection(source.name, numbers.astype(str), labelling, members, found, choices)
