"""The two-layer GCN: the usual victim, the attackers' surrogate, and the network under most defences."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import normalize, propagate
from robustgraph.graphs.sparse import Matrix, Sparse
from robustgraph.models.layers import Params, dropout, graph_convolution, linear, uniform_layer
from robustgraph.models.local_updates import Convolution
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Focus, Supervised
from robustgraph.settings import option

_MOST_ENTRIES_COPIED = 2**22


@dataclasses.dataclass(frozen=True)
class GCN(Supervised):
    """logits = Â dropout(ReLU(Â X W1 + b1)) W2 + b2 (Kipf & Welling, 2017).

    The details are DeepRobust's, since the published figures under attack come from it: weights and biases
    start in U(±1/√fan_out), features are used as they are, and only the hidden layer has dropout.
    """

    hidden: int = option(16, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    relu: bool = True
    """Without it the model is linear, as the surrogates of Mettack and Nettack are."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, hops=2)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        first, second = jax.random.split(key)
        return {
            "first": uniform_layer(first, graph.num_features, self.hidden, self.hidden**-0.5),
            "second": uniform_layer(second, self.hidden, num_classes, num_classes**-0.5),
        }

    def prepare(self, params: Params, features: Matrix) -> Float[Array, "nodes hidden"]:
        return features @ params["first"]["weight"]

    def operator(self, adjacency: Edges) -> Any:
        return normalize(adjacency)

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        hidden = self._hidden(params, prepared, operator, dropout_key)
        return graph_convolution(params["second"], operator, hidden)

    def local_updates(self, params: Params, prepared: Any) -> Convolution | None:
        if any(getattr(type(self), x) is not getattr(GCN, x) for x in ("forward", "operator", "network")):
            return None
        second, floor = params["second"], np.float32(0 if self.relu else -np.inf)
        return Convolution(prepared, params["first"]["bias"], second["weight"], second["bias"], floor)

    def focus(self, nodes: Int[Array, "chosen"], features: Matrix, operator: Any) -> Focus:
        """Where few nodes are labelled, the CPU's kernel can skip most of the second layer."""
        whole = super().focus(nodes, features, operator)
        pays = (
            isinstance(operator, Sparse)
            and operator.skips_entries
            and 4 * len(nodes) <= operator.shape[0]
            and len(operator.values) <= _MOST_ENTRIES_COPIED
        )
        # A subclass with layers of its own may read any row.
        if not pays or type(self).network is not GCN.network:
            return whole
        read = operator.only_rows(nodes)

        def logits(params: Params, prepared: Any, dropout_key: PRNGKeyArray | None) -> Logits:
            return linear(
                params["second"], (read @ self._hidden(params, prepared, operator, dropout_key))[nodes]
            )

        return whole._replace(logits=logits)

    def _hidden(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Float[Array, "nodes hidden"]:
        hidden = propagate(operator, prepared) + jnp.atleast_2d(params["first"]["bias"])
        return dropout(dropout_key, jax.nn.relu(hidden) if self.relu else hidden, self.dropout)
