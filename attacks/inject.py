"""Node injection that chooses the new nodes' edges and features together."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from attacks import guidance, new_rows
from attacks.guidance import Guide
from attacks.new_rows import Ends, Grown, Presence, Rows
from robustgraph import progress
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.graphs.similarity import cosines
from robustgraph.graphs.sparse import as_indices, dense_rows, entrywise, row_sums, scaled
from robustgraph.models.layers import unit_rows
from robustgraph.models.method import compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Info, Knowledge
from robustgraph.threats.candidates import host_generator
from robustgraph.threats.node_attack import InjectionAttack, Newcomers
from robustgraph.threats.projection import project

_SLOTS_AN_EDGE, _LEAST_SLOTS = 6, 32
_SEARCHING, _SETTLED = 0.45, 0.8
"""Shares of the rounds: links start to be fixed after the first, and all are fixed after the second."""
_HOT, _COLD = 1.5, 0.35
_FAINT = 0.02
_STEEPEST = 3
_SAMPLED_EDGES = 512


class State(NamedTuple):
    values: Rows
    pull: Rows
    """A running mean of the slopes in the rows."""
    presence: Presence


class Round(NamedTuple):
    """What stays the same through the steps of one round."""

    ends: Ends
    fixed: Presence
    """1 for a link that is settled."""
    free: Presence
    """1 for a slot whose presence may still change."""
    room: Float[Array, "nodes"]
    degree: Any
    temperature: Any
    step_size: Any
    usual_cosine: Any


@dataclasses.dataclass(frozen=True)
class Inject(InjectionAttack):
    """Gradient ascent on the new rows and on relaxed links at once, after which links are fixed in turns.

    Each new node starts as a copy of a real one, and holds a block of candidate links that is drawn anew
    where it is idle. The victim only ever sees valid rows, so a filter on features acts as it does in use.
    """

    rounds: int = option(24, at_least=3)
    steps: int = option(10, at_least=1)
    """Gradient steps in each round."""
    disguise: float = option(0.0, at_least=0)
    """How strongly a new node is made to look like its neighbours, against 1 for harm. It is the λ of HAO
    (Chen et al., ICLR 2022), but judges each link, as pruning does, and stops at the median cosine of
    the real edges."""

    def memory(self, sizes: Sizes) -> int:
        return super().memory(sizes) + 2000 * sizes.nodes + 40_000 * sizes.features

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return self.rounds * self.steps * (0.01 * sizes.coras + 1e-7 * budget * sizes.features)

    def inject(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, allowed: Newcomers
    ) -> tuple[np.ndarray, np.ndarray, Info]:
        objective, rng, grown = knowledge.objective, host_generator(key), Grown.create(graph, allowed)
        assert objective is not None
        guide, notes = guidance.guide_for(key, graph, knowledge, self.rounds * (self.steps + 1))
        judge, scores = Guide.on(key, graph, objective), guidance.scores(objective, key, graph)
        candidates = _Candidates(graph, knowledge, allowed, guidance.margins(objective, scores))
        seeds, places = np.unique(_seeds(rng, scores, allowed.num_nodes), return_inverse=True)
        rows = np.asarray(dense_rows(graph.features, as_indices(seeds)))[places]
        ends = candidates.drawn(rng, self._likeness(grown, rows))
        presence, fixed = np.full(ends.shape, allowed.degree / ends.shape[1], np.float32), ends < 0
        state = State(jnp.asarray(rows), jnp.asarray(1e-3 * rows), jnp.asarray(presence))
        usual = np.float32(_usual_cosine(rng, graph) if self.disguise else 0)
        best = judge.harm(key, graph, _COLD), rows, new_rows.links(ends, fixed)

        rounds = guidance.affordable(knowledge.victim, self.rounds, 3)
        for number in progress.track(range(rounds), "injection rounds"):
            done = number / (rounds - 1)
            settled = np.clip((done - _SEARCHING) / (_SETTLED - _SEARCHING), 0, 1)
            if settled:
                quota = allowed._replace(degree=math.ceil(settled * allowed.degree))
                fixed = new_rows.fitting(ends, np.where(fixed, 2, presence - _FAINT), quota)
            if number and settled < 0.5:
                ends, presence = candidates.renewed(rng, self._likeness(grown, rows), ends, presence, fixed)
            free = ~fixed & (settled < 1)
            room = allowed.room - np.bincount(ends[fixed], minlength=len(allowed.room))
            numbers = fixed, free, room, allowed.degree, _HOT * (_COLD / _HOT) ** done, 0.3 * 0.1**done, usual
            plan = Round(as_indices(ends), *jax.device_put([np.asarray(one, np.float32) for one in numbers]))
            state = state._replace(presence=jnp.asarray(np.where(free, presence, fixed), jnp.float32))
            state = self._round(jax.random.fold_in(key, number), guide, grown, plan, state)
            found = new_rows.valid(grown, state.values, state.pull)
            rows, presence = np.asarray(found), np.asarray(state.presence)
            kept = new_rows.fitting(ends, np.where(fixed, 2, presence - _FAINT), allowed)
            attacked = new_rows.placed(grown, found, *new_rows.on_device(ends, kept))
            if (harm := judge.harm(key, attacked, _COLD)) > best[0]:
                best = harm, rows, new_rows.links(ends, kept)
        return best[1], best[2], {"notes": notes}

    def _likeness(self, grown: Grown, rows: np.ndarray) -> np.ndarray | float:
        """Favours candidates that resemble a disguised node."""
        return np.maximum(np.asarray(_cosines(grown, rows)), 0.01) if self.disguise else 1.0

    def _round(self, key: PRNGKeyArray, guide: Guide, grown: Grown, plan: Round, state: State) -> State:
        if not guide.victim.abilities.on_host:
            return self._scanned(key, guide, grown, plan, state)
        for own in jax.random.split(key, self.steps):
            state = self._step(own, guide, grown, plan, state)
        return state

    @compiled
    def _scanned(self, key: PRNGKeyArray, guide: Guide, grown: Grown, plan: Round, state: State) -> State:
        def step(state: State, key: PRNGKeyArray) -> tuple[State, None]:
            return self._step(key, guide, grown, plan, state), None

        return jax.lax.scan(step, state, jax.random.split(key, self.steps))[0]

    def _step(self, key: PRNGKeyArray, guide: Guide, grown: Grown, plan: Round, state: State) -> State:
        def build(rows: Rows, presence: Presence) -> Graph:
            return new_rows.placed(grown, rows, plan.ends, presence)

        rows = new_rows.valid(grown, state.values, state.pull)
        return self._moved(
            grown, plan, state, rows, guide.slopes(key, build, (rows, state.presence), plan.temperature)
        )

    @compiled
    def _moved(
        self, grown: Grown, plan: Round, state: State, rows: Rows, slopes: tuple[Rows, Presence]
    ) -> State:
        def likeness(rows: Rows, presence: Presence) -> Array:
            own = jnp.take_along_axis(_cosines(grown, rows), plan.ends, axis=1)
            return jnp.sum(presence * jnp.minimum(own - plan.usual_cosine, 0))

        in_rows, in_links = _evened(slopes[0]), _evened(_tamed(slopes[1], state.presence, plan.free))
        if self.disguise:
            alike = jax.grad(likeness, (0, 1))(rows, state.presence)
            in_rows += self.disguise * _evened(guidance.finite(alike[0]))
            in_links += self.disguise * alike[1] / jnp.maximum(plan.usual_cosine, 0.1)
        pull, span = state.pull + plan.step_size * (in_rows - state.pull), grown.high - grown.low
        values = jnp.clip(state.values + plan.step_size * span * jnp.sign(pull), grown.low, grown.high)
        wish = jnp.where(plan.free > 0, state.presence + 0.4 * plan.step_size * in_links, 0)
        loose = jax.vmap(project)(wish, plan.degree - plan.fixed.sum(axis=1))
        load = jax.ops.segment_sum(loose.ravel(), plan.ends.ravel(), len(plan.room))
        loose *= jnp.where(load > plan.room, plan.room / load, 1)[plan.ends]
        return State(values, pull, plan.fixed + loose)


class _Candidates:
    """Draws the real nodes to link to: targets with little to hold them, and their neighbours."""

    def __init__(self, graph: Graph, knowledge: Knowledge, allowed: Newcomers, margins: np.ndarray) -> None:
        pairs, count = graph.adjacency.present_pairs(), graph.num_nodes
        spread = 1 / (1 + pair_sets.degrees(pairs, count))
        own = np.zeros(count)
        hold = 1 + np.abs(margins) / max(np.median(np.abs(margins)), 1e-6)
        own[np.asarray(knowledge.targets.nodes)] = np.where(margins >= 0, 1, 0.05) / hold
        own *= spread
        near = np.bincount(pairs.ravel(), own[pairs[:, ::-1]].ravel(), count) * spread
        self._open = np.flatnonzero(allowed.room)
        self._appeal = (own + 0.2 * near + 1e-3 * own.sum() / count)[self._open]
        self._shape = (
            allowed.num_nodes,
            min(max(_SLOTS_AN_EDGE * allowed.degree, _LEAST_SLOTS), len(self._open)),
        )
        self._count, self._degree = count, allowed.degree

    def drawn(self, rng: np.random.Generator, likeness: Any, kept: Any = None) -> np.ndarray:
        """Returns distinct candidates for each new node, among them the real nodes that are `kept`."""
        likeness = np.broadcast_to(likeness, (self._shape[0], self._count))[:, self._open]
        waits = rng.exponential(size=likeness.shape) / (self._appeal * likeness**2)
        if kept is not None:
            waits[kept[:, self._open]] = -1
        return self._open[np.argpartition(waits, self._shape[1] - 1, axis=1)[:, : self._shape[1]]]

    def renewed(
        self,
        rng: np.random.Generator,
        likeness: Any,
        ends: np.ndarray,
        presence: np.ndarray,
        fixed: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws the idle slots anew. The others keep their places."""
        rank = np.argsort(np.argsort(-presence, axis=1), axis=1)
        busy = fixed | ((presence > 0) & (rank < self._shape[1] // 2))
        nodes, kept = np.arange(len(ends))[:, None], np.zeros((len(ends), self._count), bool)
        kept[nodes, ends] = busy
        drawn, renewed = self.drawn(rng, likeness, kept), ends.copy()
        renewed[~busy] = drawn[~kept[nodes, drawn]]
        return renewed, presence * busy


def _seeds(rng: np.random.Generator, scores: np.ndarray, count: int) -> np.ndarray:
    """Returns real nodes to start from, taking the predicted classes in turn."""
    predicted = scores.argmax(axis=1)
    classes = np.resize(rng.permutation(np.unique(predicted)), count)
    return np.array([rng.choice(np.flatnonzero(predicted == own)) for own in classes])


def _tamed(slopes: Presence, presence: Presence, free: Presence) -> Presence:
    """Caps the slopes of the slots that cannot follow them, which would otherwise stall all the others.

    An absent, heavy arc into a node that has no other can be hundreds of times as steep as the rest.
    """
    moves = (free > 0) & jnp.where(slopes > 0, presence < 1, presence > 0)
    cap = _STEEPEST * jnp.max(jnp.abs(slopes) * moves, axis=1, keepdims=True)
    return jnp.clip(slopes, -cap, cap)


def _evened(slopes: Array) -> Array:
    """Gives each new node's slopes a root mean square of 1."""
    slopes /= jnp.maximum(jnp.abs(slopes).max(axis=1, keepdims=True), 1e-30)
    return unit_rows(slopes) * math.sqrt(slopes.shape[1])


@jax.jit
def _cosines(grown: Grown, rows: Rows) -> Float[Array, "new nodes"]:
    real = grown.graph.features
    inverse = jax.lax.rsqrt(row_sums(entrywise(jnp.square, real)) + 1e-16)
    return (scaled(real, inverse, jnp.ones(real.shape[1])) @ unit_rows(rows).T).T


def _usual_cosine(rng: np.random.Generator, graph: Graph) -> float:
    if not len(pairs := rng.permutation(graph.adjacency.present_pairs())[:_SAMPLED_EDGES]):
        return 1.0
    nodes, places = np.unique(pairs, return_inverse=True)
    unit = unit_rows(dense_rows(graph.features, as_indices(nodes)))
    return float(np.median(cosines(unit, as_indices(places.reshape(-1, 2)))))
