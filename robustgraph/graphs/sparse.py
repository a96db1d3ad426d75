"""A sparse matrix as a pytree. It holds bag-of-words features and propagation operators alike."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from robustgraph import devices
from robustgraph.graphs.kernels import CsrIndex, chunked_product, indexed_product

_ROWS_A_BAND = 1024
_ENTRIES_A_RUN = 64
"""A band's columns hold at least this many on average, or adding up the bands would cost too much."""


class Sparse(struct.PyTreeNode):
    """A matrix in coordinate form. Entries at the same place add up, and an entry may be 0.

    With an `index`, the entries are sorted by row and products use the backend's best kernel. Without one
    they use jraph's segment sum, which suits a matrix that is multiplied only once.

    With a `mesh`, the matrix is the sum of one such matrix a device, whose arrays lie end to end.
    """

    values: Float[Array, "entries"]
    rows: Int[Array, "entries"]
    columns: Int[Array, "entries"]
    shape: tuple[int, int] = struct.field(pytree_node=False)
    index: CsrIndex | None = None
    mesh: Mesh | None = struct.field(pytree_node=False, default=None)

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        """Copies any SciPy sparse matrix to the device, as float32 and with an index."""
        csr: Any = scipy.sparse.csr_array(matrix, dtype=np.float32)
        rows, columns = np.repeat(np.arange(csr.shape[0]), np.diff(csr.indptr)), csr.indices
        shape = height, width = int(csr.shape[0]), int(csr.shape[1])
        bands = min(height // _ROWS_A_BAND, csr.nnz // (_ENTRIES_A_RUN * max(width, 1)))
        keys, firsts = columns, np.arange(width + 1)
        if bands > 1 and jax.default_backend() == "cpu":
            keys, firsts = (
                rows * bands // height * width + columns,
                width * np.arange(bands)[:, None] + firsts,
            )
        order = np.argsort(keys, kind="stable")
        transposed_starts = np.searchsorted(keys[order], firsts)
        index = CsrIndex(*map(as_indices, (csr.indptr, transposed_starts, order, rows[order])))
        return cls(jax.device_put(csr.data), as_indices(rows), as_indices(columns), shape, index)

    @classmethod
    def from_table(cls, values: Float[Array, "rows k"], columns: Int[Array, "rows k"], width: int) -> Self:
        """Returns the matrix of `width` columns that has k entries in each row."""
        count, k = values.shape
        return cls(
            values.ravel(), jnp.arange(count * k, dtype=jnp.int32) // k, columns.ravel(), (count, width)
        )

    def indexed(self) -> Self:
        """Sorts the entries, once, so that later products can use the fast kernels."""
        if self.index is not None:
            return self
        by_row = jnp.argsort(self.rows, stable=True)
        rows, columns = self.rows[by_row], self.columns[by_row]
        order = jnp.argsort(columns, stable=True)
        starts = (
            jnp.cumulative_sum(jnp.bincount(ends, length=size), include_initial=True)
            for ends, size in zip((rows, columns), self.shape, strict=True)
        )
        index = CsrIndex(*map(as_indices, (*starts, order, rows[order])))
        return type(self)(self.values[by_row], rows, columns, self.shape, index)

    @property
    def skips_entries(self) -> bool:
        """Whether products get cheaper after `only`."""
        return self.index is not None and self.mesh is None and jax.default_backend() == "cpu"

    def only(self, kept: Bool[Array, "entries"]) -> Self:
        """Zeroes the other entries. With an index they move past the last row's end, where the CPU's kernel
        skips them."""
        if self.index is None:
            return self.replace(values=self.values * kept)
        starts, transposed_starts, order, transposed_columns = self.index
        before, transposed_before = (
            jnp.cumulative_sum(mask, dtype=jnp.int32, include_initial=True) for mask in (kept, kept[order])
        )

        def packed(x: Array, before: Array, filler: int) -> Array:
            places = jnp.where(jnp.diff(before) > 0, before[:-1], len(x))
            return jnp.full_like(x, filler).at[places].set(x, mode="drop")

        last_row, last_column = self.shape[0] - 1, self.shape[1] - 1
        index = CsrIndex(
            before[starts],
            transposed_before[transposed_starts],
            packed(before[order], transposed_before, len(kept) - 1),
            packed(transposed_columns, transposed_before, last_row),
        )
        return self.replace(
            values=packed(self.values, before, 0),
            rows=packed(self.rows, before, last_row),
            columns=packed(self.columns, before, last_column),
            index=index,
        )

    def only_rows(self, rows: Int[Array, "chosen"]) -> Self:
        return self.only(jnp.zeros(self.shape[0], bool).at[rows].set(True)[self.rows])

    def __matmul__(self, x: Float[Array, "columns width"]) -> Float[Array, "rows width"]:
        if x.ndim != 2 or len(x) != self.shape[1]:
            raise ValueError(f"Cannot multiply a {self.shape} sparse matrix by an array of shape {x.shape}.")
        if self.mesh is not None:
            return devices.summed(self.mesh, Sparse.__matmul__, self.replace(mesh=None), x)
        if self.index is None:
            return chunked_product(self.values, self.rows, self.columns, x, self.shape[0])
        return indexed_product(self.values, self.rows, self.columns, self.index, x)

    def todense(self) -> Float[Array, "rows columns"]:
        return jnp.zeros(self.shape, self.values.dtype).at[self.rows, self.columns].add(self.values)


Matrix = Sparse | Array
"""Dense or sparse. Both have `shape` and `@`; the functions below do the rest."""


def as_indices(indices: Any) -> Int[Array, "..."]:
    """Returns int32 indices on the device. A host array is converted on the host, which compiles nothing."""
    if isinstance(indices, jax.Array):
        return indices.astype(jnp.int32)
    return jax.device_put(np.asarray(indices, np.int32))


def dense(matrix: Matrix) -> Float[Array, "rows columns"]:
    return matrix.todense() if isinstance(matrix, Sparse) else matrix


def on_host(matrix: Any) -> Any:
    """Returns any matrix, ours or not, as a NumPy array or a SciPy CSR array. Not for use in `jit`."""
    if isinstance(matrix, Sparse):
        values, rows, columns = map(devices.on_host, (matrix.values, matrix.rows, matrix.columns))
        return scipy.sparse.csr_array((values, (rows, columns)), matrix.shape)
    return scipy.sparse.csr_array(matrix) if scipy.sparse.issparse(matrix) else np.asarray(matrix)


def row_sums(matrix: Matrix) -> Float[Array, "rows"]:
    if isinstance(matrix, Sparse) and matrix.mesh is not None:
        return devices.summed(matrix.mesh, row_sums, matrix.replace(mesh=None))
    if isinstance(matrix, Sparse):
        return jraph.segment_sum(matrix.values, matrix.rows, matrix.shape[0], matrix.index is not None)
    return matrix.sum(axis=1)


def scaled(matrix: Matrix, rows: Float[Array, "rows"], columns: Float[Array, "columns"]) -> Matrix:
    """Returns diag(rows) · matrix · diag(columns)."""
    if isinstance(matrix, Sparse):
        return matrix.replace(values=rows[matrix.rows] * matrix.values * columns[matrix.columns])
    return rows[:, None] * matrix * columns[None]


def entrywise(function: Callable[..., Array], *matrices: Any) -> Matrix:
    """Applies `function`, which must take zeros to zero, to the entries of matrices with one pattern."""
    if isinstance(matrices[0], Sparse):
        return matrices[0].replace(values=function(*(matrix.values for matrix in matrices)))
    return function(*matrices)


def dense_rows(matrix: Matrix, rows: Int[Array, "chosen"]) -> Float[Array, "chosen columns"]:
    """Returns some distinct rows, without making the others dense."""
    if not isinstance(matrix, Sparse):
        return matrix[rows]
    places = jnp.full(matrix.shape[0], len(rows)).at[rows].set(jnp.arange(len(rows)), mode="drop")
    chosen = jnp.zeros((len(rows), matrix.shape[1]), matrix.values.dtype)
    return chosen.at[places[matrix.rows], matrix.columns].add(matrix.values, mode="drop")


def row_norms(matrix: Matrix) -> Float[Array, "rows"]:
    """Returns each row's L1 norm, or 1 for a row of zeros so that it is safe to divide by."""
    norms = row_sums(entrywise(jnp.abs, matrix))
    return jnp.where(norms > 0, norms, 1)


def transposed_product(matrix: Matrix, x: Float[Array, "rows width"]) -> Float[Array, "columns width"]:
    """Returns matrixᵀ x."""
    operand = jax.ShapeDtypeStruct((matrix.shape[1], x.shape[1]), x.dtype)
    return jax.linear_transpose(lambda y: matrix @ y, operand)(x)[0]
