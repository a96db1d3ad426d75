"""The adjacency as the parts of `sfr-auto` read it: along the arcs and, on a directed graph, against them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from robustgraph.graphs.graph import Edges
from robustgraph.graphs.sparse import Matrix, row_sums, transposed_product

Rows = Float[Array, "nodes width"]
Column = Float[Array, "nodes 1"]
_NEGLIGIBLE = 0.01


class Directions(NamedTuple):
    """A matrix A, and with `both` also Aᵀ. As an operator it is their sum."""

    matrix: Matrix
    both: bool = False

    def along(self, direction: int, x: Rows) -> Rows:
        return transposed_product(self.matrix, x) if direction else self.matrix @ x

    def each(self, x: Rows) -> list[Rows]:
        return [self.along(direction, x) for direction in range(1 + self.both)]

    def __matmul__(self, x: Rows) -> Rows:
        first, *others = self.each(x)
        return sum(others, first)

    def each_degree(self) -> list[Column]:
        incoming = row_sums(self.matrix)[:, None]
        return [incoming, self.along(1, jnp.ones_like(incoming))] if self.both else [incoming]

    def degrees(self) -> Column:
        first, *others = self.each_degree()
        return sum(others, first)


def typical_weight(adjacency: Edges) -> Float[Array, ""]:
    """Returns the geometric mean of the weights, leaving out faint ones such as an attacker's candidates."""
    weights = jax.lax.stop_gradient(adjacency.weights)
    rough = (weights.sum() / jnp.maximum(jnp.sqrt(weights).sum(), 1e-20)) ** 2
    counted = weights > _NEGLIGIBLE * rough
    return jnp.exp(jnp.log(jnp.where(counted, weights, 1)).sum() / jnp.maximum(counted.sum(), 1))


def tempered(adjacency: Edges, typical: Float[Array, ""]) -> Edges:
    """Gives an edge of the typical weight 1, whatever the unit, and one a thousand times as heavy 10."""
    return adjacency.replace(weights=jnp.log1p(adjacency.weights / typical) / jnp.log(2))
