"""PGD: projected gradient ascent on all pairs at once."""

import dataclasses

import numpy as np

from attacks.projected import ProjectedAttack
from attacks.relaxation import Block, Solution
from robustgraph.graphs.graph import Graph
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Knowledge
from robustgraph.threats.ledger import Ledger


@dataclasses.dataclass(frozen=True)
class PGD(ProjectedAttack):
    """The topology attack of Xu et al. (2019). Time and memory are quadratic in the nodes."""

    modes = ("evasion",)
    tasks = ("nodes", "graphs")

    def memory(self, sizes: Sizes) -> int:
        return 150 * sizes.pairs + super().memory(sizes)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return self.steps * (0.001 + 4e-8 * sizes.pairs * max(1, sizes.classes / 32))

    def block(
        self,
        rng: np.random.Generator,
        graph: Graph,
        knowledge: Knowledge,
        ledger: Ledger,
        kept: Solution,
        fresh: np.ndarray | None = None,
    ) -> Block:
        return Block.complete(graph, ledger)
