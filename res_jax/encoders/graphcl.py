"""GraphCL: embeddings of whole graphs that agree between a graph and a corrupted copy."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from res_jax.augmentations import feature_mask
from res_jax.encoder import NO_NOISE, Embeddings, Encoder, Noise, StepLoss
from robustgraph.graphs.batches import batches
from robustgraph.graphs.coins import survivors
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.models.layers import Params, dropout, linear, torch_layer
from robustgraph.models.losses import MIN_TEMPERATURE, info_nce
from robustgraph.models.message_passing import PooledNetwork
from robustgraph.models.method import Traits
from robustgraph.models.optimizers import adam
from robustgraph.models.training import State
from robustgraph.settings import option


@dataclasses.dataclass(frozen=True)
class GraphCL(Encoder):
    """You et al. (NeurIPS 2020), with their network and the augmentations of RES's code.

    The first view of a batch drops nodes, feature columns or edges, one of the three at random. A dropped
    node loses its edges and stays in the sum. The loss is InfoNCE across the batch, behind a projection head.
    """

    epochs: int = option(20, at_least=0)
    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(0.0, at_least=0)
    network: PooledNetwork = PooledNetwork()
    batch_size: int = option(128, at_least=2)
    drop_rate: float = option(0.1, at_least=0, at_most=1)
    dropout: float = option(0.0, at_least=0, below=1)
    temperature: float = option(0.2, at_least=MIN_TEMPERATURE)

    @property
    def traits(self) -> Traits:
        return Traits(task="graphs", uses_edges=self.network.layer != "none", slow=True)

    def init(self, key: PRNGKeyArray, graph: Graph) -> Params:
        network_key, *keys = jax.random.split(key, 3)
        head = [torch_layer(key, self.network.width, self.network.width) for key in keys]
        return self.network.init(network_key, graph.num_features) | {"head": head}

    def optimizer(self) -> optax.GradientTransformation:
        return adam(self.learning_rate, self.weight_decay, batch_norm=True, eps_root=self.eps_root)

    def steps_an_epoch(self, graph: Graph) -> int:
        return -(-graph.num_items // self.batch_size)

    def project(self, encoder: Params, features: Any) -> Any:
        return self.network.project(encoder, features)

    def encode(self, encoder: Params, projected: Any, adjacency: Edges) -> Embeddings:
        return self.network(encoder, projected, adjacency)[0]

    def augmented(self, key: PRNGKeyArray, graph: Graph) -> Graph:
        choice_key, key = jax.random.split(key)
        choice, pairs = jax.random.randint(choice_key, (), 0, 3), graph.adjacency.pairs
        nodes = jax.random.bernoulli(key, 1 - self.drop_rate, (graph.num_nodes,)) | (choice != 0)
        columns = jnp.where(choice == 1, feature_mask(key, graph.num_features, self.drop_rate).T, 1)
        kept = nodes[pairs].all(axis=1) & (survivors(key, graph.adjacency, self.drop_rate) | (choice != 2))
        return graph.replace(features=graph.inputs.rows * columns, adjacency=graph.adjacency.times(kept))

    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        draw = batches(graph, self.batch_size)

        def loss(encoder: Params, key: PRNGKeyArray) -> tuple[Array, State]:
            batch_key, view_key, noise_key, *keys = jax.random.split(key, 5)
            batch, views = draw(batch_key).graph, []
            changed = self.augmented(view_key, batch)
            edges = noise.views(noise_key, changed.adjacency, batch.adjacency)
            for source, adjacency, key in zip((changed, batch), edges, keys, strict=True):
                rows, running = self.network(encoder, self.project(encoder, source.inputs), adjacency, True)
                encoder = encoder | {"running": running}
                hidden = jax.nn.relu(linear(encoder["head"][0], rows))
                views.append(dropout(key, linear(encoder["head"][1], hidden), self.dropout))
            real = batch.inputs.owners.real_graphs
            return info_nce(views[0], views[1], self.temperature, real=real), encoder["running"]

        return loss
