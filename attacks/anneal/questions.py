"""Answers many questions of the form "what is this target's margin after these flips?" in few passes."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from attacks.anneal.aim import Aim
from attacks.anneal.board import no_flips
from attacks.anneal.inquiry import Inquiry

Flip = tuple[int, int, int]
"""Two ends, and the clean edge between them or -1."""
_OPEN_PASSES, _PATIENCE = 63, 256
_USUAL_HOPS, _SECOND_NOISE = 2, 2**20
_UNCONFIRMED = 1e-6


class Question(NamedTuple):
    target: int
    flips: tuple[Flip, ...]


class Answerer:
    """Packs questions into passes, so that each gets the answer that it would get alone.

    A victim that reads h hops is affected at a target only by flips with an end within h hops of it. So two
    questions share a pass if neither has a flip that close to the other's target. Where h is not known, every
    question has a pass to itself.

    A `thrifty` one packs as if h were 2, and the answers are then only a guide. So are those of a random
    victim. But a margin below 0 is then returned only if the question gets it again: exactly, on other noise.
    """

    def __init__(self, inquiry: Inquiry, aim: Aim, limit: float, thrifty: bool) -> None:
        self.inquiry, self.aim, self.limit = inquiry, aim, limit
        self.hops, count = inquiry.oracle.victim.abilities.hops, inquiry.board.num_nodes
        far = self.hops is None or self.hops > _USUAL_HOPS
        self.first_hops = _USUAL_HOPS if thrifty and far else self.hops
        pairs = np.asarray(inquiry.board.pairs)[:-1]
        arcs = scipy.sparse.coo_array((np.ones(len(pairs), bool), pairs.T), (count, count))
        self._neighbours: Any = (arcs + arcs.T).tocsr()
        self._ball = functools.lru_cache(2**14)(self._within)

    @property
    def exhausted(self) -> bool:
        return self.inquiry.queries >= self.limit

    def margins(self, scores: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.asarray(self.aim.margins(scores)), nan=np.inf)

    def __call__(self, questions: Sequence[Question], noise: int) -> np.ndarray:
        """Returns the margins. Those that the limit on queries leaves unanswered are infinite."""
        doubtful = self.first_hops != self.hops or self.inquiry.random
        # Some of the remaining queries are kept for the confirmations.
        spare = min((self.limit - self.inquiry.queries) / 2, len({own.target for own in questions}))
        answers = self._answers(questions, noise, self.first_hops, self.limit - doubtful * int(spare))
        if not doubtful:
            return answers
        turning = np.flatnonzero(answers < 0)
        lowest = {questions[number].target: number for number in turning[np.argsort(-answers[turning])]}
        chosen = list(lowest.values())
        answers[turning] = _UNCONFIRMED
        again = [questions[number] for number in chosen]
        answers[chosen] = self._answers(again, noise + _SECOND_NOISE, self.hops, self.limit)
        return answers

    def _answers(
        self, questions: Sequence[Question], noise: int, hops: int | None, limit: float
    ) -> np.ndarray:
        answers, waiting = np.full(len(questions), np.inf), list(range(len(questions)))
        while waiting and self.inquiry.queries < limit:
            passes, waiting = self._packed(questions, waiting, hops)
            for numbers in passes:
                if numbers and self.inquiry.queries < limit:
                    answers[numbers] = self._run([questions[number] for number in numbers], noise)
        return answers

    def _run(self, questions: list[Question], noise: int) -> np.ndarray:
        listed = np.array([flip for question in questions for flip in question.flips], np.int32).reshape(
            -1, 3
        )
        flips: Any = no_flips(self.inquiry.shape.slots)
        count = len(listed)
        flips.ends[:count], flips.edge[:count], flips.live[:count] = listed[:, :2], listed[:, 2], True
        scores = self.inquiry.ask(self.inquiry.oracle, flips=flips, noise=noise)
        return self.margins(scores)[[question.target for question in questions]]

    def _packed(
        self, questions: Sequence[Question], waiting: list[int], hops: int | None
    ) -> tuple[list[list[int]], list[int]]:
        """Puts each question into the first pass that can take it. Returns the passes, and the rest."""
        if hops is None:
            return [[number] for number in waiting], []
        # Bit k of a node says that it is read, or is an end of a flip, in pass k.
        read, touched = np.zeros((2, self.inquiry.board.num_nodes), np.int64)
        passes, room, later = [[] for _ in range(_OPEN_PASSES)], [self.inquiry.shape.slots] * _OPEN_PASSES, []
        full, longest = 0, max(len(questions[number].flips) for number in waiting)
        for place, number in enumerate(waiting):
            target, flips = questions[number]
            ends = list({end for flip in flips for end in flip[:2]})
            # A path that uses a new edge reaches one of its ends after at least one hop.
            balls = [self._ball(end, hops - 1) for end in ends if end != target]
            reach = np.concatenate([self._ball(target, hops), *balls])
            barred = full | int(np.bitwise_or.reduce(read[ends])) | int(np.bitwise_or.reduce(touched[reach]))
            first = (~barred & (barred + 1)).bit_length() - 1
            if first == _OPEN_PASSES:
                later.append(number)
                if len(later) == _PATIENCE:
                    return passes, later + waiting[place + 1 :]
                continue
            passes[first].append(number)
            read[reach] |= 1 << first
            touched[ends] |= 1 << first
            room[first] -= len(flips)
            full |= (room[first] < longest) << first
        return passes, later

    def _within(self, node: int, hops: int) -> np.ndarray:
        if hops <= 0:
            return np.array([node])
        starts, indices = self._neighbours.indptr, self._neighbours.indices
        inner = self._ball(node, hops - 1)
        return np.unique(np.concatenate([inner, *(indices[starts[n] : starts[n + 1]] for n in inner)]))
