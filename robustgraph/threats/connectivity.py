"""The limit that no flips split a component, judged on all the deletions and insertions together."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
import scipy.sparse
from flax import struct
from scipy.sparse import csgraph

from robustgraph.threats import arrays
from robustgraph.threats.arrays import FAR, namespace, scattered, settled
from robustgraph.threats.constraints import CleanGraph, Constraint
from robustgraph.threats.rules import Rule


@dataclasses.dataclass(frozen=True)
class KeepConnected(Constraint):
    """Nodes that a path joins in the clean graph are still joined after the attack, whatever the direction.

    The path may use inserted edges, so a branch can be moved to another place.
    """

    def compile(self, clean: CleanGraph) -> Rule:
        inside = np.ones(len(clean.degrees), bool)
        if (index := clean.graph.graph_index) is not None:
            inside = np.isin(index.of_node, clean.targets)
        place = np.where(inside, np.cumsum(inside), 0).astype(np.int32)
        edges = np.vstack([np.zeros((1, 2), np.int32), place[clean.pairs[inside[clean.pairs[:, 0]]]]])
        added, directed = arrays.empty_slots(clean.budget), clean.graph.adjacency.directed
        return Paths(place, edges, np.ones(len(edges), bool), added, int(inside.sum()) + 1, directed)

    def describe(self) -> str:
        return "no component is split"


class Paths(Rule):
    """Follows the graph as it is flipped, and allows the deletions whose ends stay joined.

    Attributes:
      place: each node's number here. Those of the graphs that are not attacked all have 0.
      edges: the clean edges by these numbers, in order, after one loop.
      present: marks those that are not deleted.
      added: slots for the insertions.
    """

    pairwise = False

    place: Any
    edges: Any
    present: Any
    added: Any
    count: int = struct.field(pytree_node=False)
    directed: bool = struct.field(pytree_node=False)

    @property
    def makes_room(self) -> bool:
        return True

    def allows(self, pairs: Any, deletes: Any) -> Any:
        if namespace(self, pairs, deletes) is not np:
            return ~(deletes & namespace(pairs, deletes, self).asarray(self._bridges())[self._edge(pairs)])
        allowed = ~deletes
        if deletes.any():
            allowed[deletes] = ~self._known_bridges[self._edge(pairs[deletes])]
        return allowed

    def upheld(self, pairs: Any, deletes: Any, made: Any) -> Any:
        """A pass down the list keeps the edges of the spanning forest that prefers those it meets last."""
        xp, ends = namespace(self, pairs, deletes, made), self._ends()
        if xp is np and not (made & deletes).any():
            return made
        edge, late = self._edge(pairs), len(ends) + len(pairs) - xp.arange(len(pairs))
        ranks = scattered("max", xp.arange(len(ends), dtype=np.int32), edge, late * (made & deletes))
        return made & ~(deletes & _forest(ends, ranks, self.count)[1][edge])

    def allows_together(self, pairs: Any, deletes: Any) -> Any:
        if not deletes.any():
            return ~deletes
        after = self.spend(pairs, deletes, np.ones(len(pairs), bool))._components()[self.place[pairs]]
        return after[:, 0] == after[:, 1]

    def spend(self, pairs: Any, deletes: Any, amounts: Any) -> Self:
        pairs, deletes, made = pairs.reshape(-1, 2), deletes.ravel(), amounts.ravel() > 0
        return self.replace(
            present=scattered("min", self.present, self._edge(pairs), ~(made & deletes)),
            added=arrays.with_pairs(self.added, self._placed(pairs), made & ~deletes),
        )

    def refund(self, pairs: Any, deletes: Any, amounts: Any) -> Self:
        pairs, deletes, undone = pairs.reshape(-1, 2), deletes.ravel(), amounts.ravel() > 0
        return self.replace(
            present=scattered("max", self.present, self._edge(pairs), undone & deletes),
            added=self.added * ~arrays.holding(self.added, self._placed(pairs), undone & ~deletes)[:, None],
        )

    def overdrawn(self, start: Any) -> Any:
        xp, sides = namespace(self), self._components()[self.edges]
        parted = sides[:, 0] != sides[:, 1]
        return scattered("max", xp.zeros(self.count, bool), self.edges[:, 0], parted)[self.place]

    def _ends(self) -> Any:
        """Lists the edges as they now are. Each one that is missing is a loop."""
        return namespace(self).concat([self.edges * self.present[:, None], self.added])

    def _components(self) -> Any:
        ends = self._ends()
        return _forest(ends, namespace(self).arange(len(ends), dtype=np.int32), self.count)[0]

    def _bridges(self) -> Any:
        return _bridges(self._ends(), self._components())

    _known_bridges = functools.cached_property(_bridges)

    def _placed(self, pairs: Any) -> Any:
        xp = namespace(self, pairs)
        pairs = xp.asarray(self.place)[pairs]
        return pairs if self.directed else xp.stack([pairs.min(axis=-1), pairs.max(axis=-1)], axis=-1)

    def _edge(self, pairs: Any) -> Any:
        """Finds the pairs among `edges` by bisection, as JAX has no integer wide enough for their codes."""
        xp, pairs = namespace(self, pairs), self._placed(pairs)
        edges, first, second = xp.asarray(self.edges), pairs[..., 0], pairs[..., 1]

        def halve(state: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
            found, step = state
            tried = xp.minimum(found + step, len(edges) - 1)
            u, v = edges[tried, 0], edges[tried, 1]
            return (xp.where((u < first) | ((u == first) & (v <= second)), tried, found), step // 2), step > 1

        return settled(xp, halve, (xp.zeros_like(first), np.int32(1 << len(edges).bit_length())))[0]


def _forest(ends: Any, ranks: Any, count: int) -> tuple[Any, Any]:
    """Returns each node's root, and marks the spanning forest of the lowest distinct ranks (Borůvka)."""
    xp = namespace(ends, ranks)
    nodes = xp.arange(count, dtype=np.int32)

    def jump(above: Any) -> tuple[Any, Any]:
        return above[above], (above[above] != above).any()

    def merge(state: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
        roots, forest = state
        own, other = roots[ends.T.ravel()], roots[ends[:, ::-1].T.ravel()]
        offered = xp.where(own != other, xp.tile(ranks, 2), FAR)
        least = scattered("min", xp.full(count, FAR, np.int32), own, offered)
        picked = (own != other) & (least[own] == offered)
        # Of two trees that pick the same edge, one stays a root.
        hooks = picked & ((least[other] != offered) | (own > other))
        above = scattered("add", nodes, own, hooks * (other - own))
        return (settled(xp, jump, above)[roots], forest | picked.reshape(2, -1).any(axis=0)), picked.any()

    return settled(xp, merge, (nodes, xp.zeros(len(ends), bool)))


def _bridges(ends: Any, roots: Any) -> Any:
    """Marks the edges that lie on no cycle (Pritchard and Thurimella, 2011).

    A random flow runs round the cycle that each edge outside a spanning forest closes. A bridge carries none.
    Another edge seems to carry none with a chance of 2^-32, which can only spare it.
    """
    xp, count, size = namespace(ends, roots), len(roots), len(ends)
    nodes, numbers = xp.arange(count, dtype=np.int32), xp.arange(size, dtype=np.int32)
    senders, receivers = ends.T.ravel(), ends[:, ::-1].T.ravel()
    depths = _depths(roots == nodes, senders, receivers)
    downwards = xp.where(depths[senders] + 1 == depths[receivers], xp.tile(numbers, 2), -1)
    upper = scattered("max", xp.full(count, -1, np.int32), receivers, downwards)
    in_forest = scattered("max", xp.zeros(size, bool), upper, upper >= 0)
    flows = np.random.default_rng(0).integers(2**32, size=size, dtype=np.uint32) * ~in_forest
    sums = scattered("add", xp.zeros(count + 1, np.uint32), senders, xp.concat([flows, -flows]))

    def gather(state: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
        """Doubles the generations that each node's sum holds. Above the roots is one spare node."""
        sums, above = state
        return (scattered("add", sums, above, sums), above[above]), (above[above] < count).any()

    parents = xp.where(upper >= 0, xp.asarray(ends)[upper].sum(axis=1) - nodes, count)
    sums = settled(xp, gather, (sums, xp.append(parents, count).astype(np.int32)))[0][:-1]
    return scattered("max", xp.zeros(size, bool), upper, (upper >= 0) & (sums == 0))


def _depths(starts: Any, senders: Any, receivers: Any) -> Any:
    """Is `distances`. On the host one sweep serves, however long the graph is."""
    if namespace(starts, senders) is not np:
        return arrays.distances(starts, senders, receivers)
    arcs = scipy.sparse.csr_array((np.ones(len(senders)), (senders, receivers)), (len(starts),) * 2)
    return csgraph.dijkstra(arcs, indices=np.flatnonzero(starts), unweighted=True, min_only=True)
