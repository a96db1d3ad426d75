"""networkx graphs, whose node attributes play the part of a node table's columns."""

import itertools
import numbers
from typing import Any

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.readers.assembly import assemble, node_ids
from robustgraph.data.readers.cells import TEXT, name_key
from robustgraph.data.readers.edge_tables import unused_attributes
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import quoted
from robustgraph.errors import InputError


def _text(value: Any) -> str:
    if hasattr(value, "item") and np.ndim(value) == 0:
        value = value.item()
    if value is None or (isinstance(value, numbers.Real) and value != value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _column(origin: str, name: str, ids: list[str], values: list[Any]) -> Any:
    """Returns one attribute as text, or as a matrix if it holds vectors of numbers."""
    example = next((value for value in values if value is not None), None)
    if not (isinstance(example, list | tuple) or getattr(example, "ndim", 0)):
        return pa.array(map(_text, values), TEXT)
    if np.asarray(example, object).size and isinstance(np.asarray(example, object).flat[0], str):
        return pa.nulls(len(values), pa.list_(TEXT))
    matrix = np.zeros((len(values), np.asarray(example, object).size))
    for row, value in enumerate(values):
        try:
            matrix[row] = np.asarray(value, np.float64).reshape(matrix.shape[1])
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{origin} node {quoted(ids[row])} needs {matrix.shape[1]} numbers in {quoted(name)}, as "
                "other nodes have."
            ) from error
    return matrix


def node_table(graph: Any, origin: str) -> Table:
    ids, attributes = list(map(str, graph)), [data for _, data in graph.nodes(data=True)]
    defaults = graph.graph.get("node_default", {})
    found = dict.fromkeys(itertools.chain(defaults, *attributes))
    # Sorted, since the order in which attributes are first met depends on the order of the nodes.
    keys = sorted((key for key in found if name_key(str(key)) != "id"), key=str)
    columns = (
        _column(origin, str(key), ids, [data.get(key, defaults.get(key)) for data in attributes])
        for key in keys
    )
    return Table(origin, ("id", *map(str, keys)), (pa.array(ids, TEXT), *columns), np.array(ids, object))


def edge_pairs(graph: Any) -> np.ndarray:
    """Returns every edge, parallel ones too, as indices in the graph's order of nodes."""
    index = {node: place for place, node in enumerate(graph)}
    return np.fromiter((index[node] for edge in graph.edges() for node in edge), np.int32).reshape(-1, 2)


def edge_notes(graph: Any) -> tuple[str, ...]:
    names = {str(key) for *_, data in graph.edges(data=True) for key in data} - {"id"}
    directed = ("The edges' directions are ignored.",) if graph.is_directed() else ()
    return (*directed, *unused_attributes(sorted(names)))


def read_networkx(
    graph: Any, *, name: str = "graph", split_seed: int = 0, columns: tuple[Column, ...] | None = None
) -> Dataset:
    """Reads any kind of networkx graph, by the rules of `read_dataset`.

    The node attributes `label` and `split` are those columns. Every other one is a feature, and may be a
    vector. A node's id is `str(node)`.
    """
    nodes = node_table(graph, name)
    return assemble(
        name,
        nodes,
        node_ids(nodes),
        edge_pairs(graph),
        edge_notes(graph),
        split_seed,
        columns,
        columns is None,
    )
