"""Each metric against scikit-learn, and its surrogate against the metric."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import softmax
from sklearn import metrics as oracle

import robustgraph as rg
from robustgraph import registry
from robustgraph.threats.objectives import LOSSES

ORACLES = {
    "accuracy": lambda truth, named, _: oracle.accuracy_score(truth, named),
    "balanced-accuracy": lambda truth, named, _: oracle.balanced_accuracy_score(truth, named),
    "macro-f1": lambda truth, named, _: oracle.f1_score(truth, named, average="macro"),
    "roc-auc": lambda truth, _, chances: oracle.roc_auc_score(truth == 1, chances),
    "average-precision": lambda truth, _, chances: oracle.average_precision_score(truth == 1, chances),
    "recall": lambda truth, named, _: oracle.recall_score(truth == 1, named == 1),
}


def problem(num_classes, distinct=7, count=200):
    """Few distinct rows, so that many nodes tie."""
    rng = np.random.default_rng(num_classes)
    rows = rng.normal(size=(distinct, num_classes))
    logits = rows[rng.integers(distinct, size=count)]
    return logits, np.where(rng.random(count) < 0.7, 0, rng.integers(num_classes, size=count))


@pytest.mark.parametrize("num_classes", [2, 4])
@pytest.mark.parametrize("name", ORACLES)
def test_values_are_those_of_scikit_learn_with_ties(name, num_classes):
    metric, (logits, truth) = type(registry.build("metric", name))(positive=1), problem(num_classes)
    wanted = ORACLES[name](truth, logits.argmax(axis=1), softmax(logits)[:, 1])
    assert metric.name == name
    assert metric.value(logits.argmax(axis=1), np.log(softmax(logits)), truth) == pytest.approx(wanted, 1e-12)
    assert jax.jit(metric.of_logits)(logits, truth) == pytest.approx(wanted, 1e-5)


def test_an_abstention_is_a_miss_and_infinite_odds_still_rank():
    truth, named = np.array([0, 0, 0, 1, 1]), np.array([0, 0, -1, 1, -1])
    scores = np.array([[0, -np.inf], [0, -np.inf], [-1, -1], [-np.inf, 0], [-1, -1]])
    assert rg.BalancedAccuracy().value(named, scores, truth) == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert rg.MacroF1().value(named, scores, truth) == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert rg.RocAuc(1).value(named, scores, truth) == pytest.approx(5.5 / 6)


@pytest.mark.parametrize("metric", [rg.RocAuc(1), rg.AveragePrecision(1), rg.Recall(1)])
def test_nodes_without_a_positive_define_no_value_but_can_be_attacked(metric):
    logits, truth = jnp.array([[1.0, 0], [0, 1]]), jnp.zeros(2, int)
    assert np.isnan(metric.of_logits(logits, truth))
    assert metric.harm(logits, truth) == 0.5
    assert metric.attack_loss(LOSSES["margin"], logits, truth) == 0


@pytest.mark.parametrize("metric", [rg.Accuracy(), rg.BalancedAccuracy(), rg.Recall(1), rg.RocAuc(1)])
def test_a_cold_surrogate_counts_the_harm(metric):
    logits, truth = map(jnp.asarray, problem(3, distinct=400))
    harms = metric.surrogate(logits, truth)(metric.margins(logits, truth), truth, 1e-4)
    assert harms.mean() == pytest.approx(float(metric.harm(logits, truth)), abs=0.01)


def test_under_accuracy_an_attack_loss_is_the_plain_mean():
    logits, truth = map(jnp.asarray, problem(4))
    loss = LOSSES["tanh-margin"]
    assert rg.Accuracy().attack_loss(loss, logits, truth) == jnp.mean(loss(logits, truth))


@pytest.mark.parametrize("num_classes", [2, 3])
@pytest.mark.parametrize("name", registry.entries("metric"))
def test_every_registered_metric_keeps_the_contract(name, num_classes):
    rg.testing.check_metric(registry.build("metric", name), num_classes)
