"""LRBCD: PRBCD with a projection that keeps a budget at every node."""

import dataclasses
from typing import Any

import numpy as np

from attacks.prbcd import PRBCD
from attacks.relaxation import Block, largest
from robustgraph.settings import option
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.rules import Rules
from robustgraph.threats.threat import Threat

_GRAIN = 2.0**-20
"""Extents are whole multiples of this, so that their sums are exact."""


def project_greedily(
    pairs: np.ndarray, deletes: np.ndarray, extent: np.ndarray, budget: int, rules: Rules
) -> np.ndarray:
    """Keeps the largest extents that fit the rules, each whole or not at all, until the budget cannot pay.

    They are sorted before they are clipped to [0, 1], so that those above 1 keep their order.
    """
    count, positive = 4 * budget, int(np.count_nonzero(extent > 0))
    while True:
        # The budget runs out early in the list, so only a head of it is sorted, and lengthened if need be.
        head = largest(extent, min(count, positive))
        amounts = np.floor(np.minimum(extent[head].astype(np.float64), 1) / _GRAIN) * _GRAIN
        amounts *= rules.select(pairs[head], deletes[head], np.ones(len(head), bool), amounts)
        if count >= positive or amounts.sum() >= budget:
            break
        count *= 4
    projected = np.zeros_like(extent)
    projected[head] = amounts * (np.cumsum(amounts) <= budget)
    return projected


@dataclasses.dataclass(frozen=True)
class LRBCD(PRBCD):
    """Locally constrained randomized block coordinate descent (Gosch et al., NeurIPS 2023).

    Where PRBCD scales down all pairs of an overloaded node, this keeps the strongest of them. Its usual
    threat is the paper's: the flips at a node are at most half of its degree. The projection is the paper's
    too, while the steps, the blocks and the rounding are those of our `PRBCD`.
    """

    step_size: float = option(0.1, above=0)
    """Smaller than PRBCD's: the budget pays for fewer large extents, and all other pairs fall back to 0."""

    def threat(self, budget: int, **changes: Any) -> Threat:
        return super().threat(budget, **{"degree_share": 0.5} | changes)

    def projected(self, block: Block, extent: np.ndarray, ledger: Ledger) -> np.ndarray:
        deletes = np.asarray(block.graph.adjacency.weights) != 0
        return project_greedily(block.pairs, deletes, extent, ledger.budget, ledger.rules)
