"""The search in a collection. Its graphs are independent, so each has its own chain, and they share passes.

A round takes some flips out of each graph's set, and tries ways to refill it, each on a copy of the graph.
"""

import itertools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import PRNGKeyArray

from attacks.anneal import every_set
from attacks.anneal.aim import Tally, usual_margin
from attacks.anneal.effort import Stint
from attacks.anneal.graph_moves import Codes, Shortlist, firsts, proposals, ranks
from attacks.anneal.graph_oracle import CANDIDATES_A_NODE, GraphOracle, Judge, Sets
from attacks.anneal.inquiry import check_numbers
from robustgraph import progress
from robustgraph.graphs.copies import Copier
from robustgraph.graphs.graph import Graph
from robustgraph.metrics.decisions import Accuracy
from robustgraph.threats.candidates import host_generator
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import Objective
from robustgraph.threats.rules import Rules

_NARROWEST, _WIDEST = 4, 64
"""The single flips that a round tries in a graph. It is wider the fewer graphs are left."""
_DRAWS = 4
"""Moves are drawn so many times over, since some are barred."""
_LADDERS = (0.0, 0.7, 1.5)
"""A ladder adds many flips of the shortlist at once. Each sorts it by its gains with this much noise."""
_TEMPERATURE = 0.3
_GRADIENT_EVERY = 2
_CLEARLY, _CLEARLY_IF_RANDOM = 1e-4, 0.1
"""How far below 0 a turned graph's margin lies, in usual margins, so that no rounding or noise undoes it."""
_PATIENCE = 3
"""A graph's sets are all tried once it has had a third as many tries."""
_LEAST_CHANCE = 0.1


class Outcome(NamedTuple):
    """Attributes:
    margins: each target's, after the flips.
    late_gain: the harm that the last tenth of the search added.
    cut_off: marks the targets that it hardly got to try.
    """

    flips: np.ndarray
    kinds: np.ndarray
    margins: np.ndarray
    queries: int
    late_gain: float
    cut_off: np.ndarray


class Chains:
    """One chain for each graph. Arrays are over all graphs, and lists of codes are grouped by graph.

    Attributes:
      room: the flips that a graph's set may hold for now. It is 0 once the graph is finished.
      flips, margins: the present sets, and the margins after them.
      best, best_margins, best_scores: the answer so far.
    """

    def __init__(
        self,
        key: PRNGKeyArray,
        graph: Graph,
        objective: Objective,
        start: Ledger,
        stint: Stint,
        fewest: bool,
        scores_only: bool,
    ) -> None:
        assert start.rules.groups is not None
        self.rng, self.stint, self.fewest = host_generator(key), stint, fewest
        kinds = 1 if graph.adjacency.kinds is None else graph.adjacency.kinds.insertable
        self.space = space = Codes(Copier(graph), start, kinds)
        self.targets, self.tally = np.asarray(objective.targets.nodes), Tally.of(objective)
        victim, classes = objective.victim, np.zeros(space.count, np.int32)
        classes[self.targets] = objective.targets.classes
        self.random, self.has_gradient = (
            victim.abilities.random,
            victim.abilities.gradient and not scores_only,
        )
        self.most = start.rules.groups.left.astype(int)
        judge = Judge(Accuracy() if fewest else objective.metric, objective.goal)
        # A victim on the host may be quicker once prepared. One in JAX would then serve only these features.
        victim = victim.prepared(graph) if victim.abilities.on_host else victim
        self.oracle = GraphOracle(key, victim, space, judge, classes, self.most, stint.nodes, stint.queries)

        self.flips = self.best = np.zeros(0, np.int64)
        scores, margins = self.oracle(Sets.of(space, self.flips, self.targets), 0)
        check_numbers(victim, scores)
        self.best_scores = np.zeros((space.count, scores.shape[1]), np.float32)
        self.margins, self.weights, self.scale, self.tries = np.zeros((4, space.count))
        self.best_scores[self.targets], self.margins[self.targets] = scores, margins
        self.clean, self.best_margins = self.margins.copy(), self.margins.copy()
        rows, restated = objective.goal.restated(jnp.asarray(scores), jnp.asarray(classes[self.targets]))
        self.ranked = judge.metric.rivals(rows, restated) is not None
        self.weights[self.targets] = np.asarray(judge.metric.weights(restated, rows.shape[1]))[restated]
        self.goal_line = -usual_margin(scores) * (_CLEARLY_IF_RANDOM if self.random else _CLEARLY)
        self.room = np.minimum(self.most, 1) if fewest else self.most.copy()
        self.room[self._turned(self.margins) | (self.weights == 0)] = 0
        self.shortlist, self.round = Shortlist.empty(), 0

    @property
    def done(self) -> float:
        """The share of the effort that is spent."""
        return max(self.oracle.work / self.stint.work, self.oracle.queries / self.stint.queries)

    def run(self, hint: np.ndarray, kinds: np.ndarray | int) -> Outcome:
        """Searches until the effort is spent or every graph is finished."""
        space, earlier = self.space, None
        inside = np.equal(*space.copier.graph_of[hint].T)
        self._start_from(space.of(hint[:, 0], hint[:, 1], kinds * (kinds < space.kinds))[inside])
        while self.room.any() and self.done < 1:
            progress.report("Anneal", round(100 * self.done), 100)
            earlier = self._harm() if earlier is None and self.done >= 0.9 else earlier
            self._step()
        progress.report("Anneal", 100, 100)
        hardly_tried = (self.room > 0) & ~self._turned(self.best_margins) & (self.tries < 2 * _NARROWEST)
        return Outcome(
            space.pairs(self.best),
            self.best % space.kinds,
            self.best_margins[self.targets],
            self.oracle.queries,
            0.0 if earlier is None else max(self._harm() - earlier, 0.0),
            hardly_tried[self.targets],
        )

    def _harm(self) -> float:
        return float(self.tally.harm(self.best_scores))

    def _start_from(self, codes: np.ndarray) -> None:
        """Starts each graph from its part of `codes`, where that is better than no flips."""
        space = self.space
        codes = space.feasible(codes[self.room[space.graphs(codes)] > 0])
        if len(graphs := np.flatnonzero(sizes := space.sizes(codes))):
            self.room[graphs] = np.maximum(self.room, sizes)[graphs]
            self._try(Sets.of(space, codes, graphs), heat=0.0)
            self._resize(graphs)

    def _step(self) -> None:
        self.round += 1
        self._try_all_where_few()
        if not len(graphs := self._next_graphs()):
            return
        space, oracle = self.space, self.oracle
        width = int(np.clip(oracle.room.nodes // space.copier.nodes[graphs].sum() - 2, _NARROWEST, _WIDEST))
        width = 2 * _NARROWEST if oracle.in_place else width
        present = Sets.of(space, self.flips, graphs)
        kept = Sets.of(space, space.feasible(self._thinned(present).codes), graphs)
        rules = space.after(kept.codes)
        if self.has_gradient and self.round % _GRADIENT_EVERY == 1 % _GRADIENT_EVERY:
            self._take_gradient(kept, rules)

        singles = self._moves(kept, rules, np.full(len(graphs), width))
        owners = graphs.searchsorted(space.graphs(singles))
        shorter = np.flatnonzero(kept.sizes < present.sizes)
        parts = [
            kept.at(shorter),
            kept.at(owners).plus(np.arange(len(singles)), singles),
            *(self._ladder(kept, rules, noise) for noise in _LADDERS),
            self._each_without_one(present, width),
            self._rewirings(kept, rules, width // 2),
        ]
        before, margins = self._try(Sets.joined(*parts), _TEMPERATURE * (1 - self.done))

        base = before[graphs]
        base[shorter] = margins[: len(shorter)]
        lost = present.only(~np.isin(present.codes, kept.codes))
        lost = lost.at(alone := np.flatnonzero(lost.sizes == 1))
        with np.errstate(invalid="ignore"):
            gains = base[owners] - margins[len(shorter) :][: len(singles)]
            gains = np.append(gains, base[alone] - before[lost.graphs])
        self.tries[graphs] += width
        self._resize(graphs)
        self.shortlist = self.shortlist.updated(space, np.append(singles, lost.codes), gains, self.room)

    def _turned(self, margins: np.ndarray) -> np.ndarray:
        """Under a metric that ranks, no margin is low enough."""
        return (margins < self.goal_line) & (not self.ranked)

    def _next_graphs(self) -> np.ndarray:
        """Draws the graphs of a round. Those that count little, or are far from turning, often sit out."""
        graphs = np.flatnonzero(self.room)
        if not len(graphs) or self.fewest or self.oracle.in_place or self.round <= 2:
            return graphs
        chance = np.sqrt(self.weights[graphs])
        if not self.ranked:
            left, gained = self.best_margins[graphs], (self.clean - self.best_margins)[graphs]
            chance *= np.where(gained > 0, gained / np.maximum(gained + 2 * left, 1e-30), 0.5)
        return graphs[self.rng.random(len(graphs)) < np.maximum(chance / chance.max(), _LEAST_CHANCE)]

    def _thinned(self, present: Sets) -> Sets:
        """Takes flips out of the full sets, and of some others: mostly few, and those that gained least."""
        sizes, over = present.sizes, present.sizes - self.room[present.graphs]
        chance = self.rng.random((2, len(sizes)))
        some = ((sizes + 1) ** (chance[0] ** 2)).astype(int)
        out = np.where(over >= 0, over + some, some * (chance[1] < 0.3))
        worth = np.maximum(self.shortlist.gains_of(present.codes), 1e-30)
        order = np.lexsort((np.log(worth) + self.rng.gumbel(size=len(worth)), present.owners))
        kept = np.empty(len(order), bool)
        kept[order] = ranks(present.owners) >= out[present.owners]
        return present.only(kept)

    def _moves(self, kept: Sets, rules: Rules, counts: np.ndarray, only_new: bool = False) -> np.ndarray:
        """Draws up to `counts` distinct flips that could be added to each set."""
        space, draws = self.space, 2 if only_new else _DRAWS
        codes = proposals(self.rng, space, self.shortlist, np.repeat(kept.graphs, draws * counts), only_new)
        codes = self._addable(kept, rules, codes[firsts(codes)])
        codes = codes[space.edge(codes) < 0] if only_new else codes[~np.isin(codes, self.flips)]
        graphs = space.graphs(codes)
        return codes[ranks(graphs) < counts[kept.graphs.searchsorted(graphs)]]

    def _addable(self, kept: Sets, rules: Rules, codes: np.ndarray) -> np.ndarray:
        codes = codes[self.space.allowed(rules, codes)]
        return codes[~np.isin(codes // self.space.kinds, kept.codes // self.space.kinds)]

    def _take_gradient(self, kept: Sets, rules: Rules) -> None:
        """Puts on the shortlist what the victim's gradient says of every deletion and of many insertions."""
        space = self.space
        new = self._moves(kept, rules, CANDIDATES_A_NODE * space.copier.nodes[kept.graphs], only_new=True)
        new = np.append(new, self._addable(kept, rules, space.deletions(kept.graphs)))
        listed = kept.plus(kept.graphs.searchsorted(space.graphs(new)), new)
        gains = self.oracle.slopes(listed, ranks(listed.owners) < kept.sizes[listed.owners], self.round)
        self.shortlist = self.shortlist.updated(space, listed.codes, gains, self.room)

    def _ladder(self, kept: Sets, rules: Rules, noise: float) -> Sets:
        """Refills the sets that have room for several flips. The shortlist comes first, then chance."""
        space = self.space
        kept = kept.at(np.flatnonzero(self.room[kept.graphs] - kept.sizes > 1))
        gaps = np.zeros(space.count, int)
        gaps[kept.graphs] = self.room[kept.graphs] - kept.sizes
        if noise:  # more is not always worse for the victim
            part = (self.rng.random(space.count) < 0.4) & (gaps > 2)
            gaps[part] = self.rng.integers(2, gaps[part])
        codes, gains = self.shortlist
        listed = (gains > 0) & (gaps[space.graphs(codes)] > 0)
        order = np.argsort(-np.log(gains[listed]) - noise * self.rng.gumbel(size=listed.sum()))
        drawn = proposals(self.rng, space, self.shortlist, np.repeat(np.arange(space.count), 2 * gaps))
        codes = space.grouped(np.append(codes[listed][order], drawn))
        codes = codes[~np.isin(codes // space.kinds, kept.codes // space.kinds)]
        codes = codes[space.in_turn(rules, codes)]
        graphs = space.graphs(codes)
        fits = ranks(graphs) < gaps[graphs]
        longer = kept.plus(kept.graphs.searchsorted(graphs[fits]), codes[fits])
        return longer.at(np.flatnonzero(longer.sizes > kept.sizes))

    def _rewirings(self, kept: Sets, rules: Rules, count: int) -> Sets:
        """Moves one end of an edge. The threat may allow these two flips together, and neither alone."""
        space, copier = self.space, self.space.copier
        able = (self.room[kept.graphs] - kept.sizes > 1) & (copier.edges[kept.graphs] > 0)
        owners = np.repeat(np.flatnonzero(able & any(rule.makes_room for rule in rules.each)), 2 * count)
        chance, graphs = self.rng.random((2, len(owners))), kept.graphs[owners]
        old = copier.pairs[copier.first_edge[graphs] + (chance[0] * copier.edges[graphs]).astype(int)]
        others = copier.first_node[graphs] + (chance[1] * copier.nodes[graphs]).astype(int)
        new = np.where(self.rng.integers(2, size=(len(old), 1)) == [0, 1], others[:, None], old)
        codes = np.stack(
            [space.of(*old.T), space.of(new[:, 0], new[:, 1], self.rng.integers(space.kinds, size=len(old)))],
            axis=1,
        )
        fine = (space.edge(codes[:, 1]) < 0) & space.allowed(rules.lasting, codes.ravel()).reshape(-1, 2).all(
            axis=1
        )
        fine &= rules.ends(False)[1][others]
        fine = np.flatnonzero(fine)[ranks(owners[fine]) < count]
        return kept.at(owners[fine]).plus(np.repeat(np.arange(len(fine)), 2), codes[fine].ravel())

    def _each_without_one(self, present: Sets, width: int) -> Sets:
        """Tries which flip a set can do without, once it has turned its graph and must shrink."""
        present = present.at(np.flatnonzero(present.sizes == self.room[present.graphs] + 1))
        order = np.lexsort((self.shortlist.gains_of(present.codes), present.owners))
        dropped = order[ranks(present.owners) < width]
        copies = present.at(present.owners[dropped])
        return copies.only(copies.codes != present.codes[dropped][copies.owners])

    def _try_all_where_few(self) -> None:
        """Finishes the graphs that have so few sets that trying them all costs little more."""
        space, graphs = self.space, np.flatnonzero(self.room)
        options, room = space.how_many()[graphs], self.room[graphs]
        counts = np.sum([scipy.special.comb(options, size) * (size <= room) for size in range(1, 9)], axis=0)
        few = (counts <= _PATIENCE * self.tries[graphs]) & (np.minimum(room, options) <= 8)
        graphs, counts = graphs[few], counts[few]
        if self.random or not len(graphs):
            return
        costs = np.cumsum(counts * space.copier.nodes[graphs])
        costs = np.maximum.accumulate(counts) * self.oracle.room.nodes if self.oracle.in_place else costs
        left = min(self.stint.work, self.stint.queries * self.oracle.room.nodes) * (1 - self.done)
        if not len(graphs := graphs[costs <= left / 2]):
            return
        codes = space.every(graphs)
        alone = codes[self.room[space.graphs(codes)] == 1]
        alone = alone[space.allowed(space.start.rules, alone)]
        parts = [Sets(space.graphs(alone), np.ones(len(alone), int), alone)]
        for graph in graphs[self.room[graphs] > 1]:
            own = Sets.of(space, codes, graph[None]).codes
            sets = list(every_set.sets_of(len(own), range(1, self.room[graph] + 1)))
            places = list(itertools.chain.from_iterable(sets))
            parts.append(Sets(np.full(len(sets), graph), np.array(list(map(len, sets)), int), own[places]))
        self._try(Sets.joined(*parts), heat=0.0)
        growing = self.fewest & ~self._turned(self.best_margins) & (self.room < self.most)
        self.room[graphs] = np.where(growing, self.room + 1, 0)[graphs]

    def _try(self, sets: Sets, heat: float) -> tuple[np.ndarray, np.ndarray]:
        """Moves each graph to its best allowed set by the Metropolis rule.

        Returns each graph's margin before the move, and that of each set.
        """
        space, graphs = self.space, np.unique(sets.graphs)
        if self.random:  # only margins under the same noise can be compared, and these are not picked by luck
            present = Sets.of(space, self.flips, graphs)
            scores, margins = self.oracle(present, self.round)
            self.margins[graphs] = np.where(margins < np.inf, margins, self.margins[graphs])
            self._record(present, scores, margins)
        before, (scores, margins) = self.margins.copy(), self.oracle(sets, self.round)
        luck = np.log(self.rng.random(space.count))
        bar = self.margins - heat * self.scale * luck * (not self.random)
        bar[space.sizes(self.flips) > self.room] = np.inf
        chosen = self._best_allowed(sets, margins, (margins <= bar[sets.graphs]) & (margins < np.inf))
        winners = sets.at(chosen)

        lowest = np.full(space.count, np.inf)
        np.minimum.at(lowest, sets.graphs, np.where(margins == self.margins[sets.graphs], np.inf, margins))
        moved = np.isfinite(lowest)
        self.scale[moved] += 0.3 * (np.abs(lowest - self.margins) - self.scale)[moved]
        self.flips, self.margins[winners.graphs] = self._with(self.flips, winners), margins[chosen]
        if not self.random:
            self._record(winners, scores[chosen], margins[chosen])
        return before, margins

    def _best_allowed(self, sets: Sets, margins: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Picks each graph's best `wanted` set among those that the threat allows."""
        space, places = self.space, np.flatnonzero(wanted)
        cost = np.where(self._turned(margins), sets.sizes, np.inf)[places]
        places = places[
            np.lexsort((self.rng.random(len(places)), margins[places], cost, sets.graphs[places]))
        ]
        chosen = [places[:0]]
        while len(places):
            first = ranks(sets.graphs[places]) == 0
            settled = ~space.broken(sets.at(places[first]).codes)
            chosen.append(places[first & settled[sets.graphs[places]]])
            places = places[~first & ~settled[sets.graphs[places]]]
        return np.concatenate(chosen)

    def _record(self, sets: Sets, scores: np.ndarray, margins: np.ndarray) -> None:
        """Keeps the better answers. Of two that turn a graph, the smaller is the better."""
        graphs, best = sets.graphs, self.best_margins[sets.graphs]
        smaller = self._turned(margins) & (sets.sizes < self.space.sizes(self.best)[graphs])
        # The lowest of many noisy margins is luck, and the chain has seen more by now.
        lower = margins < (np.inf if self.random else best)
        if len(better := np.flatnonzero(np.where(self._turned(best), smaller, lower))):
            self.best = self._with(self.best, sets.at(better))
            self.best_margins[graphs[better]], self.best_scores[graphs[better]] = (
                margins[better],
                scores[better],
            )

    def _with(self, codes: np.ndarray, sets: Sets) -> np.ndarray:
        return self.space.grouped(
            np.append(codes[~np.isin(self.space.graphs(codes), sets.graphs)], sets.codes)
        )

    def _resize(self, graphs: np.ndarray) -> None:
        """Ends the search where it has won. For the fewest flips, a set grows to a win, then shrinks."""
        room, turned = self.room[graphs], self._turned(self.best_margins[graphs])
        if self.fewest:
            grown = np.minimum(room + np.maximum(room // 2, 1), self.most[graphs])
            room = np.where(turned, self.space.sizes(self.best)[graphs] - 1, grown)
        self.room[graphs] = room * (self.fewest | ~turned) * (self.tries[graphs] < self.stint.tries)
