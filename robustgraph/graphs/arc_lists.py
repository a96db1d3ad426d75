"""Lists of arcs, as other libraries keep them, turned into edges inside `jit`.

Such a list holds an undirected edge twice, once in each direction. Taken for two edges, it would double.
"""

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

Pairs = Int[Array, "arcs 2"]
Weights = Float[Array, "arcs"]


def _first_listings(pairs: Pairs) -> Int[Array, "arcs"]:
    """Returns, for each row, the first row that equals it."""
    places = jnp.arange(len(pairs))
    *ends, order = jax.lax.sort((pairs[:, 0], pairs[:, 1], places), num_keys=2, is_stable=True)
    is_new = (ends[0] != jnp.roll(ends[0], 1)) | (ends[1] != jnp.roll(ends[1], 1))
    return jnp.zeros_like(order).at[order].set(order[jax.lax.cummax(jnp.where(is_new, places, 0))])


def _ordered(pairs: Pairs) -> Pairs:
    return jnp.stack([pairs.min(axis=1), pairs.max(axis=1)], axis=1)


@jax.jit(static_argnames="directed")
def places(pairs: Pairs, weights: Weights, queries: Int[Array, "count 2"], directed: bool) -> Array:
    """Returns the row in which each of `queries` has a weight other than 0, or else -1."""
    both = jnp.concat([jnp.where((weights != 0)[:, None], pairs, -1), queries.astype(pairs.dtype)])
    first = _first_listings(both if directed else _ordered(both))[len(pairs) :]
    return jnp.where(first < len(pairs), first, -1)


@jax.jit
def counted_once(pairs: Pairs, weights: Weights) -> Weights:
    """Halves the weights of an edge that is listed in both directions, so that it weighs their mean."""
    first, rising = _first_listings(_ordered(pairs)), pairs[:, 0] < pairs[:, 1]
    forth, back = (
        jraph.segment_sum(((weights != 0) & side).astype(int), first, len(pairs)) > 0
        for side in (rising, ~rising)
    )
    return jnp.where((forth & back)[first], weights / 2, weights)


def merged(pairs: Pairs, weights: Weights | None, directed: bool) -> tuple[Pairs, Weights]:
    """Gathers each edge in the row that first lists it. Its other rows, and loops, become padding.

    Repeats add up, as on the host, and without `weights` each edge weighs 1.
    """
    if weights is not None and not directed:
        weights = counted_once(pairs, weights)
    pairs = pairs if directed else _ordered(pairs)
    first = _first_listings(pairs)
    kept = (first == jnp.arange(len(pairs))) & (pairs[:, 0] != pairs[:, 1])
    totals = jnp.float32(1) if weights is None else jraph.segment_sum(weights, first, len(pairs))
    return jnp.where(kept[:, None], pairs, 0), jnp.where(kept, totals, 0)
