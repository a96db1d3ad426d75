"""The report's plots."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from robustgraph.report import drawing, scores, tables, wording
from robustgraph.report.curves import (
    Curves,
    by_threat,
    clean_certificates,
    control,
    first_certificates,
    proved,
)
from robustgraph.report.scores import Row
from robustgraph.report.tables import Content
from robustgraph.report.wording import share


class Plot(NamedTuple):
    name: str
    """Of its files, without the suffix."""
    figure: Figure
    alt: str
    caption: str

    def encoded(self, suffix: str) -> bytes:
        buffer = io.BytesIO()
        metadata = {"Date": None} if suffix == "svg" else None
        self.figure.savefig(
            buffer, format=suffix, dpi=200, facecolor="white", transparent=False, metadata=metadata
        )
        return buffer.getvalue()


def files(drawn: list[Plot]) -> dict[str, bytes]:
    return {
        f"plots/{plot.name}.{suffix}": plot.encoded(suffix) for plot in drawn for suffix in ("png", "svg")
    }


def certificate_files(content: Content) -> dict[str, bytes]:
    """Returns the plots of `certify` by their relative names."""
    return files(certificate_plots(content))


def bracket_plots(content: Content) -> list[Plot]:
    """Returns the headline metric against the budget, one plot a threat."""
    threats, names = by_threat(content), []
    for curves in threats:
        name = f"accuracy-{curves.first['mode']}" if len(threats) > 1 else "accuracy"
        names.append(f"{name}-{len(names) + 1}" if name in names else name)
    return [_bracket(name, content, curves) for name, curves in zip(names, threats, strict=True)]


def certificate_plots(content: Content) -> list[Plot]:
    """Returns certified accuracy against radius, for edits of any kind and for deletions alone."""
    if not (entries := first_certificates(content)):
        return []
    methods, item = _methods(content), tables.item(content)
    floor = control(content["rows"]) if content["command"] == "audit" else None
    return [_certified(kind, entries, methods, floor, item) for kind in ("insertions", "deletions")]


class _Canvas(NamedTuple):
    """One plot against the budget, while it is drawn."""

    axes: Axes
    in_units: bool
    legend: list[tuple[Line2D, str]]
    caption: list[str]

    def x(self, rows: Sequence[Row]) -> list[float]:
        return [row["budget"] if self.in_units else 100 * row["rate"] for row in rows]

    def key(self, label: str, **style: Any) -> None:
        style["color"] = drawing.GREY
        self.legend.append((Line2D([], [], **style), label))


def _heights(rows: Sequence[Row]) -> np.ndarray:
    return 100 * np.array([scores.mean(row) for row in rows])


def _bracket(name: str, content: Content, curves: Curves) -> Plot:
    """Draws the worst attack that was found, the proof below it, and the model without edges beside them."""
    first, methods = curves.first, _methods(content)
    in_units, units = not all(map(tables.has_share, curves.rows)), tables.unit(first) + "s"
    counting = f"{units.capitalize()} a target" if first["targeted"] else f"Budget ({units})"
    axes = drawing.axes(
        counting if in_units else f"Budget (% of {wording.edges(first)} flipped)",
        tables.measured(content, first),
    )
    spread = (
        f"means over {first['seeds']} seeds, ± one standard deviation" if first["seeds"] > 1 else "one seed"
    )
    canvas = _Canvas(
        axes, in_units, [], [f"Each line is what the worst attack that was found leaves ({spread})."]
    )
    styles = {method: drawing.style(method, methods, curves.control) for method in curves.by_method}
    for method, rows in curves.by_method.items():
        label = drawing.label(method, methods) + ("" if rows[0]["uses_edges"] else " (ignores edges)")
        line = _curve(canvas, rows, styles[method], method == curves.control)
        canvas.legend.append((line, label + tables.INCOMPLETE * (method in curves.incomplete)))
    _each_attack(canvas, curves, styles)
    _proofs(canvas, content, curves, styles)
    _floor(canvas, content, curves, styles)
    if ringed := [row for rows in curves.by_method.values() for row in rows if row["incomplete"]]:
        (rings,) = axes.plot(
            canvas.x(ringed), _heights(ringed), clip_on=False, zorder=4, **drawing.INCOMPLETE
        )
        canvas.legend.append((rings, "an attack was skipped"))
        canvas.caption.append("A ringed point is incomplete, and may be far too high.")

    ticks = sorted(set(canvas.x(curves.rows)))
    if len(ticks) == 1 or np.diff(ticks).min() > (ticks[-1] - ticks[0]) / 12:
        axes.set_xticks(ticks, [f"{tick:,}" if in_units else tables.short(tick) for tick in ticks])
    elif in_units:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    described = (
        f"{method}: "
        f"{', '.join(f'{wording.score(row)} {wording.graph(row)}' for row in rows[:1] + rows[1:][-1:])}."
        for method, rows in curves.by_method.items()
    )
    alt = f"The {scores.name(first)} against the attacker's budget ({curves.threat}). {' '.join(described)}"
    caption = " ".join(canvas.caption) + _key(list(curves.by_method), methods)
    return Plot(name, drawing.finished(axes, canvas.legend), alt, caption)


def _curve(canvas: _Canvas, rows: list[Row], style: dict[str, Any], is_floor: bool) -> Line2D:
    axes, x, mean = canvas.axes, canvas.x(rows), _heights(rows)
    std = 100 * np.array([scores.std(row) for row in rows])
    (line,) = axes.plot(x, mean, clip_on=False, zorder=3, **style)
    if len(rows) > 1:
        axes.fill_between(x, mean - std, mean + std, color=style["color"], alpha=0.14, linewidth=0)
    else:
        axes.errorbar(x, mean, std, color=style["color"], capsize=4 if std.any() else 0)
        if is_floor:
            axes.axhline(mean[0], **style)
    return line


def _each_attack(canvas: _Canvas, curves: Curves, styles: dict[str, dict[str, Any]]) -> None:
    if len(curves.attacks) < 2:
        return
    for number, attack in enumerate(curves.attacks):
        look = drawing.attack_style(number)
        canvas.key(drawing.label(attack, curves.attacks, "attack"), **look)
        for method, (first, *_) in curves.by_method.items():
            if tables.is_reached(first):
                rows = curves.under(method, attack)
                canvas.axes.plot(canvas.x(rows), _heights(rows), color=styles[method]["color"], **look)
    canvas.caption.append(
        "The thin lines are the single attacks." + _key(curves.attacks, curves.attacks, "attack")
    )


def _proofs(canvas: _Canvas, content: Content, curves: Curves, styles: dict[str, dict[str, Any]]) -> None:
    proofs = {method: found for method in curves.by_method if (found := proved(content, curves, method))}
    if not proofs:
        return
    for method, found in proofs.items():
        rows, bounds = zip(*found, strict=True)
        x, low, colour = canvas.x(rows), 100 * np.array(bounds), styles[method]["color"]
        # Between two budgets only the bound of the larger one is known to hold.
        canvas.axes.plot(
            x, low, color=colour, drawstyle="steps-pre", clip_on=False, zorder=3, **drawing.PROOF
        )
        at, bottoms, tops = (np.asarray(ends)[low > 0] for ends in (x, low, _heights(rows)))
        canvas.axes.vlines(at, bottoms, tops, color=colour, alpha=0.25, linewidth=5)
    canvas.key("proved", **drawing.PROOF)
    canvas.caption.append(
        "No attack can take a method below its dotted line, so its true worst case lies between its two "
        "lines."
        + " Where that line is at 0, the budget is larger than the proof reaches."
        * any(not bound for found in proofs.values() for _, bound in found)
    )


def _floor(canvas: _Canvas, content: Content, curves: Curves, styles: dict[str, dict[str, Any]]) -> None:
    if curves.control is not None:
        canvas.caption.append(f"The dashed grey line is {curves.control}, which ignores the edges.")
    elif curves.floor:
        canvas.legend.append(
            (canvas.axes.axhline(100 * curves.floor.value, **drawing.FLOOR), curves.floor.name)
        )
        canvas.caption.append(f"The dashed grey line is {curves.floor.name}, at {share(curves.floor.value)}.")
    else:
        entries = [entry for name in curves.by_method if (entry := clean_certificates(content, curves, name))]
        for entry in entries:
            colour = {"color": styles[entry["method"]]["color"]}
            canvas.axes.axhline(100 * entry["no_edge_accuracy"], **drawing.FLOOR | colour)
        if entries:
            canvas.key("with no edges", **drawing.FLOOR)


def _certified(kind: str, entries: list[Row], methods: list[str], floor: str | None, item: str) -> Plot:
    edits = "insertions or deletions" if kind == "insertions" else "deletions only"
    nodes = "targets" if entries[0]["targeted"] else f"test {item}s"
    axes = drawing.axes(f"Radius ({edits})", f"Certified {scores.name(entries[0])} (%)")
    legend, described = [], []
    for entry in entries:
        curve, style = entry[kind], drawing.style(entry["method"], methods, floor)
        (line,) = axes.plot(
            100 * np.array(curve), markevery=max(1, len(curve) // 12), clip_on=False, zorder=3, **style
        )
        axes.axhline(100 * entry["no_edge_accuracy"], **drawing.FLOOR | {"color": style["color"]})
        legend.append((line, drawing.label(entry["method"], methods)))
        reach = max((radius for radius, accuracy in enumerate(curve) if accuracy), default=0)
        described.append(
            f"{entry['method']}: {share(curve[0])} at radius 0, {share(curve[reach])} at radius {reach}, "
            f"and {share(entry['no_edge_accuracy'])} with no edges."
        )
    legend.append((Line2D([], [], **drawing.FLOOR), "with no edges"))
    ceilings = {entry["method"]: at for entry in entries if (at := _ceiling(entry, kind)) is not None}
    marks = [axes.axvline(radius, **drawing.CEILING) for radius in set(ceilings.values())]
    legend += [(mark, "the samples run out") for mark in marks[:1]]
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    alt = f"Certified {scores.name(entries[0])} against radius, for {edits}. {' '.join(described)}"
    which = (
        f"{item}s that keep their anchor"
        if entries[0].get("anchors")
        else f"{nodes} that are correct and certified"
    )
    caption = f"The {which} against {edits}, {wording.graph(entries[0])}."
    if ceilings:
        limits = wording.listed([f"{radius} for {method}" for method, radius in ceilings.items()])
        caption += (
            f" Even a unanimous vote of {entries[0]['samples']:,} samples proves no radius above {limits}. "
            "The drop to 0 there is a limit of the sampling, not a weakness of the model: more samples "
            "certify further."
        )
    caption += _key([entry["method"] for entry in entries], methods)
    return Plot(f"certified-{kind}", drawing.finished(axes, legend), alt, caption)


def _ceiling(entry: Row, kind: str) -> int | None:
    """Returns the largest radius that the samples could certify, if that is where the curve ends."""
    at = entry.get("ceiling", {}).get(kind, -1)
    ends = at >= 0 and tables.certified_at(entry, at, kind) > 0
    return at if ends and not tables.certified_at(entry, at + 1, kind) else None


def _methods(content: Content) -> list[str]:
    return list(dict.fromkeys(row["method"] for row in content["rows"]))


def _key(shown: list[str], names: list[str], noun: str = "method") -> str:
    labels = {name: drawing.label(name, names, noun) for name in shown}
    return "".join(f" {label.capitalize()} is {name}." for name, label in labels.items() if label != name)
