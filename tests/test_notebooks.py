"""Runs the notebooks' code at the small size, and checks that it shows what their text says."""

import ast
import importlib.util
import json
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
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


@pytest.mark.exhaustive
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


@pytest.mark.exhaustive
def test_pytorch():
    pytest.importorskip("torch_geometric")
    found = run("pytorch")
    clean, attacked = accuracies(found["audit"], "GraphSAGE")
    assert clean == found["test_accuracy"](found["data"].edge_index) > 0.7
    assert attacked == found["worst"] < clean - 0.05
    assert found["certified"].rows[0]["certified_at_1"] > 0.3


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


@pytest.fixture
def pip(monkeypatch):
    """Stands in for pip, and records what it is asked for and under which constraints."""
    pip = types.SimpleNamespace(calls=[], returncode=0, stdout="", stderr="")

    def install(command, **_):
        (path,) = (word.removeprefix("--constraint=") for word in command if word.startswith("--constraint="))
        pip.calls.append((command[-1], Path(path).read_text("utf-8").splitlines()))
        return pip

    monkeypatch.setattr(subprocess, "run", install)
    return pip


def run_first_cell(source="", installed=False):
    cell = "".join(code_cells(NAMES[0])[0]["source"]).replace('SOURCE = ""', f"SOURCE = {source!r}")
    with pytest.MonkeyPatch.context() as patch:
        if not installed:
            patch.setattr(importlib.util, "find_spec", lambda name: None)
        exec(cell, {})


def test_the_first_cell_installs_only_from_the_users_source(pip):
    run_first_cell(installed=True)
    with pytest.raises(ValueError, match="Set SOURCE"):
        run_first_cell()
    assert not pip.calls


def test_the_first_cell_keeps_what_the_kernel_has_imported_and_nothing_else(pip, tmp_path, monkeypatch):
    # Two packages share a namespace, as Google's do on Colab, and only one is in use.
    for name in ("used", "idle"):
        (info := tmp_path / f"{name}-1.5.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.5\n")
        (info / "RECORD").write_text(f"shared_space/{name}.py,,\n")
        (tmp_path / "shared_space").mkdir(exist_ok=True)
        (tmp_path / "shared_space" / f"{name}.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "shared_space.used", module := types.ModuleType("shared_space.used"))
    module.__file__ = str(tmp_path / "shared_space" / "used.py")

    run_first_cell("my.whl")
    ((wanted, constraints),) = pip.calls
    assert wanted.endswith(f" @ {(tmp_path / 'my.whl').resolve().as_uri()}")
    assert {f"numpy=={np.__version__}", "used==1.5"} <= set(constraints)
    assert "idle==1.5" not in constraints


def test_the_first_cell_stops_with_the_reason_if_the_imported_versions_do_not_fit(pip):
    pip.returncode, pip.stdout = 1, "The user requested (constraint) numpy==1.26.4"
    with pytest.raises(RuntimeError, match=r"(?s)numpy==1\.26\.4.*restart the kernel"):
        run_first_cell("my.whl")
    assert len(pip.calls) == 1
