"""An installed copy runs an audit with no help from the checkout, and only NNX models need NNX.

Installs with fresh dependencies take the network, and are left to scripts/check-installs.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")
AUDIT = ("audit", "--methods=gcn", "--attack=random", "--rates=0,0.1", "--seeds=1", "--set=gcn.epochs=5")

# The checkout stays importable through its editable install, so the audit itself says what it loaded.
LAUNCHER = f"""
import pathlib, runpy, sys
try:
    runpy.run_path(sys.argv.pop(1), run_name="__main__")
finally:
    files = [module.__file__ for name, module in sys.modules.items() if name.split(".")[0] in {PACKAGES}]
    pathlib.Path("imported.txt").write_text("\\n".join(files), "utf-8")
"""


def run(*command, cwd, **variables):
    # A git hook that runs the tests sets GIT_DIR, which would point git at the real repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr


def files(folder):
    found = (path for package in PACKAGES for path in (folder / package).rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}


def wheel(source):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir=dist", ".", cwd=source)
    (built,) = source.glob("dist/*.whl")
    return built


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, with the .gitignore that decides what ships."""
    copy = tmp_path / "source"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, copy / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.mark.exhaustive
def test_an_installed_copy_audits(source, tmp_path):
    """`scripts/check-installs` does the same from a git URL."""
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    run(*PIP, "install", *OFFLINE, "--no-compile", f"--target={site}", wheel(source), cwd=tmp_path)
    assert files(site) == files(source)
    assert {"report.html", "checksums.txt", "__init__.pyi", "py.typed"} <= {path.name for path in files(site)}

    elsewhere.mkdir()
    command = sys.executable, "-c", LAUNCHER, site / "bin" / "robustgraph", *AUDIT, "--out=audit"
    run(*command, cwd=elsewhere, PYTHONPATH=str(site))
    imported = [Path(line) for line in (elsewhere / "imported.txt").read_text("utf-8").splitlines()]
    assert site / "robustgraph" / "report" / "page.py" in imported
    assert all(path.is_relative_to(site) for path in imported)
    assert "gcn" in (elsewhere / "audit" / "report.html").read_text("utf-8")


WITHOUT_NNX = """
import sys
sys.modules["flax.nnx"] = None  # importing it now raises ImportError

import jax
from flax import linen
import robustgraph as rg

class Net(linen.Module):
    num_classes: int

    @linen.compact
    def __call__(self, features, edges):
        return rg.propagate(edges, linen.Dense(self.num_classes)(features))

def init(key, num_features, num_classes):
    return jax.random.normal(key, (num_features, num_classes))

def apply(params, features, edges):
    return rg.propagate(edges, features @ params)

data = rg.load_dataset("synthetic")
graph, labels = data.graph(), data.labels()
for method in (
    rg.from_functions(init, apply),
    rg.from_flax(Net(data.num_classes)),
    rg.from_flax(lambda num_classes: Net(num_classes)),
):
    logits = jax.eval_shape(lambda: method.apply(method.fit(jax.random.key(0), graph, labels)[0], graph))
    assert logits.shape == (data.num_nodes, data.num_classes)
"""


def test_functions_and_linen_modules_need_no_nnx():
    run(sys.executable, "-c", WITHOUT_NNX, cwd=ROOT)


def test_every_dependency_has_a_lower_bound_to_check():
    assert all(">=" in entry or "==" in entry for entry in PROJECT["project"]["dependencies"])
