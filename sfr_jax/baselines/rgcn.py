"""RGCN: hidden states are Gaussians, and a neighbour of high variance counts for less."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.sparse import Matrix, row_sums, scaled
from robustgraph.models.layers import Params, dropout, glorot_layer
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Focus, Supervised, TrainingPass
from robustgraph.settings import option
from robustgraph.sizes import Sizes


class Gaussian(NamedTuple):
    mean: Float[Array, "nodes width"]
    variance: Float[Array, "nodes width"]


@dataclasses.dataclass(frozen=True)
class RGCN(Supervised):
    """Robust GCN (Zhu et al., KDD 2019), with DeepRobust's details.

    A layer computes m = ELU(M W_μ), v = ReLU(V W_σ) and the attention a = exp(-γ v), and passes on Â (m a)
    and D^-1 (A + I) D^-1 (v a²). Training samples the logits. Prediction takes their mean, where DeepRobust
    samples again.
    """

    epoch_seconds = 0.005

    weight_decay: float = option(0.0, at_least=0)
    hidden: int = option(32, at_least=1)
    dropout: float = option(0.6, at_least=0, below=1)
    gamma: float = option(1.0, at_least=0)
    divergence_weight: float = option(5e-4, at_least=0)
    """β1, on the first layer's divergence from the standard normal, summed over the nodes."""
    norm_weight: float = option(5e-4, at_least=0)
    """β2, on the first layer's squared weights."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, hops=2)

    def memory(self, sizes: Sizes) -> int:
        return 32 * sizes.nodes * (sizes.classes + self.hidden)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        keys = iter(jax.random.split(key, 4))
        shapes = {"first": (graph.num_features, self.hidden), "second": (self.hidden, num_classes)}
        return {
            name: {part: glorot_layer(next(keys), *shape)["weight"] for part in Gaussian._fields}
            for name, shape in shapes.items()
        }

    @property
    def dropped_input_share(self) -> float:
        return self.dropout

    def prepare(self, params: Params, features: Matrix) -> Gaussian:
        return _transformed(params["first"], features, features)

    def operator(self, adjacency: Edges) -> tuple[Matrix, Matrix]:
        looped = adjacency.matrix(self_weight=1.0)
        inverse = 1 / row_sums(looped)
        return normalize(adjacency), scaled(looped, inverse, inverse)

    def gaussian_logits(
        self, params: Params, first: Gaussian, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Gaussian:
        def propagated(state: Gaussian) -> Gaussian:
            attention = jnp.exp(-self.gamma * state.variance)
            return Gaussian(
                operator[0] @ (state.mean * attention), operator[1] @ (state.variance * attention**2)
            )

        hidden = dropout(dropout_key, jnp.stack(propagated(first)), self.dropout)
        return propagated(_transformed(params["second"], *hidden))

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        return self.gaussian_logits(params, prepared, operator, dropout_key).mean

    def training_pass(self, params: Params, prepared: Any, focus: Focus, key: PRNGKeyArray) -> TrainingPass:
        dropout_key, noise_key = jax.random.split(key)
        mean, variance = (
            x[focus.nodes] for x in self.gaussian_logits(params, prepared, focus.operator, dropout_key)
        )
        logits = mean + jax.random.normal(noise_key, mean.shape) * jnp.sqrt(variance + 1e-8)
        divergence = (prepared.mean**2 + prepared.variance - jnp.log(prepared.variance + 1e-8)) / 2
        norm = sum(jnp.sum(weight**2) for weight in params["first"].values())
        penalty = self.divergence_weight * divergence.mean(axis=1).sum() + self.norm_weight * norm
        return TrainingPass(logits, penalty)


def _transformed(layer: Params, means: Matrix, variances: Matrix) -> Gaussian:
    return Gaussian(jax.nn.elu(means @ layer["mean"]), jax.nn.relu(variances @ layer["variance"]))
