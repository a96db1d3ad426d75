"""The threat's flags, and a user's own model."""

import jax
import numpy as np
import pytest
from command_helpers import DATASET, IDS, ODD_IDS, QUICK, SETTINGS, records, refusal, succeed, write_tables
from flax import linen
from helpers import KEY, pair_set

from launch import api
from robustgraph import GCN, InputError, from_flax, propagate
from robustgraph.auditing import choices, fitting

PGD = {"pgd.steps": 5, "pgd.roundings": 2}
TEST = DATASET.split.test


def test_targets_and_protected_nodes_go_by_the_users_ids(tmp_path, capsys):
    attack = ["attack", *write_tables(tmp_path), QUICK, "--attack=random", "--mode=evasion"]
    succeed(tmp_path / "a", *attack, "--targets=007,=1+1,cafe\u0301", "--budget=2")
    flips = records(tmp_path / "a/flips.csv")
    assert sorted(flip["attacked_node"] for flip in flips) == sorted(["007", "=1+1", "café"] * 2)
    assert all(flip["attacked_node"] in (flip["source"], flip["target"]) for flip in flips)

    content = succeed(
        tmp_path / "b", *attack, f"--protected={','.join(ODD_IDS)}", "--budget=999", "--changes=add"
    )
    flips = records(tmp_path / "b/flips.csv")
    assert {flip[end] for flip in flips for end in ("source", "target")} == set(IDS) - set(ODD_IDS)
    assert {flip["change"] for flip in flips} == {"add"}
    assert any(f"made {len(flips)} of 999 flips" in note for note in content["notes"])

    trained_on = f"--targets={IDS[DATASET.split.train[0]]}"
    assert "not a test node" in refusal(capsys, *attack, trained_on, f"--out={tmp_path}/c")
    assert api.Scenario(targets="007").targets == ("007",)


def test_each_target_is_scored_alone_on_its_own_graph():
    targets = TEST[:5]
    scenario = api.Scenario(mode="evasion", targets=targets)
    found = api.attack(DATASET, "dice", budget=3, scenario=scenario, settings=SETTINGS)
    model, right = api.train(DATASET, "gcn", settings=SETTINGS).model, []
    for node in targets:
        predictions = api.predict(DATASET, model=model, flips=found.perturbation.for_target(node)).predictions
        right.append(predictions[node] == str(DATASET.classes[node]))
    (row,) = found.rows
    assert (row["scored_nodes"], row["flips"], row["accuracy_mean"]) == (5, 15, np.mean(right))
    assert row["accuracy_mean"] < row["clean_accuracy"]


def test_inductive_training_sees_nothing_of_the_test_nodes(monkeypatch):
    fit, fitted = fitting.fit, []
    monkeypatch.setattr(fitting, "fit", lambda *arguments: fitted.append(fit(*arguments)) or fitted[-1])
    order = np.arange(DATASET.num_nodes)
    order[TEST] = np.roll(TEST, 1)
    changed = DATASET.replace(features=DATASET.features[order], pairs=order[DATASET.pairs])
    for inductive in (True, False):
        fitted.clear()
        for dataset in (DATASET, changed):
            scenario = api.Scenario(mode="evasion", inductive=inductive)
            (row,) = api.attack(dataset, "random", scenario=scenario, settings=SETTINGS).rows
        assert jax.tree.all(jax.tree.map(np.array_equal, *fitted)) == inductive
        assert ("inductive" in row["threat"]) == inductive


@pytest.mark.parametrize("attack", ["dice", "pgd"])
def test_test_labels_reach_only_an_attacker_who_knows_them(attack):
    classes = DATASET.classes.copy()
    classes[TEST] = (classes[TEST] + 1) % 3

    def flips(dataset, knows):
        scenario = api.Scenario(mode="evasion", knows_test_labels=knows)
        settings = SETTINGS | (PGD if attack == "pgd" else {})
        return pair_set(
            api.attack(dataset, attack, budget=12, scenario=scenario, settings=settings).perturbation.pairs
        )

    assert flips(DATASET, False) == flips(DATASET.replace(classes=classes), False)
    assert flips(DATASET, True) != flips(DATASET.replace(classes=classes), True)


def test_a_rate_too_small_for_one_flip_is_pointed_out():
    found = api.attack(DATASET, "random", rate=0.001, settings=SETTINGS)
    assert len(found.perturbation) == 0 and any("round down" in note for note in found.content["notes"])


class Network(linen.Module):
    ignores_weights: bool = False

    @linen.compact
    def __call__(self, x, edges):
        if self.ignores_weights:
            edges = edges.replace(weights=jax.numpy.ones_like(edges.weights))
        return propagate(edges, linen.Dense(3)(x))


def test_a_flax_model_is_audited_attacked_and_certified():
    own = from_flax(Network(), epochs=12, learning_rate=0.1)
    clean, attacked = api.audit(
        DATASET, {"own": own}, "pgd", budgets=np.array([0, 12]), seeds=1, settings=PGD
    ).rows
    assert clean["method"] == "own" and clean["accuracy_mean"] > attacked["accuracy_mean"] + 0.1
    (row,) = api.attack(DATASET, "pgd", own, budget=12, settings=PGD).rows
    assert (row["clean_accuracy"], row["accuracy_mean"]) == (
        clean["accuracy_mean"],
        attacked["accuracy_mean"],
    )
    (row,) = api.certify(DATASET, own, samples=40, alpha=0.05).rows
    assert row["unsmoothed_accuracy"] == clean["accuracy_mean"] and row["certified_at_1"] > 0.3


def test_a_trained_model_cannot_be_poisoned(tmp_path):
    params = Network().init(KEY, DATASET.features.toarray(), DATASET.graph().adjacency)
    with pytest.raises(InputError, match="cannot be poisoned"):
        api.audit(DATASET, from_flax(Network(), params=params), "mettack", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_model_that_ignores_edge_weights_is_refused():
    own = from_flax(Network(ignores_weights=True), epochs=12)
    for job in (lambda: api.certify(DATASET, own), lambda: api.audit(DATASET, own, "random", seeds=1)):
        with pytest.raises(InputError, match="weight 0"):
            job()


def test_a_users_class_never_takes_the_name_of_ours():
    assert choices.method(GCN(hidden=4), "nodes")[0] == "gcn"
    assert choices.method(type("GCN", (GCN,), {})(), "nodes")[0] == "own-gcn"
