"""The graph under attack and a set of flips on it, as arrays of fixed shapes."""

from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from attacks.anneal.draws import Draws, mixed
from robustgraph.graphs import pairs as pair_sets
from robustgraph.models.local_updates import Around

T = TypeVar("T")
NEAR = 5
"""How many of a node's clean neighbours a flip at it is credited with."""
_SPARSENESS = 32


class Flips(NamedTuple):
    """Slots that each hold a flip or nothing."""

    ends: Int[Array, "slots 2"]
    edge: Int[Array, "slots"]
    """The clean edge that the flip deletes, or -1 for an insertion."""
    live: Bool[Array, "slots"]

    @property
    def deletes(self) -> Bool[Array, "slots"]:
        return self.edge >= 0

    def listed(self) -> np.ndarray:
        """Returns the live pairs, on the host."""
        return np.asarray(self.ends)[np.asarray(self.live)]

    def only(self, kept: Bool[Array, "slots"]) -> Self:
        return self._replace(live=self.live & kept)

    def at(self, slots: Int[Array, "chosen"]) -> Self:
        return jax.tree.map(lambda x: x[slots], self)

    def joined(self, *others: Self) -> Self:
        return jax.tree.map(lambda *parts: jnp.concat(parts), self, *others)

    def placed(self, slots: Int[Array, "chosen"], new: Self) -> Self:
        """Writes the live ones of `new` into `slots`."""
        slots = jnp.where(new.live, slots, len(self.live))
        return jax.tree.map(lambda old, x: old.at[slots].set(x, mode="drop"), self, new)


def no_flips(slots: int) -> Flips:
    """Returns empty slots, on the host."""
    arrays: Any = np.zeros((slots, 2), np.int32), np.full(slots, -1, np.int32), np.zeros(slots, bool)
    return Flips(*arrays)


def insertions(ends: Int[Array, "slots 2"]) -> Flips:
    return Flips(ends, jnp.full(len(ends), -1, jnp.int32), jnp.ones(len(ends), bool))


def chosen(condition: Bool[Array, "*leading"], first: T, second: T) -> T:
    """Is `jnp.where` for pytrees, along their leading axes."""
    return jax.tree.map(lambda x, y: jnp.where(condition.T, x.T, y.T).T, first, second)


class Board(struct.PyTreeNode):
    """The clean edges, indexed for a search."""

    pairs: Int[Array, "edges 2"]
    weights: Float[Array, "edges"]
    inserted: Float[Array, ""]
    """The weight of an inserted edge."""
    starts: Int[Array, "nodes+1"]
    incident: Int[Array, "arcs"]
    """Each node's edges, from `starts`. Those whose other end is easiest to turn come first."""
    near_edges: Int[Array, "nodes near"]
    """The first few of them, or -1."""
    near_nodes: Int[Array, "nodes near"]
    directed: bool = struct.field(pytree_node=False)

    @classmethod
    def create(
        cls, pairs: np.ndarray, weights: np.ndarray, inserted: float, scored: np.ndarray, directed: bool
    ) -> Self:
        """`scored` says which nodes count. The edges are padded with one of weight 0, at index -1."""
        count, owners, others = len(scored), pairs.T.ravel(), pairs[:, ::-1].T.ravel()
        degrees = np.bincount(owners, minlength=count)
        order = np.lexsort((degrees[others], ~scored[others], owners))
        incident, others = np.append(order % max(len(pairs), 1), -1), np.append(others[order], 0)
        starts = np.append(0, np.cumsum(degrees))
        places = np.where(np.arange(NEAR) < degrees[:, None], starts[:-1, None] + np.arange(NEAR), -1)
        indices = (np.vstack([pairs, [0, 0]]), starts, incident, incident[places], others[places])
        listed, *lists = (x.astype(np.int32) for x in indices)
        weights = np.append(weights, 0).astype(np.float32)
        fields: Any = listed, weights, np.float32(inserted), *lists
        return jax.device_put(cls(*fields, directed=directed))

    @property
    def num_nodes(self) -> int:
        return len(self.near_nodes)

    def holding(self, pairs: np.ndarray, slots: int) -> Flips:
        """Puts flips into so many slots, on the host."""
        flips: Any = no_flips(slots)
        flips.ends[: len(pairs)], flips.live[: len(pairs)] = pairs, True
        flips.edge[: len(pairs)] = pair_sets.positions(np.asarray(self.pairs)[:-1], pairs, self.directed)
        return flips

    def edited(self, flips: Flips) -> tuple[Int[Array, "listed 2"], Float[Array, "listed"]]:
        """Lists the clean pairs and then the slots, with their weights after the flips."""
        inserts = flips.live & ~flips.deletes
        kept = self.weights.at[jnp.where(flips.live, flips.edge, -1)].set(0)
        ends = flips.ends if self.directed else _low_first(flips.ends)
        return jnp.concat([self.pairs, ends * inserts[:, None]]), jnp.concat([kept, self.inserted * inserts])

    def change(self, flips: Flips) -> Float[Array, "slots"]:
        """Returns what each flip adds to its pair's weight."""
        return jnp.where(flips.deletes, -self.weights[flips.edge], self.inserted)

    def neighbours(self, flips: Flips) -> Around:
        """Returns for every node two of its new neighbours, and the first of those that it has kept."""
        pairs, weights = self.edited(flips)
        ends = pairs[len(self.pairs) :]
        others = jnp.where(flips.live & ~flips.deletes, ends[:, ::-1].T, self.num_nodes).ravel()
        empty = jnp.full(self.num_nodes, self.num_nodes)
        first = empty.at[ends.T.ravel()].min(others)
        last = empty.at[ends.T.ravel()].min(jnp.where(others > first[ends.T.ravel()], others, self.num_nodes))
        new = jnp.stack([first, last], axis=1)
        real = new < self.num_nodes
        nodes = jnp.hstack([(new * real)[:, :1], self.near_nodes, (new * real)[:, 1:]])
        real = real * self.inserted
        return Around(nodes, jnp.hstack([real[:, :1], weights[self.near_edges], real[:, 1:]]))

    def deletions(self, draws: Draws, nodes: Int[Array, "count"]) -> Flips:
        """Draws one clean edge at each node."""
        degrees = self.starts[nodes + 1] - self.starts[nodes]
        edge = self.incident[self.starts[nodes] + draws.below("edge", degrees)]
        return Flips(self.pairs[edge], edge, degrees > 0)

    def fresh(self, draws: Draws, flips: Flips, drawn: Flips) -> Flips:
        """Keeps those of `drawn` that can join `flips`, and each pair once.

        A hash table stands in for the set of pairs. It never lets a wrong one through, and the few right ones
        that it stops are others in the next round.
        """
        pairs, weights = self.edited(flips)
        size = 1 << (_SPARSENESS * len(pairs)).bit_length()
        listed = jnp.zeros(size, bool).at[self._hashed(draws, pairs, size)].set(True)
        absent = ~listed[self._hashed(draws, drawn.ends, size)] & (drawn.ends[:, 0] != drawn.ends[:, 1])
        drawn = drawn.only(jnp.where(drawn.deletes, weights[drawn.edge] != 0, absent))
        numbers, size = jnp.arange(len(drawn.live)), 1 << (8 * len(drawn.live)).bit_length()
        places = self._hashed(draws, drawn.ends, size)
        first = jnp.full(size, len(numbers)).at[places].min(jnp.where(drawn.live, numbers, len(numbers)))
        return drawn.only(first[places] == numbers)

    def _hashed(self, draws: Draws, pairs: Any, size: int) -> Int[Array, "pairs"]:
        first, second = (pairs if self.directed else _low_first(pairs)).astype(jnp.uint32).T
        return (mixed(mixed(first + draws.seed) ^ second) & np.uint32(size - 1)).astype(jnp.int32)


def _low_first(pairs: Int[Array, "pairs 2"]) -> Int[Array, "pairs 2"]:
    return jnp.where(pairs[:, :1] < pairs[:, 1:], pairs, pairs[:, ::-1])
