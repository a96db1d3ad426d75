"""Meta-PGD: poisoning by the meta-gradient through the victim's own training."""

import dataclasses

import numpy as np

from attacks.base import Knowledge
from attacks.ledger import Ledger
from attacks.prbcd import PRBCD
from robustgraph.settings import option


@dataclasses.dataclass(frozen=True)
class MetaPGD(PRBCD):
    """The adaptive poisoning attack of Mujkanovic et al. (NeurIPS 2022), on a sampled block of pairs.

    Every step retrains the victim from a new seed and differentiates through all of that training, so the
    flips do not depend on one lucky initialisation. The training loop is checkpointed: see `training.train`.
    """

    modes = ("poisoning",)

    steps: int = option(60, at_least=1)
    roundings: int = option(5, at_least=1)
    block_size: int = option(30_000, at_least=2)
    """Candidate insertions in a block. It is raised to four times the budget where that is more."""

    def memory(self, num_nodes: int, num_edges: int, num_features: int, num_train: int) -> int:
        return 4 * super().memory(num_nodes, num_edges, num_features, num_train)

    def anchors(self, knowledge: Knowledge, ledger: Ledger) -> list[np.ndarray | None]:
        """Poison works through the training nodes, so half of the fresh insertions touch one."""
        near, _ = super().anchors(knowledge, ledger)
        return [near, np.asarray(knowledge.labels.train.nodes)]
