"""The papers' tables: their cells, their files, and a run that is killed or meets a fault."""

import dataclasses
import json

import pytest
from command_helpers import DATASET, QUICK, ROW_KEYS, SETTINGS, records, refusal, succeed

from launch import api, cli
from launch.reproduction import catalog, testbeds
from robustgraph import GCN, InputError, hyperparameters, registry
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
        ("sfr-heterophily", 80, ("squirrel", "mettack", 0.2, "evennet"), "37.0±1.3"),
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
    monkeypatch.setattr("launch.reproduction.job._LONGEST_FIT", 0)
    unasked = api.reproduce("sfr-speed", datasets="cora", seeds=1)
    assert all("name it in `methods`" in row["reason"] for row in unasked.rows)
    (row,) = api.reproduce("sfr-speed", datasets="cora", methods="gcn", seeds=1, settings=SETTINGS).rows
    assert row["ms_an_epoch"] == pytest.approx(1000 * row["seconds_a_fit"] / 12)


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
