"""Joins nodes and edges into a data set. Every format ends here, so all follow the same rules."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robustgraph.data.dataset import Dataset
from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers.cells import to_numpy
from robustgraph.data.readers.node_tables import NodeTable
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.wording import counted
from robustgraph.notes import Note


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
        split_drawn=labelling.split_drawn,
    )
    linked = np.zeros(len(ids), bool)
    linked[dataset.pairs] = True
    isolated = (
        []
        if linked.all()
        else [Note("isolated-nodes", f"Kept {counted(int((~linked).sum()), 'node')} with no edge.")]
    )
    return dataset.noting(*edge_notes, *isolated, *notes, *labelling.notes, *features.notes)
