"""Looks up the nodes that a table of edits names."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from robustgraph.data.csv_files import unescape
from robustgraph.data.readers.cells import TEXT, Cells, as_text, compute, look_up
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import quoted

GRAPH_NAMES = ("graph", "graph_id")


class Within(NamedTuple):
    """The graph of each row of a table and of each node, for ids that hold only within a graph."""

    of_row: np.ndarray
    of_node: np.ndarray
    graph_ids: Cells

    def look_up(self, text: Cells, ids: Cells) -> np.ndarray:
        return look_up(qualified(self.of_row, text), qualified(self.of_node, ids))

    def holder(self, row: int) -> str:
        return f"graph {quoted(self.graph_ids[self.of_row[row]].as_py())}"


def qualified(graphs: np.ndarray, ids: Cells) -> Cells:
    """Puts its graph's number before each node's id."""
    return compute.binary_join_element_wise(pa.array(graphs).cast(TEXT), ids, pa.scalar(" ", TEXT))


def read_nodes(
    table: Table,
    column: int,
    ids: Cells,
    ours: bool,
    advice: str = "",
    within: Within | None = None,
    unit: str = "node",
) -> np.ndarray:
    """Looks up a column of ids. In a file of ours they are escaped; in the user's they may be."""
    typed = table.filled_text(column, table.names[column] or "node")
    unescaped = pa.array(
        map(unescape, compute.utf8_ltrim(as_text(table.columns[column]), " ").to_pylist()), TEXT
    )
    find = look_up if within is None else within.look_up
    preferred, other = (find(text, ids) for text in ((unescaped, typed) if ours else (typed, unescaped)))
    nodes = np.where(preferred >= 0, preferred, other)

    def lacking(row: int) -> str:
        holder = within.holder(row) if within else "the graph" if unit == "node" else "the collection"
        return f"names {unit} {quoted(typed[row].as_py())}, which {holder} lacks.{advice}"

    table.refuse(nodes < 0, lacking)
    return nodes
