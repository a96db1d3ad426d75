"""RES's training as pure functions of anyone's encoder and optimiser.

An encoder is a function `encoder(params, features, edges, key)` that returns one row a node. The key is for
dropout, and is None outside training.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from res_jax.augmentations import feature_mask
from res_jax.encoder import Embeddings, Noise, probe_under_noise
from robustgraph.graphs.coins import drop_edges
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.sparse import scaled
from robustgraph.models.layers import Params
from robustgraph.models.losses import MIN_TEMPERATURE, info_nce, node_batch
from robustgraph.models.optimizers import differentiable
from robustgraph.models.training import History, State, train
from robustgraph.settings import check_number

Encode = Callable[[Params, Any, Edges, PRNGKeyArray | None], Embeddings]


def contrastive_loss(
    key: PRNGKeyArray,
    encoder: Encode,
    params: Params,
    graph: Graph,
    beta: float = 0.9,
    *,
    edge_drops: tuple[float, float] = (0.2, 0.4),
    feature_drops: tuple[float, float] = (0.3, 0.4),
    temperature: float = 0.5,
    contrastive_batch: int = 768,
    head: Callable[[Params, Embeddings], Embeddings] = lambda params, rows: rows,
    real_nodes: Bool[Array, "nodes"] | None = None,
) -> Float[Array, ""]:
    """Returns a step's loss of RES on GRACE (Lin et al., 2023), for `encoder(params, features, edges, key)`.

    Each of two views drops edges and feature columns at its own rates, and the first then loses each edge
    with probability `beta`. The loss is InfoNCE between the views, on at most `contrastive_batch` nodes.

    Args:
      head: projects the embeddings for this loss alone.
      real_nodes: False for padding, which then counts for nothing.
    """
    check_number("beta", beta, at_least=0, at_most=1)
    check_number("temperature", temperature, at_least=MIN_TEMPERATURE)
    check_number("contrastive_batch", contrastive_batch, whole=True, at_least=2)
    for name, rates in {"edge_drops": edge_drops, "feature_drops": feature_drops}.items():
        for rate in rates:
            check_number(name, rate, at_least=0, at_most=1)
    batch_key, noise_key, *keys = jax.random.split(key, 4)
    batch = node_batch(batch_key, graph.num_nodes, contrastive_batch)

    def view(key: PRNGKeyArray, edges: Edges, edge_drop: float, feature_drop: float) -> Embeddings:
        edge_key, feature_key, dropout_key = jax.random.split(key, 3)
        columns = feature_mask(feature_key, graph.num_features, feature_drop)[:, 0]
        features = scaled(graph.features, jnp.ones(graph.num_nodes), columns)
        return head(
            params, encoder(params, features, drop_edges(edge_key, edges, edge_drop), dropout_key)[batch]
        )

    edges = drop_edges(noise_key, graph.adjacency, beta), graph.adjacency
    first, second = map(view, keys, edges, edge_drops, feature_drops)
    return info_nce(first, second, temperature, True, None if real_nodes is None else real_nodes[batch])


def train_encoder(
    key: PRNGKeyArray,
    encoder: Encode,
    params: Params,
    optimizer: optax.GradientTransformation,
    graph: Graph,
    epochs: int = 300,
    beta: float = 0.9,
    **loss_settings: Any,
) -> tuple[Params, History]:
    """Minimises `contrastive_loss`, which takes the other settings, and returns the last parameters."""
    check_number("epochs", epochs, whole=True, at_least=0)
    graph = graph.replace(adjacency=graph.adjacency.indexed())

    def loss(params: Params, state: State, key: PRNGKeyArray) -> tuple[Array, State]:
        return contrastive_loss(key, encoder, params, graph, beta, **loss_settings), state

    params, _, history = train(key, loss, params, differentiable(optimizer), epochs)
    return params, history


def train_probe(
    key: PRNGKeyArray,
    encoder: Encode,
    params: Params,
    graph: Graph,
    labels: Labels,
    beta: float = 0.9,
    samples: int = 20,
) -> Params:
    """Fits RES's linear probe on the embeddings of `samples` noisy graphs. `probe_logits` applies it."""
    check_number("beta", beta, at_least=0, at_most=1)
    check_number("samples", samples, whole=True, at_least=1)
    noise = Noise(test=partial(drop_edges, beta=beta), probe_samples=samples)
    noise_key, probe_key = jax.random.split(key)
    return probe_under_noise(
        noise_key, probe_key, lambda edges: encoder(params, graph.features, edges, None), graph, labels, noise
    )
