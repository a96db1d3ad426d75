"""Attacks by new nodes and feature edits keep their threat, reach known optima, and score the real graph."""

import collections
import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
from helpers import adjacency_matrix, normalized, quick
from profile_helpers import COUNT, DATA, EDGES, FEATURES, NODES, QUICK, assert_valid, edited_tables, table

import attacks
import robustgraph as rg
from attacks import inject, new_rows
from robustgraph import registry
from robustgraph.auditing.jobs.attack import Attacking
from robustgraph.auditing.jobs.predict import Prediction
from robustgraph.auditing.jobs.train import Training
from robustgraph.data.synthetic import synthetic_dataset
from robustgraph.scenario import Scenario
from robustgraph.threats.node_attack import Newcomers

KEY = jax.random.key(0)
INJECTORS = ["inject", "inject-pgd", "tdgia"]
LIMITS = [
    {},
    {"protected": ["u20", "u21", "u22"], "node_budget": 1},
    {"degree_share": 0.4, "changes": "remove"},
]


@functools.cache
def trained(dataset=DATA, method=rg.GCN(epochs=30)):  # noqa: B008
    return rg.MethodVictim(method, method.fit(KEY, dataset.graph(), dataset.labels())[0])


def run(attack, scenario, dataset=DATA, victim=None, **changes):
    threat, test = dataclasses.replace(scenario.threat(attack, dataset), **changes), dataset.test_labels()
    objective = rg.objective_for(victim or trained(dataset), "evasion", test, attack.victim_loss)
    knowledge = rg.Knowledge(dataset.labels(), test, objective, domain=dataset.domain)
    return attack(KEY, dataset.graph(), knowledge, threat)[0]


def accuracy(graph, dataset=DATA, victim=None):
    test = dataset.split.test
    return np.mean(
        np.argmax((victim or trained(dataset)).scores(graph, KEY), 1)[test] == dataset.classes[test]
    )


def assert_files_give_the_same_graph(folder, found):
    attacked = found.apply(DATA.graph())
    by_hand = rg.read_dataset(*edited_tables(folder), columns=DATA.columns)
    np.testing.assert_array_equal(by_hand.features, attacked.features)
    np.testing.assert_array_equal(by_hand.pairs, attacked.adjacency.present_pairs())
    files = (folder / name for name in ("flips.csv", "injected.csv", "feature_edits.csv"))
    loaded = DATA.perturbed(rg.read_perturbation(DATA, *(file if file.exists() else None for file in files)))
    np.testing.assert_array_equal(loaded.features, attacked.features)
    np.testing.assert_array_equal(loaded.pairs, by_hand.pairs)
    assert loaded.ids.tolist() == by_hand.ids.tolist()
    for name in FEATURES:
        assert loaded.raw_features[name].tolist() == by_hand.raw_features[name].tolist()


@pytest.mark.parametrize(("name", "limits"), list(itertools.product(INJECTORS, LIMITS)))
def test_new_nodes_keep_the_threat(name, limits, tmp_path):
    found = run(quick(registry.attack(name)), Scenario(inject=4, inject_degree=3, **limits))
    rg.write_perturbation(tmp_path, DATA, found)
    new, links = table(tmp_path / "injected.csv"), table(tmp_path / "flips.csv")
    assert list(new) == list(NODES) and 0 < len(new) <= 4 and set(new["label"]) == set(new["split"]) == {""}
    assert set(links["source"]) == set(new["id"]) and not set(new["id"]) & set(NODES["id"])
    assert links["source"].value_counts().max() <= 3 and not links.duplicated().any()
    degrees = collections.Counter(EDGES.to_numpy().ravel())
    for node, count in links["target"].value_counts().items():
        assert node in set(NODES["id"]) - set(limits.get("protected", ()))
        assert count <= min(limits.get("node_budget", 4), limits.get("degree_share", 4) * degrees[node] or 4)
    for column in FEATURES:
        for cell in new[column]:
            assert_valid(column, cell)
    assert (new["is_a"] != new["is_b"]).all()
    assert_files_give_the_same_graph(tmp_path, found)


@pytest.mark.parametrize(
    ("mutable", "radius", "budget", "limits"),
    list(
        itertools.product(
            [FEATURES, ["Amount", "logins", "plan", "is_a"]], [0.1, None], [None, 7], LIMITS[:2]
        )
    ),
)
def test_feature_edits_keep_the_threat(mutable, radius, budget, limits, tmp_path):
    scenario = Scenario(mutable=mutable, feature_radius=radius, feature_budget=budget, **limits)
    found = run(attacks.Feature(steps=12), scenario)
    rg.write_perturbation(tmp_path, DATA, found)
    edits, real = table(tmp_path / "feature_edits.csv"), NODES.set_index("id")
    assert list(edits) == ["node", "column", "old", "new"]
    assert 0 < len(edits) == found.spent.feature_edits <= (budget or COUNT * len(mutable))
    for node, column, old, new in edits.to_numpy():
        assert column in map(str.lower, mutable) and node not in limits.get("protected", ())
        assert old == str(real.loc[node, column]) != new
        assert_valid(column, new)
        if column in ("amount", "logins", "score"):
            assert abs(float(new) - float(old)) <= (radius or 1) * np.ptp(real[column].to_numpy()) * (
                1 + 1e-9
            )
    after = edited_tables(tmp_path)[1]
    assert (after["is_a"] != after["is_b"]).all()
    assert_files_give_the_same_graph(tmp_path, found)
    assert accuracy(found.apply(DATA.graph())) < accuracy(DATA.graph())


class Linear(rg.MethodVictim):
    """Scores Â²XW, and gives class 0 a lead that no edit overcomes."""

    def scores(self, graph, key):
        matrix, weights = self.params
        return (matrix @ (graph.features @ weights)).at[:, 0].add(20.0)


@pytest.mark.parametrize("binary", [True, False])
def test_feature_edits_reach_the_optimum_of_a_linear_model(binary):
    rng, target = np.random.default_rng(1), 25
    x = np.float32(rng.random((COUNT, 6)) < 0.5 if binary else rng.normal(size=(COUNT, 6)))
    matrix = np.linalg.matrix_power(normalized(adjacency_matrix(DATA.pairs, COUNT)), 2)
    weights = rng.normal(size=(6, 2))
    graph, victim = rg.Graph.create(x, DATA.pairs), Linear(rg.GCN(), jax.device_put((matrix, weights)))
    aim = rg.Labelled.select(np.zeros(COUNT, int), [target])
    knowledge = rg.Knowledge(DATA.labels(), aim, rg.objective_for(victim, "evasion", aim))
    slope = np.outer(matrix[target], weights[:, 1] - weights[:, 0])
    ends = np.clip(x + np.sign(slope) * (1 if binary else 0.2) * np.ptp(x, axis=0), x.min(0), x.max(0))
    best = np.sort((slope * (ends - x)).ravel())[-5:].sum()
    found, _ = attacks.Feature(steps=12)(
        KEY, graph, knowledge, rg.Threat(feature_edits=5, feature_radius=0.2)
    )
    assert np.sum(slope * (found.apply(graph).features - x)) == pytest.approx(best, rel=1e-4)


WORDS = synthetic_dataset(60, 3, 150, words=6, on_topic=0.8, seed=0)


def test_new_rows_stay_binary_and_sparse_unless_the_range_is_global():
    real = WORDS.features.toarray()
    scenario, attack = Scenario(inject=3, inject_degree=6), attacks.PGDInjection(steps=120)
    rows = run(attack, scenario, WORDS).injected.features
    assert set(rows.ravel()) == {0, 1} and rows.sum(axis=1).max() <= real.sum(axis=1).max()
    assert (rows <= real.max(axis=0)).all()
    wide = run(attack, dataclasses.replace(scenario, inject_range="global"), WORDS).injected.features
    assert wide.min() >= 0 and wide.max() <= 1 and wide.sum(axis=1).min() > 2 * real.sum(axis=1).max()


def test_a_disguised_node_looks_more_like_its_neighbours():
    def likeness(attack):
        new = run(attack, Scenario(inject=3, inject_degree=4), WORDS).injected
        rows = np.vstack([WORDS.features.toarray(), new.features])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return np.mean(np.sum(rows[new.pairs[:, 0]] * rows[new.pairs[:, 1]], axis=1))

    for plain in (attacks.Inject(rounds=8, steps=5), attacks.PGDInjection(steps=120)):
        assert likeness(dataclasses.replace(plain, disguise=4.0)) > likeness(plain) + 0.05


def test_on_a_directed_graph_arcs_start_at_the_new_node_with_the_inserted_weight():
    arcs = rg.read_dataset(
        EDGES.assign(weight=1 + np.arange(len(EDGES)) % 4), NODES, directed=True, inserted_weight=7
    )
    found = run(quick(attacks.Inject()), Scenario(inject=4, inject_degree=3), arcs)
    grown = arcs.perturbed(found)
    new = grown.pairs.max(axis=1) >= COUNT
    assert (grown.pairs[new, 0] >= COUNT).all() and set(grown.weights[new]) == {7}
    assert (
        accuracy(grown.graph(), arcs)
        == accuracy(found.apply(arcs.graph()), arcs)
        < accuracy(arcs.graph(), arcs)
    )


@pytest.mark.parametrize("name", ["inject", "feature"])
def test_a_goal_is_pursued(name):
    scenario = (
        Scenario(inject=4, inject_degree=3)
        if name == "inject"
        else Scenario(mutable="all", feature_budget=12)
    )
    found, test = run(quick(registry.attack(name)), scenario, goal=rg.HideClass(1)), DATA.split.test
    before, after = (
        np.sum(np.argmax(trained().scores(graph, KEY), 1)[test] == 1)
        for graph in (DATA.graph(), found.apply(DATA.graph()))
    )
    assert after <= before - 3


def test_a_victim_that_is_tied_to_its_nodes_is_refused():
    class Embeddings(rg.Victim):
        def scores(self, graph, key):
            return np.asarray(graph.features)[:, :2] + np.ones((COUNT, 2))

    with pytest.raises(rg.CannotAttackError, match="Embeddings cannot take new nodes"):
        run(attacks.Inject(), Scenario(inject=2), victim=Embeddings())
    with pytest.raises(rg.InputError, match="keeps its training graph"):
        Attacking(DATA, "inject", "pro-gnn", scenario=Scenario(inject=2)).run()


def test_the_attack_job_scores_the_graph_that_its_files_describe(tmp_path):
    scenario = Scenario(inject=4, inject_degree=3)
    results = Attacking(DATA, quick(attacks.Inject()), scenario=scenario, settings=QUICK).run(tmp_path)
    (row,) = results.rows
    assert (row["edits"], row["unit"], row["budget"], row["flips"]) == ("nodes", "new node", 4, 0)
    assert row["injected_edges"] == len(table(tmp_path / "flips.csv"))
    model = Training(DATA, "gcn", settings=QUICK).run().model
    files = rg.read_perturbation(DATA, tmp_path / "flips.csv", tmp_path / "injected.csv")
    again = Prediction(DATA, model=model, flips=files).run().rows[0]
    assert again["accuracy_mean"] == row["accuracy_mean"] < row["clean_accuracy"]


@pytest.mark.parametrize(
    ("attack", "scenario", "words"),
    [
        ("inject", {}, "how many with `inject`"),
        ("feature", {}, "with `mutable`"),
        ("feature", {"mutable": ["amuont"]}, "'amuont', which is no feature"),
        ("feature", {"mutable": ["logins"], "feature_radius": 0.001}, "lets no feature change"),
        ("prbcd", {"inject": 2}, "would ignore the threat's 2 injected nodes"),
        ("inject", {"inject": 2, "mutable": "all"}, "would ignore the threat's 280 feature edits"),
        ("inject", {"inject": 2, "mode": "poisoning"}, "cannot be used for poisoning"),
        ("inject", {"inject_degree": 2}, "`inject_degree` needs `inject`"),
        ("feature", {"mutable": "all", "feature_radius": 2}, "`feature_radius` must be"),
    ],
)
def test_a_threat_that_does_not_suit_the_attack_is_refused(attack, scenario, words):
    with pytest.raises(rg.InputError, match=words):
        Attacking(DATA, attack, scenario=Scenario(**scenario), settings=QUICK).run()


def test_a_steep_slope_that_no_link_can_follow_does_not_stall_the_others():
    graph = DATA.graph()
    grown = new_rows.Grown.create(graph, Newcomers(1, 1, np.ones(COUNT, int), DATA.domain))
    rows, presence = np.array(graph.features[:1]), np.float32([[0, 0.3, 0.3, 0.3]])
    plan = inject.Round(np.arange(4)[None], 0 * presence, np.ones((1, 4)), np.ones(COUNT), 1, 1.0, 0.3, 0.0)
    slopes = 0 * rows, np.float32([[-1000, 1, -1, 0]])
    moved = attacks.Inject()._moved(grown, plan, inject.State(rows, rows, presence), rows, slopes).presence
    assert moved[0, 0] == 0 and moved[0, 1] - moved[0, 2] > 0.1
