"""Reads a file that lists some of a graph's nodes."""

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import Dataset
from robustgraph.data.readers.cells import TEXT, name_key
from robustgraph.data.readers.node_ids import read_nodes
from robustgraph.data.readers.node_tables import ID_NAMES
from robustgraph.data.readers.table_files import read_table
from robustgraph.data.readers.wording import listed
from robustgraph.errors import InputError
from robustgraph.files import PathLike


def read_id_list(path: PathLike, dataset: Dataset, encoding: str = "utf-8") -> np.ndarray:
    """Returns the nodes in a table's column of ids, or in a file that has one id a row and no header."""
    ids, names = pa.array(dataset.ids, TEXT), [dataset.header.id, *ID_NAMES]
    # A row that names a node is no header, or the rows above it would be skipped as titles.
    taken = {name_key(name) for name in dataset.ids if len(name) <= max(map(len, names))}
    headers = [frozenset({key}) for key in map(name_key, names) if key not in taken]
    table = read_table(path, headers, encoding, spaces=False)
    if table.guessed_header is not None and len(table.names) == 1:
        table = table.with_header_as_data(["id"])
    if (column := table.find(*names)) is None and len(table.names) > 1:
        raise InputError(
            f"{table.origin} has no column 'id': its first row is {listed(table.names, 10)}. Give one id a "
            "row, or call the column of ids id."
        )
    if not len(table):
        raise InputError(f"{table.origin} lists no nodes.")
    advice = " Give one id a row, under the header id if there is any." * table.headerless
    return np.unique(read_nodes(table, column or 0, ids, False, advice))
