"""A gradient with respect to every pair of nodes, held as thin factors so that no N × N array is stored."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from robustgraph.graphs.graph import Edges
from robustgraph.graphs.kernels import dots

PRECISION = "highest"
"""A TPU multiplies in bfloat16 by default, and a GPU in TF32. Either would reorder the best pairs."""
_ROUNDING = 1e-3


class PairGradient(struct.PyTreeNode):
    """g_ij = H_ij + H_ji - offset_i - offset_j, where H = left · rightᵀ plus a few dense rows.

    Row i of H has column `extra_row[i]` of `extra` added to it. The last column is zero, for all other nodes.
    """

    left: Float[Array, "nodes rank"]
    right: Float[Array, "nodes rank"]
    offset: Float[Array, "nodes"]
    extra: Float[Array, "nodes rows+1"]
    extra_row: Int[Array, "nodes"]

    @classmethod
    def through_normalization(
        cls,
        adjacency: Edges,
        left: Float[Array, "nodes rank"],
        right: Float[Array, "nodes rank"],
        row_nodes: Int[Array, "rows"] | None = None,
        rows: Float[Array, "nodes rows"] | None = None,
    ) -> Self:
        """Turns G = ∂L/∂Â, given as left · rightᵀ plus `rows`ᵀ at `row_nodes`, into ∂L/∂(a pair's weight).

        With s = degree^-1/2, that is s_i s_j (G_ij + G_ji) - c_i - c_j, where the change of degree gives
        c_i = Σ_k (G_ik + G_ki) Â_ik / (2 d_i).
        """
        count = adjacency.num_nodes
        if row_nodes is None or rows is None:
            row_nodes, rows = jnp.zeros(0, jnp.int32), jnp.zeros((count, 0), left.dtype)
        degrees = adjacency.degrees() + 1
        scale = jax.lax.rsqrt(degrees)
        scaled = cls(
            left=scale[:, None] * left,
            right=scale[:, None] * right,
            offset=jnp.zeros_like(scale),
            extra=jnp.pad(scale[:, None] * rows * scale[None, row_nodes], ((0, 0), (0, 1))),
            extra_row=jnp.full(count, len(row_nodes)).at[row_nodes].set(jnp.arange(len(row_nodes))),
        )
        on_edges = adjacency.replace(weights=adjacency.weights * scaled.at(adjacency.pairs)).degrees()
        on_loops = 2 * (
            jnp.sum(scaled.left * scaled.right, axis=1) + scaled.extra[jnp.arange(count), scaled.extra_row]
        )
        return scaled.replace(offset=(on_edges + on_loops) / (2 * degrees))

    def bounds(self) -> Float[Array, "nodes"]:
        """Returns b such that g_ij ≤ b_i + b_j, by interval arithmetic and with room for rounding errors."""
        low, high, size = self.right.min(axis=0), self.right.max(axis=0), jnp.abs(self.left)
        reach = (high - low) / 2 + _ROUNDING * jnp.maximum(high, -low)
        product = jnp.matmul(self.left, (low + high) / 2, precision=PRECISION)
        product += jnp.matmul(size, reach, precision=PRECISION)
        extra = self.extra.max(axis=0)[self.extra_row]
        return product + extra - self.offset + _ROUNDING * (jnp.abs(extra) + jnp.abs(self.offset))

    def renumbered(self, order: Int[Array, "nodes"]) -> Self:
        """Returns the gradient in which node k is node `order[k]` of this one."""
        return jax.tree.map(lambda x: x[order], self)

    def at(self, pairs: Int[Array, "pairs 2"]) -> Float[Array, "pairs"]:
        i, j = pairs.T.ravel(), pairs[:, ::-1].T.ravel()
        halves = dots(self.left, self.right, i, j) + self.extra[j, self.extra_row[i]] - self.offset[i]
        return halves.reshape(2, -1).sum(axis=0)

    def tile(self, row: Int[Array, ""], column: Int[Array, ""], size: int) -> Float[Array, "size size"]:
        """Returns g[row : row + size, column : column + size], which must lie inside the matrix."""

        def half(i: Array, j: Array) -> Array:
            def cut(x: Array, start: Array) -> Array:
                return jax.lax.dynamic_slice_in_dim(x, start, size)

            product = jnp.matmul(cut(self.left, i), cut(self.right, j).T, precision=PRECISION)
            return product + cut(self.extra, j)[:, cut(self.extra_row, i)].T - cut(self.offset, i)[:, None]

        return half(row, column) + half(column, row).T
