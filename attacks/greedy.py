"""Greedy attacks: take a gradient over all pairs, make the best flips, and repeat."""

import itertools
from collections.abc import Callable

import numpy as np

from attacks.pair_gradient import PairGradient
from attacks.pair_search import allowed_flips, best_flips, default_tile_size
from robustgraph import devices, progress
from robustgraph.errors import CannotAttackError
from robustgraph.graphs.graph import Graph
from robustgraph.threats.candidates import spend_the_rest
from robustgraph.threats.ledger import Ledger

_PATIENCE = 5
"""Rounds on end whose gradient is not finite before giving up. Each has a seed of its own."""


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
) -> dict[str, int]:
    """Spends the budget in rounds. `gradient` gets the round's number and the graph as it is by then.

    Returns counts for the notes.
    """
    # The degree test holds for one flip from the present degrees, not for several.
    count = 1 if test_degrees else flips_a_round
    tile_size = default_tile_size(ledger.num_nodes, count == 1)
    mesh = devices.mesh() if ledger.num_nodes > tile_size else None
    broken_rounds = broken_on_end = 0
    try:
        for round_number in itertools.takewhile(lambda _: ledger.remaining, itertools.count()):
            progress.report(name, ledger.budget - ledger.remaining, ledger.budget)
            slopes = gradient(round_number, ledger.graph())
            # The offsets are sums over every factor of the gradient.
            if not np.isfinite(slopes.offset).all():
                broken_rounds, broken_on_end = broken_rounds + 1, broken_on_end + 1
                if broken_on_end == _PATIENCE:
                    raise _refusal(name, "is not finite. Lower its learning rate, or scale the features down")
                continue
            broken_on_end, allowed = 0, allowed_flips(ledger, test_degrees)
            scores, pairs = map(np.asarray, best_flips(slopes, allowed, tile_size, mesh, count == 1))
            order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > -np.inf)]
            if ledger.remaining == ledger.budget and len(order) and not scores[order].any():
                raise _refusal(name, "is 0 for every allowed flip")
            if not ledger.take(pairs[order] if count == 1 else _disjoint(pairs[order]), count):
                break
    finally:
        progress.report(name, ledger.budget, ledger.budget)
    barred = test_degrees and ledger.remaining and _has_flip(ledger)
    return {"non_finite_steps": broken_rounds, "barred_by_degree_test": ledger.remaining if barred else 0}


def _has_flip(ledger: Ledger) -> bool:
    """Whether the ledger allows any flip, by the singleton rule too."""
    trial = ledger.fork()
    spend_the_rest(np.random.default_rng(0), trial)
    return trial.remaining < ledger.remaining


def _refusal(name: str, found: str) -> CannotAttackError:
    return CannotAttackError(
        f"{name} cannot attack this graph, since the gradient of its surrogate {found}. "
        "`attack='dice'` needs no gradient, and `attack='meta-pgd'` takes the victim's own."
    )
