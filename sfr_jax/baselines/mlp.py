"""The GCN with the identity for its adjacency: the floor that any defence must stay above."""

import dataclasses
from typing import Any

from jaxtyping import Array, Int, PRNGKeyArray

from robustgraph.gcn import GCN
from robustgraph.graph import Edges
from robustgraph.layers import Params
from robustgraph.method import Logits, Traits


class _Identity:
    def __matmul__(self, x: Array) -> Array:
        return x


@dataclasses.dataclass(frozen=True)
class MLP(GCN):
    """Ignores every edge, so no attack on the structure can touch it. Its parameters also fit a `GCN`."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, uses_edges=False, needs_features=True)

    def operator(self, adjacency: Edges) -> Any:
        return _Identity()

    def network_at(
        self,
        nodes: Int[Array, "chosen"],
        params: Params,
        prepared: Any,
        operator: Any,
        dropout_key: PRNGKeyArray | None,
    ) -> Logits:
        return self.network(params, prepared[nodes], operator, dropout_key)
