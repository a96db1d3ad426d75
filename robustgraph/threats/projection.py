"""The projection onto a budget of relaxed flips, which attacks and adversarial training share."""

from typing import Any

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

_BISECTIONS = 40


def project(
    x: Float[Array, "pairs"], budget: Any, groups: Int[Array, "pairs"] | None = None
) -> Float[Array, "pairs"]:
    """Returns the nearest point with entries in [0, 1] that sum to at most `budget` (Xu et al., 2019).

    That is clip(x - μ, 0, 1) for the least μ ≥ 0 that meets the budget, which bisection finds. With `groups`,
    each group has its own entry of `budget`, and its own μ.
    """

    def shifted(shift: Array) -> Array:
        return jnp.clip(x - (shift if groups is None else shift[groups]), 0, 1)

    def total(shift: Array) -> Array:
        return (
            shifted(shift).sum() if groups is None else jraph.segment_sum(shifted(shift), groups, len(shift))
        )

    def unfinished(state: tuple[Array, ...]) -> Array:
        _, _, spent, count = state
        return jnp.any(~fits & (spent < 0.999 * budget)) & (count < _BISECTIONS)

    def halve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        low, high, spent, count = state
        middle = (low + high) / 2
        over = (tried := total(middle)) > budget
        low, high = jnp.where(over, middle, low), jnp.where(over, high, middle)
        return low, high, jnp.where(over, spent, tried), count + 1

    zero = jnp.zeros(jnp.shape(budget), x.dtype)
    fits = total(zero) <= budget
    start = zero, jnp.where(fits, zero, x.max()), zero, jnp.int32(0)
    return shifted(jax.lax.while_loop(unfinished, halve, start)[1])
