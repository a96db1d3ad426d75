"""How figures are labelled: budgets, rankings, abstentions, and rows for which an attack was skipped."""

import pytest
from report_helpers import USUAL, adaptive, audit, by_metric, joined, said, visible

from robustgraph import report
from robustgraph.auditing import certification
from robustgraph.auditing.results import Results
from robustgraph.report import plots, tables, wording


def printed(content):
    return " ".join(report.as_text(content, 200).split())


def test_a_row_with_a_skipped_attack_is_marked_everywhere_and_wins_nothing():
    content = adaptive(audit())
    for row in content["rows"]:
        row["incomplete"] = (row["method"], row["budget"]) == ("sfr", 200)

    (table,) = tables.score_tables(content)
    assert [cell.count("incomplete") for cell in table.rows[2]] == [0, 0, 0, 1]
    assert table.rows[-1] == ["RAUC at 0 to 20%, over 55.0", "0.321", "0.321", "n/a (incomplete)"]
    assert "Warning: an attack on sfr was skipped" in printed(content)

    text = said(content)
    assert text.startswith("This audit is incomplete") and "75.0% (incomplete)" in text
    assert "prefer sfr" not in text and "stays ahead" not in text

    (plot,) = plots.bracket_plots(content)
    assert "sfr (incomplete)" in [label.get_text() for label in plot.figure.legends[0].get_texts()]
    assert plot.figure.axes[0].lines[-1].get_xydata().tolist() == [[20, 75]]
    assert "sfr (incomplete) dice-trial" in visible(report.for_notebook(content))


def test_one_table_and_one_plot_show_every_attack_in_the_headline_metric():
    first, second = audit({"gcn": [0.8, 0.7, 0.5]}), audit({"gcn": [0.8, 0.6, 0.55]})
    content = by_metric(joined(first, second, attack="mine"), "macro-f1")
    (table,), (plot,) = tables.score_tables(content), plots.bracket_plots(content)
    assert table.title.startswith("Test macro-F1 (%) under mettack and mine")
    assert [(name, cell.split()[0]) for name, cell in table.rows] == [
        ("clean", "80.0"),
        ("5% (50), mettack", "70.0"),
        ("5% (50), mine", "60.0"),
        ("20% (200), mettack", "50.0"),
        ("20% (200), mine", "55.0"),
    ]
    heights = [line.get_ydata().round().tolist() for line in plot.figure.axes[0].lines]
    assert heights == [[80, 60, 50], [80, 70, 50], [80, 60, 55]]
    assert [text.get_text() for text in plot.figure.legends[0].get_texts()] == ["gcn", "mettack", "mine"]


@pytest.mark.parametrize(("budgets", "named"), [([0, 50], "0 to 5%"), ([0, 3000], "0 to 3,000 flips")])
def test_rauc_names_its_range_of_budgets(budgets, named):
    assert f"RAUC at {named}, over 55.0" in printed(adaptive(audit(budgets=budgets)))


@pytest.mark.parametrize(
    ("rate", "budget", "cell", "phrase"),
    [
        (3.0, 3, "3 flips", "3 flips"),
        (1.0, 1, "1 flip", "1 flip"),
        (100 / 9, 100, "100 flips", "100 flips"),
        (1e-7, 1, "0.00001% (1)", "1 flip (0.00001% of the edges)"),
        (0.025, 5, "2.5% (5)", "5 flips (2.5% of the edges)"),
    ],
)
def test_a_budget_is_a_share_only_of_edges_that_there_are(rate, budget, cell, phrase):
    row = {"rate": rate, "budget": budget, "targeted": False}
    assert (tables.level(row), wording.budget(row)) == (cell, phrase)


def test_a_plot_counts_flips_where_they_outnumber_the_edges():
    (axes,) = plots.bracket_plots(audit(budgets=[0, 500, 11_100]))[0].figure.axes
    assert (axes.get_xlabel(), axes.lines[0].get_xdata().tolist()) == ("Budget (flips)", [0, 500, 11_100])


def test_attack_shows_each_auc_with_its_own_spread_and_says_who_was_scored():
    content = audit({"gcn": [0.968]}, budgets=[3], seeds=2, std=0.0, targeted=True) | {"command": "attack"}
    content["rows"][0] |= {"roc_auc_mean": 0.5, "roc_auc_std": 0.17, "scored_nodes": 3}
    content["rows"][0] |= {"clean_accuracy": 0.97, "clean_roc_auc": 0.8}
    assert "97.0 (AUC 80.0) 96.8 ± 0.0 (AUC 50.0 ± 17.0)" in printed(content)
    assert "Accuracy on 3 targets (%)" in printed(content)


def test_the_verdict_tells_of_a_ranking_that_falls_under_a_steady_accuracy():
    content = audit({"gcn": [0.968] * 2}, budgets=[0, 50])
    for row, area in zip(content["rows"], (0.8, 0.3), strict=True):
        row |= {"roc_auc_mean": area, "roc_auc_std": 0.0}
    assert "ROC-AUC goes from 80.0% to 30.0%" in said(content) and "no harm" not in said(content)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({"accuracy_mean": 0.9, "scored_nodes": 30}, "clean 90.0 scored nodes 30 nodes abstained on 1,200"),
        ({"accuracy_mean": None, "scored_nodes": 0}, "No node was scored"),
        ({}, "clean n/a nodes abstained on 1,200"),
    ],
)
def test_predict_shows_what_was_scored_and_abstained_on(scores, expected):
    row = {"method": "mine", "threat": "none", "targeted": False, "budget": 0, "seeds": 1, "abstained": 1200}
    content = audit(USUAL) | {"command": "predict", "rows": [row | scores]}
    assert expected in printed(content) and expected in visible(report.for_notebook(content))


def test_the_note_on_a_model_without_edges_claims_nothing_about_poisoning():
    summary = {"asked": None, "beta": 0.9, "no_edge_accuracy": 0.9, "insertions": [0.9, 0.8]}
    (note,) = certification.notes("smoothed-gcn", summary)
    assert "edits after training" in note and "immune" not in note


@pytest.mark.parametrize(
    ("statuses", "status", "failure"),
    [
        (["done", "not run"], 0, None),
        (["failed", "failed"], 1, "2 of 2 cells failed. The first is gcn on cora: Two lines."),
        (["done", "failed"], 1, "1 of 2 cells failed. The first is gcn on cora: Two lines."),
        (["not run"], 2, "No cell could be run. The first is gcn on cora: Two lines."),
    ],
)
def test_results_fail_if_a_cell_crashed_or_none_ran(statuses, status, failure):
    row = {"method": "gcn", "dataset": "cora", "reason": "Two\nlines."}
    results = Results({"rows": [row | {"status": one} for one in statuses]})
    assert (results.exit_status, results.failure) == (status, failure)
