"""Dir-GNN: a network that hears what a node points to apart from what points to it."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.sparse import Matrix, scaled, transposed_product
from robustgraph.models.layers import Params, dropout, linear, torch_layer, unit_rows
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Supervised
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class DirGNN(Supervised):
    """H' = α (S H W1 + b1) + (1 - α) (Sᵀ H W2 + b2), with S_uv = A_uv / √(out_u in_v) (Rossi et al., 2023).

    A_uv weighs the arc from u to v, so α is the share of what a node points to. Each layer ends in ReLU and
    dropout, and a linear head reads the elementwise maximum over the layers. The authors' code keeps the S of
    the first graph that it sees. Here it is computed for each graph, with degrees raised to at least 1.
    """

    epoch_seconds = 0.008

    epochs: int = option(500, at_least=0)
    learning_rate: float = option(0.001, above=0)
    weight_decay: float = option(0.0, at_least=0)
    keep: str = option("accuracy", choices=("either", "accuracy", "loss", "last"))
    hidden: int = option(64, at_least=1)
    layers: int = option(3, at_least=1)
    dropout: float = option(0.0, at_least=0, below=1)
    alpha: float = option(0.5, at_least=0, at_most=1)
    unit_rows: bool = False
    """Scales each layer's rows to length 1."""
    root: bool = False
    """Adds a term H W3. Without it, as in the paper, a node's own features reach it only over its arcs."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, hops=self.layers)

    def memory(self, sizes: Sizes) -> int:
        return 24 * self.layers * self.hidden * sizes.nodes

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        head_key, *keys = jax.random.split(key, self.layers + 1)
        fan_ins = [graph.num_features, *[self.hidden] * (self.layers - 1)]
        width = (2 + self.root) * self.hidden  # W1, W2 and W3 lie side by side
        return {
            "layers": [torch_layer(key, fan_in, width) for key, fan_in in zip(keys, fan_ins, strict=True)],
            "head": torch_layer(head_key, self.hidden, num_classes),
        }

    def prepare(self, params: Params, features: Matrix) -> Float[Array, "nodes width"]:
        return features @ params["layers"][0]["weight"]

    def operator(self, adjacency: Edges) -> Matrix:
        """Returns Sᵀ, whose product sums over the arcs into a node."""
        incoming, outgoing = (
            jax.lax.rsqrt(jnp.where(degrees < 1, 1, degrees))
            for degrees in (adjacency.degrees(), adjacency.out_degrees())
        )
        return scaled(adjacency.matrix(), incoming, outgoing)

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        states: list[Array] = []
        for number, layer in enumerate(params["layers"]):
            parts = jnp.split(states[-1] @ layer["weight"] if states else prepared, 2 + self.root, axis=1)
            biases = jnp.split(layer["bias"][None], 2 + self.root, axis=1)
            hidden = self.alpha * (transposed_product(operator, parts[0]) + biases[0])
            hidden += (1 - self.alpha) * (operator @ parts[1] + biases[1])
            hidden = jax.nn.relu(hidden + parts[2] + biases[2] if self.root else hidden)
            key = None if dropout_key is None else jax.random.fold_in(dropout_key, number)
            hidden = dropout(key, hidden, self.dropout)
            states.append(unit_rows(hidden) if self.unit_rows else hidden)
        return linear(params["head"], jnp.stack(states).max(axis=0))
