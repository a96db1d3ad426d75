"""The search for an attacker who controls some nodes, against a victim without local updates.

Its best flips often share an end, such as a hub that many of its nodes link to, so they cannot be tried far
apart. Here each flip serves one target instead. A pass tries one move for each of many targets, and credits
it with the change at that target alone. A second pass then judges the moves that gained, all together.
"""

from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse

from attacks.anneal.aim import Aim, Softness
from attacks.anneal.among_nodes import Allowance, search_nodes
from attacks.anneal.effort import FEWEST_QUERIES
from attacks.anneal.inquiry import Found, Inquiry, taken
from robustgraph import progress
from robustgraph.graphs import pairs as pair_sets
from robustgraph.threats.ledger import Ledger

_TAU, _SLOPE = (0.1, 0.02), (12.0, 2.0)
_WAYS = 9
_EXPLORED, _MEMORY = 0.3, 0.98
"""The share of the moves whose way is drawn evenly, and how slowly a way's record fades."""
_MOST_MOVES = 256


@jax.jit
def _judged(aim: Aim, scores: jax.Array, softness: Softness) -> tuple[jax.Array, jax.Array]:
    return aim.each(scores, softness), aim.margins(scores)


class Plan(NamedTuple):
    """Flips, each with its controlled end first, and the target that each was made for."""

    pairs: np.ndarray
    serves: np.ndarray

    def only(self, kept: np.ndarray) -> "Plan":
        return Plan(self.pairs[kept], self.serves[kept])

    def after(self, moves: "Moves") -> "Plan":
        kept = self.only(~np.isin(np.arange(len(self.pairs)), moves.drops))
        return Plan(np.vstack([kept.pairs, moves.pairs]), np.concatenate([kept.serves, moves.serves]))


class Moves(NamedTuple):
    """New flips. Each takes the place of the plan's flip at `drops`, or of none if that is -1."""

    pairs: np.ndarray
    serves: np.ndarray
    drops: np.ndarray
    ways: np.ndarray

    def only(self, kept: np.ndarray) -> "Moves":
        return Moves(*(part[kept] for part in self))


class Proposer:
    """Draws moves in several ways, and favours those that have lately gained."""

    def __init__(self, inquiry: Inquiry, start: Ledger) -> None:
        control, count = start.threat.control, start.num_nodes
        assert control is not None
        self.rng, self.start = inquiry.rng, start
        self.each = np.inf if control.own_budget is None else control.own_budget
        self.acts = np.isin(np.arange(count), control.nodes)
        self.actors = np.flatnonzero(self.acts)
        arcs = start.clean if start.directed else np.vstack([start.clean, start.clean[:, ::-1]])
        self.out = scipy.sparse.csr_array((np.ones(len(arcs)), tuple(arcs.T)), (count, count))
        self.near = scipy.sparse.csr_array(self.out + 3 * self.out.T)  # a node mostly hears its sources
        self.allies = scipy.sparse.csr_array(self.out.T.multiply(self.acts[None]))
        self.allies.eliminate_zeros()
        self.sources = scipy.sparse.csr_array(self.out.T)
        self.gained, self.tried = np.ones(_WAYS), np.ones(_WAYS)

    def planned(self, pairs: np.ndarray, targets: np.ndarray) -> Plan:
        """Guesses whom the flips of another search serve."""
        pairs = np.where(self.acts[pairs[:, :1]], pairs, pairs[:, ::-1])
        nearest = targets[np.asarray(self.near[targets].argmax(axis=0)).ravel()]
        nearest[targets] = targets
        is_target = nearest[pairs] == pairs
        touches = np.asarray(self.near[targets].sum(axis=0)).ravel()[pairs] > 0
        second = is_target[:, 1] | (~is_target[:, 0] & ~touches[:, 0])
        return Plan(pairs, nearest[np.where(second, pairs[:, 1], pairs[:, 0])])

    def learn(self, moves: Moves, gains: np.ndarray) -> None:
        self.gained = _MEMORY * self.gained + np.bincount(moves.ways, gains > 0, _WAYS)
        self.tried = _MEMORY * self.tried + np.bincount(moves.ways, minlength=_WAYS)

    def moves(self, plan: Plan, targets: np.ndarray, most: int) -> Moves:
        """Returns up to `most` allowed moves, no two of which have an actor or a target in common."""
        rng, start, rates = self.rng, self.start, (self.gained + 0.01) / (self.tried + 1)
        serves = rng.choice(targets, 3 * most)
        ways = rng.choice(_WAYS, len(serves), p=_EXPLORED / _WAYS + (1 - _EXPLORED) * rates / rates.sum())
        spent = np.bincount(plan.pairs[:, 0], minlength=start.num_nodes)
        pairs = self._pairs(plan, serves, spent)[ways, np.arange(len(ways))]
        order = rng.permutation(len(plan.pairs))
        of_actor = np.full(start.num_nodes, -1)
        of_actor[plan.pairs[order, 0]] = order
        drops = np.where(spent[pairs[:, 0]] >= self.each, of_actor[pairs[:, 0]], -1)
        moves = Moves(pairs, serves, drops, ways).only(pairs.min(axis=1) >= 0)
        moves = moves.only(~pair_sets.contains(plan.pairs, moves.pairs, start.directed))
        moves = moves.only(start.rules.lasting.allows(moves.pairs, start.is_clean_edge(moves.pairs)))
        moves = self._apart(plan, moves, order, most)
        kept = plan.only(~np.isin(np.arange(len(plan.pairs)), moves.drops)).pairs
        left = start.rules.spend(kept, start.is_clean_edge(kept))
        wanted = np.ones(len(moves.pairs), bool)
        return moves.only(left.select(moves.pairs, start.is_clean_edge(moves.pairs), wanted))

    def _apart(self, plan: Plan, moves: Moves, order: np.ndarray, most: int) -> Moves:
        """Where the total budget is spent, a move also takes the place of any flip."""
        kept, used, room, spare = [], set(), self.start.budget - len(plan.pairs), order.tolist()
        for place, (pair, target, drop) in enumerate(
            zip(moves.pairs.tolist(), moves.serves, moves.drops, strict=True)
        ):
            if drop < 0 and room <= 0:
                if not spare:
                    break
                drop = moves.drops[place] = spare.pop()
            claims = {("target", target), ("actor", pair[0]), frozenset(pair)}
            claims |= {("target", plan.serves[drop]), ("flip", drop)} if drop >= 0 else set()
            if used.isdisjoint(claims) and len(kept) < most:
                used |= claims
                room -= drop < 0
                kept.append(place)
        return moves.only(np.array(kept, int))

    def _pairs(self, plan: Plan, targets: np.ndarray, spent: np.ndarray) -> np.ndarray:
        """Returns for each way a flip for each target. An end of -1 stands for none."""
        rng, count = self.rng, len(targets)
        idle = self.actors[spent[self.actors] < self.each]
        helpers = rng.choice(idle if len(idle) and rng.random() < 0.7 else self.actors, count)
        allies = self._one_of(self.allies, targets)
        partners = self._partners(plan, count)
        # A flip that served the target well may do so again, from another node.
        order, copied = rng.permutation(len(plan.pairs)), np.full((self.start.num_nodes, 2), -1)
        copied[plan.serves[order]] = plan.pairs[order]
        ends = [
            (targets, partners),
            (targets, self._one_of(self.out, targets)),
            (allies, partners),
            (allies, targets),
            (helpers, targets),
            (helpers, self._one_of(self.sources, targets)),
            (helpers, self._one_of(self.near, targets)),
            (helpers, copied[targets, 1]),
            (copied[targets, 0], partners),
        ]
        return np.stack([np.column_stack(pair) for pair in ends])

    def _partners(self, plan: Plan, count: int) -> np.ndarray:
        """Draws from the partners in use, from the nodes by their degree, and from all alike."""
        rng, nodes = self.rng, np.arange(self.start.num_nodes)
        pools = [pool for pool in (plan.pairs[:, 1],) * 2 + (self.start.clean.ravel(), nodes) if len(pool)]
        drawn = np.stack([rng.choice(pool, count) for pool in pools])
        return drawn[rng.integers(len(pools), size=count), np.arange(count)]

    def _one_of(self, lists: scipy.sparse.csr_array, nodes: np.ndarray) -> np.ndarray:
        first, sizes = lists.indptr[nodes], lists.indptr[nodes + 1] - lists.indptr[nodes]
        if not lists.nnz:
            return np.full(len(nodes), -1)
        places = np.where(sizes > 0, first + self.rng.integers(np.maximum(sizes, 1)), 0)
        return np.where(sizes > 0, lists.indices[places], -1)


def search_controlled(
    inquiry: Inquiry,
    start: Ledger,
    hint: Ledger,
    sloped: Ledger | None,
    allowance: Allowance,
    scores_only: bool,
) -> Found:
    """Goes on from the better of the `hint` and a gradient attack's flips, first with the usual rounds.

    Those take both ends of a flip to hear each other, so on a directed graph they are left out.
    """
    if sloped is not None:
        hint = max(sloped, hint, key=lambda ledger: inquiry.harm(ledger.flips))
    own = allowance.queries // 3
    if inquiry.random or (own < FEWEST_QUERIES and not start.directed):
        return search_nodes(inquiry, start, hint, allowance, scores_only)
    if not start.directed:
        shared = allowance._replace(queries=allowance.queries - own)
        hint = search_nodes(inquiry, start, hint, shared, scores_only).ledger
    elif sloped is None:
        own = allowance.queries
    return _improved(inquiry, start, hint, min(inquiry.queries + own, allowance.queries))


def _improved(inquiry: Inquiry, start: Ledger, first: Ledger, queries: int) -> Found:
    """Improves on the flips of `first`, until the run has made at most so many queries."""
    proposer, aim, targets = Proposer(inquiry, start), inquiry.aim(), np.asarray(inquiry.tally.items)

    def scored(plan: Plan) -> np.ndarray:
        return inquiry.ask(inquiry.oracle, flips=inquiry.slotted(plan.pairs))

    plan, before = proposer.planned(first.flips, targets), inquiry.queries
    scores, width = scored(plan), float(min(len(targets), _MOST_MOVES))
    best, most = plan, float(inquiry.tally.harm(scores))
    earlier = most
    for _ in progress.track(range(queries - before), "Anneal"):
        done = (inquiry.queries - before) / (queries - before)
        softness = Softness(*(a * (b / a) ** done for a, b in (_TAU, _SLOPE)))
        shares, margins = map(np.asarray, _judged(aim, scores, softness))
        if not len(standing := targets[margins[targets] >= 0]) or inquiry.queries + 2 > queries:
            break
        earlier = most if done < 0.9 else earlier
        if not len((moves := proposer.moves(plan, standing, round(width))).pairs):
            continue
        change = np.asarray(_judged(aim, scored(plan.after(moves)), softness)[0]) - shares
        others = np.append(plan.serves, -1)[moves.drops]
        gains = change[moves.serves] + change[others] * ((others >= 0) & (others != moves.serves))
        if not (gains > 0).any():
            proposer.learn(moves, gains)
            continue
        tried = plan.after(moves.only(gains > 0))
        tried = tried.only(pair_sets.contains(taken(start, tried.pairs).flips, tried.pairs, start.directed))
        answer = scored(tried)
        accepted = np.sum(np.asarray(_judged(aim, answer, softness)[0]) - shares) > 0
        proposer.learn(moves, gains * accepted)
        width = np.clip(width * (1.1 if accepted else 0.9), 2, min(len(targets) + 1, _MOST_MOVES))
        if accepted:
            plan, scores = tried, answer
        if (harm := float(inquiry.tally.harm(answer))) > most or (accepted and harm == most):
            best, most = tried, harm
    return Found(taken(start, best.pairs), most - earlier)
