"""Weighs classifiers on the validation nodes, and keeps to the first unless the others clearly do better."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from robustgraph.graphs.graph import Labelled
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import Logits

_STEPS, _FIRST_RATE = 80, 0.05
_RIDGE = 5.0
_RAMP = 0.02
_REACH = 3.0
_FLOOR = 0.01


def calibration(logits: Logits, validation: Labelled) -> Float[Array, ""]:
    """Returns the factor on the logits that makes the validation labels most likely, or 1 without any."""
    return _best_factor(logits[validation.nodes], validation, 1.5, 0) if len(validation) else jnp.float32(1)


def _best_factor(logits: Logits, nodes: Labelled, reach: float, doubt: float) -> Float[Array, ""]:
    factors = jnp.exp(jnp.linspace(-reach, reach, round(20 * reach) + 1))
    return factors[jax.vmap(lambda factor: _loss(factor * logits, nodes, doubt))(factors).argmin()]


def _loss(logits: Logits, nodes: Labelled, doubt: float) -> Float[Array, ""]:
    """Is the cross-entropy of labels of which a share `doubt` is random."""
    likely = cross_entropy(logits, nodes.classes, nodes.weights)
    return (1 - doubt) * likely - doubt * jax.nn.log_softmax(logits).mean() if doubt else likely


def floored(logits: Float[Array, "*any classes"]) -> Float[Array, "*any classes"]:
    """Returns log-probabilities that rule no class out, so that what one classifier can say is bounded."""
    return jnp.logaddexp(jax.nn.log_softmax(logits), jnp.log(_FLOOR / logits.shape[-1]))


def weigh(
    logits: Float[Array, "experts labelled classes"], nodes: Labelled, caution: float, softly: bool = False
) -> tuple[Float[Array, "experts"], Float[Array, ""]]:
    """Returns a weight for each expert's logits, and what the best blend gains over the first alone.

    The gain is in the Brier score, which follows accuracy with less noise. Up to a gain of `caution` all
    other experts get exactly 0, and from 0.02 more the blend is taken whole. `softly` makes that a sigmoid.
    """
    # By Laplace's rule. Without it a perfect score would make the logits so large that no gradient is left.
    doubt = 2 / (len(nodes) + 2)
    factors = jax.vmap(lambda one: _best_factor(one, nodes, _REACH, doubt))(logits)
    logits, count = factors[:, None, None] * logits, len(logits)

    def blended(shares: Array) -> Logits:
        return jnp.sum(shares[:, None, None] * logits, axis=0)

    def loss(shares: Array) -> Array:
        penalty = _RIDGE / len(nodes) * (shares @ shares) / 2
        return _loss(blended(shares), nodes, doubt) + penalty

    # An ε as large as a small gradient makes the last steps plain descent, which settles smoothly.
    steps = optax.adam(optax.cosine_decay_schedule(_FIRST_RATE, _STEPS), b1=0.8, eps_root=1e-5)

    def step(carry: tuple[Array, optax.OptState], unused: None) -> tuple[tuple[Array, optax.OptState], None]:
        change, state = steps.update(jax.grad(loss)(carry[0]), carry[1])
        return (jnp.maximum(carry[0] + jnp.asarray(change), 0), state), None

    even, first = jnp.full(count, 1 / count, logits.dtype), jax.nn.one_hot(0, count, dtype=logits.dtype)
    best = jax.lax.scan(step, (even, steps.init(even)), length=_STEPS)[0][0]
    gain = _brier(blended(first), nodes) - _brier(blended(best), nodes)
    opening = ramp((gain - caution) / _RAMP, softly)
    return factors * (first + opening * (best - first)), gain


def ramp(x: Float[Array, ""], softly: bool) -> Float[Array, ""]:
    """Rises from 0 to 1 as `x` does. An attacker's form is a sigmoid, whose gradient never vanishes."""
    return jax.nn.sigmoid(5 * (x - 0.5)) if softly else jnp.clip(x, 0, 1)


def _brier(logits: Logits, nodes: Labelled) -> Float[Array, ""]:
    errors = jax.nn.softmax(logits) - jax.nn.one_hot(nodes.classes, logits.shape[1], dtype=logits.dtype)
    return jnp.average(jnp.sum(errors * errors, axis=1), weights=nodes.weights)
