"""The sparse × dense product as one JAX primitive, with the best kernel for each backend.

The primitive is bilinear in the matrix's values and in the dense operand, so forward mode, reverse mode and
every higher derivative reduce to the same kernels. The kernel is chosen when the program is lowered, not when
it is traced: one exported program holds the CSR kernel for the CPU and jraph's segment sum for anything else.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Int

_NUMBERS_A_CHUNK = 2**15
_ENTRIES_A_CHUNK = 2**20


class CsrIndex(NamedTuple):
    """Row pointers of a matrix whose entries are sorted by row, and the same for its transpose."""

    row_starts: Int[Array, "rows+1"]
    transposed_starts: Int[Array, "*bands columns+1"]
    """A tall matrix may be cut into bands of rows, whose transposes lie end to end. Each then reads a part of
    the dense operand that fits the cache."""
    transposed_order: Int[Array, "entries"]
    """Entry k of the transpose is entry `transposed_order[k]` of the matrix."""
    transposed_columns: Int[Array, "entries"]


def segment_product(
    values: Float[Array, "entries"],
    rows: Int[Array, "entries"],
    columns: Int[Array, "entries"],
    x: Float[Array, "columns width"],
    num_rows: int,
    sorted_rows: bool = False,
) -> Float[Array, "rows width"]:
    """The reference product. It needs no index and runs on every backend."""
    return jraph.segment_sum(values[:, None] * x[columns], rows, num_rows, indices_are_sorted=sorted_rows)


def chunked_product(
    values: Float[Array, "entries"],
    rows: Int[Array, "entries"],
    columns: Int[Array, "entries"],
    x: Float[Array, "columns width"],
    num_rows: int,
    chunk: int = _ENTRIES_A_CHUNK,
) -> Float[Array, "rows width"]:
    """Equals `segment_product`, but holds the messages of only `chunk` entries at a time."""
    if len(values) <= chunk:
        return segment_product(values, rows, columns, x, num_rows)

    def add(total: Array, start: Array) -> tuple[Array, None]:
        # The last slice moves back to fit, so the entries that it repeats count as 0.
        weights, to, of = (jax.lax.dynamic_slice_in_dim(a, start, chunk) for a in (values, rows, columns))
        weights = weights * (jnp.arange(chunk) >= start + chunk - len(values))
        return total.at[to].add(weights[:, None] * x[of]), None

    empty = jnp.zeros((num_rows, x.shape[1]), jnp.result_type(values, x))
    return jax.lax.scan(jax.checkpoint(add), empty, jnp.arange(0, len(values), chunk))[0]


def indexed_product(
    values: Float[Array, "entries"],
    rows: Int[Array, "entries"],
    columns: Int[Array, "entries"],
    index: CsrIndex,
    x: Float[Array, "columns width"],
) -> Float[Array, "rows width"]:
    """Equals `segment_product`, and on the CPU never stores one message an entry."""
    dtype = jnp.result_type(values, x)
    return _product.bind(values.astype(dtype), x.astype(dtype), rows, columns, *index, transpose=False)


def _portable(values: Array, x: Array, rows: Array, columns: Array, *index: Array, transpose: bool) -> Array:
    starts, transposed_starts, order, transposed_columns = index
    if transpose:
        values, rows, columns, starts = values[order], columns[order], transposed_columns, transposed_starts
    return segment_product(values, rows, columns, x, starts.shape[-1] - 1, sorted_rows=starts.ndim == 1)


def _csr(values: Array, x: Array, rows: Array, columns: Array, *index: Array, transpose: bool) -> Array:
    from jax.experimental import sparse  # slow to import, and of no use on other backends

    if x.dtype not in (jnp.float32, jnp.float64) or not values.size:
        return _portable(values, x, rows, columns, *index, transpose=transpose)
    starts, transposed_starts, order, transposed_columns = index
    if transpose:
        values, columns, starts = values[order], transposed_columns, transposed_starts
    bands = starts.shape[:-1]
    if bands:
        starts = jnp.append(starts[:, :-1], starts[-1, -1])
    matrix = sparse.BCSR((values, columns, starts), shape=(len(starts) - 1, len(x)))
    # The kernel is several times faster on rows that fill whole vector registers: 8 columns beat 7, and 4.
    width = x.shape[1]
    x = jnp.pad(x, ((0, 0), (0, -width % 8 if width > 1 else 0)))
    result = jnp.asarray(sparse.bcsr_dot_general(matrix, x, dimension_numbers=(((1,), (0,)), ((), ()))))
    if bands:  # XLA sums over a leading axis several times more slowly
        result = (jnp.ones(bands, x.dtype) @ result.reshape(*bands, -1)).reshape(-1, x.shape[1])
    return result[:, :width]


def dots(
    left: Float[Array, "rows width"],
    right: Float[Array, "columns width"],
    rows: Int[Array, "entries"],
    columns: Int[Array, "entries"],
) -> Float[Array, "entries"]:
    """Returns (left · rightᵀ) at each entry: the product's gradient in the matrix's values."""
    return jax.lax.platform_dependent(left, right, rows, columns, cpu=_chunked_dots, default=_plain_dots)


def _plain_dots(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    return jnp.sum(left[rows] * right[columns], axis=1)


def _chunked_dots(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """XLA's CPU backend stores the gathered rows, so this takes a cache's worth at a time."""

    def gathered(x: Array, indices: Array) -> Array:
        return x.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def chunk(ends: tuple[Array, Array]) -> Array:
        # A product with ones is about three times faster than a sum over so short an axis.
        return (gathered(left, ends[0]) * gathered(right, ends[1])) @ jnp.ones(left.shape[1], left.dtype)

    size = min(_NUMBERS_A_CHUNK // left.shape[1], len(rows)) + 1
    chunks = tuple(jnp.pad(x, (0, -len(x) % size)).reshape(-1, size) for x in (rows, columns))
    return jax.lax.map(chunk, chunks).ravel()[: len(rows)]


def _shape(values: Any, x: Any, rows: Any, columns: Any, *index: Any, transpose: bool) -> Any:
    starts = index[1] if transpose else index[0]
    return x.update(shape=(starts.shape[-1] - 1, x.shape[1]), weak_type=False)


def _along_values(tangent: Array, values: Array, x: Array, *pattern: Array, transpose: bool) -> Array:
    return _product.bind(tangent, x, *pattern, transpose=transpose)


def _along_x(tangent: Array, values: Array, x: Array, *pattern: Array, transpose: bool) -> Array:
    return _product.bind(values, tangent, *pattern, transpose=transpose)


def _transpose(cotangent: Any, values: Any, x: Any, *pattern: Array, transpose: bool) -> list[Any]:
    cotangent = ad.instantiate_zeros(cotangent)
    untouched = [None] * len(pattern)
    if ad.is_undefined_primal(x):
        return [None, _product.bind(values, cotangent, *pattern, transpose=not transpose), *untouched]
    rows, columns = (pattern[1], pattern[0]) if transpose else pattern[:2]
    return [dots(cotangent, x, rows, columns), None, *untouched]


def _batch(operands: list[Array], axes: list[int | None], *, transpose: bool) -> tuple[Array, int]:
    values, x, *pattern = operands
    if axes[1] is None or any(axis is not None for axis in (axes[0], *axes[2:])):
        return jax.vmap(partial(_portable, transpose=transpose), tuple(axes))(*operands), 0
    # One matrix for the whole batch: the batch becomes more columns.
    x = jnp.moveaxis(x, axes[1], 1)
    result = _product.bind(values, x.reshape(len(x), -1), *pattern, transpose=transpose)
    return result.reshape(-1, *x.shape[1:]), 1


_product = Primitive("robustgraph_sparse_product")
_product.def_impl(jax.jit(_product.bind, static_argnames="transpose"))
_product.def_abstract_eval(_shape)
ad.defjvp(_product, _along_values, _along_x, *[None] * (2 + len(CsrIndex._fields)))
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batch
mlir.register_lowering(_product, mlir.lower_fun(_portable, multiple_results=False))
mlir.register_lowering(_product, mlir.lower_fun(_csr, multiple_results=False), platform="cpu")
