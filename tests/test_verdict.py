"""Each sentence of the verdict, on records where it must appear and on records where it must not."""

import numpy as np
import pytest
from report_helpers import (
    EVASION,
    SYNTHETIC,
    USUAL,
    adaptive,
    audit,
    by_metric,
    certified,
    changed,
    joined,
    said,
)
from scipy import stats

from robustgraph import report
from robustgraph.notes import NOT_RUN, Note, to_json
from robustgraph.report.scores import beyond_seed_noise
from robustgraph.report.verdict import verdict

GCN = {"gcn": USUAL["gcn"]}
DOUBT = Note.self_check("masked-gradients", "the gradients of gcn may be masked.")


def test_the_verdict_answers_in_order():
    headline, findings = verdict(audit())
    assert headline == (
        "With 200 flips (20% of the edges), an attack before training lowers the accuracy of gcn "
        "from 85.0% to 50.0%."
    )
    assert {finding.topic: finding.sentences for finding in findings} == {
        "What was tested": [
            "This audit scores gcn, mlp and sfr by accuracy on 400 test nodes, with 3 seeds.",
            "The attacker runs mettack with up to 200 flips (20% of the edges), before training "
            "(poisoning, global, test labels unknown).",
            "A flip inserts or deletes one edge.",
        ],
        "Attacked before training": [
            "The attack costs gcn, which it hurts most, 35.0 points of accuracy: from 85.0% to 50.0% with "
            "200 flips (20% of the edges).",
            "No budget that was tried halves its accuracy.",
            "At worst, sfr goes from 84.0% to 75.0%.",
        ],
        "What is proved": ["Nothing. A proof takes a method that can be certified, such as smoothed-gcn."],
        "Which method to prefer": [
            "On the clean graph, gcn and sfr do best, and the data cannot tell them apart.",
            "From 50 to 200 flips (20% of the edges), prefer sfr: at the largest of these budgets it has "
            "75.0%, and the next best, gcn, has 50.0%.",
            "An attack that is aimed at each method may change this order.",
            "Every method that uses the edges stays ahead of mlp (40.0%), which ignores the edges.",
        ],
        "What was not tested": [
            "The flips of mettack were not aimed at the methods, so the true worst case may be worse than "
            "these figures.",
            "The attacker could not add nodes, change features or act after training.",
        ],
    }


def test_the_terminal_ends_with_the_verdict_and_says_a_note_once():
    content = audit() | to_json([DOUBT, "A remark."])
    headline, findings = verdict(content)
    text = report.as_text(content)
    assert text.endswith("\n\n".join([headline, *(f"{one.topic}: {one.text}" for one in findings)]))
    assert text.count("may be masked") == text.count("Note: A remark.") == 1
    assert (findings[0].topic, findings[0].alarming) == ("Self-checks that fired", True)


def suffering(fraud):
    classes = [
        {"group": "honest", "nodes": 388, "clean": 0.9, "attacked": 0.85},
        {"group": "fraud", "nodes": 12, "clean": 0.6, "attacked": fraud},
    ]
    content = audit(GCN)
    return content | {"suffering": [content["rows"][-1] | {"classes": classes, "degrees": []}]}


def exposure(turned, median, methods=("gcn",)):
    entry = {"correct": 340, "turned": [turned] * 5, "median": median, "classes": []}
    return audit() | {"exposure": [entry | {"method": name} for name in methods]}


def aimed(content):
    return content | {"attacks": [entry | {"victim": "gcn"} for entry in content["attacks"]]}


CASES = {
    "a defence is hurt most": (
        audit(USUAL | {"sfr": [0.9, 0.6, 0.45]}),
        ["costs sfr, which it hurts most, 45.0 points", "gcn goes from 85.0% to 50.0%", "prefer gcn"],
        ["Self-check", "suffers most", "One edit"],
    ),
    "the user's model comes first": (
        audit() | {"own_methods": ["sfr"]},
        [
            "accuracy of sfr from 84.0% to 75.0%",
            "scores sfr, with gcn and mlp for comparison",
            "costs sfr 9.0",
        ],
        ["hurts most", "accuracy of gcn"],
    ),
    "the user's model ignores the edges": (
        audit() | {"own_methods": ["mlp"]},
        ["No attack worsened the accuracy of mlp", "gcn goes from 85.0% to 50.0%"],
        ["any method"],
    ),
    "a smaller budget hurts more": (audit({"gcn": [0.8, 0.5, 0.6]}), ["to 50.0% with 50 flips"], []),
    "halved": (
        audit({"gcn": [0.8, 0.4, 0.1]}),
        ["Its accuracy is halved with 50 flips (5% of the edges)."],
        ["No budget that"],
    ),
    "halved late": (audit({"gcn": [0.8, 0.5, 0.1]}), ["halved with 200 flips", "not yet with 50."], []),
    "another method is unmoved": (audit(GCN | {"sfr": [0.8] * 3}), ["sfr stays at 80.0%"], ["sfr goes"]),
    "the classes of targets": (changed(suffering(0.2), targeted=True), [], ["fraud"]),
    "not quite halved": (
        audit({"gcn": [0.8, 0.41, 0.401]}),
        ["No budget that was tried halves"],
        ["is halved"],
    ),
    "another metric": (
        by_metric(audit(), "balanced-accuracy"),
        ["lowers the balanced accuracy of gcn from 85.0% to 50.0%", "prefer sfr"],
        ["97.1"],
    ),
    "a metric of one class": (
        by_metric(audit(), "recall", positive="fraud"),
        ["recall for the class “fraud”"],
        [],
    ),
    "a metric where lower is better": (
        by_metric(audit({"a": [0.1, 0.2, 0.6], "b": [0.1, 0.2, 0.3]}), "miss-rate", higher_is_better=False),
        ["raises the miss rate of a from 10.0% to 60.0%", "prefer b"],
        ["halve", "prefer a"],
    ),
    "the worst of two attacks": (
        joined(audit(GCN), audit({"gcn": [0.85, 0.75, 0.3]}), attack="mine"),
        ["from 85.0% to 30.0%", "runs mettack and mine", "The worst attack, mine, costs gcn 55.0"],
        ["50.0%"],
    ),
    "the worse of two modes": (
        joined(audit(), audit(USUAL | {"sfr": [0.84, 0.6, 0.1]}), **EVASION),
        ["after training lowers the accuracy of sfr from 84.0% to 10.0%", "prefer gcn"],
        ["prefer sfr", "act before", "act after"],
    ),
    "a method that faced one threat of two": (
        joined(audit(), audit({"gcn": USUAL["gcn"], "mlp": USUAL["mlp"]}), **EVASION),
        ["Not ranked, for not having faced every threat: sfr"],
        ["prefer sfr"],
    ),
    "the choice depends on the budget": (
        audit({"gcn": [0.9, 0.8, 0.3], "mlp": [0.5] * 3}),
        [
            "From the clean graph to 50 flips (5% of the edges), prefer gcn",
            "200 flips (20% of the edges), prefer mlp",
        ],
        ["cannot tell"],
    ),
    "a lead within the noise": (
        audit(USUAL | {"sfr": [0.84, 0.71, 0.52]}),
        ["cannot tell them"],
        ["prefer sfr"],
    ),
    "a lead of one node": (
        audit({"a": [0.9, 0.8], "b": [0.9, 0.7]}, budgets=[0, 1], targeted=True, std=0),
        ["a and b do best, and the data cannot tell"],
        ["prefer a"],
    ),
    "a loss within the noise": (
        audit({"gcn": [0.8, 0.8, 0.79]}),
        ["79.0%, which may be seed noise", "3 seeds do not settle it"],
        [],
    ),
    "one seed": (
        audit(seeds=1),
        [
            "One seed is too few to tell which",
            "for gcn on the clean graph and for sfr from 50",
            "to show how much",
        ],
        ["prefer sfr", "seed noise"],
    ),
    "two seeds": (
        audit({"gcn": [0.834, 0.6, 0.553], "sfr": [0.8] * 3}, seeds=2, std=0.06),
        ["from 83.4% to 55.3%.", "Two seeds are too few to tell"],
        ["seed noise"],
    ),
    "a graph network that is called mlp": (
        audit({"mlp": USUAL["gcn"], "sfr": USUAL["sfr"]}, edgeless=()),
        ["lowers the accuracy of mlp from 85.0%", "Every method here uses the edges"],
        ["which ignores"],
    ),
    "the best method without edges is the floor, whatever its name": (
        audit(GCN | {"mlp": [0.4] * 3, "trees": [0.6] * 3}, edgeless=("mlp", "trees")),
        ["gcn does no better than trees (60.0%), which ignores the edges"],
        ["stays ahead"],
    ),
    "at the MLP": (
        audit(USUAL | {"mlp": [0.7] * 3}),
        ["After 50 flips (5% of the edges), gcn does no better than mlp (70.0%)"],
        ["stays ahead"],
    ),
    "below the MLP from the start": (
        audit(USUAL | {"mlp": [0.9] * 3}),
        ["On the clean graph, gcn and sfr do no better than mlp", "prefer mlp"],
        [],
    ),
    "barely above the MLP": (audit(USUAL | {"mlp": [0.49] * 3}), ["For gcn the margin over mlp"], []),
    "one method": (audit(GCN), ["Every method here uses the edges"], ["best", "this order"]),
    "only the MLP": (
        audit({"mlp": USUAL["mlp"]}),
        ["No method that uses the edges was run"],
        ["stays ahead"],
    ),
    "only rate 0": (
        audit(budgets=[0]),
        ["No attack was run"],
        ["costs", "attacker", "worst case", "this order"],
    ),
    "no rate 0": (audit(budgets=[50]), ["what the attack costs is unknown"], ["lowers", "halve"]),
    "no harm": (
        audit({"gcn": [0.8] * 3}),
        ["That is no proof of robustness", "as it was"],
        ["costs", "halve"],
    ),
    "the attack helps": (audit({"gcn": [0.7, 0.8, 0.9]}), ["even improves, from 70.0% to 80.0%"], ["lowers"]),
    "targeted": (
        audit(budgets=[0, 1, 2], targeted=True),
        [
            "With 2 flips a target",
            "of gcn on 10 targets",
            "only 10 targets, one node moves the accuracy by 10.0",
        ],
        ["of the edges)"],
    ),
    "injection": (
        changed(audit(budgets=[0, 30, 60]), unit="new node", edits="nodes", threat="20 edges a new node"),
        ["With 60 new nodes, an attack", "(20 edges a new node)", "could not edit edges, change features"],
        ["of the edges)", "A flip", "add nodes"],
    ),
    "flips and new nodes are never ranked on one scale": (
        joined(
            audit(), audit(USUAL | {"sfr": [0.84, 0.2, 0.1]}), unit="new node", edits="nodes", threat="other"
        ),
        [
            "With 200 new nodes, an attack before training lowers the accuracy of sfr from 84.0% to 10.0%",
            "up to 200 flips (20% of the edges) or 200 new nodes",
            "200 flips (20% of the edges), prefer sfr",
            "200 new nodes, prefer gcn",
        ],
        ["add nodes", "Not ranked"],
    ),
    "flips are not blamed for what new nodes add": (
        joined(audit(GCN), audit({"gcn": [0.85, 0.3, 0.2]}), edits="edges,nodes", threat="both"),
        ["With 200 flips (20% of the edges) together with new nodes, an attack before training lowers"],
        ["add nodes"],
    ),
    "an aimed attack": (aimed(audit()), ["Only mettack was tried"], ["not aimed", "this order"]),
    "a suite without an MLP row": (
        adaptive(audit(GCN)),
        ["no better than the MLP (55.0%)", "the suite of attacks adaptive-v1", "not all that exist"],
        ["Every method here", "not aimed"],
    ),
    "an attack that is only named like a suite": (
        changed(audit(), attack="standard"),
        ["not aimed"],
        ["suite"],
    ),
    "a chosen floor": (
        adaptive(audit(GCN), 0.3) | {"settings": {"floor": 0.3}},
        ["gcn stays ahead of the chosen floor (30.0%)."],
        ["MLP"],
    ),
    "a skipped attack": (
        changed(adaptive(audit()), lambda row: row["method"] == "gcn" and row["budget"], incomplete=True),
        ["This audit is incomplete", "50.0% (incomplete)", "therefore not ranked"],
        ["prefer sfr", "No budget that", "stays ahead"],
    ),
    "synthetic": (audit() | to_json([SYNTHETIC]), ["says nothing about real data"], []),
    "notes": (
        audit() | to_json([DOUBT, Note(NOT_RUN, "Not run: meta-pgd."), "This graph is synthetic, I think."]),
        ["may be masked", "Not run: meta-pgd."],
        ["I think"],
    ),
    "a class suffers most": (suffering(0.2), ["“fraud” suffers most: of its 12 nodes, 60.0% are right"], []),
    "a rare class makes the figure coarse": (
        by_metric(suffering(0.2), "balanced-accuracy"),
        ["With only 12 test nodes in the class “fraud”, one node moves its recall by 8.3 points."],
        ["moves the accuracy"],
    ),
    "the classes suffer alike": (suffering(0.5), [], ["suffers most"]),
    "single nodes are cheap": (
        exposure(120, 2),
        [
            "One edit is enough to turn 120 of the 340 nodes that gcn gets right, and 2 edits each turn at "
            "least half"
        ],
        [],
    ),
    "single nodes of every method that reads edges": (
        exposure(120, 2, ("sfr", "mlp", "gcn")),
        ["that gcn gets right", "that sfr gets right"],
        ["that mlp gets right"],
    ),
    "single nodes hold": (exposure(0, None), ["No single edit was found"], ["is enough", "at least half"]),
    "certified above the control": (
        certified(audit()),
        [
            "70.0% of the test nodes are right and stay so",
            "30.0% under any five",
            "add 10.0 points",
            "No proof holds",
        ],
        ["Nothing"],
    ),
    "certified at the control": (
        certified(audit(), control=0.7),
        ["do not beat ignoring the edges"],
        [" add 0"],
    ),
    "only a baseline is certified": (
        certified(audit()) | {"own_methods": ["gcn"]},
        ["Nothing is proved for gcn"],
        [],
    ),
    "no radius": (certified(audit(), insertions=[0.8]), ["none of the test nodes is certain"], ["stay so"]),
    "a bound": (
        changed(changed(audit(GCN), **EVASION), lambda row: row["budget"] <= 50, proved_accuracy=0.61),
        ["No attack after training with 50 flips (5% of the edges) can take the accuracy of gcn below 61.0%"],
        ["Nothing"],
    ),
    "a bound of 0": (changed(audit(GCN), proved_accuracy=0.0), ["Nothing."], ["can take"]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_claims_what_the_results_show_and_no_more(case):
    content, expected, forbidden = CASES[case]
    text = said(content)
    assert [phrase for phrase in expected if phrase not in text] == [], text
    assert [phrase for phrase in forbidden if phrase in text] == [], text
    assert "--" not in text


def row_of(method, values):
    figures = {"recall_mean": np.mean(values), "recall_std": np.std(values), "recall_by_seed": list(values)}
    return {"method": method, "metric": "recall", "seeds": len(values)} | figures


@pytest.mark.parametrize("seeds", [3, 10])
def test_two_methods_are_compared_by_welchs_test(seeds):
    generator = np.random.default_rng(0)
    samples = [generator.normal(0.5 + lead, 0.02, seeds) for lead in (0, 0.01, 0.02, 0.04, 0.08, 0.3)]
    expected = [stats.ttest_ind(one, samples[0], equal_var=False).pvalue < 0.05 for one in samples]
    found = [beyond_seed_noise(row_of("a", one), row_of("b", samples[0])) for one in samples]
    assert found == expected and len(set(expected)) == 2
    assert [
        beyond_seed_noise(row_of("a", [0.5] * seeds), row_of("b", [at] * seeds)) for at in (0.5, 0.75)
    ] == [False, True]


def test_a_loss_in_every_seed_is_no_noise_however_far_the_seeds_lie_apart():
    clean, attacked = [0.6, 0.7, 0.8], [0.55, 0.66, 0.75]
    assert beyond_seed_noise(row_of("a", clean), row_of("a", attacked))
    assert not beyond_seed_noise(row_of("a", clean), row_of("b", attacked))


def test_a_ranking_by_recall_comes_with_the_false_alarms():
    fields = {"positive": "fraud", "recall_by_class": {"fraud": 0.85, "ok": 0.6}}
    told = said(by_metric(audit(GCN), "recall", **fields))
    assert "Recall alone favours" in told and "false alarms in the other class are 40.0% for gcn." in told
    assert "false alarms" not in said(by_metric(audit(GCN), "balanced-accuracy", **fields))


def test_a_verdict_that_compares_with_the_mlp_does_not_ask_for_one():
    nodes = changed(audit(GCN), threat="evasion, new nodes", edits="nodes")
    told = said(joined(adaptive(audit(GCN)), nodes))
    assert "no better than the MLP" in told and "Add one that does not" not in told
    assert "Add one that does not" in said(joined(audit(GCN), nodes))


def test_the_rare_class_has_its_own_count_of_nodes_that_one_edit_turns():
    classes = [
        {"group": "fraud", "correct": 10, "turned": [7]},
        {"group": "ok", "correct": 300, "turned": [1]},
    ]
    exposure = {
        "exposure": [{"method": "gcn", "correct": 310, "turned": [8], "median": None, "classes": classes}]
    }
    assert "In the class “fraud”, one edit turns 7 of 10." in said(
        by_metric(audit(GCN), "macro-f1") | exposure
    )
    assert "one edit turns" not in said(audit(GCN) | exposure)
