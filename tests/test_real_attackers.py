"""Goals, controlled nodes and limits on degrees, from the flags to the report."""

import collections
import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_helpers import (
    CLASSES,
    DATASET,
    IDS,
    ODD_IDS,
    QUICK,
    SETTINGS,
    records,
    refusal,
    succeed,
    write_tables,
)
from command_helpers import node_rows as plain_rows
from helpers import quick, tiny_collection
from profile_helpers import DATA

import attacks
import robustgraph as rg
from launch import api
from robustgraph.auditing.gate import Requirement
from robustgraph.data.valences import with_valences
from robustgraph.graphs.pairs import degrees
from robustgraph.scenario import Scenario

DICE = ("--attack=dice", "--mode=evasion", QUICK)
SUITE = dataclasses.replace(
    attacks.STANDARD, members={"evasion": (rg.Member("dice"), rg.Member("random"))}, search=None, settings={}
)


def made_by(path):
    return [{flip["source"], flip["target"]} for flip in records(path)]


@pytest.mark.parametrize("goal", ["hide:1", "reach:0"])
def test_the_success_is_that_of_the_untouched_model_on_the_edited_graph(goal):
    scenario = Scenario(mode="evasion", goal=goal, controlled=range(DATASET.num_nodes), own_budget=4)
    found = api.attack(DATASET, "dice", scenario=scenario, settings=SETTINGS)
    model, test = api.train(DATASET, "gcn", settings=SETTINGS).model, DATASET.split.test
    before, after = (
        np.asarray(api.predict(DATASET, model=model, flips=flips).predictions)[test] == goal[-1]
        for flips in (None, found.perturbation)
    )
    member = DATASET.classes[test] == int(goal[-1])
    concerned, before, after = (member, before, after) if goal == "hide:1" else (~member, ~before, ~after)
    (row,) = found.rows
    assert row["metric"] == ("recall" if goal == "hide:1" else "resistance")
    assert row[f"{row['metric']}_mean"] == pytest.approx(after[concerned].mean())
    assert 0 < row["success_mean"] == pytest.approx((~after)[concerned & before].mean())
    assert (row["budget"], row["own_budget"]) == (4 * DATASET.num_nodes, 4)


def test_controlled_nodes_come_from_ids_a_file_or_a_class(tmp_path):
    attack = ["attack", *write_tables(tmp_path), *DICE, "--own_budget=1"]
    members = [name for name, label in zip(IDS, DATASET.classes, strict=True) if label == 1]
    rows = "".join(f"x;{name}\r\n" for name in reversed(members))
    (tmp_path / "ours.csv").write_text(f"Suspects\r\n\r\nnote;ID\r\n{rows}", encoding="utf-8-sig")
    (tmp_path / "bare.txt").write_text("\n".join(members), encoding="utf-8")
    forms = [",".join(members), f"class:{CLASSES[1]}", f"@{tmp_path}/bare.txt", f"@{tmp_path}/ours.csv"]
    for number, form in enumerate(forms):
        content = succeed(tmp_path / str(number), *attack, f"--controlled={form}")
    flips = [made_by(tmp_path / f"{number}/flips.csv") for number in range(len(forms))]
    assert flips == flips[:1] * len(forms) and len(flips[0]) == len(members)
    assert all(ends & set(members) for ends in flips[0])
    assert content["settings"]["scenario"]["controlled"] == members


def test_a_column_limits_degrees_and_an_empty_cell_sets_no_limit(tmp_path):
    before = dict(zip(IDS, degrees(DATASET.pairs, DATASET.num_nodes).tolist(), strict=True))
    nodes = [row | {"Cap": "" if row["id"] == "007" else before[row["id"]] + 1} for row in plain_rows()]
    graph = [*write_tables(tmp_path, nodes), "--ignore_columns=Cap"]
    succeed(tmp_path / "a", "attack", *graph, *DICE, "--max_degree=cap", "--changes=add", "--budget=99")
    gained = collections.Counter(name for ends in made_by(tmp_path / "a/flips.csv") for name in ends)
    assert gained.pop("007") > 1 and set(gained.values()) == {1}


def test_an_ignored_limit_that_could_be_a_thousand_is_not_read_as_one(tmp_path):
    (tmp_path / "nodes.csv").write_text("id;label;amount;cap\na;x;1,5;3\nb;y;2,5;1.000\n", encoding="utf-8")
    edges = pd.DataFrame({"source": ["a"], "target": ["b"]})
    dataset = rg.read_dataset(edges, tmp_path / "nodes.csv", ignore_columns=["cap"], labelled=False)
    with pytest.raises(rg.InputError, match="thousands separators"):
        Scenario(max_degree="cap").threat(attacks.Random(), dataset)


def test_valences_apply_unless_they_are_lifted():
    plain = tiny_collection()
    dataset = with_valences(plain, np.full(plain.num_nodes, 8))
    limits = np.maximum(degrees(plain.pairs, plain.num_nodes), 2)

    def overfull(scenario):
        threat = scenario.threat(attacks.Random(), dataset).at("edges", 20)
        ledger = rg.Ledger(dataset.graph(), threat, targets=dataset.split.test)
        ledger.take(np.column_stack(np.triu_indices(dataset.num_nodes, 1)))
        return (ledger.degrees > limits).any()

    assert not overfull(Scenario()) and overfull(Scenario(max_degree=""))


def test_own_budgets_are_not_shared_out_among_a_collections_graphs():
    dataset = tiny_collection()
    node = np.flatnonzero(dataset.graph_index == dataset.split.test[0])[0]
    threat = Scenario(controlled=[node], own_budget=3).threat(attacks.Random(), dataset).at("edges", 3)
    ledger = rg.Ledger(dataset.graph(), threat, targets=dataset.split.test)
    assert ledger.take(np.column_stack(np.triu_indices(dataset.num_nodes, 1))) == 3


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--goal=fraud"], "hide:CLASS or reach:CLASS"),
        (["--goal=hide:fraud"], "which is no class"),
        (["--goal=hide:NB", "--attack=clga"], "--attack=anneal"),
        (["--goal=hide:NB", "--positive=07"], "leave --positive out"),
        (["--goal=hide:NB", f"--targets={IDS[next(n for n in DATASET.split.test if n % 3)]}"], "not concern"),
        (["--own_budget=2"], "needs --controlled"),
        (["--controlled=nobody"], "not a node"),
        (["--controlled=@missing.csv"], "missing.csv"),
        (["--controlled=007", "--own_budget=1,2"], "An audit takes several"),
        (["--controlled=007", "--own_budget=-1"], "--own_budget"),
        (["--max_degree=valence"], "numeric column"),
        (["--max_degree=0", "--changes=add"], "--max_degree"),
    ],
)
def test_a_threat_without_meaning_is_refused(tmp_path, capsys, flags, said):
    attack = ["attack", *write_tables(tmp_path), *DICE, f"--out={tmp_path}/out"]
    assert said in refusal(capsys, *attack, *flags)


def test_an_audit_sweeps_the_own_budget_and_its_report_answers_the_goal(tmp_path):
    own = [*ODD_IDS, *IDS[:12]]
    write_tables(tmp_path)
    results = rg.Audit(
        rg.read_dataset(tmp_path / "edges.csv", tmp_path / "nodes.csv"),
        "gcn",
        SUITE,
        seeds=1,
        floor=0.5,
        scenario=Scenario(goal="hide:=cat", controlled=own, own_budget=[1, 4]),
        settings=SETTINGS,
        require=["success<=0@4each", "recall>=0@1each"],
    ).run(tmp_path / "out")
    count, last = len(set(own)), results.rows[-1]
    assert [(row["own_budget"], row["budget"]) for row in results.rows] == [(k, k * count) for k in (0, 1, 4)]
    assert [check["outcome"] for check in results.content["gate"]] == ["missed", "passed"]
    # With one flip each, every flip of a node with several must be paid for by its other end.
    flips = made_by(tmp_path / f"out/flips/random-evasion-{count}.csv")
    assert all(sum(len(ends & set(own)) == 1 and name in ends for ends in flips) <= 1 for name in own)
    told = f"{100 * last['success_mean']:.1f}% of the test nodes of the class “=cat” that gcn catches"
    for page in ("summary.md", "report.html"):
        text = (tmp_path / "out" / page).read_text(encoding="utf-8")
        assert told in text and "café" not in text and "n11" not in text.split("base64")[0]


@pytest.mark.parametrize("suite", [attacks.STANDARD, attacks.ADAPTIVE])
def test_every_member_of_a_suite_pursues_goals(suite):
    assert not any(rg.registry.attack(name).goal_refusal(rg.ReachClass(0)) for name in suite.attacks)


def test_a_requirement_can_name_each_kind_of_budget():
    rows = [
        {"rate": 0.1, "budget": 4, "own_budget": 2},
        {"rate": 0.2, "budget": 4, "unit": "new node"},
        {"rate": 0.3, "budget": 9, "unit": "feature edit"},
    ]
    for ending, covered in {"4flips": 0, "2each": 0, "4nodes": 1, "9edits": 2, "edits": 2}.items():
        assert list(filter(Requirement.parse(f"recall>=0.5@{ending}").covers, rows)) == [rows[covered]]
    assert "@2each, @4nodes, @9edits" in Requirement.parse("recall>=0.5@3nodes").unmatched(rows)


def test_a_whole_number_also_limits_the_degree_of_new_nodes():
    scenario = Scenario(inject=2, inject_degree=9, max_degree=4)
    attack = quick(attacks.PGDInjection())
    found = api.attack(DATA, attack, scenario=scenario, settings={"gcn.epochs": 30}).perturbation
    assert found.injected.degrees.max() == 4


def test_a_script_without_the_project_gets_the_reported_share(tmp_path):
    script = Path(__file__).parents[1] / "benchmarks" / "replay_fraudsters.py"
    rng, ids = np.random.default_rng(0), 3 * np.arange(60) + 1
    fraud, part = ids % 2, rng.permutation(60) % 4
    arcs = np.unique(rng.choice(60, (260, 2)), axis=0)
    arcs = ids[arcs[(arcs[:, 0] != arcs[:, 1]) & ((fraud[arcs].sum(axis=1) != 1) | (arcs[:, 0] % 7 == 0))]]
    pd.DataFrame(arcs).to_csv(tmp_path / "ratings.csv", header=False, index=False)
    masks = np.column_stack([ids, part == 0, part == 1, part > 1, fraud, ids > 0]).astype(int)
    pd.DataFrame(masks).to_csv(tmp_path / "masks.csv", index=False)
    nodes = pd.DataFrame(
        {"id": ids, "label": fraud, "split": np.array(["train", "val", "test", "test"])[part]}
    )
    dataset = rg.read_dataset(pd.DataFrame(arcs, columns=["source", "target"]), nodes, directed=True)
    settings = {"gcn.epochs": 40}
    api.train(dataset, "gcn", settings=settings, out=tmp_path / "model")
    scenario = Scenario(mode="evasion", goal="hide:1", controlled="class:1", own_budget=4)
    (row,) = api.attack(dataset, "random", scenario=scenario, settings=settings, out=tmp_path / "attack").rows

    replay = runpy.run_path(str(script))["replay"]
    files = [
        tmp_path / name
        for name in ("ratings.csv", "masks.csv", "model/model.safetensors", "attack/flips.csv")
    ]
    found = replay(*files, 4)
    assert [[found["caught"]], [found["through"]]] == [row["resisted_by_seed"], row["fell_by_seed"]]
    assert found["through"] and "import robustgraph" not in script.read_text(encoding="utf-8")
    with pytest.raises(ValueError, match="too many edits"):
        replay(*files, 3)
