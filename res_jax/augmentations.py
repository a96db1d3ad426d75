"""What several encoders share: how they read features, and how they corrupt a view."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from res_jax.encoder import Encoder
from robustgraph.graphs.coins import drop_edges
from robustgraph.graphs.graph import Edges
from robustgraph.graphs.sparse import Matrix, Sparse, row_norms, scaled
from robustgraph.models.method import Method
from robustgraph.models.word_counts import is_bag_of_words
from robustgraph.settings import option


def feature_mask(key: PRNGKeyArray, num_features: int, rate: float) -> Float[Array, "features 1"]:
    """Zeroes whole feature columns. It multiplies the rows of W1, which is far smaller than X."""
    return jax.random.bernoulli(key, 1 - rate, (num_features, 1))


@dataclasses.dataclass(frozen=True)
class FeatureEncoder(Encoder):
    """An encoder whose first layer multiplies the node features, which the papers scale row by row."""

    normalized: bool = dataclasses.field(default=True, kw_only=True)
    """Scale each row of the features to sum to 1. `adapted_to` turns that off unless they are words."""

    def adapted_to(self, features: Any) -> Method:
        return self if is_bag_of_words(features) else dataclasses.replace(self, normalized=False)

    def times_weight(
        self, features: Matrix, weight: Float[Array, "features width"]
    ) -> Float[Array, "nodes width"]:
        if not self.normalized:
            return features @ weight
        norms = row_norms(features)
        if isinstance(features, Sparse) and len(features.values) < len(norms) * weight.shape[1]:
            return scaled(features, 1 / norms, jnp.ones(len(weight), norms.dtype)) @ weight
        return features @ weight / norms[:, None]


@dataclasses.dataclass(frozen=True)
class TwoViews(FeatureEncoder):
    """An encoder whose two views each drop edges and feature columns.

    We toss one coin an undirected edge where the authors' codes toss one an arc, so views stay symmetric.
    """

    edge_drop_1: float = option(0.2, at_least=0, at_most=1)
    edge_drop_2: float = option(0.4, at_least=0, at_most=1)
    feature_drop_1: float = option(0.3, at_least=0, at_most=1)
    feature_drop_2: float = option(0.4, at_least=0, at_most=1)

    def views(self, key: PRNGKeyArray, adjacency: Edges) -> tuple[Edges, Edges]:
        first, second = jax.random.split(key)
        return drop_edges(first, adjacency, self.edge_drop_1), drop_edges(second, adjacency, self.edge_drop_2)
