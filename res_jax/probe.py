"""The linear probe that turns embeddings into classes."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Labelled
from robustgraph.models.layers import Params, linear, unit_rows
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import Logits
from robustgraph.models.training import State, judged, train
from robustgraph.precision import precise

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
_STEPS = 100
_WITHOUT_VALIDATION = 2


@precise
def probe_logits(probe: Params, embeddings: Float[Array, "nodes width"]) -> Logits:
    """Returns the logits that a fitted probe gives the embeddings, which it scales to length 1."""
    return linear(probe, unit_rows(embeddings))


@precise
def logistic_regression(
    key: PRNGKeyArray,
    x: Float[Array, "rows width"],
    classes: Int[Array, "rows"],
    num_classes: int,
    penalty: Any,
    weights: Float[Array, "rows"] | None = None,
) -> Params:
    """Minimises the mean cross-entropy plus penalty · ‖W‖² / 2. The bias is free.

    Steps are scaled by Böhning's bound on the Hessian, XᵀX / 2n + penalty, so no learning rate needs tuning
    and a hundred steps suffice at any penalty.
    """
    x = jnp.pad(x, ((0, 0), (0, 1)), constant_values=1)
    penalties = jnp.full(x.shape[1], penalty, x.dtype).at[-1].set(0)
    gram = x.T @ (x if weights is None else weights[:, None] * x) / (2 * len(x))
    inverse = jnp.linalg.inv(gram + jnp.diag(penalties + 1e-6))

    def loss(weight: Array, state: State, _: PRNGKeyArray) -> tuple[Array, State]:
        return cross_entropy(x @ weight, classes, weights) + jnp.sum(
            penalties[:, None] * weight**2
        ) / 2, state

    def precondition(gradient: Any, _: Any) -> Array:
        return inverse @ gradient

    optimizer = optax.chain(optax.stateless(precondition), optax.sgd(1.0, momentum=0.9, nesterov=True))
    start = jnp.zeros((x.shape[1], num_classes), x.dtype)
    weight = train(key, loss, start, optimizer, _STEPS, name="linear probe").params
    return {"weight": weight[:-1], "bias": weight[-1]}


def fit_probe(
    key: PRNGKeyArray,
    training: tuple[Float[Array, "train width"], Labelled],
    validation: tuple[Float[Array, "val width"], Labelled],
    num_classes: int,
) -> Params:
    """Fits a probe on (embeddings, their labels) at each of `PENALTIES`, and keeps the best on validation."""
    x, labelled = unit_rows(training[0]), training[1]
    probes = jax.lax.map(
        lambda penalty: logistic_regression(key, x, labelled.classes, num_classes, penalty, labelled.weights),
        jnp.array(PENALTIES),
    )
    best = _WITHOUT_VALIDATION
    if len(validation[1]):
        logits = jax.vmap(probe_logits, (0, None))(probes, validation[0])
        loss, _, merit = jax.vmap(judged, (0, None))(logits, validation[1])
        # Where one class is rare, every penalty may reach the same accuracy.
        best = jnp.argmin(jnp.where(merit == merit.max(), loss, jnp.inf))
    return jax.tree.map(lambda stacked: stacked[best], probes)
