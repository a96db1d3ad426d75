"""The victim of poisoning: one that is trained on whatever graph it is shown."""

import jax
from flax import struct
from jaxtyping import PRNGKeyArray

from robustgraph.graphs.graph import Graph
from robustgraph.threats.victim import Abilities, Scores, Victim


class Retrained(Victim, struct.PyTreeNode):
    """Refits `base` on each graph before it scores that graph, so its gradient is the meta-gradient."""

    base: Victim

    @property
    def name(self) -> str:
        return self.base.name

    @property
    def abilities(self) -> Abilities:
        base = self.base.abilities
        through_training = base.gradient and not base.on_host
        return base._replace(gradient=through_training, hops=None, random=True, stores_graph=False)

    def scores(self, graph: Graph, key: PRNGKeyArray) -> Scores:
        fit_key, apply_key = jax.random.split(key)
        return self.base.refit(fit_key, graph).scores(graph, apply_key)

    def relaxed(self) -> "Retrained":
        return Retrained(self.base.relaxed().for_meta_gradients())

    def refit(self, key: PRNGKeyArray, graph: Graph) -> Victim:
        return self.base.refit(key, graph)
