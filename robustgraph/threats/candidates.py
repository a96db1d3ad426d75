"""Draws candidate pairs on the host. Nodes are drawn directly, so no pair index can overflow."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Labelled
from robustgraph.threats.ledger import Ledger

PairFilter = Callable[[np.ndarray], np.ndarray]
_LISTABLE_PAIRS = 20_000_000
_COUNTABLE_PAIRS = 5_000_000
_ROUNDS = 64


def host_generator(key: PRNGKeyArray) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.bits(key, (4,))))


def open_nodes(ledger: Ledger) -> np.ndarray:
    """Lists the nodes at which the threat leaves room for a flip of either kind."""
    rules = ledger.threat_rules
    return np.flatnonzero(np.any([*rules.ends(False), *rules.ends(True)], axis=0))


def count_open(ledger: Ledger) -> int:
    """Counts the pairs of open nodes that lie in one graph."""
    return _count_among(ledger, open_nodes(ledger))


def _count_among(ledger: Ledger, nodes: np.ndarray) -> int:
    groups = ledger.rules.groups
    sizes = np.bincount(groups.group_of[nodes]) if groups else np.array([len(nodes)])
    return int(np.sum(pair_sets.count_among(sizes, ledger.directed)))


def _count_between(ledger: Ledger, acting: np.ndarray, other: np.ndarray) -> int:
    """Counts the pairs of an acting node and another one that lie in one graph."""
    group_of = ledger.rules.groups.group_of if ledger.rules.groups else np.zeros(ledger.num_nodes, int)
    firsts, seconds, both = (
        np.bincount(group_of, marks).astype(int) for marks in (acting, other, acting & other)
    )
    twice = 0 if ledger.directed else both * (both - 1) // 2
    return int(np.sum(firsts * seconds - both - twice))


def count_allowed(ledger: Ledger) -> int:
    """Counts the pairs that the threat allows as the next flip, whatever an attack's own rules say.

    Under a rule that judges pairs and not nodes, on a graph too large to list them, it is an upper bound.
    """
    rules, used = ledger.threat_rules, pair_sets.merged(ledger.clean, ledger.flips, directed=ledger.directed)
    edges = ledger.clean[~pair_sets.contains(ledger.flips, ledger.clean, ledger.directed)]
    deletions = int(rules.allows(edges, np.ones(len(edges), bool)).sum())
    acting, other = rules.ends(False)
    nodes = np.flatnonzero(acting | other)
    insertions = _count_among(ledger, nodes)
    if not any(rule.pairwise and not rule.sided and rule is not rules.groups for rule in rules.each):
        insertions = _count_between(ledger, acting, other)
    elif insertions <= _COUNTABLE_PAIRS:
        groups = rules.groups.group_of if rules.groups else np.zeros(ledger.num_nodes, int)
        listed = _pairs_within(np.random.default_rng(0), groups, nodes, insertions)
        listed = pair_sets.both_ways(listed, ledger.directed)
        insertions = int(rules.allows(listed, np.zeros(len(listed), bool)).sum())
    return deletions + insertions - int(rules.allows(used, np.zeros(len(used), bool)).sum())


def _pairs_within(
    rng: np.random.Generator, group_of: np.ndarray, nodes: np.ndarray, count: int
) -> np.ndarray:
    """Draws `count` uniform pairs of `nodes` that share a group, or lists all if there are no more."""
    nodes = nodes[np.argsort(group_of[nodes], kind="stable")]
    groups = group_of[nodes]
    later = groups.searchsorted(groups, "right") - np.arange(len(nodes)) - 1
    ends, total = np.cumsum(later), later.sum()
    numbers = np.arange(total) if total <= count else rng.integers(total, size=count)
    firsts = ends.searchsorted(numbers, "right")
    return np.column_stack([nodes[firsts], nodes[firsts + ends[firsts] - numbers]])


def all_pairs(num_nodes: int, directed: bool = False) -> np.ndarray:
    """Returns every pair, in canonical order."""
    ends = np.nonzero(~np.eye(num_nodes, dtype=bool)) if directed else np.triu_indices(num_nodes, 1)
    return np.column_stack(ends).astype(np.int32)


def pairs_at(node: int, num_nodes: int, directed: bool = False) -> np.ndarray:
    """Returns every pair that holds `node`."""
    others = np.delete(np.arange(num_nodes, dtype=np.int32), node)
    pairs = np.column_stack([np.minimum(others, node), np.maximum(others, node)]).astype(np.int32)
    return pair_sets.both_ways(pairs, directed)


def near_targets(targets: Labelled, ledger: Ledger) -> np.ndarray:
    """Returns the targets, and for a targeted attack their neighbours too. In a collection, their nodes."""
    nodes = open_nodes(ledger) if ledger.rules.groups else np.asarray(targets.nodes)
    if not ledger.threat.targeted:
        return nodes
    return np.union1d(nodes, ledger.clean[np.isin(ledger.clean, nodes).any(axis=1)])


def _codes_between(
    rng: np.random.Generator, firsts: np.ndarray, seconds: np.ndarray, count: int, directed: bool
) -> np.ndarray:
    """Draws enough uniform pairs for about `count` distinct ones, or lists all if there are not many more."""
    if (total := len(firsts) * len(seconds)) <= 4 * count:
        u, v = np.repeat(firsts, len(seconds)), np.tile(seconds, len(firsts))
    else:
        size = count + min(count // 4, count // 64 + 2 * count**2 // total) + 16
        u, v = rng.choice(firsts, size), rng.choice(seconds, size)
    return pair_sets.codes_between(u, v, directed)[u != v]


def sample_insertions(
    rng: np.random.Generator, ledger: Ledger, count: int, anchors: np.ndarray | None = None
) -> np.ndarray:
    """Returns up to `count` distinct pairs that the ledger would allow as insertions, in sorted order.

    They are uniform over such pairs, or, given `anchors`, have one end drawn from those nodes.
    """
    return pair_sets.decode(sample_insertion_codes(rng, ledger, count, anchors))


def sample_insertion_codes(
    rng: np.random.Generator, ledger: Ledger, count: int, anchors: np.ndarray | None = None
) -> np.ndarray:
    """Returns the codes of `sample_insertions`, which are quicker to merge than pairs."""
    (acting, other), directed = ledger.rules.ends(False), ledger.directed
    free = np.flatnonzero(acting | other)
    chosen_ends = anchors is not None
    anchors = np.flatnonzero(acting) if anchors is None else anchors[(acting | other)[anchors]]
    if not len(anchors):
        return np.zeros(0, np.int64)
    if ledger.rules.groups:
        pairs = _pairs_within(rng, ledger.rules.groups.group_of, free, 2 * count + 16)
        drawn = pair_sets.encode(pair_sets.both_ways(pairs, directed), directed)
    elif directed:  # the source of an arc is the end that acts
        sides = [(anchors[acting[anchors]], np.flatnonzero(other))]
        sides += [(np.flatnonzero(acting), anchors[other[anchors]])] * chosen_ends
        drawn = np.concatenate([_codes_between(rng, *side, count, directed) for side in sides])
    elif acting[anchors].all():
        drawn = _codes_between(rng, anchors, free, count, directed)
    else:  # an anchor that cannot act needs a partner that can
        sides = [(anchors[acting[anchors]], free), (anchors[~acting[anchors]], np.flatnonzero(acting))]
        drawn = np.concatenate([_codes_between(rng, *side, count, directed) for side in sides])
    codes = pair_sets.distinct(drawn)
    chosen = ~ledger.is_taken(codes)
    for rule in ledger.rules.each:
        if rule.pairwise:
            chosen &= rule.allows(pair_sets.decode(codes), np.zeros(len(codes), bool))
    return codes[thinned(rng, chosen, count)]


def thinned(rng: np.random.Generator, chosen: np.ndarray, count: int) -> np.ndarray:
    """Clears a mask at random, in place, until it marks at most `count`."""
    if len(places := np.flatnonzero(chosen)) > count:
        chosen[rng.choice(places, len(places) - count, replace=False, shuffle=False)] = False
    return chosen


def insert_at_random(
    rng: np.random.Generator, ledger: Ledger, count: int, wanted: PairFilter | None = None
) -> int:
    """Makes up to `count` uniform insertions among the pairs that are `wanted`. Returns how many."""
    count, made = min(count, ledger.remaining), 0

    def offer(pairs: np.ndarray) -> int:
        return ledger.take(rng.permutation(pairs if wanted is None else pairs[wanted(pairs)]), count - made)

    for _ in range(_ROUNDS):
        if made == count:
            return made
        made += offer(sample_insertions(rng, ledger, 2 * (count - made) + 64))
    # Allowed pairs are so rare that sampling misses them, so list them all if that is possible.
    listed = count_open(ledger)
    return made + (offer(sample_insertions(rng, ledger, listed)) if listed <= _LISTABLE_PAIRS else 0)


def spend_the_rest(rng: np.random.Generator, ledger: Ledger) -> None:
    """Spends what is left of the budget on any allowed pairs: insertions first, then deletions."""
    insert_at_random(rng, ledger, ledger.remaining)
    if ledger.remaining:
        ledger.take(rng.permutation(ledger.clean))
