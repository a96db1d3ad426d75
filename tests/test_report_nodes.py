"""Which nodes suffer, and the list of all of them in `nodes.html`."""

import dataclasses
import json

import numpy as np
from report_helpers import audit, singles_of, visible

import robustgraph as rg
from robustgraph import report
from robustgraph.auditing import anatomy
from robustgraph.report import privacy


def history(singles, wrong):
    """`wrong` lists, for each budget, the nodes that every seed gets wrong."""
    (fate,) = singles.fates
    stages = [
        anatomy.Stage(row, 1.0 - np.isin(singles.nodes, nodes), flips)
        for row, flips, nodes in zip(fate.rows, fate.flips, wrong, strict=True)
    ]
    return anatomy.History(singles.dataset, singles.nodes, stages)


def test_the_short_list_counts_what_it_leaves_out_and_shows_the_rare_class():
    found = history(singles_of(200), [[1], range(1, 40), range(1, 132)]).most_exposed()
    labels = [node["label"] for node in found["nodes"]]
    assert (found["lost"], len(labels), labels.count("fraud")) == (130, 15, 2)
    content = audit({"gcn": [0.8, 0.7, 0.5]}) | {"exposed": [found]}
    assert "15 of 130 lost nodes" in visible(report.for_notebook(content))


def test_suffering_is_counted_by_class_and_degree_and_a_few_targets_keep_their_labels():
    found = history(singles_of(100), [[], [], [0, 1, 2]]).suffering()
    assert [list(group.values()) for group in found["classes"]] == [
        ["honest", 98, 1, 96 / 98],
        ["fraud", 2, 1, 0.5],
    ]
    assert [list(group.values()) for group in found["degrees"]] == [["1", 2, 1, 0.5], ["2", 98, 1, 96 / 98]]
    for targeted in (False, True):
        content = audit({"gcn": [0.8, 0.7, 0.5]}, targeted=targeted) | {"suffering": [found]}
        assert ("fraud" in str(privacy.shareable(content))) != targeted


def test_the_cheapest_turns_are_counted_over_the_nodes_that_are_right():
    columns = {"method": ["m"] * 5, "label": list("aaabb"), "prediction": list("aabbb")}
    (found,) = anatomy.cheapest_turns(columns | {"flips_to_turn": [1, 3, 0, None, 7]})
    assert (found["correct"], found["turned"], found["median"]) == (4, [1, 1, 2, 2, 2], 3)
    assert [(one["group"], one["correct"], one["turned"][-1]) for one in found["classes"]] == [
        ("a", 2, 2),
        ("b", 2, 0),
    ]


def test_a_node_that_is_lost_to_new_nodes_and_changed_features_shows_them():
    singles = singles_of(21)
    graph, (fate,) = singles.dataset.graph(), singles.fates
    fate.flips[1] = singles.dataset.perturbation([]).with_node_edits(
        rg.FeatureEdits.create(graph, [3, 5], [0, 0], [0.0, 0.0]),
        rg.InjectedNodes.create(graph, [[1.0]], [(3, 21), (7, 21)]),
    )
    data = json.loads(dataclasses.replace(singles, exposure={}, turning={}).listing().data)
    names, _, _, (edits,), _ = data["drawings"][0]
    assert names[:2] == ["acct-3", "new node 1"] and edits == ["poisoning, 5% (50)", 1, [[0, 1, 1]], 1]


def test_every_node_that_is_ever_wrong_is_in_the_file():
    columns = singles_of(100).columns()
    assert dict(zip(columns["node"], columns["lost_at_budget"], strict=True)) == {
        "acct-3": 50,
        "acct-4": 0,
        "acct-9": 200,
    }


def test_a_hundred_thousand_nodes_fit_in_five_megabytes_and_the_page_says_what_it_cuts():
    singles = singles_of(100_000, name="account-of-a-customer-{}")
    page = report.files(audit({"gcn": [0.8, 0.7, 0.5]}), singles)["nodes.html"]
    data = json.loads(page.split(b'type="application/json">')[1].split(b"</script>")[0])
    assert len(page) < 5_000_000 and 1000 < len(data["drawings"]) < len(data["rows"]) < 100_000
    assert (
        f"lists only the first {len(data['rows']):,}" in page.decode() and b"All are in exposure.csv" in page
    )
    assert sum(row[1] for row in data["rows"]) == 2000, "the rare class is listed whole"
