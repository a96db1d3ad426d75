"""Every registered method keeps the contract, and goes through the jobs. A new one inherits these tests."""

import contextlib
import functools

import numpy as np
import pytest
from helpers import KEY, assert_trees_close, quick

import robustgraph as rg
from launch import api
from res_jax import Smoothed, certify
from robustgraph import progress, registry
from robustgraph.testing.methods import Fitted

NAMES = [f"{task}:{name}" for task in registry.TASKS for name in registry.entries(task)]
THOROUGH = ("nodes:gcn", "nodes:gprgnn", "nodes:sfr", "nodes:mlp", "graphs:gcn")
"""Compiling a fit again under vmap and grad is slow, so the other methods get that only with --exhaustive."""

pytestmark = pytest.mark.parametrize("name", [*NAMES, "nodes:smoothed-gcn", "nodes:adversarial-gprgnn"])


@functools.cache
def fitted(name) -> Fitted:
    task, name = name.split(":")
    return Fitted(quick(registry.method(name, task)))


@pytest.fixture(autouse=True)
def one_compiled_fit(monkeypatch):
    monkeypatch.setattr(progress, "reporting_epochs", contextlib.nullcontext)


def test_it_keeps_the_contract(name, request):
    method = fitted(name).method
    thorough = name in THOROUGH or request.config.option.exhaustive
    # This probe magnifies the rounding in its encoder's training a hundredfold.
    rg.testing.check_method(method, thorough=thorough, tolerance=2e-2 if name == "graphs:bgrl" else 2e-3)


def test_it_does_what_ours_promise_beyond_the_contract(name):
    case = fitted(name)
    dataset, traits, ones = case.dataset, case.voter.traits, np.ones(case.dataset.num_edges)
    assert not np.array_equal(case.refitted(seed=1), case.logits)
    if not traits.stores_graph:
        found = certify(KEY, Smoothed(case.voter), case.params, case.graph, samples=40, selection_samples=40)
        assert (found.insertion_radius >= 0).any()
    if traits.takes_direction and traits.local and not isinstance(case.voter, rg.DirGNN):
        one_way = case.on_arcs(ones, 0 * ones)
        if not np.allclose(one_way, case.on_arcs(0 * ones, ones), atol=1e-3):
            deaf = np.setdiff1d(dataset.pairs[:, 0], dataset.pairs[:, 1])
            np.testing.assert_allclose(one_way[deaf], case.on_arcs(0 * ones, 0 * ones)[deaf], atol=1e-4)
    if traits.takes_direction and not traits.takes_weights:
        with pytest.raises(rg.InputError, match="not defined on edges with weights"):
            api.train(dataset.replace(weights=2 * ones), case.method)
    if traits.task == "graphs":
        with pytest.raises(rg.InputError, match="evasion"):
            api.attack(dataset, "prbcd", victim=case.method, scenario=api.Scenario(mode="poisoning"))


def test_the_saved_model_predicts_the_same_and_owes_nothing_to_the_test_labels(name, tmp_path):
    method, dataset = fitted(name).method, fitted(name).dataset
    classes = dataset.classes.copy()
    classes[dataset.split.test] = (classes[dataset.split.test] + 1) % 3
    trained, misled = (
        api.train(dataset, method, out=tmp_path),
        api.train(dataset.replace(classes=classes), method),
    )
    assert trained.predictions.tolist() == misled.predictions.tolist()
    assert_trees_close(trained.model.params, misled.model.params, atol=0)

    assert trained.model.method == name.split(":")[1]
    noise = {"seed": 1, "samples": 40, "alpha": 0.5}
    again = api.predict(dataset, model=tmp_path / "model.safetensors", **noise)
    before = (
        api.predict(dataset, model=trained.model, method=method, **noise) if method.traits.random else trained
    )
    assert again.predictions.tolist() == before.predictions.tolist()
    if method.traits.stores_graph:
        with pytest.raises(rg.InputError, match="this is another"):
            api.predict(dataset.replace(pairs=dataset.pairs[1:]), model=trained.model)
