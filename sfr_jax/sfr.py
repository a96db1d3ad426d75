"""SFR-GNN: attribute pre-training, then a short structure fine-tuning."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.sparse import Matrix, entrywise
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import Params
from robustgraph.models.local_updates import Convolution
from robustgraph.models.losses import MIN_TEMPERATURE, cross_entropy, info_nce, node_batch
from robustgraph.models.method import Logits, Traits, compiled
from robustgraph.models.optimizers import AdamTrained, adam
from robustgraph.models.training import History, State, Validation, train
from robustgraph.settings import option
from sfr_jax.augmentations import AUGMENTATIONS, ON_TRAINING_ROWS
from sfr_jax.baselines.mlp import MLP


class Stages(NamedTuple):
    pretraining: History
    finetuning: History


@dataclasses.dataclass(frozen=True)
class _DampedGCN(GCN):
    graph_share: float = 1.0

    def operator(self, adjacency: Edges) -> Matrix:
        identity = adjacency.times(jnp.zeros(())).matrix(self_weight=1.0)
        return entrywise(lambda a, i: i + self.graph_share * (a - i), normalize(adjacency), identity)


@dataclasses.dataclass(frozen=True)
class SFR(AdamTrained):
    """Algorithm 1 of "SFR-GNN: Simple and Fast Robust GNNs against Structural Attacks" (Ai et al., 2024).

    A GCN is first trained as an MLP, which no edge can poison. It is then fine-tuned on the graph for a few
    epochs, with cross-entropy plus InfoNCE between f(X, A) and f(X_inter, A).

    The paper leaves two things open. Our InfoNCE compares the training nodes' logits by cosine, and we keep
    the fine-tuning epoch with the best validation accuracy. Most of the robustness comes from the latter.
    """

    hidden: int = option(16, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(5e-4, at_least=0)
    pretrain_epochs: int = option(200, at_least=0)
    finetune_epochs: int = option(20, at_least=0)
    contrastive_weight: float = option(1.0, at_least=0)
    temperature: float = option(0.2, at_least=MIN_TEMPERATURE)
    contrastive_batch: int = option(2048, at_least=2)
    """InfoNCE is quadratic, so with more training nodes than this each epoch draws a fresh batch of them."""
    augmentation: str = option("internaa", choices=tuple(AUGMENTATIONS))
    """What makes the second view, once. All but the first are the paper's ablations."""
    augmented_share: float = option(1.0, at_least=0, at_most=1)
    """The share of the training nodes whose rows "internaa" or "random" replaces."""
    drop_rate: float = option(0.2, at_least=0, at_most=1)
    """The share of the nodes, edges or features that the other augmentations drop."""
    graph_share: float = option(1.0, at_least=0, at_most=1)
    """Below 1 this leaves the paper: each layer propagates with s Â + (1 - s) I."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, uses_edges=self.graph_share > 0, needs_features=True, hops=2)

    @property
    def network(self) -> GCN:
        if self.graph_share < 1:
            return _DampedGCN(hidden=self.hidden, dropout=self.dropout, graph_share=self.graph_share)
        return GCN(hidden=self.hidden, dropout=self.dropout)

    def prepare(self, params: Params, features: Matrix) -> Any:
        return self.network.prepare(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return self.network.forward(params, prepared, adjacency, key)

    def local_updates(self, params: Params, prepared: Any) -> Convolution | None:
        return self.network.local_updates(params, prepared)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Stages]:
        first_key, second_key = jax.random.split(key)
        params, pretraining = self.pretrain(first_key, graph, labels)
        params, finetuning = self.finetune(second_key, params, graph, labels)
        return params, Stages(pretraining, finetuning)

    def pretrain(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        """Trains the network with the identity for its adjacency, and keeps the last weights."""
        mlp = MLP(
            epochs=self.pretrain_epochs,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            hidden=self.hidden,
            dropout=self.dropout,
            keep="last",
            eps_root=self.eps_root,
        )
        # Without tangents on the edges, a meta-gradient skips this stage instead of unrolling it.
        return mlp.fit(key, graph.replace(adjacency=jax.lax.stop_gradient(graph.adjacency)), labels)

    def finetune(
        self, key: PRNGKeyArray, params: Params, graph: Graph, labels: Labels
    ) -> tuple[Params, History]:
        """Continues from `params` on the graph, with a fresh optimiser."""
        augment_key, train_key = jax.random.split(key)
        gcn, nodes = self.network, labels.train.nodes
        graph = graph.replace(adjacency=graph.adjacency.indexed())
        share = self.augmented_share if self.augmentation in ON_TRAINING_ROWS else self.drop_rate
        view = AUGMENTATIONS[self.augmentation](augment_key, graph, labels, share)
        operator, view_operator = gcn.operator(graph.adjacency), gcn.operator(view.adjacency)

        def loss(params: Params, state: State, key: PRNGKeyArray) -> tuple[Array, State]:
            first_key, second_key, batch_key = jax.random.split(key, 3)
            projected = gcn.prepare(params, graph.features)
            logits = gcn.network(params, projected, operator, first_key)[nodes]
            value = cross_entropy(logits, labels.train.classes, labels.train.weights)
            if self.contrastive_weight:
                if view.columns is not None:
                    projected = graph.features @ (view.columns * params["first"]["weight"])
                augmented = gcn.network(params, view.rows(projected), view_operator, second_key)[nodes]
                batch = node_batch(batch_key, len(nodes), self.contrastive_batch)
                value += self.contrastive_weight * info_nce(logits[batch], augmented[batch], self.temperature)
            return value, state

        def validation_logits(params: Params, _: State) -> Logits:
            return gcn.network(params, gcn.prepare(params, graph.features), operator, None)[labels.val.nodes]

        params, _, history = train(
            train_key,
            loss,
            params,
            adam(self.learning_rate, self.weight_decay, eps_root=self.eps_root),
            self.finetune_epochs,
            validation=Validation(validation_logits, labels.val, "accuracy"),
            name="fine-tuning",
        )
        return params, history
