"""Training losses and scores."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from robustgraph.models.layers import unit_rows

MIN_TEMPERATURE = 0.025
"""Below this, exp(-2 / temperature) underflows in float32 and `info_nce` could be infinite."""


def cross_entropy(
    logits: Float[Array, "nodes classes"],
    classes: Int[Array, "nodes"],
    weights: Float[Array, "nodes"] | None = None,
) -> Float[Array, ""]:
    """Returns the mean negative log-likelihood. Training passes `Labelled.weights`."""
    chosen = jax.nn.one_hot(classes, logits.shape[-1], dtype=logits.dtype)
    chosen = chosen if weights is None else chosen * weights[:, None].astype(logits.dtype)
    return -jnp.mean(jnp.sum(chosen * jax.nn.log_softmax(logits), axis=-1))


def accuracy(logits: Float[Array, "nodes classes"], classes: Int[Array, "nodes"]) -> Float[Array, ""]:
    return jnp.mean(jnp.argmax(logits, axis=-1) == classes)


def info_nce(
    first: Float[Array, "items width"],
    second: Float[Array, "items width"],
    temperature: float,
    same_view_negatives: bool = False,
    real: Bool[Array, "items"] | None = None,
) -> Float[Array, ""]:
    """Returns InfoNCE between two views of the same items, averaged over both directions.

    With s = cosine / temperature, item i costs -s(u_i, v_i) + log Σ_j exp s(u_i, v_j). GRACE (Zhu et al.,
    2020) adds Σ_{j≠i} exp s(u_i, u_j) inside the logarithm, which `same_view_negatives` turns on. Items that
    are not `real` are padding, and count for nothing.
    """
    real = jnp.ones(len(first), bool) if real is None else real
    return _info_nce(unit_rows(first), unit_rows(second), real, temperature, same_view_negatives)


def _with_gradient(
    first: Array, second: Array, real: Array, temperature: float, same_view_negatives: bool
) -> tuple[Array, list[Array]]:
    """Autodiff would miss that a view's affinities with itself are symmetric, and multiply by them twice."""

    def affinity(u: Array, v: Array) -> Array:
        # A cosine is at most 1, so one shift serves every row and column, and no maximum is needed.
        return jnp.where(real[None] == real[:, None], jnp.exp((u @ v.T - 1) / temperature), 0)

    views, across = [first, second], affinity(first, second)
    others = ~jnp.eye(len(first), dtype=bool)
    within = [jnp.where(others, affinity(view, view), 0) for view in views] if same_view_negatives else []
    totals = [across.sum(axis=1), across.sum(axis=0)]
    for side, scores in enumerate(within):
        totals[side] += scores.sum(axis=1)
    shares = real.astype(first.dtype) / jnp.maximum(real.sum(), 1)
    positive = (jnp.sum(first * second, axis=1) - 1) / temperature
    loss = jnp.sum(shares * ((jnp.log(totals[0]) + jnp.log(totals[1])) / 2 - positive))

    pulls = [shares / (2 * total) for total in totals]
    pulled = across * (pulls[0][:, None] + pulls[1][None])
    gradients = [pulled @ second - shares[:, None] * second, pulled.T @ first - shares[:, None] * first]
    for side, scores in enumerate(within):
        gradients[side] += (scores * (pulls[side][:, None] + pulls[side][None])) @ views[side]
    return loss, [gradient / temperature for gradient in gradients]


@partial(jax.custom_jvp, nondiff_argnums=(3, 4))
def _info_nce(first: Array, second: Array, real: Array, temperature: float, same_view: bool) -> Array:
    return _with_gradient(first, second, real, temperature, same_view)[0]


@_info_nce.defjvp
def _info_nce_jvp(temperature: float, same_view: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    first, second, real = primals
    loss, gradients = _with_gradient(first, second, real, temperature, same_view)
    return loss, jnp.sum(gradients[0] * tangents[0] + gradients[1] * tangents[1])


def node_batch(key: PRNGKeyArray, count: int, size: int) -> Int[Array, "size"] | slice:
    """Picks `size` of `count` items without replacement, or all of them if there are no more than that."""
    return slice(None) if count <= size else jax.lax.top_k(jax.random.uniform(key, (count,)), size)[1]
