"""Random draws that belong to a pair of nodes rather than to a place in an array.

Sorting, padding, packing and batching the edges then cannot change a result.
"""

import math

import jax
import jax.numpy as jnp
from jax.extend.random import threefry2x32_p
from jaxtyping import Array, Bool, Int, PRNGKeyArray, UInt32

from robustgraph.graphs.graph import Edges


def arc_bits(
    key: PRNGKeyArray, senders: Int[Array, "arcs"], receivers: Int[Array, "arcs"]
) -> UInt32[Array, "arcs"]:
    """Returns 32 random bits for each ordered pair: the Threefry cipher applied to the pair itself."""
    secret = jax.random.bits(key, (2,), jnp.uint32)
    return threefry2x32_p.bind(
        secret[0], secret[1], senders.astype(jnp.uint32), receivers.astype(jnp.uint32)
    )[0]


def survivors(key: PRNGKeyArray, adjacency: Edges, beta: float) -> Bool[Array, "edges"]:
    """Tosses one coin an edge, which drops it with probability `beta`. An arc and its reverse have one each.

    The probability is rounded up to a multiple of 2^-32. Certified radii grow with it, so they stay valid.
    """
    pairs, threshold = adjacency.pairs, math.ceil(beta * 2**32)
    if threshold in (0, 2**32):
        return jnp.full(len(pairs), threshold == 0)
    ends = (pairs[:, 0], pairs[:, 1]) if adjacency.directed else (pairs.min(axis=1), pairs.max(axis=1))
    return arc_bits(key, *ends) >= jnp.uint32(threshold)


def drop_edges(key: PRNGKeyArray, adjacency: Edges, beta: float) -> Edges:
    """Gives each edge the weight 0 with probability `beta`."""
    return adjacency.replace(weights=adjacency.weights * survivors(key, adjacency, beta))
