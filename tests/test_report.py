"""What the report says about hand-built results, and which files it writes."""

import html
import re
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pytest
from scipy import stats

from robustgraph import report
from robustgraph.notes import Note, to_json
from robustgraph.report import plots, repeat
from robustgraph.report.verdict import beyond_seed_noise, verdict

SYNTHETIC = Note("synthetic", "This graph is synthetic. It says nothing about real data.")
USUAL = {"gcn": [0.85, 0.7, 0.5], "mlp": [0.4, 0.4, 0.4], "sfr": [0.84, 0.8, 0.75]}


def audit(
    accuracies=USUAL,
    budgets=(0, 50, 200),
    seeds=3,
    std=0.01,
    targeted=False,
    node="n7",
    label="ant",
    edgeless=("mlp",),
):
    """Returns the results of a poisoning audit on 1,000 edges."""
    threat = f"poisoning, {'targeted' if targeted else 'global'}, test labels unknown"
    scored = 10 if targeted else 400
    levels = [
        {"rate": budget * (scored if targeted else 1) / 1000, "budget": budget, "targeted": targeted}
        for budget in budgets
    ]
    shared = {"attack": "mettack", "threat": threat, "mode": "poisoning", "scored_nodes": scored}
    shared |= {"seeds": seeds, "accuracy_std": std if seeds > 1 else 0.0}
    described = {"node": node, "label": label, "split": "test", "degree": 2, "flips": 3}
    flipped = {
        "victim": None,
        "flips": 40,
        "insertions": 30,
        "deletions": 10,
        "insertions_between_classes": 27,
        "deletions_within_a_class": 8,
        "touching_train": 38,
        "clean_edges_touching_train": 150,
        "class_pairs": [{"classes": [label, "bee"], "change": "add", "flips": 27}],
        "busiest_nodes": [described, described | {"label": None, "split": None}],
    }
    lost = [described | {"lost_at_rate": level["rate"]} for level in levels[1:2]]
    return {
        "command": "audit",
        "command_line": "robustgraph audit --seeds=3",
        "rows": [
            shared
            | level
            | {"method": name, "flips": level["budget"], "accuracy_mean": curve[index]}
            | {"uses_edges": name not in edgeless}
            for index, level in enumerate(levels)
            for name, curve in accuracies.items()
        ],
        "notes": [],
        "note_kinds": [],
        "dataset": {"name": "mine", "nodes": 500, "edges": 1000, "features": 9, "classes": 2}
        | {"train": 50, "val": 50, "test": 400, "directed": False, "weighted": False},
        "attacks": [shared | level | flipped for level in levels if level["budget"]],
        "exposed": [
            {"method": name, "threat": threat, "nodes": lost} for name in accuracies if not budgets[0]
        ],
        "certificates": [],
        "settings": {"floor": None},
        "versions": {"robustgraph": "0.1.0", "jax": "0.10.2"},
        "device": "gpu: H100",
    }


def certified(content, method="sfr", insertions=(0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.0), control=0.6):
    entry = {"method": method, "rate": 0.0, "budget": 0, "targeted": False, "beta": 0.9, "samples": 200}
    entry |= {"alpha": 0.001, "insertions": list(insertions), "deletions": [0.8] * 9 + [0.0]}
    return content | {"certificates": [entry | {"abstained": 0.0, "no_edge_accuracy": control}]}


def adaptive(content, floor=0.55):
    rows = [row | {"attack": "adaptive", "worst_attack": "pgd_tanh-margin"} for row in content["rows"]]
    return content | {
        "rows": rows,
        "rauc": [
            row | {"rauc": 0.321, "floor": floor, "published_floor": False}
            for row in rows
            if not row["budget"]
        ],
        "trials": [row | {"attack": "dice-trial", "direct": False} for row in rows if row["budget"]],
    }


def said(content):
    headline, findings, limits = verdict(content)
    return " ".join([headline, *(line for finding in findings for line in finding.statements), *limits])


def visible(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)).split())


def test_the_verdict_gives_the_cost_the_best_method_and_the_floor():
    headline, (finding,), _ = verdict(audit())
    assert headline == (
        "With 200 flips (20% of the edges), an attack before training lowers the accuracy of gcn "
        "from 85.0% to 50.0%."
    )
    assert finding.statements == [
        "The attack costs gcn, which it hurts most, 35.0 points: from 85.0% to 50.0% with 200 flips "
        "(20% of the edges).",
        "At the budget that hurts each most, sfr goes from 84.0% to 75.0%.",
        "With 200 flips (20% of the edges), sfr holds best of the methods that use the edges, at 75.0%. "
        "Its lead of 25.0 points over gcn exceeds the seed noise.",
        "Every method that uses the edges stays above mlp (40.0%), which ignores the edges.",
    ]


CASES = {
    "a defence is hurt most": (
        audit(USUAL | {"sfr": [0.9, 0.6, 0.45]}),
        ["costs sfr, which it hurts most, 45.0 points", "gcn goes from 85.0% to 50.0%", "gcn holds best"],
        [],
    ),
    "a smaller budget hurts more": (audit({"gcn": [0.8, 0.5, 0.6]}), ["to 50.0% with 50 flips"], []),
    "a lead within the noise": (
        audit(USUAL | {"sfr": [0.84, 0.8, 0.52]}),
        ["lead of 2.0 points over gcn is within the seed noise"],
        ["exceeds"],
    ),
    "a loss within the noise": (audit({"gcn": [0.8, 0.8, 0.79]}), ["79.0%, which may be seed noise"], []),
    "a tie": (audit(USUAL | {"sfr": USUAL["gcn"]}), ["gcn and sfr tie at 50.0%"], ["holds best"]),
    "one seed": (audit(seeds=1), ["One seed is too few to test its lead"], ["exceeds", "seed noise"]),
    "two seeds": (
        audit({"gcn": [0.834, 0.6, 0.553], "sfr": [0.8, 0.8, 0.8], "mlp": [0.5] * 3}, seeds=2, std=0.06),
        ["from 83.4% to 55.3%.", "Two seeds are too few to test that change", "too few to test its lead"],
        ["seed noise"],
    ),
    "a graph network that is called mlp": (
        audit({"mlp": USUAL["gcn"], "sfr": USUAL["sfr"]}, edgeless=()),
        ["lowers the accuracy of mlp from 85.0%", "Every method here uses the edges"],
        ["which ignores"],
    ),
    "the best method without edges is the floor, whatever its name": (
        audit({"gcn": USUAL["gcn"], "mlp": [0.4] * 3, "trees": [0.6] * 3}, edgeless=("mlp", "trees")),
        ["gcn does no better than trees (60.0%), which ignores the edges"],
        ["holds best", "stays above"],
    ),
    "at the MLP": (
        audit(USUAL | {"mlp": [0.7] * 3}),
        ["After 50 flips (5% of the edges), gcn does no better than mlp (70.0%)"],
        ["stays above"],
    ),
    "below the MLP from the start": (
        audit(USUAL | {"mlp": [0.9] * 3}),
        ["On the clean graph, gcn and sfr do no better than mlp"],
        [],
    ),
    "barely above the MLP": (audit(USUAL | {"mlp": [0.49] * 3}), ["For gcn the margin above mlp"], []),
    "one method": (
        audit({"gcn": USUAL["gcn"]}),
        ["Every method here uses the edges", "Nothing was certified"],
        ["best"],
    ),
    "only the MLP": (audit({"mlp": USUAL["mlp"]}), ["No edit can reach mlp"], ["stays above"]),
    "only rate 0": (
        audit(budgets=[0]),
        ["No attack was run", "Without an attack, gcn does best"],
        ["costs", "upper bound"],
    ),
    "no rate 0": (audit(budgets=[50]), ["what the attack costs is unknown"], ["lowers", "no harm"]),
    "no harm": (audit({"gcn": [0.8] * 3}), ["does not show that the methods are robust"], ["costs"]),
    "the attack helps": (audit({"gcn": [0.7, 0.8, 0.9]}), ["even rises, from 70.0% to 80.0%"], ["lowers"]),
    "targeted": (
        audit(budgets=[0, 1, 2], targeted=True),
        [
            "With 2 flips a target",
            "accuracy of gcn on 10 targets",
            "only 10 targets, so one node moves it by 10.0",
        ],
        ["of the edges)"],
    ),
    "not adaptive": (audit(), ["only an upper bound on robustness. mettack was not adapted"], ["synthetic"]),
    "adaptive without an MLP row": (
        adaptive(audit({"gcn": USUAL["gcn"]})),
        ["no better than the MLP (55.0%)", "one that was not tried may do more harm"],
        ["Every method here", "not adapted"],
    ),
    "a chosen floor": (
        adaptive(audit({"gcn": USUAL["gcn"]}), 0.3) | {"settings": {"floor": 0.3}},
        ["gcn stays above the chosen floor (30.0%)."],
        ["MLP"],
    ),
    "synthetic": (audit() | to_json([SYNTHETIC]), ["says nothing about real data"], []),
    "certified above the control": (
        certified(audit()),
        ["70.0% of the test nodes are correct and certified", "30.0% against any five", "add 10.0 points"],
        ["Nothing was certified"],
    ),
    "certified at the control": (certified(audit(), control=0.7), ["do not beat ignoring the edges"], []),
    "no edges is a shelter only after training": (
        certified(audit()),
        ["no edit after training can change that", "Neither figure holds against edits before training"],
        ["immune"],
    ),
    "no radius": (certified(audit(), insertions=[0.8]), ["none of the test nodes is correct"], []),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_claims_what_the_results_show_and_no_more(case):
    content, expected, forbidden = CASES[case]
    text = said(content)
    assert [phrase for phrase in expected if phrase not in text] == [], text
    assert [phrase for phrase in forbidden if phrase in text] == [], text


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


@pytest.mark.parametrize("seeds", [3, 10])
def test_seed_noise_is_welchs_test(seeds):
    generator = np.random.default_rng(0)
    samples = [generator.normal(0.5 + lead, 0.02, seeds) for lead in (0, 0.01, 0.02, 0.04, 0.08, 0.3)]
    rows = [{"accuracy_mean": one.mean(), "accuracy_std": one.std(), "seeds": seeds} for one in samples]
    expected = [stats.ttest_ind(one, samples[0], equal_var=False).pvalue < 0.05 for one in samples]
    assert [beyond_seed_noise(row, rows[0]) for row in rows] == expected and len(set(expected)) == 2

    steady = [row | {"accuracy_std": 0.0} for row in rows]
    assert [beyond_seed_noise(row, steady[0]) for row in steady[:2]] == [False, True]


def test_the_page_has_its_sections_in_order_and_its_plots_as_files():
    content = certified(audit()) | to_json([Note.warning("few", "few flips."), "A quiet remark."])
    content["command_line"] += " --edges=caf\udce9.csv"
    settings = dict(matplotlib.rcParams.copy().items())
    files = report.files(content)
    assert dict(matplotlib.rcParams.copy().items()) == settings

    names = ["accuracy", "certified-deletions", "certified-insertions"]
    drawn = [f"plots/{name}.{suffix}" for name in names for suffix in ("png", "svg")]
    assert sorted(files) == ["nodes.html", *drawn, "report.html"]
    assert files["plots/accuracy.png"].startswith(b"\x89PNG")
    assert "n7 ant 2 3 5% (50)" in visible(files["nodes.html"].decode())

    page = files["report.html"].decode()
    assert re.findall("<h2>(.*)</h2>", page) == [
        "Verdict",
        "Accuracy against budget",
        "Certified accuracy against radius",
        "What the attacker did",
        "Repeat this run",
    ]
    assert re.findall('class="rg-warning">(.*)</p>', page) == ["Warning: few flips."]
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 3 + ["nodes"]
    for phrase in (
        "A quiet remark.",
        "gcn 85.0 ± 1.0 70.0 ± 1.0 50.0 ± 1.0",
        "at most α = 0.001 for each node. It covers neither poisoning nor changed features.",
        "inserted 30 edges and deleted 10. Of these flips, 95.0% touch a training node, against 15.0%",
        "ant bee inserted 27",
        "robustgraph audit --seeds=3",
        "jax 0.10.2. Run on gpu: H100",
    ):
        assert phrase in visible(page)


def test_an_adaptive_audit_shows_each_threat_with_its_worst_attacks_and_trials():
    content = adaptive(audit({"gcn": USUAL["gcn"]}))
    for key in ("rows", "rauc", "trials"):
        content[key] += [entry | {"mode": "evasion", "threat": "evasion"} for entry in content[key]]
    assert [plot.name for plot in plots.accuracy_plots(content)] == ["accuracy-poisoning", "accuracy-evasion"]
    text = visible(report.for_notebook(content))
    assert text.count("50.0 ± 1.0 pgd_tanh-margin 0.321") == text.count("Every trial (2)") == 2
    assert "gcn dice-trial no 5% (50) 70.0" in text
    assert "The dashed grey line is the MLP, at 55.0%." in text


def test_a_targeted_plot_counts_flips_a_target():
    (plot,) = plots.accuracy_plots(audit(budgets=[0, 1, 3], targeted=True))
    (axes,) = plot.figure.axes
    assert axes.get_xlabel() == "Flips a target"
    assert axes.lines[0].get_xydata().tolist() == [[0, 85], [1, 70], [3, 50]]


def test_fifteen_methods_with_any_names_are_told_apart_in_the_legend():
    names = ["_private", r"$\broken{x$", "模型", "long" * 60, *(f"m{index}" for index in range(11))]
    (plot,) = plots.accuracy_plots(audit(dict.fromkeys(names, USUAL["gcn"])))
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
