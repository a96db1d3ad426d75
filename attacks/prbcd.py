"""PRBCD: PGD on a block of pairs that is redrawn as it goes, in time and memory linear in the edges."""

import dataclasses

import numpy as np

from attacks.projected import ProjectedAttack
from attacks.relaxation import Block, Solution, largest, step_seconds
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Knowledge
from robustgraph.threats.candidates import count_open, near_targets, sample_insertion_codes, thinned
from robustgraph.threats.ledger import Ledger

_SMALL_BLOCK = 5000
"""A step on a smaller block is hardly quicker."""


@dataclasses.dataclass(frozen=True)
class PRBCD(ProjectedAttack):
    """Projected randomized block coordinate descent (Geisler et al., NeurIPS 2021).

    Every edge is always a candidate for deletion, where the authors' block holds only the few that it draws.
    Half of the fresh insertions touch a target. When the block can hold all pairs, this is `PGD`.
    """

    modes = ("evasion",)
    tasks = ("nodes", "graphs")

    block_size: int = option(100_000, at_least=2)
    """Candidate insertions in a block. It is raised to four times the budget where that is more."""
    block_per_edge: int = option(0, at_least=0)
    """On a small graph, keeps a block to so many insertions for each edge. 0 sets no such limit."""

    def insertions(self, edges: int, budget: int) -> int:
        """Returns how many candidate insertions a block holds."""
        most = max(self.block_per_edge * edges, _SMALL_BLOCK) if self.block_per_edge else self.block_size
        return max(min(self.block_size, most), 4 * budget)

    def memory(self, sizes: Sizes) -> int:
        return 600 * sizes.edges + 800 * min(self.block_size, sizes.pairs) + super().memory(sizes)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return self.steps * step_seconds(sizes, self.insertions(sizes.edges, budget))

    def anchors(self, knowledge: Knowledge, ledger: Ledger, kept: np.ndarray) -> list[np.ndarray | None]:
        """Returns the sets of nodes that share the fresh insertions. None stands for all nodes."""
        return [near_targets(knowledge.targets, ledger), None]

    def drawn_ahead(
        self, rng: np.random.Generator, knowledge: Knowledge, ledger: Ledger
    ) -> np.ndarray | None:
        return self._fresh(rng, knowledge, ledger, np.zeros((0, 2), np.int32))

    def block(
        self,
        rng: np.random.Generator,
        graph: Graph,
        knowledge: Knowledge,
        ledger: Ledger,
        kept: Solution,
        fresh: np.ndarray | None = None,
    ) -> Block:
        size, directed = self.insertions(len(ledger.clean), ledger.budget), ledger.directed
        if size >= (
            count_open(ledger) if ledger.rules.groups else pair_sets.count_among(graph.num_nodes, directed)
        ):
            return Block.complete(graph, ledger)
        inserts = ~ledger.is_clean_edge(kept.pairs)
        heaviest = np.compress(inserts, kept.pairs, axis=0)
        if len(heaviest) > size // 2:
            heaviest = heaviest[largest(kept.extent[inserts], size // 2)]
        fresh = self._fresh(rng, knowledge, ledger, heaviest) if fresh is None else fresh
        codes = pair_sets.distinct(pair_sets.encode(heaviest, directed))
        new = thinned(rng, ~pair_sets.among(fresh, codes), size - len(codes))
        absent = pair_sets.decode(np.concatenate([codes, fresh[new]]))
        return Block.sampled(graph, ledger, ledger.clean, absent, len(ledger.clean) + size)

    def _fresh(
        self, rng: np.random.Generator, knowledge: Knowledge, ledger: Ledger, heaviest: np.ndarray
    ) -> np.ndarray:
        """Returns the distinct codes of enough insertions to fill a block beside the `heaviest`."""
        anchors = self.anchors(knowledge, ledger, heaviest)
        each = (self.insertions(len(ledger.clean), ledger.budget) - len(heaviest)) // len(anchors)
        drawn = [sample_insertion_codes(rng, ledger, each, nodes) for nodes in anchors]
        return pair_sets.distinct(np.concatenate(drawn))
