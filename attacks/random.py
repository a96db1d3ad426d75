"""Random flips: the baseline that every other attack must beat."""

import dataclasses

from jaxtyping import PRNGKeyArray

from robustgraph.graphs.graph import Graph
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.candidates import count_open, host_generator, pairs_at, spend_the_rest
from robustgraph.threats.ledger import Ledger


@dataclasses.dataclass(frozen=True)
class Random(Attack):
    """Flips pairs drawn uniformly from all that the threat allows, which on a sparse graph means insertions.

    A targeted attack draws from the pairs that hold the target.
    """

    tasks = ("nodes", "graphs")
    direct = True
    takes_direction = True
    takes_goal = True  # it is the baseline for every goal

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        rng = host_generator(key)
        if ledger.threat.targeted:
            ledger.take(
                rng.permutation(pairs_at(int(knowledge.targets.nodes[0]), graph.num_nodes, ledger.directed))
            )
            return {}
        deletable = ledger.clean[ledger.allows(ledger.clean)]
        allowed = max(count_open(ledger), 1)
        ledger.take(rng.permutation(deletable), rng.binomial(ledger.budget, len(deletable) / allowed))
        spend_the_rest(rng, ledger)
        return {}
