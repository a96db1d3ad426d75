"""The GCN with the identity for its adjacency: the floor that any defence must stay above."""

import dataclasses
from typing import Any, NamedTuple

from jaxtyping import Array, Int

from robustgraph.graphs.graph import Edges
from robustgraph.graphs.sparse import Matrix, Sparse
from robustgraph.models.gcn import GCN
from robustgraph.models.method import Traits
from robustgraph.models.supervised import Focus


class _Identity:
    def __matmul__(self, x: Array) -> Array:
        return x


class _Rows(NamedTuple):
    matrix: Sparse
    rows: Int[Array, "rows"]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.matrix.shape[1]

    def __matmul__(self, x: Array) -> Array:
        return (self.matrix @ x)[self.rows]


def rows_of(features: Matrix, nodes: Int[Array, "chosen"]) -> Array | _Rows:
    """Returns some nodes' features, as something with a `shape` and a product."""
    return _Rows(features.only_rows(nodes), nodes) if isinstance(features, Sparse) else features[nodes]


@dataclasses.dataclass(frozen=True)
class MLP(GCN):
    """Ignores every edge, so no attack on the structure can touch it. Its parameters also fit a `GCN`."""

    epoch_seconds = 0.00075

    @property
    def traits(self) -> Traits:
        return Traits(local=True, uses_edges=False, needs_features=True, hops=0)

    def operator(self, adjacency: Edges | None) -> Any:
        return _Identity()

    def focus(self, nodes: Int[Array, "chosen"], features: Matrix, operator: Any) -> Focus:
        rows = rows_of(features, nodes)
        return Focus(
            nodes, rows, operator, lambda params, prepared, key: self.network(params, prepared, operator, key)
        )
