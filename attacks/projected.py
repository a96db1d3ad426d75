"""Projected gradient ascent on the relaxed flips: the loop under PGD, PRBCD and Meta-PGD."""

import abc
import dataclasses
from concurrent.futures import Executor, ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from attacks.relaxation import Block, Solution, best_rounding, largest, within_budgets
from attacks.slopes import Slopes
from robustgraph import progress
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.settings import option
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.candidates import host_generator
from robustgraph.threats.ledger import Ledger

_ENTERING_SHARE = 0.03
"""Of all pairs, the steepest are near copies that share an end. Moved at once they overshoot together, so a
step raises only this random share of the pairs at 0. A sampled block has the same effect by itself."""


@dataclasses.dataclass(frozen=True)
class ProjectedAttack(Attack):
    """Sees the victim only through `knowledge.objective`. A subclass chooses the pairs to consider.

    Each step is scaled by the steepest gradients, so one `step_size` suits every loss, victim and number of
    targets. Each rounding fills the budget, and the exact victim chooses among them.
    """

    knows_test_labels = True
    victim_loss = "probability-margin"
    needs_gradient = True
    takes_direction = True

    steps: int = option(100, at_least=1)
    step_size: float = option(0.3, above=0)
    """How far the steepest pairs move in a step."""
    search_share: float = option(0.75, at_least=0, at_most=1)
    """The share of the steps that are full-sized and redraw a sampled block. The rest shrink as 1 / √step."""
    sharpening: float = option(1.0, at_least=0)
    """Pushes the extents towards 0 or 1, more and more. Degree normalisation makes many faint edges look
    stronger than a few whole ones, so without this much of the damage is lost in rounding."""
    roundings: int = option(20, at_least=1)

    @abc.abstractmethod
    def block(
        self,
        rng: np.random.Generator,
        graph: Graph,
        knowledge: Knowledge,
        ledger: Ledger,
        kept: Solution,
        fresh: np.ndarray | None = None,
    ) -> Block:
        """Returns the pairs to consider. `fresh` is the result of `drawn_ahead`.

        A sampled block starts with the clean edges and the most promising insertions of `kept`.
        """

    def drawn_ahead(
        self, rng: np.random.Generator, knowledge: Knowledge, ledger: Ledger
    ) -> np.ndarray | None:
        """Draws what it can of the next block, on another thread, while a gradient is taken."""
        return None

    def projected(self, block: Block, extent: np.ndarray, ledger: Ledger) -> np.ndarray:
        """Brings the extents back within the budget and the constraints."""
        return np.asarray(within_budgets(block, extent, ledger.budget, ledger.rules))

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        with ThreadPoolExecutor(1) as helper:
            return self._ascend(key, graph, knowledge, ledger, helper)

    def _ascend(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger, helper: Executor
    ) -> Info:
        assert knowledge.objective is not None
        host_key, steps_key, score_key = jax.random.split(key, 3)
        rng, name = host_generator(host_key), type(self).__name__
        slopes, (helper_rng,) = Slopes(name, knowledge.objective, graph, ledger, self.steps), rng.spawn(1)

        def start_from(kept: Solution, fresh: np.ndarray | None = None) -> tuple[Block, np.ndarray]:
            block = self.block(rng, graph, knowledge, ledger, kept, fresh)
            head = slice(None if block.is_complete else len(ledger.clean) + len(kept.pairs))
            extent = np.zeros(len(block.pairs), np.float32)
            extent[head] = kept.extent_at(block.pairs[head], ledger.directed)
            return block, extent * np.asarray(block.allowed)

        hint = pair_sets.checked(() if knowledge.hint is None else knowledge.hint, graph.num_nodes)
        block, extent = start_from(Solution(hint, np.full(len(hint), 0.5, np.float32)))
        gradient, ahead = np.zeros_like(extent), None
        for step in progress.track(range(self.steps), name):
            tuning = max(step - int(self.search_share * self.steps), 0)
            if ahead is not None:
                block, extent = start_from(Solution.within(block, extent), ahead.result())
            redraws = step < int(self.search_share * self.steps) and not block.is_complete
            ahead = helper.submit(self.drawn_ahead, helper_rng, knowledge, ledger) if redraws else None
            gradient = slopes(jax.random.fold_in(steps_key, step), block, extent)
            free = (gradient > 0) | (extent > 0)
            if block.is_complete:
                free &= (extent > 0) | (rng.random(len(free), np.float32) < _ENTERING_SHARE)
            if (movable := np.abs(np.compress(free, gradient))).any():
                steepest = np.partition(movable, -min(ledger.budget, len(movable)))[-ledger.budget :]
                direction = free * gradient / steepest.mean() + self.sharpening * (step / self.steps) * extent
                moved = extent + self.step_size / (tuning + 1) ** 0.5 * direction
                extent = self.projected(block, moved, ledger)

        reserve = block.pairs[largest(np.where(block.allowed, gradient, -np.inf), 4 * ledger.budget)]
        solution = Solution.within(block, extent)
        ledger.adopt(
            best_rounding(score_key, rng, knowledge.objective, ledger, solution, reserve, self.roundings)
        )
        return slopes.info()
