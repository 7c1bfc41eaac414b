"""Figures, in colours that colour-blind readers can tell apart."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#777777"
_MOST_COVARIATES = 60


def estimates(table: pd.DataFrame, ax: Any = None) -> Any:
    """Points with intervals, in the table's order."""
    ax = ax or plt.subplots(figsize=(7, 1.4 + 0.35 * len(table)), layout="constrained")[1]
    places = np.arange(len(table))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(places, table["conf_low"], table["conf_high"], color=BLUE, label="95% interval")
    ax.plot(table["estimate"], places, "o", color=BLUE, label="estimate")
    names = table["term"] + np.where(table["withheld"] == "", "", " (withheld)")
    ax.set_yticks(places, names, parse_math=False)
    ax.set(xlabel="Effect", ylim=(len(table) - 0.4, -0.6))
    return _finished(ax, columns=2)


def profile(table: pd.DataFrame, ax: Any = None) -> Any:
    """Macrostates' means about the sample's. Each is marked by its number, not by colour alone."""
    names, k = list(dict.fromkeys(table["variable"])), table["macrostate"].max()
    ax = ax or plt.subplots(figsize=(7, 1.6 + 0.4 * len(names)), layout="constrained")[1]
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(
        range(len(names)), table["difference"].min(), table["difference"].max(), "#EEEEEE", zorder=0
    )
    for at, (state, own) in enumerate(table.groupby("macrostate")):
        colour = plt.get_cmap("viridis")(0.8 * at / max(k - 1, 1))
        places = np.arange(len(names)) + 0.5 * ((at + 0.5) / k - 0.5)
        ax.plot(
            own["difference"],
            places,
            linestyle="",
            marker=f"${state}$",
            markersize=9,
            color=colour,
            label=f"macrostate {state}",
        )
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(xlabel="Mean less the sample's, in SDs", ylim=(len(names) - 0.4, -0.6))
    return _finished(ax, columns=4)


def love(balance: pd.DataFrame, ax: Any = None) -> Any:
    """Standardised differences before and after, the worst at the top."""
    columns = ["std_difference_before", "std_difference_after"]
    worst = balance[columns].abs().max(axis=1).sort_values(kind="stable").index
    shown = balance.loc[worst[-_MOST_COVARIATES:]]
    ax = ax or plt.subplots(figsize=(7, 1.6 + 0.24 * len(shown)), layout="constrained")[1]
    places, (before, after) = np.arange(len(shown)), shown[columns].to_numpy().T
    ax.axvspan(-0.1, 0.1, color="#EEEEEE", label="within 0.1")
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(places, before, after, color="#BBBBBB", linewidth=0.8)
    ax.plot(before, places, "o", color=ORANGE, markerfacecolor="white", label="before")
    ax.plot(after, places, "o", color=BLUE, label="after")
    ax.set_yticks(places, shown["covariate"], parse_math=False)
    subset = f" ({len(shown)} worst of {len(balance)})" * (len(shown) < len(balance))
    ax.set(
        xlabel=f"Standardised difference, treated less control{subset}",
        ylim=(-0.7, len(shown) - 0.3),
    )
    return _finished(ax, columns=3)


def overlap(
    score: np.ndarray,
    arms: dict[str, np.ndarray],
    before: np.ndarray,
    after: np.ndarray,
    scale: str,
    ax: Any = None,
) -> Any:
    """Each arm's scores, mirrored: outlines before matching, filled after."""
    ax = ax or plt.subplots(figsize=(7, 4.2), layout="constrained")[1]
    edges = np.histogram_bin_edges(score, 30)
    for (name, rows), sign, colour in zip(arms.items(), (1, -1), (BLUE, ORANGE), strict=True):
        for stage, weights in (("before", before), ("after", after)):
            shares = (
                np.histogram(score[rows], edges, weights=weights[rows])[0] / weights[rows].sum()
            )
            style = {"fill": True, "alpha": 0.45} if stage == "after" else {"linewidth": 1.3}
            ax.stairs(sign * shares, edges, color=colour, label=f"{name}, {stage}", **style)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.yaxis.set_major_formatter(lambda share, _: f"{abs(share):.0%}")
    ax.set(xlabel=f"Propensity score ({scale} scale)", ylabel="Share of the arm")
    return _finished(ax, columns=2)


def _finished(ax: Any, columns: int) -> Any:
    ax.spines[["top", "right"]].set_visible(False)
    legend = ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax.figure
