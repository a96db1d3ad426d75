"""What the commands write, run as a user runs them."""

import io
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from command_helpers import (
    CLASSES,
    EDGES,
    IDS,
    QUICK,
    ROW_KEYS,
    accuracy_of,
    node_rows,
    records,
    refusal,
    succeed,
    write_tables,
)

from launch import api, cli
from robustgraph import InputError, hyperparameters, registry
from robustgraph.settings import is_built_in

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("graph"))


@pytest.fixture(scope="module")
def chain(tmp_path_factory, graph):
    """The folder of attack -> train --flips -> predict -> certify --model."""
    root = tmp_path_factory.mktemp("chain")
    flips, model = f"--flips={root}/attack/flips.csv", f"--model={root}/train/model.safetensors"
    succeed(root / "attack", "attack", *graph, QUICK, "--attack=dice", "--rate=0.5")
    succeed(root / "train", "train", *graph, QUICK, "--method=gcn", flips)
    succeed(root / "predict", "predict", *graph, model, flips)
    succeed(root / "certify", "certify", *graph, model, flips, "--samples=40", "--beta=0.9", "--alpha=0.05")
    return root


def row_of(folder):
    (row,) = api.load_results(folder).rows
    return row


@pytest.mark.parametrize("command", ["attack", "train", "predict", "certify"])
def test_results_hold_the_fixed_keys_in_json_and_csv(chain, command):
    content = api.load_results(chain / command).content
    assert content["format_version"] == 2 and {"settings", "versions", "device"} <= content.keys()
    (row,), (line,) = content["rows"], records(chain / command / "results.csv")
    texts = {
        name: json.dumps(value) if isinstance(value, dict | list) else str(value)
        for name, value in row.items()
    }
    assert row.keys() >= ROW_KEYS and line == texts
    assert (row["dataset"], row["method"], row["flips"]) == ("edges", "gcn", len(EDGES) // 2)


def test_flips_are_distinct_pairs_in_the_users_ids(chain):
    flips, edges = records(chain / "attack/flips.csv"), set(map(frozenset, EDGES))
    assert list(flips[0])[:3] == ["source", "target", "change"]
    changes = {frozenset((flip["source"], flip["target"])): flip["change"] for flip in flips}
    assert len(changes) == len(flips) == len(EDGES) // 2
    for pair, change in changes.items():
        assert len(pair) == 2 and pair <= set(IDS) and change == ("remove" if pair in edges else "add")


def test_the_chain_agrees_with_itself(chain):
    trained = records(chain / "train/predictions.csv")
    assert list(trained[0]) == ["node", "prediction"] and [row["node"] for row in trained] == IDS
    assert {row["prediction"] for row in trained} == set(CLASSES)
    assert records(chain / "predict/predictions.csv") == trained
    accuracy = accuracy_of(chain / "train/predictions.csv")
    assert [row_of(chain / step)["accuracy_mean"] for step in ("attack", "train", "predict")] == [
        accuracy
    ] * 3
    assert row_of(chain / "certify")["unsmoothed_accuracy"] == accuracy
    assert accuracy < row_of(chain / "attack")["clean_accuracy"]
    assert b"\n'=1+1," in (chain / "train/predictions.csv").read_bytes()


def test_certificates_add_up_to_the_reported_accuracy(chain):
    rows = records(chain / "certify/certificates.csv")
    header = "node,prediction,samples,votes_top,votes_runner_up,insertion_radius,deletion_radius,margin"
    assert ",".join(rows[0]) == header and [row["node"] for row in rows] == IDS
    assert all(
        int(row["votes_top"]) + int(row["votes_runner_up"]) <= int(row["samples"]) == 40 for row in rows
    )
    tested = [(row, node) for row, node in zip(rows, node_rows(), strict=True) if node["split"] == "test"]
    for radius in (0, 1):
        held = [
            r["prediction"] == node["label"] and int(r["insertion_radius"]) >= radius for r, node in tested
        ]
        assert row_of(chain / "certify")[f"certified_at_{radius}"] == pytest.approx(sum(held) / len(held))
        assert any(held)


def test_a_model_runs_on_a_changed_graph_without_labels(chain, graph, tmp_path):
    model = f"--model={chain}/train/model.safetensors"
    nodes = [{name: row[name] for name in row if name not in ("label", "split")} for row in node_rows()]
    # Two newcomers that are alike and linked only to each other change nobody else's prediction.
    nodes = [nodes[0] | {"id": "new"}, nodes[0] | {"id": "newer"}, *reversed(nodes)]
    changed = write_tables(tmp_path / "graph", nodes, [*EDGES, ("new", "newer")])
    succeed(tmp_path / "before", "predict", *graph, model)
    assert succeed(tmp_path / "after", "predict", *changed, model)["rows"][0]["accuracy_mean"] is None
    before, after = (
        {row["node"]: row["prediction"] for row in records(tmp_path / name / "predictions.csv")}
        for name in ("before", "after")
    )
    assert after.pop("new") == after.pop("newer") and after == before
    succeed(tmp_path / "certify", "certify", *changed, model, "--samples=40")
    assert len(records(tmp_path / "certify/certificates.csv")) == len(nodes)


def test_training_needs_neither_validation_nor_test_nodes(tmp_path):
    nodes = [row | {"split": "train" if row["split"] == "train" else ""} for row in node_rows()]
    content = succeed(tmp_path / "out", "train", *write_tables(tmp_path, nodes), "--method=gcn", QUICK)
    assert content["rows"][0]["accuracy_mean"] is None
    assert any("no validation nodes" in note for note in content["notes"])
    assert accuracy_of(tmp_path / "out/predictions.csv") > 0.6


def test_flips_are_refused_on_another_graph_or_split(chain, tmp_path, capsys):
    train = ["train", f"--flips={chain}/attack/flips.csv", f"--out={tmp_path}/out"]
    assert "another graph" in refusal(capsys, *train, *write_tables(tmp_path, edges=EDGES[1:]))
    swap = {"train": "val", "val": "train", "test": "test"}
    nodes = [row | {"split": swap[row["split"]]} for row in node_rows()]
    assert "another split" in refusal(capsys, *train, *write_tables(tmp_path, nodes))
    assert not (tmp_path / "out").exists()


def test_a_model_is_refused_for_other_features(chain, tmp_path, capsys):
    nodes = [{name: row[name] for name in row if name != "word3"} for row in node_rows()]
    for command in ("predict", "certify"):
        flags = [command, f"--model={chain}/train/model.safetensors", f"--out={tmp_path}/out"]
        assert "other features" in refusal(capsys, *flags)
        assert "word3" in refusal(capsys, *flags, *write_tables(tmp_path, nodes))
    assert not (tmp_path / "out").exists()


def test_a_flagfile_and_set_reach_the_model_and_the_recorded_command(graph, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    lines = [
        "# a comment",
        *graph,
        "--method=gcn",
        "--set=gcn.epochs=12",
        "--set=gcn.hidden=8",
        "--out=~/out",
    ]
    (tmp_path / "flags").write_text("\n".join(lines))
    assert cli.run(["train", f"--flagfile={tmp_path}/flags", "--overwrite=true"]) == 0
    content = api.load_results(tmp_path / "out").content
    assert {"epochs": 12, "hidden": 8}.items() <= content["settings"]["methods"]["gcn"].items()
    assert shlex.split(content["command_line"]) == ["robustgraph", "train", *lines[1:]]


def test_without_out_each_setting_gets_a_folder_of_its_own(graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in (0, 1, 0):
        assert cli.run(["train", *graph, "--method=gcn", QUICK, f"--seed={seed}"]) == 0
    assert len(list(tmp_path.glob("results/train-edges-*/model.safetensors"))) == 2


@pytest.mark.parametrize("name", [*registry.entries("nodes"), "smoothed-sfr", *registry.entries("attack")])
def test_recorded_settings_rebuild_every_method_and_attack(name):
    built = registry.attack(name) if name in registry.entries("attack") else registry.method(name)
    assert is_built_in(built), "its audits would never resume"
    assert hyperparameters.updated(built, json.loads(json.dumps(hyperparameters.as_dict(built)))) == built


def test_list_and_help(capsys):
    assert cli.run(["list", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert list(listed) == [
        "methods",
        "graph_methods",
        "attacks",
        "suites",
        "metrics",
        "rules",
        "datasets",
        "tables",
    ]
    assert "sfr" in listed["methods"] and "mettack" in listed["attacks"] and "cora" in listed["datasets"]
    for command in cli.COMMANDS:
        assert cli.run([command, "--help"]) == 0
        assert f"Usage: robustgraph {command}" in capsys.readouterr().out


def test_a_module_is_a_command():
    def run(*arguments):
        command = [sys.executable, "-m", "launch.audit", *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=SAMPLES.parents[1])

    refused = run("--ratez=1")
    assert refused.returncode == 2 and "rates" in refused.stderr and "Traceback" not in refused.stderr
    helped = run("--help")
    assert helped.returncode == 0 and "--methods" in helped.stdout


def test_a_terminal_without_greek_letters_still_gets_the_table(chain, graph, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    model = f"--model={chain}/train/model.safetensors"
    with pytest.raises(SystemExit, match="0"):
        cli.main(["certify", *graph, model, "--samples=40", f"--out={tmp_path}"])
    assert b"40 samples, ? = 0.001" in sys.stdout.buffer.getvalue()


def test_results_of_format_version_1_open(tmp_path):
    results = api.load_results(SAMPLES / "results-v1.json")
    assert [(row["method"], row["rate"], row["flips"]) for row in results.rows] == [
        ("gcn", 0, 0),
        ("gcn", 0.1, 78),
    ]
    assert "10% (78)" in repr(results) and "gcn" in results._repr_html_()
    for text, cause in ((json.dumps(results.content | {"format_version": 3}), "newer"), ("[1", "damaged")):
        (tmp_path / "results.json").write_text(text)
        with pytest.raises(InputError, match=cause):
            api.load_results(tmp_path)
