"""Feature edits: a greedy choice of cells by the gradient, which swaps and smaller steps then improve."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from attacks import guidance
from attacks.guidance import Guide
from robustgraph import progress
from robustgraph.graphs.graph import Graph
from robustgraph.graphs.sparse import as_indices, dense
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Info, Knowledge
from robustgraph.threats.candidates import host_generator
from robustgraph.threats.node_attack import Editable, FeatureAttack
from robustgraph.threats.victim import jit_unless_on_host

Block = Float[Array, "editable mutable"]
_HOT, _COLD = 1.0, 0.4
_FIRST_MOVE = 0.25
"""The share of the edited cells that one step of the second half moves, until a step fails."""


@dataclasses.dataclass(frozen=True)
class Feature(FeatureAttack):
    """Changes numbers, toggles binary entries and swaps categories, within the threat's radius and budget.

    The first half of the steps spends the budget: each moves the cells that promise most to their best end.
    The second half tries further moves, which displace the cells that are worth least. It keeps those that
    hurt the victim more, and shrinks after one that does not. It stops once every target is turned.
    """

    steps: int = option(80, at_least=2)

    def memory(self, sizes: Sizes) -> int:
        return super().memory(sizes) + 100 * sizes.nodes * sizes.features

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return self.steps * (0.005 * sizes.coras + 3e-8 * sizes.nodes * sizes.features)

    def edit(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, allowed: Editable
    ) -> tuple[np.ndarray, Info]:
        objective, cells, rng = knowledge.objective, _Cells(allowed), host_generator(key)
        assert objective is not None
        guide, notes = guidance.guide_for(key, graph, knowledge, 2 * self.steps)
        judge = Guide.on(key, graph, objective)
        full = graph.replace(features=dense(graph.features))
        places = as_indices(allowed.nodes), as_indices(allowed.columns)

        def harm(block: np.ndarray) -> tuple[float, float]:
            return judge.harm(key, _edited(full, places, block), _COLD)

        def slopes(block: np.ndarray, number: int, temperature: float) -> np.ndarray:
            own = jax.random.fold_in(key, number)
            return np.asarray(_slopes(guide, own, full, places, block, np.float32(temperature)))

        if not notes and not slopes(allowed.start, 0, _HOT).any():  # as when a model rounds its features
            guide, notes = guidance.guide_for(key, graph, knowledge, copy=True)
        block = best = allowed.start
        steps = guidance.affordable(knowledge.victim, self.steps, 2)
        most, rounds = harm(block), min(steps // 2, cells.budget)
        for number in progress.track(range(rounds), "choosing cells"):
            if most[0] == 1:
                break
            slope = slopes(block, number, _HOT * (_COLD / _HOT) ** (number / rounds))
            block = cells.added(block, slope, rounds - number)
            if (found := harm(block)) > most:
                best, most = block, found

        block, now, share, reach, slope = best, most, _FIRST_MOVE, 1.0, None
        for number in progress.track(range(rounds, steps), "improving them"):
            if now[0] == 1:
                break
            slope = slopes(block, number, _COLD) if slope is None else slope
            tried = cells.moved(rng, block, slope, share, reach)
            if (found := harm(tried)) > now:
                block, now, slope = tried, found, None
            elif share * cells.budget > 1 and reach > 1 / 32:
                share, reach = share / 2, reach / 2
            else:
                share, reach = _FIRST_MOVE * rng.random(), 1.0
        block = allowed.snapped(block)
        return block if harm(block) > most else best, {"notes": notes}


class _Cells:
    """The block by cells, each of which is one number or one category, and the moves that keep it valid."""

    def __init__(self, allowed: Editable) -> None:
        domain, self._allowed = allowed.domain, allowed
        fields = domain.field[allowed.columns]
        self._starts = np.flatnonzero(np.diff(fields, prepend=fields[0] - 1))
        self._widths = np.diff(self._starts, append=len(fields))
        self._cost = domain.cells[allowed.columns][self._starts]
        self._jumps = domain.two_valued[allowed.columns]
        self._marks = np.flatnonzero(domain.is_mark[allowed.columns])
        self._stand_ins = domain.stand_ins()[0, allowed.columns]
        one_hot = domain.one_hot[allowed.columns][self._starts]
        spans = zip(self._starts[one_hot], self._widths[one_hot], strict=True)
        self._groups = [slice(start, start + width) for start, width in spans]
        movable = self._summed(allowed.low != allowed.high) @ self._cost
        self.budget = max(min(allowed.budget, int(np.minimum(movable, allowed.room).sum())), 1)

    def added(self, block: np.ndarray, slope: np.ndarray, rounds_left: int) -> np.ndarray:
        """Spends one round's share of what is left on untouched cells."""
        changed, ends = self._summed(block != self._allowed.start), self._destinations(block, slope, 1.0)
        spent = changed @ self._cost
        left = self.budget - int(spent.sum())
        gain = self._summed(slope * (ends - block)) * ~changed
        amount = min(max(math.ceil(left / rounds_left), self._cost.max()), left)
        return self._where(self._best(gain, amount, self._allowed.room - spent), ends, block)

    def moved(
        self, rng: np.random.Generator, block: np.ndarray, slope: np.ndarray, share: float, reach: float
    ) -> np.ndarray:
        """Moves some cells, edited or not, and puts back those of least worth to stay within the budget."""
        start, room = self._allowed.start, self._allowed.room
        ends = self._destinations(block, slope, reach)
        gain = self._summed(slope * (ends - block))
        gain[gain > 0] *= rng.uniform(0.5, 1, np.count_nonzero(gain > 0))  # so that no failed move repeats
        amount = max(math.ceil(share * (self._summed(block != start) @ self._cost).sum()), self._cost.max())
        fresh = self._best(gain, amount, room)
        tried = self._where(fresh, ends, block)
        changed, worth = self._summed(tried != start), self._summed(slope * (tried - start))
        worth = np.where(fresh, np.inf, np.maximum(worth, np.finfo(np.float32).tiny))
        return self._where(self._best(np.where(changed, worth, 0), self.budget, room), tried, start)

    def _destinations(self, block: np.ndarray, slope: np.ndarray, reach: float) -> np.ndarray:
        """Returns where each cell would go by the slope. A number goes `reach` of its interval at most."""
        low, high = self._allowed.low, self._allowed.high
        ends = np.where(slope > 0, high, np.where(slope < 0, low, block))
        if reach < 1 and not self._jumps.all():
            stride = np.float32(reach) * (high - low)
            ends = np.where(self._jumps, ends, np.clip(ends, block - stride, block + stride))
        for mark in self._marks:  # the cell gets a number or is left empty, whichever promises more
            cell, ends[:, mark] = slice(mark - 1, mark + 1), 0
            gain = np.sum(slope[:, cell] * (self._stand_ins[cell] - ends[:, cell]), axis=1)
            ends[(gain > 0) & (high[:, mark] > 0), cell] = self._stand_ins[cell]
        for group in self._groups:
            wish = np.where(high[:, group] > 0, slope[:, group], -np.inf)
            chosen = wish.argmax(axis=1)[:, None] == np.arange(wish.shape[1])
            ends[:, group] = np.clip(chosen, low[:, group], high[:, group])
        return ends

    def _best(self, worth: np.ndarray, budget: int, room: np.ndarray) -> np.ndarray:
        """Marks the cells of positive worth that fit into the budget and each node's room, the best first."""
        worth = np.where(self._cost <= np.minimum(room, budget)[:, None], worth, 0)
        if len(tight := np.flatnonzero(((worth > 0) @ self._cost > room) & (room < budget))):
            order = np.argsort(-worth[tight], axis=1, kind="stable")
            rows, ranks = np.nonzero(np.cumsum(self._cost[order], axis=1) > room[tight, None])
            worth[tight[rows], order[rows, ranks]] = 0
        places = np.flatnonzero(worth > 0)
        if len(places) > budget:
            places = places[np.argpartition(-worth.ravel()[places], budget)[:budget]]
        if (costs := self._cost[places % len(self._cost)]).sum() > budget:
            order = np.argsort(-worth.ravel()[places], kind="stable")
            places = places[order[np.cumsum(costs[order]) <= budget]]
        chosen = np.zeros(worth.size, bool)
        chosen[places] = True
        return chosen.reshape(worth.shape)

    def _summed(self, entries: np.ndarray) -> np.ndarray:
        """Adds up the entries of each cell. Booleans stay booleans."""
        if len(self._starts) == entries.shape[1]:
            return entries
        return np.add.reduceat(entries, self._starts, axis=1, dtype=entries.dtype)

    def _where(self, cells: np.ndarray, chosen: np.ndarray, other: np.ndarray) -> np.ndarray:
        entries = cells if cells.shape == chosen.shape else np.repeat(cells, self._widths, axis=1)
        return np.where(entries, chosen, other)


@jax.jit
def _edited(graph: Graph, places: tuple[Int[Array, "editable"], Int[Array, "mutable"]], block: Any) -> Graph:
    whole = dense(graph.features)
    if block.shape == whole.shape:
        return graph.replace(features=block)
    rows = whole[places[0]].at[:, places[1]].set(block, unique_indices=True)
    return graph.replace(features=whole.at[places[0]].set(rows, unique_indices=True))


@jit_unless_on_host
def _slopes(
    guide: Guide, key: PRNGKeyArray, graph: Graph, places: Any, block: Any, temperature: Any
) -> Block:
    return guide.slopes(key, functools.partial(_edited, graph, places), (block,), temperature)[0]
