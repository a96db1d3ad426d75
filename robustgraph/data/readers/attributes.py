"""Graphs whose nodes and edges carry attributes, which play the part of a table's columns."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers.cells import TEXT, name_key
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.edge_tables import weighed
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import quoted
from robustgraph.errors import InputError
from robustgraph.notes import Note

Attributes = Mapping[Any, Any]


class WholeGraph(NamedTuple):
    """A graph that has nodes of its own.

    Attributes:
      nodes: the column `id`, and then the nodes' attributes.
      pairs: the listed edges, as indices of rows of `nodes`.
      edges: the edges' attributes, with a row for each pair.
      directed: what the graph says of itself, if anything.
    """

    nodes: Table
    pairs: np.ndarray
    edges: Table
    directed: bool | None = None

    def node_table(self, choices: Choices) -> Table:
        """An attribute that is chosen as the id takes the place of the nodes' own names."""
        own = choices.id_column is None or self.nodes.chosen(choices.id_column, "id_column") == 0
        return self.nodes if own else self.nodes.without([0])

    def read_edges(self, choices: Choices) -> ListedEdges:
        if choices.ends:
            raise InputError(
                f"{self.nodes.origin} is a whole graph. `source_column` and `target_column` are for a "
                "table of edges."
            )
        listed = weighed(self.edges, self.pairs, (), choices)._replace(ordered=self.directed is not False)
        if self.directed and choices.directed is None:
            ignored = Note(
                "direction-ignored", "The edges' directions are ignored. `directed=True` keeps them."
            )
            return listed._replace(notes=(ignored, *listed.notes))
        return listed


def _text(value: Any) -> str:
    if hasattr(value, "item") and np.ndim(value) == 0:
        value = value.item()
    if (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, numbers.Real) and value != value)
    ):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset) or bool(getattr(value, "ndim", 0))


def _column(origin: str, name: str, values: list[Any]) -> Any:
    """Returns one attribute as text, or as lists if it holds vectors."""
    if (example := next(filter(_is_list, values), None)) is None:
        return pa.array(map(_text, values), TEXT)
    if isinstance(example, set | frozenset) or any(
        isinstance(v, str) for v in np.asarray(example, object).flat
    ):
        return pa.nulls(len(values), pa.list_(TEXT))
    try:
        vectors = [None if value is None else np.asarray(value, np.float64).ravel() for value in values]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{origin} has both vectors of numbers and other values in {quoted(name)}."
        ) from error
    return pa.array(vectors, pa.large_list(pa.float64()))


def _values(rows: Sequence[Attributes], defaults: Attributes) -> tuple[list[str], list[list[Any]]]:
    """Returns the attributes' names, and for each its value in every row."""
    # Sorted, since the order in which attributes are first met depends on the order of the rows.
    found = dict.fromkeys(itertools.chain(defaults, itertools.chain.from_iterable(rows)))
    keys = sorted((key for key in found if name_key(str(key)) != "id"), key=str)
    return list(map(str, keys)), [[row.get(key, defaults.get(key)) for row in rows] for key in keys]


def whole_graph(
    origin: str,
    nodes: Mapping[Any, Attributes],
    edges: Sequence[tuple[Any, Any, Attributes]],
    defaults: tuple[Attributes, Attributes],
    directed: bool,
) -> WholeGraph:
    """`defaults` has the values of the attributes that a node lacks, and of those that an edge lacks."""
    ids, index = list(map(str, nodes)), {node: place for place, node in enumerate(nodes)}
    names, values = _values(list(nodes.values()), defaults[0])
    columns = [_column(origin, name, cells) for name, cells in zip(names, values, strict=True)]
    node_table = Table(origin, ("id", *names), (pa.array(ids, TEXT), *columns), np.array(ids, object))
    pairs = np.fromiter((index[node] for edge in edges for node in edge[:2]), np.int32).reshape(-1, 2)
    names, values = _values([edge[2] for edge in edges], defaults[1])
    columns = [pa.array(("" if _is_list(cell) else _text(cell) for cell in cells), TEXT) for cells in values]
    edge_table = Table(origin, tuple(names), tuple(columns), np.arange(len(edges)) + 1)
    return WholeGraph(node_table, pairs, edge_table, directed)
