"""Joins graphs, their nodes and their edges into a collection. Every format of collections ends here."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.encoding import RawFeatures, rows_of
from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.features import Features
from robustgraph.data.readers.labels import Labelling
from robustgraph.data.readers.table import Table
from robustgraph.notes import Note

_CONSTANT = Column("constant")


class Members(NamedTuple):
    """The nodes of a collection, in the order of their source."""

    graph_of: np.ndarray
    ids: np.ndarray
    features: Features
    set_aside: RawFeatures


def with_constant(nodes: Table, saved: Sequence[Column] | None) -> Table:
    """Adds the constant feature, for a model that was trained on nodes without any."""
    if _CONSTANT not in (saved or ()) or _CONSTANT.name in nodes.names:
        return nodes
    ones = pa.array(np.ones(len(nodes)))
    return dataclasses.replace(nodes, names=(*nodes.names, _CONSTANT.name), columns=(*nodes.columns, ones))


def or_constant(features: Features | None, count: int) -> Features:
    """An id means nothing in another graph, and degrees would carry the edges past a certificate's noise."""
    if features is not None and features.has_features:
        return features
    earlier = [note for note in features.notes if note.kind != "no-features"] if features else []
    note = Note("no-features", "The nodes have no features, so each gets a constant one.")
    return Features(np.ones((count, 1), np.float32), (_CONSTANT,), False, (*earlier, note))


def collection(
    name: str,
    graph_ids: np.ndarray,
    labelling: Labelling,
    members: Members,
    listed: ListedEdges,
    choices: Choices,
    **fields: Any,
) -> Dataset:
    """Groups the nodes by graph. Within a graph they keep their order."""
    order, features = np.argsort(members.graph_of, kind="stable"), members.features
    edges, notes = choices.settle(name, listed._replace(pairs=np.argsort(order)[listed.pairs]))
    dataset = Dataset(
        name=name,
        features=features.matrix[order],
        **edges,
        classes=labelling.classes,
        split=labelling.split,
        class_names=labelling.class_names,
        node_ids=members.ids[order],
        columns=features.columns,
        has_features=features.has_features,
        raw=rows_of(features.raw, order),
        set_aside=rows_of(members.set_aside, order) or {},
        graph_index=members.graph_of[order],
        graph_ids=graph_ids,
        split_drawn=labelling.split_drawn,
        **fields,
    )
    dataset = dataset.imputed() if features.fitted else dataset
    return dataset.noting(*notes, *labelling.notes, *features.notes)
