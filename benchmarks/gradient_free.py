"""A global attack that only ever runs the exact model, so that masked gradients cannot fool it.

Edits act locally, so one forward pass tries a hundred flips at once, and each is credited with the damage
around its two ends. The most promising are tried again in other company, and the best of those are made.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import scipy.special

import robustgraph as rg
from robustgraph.graphs import pairs as pair_sets
from robustgraph.metrics.metric import margin

_AT_ONCE, _TRIES, _FLIPS_A_ROUND = 120, 40, 40
Model = Callable[[rg.Edges], np.ndarray]


class _Round:
    """The graph so far, and what the model makes of it."""

    def __init__(self, model: Model, pairs: np.ndarray, size: tuple[int, int], targets: rg.Labelled) -> None:
        self.model, self.pairs, (self.num_nodes, self.capacity) = model, pairs, size
        self.nodes, self.classes = np.asarray(targets.nodes), np.asarray(targets.classes)
        arcs = scipy.sparse.coo_array((np.ones(len(pairs)), pairs.T), (self.num_nodes,) * 2)
        self.adjacency = (arcs + arcs.T).tocsr()
        logits = self.logits(pairs)
        self.predicted, self.rival = logits.argmax(axis=1), np.argsort(logits, axis=1)[:, -2]
        margins = self.margins(logits)
        self.scale = np.median(np.abs(margins)) / 4
        self.before, self.frailty = self.damage(margins), np.zeros(self.num_nodes)
        self.frailty[self.nodes] = (margins > 0) / (0.3 + np.abs(margins) / self.scale)
        self.frailty /= 1 + np.diff(self.adjacency.indptr)

    def logits(self, pairs: np.ndarray) -> np.ndarray:
        padded, weights = np.pad(pairs, ((0, self.capacity - len(pairs)), (0, 0))), np.arange(self.capacity)
        return np.asarray(self.model(rg.Edges.from_host(padded, weights < len(pairs), self.num_nodes)))

    def margins(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(margin(logits[self.nodes], self.classes))

    def damage(self, margins: np.ndarray) -> np.ndarray:
        each = (margins < 0) + scipy.special.expit(-margins / self.scale)
        return np.bincount(self.nodes, each, self.num_nodes)

    def gains(self, flips: np.ndarray) -> np.ndarray:
        change = self.damage(self.margins(self.logits(pair_sets.toggled(self.pairs, flips)))) - self.before
        ends = np.bincount(flips.ravel(), minlength=self.num_nodes)
        nearby = self.adjacency @ (change * (ends == 0) / np.maximum(self.adjacency @ ends, 1))
        return (nearby + change / np.maximum(ends, 1))[flips].sum(axis=1)

    def proposals(self, rng: np.random.Generator) -> np.ndarray:
        """Cuts an edge of a frail target, or joins it to its rival class, best at another frail target."""

        def partner(node: int) -> int:
            kind, rivals = rng.random(), np.flatnonzero(self.predicted == self.rival[node])
            neighbours = self.adjacency.indices[slice(*self.adjacency.indptr[node : node + 2])]
            if kind < 0.25 and len(neighbours):
                return rng.choice(neighbours)
            drawn = rng.choice(rivals if len(rivals) else self.num_nodes, 12 if kind < 0.7 else 1)
            return drawn[
                np.argmax(self.frailty[drawn] * (1 + 4 * (self.rival[drawn] == self.predicted[node])))
            ]

        nodes = rng.choice(self.num_nodes, _AT_ONCE, replace=False, p=self.frailty / self.frailty.sum())
        return pair_sets.canonical([(node, partner(node)) for node in nodes], self.num_nodes)

    def best(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Returns up to `count` flips that share no node."""
        batches = [self.proposals(rng) for _ in range(_TRIES)]
        order = np.argsort(-np.concatenate([self.gains(batch) for batch in batches]))
        finalists = pair_sets.canonical(np.concatenate(batches)[order[: 4 * _FLIPS_A_ROUND]], self.num_nodes)
        totals = np.zeros(len(finalists))
        for _ in range(4):
            for part in np.array_split(rng.permutation(len(finalists)), 4):
                totals[part] += self.gains(finalists[part])
        chosen: list[np.ndarray] = []
        for pair in finalists[np.argsort(-totals)]:
            if len(chosen) < count and not np.isin(pair, chosen).any():
                chosen.append(pair)
        return np.array(chosen)


def search(model: Model, dataset: rg.Dataset, targets: rg.Labelled, budgets: list[int]) -> list[np.ndarray]:
    """Returns the flips for each of the rising `budgets`."""
    rng, pairs, found = np.random.default_rng(0), dataset.pairs, []
    size = dataset.num_nodes, dataset.num_edges + budgets[-1] + _AT_ONCE
    for budget in budgets:
        while left := budget - len(pair_sets.toggled(dataset.pairs, pairs)):
            flips = _Round(model, pairs, size, targets).best(rng, min(left, _FLIPS_A_ROUND))
            pairs = pair_sets.toggled(pairs, flips)
        found.append(pair_sets.toggled(dataset.pairs, pairs))
    return found
