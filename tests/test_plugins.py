"""A user's own method, attack and metric, from one file outside the package."""

import json
import subprocess
import sys
from importlib import metadata

import pytest
from command_helpers import DATASET, QUICK, records, refusal, succeed, write_tables
from flax import linen, nnx

import robustgraph as rg
from launch import api, cli
from robustgraph import hyperparameters, registry

PLUGIN = '''
import dataclasses

import numpy as np
from flax import linen

import robustgraph as rg
from beside import WIDTH


class Net(linen.Module):
    hidden: int = WIDTH

    @linen.compact
    def __call__(self, features, edges):
        return linen.Dense(3)(rg.propagate(rg.normalize(edges), linen.Dense(self.hidden)(features)))


rg.register("mine", rg.from_flax(Net(), epochs=12), "one hop")


@rg.register("pair-off")
@dataclasses.dataclass(frozen=True)
class PairOff(rg.Attack):
    """Joins each target to a later one."""

    gap: int = rg.option(1, at_least=1)

    def run(self, key, graph, knowledge, ledger):
        nodes = np.asarray(knowledge.targets.nodes)
        ledger.take(np.column_stack([nodes[: -self.gap], nodes[self.gap :]]))
        return {}


@rg.register("errors")
class Errors(rg.Metric):
    higher_is_better, balances = False, False

    def value(self, predicted, scores, classes):
        return (predicted != classes).mean()
'''
SMALL = rg.GCN(epochs=12, hidden=8)


@pytest.fixture(autouse=True)
def private_registry(monkeypatch):
    monkeypatch.setattr(registry, "_added", {kind: {} for kind in registry.KINDS})
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("robustgraph.report.files", lambda *_: {})


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "beside.py").write_text("WIDTH = 5")
    (tmp_path / "attacks.py").write_text("raise SystemExit('This file is the user\\'s own.')")
    return [*write_tables(tmp_path), f"--plugin={tmp_path}/plugin.py"]


def test_an_audit_runs_with_the_parts_of_a_plugin_beside_a_file_called_attacks(flags, tmp_path):
    audit = ["audit", *flags, "--methods=gcn,mine", "--attack=pair-off,dice", "--budgets=0,4", "--seeds=1"]
    command = [
        sys.executable,
        "-m",
        "launch.audit",
        *audit[1:],
        QUICK,
        "--set=pair-off.gap=2",
        "--metric=errors",
        "--out=out",
    ]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    content = json.loads((tmp_path / "out/results.json").read_bytes())
    assert [(row["attack"], row["method"], row["flips"]) for row in content["rows"]] == [
        (attack, method, flips)
        for attack in ("pair-off", "dice")
        for flips in (0, 4)
        for method in ("gcn", "mine")
    ]
    for row in content["rows"]:
        assert row["metric"] == "errors" and row["errors_mean"] == pytest.approx(1 - row["accuracy_mean"])
    assert len({row["threat"] for row in content["rows"]}) == 1
    assert content["settings"]["methods"]["mine"]["model"] == {"hidden": 5}
    for page in (printed, (tmp_path / "out/report.html").read_text("utf-8")):
        assert "mine" in page and "pair-off" in page and "errors" in page.lower()


def test_a_plugin_resumes_until_its_code_changes_and_the_baselines_are_kept(flags, tmp_path):
    def resumed():
        audit = ["audit", *flags, "--methods=gcn,mine", "--attack=dice", "--budgets=0", "--seeds=1", QUICK]
        return succeed(tmp_path / "out", *audit)["notes"][-1]

    resumed()
    assert resumed().startswith("2 finished cells")
    (tmp_path / "plugin.py").write_text(PLUGIN.replace("rg.normalize(edges)", "edges"))
    assert resumed().startswith("1 finished cell")
    assert len(list(tmp_path.glob("out/cells/*"))) == 2


def test_a_modules_fields_are_tuned_saved_and_restored(flags, tmp_path, capsys):
    tuned = succeed(tmp_path / "tune", "tune", *flags, "--method=mine", "--space=hidden=2", "--seeds=1")
    assert [trial["settings"] for trial in tuned["trials"]] == [{"hidden": 5}, {"hidden": 2}]
    succeed(tmp_path / "train", "train", *flags, "--method=mine", "--set=mine.hidden=2")
    model = f"--model={tmp_path}/train/model.safetensors"
    assert rg.load_model(model.partition("=")[2]).params["params"]["Dense_1"]["bias"].shape == (2,)
    succeed(tmp_path / "predict", "predict", *flags, model)
    assert records(tmp_path / "predict/predictions.csv") == records(tmp_path / "train/predictions.csv")
    registry._added["nodes"].clear()
    assert "--plugin=FILE" in refusal(capsys, "predict", *flags[:2], model)


class Layer(nnx.Module):
    def __init__(self, num_features, num_classes, rngs, hidden=4):
        self.first, self.last = (
            nnx.Linear(num_features, hidden, rngs=rngs),
            nnx.Linear(hidden, num_classes, rngs=rngs),
        )

    def __call__(self, features, edges):
        return self.last(rg.propagate(edges, self.first(features)))


def test_the_defaults_of_a_factory_are_hyperparameters():
    method = hyperparameters.updated(rg.from_flax(Layer, epochs=1), {"hidden": "7"})
    assert hyperparameters.as_dict(method)["model"] == {"hidden": 7}
    params = api.train(DATASET, method).model.params["params"]
    assert (7,) in {leaf.shape for leaf in params.values()}
    assert "model" not in hyperparameters.as_dict(rg.from_flax(linen.Sequential([])))


def test_a_users_attack_joins_the_worst_case(flags):
    rg.load_plugin(flags[-1].partition("=")[2])
    suite = rg.Suite("small-v1", {"evasion": (rg.Member("random"),)}, at_teacher=rg.Member("prbcd"))
    content = rg.Audit(DATASET, SMALL, [suite, "pair-off"], budgets=[6], seeds=1, floor=0).run().content
    assert [trial["attack"] for trial in content["trials"]] == ["random", "pair-off"]
    assert content["rows"][-1]["accuracy_mean"] == min(trial["accuracy_mean"] for trial in content["trials"])
    assert content["rows"][-1]["suite"] == "small-v1+pair-off"


def test_several_attacks_give_the_rows_that_each_gives_alone_in_its_own_mode():
    class Evading(type(registry.attack("random"))):
        modes = ("evasion", "poisoning")

    named = {"evading": Evading(), "dice": "dice"}
    options = {"budgets": [0, 6], "seeds": 2, "scenario": rg.Scenario(knows_test_labels=True)}
    both, *alone = (
        rg.Audit(DATASET, SMALL, attack, **options).run().rows
        for attack in (named, *({name: part} for name, part in named.items()))
    )
    assert both == alone[0] + alone[1]
    assert {row["mode"] for row in both if row["attack"] == "dice"} == {"poisoning"}


@pytest.mark.exhaustive
def test_the_audit_needs_no_launcher():
    script = (
        "import sys, robustgraph as rg\n"
        "audit = rg.Audit('synthetic', methods='mlp', attack='dice', rates=[0], seeds=1)\n"
        "assert audit.run().rows and 'launch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_installed_package_registers_through_an_entry_point(tmp_path, capsys):
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[robustgraph.plugins]\ntheirs = their_names\n")
    lines = [
        "import robustgraph as rg",
        "rg.register('theirs', lambda: 1 / 0, 'not built yet', kind='nodes')",
    ]
    (tmp_path / "their_names.py").write_text("\n".join(lines))
    sys.path.append(str(tmp_path))
    assert metadata.version("theirs") == "1"
    registry._load_entry_points.cache_clear()
    assert cli.run(["list"]) == 0 and "not built yet" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "part", "complaint"),
    [
        ("gcn", rg.GCN, "robustgraph's own"),
        ("smoothed-mine", rg.GCN, "robustgraph's own"),
        ("My.Model", rg.GCN, "lower-case"),
        ("mine", dict, "from_flax"),
    ],
)
def test_a_bad_registration_is_refused(name, part, complaint):
    with pytest.raises(rg.InputError, match=complaint):
        rg.register(name, part)


def test_a_plugin_that_fails_shows_the_users_own_line(tmp_path, capsys):
    (tmp_path / "broken.py").write_text("x = 1\nx.nothing\n")
    assert cli.run(["list", f"--plugin={tmp_path}/broken.py"]) == 2
    message = capsys.readouterr().err
    assert 'broken.py", line 2' in message and "plugins.py" not in message
    assert "is not a Python file" in refusal(capsys, "list", f"--plugin={tmp_path}/missing.py")
