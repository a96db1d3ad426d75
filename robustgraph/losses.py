"""Training losses and scores."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from robustgraph.layers import unit_rows

MIN_TEMPERATURE = 0.025
"""Below this, exp(-2 / temperature) underflows in float32 and `info_nce` could be infinite."""


def cross_entropy(logits: Float[Array, "nodes classes"], classes: Int[Array, "nodes"]) -> Float[Array, ""]:
    """Returns the mean negative log-likelihood."""
    chosen = jax.nn.one_hot(classes, logits.shape[-1], dtype=logits.dtype)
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
    first, second = unit_rows(first), unit_rows(second)

    def affinity(u: Array, v: Array) -> Array:
        # A cosine is at most 1, so one shift serves every row and column, and no maximum is needed.
        scores = jnp.exp((u @ v.T - 1) / temperature)
        return scores if real is None else scores * (real == real[:, None])

    across = affinity(first, second)
    totals = [across.sum(axis=1), across.sum(axis=0)]
    if same_view_negatives:
        others = ~jnp.eye(len(first), dtype=bool)
        within = [jnp.sum(affinity(view, view) * others, axis=1) for view in (first, second)]
        totals = [a + b for a, b in zip(totals, within, strict=True)]
    positive = (jnp.sum(first * second, axis=1) - 1) / temperature
    losses = (jnp.log(totals[0]) + jnp.log(totals[1])) / 2 - positive
    return jnp.mean(losses) if real is None else jnp.sum(losses * real) / jnp.maximum(real.sum(), 1)


def node_batch(key: PRNGKeyArray, count: int, size: int) -> Int[Array, "size"] | slice:
    """Picks `size` of `count` items without replacement, or all of them if there are no more than that."""
    return slice(None) if count <= size else jax.lax.top_k(jax.random.uniform(key, (count,)), size)[1]
