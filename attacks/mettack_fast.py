"""An approximation of Mettack for budgets of many thousand flips."""

import dataclasses

from attacks.mettack import Mettack
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class FastMettack(Mettack):
    """Makes several flips from each meta-gradient, where Mettack takes a new one for every flip.

    The flips of one round share no node. A round holds about one flip for every `nodes_a_flip` nodes, so on a
    small graph this is Mettack itself.
    """

    nodes_a_flip: int = option(64, at_least=2)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return super().seconds(sizes, -(-budget // self.flips_a_round(sizes.nodes)))

    def flips_a_round(self, nodes: int) -> int:
        return 1 if self.degree_test else max(nodes // self.nodes_a_flip, 1)
