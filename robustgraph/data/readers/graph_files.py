"""Reads a user's graph from its file of edges and, if there is one, its table of nodes."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.readers import guards, networkx_graphs
from robustgraph.data.readers.assembly import NODE_HEADERS, assemble, node_ids
from robustgraph.data.readers.cells import Cells, distinct, first, look_up
from robustgraph.data.readers.edge_tables import EDGE_HEADERS, find_edges
from robustgraph.data.readers.graphml import read_graphml
from robustgraph.data.readers.npz import read_npz
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.table_files import read_table
from robustgraph.data.readers.wording import quoted
from robustgraph.errors import InputError
from robustgraph.files import PathLike

_Parts = tuple[Table, Cells, np.ndarray, tuple[str, ...]]
"""The node table, its ids, the listed edges as indices into them, and notes on the edges."""


def _from_edge_table(path: Path, nodes: Table | None, encoding: str, training: bool) -> _Parts:
    ids = None if nodes is None else node_ids(nodes)
    table = read_table(path, EDGE_HEADERS, encoding)
    if nodes is None and training:
        raise InputError(f"{path} has no labels to train on. Give --nodes, a table with id and label.")
    edges = find_edges(table, ids)
    del table
    if not len(edges.table):
        raise InputError(f"{path} has a header but no edges.")
    if nodes is None or ids is None:
        ids = distinct(pa.chunked_array(edges.ends()))
        nodes = Table(str(path), ("id",), (ids,), np.arange(len(ids)))
    return nodes, ids, edges.pairs(ids, nodes.origin), edges.notes()


def _from_graph_file(path: Path, nodes: Table | None, is_npz: bool) -> _Parts:
    """Reads a file that has nodes of its own. A node table, if given, takes their place."""
    if is_npz:
        own, pairs, notes = read_npz(path)
    else:
        graph = read_graphml(path)
        own = networkx_graphs.node_table(graph, str(path))
        pairs, notes = networkx_graphs.edge_pairs(graph), networkx_graphs.edge_notes(graph)
    own_ids = node_ids(own)
    if nodes is None:
        return own, own_ids, pairs, notes
    ids = node_ids(nodes)
    places = look_up(own_ids, ids)
    if (node := first(places < 0)) is not None:
        raise InputError(f"{path} has node {quoted(own_ids[node].as_py())}, which {nodes.origin} lacks.")
    return nodes, ids, places[pairs], (*notes, f"Labels, split and features come from {nodes.origin} alone.")


def read_dataset(
    edges: PathLike,
    nodes: PathLike | None = None,
    *,
    encoding: str = "utf-8",
    split_seed: int = 0,
    columns: tuple[Column, ...] | None = None,
    labelled: bool = True,
) -> Dataset:
    """Reads a graph by the rules in docs/your-graph.md. The result's `notes` say what was done to it.

    Args:
      edges: a table of edges (CSV, TSV, whitespace-separated, those gzipped, Parquet or xlsx), or a whole
        graph as GraphML or as DeepRobust's `.npz`.
      nodes: a table with the columns `id`, `label` and optionally `split`. Other columns are features.
      encoding: that of text files.
      split_seed: seeds the split that is drawn if none is given.
      columns: a saved model's. Features are then encoded as they were for it, and labels are optional.
      labelled: False also makes labels optional, for work that needs none.

    Raises:
      InputError: naming the file, the row and the cause.
    """
    path, training = Path(edges), labelled and columns is None
    plain = guards.unzipped_name(path)
    table = None if nodes is None else read_table(nodes, NODE_HEADERS, encoding)
    if plain.suffix.lower() in (".npz", ".graphml", ".xml"):
        parts = _from_graph_file(path, table, is_npz=plain.suffix.lower() == ".npz")
    else:
        parts = _from_edge_table(path, table, encoding, training)
    return assemble(plain.stem, *parts, split_seed, columns, training)
