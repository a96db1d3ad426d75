"""Greedy attacks: take a gradient over all pairs, make the best flips, and repeat."""

from collections.abc import Callable

import numpy as np

from attacks.ledger import Ledger
from attacks.pair_gradient import PairGradient
from attacks.pair_search import best_flips, default_tile_size, openings
from robustgraph import devices, progress
from robustgraph.graph import Graph


def _disjoint(pairs: np.ndarray) -> np.ndarray:
    """Drops each pair that shares a node with an earlier one that was kept.

    The steepest pairs are near copies at one node, whose first flip uses up most of what all of them promise.
    """
    used, kept = set(), []
    for number, pair in enumerate(pairs.tolist()):
        if used.isdisjoint(pair):
            used.update(pair)
            kept.append(number)
    return pairs[kept]


def flip_greedily(
    ledger: Ledger,
    gradient: Callable[[int, Graph], PairGradient],
    name: str,
    flips_a_round: int = 1,
    test_degrees: bool = False,
) -> None:
    """Spends the budget in rounds. `gradient` gets the round's number and the graph as it is by then."""
    # The degree test holds for one flip from the present degrees, not for several.
    count = 1 if test_degrees else flips_a_round
    tile_size = default_tile_size(ledger.num_nodes, count == 1)
    mesh = devices.mesh() if ledger.num_nodes > tile_size else None
    for round_number in range(ledger.budget):
        progress.report(name, ledger.budget - ledger.remaining, ledger.budget)
        if not ledger.remaining:
            break
        found = best_flips(
            gradient(round_number, ledger.graph()),
            openings(ledger, test_degrees),
            tile_size,
            mesh,
            count == 1,
        )
        scores, pairs = map(np.asarray, found)
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > -np.inf)]
        if not ledger.take(pairs[order] if count == 1 else _disjoint(pairs[order]), count):
            break
    progress.report(name, ledger.budget, ledger.budget)
