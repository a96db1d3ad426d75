"""Estimates of memory and time. Those of memory are held against what XLA plans, so nothing large runs."""

import functools
import itertools
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from helpers import KEY, assert_trees_close, tiny_dataset

import robustgraph as rg
from attacks import PRBCD, ApproximateMettack, Knowledge, MetaPGD, Mettack, Nettack, Threat
from attacks.mettack import Goal
from attacks.nettack import logits_after_flips
from attacks.pair_search import allowed_flips, best_flips
from attacks.relaxation import Solution, slope
from launch import api
from res_jax import Smoothed
from robustgraph import registry
from robustgraph.auditing import limits
from robustgraph.graphs import pairs as pair_sets
from robustgraph.memory import GIB, peak_memory
from robustgraph.models import seeds
from robustgraph.sizes import Sizes
from robustgraph.threats.ledger import Ledger

SHAPES = {
    "classes": Sizes(nodes=3000, edges=6000, features=64, classes=600, train=600),
    "features": Sizes(nodes=3000, edges=6000, features=6000, classes=4, train=300),
    "degree": Sizes(nodes=3000, edges=200_000, features=64, classes=32, train=300),
}
CORA = Sizes(2485, 5069, 1433, 7, 247)


@functools.cache
def generated(sizes):
    rng, nodes = np.random.default_rng(0), np.arange(sizes.nodes)
    places = np.repeat(nodes, 8), rng.integers(sizes.features, size=8 * sizes.nodes)
    features = scipy.sparse.csr_array((np.ones(8 * sizes.nodes, np.float32), places), sizes[:3:2])
    pairs = pair_sets.canonical(rng.integers(sizes.nodes, size=(sizes.edges, 2)), sizes.nodes)
    split = rg.Split(*np.split(nodes, [sizes.train, 2 * sizes.train]))
    names = tuple(map(str, range(sizes.classes)))
    return rg.Dataset("generated", features, pairs, nodes % sizes.classes, split, names)


def planned(function, *arguments):
    return peak_memory(jax.jit(function).lower(*arguments).compile())


def pytest_generate_tests(metafunc):
    """Runs a test with `cases` for its quick pairs, and under --exhaustive for every name at every shape."""
    if hasattr(metafunc.function, "cases"):
        names, quick = metafunc.function.cases
        chosen = (
            itertools.product(names, SHAPES) if metafunc.config.getoption("--exhaustive") else sorted(quick)
        )
        metafunc.parametrize(("name", "shape"), list(chosen))


def cases(names, quick):
    def marked(test):
        test.cases = names, quick
        return test

    return marked


@pytest.fixture
def dataset(shape):
    return generated(SHAPES[shape])


@cases(registry.entries("nodes"), {("gcn", "degree"), ("gcn-jaccard", "features"), ("res-dgi", "classes")})
def test_a_methods_estimates_cover_its_peaks(name, dataset):
    method, graph, labels = registry.method(name), dataset.graph(), dataset.labels()
    fit = jax.jit(lambda key, graph, labels: method.fit(key, graph, labels)[0]).lower(KEY, graph, labels)
    assert peak_memory(fit.compile()) <= limits.method_memory(method, dataset)
    assert planned(method.apply, fit.out_info, graph, KEY) <= limits.prediction_memory(method, dataset)


@cases(["mettack", "mettack-approx"], {("mettack", "classes"), ("mettack-approx", "classes")})
def test_a_surrogate_attacks_estimate_covers_its_peak(name, dataset):
    attack, graph = registry.attack(name), dataset.graph()
    assert isinstance(attack, Mettack | ApproximateMettack)
    goal = Goal(jnp.zeros(graph.num_nodes, int), jnp.ones(graph.num_nodes))

    def flip(graph, labels, allowed):
        return best_flips(attack.gradient(KEY, graph, labels, goal)[1], allowed, only_best=True)

    peak = planned(flip, graph, dataset.labels(), allowed_flips(Ledger(graph, Threat(1)), False))
    assert peak <= limits.attack_memory(attack, dataset) <= 5 * peak


@cases(["pgd", "prbcd", "meta-pgd"], {("prbcd", "classes")})
def test_an_aimed_attacks_estimate_covers_its_peak(name, dataset):
    attack, victim, graph = registry.attack(name), rg.GCN(hidden=256), dataset.graph()
    labels, targets = dataset.labels(), dataset.test_labels()
    if attack.modes[0] == "poisoning":
        objective = rg.poisoning(victim, labels, targets)
    else:
        objective = rg.evasion(victim, victim.init(KEY, graph, dataset.num_classes), targets)
    problem = graph, Knowledge(labels, targets), Ledger(graph, Threat(1))
    block = attack.block(
        np.random.default_rng(0), *problem, Solution(np.zeros((0, 2), np.int32), np.zeros(0))
    )
    peak = planned(jax.jit(slope), objective, KEY, block, np.zeros(len(block.allowed), np.float32))
    assert peak <= limits.attack_memory(attack, dataset, victim)


def test_nettacks_estimate_covers_its_arrays_on_the_host():
    dataset = generated(SHAPES["degree"]._replace(edges=6000, classes=200))
    tracemalloc.start()
    logits_after_flips(dataset.pairs, np.ones((3000, 200)), 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak <= Nettack().memory(dataset.sizes) <= 3 * peak


def test_mettack_on_thousands_of_classes_is_refused(monkeypatch):
    monkeypatch.setenv("ROBUSTGRAPH_MEMORY_GB", "4")
    with pytest.raises(rg.InputError, match=r"mettack needs about .* would fit: .*dice"):
        api.attack(generated(Sizes(6000, 12_000, 16, 2000, 600)), "mettack", budget=1)


def test_a_saved_model_is_checked_for_predicting_and_for_voting(monkeypatch):
    dataset, method = generated(SHAPES["classes"]), rg.GCN()
    monkeypatch.setenv("ROBUSTGRAPH_MEMORY_GB", str(1.1 * limits.prediction_memory(method, dataset) / GIB))
    limits.check_saved(dataset, "gcn", method)
    with pytest.raises(rg.InputError, match="smoothed-gcn needs about"):
        limits.check_saved(dataset, "smoothed-gcn", Smoothed(method))


def test_no_more_seeds_are_batched_than_the_memory_holds(monkeypatch):
    dataset, method, sizes = tiny_dataset(), rg.GCN(epochs=3, hidden=64), []
    problem = method, [3, 4, 5, 6, 7], dataset.graph(), dataset.labels()
    batch = seeds._fit_batch

    def counting(method, keys, *rest):
        sizes.append(len(keys))
        return batch(method, keys, *rest)

    counting.lower = batch.lower
    monkeypatch.setattr(seeds, "_fit_batch", counting)
    together = seeds.fit_seeds(*problem, batched=True)
    needed = peak_memory(batch.lower(method, jax.random.split(KEY, 5), *problem[2:]).compile())
    monkeypatch.setenv("ROBUSTGRAPH_MEMORY_GB", str(0.65 * needed / GIB))
    assert_trees_close(seeds.fit_seeds(*problem, batched=True), together)
    assert sizes == [5, 2, 2, 2]


@pytest.mark.parametrize(
    ("attack", "sizes", "budget", "measured"),
    [
        (Mettack(), CORA, 1, 0.039),
        (Mettack(), Sizes(19_717, 44_324, 500, 3, 1971), 1, 1.5),
        (PRBCD(), CORA, 253, 3.5),
        (PRBCD(steps=50, block_size=10**6), Sizes(169_343, 1_157_799, 128, 40, 90_941), 11_577, 105),
    ],
)
def test_times_are_near_those_of_the_benchmarks(attack, sizes, budget, measured):
    assert measured / 2.5 < limits.attack_seconds(attack, sizes, budget) < 2.5 * measured


def test_time_follows_the_settings_and_the_victim():
    gcn, slow = rg.GCN(), registry.method("pro-gnn")
    assert limits.fit_seconds(rg.GCN(epochs=2000), CORA) == pytest.approx(10 * limits.fit_seconds(gcn, CORA))
    assert limits.fit_seconds(Smoothed(slow), CORA) == limits.fit_seconds(slow, CORA) > 1800
    against = functools.partial(limits.attack_seconds, MetaPGD(), CORA, 100)
    assert against(registry.method("mlp")) == 0 < against(gcn) < against(slow) / 1000


def test_slow_work_has_something_faster_named():
    dataset = generated(Sizes(30_000, 60_000, 500, 4, 3000))
    threat = Mettack().threat(10_000)
    assert limits.attack_seconds(Mettack(), dataset.sizes, threat.budget) > 5 * 3600
    faster = limits.faster_attacks(Mettack(), threat, dataset)
    assert faster[0] == "meta-pgd"
    assert {"meta-ridge", "dice"} <= set(faster)
    assert not {"mettack", "grad", "prbcd", "nettack"} & set(faster)
    methods = limits.faster_methods(registry.method("pro-gnn"), dataset)
    assert "gcn" in methods
    assert not {"mlp", "pro-gnn"} & set(methods)
