"""Array operations for rules, each of which works on NumPy arrays and under `jit`."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

State = TypeVar("State")
FAR = 2**30
"""The distance of a node that cannot be reached."""
_UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}


def namespace(*trees: Any) -> Any:
    """Returns `jax.numpy` if any array is JAX's, and else NumPy."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def scattered(how: Literal["add", "min", "max"], start: Any, places: Any, values: Any) -> Any:
    """Returns a copy of `start` into which `values` are folded at `places`, which may repeat."""
    values = values.astype(start.dtype)
    if namespace(start, places, values) is jnp:
        return getattr(jnp.asarray(start).at[places], how)(values)
    _UFUNCS[how].at(result := start.copy(), places, values)
    return result


def settled(xp: Any, step: Callable[[State], tuple[State, Any]], state: State) -> State:
    """Repeats a step, which also returns whether it changed anything, until it does not."""
    if xp is jnp:
        return jax.lax.while_loop(lambda now: now[1], lambda now: step(now[0]), (state, jnp.bool_(True)))[0]
    changed = True
    while changed:
        state, changed = step(state)
    return state


def earlier_sums(accounts: Any, costs: Any) -> Any:
    """Returns for each entry the sum of the costs before it in the same account."""
    xp = namespace(accounts, costs)
    order = xp.argsort(accounts, stable=True)
    ordered, sums = accounts[order], xp.concat([xp.zeros(1, costs.dtype), xp.cumsum(costs[order])])[:-1]
    within = sums - sums[xp.searchsorted(ordered, ordered)]
    return scattered("add", xp.zeros_like(within), order, within)


def distances(starts: Any, senders: Any, receivers: Any) -> Any:
    """Counts the arcs on the shortest path to each node from any that `starts` marks."""
    xp = namespace(starts, senders, receivers)

    def step(known: Any) -> tuple[Any, Any]:
        shorter = scattered("min", known, receivers, known[senders] + 1)
        return shorter, (shorter != known).any()

    return settled(xp, step, xp.where(starts, 0, FAR).astype(np.int32))


def empty_slots(budget: int) -> np.ndarray:
    """Returns slots for so many pairs. One that holds a loop is empty, and near budgets share a shape."""
    return np.zeros((max(1 << budget.bit_length(), 64), 2), np.int32)


def with_pairs(slots: Any, pairs: Any, chosen: Any) -> Any:
    """Puts the `chosen` ones of a list of pairs into empty slots."""
    if not len(pairs):
        return slots
    xp, empty = namespace(slots, pairs, chosen), slots[:, 0] == slots[:, 1]
    places = xp.searchsorted(xp.cumsum(chosen), xp.cumsum(empty))
    new = xp.asarray(pairs, np.int32)[xp.minimum(places, len(pairs) - 1)]
    return xp.where((empty & (places < len(pairs)))[:, None], new, slots)


def holding(slots: Any, pairs: Any, chosen: Any) -> Any:
    """Marks the slots that hold one of the `chosen` pairs, with its ends in this order."""
    return ((slots[:, None] == pairs[None]).all(axis=2) & chosen[None]).any(axis=1)
