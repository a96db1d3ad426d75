"""One round of the search among nodes: take some flips out, weigh them against new ones, refill, and judge.

Each step is a pure function that is compiled alone. None holds the victim, and only the small ones hold the
threat's rules, so one set of programs serves every victim, budget and seed on a graph.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, UInt32

from attacks.anneal import proposals
from attacks.anneal.aim import Aim, Softness, Tally
from attacks.anneal.board import Board, Flips, chosen, no_flips
from attacks.anneal.draws import Draws
from attacks.anneal.effort import Shape
from attacks.anneal.oracle import Oracle
from attacks.anneal.proposals import OpenNodes, View
from attacks.anneal.spacing import apart, best, credits
from robustgraph.models.local_updates import Around, Convolution
from robustgraph.threats.rules import Rules
from robustgraph.threats.victim import Scores

_TAU, _RELEASED = (0.05, 0.008), (0.45, 0.12)
"""The first and last values of the step's width, and of the share of `Shape.moves` that is taken out."""
_TEMPERATURE, _NOISE, _TRIAL_NOISE = 0.3, 0.04, 0.1
"""In units of what a flip gains, so that they suit one target as well as thousands."""
_BLIND_EVERY = 8
"""One trial pass in so many ignores the guide, which may be wrong about the victim."""


class Problem(struct.PyTreeNode):
    """What stays the same from round to round."""

    board: Board
    aim: Aim
    guide: Convolution
    budget: Int[Array, ""]
    rounds: Int[Array, ""]
    trials: Int[Array, ""]
    """Passes of far-apart moves in a round. With none, the guide's gains are taken on trust."""
    filling: Bool[Array, ""]
    """Only add flips."""
    prior: Float[Array, ""]
    """The guide's share in a gain that was measured, which other moves in the same pass disturb."""
    reliance: Float[Array, ""]
    """The guide's share in the scores that proposals start from, for a victim that gives only classes."""
    shape: Shape = struct.field(pytree_node=False)


class Search(NamedTuple):
    problem: Problem
    rules: Rules
    tally: Tally
    oracle: Oracle


class Chain(NamedTuple):
    """The state of one search."""

    seed: UInt32[Array, ""]
    slopes: Float[Array, "2"]
    """The first and last `Softness.slope`."""
    round: Int[Array, ""]
    flips: Flips
    scores: Scores
    leaders: Flips
    """The best moves that the last round passed over."""
    price: Float[Array, ""]
    """What the flips that were put in have lately gained."""
    grew: Bool[Array, ""]
    best: Flips
    best_harm: Float[Array, ""]
    best_count: Float[Array, ""]

    @property
    def draws(self) -> Draws:
        return Draws(self.seed).at(self.round)


class TriedMoves(NamedTuple):
    """A round's moves, which begin with the flips that it took out, and what is known of their gains."""

    moves: Flips
    guessed: Float[Array, "moves"]
    gains: Float[Array, "moves"]
    known: Bool[Array, "moves"]
    around: Around
    shares: Float[Array, "nodes"]


def one_round(search: Search, chain: Chain, repeat: Callable[..., Any]) -> Chain:
    """Makes `queries_a_round` queries. `repeat` is `lax.fori_loop`, or the same on the host."""
    problem, rules, tally, oracle = search
    nothing = no_flips(problem.shape.moves)
    kept, freed = _release(problem, chain)
    left, open_ = _room(rules, kept)
    tried = _permitted(left, _propose(problem, chain, kept, freed, open_, oracle(kept, nothing, chain.round)))

    def trial(number: Array, tried: TriedMoves) -> TriedMoves:
        places, moves = _next_trial(problem, chain, tried, number)
        return _measured(problem, chain, kept, tried, places, moves, oracle(kept, moves, chain.round))

    new, chain = _choose(problem, chain, kept, repeat(0, problem.trials, trial, tried))
    flips, feasible = _refill(rules, left, kept, new)
    # Judged on the noise that chose them, the moves would be fitted to it.
    scores = oracle(flips, nothing, chain.round)
    if random := oracle.victim.abilities.random:
        chain = chain._replace(scores=oracle(chain.flips, nothing, chain.round))
    chain = _judge(problem, chain, flips, feasible, scores, tally.harm(scores))
    return chain._replace(best=chain.flips) if random else chain


def queries_a_round(trials: int, random: bool) -> int:
    return trials + 2 + random


def _between(problem: Problem, chain: Chain, first: Any, last: Any) -> Array:
    return first * (last / first) ** jnp.minimum(chain.round / problem.rounds, 1)


def _heat(problem: Problem, chain: Chain) -> Array:
    return chain.price * jnp.maximum(1 - chain.round / problem.rounds, 0)


def _softness(problem: Problem, chain: Chain) -> Softness:
    return Softness(_between(problem, chain, *_TAU), _between(problem, chain, *chain.slopes))


@jax.jit
def _release(problem: Problem, chain: Chain) -> tuple[Flips, Flips]:
    """Takes out flips that lie apart, so that the round can put all of them back."""
    draws, flips, most = chain.draws, chain.flips, problem.shape.moves
    merits = draws.uniform("release", len(flips.live))
    slots, freed = best(flips, merits, most)
    freed = freed.only(apart(freed, merits[slots], problem.board.neighbours(flips)))
    usual = jnp.minimum(most, problem.budget / 4 + 2) * _between(problem, chain, *_RELEASED)
    count = jnp.maximum(usual + 2 * draws.uniform("count"), 1)
    building = (flips.live.sum() < problem.budget) & (chain.grew | (chain.round % 2 == 0))
    freed = freed.only((jnp.cumsum(freed.live) <= count) & ~building & ~problem.filling)
    return flips._replace(live=flips.live.at[slots].set(flips.live[slots] & ~freed.live)), freed


@jax.jit
def _room(rules: Rules, kept: Flips) -> tuple[Rules, OpenNodes]:
    left = rules.spend(kept.ends, kept.deletes, kept.live)
    masks = *left.ends(False), left.ends(True)[0]
    return left, OpenNodes(*(jnp.asarray(mask) for mask in masks))


@jax.jit
def _propose(
    problem: Problem, chain: Chain, kept: Flips, freed: Flips, open_: OpenNodes, scores: Scores
) -> TriedMoves:
    board, aim, softness, trusted = problem.board, problem.aim, _softness(problem, chain), problem.trials == 0
    state = problem.guide.on(*board.edited(kept))
    seen = scores + problem.reliance * (state.logits - scores)
    view = View(
        board, aim, softness, problem.guide, state, seen, board.neighbours(kept), aim.each(seen, softness)
    )
    drawn = proposals.drawn(view, chain.draws, problem.shape, open_, freed, jnp.where(trusted, 0, 1.0))
    moves = freed.joined(board.fresh(chain.draws, chain.flips, chain.leaders.joined(drawn)))
    guessed, count = proposals.gains(view, moves), aim.each(scores, softness)
    rest = 0, len(moves.live) - len(freed.live)
    losses = jnp.pad(credits(board, kept, freed, aim.each(chain.scores, softness) - count), rest)
    known = trusted | jnp.pad(freed.live, rest)
    return TriedMoves(moves, guessed, jnp.where(trusted, guessed, losses), known, view.around, count)


@jax.jit
def _permitted(left: Rules, tried: TriedMoves) -> TriedMoves:
    return tried._replace(moves=tried.moves.only(left.allows(tried.moves.ends, tried.moves.deletes)))


@jax.jit
def _next_trial(problem: Problem, chain: Chain, tried: TriedMoves, number: Array) -> tuple[Array, Flips]:
    noise = chain.draws.at(number).gumbel("trial", len(tried.guessed))
    blind = (chain.round * problem.trials + number + 1) % _BLIND_EVERY == 0
    merits = jnp.where(blind, noise, tried.guessed + _TRIAL_NOISE * chain.price * noise)
    untried = tried.moves.only(~tried.known)
    return best(untried.only(apart(untried, merits, tried.around)), merits, problem.shape.moves)


@jax.jit
def _measured(
    problem: Problem,
    chain: Chain,
    kept: Flips,
    tried: TriedMoves,
    places: Array,
    moves: Flips,
    scores: Scores,
) -> TriedMoves:
    change = problem.aim.each(scores, _softness(problem, chain)) - tried.shares
    places = jnp.where(moves.live, places, len(tried.gains))
    gains = tried.gains.at[places].set(credits(problem.board, kept, moves, change), mode="drop")
    return tried._replace(gains=gains, known=tried.known.at[places].set(True, mode="drop"))


@jax.jit
def _choose(problem: Problem, chain: Chain, kept: Flips, tried: TriedMoves) -> tuple[Flips, Chain]:
    """Picks the moves that refill the budget, and goes on to the next round's draws and noise."""
    most = problem.shape.moves
    gains = tried.gains + problem.prior * (tried.guessed - tried.gains)
    merits = gains + _NOISE * _heat(problem, chain) * chain.draws.gumbel("refill", len(gains))
    moves = tried.moves.only(tried.known & (merits > 0))
    places, new = best(moves.only(apart(moves, merits, tried.around)), merits, most)
    new = new.only(jnp.arange(most) < problem.budget - kept.live.sum())
    paid = jnp.sum(jnp.where(new.live, gains[places], 0)) / jnp.maximum(new.live.sum(), 1)
    price = jnp.where(paid > 0, jnp.where(chain.price > 0, 0.8 * chain.price + 0.2 * paid, paid), chain.price)
    passed = moves._replace(live=moves.live.at[places].set(moves.live[places] & ~new.live))
    return new, chain._replace(round=chain.round + 1, leaders=best(passed, merits, most)[1], price=price)


@jax.jit
def _refill(rules: Rules, left: Rules, kept: Flips, new: Flips) -> tuple[Flips, Bool[Array, ""]]:
    """Returns the new set, and whether it obeys the rules. A flip that is gone may have made room."""
    new = new._replace(live=left.select(new.ends, new.deletes, new.live))
    empty = jax.lax.top_k((~kept.live).astype(jnp.float32), len(new.live))[1]
    return kept.placed(empty, new), ~jnp.any(left.spend(new.ends, new.deletes, new.live).overdrawn(rules))


@jax.jit
def _judge(
    problem: Problem, chain: Chain, flips: Flips, feasible: Array, scores: Scores, harm: Array
) -> Chain:
    """Accepts the round by the Metropolis rule, and keeps the best set by the exact metric."""
    aim, softness = problem.aim, _softness(problem, chain)
    gain = jnp.sum(aim.each(scores, softness) - aim.each(chain.scores, softness))
    accepted = feasible & (
        gain >= _TEMPERATURE * _heat(problem, chain) * jnp.log(chain.draws.uniform("accept"))
    )
    count = aim.closeness(scores)
    better = feasible & ((harm > chain.best_harm) | ((harm == chain.best_harm) & (count > chain.best_count)))
    now = chosen(accepted, (flips, scores), (chain.flips, chain.scores))
    record = chosen(better, (flips, harm, count), (chain.best, chain.best_harm, chain.best_count))
    grew = accepted & (flips.live.sum() > chain.flips.live.sum())
    return chain._replace(
        flips=now[0], scores=now[1], grew=grew, best=record[0], best_harm=record[1], best_count=record[2]
    )
