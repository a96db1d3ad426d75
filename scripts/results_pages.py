"""Makes the tables of the pages in docs/results/ from the stored results beside them.

    python scripts/results_pages.py                      # rewrites every marked block
    python scripts/results_pages.py keep NAME FILE...    # first adds those results to the stored file NAME

A FILE is the results.json, the folder or the --record of an `audit` or a `reproduce`, or what a benchmark
saved with benchmarks/stored.py. Its rows replace those of the same cells in
docs/results/runs/NAME/results.json. A page marks a block with two comments:

    <!-- results: NAME dataset=cora method=gcn,sfr show=commands,tables,source -->
    <!-- end -->

Any FIELD=VALUES keeps the rows whose field has one of those values. `show` lists parts from `PARTS`, by
default the tables and their source.
"""

import argparse
import platform
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from launch.reproduction import catalog, layouts, records, rows
from launch.reproduction.design import Row
from robustgraph import InputError, hyperparameters
from robustgraph.auditing.results import load_results
from robustgraph.fingerprints import OUR_PACKAGES, fingerprint, package_source
from robustgraph.report import exports, tables
from robustgraph.report.tables import Content, Table

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "docs" / "results"
BLOCK = re.compile(r"^(<!-- results: (.*?) -->\n).*?^(<!-- end -->)$", re.MULTILINE | re.DOTALL)
FIGURES = {
    "res-certified": {
        "cora-planetoid-insertions": "certified-edits.svg",
        "cora-planetoid-deletions": "certified-deletions.svg",
    }
}
"""The plots of a stored table that the pages show. They are redrawn when it changes."""
_IMPLIED = {"form", "mode", "published", "targeted", "uses_edges", "usual_certificate", "paper"}
_UNSHOWN = ("balanced_accuracy", "macro_f1", "recall", "average_precision", "higher_is_better")


def stored_file(name: str, pages: Path) -> Path:
    return pages / "runs" / name / "results.json"


class Block(NamedTuple):
    """The rows that one marked block shows."""

    name: str
    record: Content
    rows: list[Row]

    @property
    def runs(self) -> list[Content]:
        used = {row.get("run") for row in self.rows}
        return [run for name, run in self.record["runs"].items() if name in used]


def _markdown(shown: Sequence[Table], notes: Sequence[str] = ()) -> str:
    return exports.markdown("", shown, notes).partition("\n")[2].strip()


def _own_tables(found: Sequence[Row]) -> list[Table]:
    """A benchmark's lines may come from several runs, and so differ in their columns."""

    def table(title: str) -> Table:
        lines = [dict(zip(r["columns"], r["texts"], strict=True)) for r in found if r["table"] == title]
        header = list(dict.fromkeys(column for line in lines for column in line))
        return Table(title, header, [[line.get(column, "") for column in header] for line in lines])

    return [table(title) for title in dict.fromkeys(row["table"] for row in found)]


def _tables(block: Block) -> str:
    if block.record["command"] == "benchmark":
        return _markdown(_own_tables(block.rows))
    if block.record["command"] == "audit":
        warnings = dict.fromkeys(text for run in block.runs for text in run["warnings"])
        return _markdown(tables.score_tables(block.record | {"rows": block.rows}, False), list(warnings))
    shown = rows.laid_out(catalog.experiment(block.record["settings"]["table"]), block.rows)
    return _markdown(shown, [text[0].upper() + text[1:] for text in rows.omissions(block.rows)])


def _seconds(block: Block) -> str:
    def text(row: Row) -> str:
        return f"{row['seconds']:,.0f}" if records.is_done(row) else row["status"]

    title = layouts.heading(block.rows[0]["dataset"], "seconds for each cell, with compiling", [])
    shown = layouts.pivot(title, layouts.measured(block.rows, "accuracy"), text)
    return _markdown(shown, [text[0].upper() + text[1:] for text in rows.omissions(block.rows)])


def _costs(block: Block) -> str:
    """Lists why cells have no figure, which under --limit is their measured cost."""
    found = dict.fromkeys((r["dataset"], r["method"], r["reason"]) for r in block.rows if "reason" in r)
    lines = [list(line) for line in found]
    return _markdown([Table("", ["data set", "method", "why it was not run"], lines)]).replace("--:", "---")


def _settings(block: Block) -> str:
    def listed(method: str) -> str:
        values = hyperparameters.flattened(block.record["methods"][method])
        return ", ".join(
            f"{path.split('.')[-1]}={value}" for path, value in values.items() if "eps" not in path
        )

    names = dict.fromkeys(row["method"] for row in block.rows if row["method"] in block.record["methods"])
    return _markdown([Table("", ["method", "settings"], [[name, listed(name)] for name in names])]).replace(
        "--:", "---"
    )


def _commands(block: Block) -> str:
    return "\n".join(["```sh", *dict.fromkeys(run["command_line"] for run in block.runs), "```"])


def _source(block: Block) -> str:
    commits: dict[str, dict[str, None]] = {}
    for run in block.runs:
        commits.setdefault(run["hardware"], {})[run["commit"]] = None
    where = "; ".join(f"{hardware} at {', '.join(own)}" for hardware, own in commits.items())
    changes = dict.fromkeys(f"`{key}={value}`" for run in block.runs for key, value in run["changes"].items())
    changed = f" Changed from the table's settings: {', '.join(changes)}." if changes else ""
    return f"[Stored results and commands](runs/{block.name}/results.json): {where or 'none'}.{changed}"


PARTS: dict[str, Callable[[Block], str]] = {
    "tables": _tables,
    "source": _source,
    "commands": _commands,
    "settings": _settings,
    "seconds": _seconds,
    "costs": _costs,
}


def all_rows(record: Content) -> list[Row]:
    """For a paper's table these include the cells that were not run."""
    if record["command"] != "reproduce":
        return record["rows"]
    settings = record["settings"]
    return rows.whole(catalog.experiment(settings["table"]), settings["preset"], record["rows"])


def _has(row: Row, field: str, values: str) -> bool:
    value = row.get(field)
    return values == value or (f"{value:g}" if isinstance(value, float) else str(value)) in values.split(",")


def block_text(marker: str, pages: Path) -> str:
    name, *options = shlex.split(marker)
    if (record := records.read(stored_file(name, pages))) is None:
        raise InputError(f"No results are stored as {name}.")
    filters = dict(option.split("=", 1) for option in options)
    parts = filters.pop("show", "tables,source").split(",")
    chosen = [row for row in all_rows(record) if all(_has(row, *pair) for pair in filters.items())]
    if not chosen:
        raise InputError(f"No row matches the block {marker!r}.")
    return "\n\n".join(PARTS[part](Block(name, record, chosen)) for part in parts)


def filled(page: str, pages: Path = PAGES) -> str:
    return BLOCK.sub(lambda found: f"{found[1]}\n{block_text(found[2], pages)}\n\n{found[3]}", page)


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True, text=True).stdout


def _commit_of(run: Content) -> str:
    """Returns this checkout's commit, if that holds the very code that made the run."""
    code = fingerprint([package_source(name) for name in OUR_PACKAGES], run["versions"])
    if code != run["code"] or _git("status", "--porcelain", "--", *OUR_PACKAGES):
        raise InputError("These results were not made by this checkout's commit. Name theirs with --commit.")
    return _git("rev-parse", "--short", "HEAD").strip()


def _hardware_of(run: Content) -> str:
    backend, _, kind = run["device"].partition(": ")
    if backend != "cpu":
        return kind
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text("utf-8")) if about.exists() else None
    return named[1] if named else platform.processor() or "a CPU"


def _trimmed(record: Content) -> list[Row]:
    """Drops from a table's rows what the table itself says of each cell, and the metrics that none shows."""
    if record["command"] != "reproduce":
        return record["rows"]
    settings, datasets = record["settings"], {row["dataset"] for row in record["rows"]}
    experiment = catalog.experiment(settings["table"])._replace(datasets=sorted(datasets))
    blanks = {records.identity(row): row for row in rows.whole(experiment, settings["preset"], [])}

    def trimmed(row: Row) -> Row:
        implied = blanks.get(records.identity(row), {}).keys() & _IMPLIED
        return {key: part for key, part in row.items() if key not in implied and not key.startswith(_UNSHOWN)}

    return [trimmed(row) for row in record["rows"]]


def keep(
    name: str, files: Sequence[Path], commit: str | None, hardware: str | None, pages: Path = PAGES
) -> Content:
    stored = records.read(stored_file(name, pages))
    for file in files:
        record = records.of(load_results(file).content)
        if record["command"] not in ("audit", "reproduce", "benchmark"):
            raise InputError(f"{file} holds the results of no audit, table or benchmark.")
        for run in record["runs"].values():
            if not run["command_line"]:
                raise InputError(f"{file} was not made by a command that a page could show.")
            run["commit"] = run.get("commit") or commit or _commit_of(run)
            run["hardware"] = run.get("hardware") or hardware or _hardware_of(run)
        stored = records.merged(stored, {key: part for key, part in record.items() if key != "tables"})
    assert stored is not None
    stored["rows"] = _trimmed(stored)
    records.write(stored_file(name, pages), stored)
    return stored


def redraw(name: str, record: Content) -> None:
    if files := FIGURES.get(name):
        for plot in catalog.experiment(record["settings"]["table"]).figures(all_rows(record)):
            if plot.name in files:
                (PAGES / "figures" / files[plot.name]).write_bytes(plot.encoded("svg"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    keeping = parser.add_subparsers(dest="action").add_parser("keep")
    keeping.add_argument("name")
    keeping.add_argument("files", nargs="+", type=Path)
    keeping.add_argument("--commit", help="The commit that made the results, if it is not checked out.")
    keeping.add_argument("--hardware", help="By default their accelerator, or this machine's processor.")
    given = parser.parse_args()
    try:
        if given.action:
            redraw(given.name, keep(given.name, given.files, given.commit, given.hardware))
        for page in sorted(PAGES.glob("*.md")):
            if (text := filled(old := page.read_text("utf-8"))) != old:
                page.write_text(text, "utf-8")
                print(f"Rewrote {page.name}")
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
