"""DICE: delete internally, connect externally."""

import dataclasses

import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from robustgraph.graphs.graph import Graph, Labels
from robustgraph.settings import option
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.candidates import host_generator, insert_at_random, pairs_at, spend_the_rest
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.surrogate import pseudo_labels


@dataclasses.dataclass(frozen=True)
class Dice(Attack):
    """Deletes random edges inside a class and inserts random ones between classes (Waniek et al., 2018).

    It uses every class that it knows, and pseudo-labels for the other nodes. When one kind of flip runs out
    it makes more of the other. When both do, the rest are random, and `info["random_flips"]` counts them.
    """

    knows_test_labels = True
    direct = True
    takes_direction = True
    takes_goal = True  # it is a baseline, which steers no node towards any class

    insertion_share: float = option(0.6, at_least=0, at_most=1)
    """The default is that of Geisler et al. (2021). DeepRobust's is 0.5."""

    def study(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> Int[Array, "nodes"]:
        return pseudo_labels(key, graph, labels)

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        rng, classes = host_generator(key), np.array(knowledge.surrogate)
        for part in (knowledge.labels.train, knowledge.labels.val, knowledge.targets):
            classes[np.asarray(part.nodes)] = part.classes

        def crosses(pairs: np.ndarray) -> np.ndarray:
            return classes[pairs[:, 0]] != classes[pairs[:, 1]]

        deletions = ledger.budget - int(self.insertion_share * ledger.budget)
        if ledger.threat.targeted:
            pairs = rng.permutation(
                pairs_at(int(knowledge.targets.nodes[0]), graph.num_nodes, ledger.directed)
            )
            exists = ledger.is_clean_edge(pairs)
            inside = pairs[exists & ~crosses(pairs)]
            ledger.take(inside, deletions)
            ledger.take(np.concatenate([pairs[~exists & crosses(pairs)], inside]))
            return {"random_flips": ledger.take(pairs)}

        inside = rng.permutation(ledger.clean[~crosses(ledger.clean)])
        ledger.take(inside, deletions)
        insert_at_random(rng, ledger, ledger.remaining, crosses)
        ledger.take(inside)
        left = ledger.remaining
        spend_the_rest(rng, ledger)
        return {"random_flips": left - ledger.remaining}
