"""Chooses moves that lie apart, and shares out the effect of making them all at once."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from attacks.anneal.board import Board, Flips
from robustgraph.models.local_updates import Around

_SWEEPS, _CREDITED_HOPS = 7, 2
_TOP = 2**31 - 1


def apart(moves: Flips, merits: Float[Array, "moves"], around: Around) -> Bool[Array, "moves"]:
    """Picks moves greedily by merit, so that none shares an end with a better one or lies next to it.

    In each sweep, every move that beats all of its rivals is picked, and those rivals then drop out.
    """
    count, num_nodes = len(merits), len(around.nodes)
    near = jnp.where(around.weights != 0, around.nodes, num_nodes)[moves.ends].reshape(count, -1)
    reach, ranks = jnp.hstack([moves.ends, near]), _ranks(merits)

    def sweep(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        running, picked = state
        claims = jnp.where(picked, _TOP, jnp.where(running, ranks, 0))
        strongest = jnp.zeros(num_nodes + 1, jnp.int32).at[moves.ends].max(claims[:, None])[reach].max(axis=1)
        wins = running & (strongest == ranks)
        return running & ~wins & (strongest < _TOP), picked | wins

    return jax.lax.fori_loop(0, _SWEEPS, sweep, (moves.live, jnp.zeros(count, bool)))[1]


def _ranks(merits: Float[Array, "moves"]) -> Int[Array, "moves"]:
    """Returns distinct positive integers in the order of the merits' leading bits, without a sort."""
    bits = jax.lax.bitcast_convert_type(merits.astype(jnp.float32), jnp.int32)
    ordered = ((bits ^ ((bits >> 31) & _TOP)) >> 2) + 2**29
    return (ordered & -(1 << len(merits).bit_length())) + jnp.arange(1, len(merits) + 1, dtype=jnp.int32)


def best(moves: Flips, merits: Float[Array, "moves"], count: int) -> tuple[Int[Array, "count"], Flips]:
    """Returns the places of the best live moves, best first, and those moves."""
    places = jax.lax.top_k(jnp.where(moves.live, merits, -jnp.inf), count)[1]
    return places, moves.at(places)


def credits(board: Board, flips: Flips, moves: Flips, change: Float[Array, "nodes"]) -> Float[Array, "moves"]:
    """Gives each node's `change` to the nearest move within two hops, in the graph after `flips`."""
    pairs, weights = board.edited(flips)
    senders, receivers, present = pairs.T.ravel(), pairs[:, ::-1].T.ravel(), jnp.tile(weights != 0, 2)
    numbers = jnp.where(moves.live, jnp.arange(1, len(moves.live) + 1), 0)
    owners = jnp.zeros(board.num_nodes, jnp.int32).at[moves.ends].max(numbers[:, None])
    for _ in range(_CREDITED_HOPS):
        owners = jnp.where(owners > 0, owners, owners.at[receivers].max(owners[senders] * present))
    return jnp.zeros(len(numbers) + 1, change.dtype).at[owners].add(change)[1:]
