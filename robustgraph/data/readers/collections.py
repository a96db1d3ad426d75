"""Reads a user's graphs to classify whole, from three tables or from a folder."""

import functools
import os
from pathlib import Path
from typing import Any

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.readers import guards, three_tables, tu
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table_files import TableSource, read_table
from robustgraph.errors import InputError

_FOR_TABLES = (
    "graph_column",
    "source_column",
    "target_column",
    "id_column",
    "label_column",
    "ignore_columns",
)


def read_collection(
    graphs: TableSource | None,
    nodes: TableSource | None = None,
    edges: TableSource | None = None,
    *,
    encoding: str = "utf-8",
    columns: tuple[Column, ...] | None = None,
    labelled: bool = True,
    **keywords: Any,
) -> Dataset:
    """Reads graphs to classify whole, by the rules in docs/graph-classification.md.

    Args:
      graphs: a table with the columns `id`, `label` and optionally `split`, or a folder in TU format. It
        may be None where no labels are needed.
      nodes: a table with the columns `graph` and `id`. Other columns are features.
      edges: a table with the columns `graph`, `source` and `target`.
      encoding, columns, labelled: as in `read_dataset`.
      **keywords: any others of `read_dataset`, and `graph_column` for another name of the column `graph`.
        `label_column` is a column of the graphs, and `id_column` and `ignore_columns` are of the nodes.

    Raises:
      InputError: listing the problems found, each with the file, the row and the cause.
    """
    choices, training = Choices(**keywords), labelled and columns is None
    path = Path(graphs) if isinstance(graphs, str | os.PathLike) else None
    if nodes is None and edges is None and path is not None and not _is_table(path):
        if named := [name for name in _FOR_TABLES if getattr(choices, name) is not None]:
            raise InputError(f"`{named[0]}` is for tables, and the files of a TU folder have no columns.")
        return tu.from_folder(path, encoding, choices, columns, training)
    if path is not None and path.is_dir():
        raise InputError(f"{path} is a folder, which holds its own `nodes` and `edges`. Leave those out.")
    if nodes is None or edges is None:
        raise InputError("A table of `graphs` needs both `nodes` and `edges`, each with a column 'graph'.")

    def read(source: TableSource | None, headers: Any, role: str) -> Any:
        return None if source is None else read_table(source, headers, encoding, role)

    sources = (graphs, nodes, edges), three_tables.headers(choices), ("graphs", "nodes", "edges")
    tables = gather(*map(functools.partial, [read] * 3, *sources))
    name = "graphs" if path is None else guards.uncompressed_name(path).stem
    return three_tables.from_tables(name, tables[0], tables[1], tables[2], choices, columns, training)


def _is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() not in (".zip", ".tar", ".tgz")
