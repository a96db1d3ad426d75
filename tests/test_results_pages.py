"""The pages of results are in step with their stored files, which hold nothing of one machine."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest
from command_helpers import QUICK

from launch import cli
from robustgraph import InputError

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "results_pages.py"))
PAGES = SCRIPT["PAGES"]


@pytest.mark.parametrize("page", sorted(PAGES.glob("*.md")), ids=lambda page: page.name)
def test_a_page_is_in_step_with_the_stored_results(page):
    text = page.read_text("utf-8")
    assert text.count("<!-- results:") == len(SCRIPT["BLOCK"].findall(text)), "a block lacks its end"
    assert SCRIPT["filled"](text) == text, "run python scripts/results_pages.py"


def test_each_stored_file_is_shown_and_says_where_it_came_from():
    shown = " ".join(page.read_text("utf-8") for page in PAGES.glob("*.md"))
    for file in PAGES.glob("runs/*/results.json"):
        text = file.read_text("utf-8")
        assert f"<!-- results: {file.parent.name} " in shown
        assert not re.search(r"""[\s="']/\w+/""", text), f"{file} holds an absolute path"
        for run in json.loads(text)["runs"].values():
            assert run["command_line"] and run["hardware"] and run["commit"]


def test_an_audit_is_stored_and_fills_a_block(tmp_path):
    audit = ["audit", "--methods=gcn", "--attack=dice", "--rates=0,0.1,0.2", "--seeds=1", QUICK]
    assert cli.run([*audit, "--out", str(tmp_path / "out")]) == 0
    content = json.loads((tmp_path / "out/results.json").read_text("utf-8"))
    SCRIPT["keep"]("mine", [tmp_path / "out"], "abc1234", "an abacus", tmp_path)
    assert str(tmp_path) not in (tmp_path / "runs/mine/results.json").read_text("utf-8")

    page = (
        "Before\n<!-- results: mine rate=0,0.2 show=commands,tables,source -->\nstale\n<!-- end -->\nAfter\n"
    )
    text = SCRIPT["filled"](page, tmp_path)
    figures = re.findall(r"^\| (clean|\d+%).* \| ([\d.]+) \|$", text, re.MULTILINE)
    clean, _, attacked = (f"{100 * row['accuracy_mean']:.1f}" for row in content["rows"])
    assert figures == [("clean", clean), ("20%", attacked)]
    assert f"robustgraph {' '.join(audit)}\n" in text and "an abacus at abc1234" in text
    assert "stale" not in text and text.endswith("After\n") and SCRIPT["filled"](text, tmp_path) == text
    with pytest.raises(InputError, match="No row matches"):
        SCRIPT["filled"](page.replace("rate=0,0.2", "method=sfr"), tmp_path)


def test_a_benchmarks_runs_merge_line_by_line(tmp_path, monkeypatch):
    script = Path(__file__).parents[1] / "benchmarks" / "stored.py"
    save, file = runpy.run_path(str(script))["save"], tmp_path / "run.json"
    runs = {
        "--all": [{"graph": "a", "x": 1}, {"graph": "b", "x": 2}],
        "--only=b": [{"graph": "b", "x": 3, "y": "4 ± 1"}],
    }
    for flag, lines in runs.items():
        monkeypatch.setattr(sys, "argv", [str(script), flag, f"--out={file}"])
        save(file, {"sizes": lines, "others": [{"graph": "b", "z": 9}]})
        SCRIPT["keep"]("mine", [file], "abc1234", "an abacus", tmp_path)
    text = SCRIPT["block_text"]("mine table=sizes show=commands,tables", tmp_path)
    assert "| graph | x | y |\n" in text and "| a | 1 |  |\n| b | 3 | 4 ± 1 |" in text and "9" not in text
    assert "python benchmarks/stored.py --all\npython benchmarks/stored.py --only=b\n" in text
