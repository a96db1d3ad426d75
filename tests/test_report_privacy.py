"""What can be read from `report.html`, which is passed on, and what only `nodes.html` holds."""

import html
import shlex
from pathlib import Path

import pytest
from report_helpers import audit, visible

from robustgraph import report
from robustgraph.auditing.migration import from_version_1
from robustgraph.auditing.results import load_results
from robustgraph.notes import Note, to_json
from robustgraph.report import privacy, repeat

RELEASED = Path(__file__).parent / "samples/f320390/results.json"


def pages(content):
    files = report.files(content)
    private = html.unescape(files.pop("nodes.html").decode())
    return html.unescape(
        b"".join(files[name] for name in files if not name.endswith("png")).decode()
    ), private


def test_only_the_page_on_single_nodes_holds_ids_labels_categories_and_paths():
    content = audit(budgets=[0, 1, 2], targeted=True, node="acct-17", label="launderer")
    content["command_line"] = "robustgraph audit --edges=/home/jane/edges.csv --targets=acct-18 --seeds=3"
    content |= to_json(
        [
            Note.warning("unseen", "the model has not seen 'Tromsø' in 'city'."),
            "3 finished cells were taken from /home/jane/out.",
        ]
    )
    content["dataset"]["name"] = "/home/jane/mine"
    public, private = pages(content)
    secrets = ["acct-17", "acct-18", "launderer", "Tromsø", "/home", "jane"]
    assert [secret for secret in secrets if secret in public] == []
    assert [secret for secret in secrets if secret not in private] == []
    assert "robustgraph audit --edges=edges.csv --targets=… --seeds=3 --methods=gcn" in public
    assert "Warning: the model has not seen … in …." in public and 'href="nodes.html"' in public


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        (["--targets=17,18", "--protected=7"], "--targets=… --protected=…"),
        (["--targets", "17", "-protected", "--odd", "--seeds", "2"], "--targets … -protected … --seeds 2"),
        (["--inductive", "--rates=0,0.1", "--set=gcn.epochs=3"], None),
        (
            ["--a_later_flag=17", "--another", "-x", "--unknown_label="],
            "--a_later_flag=… --another … --unknown_label=''",
        ),
        (["--edges", "/home/jane doe/it's/e.csv", "--nodes=~/in/n.csv"], "--edges e.csv --nodes=n.csv"),
        ([r"--out=C:\Users\jane\out", r"--flips=\\server\jane\f.csv"], "--out=out --flips=f.csv"),
        (["--out=/home/jane/out/", "--model=/home/jane/m.py:mine"], "--out=out/ --model=m.py:mine"),
        (["--edges=data (old)/e.csv", "--out=../out"], "--edges='data (old)/e.csv' --out=../out"),
    ],
)
def test_the_command_keeps_what_is_harmless_however_it_was_typed(typed, shown):
    content = audit() | {"command_line": shlex.join(["robustgraph", "audit", *typed])}
    assert privacy.shareable(content)["command_line"] == f"robustgraph audit {shown or ' '.join(typed)}"


@pytest.mark.parametrize(
    ("note", "shown"),
    [
        ("Pro-GNN's split has the edges' ends, 10/10/80. Try `attack='adaptive'`.", None),
        ("Rare: {!r}, {!r}, {!r} and 2 more.".format("O'Neil", "a'b\"c", "x\\"), "Rare: … and 2 more."),
        ("Give `targets=['a`b', 7]` or `protected=7`.", "Give `targets=…` or `protected=…`."),
        ("Read the sheet 'Q1' of /home/jane doe/my files/book.xlsx.", "Read the sheet … of book.xlsx."),
        ("Skipped 1 row in /home/o'neil/e.csv (sheet 'x').", "Skipped 1 row in e.csv (sheet …)."),
    ],
)
def test_a_note_loses_the_users_text_and_keeps_ours(note, shown):
    assert privacy.shareable(audit() | to_json([note]))["notes"] == [shown or note]


def test_the_python_call_leaves_ids_to_the_caller():
    content = load_results(RELEASED).content | {"command_line": None}
    content["settings"]["scenario"] |= {"targets": ["acct-05"], "protected": ["acct-08"], "changes": "add"}
    call = repeat.python_call(privacy.shareable(content))
    assert "Scenario(targets=..., changes='add', protected=...)" in call and "acct" not in call
    assert "targets=['acct-05']" in repeat.python_call(content)


def test_results_of_the_first_release_mean_the_same_and_make_a_report():
    results = load_results(RELEASED)
    assert (results.exit_status, results.failure) == (0, None)
    assert "10% (4) 70.8 ± 12.5 83.3 ± 0.0" in " ".join(repr(results).split())
    assert "acct-18" in results._repr_html_()
    public, private = pages(results.content)
    assert "acct-" not in public and "immune" not in public and "acct-18 bot train 3 2" in visible(private)
    assert "lowers the accuracy of gcn from 75.0% to 70.8%" in public


@pytest.mark.parametrize(("curve", "is_floor"), [([0.4, 0.4, 0.4], True), ([0.4, 0.3, 0.2], False)])
def test_stored_rows_without_traits_keep_their_floor(curve, is_floor):
    content = audit({"gcn": [0.8, 0.7, 0.6], "mlp": curve})
    for row in content["rows"]:
        del row["uses_edges"]
    assert ("stays ahead of mlp (40.0%)" in visible(report.for_notebook(from_version_1(content)))) == is_floor
