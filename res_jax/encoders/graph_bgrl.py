"""BGRL for whole graphs: each node predicts its graph's target, as in RES's BGRL-G2L."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from res_jax.encoder import NO_NOISE, Embeddings, Noise, StepLoss
from res_jax.encoders.bgrl import BGRL
from robustgraph.graphs.batches import batches
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.models.layers import Params, unit_rows
from robustgraph.models.message_passing import LAYERS
from robustgraph.models.method import Traits
from robustgraph.models.training import State
from robustgraph.settings import option


@dataclasses.dataclass(frozen=True)
class GraphBGRL(BGRL):
    """A graph's target, embedding and loss are sums over its nodes, so large graphs weigh more."""

    epochs: int = option(20, at_least=0)
    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(0.0, at_least=0)
    edge_drop_1: float = option(0.2, at_least=0, at_most=1)
    edge_drop_2: float = option(0.2, at_least=0, at_most=1)
    feature_drop_1: float = option(0.1, at_least=0, at_most=1)
    feature_drop_2: float = option(0.1, at_least=0, at_most=1)
    layer: str = option("gin", choices=LAYERS[:2])
    layout: str = option("res", choices=("original", "res"))
    hidden: int = option(32, at_least=1)
    width: int = option(32, at_least=1)
    head: int = option(32, at_least=1)
    decay: float = option(0.99, at_least=0, at_most=1)
    batch_size: int = option(128, at_least=1)
    normalized: bool = False

    @property
    def traits(self) -> Traits:
        return Traits(task="graphs", slow=True)

    def steps_an_epoch(self, graph: Graph) -> int:
        return -(-graph.num_items // self.batch_size)

    def project(self, encoder: Params, features: Any) -> Any:
        return features._replace(rows=super().project(encoder, features.rows))

    def encode(self, encoder: Params, projected: Any, adjacency: Edges) -> Embeddings:
        return projected.owners.pool(super().encode(encoder, projected.rows, adjacency))

    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        draw = batches(graph, self.batch_size)

        def loss(encoder: Params, key: PRNGKeyArray) -> tuple[Array, State]:
            batch_key, key = jax.random.split(key)
            batch = draw(batch_key).graph
            (sides, running), index = self.bootstrap(encoder, key, batch, noise), batch.inputs.owners
            cosines = [
                jnp.sum(index.pool(unit_rows(ours)) * unit_rows(index.pool(theirs)), axis=1)
                for ours, theirs in sides
            ]
            return -index.mean_of_real(cosines[0] + cosines[1]) / 2, running

        return loss
