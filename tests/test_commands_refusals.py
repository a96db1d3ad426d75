"""Whatever the user can mend ends in one line, before any work and before the output folder is made."""

import re
from itertools import product
from pathlib import Path

import pytest
from command_helpers import DATASET, node_rows, refusal, write_tables

import robustgraph
from launch import api, cli
from robustgraph import registry
from robustgraph.auditing import fitting

MODEL = Path(__file__).parent / "samples" / "model-v1.safetensors"


@pytest.fixture
def refused(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(fitting, "fit", lambda *_, **__: pytest.fail("training started"))

    def run(command, *flags):
        message = refusal(capsys, command, f"--out={tmp_path}/out", *flags)
        assert not (tmp_path / "out").exists()
        return message

    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("audit --rates=0,1.5", "at most 1; got 1.5"),
        ("audit --rates=-0.1", "at least 0"),
        ("audit --rates=nan", "got nan"),
        ("audit --rates=5%", "takes numbers"),
        ("audit --rates=", "at least one rate"),
        ("audit --rates=0.1 --budgets=3", "not both"),
        ("audit --budgets=-1", "at least 0"),
        ("audit --seeds=0", "seeds must be"),
        ("audit --seeds=many", "seeds"),
        ("audit --seed=-1", "seed must be"),
        ("audit --beta=1.1", "beta must be"),
        ("audit --alpha=0", "alpha must be"),
        ("audit --methods=", "at least one method"),
        (
            "audit --methods=gcn,sfrr",
            "Did you mean 'sfr'? Choose from: " + ", ".join(registry.entries("nodes")),
        ),
        ("audit --methods=gcn mlp", "Unexpected argument"),
        ("audit --attack=adaptiv", "Did you mean 'adaptive'"),
        ("audit --attack=dice --floor=0.5", "suite"),
        ("audit --published=pro-gnn --attack=adaptive", "one attack"),
        ("audit --set=gcn.hidden", "NAME.HYPERPARAMETER=VALUE"),
        ("audit --set=gcn.hiden=3", "Did you mean 'hidden'"),
        ("audit --set=gcn.hidden=2.5", "whole number"),
        ("audit --set=gcn.hidden=0", "at least 1"),
        ("audit --set=grace.epochs=3", "a name that this run uses"),
        ("audit --dataset=cora --edges=x.csv", "not both"),
        ("audit --nodes=x.csv", "needs --edges"),
        ("audit --split_seed=1", "fixed split"),
        ("attack --rate=2", "at most 1"),
        ("attack --attack=nope", ", ".join(registry.entries("attack"))),
        ("certify --beta=-0.1", "beta must be"),
        ("certify --samples=0", "samples must be"),
        ("certify --batch_size=0", "batch_size must be"),
        ("certify --method=gcn --model=x", "not both"),
        ("train --method=nope", "Choose from"),
        ("train --methods=gcn", "Unknown command line flag"),
        ("predict", "needs --model"),
        ("audits", "Did you mean 'audit'"),
    ],
)
def test_a_bad_setting_is_refused_before_the_graph_is_read(refused, monkeypatch, line, expected):
    monkeypatch.setattr(robustgraph, "load_dataset", lambda *_: pytest.fail("the graph was read"))
    assert expected in refused(*line.split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("audit --dataset=coraa", "Choose from: synthetic, cora, citeseer"),
        ("audit --dataset=cora --data_dir=/no/such/folder", "does not exist"),
        ("audit --published=pro-gnn", "published no mettack graphs for synthetic"),
        ("audit --published=nope", "pro-gnn, sfr-gnn"),
        ("audit --attack=adaptive --floor=2", "floor must be"),
        ("audit --inductive --mode=poisoning", "evasion"),
        ("audit --node_budget=-1", "node_budget must be"),
        ("attack --attack=pgd --loss=nope", "tanh-margin"),
        ("attack --attack=random --loss=margin", "aimed at a victim"),
        ("attack --attack=meta-pgd --mode=evasion", "cannot be used for evasion"),
        ("attack --attack=random --targets=nobody", "'nobody' is not a node"),
        ("attack --attack=random --protected=nobody", "'nobody' is not a node"),
        ("attack --attack=random --num_targets=0", "num_targets must be"),
        ("attack --attack=random --targets=", "either a list"),
    ],
)
def test_a_request_that_does_not_suit_the_graph_is_refused(refused, line, expected):
    assert expected in refused(*line.split())


@pytest.mark.parametrize(
    ("flag", "damage"),
    [
        *product(["edges", "nodes", "flips", "model", "flagfile"], ["missing", "folder", "binary"]),
        *product(["edges", "nodes", "flips", "model"], ["empty", "truncated"]),
    ],
)
def test_a_damaged_file_is_named(refused, tmp_path, flag, damage):
    graph, bad = write_tables(tmp_path), tmp_path / "bad.csv"
    cut = {
        "edges": b"source,target\n007,NA\n007",
        "nodes": (tmp_path / "nodes.csv").read_bytes()[:-40],
        "flips": b"source,target,change\n007,NA,a",
        "model": MODEL.read_bytes()[:-9],
    }
    if damage == "folder":
        bad.mkdir()
    elif damage != "missing":
        bad.write_bytes({"empty": b"", "binary": bytes(range(255, -1, -1)) * 4}.get(damage, cut.get(flag)))
    message = refused("predict" if flag == "model" else "train", *graph, f"--{flag}={bad}")
    assert "bad.csv" in message or "--flagfile" in message


@pytest.mark.parametrize("command", ["audit", "train", "attack", "certify"])
def test_an_unwritable_folder_and_an_untrainable_graph_are_refused(refused, tmp_path, command):
    (tmp_path / "file").touch()
    assert "Cannot write to" in refused(command, f"--out={tmp_path}/file/out")
    nodes = [row | {"label": "NB"} if row["split"] == "train" else row for row in node_rows()]
    assert "two or more classes" in refused(command, *write_tables(tmp_path, nodes))


@pytest.mark.parametrize("job", [api.audit, api.attack, api.train, api.certify])
def test_a_dataset_with_one_training_class_gets_no_folder(tmp_path, job):
    split = DATASET.split._replace(train=DATASET.split.train[:1])
    with pytest.raises(robustgraph.InputError, match="two classes"):
        job(DATASET.replace(split=split), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["audit", "attack"])
def test_nothing_is_attacked_without_test_nodes(refused, tmp_path, command):
    nodes = [row | {"split": row["split"].replace("test", "val")} for row in node_rows()]
    assert "no test nodes" in refused(command, *write_tables(tmp_path, nodes))


def test_work_past_the_memory_is_refused_with_the_estimate_and_what_fits(refused, monkeypatch):
    monkeypatch.setenv("ROBUSTGRAPH_MEMORY_GB", "0.002")
    for command in (["attack", "--attack=pgd"], ["audit", "--attack=pgd", "--methods=gcn"]):
        found = re.search(r"pgd needs about (\S+) MiB.* 2.05 MiB.* would fit: (.*)\.", refused(*command))
        assert found and float(found[1]) > 2.05 and "dice" in found[2] and "pgd" not in found[2]
    assert "gcn needs about" in refused("attack", "--attack=random", "--budget=70000")
    monkeypatch.setenv("ROBUSTGRAPH_MEMORY_GB", "1")
    assert re.search(r"GiB.* would fit: gcn", refused("train", "--method=gcn", "--set=gcn.hidden=1000000"))
    for value in ("lots", "nan", "0"):
        monkeypatch.setenv("ROBUSTGRAPH_MEMORY_GB", value)
        assert "ROBUSTGRAPH_MEMORY_GB must be" in refused("train")


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("RESOURCE_EXHAUSTED: 9 GiB")])
def test_running_out_of_memory_is_one_line(tmp_path, capsys, monkeypatch, error):
    def fit(*_, **__):
        raise error

    monkeypatch.setattr(fitting, "fit", fit)
    assert "out of memory" in refusal(capsys, "train", f"--out={tmp_path}")


def test_a_fault_of_ours_keeps_its_traceback(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "fit", lambda *_, **__: [][0])
    with pytest.raises(IndexError):
        cli.run(["train", f"--out={tmp_path}"])


@pytest.mark.parametrize(
    "arguments",
    [
        {"dataset": Path("edges.csv")},
        {"methods": [object()]},
        {"attack": robustgraph.GCN()},
        {"rates": ["x"]},
    ],
)
def test_the_wrong_kind_of_argument_is_an_input_error(arguments):
    with pytest.raises(robustgraph.InputError):
        api.audit(**arguments)
