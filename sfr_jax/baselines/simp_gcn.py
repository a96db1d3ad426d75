"""SimP-GCN: each node learns how far to trust the graph, its feature neighbours and itself."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.similarity import nearest, search_memory
from robustgraph.graphs.sparse import Matrix, Sparse, entrywise
from robustgraph.models.layers import Params, dropout, glorot_layer, linear, torch_layer, uniform_layer
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Focus, TrainingPass
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from sfr_jax.guided import Guided


class SimilarPairs(NamedTuple):
    """The pairs whose similarity the hidden layer has to preserve."""

    pairs: Int[Array, "pairs 2"]
    similarity: Float[Array, "pairs"]
    counts: Bool[Array, "pairs"]
    """False for a repeat."""


class Graphs(NamedTuple):
    structure: Matrix
    features: Sparse
    similar: SimilarPairs


@dataclasses.dataclass(frozen=True)
class SimPGCN(Guided):
    """Similarity-preserving GCN (Jin et al., WSDM 2021), in the authors' form rather than DeepRobust's.

    With g(P) = act(P H W + b), a layer returns s g(Â) + (1 - s) g(Â_f) + γ κ g(I), where Â_f is the features'
    nearest-neighbour graph and the gates s and κ are learnt from H. An extra loss predicts the similarity of
    two nodes from the difference of their hidden states. Its pairs are drawn with replacement.
    """

    epoch_seconds = 0.0125

    keep: str = option("accuracy", choices=("either", "accuracy", "loss", "last"))
    hidden: int = option(128, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    neighbours: int = option(20, at_least=1)
    gamma: float = option(0.01, at_least=0)
    similarity_weight: float = option(0.1, at_least=0)
    """λ, the weight of the extra loss."""
    extremes: int = option(5, at_least=1)
    """The extra loss pairs each node with this many of its most and of its least similar nodes."""
    pair_batch: int = option(10_000, at_least=1)
    binarize: bool = True
    """Compares only which features are non-zero. Turn it off for dense features."""

    def memory(self, sizes: Sizes) -> int:
        return search_memory(sizes)

    @property
    def traits(self) -> Traits:
        return Traits(needs_features=True, slow=True)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        keys = iter(jax.random.split(key, 5))

        def layer(fan_in: int, fan_out: int) -> Params:
            gates = uniform_layer(next(keys), fan_in, 2, 1.0) | {"bias": jnp.zeros(2)}
            return glorot_layer(next(keys), fan_in, fan_out) | {"gates": gates}

        first, second = layer(graph.num_features, self.hidden), layer(self.hidden, num_classes)
        return {"first": first, "second": second, "similarity": torch_layer(next(keys), self.hidden, 1)}

    def guide(self, features: Matrix) -> tuple[Sparse, SimilarPairs]:
        if self.binarize:
            features = entrywise(lambda values: (values != 0).astype(values.dtype), features)
        count = features.shape[0]
        near = nearest(features, max(self.neighbours, self.extremes))
        columns, weights = (
            near.nodes[:, : self.neighbours],
            jnp.maximum(near.similarity[:, : self.neighbours], 0),
        )
        totals = weights.sum(axis=1)
        scale = jnp.where(totals > 0, jax.lax.rsqrt(totals + 1e-30), 0)
        neighbours = Sparse.from_table(scale[:, None] * weights * scale[columns], columns, count).indexed()

        far = nearest(features, self.extremes, farthest=True)
        others, similarity = (jnp.hstack([a[:, : self.extremes], b]) for a, b in zip(near, far, strict=True))
        own = jnp.broadcast_to(jnp.arange(count)[:, None], others.shape)
        mutual = (others[others] == own[..., None]).any(axis=2) & (others < own)
        repeated = jnp.tril(others[:, :, None] == others[:, None, :], -1).any(axis=2)
        counts = jnp.isfinite(similarity) & ~mutual & ~repeated
        pairs = jnp.stack([own.ravel(), others.ravel()], axis=1)
        return neighbours, SimilarPairs(pairs, jnp.where(counts, similarity, 0).ravel(), counts.ravel())

    def guided(self, guide: Any, adjacency: Edges) -> Graphs:
        return Graphs(normalize(adjacency), *guide)

    def project(self, params: Params, features: Matrix) -> tuple[Array, Array]:
        return _projected(params["first"], features)

    def _mixed(self, projected: tuple[Array, Array], bias: Array, graphs: Graphs, activation: Any) -> Array:
        (messages, gates), bias = projected, bias[None]
        share, own = jax.nn.sigmoid(gates[:, :1]), self.gamma * gates[:, 1:]
        return (
            share * activation(graphs.structure @ messages + bias)
            + (1 - share) * activation(graphs.features @ messages + bias)
            + own * activation(messages + bias)
        )

    def _layers(
        self, params: Params, prepared: Any, graphs: Graphs, dropout_key: PRNGKeyArray | None
    ) -> tuple[Array, Logits]:
        first, second = params["first"], params["second"]
        hidden = dropout(dropout_key, self._mixed(prepared, first["bias"], graphs, jax.nn.relu), self.dropout)
        return hidden, self._mixed(_projected(second, hidden), second["bias"], graphs, lambda x: x)

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        return self._layers(params, prepared, operator, dropout_key)[1]

    def training_pass(self, params: Params, prepared: Any, focus: Focus, key: PRNGKeyArray) -> TrainingPass:
        dropout_key, batch_key = jax.random.split(key)
        hidden, logits = self._layers(params, prepared, focus.operator, dropout_key)
        pairs, similarity, counts = focus.operator.similar
        if len(pairs) > self.pair_batch:
            batch = jax.random.randint(batch_key, (self.pair_batch,), 0, len(pairs))
            pairs, similarity, counts = pairs[batch], similarity[batch], counts[batch]
        guessed = linear(params["similarity"], abs(hidden[pairs[:, 0]] - hidden[pairs[:, 1]]))[:, 0]
        error = jnp.sum(counts * (guessed - similarity) ** 2) / jnp.maximum(counts.sum(), 1)
        return TrainingPass(logits[focus.nodes], self.similarity_weight * error)


def _projected(layer: Params, x: Matrix) -> tuple[Array, Array]:
    return x @ layer["weight"], linear(layer["gates"], x)
