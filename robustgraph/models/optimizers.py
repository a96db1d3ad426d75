"""Adam, and the setting that makes a fit smooth enough to differentiate."""

import dataclasses
from typing import TypeVar

import optax

from robustgraph import hyperparameters
from robustgraph.models.method import Method
from robustgraph.settings import option

M = TypeVar("M", bound=Method)
EXACT_EPS_ROOT, RELAXED_EPS_ROOT = 1e-20, 1e-8


def adam(
    learning_rate: float,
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
