"""Fills the templates, and returns the report's files."""

import base64
import functools
import re
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2

from robustgraph.report import curves, details, exports, glossary, plots, privacy, repeat, tables, wording
from robustgraph.report.singles import Singles
from robustgraph.report.tables import Content, Table
from robustgraph.report.verdict import is_in_verdict, verdict

_NAME_COLUMNS = {"method", "victim", "attack", "node", "graph", "class", "other class"}
_PHONE_LETTERS = 36
_FIGURE = re.compile(r"\d.*|clean|n/a.*|")


def files(content: Content, singles: Singles | None = None) -> dict[str, bytes]:
    """Returns every file of an audit's report by its relative name, from what `results.json` holds.

    All can be passed on but `nodes.html`, which has what they leave out, such as nodes' ids. With `singles`
    it lists every scored node, and otherwise the few that `content` names.
    """
    content = _with_command(content)
    shareable = privacy.shareable(content)
    public, described = _audit(shareable), _described(content)
    # A warning is shown even with gaps in it, but a remark without its names says nothing.
    public["notes"] = [note for note in public["notes"] if note in described["notes"]]
    texts = exports.audit_files(shareable) | {
        "nodes.html": _render("nodes.html", described | _explorer(singles, content.get("own_methods", ()))),
        "report.html": _render("report.html", public),
    }
    drawn = plots.files([*public["bracket_plots"], *public["certificate_plots"]])
    return drawn | {name: text.encode(errors="replace") for name, text in texts.items()}


def exposure_files(content: Content, singles: Singles) -> dict[str, bytes]:
    """Returns the page of a run that only attacked each node or graph alone."""
    context = _shared(content) | _explorer(singles, ()) | {"audited": repeat.audited(content)}
    return {"nodes.html": _render("exposure.html", context).encode()}


def for_notebook(content: Content) -> str:
    """Returns any command's results, whole, as HTML whose styles reach nothing outside it."""
    if content["command"] == "audit":
        return _render("notebook.html", _audit(_with_command(content)))
    shown = {"tables": tables.all_tables(content), "certificate_plots": plots.certificate_plots(content)}
    return _render("notebook.html", _shared(content) | shown)


def _with_command(content: Content) -> Content:
    return content | {"command_line": content["command_line"] and repeat.command_line(content)}


def _shared(content: Content) -> dict[str, Any]:
    notes = tables.all_notes(content)
    return {
        "content": content,
        "item": content["dataset"] and tables.item(content),
        "dataset_line": tables.dataset_line(content),
        "warnings": [note for note in notes if note.is_warning],
        "notes": [note for note in notes if not note.is_warning],
    }


def _described(content: Content) -> dict[str, Any]:
    """Returns an audit's tables, without its verdict and plots."""
    content = tables.with_item(content)
    score_tables = dict(zip(tables.by_threat(content), tables.score_tables(content), strict=True))
    threats = [
        {
            "curves": found,
            "title": f"{wording.attacked(found.first)} ({found.first['mode']})",
            "explained": wording.threat(found, tables.item(content)),
            "table": details.by_method(score_tables[found.threat]),
            "trials": details.trials(content, found),
            "anatomy": details.anatomy(content, found),
            "suffering": details.suffering(content, found),
            "busiest": details.busiest(content, found),
            "exposed": details.exposed(content, found),
        }
        for found in curves.by_threat(content)
    ]
    return _shared(content) | {
        "threats": threats,
        "exposure": details.exposure(content),
        "certificate_tables": tables.certificate_tables(content) + tables.class_certificate_tables(content),
        "command": content["command_line"] or repeat.python_call(content),
        "provenance": repeat.provenance(content),
        "audited": repeat.audited(content),
    }


def _audit(content: Content) -> dict[str, Any]:
    described = _described(content)
    content = described["content"]
    return described | {
        "verdict": verdict(content),
        **{
            key: [note for note in described[key] if not is_in_verdict(note)] for key in ("warnings", "notes")
        },
        "bracket_plots": plots.bracket_plots(content),
        "certificate_plots": plots.certificate_plots(content),
    }


def _explorer(singles: Singles | None, own: Sequence[str]) -> dict[str, Any]:
    """The page's security policy lets one script run, which it knows by its hash."""
    if singles is None:
        return {"listing": None}
    from robustgraph.fingerprints import (
        sha256,  # it loads JAX, which a report from stored results never needs
    )

    folder = resources.files("robustgraph.report").joinpath("templates")
    script = "".join(folder.joinpath(name).read_text("utf-8") for name in ("layout.js", "explorer.js"))
    digest = base64.b64encode(bytes.fromhex(sha256(script.encode()))).decode()
    return {"listing": singles.listing(own), "script": script, "script_hash": f"sha256-{digest}"}


def _data_url(plot: plots.Plot) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plot.encoded("svg")).decode()


def _column_kinds(table: Table) -> list[str]:
    """Returns each column's CSS class. An id is a name even if it looks like a figure."""

    def kind(index: int, title: str) -> str:
        if title in _NAME_COLUMNS:
            return "rg-name"
        figures = index and all(_FIGURE.fullmatch(row[index].partition("\n")[0]) for row in table.rows)
        return "rg-figure" if figures else "rg-word"

    return [kind(index, title) for index, title in enumerate(table.header)]


def _is_wide(table: Table) -> bool:
    """Says whether a table's rows cannot fit a phone, even with every cell broken at its spaces."""
    columns = zip(table.header, *table.rows, strict=True)
    longest = (max((len(word) for cell in column for word in cell.split()), default=0) for column in columns)
    return sum(letters + 1 for letters in longest) > _PHONE_LETTERS


def _terms(markup: str) -> dict[str, str]:
    return glossary.used_in(re.sub("<[^>]*>", " ", markup))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("robustgraph.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_url=_data_url, column_kinds=_column_kinds, terms=_terms, is_wide=_is_wide)
    return environment


def _render(template: str, context: dict[str, Any]) -> str:
    # A file name that is not UTF-8 arrives with lone surrogates, which could not be written.
    return _environment().get_template(template).render(context).encode(errors="replace").decode()
