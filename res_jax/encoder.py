"""Unsupervised encoders, which become methods through a linear probe."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from res_jax.probe import fit_probe, probe_logits
from robustgraph.graph import Edges, Graph, Labels
from robustgraph.layers import Params
from robustgraph.method import Logits, Method, compiled
from robustgraph.settings import option
from robustgraph.sparse import Matrix
from robustgraph.training import History, State, adam, train

Embeddings = Float[Array, "nodes width"]
Noise = Callable[[PRNGKeyArray, Edges], Edges]
"""What RES does to the edges of one training view, on top of the encoder's own augmentations."""


def no_noise(key: PRNGKeyArray, adjacency: Edges) -> Edges:
    return adjacency


@dataclasses.dataclass(frozen=True)
class Encoder(Method):
    """Learns embeddings without labels, then fits a probe on them.

    A subclass writes `init`, `loss`, `project` and `encode`, which take the encoder's own parameters. The
    parameters of the whole method are {"encoder": ..., "probe": ...}.
    """

    epochs: int = option(200, at_least=0)
    learning_rate: float = option(5e-4, above=0)
    weight_decay: float = option(1e-5, at_least=0)

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, graph: Graph) -> Params:
        """Draws the encoder's starting parameters."""

    @abc.abstractmethod
    def loss(self, encoder: Params, key: PRNGKeyArray, graph: Graph, noise: Noise = no_noise) -> Array:
        """Returns one step's unsupervised loss."""

    @abc.abstractmethod
    def project(self, encoder: Params, features: Matrix) -> Any:
        """Does the work that no edge affects."""

    @abc.abstractmethod
    def encode(self, encoder: Params, projected: Any, adjacency: Edges) -> Embeddings:
        """Returns embeddings from the result of `project`, without dropout."""

    def prepare(self, params: Params, features: Matrix) -> Any:
        return self.project(params["encoder"], features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return probe_logits(params["probe"], self.encode(params["encoder"], prepared, adjacency))

    @compiled
    def embed(self, params: Params, graph: Graph) -> Embeddings:
        return self.encode(params["encoder"], self.prepare(params, graph.features), graph.adjacency)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        return self.fit_with_noise(key, graph, labels, no_noise, probe_samples=1)

    def pretrain(
        self,
        key: PRNGKeyArray,
        graph: Graph,
        *,
        noise: Noise = no_noise,
        start: Params = None,
        epochs: int | None = None,
    ) -> tuple[Params, History]:
        """Trains the encoder alone, from `start` if given, and returns its last parameters."""
        init_key, train_key = jax.random.split(key)
        graph = graph.replace(adjacency=graph.adjacency.indexed())

        def loss(encoder: Params, state: State, key: PRNGKeyArray) -> tuple[Array, State]:
            return self.loss(encoder, key, graph, noise), state

        start = self.init(init_key, graph) if start is None else start
        optimizer = adam(self.learning_rate, self.weight_decay)
        encoder, _, history = train(train_key, loss, start, optimizer, epochs or self.epochs)
        return encoder, history

    def fit_with_noise(
        self, key: PRNGKeyArray, graph: Graph, labels: Labels, noise: Noise, probe_samples: int
    ) -> tuple[Params, History]:
        """Trains under `noise`, then fits one probe on the embeddings of `probe_samples` noisy graphs."""
        train_key, noise_key, probe_key = jax.random.split(key, 3)
        encoder, history = self.pretrain(train_key, graph, noise=noise)
        projected = self.project(encoder, graph.features)

        def sample(key: PRNGKeyArray) -> list[Embeddings]:
            embeddings = self.encode(encoder, projected, noise(key, graph.adjacency))
            return [embeddings[labels.train.nodes], embeddings[labels.val.nodes]]

        samples = jax.lax.map(sample, jax.random.split(noise_key, probe_samples))
        training, validation = (
            (rows.reshape(-1, rows.shape[-1]), jnp.tile(part.classes, probe_samples))
            for rows, part in zip(samples, (labels.train, labels.val), strict=True)
        )
        probe = fit_probe(probe_key, training, validation, labels.num_classes)
        return {"encoder": encoder, "probe": probe}, history
