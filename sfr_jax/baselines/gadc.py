"""GADC: diffuses the features once along edges weighted by similarity, then trains an MLP."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.similarity import cosines
from robustgraph.graphs.sparse import Matrix, dense, entrywise, row_norms
from robustgraph.models.layers import Params, unit_rows
from robustgraph.models.method import Logits, Method, Traits, compiled
from robustgraph.models.training import History
from robustgraph.models.word_counts import is_bag_of_words
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from sfr_jax.baselines.mlp import MLP


@dataclasses.dataclass(frozen=True)
class _Classifier(MLP):
    @property
    def dropped_input_share(self) -> float:
        return self.dropout


@dataclasses.dataclass(frozen=True)
class GADC(Method):
    """Graph adversarial diffusion convolution (Liu et al., ICML 2024).

    The MLP reads 1 / (1 + λ) Σ_k≤K (λ / (1 + λ) T)^k X, with X's rows scaled to sum to 1. Against attacks,
    T = I + A ⊙ cos(X), which is not normalised: many hops blow the features up near hubs. For heterophily,
    T = Â - ε A ⊙ cos(X). The weights start uniform, where the authors' code draws them from a normal.

    The transition "mean" is ours: the one against attacks, with each row divided by the sum of its absolute
    values. Rows of measurements have cosines near 1, so without it a node's degree drowns their values.
    """

    network: _Classifier = _Classifier(
        hidden=32, learning_rate=0.02, weight_decay=1e-5, epochs=100, keep="loss"
    )
    hops: int = option(6, at_least=0)
    strength: float = option(1.0, at_least=0)
    """λ."""
    transition: str = option("attack", choices=("attack", "heterophily", "mean"))
    """`adapted_to` turns "attack" into "mean" unless the features are words."""
    epsilon: float = option(1.0, at_least=0)
    normalized: bool = True
    """Without it X's rows keep their size. `adapted_to` turns it off unless the features are words."""

    @property
    def traits(self) -> Traits:
        # T is not normalised, so its powers would grow with the unit of the weights.
        return Traits(local=True, needs_features=True, hops=self.hops, takes_weights=False)

    def adapted_to(self, features: Any) -> Method:
        if is_bag_of_words(features):
            return self
        transition = "mean" if self.transition == "attack" else self.transition
        return dataclasses.replace(self, normalized=False, transition=transition)

    def divisors(self, features: Matrix) -> Float[Array, "nodes 1"]:
        return row_norms(features)[:, None] if self.normalized else jnp.ones((features.shape[0], 1))

    def forward_seconds(self, sizes: Sizes) -> float:
        return 0.014 * sizes.coras

    def memory(self, sizes: Sizes) -> int:
        return 20 * sizes.nodes * sizes.features

    def diffused(
        self, x: Float[Array, "nodes width"], unit: Float[Array, "nodes features"], adjacency: Edges
    ) -> Float[Array, "nodes width"]:
        similarities = cosines(unit, adjacency.pairs)
        similar = adjacency.times(similarities)
        if self.transition == "heterophily":
            step = entrywise(lambda a, b: a - self.epsilon * b, normalize(adjacency), similar.matrix())
        else:
            step = similar.matrix(self_weight=1.0)
        share = self.strength / (1 + self.strength)
        if self.transition == "mean":
            share /= 1 + adjacency.times(jnp.abs(similarities)).degrees()[:, None]
        total = jax.lax.fori_loop(0, self.hops, lambda _, total: x + share * (step @ total), x)
        return total / (1 + self.strength)

    def prepare(self, params: Params, features: Matrix) -> Any:
        # The diffusion is linear, so at test time it is applied to the narrow X W1.
        return unit_rows(dense(features)), self.network.prepare(params, features) / self.divisors(features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        unit, projected = prepared
        return self.network.forward(params, self.diffused(projected, unit, adjacency), adjacency, None)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        features = dense(graph.features)
        diffused = self.diffused(
            features / self.divisors(features), unit_rows(features), graph.adjacency.indexed()
        )
        # The MLP needs no rows but the labelled ones.
        rows = diffused[jnp.concat([labels.train.nodes, labels.val.nodes])]
        train, val = jnp.split(jnp.arange(len(rows)), [len(labels.train)])
        labels = labels.replace(train=labels.train.replace(nodes=train), val=labels.val.replace(nodes=val))
        return self.network.fit(
            key, Graph(rows, Edges(jnp.zeros((0, 2), jnp.int32), jnp.zeros(0), len(rows))), labels
        )
