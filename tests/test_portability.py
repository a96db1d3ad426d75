"""Other backends and other people's programs, without needing either."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest
from helpers import KEY, quick, tiny_collection, tiny_dataset

from attacks import Mettack, Threat
from attacks.mettack import Goal
from attacks.pair_search import allowed_flips, best_flips
from res_jax import Smoothed
from robustgraph import GCN, poisoning, registry
from robustgraph.threats.ledger import Ledger

DATASET, COLLECTION = tiny_dataset(300), tiny_collection()
GRAPH, LABELS = DATASET.graph(), DATASET.labels()
CSR_KERNEL = "cpu_csr_sparse_dense"


def fitting(name):
    return lambda key, graph: quick(registry.method(name)).fit(key, graph, LABELS)[0]


def fitting_graphs(name):
    graph, labels = COLLECTION.graph(), COLLECTION.labels()
    return lambda key, _: quick(registry.method(name, "graphs")).fit(key, graph, labels)[0]


def voting(key, graph):
    return Smoothed(GCN()).apply(GCN().init(key, graph, 3), graph, key)


def mettack_flip(key, graph):
    goal = Goal(jnp.asarray(DATASET.classes), jnp.ones(300))
    return best_flips(Mettack().gradient(key, graph, LABELS, goal)[1], ALLOWED)


def meta_gradient_of_sfr(key, graph):
    objective = poisoning(registry.method("sfr"), LABELS, TEST)
    return jax.grad(lambda weights: objective(key, graph.with_weights(weights)))(graph.adjacency.weights)


ALLOWED, TEST = allowed_flips(Ledger(GRAPH, Threat(3)), test_degrees=True), DATASET.test_labels()
PROGRAMS = {name: fitting(name) for name in registry.entries("nodes")} | {
    "voting": voting,
    "mettack": mettack_flip,
    "meta-gradient of sfr": meta_gradient_of_sfr,
}
PROGRAMS |= {f"{name} for graphs": fitting_graphs(name) for name in registry.entries("graphs")}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_lowers_for_accelerators(name):
    exported = jax.export.export(jax.jit(PROGRAMS[name]), platforms=["tpu", "cuda"])(KEY, GRAPH)
    assert exported.platforms == ("tpu", "cuda")
    assert CSR_KERNEL not in (module := exported.mlir_module())
    assert "xf64>" not in module


def test_the_cpu_gets_the_csr_kernel():
    lowered = jax.jit(PROGRAMS["gcn"]).trace(KEY, GRAPH).lower(lowering_platforms=("cpu",))
    assert CSR_KERNEL in lowered.as_text()


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()


def test_importing_parses_no_flag_and_changes_no_jax_setting():
    code = """
import importlib, pkgutil, jax
from absl import flags
before = dict(jax.config.values)
for name in ("robustgraph", "sfr_jax", "res_jax", "attacks", "launch"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
print(before.items() <= jax.config.values.items(), flags.FLAGS.is_parsed(), "dataset" in flags.FLAGS)
"""
    assert python(code) == ["True", "False", "False"]


def test_help_and_list_do_not_load_jax():
    code = """
import sys
from launch import cli
for argv in (["--help"], ["list"], ["audit", "--help"]):
    assert cli.run(argv) == 0
print("jax" in sys.modules)
"""
    assert python(code)[-1] == "False"
