"""GCN and GIN layers behind one interface, and the network that pools them into one row a graph."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges
from robustgraph.graphs.graph_index import Collection
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, batch_norm, batch_norm_layer, glorot_layer, linear, torch_layer
from robustgraph.settings import Settings, option

LAYERS = ("gcn", "gin", "none")


def operator_of(kind: str, adjacency: Edges) -> Matrix | None:
    """Returns Â for "gcn", A + I for "gin", and nothing for a layer without edges."""
    return None if kind == "none" else normalize(adjacency) if kind == "gcn" else adjacency.matrix(1.0)


def message_layer(kind: str, key: PRNGKeyArray, fan_in: int, width: int) -> Params:
    if kind != "gin":
        return glorot_layer(key, fan_in, width)
    first, second = jax.random.split(key)
    return torch_layer(first, fan_in, width) | {"second": torch_layer(second, width, width)}


def pass_messages(
    layer: Params, operator: Matrix | None, projected: Float[Array, "nodes width"]
) -> Float[Array, "nodes width"]:
    """Finishes a layer, given x W. GIN's is MLP(x_v + Σ x_u) (Xu et al., 2019), with ε = 0."""
    hidden = (projected if operator is None else operator @ projected) + layer["bias"][None]
    return linear(layer["second"], jax.nn.relu(hidden)) if "second" in layer else hidden


@dataclasses.dataclass(frozen=True)
class Pooling(Settings, abc.ABC):
    """A network that turns each graph of a collection into one row."""

    reads_edge_features: ClassVar[bool] = False

    @property
    def uses_edges(self) -> bool:
        return True

    @property
    @abc.abstractmethod
    def width(self) -> int: ...

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, num_features: int, num_edge_features: int = 0) -> Params: ...

    @abc.abstractmethod
    def project(self, params: Params, inputs: Any) -> Collection:
        """Does the work that no edge affects."""

    @abc.abstractmethod
    def __call__(
        self,
        params: Params,
        projected: Collection,
        adjacency: Edges,
        training: bool = False,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Float[Array, "graphs width"], Params]:
        """Returns the graphs' rows and the new running statistics. `key` is that of any dropout."""


@dataclasses.dataclass(frozen=True)
class PooledNetwork(Pooling):
    """Layers that each end in ReLU and batch norm. A graph's row joins the sums of every layer's nodes."""

    layer: str = option("gin", choices=LAYERS)
    hidden: int = option(32, at_least=1)
    layers: int = option(3, at_least=1)

    @property
    def uses_edges(self) -> bool:
        return self.layer != "none"

    @property
    def width(self) -> int:
        return self.hidden * self.layers

    def init(self, key: PRNGKeyArray, num_features: int, num_edge_features: int = 0) -> Params:
        fan_ins = [num_features] + [self.hidden] * (self.layers - 1)
        keys, (norm, running) = jax.random.split(key, self.layers), batch_norm_layer(self.hidden)
        return {
            "layers": [
                message_layer(self.layer, key, fan_in, self.hidden)
                for key, fan_in in zip(keys, fan_ins, strict=True)
            ],
            "norms": [norm] * self.layers,
            "running": [running] * self.layers,
        }

    def project(self, params: Params, inputs: Any) -> Collection:
        return inputs._replace(rows=inputs.rows @ params["layers"][0]["weight"])

    def __call__(
        self,
        params: Params,
        projected: Collection,
        adjacency: Edges,
        training: bool = False,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Float[Array, "graphs width"], Params]:
        (hidden, index), operator, pools, statistics = projected, operator_of(self.layer, adjacency), [], []
        for layer, norm, running in zip(params["layers"], params["norms"], params["running"], strict=True):
            hidden = pass_messages(layer, operator, hidden @ layer["weight"] if pools else hidden)
            hidden, running = batch_norm(norm, running, jax.nn.relu(hidden), training, index.real_nodes)
            pools.append(index.pool(hidden))
            statistics.append(running)
        return jnp.hstack(pools), statistics
