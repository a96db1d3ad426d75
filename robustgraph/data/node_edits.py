"""Applies feature edits and injected nodes to a data set, in the model's units and in the user's."""

import itertools
import re
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from robustgraph.data.table_domain import Placed, rows_of, stacked, with_rows
from robustgraph.errors import InputError
from robustgraph.threats.node_edits import FeatureEdits, InjectedNodes

if TYPE_CHECKING:
    from robustgraph.data.dataset import Dataset

D = TypeVar("D", bound="Dataset")


def new_ids(dataset: "Dataset", injected: InjectedNodes) -> np.ndarray:
    """Returns the ids that the new nodes came with, or else fresh ones. Numbered nodes are numbered on."""
    if injected.ids is not None:
        return np.array(injected.ids, object)
    taken = set(dataset.ids)
    if all(re.fullmatch(r"0|[1-9][0-9]{0,14}", name) for name in taken):
        fresh = map(str, itertools.count(max(map(int, taken)) + 1))
    else:
        fresh = (name for number in itertools.count(1) if (name := f"new-{number}") not in taken)
    return np.array(list(itertools.islice(fresh, len(injected.features))), object)


def edited_rows(dataset: "Dataset", edits: FeatureEdits) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the nodes that were edited, with their rows of the feature matrix before and after."""
    nodes, places = np.unique(edits.nodes, return_inverse=True)
    before = rows_of(dataset.features, nodes).astype(np.float32)
    if not np.array_equal(before[places, edits.columns], edits.old):
        raise InputError("These feature edits were made for other features. Attack this graph itself.")
    after = before.copy()
    after[places, edits.columns] = edits.new
    return nodes, before, after


def changed_cells(one: Placed, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Marks the cells of a column that differ, in the shape of its raw values."""
    differs = (before != after)[:, one.start : one.start + one.column.width]
    return differs[:, : one.size] if one.is_vector else differs.any(axis=1)


def with_edits(dataset: D, edits: FeatureEdits) -> D:
    nodes, before, after = edited_rows(dataset, edits)
    raw = dataset.raw
    if raw is not None:
        new = dataset.domain.to_raw(after)
        raw = dict(raw) | {
            name: with_rows(raw[name], nodes, new[name], changed_cells(one, before, after))
            for one in dataset.domain.placed
            for name in [one.column.name]
        }
    return dataset.replace(features=with_rows(dataset.features, nodes, after, before != after), raw=raw)


def with_nodes(dataset: D, injected: InjectedNodes, unlabelled: int) -> D:
    """The new nodes come last. They have no class, and are in no part of the split."""
    raw, weights, count = dataset.raw, dataset.weights, len(injected.features)
    if raw is not None:
        new = dataset.domain.to_raw(injected.features)
        raw = {
            name: stacked(values, new.get(name, np.full(count, "", object))) for name, values in raw.items()
        }
    if weights is not None:
        weights = np.append(weights, np.full(len(injected.pairs), dataset.inserted_weight))
    return dataset.replace(
        features=stacked(dataset.features, injected.features),
        raw=raw,
        set_aside={name: np.append(values, [np.nan] * count) for name, values in dataset.set_aside.items()},
        pairs=np.concatenate([dataset.pairs, injected.pairs]),
        weights=weights,
        inserted_weight=dataset.inserted_weight,
        classes=np.append(dataset.classes, np.full(count, unlabelled)),
        node_ids=np.concatenate([dataset.ids, new_ids(dataset, injected)]),
    )
