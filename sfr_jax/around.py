"""A network that reads the neighbours' features in full, for the rare words and ids that no topic holds."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Labelled
from robustgraph.graphs.sparse import Matrix, Sparse
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits
from sfr_jax.directions import Directions
from sfr_jax.perceptron import Perceptron

Projected = list[Float[Array, "nodes hidden"]]
"""The features times the first layer's weights, for each direction."""


class _Around(NamedTuple):
    """Some nodes' sums over their neighbours. Sparse features would fill in, so they are never formed."""

    features: Matrix
    directions: Directions
    nodes: Int[Array, "chosen"]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.nodes), self.features.shape[1] * (1 + self.directions.both)

    def __matmul__(self, x: Array) -> Array:
        first, *others = _sums(_projected(self.features, x), self.directions)
        return sum(others, first)[self.nodes]


def fit_around(
    key: PRNGKeyArray,
    network: Perceptron,
    decay: float,
    features: Matrix,
    directions: Directions,
    train: Labelled,
    num_classes: int,
) -> Params:
    rows = _Around(features, directions, train.nodes)
    if not isinstance(features, Sparse):
        rows = jnp.hstack(_sums([features] * (1 + directions.both), directions))[train.nodes]
    return network.fit(key, rows, train, num_classes, decay)[0]


def projected(params: Params, features: Matrix) -> Projected:
    return _projected(features, params["first"]["weight"])


def around(params: Params, network: Perceptron, rows: Projected, directions: Directions) -> Logits:
    return network.after_first(params, sum(_sums(rows, directions), params["first"]["bias"][None]))


def _projected(features: Matrix, weight: Array) -> Projected:
    return [features @ part for part in jnp.split(weight, len(weight) // features.shape[1])]


def _sums(rows: list, directions: Directions) -> list[Array]:
    """Dividing by the root of the degree gives every node's sum the same noise."""
    return [
        directions.along(direction, x) * jax.lax.rsqrt(jnp.maximum(degree, 1))
        for direction, (x, degree) in enumerate(zip(rows, directions.each_degree(), strict=True))
    ]
