"""A `Method` and its parameters as a victim."""

from typing import Any, Self

import numpy as np
from flax import struct
from jaxtyping import PRNGKeyArray

from robustgraph.graphs.graph import Graph, Labels
from robustgraph.models import bias
from robustgraph.models.layers import Params
from robustgraph.models.local_updates import Convolution
from robustgraph.models.method import Method, Wrapper, check_task, compiled
from robustgraph.models.optimizers import for_meta_gradients
from robustgraph.models.tally import Tally
from robustgraph.models.threshold import fitted
from robustgraph.precision import precise
from robustgraph.sizes import Sizes
from robustgraph.threats.victim import Abilities, Scores, Victim, check_mode


def abilities_of(method: Method) -> Abilities:
    """Returns what a method offers an attacker once it is trained, and given its labels."""
    traits = method.traits
    return Abilities(
        on_host=False,
        gradient=traits.differentiable,
        refits=traits.retrains,
        hops=traits.hops if traits.uses_edges else 0,
        random=traits.random,
        uses_edges=traits.uses_edges,
        stores_graph=traits.stores_graph,
        smoothed=traits.smoothed,
        graphs_apart=traits.task == "graphs" and not traits.stores_graph,
    )


class MethodVictim(Victim, struct.PyTreeNode):
    """A trained method. With the `labels` that it trains on, it can be refitted too."""

    method: Method = struct.field(pytree_node=False)
    params: Params
    labels: Labels | None = None
    inputs: Any = None
    """The result of `Method.prepared`, once `prepared` has fixed the features."""

    @property
    def name(self) -> str:
        return type(self.method).__name__

    @property
    def abilities(self) -> Abilities:
        offered = abilities_of(self.method)
        return offered._replace(refits=offered.refits and self.labels is not None)

    def scores(self, graph: Graph, key: PRNGKeyArray) -> Scores:
        if self.inputs is None:
            return self.method.apply(self.params, graph, key)
        return precise(self.method.logits_from)(self.params, self.inputs, graph.adjacency, key)

    def predict(self, graph: Graph, key: PRNGKeyArray, samples: int, alpha: float) -> np.ndarray:
        return self.method.predict(key, self.params, graph, samples, alpha)

    def log_probabilities(self, graph: Graph, key: PRNGKeyArray, samples: int) -> np.ndarray:
        return self.method.scores(key, self.params, graph, samples)

    def with_beta(self, beta: float) -> Self:
        return self.replace(method=self.method.with_beta(beta))

    def unsmoothed(self) -> Self:
        if isinstance(self.method, Wrapper) and self.method.traits.smoothed:
            return self.replace(method=self.method.base, inputs=None)
        return self

    def prepared(self, graph: Graph) -> Self:
        check_task(self.method, graph.task)
        return self.replace(inputs=_prepare(self.method, self.params, graph.inputs))

    def relaxed(self) -> Self:
        relaxed = self.method.relaxed()
        return self if relaxed == self.method else self.replace(method=relaxed, inputs=None)

    def for_meta_gradients(self) -> Self:
        return self.replace(method=for_meta_gradients(self.method))

    def local_updates(self, graph: Graph) -> Convolution | None:
        own, offsets = bias.split(self.params)
        network = self.method.local_updates(own, self.prepared(graph).inputs)
        if network is None or offsets is None:
            return network
        return network.replace(second_bias=network.second_bias + offsets)

    def tally(self, graph: Graph) -> Tally | None:
        """Returns the method's `tally` for the nodes of this graph, with the threshold in it."""
        return _tally(self.method, self.params, graph.inputs)

    def seconds(self, sizes: Sizes) -> float:
        return self.method.forward_seconds(sizes)

    def refit(self, key: PRNGKeyArray, graph: Graph) -> Self:
        check_mode(self.name, self.abilities, "poisoning")
        assert self.labels is not None
        return self.replace(params=fitted(self.method, key, graph, self.labels), inputs=None)


@compiled
@precise
def _prepare(method: Method, params: Params, inputs: Any) -> Any:
    return method.prepared(params, inputs)


@compiled
@precise
def _tally(method: Method, params: Params, inputs: Any) -> Tally | None:
    own, offsets = bias.split(params)
    tally = method.tally(own, method.prepare(own, inputs))
    return tally if tally is None or offsets is None else tally._replace(own=tally.own + offsets[None])
