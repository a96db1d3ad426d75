"""`sfr-plus`: a classifier of features that learns from the graph only through its own smoothed guesses."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labelled, Labels
from robustgraph.graphs.sparse import Matrix, entrywise, row_sums
from robustgraph.models.layers import Params, two_glorot_layers
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import Logits, Method, Traits, compiled
from robustgraph.models.optimizers import AdamTrained, adam
from robustgraph.models.training import History, State, train
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from sfr_jax.baselines.mlp import MLP
from sfr_jax.consensus import HOPS_A_ROUND, Beliefs, consensus, homophily

_DISTRUSTED_BELOW, _TRUSTED_FROM = 0.2, 0.8
_FULL_DECAY_UP_TO = 8
"""With more classes each has a weaker gradient, and the same weight decay would erase the small ones."""
_TINY = 1e-9


class PlusStages(NamedTuple):
    """What each stage of a fit of `SFRPlus` saw."""

    pretraining: History
    homophily: Float[Array, ""]
    self_training: History


@dataclasses.dataclass(frozen=True)
class _Network(MLP):
    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        return two_glorot_layers(key, graph.num_features, self.hidden, num_classes)

    def logits(self, params: Params, features: Matrix, key: PRNGKeyArray | None = None) -> Logits:
        return self.network(params, self.prepare(params, features), self.operator(None), key)


def _compressed(features: Matrix, scale: float | Float[Array, ""]) -> Matrix:
    """The square root keeps a few large counts from outweighing the rest."""
    return entrywise(lambda x: scale * jnp.sign(x) * jnp.sqrt(jnp.abs(x)), features)


def calibration(logits: Logits, validation: Labelled) -> Float[Array, ""]:
    """Returns the factor on the logits that makes the validation labels most likely, or 1 without any."""
    if not len(validation):
        return jnp.float32(1)
    factors, chosen = jnp.exp(jnp.linspace(-1.5, 1.5, 31)), logits[validation.nodes]
    losses = jax.vmap(lambda factor: cross_entropy(factor * chosen, validation.classes, validation.weights))
    return factors[losses(factors).argmin()]


@dataclasses.dataclass(frozen=True)
class SFRPlus(AdamTrained):
    """Our own defence, which keeps SFR-GNN's idea of learning from the features first. See docs/sfr-plus.md.

    An MLP is trained and calibrated without edges. Its beliefs settle over the graph by `consensus`, as far
    as the graph looks homophilous, and it is then trained on the result at every node. At test time its
    beliefs settle once more. No label's gradient ever crosses an edge, which is the route that Mettack uses.
    """

    hidden: int = option(32, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    learning_rate: float = option(0.02, above=0)
    weight_decay: float = option(1.5e-3, at_least=0)
    pretrain_epochs: int = option(100, at_least=0)
    self_training_epochs: int = option(100, at_least=0)
    strength: float = option(2.5, at_least=0)
    """How much one neighbour counts against a node's own features, in making the guesses."""
    final_strength: float = option(1.25, at_least=0)
    """The same at test time. With both at 0 no edge is used."""
    scepticism: float = option(2.0, at_least=0)
    """An edge between nodes that are sure of different classes counts exp(-scepticism) as much."""
    rounds: int = option(4, at_least=1)
    """Rounds of reweighting the edges, with two hops each."""
    balance: float = option(0.5, at_least=0, at_most=1)
    """Averaging favours large classes, so what a node hears is divided by this power of their shares."""
    sharpness: float = option(3.0, above=0)
    """The power to which the guesses are raised."""
    adapts: bool = True
    """Without it the graph is trusted in full, however little homophily it shows."""
    is_relaxed: bool = False
    """The attacker's form. The trust is a sigmoid, and the logits are doubled: averaged probabilities have so
    little contrast that a loss on them would not single out the nodes that are close to turning."""

    def memory(self, sizes: Sizes) -> int:
        return 60 * sizes.edges

    @property
    def traits(self) -> Traits:
        uses_edges = self.final_strength > 0 or (self.strength > 0 and self.self_training_epochs > 0)
        return Traits(local=True, uses_edges=uses_edges, hops=HOPS_A_ROUND * self.rounds)

    def forward_seconds(self, sizes: Sizes) -> float:
        return 7.5e-4 * self.rounds * sizes.coras

    def relaxed(self) -> Method:
        return dataclasses.replace(self, is_relaxed=True)

    def teacher(self) -> "SFRPlus | None":
        if not (self.self_training_epochs and self.strength):
            return None
        return dataclasses.replace(self, self_training_epochs=0, final_strength=self.strength)

    @property
    def network(self) -> _Network:
        return _Network(self.pretrain_epochs, self.learning_rate, hidden=self.hidden, dropout=self.dropout)

    def prepare(self, params: Params, features: Matrix) -> Beliefs:
        return jax.nn.softmax(self.network.logits(params, _compressed(features, params["scale"])))

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        logits = self._settled(prepared, adjacency, self.final_strength * params["trust"], params["shares"])
        return 2 * logits if self.is_relaxed else logits

    def _settled(self, own: Beliefs, adjacency: Edges, strength: Array, shares: Array) -> Logits:
        beliefs, heard = consensus(own, adjacency, strength, self.scepticism, self.rounds)
        return jnp.log(beliefs + _TINY) - self.balance * heard * jnp.log(shares + _TINY)[None]

    def _trust(self, estimate: Float[Array, ""]) -> Float[Array, ""]:
        """Maps the estimated homophily to a factor from 0 to 1 on both strengths."""
        ramp = (estimate - _DISTRUSTED_BELOW) / (_TRUSTED_FROM - _DISTRUSTED_BELOW)
        if not self.adapts:
            return jnp.ones_like(ramp)
        return jax.nn.sigmoid(5 * (ramp - 0.5)) if self.is_relaxed else jnp.clip(ramp, 0, 1)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, PlusStages]:
        first_key, second_key = jax.random.split(key)
        decay = self.weight_decay * min(_FULL_DECAY_UP_TO / labels.num_classes, 1)
        network = dataclasses.replace(self.network, weight_decay=decay, keep="last", eps_root=self.eps_root)
        scale = jax.lax.rsqrt(row_sums(entrywise(jnp.abs, graph.features)).mean() + _TINY)
        features, adjacency = _compressed(graph.features, scale), graph.adjacency.indexed()

        # Without tangents on the edges, a meta-gradient skips this stage instead of unrolling it.
        params, pretraining = network.fit(
            first_key, Graph(features, jax.lax.stop_gradient(adjacency)), labels
        )
        factor = calibration(network.logits(params, features), labels.val)
        params |= {"second": jax.tree.map(lambda x: factor * x, params["second"])}

        def with_known(logits: Logits) -> Beliefs:
            known = jax.nn.one_hot(labels.train.classes, labels.num_classes, dtype=logits.dtype)
            return jax.nn.softmax(logits).at[labels.train.nodes].set(known)

        own = with_known(network.logits(params, features))
        # All edges vote on the trust. Validation accuracy would let a few flips at those nodes decide it.
        estimate = homophily(own, adjacency)
        trust = self._trust(estimate)
        guesses = with_known(
            self.sharpness * self._settled(own, adjacency, self.strength * trust, own.mean(0))
        )

        def loss(params: Params, state: State, key: PRNGKeyArray) -> tuple[Array, State]:
            return optax.softmax_cross_entropy(network.logits(params, features, key), guesses).mean(), state

        params, _, self_training = train(
            second_key,
            loss,
            params,
            adam(self.learning_rate, decay, eps_root=self.eps_root),
            self.self_training_epochs,
            name="self-training",
        )
        shares = jax.nn.softmax(network.logits(params, features)).mean(axis=0)
        return params | {"scale": scale, "trust": trust, "shares": shares}, PlusStages(
            pretraining, estimate, self_training
        )
