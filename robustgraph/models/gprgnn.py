"""GPRGNN: APPNP whose polynomial is learnt."""

import dataclasses

import optax
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Graph
from robustgraph.models.appnp import APPNP
from robustgraph.models.layers import Params
from robustgraph.models.method import Traits
from robustgraph.models.optimizers import adam


@dataclasses.dataclass(frozen=True)
class GPRGNN(APPNP):
    """logits = Σ_k γ_k Â^k MLP(X), where γ starts as APPNP's and is trained (Chien et al., 2021).

    A coefficient may turn negative, which suits a graph whose neighbours differ. γ has no weight decay.
    """

    @property
    def traits(self) -> Traits:
        return super().traits._replace(uses_edges=self.hops > 0)

    def coefficients(self, params: Params) -> Float[Array, "hops+1"]:
        return params["filter"]

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        params = super().init(key, graph, num_classes)
        return params | {"filter": super().coefficients(params)}

    def optimizer(self) -> optax.GradientTransformation:
        decay = optax.add_decayed_weights(self.weight_decay, {"first": True, "second": True, "filter": False})
        return optax.chain(decay, adam(self.learning_rate, eps_root=self.eps_root))
