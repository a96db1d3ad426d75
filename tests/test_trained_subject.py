"""A saved model is audited and attacked as it is, and only on test nodes that it has not seen."""

import numpy as np
import pytest
from command_helpers import DATASET, QUICK, SETTINGS, node_rows, refusal, succeed, write_tables

import robustgraph as rg
from launch import api
from robustgraph.auditing import fitting


@pytest.fixture(scope="module")
def model():
    return api.train(DATASET, "gcn", settings=SETTINGS, seed=5).model


def test_the_saved_model_is_the_victim_and_nothing_is_trained(tmp_path, monkeypatch):
    tables = write_tables(tmp_path)
    trained = succeed(tmp_path / "train", "train", *tables, "--method=gcn", QUICK, "--seed=5")
    monkeypatch.delattr(fitting, "fit")
    given = [*tables, f"--model={tmp_path}/train/model.safetensors"]
    aimed = ["--attack=prbcd", "--set=prbcd.steps=5"]

    audit = succeed(tmp_path / "audit", "audit", *given, *aimed, "--budgets=0,8")
    clean, attacked = audit["rows"]
    assert (clean["method"], clean["seeds"], attacked["mode"]) == ("gcn", 1, "evasion")
    assert audit["own_methods"] == ["gcn"]
    assert attacked["accuracy_mean"] < clean["accuracy_mean"] == trained["rows"][0]["accuracy_mean"]

    (row,) = succeed(tmp_path / "attack", "attack", *given, *aimed, "--budget=8")["rows"]
    replayed = succeed(tmp_path / "predict", "predict", *given, f"--flips={tmp_path}/attack/flips.csv")
    assert row["accuracy_mean"] == replayed["rows"][0]["accuracy_mean"] == attacked["accuracy_mean"]


def test_it_keeps_its_classes_and_leaves_out_the_nodes_that_it_has_seen(model):
    train, val, test = DATASET.split
    renamed = DATASET.replace(
        classes=2 - DATASET.classes,
        class_names=DATASET.class_names[::-1],
        split=rg.Split(train, val[:0], np.concatenate([val, test])),
    )
    (row,) = api.audit(renamed, model=model, attack="random", budgets=[0]).rows
    assert row["scored_nodes"] == len(test)
    assert row["accuracy_mean"] == api.predict(DATASET, model=model).rows[0]["accuracy_mean"]


def test_baselines_stand_beside_it_under_the_same_threat(model):
    results = api.audit(DATASET, "gcn", "dice", model=model, budgets=[4], settings=SETTINGS)
    assert [(row["method"], row["mode"]) for row in results.rows] == [
        ("gcn", "evasion"),
        ("gcn-retrained", "evasion"),
    ]


def test_a_smoothed_model_is_certified_with_its_own_beta(model):
    smoothed = api.certify(DATASET, model=model, beta=0.8, seed=0).model
    results = api.audit(DATASET, model=smoothed, attack="random", budgets=[0])
    (entry,) = results.content["certificates"]
    assert (entry["method"], entry["beta"]) == ("smoothed-gcn", 0.8)


@pytest.mark.parametrize(
    ("changes", "keywords", "message"),
    [
        ({}, {"scenario": rg.Scenario(mode="poisoning")}, "cannot be poisoned"),
        ({}, {"scenario": rg.Scenario(inductive=True)}, "trained already"),
        ({}, {"beta": 0.5}, "keeps its own smoothing"),
        ({"class_names": ("a", "b", "c")}, {}, "since the model lacks these classes"),
        (
            {"split": DATASET.split._replace(val=DATASET.split.val[:0], test=DATASET.split.val)},
            {},
            "every test",
        ),
    ],
)
def test_an_audit_that_could_mislead_is_refused(model, changes, keywords, message):
    with pytest.raises(rg.InputError, match=message):
        api.audit(DATASET.replace(**changes), model=model, attack="dice", **keywords)


def test_a_model_of_unknown_training_needs_a_split(tmp_path, capsys):
    tables = write_tables(tmp_path / "split")
    succeed(tmp_path / "train", "train", *tables, "--method=gcn", QUICK)
    path = tmp_path / "unknown.safetensors"
    rg.save_model(path, rg.load_model(tmp_path / "train/model.safetensors")._replace(seen=None))
    unsplit = write_tables(tmp_path, [{k: v for k, v in row.items() if k != "split"} for row in node_rows()])
    assert "Give a split" in refusal(capsys, "attack", *unsplit, f"--model={path}", "--attack=dice")
    assert "not both" in refusal(capsys, "attack", *tables, f"--model={path}", "--victim=gcn")
