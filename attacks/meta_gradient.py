"""Mettack's exact meta-gradient, in low-rank form.

The surrogate Â Â X W1 W2 is linear, so its training sees the graph only through M, the training rows of Â²X.
We unroll the training on M alone, and carry ∂L/∂M back to Â by hand. With T selecting the training rows,
Y = X W1 W2 and Z̄ = ∂L/∂logits,

    ∂L/∂Â = Z̄ (Â Y)ᵀ + (Â Z̄) Yᵀ + Tᵀ M̄ (Â X)ᵀ + Â Tᵀ M̄ Xᵀ.

This equals differentiating the dense model, at a small fraction of its cost. M̄ is a sum over
the steps of the training, and to the precision of its numbers it often has a rank far below its sides.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import linear_call
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from attacks.pair_gradient import PRECISION, PairGradient
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.sparse import Sparse, dense, transposed_product
from robustgraph.models.method import Logits

_ROUNDING_UNITS = 16
"""About what a product over a few hundred terms loses, in units of the last place."""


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


def _descend(
    hidden: Float[Array, "hidden train"],
    nudges: Float[Array, "steps classes train"],
    second: Float[Array, "hidden classes"],
    truth: Float[Array, "classes train"],
    times_gram: Callable[[Array], Array],
    descent: Descent,
) -> tuple[tuple[Array, Array], Float[Array, "steps classes train"]]:
    """Returns Bᵀ W2 and W2 after training, and each step's residuals. `nudges` add to its Gram product.

    The nodes lie along the last axis, which is the only one long enough to fill a vector register.
    """

    def step(carry: tuple, nudge: Array) -> tuple[tuple, tuple[Array, Array]]:
        (hidden, second), velocities = carry
        residual = (jax.nn.softmax(second.T @ hidden, axis=0) - truth) / truth.shape[1]
        gradients = second @ (times_gram(residual) + nudge), hidden @ residual.T
        velocities = jax.tree.map(lambda v, g: descent.momentum * v + g, velocities, gradients)
        values = jax.tree.map(lambda x, v: x - descent.learning_rate * v, (hidden, second), velocities)
        return (values, velocities), (second, residual)

    start = (hidden, second), (jnp.zeros_like(hidden), jnp.zeros_like(second))
    ((_, second), _), (seconds, residuals) = jax.lax.scan(step, start, nudges)
    # Momentum carries each step's gradient into all the later updates.
    reach = -descent.learning_rate * np.cumsum(descent.momentum ** np.arange(descent.steps))[::-1]
    mixing = jnp.einsum("s,shc,hk->sck", reach.astype(second.dtype), seconds, second)
    return (jnp.einsum("sck,sct->kt", mixing, residuals).T, second), residuals


def train_linear(
    rows: Float[Array, "train features"], train: Labelled, start: Weights, descent: Descent
) -> tuple[Float[Array, "features classes"], Callable[[Array], Float[Array, "train features"]]]:
    """Trains logits = rows · W1 · W2 on the mean cross-entropy. Returns W1 · W2, and its pullback to `rows`.

    Every update of W1 lies in the span of the rows, so W1 = start + rowsᵀ B, and the steps read the rows only
    through their Gram matrix. Autodiff would add to that matrix's gradient at every step. We hold it constant
    instead, and form its gradient in one product from the gradients of zeros that were added in its place.
    """
    count, width = rows.shape
    truth = jax.nn.one_hot(train.classes, start.second.shape[1], dtype=rows.dtype, axis=0)
    gram = rows @ rows.T if count <= 2 * width else None

    def product(factors: list[Array], x: Array) -> Array:
        return reduce(jnp.matmul, factors, x)

    # The matrix is symmetric, so the backward pass is spared a transposed product, which is slow on a CPU.
    times_gram = partial(linear_call, product, product, [rows, rows.T] if gram is None else [gram])
    descend = partial(_descend, second=start.second, truth=truth, times_gram=times_gram, descent=descent)
    zeros = jnp.zeros((descent.steps, *truth.shape), rows.dtype)
    (spanned, second), backwards, residuals = jax.vjp(descend, (rows @ start.first).T, zeros, has_aux=True)

    def to_rows(weight_bar: Array) -> Array:
        hidden_bar, nudges_bar = backwards((rows @ weight_bar, start.first.T @ weight_bar))
        left, right = nudges_bar.reshape(-1, count), residuals.reshape(-1, count)
        if gram is None:
            through_gram = left.T @ (right @ rows) + right.T @ (left @ rows)
        else:
            gram_bar = left.T @ right
            through_gram = (gram_bar + gram_bar.T) @ rows
        return through_gram + jnp.hstack([spanned, hidden_bar.T]) @ jnp.hstack([weight_bar, start.first]).T

    return start.first @ second + rows.T @ spanned, to_rows


def _leading_basis(rows_bar: Float[Array, "train features"], sketched: int, whole: bool) -> Array:
    """Returns orthonormal columns, of which the first `sketched` hold most of the rows, the first ones most.

    A `whole` basis goes on to span every direction.
    """
    mixtures = jax.random.normal(jax.random.key(0), (len(rows_bar), sketched), rows_bar.dtype)
    return jnp.linalg.qr(rows_bar.T @ mixtures, mode="complete" if whole else "reduced")[0]


def likely_rank(num_classes: int) -> int:
    """The training moves smoothly, so its steps span few directions for each degree of freedom of a logit."""
    return 16 * max(num_classes - 1, 1)


class MetaGradient(NamedTuple):
    loss: Float[Array, ""]
    pairs: PairGradient
    exact: Bool[Array, ""]
    """False if a `narrow` gradient left out more of M̄ than its rounding errors. It must then not be used."""


def meta_gradient(
    graph: Graph,
    train: Labelled,
    start: Weights,
    descent: Descent,
    loss: Callable[[Logits], Array],
    narrow: bool = False,
) -> MetaGradient:
    """Returns the `loss` of the surrogate trained on `graph`, and its gradient for every pair of nodes.

    With `narrow`, it holds M̄ in `likely_rank` directions, and checks that nothing else is left.
    """
    with jax.default_matmul_precision(PRECISION):
        features, operator = graph.features, normalize(graph.adjacency)
        # Each product of T, Â and X is taken from its thinner end.
        one_hop = None
        if len(train) <= graph.num_features:
            one_hop = operator @ jax.nn.one_hot(train.nodes, graph.num_nodes, dtype=start.first.dtype, axis=0)
            rows = transposed_product(features, operator @ one_hop).T
        else:
            read = operator.only_rows(train.nodes) if isinstance(operator, Sparse) else operator
            rows = (read @ (operator @ dense(features)))[train.nodes]

        weight, to_rows = train_linear(rows, train, start, descent)
        projected = features @ weight
        hidden = operator @ projected
        value, logits_bar = jax.value_and_grad(loss)(operator @ hidden)
        hidden_bar = operator @ logits_bar
        rows_bar = to_rows(transposed_product(features, operator @ hidden_bar))

        def joined(left: list[Array], right: list[Array], *dense_rows: Array) -> PairGradient:
            factors = jnp.hstack([logits_bar, hidden_bar, *left]), jnp.hstack([hidden, projected, *right])
            return PairGradient.through_normalization(graph.adjacency, *factors, *dense_rows)

        if one_hop is not None and not narrow:
            pulled = features @ rows_bar.T
            return MetaGradient(
                value, joined([one_hop], [pulled], train.nodes, operator @ pulled), jnp.bool_(True)
            )

        # In this basis the bounds of `PairGradient` are tight: on Pubmed they rule out 98% of the pairs.
        basis = _leading_basis(rows_bar, min(likely_rank(weight.shape[1]), *rows.shape), whole=not narrow)
        turned, pulled = rows_bar @ basis, features @ basis
        placed = jnp.zeros_like(pulled).at[train.nodes].add(turned)
        exact = jnp.bool_(True)
        if narrow:
            rounding = _ROUNDING_UNITS * jnp.finfo(rows_bar.dtype).eps * jnp.linalg.norm(rows_bar)
            exact = jnp.linalg.norm(rows_bar - turned @ basis.T) <= rounding
        return MetaGradient(value, joined([placed, operator @ placed], [operator @ pulled, pulled]), exact)
