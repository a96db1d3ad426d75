"""Unsupervised encoders, which become methods through a linear probe."""

import abc
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from res_jax.probe import fit_probe, probe_logits
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Method, compiled
from robustgraph.models.optimizers import AdamTrained, adam
from robustgraph.models.training import History, State, train_network
from robustgraph.precision import precise
from robustgraph.settings import option
from robustgraph.sizes import Sizes

Embeddings = Float[Array, "items width"]
Corruption = Callable[[PRNGKeyArray, Edges], Any]
StepLoss = Callable[[Params, PRNGKeyArray], tuple[Array, State]]
"""Returns one step's loss, and the new `encoder["running"]` of a network that has such a part."""
_PROBE_ROWS = 20_000
_WIDEST_EMBEDDING = 512


def untouched(key: PRNGKeyArray, adjacency: Edges) -> Edges:
    return adjacency


def probe_memory(sizes: Sizes, samples: int) -> int:
    """Estimates the bytes of fitting a probe, at every penalty, on the embeddings of several noisy graphs."""
    rows = min(samples * sizes.train, _PROBE_ROWS + sizes.train)
    return 4 * rows * (12 * sizes.classes + 4 * _WIDEST_EMBEDDING)


class Noise(NamedTuple):
    """What a wrapper such as RES does to the edges, on top of an encoder's own augmentations."""

    first_view: Corruption = untouched
    second_view: Corruption = untouched
    test: Corruption = untouched
    probe_samples: int = 1
    """The probe is fitted on this many graphs under the noise of `test`, or on at most 20,000 rows."""

    def views(self, key: PRNGKeyArray, first: Edges, second: Edges) -> tuple[Edges, Edges]:
        return self.first_view(key, first), self.second_view(jax.random.fold_in(key, 1), second)


NO_NOISE = Noise()


class Probed(Method):
    """A method whose parameters are {"encoder": ..., "probe": ...}, which RES can train under its noise."""

    @abc.abstractmethod
    def pretrain(self, key: PRNGKeyArray, graph: Graph, *, noise: Noise = NO_NOISE) -> tuple[Params, History]:
        """Trains the encoder alone, and returns its last parameters."""

    @abc.abstractmethod
    def of_edges(self, encoder: Params, graph: Graph) -> Callable[[Edges], Embeddings]:
        """Returns the embeddings as a function of the edges alone."""

    def fit_with_noise(
        self, key: PRNGKeyArray, graph: Graph, labels: Labels, noise: Noise
    ) -> tuple[Params, History]:
        """Trains under `noise`, then fits one probe on the embeddings of noisy graphs."""
        train_key, noise_key, probe_key = jax.random.split(key, 3)
        encoder, history = self.pretrain(train_key, graph, noise=noise)
        probe = probe_under_noise(noise_key, probe_key, self.of_edges(encoder, graph), graph, labels, noise)
        return {"encoder": encoder, "probe": probe}, history


@dataclasses.dataclass(frozen=True)
class Encoder(AdamTrained, Probed):
    """Learns embeddings without labels, then fits a probe on them.

    A subclass writes `init`, `objective`, `project` and `encode`, which take the encoder's own parameters.
    The parameters of the whole method are {"encoder": ..., "probe": ...}.
    """

    epoch_seconds: ClassVar[float] = 0.05
    """What an epoch takes on Cora with two CPU cores."""

    epochs: int = option(200, at_least=0)
    learning_rate: float = option(5e-4, above=0)
    weight_decay: float = option(1e-5, at_least=0)

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, graph: Graph) -> Params:
        """Draws the encoder's starting parameters."""

    @abc.abstractmethod
    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        """Does the work that all steps share, and returns the unsupervised loss."""

    @abc.abstractmethod
    def project(self, encoder: Params, features: Any) -> Any:
        """Does the work that no edge affects."""

    @abc.abstractmethod
    def encode(self, encoder: Params, projected: Any, adjacency: Edges) -> Embeddings:
        """Returns embeddings from the result of `project`, without dropout."""

    def steps_an_epoch(self, graph: Graph) -> int:
        return 1

    def seconds(self, sizes: Sizes) -> float:
        return self.epochs * self.epoch_seconds * sizes.coras

    def forward_seconds(self, sizes: Sizes) -> float:
        return 0.007 * sizes.coras

    def optimizer(self) -> optax.GradientTransformation:
        return adam(self.learning_rate, self.weight_decay, eps_root=self.eps_root)

    def prepare(self, params: Params, features: Any) -> Any:
        return self.project(params["encoder"], features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return probe_logits(params["probe"], self.encode(params["encoder"], prepared, adjacency))

    def with_degrees(self, beside: str = "features") -> Method:
        from res_jax.degree_encoder import EncoderWithDegrees  # it is built on this module

        return EncoderWithDegrees(self, beside)

    def with_bias(self, params: Params, offsets: Float[Array, "classes"]) -> Params:
        return params | {"probe": params["probe"] | {"bias": params["probe"]["bias"] + offsets}}

    @compiled
    @precise
    def embed(self, params: Params, graph: Graph) -> Embeddings:
        return self.encode(params["encoder"], self.prepare(params, graph.inputs), graph.adjacency)

    def embedder(self) -> Callable[[Params, Graph], Embeddings]:
        return self.embed

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        return self.fit_with_noise(key, graph, labels, NO_NOISE)

    def pretrain(
        self,
        key: PRNGKeyArray,
        graph: Graph,
        *,
        noise: Noise = NO_NOISE,
        start: Params = None,
        epochs: int | None = None,
    ) -> tuple[Params, History]:
        """Trains the encoder alone, from `start` if given, and returns its last parameters."""
        init_key, train_key = jax.random.split(key)
        objective = self.objective(graph.replace(adjacency=graph.adjacency.indexed()), noise)
        start = self.init(init_key, graph) if start is None else start
        steps = (epochs or self.epochs) * self.steps_an_epoch(graph)
        return train_network(train_key, objective, start, self.optimizer(), steps)

    @precise
    def of_edges(self, encoder: Params, graph: Graph) -> Callable[[Edges], Embeddings]:
        """Returns the embeddings as a function of the edges alone."""
        return partial(self.encode, encoder, self.project(encoder, graph.inputs))


@precise
def noisy_embeddings(
    key: PRNGKeyArray, embed: Callable[[Edges], Embeddings], graph: Graph, noise: Noise, parts: list[Array]
) -> list[Embeddings]:
    """Returns the rows of each set of items, stacked over samples of the noise at test time."""

    def sample(key: PRNGKeyArray) -> list[Embeddings]:
        embeddings = embed(noise.test(key, graph.adjacency))
        return [embeddings[items] for items in parts]

    count = min(noise.probe_samples, -(-_PROBE_ROWS // len(parts[0])))
    return [rows.reshape(-1, rows.shape[-1]) for rows in jax.lax.map(sample, jax.random.split(key, count))]


def probe_under_noise(
    noise_key: PRNGKeyArray,
    probe_key: PRNGKeyArray,
    embed: Callable[[Edges], Embeddings],
    graph: Graph,
    labels: Labels,
    noise: Noise,
) -> Params:
    """Fits one probe on the embeddings of noisy graphs."""
    parts = labels.train, labels.val
    stacks = noisy_embeddings(noise_key, embed, graph, noise, [part.nodes for part in parts])
    copies = len(stacks[0]) // len(labels.train)
    training, validation = (
        (rows, jax.tree.map(lambda x: jnp.tile(x, copies), part))
        for rows, part in zip(stacks, parts, strict=True)
    )
    return fit_probe(probe_key, training, validation, labels.num_classes)
