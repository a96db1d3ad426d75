"""The docs' Python runs, their command lines parse or run, and their links lead somewhere.

A comment above a block marks it. `<!-- tested -->` runs its command lines, and `<!-- tested with: FLAGS -->`
adds flags that make them quick. `<!-- file: NAME -->` saves it, for the page's other blocks to use.
"""

import importlib
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pytest
from absl import flags
from command_helpers import records

from launch import cli, shared_flags
from launch.reproduction import catalog
from robustgraph import InputError, load_plugin, registry
from robustgraph.auditing import choices
from robustgraph.data.catalog import COLLECTIONS, DATASETS

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [*MANUAL, ROOT / "BUILD.md", ROOT / "benchmarks" / "README.md"]
FENCE = re.compile(r"^(?:<!-- ([^\n]*) -->\s*\n)?( *)```(\w*)\n(.*?)^\2```", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    code: str
    line: int
    mark: str

    @property
    def tested(self):
        return self.mark.startswith("tested")

    @property
    def quick_flags(self):
        return self.mark.partition("tested with:")[2].split()

    @property
    def file(self):
        return self.mark.partition("file:")[2].strip()


def blocks(page, language):
    text = page.read_text("utf-8")
    return [
        Block(textwrap.dedent(match[4]), text.count("\n", 0, match.start(4)), match[1] or "")
        for match in FENCE.finditer(text)
        if match[3] == language
    ]


@pytest.fixture(autouse=True)
def reader(request, tmp_path, monkeypatch):
    """Stands in a clone's folder with the page's files saved. What the page registers ends with the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(registry, "_added", {kind: {} for kind in registry.KINDS})
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    if "page" in request.fixturenames:
        for block in blocks(request.getfixturevalue("page"), "python"):
            if "import torch" in block.code:
                pytest.importorskip("torch_geometric")
            if block.file:
                Path(block.file).write_text(block.code, "utf-8")


def lines(block):
    joined = block.code.replace("\\\n", " ").splitlines()
    return [line.strip() for line in joined if line.strip() and not line.lstrip().startswith("#")]


def arguments(line):
    """Returns a robustgraph command's arguments, up to any pipe or redirection, or None for another."""
    words = shlex.split(line, comments=True)
    if words[0] not in ("robustgraph", "scripts/robustgraph"):
        return None
    ends = (index for index, word in enumerate(words) if word[0] in "|>&;")
    return words[1 : next(ends, None)]


def check_command(argv):
    name, *rest = argv
    if name == "--help":
        return
    assert name in cli.COMMANDS, f"unknown command {name}"
    values = flags.FlagValues()
    importlib.import_module(f"launch.{name}").define_flags(values)
    for plugin in (word.partition("=")[2] for word in rest if word.startswith("--plugin=")):
        load_plugin(plugin)
    # A flag file is the reader's own, so it is not there to be read.
    rest = [word for word in rest if word != "--help" and not word.startswith(("--flagfile=", "--plugin="))]
    assert values([name, *rest]) == [name], "unexpected argument"
    given = {flag: value for flag, value in values.flag_values_dict().items() if value is not None}
    assert given.get("dataset", "synthetic") in DATASETS, "unknown data set"
    assert set(given.get("datasets", ())) <= DATASETS.keys(), "unknown data set"
    assert name != "reproduce" or given["table"] in catalog.TABLES, "unknown table"
    methods = [*given.get("methods", ()), *(given[flag] for flag in ("method", "victim") if flag in given)]
    if name == "reproduce" and not methods:
        methods = [variant.method for variant in catalog.experiment(given["table"]).variants]
    whole = given.get("dataset") in COLLECTIONS or "graphs" in given or given.get("table") == "res-graphs"
    task = "graphs" if whole else "nodes"
    named = {method: registry.method(method, task) for method in methods}
    if name == "certify" and not methods:
        named["res-grace"] = registry.method("res-grace")
    if "metric" in given:
        registry.build("metric", given["metric"])
    if name == "audit" and "attack" in given:
        named |= choices.attacks(given["attack"]).named
    elif "attack" in given:
        named[given["attack"]] = registry.attack(given["attack"])
    if name == "expose":
        named["anneal"] = registry.attack("anneal")
    if given.get("set"):
        choices.configured(named, {}, shared_flags.training(values)["settings"])


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@for_each([page for page in MANUAL if blocks(page, "python")])
def test_python_examples_run(page):
    namespace = {"__name__": "__main__"}
    for block in (block for block in blocks(page, "python") if not block.file):
        # The blank lines make a traceback point into the page.
        exec(compile("\n" * block.line + block.code, str(page), "exec"), namespace)


@for_each(PAGES)
def test_command_lines_parse_and_name_what_exists(page):
    for block in blocks(page, "sh"):
        for line in lines(block):
            if argv := arguments(line):
                try:
                    check_command(argv)
                except (AssertionError, InputError, flags.Error) as error:
                    pytest.fail(f"{line}: {error}")


@pytest.mark.parametrize(
    "line",
    [
        "robustgraph defend",
        "robustgraph audit --method=gcn",
        "robustgraph audit --methods=gcn,nope",
        "robustgraph attack --attack=adaptive",
        "robustgraph train --dataset=nope",
        "robustgraph train --set=sfr.nope=1",
        "robustgraph train cora",
        "robustgraph audit --attack=dice,nope",
        "robustgraph train --metric=nope",
    ],
)
def test_a_wrong_command_line_is_caught(line):
    with pytest.raises((AssertionError, InputError, flags.Error)):
        check_command(arguments(line))


def each_new_molecule_has_a_result():
    rows, edits = (records(Path("demo/new", name)) for name in ("exposure.csv", "exposure_flips.csv"))
    assert [row["node"] for row in rows] == [f"NEW-{number}" for number in range(1, 9)]
    assert {row["prediction"] for row in rows} <= {"active", "inactive"}
    assert any(row["certified_radius"] for row in rows) and edits
    for row in rows:
        assert sum(edit["graph"] == row["node"] for edit in edits) == int(row["flips_to_turn"] or 0)


OUTCOMES = {"molecules.md": each_new_molecule_has_a_result}
"""Checks of the files that a page's commands leave."""


@for_each([page for page in MANUAL if any(block.tested for block in blocks(page, "sh"))])
def test_marked_command_lines_run(page, monkeypatch):
    # The persistent cache is a setting of the whole process, and would outlive this test.
    monkeypatch.setattr(cli, "_cache_compilations", lambda: None)
    tested = (block for block in blocks(page, "sh") if block.tested)
    for line, quick_flags in ((line, block.quick_flags) for block in tested for line in lines(block)):
        if (argv := arguments(line)) is not None:
            promised = re.search(r"# exits with (\d)", line)
            assert cli.run(argv + quick_flags) == (int(promised[1]) if promised else 0), line
        else:
            subprocess.run(
                re.sub(r"^python\b", shlex.quote(sys.executable), line), shell=True, check=True, timeout=300
            )
    if check := OUTCOMES.get(page.name):
        check()


@for_each(PAGES)
def test_relative_links_exist(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or target.suffix != ".md" or anchor in anchors(target), link
