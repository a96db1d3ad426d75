"""Audits and commands under threats that allow new nodes or feature edits."""

import dataclasses
import functools

import numpy as np
import pytest
from command_helpers import succeed
from helpers import quick
from profile_helpers import DATA, EDGES, NODES, QUICK, table
from threat_oracle import Limits

import attacks
import robustgraph as rg
from robustgraph.auditing.results import content_of
from robustgraph.scenario import Scenario

SUITE = dataclasses.replace(
    attacks.STANDARD,
    members={"evasion": (rg.Member("dice"),), "poisoning": (rg.Member("dice"),)},
    search=None,
    exposure=None,
    settings={"inject.rounds": 3, "inject.steps": 5, "feature.steps": 12},
    beyond_flips=("feature", "inject"),
)
BOTH = Scenario(mode="evasion", inject=4, inject_degree=3, mutable=["amount", "plan"], feature_budget=7)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    audit = rg.Audit(
        DATA, "gcn,mlp", SUITE, budgets=[0, 6], seeds=1, scenario=BOTH, settings=QUICK | {"mlp.epochs": 30}
    )
    return audit, audit.run(tmp_path_factory.mktemp("audit"))


def test_a_suite_covers_each_kind_of_edit_alone_and_together(audited):
    rows = {(row["method"], row.get("edits", "edges"), row["budget"]): row for row in audited[1].rows}
    curves = {"edges": 6, "nodes": 4, "features": 7, "nodes,features": 4, "edges,nodes,features": 6}
    assert set(rows) == {
        (name, edits, n) for name in ("gcn", "mlp") for edits in curves for n in (0, curves[edits])
    }
    assert len({row["threat"] for row in rows.values()}) == len(curves)
    gcn, mlp = (
        {edits: rows[name, edits, n]["accuracy_mean"] for edits, n in curves.items()}
        for name in ("gcn", "mlp")
    )
    clean = {name: rows[name, "edges", 0]["accuracy_mean"] for name in ("gcn", "mlp")}
    assert max(gcn["nodes"], gcn["features"]) < clean["gcn"]
    assert gcn["edges,nodes,features"] <= gcn["nodes,features"] < min(gcn["nodes"], gcn["features"])
    assert mlp["features"] < mlp["nodes"] == mlp["edges"] == clean["mlp"]
    together = rows["gcn", "edges,nodes,features", 6]
    assert together["flips"] <= 6 and together["injected_nodes"] <= 4 and together["feature_edits"] <= 7


def test_an_audit_resumes_with_the_same_edits_and_they_load_again(audited):
    audit, results = audited
    folder = results.folder / "flips"
    written = {file.name: file.read_bytes() for file in folder.iterdir()}
    assert audit.run(results.folder).rows == results.rows
    assert written == {file.name: file.read_bytes() for file in folder.iterdir()}
    (new,) = folder.glob("dice*inject*-on-gcn*-injected.csv")
    stem = str(new).removesuffix("-injected.csv")
    found = rg.read_perturbation(DATA, f"{stem}.csv", new, f"{stem}-feature_edits.csv")
    assert found.spent.flips == 6 and found.spent.injected_nodes and found.spent.feature_edits
    assert "could not" not in (results.folder / "summary.md").read_text().replace("could not act", "")


def test_controlled_nodes_divide_their_own_budget_between_flips_and_features(tmp_path):
    scenario = Scenario(mode="evasion", controlled="class:fraud", own_budget=1, mutable=["amount", "plan"])
    settings = QUICK | {"feature.steps": 12}
    rg.Audit(DATA, "gcn", SUITE, seeds=1, floor=0.5, scenario=scenario, settings=settings).run(tmp_path)
    (edits,) = (tmp_path / "flips").glob("part*-feature_edits.csv")
    found = rg.read_perturbation(DATA, str(edits).replace("-feature_edits", ""), None, edits)
    limits = Limits(tuple(np.flatnonzero(DATA.classes == DATA.class_names.index("fraud"))), own_budget=1)
    assert found.spent.flips and found.spent.feature_edits
    assert not limits.broken(DATA, found.pairs, np.flatnonzero(np.isin(DATA.ids, table(edits)["node"])))


def test_edge_certificates_are_blank():
    audit = functools.partial(
        rg.Audit, DATA, {"voting": quick(rg.registry.method("smoothed-gcn"))}, seeds=1, samples=20
    )
    results = audit(attacks.Feature(steps=2), scenario=Scenario(mutable="all"), budgets=[0, 3]).run()
    assert [row["budget"] for row in results.rows] == [0, 3] and not results.content["certificates"]
    assert not [name for row in results.rows for name in row if name.startswith(("certified", "proved"))]


def test_the_commands_write_the_edits_and_load_them_again(tmp_path):
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    NODES.rename(columns={"id": "account"}).to_csv(tmp_path / "nodes.csv", index=False)
    graph = [f"--edges={tmp_path}/edges.csv", f"--nodes={tmp_path}/nodes.csv", "--id_column=account"]
    succeed(tmp_path / "model", "train", *graph, "--method=gcn", "--set=gcn.epochs=30")
    graph.append(f"--model={tmp_path}/model/model.safetensors")
    threats = {
        "injected": ["--inject=4", "--inject_degree=3", "--set=inject.rounds=3,inject.steps=5"],
        "feature_edits": [
            "--mutable=amount,plan",
            "--feature_radius=0.3",
            "--budget=7",
            "--set=feature.steps=12",
        ],
    }
    for name, threat in threats.items():
        succeed(out := tmp_path / name, "attack", *graph, *threat)
        succeed(out / "again", "predict", *graph, f"--flips={out}/flips.csv", f"--{name}={out}/{name}.csv")
        attacked, again = (content_of(folder / "results.json")["rows"][0] for folder in (out, out / "again"))
        assert again["accuracy_mean"] == attacked["accuracy_mean"] < attacked["clean_accuracy"]
    assert list(table(tmp_path / "injected/injected.csv")) == ["account", *NODES.columns[1:]]
