"""The one training loop: a checkpointed `lax.scan` over an optax optimiser."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph import progress
from robustgraph.graph import Labelled
from robustgraph.layers import Params
from robustgraph.losses import accuracy, cross_entropy

State = Any
"""A model's own state, such as running statistics or a target network. None for most models."""
Loss = Callable[[Params, State, PRNGKeyArray], tuple[Float[Array, ""], State]]


class Validation(NamedTuple):
    """How to choose the epoch to keep.

    `keep` is "accuracy", "loss", "last", or "either" for DeepRobust's rule: the latest epoch that set a
    record in validation loss or in validation accuracy.
    """

    logits: Callable[[Params, State], Float[Array, "labelled classes"]]
    """Returns the logits of the validation nodes, without dropout."""
    nodes: Labelled
    keep: str = "either"


class History(NamedTuple):
    """What each epoch saw. The validation figures are NaN where there was no validation."""

    loss: Float[Array, "epochs"]
    val_loss: Float[Array, "epochs"]
    val_accuracy: Float[Array, "epochs"]
    kept_epoch: Int[Array, ""]
    """The number of updates behind the returned parameters."""


class Trained(NamedTuple):
    params: Params
    state: State
    history: History


def adam(learning_rate: float, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """Returns Adam with coupled L2 as in PyTorch, not AdamW. `eps_root` keeps meta-gradients finite."""
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.adam(learning_rate, eps_root=1e-20))


def train(
    key: PRNGKeyArray,
    loss: Loss,
    params: Params,
    optimizer: optax.GradientTransformation,
    epochs: int,
    *,
    state: State = None,
    validation: Validation | None = None,
    name: str = "training",
) -> Trained:
    """Takes `epochs` full-batch steps, and returns the best epoch on `validation` or else the last.

    The result is differentiable in everything that `loss` closes over.
    """
    if validation is not None and (validation.keep == "last" or not len(validation.nodes)):
        validation = None

    def step(carry: Any, epoch: Int[Array, ""]) -> tuple[Any, Any]:
        params, state, optimizer_state, kept, (best_loss, best_accuracy) = carry
        progress.report_epoch(name, epoch, epochs)
        # The previous update is judged here, beside the next gradient, so that XLA computes once what the two
        # forward passes share: in a GCN, everything before the dropout.
        if validation is None:
            val_loss = val_accuracy = jnp.array(jnp.nan)
            better = epoch == epochs
        else:
            logits = jax.lax.stop_gradient(validation.logits(params, state))
            val_loss = cross_entropy(logits, validation.nodes.classes).astype(jnp.float32)
            val_accuracy = accuracy(logits, validation.nodes.classes).astype(jnp.float32)
            counts = (epoch > 0) & (epoch <= epochs)
            lower = counts & (val_loss < best_loss) & (validation.keep != "accuracy")
            higher = counts & (val_accuracy > best_accuracy) & (validation.keep != "loss")
            best_loss = jnp.where(lower, val_loss, best_loss)
            best_accuracy = jnp.where(higher, val_accuracy, best_accuracy)
            better = lower | higher
        kept = jax.tree.map(lambda new, old: jnp.where(better, new, old), (params, state, epoch), kept)

        epoch_key = jax.random.fold_in(key, epoch)
        (value, state), gradient = jax.value_and_grad(loss, has_aux=True)(params, state, epoch_key)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state, params)
        carry = optax.apply_updates(params, updates), state, optimizer_state, kept, (best_loss, best_accuracy)
        return carry, (value, val_loss, val_accuracy)

    records = jnp.float32(jnp.inf), jnp.float32(-1)
    start = params, state, optimizer.init(params), (params, state, jnp.int32(0)), records
    (*_, (params, state, kept_epoch), _), (losses, *scores) = _checkpointed_scan(step, start, epochs + 1)
    val_loss, val_accuracy = (score[1 : epochs + 1] for score in scores)
    return Trained(params, state, History(losses[:epochs], val_loss, val_accuracy, kept_epoch))


def _checkpointed_scan(step: Callable[[Any, Array], tuple[Any, Any]], carry: Any, steps: int) -> Any:
    """Scans over 0, 1, ... for at least `steps` steps.

    Reverse mode stores the activations of one step and about 2·√steps carries, and recomputes the rest.
    """
    root = math.isqrt(steps)
    inner = min(range(max(root // 2, 1), 2 * root + 1), key=lambda size: -steps % size)
    counters = jnp.arange(steps + -steps % inner, dtype=jnp.int32).reshape(-1, inner)

    def run(carry: Any, counters: Array) -> Any:
        return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), carry, counters)

    carry, outputs = jax.lax.scan(jax.checkpoint(run, prevent_cse=False), carry, counters)
    return carry, jax.tree.map(jnp.ravel, outputs)
