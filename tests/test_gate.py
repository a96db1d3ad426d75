"""The gate: a pass, a miss, a regression, and everything that must never count as a pass."""

import html
import json
import re
import shlex

import numpy as np
import pytest
from command_helpers import DATASET, EDGES, QUICK, refusal, succeed, write_tables
from report_helpers import EVASION, USUAL, adaptive, audit, by_metric, certified, changed, joined

import robustgraph as rg
from launch import cli
from robustgraph.auditing.gate import Gate
from robustgraph.data.identity import data_digest

AUDIT = ("audit", "--methods=gcn", "--attack=dice", "--rates=0,0.1", "--seeds=2", QUICK)
GRAPH_METHODS = {name: USUAL[name] for name in ("gcn", "sfr")}


def outcome(content, *require, **options):
    if "baseline" in options:
        options["baseline"] = rg.Results(options["baseline"])
    try:
        rg.Results(content).assert_meets(*require, **options)
    except (AssertionError, rg.InputError) as error:
        assert "\n" not in str(error)
        return f"{'missed' if isinstance(error, AssertionError) else 'refused'}: {error}"
    return "passed"


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ("accuracy>=0.7@0.05", "passed"),
        (" Accuracy >= 70% @ 5% ", "passed"),
        ("accuracy>=0.7@50flips", "passed"),
        ("accuracy>=0.84@0", "passed"),
        ("accuracy>=0.5", "passed"),
        ("accuracy<=0.85", "passed"),
        ("accuracy>=0.701@0.05", "missed: gcn misses accuracy>=0.701@0.05: it has 70% under mettack by pois"),
        ("accuracy>=0.78", "missed: gcn .* it has 50% .* 200 flips .* So do 2 other rows"),
        ("accuracy>=0.1@0.06", "refused: .* names no row. This audit has @0, @0.05, @0.2."),
        ("accuracy>=0.1@5", "refused: .* names no row"),
        ("recall>=0.1", "refused: .* names no row. The figures there are accuracy."),
        ("seeds>=0.1", "refused: .* names no row"),
        ("accuracy>=70", "refused: .* shares from 0 to 1"),
        ("accuracy", "refused: .* In a shell it needs quotes"),
        ("accuracy>=nan", "refused: `require` takes"),
        ("", "refused: `require` takes"),
    ],
)
def test_requirements(require, expected):
    assert re.match(expected, outcome(audit(GRAPH_METHODS), require))


def test_a_requirement_holds_for_every_mode_attack_and_method():
    content, weaker = audit(GRAPH_METHODS), audit({"sfr": [0.84, 0.6, 0.6]})
    assert "by evasion" in outcome(joined(content, weaker, **EVASION), "accuracy>=0.7@0.05")
    assert "under mine" in outcome(joined(content, weaker, attack="mine"), "accuracy>=0.7@0.05")
    assert "mlp misses" in outcome(audit(), "accuracy>=0.7@0.05")
    assert outcome(by_metric(content, "macro-f1"), "macro-f1>=0.5", "accuracy>=0.97") == "passed"
    assert outcome(content).startswith("refused: There is nothing to check")


def test_a_pass_says_if_the_attacks_went_by_another_metric():
    content = by_metric(audit(), "recall")
    other, own = Gate.of(["accuracy>=0.1@0.05", "recall>=0.1@0.05"], None, None).checks(content)
    assert "a worse accuracy may exist" in other["reason"] and "may exist" not in own["reason"]


def test_a_figure_that_is_incomplete_or_missing_passes_no_gate():
    content = adaptive(audit(GRAPH_METHODS))
    skipped = changed(content, lambda row: (row["method"], row["budget"]) == ("sfr", 200), incomplete=True)
    assert re.match("missed: sfr .* an attack was skipped", outcome(skipped, "accuracy>=0"))
    assert re.match("missed: sfr .* incomplete", outcome(skipped, baseline=content))
    assert outcome(skipped, "accuracy>=0@0.05") == "passed"
    one = changed(certified(content), lambda row: row["method"] == "sfr", certified_at_1=0.7)
    assert re.match("missed: gcn .* it has no certified_at_1", outcome(one, "certified_at_1>=0.5@0"))


def test_a_regression_is_a_fall_beyond_the_tolerance():
    before = audit({"gcn": [0.8, 0.7, 0.5]})
    assert outcome(audit({"gcn": [0.9, 0.68, 0.5], "new": [0.1] * 3}), baseline=before) == "passed"
    worse = audit({"gcn": [0.9, 0.679, 0.5]})
    assert re.match(
        "missed: gcn .* 2 points: its accuracy went from 70% to 67.9%", outcome(worse, baseline=before)
    )
    assert outcome(worse, baseline=before, tolerance=0.03) == "passed"
    costs = [by_metric(one, "cost", higher_is_better=False) for one in (worse, before)]
    assert "from 80% to 90%" in outcome(costs[0], baseline=costs[1])
    renamed = audit({"sage": [0.8, 0.7, 0.4]}) | {"own_methods": ["sage"]}
    assert outcome(renamed, baseline=before | {"own_methods": ["gcn"]}).startswith("missed: sage")
    assert "needs a `baseline`" in outcome(worse, "accuracy>=0", tolerance=0.1)
    assert "is a share" in outcome(worse, baseline=before, tolerance=2)


def with_section(name, **fields):
    content = adaptive(audit())
    return content | {name: content[name] | fields}


@pytest.mark.parametrize(
    ("baseline", "cause"),
    [
        (with_section("dataset", fingerprint="other"), "another graph"),
        (with_section("dataset", fingerprint=None), "does not record its graph's fingerprint"),
        (
            with_section("settings", scenario={"protected": ["b"]}),
            "another threat: it differs in `protected`",
        ),
        (changed(adaptive(audit()), **EVASION), "another threat"),
        (changed(adaptive(audit()), suite="adaptive-v2"), "another suite version: it has adaptive-v2"),
        (by_metric(adaptive(audit()), "recall"), "another metric"),
        (changed(adaptive(audit()), attack="mine"), "another attack"),
        (adaptive(audit(budgets=[0, 50, 300])), "no row for gcn under adaptive by poisoning after 300 flips"),
        (adaptive(audit({"other": USUAL["gcn"]})), "no row for any of its methods"),
        (audit() | {"command": "train"}, "not of an audit"),
    ],
)
def test_a_baseline_that_does_not_fit_is_refused(baseline, cause):
    found = outcome(with_section("settings", scenario={"protected": ["a"]}), baseline=baseline)
    assert found.startswith("refused") and cause in found


def test_the_data_digest_follows_the_content_alone():
    same = [DATASET.replace(name="other").noting("Hm."), DATASET.replace(features=DATASET.features.toarray())]
    train, val, test = DATASET.split
    others = [
        DATASET.replace(pairs=DATASET.pairs[1:]),
        DATASET.replace(features=2 * DATASET.features),
        DATASET.replace(classes=np.roll(DATASET.classes, 1)),
        DATASET.replace(split=rg.Split(val, train, test)),
        DATASET.replace(directed=True),
    ]
    assert {data_digest(one) for one in same} == {data_digest(DATASET)}
    assert len({data_digest(one) for one in [DATASET, *others]}) == 6
    # Baselines are kept for years, so this value may never change.
    path = rg.Dataset(
        "path",
        np.eye(3),
        np.array([[0, 1], [1, 2]]),
        np.array([0, 1, 0]),
        rg.Split([0], [1], [2]),
        ("a", "b"),
    )
    assert data_digest(path) == "cec2719eaeb17845"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    command = [*AUDIT, *write_tables(folder)]
    succeed(folder / "first", *command, "--require=accuracy>=0.1@0.1")
    return folder, command


def test_a_miss_exits_with_3_and_one_line_and_still_writes_every_file(first, capsys):
    folder, command = first
    assert "The gate is passed" in (folder / "first/summary.md").read_text(encoding="utf-8")
    better = json.loads((folder / "first/results.json").read_bytes())
    better["rows"][1]["accuracy_mean"] += 0.03
    (folder / "better.json").write_text(json.dumps(better))
    gate = ["--require=accuracy<=0.1", f"--baseline={folder / 'better.json'}"]
    assert cli.run([*command, *gate, f"--out={folder / 'missed'}"]) == 3
    line = capsys.readouterr().err.splitlines()[-1]
    assert re.fullmatch("robustgraph: gcn misses accuracy<=0.1: .* gcn falls behind the baseline .*", line)

    def names(out):
        return {path.relative_to(folder / out) for path in (folder / out).rglob("*")}

    assert names("missed") == names("first") and rg.load_results(folder / "missed").exit_status == 3
    summary = (folder / "missed/summary.md").read_text(encoding="utf-8")
    assert "The gate is not passed" in summary and str(folder) not in summary
    rg.load_results(folder / "first").assert_meets(baseline=folder / "missed/results.json", tolerance=0)


def test_what_cannot_be_checked_is_refused_before_any_work(first, tmp_path, capsys):
    folder, command = first
    out, baseline = f"--out={tmp_path / 'out'}", f"--baseline={folder / 'first'}"
    assert "names no row" in refusal(capsys, *command, out, "--require=accuracy>=0.5@0.05")
    assert "names no row" in refusal(capsys, *command, out, "--require=acuracy>=0.5@0.1")
    assert "another graph" in refusal(capsys, *AUDIT, *write_tables(tmp_path, edges=EDGES[1:]), out, baseline)
    assert "differs in --changes" in refusal(capsys, *command, out, baseline, "--changes=add")
    assert "missing, damaged" in refusal(capsys, *command, out, "--baseline=")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("baseline", ["first", "first/results.json"])
def test_an_audit_does_not_replace_its_own_baseline(first, capsys, baseline):
    folder, command = first
    assert "results.json" in refusal(
        capsys, *command, f"--out={folder / 'first'}", f"--baseline={folder / baseline}"
    )


def test_the_pages_own_command_gives_the_same_results(first, monkeypatch):
    folder, _ = first
    page = (folder / "first/report.html").read_text(encoding="utf-8")
    program, *arguments = shlex.split(html.unescape(re.search("(?s)<code>(.*?)</code>", page)[1]))
    assert program == "robustgraph" and {"--seed=0", "--mode=poisoning", "--metric=accuracy"} <= set(
        arguments
    )
    assert not any(word.startswith(("--out", "--require")) for word in arguments)
    assert re.search(r"Run on \d{4}-\d\d-\d\d .* of the code: \w{16}. Fingerprint of the data: \w{16}", page)
    monkeypatch.chdir(folder)
    assert cli.run(arguments) == 0
    (again,) = (folder / "results").glob("*/results.csv")
    assert again.read_bytes() == (folder / "first/results.csv").read_bytes()
