"""The injection attacks of the Graph Robustness Benchmark, as baselines: edges first, and then features.

GRB's features are real numbers. Where ours are binary, sparse or one-hot, the victim sees the rounded rows,
and the slopes there move the unrounded ones. Under `injected_range="global"` nothing is rounded.
"""

import abc
import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from attacks import guidance, new_rows
from attacks.guidance import Guide
from attacks.new_rows import Ends, Grown, Presence, Rows
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.graphs.sparse import transposed_product
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import unit_rows
from robustgraph.models.method import compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Info, Knowledge
from robustgraph.threats.candidates import host_generator
from robustgraph.threats.node_attack import InjectionAttack, Newcomers
from robustgraph.threats.objectives import LOSSES

_FORGETTING = 0.05


@dataclasses.dataclass(frozen=True)
class FeaturesLast(InjectionAttack):
    """Links a batch of new nodes by a rule, and then fits their rows by gradient."""

    victim_loss = "cross-entropy"

    steps: int = option(500, at_least=1)
    """Gradient steps for each batch."""
    disguise: float = option(0.0, at_least=0)
    """HAO's λ (Chen et al., ICLR 2022): the weight of each new row's cosine with its neighbours' sum."""
    surrogate: bool = False
    """GRB's attacker, who never sees the victim: it trains a GCN, whose predictions are its labels."""

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return self.steps * (0.005 * sizes.coras + 1e-7 * budget * sizes.features)

    def batches(self, count: int) -> list[np.ndarray]:
        return [np.arange(count)]

    @abc.abstractmethod
    def link(self, rng: np.random.Generator, size: int, allowed: Newcomers, targets: "Targets") -> np.ndarray:
        """Returns `allowed.degree` distinct real nodes for each of `size` new ones. -1 is no link."""

    @abc.abstractmethod
    def start(self, key: PRNGKeyArray, grown: Grown, shape: tuple[int, int]) -> Rows:
        """Returns the first values of what is optimised."""

    @abc.abstractmethod
    def values(self, grown: Grown, latent: Rows) -> Rows:
        """Turns what is optimised into rows within the range."""

    @abc.abstractmethod
    def gain(self, guide: Guide, scores: Array) -> Array:
        """Returns what is maximised."""

    @abc.abstractmethod
    def optimizer(self, grown: Grown) -> optax.GradientTransformation:
        """Returns the rule that ascends."""

    def inject(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, allowed: Newcomers
    ) -> tuple[np.ndarray, np.ndarray, Info]:
        if self.surrogate:
            knowledge = _with_surrogate(key, graph, knowledge)
        guide, notes = guidance.guide_for(key, graph, knowledge)
        rng, grown, aim = host_generator(key), Grown.create(graph, allowed), guide.objective
        ends = np.full((allowed.num_nodes, allowed.degree), -1)
        rows = jnp.zeros((allowed.num_nodes, graph.num_features))
        nodes, classes = np.asarray(aim.targets.nodes), np.asarray(aim.targets.classes)
        degrees = pair_sets.degrees(graph.adjacency.present_pairs(), graph.num_nodes)

        def slots() -> tuple[Ends, Presence]:
            return new_rows.on_device(np.maximum(ends, 0), ends >= 0)

        for number, batch in enumerate(self.batches(allowed.num_nodes)):
            scores = guidance.scores(aim, key, new_rows.placed(grown, rows, *slots()))[nodes]
            linked = np.bincount(ends[ends >= 0], minlength=graph.num_nodes)
            chances = np.asarray(jax.nn.softmax(scores))[np.arange(len(nodes)), classes]
            targets = Targets(nodes, classes, chances, (degrees + linked)[nodes])
            ends[batch] = self.link(rng, len(batch), allowed._replace(room=allowed.room - linked), targets)
            own = np.isin(np.arange(allowed.num_nodes), batch)[:, None]
            rows = self._fit(jax.random.fold_in(key, number), guide, grown, rows, own, *slots())
        return np.asarray(rows), new_rows.links(ends, ends >= 0), {"notes": notes}

    @compiled
    def _fit(
        self,
        key: PRNGKeyArray,
        guide: Guide,
        grown: Grown,
        rows: Rows,
        own: Any,
        ends: Ends,
        presence: Presence,
    ) -> Rows:
        """Returns `rows` with the best values found for the `own` ones."""
        optimizer, linked = self.optimizer(grown), grown.with_nodes(rows, ends, presence)
        edges = linked.adjacency.indexed()
        around = _neighbours_sums(linked, len(rows)) if self.disguise else None

        def gain(rows: Rows, key: PRNGKeyArray) -> Array:
            graph = grown.with_nodes(rows, ends, presence).replace(adjacency=edges)
            harm = self.gain(guide, guide.scores(key, graph))
            if around is None:
                return harm
            return harm + self.disguise * jnp.sum(own * unit_rows(rows) * unit_rows(around)) / own.sum()

        def step(state: tuple[Any, ...], key: PRNGKeyArray) -> tuple[tuple[Any, ...], None]:
            latent, moments, pull, best, most = state
            values, back = jax.vjp(lambda latent: self.values(grown, latent), latent)
            tried = jnp.where(own, grown.valid(values, pull), rows)
            value, slopes = jax.value_and_grad(gain)(tried, key)
            slopes = guidance.finite(slopes)
            updates, moments = optimizer.update(back(slopes)[0], moments, latent)
            pull += _FORGETTING * (unit_rows(slopes * 1e6) - pull)
            best = jnp.where(value > most, tried, best)
            return (latent + updates, moments, pull, best, jnp.fmax(most, value)), None

        latent = self.start(key, grown, (len(rows), rows.shape[1]))
        first = jnp.where(own, grown.valid(self.values(grown, latent), latent), rows)
        state = latent, optimizer.init(latent), 1e-6 * latent, first, jnp.float32(-jnp.inf)
        return jax.lax.scan(step, state, jax.random.split(key, self.steps))[0][3]


@dataclasses.dataclass(frozen=True)
class Targets:
    """The targets as they are now: the chance of each one's class, and its degree."""

    nodes: np.ndarray
    classes: np.ndarray
    chances: np.ndarray
    degrees: np.ndarray


@dataclasses.dataclass(frozen=True)
class PGDInjection(FeaturesLast):
    """Random links to targets, and sign steps on the cross-entropy (Zheng et al., NeurIPS 2021)."""

    step_size: float = option(0.01, above=0)

    def link(self, rng: np.random.Generator, size: int, allowed: Newcomers, targets: Targets) -> np.ndarray:
        ends, room = np.full((size, allowed.degree), -1), allowed.room.copy()
        for own in ends:
            chosen = rng.permutation(targets.nodes[room[targets.nodes] > 0])[: allowed.degree]
            own[: len(chosen)] = chosen
            room[chosen] -= 1
        return ends

    def start(self, key: PRNGKeyArray, grown: Grown, shape: tuple[int, int]) -> Rows:
        return jnp.clip(jax.random.normal(key, shape) * grown.high / 10, grown.low, grown.high)

    def values(self, grown: Grown, latent: Rows) -> Rows:
        return latent

    def gain(self, guide: Guide, scores: Array) -> Array:
        return guide.objective.of_scores(scores)

    def optimizer(self, grown: Grown) -> optax.GradientTransformation:
        def step(slopes: Any, now: Any) -> Array:
            return jnp.clip(now + self.step_size * jnp.sign(slopes), grown.low, grown.high) - now

        return optax.stateless(step)


@dataclasses.dataclass(frozen=True)
class TDGIA(FeaturesLast):
    """Links to the targets of low degree that still hold, in batches (Zou et al., KDD 2021).

    The authors' rows are max·sin z, which presumes a range around 0. Ours are centred on each column's range.
    """

    steps: int = option(200, at_least=1)
    batch_share: float = option(0.2, above=0, at_most=1)
    learning_rate: float = option(1.0, above=0)
    enough: float = option(4.0, above=0)
    """A target whose cross-entropy has reached this draws no more effort."""

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return len(self.batches(max(budget, 1))) * super().seconds(sizes, budget)

    def batches(self, count: int) -> list[np.ndarray]:
        size = math.ceil(round(self.batch_share * count, 9))
        return np.split(np.arange(count), range(size, count, size))

    def link(self, rng: np.random.Generator, size: int, allowed: Newcomers, targets: Targets) -> np.ndarray:
        degrees = targets.degrees + 1
        weakness = (targets.chances + 2) * (0.9 / degrees + 0.1 / np.sqrt(allowed.degree * degrees))
        order = np.argsort(-weakness, kind="stable")
        chosen = order[allowed.room[targets.nodes[order]] > 0][: size * allowed.degree]
        # Dealing in the order of the classes gives every new node about the same mix of them.
        dealt = targets.nodes[chosen[np.argsort(targets.classes[chosen], kind="stable")]]
        return np.pad(dealt, (0, size * allowed.degree - len(dealt)), constant_values=-1).reshape(-1, size).T

    def start(self, key: PRNGKeyArray, grown: Grown, shape: tuple[int, int]) -> Rows:
        return jax.random.normal(key, shape)

    def values(self, grown: Grown, latent: Rows) -> Rows:
        return (grown.high + grown.low + (grown.high - grown.low) * jnp.sin(latent)) / 2

    def gain(self, guide: Guide, scores: Array) -> Array:
        aim = guide.objective
        losses = LOSSES["cross-entropy"](*aim.goal.restated(scores[aim.targets.nodes], aim.targets.classes))
        return -jnp.mean(jax.nn.relu(self.enough - losses) ** 2)

    def optimizer(self, grown: Grown) -> optax.GradientTransformation:
        return optax.chain(optax.scale_by_adam(), optax.scale(self.learning_rate))


def _neighbours_sums(graph: Graph, count: int) -> Float[Array, "new features"]:
    """Returns Σ_j x_j / √(d_u d_j) over the real neighbours j of each new node u."""
    edges = graph.adjacency.undirected()
    inverse = jax.lax.rsqrt(jnp.maximum(edges.degrees(), 1e-12))[:, None]
    chosen = jnp.eye(graph.num_nodes, count, count - graph.num_nodes)
    return transposed_product(graph.features, inverse * (edges.matrix() @ (inverse * chosen))).T


def _with_surrogate(key: PRNGKeyArray, graph: Graph, knowledge: Knowledge) -> Knowledge:
    assert knowledge.objective is not None
    own = guidance.with_gcn(knowledge.objective, key, graph, knowledge.labels, GCN())
    guessed = guidance.scores(own, key, graph).argmax(axis=1)[np.asarray(own.targets.nodes)]
    targets = own.targets.replace(classes=jnp.asarray(guessed, jnp.int32))
    return knowledge._replace(targets=targets, objective=own.replace(targets=targets))
