"""A linear GCN that is trained in closed form, so that its meta-gradient costs one linear solve."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Graph, Labelled, Labels
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.sparse import Matrix, dense, transposed_product
from robustgraph.models.layers import input_dropout
from robustgraph.threats.victim import Abilities, Scores, Victim

_SHARPNESS = 2.0
"""Turns the regression's outputs, which lie near 0 and 1, into logits on which the attack losses saturate."""


class RefittedRidge(Victim, struct.PyTreeNode):
    """Regresses the training nodes' classes on their rows of Â²X, anew on each graph that it scores.

    Attributes:
      penalty: the weight of the squared coefficients, as a multiple of a centred row's mean square. The
        features' scale thus does not matter.
      dropout: the share of the features' entries that each key zeroes, so that no one fit is aimed at.
      most_width: where both the features and the training nodes are more, each key also projects the
        features onto so many random directions.
    """

    labels: Labels
    penalty: float
    dropout: float = struct.field(pytree_node=False)
    most_width: int = struct.field(pytree_node=False)

    @property
    def abilities(self) -> Abilities:
        return Abilities(on_host=False, gradient=True, random=True)

    def scores(self, graph: Graph, key: PRNGKeyArray) -> Scores:
        dropout_key, projection_key = jax.random.split(key)
        train, operator = self.labels.train, normalize(graph.adjacency)
        features = input_dropout(dropout_key, graph.features, self.dropout)
        if min(len(train), graph.num_features) > self.most_width:
            features = features @ jax.random.normal(projection_key, (graph.num_features, self.most_width))
        rows = _training_rows(operator, features, train)
        truth = jax.nn.one_hot(train.classes, self.labels.num_classes, dtype=rows.dtype)
        weights = jnp.ones(len(train), rows.dtype) if train.weights is None else train.weights
        coefficients, intercept = ridge(rows, truth, weights, self.penalty)
        return _SHARPNESS * (operator @ (operator @ (features @ coefficients)) + intercept[None])


def _training_rows(operator: Matrix, features: Matrix, train: Labelled) -> Float[Array, "train features"]:
    """Returns the training nodes' rows of Â²X, by whichever order of the products is narrower."""
    if len(train) > features.shape[1]:
        return (operator @ (operator @ dense(features)))[train.nodes]
    selection = jax.nn.one_hot(train.nodes, features.shape[0], axis=0)
    return transposed_product(
        features, transposed_product(operator, transposed_product(operator, selection))
    ).T


def ridge(
    rows: Float[Array, "train features"],
    truth: Float[Array, "train classes"],
    weights: Float[Array, "train"],
    penalty: float,
) -> tuple[Float[Array, "features classes"], Float[Array, "classes"]]:
    """Returns the coefficients and the unpenalised intercept of a weighted ridge regression."""
    centre, prior = (weights @ x / weights.sum() for x in (rows, truth))
    x, y = (jnp.sqrt(weights)[:, None] * (x - mean[None]) for x, mean in ((rows, centre), (truth, prior)))
    # The attacker would otherwise be paid for changing the penalty, which no real victim does.
    size = jax.lax.stop_gradient(jnp.maximum(jnp.sum(x**2) / len(x), 1e-12))
    with jax.default_matmul_precision("highest"):
        shift = penalty * size * jnp.eye(min(x.shape), dtype=x.dtype)
        if len(x) <= x.shape[1]:
            coefficients = x.T @ jnp.linalg.solve(x @ x.T + shift, y)
        else:
            coefficients = jnp.linalg.solve(x.T @ x + shift, x.T @ y)
    return coefficients, prior - centre @ coefficients
