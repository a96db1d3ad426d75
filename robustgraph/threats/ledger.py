"""The one place where a flip is allowed or refused, so that every attack keeps the same threat."""

import copy
from typing import Any, Self

import numpy as np

from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Edges, Graph, padded_size
from robustgraph.threats.shares import Shares
from robustgraph.threats.threat import Threat


class Ledger:
    """The flips that one attack has made so far, on the host. A pair is flipped at most once.

    Attributes:
      clean: the clean graph's pairs.
      weights: their weights.
      room: how many more flips may touch each node.
      degrees: each node's degree after the flips so far.
      shares: for a collection of graphs, each one's part of the budget.
    """

    def __init__(self, graph: Graph, threat: Threat, keep_connected: bool = False, targets: Any = ()) -> None:
        """`keep_connected` is the singleton rule: no deletion may take a node's last edge.

        In a collection, only the graphs that are `targets` are attacked.
        """
        self.threat, self.keep_connected, self.num_nodes = threat, keep_connected, graph.num_nodes
        if threat.protected and threat.protected[-1] >= graph.num_nodes:
            raise InputError(f"Protected node {threat.protected[-1]} is not in the graph.")
        self.clean, self.weights = graph.adjacency.present()
        self.degrees = pair_sets.degrees(self.clean, graph.num_nodes)
        self.budget = min(threat.budget, graph.num_nodes * (graph.num_nodes - 1) // 2)
        self.room = np.full(
            graph.num_nodes, self.budget if threat.node_budget is None else threat.node_budget
        )
        self.room[list(threat.protected)] = 0
        self.shares = graph.graph_index and Shares.split(self.budget, graph.graph_index, self.clean, targets)
        if self.shares:
            self.budget = int(self.shares.left.sum())
            self.room[self.shares.left[self.shares.graph_of] == 0] = 0
        self._codes = np.append(pair_sets.encode(self.clean), -1)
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

    def fork(self) -> Self:
        """Returns a copy on which flips can be tried."""
        other = copy.copy(self)
        other.degrees, other.room, other._flipped = self.degrees.copy(), self.room.copy(), dict(self._flipped)
        other.shares = self.shares and self.shares._replace(left=self.shares.left.copy())
        return other

    def graph(self) -> Graph:
        """Returns the graph after the flips so far."""
        adjacency = Edges.after_flips(self.clean, self.weights, self.flips, self.num_nodes, self.capacity)
        return self._graph.replace(adjacency=adjacency)

    def weights_of(self, pairs: np.ndarray) -> np.ndarray:
        """Returns each pair's weight while it is an edge: that in the clean graph, or else 1."""
        codes = pair_sets.encode(pairs)
        places = np.searchsorted(self._codes[:-1], codes)
        return np.where(self._codes[places] == codes, np.append(self.weights, np.float32(1))[places], 1)

    def is_clean_edge(self, pairs: np.ndarray) -> np.ndarray:
        codes = pair_sets.encode(pairs)
        return self._codes[np.searchsorted(self._codes[:-1], codes)] == codes

    def allows(self, pairs: np.ndarray) -> np.ndarray:
        """Says for each pair whether it could be the next flip."""
        u, v = pairs.T
        allowed = (u != v) & (self.room[u] > 0) & (self.room[v] > 0)
        if self.shares:
            allowed &= self.shares.graph_of[u] == self.shares.graph_of[v]
        if self._flipped:
            allowed &= ~pair_sets.contains(self.flips, pairs)
        if self.threat.changes != "both":
            allowed &= self.is_clean_edge(pairs) == (self.threat.changes == "remove")
        if self.keep_connected:
            allowed &= ~self.is_clean_edge(pairs) | (np.minimum(self.degrees[u], self.degrees[v]) > 1)
        return allowed

    def take(self, pairs: np.ndarray, limit: int | None = None) -> int:
        """Flips the allowed ones of `pairs`, in order, until `limit` or the budget. Returns how many."""
        wanted = self.remaining if limit is None else min(limit, self.remaining)
        taken, start = 0, 0
        while taken < wanted and start < len(pairs):
            # Screening a chunk at once is only a shortcut. Each flip changes what the next may do.
            chunk = pairs[start : 2 * start + 2 * wanted]
            start += len(chunk)
            chunk = chunk[self.allows(chunk)]
            columns = chunk.tolist(), pair_sets.encode(chunk).tolist(), self.is_clean_edge(chunk).tolist()
            for (u, v), code, deletes in zip(*columns, strict=True):
                isolates = deletes and self.keep_connected and min(self.degrees[u], self.degrees[v]) <= 1
                if code in self._flipped or isolates or not (self.room[u] and self.room[v]):
                    continue
                self._flipped[code] = None
                for node in (u, v):
                    self.room[node] -= 1
                    self.degrees[node] += -1 if deletes else 1
                if self.shares:
                    self.room[self.shares.spend(u)] = 0
                taken += 1
                if taken == wanted:
                    break
        return taken
