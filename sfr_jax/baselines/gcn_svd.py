"""GCN-SVD: a GCN on a low-rank approximation of the adjacency, which is never made dense."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from robustgraph.graphs.graph import Edges
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.gcn import GCN
from robustgraph.models.method import Method, Traits
from robustgraph.settings import option
from robustgraph.sizes import Sizes

_PRODUCTS_A_SWEEP = 3
"""More would lose the small eigenvalues to rounding before the next orthogonalisation."""
_TIE = 1e-4


class LowRank(struct.PyTreeNode):
    """S (I + left rightᵀ) S, with S = diag(scale)."""

    left: Float[Array, "nodes rank"]
    right: Float[Array, "nodes rank"]
    scale: Float[Array, "nodes 1"]

    def __matmul__(self, x: Float[Array, "nodes width"]) -> Float[Array, "nodes width"]:
        x = self.scale * x
        return self.scale * (x + self.left @ (self.right.T @ x))


def leading_eigenvectors(matrix: Matrix, rank: int, sweeps: int) -> Float[Array, "nodes rank"]:
    """Returns a symmetric matrix's eigenvectors of the largest |eigenvalue|, by subspace iteration.

    Those that tie with the first one left out become zero, since any choice among them would be arbitrary.
    """
    size, rank = matrix.shape[0], min(rank, matrix.shape[0])

    def sweep(_: Any, basis: Array) -> Array:
        for _ in range(_PRODUCTS_A_SWEEP):
            basis = matrix @ basis
        return jnp.linalg.qr(basis)[0]

    with jax.default_matmul_precision("highest"):
        start = jax.random.normal(jax.random.key(0), (size, min(2 * rank + 8, size)))
        basis = jax.lax.fori_loop(0, sweeps, sweep, start)
        values, vectors = jnp.linalg.eigh(basis.T @ (matrix @ basis))
        order = jnp.argsort(-abs(values))
        sizes = jnp.append(abs(values)[order], 0)
        return basis @ vectors[:, order[:rank]] * (sizes[:rank] > sizes[rank] + _TIE)[None]


@dataclasses.dataclass(frozen=True)
class GCNSVD(GCN):
    """Replaces A by its best approximation of the given rank (Entezari et al., WSDM 2020).

    As in DeepRobust, the approximation keeps its negative entries. A node whose row sum is not positive gets
    a zero row, where DeepRobust gives NaN. A directed graph is made undirected.
    """

    epoch_seconds = 0.015

    rank: int = option(200, at_least=1)
    sweeps: int = option(30, at_least=1)
    turning: bool = False
    """Lets the gradient see the eigenvectors turn, to first order. That relaxed form has the same values."""

    @property
    def traits(self) -> Traits:
        return Traits()

    def forward_seconds(self, sizes: Sizes) -> float:
        return 5e-4 * self.sweeps * self.rank * sizes.coras

    def memory(self, sizes: Sizes) -> int:
        return 40 * sizes.nodes * min(self.rank, sizes.nodes)

    def relaxed(self) -> Method:
        return dataclasses.replace(self, turning=True)

    def operator(self, adjacency: Edges) -> LowRank:
        matrix = adjacency.undirected().matrix()
        basis = leading_eigenvectors(jax.lax.stop_gradient(matrix), self.rank, self.sweeps)
        # With P = U Uᵀ, the approximation is P A P. It also equals A P + P A - P A P, since A commutes with
        # P.
        image = matrix @ basis
        left, right = basis @ (basis.T @ image), basis
        if self.turning:
            left, right = jnp.hstack([image - left, basis]), jnp.hstack([basis, image])
        degrees = 1 + left @ right.sum(axis=0)
        positive = degrees > 1e-6
        return LowRank(left, right, (positive * jax.lax.rsqrt(jnp.where(positive, degrees, 1)))[:, None])
