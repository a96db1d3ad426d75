"""Lets each node's class probabilities settle between its own features' and its neighbours'."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from robustgraph.graphs.similarity import weighted_by_cosine
from robustgraph.models.layers import unit_rows
from sfr_jax.directions import Directions

Beliefs = Float[Array, "nodes classes"]
"""Each row is a probability distribution."""
HOPS_A_ROUND = 2


def consensus(
    own: Beliefs, directions: Directions, strength: float | Float[Array, ""], scepticism: float, rounds: int
) -> tuple[Beliefs, Float[Array, "nodes 1"]]:
    """Returns the settled beliefs, and the share of each that came from the neighbours.

    A hop sets h_i = (p_i + c_i Σ_j w_ij h_j) / (1 + c_i Σ_j w_ij). A node listens as far as it doubts its own
    belief p_i, with c_i = strength √(1 - |p_i|²). Each round first discounts the edges whose ends disagree,
    by w_ij = A_ij exp(scepticism (cos(h_i, h_j) - 1)). Since beliefs are probabilities, even a neighbour
    that is certain counts for no more than c_i.
    """
    openness = strength * jnp.sqrt(jnp.maximum(1 - jnp.sum(own * own, axis=1, keepdims=True), 1e-6))

    def discount(cosine: Array) -> Array:
        return jnp.exp(scepticism * (cosine - 1))

    def one_round(carry: tuple[Array, Array], unused: None) -> tuple[tuple[Array, Array], None]:
        beliefs = carry[0]
        weights = directions._replace(
            matrix=weighted_by_cosine(directions.matrix, unit_rows(beliefs), discount)
        )
        heard = openness * weights.degrees()
        for _ in range(HOPS_A_ROUND):
            beliefs = (own + openness * (weights @ beliefs)) / (1 + heard)
        return (beliefs, heard / (1 + heard)), None

    return jax.lax.scan(one_round, (own, jnp.zeros_like(openness)), length=rounds)[0]


def homophily(beliefs: Beliefs, directions: Directions) -> Float[Array, ""]:
    """Estimates the correlation of the true classes at an edge's two ends, from calibrated beliefs.

    Beliefs that explain a share ρ of the classes' variance correlate about ρ times as much as the classes do.
    Neighbours whose features are alike for other reasons raise the estimate, even past 1.
    """
    degrees = directions.degrees()[:, 0]
    arcs = jnp.maximum(degrees.sum(), 1)
    mean = degrees @ beliefs / arcs
    centred = beliefs - mean[None]
    variance = degrees @ jnp.sum(centred * centred, axis=1) / arcs + 1e-6
    covariance = jnp.sum(centred * (directions @ centred)) / arcs
    return (covariance / variance) * (1 - mean @ mean) / variance
