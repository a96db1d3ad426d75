"""The adaptive audit: its rows, its transfers, and what its attacker may know."""

import dataclasses

import numpy as np
import pytest
from command_helpers import DATASET, contents
from helpers import quick

from attacks import ADAPTIVE
from launch import api
from robustgraph import GCN, hyperparameters, registry, report
from robustgraph.auditing import limits

SMALL = GCN(epochs=12, hidden=8)
BUDGETS = [0, 5, 8]


def audit(methods, budgets, seeds=1, dataset=DATASET, **options):
    settings = {
        f"{name}.{path}": value
        for name in ADAPTIVE.attacks
        for path, value in hyperparameters.flattened(
            hyperparameters.as_dict(quick(registry.attack(name)))
        ).items()
    }
    return api.audit(
        dataset, methods, "adaptive", budgets=budgets, seeds=seeds, floor=0.2, settings=settings, **options
    ).content


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(report, "files", lambda *_: {})


@pytest.fixture(scope="module")
def content():
    return audit({"gcn": SMALL}, BUDGETS)


@pytest.mark.parametrize("mode", ["evasion", "poisoning"])
def test_each_row_is_the_worst_trial_up_to_its_budget(content, mode):
    rows = [row for row in content["rows"] if row["mode"] == mode]
    assert [row["budget"] for row in rows] == BUDGETS and rows[0]["worst_attack"] == "none"
    for row in rows[1:]:
        tried = [t for t in content["trials"] if t["mode"] == mode and t["budget"] <= row["budget"]]
        lowest = min(trial["accuracy_mean"] for trial in tried)
        assert row["accuracy_mean"] == lowest < rows[0]["accuracy_mean"]
        assert row["worst_attack"] in {trial["attack"] for trial in tried if trial["accuracy_mean"] == lowest}
        assert {trial["direct"] for trial in tried} == {True, False}
    accuracies = [row["accuracy_mean"] for row in rows]
    assert (np.diff(accuracies) <= 0).all()
    (area,) = (entry["rauc"] for entry in content["rauc"] if entry["mode"] == mode)
    assert 0 < area < 1 and {row["rauc"] for row in rows} == {area}


@dataclasses.dataclass(frozen=True)
class Taught(GCN):
    def teacher(self):
        return SMALL


@pytest.mark.exhaustive
def test_a_teacher_is_evaded_to_poison_its_student(tmp_path):
    scenario = api.Scenario(mode="poisoning")
    found = audit({"taught": Taught(epochs=12, hidden=8)}, BUDGETS[-1:], 2, scenario=scenario, out=tmp_path)
    (trial,) = (trial for trial in found["trials"] if trial["attack"].endswith("on its teacher"))
    assert trial["direct"] and trial["mode"] == "poisoning"
    # This teacher is the same model as its student, so the same flips evade both.
    through, own = (
        next(tmp_path.glob(f"flips/anneal-*-on-{name}-seed0.csv")) for name in ("taught-teacher", "taught")
    )
    assert through.read_text() == own.read_text()
    assert len(list(tmp_path.glob("flips/*-on-taught-teacher-*.csv"))) == 2  # each seed has its own teacher


def test_an_attacker_without_the_test_labels_makes_the_same_flips_whatever_they_are(tmp_path):
    scenario, found = api.Scenario(mode="poisoning", knows_test_labels=False), []
    for shift in range(3):
        classes = DATASET.classes.copy()
        classes[DATASET.split.test] = (classes[DATASET.split.test] + shift) % DATASET.num_classes
        out, dataset = tmp_path / str(shift), DATASET.replace(classes=classes)
        content = audit({"gcn": SMALL}, BUDGETS[-1:], dataset=dataset, scenario=scenario, out=out)
        found.append((contents(out / "flips"), [trial["attack"] for trial in content["trials"]]))
    assert found[0] == found[1] == found[2]


def test_a_figure_that_lacks_an_attack_is_incomplete_and_has_no_area(monkeypatch):
    monkeypatch.setattr(limits, "fits", lambda attack, *_: type(attack).__name__ != "Mettack")
    rows = audit({"gcn": SMALL}, BUDGETS[-1:])["rows"]
    assert [(row["mode"], row["incomplete"], row["rauc"] is None) for row in rows] == [
        ("evasion", False, False),
        ("evasion", False, False),
        ("poisoning", False, True),
        ("poisoning", True, True),
    ]
