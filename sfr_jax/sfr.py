"""SFR-GNN: attribute pre-training, then a short structure fine-tuning."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.sparse import Matrix, entrywise
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import Params
from robustgraph.models.local_updates import Convolution
from robustgraph.models.losses import MIN_TEMPERATURE
from robustgraph.models.method import Logits, Traits, compiled
from robustgraph.models.optimizers import AdamTrained, adam
from robustgraph.models.training import History
from robustgraph.settings import option
from sfr_jax import stages
from sfr_jax.augmentations import AUGMENTATIONS, ON_TRAINING_ROWS
from sfr_jax.baselines.mlp import MLP


class Stages(NamedTuple):
    """What each stage of a fit of `SFR` saw."""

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
        init_key, train_key = jax.random.split(key)
        mlp = MLP(hidden=self.hidden, dropout=self.dropout)
        params = mlp.init(init_key, graph, labels.num_classes)
        # An MLP needs no rows but the training nodes'.
        rows = mlp.focus(labels.train.nodes, graph.features, mlp.operator(None))
        graph = graph.replace(features=rows.features)
        labels = labels.replace(train=labels.train.replace(nodes=jnp.arange(len(labels.train))))
        return stages.pretrain(
            train_key,
            lambda params, features, _, key: rows.logits(params, mlp.prepare(params, features), key),
            params,
            self.optimizer(),
            graph,
            labels,
            self.pretrain_epochs,
        )

    def finetune(
        self, key: PRNGKeyArray, params: Params, graph: Graph, labels: Labels
    ) -> tuple[Params, History]:
        """Continues from `params` on the graph, with a fresh optimiser."""
        gcn, augmentation = self.network, AUGMENTATIONS[self.augmentation]
        share = self.augmented_share if self.augmentation in ON_TRAINING_ROWS else self.drop_rate
        return stages.finetune(
            key,
            lambda params, features, *others: gcn.network(params, gcn.prepare(params, features), *others),
            params,
            self.optimizer(),
            graph,
            labels,
            self.finetune_epochs,
            contrastive_weight=self.contrastive_weight,
            temperature=self.temperature,
            contrastive_batch=self.contrastive_batch,
            augment=lambda key, graph, labels: augmentation(key, graph, labels, share).of(graph),
            operator=gcn.operator,
        )

    def optimizer(self) -> optax.GradientTransformation:
        return adam(self.learning_rate, self.weight_decay, eps_root=self.eps_root)
