"""What the report says about hand-built results, and which files it writes."""

import re
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pytest
from report_helpers import EVASION, USUAL, adaptive, audit, by_metric, certified, changed, visible
from test_verdict import CASES

from robustgraph import report
from robustgraph.notes import Note, to_json
from robustgraph.report import exports, plots, repeat
from robustgraph.report.verdict import verdict


@pytest.mark.parametrize(
    "case", ["one seed", "only the MLP", "only rate 0", "no rate 0", "targeted", "no radius"]
)
def test_unusual_audits_render_without_warnings(case):
    content = CASES[case][0]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        text = visible(report.for_notebook(content))
    assert verdict(content).headline in text
    assert not re.search(r"\b(nan|inf)\b", text)


def test_the_page_has_its_sections_in_order_and_its_plots_as_files():
    content = certified(audit()) | to_json([Note.warning("few", "few flips."), "A quiet remark."])
    content["command_line"] += " --edges=caf\udce9.csv"
    settings = dict(matplotlib.rcParams.copy().items())
    files = report.files(content)
    assert dict(matplotlib.rcParams.copy().items()) == settings

    names = ["accuracy", "certified-deletions", "certified-insertions"]
    drawn = [f"plots/{name}.{suffix}" for name in names for suffix in ("png", "svg")]
    assert sorted(files) == ["nodes.html", *drawn, "report.html", "summary.md", "table.md", "table.tex"]
    assert files["plots/accuracy.png"].startswith(b"\x89PNG")
    assert "n7 ant 2 3 5% (50)" in visible(files["nodes.html"].decode())

    page = files["report.html"].decode()
    assert re.findall("<h2.*?>(.*)</h2>", page) == [
        "Attacked before training (poisoning)",
        "What is certified",
        "What the attacker did",
        "Notes on this run",
        "Terms",
        "Repeat this run",
    ]
    terms = re.findall("<dt>(.*?)</dt>", page)
    assert {"flip", "poisoning", "radius", "β", "α", "no edges", "seed"} <= set(terms) and "RAUC" not in terms
    assert re.findall('class="rg-warning">(.*)</p>', page) == ["Warning: few flips."]
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:", "nodes", "#term"}
    for phrase in (
        "A quiet remark.",
        "gcn 85.0 ± 1.0 70.0 ± 1.0 50.0 ± 1.0",
        "at most α = 0.001 for each node.",
        "inserted 30 edges and deleted 10. Of these flips, 95.0% touch a training node, against 15.0%",
        "ant bee inserted 27",
        "robustgraph audit --seeds=3",
        "jax 0.10.2 (gpu: H100). Fingerprint of the data: abc.",
    ):
        assert phrase in visible(page)


def test_an_adaptive_audit_shows_each_threat_with_its_worst_attacks_and_trials():
    content = adaptive(audit({"gcn": USUAL["gcn"]}))
    for key in ("rows", "rauc", "trials"):
        content[key] += [entry | {"mode": "evasion", "threat": "evasion"} for entry in content[key]]
    assert [plot.name for plot in plots.bracket_plots(content)] == ["accuracy-poisoning", "accuracy-evasion"]
    text = visible(report.for_notebook(content))
    assert text.count("50.0 ± 1.0 pgd_tanh-margin 0.321") == text.count("Every trial (2)") == 2
    assert "gcn dice-trial no 5% (50) 70.0" in text
    assert "The dashed grey line is the MLP, at 55.0%." in text


def test_the_bracket_has_the_proof_below_the_attack_and_the_model_without_edges_beside_them():
    content = changed(audit({"sfr": USUAL["sfr"]}, budgets=[0, 2, 50]), certified_at_0=0.8)

    def lines(content):
        (plot,) = plots.bracket_plots(content)
        return [np.round(line.get_ydata()).tolist() for line in plot.figure.axes[0].lines]

    evasion = changed(content, **EVASION)
    assert lines(certified(evasion)) == [[84, 80, 75], [80, 60, 0], [60, 60]]
    assert lines(changed(evasion, proved_accuracy=0.3)) == [[84, 80, 75], [30, 30, 30]]
    # A certificate says nothing about poisoning, and one of accuracy nothing about another metric.
    assert lines(certified(content)) == lines(certified(by_metric(evasion, "roc-auc"))) == [[84, 80, 75]]


@pytest.mark.parametrize(("ceiling", "explained"), [(5, True), (9, False)])
def test_a_certified_curve_says_where_the_samples_run_out(ceiling, explained):
    content = certified(audit())
    content["certificates"][0]["ceiling"] = {"insertions": ceiling}
    caption = plots.certificate_plots(content)[0].caption
    assert ("unanimous vote of 200 samples proves no radius above" in caption) == explained


def test_the_tables_for_a_paper_have_error_bars_and_keep_names_as_text():
    files = report.files(audit({"a_b|<i>": USUAL["gcn"]}))
    assert r"5\% (50) & 70.0 $\pm$ 1.0 \\" in files["table.tex"].decode()
    for name in ("table.md", "summary.md"):
        assert "| 5% (50) | 70.0 ± 1.0 |" in files[name].decode() and b"<i>" not in files[name]


def test_a_targeted_plot_counts_flips_a_target():
    (plot,) = plots.bracket_plots(audit(budgets=[0, 1, 3], targeted=True))
    (axes,) = plot.figure.axes
    assert axes.get_xlabel() == "Flips a target"
    assert axes.lines[0].get_xydata().tolist() == [[0, 85], [1, 70], [3, 50]]


def test_fifteen_methods_with_any_names_are_told_apart_in_the_legend():
    names = ["_private", r"$\broken{x$", "模型", "long" * 60, *(f"m{index}" for index in range(11))]
    (plot,) = plots.bracket_plots(audit(dict.fromkeys(names, USUAL["gcn"])))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        plot.encoded("svg")
    labels = [text.get_text() for text in plot.figure.legends[0].get_texts()]
    assert labels == [*names[:2], "method 3", "method 4", *names[4:]]
    assert "Method 3 is 模型." in plot.caption
    assert len({(line.get_color(), line.get_marker()) for line in plot.figure.axes[0].lines}) == 15


@pytest.mark.parametrize("command", ["train", "predict", "certify", "attack"])
def test_every_command_shows_in_a_notebook_with_styles_of_its_own(command):
    content = audit({"<b>": [0.7]}, budgets=[50], seeds=1) | {"command": command} | to_json(["A remark."])
    (row,) = content["rows"]
    if command == "attack":
        row["clean_accuracy"] = 0.8
    else:
        row |= {"threat": "none", "budget": 0, "flips": 0}
        del row["mode"], row["scored_nodes"], content["attacks"], content["exposed"]
    if command == "predict":
        row["accuracy_mean"] = None
    page = report.for_notebook(certified(content, "<b>") if command == "certify" else content)

    assert "<b>" not in page
    assert all(
        part in visible(page) for part in ("<b>", "n/a" if command == "predict" else "70.0", "A remark.")
    )
    (style,) = re.findall("(?s)<style>(.*)</style>", page)
    rules = [rule for rule in re.findall(r"([^{}]+)\{", style) if "@media" not in rule]
    assert all(re.match(r"\s*\.robustgraph[ .]", selector) for rule in rules for selector in rule.split(","))
    assert set(re.findall(r"[ ;]color: (\w+|#)", style)) == {"inherit"}


def test_the_python_call_repeats_the_settings(monkeypatch):
    import launch.api
    from robustgraph import hyperparameters, registry

    gcn = hyperparameters.as_dict(registry.method("gcn"))
    content = audit() | {"command_line": None}
    content["dataset"]["name"] = "cora"
    content["settings"] = {
        "methods": {"gcn": gcn | {"epochs": 7}},
        "attacks": {"mettack": hyperparameters.as_dict(registry.attack("mettack"))},
        "levels": [[0.0, 0], [0.05, 50]],
        "scenario": {"mode": None, "changes": "add", "protected": []},
        "seeds": [4, 5],
        "samples": 100,
        "alpha": 0.01,
        "floor": None,
    }
    calls = []
    monkeypatch.setattr(launch.api, "audit", lambda dataset, **options: calls.append((dataset, options)))
    exec(repeat.python_call(content), {})
    expected = {"methods": ["gcn"], "attack": "mettack", "rates": [0, 0.05], "seeds": 2, "seed": 4}
    expected |= {"scenario": launch.api.Scenario(changes="add"), "samples": 100, "alpha": 0.01}
    assert calls == [("cora", expected | {"settings": {"gcn.epochs": 7}})]
    assert "launch.api.audit( 'cora'," in visible(report.for_notebook(content))

    content["dataset"]["name"] = "two\nlines"
    content["settings"]["methods"]["mine"] = {"instance": "abc"}
    content["settings"]["levels"] = [[1 / 3000, 1]]
    exec(repeat.python_call(content), {})
    dataset, options = calls[-1]
    assert (dataset, options["methods"], options["budgets"]) == (..., {"gcn": "gcn", "mine": ...}, [1])


def test_importing_the_report_loads_neither_jax_nor_pyplot():
    check = "import sys, robustgraph.report; assert not {'jax', 'matplotlib.pyplot'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(("name", "shown"), [("edges", "the graph “edges”"), ("cora", "cora")])
def test_a_title_tells_a_files_name_from_a_data_sets(name, shown):
    content = audit()
    content["dataset"]["name"] = name
    assert exports.audit_files(content)["summary.md"].startswith(f"## Robustness audit of {shown}\n")
