"""An approximation of CLGA that finishes in minutes."""

import dataclasses

from jaxtyping import PRNGKeyArray

from attacks.clga import CLGA
from robustgraph.graphs.graph import Graph
from robustgraph.models.layers import Params
from robustgraph.models.method import compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class FastCLGA(CLGA):
    """Spreads the flips over a few rounds, between which the surrogate only trains on for a few epochs.

    The flips of one round share no node.
    """

    greedy = False

    rounds: int = option(40, at_least=1)
    warm_epochs: int = option(10, at_least=1)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        fit = self.encoder.seconds(sizes)
        return fit + min(self.rounds, budget) * (fit * self.warm_epochs / 200 + self.scan_seconds(sizes))

    def flips_a_round(self, budget: int) -> int:
        return -(-budget // self.rounds)

    @compiled
    def retrain(self, key: PRNGKeyArray, graph: Graph, previous: Params) -> Params:
        epochs = None if previous is None else self.warm_epochs
        return self.encoder.pretrain(key, graph, start=previous, epochs=epochs)[0]
