"""Greedy attacks: take a gradient over all pairs, make the best flips, and repeat."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from attacks import degree_test
from attacks.ledger import Ledger
from attacks.pair_gradient import PairGradient
from robustgraph import devices, progress
from robustgraph import pairs as pair_sets
from robustgraph.graph import Graph
from robustgraph.sparse import as_indices

_CPU_TILE, _ACCELERATOR_TILE = 512, 4096


class Openings(NamedTuple):
    """The flips that a ledger allows now, in shapes that stay the same through an attack."""

    taken: Int[Array, "slots 2"]
    """The clean edges and the flips so far, low index first. None of them can be an insertion."""
    deletable: Bool[Array, "slots"]
    open_nodes: Bool[Array, "nodes"]
    degree_class: Int[Array, "nodes"] | None = None
    insertable: Bool[Array, "degrees degrees"] | None = None
    """Under the degree test, whether nodes of two degree classes may be joined."""


def openings(ledger: Ledger, test_degrees: bool) -> Openings:
    taken = np.concatenate([ledger.clean, ledger.flips])
    taken = np.pad(taken, ((0, ledger.capacity - len(taken)), (0, 0)))
    deletable, open_nodes = ledger.allows(taken), (ledger.room > 0) & (ledger.threat.changes != "remove")
    if not test_degrees:
        return Openings(as_indices(taken), jnp.asarray(deletable), jnp.asarray(open_nodes))
    passes = partial(degree_test.passes, pair_sets.degrees(ledger.clean, ledger.num_nodes), ledger.degrees)
    deletable &= passes(ledger.degrees[taken[:, 0]], ledger.degrees[taken[:, 1]], -1)
    # k distinct degrees add up to at least k (k - 1) / 2, which bounds the table's size.
    values, classes = np.unique(ledger.degrees, return_inverse=True)
    values = np.resize(values, math.isqrt(4 * ledger.capacity) + 2)
    table = passes(values[:, None], values, 1)
    return Openings(as_indices(taken), *map(jnp.asarray, (deletable, open_nodes, classes, table)))


def _best_insertions(
    corners: Int[Array, "tiles 2"], gradient: PairGradient, allowed: Openings, size: int
) -> tuple[Float[Array, "nodes"], Int[Array, "nodes"]]:
    """Returns each node's best score in some tiles, and the first partner with that score."""
    count = len(allowed.open_nodes)

    def visit(best: tuple[Array, Array], corner: Array) -> tuple[tuple[Array, Array], None]:
        rows, columns = corner[:, None] + jnp.arange(size, dtype=jnp.int32)
        valid = (rows[:, None] < columns) & allowed.open_nodes[rows, None] & allowed.open_nodes[columns]
        if allowed.insertable is not None and allowed.degree_class is not None:
            valid &= allowed.insertable[allowed.degree_class[rows]][:, allowed.degree_class[columns]]
        scores = jnp.where(valid, gradient.tile(corner[0], corner[1], size), -jnp.inf)
        local = allowed.taken - corner
        scores = scores.at[local[:, 0], local[:, 1]].set(-jnp.inf, mode="drop", wrap_negative_indices=False)
        top = scores.max(axis=1)
        partners = jnp.where(scores == top[:, None], columns, count).min(axis=1)
        improved = top > best[0][rows]
        pairs = zip(best, (top, partners), strict=True)
        top, partners = (old.at[rows].set(jnp.where(improved, new, old[rows])) for old, new in pairs)
        return (top, partners), None

    start = jnp.full(count, -jnp.inf, gradient.offset.dtype), jnp.zeros(count, jnp.int32)
    return jax.lax.scan(visit, start, corners)[0]


@partial(jax.jit, static_argnames=("tile_size", "mesh"))
def best_flips(
    gradient: PairGradient, allowed: Openings, tile_size: int = _CPU_TILE, mesh: Mesh | None = None
) -> tuple[Float[Array, "candidates"], Int[Array, "candidates 2"]]:
    """Returns scores and pairs: each node's best insertion to a later node, and every deletion.

    A flip that is not allowed scores -inf. Insertions are scored tile by tile over the upper triangle, and
    the devices of `mesh` share the tiles.
    """
    count = len(allowed.open_nodes)
    size = -(-count // -(-count // tile_size))
    # The last tile is moved back to fit, and so overlaps the one before it.
    starts = np.minimum(np.arange(0, count, size), count - size)
    corners = starts[np.column_stack(np.triu_indices(len(starts)))].astype(np.int32)

    def scores(corners: Array, gradient: PairGradient, allowed: Openings) -> tuple[Array, Array, Array]:
        top, partners = _best_insertions(corners, gradient, allowed, size)
        deletions = jnp.where(allowed.deletable, -gradient.at(allowed.taken), -jnp.inf)
        if mesh is None:
            return top, partners, deletions
        # Hosts may round differently, so all take the first device's deletions.
        top, partners, deletions = jax.lax.all_gather((top, partners, deletions), devices.AXIS)
        return top.max(axis=0), jnp.where(top == top.max(axis=0), partners, count).min(axis=0), deletions[0]

    if mesh is None:
        top, partners, deletions = scores(jnp.asarray(corners), gradient, allowed)
    else:
        corners = np.pad(corners, ((0, -len(corners) % mesh.size), (0, 0)), mode="edge")
        top, partners, deletions = devices.on_each(mesh, scores, corners, gradient, allowed)
    insertions = jnp.stack([jnp.arange(count, dtype=jnp.int32), partners], axis=1)
    return jnp.concat([top, deletions]), jnp.concat([insertions, allowed.taken])


def _disjoint(pairs: np.ndarray) -> np.ndarray:
    """Drops each pair that shares a node with an earlier one that was kept.

    The steepest pairs are near copies at one node, whose first flip uses up most of what all of them promise.
    """
    used, kept = set(), []
    for number, pair in enumerate(pairs.tolist()):
        if used.isdisjoint(pair):
            used.update(pair)
            kept.append(number)
    return pairs[kept]


def flip_greedily(
    ledger: Ledger,
    gradient: Callable[[int, Graph], PairGradient],
    name: str,
    flips_a_round: int = 1,
    test_degrees: bool = False,
) -> None:
    """Spends the budget in rounds. `gradient` gets the round's number and the graph as it is by then."""
    tile_size = _CPU_TILE if jax.default_backend() == "cpu" else _ACCELERATOR_TILE
    mesh = devices.mesh() if ledger.num_nodes > tile_size else None
    for round_number in range(ledger.budget):
        progress.report(name, ledger.budget - ledger.remaining, ledger.budget)
        if not ledger.remaining:
            break
        found = best_flips(
            gradient(round_number, ledger.graph()), openings(ledger, test_degrees), tile_size, mesh
        )
        scores, pairs = map(np.asarray, found)
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > -np.inf)]
        # The degree test holds for one flip from the present degrees, not for several.
        count = 1 if test_degrees else flips_a_round
        if not ledger.take(pairs[order] if count == 1 else _disjoint(pairs[order]), count):
            break
    progress.report(name, ledger.budget, ledger.budget)
