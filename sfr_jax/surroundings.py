"""Networks that read a node's topics beside its neighbours' topics, for features too noisy to judge alone.

The neighbours' means are computed once, before training, so an epoch costs no more than an MLP's.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Labelled
from robustgraph.models.layers import Params
from sfr_jax.directions import Directions
from sfr_jax.perceptron import Beside, Perceptron
from sfr_jax.topics import Topics

Profile = Float[Array, "nodes statistics"]
"""Degree statistics."""
_DECAYS = (5e-3, 3e-4)
"""The first network is cautious, and reads mostly the leading topics. The second reads them all alike."""
_USUAL_DECAY = 1.5e-3
_OWN_SHARE, _DEGREE_SHARE = 0.7, 0.3
_FARTHEST = 4.0
"""A degree counts for at most so many standard deviations, as later graphs may be much denser."""


def fit_surroundings(
    key: PRNGKeyArray,
    network: Perceptron,
    decay: float,
    topics: Topics,
    emphasis: Float[Array, "topics topics"],
    directions: Directions,
    degrees: Profile,
    train: Labelled,
    num_classes: int,
) -> Params:
    """Returns the stacked parameters of both networks, whose decays are in proportion to `decay`."""
    channels = _channels(topics, directions)
    means = channels.mean(axis=0)
    scaling = {"degree": degrees.mean(axis=0), "spread": jnp.sqrt(degrees.var(axis=0) + 1e-2)}
    shares = jnp.ones(len(means), means.dtype).at[0].set(_OWN_SHARE)

    def one(member: tuple[PRNGKeyArray, Array, Array]) -> Params:
        key, basis, factor = member
        variances = jnp.square((channels - means[None]) @ basis).sum(axis=2).mean(axis=0)
        # A channel that hardly varies, as on a graph with few edges, is not blown up.
        scales = shares * jax.lax.rsqrt(variances + 0.01 * variances[0] + 1e-12)
        maps = scales[:, None, None] * basis[None]
        mapped = jnp.einsum("nct,ctu->ncu", channels[train.nodes] - means[None], maps)
        rows = _inputs(scaling, mapped, degrees[train.nodes])
        params = network.fit(key, rows, train, num_classes, factor * decay / _USUAL_DECAY)[0]
        return params | scaling | {"first": _folded(params["first"], maps, means)}

    bases = jnp.stack([emphasis, jnp.eye(len(emphasis), dtype=emphasis.dtype)])
    return jax.lax.map(one, (jax.random.split(key), bases, jnp.array(_DECAYS, jnp.float32)))


def surrounded(
    params: Params, network: Perceptron, topics: Topics, directions: Directions, degrees: Profile
) -> Float[Array, "2 nodes classes"]:
    """Returns the logits of both networks."""
    channels = _channels(topics, directions)
    return jax.lax.map(lambda one: network.logits(one, _inputs(one, channels, degrees)), params)


def _channels(topics: Topics, directions: Directions) -> Float[Array, "nodes channels topics"]:
    """Returns a node's topics, and their means one hop away in each direction, and two hops away."""
    sums, degrees = directions.each(topics), directions.each_degree()
    near = [total / jnp.maximum(degree, 1) for total, degree in zip(sums, degrees, strict=True)]
    whole = jnp.maximum(directions.degrees(), 1)
    far = directions @ (sum(sums[1:], sums[0]) / whole) / whole
    return jnp.stack([topics, *near, far], axis=1)


def _folded(layer: Params, maps: Float[Array, "channels topics topics"], means: Array) -> Params:
    """Returns the layer that first centres and maps each channel itself, which makes a prediction cheaper."""
    mapped, rest = jnp.split(layer["weight"], [means.size])
    weight = (maps @ mapped.reshape(*means.shape, -1)).reshape(mapped.shape)
    return {"weight": jnp.concat([weight, rest]), "bias": layer["bias"] - means.ravel() @ weight}


def _inputs(scaling: Params, channels: Array, degrees: Profile) -> Beside:
    standard = (degrees - scaling["degree"][None]) / scaling["spread"][None]
    bounded = _FARTHEST * jnp.tanh(standard / _FARTHEST)
    return Beside(channels.reshape(len(channels), -1), _DEGREE_SHARE * bounded)
