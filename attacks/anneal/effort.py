"""How hard the search works. It follows from the settings and the sizes, and never from the clock."""

import math
from typing import NamedTuple, Self

import jax

from robustgraph.sizes import Sizes

TRIALS = 4
"""Passes of far-apart moves in a round, where the victim has no local updates."""
RESERVE = 10
"""Queries for scoring the chains' start and the finalists."""
FEWEST_QUERIES = 32
OVERTIME = 3
"""Targets for which no attack is known when the usual queries are spent get so many times more."""
TINY = 20
"""Below so many nodes, moves are tried on the victim even if it has local updates."""
_TINY_QUERIES = 4000
GRADIENT_STEPS = 100
"""Those of the gradient attack that goes first where nodes are controlled."""
_MOST_QUERIES, _QUERY_SECONDS, _OWN_SECONDS = 10_000, 16, 0.0008
_SECONDS_FOR_ALL = 70
_BLOCK_NODES, _BLOCK_TARGETS, _MOST_BLOCKS, _SMALL = 2500, 250, 24, 1000
_COLLECTION_SECONDS, _FOR_THE_FEWEST = 3.0, 3
_FEWEST_TRIES, _MOST_TRIES = 64, 3000
_PASS_NODES, _MOST_PASS_NODES, _COPIES_A_PASS = 2**14, 2**17, 32
"""A CPU's caches favour small passes."""


class Stint(NamedTuple):
    """The length of a search in a collection. It ends with the first limit that it meets."""

    work: float
    """The nodes that the victim is run on in all."""
    queries: float
    tries: float
    """The moves that one graph gets."""
    nodes: int
    """The size of a pass."""

    @classmethod
    def of(
        cls, sizes: Sizes, pass_seconds: float, effort: float, fewest: bool, asked: int, most: float
    ) -> Self:
        """`asked` is the setting `queries`, and `most` the victim's own limit."""
        seconds = _COLLECTION_SECONDS * max(sizes.coras, 0.1) ** 0.5
        passes = min(max(seconds / (pass_seconds + _OWN_SECONDS * sizes.coras), _FEWEST_TRIES), _MOST_TRIES)
        passes *= effort * (_FOR_THE_FEWEST if fewest else 1)
        passes, queries = asked or passes, min(asked or math.inf, most)
        usual = _PASS_NODES if jax.default_backend() == "cpu" else _MOST_PASS_NODES
        nodes = min(usual, 1 << (_COPIES_A_PASS * sizes.nodes).bit_length())
        nodes = max(nodes, min(math.ceil(passes * sizes.nodes / queries), max(sizes.nodes, _MOST_PASS_NODES)))
        return cls(passes * sizes.nodes, queries, max(effort * _MOST_TRIES, asked), nodes)


class Shape(NamedTuple):
    """The sizes of a round's arrays. Budgets up to a fifth of a small graph's edges all share one."""

    slots: int
    moves: int
    """The most flips that a round takes out, tries in one pass, or puts in."""
    blocks: int
    anchors: int
    """In each block, so many nodes look for a partner among four times as many."""

    @classmethod
    def of(cls, sizes: Sizes, targets: int, budget: int) -> Self:
        blocks = max(min(round(sizes.nodes / _BLOCK_NODES), targets // _BLOCK_TARGETS, _MOST_BLOCKS), 1)
        anchors = 48 if sizes.nodes < _SMALL else 128
        moves = blocks * anchors * 3 // 8
        return cls(max(slots_for(sizes, budget), moves), moves, blocks, anchors)

    def rounds_to_fill(self, busy_nodes: float, budget: int) -> int:
        """Estimates the rounds in which an empty set grows to the budget. A node gains one flip a round."""
        return math.ceil(budget / min(self.moves * 3 / 4, max(busy_nodes, 1)))


def slots_for(sizes: Sizes, budget: int) -> int:
    slots = max(min(sizes.edges // 5 + 1, 4096), 16)
    while slots < budget:
        slots *= 2
    return slots


def local_rounds(sizes: Sizes, shape: Shape, busy_nodes: float, budget: int, effort: float) -> int:
    """Returns the rounds of one chain with local updates. They are most on graphs the size of Cora."""
    filling = 2 * shape.rounds_to_fill(busy_nodes, budget)
    return max(math.ceil(effort * (600 * min(sizes.coras, 1 / sizes.coras) ** 0.4 + filling)), filling)


def usual_queries(sizes: Sizes, pass_seconds: float) -> int:
    """Returns the queries of a search without a limit. The slowest victim gets about PRBCD's time."""
    if sizes.nodes < TINY:
        return _TINY_QUERIES
    affordable = (
        _QUERY_SECONDS
        * min(max(sizes.coras, 0.1), sizes.coras**0.5 + 0.1)
        / query_seconds(sizes, pass_seconds)
    )
    return round(min(max(affordable, 300 * min(sizes.coras, 1) ** 0.6, 64), _MOST_QUERIES))


def queries_for_all(sizes: Sizes, pass_seconds: float) -> float:
    """Returns the queries for finding the fewest flips of each target, which may be every scored node."""
    seconds = max(_SECONDS_FOR_ALL * min(sizes.coras**1.3, sizes.coras**0.5), 6)
    return seconds / query_seconds(sizes, pass_seconds)


def query_seconds(sizes: Sizes, pass_seconds: float) -> float:
    """Estimates a query together with the search's own work on it."""
    return pass_seconds + _OWN_SECONDS * (sizes.coras + 2)


def round_seconds(sizes: Sizes, shape: Shape) -> float:
    """Estimates a round with local updates, on one core."""
    return 0.002 * (1 + sizes.coras) + 3e-5 * shape.blocks * shape.anchors * max(sizes.classes / 8, 1)
