"""NoisyGCN: a GCN that is trained with Gaussian noise in its hidden layer."""

import dataclasses
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from robustgraph.graphs.graph import Graph
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import Params, two_glorot_layers
from robustgraph.models.method import Logits
from robustgraph.settings import option


@dataclasses.dataclass(frozen=True)
class NoisyGCN(GCN):
    """H = ReLU(Â X W1 + b1 + β ε) in training, and a plain GCN afterwards (Ennadir et al., AAAI 2024).

    The authors' code ignores its weight decay, and keeps the best of 15 values of β on validation data. Here
    the decay applies, and that search is the `tune` command's.
    """

    epoch_seconds = 0.002

    noise: float = option(0.1, at_least=0)
    """β."""

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        return two_glorot_layers(key, graph.num_features, self.hidden, num_classes)

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        if dropout_key is not None:
            dropout_key, noise_key = jax.random.split(dropout_key)
            bias = params["first"]["bias"][None] + self.noise * jax.random.normal(noise_key, prepared.shape)
            params = params | {"first": params["first"] | {"bias": bias}}
        return super().network(params, prepared, operator, dropout_key)
