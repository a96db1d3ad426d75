"""The papers' tables: their cells, their files, and a run that is killed or meets a fault."""

import dataclasses
import itertools
import json
import runpy
from pathlib import Path

import pytest
from command_helpers import DATASET, QUICK, ROW_KEYS, SETTINGS, records, refusal, succeed

from launch import api, cli
from launch.reproduction import catalog, forms, schedule, testbeds
from launch.reproduction.pace import Clock, Pace
from robustgraph import GCN, InputError, hyperparameters, load_dataset, load_published, registry
from robustgraph.auditing import fitting
from robustgraph.report import exports
from robustgraph.report.tables import Table

PART = ["reproduce", "--table=sfr-heterophily", "--datasets=synthetic", "--methods=gcn", "--seeds=2", QUICK]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Gives every table the tiny graph for `synthetic`, and no other."""

    def load(name, data_dir):
        if name != "synthetic":
            raise InputError(f"No copy of {name}.")
        return DATASET

    monkeypatch.setattr(testbeds, "load_dataset", load)


def all_cells(table):
    experiment = catalog.experiment(table)
    methods = {v.method: registry.method(v.method, experiment.task) for v in experiment.variants}
    return experiment, experiment.measurements(experiment.datasets, methods, None, {}, "paper")


@pytest.mark.parametrize(
    ("table", "count", "sample", "figure"),
    [
        ("sfr-robustness", 189, ("cora", "mettack", 0.1, "sfr"), "82.1±0.6"),
        ("sfr-large", 60, ("ogbn-arxiv", "prbcd", 0.05, "soft-median-gdc"), "47.1±0.21"),
        ("sfr-speed", 27, ("pubmed", "none", 0, "stable"), "64.10"),
        ("sfr-heterophily", 140, ("squirrel", "mettack", 0.2, "evennet"), "37.0±1.3"),
    ],
)
def test_every_printed_figure_has_its_cell(table, count, sample, figure):
    experiment, cells = all_cells(table)
    keys = ("dataset", "attack", "rate", "method", "measure")
    rows = [(*cell.case[:3], cell.variant.label, cell.measure.__name__) for cell in cells]
    printed = {row: experiment.printed(dict(zip(keys, row, strict=True))) for row in rows}
    assert sum(map(bool, printed.values())) == count
    assert [found for row, found in printed.items() if row[:4] == sample] == [figure]


def test_the_users_settings_override_the_authors_and_leave_the_search():
    experiment, methods = (
        catalog.experiment("sfr-robustness"),
        {name: registry.method(name) for name in ("stable", "sfr")},
    )
    stable, sfr = experiment.measurements(
        ["cora"], methods, [0.2], {"stable.alpha": "0.1", "sfr.finetune_epochs": 5}, "paper"
    )[:2]
    assert (stable.method.alpha, stable.method.cosine_threshold) == (0.1, 0.25)
    assert hyperparameters.value_of(sfr.method, "finetune_epochs") == 5 and list(sfr.variant.search) == [
        "pretrain_epochs"
    ]


def test_a_killed_run_resumes_and_equals_the_audit(tmp_path, capsys, monkeypatch):
    scored, score = [], testbeds.Testbed.score

    def counted(*arguments):
        scored.append(None)
        if len(scored) == 3:
            raise KeyboardInterrupt
        return score(*arguments)

    monkeypatch.setattr(testbeds.Testbed, "score", counted)
    assert cli.run([*PART, f"--out={tmp_path}"]) == 130
    assert "4 of 4 cells to run. Estimated time: 0:00:0" in capsys.readouterr().err
    content = succeed(tmp_path, *PART)
    assert len(scored) == 5 and "2 of 4 cells to run" in capsys.readouterr().err

    audit = api.audit(DATASET, "gcn", "mettack", rates=[0, 0.05, 0.1, 0.2], seeds=2, settings=SETTINGS)
    for ours, theirs in zip(content["rows"], audit.rows, strict=True):
        assert all(ours[key] == theirs[key] for key in ROW_KEYS - {"attack"})
    shown = f"{100 * content['rows'][3]['accuracy_mean']:.1f}"
    assert f"| {shown} ± " in (tmp_path / "table.md").read_text("utf-8")
    assert rf"& {shown} $\pm$" in (tmp_path / "table.tex").read_text("utf-8")
    assert len(records(tmp_path / "results.csv")) == 4
    assert (tmp_path / "plots/synthetic-mettack.png").read_bytes().startswith(b"\x89PNG")


def test_parts_and_a_killed_run_gather_in_a_record(tmp_path, monkeypatch):
    record, score = tmp_path / "record.json", testbeds.Testbed.score
    options = {"datasets": "synthetic", "methods": "gcn", "seeds": 2, "settings": SETTINGS}
    whole = api.reproduce("sfr-heterophily", **options)

    def once(*arguments):
        if record.exists():
            raise KeyboardInterrupt
        return score(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(testbeds.Testbed, "score", once)
        assert cli.run([*PART, f"--out={tmp_path}/killed", f"--record={record}"]) == 130
    assert [row["case"] for row in api.load_results(record).rows] == ["clean"]
    assert "not run" in repr(api.load_results(record)) and str(tmp_path) not in record.read_text("utf-8")

    api.reproduce("sfr-heterophily", **options, rates=[0.05, 0.1, 0.2], record=record, workers=2)
    figures = [row["accuracy_mean"] for row in api.load_results(record).rows]
    assert figures == pytest.approx([row["accuracy_mean"] for row in whole.rows], abs=1e-6)

    # No figure gives way to a cell that could not be run, nor to another table.
    monkeypatch.setenv("ROBUSTGRAPH_MEMORY_GB", "1e-9")
    assert api.reproduce("sfr-heterophily", **options, record=record).exit_status == 2
    assert [row["accuracy_mean"] for row in api.load_results(record).rows] == figures
    with pytest.raises(InputError, match="another table"):
        api.reproduce("sfr-paired", **options, record=record)


def test_an_attack_over_the_limit_is_given_up_once_with_its_measured_cost(monkeypatch):
    seconds = itertools.count()
    monkeypatch.setattr(
        schedule, "Pace", lambda limit, _, *error: Pace(limit, Clock(seconds.__next__, "s"), *error)
    )
    methods = {"gcn": "gcn", "again": GCN(hidden=3)}
    options = {"datasets": "synthetic", "rates": [0.2], "seeds": 1, "limit": 6}
    first, second = api.reproduce("sfr-heterophily", methods=methods, **options).rows
    flips = int(0.2 * DATASET.num_edges)
    assert f"5 of its {flips} steps in 5.0 s, so all would take 0:00:{flips:02}" in first["reason"]
    assert second["reason"] == first["reason"] and next(seconds) == 6


def test_a_fit_over_the_limit_is_stopped_and_not_tried_again(monkeypatch, caplog):
    seconds = itertools.count()
    monkeypatch.setattr(
        schedule, "Pace", lambda limit, _, *error: Pace(limit, Clock(seconds.__next__, "s"), *error)
    )
    monkeypatch.setattr(fitting, "_LARGE", 0)
    options = {"datasets": "synthetic", "rates": [0, 0.2], "seeds": 1, "limit": 6}
    clean, attacked = api.reproduce("sfr-heterophily", methods={"gcn": GCN(epochs=40)}, **options).rows
    assert clean["reason"].startswith("training did 5 of its 40 steps in 5.0 s, so all would take 0:00:40")
    assert attacked["reason"] == clean["reason"] and next(seconds) == 6 and "callback" not in caplog.text


def test_a_form_after_the_attack_keeps_its_flips_and_changes_the_split():
    rows = api.reproduce(
        "sfr-causes",
        datasets="synthetic",
        methods="gcn",
        attacks="mettack-fast",
        rates=[0.2],
        seeds=1,
        settings=SETTINGS,
    ).rows
    made_for, trained_on = (
        DATASET.replace(split=forms.drawn_split(DATASET.classes, seed)) for seed in (0, 15)
    )
    flips = api.attack(made_for, attack="mettack-fast", rate=0.2, settings=SETTINGS).perturbation.pairs
    poisoned = trained_on.perturbed(trained_on.perturbation(flips))
    (expected,) = api.train(poisoned, method="gcn", settings=SETTINGS).rows
    assert rows[1]["form"] == "made for split 0"
    assert rows[1]["accuracy_mean"] == pytest.approx(expected["accuracy_mean"])


@pytest.mark.real_data
def test_deeprobusts_seed_draws_the_splits_of_the_published_attacks():
    for name in ("cora", "pubmed"):
        published = load_published(load_dataset(name), "sfr-gnn", "mettack", 0).dataset
        for drawn, part in zip(forms.drawn_split(published.classes, 15), published.split, strict=True):
            assert drawn.tolist() == part.tolist()


def test_a_cell_that_fails_or_lacks_data_is_marked_and_the_rest_go_on(tmp_path):
    @dataclasses.dataclass(frozen=True)
    class Faulty(GCN):
        def fit(self, key, graph, labels):
            raise ZeroDivisionError("its own fault")

    methods = {"mine": Faulty(), "gcn": "gcn"}
    results = api.reproduce(
        "SFR-heterophily",
        datasets="squirrel,synthetic",
        methods=methods,
        rates=[0],
        seeds=1,
        settings=SETTINGS,
        out=tmp_path,
    )
    outcomes = [(row["method"], row["status"], row.get("reason"), row["paper"]) for row in results.rows]
    assert outcomes == [
        ("gcn", "not run", "No copy of squirrel.", "41.2±0.6"),
        ("mine", "not run", "No copy of squirrel.", None),
        ("gcn", "done", None, None),
        ("mine", "failed", "ZeroDivisionError: its own fault", None),
    ]
    assert [row["accuracy_mean"] is None for row in results.rows] == [True, True, False, True]
    for text in (repr(results), results._repr_html_(), (tmp_path / "table.md").read_text("utf-8")):
        assert "not run (41.2)" in text and "its own fault" in text
    assert repr(api.load_results(tmp_path)) == repr(results)
    assert results.exit_status == 1 and "mine on synthetic: ZeroDivisionError" in results.failure


def test_the_notes_name_the_milder_graphs_the_unknown_split_and_every_changed_setting():
    def notes(**options):
        results = api.reproduce("sfr-robustness", datasets="cora", rates=[0], **options)
        assert results.exit_status == 2
        return " ".join(results.content["notes"])

    usual = notes(methods="gcn")
    assert "Mettack are much milder" in usual and "GraD graphs were made is unknown" in usual
    assert "authors' settings" in usual and "Changed" not in usual
    for changed, said in (
        (notes(methods="gcn", settings=SETTINGS), "Changed: gcn.epochs=12, gcn.hidden=8."),
        (notes(methods=GCN(hidden=3)), "Changed: your own gcn."),
    ):
        assert said in changed and "authors' settings" not in changed


def test_a_fit_of_hours_runs_only_when_it_is_named(monkeypatch):
    monkeypatch.setattr(testbeds, "load_dataset", lambda *_: DATASET)
    monkeypatch.setattr("launch.reproduction.schedule._LONGEST_FIT", 0)
    unasked = api.reproduce("sfr-speed", datasets="cora", seeds=1)
    assert all("name it in `methods`" in row["reason"] for row in unasked.rows)
    (row,) = api.reproduce("sfr-speed", datasets="cora", methods="gcn", seeds=1, settings=SETTINGS).rows
    assert row["ms_an_epoch"] == pytest.approx(1000 * row["seconds_a_fit"] / 12)


@pytest.mark.exhaustive
def test_the_paired_effect_and_the_search_for_sfrs_epochs_run():
    paired = api.reproduce("sfr-paired", datasets="synthetic", rates=[0, 0.2], seeds=1, settings=SETTINGS)
    assert {row["status"] for row in paired.rows} == {"done"} and len(
        {row["accuracy_mean"] for row in paired.rows}
    ) > 3
    clean, attacked = (row["accuracy_mean"] for row in paired.rows if row["method"] == "gcn, node ids only")
    assert f"({100 * (attacked - clean):+.1f})" in repr(paired)
    settings = {"sfr.pretrain_epochs": 5, "sfr.hidden": 4}
    (row,) = api.reproduce(
        "sfr-robustness", datasets="synthetic", methods="sfr", rates=[0], seeds=1, settings=settings
    ).rows
    assert row["chosen"] in {f"finetune_epochs={epochs}" for epochs in (3, 10, 20, 50)}


def test_a_users_name_stays_text_in_markdown_and_latex():
    shown = [Table("title", ["method", "clean"], [[r"<b>|\input{x} 5%", "1"]])]
    assert r"| \<b\>\|\\input{x} 5% | 1 |" in exports.markdown("", shown, [])
    assert r"$<$b$>$\textbar{}\textbackslash{}input\{x\} 5\% & 1 \\" in exports.latex(shown, [])


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--table=table-2", "sfr-robustness"),
        ("--datasets=kora", "citeseer"),
        ("--methods=gnn", "gcn-svd"),
        ("--rates=0.3", "0.05, 0.1, 0.2"),
        ("--attacks=grad", "mettack"),
        ("--workers=0", "at least 1"),
        ("--limit=0", "above 0"),
        (f"--record={__file__}", "not a file of results"),
        ("--seeds=0", "at least 1"),
        ("--set=sfr.hidden=3", "a name that this run uses"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(tmp_path, capsys, flag, message):
    assert message in refusal(capsys, *PART, flag, f"--out={tmp_path}/out")
    assert not (tmp_path / "out").exists()


def test_list_names_tables_that_all_build(capsys):
    assert cli.run(["list", "--json"]) == 0
    tables = json.loads(capsys.readouterr().out)["tables"]
    assert tables and all(all_cells(table)[1] for table in tables)


def test_table_3_runs_from_an_archive_in_ogbs_layout(tmp_path, monkeypatch):
    script = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "generated_arxiv.py"))
    monkeypatch.setattr(testbeds, "load_dataset", load_dataset)
    files = script["members"](DATASET.pairs, DATASET.classes, DATASET.split)
    flags = ["--methods=gcn", "--rates=0,0.1", "--seeds=1", f"{QUICK},prbcd.steps=2", f"--out={tmp_path}"]
    assert script["run"](files, flags) == 0
    content = api.load_results(tmp_path).content
    found = [(row["measure"], row["flips"], row["status"], row["paper"]) for row in content["rows"]]
    assert found == [
        ("accuracy", 0, "done", "66.9±0.32"),
        ("speed", 0, "done", "109.15"),
        ("accuracy", int(0.1 * DATASET.num_edges), "done", "29.5±0.58"),
    ]
    assert "generated_arxiv.py" in content["command_line"]


def test_each_part_of_the_benchmark_names_cells_of_its_table(tmp_path, capsys):
    script = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "paper_tables.py"))
    for name, words in script["parts"]().items():
        if words[0] == "-m":
            assert cli.run([*words[2:], f"--out={tmp_path / name}"]) == 2
            assert "No cell could be run" in capsys.readouterr().err, name
