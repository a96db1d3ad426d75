"""A record: one small `results.json` that gathers the rows of several runs of one table, audit or benchmark.

Each row names its run, and each run has its command, device and code. Nothing in it is about single nodes.
"""

import json
import shlex
from pathlib import Path
from typing import Any

from launch.reproduction.design import Row
from robustgraph import InputError
from robustgraph.auditing.results import load_results
from robustgraph.files import PathLike, write_text
from robustgraph.fingerprints import fingerprint
from robustgraph.notes import from_json, to_json
from robustgraph.report import privacy
from robustgraph.report.tables import Content

LONGEST_RADIUS = 15
"""A curve of certified accuracy is recorded up to here."""
_IDENTITY = ("dataset", "method", "case", "measure", "attack", "threat", "budget", "table", "line")
_ABOUT_THE_RUN = ("command_line", "date", "device", "versions", "code")
_ABOUT_THE_PLACE = {"out", "record", "data_dir", "workers"}


def identity(row: Row) -> tuple[Any, ...]:
    return tuple(row.get(field) for field in _IDENTITY)


def _portable(command_line: str) -> str:
    kept, words = [], iter(shlex.split(command_line))
    for word in words:
        name, equals, _ = word.lstrip("-").partition("=")
        if not (word.startswith("-") and name in _ABOUT_THE_PLACE):
            kept.append(privacy._without_folders(word))
        elif not equals:
            next(words, None)
    return shlex.join(kept)


def _short(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.6g}")
    if isinstance(value, list):
        return [_short(part) for part in value]
    return value


def _compact(row: Row) -> Row:
    row = {
        name: _short(value) for name, value in row.items() if name != "notes" and not isinstance(value, dict)
    }
    for curve in (name for name in ("insertions", "deletions") if isinstance(row.get(name), list)):
        row[curve] = row[curve][: LONGEST_RADIUS + 1]
    return row | ({"reason": privacy._without_folders(row["reason"])} if "reason" in row else {})


def of(content: Content) -> Content:
    """Returns the record of one run's results. A record stays as it is."""
    if "runs" in content:
        return content
    run = {name: content.get(name) for name in _ABOUT_THE_RUN}
    run["command_line"] = run["command_line"] and _portable(run["command_line"])
    if content["command"] == "audit":
        run["warnings"] = [note for note in from_json(privacy.shareable(content)) if note.is_warning]
    name, settings = fingerprint(json.dumps([run, content["settings"]]))[:6], content["settings"]
    return {field: content.get(field) for field in ("format_version", "command", "title", "dataset")} | {
        "settings": {field: settings.get(field) for field in ("table", "preset")},
        **to_json([]),
        "methods": settings.get("methods", {}),
        "runs": {name: run | {"changes": settings.get("changes") or {}}},
        "rows": [_compact(row) | {"run": name} for row in content["rows"]],
    }


def merged(earlier: Content | None, later: Content) -> Content:
    """Adds the rows of `later`. They replace earlier ones, but no figure gives way to a cell without one."""
    if earlier is None:
        return later
    if differing := [key for key in ("command", "settings", "dataset") if earlier[key] != later[key]]:
        raise InputError(f"These results differ in their {differing[0]}, so they cannot share a record.")
    rows = {identity(row): row for row in earlier["rows"]}
    for row in later["rows"]:
        if is_done(row) or not is_done(rows.get(identity(row), row)):
            rows[identity(row)] = row
    runs, used = earlier["runs"] | later["runs"], {row["run"] for row in rows.values()}
    return later | {
        "methods": earlier["methods"] | later["methods"],
        "runs": {name: run for name, run in runs.items() if name in used},
        "rows": list(rows.values()),
    }


def is_done(row: Row) -> bool:
    return row.get("status", "done") == "done"


def read(path: PathLike) -> Content | None:
    """Returns None if there is no such file. Any other file is refused, so that it is not replaced."""
    if not Path(path).exists():
        return None
    if Path(path).is_dir() or "runs" not in (content := load_results(path).content):
        raise InputError(f"{path} is in the way, and is no record. Choose another `record`.")
    return content


def check(path: PathLike, settings: dict[str, Any]) -> None:
    """Raises unless the file can take the rows of a table with these settings."""
    if (earlier := read(path)) and earlier["settings"] != settings:
        raise InputError(f"{path} is the record of another table or preset. Choose another `record`.")


def write(path: PathLike, record: Content) -> None:
    """Gives each row and run a line, so that a change shows well in version control."""

    def line(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    def field(name: str, value: Any) -> str:
        if name == "rows":
            return "[\n" + ",\n".join(map(line, value)) + "]"
        if name in ("runs", "methods"):
            return "{\n" + ",\n".join(f"{line(key)}:{line(part)}" for key, part in value.items()) + "}"
        return line(value)

    write_text(path, "{" + ",\n".join(f"{line(n)}:{field(n, value)}" for n, value in record.items()) + "}\n")
