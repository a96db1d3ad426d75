"""Reads a collection of graphs from a folder in the format of TUDataset (Morris et al., 2020)."""

import dataclasses
from pathlib import Path

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.encoding import rows_of
from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers.cells import TEXT, as_text, compute, first, matches
from robustgraph.data.readers.choices import Choices, Names
from robustgraph.data.readers.delimited import read_delimited
from robustgraph.data.readers.features import Features, encode_features, fit_features
from robustgraph.data.readers.labels import read_labels
from robustgraph.data.readers.numbers import NUMBER_LIKE, read_numbers
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import listed
from robustgraph.errors import InputError, counted
from robustgraph.files import PathLike
from robustgraph.notes import Note

_CONSTANT = Column("constant")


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


def _features(folder: _Folder, count: int, columns: tuple[Column, ...] | None) -> Features:
    """Node labels are categories and attributes are numbers."""
    found = {}
    if folder.has("node_labels"):
        table = folder.table("node_labels", rows=(count, "node"))
        for index in range(len(table.names)):
            words = pa.scalar("type", TEXT), table.text(index), pa.scalar(" ", TEXT)
            found[f"node label {index + 1}"] = compute.binary_join_element_wise(*words)
    if folder.has("node_attributes"):
        table = folder.table("node_attributes", rows=(count, "node"))
        for index in range(len(table.names)):
            found[f"node attribute {index + 1}"] = pa.array(read_numbers(table, index, required=True))
    ids, named = as_text(pa.array(np.arange(count) + 1)), found | {_CONSTANT.name: pa.array(np.ones(count))}
    nodes = Table(str(folder.path), tuple(named), tuple(named.values()), np.arange(count) + 1)
    if columns is not None:
        return encode_features(nodes, range(len(found) + (_CONSTANT in columns)), ids, columns)
    if found and (features := fit_features(nodes, range(len(found)), ids)).has_features:
        return features
    # Degrees would carry the edges past the noise that certificates rely on.
    note = Note("no-features", "The nodes have no features, so each gets a constant one.")
    return Features(np.ones((count, 1), np.float32), (_CONSTANT,), False, (note,))


def read_collection(
    folder: PathLike,
    *,
    encoding: str = "utf-8",
    split_seed: int = 0,
    columns: tuple[Column, ...] | None = None,
    labelled: bool = True,
    unknown_label: Names = None,
    keep_label_case: bool = False,
) -> Dataset:
    """Reads graphs to classify whole, by the rules in docs/graph-classification.md.

    Nodes and graphs keep their numbers, from 1, as ids. The keywords are those of `read_dataset`.
    """
    source, training = _Folder(Path(folder), encoding), labelled and columns is None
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
    choices = Choices(unknown_label=unknown_label, keep_label_case=keep_label_case, split_seed=split_seed)
    labelling = read_labels(graphs, as_text(pa.array(numbers)), choices, training, "graph")

    features, order = _features(source, num_nodes, columns), np.argsort(graph_of, kind="stable")
    dataset = Dataset(
        name=source.name,
        features=features.matrix[order],
        pairs=np.argsort(order)[pairs],
        classes=labelling.classes,
        split=labelling.split,
        class_names=labelling.class_names,
        node_ids=(order + 1).astype(str),
        columns=features.columns,
        has_features=features.has_features,
        raw=rows_of(features.raw, order),
        graph_index=graph_of[order],
        graph_ids=numbers.astype(str),
        split_drawn=labelling.split_drawn,
    )
    _, notes = Choices(directed=False).settle(dataset.name, ListedEdges(pairs))
    if source.has("edge_labels") or source.has("edge_attributes"):
        ignored = "Edge labels and attributes were ignored: every edge counts as 1."
        notes.append(Note("weights-ignored", ignored))
    return dataset.noting(*notes, *labelling.notes, *features.notes)
