"""The contracts of methods and metrics fail on parts that were built to break them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import robustgraph as rg


@dataclasses.dataclass(frozen=True)
class Careless(rg.Method):
    """It counts array slots, ignores the classes' weights, and is not as local as it says."""

    @property
    def traits(self):
        return rg.Traits(local=True, takes_direction=False)

    def fit(self, key, graph, labels):
        rows = (graph.features @ jnp.eye(graph.num_features))[labels.train.nodes]
        return rows.T @ jax.nn.one_hot(labels.train.classes, labels.num_classes), None

    def prepare(self, params, features):
        return features @ params

    def forward(self, params, prepared, adjacency, key):
        return prepared.at[adjacency.pairs[:, 0]].add(prepared[adjacency.pairs[:, 1]])


def test_every_fault_of_a_method_is_listed():
    with pytest.raises(AssertionError) as raised:
        rg.testing.check_method(Careless(), thorough=False)
    for words in ("labels.train.weights", "weight 0", "`uses_edges`", "Its votes"):
        assert words in str(raised.value)


def test_a_users_function_passes_whether_it_comes_trained_or_not():
    def apply(params, features, edges):
        return rg.propagate(rg.normalize(edges), features @ params)

    weights = np.random.default_rng(0).normal(size=(90, 3)).astype(np.float32)
    rg.testing.check_method(rg.from_functions(None, apply, params=weights))
    rg.testing.check_method(
        rg.from_functions(lambda key: jnp.asarray(weights), apply, epochs=3), thorough=False
    )


class ErrorRate(rg.Metric):
    def value(self, predicted, scores, classes):
        return (predicted != classes).mean()


class OnTheHost(rg.Metric):
    def value(self, predicted, scores, classes):
        return np.mean(np.asarray(predicted) == classes)


class Sensitivity(rg.Metric):
    def value(self, predicted, scores, classes):
        return ((predicted == 1) & (classes == 1)).sum() / (classes == 1).sum()


@pytest.mark.parametrize(
    ("metric", "words"),
    [(ErrorRate(), "higher_is_better"), (OnTheHost(), "under `jit`"), (Sensitivity(), "for_selection")],
)
def test_a_faulty_metric_is_told_what_to_mend(metric, words):
    with pytest.raises(AssertionError, match=words):
        rg.testing.check_metric(metric)
