"""Runs the victim on many edited copies of a collection's graphs at once."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from attacks.anneal.graph_moves import Codes, ranks
from attacks.anneal.oracle import LARGEST
from robustgraph.graphs.copies import Room, runs
from robustgraph.graphs.graph import Graph, padded_size
from robustgraph.metrics.metric import Metric
from robustgraph.threats.goals import Goal
from robustgraph.threats.victim import Victim

CANDIDATES_A_NODE = 3
"""A gradient is taken for so many absent pairs."""


class Sets(NamedTuple):
    """Sets of flips, each within one graph. Their codes follow each other."""

    graphs: np.ndarray
    sizes: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, space: Codes, codes: np.ndarray, graphs: np.ndarray) -> "Sets":
        """Returns the set that `codes`, which are grouped, hold for each of `graphs`."""
        return cls(np.arange(space.count), space.sizes(codes), codes).at(graphs)

    @classmethod
    def joined(cls, *parts: "Sets") -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def places(self, chosen: np.ndarray) -> np.ndarray:
        return runs((np.cumsum(self.sizes) - self.sizes)[chosen], self.sizes[chosen])

    def at(self, chosen: np.ndarray) -> "Sets":
        return Sets(self.graphs[chosen], self.sizes[chosen], self.codes[self.places(chosen)])

    def plus(self, owners: np.ndarray, codes: np.ndarray) -> "Sets":
        """Appends each of `codes` to the set that owns it."""
        order = np.argsort(np.append(self.owners, owners), kind="stable")
        sizes = self.sizes + np.bincount(owners, minlength=len(self.sizes))
        return Sets(self.graphs, sizes, np.append(self.codes, codes)[order])

    def only(self, kept: np.ndarray) -> "Sets":
        """Keeps the flips that a mask marks."""
        return Sets(self.graphs, np.bincount(self.owners[kept], minlength=len(self.sizes)), self.codes[kept])


class Judge(NamedTuple):
    """Turns scores into margins, which the attacker wants below 0."""

    metric: Metric
    goal: Goal

    def margins(self, scores: Any, classes: Any) -> Array:
        scores = jnp.clip(scores.astype(jnp.float32), -LARGEST, LARGEST)
        return self.metric.margins(*self.goal.restated(scores, classes))


class GraphOracle:
    """Packs sets of flips into passes of about `nodes` nodes, each set on a copy of its graph.

    A victim that does not score graphs apart gets the whole collection in every pass, with one set in each
    graph. A random one gets each graph in the same place in every pass, so that its sets meet the same noise.

    Attributes:
      queries: how often the victim has been run, which `limit` bounds.
      work: the nodes that it was run on.
    """

    def __init__(
        self,
        key: PRNGKeyArray,
        victim: Victim,
        space: Codes,
        judge: Judge,
        classes: np.ndarray,
        most_flips: np.ndarray,
        nodes: int,
        limit: float,
    ) -> None:
        self.key, self.victim, self.space, self.judge, self.classes = key, victim, space, judge, classes
        self.most_flips, self.limit, self.queries, self.work = most_flips, limit, 0, 0
        copier, able = space.copier, victim.abilities
        self.on_host, self.apart = able.on_host, able.graphs_apart
        self.in_place = able.random or not self.apart
        total, edges = int(copier.nodes.sum()), copier.edges + most_flips
        if self.apart:
            nodes = padded_size(max(min(nodes, total) if self.in_place else nodes, int(copier.nodes.max())))
            graphs = padded_size(2 * nodes * space.count // total)
            usual = (copier.edges + np.minimum(most_flips, copier.edges // 4 + 1)).sum()
            edges = edges.sum() if self.in_place else usual
            edges = max(int(edges * nodes // total), int((copier.edges + most_flips).max()))
            self.room = Room(nodes, padded_size(edges), graphs)
        else:
            self.room = Room(total, padded_size(int(edges.sum())), space.count)

    @property
    def exhausted(self) -> bool:
        return self.queries >= self.limit

    def __call__(self, sets: Sets, noise: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns each set's scores and margin. If the limit leaves one unanswered, that is infinite."""
        margins, scores = np.full(len(sets.graphs), np.inf, np.float32), None
        for chosen, rows, graph, classes, _, key in self._passes(sets, np.ones(len(sets.codes), bool), noise):
            if self.on_host:
                answer = np.asarray(self.victim.scores(graph, key), np.float32)
                found = _margins(self.judge, answer, classes)
            else:
                answer, found = _scores(self.judge, self.victim, graph, key, classes)
            scores = np.zeros((len(margins), answer.shape[1]), np.float32) if scores is None else scores
            scores[chosen], margins[chosen] = np.asarray(answer)[rows], np.asarray(found)[rows]
        return np.zeros((len(margins), 0)) if scores is None else scores, np.where(
            np.isnan(margins), np.inf, margins
        )

    def slopes(self, sets: Sets, made: np.ndarray, noise: int) -> np.ndarray:
        """Returns what each flip takes off its set's margin to first order, where only some are `made`."""
        gains, copier = np.zeros(len(made), np.float32), self.space.copier
        for chosen, _, graph, classes, slots, key in self._passes(sets, made, noise, CANDIDATES_A_NODE):
            found = (_slopes if self.on_host else _traced_slopes)(
                self.judge, self.victim, graph, key, classes
            )
            edge = self.space.edge(sets.codes[places := sets.places(chosen)])
            change = np.append(-copier.weights, self.space.start.inserted_weight)[edge]
            gains[places] = np.asarray(found)[slots] * change
        return gains

    def _passes(self, sets: Sets, made: np.ndarray, noise: int, spare: int = 0) -> Iterator[tuple[Any, ...]]:
        """Yields each pass's sets, their rows in it, its graph, the rows' classes, the slots and a key."""
        space, room = self.space, self.room._replace(edges=self.room.edges + spare * self.room.nodes)
        key, nodes = _fold_in(self.key, noise), space.copier.nodes
        inserted = np.bincount(sets.owners[space.edge(sets.codes) < 0], minlength=len(sets.graphs))
        for chosen, rows, graphs in self._layouts(sets, inserted, room, spare):
            if self.exhausted:
                return
            if self.on_host and self.apart:  # what JAX does with the answer is compiled for each length
                graphs = np.pad(
                    graphs, (0, padded_size(len(graphs)) - len(graphs)), constant_values=nodes.argmin()
                )
            places = sets.places(chosen)
            toggles = space.toggles(np.repeat(rows, sets.sizes[chosen]), sets.codes[places], made[places])
            graph, slots = space.copier.copies(graphs, toggles, None if self.on_host else room)
            self.queries, self.work = self.queries + 1, self.work + graph.num_nodes * (1 + 2 * spare)
            classes = np.full(graph.num_items, -1, np.int32)
            classes[rows] = self.classes[sets.graphs[chosen]]
            yield chosen, rows, graph, classes, slots, key

    def _layouts(self, sets: Sets, inserted: np.ndarray, room: Room, spare: int) -> Iterator[tuple[Any, ...]]:
        """Yields the sets of each pass, their rows in it, and the graph in each row."""
        copier = self.space.copier
        if not self.in_place:
            for chosen in _filling(room, copier.nodes[sets.graphs], copier.edges[sets.graphs] + inserted):
                yield chosen, np.arange(len(chosen)), sets.graphs[chosen]
            return
        order = np.argsort(sets.graphs, kind="stable")
        turns = np.empty_like(order)
        turns[order] = ranks(sets.graphs[order])
        shown = np.unique(sets.graphs) if self.apart else np.arange(self.space.count)
        edges = (copier.edges + self.most_flips + spare * copier.nodes)[shown]
        for part in _filling(room, copier.nodes[shown], edges):
            inside = np.isin(sets.graphs, graphs := shown[part])
            for turn in range(turns[inside].max() + 1):
                chosen = np.flatnonzero(inside & (turns == turn))
                yield chosen, graphs.searchsorted(sets.graphs[chosen]), graphs


def _filling(room: Room, nodes: np.ndarray, edges: np.ndarray) -> Iterator[np.ndarray]:
    """Cuts a list of graphs into runs that each fit."""
    totals, start = [np.cumsum(np.append(0, sizes)) for sizes in (nodes, edges, np.ones_like(nodes))], 0
    while start < len(nodes):
        end = min(
            own.searchsorted(own[start] + most, "right") for own, most in zip(totals, room, strict=True)
        )
        assert end - 1 > start, "The room holds any one graph."
        yield np.arange(start, start := end - 1)


_fold_in = jax.jit(jax.random.fold_in)
_margins = jax.jit(Judge.margins, static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _scores(
    judge: Judge, victim: Victim, graph: Graph, key: PRNGKeyArray, classes: Array
) -> tuple[Array, Array]:
    scores = victim.scores(graph, key)
    return scores, judge.margins(scores, classes)


@functools.partial(jax.jit, static_argnums=0)
def _loss(judge: Judge, classes: Array, scores: Array) -> Array:
    return -jnp.where(classes < 0, 0, judge.margins(scores, classes)).sum()


def _slopes(judge: Judge, victim: Victim, graph: Graph, key: PRNGKeyArray, classes: Array) -> Array:
    return victim.gradient(graph, key, functools.partial(_loss, judge, classes))[1]


_traced_slopes = jax.jit(_slopes, static_argnums=0)
