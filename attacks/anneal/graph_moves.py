"""The flips inside the graphs of a collection, as one integer each, and which of them to try next.

A list of codes holds the sets of many graphs at once, since a code tells its graph.
"""

from typing import NamedTuple, Self

import numpy as np

from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.copies import Copier, Toggles, runs
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.rules import Rules

_LISTED, _SAME_END, _TWO_ENDS, _OTHER_KIND, _DELETION, _ANY = range(6)
_SHARES = np.array([0.4, 0.2, 0.1, 0.05, 0.12, 0.13])
"""How often a move is a flip of the shortlist, has one or both ends from there, is one of those with another
kind of edge, is any deletion, or is any pair at all."""
_SHORTLIST = 24


def ranks(groups: np.ndarray) -> np.ndarray:
    """Returns each entry's place within its group. `groups` is sorted."""
    places = np.arange(len(groups))
    return places - np.maximum.accumulate(np.where(np.diff(groups, prepend=-1) != 0, places, 0))


def firsts(values: np.ndarray) -> np.ndarray:
    """Returns the place of the first of each value, in their order."""
    return np.sort(np.unique(values, return_index=True)[1])


class Codes:
    """Numbers every flip: an insertion once for each kind of edge, and a deletion as of kind 0."""

    def __init__(self, copier: Copier, start: Ledger, kinds: int) -> None:
        self.copier, self.start, self.kinds = copier, start, kinds
        self.count = len(copier.nodes)
        self._edges = np.append(self._pair_codes(*copier.pairs.T), -1)

    def of(self, u: np.ndarray, v: np.ndarray, kinds: np.ndarray | int = 0) -> np.ndarray:
        codes = self._pair_codes(u, v) * self.kinds
        return codes if self.kinds == 1 else codes + kinds * (self.edge(codes) < 0)

    def pairs(self, codes: np.ndarray) -> np.ndarray:
        return np.stack(np.divmod(codes // self.kinds, self.start.num_nodes), axis=1)

    def graphs(self, codes: np.ndarray) -> np.ndarray:
        return self.copier.graph_of[codes // (self.kinds * self.start.num_nodes)]

    def sizes(self, codes: np.ndarray) -> np.ndarray:
        """Counts the flips in each graph."""
        return np.bincount(self.graphs(codes), minlength=self.count)

    def grouped(self, codes: np.ndarray) -> np.ndarray:
        """Sorts by graph, and keeps the order within each."""
        return codes[np.argsort(self.graphs(codes), kind="stable")]

    def edge(self, codes: np.ndarray) -> np.ndarray:
        places = self._edges[:-1].searchsorted(wanted := codes // self.kinds)
        return np.where(self._edges[places] == wanted, places, -1)

    def toggles(self, copy: np.ndarray, codes: np.ndarray, made: np.ndarray) -> Toggles:
        return Toggles(copy, self.pairs(codes), self.edge(codes), codes % self.kinds, made)

    def deletions(self, graphs: np.ndarray) -> np.ndarray:
        return self._edges[runs(self.copier.first_edge[graphs], self.copier.edges[graphs])] * self.kinds

    def how_many(self) -> np.ndarray:
        """Counts each graph's flips, allowed or not."""
        edges = self.copier.edges
        return (pair_sets.count_among(self.copier.nodes, self.start.directed) - edges) * self.kinds + edges

    def every(self, graphs: np.ndarray) -> np.ndarray:
        """Lists those flips for these graphs, in order."""
        nodes, sizes = self.copier.nodes_of(graphs), np.repeat(*[self.copier.nodes[graphs]] * 2)
        u, v = np.repeat(nodes, sizes), runs(self.copier.first_node[self.copier.graph_of[nodes]], sizes)
        kept = u != v if self.start.directed else u < v
        return pair_sets.distinct(np.concatenate([self.of(u[kept], v[kept], k) for k in range(self.kinds)]))

    def after(self, codes: np.ndarray) -> Rules:
        return self.start.rules.spend(self.pairs(codes), self.edge(codes) >= 0)

    def allowed(self, rules: Rules, codes: np.ndarray) -> np.ndarray:
        """Marks those that could each be the next flip."""
        return rules.allows(self.pairs(codes), self.edge(codes) >= 0)

    def in_turn(self, rules: Rules, codes: np.ndarray) -> np.ndarray:
        """Marks those that a pass down the list would make."""
        wanted = np.zeros(len(codes), bool)
        wanted[firsts(codes // self.kinds)] = True
        return rules.select(self.pairs(codes), self.edge(codes) >= 0, wanted)

    def broken(self, codes: np.ndarray) -> np.ndarray:
        """Marks the graphs whose sets the threat does not allow."""
        allowed = np.zeros(len(codes), bool)
        own = codes[once := firsts(codes // self.kinds)]
        allowed[once] = self.start.rules.allows_together(self.pairs(own), self.edge(own) >= 0)
        return self.sizes(codes[~allowed]) > 0

    def feasible(self, codes: np.ndarray) -> np.ndarray:
        """Returns the allowed sets whole, and of the others what a pass down the list would make."""
        if (kept := ~self.broken(codes)[self.graphs(codes)]).all():
            return self.grouped(codes)
        kept[~kept] = self.in_turn(self.start.rules, codes[~kept])
        return self.grouped(codes[kept])

    def _pair_codes(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        u, v = (u, v) if self.start.directed else (np.minimum(u, v), np.maximum(u, v))
        return u.astype(np.int64) * self.start.num_nodes + v


class Shortlist(NamedTuple):
    """Each graph's most promising flips, best first, with what each was last seen to take off the margin."""

    codes: np.ndarray
    gains: np.ndarray

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.float32))

    def updated(self, space: Codes, codes: np.ndarray, gains: np.ndarray, room: np.ndarray) -> "Shortlist":
        """Takes in new gains. Each graph keeps a few flips for each that it has `room` for."""
        told = np.isfinite(gains) & (gains != 0)
        codes, gains = np.append(codes[told], self.codes), np.append(gains[told], self.gains)
        codes, latest = np.unique(codes, return_index=True)
        graphs, gains = space.graphs(codes), gains[latest]
        order = np.lexsort((-gains, graphs))
        order = order[ranks(graphs) < (_SHORTLIST * (room > 0) + 3 * room)[graphs]]
        return Shortlist(codes[order], gains[order])

    def gains_of(self, codes: np.ndarray) -> np.ndarray:
        order = np.argsort(self.codes)
        places = np.append(order, -1)[self.codes[order].searchsorted(codes)]
        return np.where(np.append(self.codes, -1)[places] == codes, np.append(self.gains, 0)[places], 0)


def proposals(
    rng: np.random.Generator, space: Codes, shortlist: Shortlist, graphs: np.ndarray, only_new: bool = False
) -> np.ndarray:
    """Draws a flip in each of `graphs`, which may repeat. It may be barred, or join a node to itself."""
    copier, count = space.copier, len(graphs)
    lengths = space.sizes(shortlist.codes)
    first, length = (np.cumsum(lengths) - lengths)[graphs], lengths[graphs]

    def listed() -> np.ndarray:
        """Each doubling of the rank is as likely, whatever the scale of the gains."""
        rank = ((length + 1) ** rng.random(count)).astype(int) - 1
        return np.append(shortlist.codes, 0)[first + rank]

    def an_end(codes: np.ndarray) -> np.ndarray:
        return space.pairs(codes)[np.arange(count), rng.integers(2, size=count)]

    def any_node() -> np.ndarray:
        return copier.first_node[graphs] + (rng.random(count) * copier.nodes[graphs]).astype(int)

    shares = _SHARES * [not only_new, 1, 1, space.kinds > 1, not only_new, 1 + 3 * only_new]
    how = np.cumsum(shares).searchsorted(rng.random(count) * shares.sum())
    how[((length == 0) & (how < _DELETION)) | ((copier.edges[graphs] == 0) & (how == _DELETION))] = _ANY
    known = listed()
    u = np.where(how <= _TWO_ENDS, an_end(known), any_node())
    v = np.where(how == _TWO_ENDS, an_end(listed()), any_node())
    pairs = np.where(rng.random((count, 1)) < 0.5, np.stack([u, v], axis=1), np.stack([v, u], axis=1))
    edges = copier.first_edge[graphs] + (rng.random(count) * copier.edges[graphs]).astype(int)
    pairs[how == _DELETION] = copier.pairs[edges[how == _DELETION]]
    pairs[how == _OTHER_KIND] = space.pairs(known[how == _OTHER_KIND])
    same_kind = (how <= _TWO_ENDS) & (rng.random(count) < 0.7)
    kinds = np.where(same_kind, known % space.kinds, rng.integers(space.kinds, size=count))
    return np.where(how == _LISTED, known, space.of(pairs[:, 0], pairs[:, 1], kinds))
