"""Looks up the nodes that a table of edits names."""

import numpy as np
import pyarrow as pa

from robustgraph.data.csv_files import unescape
from robustgraph.data.readers.cells import TEXT, Cells, as_text, compute, look_up
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import quoted


def read_nodes(table: Table, column: int, ids: Cells, ours: bool, advice: str = "") -> np.ndarray:
    """Looks up a column of ids. In a file of ours they are escaped; in the user's they may be."""
    typed = table.filled_text(column, table.names[column] or "node")
    unescaped = pa.array(
        map(unescape, compute.utf8_ltrim(as_text(table.columns[column]), " ").to_pylist()), TEXT
    )
    preferred, other = (look_up(text, ids) for text in ((unescaped, typed) if ours else (typed, unescaped)))
    nodes = np.where(preferred >= 0, preferred, other)
    table.refuse(
        nodes < 0, lambda row: f"names node {quoted(typed[row].as_py())}, which the graph lacks.{advice}"
    )
    return nodes
