"""SFR-GNN's two stages and its contrastive loss, as pure functions of anyone's network and optimiser.

A network is a function `encoder(params, features, edges, key)` that returns every node's logits. The key
is for dropout, and is None outside training.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.models.layers import Params
from robustgraph.models.losses import MIN_TEMPERATURE, cross_entropy, info_nce, node_batch
from robustgraph.models.method import Logits
from robustgraph.models.optimizers import differentiable
from robustgraph.models.training import History, State, Validation, train
from robustgraph.settings import check_number
from sfr_jax.inter_class import internaa

Network = Callable[[Params, Any, Any, PRNGKeyArray | None], Logits]


def contrastive_loss(
    key: PRNGKeyArray,
    logits: Float[Array, "train classes"],
    augmented: Float[Array, "train classes"],
    temperature: float = 0.2,
    batch_size: int = 2048,
) -> Float[Array, ""]:
    """Returns InfoNCE between the training nodes' rows of f(X, A) and of f(X_inter, A), compared by cosine.

    It is quadratic, so of more rows than `batch_size` the key picks that many.
    """
    check_number("temperature", temperature, at_least=MIN_TEMPERATURE)
    check_number("batch_size", batch_size, whole=True, at_least=2)
    batch = node_batch(key, len(logits), batch_size)
    return info_nce(logits[batch], augmented[batch], temperature)


def pretrain(
    key: PRNGKeyArray,
    encoder: Network,
    params: Params,
    optimizer: optax.GradientTransformation,
    graph: Graph,
    labels: Labels,
    epochs: int = 200,
) -> tuple[Params, History]:
    """Trains `encoder(params, features, edges, key)` on the features alone, and returns its last parameters.

    This is SFR-GNN's first stage. The encoder is shown no edge, so none can poison it, and a meta-gradient
    skips the stage.
    """
    check_number("epochs", epochs, whole=True, at_least=0)
    no_edges = graph.adjacency.with_pairs(jnp.zeros((1, 2), jnp.int32), jnp.zeros(1))

    def loss(params: Params, state: State, key: PRNGKeyArray) -> tuple[Array, State]:
        logits = encoder(params, graph.features, no_edges, key)[labels.train.nodes]
        return cross_entropy(logits, labels.train.classes, labels.train.weights), state

    params, _, history = train(key, loss, params, differentiable(optimizer), epochs)
    return params, history


def finetune(
    key: PRNGKeyArray,
    encoder: Network,
    params: Params,
    optimizer: optax.GradientTransformation,
    graph: Graph,
    labels: Labels,
    epochs: int = 20,
    *,
    contrastive_weight: float = 1.0,
    temperature: float = 0.2,
    contrastive_batch: int = 2048,
    augment: Callable[[PRNGKeyArray, Graph, Labels], Graph] | None = None,
    operator: Callable[[Edges], Any] = lambda edges: edges,
) -> tuple[Params, History]:
    """Continues from `params` on the graph, with cross-entropy plus `contrastive_loss` and a fresh optimiser.

    This is SFR-GNN's second stage. It returns the epoch with the best validation accuracy, which is where
    most of the robustness comes from. Without validation nodes it returns the last.

    Args:
      augment: makes the second view, once. By default that is the graph with `internaa`'s features.
      operator: digests each view's edges once, as `normalize` does. The encoder gets the result for `edges`.
    """
    check_number("epochs", epochs, whole=True, at_least=0)
    check_number("contrastive_weight", contrastive_weight, at_least=0)
    augment_key, train_key = jax.random.split(key)
    graph, nodes = graph.replace(adjacency=graph.adjacency.indexed()), labels.train.nodes
    view = (augment or _with_internaa)(augment_key, graph, labels)
    plain, changed = ((x.features, operator(x.adjacency)) for x in (graph, view))

    def loss(params: Params, state: State, key: PRNGKeyArray) -> tuple[Array, State]:
        first_key, second_key, batch_key = jax.random.split(key, 3)
        logits = encoder(params, *plain, first_key)[nodes]
        value = cross_entropy(logits, labels.train.classes, labels.train.weights)
        if contrastive_weight:
            augmented = encoder(params, *changed, second_key)[nodes]
            contrast = contrastive_loss(batch_key, logits, augmented, temperature, contrastive_batch)
            value += contrastive_weight * contrast
        return value, state

    validation = Validation(lambda x, _: encoder(x, *plain, None)[labels.val.nodes], labels.val, "accuracy")
    params, _, history = train(
        train_key, loss, params, differentiable(optimizer), epochs, validation=validation, name="fine-tuning"
    )
    return params, history


def _with_internaa(key: PRNGKeyArray, graph: Graph, labels: Labels) -> Graph:
    return graph.replace(features=internaa(key, graph.adjacency, labels) @ graph.features)
