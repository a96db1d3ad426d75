"""An audit's files, and what becomes of them when it is killed, repeated or crossed by another run."""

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

from attacks import Random
from launch import api, cli, report
from launch.jobs.bench import Bench
from launch.jobs.scenario import Scenario
from launch.jobs.study import Study
from launch.output import Output, file_name
from res_jax import Smoothed
from robustgraph import GCN, InputError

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
    monkeypatch.setattr(report, "write", lambda *_: None)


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
    score, calls = Bench.score, []

    def killed_once(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return score(*arguments)

    monkeypatch.setattr(Bench, "score", killed_once)
    assert cli.run([*command, f"--out={tmp_path}"]) == 130
    assert not (tmp_path / "results.json").exists()
    resumed, whole = succeed(tmp_path, *command), api.load_results(finished).content
    assert len(calls) == 7 and resumed["notes"].pop().startswith("3 finished cells")
    assert resumed | {"command_line": None} == whole | {"command_line": None}
    assert contents(tmp_path).items() - contents(finished).items() == {
        ("results.json", (tmp_path / "results.json").read_bytes())
    }

    monkeypatch.setattr(Bench, "attack", lambda bench, attack, threat: bench.dataset.perturbation(()))
    next(tmp_path.glob("cells/*.json")).write_text("[1]")
    assert succeed(tmp_path, *command)["rows"] == whole["rows"] and len(calls) == 8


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


def test_overwrite_clears_the_earlier_run_and_nothing_else(finished, command, tmp_path, capsys, no_report):
    out = shutil.copytree(finished, tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    assert "differs in command" in refusal(capsys, "train", f"--out={out}")
    other = [*command[:3], "--methods=gcn", QUICK, "--attack=random", "--budgets=3", "--seeds=1"]
    succeed(tmp_path / "fresh", *other)
    succeed(out, *other, "--overwrite")
    assert contents(out).keys() == contents(tmp_path / "fresh").keys() | {"notes.txt"}
    assert records(out / "results.csv") == records(tmp_path / "fresh/results.csv")


def test_overwrite_never_clears_the_users_own_plots(command, tmp_path, capsys):
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/thesis.png").write_text("mine")
    assert "thesis.png is in the way" in refusal(capsys, *command, f"--out={tmp_path}", "--overwrite")
    assert contents(tmp_path) == {"plots/thesis.png": b"mine"}


def test_two_runs_that_start_in_one_folder_do_not_mix(tmp_path):
    first, second = (Output(tmp_path, False, "audit", DATASET, {"seed": s}, ["cells/*.json"]) for s in (0, 1))
    assert second.cell(["cell"], lambda: {"seed": 1}) == {"seed": 1}
    with pytest.raises(InputError, match="another run"):
        first.cell(["cell"], lambda: {"seed": 0})


def test_flips_come_back_from_disk_in_their_order(tmp_path):
    made = DATASET.perturbation([(9, 30), (0, 35), (9, 11), (0, 35)], [9, 35, 9, 0])
    Output(tmp_path, False, "audit", DATASET, {}, []).flips("a", DATASET, lambda: made)
    read = Output(tmp_path, False, "audit", DATASET, {}, []).flips("a", DATASET, pytest.fail)
    assert read.pairs.tolist() == made.pairs.tolist() and read.attacked_nodes.tolist() == [9, 35, 9, 0]


def test_files_are_kept_apart(tmp_path):
    study = Study(Output(tmp_path, False, "audit", DATASET, {}, []), Scenario(), samples=40)
    bench = Bench(DATASET, DATASET.split.test, [0], 4)
    for mode in ("evasion", "poisoning"):
        for budget in (3, 4):
            flips = study.flips(bench, "random", Random(), Random().threat(budget, mode=mode), None)
            study.cell(bench, ("gcn", SMALL), flips, mode, "one label")
    assert len(list(tmp_path.glob("flips/*"))) == len(list(tmp_path.glob("cells/*"))) == 4
    for name, beta in (("a", 0.9), ("b", 0.6)):
        study.cell(bench, (name, Smoothed(SMALL, beta, samples=9)), flips, "evasion", 0, certify=True)
    assert records(tmp_path / "certificates.csv") != records(tmp_path / "certificates-b.csv")
    names = ["a/b", "a_b", "a b", "A_b", "x" * 300, "x" * 301]
    assert len({file_name(name).lower() for name in names}) == len(names)


def test_an_aimed_attack_is_run_for_each_victim_and_seed(tmp_path, no_report):
    settings = SETTINGS | {"pgd.steps": 5, "pgd.roundings": 2}
    api.audit(
        DATASET, {"gcn": "gcn", "GCN": SMALL}, "pgd", budgets=[12], seeds=2, settings=settings, out=tmp_path
    )
    written = contents(tmp_path / "flips")
    assert len({name.lower() for name in written}) == 4
    assert written["pgd-evasion-12-on-gcn-seed0.csv"] != written["pgd-evasion-12-on-gcn-seed1.csv"]
