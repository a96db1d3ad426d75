"""`sfr-auto`: a robust classifier of features, which calls on other experts only where they clearly win."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.degree_profile import PROFILE_WIDTH, degree_profile
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.sparse import Matrix, entrywise, row_sums
from robustgraph.models.layers import Params, unit_rows
from robustgraph.models.method import Logits, Method, Traits, compiled
from robustgraph.models.optimizers import AdamTrained
from robustgraph.models.tally import Tally
from robustgraph.models.training import History
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from sfr_jax.around import Projected, around, fit_around, projected
from sfr_jax.consensus import HOPS_A_ROUND, Beliefs, consensus, homophily
from sfr_jax.directions import Directions, tempered, typical_weight
from sfr_jax.links import fit_links, linked
from sfr_jax.perceptron import Beside, Perceptron, only
from sfr_jax.surroundings import Profile, fit_surroundings, surrounded
from sfr_jax.topics import Topics, emphasised, fit_topics, topics_of
from sfr_jax.vote import fit_vote, vote
from sfr_jax.weighing import calibration, floored, ramp, weigh

EXPERTS = ("consensus", "links", "leading topics", "all topics", "around", "features and topics", "features")
"""What each of a fitted model's `params["weights"]` belongs to."""
_DISTRUSTED_BELOW, _TRUSTED_FROM = 0.2, 0.8
_FULL_DECAY_UP_TO = 8
"""With more classes each has a weaker gradient, and the same weight decay would erase the small ones."""
_FEW_LABELS = 500
"""With more training nodes than this, the experts need less weight decay."""
_TINY = 1e-9


class PlusStages(NamedTuple):
    """What each stage of a fit of `SFRAuto` or `SFRPlus` saw."""

    pretraining: History
    homophily: Float[Array, ""]
    self_training: History | None
    gain: Float[Array, ""]
    """How much lower the experts' Brier score on the validation nodes was. It is 0 without experts."""


class _Evidence(NamedTuple):
    """What the features say. All but the first are for the experts."""

    beliefs: Beliefs
    topics: Topics | None = None
    first: Logits | None = None
    plain: Logits | None = None
    around: Projected | None = None


def _compressed(features: Matrix, scale: float | Float[Array, ""]) -> Matrix:
    """The square root keeps a few large counts from outweighing the rest. At 0 its slope is taken to be 1."""
    return entrywise(lambda x: scale * x * jax.lax.rsqrt(jnp.where(x == 0, 1, jnp.abs(x))), features)


@dataclasses.dataclass(frozen=True)
class SFRAuto(AdamTrained):
    """Our own defence, which keeps SFR-GNN's idea of learning from the features first. See docs/sfr-auto.md.

    An MLP is trained and calibrated on the features and their topics. Its beliefs settle over the graph by
    `consensus`, as far as the graph looks homophilous, and it is then trained on the result at every node. At
    test time its beliefs settle once more. Other experts, which are easier to attack, join in only as far as
    they clearly do better on the validation nodes.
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
    """The same at test time. With both at 0, and without `experts`, no edge is used."""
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
    """The attacker's form. The trust and the experts' share are sigmoids. Logits that no weighing has
    calibrated are doubled, since a loss on averaged probabilities would not single out the doubtful nodes."""
    topics: int = option(96, at_least=1)
    """How many combinations of features are kept that vary smoothly over the graph."""
    topic_weight: float = option(0.75, at_least=0)
    """How much the MLP's topics count beside the features. At 0 it reads the features alone."""
    experts: bool = True
    """Without it the consensus always decides alone, as it does if there are no validation nodes."""
    caution: float = option(0.02, at_least=0)
    """By how much the experts must lower the Brier score on the validation nodes to get any weight."""
    any_edges: bool = True
    """It reads arcs in both directions, and weights by their logarithms. Otherwise it takes them as given."""
    provable: bool = False
    """Decides by one bounded vote from each neighbour, which the rule `bound` certifies. The MLP is then not
    trained on its guesses, and neither the consensus nor the experts are used."""
    vote_strength: float = option(3.5, at_least=0)
    """The most that one such vote counts against the logarithms of a node's own probabilities."""

    def memory(self, sizes: Sizes) -> int:
        topics = min(self.topics, sizes.features) * self._has_topics
        return 60 * sizes.edges + (64 * topics + 80 * sizes.classes) * sizes.nodes * self._has_topics

    @property
    def traits(self) -> Traits:
        if self.provable:
            return Traits(local=True, hops=1, tallies=True)
        learns = self.strength > 0 and (self.self_training_epochs > 0 or self.topic_weight > 0)
        uses_edges = self.final_strength > 0 or self.experts or learns
        return Traits(local=True, uses_edges=uses_edges, hops=HOPS_A_ROUND * self.rounds)

    def seconds(self, sizes: Sizes) -> float:
        return super().seconds(sizes) * (1 + self._has_topics + self.experts)

    def forward_seconds(self, sizes: Sizes) -> float:
        """It is the time of the consensus, so that a search asks no fewer questions for the experts' sake."""
        return 7.5e-4 * (1 if self.provable else self.rounds) * sizes.coras

    def relaxed(self) -> Method:
        return dataclasses.replace(self, is_relaxed=True)

    def provable_form(self) -> Method:
        return dataclasses.replace(self, provable=True)

    def tally(self, params: Params, prepared: Any) -> Tally | None:
        return vote(params, prepared.beliefs, self.vote_strength) if self.provable else None

    def teacher(self) -> "SFRAuto | None":
        if self.provable or not (self.self_training_epochs and self.strength):
            return None
        return dataclasses.replace(self, self_training_epochs=0, final_strength=self.strength, experts=False)

    def with_degrees(self, beside: str = "features") -> Method:
        """Beside ids they would drown what the core passes along the edges. Any experts read them anyway."""
        return self if beside == "ids" else super().with_degrees(beside)

    @property
    def _has_topics(self) -> bool:
        return self.experts or self.topic_weight > 0

    @property
    def _network(self) -> Perceptron:
        return Perceptron(self.hidden, self.dropout, self.learning_rate, self.pretrain_epochs, self.eps_root)

    def _decay(self, num_classes: int) -> float:
        return self.weight_decay * min(_FULL_DECAY_UP_TO / num_classes, 1)

    def _inputs(self, params: Params, features: Matrix) -> tuple[Matrix, Topics | None, Any]:
        """Returns the compressed features, their topics, and what the MLP reads of the two."""
        features = _compressed(features, params["scale"])
        topics = topics_of(params["topics"], features) if self._has_topics else None
        if topics is None or not self.topic_weight:
            return features, topics, features
        beside = self.topic_weight * unit_rows(emphasised(params["topics"], topics))
        return features, topics, Beside(features, beside)

    def _directions(self, params: Params, adjacency: Edges) -> Directions:
        """Reads edges as in training, whose graph the parameters say was weighted or directed."""
        if "typical_weight" in params:
            adjacency = tempered(adjacency, params["typical_weight"])
        return Directions(adjacency.matrix(), "directed" in params)

    def _degrees(self, params: Params, adjacency: Edges) -> Profile:
        profile = degree_profile(adjacency, self.is_relaxed)
        return profile if "directed" in params else profile[:, : PROFILE_WIDTH // 2]

    def prepare(self, params: Params, features: Matrix) -> _Evidence:
        features, topics, inputs = self._inputs(params, features)
        beliefs = jax.nn.softmax(self._network.logits(params, inputs))
        if "experts" not in params:
            return _Evidence(beliefs)
        experts, logits = params["experts"], self._network.logits
        alone = logits(experts["first"], inputs), logits(experts["plain"], features)
        return _Evidence(beliefs, topics, *alone, projected(experts["around"], features))

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        if tally := self.tally(params, prepared):
            return tally.logits(adjacency)
        directions = self._directions(params, adjacency)
        logits = self._settled(params, prepared.beliefs, directions, self.final_strength)
        if "experts" not in params:
            return 2 * logits if self.is_relaxed else logits
        weights = params["weights"]

        def others() -> Logits:
            return jnp.sum(weights[1:, None, None] * self._opinions(params, prepared, adjacency), axis=0)

        return weights[0] * logits + jax.lax.cond(weights[1:].any(), others, lambda: jnp.zeros_like(logits))

    def in_training(self, params: Params, features: Any, adjacency: Edges, key: PRNGKeyArray) -> Logits:
        """Only the MLP of the consensus learns."""
        params = jax.lax.stop_gradient(params) | {name: params[name] for name in ("first", "second")}
        beliefs = jax.nn.softmax(self._network.logits(params, self._inputs(params, features)[2], key))
        return self.forward(params, self.prepare(params, features)._replace(beliefs=beliefs), adjacency, None)

    def _settled(self, params: Params, own: Beliefs, directions: Directions, strength: float) -> Logits:
        beliefs, heard = consensus(own, directions, strength * params["trust"], self.scepticism, self.rounds)
        return jnp.log(beliefs + _TINY) - self.balance * heard * jnp.log(params["shares"] + _TINY)[None]

    def _opinions(self, params: Params, said: Any, adjacency: Edges) -> Float[Array, "6 nodes classes"]:
        """Returns the logits of all `EXPERTS` but the first."""
        experts, directions = params["experts"], self._directions(params, adjacency)
        degrees = self._degrees(params, adjacency)
        links = linked(experts["links"], jax.nn.softmax(said.first), directions)
        networks = surrounded(experts["surroundings"], self._network, said.topics, directions, degrees)
        heard = around(experts["around"], self._network, said.around, directions)
        return floored(jnp.stack([links, *networks, heard, said.first, said.plain]))

    def _trust(self, estimate: Float[Array, ""]) -> Float[Array, ""]:
        """Maps the estimated homophily to a factor from 0 to 1 on both strengths."""
        share = (estimate - _DISTRUSTED_BELOW) / (_TRUSTED_FROM - _DISTRUSTED_BELOW)
        return ramp(share, self.is_relaxed) if self.adapts else jnp.ones_like(share)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, PlusStages]:
        first_key, second_key = jax.random.split(key)
        topics_key, experts_key = jax.random.split(jax.random.fold_in(key, 2))
        network, train, count = self._network, labels.train, labels.num_classes
        decay, adjacency = self._decay(count), graph.adjacency.indexed()
        params = self._reading(topics_key, graph.features, adjacency)
        directions, inputs = self._directions(params, adjacency), self._inputs(params, graph.features)[2]

        first, pretraining = network.fit(first_key, only(inputs, train.nodes), train, count, decay)
        factor = calibration(network.logits(first, inputs), labels.val)
        first |= {"second": jax.tree.map(lambda x: factor * x, first["second"])}

        def with_known(logits: Logits) -> Beliefs:
            known = jax.nn.one_hot(train.classes, count, dtype=logits.dtype)
            return jax.nn.softmax(logits).at[train.nodes].set(known)

        own = with_known(network.logits(first, inputs))
        # All edges vote on the trust. Validation accuracy would let a few flips at those nodes decide it.
        estimate = homophily(own, directions._replace(both=adjacency.directed))
        params |= {"trust": self._trust(estimate), "shares": own.mean(axis=0)}
        if self.provable:
            beliefs = jax.nn.softmax(network.logits(first, inputs))
            if len(labels.val):
                params["vote"] = fit_vote(params, beliefs, self.vote_strength, adjacency, labels.val)
            return params | first, PlusStages(pretraining, estimate, None, jnp.float32(0))
        guesses = with_known(self.sharpness * self._settled(params, own, directions, self.strength))

        second, self_training = dataclasses.replace(network, epochs=self.self_training_epochs).trained(
            second_key,
            first,
            inputs,
            lambda logits: optax.softmax_cross_entropy(logits, guesses).mean(),
            decay,
            "self-training",
        )
        params |= second | {"shares": jax.nn.softmax(network.logits(second, inputs)).mean(axis=0)}
        gain = jnp.float32(0)
        if self.experts and len(labels.val):
            params["experts"] = self._experts(
                experts_key, params, first, Graph(graph.features, adjacency), labels
            )
            said = self.prepare(params, graph.features)
            settled = self._settled(params, said.beliefs, directions, self.final_strength)
            opinions = jnp.concat([settled[None], self._opinions(params, said, adjacency)])
            chosen = opinions[:, labels.val.nodes]
            params["weights"], gain = weigh(chosen, labels.val, self.caution, self.is_relaxed)
        return params, PlusStages(pretraining, estimate, self_training, gain)

    def _reading(self, key: PRNGKeyArray, features: Matrix, adjacency: Edges) -> Params:
        """Returns the parameters by which features and edges are read. No label enters them."""
        params = {"scale": jax.lax.rsqrt(row_sums(entrywise(jnp.abs, features)).mean() + _TINY)}
        if self.any_edges and adjacency.weighted:
            params["typical_weight"] = typical_weight(adjacency)
        if self.any_edges and adjacency.directed:
            params["directed"] = jnp.float32(1)
        if not self._has_topics:
            return params
        directions = self._directions(params, adjacency)._replace(both=adjacency.directed)
        compressed = _compressed(features, params["scale"])
        return params | {
            "topics": fit_topics(key, compressed, directions if self.strength else None, self.topics)
        }

    def _experts(
        self, key: PRNGKeyArray, params: Params, first: Params, graph: Graph, labels: Labels
    ) -> Params:
        """Trains all `EXPERTS` but the first. `first` is the MLP from before self-training."""
        plain_key, wide_key, around_key = jax.random.split(key, 3)
        network, train, count = self._network, labels.train, labels.num_classes
        features, topics, inputs = self._inputs(params, graph.features)
        assert topics is not None
        directions, degrees = (
            self._directions(params, graph.adjacency),
            self._degrees(params, graph.adjacency),
        )
        decay = self._decay(count) * min(_FEW_LABELS / len(train), 1)
        own = jax.nn.softmax(network.logits(first, inputs))
        wide, emphasis = dataclasses.replace(network, hidden=2 * self.hidden), params["topics"]["emphasis"]
        narrow = dataclasses.replace(network, hidden=-(-self.hidden // 2))
        return {
            "first": first,
            "around": fit_around(around_key, narrow, decay / 2, features, directions, train, count),
            "plain": network.fit(plain_key, only(features, train.nodes), train, count, decay / 4)[0],
            "links": fit_links(own, directions, train, HOPS_A_ROUND * self.rounds),
            "surroundings": fit_surroundings(
                wide_key, wide, decay, topics, emphasis, directions, degrees, train, count
            ),
        }
