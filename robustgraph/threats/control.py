"""The limit that every edit is made by a node that the attacker controls, each within its own budget."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from flax import struct

from robustgraph.errors import InputError, counted
from robustgraph.settings import check_number
from robustgraph.threats import arrays
from robustgraph.threats.arrays import FAR, distances, namespace, scattered, settled
from robustgraph.threats.constraints import CleanGraph, Constraint, marked
from robustgraph.threats.projection import project
from robustgraph.threats.rules import Rule


@dataclasses.dataclass(frozen=True)
class Controlled(Constraint):
    """Every edit is made by one of these nodes: an end of a pair, the source of an arc, a feature's owner.

    Attributes:
      own_budget: the most edits that each of them makes, flips and feature edits together. The other end of a
        flip is not charged, and a pair of two controlled nodes is charged to whichever can afford it.
    """

    nodes: tuple[int, ...] = ()
    own_budget: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", tuple(sorted({int(node) for node in self.nodes})))
        if not self.nodes:
            raise InputError("`controlled` must name at least one node.")
        if self.own_budget is not None:
            check_number("`own_budget`", self.own_budget, whole=True, at_least=0, below=FAR)

    def compile(self, clean: CleanGraph) -> Rule:
        acting, directed = marked(self.nodes, clean, "Controlled"), clean.graph.adjacency.directed
        if self.own_budget is None:
            return ActingMask(acting, directed)
        shared = arrays.empty_slots(0 if directed else clean.budget)
        left = (acting * self.own_budget).astype(np.int32)
        return OwnRoom(left > 0, directed, acting, left, shared)

    def own_parts(self, clean: CleanGraph) -> np.ndarray | None:
        if self.own_budget is None or clean.budget < self.most_edits(0):
            return None
        return marked(self.nodes, clean, "Controlled") * self.own_budget

    def most_edits(self, usual: int) -> int:
        """Returns the edits that the nodes can make in all, at `usual` each if they have no budget."""
        return len(self.nodes) * (usual if self.own_budget is None else self.own_budget)

    def describe(self) -> str:
        each = "" if self.own_budget is None else f", at most {self.own_budget:,} each"
        return f"edits only by {counted(len(self.nodes), 'controlled node')}{each}"


class ActingMask(Rule):
    """Allows the arcs from an `acting` node, and the undirected pairs that hold one."""

    sided = True

    acting: Any
    directed: bool = struct.field(pytree_node=False)

    def allows(self, pairs: Any, deletes: Any) -> Any:
        acts = namespace(self, pairs).asarray(self.acting)[pairs]
        return acts[..., 0] if self.directed else acts.any(axis=-1)

    def ends(self, deletes: bool) -> tuple[Any, Any]:
        return self.acting, True

    def room_for_edits(self) -> Any:
        return np.where(self.acting, np.inf, 0)


class OwnRoom(ActingMask):
    """Charges each flip to one controlled end. `acting` marks the nodes that can pay for one more.

    A flip between two controlled nodes is handed to its other end when the first needs the room, along whole
    chains of such flips. So a set is allowed exactly if there is some way to share out its cost.

    Attributes:
      left: the room at each node, as the flips are now shared out.
      shared: slots for the flips that either end could pay for, each with the one that does first.
    """

    projects = True

    controlled: Any
    left: Any
    shared: Any

    def upheld(self, pairs: Any, deletes: Any, made: Any) -> Any:
        xp, listed = namespace(self, pairs, made), self._payers(pairs)
        left = scattered("add", self.left, listed[:, 0], -made.astype(np.int32))
        listed = xp.where(made[:, None], listed, listed[:, :1])
        left, both = self._balanced(left, xp.concat([self.shared, listed]))
        payers, counts = both[len(self.shared) :, 0], made.astype(np.int32)
        return made & (arrays.earlier_sums(payers, counts) < scattered("add", left, payers, counts)[payers])

    def spend(self, pairs: Any, deletes: Any, amounts: Any) -> Self:
        listed, made = self._payers(pairs.reshape(-1, 2)), amounts.ravel() > 0
        left = scattered("add", self.left, listed[:, 0], -made.astype(np.int32))
        shared = arrays.with_pairs(self.shared, listed, made & (listed[:, 0] != listed[:, 1]))
        return self._with(*self._balanced(left, shared))

    def refund(self, pairs: Any, deletes: Any, amounts: Any) -> Self:
        listed, undone = self._payers(pairs.reshape(-1, 2)), amounts.ravel() > 0
        either = listed[:, 0] != listed[:, 1]
        gone = arrays.holding(self.shared, listed, undone & either)
        gone |= arrays.holding(self.shared, listed[:, ::-1], undone & either)
        left = scattered("add", self.left, listed[:, 0], undone & ~either)
        left = scattered("add", left, self.shared[:, 0], gone)
        return self._with(*self._balanced(left, self.shared * ~gone[:, None]))

    def overdrawn(self, start: Any) -> Any:
        return self.left < 0

    def room_for_flips(self) -> float:
        return float(np.sum(self.left, dtype=np.int64))

    def room_for_edits(self) -> Any:
        return np.maximum(self.left, 0)

    def shrink(self, pairs: Any, deletes: Any, extent: Any) -> Any:
        """Projects onto each node's room. A shared flip counts at the end that has less else to pay for."""
        first, second = self._payers(pairs).T
        sole = jnp.clip(extent, 0, 1) * (first == second)
        load = scattered("add", jnp.zeros(len(self.left)), first, sole) - self.left
        payers = jnp.where(load[second] < load[first], second, first)
        return project(extent, jnp.maximum(self.left, 0), payers)

    def _payers(self, pairs: Any) -> Any:
        """Returns the end that is charged first and the one that could take over, which may be the same."""
        xp = namespace(self, pairs)
        first, second = pairs[..., 0], pairs[..., 0 if self.directed else 1]
        low, high, controlled = (
            xp.minimum(first, second),
            xp.maximum(first, second),
            xp.asarray(self.controlled),
        )
        ends = xp.where(controlled[low], low, high), xp.where(controlled[high], high, low)
        return xp.stack(ends, axis=-1).astype(np.int32)

    def _with(self, left: Any, shared: Any) -> Self:
        acting = left > 0 if self.directed else distances(left > 0, shared[:, 1], shared[:, 0]) < FAR
        return self.replace(left=left, shared=shared, acting=acting)

    def _balanced(self, left: Any, shared: Any) -> tuple[Any, Any]:
        """Moves room along the shared flips to the overdrawn nodes, as far as a maximum flow would."""
        xp = namespace(left, shared)
        numbers = xp.arange(len(shared), dtype=np.int32)

        def hand_over(state: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
            left, shared = state
            payers, others = shared.T
            away = distances(left < 0, payers, others)
            handed = (left[others] > 0) & (away[payers] + 1 == away[others])
            for side in (others, payers):  # a node takes one flip at a time, and gives one
                last = scattered("max", xp.full_like(left, -1), side, xp.where(handed, numbers, -1))
                handed &= last[side] == numbers
            left = scattered("add", scattered("add", left, payers, handed), others, -handed.astype(np.int32))
            return (left, xp.where(handed[:, None], shared[:, ::-1], shared)), handed.any()

        return (left, shared) if self.directed else settled(xp, hand_over, (left, shared))
