"""The experiments' figures, in the report's style."""

from collections.abc import Mapping

import numpy as np

from launch.reproduction.design import Row
from launch.reproduction.records import LONGEST_RADIUS
from robustgraph.report import drawing
from robustgraph.report.curves import control
from robustgraph.report.plots import Plot


def done_by_dataset(rows: list[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if row["status"] == "done":
            groups.setdefault(row["dataset"], []).append(row)
    return groups


def accuracy_against_rate(rows: list[Row]) -> list[Plot]:
    """Draws one figure a data set and attack. The axis is cropped, since the methods lie close together."""
    usual = [row for row in rows if not row["form"]]
    methods, plots = list(dict.fromkeys(row["method"] for row in rows)), []
    for dataset, own in done_by_dataset([row for row in usual if row["measure"] == "accuracy"]).items():
        for attack in dict.fromkeys(row["attack"] for row in own if row["rate"] and not row["targeted"]):
            axes, legend = drawing.axes(f"{dataset}: edges flipped by {attack} (%)", "Test accuracy (%)"), []
            for method in dict.fromkeys(row["method"] for row in own):
                curve = [row for row in own if row["method"] == method and row["attack"] in (attack, "none")]
                x, y, spread = (
                    100 * np.array([row[key] for row in curve])
                    for key in ("rate", "accuracy_mean", "accuracy_std")
                )
                style = drawing.style(method, methods, control(rows))
                axes.fill_between(x, y - spread, y + spread, color=style["color"], alpha=0.1, linewidth=0)
                legend.append((axes.plot(x, y, **style)[0], drawing.label(method, methods)))
            caption = f"Test accuracy on {dataset} under {attack}, with bands of ± one standard deviation."
            plots.append(
                Plot(f"{dataset}-{attack}", drawing.finished(axes, legend, cropped=True), caption, caption)
            )
    return plots


def certified_against_radius(rows: list[Row]) -> list[Plot]:
    """Draws each model's curve with its no-edge control, but not the variants that only change the rule."""
    plots = []
    for dataset, own in done_by_dataset([row for row in rows if row["measure"] == "certified"]).items():
        own = [row for row in own if row["usual_certificate"]] or own
        for kind, edits in (("insertions", "edits of any kind"), ("deletions", "deletions")):
            axes, legend = drawing.axes(f"{dataset}: radius ({edits})", "Certified accuracy (%)"), []
            for row in own:
                style = drawing.style(row["method"], [other["method"] for other in own])
                legend.append(
                    (axes.plot(100 * np.array(row[kind][: LONGEST_RADIUS + 1]), **style)[0], row["method"])
                )
                axes.axhline(
                    100 * row["no_edge_accuracy"], color=style["color"], linestyle=":", linewidth=1.6
                )
            legend.append((axes.plot([], color=drawing.GREY, linestyle=":")[0], "with no edges"))
            axes.locator_params("x", integer=True)
            caption = f"Certified accuracy on {dataset} against {edits}."
            plots.append(Plot(f"{dataset}-{kind}", drawing.finished(axes, legend), caption, caption))
    return plots


def time_against_hyperparameters(rows: list[Row], counts: Mapping[str, int]) -> list[Plot]:
    methods, plots = list(dict.fromkeys(row["method"] for row in rows)), []
    for dataset, own in done_by_dataset([row for row in rows if row["method"] in counts]).items():
        axes, legend = (
            drawing.axes(f"{dataset}: training time (ms an epoch)", "Hyperparameters beyond a GCN's"),
            [],
        )
        for row in own:
            style = drawing.style(row["method"], methods) | {"linestyle": "", "markersize": 9}
            legend.append((axes.plot(row["ms_an_epoch"], counts[row["method"]], **style)[0], row["method"]))
        axes.set(xscale="log", yticks=range(max(counts.values()) + 1))
        caption = f"The time of an epoch on {dataset} against the number of extra hyperparameters."
        plots.append(Plot(f"{dataset}-speed", drawing.finished(axes, legend, cropped=True), caption, caption))
    return plots
