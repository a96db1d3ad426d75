"""What an attack did to a graph, and which nodes it hurt first, as plain data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from robustgraph.data.dataset import UNLABELLED, Dataset, Split
from robustgraph.graphs import pairs as pair_sets
from robustgraph.threats.perturbation import Perturbation

_LISTED = 15


def _at_each(dataset: Dataset, pairs: np.ndarray) -> np.ndarray:
    return pair_sets.at_each_item(pairs, dataset.num_items, dataset.graph_index)


def _describe_nodes(dataset: Dataset, nodes: np.ndarray, flips: np.ndarray) -> list[dict[str, Any]]:
    """In a collection these are graphs, and a degree is the number of edges."""
    ids, names = dataset.item_ids, (*dataset.class_names, None)
    degrees, touches = (_at_each(dataset, pairs) for pairs in (dataset.pairs, flips))
    parts = dict(zip(Split._fields, dataset.split, strict=True))
    return [
        {
            "node": ids[node],
            "label": names[dataset.classes[node]],
            "split": next((name for name, part in parts.items() if node in part), None),
            "degree": int(degrees[node]),
            "flips": int(touches[node]),
        }
        for node in nodes
    ]


def describe_flips(dataset: Dataset, perturbation: Perturbation) -> dict[str, Any]:
    """Counts flips by kind, by the nodes that they touch, and by the classes that they join or part."""
    pairs, added = perturbation.pairs, perturbation.added
    touches = _at_each(dataset, pairs)
    busiest = np.argsort(-touches, kind="stable")[:_LISTED]
    totals = {
        "insertions": int(added.sum()),
        "deletions": int((~added).sum()),
        "busiest_nodes": _describe_nodes(dataset, busiest[touches[busiest] > 0], pairs),
    }
    if dataset.graph_index is not None:
        return totals
    classes = np.sort(dataset.classes[pairs], axis=1)
    known = classes[:, 0] != UNLABELLED
    crosses = classes[:, 0] != classes[:, 1]
    kinds, counts = np.unique(np.column_stack([classes, added])[known], axis=0, return_counts=True)

    def touching_train(pairs: np.ndarray) -> int:
        return int(np.isin(pairs, dataset.split.train).any(axis=1).sum())

    return totals | {
        "insertions_between_classes": int((added & known & crosses).sum()),
        "deletions_within_a_class": int((~added & known & ~crosses).sum()),
        "touching_train": touching_train(pairs),
        "clean_edges_touching_train": touching_train(dataset.pairs),
        "class_pairs": [
            {
                "classes": [dataset.class_names[index] for index in kinds[row, :2]],
                "change": "add" if kinds[row, 2] else "remove",
                "flips": int(counts[row]),
            }
            for row in np.argsort(-counts, kind="stable")[:_LISTED]
        ],
    }


class Stage(NamedTuple):
    """One method under one attack."""

    rate: float
    correct: np.ndarray
    """For each scored node, the share of the seeds that classify it correctly."""
    flips: np.ndarray


def most_exposed(
    dataset: Dataset, nodes: np.ndarray, clean: np.ndarray, stages: Sequence[Stage]
) -> list[dict[str, Any]]:
    """Lists the `nodes` that are right on the clean graph and go wrong at the lowest rates, worst first."""
    exposed, standing = [], clean > 0.5
    degrees = _at_each(dataset, dataset.pairs)[nodes]
    for stage in stages:
        lost = np.flatnonzero(standing & (stage.correct < 0.5))
        standing[lost] = False
        lost = lost[np.lexsort((degrees[lost], (stage.correct - clean)[lost]))][: _LISTED - len(exposed)]
        exposed += [
            node | {"lost_at_rate": stage.rate} for node in _describe_nodes(dataset, nodes[lost], stage.flips)
        ]
    return exposed
