"""Reads a collection from a table of graphs, one of nodes and one of edges, joined by the graphs' ids."""

import dataclasses
import functools
from typing import Any

import numpy as np

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers.cells import Cells, compute, is_filled, name_key, positions, to_numpy
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.edge_columns import edge_headers, find_ends
from robustgraph.data.readers.edge_tables import look_up_nodes, weighed
from robustgraph.data.readers.edge_values import feature_places
from robustgraph.data.readers.grid import Headers
from robustgraph.data.readers.labels import Labelling, label_column, read_classes, read_labels
from robustgraph.data.readers.leaks import check_edge_leaks, check_graph_numbers
from robustgraph.data.readers.members import Members, collection, or_constant, with_constant
from robustgraph.data.readers.node_ids import GRAPH_NAMES, Within, qualified
from robustgraph.data.readers.node_tables import ID_NAMES, NodeTable
from robustgraph.data.readers.numbers import read_numbers
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.split_columns import split_columns
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import joined, listed, quoted
from robustgraph.errors import InputError, counted
from robustgraph.notes import Note

_FEWEST_NAMES = 20


def headers(choices: Choices) -> tuple[Headers, Headers, Headers]:
    """Returns what marks the header of each table, so that one workbook can hold all three."""
    graph = [*map(name_key, _graph_names(choices))]
    ids = [*map(name_key, ID_NAMES if choices.id_column is None else [choices.id_column])]
    label = name_key(choices.label_column or "label")

    def each(*alternatives: Any) -> list[frozenset[str]]:
        return [frozenset({*others, name}) for others in alternatives for name in graph]

    of_graphs = [*each([label]), frozenset({"id", label}), *each([]), frozenset({"id"})]
    return of_graphs, each(*zip(ids), []), each(*edge_headers(choices), [])


def _graph_names(choices: Choices) -> tuple[str, ...]:
    return GRAPH_NAMES if choices.graph_column is None else (choices.graph_column,)


def _graph_column(table: Table, choices: Choices) -> int:
    if choices.graph_column is not None:
        return table.chosen(choices.graph_column, "graph_column")
    if (column := table.find(*GRAPH_NAMES)) is None:
        raise InputError(
            f"{table.origin} has no column 'graph': its header is {listed(table.names, 10)}. Name the column "
            "that holds each row's graph with `graph_column`."
        )
    return column


class _Graphs:
    """The table of graphs."""

    def __init__(self, table: Table, choices: Choices) -> None:
        self.table, self.choices = table, choices
        if (column := table.find(*_graph_names(choices), "id")) is None and table.names[:1] != ("",):
            raise InputError(
                f"{table.origin} has no column 'id': its header is {listed(table.names, 10)}. Name the "
                "column of the graphs' ids with `graph_column`."
            )
        self.column = column or 0
        if not len(table):
            raise InputError(f"{table.origin} lists no graphs.")
        self.ids = table.filled_text(self.column, "id")
        earliest = positions(self.ids, self.ids)
        table.refuse(
            earliest != np.arange(len(table)),
            lambda row: (
                f"repeats the id {self.named(row)} of row {table.rows[earliest[row]]}. Ids must differ."
            ),
        )

    @functools.cached_property
    def classes(self) -> np.ndarray:
        return read_classes(self.table, self.choices)[0]

    def named(self, graph: int) -> str:
        return quoted(self.ids[graph].as_py())

    def of_rows(self, table: Table, column: int) -> np.ndarray:
        """Returns the graph of each row of another table."""
        names, advice = table.filled_text(column, "graph"), "Add it there, or remove the row."
        return look_up_nodes(table, names, self.ids, self.table.origin, advice, "graph")

    def labelling(self, training: bool) -> Labelling:
        table, label = self.table, label_column(self.table, self.choices)
        found = read_labels(table, self.ids, self.choices, training, "graph")
        roles = {"ids": [self.column], "classes": [] if label is None else [label]}
        roles["split"] = [] if found.split_drawn else split_columns(table)
        taken = [f"{role} from {joined([*map(table.title, at)])}" for role, at in roles.items() if at]
        notes = [*table.notes, Note("columns-taken", f"Graphs of {table.name}: {'; '.join(taken)}.")]
        used = {self.column, label, *split_columns(table)}
        if unused := [table.title(at) for at in range(len(table.names)) if at not in used]:
            notes.append(Note("columns-ignored", f"Ignored the graphs' {joined(unused)}."))
        return found._replace(notes=(*notes, *found.notes))


class _Unlabelled(NodeTable):
    """The graphs have the classes, so a node's `label` is a feature like any other."""

    @property
    def label_at(self) -> None:
        return None


class _Nodes:
    """The table of nodes, whose ids need differ only within a graph."""

    def __init__(self, table: Table, graphs: _Graphs, saved: tuple[Column, ...] | None) -> None:
        column = _graph_column(table, graphs.choices)
        self.graphs, self.graph_of = graphs, graphs.of_rows(table, column)
        table = with_constant(table.without([column]), saved)
        self.nodes = _Unlabelled.of(table, graphs.choices, saved, training=False)
        self.title, self.ids = self.nodes.table.title(self.nodes.id_column), self.nodes.ids

    def check(self) -> None:
        table, graphs = self.nodes.table, self.graphs
        names = qualified(self.graph_of, self.ids)
        earliest = positions(names, names)

        def repeated(row: int) -> str:
            return (
                f"repeats the id {quoted(self.ids[row].as_py())} of row {table.rows[earliest[row]]} in graph "
                f"{graphs.named(self.graph_of[row])}. Ids must differ within a graph."
            )

        def empty(row: int) -> str:
            return f"lists graph {graphs.named(row)}, which has no node in {table.origin}. Remove the row."

        gather(
            lambda: table.filled_text(self.nodes.id_column, "id"),
            lambda: table.refuse((earliest != np.arange(len(names))) & is_filled(self.ids), repeated),
            lambda: graphs.table.refuse(np.bincount(self.graph_of, minlength=len(graphs.ids)) == 0, empty),
        )

    def members(self) -> Members:
        nodes, table = self.nodes, self.nodes.table
        classes, columns = self.graphs.classes[self.graph_of], nodes.candidates()
        if nodes.saved is None:
            check_graph_numbers(table, columns, self.graph_of, self.graphs.choices)
        names = [] if nodes.saved is not None else [at for at in columns if self._names_graphs(at)]
        features = nodes.features([at for at in columns if at not in names], classes)
        features = or_constant(features, len(table))
        read = [quoted(column.name) for column in features.columns if features.has_features]
        taken = f"ids from {self.title}" + f"; features from {joined(read, 10)}" * bool(read)
        notes = [*table.notes, Note("columns-taken", f"Nodes of {table.name}: {taken}.")]
        if names:
            told = f"Ignored for naming the graphs: {joined([*map(table.title, names)])}."
            notes.append(Note("feature-encoding", told))
        features = features._replace(notes=(*notes, *features.notes))
        return Members(self.graph_of, to_numpy(self.ids), features, nodes.set_aside(features))

    def _names_graphs(self, at: int) -> bool:
        """Whether a column holds a text of its own for most graphs, as one of SMILES does."""
        table, count = self.nodes.table, len(self.graphs.ids)
        if not table.is_plain(at):
            return False
        text = table.text(at)
        if len(compute.unique(text)) <= max(count / 2, _FEWEST_NAMES):
            return False
        is_fixed = len(compute.unique(qualified(self.graph_of, text))) <= count
        return is_fixed and read_numbers(table, at, required=False) is None

    def edges(self, table: Table) -> ListedEdges:
        choices, holder = self.graphs.choices, self.nodes.table.origin
        if not len(table):
            raise InputError(f"{table.origin} has a header but no edges.")
        column = _graph_column(table, choices)
        within = Within(self.graphs.of_rows(table, column), self.graph_of, self.graphs.ids)
        numbered = {
            argument: table.names[table.chosen(name, argument)]
            for argument in ("source_column", "target_column", "weight")
            if str(name := getattr(choices, argument)).isdecimal()
        }
        choices = dataclasses.replace(choices, **numbered)
        table, *ends = find_ends(table.without([column]), compute.unique(self.ids), choices)

        def side(at: int, what: str) -> np.ndarray:
            names = table.filled_text(at, what)
            places = within.look_up(names, self.ids)
            if (places < 0).all():
                look_up_nodes(table, names, compute.unique(self.ids), holder, "Add it or remove the row.")
            table.refuse(
                places < 0,
                lambda row: (
                    f"names node {quoted(names[row].as_py())}, which {within.holder(row)} lacks in {holder}. "
                    "Add it or remove the row. An edge stays within its graph."
                ),
            )
            return places

        pairs = np.column_stack(gather(*map(functools.partial, [side] * 2, ends, ("source", "target"))))
        found = weighed(table, pairs, tuple(ends), choices)
        if self.nodes.saved is None:
            read = list(feature_places(table, ends, choices))
            check_edge_leaks(table, read, self.graphs.classes[within.of_row], choices)
        source, target = map(table.title, ends)
        notes = [
            Note("columns-taken", f"Edges of {table.name}: sources from {source}; targets from {target}.")
        ]
        if bare := len(self.graphs.ids) - len(np.unique(within.of_row)):
            notes.append(Note("isolated-nodes", f"Kept {counted(bare, 'graph')} with no edge."))
        return found._replace(notes=(*table.notes, *notes, *found.notes))


def _listing_graphs(nodes: Table, choices: Choices) -> Table:
    """Stands in for the table of graphs, where those need no labels."""
    ids: Cells = compute.unique(nodes.filled_text(_graph_column(nodes, choices), "graph"))
    return Table(nodes.origin, _graph_names(choices)[:1], (ids,), np.arange(len(ids)))


def from_tables(
    name: str,
    graphs: Table | None,
    nodes: Table,
    edges: Table,
    choices: Choices,
    saved: tuple[Column, ...] | None,
    training: bool,
) -> Dataset:
    """Builds the collection, or reports the problems of all three tables together."""
    if graphs is None and training:
        raise InputError("There are no labels to train on. Give `graphs`, a table with id and label.")
    if graphs is None:
        graphs, choices = _listing_graphs(nodes, choices), dataclasses.replace(choices, label_column=None)
    listed_graphs = _Graphs(graphs, choices)

    def rest() -> list[Any]:
        members = _Nodes(nodes, listed_graphs, saved)
        return gather(members.check, members.members, lambda: members.edges(edges))[1:]

    labelling, (members, found) = gather(lambda: listed_graphs.labelling(training), rest)
    return collection(name, to_numpy(listed_graphs.ids), labelling, members, found, choices, local_ids=True)
