"""Jobs on a graph whose accuracy says nothing: one class in eight nodes, which the features only hint at."""

import csv
import functools
import json
import re
import types

import jax
import numpy as np
import pytest
from helpers import KEY, quick
from sklearn import metrics as oracle

import res_jax
import robustgraph as rg
from launch import api
from robustgraph import registry
from robustgraph.auditing import headline
from robustgraph.data.splits import stratified_split
from robustgraph.metrics import certified
from robustgraph.models import bias, threshold

GCN = rg.GCN(epochs=30)


def rare_graph(count=320):
    rng = np.random.default_rng(0)
    classes = (np.arange(count) % 8 != 0).astype(int)
    features = np.float32(rng.normal(size=(count, 4)) + 0.7 * (classes == 0)[:, None])
    ends = rng.integers(count, size=(3 * count, 2))
    ends[:, 1] += np.where(rng.random(len(ends)) < 0.5, ends[:, 0] % 8 - ends[:, 1] % 8, 0)
    split = stratified_split(classes, 0, train=0.3, val=0.3)
    return rg.Dataset("payments", features, ends, classes, split, ("fraud", "ok"))


DATASET = rare_graph()
GRAPH, TEST = DATASET.graph(), DATASET.split.test
TRUTH = DATASET.classes[TEST]


@functools.cache
def trained(metric=None):
    return api.train(DATASET, GCN, metric=metric, probabilities=True)


def test_a_dominant_class_makes_balanced_accuracy_the_default_and_the_rare_class_is_found():
    (row,), (plain,) = trained().rows, trained("accuracy").rows
    assert (row["metric"], row["positive"], plain["metric"]) == ("balanced-accuracy", "fraud", "accuracy")
    assert "rare-class" in [note.kind for note in trained().notes]
    assert row["recall_mean"] > 0.6 > plain["recall_mean"]
    assert row["balanced_accuracy_mean"] > 0.7


def test_the_default_changes_just_above_two_thirds_and_never_on_a_named_data_set():
    def default(common, dataset=DATASET):
        train = np.concatenate([np.arange(0, 24, 8), np.arange(1, common + 1)])
        return headline.applied(dataset.replace(split=rg.Split(train, [], [])), None, None).metric.name

    assert (default(6), default(7)) == ("accuracy", "balanced-accuracy")
    named = rg.load_dataset("synthetic")
    assert default(7, named.replace(classes=(np.arange(named.num_nodes) % 8 > 0) * 1)) == "accuracy"


def test_a_row_holds_what_scikit_learn_makes_of_the_predictions_and_probabilities():
    results = trained()
    named, chances = results.predictions[TEST] == "fraud", results.probabilities[TEST, 0]
    wanted = {
        "balanced_accuracy": oracle.balanced_accuracy_score(TRUTH == 0, named),
        "macro_f1": oracle.f1_score(TRUTH == 0, named, average="macro"),
        "recall": oracle.recall_score(TRUTH == 0, named),
        "roc_auc": oracle.roc_auc_score(TRUTH == 0, chances),
        "average_precision": oracle.average_precision_score(TRUTH == 0, chances),
    }
    assert {name: results.rows[0][f"{name}_mean"] for name in wanted} == pytest.approx(wanted)
    np.testing.assert_array_equal(named, chances > 0.5)


def test_accuracy_trains_exactly_as_without_a_metric():
    plain = GCN.fit(jax.random.key(0), GRAPH, DATASET.labels())[0]
    jax.tree.map(np.testing.assert_array_equal, trained("accuracy").model.params, plain)


@pytest.mark.parametrize("metric", [rg.BalancedAccuracy(), rg.MacroF1()])
def test_no_threshold_beats_the_chosen_one_on_the_validation_nodes(metric):
    rng = np.random.default_rng(1)
    classes = (rng.random(90) < 0.15).astype(np.int32)
    odds = np.float32(np.round(rng.normal(size=90) + 1.5 * classes - 3, 1))
    logits = np.stack([0 * odds, odds], axis=1)
    offsets = jax.jit(threshold.best_bias)(logits, metric.on(rg.Labelled(np.arange(90), classes)))
    reached = metric.value((logits + np.asarray(offsets)).argmax(axis=1), logits, classes)
    assert reached == max(metric.value((odds >= cut) * 1, logits, classes) for cut in odds)


def test_the_saved_threshold_is_that_of_predictions_votes_and_certificates(tmp_path):
    own, _ = bias.split(trained().model.params)
    model = trained().model._replace(params=bias.attach(own, np.float32([0, 0.8])))
    rg.save_model(tmp_path / "model.safetensors", model)
    wanted = np.argmax(GCN.apply(own, GRAPH) + np.array([0, 0.8]), axis=1)
    assert (wanted != np.argmax(GCN.apply(own, GRAPH), axis=1)).any()

    options = {"probabilities": True, "show_split": True, "out": tmp_path / "out"}
    results = api.predict(DATASET, model=tmp_path / "model.safetensors", **options)
    with (tmp_path / "out" / "predictions.csv").open() as file:
        table = list(csv.DictReader(file))
    assert [line["prediction"] for line in table] == [DATASET.class_names[number] for number in wanted]
    assert [float(line["p_ok"]) > 0.5 for line in table] == list(wanted == 1)
    assert [node for node, line in enumerate(table) if line["split"] == "test"] == TEST.tolist()
    assert results.rows[0]["metric"] == "balanced-accuracy"
    np.testing.assert_array_equal(res_jax.Smoothed(GCN, 0.0).predict(KEY, model.params, GRAPH, 20), wanted)


def test_an_audit_gives_each_seed_and_certifies_class_by_class(tmp_path):
    methods = {"smoothed": res_jax.Smoothed(GCN, samples=9)}
    results = api.audit(DATASET, methods, "dice", rates=[0], seeds=2, samples=60, out=tmp_path)
    (row,) = results.rows
    assert row["recall_mean"] > 0.5
    assert np.mean(row["balanced_accuracy_by_seed"]) == row["balanced_accuracy_mean"]
    assert row["certified_metric"] == "balanced-accuracy"
    assert row["certified_at_1"] == pytest.approx(np.mean(list(row["certified_at_1_by_class"].values())))
    with (tmp_path / "results.csv").open() as file:
        assert json.loads(next(csv.DictReader(file))["recall_by_seed"]) == row["recall_by_seed"]


def test_certificates_that_miss_the_rare_class_count_for_half():
    nodes = rg.RocAuc(0).on(DATASET.test_labels())
    assert certified.share(nodes, TRUTH == 1) == 0.5
    assert certified.floor(nodes, lambda part: float(np.mean(part.classes))) == pytest.approx(0.5)
    assert certified.share(rg.Recall(0).on(nodes), TRUTH == 1) == 0


def test_an_attack_on_recall_hides_more_of_the_rare_class_than_one_on_accuracy():
    params, attack = trained().model.params, quick(registry.attack("prbcd"))

    def recall(metric):
        targets = metric.on(DATASET.test_labels())
        knowledge = rg.Knowledge(DATASET.labels(), targets, rg.evasion(GCN, params, targets))
        flips, _ = attack(KEY, GRAPH, knowledge, attack.threat(12))
        return np.mean(GCN.apply(params, flips.apply(GRAPH)).argmax(axis=1)[TEST][TRUTH == 0] == 0)

    assert recall(rg.Recall(0)) < recall(rg.Accuracy())


def test_recall_is_not_what_tuning_selects_on_since_a_constant_maximises_it():
    results = api.tune(DATASET, GCN, {"epochs": [30]}, metric="recall", seeds=1)
    (row,) = results.rows
    assert row["metric"] == "recall"
    assert row["val_balanced_accuracy"] > 0.7
    assert row["recall_by_class"]["ok"] > 0.5


def test_a_users_metric_takes_a_few_lines_and_may_point_down(monkeypatch):
    class Brier(rg.Metric):
        higher_is_better = False

        def value(self, predicted, scores, classes):
            return ((jax.numpy.exp(scores[:, 1]) - classes) ** 2).mean()

    monkeypatch.setitem(registry._added, "metric", {})
    rg.register("squared-error", Brier)
    results = api.train(DATASET, GCN, metric="squared-error", probabilities=True)
    (row,) = results.rows
    assert (row["metric"], row["higher_is_better"]) == ("squared-error", False)
    assert row["squared_error_mean"] == pytest.approx(
        oracle.brier_score_loss(TRUTH, results.probabilities[TEST, 1]), 1e-5
    )
    assert row["squared_error_mean"] < 0.125


def test_validation_without_the_rare_class_selects_nothing():
    val = DATASET.split.val[DATASET.classes[DATASET.split.val] == 1]
    results = api.train(DATASET.replace(split=DATASET.split._replace(val=val)), GCN)
    assert "class-not-validated" in [note.kind for note in results.notes]
    assert results.rows[0]["recall_mean"] > 0.5


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (DATASET, {"metric": "auc"}, "roc-auc"),
        (DATASET, {"metric": 3}, "`metric` must be"),
        (DATASET, {"positive": "Fraud"}, "no class. They are 'fraud', 'ok'"),
        ("synthetic", {"metric": "recall"}, "Name one as `positive`"),
        (
            DATASET.replace(split=DATASET.split._replace(test=TEST[TRUTH == 1])),
            {"metric": "roc-auc"},
            "lacks",
        ),
    ],
)
def test_a_metric_that_cannot_be_computed_is_refused(dataset, options, message):
    with pytest.raises(rg.InputError, match=message):
        api.audit(dataset, ["gcn"], "dice", **options)


def test_mettack_values_the_classes_as_the_metric_does():
    targets = rg.Recall(0).on(DATASET.test_labels())
    knowledge = types.SimpleNamespace(labels=DATASET.labels(), targets=targets, surrogate=DATASET.classes)
    weights = np.asarray(registry.attack("mettack").goal(knowledge, targeted=False).weights)[TEST]
    np.testing.assert_array_equal(weights > 0, TRUTH == 0)


def test_the_worst_case_and_its_floor_are_in_the_headline_metric():
    members = {"evasion": (rg.Member("random"), rg.Member("dice"))}
    suite, scenario = rg.Suite("blind", members, rg.Member("random")), api.Scenario(mode="evasion")
    options = {"rates": [0, 0.3], "seeds": 1, "scenario": scenario, "metric": "recall", "floor": 0.1}
    content = api.audit(DATASET, {"gcn": GCN}, suite, **options).content
    clean, worst = (row["recall_mean"] for row in content["rows"])
    assert worst == min(trial["recall_mean"] for trial in content["trials"]) < clean
    assert content["rauc"][0]["rauc"] == pytest.approx(((clean + worst) / 2 - 0.1) / 0.9)


def test_training_prints_the_recall_of_each_class():
    shares = trained().rows[0]["recall_by_class"]
    assert all(re.search(f"recall of “{name}” +{100 * shares[name]:.1f}", str(trained())) for name in shares)
    assert "recall of" not in str(trained("accuracy"))
