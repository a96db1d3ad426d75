"""The look of every plot. It avoids pyplot and sets its own colours, whatever a notebook's style is."""

import functools
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's palette without its yellow. Markers and dashes repeat the distinction for grey print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX*<>hp"
_DASHES = ("-", "-.", (0, (5, 1)))
_INK, GREY, _GRID = "#222222", "#666666", "#E6E6E6"
_FONT, _SIZE = "DejaVu Sans", 10.5
_TEXT: dict[str, Any] = {
    "color": _INK,
    "fontfamily": _FONT,
    "fontsize": _SIZE,
    "parse_math": False,
    "usetex": False,
}
_LEGEND_CHARACTERS = 52
FLOOR: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1.6}
PROOF: dict[str, Any] = {"linestyle": ":", "linewidth": 2, "marker": "_", "markersize": 9}
CEILING: dict[str, Any] = {"color": GREY, "linewidth": 0.8}
INCOMPLETE: dict[str, Any] = {
    "color": _INK,
    "linestyle": "",
    "marker": "o",
    "markersize": 12,
    "fillstyle": "none",
}


def style(method: str, methods: list[str], control: str | None = None) -> dict[str, Any]:
    """A method looks the same in every plot of a report. The `control` is drawn as the floor."""
    if method == control:
        return FLOOR
    index = [name for name in methods if name != control].index(method)
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "linestyle": _DASHES[index // len(_COLOURS) % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 5.5,
        "linewidth": 1.8,
    }


def attack_style(number: int) -> dict[str, Any]:
    """One of several attacks is a thin line in its victim's colour, and is known by its marker."""
    return {"marker": "x+1*2|34"[number % 8], "markersize": 7, "linewidth": 0.7, "alpha": 0.8}


@functools.cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(_FONT)).get_charmap())


def label(name: str, names: list[str], noun: str = "method") -> str:
    """Numbers one whose name is too long for a legend, or in a script that the font lacks."""
    fits = len(name) <= 2 * _LEGEND_CHARACTERS and _glyphs().issuperset(map(ord, name))
    return name if fits else f"{noun} {names.index(name) + 1}"


def axes(xlabel: str, ylabel: str) -> Axes:
    drawn = Figure(layout="constrained", facecolor="white").add_subplot(facecolor="white")
    drawn.set_xlabel(xlabel, **_TEXT)
    drawn.set_ylabel(ylabel, **_TEXT)
    drawn.spines[["top", "right"]].set_visible(False)
    drawn.spines[["left", "bottom"]].set_color(GREY)
    drawn.tick_params(color=GREY, labelcolor=_INK, labelsize=_SIZE, labelfontfamily=_FONT)
    drawn.grid(axis="y", color=_GRID)
    drawn.set_axisbelow(True)
    return drawn


def finished(axes: Axes, legend: Sequence[tuple[Line2D, str]], cropped: bool = False) -> Figure:
    """Puts the legend under the plot, which keeps it narrow enough for a phone, and makes room for it."""
    if not cropped:  # a cropped axis makes a small loss look like a collapse
        axes.set_ylim(0, 100)
    labels = [textwrap.fill(name, _LEGEND_CHARACTERS - 8) for _, name in legend]
    columns = max(1, min(len(labels), 4, (_LEGEND_CHARACTERS + 10) // (max(map(len, labels)) + 7)))
    columns = -(-len(labels) // -(-len(labels) // columns))
    lines = -(-sum(name.count("\n") + 1 for name in labels) // columns)
    figure = axes.get_figure()
    assert isinstance(figure, Figure)
    figure.set_size_inches(5.6, 3.3 + 0.23 * lines)
    # The labels are set afterwards, because some versions of Matplotlib drop one that starts with "_".
    drawn = figure.legend(
        [line for line, _ in legend],
        ["name"] * len(legend),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=_SIZE,
        columnspacing=1.4,
    )
    for text, name in zip(drawn.get_texts(), labels, strict=True):
        text.set(text=name, **_TEXT)
    return figure
