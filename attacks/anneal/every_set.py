"""Tries every set of flips, where there are so few that this costs less than a search."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from attacks.anneal.inquiry import Found, Inquiry, taken
from robustgraph.graphs import pairs as pair_sets
from robustgraph.threats.candidates import all_pairs, open_nodes
from robustgraph.threats.ledger import Ledger

_MOST_PAIRS = 20_000


def few_flips(start: Ledger) -> np.ndarray | None:
    """Lists the flips that an allowed set could hold, or returns None if they could be many."""
    start = start.fork()
    start.rules = start.rules.lasting
    nodes = open_nodes(start)
    if pair_sets.count_among(len(nodes), start.directed) > _MOST_PAIRS:
        return None
    pairs = nodes[all_pairs(len(nodes), start.directed)]
    return pairs[start.allows(pairs)]


def count_sets(flips: int, sizes: range) -> int:
    """Counts the sets of these sizes. The count stops at the 64th size, by which it is far too large."""
    return sum(math.comb(flips, size) for size in sizes[:64])


def sets_of(flips: int, sizes: range) -> Iterator[tuple[int, ...]]:
    return itertools.chain.from_iterable(itertools.combinations(range(flips), size) for size in sizes)


def best_set(inquiry: Inquiry, start: Ledger, flips: np.ndarray) -> Found:
    """Returns the most harmful set, and of equals the one that leaves the lowest margins."""
    aim = inquiry.aim()
    best, most = start, (-np.inf, -np.inf)
    for places in sets_of(len(flips), range(start.budget + 1)):
        if len((ledger := taken(start, flips[list(places)])).flips) == len(places):
            scores = inquiry.ask(inquiry.oracle, flips=inquiry.slotted(ledger.flips))
            if (own := (float(inquiry.tally.harm(scores)), float(aim.closeness(scores)))) > most:
                best, most = ledger, own
    return Found(best, 0.0)
