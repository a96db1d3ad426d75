"""The one place where a flip is allowed or refused, so that every attack keeps the same threat."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np

from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph, padded_size
from robustgraph.threats.constraints import BudgetByGraph, CleanGraph, KeepLastEdge
from robustgraph.threats.rules import Rule, Rules
from robustgraph.threats.threat import Threat


class Ledger:
    """The flips that one attack has made so far, on the host. A pair is flipped at most once.

    Attributes:
      clean: the clean graph's pairs.
      weights: their weights.
      directed: whether a pair is an arc, which is flipped apart from its reverse.
      inserted_weight: what an inserted edge weighs.
      budget: the flips that it may make in all.
      rules: the threat's constraints and the attack's own, compiled, after the flips so far.
      degrees: each node's degree after the flips so far.
    """

    def __init__(
        self,
        graph: Graph,
        threat: Threat,
        keep_connected: bool = False,
        targets: Any = (),
        frugal: bool = False,
    ) -> None:
        """`keep_connected` is the singleton rule: no deletion may take a node's last edge.

        In a collection, only the graphs that are `targets` are attacked. No flip reaches another graph, so a
        targeted threat becomes a global one in which each has the whole budget. `frugal` is `Attack.frugal`.
        """
        each = threat.budget if threat.targeted else None
        shares = () if graph.graph_index is None else (BudgetByGraph(threat.constraints, each, frugal),)
        if shares and threat.targeted:
            threat = dataclasses.replace(threat, targeted=False, budget=threat.budget * len(targets))
        self.threat, self.keep_connected, self.num_nodes = threat, keep_connected, graph.num_nodes
        self.clean, self.weights = graph.adjacency.present()
        self.directed, self.inserted_weight = graph.adjacency.directed, graph.adjacency.inserted_weight
        self.degrees = pair_sets.degrees(self.clean, graph.num_nodes)
        self.budget = min(threat.budget, pair_sets.count_among(graph.num_nodes, self.directed))
        clean = CleanGraph(graph, self.clean, self.degrees, np.asarray(targets), self.budget)
        divided = [share.compile(clean) for share in shares]
        clean = clean._replace(budget=int(min([self.budget, *(rule.room_for_flips() for rule in divided)])))
        constraints = threat.all_constraints + (KeepLastEdge(),) * keep_connected
        self._of_threat = len(divided) + len(threat.all_constraints)
        self.rules = Rules((*divided, *(own.compile(clean) for own in constraints)), graph.num_nodes)
        self.budget = int(min([self.budget, *(rule.room_for_flips() for rule in self.rules.each)]))
        self._codes = np.append(pair_sets.encode(self.clean, self.directed), -1)
        self._flipped: dict[int, None] = {}  # a set that keeps its order
        self._graph = graph

    @property
    def flips(self) -> np.ndarray:
        return pair_sets.decode(np.fromiter(self._flipped, np.int64, len(self._flipped)))

    @property
    def remaining(self) -> int:
        return self.budget - len(self._flipped)

    @property
    def capacity(self) -> int:
        """Slots enough for the clean edges and any flips, so that one compiled program serves the attack."""
        return max(len(self._graph.adjacency.pairs), padded_size(len(self.clean) + self.budget))

    @property
    def threat_rules(self) -> Rules:
        """`rules` without the attack's own."""
        return self.rules.replace(each=self.rules.each[: self._of_threat])

    def fork(self) -> Self:
        """Returns a copy on which flips can be tried."""
        other = copy.copy(self)
        other._flipped = dict(self._flipped)
        return other

    def moved_to(self, part: Graph, rules: tuple[Rule, ...]) -> Self:
        """Returns an empty ledger for some of a collection's graphs, under the `rules` that hold there."""
        other = type(self)(part, Threat())
        other.threat, other.keep_connected, other.budget = self.threat, self.keep_connected, self.budget
        other.rules, other._of_threat = Rules(rules, part.num_nodes), self._of_threat
        return other

    def graph(self) -> Graph:
        """Returns the graph after the flips so far."""
        adjacency = self._graph.adjacency.flipped(self.flips, self.capacity, (self.clean, self.weights))
        return self._graph.replace(adjacency=adjacency)

    def weights_of(self, pairs: np.ndarray) -> np.ndarray:
        """Returns each pair's weight as an edge: that in the clean graph, or else the inserted one."""
        codes = pair_sets.encode(pairs, self.directed)
        places = np.searchsorted(self._codes[:-1], codes)
        places = np.where(self._codes[places] == codes, places, -1)
        return np.append(self.weights, np.float32(self.inserted_weight))[places]

    def is_clean_edge(self, pairs: np.ndarray) -> np.ndarray:
        codes = pair_sets.encode(pairs, self.directed)
        return self._codes[np.searchsorted(self._codes[:-1], codes)] == codes

    def is_taken(self, codes: np.ndarray) -> np.ndarray:
        """Marks the clean edges and the flips among pairs that are given by their `distinct` codes."""
        taken = pair_sets.among(codes, self._codes[:-1])
        if self._flipped:
            taken |= pair_sets.among(codes, np.sort(np.fromiter(self._flipped, np.int64)))
        return taken

    def allows(self, pairs: np.ndarray) -> np.ndarray:
        """Says for each pair whether it could be the next flip."""
        allowed = self.rules.allows(pairs, self.is_clean_edge(pairs))
        return allowed & ~pair_sets.contains(self.flips, pairs, self.directed) if self._flipped else allowed

    def take(self, pairs: np.ndarray, limit: int | None = None) -> int:
        """Flips the allowed ones of `pairs`, in order, until `limit` or the budget. Returns how many."""
        wanted = self.remaining if limit is None else min(limit, self.remaining)
        taken, start = 0, 0
        while taken < wanted and start < len(pairs):
            # Screening a chunk at once is only a shortcut. Each flip changes what the next may do.
            chunk = pairs[start : 2 * start + 2 * wanted]
            start += len(chunk)
            chunk = chunk[self.allows(chunk)]
            firsts = _firsts(pair_sets.encode(chunk, self.directed))
            made = chunk[self.rules.select(chunk, self.is_clean_edge(chunk), firsts)][: wanted - taken]
            self._make(made)
            taken += len(made)
        return taken

    def adopt(self, pairs: np.ndarray) -> int:
        """Makes a finished set of flips, in which any may need the room that another makes. Returns how many.

        If the threat does not allow the whole set, it takes as many as it can, the earlier ones first.
        """
        if not any(rule.makes_room for rule in self.rules.each):
            return self.take(pairs)
        before = self.remaining
        if not self._refused(pairs):
            self._make(pairs)
        while before - self.remaining < len(pairs) and self.take(pairs):
            pass
        return before - self.remaining

    def check(self, flips: np.ndarray) -> None:
        """Raises unless the threat allows all of `flips` together. All results pass here."""
        if refused := self._refused(flips):
            raise RuntimeError(
                f"{refused} of an attack's {len(flips)} flips break its threat ({self.threat.describe()}, "
                f"{self.budget} flips). An attack must make its flips with `Ledger.take`."
            )

    def _refused(self, flips: np.ndarray) -> int:
        fresh = _firsts(pair_sets.encode(flips, self.directed))
        new = flips[fresh & ~pair_sets.contains(self.flips, flips, self.directed)][: self.remaining]
        return len(flips) - int(self.rules.allows_together(new, self.is_clean_edge(new)).sum())

    def _make(self, pairs: np.ndarray) -> None:
        if not len(pairs):
            return
        deletes = self.is_clean_edge(pairs)
        self._flipped |= dict.fromkeys(pair_sets.encode(pairs, self.directed).tolist())
        self.rules = self.rules.spend(pairs, deletes)
        self.degrees = self.degrees.copy()
        np.add.at(self.degrees, pairs, np.where(deletes, -1, 1)[:, None])


def _firsts(codes: np.ndarray) -> np.ndarray:
    """Marks the first of each value."""
    firsts = np.zeros(len(codes), bool)
    firsts[np.unique(codes, return_index=True)[1]] = True
    return firsts
