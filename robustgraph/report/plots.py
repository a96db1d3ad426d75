"""The report's plots."""

import io
from typing import NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from robustgraph.report import drawing, tables, wording
from robustgraph.report.curves import Curves, Row, by_threat, control, first_certificates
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


def accuracy_plots(content: Content) -> list[Plot]:
    """Returns accuracy against budget, one plot a threat."""
    threats, methods = by_threat(content), _methods(content)
    names = [f"accuracy-{curves.first['mode']}" if len(threats) > 1 else "accuracy" for curves in threats]
    return [_accuracy(name, curves, methods) for name, curves in zip(names, threats, strict=True)]


def certificate_plots(content: Content) -> list[Plot]:
    """Returns certified accuracy against radius, for edits of any kind and for deletions alone."""
    if not (entries := first_certificates(content)):
        return []
    methods, item = _methods(content), tables.item(content)
    floor = control(content["rows"]) if content["command"] == "audit" else None
    return [_certified(kind, entries, methods, floor, item) for kind in ("insertions", "deletions")]


def _accuracy(name: str, curves: Curves, methods: list[str]) -> Plot:
    first = curves.first
    targeted, floor = first["targeted"], curves.control
    in_flips = not all(tables.has_share(rows[-1]) for rows in curves.by_method.values())
    flips = "Flips a target" if targeted else "Budget (flips)"
    axes = drawing.axes(
        flips if in_flips else f"Budget (% of {wording.edges(first)} flipped)",
        f"Accuracy on {wording.counted(first['scored_nodes'], 'target')} (%)"
        if targeted
        else "Test accuracy (%)",
    )
    legend, described, budgets, ringed = [], [], set(), []
    for method, rows in curves.by_method.items():
        x = [row["budget"] if in_flips else 100 * row["rate"] for row in rows]
        mean, std = (100 * np.array([row[key] for row in rows]) for key in ("accuracy_mean", "accuracy_std"))
        style = drawing.style(method, methods, floor)
        (line,) = axes.plot(x, mean, clip_on=False, zorder=3, **style)
        if len(rows) > 1:
            axes.fill_between(x, mean - std, mean + std, color=style["color"], alpha=0.14, linewidth=0)
        else:
            axes.errorbar(x, mean, std, color=style["color"], capsize=4 if std.any() else 0)
            if method == floor:
                axes.axhline(mean[0], **style)
        label = drawing.label(method, methods) + ("" if rows[0]["uses_edges"] else " (ignores edges)")
        legend.append((line, label + tables.INCOMPLETE * (method in curves.incomplete)))
        ringed += [(at, y) for at, y, row in zip(x, mean, rows, strict=True) if row.get("incomplete")]
        ends = rows if len(rows) == 1 else (rows[0], rows[-1])
        values = (f"{wording.accuracy(row)} {wording.graph(row)}" for row in ends)
        described.append(f"{method}: {', '.join(values)}.")
        budgets.update(x)

    caption = "One seed, so there are no error bands."
    if first["seeds"] > 1:
        caption = f"Means over {first['seeds']} seeds, with bands of ± one standard deviation."
    if floor is not None:
        caption += f" The dashed grey line is the floor: {floor}, which ignores the edges."
    elif curves.floor:
        line = axes.axhline(100 * curves.floor.accuracy, **drawing.FLOOR)
        legend.append((line, curves.floor.name))
        caption += f" The dashed grey line is {curves.floor.name}, at {share(curves.floor.accuracy)}."
    else:
        caption += " No method that ignores the edges was run, so no floor is drawn."
    if ringed:
        (rings,) = axes.plot(*zip(*ringed, strict=True), clip_on=False, zorder=4, **drawing.INCOMPLETE)
        legend.append((rings, "an attack was skipped"))
        caption += " A ringed point is incomplete, and may be far too high."

    ticks = sorted(budgets)
    if len(ticks) == 1 or np.diff(ticks).min() > (ticks[-1] - ticks[0]) / 12:
        axes.set_xticks(ticks, [f"{tick:,}" if in_flips else tables.short(tick) for tick in ticks])
    elif in_flips:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    alt = f"Accuracy against the attacker's budget ({curves.threat}). {' '.join(described)}"
    return Plot(name, drawing.finished(axes, legend), alt, caption + _key(list(curves.by_method), methods))


def _certified(kind: str, entries: list[Row], methods: list[str], floor: str | None, item: str) -> Plot:
    edits = "insertions or deletions" if kind == "insertions" else "deletions only"
    nodes = "targets" if entries[0]["targeted"] else f"test {item}s"
    axes = drawing.axes(f"Radius ({edits})", "Certified accuracy (%)")
    legend, described = [], []
    for entry in entries:
        curve, style = entry[kind], drawing.style(entry["method"], methods, floor)
        (line,) = axes.plot(
            100 * np.array(curve), markevery=max(1, len(curve) // 12), clip_on=False, zorder=3, **style
        )
        axes.axhline(100 * entry["no_edge_accuracy"], color=style["color"], linestyle=":", linewidth=1.6)
        legend.append((line, drawing.label(entry["method"], methods)))
        reach = max((radius for radius, accuracy in enumerate(curve) if accuracy), default=0)
        described.append(
            f"{entry['method']}: {share(curve[0])} at radius 0, {share(curve[reach])} at radius {reach}, "
            f"and {share(entry['no_edge_accuracy'])} with no edges."
        )
    legend.append((Line2D([], [], color=drawing.GREY, linestyle=":", linewidth=1.6), "with no edges"))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    alt = f"Certified accuracy against radius, for {edits}. {' '.join(described)}"
    which = (
        f"{item}s that keep their anchor"
        if entries[0].get("anchors")
        else f"{nodes} that are correct and certified"
    )
    caption = f"The {which} against {edits}, {wording.graph(entries[0])}."
    caption += _key([entry["method"] for entry in entries], methods)
    return Plot(f"certified-{kind}", drawing.finished(axes, legend), alt, caption)


def _methods(content: Content) -> list[str]:
    return list(dict.fromkeys(row["method"] for row in content["rows"]))


def _key(shown: list[str], methods: list[str]) -> str:
    labels = {method: drawing.label(method, methods) for method in shown}
    return "".join(f" {label.capitalize()} is {name}." for name, label in labels.items() if label != name)
