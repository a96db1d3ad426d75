"""Meta-Ridge: Meta-PGD on a stand-in that is refitted in closed form."""

import dataclasses

from jaxtyping import PRNGKeyArray

from attacks.meta_pgd import MetaPGD
from attacks.ridge import RefittedRidge
from robustgraph.graphs.graph import Graph
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Info, Knowledge
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import LOSSES, Objective


@dataclasses.dataclass(frozen=True)
class MetaRidge(MetaPGD):
    """Poisons a linear GCN that is trained by ridge regression, and so any model that averages neighbours.

    Like Mettack it never sees the victim, so one run serves every method. It moves all flips together where
    Mettack takes one at a time, and a step costs a linear solve where Meta-PGD's costs a whole training.
    """

    victim_loss = None
    needs_gradient = False
    takes_goal = True

    steps: int = option(80, at_least=1)
    step_size: float = option(0.6, above=0)
    loss: str = option("tanh-margin", choices=tuple(LOSSES))
    penalty: float = option(1.0, above=0)
    """The ridge penalty, as a multiple of the mean square of a training node's centred inputs."""
    dropout: float = option(0.5, at_least=0, below=1)
    """The share of the features' entries that each step zeroes. Without it the flips suit one model only."""
    most_width: int = option(512, at_least=1)
    """With more features and more training nodes than this, each step projects the features at random."""

    def _width(self, sizes: Sizes) -> int:
        return min(sizes.train, sizes.features, self.most_width)

    def memory(self, sizes: Sizes) -> int:
        rows = 6 * sizes.train * (sizes.features if sizes.train <= self.most_width else self._width(sizes))
        return super().memory(sizes) + 4 * (8 * sizes.nodes * self._width(sizes) + rows)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        pairs = min(sizes.edges + self.insertions(sizes.edges, budget), sizes.pairs)
        return self.steps * (0.003 + 6e-9 * (pairs + 4 * sizes.nodes) * self._width(sizes))

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        stand_in = RefittedRidge(knowledge.labels, self.penalty, self.dropout, self.most_width)
        objective = Objective(stand_in, knowledge.targets, self.loss, ledger.threat.goal)
        return super().run(key, graph, knowledge._replace(objective=objective), ledger)
