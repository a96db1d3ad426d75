"""Learns which classes link to which, and lets every edge count as evidence by that.

The affinity R[c, d] says how many times more often than by chance an arc leads from class d into class c. A
node with beliefs q tells each neighbour log(R q) - log(R π), where π is the mean belief of all who speak.
That is mean-field belief propagation. What an edge says moves a margin by at most 2 log(max R / min R).
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from robustgraph.graphs.graph import Labelled
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits
from sfr_jax.consensus import Beliefs
from sfr_jax.directions import Directions

Affinity = Float[Array, "classes classes"]
Means = Float[Array, "directions classes"]
_LEARNING_STEPS = 10
_PSEUDO_COUNT = 2.0
_FIRST_HOMOPHILY = 0.3
"""The first step leans this far towards like with like, which decides where the labelled edges say little."""
_TINY = 1e-6


def fit_links(own: Beliefs, directions: Directions, train: Labelled, hops: int) -> Params:
    """Alternates between counting the edges at the training nodes by class, and updating all beliefs.

    It also records the mean beliefs at each hop, so that a later prediction reads only a node's surroundings.
    """
    classes = own.shape[1]
    known = jax.nn.one_hot(train.classes, classes, dtype=own.dtype)
    speakers = jnp.concat(directions.each_degree()[::-1], axis=1).T

    def means(beliefs: Beliefs) -> Means:
        return (speakers @ beliefs + 1 / classes) / (speakers.sum(axis=1, keepdims=True) + 1)

    def learn(beliefs: Beliefs, lean: Array) -> tuple[Beliefs, Affinity]:
        beliefs = beliefs.at[train.nodes].set(known)
        seen = [known.T @ heard[train.nodes] for heard in directions.each(beliefs)]
        counts = seen[0] + seen[-1].T + _TINY
        by_chance = jnp.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        affinity = (counts + _PSEUDO_COUNT) / (by_chance + _PSEUDO_COUNT)
        affinity *= 1 + lean * jnp.eye(classes, dtype=own.dtype)
        return _hop(own, beliefs, directions, affinity, means(beliefs))[0], affinity

    leans = jnp.zeros(_LEARNING_STEPS, own.dtype).at[0].set(_FIRST_HOMOPHILY)
    affinity = jax.lax.scan(learn, own, leans)[1][-1]

    def record(beliefs: Beliefs, unused: None) -> tuple[Beliefs, Means]:
        return _hop(own, beliefs, directions, affinity, mean := means(beliefs))[0], mean

    return {"affinity": affinity, "means": jax.lax.scan(record, own, length=hops)[1]}


def linked(params: Params, own: Beliefs, directions: Directions) -> Logits:
    """Returns the logits after the evidence of the edges has spread. It reads no label."""

    def hop(carry: tuple[Beliefs, Logits], means: Means) -> tuple[tuple[Beliefs, Logits], None]:
        return _hop(own, carry[0], directions, params["affinity"], means), None

    return jax.lax.scan(hop, (own, own), params["means"])[0][1]


def _hop(
    own: Beliefs, beliefs: Beliefs, directions: Directions, affinity: Affinity, means: Means
) -> tuple[Beliefs, Logits]:
    """The beliefs move only halfway, or those of a bipartite graph would swing back and forth."""
    logits = jnp.log(own + _TINY)
    for direction, matrix in enumerate((affinity.T, affinity)[: len(means)]):
        logits += directions.along(direction, jnp.log(beliefs @ matrix / (means[direction] @ matrix)[None]))
    return (beliefs + jax.nn.softmax(logits)) / 2, logits
