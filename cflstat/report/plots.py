"""Figures, in colours that colour-blind readers can tell apart."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#777777"
_MOST_COVARIATES = 60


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
