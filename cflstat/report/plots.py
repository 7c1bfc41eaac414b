"""Drawing a chart with matplotlib."""

import math
from importlib import import_module
from threading import RLock
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from cflstat.report.chart import COLOURS, GREY, Chart
from cflstat.report.text import one_line

_MARKERS = "osD^v"
_DASHES: Any = ("-", "--", ":", "-.")
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9}
_LONGEST_NAME = 48
# matplotlib's settings are global, so threads take turns at changing and restoring them.
SETTINGS_LOCK = RLock()


def draw(chart: Chart, ax: Any = None, managed: bool = True) -> Any:
    """The figure. Only a `managed` one is known to pyplot, and shows in a notebook or window."""
    panels = chart.levels("panel") or [""]
    across = min(chart.across, len(panels))
    down = math.ceil(len(panels) / across)
    with SETTINGS_LOCK, matplotlib.rc_context(_STYLE):
        if ax is None:
            make = import_module("matplotlib.pyplot").figure if managed else Figure
            figure = make(figsize=chart.inches, layout="constrained")
            grid = list(figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).flat)
        elif len(panels) > 1:
            figure, cells = ax.figure, ax.get_subplotspec().subgridspec(down, across)
            grid = list(cells.subplots(sharex=True, sharey=True, squeeze=False).flat)
            ax.remove()
        else:
            figure, grid = ax.figure, [ax]
        for panel, axes in zip(panels, grid, strict=False):
            _panel(chart, panel, axes)
        for at in range(len(panels), len(grid)):
            grid[at].remove()
            grid[at - across].tick_params(labelbottom=True)
        _label(chart, grid[0], figure if ax is None else None, several=len(panels) > 1)
    return figure


def _panel(chart: Chart, panel: str, ax: Any) -> None:
    for x in chart.x_guides:
        ax.axvline(x, color=GREY, linewidth=0.7, linestyle=":" if x else "-", zorder=0.5)
    for y in chart.y_guides:
        ax.axhline(y, color=GREY, linewidth=0.7, linestyle=":" if y else "-", zorder=0.5)
    colours, series = chart.colours, chart.levels("series")
    for shape, table in chart.layers.items():
        for name, marks in table[table["panel"] == panel].groupby("series", sort=False):
            plain = GREY if series or shape == "arrow" else COLOURS[0]
            _marks(ax, shape, marks, colours.get(name, plain), series.index(name) if name else 0)
    ax.autoscale_view()
    ax.xaxis.set_major_locator(MaxNLocator(3 if chart.across > 4 else "auto", steps=[1, 2, 5, 10]))
    if chart.x_names:
        ax.set_xticks(range(len(chart.x_names)), list(map(_short, chart.x_names)))
        if sum(map(len, chart.x_names)) > 9 * chart.inches[0] / chart.across:
            ax.tick_params("x", labelrotation=90)
    if chart.y_names:
        ax.set_yticks(range(len(chart.y_names)), list(map(_short, chart.y_names)))
        ax.set_ylim(len(chart.y_names) - 0.4, -0.6)
        ax.grid(visible="tile" not in chart.layers, axis="y")
        ax.tick_params("y", length=0, grid_color="#EEEEEE")
    ax.set_axisbelow(True)
    ax.set_title(_short(panel), fontsize=9)
    ax.spines[["top", "right"]].set_visible(False)
    if not chart.axes:
        ax.set_axis_off()


def _marks(ax: Any, shape: str, marks: pd.DataFrame, colour: str, at: int) -> None:
    rows = list(marks.itertuples())
    if shape in ("box", "tile"):
        corners = [
            [(mark.x, mark.y), (mark.xend, mark.y), (mark.xend, mark.yend), (mark.x, mark.yend)]
            for mark in rows
        ]
        shade = marks["size"].to_numpy().clip(0, 1) * 0.7 if shape == "tile" else 0.85
        ax.add_collection(PolyCollection(corners, facecolors=colour, alpha=shade, linewidths=0))
    elif shape == "segment":
        for mark in rows:
            ends = ([mark.x, mark.xend], [mark.y, mark.yend])
            ax.plot(*ends, color=colour, linewidth=1.2 * mark.size, solid_capstyle="butt")
    elif shape == "arrow":
        for mark in rows:
            style = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.2 * mark.size}
            ax.annotate(
                "",
                (mark.xend, mark.yend),
                (mark.x, mark.y),
                arrowprops=style | {"mutation_scale": 14},
            )
    elif shape == "line":
        ax.plot(marks["x"], marks["y"], color=colour, linestyle=_DASHES[at % len(_DASHES)])
    elif shape == "point":
        marker, sizes = _MARKERS[at % len(_MARKERS)], 28 * marks["size"]
        ax.scatter(marks["x"], marks["y"], sizes, colour, marker=marker, zorder=3, linewidths=0)
    else:
        frame = {"boxstyle": "round", "facecolor": "white", "edgecolor": COLOURS[0]}
        for mark in rows:
            box = frame if shape == "node" else None
            ax.text(
                mark.x,
                mark.y,
                mark.label,
                ha="center",
                va="center",
                bbox=box,
                fontsize=9 * mark.size,
            )
        ax.update_datalim(marks[["x", "y"]].to_numpy())


def _label(chart: Chart, first: Any, figure: Any, several: bool) -> None:
    if figure is not None and several:
        figure.supxlabel(chart.x_label, fontsize=9)
        figure.supylabel(chart.y_label, fontsize=9)
    else:
        first.set(xlabel=chart.x_label, ylabel=chart.y_label)
    handles = []
    for at, (name, colour) in enumerate(chart.colours.items()):
        shapes = {shape for shape, marks in chart.layers.items() if (marks["series"] == name).any()}
        dashes = _DASHES[at % len(_DASHES) if "line" in shapes else 0]
        marker = _MARKERS[at % len(_MARKERS)] if "point" in shapes else ""
        width = 1.5
        if "box" in shapes:
            width = 6
        elif shapes == {"point"}:
            width = 0
        handles.append(Line2D([], [], color=colour, marker=marker, linestyle=dashes, lw=width))
    if handles:
        names, style = list(map(_short, chart.colours)), {"ncols": 4, "frameon": False}
        if figure is None:
            first.legend(handles, names, loc="lower center", bbox_to_anchor=(0.5, 1.05), **style)
        else:
            figure.legend(handles, names, loc="outside upper center", **style)


def _short(name: str) -> str:
    """Cut in the middle, because a level's name comes last."""
    half = _LONGEST_NAME // 2
    return one_line(name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}")
