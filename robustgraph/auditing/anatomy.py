"""What an attack did to a graph, and which nodes it hurt first, as plain data."""

import collections
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from robustgraph.data.dataset import UNLABELLED, Dataset, Split
from robustgraph.graphs import pairs as pair_sets
from robustgraph.report import scores
from robustgraph.report.singles import NEVER, Columns, Fate, taking_turns
from robustgraph.threats.perturbation import Perturbation

_LISTED, _MOST_EDITS = 15, 5
_OF_A_LEVEL = ("rate", "budget", "own_budget", "targeted", "unit", "edits")
_DEGREES = (0, 1, 2, 3, 5, 10, 20, 50, 100)
"""Where each range of degrees starts."""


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
    """One method under the worst attack at one budget."""

    row: dict[str, Any]
    correct: np.ndarray
    """For each scored node, the share of the seeds that classify it correctly."""
    flips: Perturbation


class History(NamedTuple):
    """One method under one threat, by rising budget."""

    dataset: Dataset
    nodes: np.ndarray
    stages: Sequence[Stage]

    @property
    def where(self) -> dict[str, Any]:
        return {name: self.stages[0].row[name] for name in ("method", "threat")}

    @property
    def starts_clean(self) -> bool:
        return not self.stages[0].row["budget"]

    @property
    def degrees(self) -> np.ndarray:
        return _at_each(self.dataset, self.dataset.pairs)[self.nodes]

    def fate(self) -> Fate:
        wrong = np.array([stage.correct <= 0.5 for stage in self.stages])
        lost = np.where(wrong.any(axis=0), wrong.argmax(axis=0), NEVER)
        return Fate([stage.row for stage in self.stages], [stage.flips for stage in self.stages], lost)

    def most_exposed(self) -> dict[str, Any]:
        """Counts the nodes that go from right to wrong, and lists the first. The classes take turns."""
        lost = self.fate().lost
        places = np.flatnonzero(lost > 0)
        places = places[np.lexsort((self.degrees[places], lost[places]))]
        turns = taking_turns(self.dataset.classes[self.nodes[places]])
        listed = places[np.sort(np.argsort(turns, kind="stable")[:_LISTED])]
        nodes = [
            node | {"lost_at_rate": stage.row["rate"]}
            for number, stage in enumerate(self.stages)
            if len(own := listed[lost[listed] == number])
            for node in _describe_nodes(self.dataset, self.nodes[own], stage.flips.pairs)
        ]
        return self.where | {"lost": len(places), "nodes": nodes}

    def suffering(self) -> dict[str, Any]:
        """Returns the share that is right in each class and range of degrees, before and at the worst."""
        clean, worst = (
            self.stages[0],
            min(reversed(self.stages[1:]), key=lambda stage: scores.merit(stage.row)),
        )

        def groups(codes: np.ndarray, name: Callable[[int], str]) -> list[dict[str, Any]]:
            return [
                {"group": name(code), "nodes": int((own := codes == code).sum())}
                | {"clean": float(clean.correct[own].mean()), "attacked": float(worst.correct[own].mean())}
                for code in np.unique(codes).tolist()
            ]

        ranges = np.searchsorted(_DEGREES, self.degrees, "right") - 1
        return self.where | {
            **{name: worst.row[name] for name in _OF_A_LEVEL if name in worst.row},
            "classes": groups(self.dataset.classes[self.nodes], self.dataset.class_names.__getitem__),
            "degrees": groups(ranges, _degree_range),
        }


def _degree_range(index: int) -> str:
    if index + 1 == len(_DEGREES):
        return f"{_DEGREES[index]} or more"
    low, high = _DEGREES[index], _DEGREES[index + 1] - 1
    return str(low) if low == high else f"{low} to {high}"


def cheapest_turns(exposure: Columns) -> list[dict[str, Any]]:
    """Sums up the columns of `exposure.csv` for each method, over the nodes that it gets right.

    "turned" counts those that at most 1, 2, ... edits turn, and "median" is the edits that turn half of them.
    """
    costs: dict[str, dict[str, list[float]]] = {}
    columns = (exposure.get(name, ()) for name in ("method", "label", "prediction", "flips_to_turn"))
    for method, label, prediction, cost in zip(*columns, strict=True):
        if label == prediction:
            found = math.inf if cost in (None, "") else cost
            costs.setdefault(method, {}).setdefault(label, []).append(found)

    def summary(found: list[float]) -> dict[str, Any]:
        median = statistics.median_low(found)
        turned = [int(sum(cost <= most for cost in found)) for most in range(1, _MOST_EDITS + 1)]
        return {"correct": len(found), "turned": turned, "median": int(median) if median < math.inf else None}

    left = collections.Counter(itertools.compress(exposure.get("method", ()), exposure.get("unfinished", ())))
    return [
        {"method": method, **summary([cost for found in by_class.values() for cost in found])}
        | ({"unfinished": left[method]} if left[method] else {})
        | {"classes": [{"group": label, **summary(by_class[label])} for label in sorted(by_class)]}
        for method, by_class in costs.items()
    ]
