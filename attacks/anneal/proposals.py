"""Finds promising flips with the guide's local updates."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from attacks.anneal.aim import Aim, Softness
from attacks.anneal.board import Board, Flips, insertions
from attacks.anneal.draws import Draws
from attacks.anneal.effort import Shape
from robustgraph.models.local_updates import Activations, Around, Convolution

_RIVALS, _SCREENED_NEAR = 2, 3
_OFFERS = 4
"""The pool is so many times the anchors, and each anchor gets its best partner in each part of it."""
_STRIDE = 1_009
_INTO_ANCHOR = 0.7
_BARRED, _NORMAL = -1e30, 1e-30


class OpenNodes(NamedTuple):
    """The nodes that the threat still lets start an insertion, receive one, and start a deletion."""

    leads: Bool[Array, "nodes"]
    follows: Bool[Array, "nodes"]
    cuts: Bool[Array, "nodes"]


class View(NamedTuple):
    """The graph after the flips that a round keeps, as the guide and the victim see it."""

    board: Board
    aim: Aim
    softness: Softness
    guide: Convolution
    state: Activations
    scores: Float[Array, "nodes classes"]
    around: Around
    shares: Float[Array, "nodes"]
    """Each node's share of the soft count."""

    def near(self, nodes: Int[Array, "*shape"], count: int | None = None) -> Around:
        return Around(self.around.nodes[:, :count][nodes], self.around.weights[:, :count][nodes])


def gains(view: View, moves: Flips) -> Float[Array, "moves"]:
    """Returns what each move alone would add to the soft count, at its ends and their neighbours."""
    ends, near = moves.ends, view.near(moves.ends)
    near = near._replace(weights=near.weights * (near.nodes != ends[:, ::-1, None]))
    changes = view.guide.after(view.state, ends, view.board.change(moves), near)

    def gained(nodes: Array, change: Array) -> Array:
        margins = view.aim.margin(view.scores[nodes] + change, nodes)
        return view.aim.soft(margins, nodes, view.softness) - view.shares[nodes]

    at_ends = gained(ends, changes.own) + jnp.sum(
        gained(near.nodes, changes.near) * (near.weights != 0), axis=2
    )
    return at_ends.sum(axis=1)


def drawn(view: View, draws: Draws, shape: Shape, open_: OpenNodes, freed: Flips, doubt: Array) -> Flips:
    """Returns new moves at the ends of `freed` and at other nodes: with good partners, random ones, and cuts.

    `doubt` blurs the choice of partners, where the guide is not the victim.
    """
    count, (frail, light) = shape.blocks * shape.anchors, _appeal(view)
    leading, following = frail + 0.01 * light, (frail + 0.3 * light) * open_.follows
    lotteries = [leading * open_.leads, following, light * open_.follows, leading * open_.cuts]
    counts = count, (_OFFERS - 1) * count, count // 4, count // 2
    anchors, partners, strangers, cut = draws.weighted("nodes", jnp.stack(lotteries), counts)
    # The drawn nodes are in order, so the freed ends take places that are spread over them.
    ends = freed.ends.ravel()
    places = (jnp.arange(len(ends)) * _STRIDE + draws.below("turn", jnp.int32(count))) % count
    usable = jnp.repeat(freed.live, 2) & open_.leads[ends]
    anchors = anchors.at[jnp.where(usable, places, count)].set(ends, mode="drop")
    pools = jnp.concat([anchors, partners]).reshape(-1, shape.blocks).T

    def screened(block: tuple[Array, Array]) -> Array:
        return _screened(view, draws.at(block[0]), block[1], open_.follows, doubt)

    offers = jax.lax.map(screened, (jnp.arange(shape.blocks), pools)).reshape(-1, 2)
    few = anchors[::4]
    strangers = strangers[draws.below("stranger", jnp.full(len(few), len(few)))]
    pairs = jnp.concat([offers, jnp.stack([few, strangers], axis=1)])
    if view.board.directed:  # an arc acts mostly on the node that it points to
        turned = (draws.uniform("direction", len(pairs)) < _INTO_ANCHOR) & open_.leads[pairs[:, 1]]
        pairs = jnp.where((turned & open_.follows[pairs[:, 0]])[:, None], pairs[:, ::-1], pairs)
    cut = jnp.concat([cut, anchors[places[: count // 4]]])
    return insertions(pairs).joined(view.board.deletions(draws, cut))


def _appeal(view: View) -> tuple[Float[Array, "nodes"], Float[Array, "nodes"]]:
    """Returns two distributions: over frail targets and their neighbours, and over nodes of low degree."""
    aim, degree = view.aim, (view.state.degree - 1) / view.board.inserted + 0.5
    light = jax.lax.rsqrt(degree) / degree
    margins = jnp.nan_to_num(aim.margin(view.scores, jnp.arange(len(degree))) / aim.unit)
    frail = aim.weights * light * jnp.where(margins >= 0, 1 / (1 + jnp.abs(margins)), 0.05)
    frail += 0.5 * jnp.sum((frail / (degree + 1))[view.around.nodes] * (view.around.weights != 0), axis=1)
    return frail / frail.sum(), light / light.sum()


def _screened(view: View, draws: Draws, pool: Array, follows: Array, doubt: Array) -> Int[Array, "moves 2"]:
    """Scores all pairs of an anchor and a node of the pool to first order, by two products."""
    aim, near, count = view.aim, view.near(pool, _SCREENED_NEAR), len(pool) // _OFFERS
    linear = view.guide.linearised(view.state, pool, view.board.inserted, near)
    own, own_ways = aim.ways(view.scores[pool] + linear.alone.own, pool, _RIVALS)
    others, near_ways = aim.ways(view.scores[near.nodes] + linear.alone.near, near.nodes, 1)
    margins, present = jnp.vstack([own, others[0].T]), (near.weights != 0).T
    hearing = jnp.hstack([linear.own(own_ways.swapaxes(0, 1)), linear.near(near_ways[0])]).swapaxes(0, 1)
    now = view.shares[pool] + jnp.sum(present * view.shares[near.nodes].T, axis=0)

    def gained(moved: Array, side: Any) -> Array:
        closest = functools.reduce(jnp.minimum, list(moved[:_RIVALS]))
        total = aim.soft(closest, pool[side], view.softness) - now[side]
        for place, row in enumerate(moved[_RIVALS:]):
            total += present[place][side] * aim.soft(row, near.nodes[:, place][side], view.softness)
        return total

    at_anchors = margins[:, :count, None] + hearing[:, :count] @ linear.voice.T
    at_partners = margins[:, None] + jnp.einsum("aw,rpw->rap", linear.voice[:count], hearing)
    total = gained(at_anchors, (slice(count), None)) + gained(at_partners, (None, slice(None)))
    total *= 1 + doubt * draws.uniform("doubt", *total.shape)
    total = jnp.where((pool[:count, None] != pool[None]) & follows[None, pool], total, _BARRED)
    best = _place_of_largest(total.reshape(count, _OFFERS, count)) + count * jnp.arange(_OFFERS)[None]
    return jnp.stack([jnp.repeat(pool[:count], _OFFERS), pool[best.ravel()]], axis=1)


def _place_of_largest(values: Float[Array, "*rows places"]) -> Int[Array, "*rows"]:
    """Is `argmax`, but for near ties. XLA vectorises a plain maximum, so a place rides in the last bits."""
    last_bits = (1 << (values.shape[-1] - 1).bit_length()) - 1
    bits = jax.lax.bitcast_convert_type(jnp.where(values > _BARRED, values + _NORMAL, _BARRED), jnp.int32)
    marked = (bits & ~last_bits) | jax.lax.broadcasted_iota(jnp.int32, values.shape, values.ndim - 1)
    largest = jax.lax.bitcast_convert_type(marked, jnp.float32).max(axis=-1)
    return jax.lax.bitcast_convert_type(largest, jnp.int32) & last_bits
