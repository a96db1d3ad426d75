"""The one way in which layers reach the adjacency."""

from typing import Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from robustgraph.graphs.graph import Edges
from robustgraph.graphs.sparse import Matrix, Sparse, row_sums, scaled


class Operator(Protocol):
    """A nodes × nodes matrix in any storage: sparse, dense, or a product of factors."""

    def __matmul__(self, x: Float[Array, "nodes width"], /) -> Float[Array, "nodes width"]: ...


def normalize(adjacency: Edges, self_weight: float = 1.0) -> Matrix:
    """Returns Â = D^-1/2 (A + I) D^-1/2 (Kipf & Welling, 2017, eq. 2).

    Degrees are sums of weights, so an edge of weight 0 changes nothing yet still has a gradient. On a
    directed graph they count the arcs into a node, as in PyTorch Geometric's GCN.
    """
    return symmetrically_scaled(adjacency.matrix(self_weight))


def symmetrically_scaled(matrix: Matrix) -> Matrix:
    """Returns D^-1/2 matrix D^-1/2, where D holds the row sums."""
    scale = jax.lax.rsqrt(row_sums(matrix))
    return scaled(matrix, scale, scale)


def propagate(adjacency: Edges | Operator, x: Float[Array, "nodes width"]) -> Float[Array, "nodes width"]:
    """Returns Â x for `Edges`, and the plain product for an operator such as the result of `normalize`.

    A model with several layers saves work by normalising once and passing the operator.
    """
    return (normalize(adjacency) if isinstance(adjacency, Edges) else adjacency) @ x


def last_two_hops(operator: Operator, nodes: Int[Array, "chosen"] | slice) -> tuple[Operator, Operator]:
    """Returns operators for two layers on end, which may leave out whatever does not reach `nodes`.

    They go by the matrix's pattern, so an edge of weight 0 keeps its gradient.
    """
    if isinstance(nodes, slice) or not isinstance(operator, Sparse) or not operator.skips_entries:
        return operator, operator
    count = operator.shape[0]
    if len(nodes) * len(operator.values) > count**2:  # the neighbours would be most of the graph
        return operator, operator
    read = jnp.zeros(count, bool).at[nodes].set(True)[operator.rows]
    neighbours = jnp.zeros(count, bool).at[operator.columns].max(read)
    return operator.only(neighbours[operator.rows]), operator.only(read)
