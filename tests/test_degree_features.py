"""Degree statistics: their values, and that attacks, noise and new nodes all reach them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import robustgraph as rg
from launch import api
from res_jax import Smoothed
from robustgraph import registry
from robustgraph.auditing import choices
from robustgraph.graphs.degree_profile import degree_profile
from robustgraph.graphs.graph import Edges
from robustgraph.testing import check_method
from robustgraph.testing.samples import tiny_dataset


def oracle(arcs):
    """arcs[u, v] weighs the arc from u to v."""
    counts = np.minimum(arcs, 1)
    logs = np.log1p(np.column_stack([counts.sum(axis=0), counts.sum(axis=1)]))
    rows = []
    for node in range(len(arcs)):
        rows.append([])
        for weights in (arcs[:, node], arcs[node]):
            others = logs[weights > 0] if weights.any() else np.zeros((1, 2))
            spread = np.sqrt(others.mean(axis=1).var() + 0.01) - 0.1
            rows[-1] += [np.log1p((weights > 0).sum()), np.log1p(weights.sum()), *others.mean(axis=0), spread]
    return np.array(rows)


@pytest.mark.parametrize("directed", [True, False])
def test_the_profile_is_that_of_a_plain_loop(directed):
    rng = np.random.default_rng(0)
    arcs = rng.integers(1, 500, (12, 12)) * (rng.random((12, 12)) < 0.25) * (1 - np.eye(12))
    arcs[0] = arcs[:, 0] = 0
    arcs = arcs if directed else np.triu(arcs)
    edges = Edges.from_pairs(np.argwhere(arcs), 12, weights=arcs[arcs > 0], directed=directed)
    expected = oracle(arcs if directed else arcs + arcs.T)
    np.testing.assert_allclose(jax.jit(degree_profile)(edges), expected, atol=1e-4)


def test_an_attacker_sees_a_whole_edge_in_the_slope_of_a_heavy_one():
    edges = Edges.from_host(np.array([[0, 1], [2, 1]]), np.array([900.0, 0]), 3, directed=True)
    edges, whole = edges.replace(weighted=True, inserted_weight=50.0), jnp.array([900.0, 50])

    def count(presence):
        return jnp.expm1(degree_profile(edges.replace(weights=presence * whole), relaxed=True)[1, 0])

    value, slopes = jax.jit(jax.value_and_grad(count))(jnp.array([1.0, 0]))
    np.testing.assert_allclose([value, *slopes], 1, rtol=1e-5)


def featureless():
    dataset = tiny_dataset()
    return dataset.replace(features=np.eye(dataset.num_nodes), has_features=False, columns=())


@pytest.mark.exhaustive
def test_it_keeps_the_promises_of_a_method():
    check_method(rg.GCN(epochs=5).with_degrees("ids"), featureless(), thorough=False)


def test_the_statistics_are_counted_inside_the_noise():
    for name in ("smoothed-gcn", "res-grace"):
        method = choices.method(name, "nodes", featureless())[1]
        assert isinstance(method, Smoothed) and isinstance(method.base, rg.WithDegrees)
    assert registry.method("degrees-smoothed-gcn") == registry.method("smoothed-degrees-gcn")
    with pytest.raises(rg.InputError, match="void a certificate"):
        rg.WithDegrees(Smoothed(rg.GCN()))


def test_only_a_named_method_that_reads_edges_gets_them_unasked():
    def chosen(method, **changes):
        return choices.method(method, "nodes", featureless().replace(**changes))[1]

    assert chosen("gcn") == rg.WithDegrees(rg.GCN(), "ids")
    assert chosen("gcn", featureless="degrees") == rg.WithDegrees(rg.GCN(), "nothing")
    assert (
        chosen("gcn", featureless="ids") == chosen("gcn", has_features=True) == chosen(rg.GCN()) == rg.GCN()
    )
    assert not chosen("mlp").traits.uses_edges
    assert (chosen("degrees-mlp").traits.uses_edges, chosen("degrees-mlp").traits.hops) == (True, 1)


def test_no_flip_beyond_the_declared_hops_moves_a_logit():
    path = np.column_stack([np.arange(7), np.arange(1, 8)])
    graph, method = rg.Graph.create(np.eye(8), path), rg.GCN(epochs=0).with_degrees("ids")
    labels = rg.Labels.create(np.arange(8) % 2, np.arange(4), np.arange(4, 8))
    params = method.fit(jax.random.key(0), graph, labels)[0]
    cut = (graph.with_weights(graph.adjacency.weights.at[edge].set(0)) for edge in range(7))
    moved = [bool((method.apply(params, one)[0] != method.apply(params, graph)[0]).any()) for one in cut]
    assert moved == [edge <= method.traits.hops for edge in range(7)]


def spammers(prefix, seed):
    rng = np.random.default_rng(seed)
    ids, spams = np.array([f"{prefix}{node}" for node in range(200)]), np.arange(200) % 2
    sources = np.repeat(np.arange(200), 2 + 8 * spams)
    edges = pd.DataFrame({"source": ids[sources], "target": rng.choice(ids, len(sources))})
    return edges, pd.DataFrame({"id": ids, "label": spams})


def test_a_saved_model_classifies_nodes_that_it_has_never_seen(tmp_path):
    dataset = rg.read_dataset(*spammers("old", 0), directed=True)
    api.train(dataset, method="sage", settings={"sage.epochs": 60}, out=tmp_path / "run")
    model = rg.load_model(tmp_path / "run/model.safetensors")
    assert (model.method, model.settings["degrees_beside"]) == ("sage", "ids")
    later = rg.read_dataset(*spammers("new", 1), directed=True, columns=model.columns)
    assert any("only by their edges" in note for note in later.notes)
    assert api.predict(later, model=model).rows[0]["accuracy_mean"] > 0.95

    plain = model._replace(columns=dataset.columns, settings=dataclasses.asdict(rg.GraphSAGE()))
    with pytest.raises(rg.InputError, match="none of the ids"):
        api.predict(later, model=plain)


def test_sfr_plus_still_passes_labels_along_a_graph_without_features():
    """Degree statistics beside the ids cost it 18 points on Polblogs."""
    _, method = choices.method("sfr-plus", "nodes", featureless())
    assert method == registry.method("sfr-plus")
    assert choices.method("gcn", "nodes", featureless())[1] != registry.method("gcn")
