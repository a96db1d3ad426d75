"""The victim of poisoning: one that is trained on whatever graph it is shown."""

import contextlib

import jax
from flax import struct
from jaxtyping import PRNGKeyArray

from robustgraph.graphs.graph import Graph
from robustgraph.models.training import relaxed_adam
from robustgraph.threats.victim import Abilities, Scores, Victim


class Retrained(Victim, struct.PyTreeNode):
    """Refits `base` on each graph before it scores that graph, so its gradient is the meta-gradient."""

    base: Victim
    smooth: bool = struct.field(pytree_node=False, default=False)
    """Whether it trains with the relaxed Adam, as the exact one's derivative is mostly noise."""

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
        with relaxed_adam() if self.smooth else contextlib.nullcontext():
            return self.base.refit(fit_key, graph).scores(graph, apply_key)

    def relaxed(self) -> "Retrained":
        return Retrained(self.base.relaxed(), smooth=True)

    def refit(self, key: PRNGKeyArray, graph: Graph) -> Victim:
        return self.base.refit(key, graph)
