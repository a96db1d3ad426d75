"""Runs the notebooks' code at the small size, and checks that it shows what their text says."""

import ast
import importlib.util
import json
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))


def code_cells(name):
    cells = json.loads((FOLDER / f"{name}.ipynb").read_text("utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def run(name):
    """Returns the notebook's variables. A cell's last value is rendered, as a notebook would."""
    namespace = {"__name__": "__main__"}
    for cell in code_cells(name):
        where, tree = f"{name}.ipynb {cell['id']}", ast.parse("".join(cell["source"]))
        last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.parse("0").body[0].value
        exec(compile(tree, where, "exec"), namespace)
        shown = eval(compile(ast.Expression(last), where, "eval"), namespace)
        assert getattr(shown, "_repr_html_", shown.__repr__)()
    return namespace


def accuracies(results, method):
    return [row["accuracy_mean"] for row in results.rows if row["method"] == method]


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROBUSTGRAPH_SMALL", "1")


def test_sfr():
    found = run("sfr")
    gcn, mlp, sfr = (accuracies(found["audit"], name) for name in ("gcn", "mlp", "sfr"))
    assert gcn[1] < gcn[0] - 0.05
    assert sfr[1] > gcn[1]
    assert mlp[1] == mlp[0]
    assert len(found["flips"]) == found["threat"].budget > 0
    assert min(found["stages"].values()) > 0.5
    assert accuracies(found["aimed"], "sfr")[1] < min(sfr[1], mlp[1])


def test_res():
    found = run("res")
    curve = found["curve"]
    assert curve == sorted(curve, reverse=True)
    assert curve[0] > 0.5
    assert curve[1] > 0.4
    assert min(found["no_edges"], found["floor"]) > 0.5
    assert found["survived"] == [True] * 5


def test_your_model():
    found = run("your_model")
    clean, attacked = accuracies(found["audit"], "mine")
    assert clean > 0.7
    assert attacked < clean - 0.05
    assert found["certificates"].accuracy(found["test"], 1) > 0.4
    assert "mine" in Path("audit/report.html").read_text("utf-8")


@pytest.mark.parametrize("name", NAMES)
def test_each_notebook_is_tested_stores_no_output_and_installs_alike(name):
    cells = code_cells(name)
    assert f"test_{name}" in globals()
    assert not any(cell["outputs"] or cell["execution_count"] for cell in cells)
    assert cells[0]["source"] == code_cells(NAMES[0])[0]["source"]


def test_the_first_cell_installs_only_from_the_users_source(tmp_path, monkeypatch):
    cell, commands = "".join(code_cells(NAMES[0])[0]["source"]), []
    monkeypatch.setattr(subprocess, "run", lambda command, check: commands.append(command))
    exec(cell, {})
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match="Set SOURCE"):
        exec(cell, {})
    assert not commands
    exec(cell.replace('SOURCE = ""', 'SOURCE = "my.whl"'), {})
    assert commands[0][-1].endswith(f" @ {(tmp_path / 'my.whl').resolve().as_uri()}")
