"""Adam, and the setting that makes a fit smooth enough to differentiate."""

import dataclasses
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax

from robustgraph import hyperparameters
from robustgraph.models.method import Method
from robustgraph.settings import option

M = TypeVar("M", bound=Method)
EXACT_EPS_ROOT, RELAXED_EPS_ROOT = 1e-20, 1e-8


def adam(
    learning_rate: optax.ScalarOrSchedule,
    weight_decay: float = 0.0,
    batch_norm: bool = False,
    eps_root: float = EXACT_EPS_ROOT,
) -> optax.GradientTransformation:
    """Returns Adam with coupled L2 as in PyTorch, not AdamW. `eps_root` keeps meta-gradients finite.

    In front of a `batch_norm` a bias has only rounding errors for a gradient. A larger ε keeps Adam from
    scaling those into full steps, which the running statistics would lag behind.
    """
    steps = optax.adam(learning_rate, eps=1e-4 if batch_norm else 1e-8, eps_root=eps_root)
    return optax.chain(optax.add_decayed_weights(weight_decay), steps)


def differentiable(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Returns the optimiser with finite derivatives, for a meta-gradient to pass through its steps.

    Adam and its kin take the root of a second moment, which is 0 for a weight that has had no gradient yet.
    The root's slope is then infinite, and the whole meta-gradient NaN. Adding 1e-30 to the state cures that,
    and is lost in the rounding of every other number.
    """

    def lifted(x: Any) -> Any:
        return x + 1e-30 if jnp.issubdtype(getattr(x, "dtype", int), jnp.floating) else x

    def update(updates: Any, state: Any, params: Any = None, **others: Any) -> Any:
        return optimizer.update(updates, jax.tree.map(lifted, state), params, **others)

    return optax.GradientTransformation(optimizer.init, update)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AdamTrained(Method):
    """A method that trains with `adam`, and passes it this setting."""

    eps_root: float = option(EXACT_EPS_ROOT, above=0)
    """What Adam adds under its square root. See `for_meta_gradients`."""


def for_meta_gradients(method: M) -> M:
    """Returns the method with every `eps_root` in it raised, for an attacker to differentiate its training.

    Adam's step is nearly the sign of a faint gradient, so its derivative has spikes that drown a
    meta-gradient in noise. This form takes proportionally smaller steps for gradients below 1e-4.
    """
    settings = hyperparameters.flattened(hyperparameters.as_dict(method))
    paths = [path for path in settings if path.rpartition(".")[2] == "eps_root"]
    return hyperparameters.updated(method, {path: max(settings[path], RELAXED_EPS_ROOT) for path in paths})
