"""Fills the templates, and returns the report's files."""

import base64
import functools
import re
from typing import Any

import jinja2

from robustgraph.notes import SYNTHETIC
from robustgraph.report import curves, details, plots, privacy, repeat, tables, verdict, wording
from robustgraph.report.tables import Content, Table

_NAME_COLUMNS = {"method", "victim", "node", "graph", "class", "other class"}
_FIGURE = re.compile(r"\d.*|clean|n/a.*|")


def files(content: Content) -> dict[str, bytes]:
    """Returns every file of an audit's report by its relative name, from what `results.json` holds.

    `report.html` and the plots can be passed on. `nodes.html` has what they leave out, such as nodes' ids.
    """
    public = _audit(privacy.shareable(content))
    drawn = [*public["accuracy_plots"], *public["certificate_plots"]]
    return {
        **{
            f"plots/{plot.name}.{suffix}": plot.encoded(suffix) for plot in drawn for suffix in ("png", "svg")
        },
        "nodes.html": _render("nodes.html", _described(content)).encode(),
        "report.html": _render("report.html", public).encode(),
    }


def for_notebook(content: Content) -> str:
    """Returns any command's results, whole, as HTML whose styles reach nothing outside it."""
    if content["command"] == "audit":
        return _render("notebook.html", _audit(content))
    shown = {"tables": tables.all_tables(content), "certificate_plots": plots.certificate_plots(content)}
    return _render("notebook.html", _shared(content) | shown)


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
    parts, item = ("rows", "attacks", "certificates"), {"item": tables.item(content)}
    content = {**content, **{part: [entry | item for entry in content.get(part, [])] for part in parts}}
    threats = [
        {
            "curves": found,
            "explained": wording.threat(found, tables.item(content)),
            "table": details.by_method(table),
            "trials": details.trials(content, found),
            "anatomy": details.anatomy(content, found),
            "busiest": details.busiest(content, found),
            "exposed": details.exposed(content, found),
        }
        for found, table in zip(curves.by_threat(content), tables.accuracy_tables(content), strict=True)
    ]
    return _shared(content) | {
        "threats": threats,
        "certificate_tables": tables.certificate_tables(content),
        "command": content["command_line"] or repeat.python_call(content),
    }


def _audit(content: Content) -> dict[str, Any]:
    described = _described(content)
    content = described["content"]
    return described | {
        "verdict": verdict.verdict(content),
        "notes": [note for note in described["notes"] if note.kind != SYNTHETIC],
        "accuracy_plots": plots.accuracy_plots(content),
        "certificate_plots": plots.certificate_plots(content),
    }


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


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("robustgraph.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_url=_data_url, column_kinds=_column_kinds)
    return environment


def _render(template: str, context: dict[str, Any]) -> str:
    # A file name that is not UTF-8 arrives with lone surrogates, which could not be written.
    return _environment().get_template(template).render(context).encode(errors="replace").decode()
