"""Runs the search against all the targets of one graph together."""

from typing import Any, NamedTuple

import jax
import numpy as np

from attacks.anneal import guides, piles
from attacks.anneal.aim import leads
from attacks.anneal.board import Flips, no_flips
from attacks.anneal.drivers import driver_for
from attacks.anneal.effort import RESERVE, TRIALS
from attacks.anneal.inquiry import Found, Inquiry, busy_nodes, taken
from attacks.anneal.rounds import Chain, Problem, Search, one_round, queries_a_round
from robustgraph import progress
from robustgraph.models.local_updates import Convolution
from robustgraph.threats.ledger import Ledger

_GENTLE, _STEEP = np.array([4, 1.5]), np.array([12, 8])
"""The range of `Chain.slopes`. Steep ones suit dense graphs, on which a target takes several flips."""
_ROUNDS_A_CHAIN = 150
_PARTS = 10
_PILES_FROM = 80
"""With fewer queries, none are spent on piles."""


class Allowance(NamedTuple):
    """What a search may use.

    Attributes:
      rounds: those of each chain, if the victim has local updates.
      queries: those of the whole run, if it has none.
      chains: the most chains.
    """

    rounds: int
    queries: int
    chains: int


def search_nodes(
    inquiry: Inquiry, start: Ledger, hint: Ledger, allowance: Allowance, scores_only: bool
) -> Found:
    """Returns the most harmful of the `hint`, the best pile, and the sets that the chains find."""
    (guide, exact), first = inquiry.guide(scores_only), hint
    if not exact and allowance.queries >= _PILES_FROM:
        pile = piles.best_pile(inquiry, start, inquiry.aim(), scores_only)
        hint = max(hint, pile, key=lambda ledger: inquiry.harm(ledger.flips))
        # Single flips show a steady victim more than piles do, so its search starts from the hint as given.
        first = hint if inquiry.random else first
    search, chains, each = begin(inquiry, start, first, allowance, guide, exact)
    rounds, drive = int(search.problem.rounds), driver_for(search.oracle.victim, allowance.queries)
    earlier = chains
    for count in progress.track(np.diff(rounds * np.arange(_PARTS + 1) // _PARTS).tolist(), "Anneal"):
        earlier = chains
        if not inquiry.random and _leader(chains).best_harm >= 1:
            break
        chains = drive(one_round, search, chains, count)
        inquiry.queries += each * count * len(chains)
        aim = inquiry.tally.aim(chains[0].scores, inquiry.unit)
        search = search._replace(problem=search.problem.replace(aim=aim))

    found = taken(start, _leader(chains).best.listed())
    harm = inquiry.harm(found.flips)
    before = inquiry.harm(_leader(earlier).best.listed())
    if len(hint.flips) and inquiry.harm(hint.flips) > harm:
        return Found(hint, 0.0)
    return Found(found, max(harm - before, 0.0), harm < 1 and bool(_leader(chains).grew))


def begin(
    inquiry: Inquiry, start: Ledger, hint: Ledger, allowance: Allowance, guide: Convolution, exact: bool
) -> tuple[Search, list[Chain], int]:
    """Returns the search, its chains at their start, and the queries that a chain makes in a round."""
    each = 0 if exact else queries_a_round(TRIALS, inquiry.random)
    rounds, count = allowance.rounds, allowance.chains
    if not exact:
        rounds = (allowance.queries - inquiry.queries - RESERVE) // each
        count = 1 if inquiry.random else min(count, max(rounds // _ROUNDS_A_CHAIN, 1))
        rounds //= count
    # Of a victim that gives only classes, the guide knows better how close each node is to turning.
    flat = len(np.unique(leads(inquiry.clean))) <= 2
    numbers = *np.array([start.budget, rounds, 0 if exact else TRIALS], np.int32), np.False_
    shares = np.array([0.5 if inquiry.random or flat else 0.2, 0.8 * flat], np.float32)
    aim = inquiry.aim()
    fields: Any = (*numbers, *shares)
    problem = jax.device_put(Problem(inquiry.board, aim, guide, *fields, shape=inquiry.shape))
    guess = guides.guessing(inquiry.oracle, guide, np.zeros_like(inquiry.clean))
    search = Search(problem, jax.device_put(start.rules), inquiry.tally, guess if exact else inquiry.oracle)

    flips = inquiry.slotted(hint.flips)
    needed = inquiry.shape.rounds_to_fill(busy_nodes(inquiry, start), hint.remaining)
    if not exact and rounds < 4 * needed:
        guess = guides.guessing(inquiry.oracle, guide, inquiry.clean - inquiry.ask(guess))
        flips = _filled(inquiry, search._replace(oracle=guess), flips, 2 * needed)
    scores = inquiry.ask(search.oracle, flips=flips)
    places = np.linspace(0, 1, count) if count > 1 else [0.3]
    return search, [_chain(inquiry, flips, scores, place) for place in places], each


def _filled(inquiry: Inquiry, guessed: Search, flips: Flips, rounds: int) -> Flips:
    """Spends the budget on the guide's word alone, where the queries would run out before it."""
    changes = {"trials": np.int32(0), "filling": np.True_, "rounds": np.int32(rounds)}
    guessed = guessed._replace(problem=guessed.problem.replace(**jax.device_put(changes)))
    chain = _chain(inquiry, flips, inquiry.ask(guessed.oracle, flips=flips), 0.3)
    return driver_for(guessed.oracle.victim, 0)(one_round, guessed, [chain], rounds)[0].flips


def _chain(inquiry: Inquiry, flips: Flips, scores: np.ndarray, place: float) -> Chain:
    """Starts a chain. `place` sets its slopes, from gentle at 0 to steep at 1."""
    state: Any = {
        "seed": inquiry.rng.integers(2**32, dtype=np.uint32),
        "slopes": np.float32(_GENTLE * (_STEEP / _GENTLE) ** place),
        "round": np.int32(0),
        "leaders": no_flips(inquiry.shape.moves),
        "price": np.float32(0),
        "grew": np.True_,
        "best_harm": inquiry.tally.harm(jax.device_put(scores)),
        "best_count": np.float32(-np.inf),
    }
    return jax.device_put(Chain(flips=flips, scores=scores, best=flips, **state))  # pyright: ignore[reportArgumentType]


def _leader(chains: list[Chain]) -> Chain:
    return max(chains, key=lambda chain: (float(chain.best_harm), float(chain.best_count)))
