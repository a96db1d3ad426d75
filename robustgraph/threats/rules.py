"""Constraints in their compiled form: arrays, with pure functions that work on NumPy and under `jit`.

Flips come in batches of any shape: `pairs` is (..., 2), and `deletes` marks those that remove a clean edge.
The rules do not know the total budget, nor which pairs are flipped already. Their caller keeps both.
"""

import functools
import operator
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from robustgraph.threats.arrays import earlier_sums, namespace, scattered, settled
from robustgraph.threats.projection import project


class Rule(struct.PyTreeNode):
    """One compiled constraint. A mask writes `allows`. One with room to use up also writes the rest.

    On an undirected graph its answers must not depend on the order of a pair's ends.
    """

    pairwise: ClassVar[bool] = True
    """Whether it can refuse an insertion although `ends` marks both of its nodes in some way."""
    sided: ClassVar[bool] = False
    """Whether it allows just the insertions from a node that `ends` marks as acting to one of the others."""
    projects: ClassVar[bool] = False
    """Whether `shrink` takes extents of any size, and so comes before the projection onto the budget."""

    @property
    def makes_room(self) -> bool:
        """Whether one flip can make it allow another."""
        return False

    def allows(self, pairs: Any, deletes: Any) -> Any:
        """Says for each flip whether it could be the next one."""
        raise NotImplementedError(f"{type(self).__name__} must write `allows`.")

    def allows_in_turn(self, pairs: Any, deletes: Any, amounts: Any, made: Any) -> Any:
        """Says for each flip of a list whether its amount fits after those before it that are `made`."""
        return self.allows(pairs, deletes)

    def upheld(self, pairs: Any, deletes: Any, made: Any) -> Any:
        """Keeps those of the `made` flips of a list that fit together, the earlier ones first.

        It serves a limit on whole sets, for which `allows_in_turn` has no quick answer.
        """
        return made

    def allows_together(self, pairs: Any, deletes: Any) -> Any:
        """Marks all flips of a list, on the host, just if the graph after all of them is allowed."""
        every = np.ones(len(pairs), bool)
        return self.upheld(pairs, deletes, self.allows_in_turn(pairs, deletes, every.astype(np.int32), every))

    def spend(self, pairs: Any, deletes: Any, amounts: Any) -> Self:
        """Returns the rule after each flip was made `amounts` times, which is 1 or 0."""
        return self

    def refund(self, pairs: Any, deletes: Any, amounts: Any) -> Self:
        """Undoes `spend`, by default by spending the negated amounts."""
        return self.spend(pairs, deletes, -amounts)

    def ends(self, deletes: bool) -> tuple[Any, Any]:
        """Marks the nodes that may be the acting end of one kind of flip, and those that may be the other."""
        return True, True

    def overdrawn(self, start: Any) -> Any:
        """Marks the nodes at which it is broken, now that a flip that made room was taken back."""
        return False

    def room_for_flips(self) -> float:
        """Says how many more flips it allows in all, at most."""
        return np.inf

    def room_for_links(self) -> Any:
        """Says how many injected nodes may link to each real one. Only a limit at a node holds for those."""
        return np.inf

    def room_for_edits(self) -> Any:
        """Says how many of each node's features may be edited."""
        return np.inf

    def shrink(self, pairs: Any, deletes: Any, extent: Any) -> Any:
        """Lowers the extents of relaxed flips, each of which is allowed alone, until they fit together."""
        return extent


class KindMask(Rule):
    """Allows only deletions, or only insertions."""

    pairwise = False

    deletions: bool = struct.field(pytree_node=False)

    def allows(self, pairs: Any, deletes: Any) -> Any:
        return deletes == self.deletions

    def ends(self, deletes: bool) -> tuple[Any, Any]:
        return deletes == self.deletions, deletes == self.deletions


class NodeMask(Rule):
    """Allows the flips whose ends are both `free`."""

    pairwise = False

    free: Any

    def allows(self, pairs: Any, deletes: Any) -> Any:
        return namespace(self, pairs).asarray(self.free)[pairs].all(axis=-1)

    def ends(self, deletes: bool) -> tuple[Any, Any]:
        return self.free, self.free

    def room_for_links(self) -> Any:
        return np.where(self.free, np.inf, 0)

    def room_for_edits(self) -> Any:
        return self.room_for_links()


class Room(Rule):
    """What is `left` in each of some accounts. A subclass says which of them a flip is charged to."""

    left: Any

    def charges(self, pairs: Any, deletes: Any) -> tuple[Any, Any]:
        """Returns the accounts of each flip, along a last axis, and the cost to each of them."""
        raise NotImplementedError(f"{type(self).__name__} must write `charges`.")

    def admits(self, pairs: Any) -> Any:
        """Says which pairs may be flipped where there is room."""
        return True

    def allows(self, pairs: Any, deletes: Any) -> Any:
        return self._covers(*self.charges(pairs, deletes), 0) & self.admits(pairs)

    def allows_in_turn(self, pairs: Any, deletes: Any, amounts: Any, made: Any) -> Any:
        accounts, costs = self.charges(pairs, deletes)
        costs = costs * amounts[:, None]
        earlier = earlier_sums(accounts.ravel(), (costs * made[:, None]).ravel())
        return self._covers(accounts, costs, earlier.reshape(accounts.shape)) & self.admits(pairs)

    def spend(self, pairs: Any, deletes: Any, amounts: Any) -> Self:
        accounts, costs = self.charges(pairs, deletes)
        return self.replace(left=scattered("add", self.left, accounts, -costs * amounts[..., None]))

    def allows_together(self, pairs: Any, deletes: Any) -> Any:
        """The flips that make room go first."""
        order = np.argsort(self.charges(pairs, deletes)[1].sum(axis=1), kind="stable")
        return super().allows_together(pairs[order], deletes[order])[np.argsort(order)]

    def _covers(self, accounts: Any, costs: Any, used: Any) -> Any:
        left = namespace(self, accounts).asarray(self.left)
        return ((costs <= 0) | (costs + used <= left[accounts])).all(axis=-1)


class NodeRoom(Room):
    """The room left at each node. A flip is charged to both of its ends, and a negative cost makes room."""

    pairwise = False

    insertion_cost: int = struct.field(pytree_node=False, default=1)
    deletion_cost: int = struct.field(pytree_node=False, default=1)

    @property
    def makes_room(self) -> bool:
        return min(self.insertion_cost, self.deletion_cost) < 0

    def charges(self, pairs: Any, deletes: Any) -> tuple[Any, Any]:
        xp = namespace(pairs, deletes)
        costs = xp.where(deletes, self.deletion_cost, self.insertion_cost)
        return pairs, xp.broadcast_to(costs[..., None], pairs.shape)

    def ends(self, deletes: bool) -> tuple[Any, Any]:
        cost = self.deletion_cost if deletes else self.insertion_cost
        has_room = (self.left >= cost) | (cost <= 0)
        return has_room, has_room

    def room_for_links(self) -> Any:
        return np.maximum(self.left, 0) // self.insertion_cost if self.insertion_cost > 0 else np.inf

    def overdrawn(self, start: Any) -> Any:
        return (self.left < 0) & (self.left < start.left)

    def shrink(self, pairs: Any, deletes: Any, extent: Any) -> Any:
        """Scales the pairs of an overloaded node down to fit."""
        costs, left = jnp.maximum(self.charges(pairs, deletes)[1][:, 0], 0), jnp.maximum(self.left, 0)
        load = jax.ops.segment_sum(jnp.tile(costs * extent, 2), pairs[:, ::-1].T.ravel(), len(left))
        share = jnp.where(load > left, left / load, 1)
        return jnp.where(costs > 0, extent * share[pairs].min(axis=1), extent)


class GroupRoom(Room):
    """The room left in each group of nodes, such as a graph of a collection. No flip joins two groups."""

    projects = True

    group_of: Any

    def charges(self, pairs: Any, deletes: Any) -> tuple[Any, Any]:
        xp = namespace(self, pairs)
        groups = xp.asarray(self.group_of)[pairs[..., :1]]
        return groups, xp.ones_like(groups)

    def admits(self, pairs: Any) -> Any:
        groups = namespace(self, pairs).asarray(self.group_of)[pairs]
        return groups[..., 0] == groups[..., 1]

    def ends(self, deletes: bool) -> tuple[Any, Any]:
        has_room = namespace(self).asarray(self.left > 0)[self.group_of]
        return has_room, has_room

    def room_for_flips(self) -> float:
        return float(self.left.sum())

    def shrink(self, pairs: Any, deletes: Any, extent: Any) -> Any:
        return project(extent, self.left, self.charges(pairs, deletes)[0][:, 0])


class Rules(struct.PyTreeNode):
    """All the rules of a threat on one graph. Spending keeps its shapes, so it can be a loop's state."""

    each: tuple[Rule, ...]
    num_nodes: int = struct.field(pytree_node=False)

    @property
    def groups(self) -> GroupRoom | None:
        """The rule that divides the budget among groups of nodes, if there is one."""
        return next((rule for rule in self.each if isinstance(rule, GroupRoom)), None)

    @property
    def lasting(self) -> Self:
        """The rules whose refusal no other flip can lift. They allow every flip of every allowed set."""
        return self.replace(each=tuple(rule for rule in self.each if not rule.makes_room))

    def allows(self, pairs: Any, deletes: Any) -> Any:
        """Says for each flip whether it could be the next one."""
        answers = (rule.allows(pairs, deletes) for rule in self.each)
        return functools.reduce(operator.and_, answers, pairs[..., 0] != pairs[..., 1])

    def allows_in_turn(self, pairs: Any, deletes: Any, made: Any, amounts: Any = None) -> Any:
        """Says for each flip of a list whether it is allowed after those before it that are `made`."""
        amounts = namespace(pairs).ones(len(pairs), np.int32) if amounts is None else amounts
        answers = (rule.allows_in_turn(pairs, deletes, amounts, made) for rule in self.each)
        return functools.reduce(operator.and_, answers, pairs[:, 0] != pairs[:, 1])

    def allows_together(self, pairs: np.ndarray, deletes: np.ndarray) -> np.ndarray:
        """Marks all flips of a list, on the host, just if the graph after all of them is allowed."""
        answers = (rule.allows_together(pairs, deletes) for rule in self.each)
        return functools.reduce(operator.and_, answers, pairs[:, 0] != pairs[:, 1])

    def select(self, pairs: Any, deletes: Any, wanted: Any, amounts: Any = None) -> Any:
        """Marks the `wanted` flips that a pass down the list would make, skipping those that no longer fit.

        `amounts` makes them relaxed flips, each of which is kept whole or not at all. A flip's fate depends
        only on those before it, so repeating one batched test settles on that pass's answer, in a few rounds.
        Whole flips that a rule does not uphold are then struck off, and the pass is made again.
        """
        xp = namespace(self, pairs, deletes, wanted, amounts)
        joint = [rule for rule in self.each if type(rule).upheld is not Rule.upheld and amounts is None]

        def one_pass(wanted: Any) -> Any:
            def again(state: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
                made = wanted & self.allows_in_turn(pairs, deletes, state[0], amounts)
                # Each round settles one more flip at least, unless rounding blurs the sums of `amounts`.
                return (made, state[1] + 1), (made != state[0]).any() & (state[1] < len(pairs))

            return settled(xp, again, (wanted, np.int32(0)))[0]

        def strike(state: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
            kept = made = one_pass(state[0])
            for rule in joint:
                kept = rule.upheld(pairs, deletes, kept)
            return (state[0] & (kept == made), made), (kept != made).any()

        return settled(xp, strike, (wanted, wanted))[1] if joint else one_pass(wanted)

    def spend(self, pairs: Any, deletes: Any, mask: Any = True) -> Self:
        """Returns the rules after the flips that `mask` marks. It does not ask whether they are allowed."""
        amounts = _amounts(pairs, mask)
        return self.replace(each=tuple(rule.spend(pairs, deletes, amounts) for rule in self.each))

    def refund(self, pairs: Any, deletes: Any, mask: Any = True) -> Self:
        """Undoes `spend`. Taking back a flip that made room for others can overdraw a rule."""
        amounts = _amounts(pairs, mask)
        return self.replace(each=tuple(rule.refund(pairs, deletes, amounts) for rule in self.each))

    def ends(self, deletes: bool) -> tuple[Any, Any]:
        """Marks the nodes that may be the acting end of one kind of flip, and those that may be the other.

        The masks say where to look for flips. Only `allows` has the last word.
        """
        acting = other = namespace(self).ones(self.num_nodes, bool)
        for acts, receives in (rule.ends(deletes) for rule in self.each):
            acting, other = acting & acts, other & receives
        return acting, other

    def overdrawn(self, start: Self) -> Any:
        """Marks the nodes at which a rule is broken by the flips that were made since `start`."""
        marks = (rule.overdrawn(first) for rule, first in zip(self.each, start.each, strict=True))
        return functools.reduce(operator.or_, marks, namespace(self).zeros(self.num_nodes, bool))

    def room_for_links(self) -> np.ndarray:
        """Says how many injected nodes may link to each real one. Without a limit it is infinite."""
        return self._least(rule.room_for_links() for rule in self.each)

    def room_for_edits(self) -> np.ndarray:
        """Says how many of each node's features may be edited, likewise."""
        return self._least(rule.room_for_edits() for rule in self.each)

    def _least(self, rooms: Any) -> np.ndarray:
        return functools.reduce(np.minimum, rooms, np.full(self.num_nodes, np.inf))

    def project(self, pairs: Any, deletes: Any, extent: Any, budget: Any) -> Any:
        """Projects relaxed flips onto the budget or its groups' shares, then shrinks them to fit the rest."""
        for rule in (rule for rule in self.each if rule.projects):
            extent = rule.shrink(pairs, deletes, extent)
        if self.groups is None:
            extent = project(extent, budget)
        for rule in (rule for rule in self.each if not rule.projects):
            extent = rule.shrink(pairs, deletes, extent)
        return extent


def _amounts(pairs: Any, mask: Any) -> Any:
    xp = namespace(pairs, mask)
    return xp.broadcast_to(xp.where(mask, 1, 0), pairs.shape[:-1])
