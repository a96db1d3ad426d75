"""The search over hyperparameters: what it tries, what it keeps, and what it may not see."""

import numpy as np
import pytest
from command_helpers import DATASET, QUICK, SETTINGS, refusal, succeed, write_tables

from launch import api
from robustgraph import GCN, registry
from robustgraph.auditing import search_spaces


def test_a_small_grid_is_tried_whole_after_the_methods_own_settings():
    found = search_spaces.candidates(GCN(), {"hidden": "8, 16", "relu": [True, False]}, trials=4)
    assert [tuple(each.values()) for each in found] == [(16, True), (8, True), (8, False), (16, False)]


def test_ranges_are_drawn_in_their_type_and_scale():
    _, *found = search_spaces.candidates(GCN(), {"hidden": "1..3", "learning_rate": "0.0001..1"}, trials=400)
    assert len(found) == 400 and {each["hidden"] for each in found} == {1, 2, 3}
    rates = np.array([each["learning_rate"] for each in found])
    assert 1e-4 <= rates.min() < rates.max() <= 1 and np.mean(rates < 0.01) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("name", registry.entries("nodes"))
def test_every_method_has_a_preset_that_it_accepts(name):
    method = registry.method(name)
    assert len(search_spaces.candidates(method, search_spaces.preset(name, method), 5)) > 2


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")  # of the rate that is meant to diverge
def test_the_best_on_validation_wins_and_its_flags_train_the_same_model(tmp_path):
    graph, flags = write_tables(tmp_path), ["--method=gcn", QUICK]
    content = succeed(
        tmp_path / "tuned", "tune", *graph, *flags, "--space=learning_rate=1e-9,1e39", "--seeds=1"
    )
    own, frozen, diverged = (trial["val_accuracy"] for trial in content["trials"])
    assert own > frozen and diverged is None
    assert content["best"]["gcn.learning_rate"] == 0.01 and content["rows"][0]["val_accuracy"] == own
    trained = succeed(
        tmp_path / "trained", "train", *graph, "--method=gcn", f"--flagfile={tmp_path}/tuned/best.flags"
    )
    assert trained["rows"][0]["accuracy_mean"] == content["rows"][0]["accuracy_mean"]
    assert trained["settings"]["methods"]["gcn"]["epochs"] == 12


def test_the_test_labels_change_no_trial():
    classes = DATASET.classes.copy()
    classes[DATASET.split.test] = (classes[DATASET.split.test] + 1) % 3
    honest, misled = (
        api.tune(data, "gcn", {"learning_rate": [1e-9]}, seeds=1, settings=SETTINGS).content
        for data in (DATASET, DATASET.replace(classes=classes))
    )
    assert (honest["trials"], honest["best"]) == (misled["trials"], misled["best"])
    assert honest["rows"] != misled["rows"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--space=width=1,2", "hidden"),
        ("--space=hidden", "HYPERPARAMETER=VALUES"),
        ("--space=hidden=8,16,dropout=0", "one HYPERPARAMETER=VALUES"),
        ("--space=hidden=", "at least one value"),
        ("--space=hidden=8..2", "the lower first"),
        ("--space=hidden=1..2..3", "LOW..HIGH"),
        ("--space=dropout=0..1", "below 1"),
        ("--trials=0", "at least 1"),
    ],
)
def test_a_bad_space_is_refused_before_any_work(tmp_path, capsys, flag, message):
    assert message in refusal(capsys, "tune", "--method=gcn", flag, f"--out={tmp_path}/out")
    assert not (tmp_path / "out").exists()
