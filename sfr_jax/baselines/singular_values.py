"""The cut U min(Σ, τ) Vᵀ of S = U Σ Vᵀ, which the proximal step of the nuclear norm subtracts from S.

An SVD gives it directly, but slowly. The other routes use two facts. The cut is S f(SᵀS), where
f(d) = min(1, τ/√d). And it stays the same when singular values above τ move to other places above τ.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Square = Float[Array, "nodes nodes"]

_RANGE = 1200
"""The most that a singular value may be, in units of τ, for float32 to see τ² in SᵀS."""
_RESOLUTION = 1e-3
"""`by_products` blends the two sides of τ only for singular values within this share of it."""
_SMALLEST_WINDOW = 256
_product = partial(jnp.matmul, precision="highest")


def _norm_bound(matrix: Square) -> Float[Array, ""]:
    """Returns the Collatz–Wielandt bound on the largest singular value. It is tight for an adjacency."""
    sizes, vector = jnp.abs(matrix), jnp.ones(len(matrix), matrix.dtype)
    image = vector
    for _ in range(3):
        vector = image / (image.max() + 1e-30) + 1e-12
        image = _product(_product(sizes, vector), sizes)
    return jnp.sqrt(jnp.max(image / vector))


def _folded(matrix: Square) -> Square:
    """Returns a matrix with the same cut at τ = 1, and no singular value above `_RANGE`.

    For a bound u, σ - 0.95 σ³/u² stays under 0.4 u, and moves the values below 1 by less than 1/u².
    """

    def fold(carry: tuple[Square, Array]) -> tuple[Square, Array]:
        x, bound = carry
        return x - 0.95 / bound**2 * _product(x, _product(x.T, x)), 0.4 * bound

    def too_wide(carry: tuple[Square, Array]) -> Array:
        return (carry[1] > _RANGE) & jnp.isfinite(carry[1])

    return jax.lax.while_loop(too_wide, fold, (matrix, _norm_bound(matrix)))[0]


def by_svd(matrix: Square) -> Square:
    left, values, right = jnp.linalg.svd(matrix)
    return _product(left * jnp.minimum(values, 1)[None], right)


def _upper_gram(matrix: Float[Array, "m n"]) -> Float[Array, "n n"]:
    """Returns SᵀS without the blocks under its diagonal, which saves over a third of the product."""
    rows, ends = jax.lax.optimization_barrier(matrix.T), [matrix.shape[1] * k // 4 for k in range(5)]
    return jnp.vstack(
        [jnp.pad(_product(rows[a:b], rows[a:].T), ((0, 0), (a, 0))) for a, b in itertools.pairwise(ends)]
    )


def _from_gram(
    matrix: Float[Array, "m n"],
) -> tuple[Float[Array, "m n"], Float[Array, "n"], Float[Array, "n n"]]:
    """Returns U Σ, Σ² in about rising order, and V."""
    right, _ = jax.lax.linalg.eigh(_upper_gram(matrix), lower=False, symmetrize_input=False)
    scaled_left = _product(matrix, right)
    return scaled_left, jnp.sum(scaled_left**2, axis=0), right


def by_gram(matrix: Square) -> Square:
    """Rounding in SᵀS blurs the smallest singular values, by about 0.3% of the cut on Cora."""
    scaled_left, squares, right = _from_gram(matrix)
    return _product(scaled_left * jax.lax.rsqrt(jnp.maximum(squares, 1))[None], right.T)


def _divided_differences(first: Float[Array, "m"], second: Float[Array, "n"]) -> Float[Array, "m n"]:
    """Returns (f(a) - f(b)) / (a - b) without cancellation, and 0 where a = b."""
    a, b = jnp.maximum(first, 1)[:, None], jnp.maximum(second, 1)[None]
    gap = first[:, None] - second[None]
    return (b - a) / jnp.where(gap == 0, 1, gap) / (a * jnp.sqrt(b) + b * jnp.sqrt(a))


def by_eigh(matrix: Square) -> Square:
    """Is `by_gram` with the blur corrected.

    The blur leaves the columns of B = S V not quite orthogonal. That matters in a window of columns around
    the kink of f, since f is constant below it and nearly so far above. Those columns are short, so a second
    pass over them alone is sharp. What remains of BᵀB off its diagonal enters f(BᵀB) to first order, times
    f's divided differences (Daleckii–Krein).
    """
    scaled_left, squares, right = _from_gram(_folded(matrix))
    count = len(matrix)
    size = min(max(count // 6, _SMALLEST_WINDOW), count)
    start = jnp.clip(jnp.sum(squares < 1) - size // 4, 0, count - size)
    window = partial(jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=size, axis=-1)

    def with_window(whole: Array, part: Array | float) -> Array:
        part = jnp.broadcast_to(part, (*whole.shape[:-1], size)).astype(whole.dtype)
        return jax.lax.dynamic_update_slice_in_dim(whole, part, start, whole.ndim - 1)

    near, near_squares, turn = _from_gram(window(scaled_left))
    scaled_left, squares = with_window(scaled_left, near), with_window(squares, near_squares)
    right = with_window(right, _product(window(right), turn))
    # The window's own block is added from both sides.
    halves = with_window(jnp.ones_like(squares), 0.5)
    terms = _product(near.T, scaled_left) * _divided_differences(near_squares, squares) * halves[None]
    left = scaled_left * jax.lax.rsqrt(jnp.maximum(squares, 1))[None] + _product(near, terms)
    return _product(with_window(left, window(left) + _product(scaled_left, terms.T)), right.T)


def _cubic(x: float, scale: float) -> float:
    return scale * x * (3 - (scale * x) ** 2) / 2


def _schedule(low: float, goal: float) -> tuple[list[float], float]:
    """Returns the scales of the `_cubic` steps that take [low, 1] into [goal, 1], and where `low` ends.

    The best scale maps both ends to one place. Its floor keeps 1 from landing so near 0 that rounding shows.
    """
    scales = []
    while low < goal:
        floor = max(low, 0.1)
        scales.append(math.sqrt(3 / (1 + floor + floor**2)))
        low = _cubic(low, scales[-1])
    return scales, low


def _newton_schulz(matrix: Square, scales: list[float]) -> Square:
    def step(x: Square, scale: Array) -> tuple[Square, None]:
        return 1.5 * scale * x - 0.5 * scale**3 * _product(x, _product(x.T, x)), None

    return jax.lax.scan(step, matrix, jnp.asarray(scales, matrix.dtype))[0]


def by_products(matrix: Square) -> Square:
    """Takes some fifty matrix products and no decomposition, which suits an accelerator.

    Newton–Schulz steps raise every singular value towards 1, and end at U Vᵀ. Part of the way there, those
    that began below 1 are the ones below a known `mark`, so a matrix sign gives the projector onto them.
    """
    matrix, converged = _folded(matrix), 1 - 4 * float(jnp.finfo(matrix.dtype).eps)
    scales, mark = _schedule(2 / _RANGE, 0.5)[0], 1 / _RANGE
    for scale in scales:
        mark = _cubic(mark, scale)
    raised, identity = _newton_schulz(matrix / _RANGE, scales), jnp.eye(len(matrix), dtype=matrix.dtype)
    polar = _newton_schulz(raised, _schedule(mark, converged)[0])
    shifted = _product(raised.T, raised) - mark**2 * identity
    below = (identity - _newton_schulz(shifted, _schedule(2 * _RESOLUTION * mark**2, converged)[0])) / 2
    # Projecting twice squares what is left of the large values.
    return polar + _product(_product(matrix - polar, below), below)


def _by_backend(matrix: Square) -> Square:
    return jax.lax.platform_dependent(matrix, cpu=by_eigh, default=by_products)


ROUTES: dict[str, Callable[[Square], Square]] = {
    "auto": _by_backend,
    "eigh": by_eigh,
    "products": by_products,
    "svd": by_svd,
    "gram": by_gram,
}
"""Each returns the cut at τ = 1."""


def singular_value_cut(matrix: Square, amount: float, decomposition: str = "auto") -> Square:
    """Returns what S loses when each singular value falls by `amount`, or to 0."""
    return amount * ROUTES[decomposition](matrix / amount)
