"""GraD: Mettack with an outer loss that lets go of nodes once they are wrong."""

import dataclasses

from attacks.mettack import Mettack
from robustgraph.settings import option
from robustgraph.threats.objectives import LOSSES


@dataclasses.dataclass(frozen=True)
class GraD(Mettack):
    """Lowers the probability of each pseudo-label, rather than its logarithm (Liu et al., NeurIPS 2022).

    That multiplies each node's cross-entropy gradient by its confidence. The authors raise `momentum` on
    other graphs than Cora and Citeseer: 0.97 for Cora-ML, 0.98 for Pubmed, 0.99 for Polblogs. Their code also
    carries the velocity over from one flip to the next, while we start every training from rest.
    """

    loss: str = option("probability", choices=tuple(LOSSES))
