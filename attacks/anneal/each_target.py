"""Attacks each target alone, from the clean graph. The targets take their steps together, to share passes."""

import itertools
import math
from collections.abc import Generator
from typing import NamedTuple, Self

import jax
import numpy as np

from attacks.anneal import every_set
from attacks.anneal.inquiry import Inquiry, taken
from attacks.anneal.questions import Answerer, Flip, Question
from attacks.anneal.shortlists import Shortlist, Shortlists
from robustgraph import progress
from robustgraph.threats.ledger import Ledger

Flips = tuple[Flip, ...]
Asking = Generator[list[Flips], np.ndarray, None]
"""Yields sets of flips, and is sent the target's margin after each."""
_WIDTH, _SWAPS, _EVERY = 16, 2, 2500
_A_PASS, _STEPS, _PLENTY = 4, 6, 100
"""Roughly the questions that share a pass, the steps to the fewest flips, and the queries that they take."""


class Persistence(NamedTuple):
    """How hard each target is attacked.

    Attributes:
      width: the sets that are tried in a step.
      swaps: the steps that try to exchange a flip, once the set is complete.
      every: up to so many sets, all are tried.
      fewest: look for the fewest flips that turn the target, and not for its lowest margin.
      thrifty: queries are so few that targets share passes even where the victim reads far.
    """

    width: int
    swaps: int
    every: int
    fewest: bool
    thrifty: bool

    @classmethod
    def of(cls, effort: float, fewest: bool, budget: float, queries: float) -> Self:
        """`budget` and `queries` are those of a mean target."""
        swaps = math.ceil((_SWAPS if fewest else _SWAPS + 2 * budget) * effort**0.5)
        affordable = queries * _A_PASS / (_STEPS if fewest else budget + 2)
        width = max(int(min(math.ceil(_WIDTH * effort**0.5), affordable)), 1)
        return cls(width, swaps, int(min(_EVERY * effort, queries / 2)), fewest, queries < _PLENTY)


class Outcome(NamedTuple):
    ledger: Ledger
    margin: float
    cut_off: bool


class Siege:
    """The search against one target: add the best flip until the budget is spent, then exchange flips.

    Attributes:
      best: the answer so far, whenever the search is cut off.
      climbing: it is still finding its first, rough answer.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        start: Ledger,
        budget: int,
        margin: float,
        how: Persistence,
        random: bool,
    ) -> None:
        self.rng, self.start, self.budget, self.how, self.random = rng, start, budget, how, random
        self.flips: Flips = ()
        self.best: Flips = ()
        self.margin = self.best_margin = margin
        self.gains: dict[Flip, float] = {}
        self.climbing = how.fewest

    def run(self, shortlist: Shortlist, all_flips: list[Flip] | None, hint: Flips) -> Asking:
        self.untried = iter(shortlist.options)
        if self._won:
            return
        if self.how.fewest:
            yield from self._climb(shortlist.ladder[: self.budget])
            self.climbing = False
        if hint[: self.budget]:
            yield from self._try([hint[: self.budget]])
        sizes = range(1, self.budget + 1)
        if all_flips is not None and not self.random:
            sizes = yield from self._try_all(all_flips, sizes)
        if not sizes:
            return
        while len(self.flips) < self.budget and not self._won and (yield from self._extend(self.flips)):
            pass
        if not self._won:
            yield from self._exchange()
        while self._won and len(self.flips) > sizes[0]:
            self.margin = np.inf
            yield from self._try([self._without(place) for place in range(len(self.flips))], forced=True)
            if self.margin == np.inf:
                return
            yield from self._exchange()

    @property
    def _won(self) -> bool:
        return self.how.fewest and bool(self.margin < 0)

    def _without(self, place: int) -> Flips:
        return self.flips[:place] + self.flips[place + 1 :]

    def _climb(self, ladder: Flips) -> Asking:
        """Finds how many of the guide's insertions turn the target, by doubling and then bisection.

        That takes a few questions, so every target has an answer early. The rest of the search must beat it.
        """
        clean, too_few, enough = self.margin, 0, len(ladder) + 1
        while too_few + 1 < enough:
            size = min(max(2 * too_few, 1), len(ladder)) if enough > len(ladder) else (too_few + enough) // 2
            yield from self._try([ladder[:size]], forced=True)
            too_few, enough = (too_few, size) if self._won else (size, enough)
            self.flips, self.margin = (), clean
        if enough <= len(ladder):
            self.budget = enough - 1

    def _try_all(self, flips: list[Flip], sizes: range) -> Generator[list[Flips], np.ndarray, range]:
        """Tries all sets of each size while they are few. Returns the sizes that are left."""
        while sizes and every_set.count_sets(len(flips), sizes[:1]) <= self.how.every:
            if self._won and len(self.flips) <= sizes[0]:
                return sizes[:0]
            sets = [tuple(flips[k] for k in own) for own in every_set.sets_of(len(flips), sizes[:1])]
            yield from self._try(sets)
            sizes = sizes[1:]
        return sizes

    def _exchange(self) -> Asking:
        for step in range(self.how.swaps):
            if self._won:
                return
            grows = not self.flips or (len(self.flips) < self.budget and self.best_margin >= 0 and step % 2)
            yield from self._extend(self.flips if grows else self._without(-step % len(self.flips)))

    def _extend(self, kept: Flips) -> Generator[list[Flips], np.ndarray, bool]:
        """Tries adding new options to `kept`, and those that gained most before. Says if one was better."""
        left = taken(self.start, _pairs(kept)) if self.start.rules.each else None

        def allowed(flips: list[Flip]) -> list[Flip]:
            flips = [flip for flip in flips if flip not in self.flips]
            return list(itertools.compress(flips, left.allows(_pairs(flips)))) if left else flips

        known = allowed(sorted(self.gains, key=self.gains.__getitem__, reverse=True))
        added, wanted = known[: (self.how.width + 1) // 2], self.how.width * (1 if self.gains else 2)
        while len(added) < wanted and (more := list(itertools.islice(self.untried, wanted - len(added)))):
            added += allowed(more)
        rest = known[(self.how.width + 1) // 2 :]
        added += [rest[place] for place in self.rng.permutation(len(rest))[: wanted - len(added)]]
        before, flips = self.margin, self.flips
        margins = yield from self._try([(*kept, flip) for flip in added])
        if len(kept) == len(flips) and np.isfinite(before):
            self.gains |= zip(added, (before - margins).tolist(), strict=True)
        return self.flips != flips

    def _try(self, sets: list[Flips], forced: bool = False) -> Generator[list[Flips], np.ndarray, np.ndarray]:
        """Moves to the best allowed one of `sets`, unless it is worse than the present one."""
        if not sets:
            return np.zeros(0)
        margins = yield sets + [self.flips] * (again := self.random and not forced)
        if again:  # only margins under the same noise can be compared
            self.margin, margins = margins[-1], margins[:-1]
            self.best_margin = self.margin if self.best == self.flips else self.best_margin
        for place in np.argsort(margins, kind="stable"):
            grows = len(sets[place]) > len(self.flips) and margins[place] >= 0
            if not (margins[place] < self.margin or (grows and margins[place] == self.margin < np.inf)):
                break
            if not self.start.rules.each or len(taken(self.start, _pairs(sets[place])).flips) == len(
                sets[place]
            ):
                self.flips, self.margin = sets[place], margins[place]
                break
        if self._won or (self.margin <= self.best_margin and not (self.how.fewest and self.best_margin < 0)):
            self.best, self.best_margin = self.flips, self.margin
        return margins


def _pairs(flips: Flips | list[Flip]) -> np.ndarray:
    return np.array(flips, np.int64).reshape(-1, 3)[:, :2]


def search_each(
    inquiry: Inquiry,
    start: Ledger,
    budgets: np.ndarray,
    hint: Ledger,
    how: Persistence,
    limit: float,
    overtime: float,
    scores_only: bool,
) -> list[Outcome]:
    """Returns each target's flips, and its margin after them.

    It stops at `limit` queries, but has `overtime` more for the targets that would seem safe if it did.
    """
    # Alone, a target has no rivals to be ranked against.
    aim = inquiry.aim().replace(shift=jax.device_put(np.zeros(len(inquiry.clean), np.float32)))
    shortlists = Shortlists(inquiry, inquiry.guide(scores_only)[0], aim, start)
    answer = Answerer(inquiry, aim, limit + overtime, how.thrifty)
    few, seed, clean = (
        every_set.few_flips(start),
        inquiry.rng.integers(2**32),
        answer.margins(inquiry.clean).tolist(),
    )
    all_flips, given = None if few is None else shortlists.listed(few), tuple(shortlists.listed(hint.flips))
    targets, sieges, asking = np.asarray(inquiry.tally.items).tolist(), [], {}

    def begun(siege: Siege, target: int) -> Asking:
        yield from siege.run(shortlists(siege.rng, target, siege.budget + how.width), all_flips, given)

    def advance(number: int, run: Asking, margins: np.ndarray | None) -> None:
        try:
            asking[number] = run, next(run) if margins is None else run.send(margins)
        except StopIteration:
            asking.pop(number, None)

    for number, (target, budget) in enumerate(zip(targets, budgets.tolist(), strict=True)):
        sieges.append(
            Siege(np.random.default_rng([seed, target]), start, budget, clean[target], how, inquiry.random)
        )
        advance(number, begun(sieges[-1], target), None)
    cut_off: set[int] = set()
    for step in itertools.count(1):
        if inquiry.queries >= limit:
            answered = {n for n in asking if sieges[n].best_margin < 0 and not sieges[n].climbing}
            cut_off, asking = cut_off | answered, {n: own for n, own in asking.items() if n not in answered}
        if not asking or answer.exhausted:
            break
        progress.report("targets", len(targets) - len(asking), len(targets))
        # Every target's first question comes before any second, so that neighbours in the list can share.
        order = sorted((place, number) for number, (_, sets) in asking.items() for place in range(len(sets)))
        found = answer([Question(targets[number], asking[number][1][place]) for place, number in order], step)
        margins = {number: np.empty(len(sets)) for number, (_, sets) in asking.items()}
        for (place, number), margin in zip(order, found, strict=True):
            margins[number][place] = margin
        unanswered = {number for (_, number), margin in zip(order, found, strict=True) if margin == np.inf}
        for number, own in margins.items():
            advance(number, asking[number][0], own)
        cut_off |= unanswered
    progress.report("targets", len(targets), len(targets))
    return [
        Outcome(
            taken(start, _pairs(siege.best)), float(siege.best_margin), number in asking or number in cut_off
        )
        for number, siege in enumerate(sieges)
    ]
