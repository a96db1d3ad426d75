"""Reads a user's graph from its file of edges and, if there is one, its table of nodes."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.edge_features import InsertedEdge
from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers import guards
from robustgraph.data.readers.assembly import assemble
from robustgraph.data.readers.attributes import WholeGraph
from robustgraph.data.readers.cells import distinct
from robustgraph.data.readers.choices import Choices, Names
from robustgraph.data.readers.edge_columns import edge_headers, find_ends
from robustgraph.data.readers.edge_tables import end_pairs, look_up_nodes, weighed
from robustgraph.data.readers.graphml import read_graphml
from robustgraph.data.readers.grid import UnevenRows
from robustgraph.data.readers.node_tables import NodeTable, node_headers
from robustgraph.data.readers.npz import read_npz
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.table_files import TableSource, read_table
from robustgraph.errors import InputError
from robustgraph.notes import Note

_WHOLE_GRAPHS = {".graphml": read_graphml, ".xml": read_graphml, ".npz": read_npz}


def _whole_table(read: Callable[[], Table], check: Callable[[Table], object]) -> Table:
    """Reads a table. If some rows do not fit, the error also has what `check` finds in the other rows."""
    try:
        return read()
    except UnevenRows as error:
        gather(functools.partial(check, error.rest), found=error.args)
        raise


def _listed_edges(table: Table, ends: tuple[int, int], nodes: NodeTable) -> ListedEdges:
    if not len(table):
        raise InputError(f"{table.origin} has a header but no edges.")
    listed = weighed(table, end_pairs(table, ends, nodes.ids, nodes.table.origin), ends, nodes.choices)
    taken = Note(
        "columns-taken",
        f"Edges of {table.name}: sources from {table.title(ends[0])}; targets from {table.title(ends[1])}.",
    )
    return listed._replace(notes=(*table.notes, taken, *listed.notes))


def _edges_among(nodes: NodeTable, table: Table) -> ListedEdges:
    table, source, target = find_ends(table, nodes.ids, nodes.choices)
    return _listed_edges(table, (source, target), nodes)


def _edges_renumbered(nodes: NodeTable, whole: WholeGraph) -> ListedEdges:
    """Returns the edges of a whole graph as indices into a separate table of nodes."""
    listed = whole.read_edges(nodes.choices)
    places = look_up_nodes(whole.nodes, whole.nodes.text(0), nodes.ids, nodes.table.origin, "Add it there.")
    taken = Note("columns-taken", f"Labels, split and features come from {nodes.table.name} alone.")
    return listed._replace(pairs=places[listed.pairs], notes=(*listed.notes, taken))


def read_dataset(
    edges: TableSource,
    nodes: TableSource | None = None,
    *,
    encoding: str = "utf-8",
    split_seed: int = 0,
    columns: tuple[Column, ...] | None = None,
    labelled: bool = True,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    directed: bool | None = None,
    weight: str | int | None = None,
    inserted_weight: float | None = None,
    edge_features: Names = None,
    edge_columns: tuple[Column, ...] | None = None,
    inserted_edge: InsertedEdge = None,
    id_column: str | None = None,
    label_column: str | None = None,
    ignore_columns: Names = None,
    unknown_label: Names = None,
    keep_label_case: bool = False,
) -> Dataset:
    """Reads a graph by the rules in docs/your-graph.md. The result's `notes` say what was done to it.

    Args:
      edges: a table of edges (CSV, TSV, whitespace-separated, those compressed, Parquet, xlsx or a pandas
        DataFrame), or a whole graph as GraphML or as DeepRobust's `.npz`.
      nodes: a table with the columns `id`, `label` and optionally `split`. Other columns are features.
      encoding: that of text files.
      split_seed: seeds the split that is drawn if none is given.
      columns: a saved model's. Features are then encoded as they were for it, and labels are optional.
      labelled: False also makes labels optional, for work that needs none.
      source_column: the column of one end of each edge, by name or by its number from 1.
      target_column: that of the other end.
      directed: whether each row is an arc from its source to its target. Without it the graph is undirected,
        unless only some edges are listed with their reverse, which is refused.
      weight: the column of weights, by default `weight`. Those of repeated rows add up, and a row of weight 0
        is no edge. "" ignores weights.
      inserted_weight: what an edge weighs that an attacker adds. By default it is the median weight.
      edge_features: the columns of the edges that models may read, numbers or categories.
      edge_columns: a saved model's, which then take the place of `edge_features`.
      inserted_edge: what an attacker's edge carries: by default the commonest kind, with "any" whichever
        kind the attack chooses, or values such as "bond=double" or {"bond": "double"}.
      id_column: the nodes' column of ids, by default `id`.
      label_column: their column of classes, by default `label`.
      ignore_columns: columns of the nodes to leave out. A copy of the label, or the row number, is refused
        unless it is listed. An empty list, or an empty entry, keeps every other column unchecked.
      unknown_label: the label, or labels, of nodes whose class is unknown. A label such as NA or -1 is
        refused unless it is listed. An empty list, or an empty entry, makes every other label a real class.
      keep_label_case: makes `Fraud` and `fraud` two classes, which are otherwise refused.

    Raises:
      InputError: listing every problem found, each with the file, the row and the cause.
    """
    choices = Choices(
        split_seed=split_seed,
        source_column=source_column,
        target_column=target_column,
        directed=directed,
        weight=weight,
        inserted_weight=inserted_weight,
        edge_features=edge_features,
        edge_columns=edge_columns,
        inserted_edge=inserted_edge,
        id_column=id_column,
        label_column=label_column,
        ignore_columns=ignore_columns,
        unknown_label=unknown_label,
        keep_label_case=keep_label_case,
    )
    training = labelled and columns is None
    node_table = functools.partial(NodeTable.of, choices=choices, saved=columns, training=training)
    path = Path(edges) if isinstance(edges, str | os.PathLike) else Path("graph")
    plain = guards.uncompressed_name(path)
    read_whole = _WHOLE_GRAPHS.get(plain.suffix.lower())
    read_edges = functools.partial(read_table, edges, edge_headers(choices), encoding, "edges")

    if nodes is not None:
        read_nodes = functools.partial(read_table, nodes, node_headers(choices), encoding, "nodes")
        given = node_table(_whole_table(read_nodes, lambda rest: node_table(rest).read()))
        if read_whole:
            return assemble(plain.stem, given, lambda: _edges_renumbered(given, read_whole(path, choices)))
        among = functools.partial(_edges_among, given)
        return assemble(plain.stem, given, lambda: among(_whole_table(read_edges, among)))
    if read_whole:
        whole = read_whole(path, choices)
        return assemble(plain.stem, node_table(whole.node_table(choices)), lambda: whole.read_edges(choices))

    table = read_edges()
    if training:
        raise InputError(
            f"{table.origin} has no labels to train on. Give `nodes`, a table with id and label."
        )
    table, source, target = find_ends(table, None, choices)
    if not len(ids := distinct(pa.chunked_array([table.text(source), table.text(target)]))):
        raise InputError(f"{table.origin} has a header but no edges.")
    # The choices for a table of nodes have nothing to apply to.
    bare = Table(table.origin, ("id",), (ids,), np.arange(len(ids)))
    of_edges = dataclasses.replace(choices, id_column=None, label_column=None, ignore_columns=None)
    named = NodeTable.of(bare, of_edges, columns, training)
    return assemble(plain.stem, named, lambda: _listed_edges(table, (source, target), named))
