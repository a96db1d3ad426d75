"""An audit's files, and what becomes of them when it is killed, repeated or crossed by another run."""

import dataclasses
import re
import shutil

import numpy as np
import pytest
from command_helpers import (
    DATASET,
    EDGES,
    IDS,
    QUICK,
    ROW_KEYS,
    SETTINGS,
    contents,
    records,
    refusal,
    succeed,
    write_tables,
)
from helpers import tiny_dataset

from attacks import PGD
from launch import api, cli
from res_jax import Smoothed
from robustgraph import GCN, InputError, report
from robustgraph.auditing.store import Store, file_name
from robustgraph.auditing.testbed import Testbed
from sfr_jax import MLP

SMALL = GCN(epochs=12, hidden=8)


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    return [
        "audit",
        *write_tables(tmp_path_factory.mktemp("graph")),
        *[
            "--methods=gcn,smoothed-gcn",
            "--attack=dice",
            "--rates=0.4,0,0.1",
            "--seeds=2",
            "--samples=40",
            QUICK,
        ],
        "--set=smoothed-gcn.epochs=12,smoothed-gcn.hidden=8,smoothed-gcn.samples=9",
    ]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("audit")
    succeed(folder, *command)
    return folder


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes longer than these audits."""
    monkeypatch.setattr(report, "files", lambda *_: {})


def test_an_audit_writes_a_row_for_each_method_and_rate(finished):
    rows = api.load_results(finished).rows
    assert [(row["method"], row["rate"], row["flips"], row["seeds"]) for row in rows] == [
        (method, rate, int(rate * len(EDGES)), 2)
        for rate in (0, 0.1, 0.4)
        for method in ("gcn", "smoothed-gcn")
    ]
    assert all(
        row.keys() >= ROW_KEYS and ("certified_at_1" in row) == (row["method"] != "gcn") for row in rows
    )
    written = records(finished / "results.csv")
    assert [float(row["accuracy_mean"]) for row in written] == [row["accuracy_mean"] for row in rows]
    assert [row["node"] for row in records(finished / "certificates.csv")] == IDS
    assert (finished / "report.html").exists() and any(finished.glob("plots/*.png"))


def test_a_cell_is_what_train_gives_on_the_saved_flips(finished, command, tmp_path):
    row = api.load_results(finished).rows[4]
    train = [
        "train",
        *command[1:3],
        "--method=gcn",
        QUICK,
        f"--flips={finished}/flips/dice-poisoning-{row['flips']}.csv",
    ]
    scores = [succeed(tmp_path / str(s), *train, f"--seed={s}")["rows"][0]["accuracy_mean"] for s in (0, 1)]
    assert (row["accuracy_mean"], row["accuracy_std"]) == pytest.approx((np.mean(scores), np.std(scores)))


def test_a_killed_audit_resumes_to_the_same_results(finished, command, tmp_path, monkeypatch, no_report):
    score, calls = Testbed.score, []

    def killed_once(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return score(*arguments)

    monkeypatch.setattr(Testbed, "score", killed_once)
    assert cli.run([*command, f"--out={tmp_path}", "--overwrite"]) == 130
    assert not (tmp_path / "results.json").exists()
    resumed, whole = succeed(tmp_path, *command, "--overwrite"), api.load_results(finished).content
    assert len(calls) == 7 and resumed["notes"].pop().startswith("4 finished cells")
    assert resumed["note_kinds"].pop()["kind"] == "resumed"
    assert resumed | {"command_line": None} == whole | {"command_line": None}
    assert dict(contents(tmp_path).items() - contents(finished).items()).keys() == {
        "results.json",
        "run.json",
    }


def test_damaged_and_missing_files_are_made_again(finished, command, tmp_path, no_report):
    out = shutil.copytree(finished, tmp_path / "out")
    flips = next(out.glob("flips/*.csv"))
    flips.write_text("".join(flips.read_text().splitlines(keepends=True)[:2]))
    (out / "certificates.csv").unlink()
    for cell in sorted(out.glob("cells/*.json"))[:2]:
        cell.write_text(cell.read_text().replace("1", "0"))
    assert succeed(out, *command)["rows"] == api.load_results(finished).rows
    assert dict(contents(out).items() ^ contents(finished).items()).keys() == {"results.json", "run.json"}


def test_scores_from_other_code_are_never_reused(finished, command, tmp_path, capsys, monkeypatch, no_report):
    out = shutil.copytree(finished, tmp_path / "out")
    monkeypatch.setattr("robustgraph.auditing.runner.package_source", lambda name: "edited")
    assert "differs in version" in refusal(capsys, *command, f"--out={out}")
    assert not any("finished cells" in note for note in succeed(out, *command, "--overwrite")["notes"])
    assert len(list(out.glob("cells/*"))) == len(list(finished.glob("cells/*")))


@pytest.mark.parametrize(
    ("flag", "differing"),
    [
        ("--seeds=1", "seeds"),
        ("--set=gcn.dropout=0.1", "methods"),
        ("--rates=0.1", "levels"),
        ("--mode=evasion", "scenario"),
        ("--attack=random", "attacks"),
        ("--alpha=0.01", "alpha"),
        ("--flips={}/flips/dice-poisoning-{}.csv", "graph"),
    ],
)
def test_other_settings_leave_an_earlier_run_alone(finished, command, capsys, flag, differing):
    before = contents(finished)
    message = refusal(capsys, *command, flag.format(finished, len(EDGES) // 10), f"--out={finished}")
    assert f"differs in {differing}" in message and contents(finished) == before


MINE = ("notes.txt", "plots/mine.png", "flips/mine.csv", "certificates-march.csv", "cells/x.json")


def plant(folder):
    for name in MINE:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine")


@pytest.fixture
def other(command):
    return [*command[:3], "--methods=gcn", QUICK, "--attack=random", "--budgets=3", "--seeds=2"]


def test_overwrite_clears_the_earlier_run_and_nothing_else(finished, other, tmp_path, capsys, no_report):
    out = shutil.copytree(finished, tmp_path / "out")
    plant(out)
    (out / "certificates.csv").write_text("edited, and so mine")
    assert "differs in command" in refusal(capsys, "train", f"--out={out}")
    succeed(tmp_path / "fresh", *other)
    succeed(out, *other, "--overwrite")
    assert contents(out).keys() == contents(tmp_path / "fresh").keys() | {*MINE, "certificates.csv"}
    assert records(out / "results.csv") == records(tmp_path / "fresh/results.csv")


def test_a_folder_of_the_users_is_not_taken_for_a_run(other, tmp_path, no_report):
    plant(tmp_path)
    succeed(tmp_path, *other)
    succeed(tmp_path, *other, "--overwrite")
    assert all((tmp_path / name).read_text() == "mine" for name in MINE)


@pytest.mark.parametrize("name", ["run.json", "results.csv", "report.html"])
def test_a_file_in_the_way_is_never_replaced(other, tmp_path, capsys, name):
    (tmp_path / name).write_text("[1, 2]")
    assert f"{name} is in the way" in refusal(capsys, *other, f"--out={tmp_path}", "--overwrite")
    assert contents(tmp_path) == {name: b"[1, 2]"}


def test_an_input_is_never_deleted_or_replaced(finished, other, tmp_path, capsys, no_report):
    out = shutil.copytree(finished, tmp_path / "out")
    flips = next(out.glob("flips/*.csv"))
    before = flips.read_bytes()
    succeed(out, *other, "--overwrite", f"--flips={flips}")
    assert list(out.glob("flips/dice*")) == [flips] and flips.read_bytes() == before

    attack = ["attack", *other[1:3], QUICK, "--attack=random", "--budget=3"]
    succeed(tmp_path / "a", *attack)
    again = [*attack, f"--flips={tmp_path}/a/flips.csv", f"--out={tmp_path}/a", "--overwrite"]
    assert "is an input of this run" in refusal(capsys, *again)


def test_a_model_stays_until_its_successor_is_complete(command, tmp_path, monkeypatch):
    train = ["train", *command[1:3], "--method=gcn", QUICK]
    succeed(tmp_path, *train)
    before = (tmp_path / "model.safetensors").read_bytes()

    def killed(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("robustgraph.auditing.fitting.fit", killed)
    assert cli.run([*train, "--seed=1", f"--out={tmp_path}", "--overwrite"]) == 130
    assert (tmp_path / "model.safetensors").read_bytes() == before


def test_a_run_json_from_elsewhere_reaches_nothing_outside_its_folder(tmp_path):
    (outside := tmp_path / "outside.txt").write_text("mine")
    store = Store(tmp_path / "out", {"command": "audit", "seed": 0})
    store.write("inside.txt", lambda path: path.write_text("mine"))
    record = tmp_path / "out/run.json"
    record.write_text(record.read_text().replace("inside.txt", "../outside.txt"))
    Store(tmp_path / "out", {"command": "audit", "seed": 1}, overwrite=True).finish()
    assert outside.exists()


def test_a_folder_that_lists_no_files_is_replaced_but_never_cleared(other, tmp_path, capsys, no_report):
    (tmp_path / "run.json").write_text('{"command": "audit", "graph": "0123", "version": "0.1.0"}')
    (tmp_path / "results.csv").write_text("old")
    plant(tmp_path)
    assert "differs in" in refusal(capsys, *other, f"--out={tmp_path}")
    succeed(tmp_path, *other, "--overwrite")
    assert records(tmp_path / "results.csv") and all((tmp_path / name).exists() for name in MINE)


def test_two_runs_that_start_in_one_folder_do_not_mix(tmp_path):
    first, second = (Store(tmp_path, {"command": "audit", "seed": seed}) for seed in (0, 1))
    second.save("cell", {"seed": 1})
    assert second.load("cell") == {"seed": 1}
    with pytest.raises(InputError, match="another run"):
        first.load("cell")


def test_targeted_flips_come_back_from_the_store_in_their_order(tmp_path):
    options = {"budget": 2, "scenario": api.Scenario(mode="evasion", num_targets=3), "out": tmp_path}
    made, read = (api.attack(DATASET, "random", SMALL, **options) for _ in range(2))
    assert "finished cells" in read.content["notes"][-1] and len(made.perturbation) == 6
    assert read.perturbation.pairs.tolist() == made.perturbation.pairs.tolist()
    assert read.perturbation.attacked_nodes.tolist() == made.perturbation.attacked_nodes.tolist()


def test_files_are_kept_apart(tmp_path, no_report):
    methods = {name: Smoothed(SMALL, beta, samples=9) for name, beta in (("a", 0.9), ("b", 0.6))}
    api.audit(DATASET, methods, "random", budgets=[0], seeds=1, samples=40, out=tmp_path)
    assert records(tmp_path / "certificates.csv") != records(tmp_path / "certificates-b.csv")
    names = ["a/b", "a_b", "a b", "A_b", "x" * 300, "x" * 301]
    assert len({file_name(name).lower() for name in names}) == len(names)


def test_a_method_may_have_the_name_of_the_attack():
    settings = {"dice.epochs": 12, "dice.hidden": 8}
    named, plain = (
        api.audit(DATASET, {name: method}, "dice", budgets=[5], seeds=2, settings=given).rows[0]
        for name, method, given in (("dice", GCN(), settings), ("gcn", SMALL, None))
    )
    assert named == plain | {"method": "dice"}


def test_no_attack_is_spent_on_a_method_that_ignores_the_edges(monkeypatch):
    monkeypatch.setattr(Testbed, "attack", pytest.fail)
    for attack in ("dice", "pgd"):
        clean, attacked = api.audit(DATASET, {"flat": MLP(epochs=12)}, attack, budgets=[0, 5], seeds=1).rows
        assert attacked["accuracy_mean"] == clean["accuracy_mean"] and attacked["uses_edges"] is False


@dataclasses.dataclass(frozen=True)
class Careless(PGD):
    """Does its best with up to 12 flips, and nothing with more."""

    def run(self, key, graph, knowledge, ledger):
        return (
            super().run(key, graph, knowledge, ledger) if ledger.budget <= 12 else {"spared": ledger.budget}
        )


def test_a_larger_budget_never_leaves_the_victim_better_off():
    rows = api.audit(DATASET, SMALL, Careless(steps=5, roundings=2), budgets=[0, 12, 13], seeds=2).rows
    assert rows[0]["accuracy_mean"] > rows[1]["accuracy_mean"] == rows[2]["accuracy_mean"]


def test_a_long_run_says_so_at_its_start_and_names_something_faster(capsys, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Testbed, "score", killed)
    large = tiny_dataset(3000)
    for methods, attack, culprit in (("gcn", "mettack", "mettack"), ("gcn,pro-gnn", "dice", "pro-gnn")):
        with pytest.raises(KeyboardInterrupt):
            api.audit(large, methods, attack, budgets=[0, 80_000])
        assert re.search(
            f"whole run takes roughly .* {culprit} takes .* faster: \\w", capsys.readouterr().err
        )


def test_an_aimed_attack_is_run_for_each_victim_and_seed(tmp_path, no_report):
    settings = SETTINGS | {"pgd.steps": 5, "pgd.roundings": 2}
    api.audit(
        DATASET, {"gcn": "gcn", "GCN": SMALL}, "pgd", budgets=[12], seeds=2, settings=settings, out=tmp_path
    )
    written = contents(tmp_path / "flips")
    assert len({name.lower() for name in written}) == 4
    assert written["pgd-evasion-12-on-gcn-seed0.csv"] != written["pgd-evasion-12-on-gcn-seed1.csv"]
