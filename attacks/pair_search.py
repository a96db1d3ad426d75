"""Finds the steepest allowed flips among all pairs, in tiles, so that no N × N array is stored."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from attacks import degree_test
from attacks.pair_gradient import PairGradient
from robustgraph import devices
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.sparse import as_indices
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.rules import Rule

_CPU_TILE, _SMALLEST_TILE, _ACCELERATOR_TILE = 128, 48, 4096


def default_tile_size(num_nodes: int, only_best: bool) -> int:
    """Small tiles let bounds rule out more pairs. On a large graph too many remain for that to pay."""
    if jax.default_backend() != "cpu":
        return _ACCELERATOR_TILE
    return int(np.clip(num_nodes // 48, _SMALLEST_TILE, _CPU_TILE)) if only_best else _CPU_TILE


class AllowedFlips(NamedTuple):
    """The flips that a ledger allows now, in shapes that stay the same through an attack."""

    taken: Int[Array, "slots 2"]
    """The clean edges and the flips so far, low index first. None of them can be an insertion."""
    deletable: Bool[Array, "slots"]
    open_nodes: Bool[Array, "nodes"]
    degree_class: Int[Array, "nodes"] | None = None
    insertable: Bool[Array, "degrees degrees"] | None = None
    """Under the degree test, whether nodes of two degree classes may be joined."""
    pairwise: tuple[Rule, ...] = ()
    """The rules that `open_nodes` does not capture, which are asked about each pair of a tile."""
    original: Int[Array, "nodes"] | None = None
    """Once renumbered, the number by which those rules know each node."""

    def renumbered(self, order: Int[Array, "nodes"]) -> "AllowedFlips":
        place = jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=order.dtype))
        return self._replace(
            taken=_low_first(place[self.taken]),
            open_nodes=self.open_nodes[order],
            original=order,
            degree_class=None if self.degree_class is None else self.degree_class[order],
        )


def _low_first(pairs: Int[Array, "pairs 2"]) -> Int[Array, "pairs 2"]:
    return jnp.stack([pairs.min(axis=1), pairs.max(axis=1)], axis=1)


def allowed_flips(ledger: Ledger, test_degrees: bool) -> AllowedFlips:
    taken = np.concatenate([ledger.clean, ledger.flips])
    taken = np.pad(taken, ((0, ledger.capacity - len(taken)), (0, 0)))
    deletable, open_nodes = ledger.allows(taken), np.logical_or(*ledger.rules.ends(False))
    pairwise = tuple(rule for rule in ledger.rules.each if rule.pairwise)
    if not test_degrees:
        return AllowedFlips(
            as_indices(taken), jnp.asarray(deletable), jnp.asarray(open_nodes), pairwise=pairwise
        )
    passes = partial(degree_test.passes, pair_sets.degrees(ledger.clean, ledger.num_nodes), ledger.degrees)
    deletable &= passes(ledger.degrees[taken[:, 0]], ledger.degrees[taken[:, 1]], -1)
    # k distinct degrees add up to at least k (k - 1) / 2, which bounds the table's size.
    values, classes = np.unique(ledger.degrees, return_inverse=True)
    values = np.resize(values, math.isqrt(4 * ledger.capacity) + 2)
    table = passes(values[:, None], values[None], 1)
    return AllowedFlips(
        as_indices(taken), *map(jnp.asarray, (deletable, open_nodes, classes, table)), pairwise=pairwise
    )


def _best_insertions(
    corners: Int[Array, "tiles 2"],
    gradient: PairGradient,
    allowed: AllowedFlips,
    size: int,
    bounds: Float[Array, "nodes"] | None = None,
) -> tuple[Float[Array, "nodes"], Int[Array, "nodes"]]:
    """Returns each node's best score in some tiles, and the first partner with that score.

    With `bounds`, which must be in falling order, it skips each tile that cannot hold the best score of all.
    """
    count = len(allowed.open_nodes)

    def visit(best: tuple[Array, Array], corner: Array) -> tuple[Array, Array]:
        rows, columns = corner[:, None] + jnp.arange(size, dtype=jnp.int32)[None]
        valid = (rows[:, None] < columns[None]) & allowed.open_nodes[rows, None]
        valid &= allowed.open_nodes[None, columns]
        if allowed.insertable is not None and allowed.degree_class is not None:
            valid &= allowed.insertable[allowed.degree_class[rows]][:, allowed.degree_class[columns]]
        for rule in allowed.pairwise:
            pairs = jnp.stack(jnp.meshgrid(rows, columns, indexing="ij"), axis=-1)
            pairs = pairs if allowed.original is None else allowed.original[pairs]
            valid &= rule.allows(pairs, jnp.zeros_like(valid))
        scores = jnp.where(valid, gradient.tile(corner[0], corner[1], size), -jnp.inf)
        local = allowed.taken - corner[None]
        scores = scores.at[local[:, 0], local[:, 1]].set(-jnp.inf, mode="drop", wrap_negative_indices=False)
        top = scores.max(axis=1)
        partners = jnp.where(scores == top[:, None], columns, count).min(axis=1)
        improved = top > best[0][rows]
        pairs = zip(best, (top, partners), strict=True)
        top, partners = (old.at[rows].set(jnp.where(improved, new, old[rows])) for old, new in pairs)
        return top, partners

    start = jnp.full(count, -jnp.inf, gradient.offset.dtype), jnp.zeros(count, jnp.int32)
    if bounds is None:
        return jax.lax.scan(lambda best, corner: (visit(best, corner), None), start, corners)[0]
    ceilings = jnp.append(bounds[corners].sum(axis=1), jnp.inf)

    def step(carry: tuple[Array, tuple[Array, Array]]) -> tuple[Array, tuple[Array, Array]]:
        number, best = carry[0], visit(carry[1], corners[carry[0]])
        record = best[0].max()
        return jax.lax.while_loop(
            lambda later: ceilings[later] < record, lambda later: later + 1, number + 1
        ), best

    return jax.lax.while_loop(lambda carry: carry[0] < len(corners), step, (jnp.int32(0), start))[1]


def _corners(count: int, size: int, shares: int) -> np.ndarray:
    """Lists the tiles of the upper triangle, dealt out in turn to each of `shares` devices."""
    # The last tile is moved back to fit, and so overlaps the one before it.
    starts = np.minimum(np.arange(0, count, size), count - size)
    corners = starts[np.column_stack(np.triu_indices(len(starts)))].astype(np.int32)
    corners = np.pad(corners, ((0, -len(corners) % shares), (0, 0)), mode="edge")
    return corners.reshape(-1, shares, 2).swapaxes(0, 1).reshape(-1, 2)


@partial(jax.jit, static_argnames=("tile_size", "mesh", "only_best"))
def best_flips(
    gradient: PairGradient,
    allowed: AllowedFlips,
    tile_size: int = _CPU_TILE,
    mesh: Mesh | None = None,
    only_best: bool = False,
) -> tuple[Float[Array, "candidates"], Int[Array, "candidates 2"]]:
    """Returns scores and pairs: each node's best insertion to a later node, and every deletion.

    A flip that is not allowed scores -inf. Insertions are scored tile by tile, and the devices of `mesh`
    share the tiles. With `only_best`, only the best insertion of all is sure to be there. The nodes are then
    sorted by their bounds, which rules out most tiles, since Mettack's steep pairs lie at training nodes.
    """
    count = len(allowed.open_nodes)
    size = -(-count // -(-count // tile_size))

    def agreed(x: Array) -> Array:
        """Hosts may round differently, so all take the first device's."""
        return x if mesh is None else jax.lax.all_gather(x, devices.AXIS)[0]

    def scores(corners: Array, gradient: PairGradient, allowed: AllowedFlips) -> tuple[Array, Array]:
        deletions = agreed(jnp.where(allowed.deletable, -gradient.at(allowed.taken), -jnp.inf))
        order = jnp.arange(count, dtype=jnp.int32)
        if only_best:
            bounds = agreed(jnp.where(allowed.open_nodes, gradient.bounds(), -jnp.inf))
            order = jnp.argsort(-bounds).astype(jnp.int32)
            sorted_problem = gradient.renumbered(order), allowed.renumbered(order)
            top, partners = _best_insertions(corners, *sorted_problem, size, bounds[order])
        else:
            top, partners = _best_insertions(corners, gradient, allowed, size)
        if mesh is not None:
            tops, partners = jax.lax.all_gather((top, partners), devices.AXIS)
            top = tops.max(axis=0)
            partners = jnp.where(tops == top, partners, count).min(axis=0)
        insertions = _low_first(jnp.stack([order, order[partners]], axis=1))
        return jnp.concat([top, deletions]), jnp.concat([insertions, allowed.taken])

    if mesh is None:
        return scores(jnp.asarray(_corners(count, size, 1)), gradient, allowed)
    return devices.on_each(mesh, scores, _corners(count, size, mesh.size), gradient, allowed)
