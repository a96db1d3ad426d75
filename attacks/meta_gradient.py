"""Mettack's exact meta-gradient, in low-rank form.

The surrogate Â Â X W1 W2 is linear, so its training sees the graph only through M, the training rows of Â²X.
We unroll the training on M alone, and carry ∂L/∂M back to Â by hand. With T selecting the training rows,
Y = X W1 W2 and Z̄ = ∂L/∂logits,

    ∂L/∂Â = Z̄ (Â Y)ᵀ + (Â Z̄) Yᵀ + Tᵀ M̄ (Â X)ᵀ + Â Tᵀ M̄ Xᵀ.

This equals differentiating the dense model, at a small fraction of its cost.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from attacks.pair_gradient import PRECISION, PairGradient
from robustgraph.graph import Graph, Labelled
from robustgraph.method import Logits
from robustgraph.propagation import normalize
from robustgraph.sparse import dense, transposed_product


class Weights(NamedTuple):
    first: Float[Array, "features hidden"]
    second: Float[Array, "hidden classes"]

    @classmethod
    def draw(cls, key: PRNGKeyArray, num_features: int, hidden: int, num_classes: int) -> "Weights":
        """Draws from U(±1/√fan_out), as DeepRobust does."""
        drawn = jax.random.uniform(key, (hidden * (num_features + num_classes),), minval=-1)
        first, second = jnp.split(drawn, [hidden * num_features])
        return cls(first.reshape(-1, hidden) / hidden**0.5, second.reshape(hidden, -1) / num_classes**0.5)


class Descent(NamedTuple):
    """Gradient descent with heavy-ball momentum, from a velocity of zero."""

    steps: int = 100
    learning_rate: float = 0.1
    momentum: float = 0.9


def train_linear(
    rows: Float[Array, "train features"], train: Labelled, start: Weights, descent: Descent
) -> Float[Array, "features classes"]:
    """Trains logits = rows · W1 · W2 on the mean cross-entropy, and returns W1 · W2.

    Every update of W1 lies in the span of the rows, so W1 = start + rowsᵀ B. With fewer rows than features
    it is cheaper to train B, through the rows' Gram matrix.
    """
    count, width = rows.shape
    truth = jax.nn.one_hot(train.classes, start.second.shape[1], dtype=rows.dtype)
    gram = rows @ rows.T if count <= 2 * width else None

    def step(carry: tuple, _: None) -> tuple[tuple, None]:
        values, velocities = carry
        hidden, _, second = values  # rows · W1, then B, then W2
        residual = (jax.nn.softmax(hidden @ second) - truth) / count
        mixed = rows @ (rows.T @ residual) if gram is None else gram @ residual
        gradients = mixed @ second.T, residual @ second.T, hidden.T @ residual
        velocities = jax.tree.map(lambda v, g: descent.momentum * v + g, velocities, gradients)
        return (
            jax.tree.map(lambda x, v: x - descent.learning_rate * v, values, velocities),
            velocities,
        ), None

    hidden = rows @ start.first
    values = hidden, jnp.zeros_like(hidden), start.second
    carry = values, jax.tree.map(jnp.zeros_like, values)
    ((_, coefficients, second), _), _ = jax.lax.scan(step, carry, length=descent.steps)
    return start.first @ second + rows.T @ (coefficients @ second)


def meta_gradient(
    graph: Graph, train: Labelled, start: Weights, descent: Descent, loss: Callable[[Logits], Array]
) -> tuple[Float[Array, ""], PairGradient]:
    """Returns the `loss` of the surrogate trained on `graph`, and its gradient for every pair of nodes."""
    with jax.default_matmul_precision(PRECISION):
        features, operator = graph.features, normalize(graph.adjacency)
        selection = jax.nn.one_hot(train.nodes, graph.num_nodes, dtype=start.first.dtype, axis=0)
        one_hop = operator @ selection
        rows = transposed_product(features, operator @ one_hop).T

        weight, to_rows = jax.vjp(lambda rows: train_linear(rows, train, start, descent), rows)
        projected = features @ weight
        hidden = operator @ projected
        value, logits_bar = jax.value_and_grad(loss)(operator @ hidden)
        hidden_bar = operator @ logits_bar
        (rows_bar,) = to_rows(transposed_product(features, operator @ hidden_bar))

        pulled = features @ rows_bar.T
        # Â Tᵀ M̄ Xᵀ can be cut in two places. Take the one with the lower rank.
        few_rows = len(train) <= graph.num_features
        left, right = (one_hop, pulled) if few_rows else (one_hop @ rows_bar, dense(features))
        return value, PairGradient.through_normalization(
            graph.adjacency,
            jnp.concat([logits_bar, hidden_bar, left], axis=1),
            jnp.concat([hidden, projected, right], axis=1),
            train.nodes,
            (operator @ pulled).T,
        )
