"""Joins nodes and edges into a data set. Every format ends here, so all follow the same rules."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robustgraph.data.dataset import Dataset, Header
from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers.cells import to_numpy
from robustgraph.data.readers.node_tables import NodeTable
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table import PANDAS_INDEX
from robustgraph.errors import counted
from robustgraph.notes import Note


def _header(table: NodeTable) -> Header:
    """The index of a DataFrame is a column only if it holds the ids."""
    names = table.table.names
    if names[table.id_column] == PANDAS_INDEX:
        return Header(("id", *names[:-1]))
    return Header(tuple(name for name in names if name != PANDAS_INDEX), names[table.id_column])


def assemble(name: str, table: NodeTable, read_edges: Callable[[], ListedEdges]) -> Dataset:
    """Builds the data set, or reports the problems of the nodes and of the edges together."""

    def checked_edges() -> tuple[dict[str, Any], list[Note]]:
        table.check_against((listed := read_edges()).pairs)
        return table.choices.settle(name, listed)

    (ids, labelling, features, notes), (edges, edge_notes) = gather(table.read, checked_edges)
    dataset = Dataset(
        name=name,
        features=features.matrix,
        **edges,
        classes=labelling.classes,
        split=labelling.split,
        class_names=labelling.class_names,
        node_ids=to_numpy(ids),
        columns=features.columns,
        has_features=features.has_features,
        raw=features.raw,
        set_aside=table.set_aside(features),
        header=_header(table),
        split_drawn=labelling.split_drawn,
    )
    dataset = dataset.imputed() if features.fitted else dataset
    linked = np.zeros(len(ids), bool)
    linked[dataset.pairs] = True
    isolated = Note("isolated-nodes", f"Kept {counted(int((~linked).sum()), 'node')} with no edge.")
    edge_notes += [] if linked.all() else [isolated]
    return dataset.noting(*edge_notes, *notes, *labelling.notes, *features.notes)
