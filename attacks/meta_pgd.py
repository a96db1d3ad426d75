"""Meta-PGD: poisoning by the meta-gradient through the victim's own training."""

import dataclasses
from typing import ClassVar

import numpy as np

from attacks.prbcd import PRBCD
from robustgraph.models.gcn import GCN
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Knowledge
from robustgraph.threats.candidates import near_targets
from robustgraph.threats.ledger import Ledger


@dataclasses.dataclass(frozen=True)
class MetaPGD(PRBCD):
    """The adaptive poisoning attack of Mujkanovic et al. (NeurIPS 2022), on a sampled block of pairs.

    Every step retrains the victim from a new seed and differentiates through all of that training, so the
    flips do not depend on one lucky initialisation. The training loop is checkpointed: see `training.train`.
    """

    modes = ("poisoning",)
    tasks = ("nodes",)
    victim_loss: ClassVar[str | None] = "tanh-margin"

    steps: int = option(40, at_least=1)
    step_size: float = option(0.2, above=0)
    roundings: int = option(3, at_least=1)
    block_size: int = option(15_000, at_least=2)
    """Candidate insertions in a block. It is raised to four times the budget where that is more."""

    def memory(self, sizes: Sizes) -> int:
        return 4 * super().memory(sizes)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        pairs = min(self.insertions(sizes.edges, budget), sizes.pairs)
        # A meta-gradient costs about ten fits on the block.
        return self.steps * 10 * GCN().seconds(sizes._replace(edges=sizes.edges + pairs))

    def drawn_ahead(self, rng: np.random.Generator, knowledge: Knowledge, ledger: Ledger) -> None:
        """Its `anchors` wait for the step's result."""

    def anchors(self, knowledge: Knowledge, ledger: Ledger, kept: np.ndarray) -> list[np.ndarray | None]:
        """Poison works through the training nodes, and piles up on a few, so most fresh insertions touch a
        training node or an end of a pair that is doing well."""
        train = np.asarray(knowledge.labels.train.nodes)
        return [near_targets(knowledge.targets, ledger), train, kept.ravel() if len(kept) else train]
