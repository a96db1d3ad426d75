"""What every metric promises."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax

from robustgraph.metrics.metric import Metric
from robustgraph.testing.promises import BrokenPromiseError, expect, keep
from robustgraph.threats.objectives import LOSSES


def check_metric(metric: Metric, num_classes: int = 2) -> None:
    """Tries a metric on generated answers, and raises an AssertionError that lists its broken promises.

    Class 1 is rare. It is the positive one, unless the metric has its own.
    """
    metric = metric if metric.positive is not None else dataclasses.replace(metric, positive=1)
    rng = np.random.default_rng(0)
    classes = np.where(np.arange(240) % 2, np.arange(240) // 2 % num_classes, 0)
    answers = _Answers(rng.normal(size=(240, num_classes)), classes)
    keep(metric, "a metric", _CHECKS, metric, answers)


class _Answers(NamedTuple):
    noise: np.ndarray
    classes: Any

    def logits(self, skill: float = 1.0) -> Any:
        return np.float32(self.noise + skill * np.eye(self.noise.shape[1])[self.classes])


def _value(metric: Metric, logits: np.ndarray, classes: np.ndarray) -> float:
    return float(metric.value(logits.argmax(axis=1), log_softmax(logits, axis=1), classes))


def _points_the_way_that_it_declares(metric: Metric, answers: _Answers) -> None:
    wrong, fair, perfect = (
        metric.merit(_value(metric, answers.logits(skill), answers.classes)) for skill in (-3, 1, 40)
    )
    expect(wrong < fair < perfect, "A better model must score better, as `higher_is_better` declares.")
    expect(abs(perfect - 1) < 1e-6, "A perfect model must score 1, or 0 if lower is better.")


def _agrees_under_jit_and_in_any_order(metric: Metric, answers: _Answers) -> None:
    logits, classes = answers.logits(), answers.classes
    try:
        traced = jax.jit(metric.of_logits)(logits[::-1], classes[::-1])
    except (TypeError, IndexError) as error:  # what JAX raises for code that needs concrete arrays
        raise BrokenPromiseError(f"`value` must work under `jit`. It raised: {error}") from error
    expect(
        abs(traced - _value(metric, logits, classes)) < 1e-4,
        "`value` must be the same under `jit`, and for any order of the nodes.",
    )


def _reads_what_it_declares(metric: Metric, answers: _Answers) -> None:
    logits, classes = answers.logits(), answers.classes
    predicted, exact = logits.argmax(axis=1), _value(metric, logits, classes)
    if not metric.reads_scores:
        blind = metric.value(predicted, np.full_like(logits, np.nan), classes)
        expect(abs(blind - exact) < 1e-6, "It reads the scores, so it must declare `reads_scores`.")
    abstaining = metric.value(
        np.where(np.arange(240) % 3, predicted, -1), log_softmax(logits, axis=1), classes
    )
    expect(np.isfinite(abstaining), "It must have a value where the model abstains, which is class -1.")
    if metric.averages_recalls:
        weights = np.asarray(metric.weights(jnp.asarray(classes), logits.shape[1]))[classes]
        expect(
            abs(np.mean(weights * (predicted == classes)) - exact) < 1e-5,
            "It declares `averages_recalls`, so it must be the share of right nodes under `class_weights`.",
        )


def _is_hurt_by_following_its_surrogate(metric: Metric, answers: _Answers) -> None:
    logits, classes = answers.logits(), answers.classes

    def summed(logits: Any) -> Any:
        return metric.surrogate(logits, classes)(metric.margins(logits, classes), classes, 0.5).sum()

    def attacked(logits: Any) -> Any:
        return len(classes) * metric.attack_loss(LOSSES["tanh-margin"], logits, classes)

    before = metric.merit(_value(metric, logits, classes))
    for name, harm in (("surrogate", summed), ("attack loss", attacked)):
        moved = logits + np.asarray(jax.jit(jax.grad(harm))(logits))
        expect(
            np.isfinite(moved).all() and metric.merit(_value(metric, moved, classes)) < before,
            f"A step up the gradient of its {name} must make it worse.",
        )


def _selects_no_constant(metric: Metric, answers: _Answers) -> None:
    for chooser in (metric.for_selection(), metric.for_decisions()):
        constants = (np.tile(row, (len(answers.classes), 1)) for row in 9 * np.eye(answers.noise.shape[1]))
        best = max(chooser.merit(_value(chooser, logits, answers.classes)) for logits in constants)
        expect(
            best < chooser.merit(_value(chooser, answers.logits(3), answers.classes)),
            "A model that always names one class must not win. Name another metric in `for_selection`.",
        )


_CHECKS = (
    _points_the_way_that_it_declares,
    _agrees_under_jit_and_in_any_order,
    _reads_what_it_declares,
    _is_hurt_by_following_its_surrogate,
    _selects_no_constant,
)
