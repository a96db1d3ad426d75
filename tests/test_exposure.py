"""Each graph's cheapest attack: in an audit, for chosen targets, and for new graphs without labels."""

import dataclasses
import json

import numpy as np
import pytest
from command_helpers import records, refusal
from graph_helpers import BONDED, INDEX, TEST, Model, every_set, scores_of

import robustgraph as rg
from attacks import STANDARD
from launch import api
from robustgraph import report
from robustgraph.auditing import anatomy, exposure, trials
from robustgraph.auditing.cells import Scores
from robustgraph.auditing.named import Named
from robustgraph.auditing.subjects import Trained
from robustgraph.auditing.testbed import Testbed

GRAPHS = np.array([f"={number}<b>" for number in range(BONDED.num_items)], object)
ATOMS = np.array([f"a{node - np.searchsorted(INDEX, graph)}" for node, graph in enumerate(INDEX)], object)
PREDICTED = scores_of(BONDED).argmax(axis=1)
CLASSES = BONDED.classes.copy()
CLASSES[TEST] = PREDICTED
CLASSES[TEST[0]] = (PREDICTED[0] + 1) % 3
# An outside model names its classes in sorted order, as these are.
OWN = BONDED.replace(graph_ids=GRAPHS, node_ids=ATOMS, local_ids=True, classes=CLASSES)
NEW = OWN.replace(classes=np.full(OWN.num_items, -1), split=rg.Split([], [], []))
QUICK = {"anneal.effort": 0.2}


def fewest(graph, own):
    return next(str(size) for size in (1, 2, 3) if (every_set(BONDED, graph, size)[2].argmax(1) != own).any())


def replayed(folder, dataset=OWN):
    """Applies all of exposure_flips.csv, and returns the classes of the test graphs."""
    return scores_of(dataset.perturbed(rg.read_flips(folder / "exposure_flips.csv", dataset))).argmax(axis=1)


def test_the_audit_of_a_collection_lists_each_graphs_fewest_edits_in_the_users_ids(tmp_path, monkeypatch):
    pages = []
    monkeypatch.setattr(report, "files", lambda content, singles: pages.append(singles.listing()) or {})
    rg.Audit(OWN, model=Model(), budgets=[0], floor=0, settings=QUICK).run(tmp_path)
    rows = records(tmp_path / "exposure.csv")
    assert list(rows[0]) == ["method", "node", "label", "prediction", "flips_to_turn", "certified_radius"]
    assert [row["node"] for row in rows] == GRAPHS[TEST].tolist()
    assert [row["flips_to_turn"] for row in rows] == ["0", *map(fewest, TEST[1:], PREDICTED[1:])]
    assert (replayed(tmp_path) != CLASSES[TEST]).all()
    flips = records(tmp_path / "exposure_flips.csv")
    assert list(flips[0]) == ["method", "attacked_node", "source", "target", "change", "graph", "bond"]

    data = json.loads(pages[0].data)
    (graph, *_), (names, _, ends, ((_, _, edits, _),), kinds) = data["rows"][0], data["drawings"][0]
    inside = GRAPHS[INDEX] == graph
    assert names == ATOMS[inside].tolist() and len(kinds) == len(ends) / 2 == inside[OWN.pairs[:, 0]].sum()
    assert [(names[u], names[v]) for u, v, *_ in edits] == [
        (flip["source"], flip["target"]) for flip in flips if flip["graph"] == graph
    ]


def test_new_graphs_without_labels_get_the_edits_that_change_their_prediction(tmp_path):
    scenario = rg.Scenario(targets=GRAPHS[TEST].tolist())
    found = api.expose(NEW, model=Model(), scenario=scenario, settings=QUICK, out=tmp_path)
    rows = records(tmp_path / "exposure.csv")
    assert [(row["label"], row["prediction"]) for row in rows] == [
        ("", NEW.class_names[c]) for c in PREDICTED
    ]
    assert [row["flips_to_turn"] for row in rows] == list(map(fewest, TEST, PREDICTED))
    assert (replayed(tmp_path, NEW) != PREDICTED).all()
    assert "was scored" not in repr(found) and "by 1 edit" in repr(found)
    assert "<b>" not in (page := (tmp_path / "nodes.html").read_text("utf-8")) and "\\u003cb>" in page


def test_a_goal_goes_by_the_predicted_classes(tmp_path):
    scenario = rg.Scenario(goal="reach:star", keep_connected=True)
    api.expose(NEW, model=Model(), scenario=scenario, settings=QUICK, out=tmp_path)
    rows = {row["node"]: row for row in records(tmp_path / "exposure.csv")}
    assert [graph in rows for graph in GRAPHS[TEST]] == (PREDICTED != 2).tolist()
    turned = [bool(rows.get(graph, {}).get("flips_to_turn")) for graph in GRAPHS[TEST]]
    assert any(turned) and ((replayed(tmp_path, NEW) == 2) == (turned | (PREDICTED == 2))).all()


def test_targets_are_graphs_and_each_has_the_whole_budget(tmp_path):
    def attack(targets, **more):
        return api.attack(OWN, model=Model(), budget=2, scenario=rg.Scenario(targets=targets), **more)

    (row,) = attack(GRAPHS[TEST[1:4]].tolist(), settings=QUICK, out=tmp_path).rows
    flips = records(tmp_path / "flips.csv")
    assert {flip["attacked_node"] for flip in flips} == set(GRAPHS[TEST[1:4]])
    after = scores_of(OWN.perturbed(rg.read_flips(tmp_path / "flips.csv", OWN))).argmax(axis=1)
    assert (row["clean_accuracy"], row["accuracy_mean"]) == (1, 0) and (after != PREDICTED)[1:4].all()
    for targets, message in (
        ("a0", "is not a graph of"),
        (GRAPHS[OWN.split.train[0]], "is not a test graph"),
    ):
        with pytest.raises(rg.InputError, match=message):
            attack(targets)


def test_the_search_starts_from_the_fewest_flips_by_which_the_audit_turned_each_graph():
    testbed, (first, second) = Testbed(OWN, TEST, [0]), np.searchsorted(INDEX, TEST[1:3])
    small, large = (
        [(first, first + 3), (second, second + 2)],
        [(second, second + 3), (second + 1, second + 3)],
    )

    def tried(pairs, turned):
        predicted = CLASSES[TEST] + np.isin(np.arange(len(TEST)), turned)
        return OWN.perturbation(pairs), Scores(predicted[None], *[None] * 4)

    attacks = [tried(small, [1]), tried([*large, (first, first + 1), (first, first + 2)], [1, 2])]
    hint = exposure.cheapest_known(testbed, rg.Threat(), attacks)
    assert hint.pairs.tolist() == np.array([small[0], *large]).tolist()


def test_an_unfinished_search_does_not_pass_for_one_that_found_nothing():
    turned = exposure.Turned(OWN.perturbation((), ()), TEST[:1], [])
    found = exposure.Exposure("m", TEST[:2], CLASSES[TEST[:2]], np.zeros(2, bool), np.array([-1, 1]), turned)
    listed = exposure.columns(OWN, OWN.labels_named, [found])
    assert (listed["unfinished"], listed["certified_radius"]) == ([1, 0], [None, 1])
    assert anatomy.cheapest_turns(listed)[0]["unfinished"] == 1


def test_what_has_no_meaning_for_the_fewest_edits_is_refused(capsys):
    assert "needs --model" in refusal(capsys, "expose")
    with pytest.raises(rg.InputError, match="flips of edges after training"):
        api.expose(NEW, model=Model(), scenario=rg.Scenario(mode="poisoning"))


@pytest.mark.parametrize(
    ("limit", "gradient", "sources"), [(1000, True, ["gcn"]), (10, False, ["gcn"]), (10, True, [])]
)
def test_a_large_collection_spares_the_plain_gcn_only_for_a_victim_with_a_gradient(limit, gradient, sources):
    suite = dataclasses.replace(STANDARD, plain_gcn_up_to={"graphs": limit})
    own = Named("own", Trained(Model(gradient=gradient), "graphs"))
    tried = trials.Trials(None, Testbed(OWN, TEST, [0]), suite, {}, [own])
    assert [source.name for source, _ in tried._transfers(own, rg.Threat())] == sources
