"""The one training loop: a checkpointed `lax.scan` over an optax optimiser."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph import progress
from robustgraph.graphs.graph import Labelled
from robustgraph.metrics.decisions import metric_of
from robustgraph.models.layers import Params
from robustgraph.models.losses import accuracy, cross_entropy

State = Any
"""A model's own state, such as running statistics or a target network. None for most models."""
Loss = Callable[[Params, State, PRNGKeyArray], tuple[Float[Array, ""], State]]
_Step = Callable[[Any, Array], tuple[Any, Any]]
_UNKNOWN = np.float32(np.nan)


def judged(
    logits: Float[Array, "labelled classes"], nodes: Labelled, loss: Callable[..., Array] = cross_entropy
) -> tuple[Array, Array, Array]:
    """Returns the loss, the accuracy, and the merit by which the nodes' metric selects."""
    metric, classes = metric_of(nodes).for_selection(), nodes.classes
    merit = metric.merit(metric.of_logits(logits, classes))
    return loss(logits, classes, nodes.weights), accuracy(logits, classes), merit


class Validation(NamedTuple):
    """How to choose the epoch to keep.

    `keep` is "accuracy", "loss", "last", or "either" for DeepRobust's rule: the latest epoch that set a
    record in validation loss or in validation accuracy. Where `nodes` have another metric, that takes the
    place of accuracy, and their weights enter the loss.
    """

    logits: Callable[[Params, State], Float[Array, "labelled classes"]]
    """Returns the logits of the validation nodes, without dropout."""
    nodes: Labelled
    keep: str = "either"
    every: int = 1
    """Only every so many steps are judged, as suits minibatches."""
    loss: Callable[..., Array] = cross_entropy
    """Takes the logits, the classes and the nodes' weights."""

    def judge(self, params: Params, state: State, step: Int[Array, ""]) -> tuple[Array, ...]:
        """Returns the loss, the accuracy and the metric's merit, or NaN at a step that is not judged."""

        def figures() -> tuple[Array, ...]:
            logits = jax.lax.stop_gradient(self.logits(params, state))
            return tuple(jnp.asarray(figure, jnp.float32) for figure in judged(logits, self.nodes, self.loss))

        if self.every == 1:
            return figures()
        return jax.lax.cond(step % self.every == 0, figures, lambda: (_UNKNOWN,) * 3)


class History(NamedTuple):
    """What each epoch saw. A figure is NaN where there was no validation, or training had stopped."""

    loss: Float[Array, "epochs"]
    val_loss: Float[Array, "epochs"]
    val_accuracy: Float[Array, "epochs"]
    kept_epoch: Int[Array, ""]
    """The number of updates behind the returned parameters."""
    val_merit: Float[Array, "epochs"]
    """What epochs were selected by: the accuracy, unless the labels have another metric. Higher is better."""


class Trained(NamedTuple):
    """The result of `train`: the kept epoch's parameters and state, and the figures of every epoch."""

    params: Params
    state: State
    history: History


class _Best(NamedTuple):
    """The records so far, and the epoch that last set one."""

    loss: Float[Array, ""]
    merit: Float[Array, ""]
    epoch: Int[Array, ""]
    params: Params
    state: State


def train(
    key: PRNGKeyArray,
    loss: Loss,
    params: Params,
    optimizer: optax.GradientTransformation,
    epochs: int,
    *,
    state: State = None,
    validation: Validation | None = None,
    patience: int = 0,
    advance: Callable[[Params, State], State] | None = None,
    name: str = "training",
) -> Trained:
    """Takes `epochs` full-batch steps, and returns the best epoch on `validation` or else the last.

    With `patience`, it stops once that many epochs in a row have set no record. Where there is no validation,
    the training loss then sets the records. `advance` updates the state before each step, outside the step's
    gradient. The result is differentiable in everything that `loss` closes over.
    """
    if validation is not None and validation.keep == "last":
        validation, patience = None, 0
    if validation is not None and not len(validation.nodes):
        validation = None

    def step(carry: Any, epoch: Int[Array, ""]) -> tuple[Any, Any]:
        params, state, optimizer_state, best = carry
        progress.report_epoch(name, epoch, epochs)
        advanced = state if advance is None else advance(params, state)
        (value, next_state), gradient = jax.value_and_grad(loss, has_aux=True)(
            params, advanced, jax.random.fold_in(key, epoch)
        )
        updates, optimizer_state = optimizer.update(gradient, optimizer_state, params)

        # The previous update is judged here, beside the next gradient, so that XLA computes once what the two
        # forward passes share: in a GCN, everything before the dropout.
        counts = (epoch > 0) & (epoch <= epochs)
        figures = (_UNKNOWN,) * 3 if validation is None else validation.judge(params, state, epoch)
        val_loss, _, merit = figures
        cost = jax.lax.stop_gradient(value).astype(jnp.float32) if validation is None else val_loss
        keep = validation.keep if validation is not None else "loss" if patience else "last"
        lower = counts & (cost < best.loss) & (keep in ("loss", "either"))
        higher = counts & (merit > best.merit) & (keep in ("accuracy", "either"))
        better = epoch == epochs if keep == "last" else lower | higher
        best = _Best(
            jnp.where(lower, cost, best.loss),
            jnp.where(higher, merit, best.merit),
            *jax.tree.map(lambda new, old: jnp.where(better, new, old), (epoch, params, state), best[2:]),
        )
        carry = optax.apply_updates(params, updates), next_state, optimizer_state, best
        return carry, (value, *figures)

    def stopped(carry: Any, epoch: Int[Array, ""]) -> Array:
        return epoch > carry[-1].epoch + patience

    best = _Best(jnp.float32(jnp.inf), jnp.float32(-jnp.inf), jnp.int32(0), params, state)
    start = params, state, optimizer.init(params), best
    (*_, best), (losses, *scores) = _checkpointed_scan(step, start, epochs + 1, stopped if patience else None)
    if patience:
        progress.report_epoch(name, jnp.maximum(best.epoch, epochs), epochs)
    val_loss, val_accuracy, merit = (score[1 : epochs + 1] for score in scores)
    history = History(losses[:epochs], val_loss, val_accuracy, best.epoch, merit)
    return Trained(best.params, best.state, history)


class Parts(Protocol):
    """Separates what the optimiser updates from what a model updates itself."""

    def split(self, variables: Params, /) -> tuple[Params, State]: ...
    def join(self, weights: Params, state: State, /) -> Params: ...


class _Running:
    """By our convention the latter is `params["running"]`."""

    def split(self, params: Params) -> tuple[Params, State]:
        if not isinstance(params, dict) or "running" not in params:
            return params, None
        return {name: value for name, value in params.items() if name != "running"}, params["running"]

    def join(self, weights: Params, running: State) -> Params:
        return weights if running is None else weights | {"running": running}


RUNNING = _Running()


def train_network(
    key: PRNGKeyArray,
    loss: Callable[[Params, PRNGKeyArray], tuple[Float[Array, ""], State]],
    params: Params,
    optimizer: optax.GradientTransformation,
    epochs: int,
    *,
    validation: Validation | None = None,
    patience: int = 0,
    parts: Parts = RUNNING,
) -> tuple[Params, History]:
    """Is `train` for parameters that may hold running statistics, which no optimiser must touch.

    `loss` and `validation.logits` get the whole parameters, and `loss` also returns the next statistics.
    """
    if validation is not None:
        logits = validation.logits
        validation = validation._replace(logits=lambda *both: logits(parts.join(*both), None))
    weights, state = parts.split(params)
    weights, state, history = train(
        key,
        lambda weights, state, key: loss(parts.join(weights, state), key),
        weights,
        optimizer,
        epochs,
        state=state,
        validation=validation,
        patience=patience,
    )
    return parts.join(weights, state), history


@jax.custom_batching.custom_vmap
def _in_every_seed(flag: Array) -> Array:
    """Returns the flag itself, and under `vmap` one flag for the whole batch: whether all are set."""
    return flag


@_in_every_seed.def_vmap
def _over_the_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _in_every_seed(flags.all()), False


def _checkpointed_scan(
    step: _Step, carry: Any, steps: int, stopped: Callable[[Any, Array], Array] | None
) -> Any:
    """Scans over 0, 1, ... for at least `steps` steps. Those that have `stopped` do nothing, and give NaN.

    Reverse mode stores the activations of one step and about 2·√steps carries, and recomputes the rest.
    """
    root = math.isqrt(steps)
    inner = min(range(max(root // 2, 1), 2 * root + 1), key=lambda size: -steps % size)
    counters = jnp.arange(steps + -steps % inner, dtype=jnp.int32).reshape(-1, inner)

    def scan(body: _Step, carry: Any, counters: Array) -> Any:
        def unless_stopped(carry: Any, counter: Array) -> Any:
            assert stopped is not None
            blank = jax.tree.map(lambda x: jnp.full_like(x, jnp.nan), jax.eval_shape(body, carry, counter)[1])
            done = stopped(carry, counter.ravel()[0])
            # Under vmap a `cond` on each seed's own flag runs both branches, so a block waits for all seeds.
            done = _in_every_seed(done) if counter.ndim else done
            return jax.lax.cond(done, lambda carry, _: (carry, blank), body, carry, counter)

        guarded = body if stopped is None else unless_stopped
        return jax.lax.scan(jax.checkpoint(guarded, prevent_cse=False), carry, counters)

    carry, outputs = scan(partial(scan, step), carry, counters)
    return carry, jax.tree.map(jnp.ravel, outputs)
