"""Where each edge's weight stands in the matrix A + I, worked out once for a list of pairs.

Entry (i, j) holds the arc from j into i, so a product with the matrix sums what each node receives.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, Int

from robustgraph.graphs.kernels import CsrIndex
from robustgraph.graphs.sparse import as_indices


class SortedLayout(NamedTuple):
    """The entries sorted by row. Entry k takes its value from weights ++ diagonal at `source[k]`."""

    rows: Int[Array, "entries"]
    columns: Int[Array, "entries"]
    source: Int[Array, "entries"]
    transposed_order: Int[Array, "entries"]
    row_starts: Int[Array, "nodes+1"]
    transposed: tuple[Int[Array, "nodes+1"], Int[Array, "entries"]] | None = None
    """The transpose's row starts and columns, unless the pattern is symmetric."""

    @property
    def csr(self) -> CsrIndex:
        starts, columns = self.transposed or (self.row_starts, self.columns)
        return CsrIndex(self.row_starts, starts, self.transposed_order, columns)


class DenseLayout(NamedTuple):
    """A full matrix, whose entry (i, j) is at `source[i, j]` in weights ++ (diagonal, 0)."""

    source: Int[Array, "nodes nodes"]


def dense_layout(pairs: np.ndarray, num_nodes: int, directed: bool) -> DenseLayout:
    source = np.full((num_nodes, num_nodes), len(pairs) + 1, np.int32)
    source[pairs[:, 1], pairs[:, 0]] = np.arange(len(pairs))
    if not directed:
        source[pairs[:, 0], pairs[:, 1]] = np.arange(len(pairs))
    np.fill_diagonal(source, len(pairs))
    return DenseLayout(as_indices(source))


def entries(pairs: Any, num_nodes: int, directed: bool, xp: Any = jnp) -> tuple[Any, Any]:
    """Lists the rows and columns of A + I: every arc, or every pair both ways round, then the diagonal."""
    nodes, (sources, targets) = xp.arange(num_nodes, dtype=pairs.dtype), (pairs[:, 0], pairs[:, 1])
    if directed:
        return xp.concat([targets, nodes]), xp.concat([sources, nodes])
    return xp.concat([sources, targets, nodes]), xp.concat([targets, sources, nodes])


def _sorting(rows: Any, num_nodes: int) -> tuple[Any, Any]:
    """Returns the stable order that sorts `rows`, and where each row starts in it."""
    if not isinstance(rows, np.ndarray):
        order = jnp.argsort(rows, stable=True)
        return order, jnp.searchsorted(rows[order], jnp.arange(num_nodes + 1, dtype=rows.dtype))
    # Transposing a matrix with one entry a row is a counting sort, many times faster than NumPy's argsort.
    places = np.arange(len(rows) + 1, dtype=np.int32)
    by_row = scipy.sparse.csr_array((np.ones(len(rows), bool), rows, places), (len(rows), num_nodes)).tocsc()
    return by_row.indices.astype(np.intp), by_row.indptr


def _inverse(order: Any) -> Any:
    if not isinstance(order, np.ndarray):
        return jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=order.dtype))
    inverse = np.empty(len(order), np.int32)
    inverse[order] = np.arange(len(order), dtype=np.int32)
    return inverse


def sorted_layout(pairs: Any, num_nodes: int, directed: bool) -> SortedLayout:
    xp: Any = np if isinstance(pairs, np.ndarray) else jnp
    count = len(pairs)
    rows, columns = entries(pairs, num_nodes, directed, xp)
    order, row_starts = _sorting(rows, num_nodes)
    rows, columns, source = rows[order], columns[order], order.astype(np.int32)
    if directed:
        mirror, column_starts = _sorting(columns, num_nodes)
        transposed = as_indices(column_starts), as_indices(rows[mirror])
    else:
        inverse, transposed = _inverse(order), None
        source = source - (source >= count) * np.int32(count)
        mirror = xp.concat([inverse[count : 2 * count], inverse[:count], inverse[2 * count :]])[order]
    rows, columns, source, mirror, row_starts = map(as_indices, (rows, columns, source, mirror, row_starts))
    return SortedLayout(rows, columns, source, mirror, row_starts, transposed)
