"""The provable form of `sfr-auto`: each node's own evidence, and one bounded vote from each neighbour."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from robustgraph.graphs.graph import Edges, Labelled
from robustgraph.models.layers import Params
from robustgraph.models.losses import cross_entropy
from robustgraph.models.tally import Tally
from sfr_jax.consensus import Beliefs

_FLOOR = 1e-3
_HALVINGS = 8
_NATS_A_HALVING = 4.0
"""How much likelier the validation labels must get for the strength to be halved."""


def vote(params: Params, beliefs: Beliefs, strength: float) -> Tally:
    """Returns log p_i + strength Σ_j p_j, scaled as `fit_vote` chose, or by the trust if it has not run."""
    own, heard = params.get("vote", (1.0, params["trust"]))
    votes = strength * heard * beliefs
    replies = votes if "directed" in params else None
    return Tally(own * jnp.log(beliefs + _FLOOR), votes, replies, params.get("typical_weight", 1.0))


def fit_vote(
    params: Params, beliefs: Beliefs, strength: float, edges: Edges, val: Labelled
) -> Float[Array, "2"]:
    """Returns the factors on a node's own evidence and on the votes that suit the validation labels best.

    Their ratio stays at 1 unless a lower one is clearly better, as it is where neighbours are many or unlike.
    """
    tally = vote(params | {"vote": (1.0, 1.0)}, jax.lax.stop_gradient(beliefs), strength)
    own = tally.own[val.nodes]
    heard = tally.logits(jax.lax.stop_gradient(edges))[val.nodes] - own
    halvings = jnp.arange(2 * _HALVINGS + 2) / 2
    ratios, scales = (0.5**halvings).at[-1].set(0), jnp.exp(jnp.linspace(-2, 1, 13))

    def losses(ratio: Array) -> Array:
        return jax.vmap(lambda scale: cross_entropy(scale * (own + ratio * heard), val.classes, val.weights))(
            scales
        )

    # Past two halvings the neighbours are known to mislead, and the labels alone decide how far.
    costs = len(val) * jax.lax.map(losses, ratios) + _NATS_A_HALVING * jnp.minimum(halvings, 2)[:, None]
    ratio, scale = jnp.unravel_index(costs.argmin(), costs.shape)
    return scales[scale] * jnp.stack([1, ratios[ratio]])
