"""GRBCD: greedy flips from the gradient on a random block of pairs."""

import dataclasses

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from attacks.relaxation import Block, step_seconds
from attacks.slopes import Slopes
from robustgraph import progress
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.candidates import (
    host_generator,
    near_targets,
    sample_insertions,
    spend_the_rest,
)
from robustgraph.threats.ledger import Ledger


@dataclasses.dataclass(frozen=True)
class GRBCD(Attack):
    """Greedy randomized block coordinate descent (Geisler et al., NeurIPS 2021).

    The budget is spread evenly over the steps. Unlike in the authors' code, no step can undo an earlier flip.
    """

    modes = ("evasion",)
    tasks = ("nodes", "graphs")
    knows_test_labels = True
    victim_loss = "masked-cross-entropy"
    needs_gradient = True
    takes_direction = True

    steps: int = option(100, at_least=1)
    block_size: int = option(100_000, at_least=2)
    """Candidate insertions in a block. It is raised to four times a step's flips where that is more."""

    def memory(self, sizes: Sizes) -> int:
        return 600 * sizes.edges + 800 * min(self.block_size, sizes.pairs) + super().memory(sizes)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return min(self.steps, budget) * 2 * step_seconds(sizes, self.block_size)

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        assert knowledge.objective is not None
        host_key, steps_key = jax.random.split(key)
        rng, steps = host_generator(host_key), min(self.steps, ledger.budget)
        slopes = Slopes("GRBCD", knowledge.objective, graph, ledger.fork(), steps)
        size = min(
            max(self.block_size, 4 * ledger.budget // steps),
            2 * pair_sets.count_among(graph.num_nodes, ledger.directed),
        )
        anchors = near_targets(knowledge.targets, ledger), None
        for step in progress.track(range(steps), "GRBCD"):
            fresh = [sample_insertions(rng, ledger, size // 2, nodes) for nodes in anchors]
            absent = pair_sets.canonical(np.concatenate(fresh), graph.num_nodes, ledger.directed)
            present = pair_sets.toggled(ledger.clean, ledger.flips, ledger.directed)
            block = Block.sampled(graph, ledger, present, absent, ledger.capacity + size)
            extent = np.zeros(len(block.allowed), np.float32)
            gradient = slopes(jax.random.fold_in(steps_key, step), block, extent)
            ledger.take(block.pairs[np.argsort(-gradient)], -(-ledger.remaining // (steps - step)))
        spend_the_rest(rng, ledger)
        return slopes.info()
