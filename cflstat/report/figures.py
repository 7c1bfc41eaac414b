"""The package's figures, as charts of numbers that are already computed."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cflstat.report.chart import Chart, marks

_DIFFERENCE = "Standardised difference, treated less control"
_IMPORTANCE = "Information lost when it is shuffled, in nats a row"
_MOST_ROWS = 60


def importance(table: pd.DataFrame, title: str, level: float) -> Chart:
    if "pair" in table:
        long = {"name": table["covariate"], "panel": table["pair"], "value": table["importance"]}
        return dots(pd.DataFrame(long).assign(series=""), title, _IMPORTANCE)
    table = table.head(40).rename(columns={"covariate": "term", "importance": "estimate"})
    return intervals(table, title, _IMPORTANCE, level)


def stability(table: pd.DataFrame, title: str) -> Chart:
    changes = {"rows": "resampled rows", "seed": "another seed", "k": "another k"}
    table = table.rename(columns=changes).assign(name="macrostate " + table["macrostate"].map(str))
    table = table.drop(columns="macrostate").melt("name", var_name="series")
    return dots(table, title, "Overlap with its closest match (1 is identical)", (0, 1))


def balance(table: pd.DataFrame) -> Chart:
    """Within each macrostate, before and after weighting: of several arms, the worst."""
    stages = {"difference": "as observed", "weighted_difference": "weighted"}
    long = table.rename(columns={**stages, "covariate": "name"})
    long = long.melt(["macrostate", "name"], list(stages.values()), "series")
    worst = long["value"].abs().sort_values(ascending=False, kind="stable").index
    long = long.loc[worst].drop_duplicates(["macrostate", "name", "series"]).sort_index()
    long["panel"] = _panel_prefix(long["macrostate"].max()) + long["macrostate"].map(str)
    return dots(long, "Balance within each macrostate", _DIFFERENCE, (-0.1, 0, 0.1))


def love(table: pd.DataFrame) -> Chart:
    """Before and after matching, the worst at the top."""
    stages = {f"std_difference_{stage}": stage for stage in ("before", "after")}
    table = table.sort_values("std_difference_before", key=abs, ascending=False, kind="stable")
    long = table.rename(columns={**stages, "covariate": "name"})
    long = long.melt("name", list(stages.values()), "series")
    return dots(long, "Balance before and after", _DIFFERENCE, (-0.1, 0, 0.1))


def intervals(table: pd.DataFrame, title: str, x_label: str, level: float) -> Chart:
    """Estimates in the table's order, with simultaneous intervals where it has them."""
    table = table.head(200)
    places, layers = np.arange(len(table)), []
    spans = {"conf": (f"{100 * level:g}% interval", 2.6), "simultaneous": ("simultaneous", 0.9)}
    for prefix, (name, size) in reversed(spans.items()):
        if f"{prefix}_low" in table:
            low, high = table[f"{prefix}_low"], table[f"{prefix}_high"]
            layers.append(marks(low, places, xend=high, yend=places, size=size, series=name))
    points = marks(table["estimate"], places, size=1.6, series="estimate")
    withheld = np.where(table.get("withheld", "") == "", "", " (withheld)")
    return Chart(
        title=title,
        layers={"segment": pd.concat(layers).dropna(), "point": points.dropna()},
        inches=(7, 1.3 + 0.3 * len(table)),
        x_label=x_label,
        y_names=tuple(table["term"] + withheld),
        x_guides=(0,),
    )


def profile(table: pd.DataFrame) -> Chart:
    """A panel for each macrostate, with a bar for each variable's distance from the sample's."""
    places, names = pd.factorize(table["variable"])
    k = int(table["macrostate"].max())
    panels = [f"{_panel_prefix(k)}{r.macrostate} ({r.share:.0%})" for r in table.itertuples()]
    sizes = table["difference"].fillna(0)
    return Chart(
        title="Each macrostate's means against the sample's",
        layers={"box": marks(0.0, places - 0.35, xend=sizes, yend=places + 0.35, panel=panels)},
        x_label="Each macrostate's mean less the sample's, in SDs",
        y_names=tuple(names),
        x_guides=(0,),
        **_side_by_side(k, len(names)),
    )


def distributions(
    shares: Mapping[tuple[int, str], np.ndarray], places: np.ndarray | Sequence[str], name: str
) -> Chart:
    """Shares by (macrostate, arm): of bins between the edges in `places`, or of named levels."""
    arms = list(dict.fromkeys(arm for _, arm in shares))
    parts, named = [], not isinstance(places, np.ndarray)
    for (state, arm), bin_shares in shares.items():
        group = {"series": arm, "panel": f"macrostate {state}"}
        if named:
            start = np.arange(len(bin_shares)) - 0.4 + 0.8 * arms.index(arm) / len(arms)
            parts.append(
                marks(start, 0.0, xend=start + 0.8 / len(arms), yend=100 * bin_shares, **group)
            )
        else:
            parts.append(
                marks(np.repeat(places, 2), np.r_[0, np.repeat(100 * bin_shares, 2), 0], **group)
            )
    k = len({state for state, _ in shares})
    across = 3 if k in (5, 6, 9) else min(k, 4)
    return Chart(
        title=f"The distribution of {name} in each macrostate",
        layers={"box" if named else "line": pd.concat(parts)},
        inches=(max(6, 2.5 * across), 1 + 2 * math.ceil(k / across)),
        x_label=name,
        y_label="Per cent of the " + ("macrostate's arm" if len(arms) > 1 else "macrostate"),
        x_names=tuple(places) if named else (),
        across=across,
    )


def splits(nodes: pd.DataFrame, flows: pd.DataFrame) -> Chart:
    heights = nodes.set_index(["k", "macrostate"])["mean_outcome"]
    start, end = (
        heights.reindex(pd.MultiIndex.from_frame(flows[keys]))
        for keys in (["from_k", "from_macrostate"], ["k", "macrostate"])
    )
    column = {k: at for at, k in enumerate(nodes["k"].unique())}
    x = flows["k"].map(column)
    return Chart(
        title="How the macrostates split as k grows",
        layers={
            "segment": marks(x - 1, start, xend=x, yend=end, size=14 * flows["share"]),
            "node": marks(
                nodes["k"].map(column), nodes["mean_outcome"], label=nodes["macrostate"].map(str)
            ),
        },
        inches=(max(6, 0.8 * len(column)), max(4, 0.5 * len(column))),
        x_label="Number of macrostates (a line's width is its share of rows)",
        y_label="Mean outcome",
        x_names=tuple(map(str, column)),
    )


def calibration(table: pd.DataFrame) -> Chart:
    x, top = table["predicted"], table[["predicted", "conf_high"]].max().max()
    bottom, arm = table[["predicted", "conf_low"]].min().min(), table["arm"]
    return Chart(
        title="Calibration on held-out rows",
        layers={
            "line": marks([bottom, top], [bottom, top], series="perfect"),
            "segment": marks(
                x, table["conf_low"], xend=x, yend=table["conf_high"], series=arm
            ).dropna(),
            "point": marks(x, table["observed"], series=arm),
        },
        inches=(5.5, 5),
        x_label="Predicted probability of an outcome bin",
        y_label="Observed share, with 95% interval",
    )


def dots(table: pd.DataFrame, title: str, x_label: str, guides: tuple[float, ...] = (0,)) -> Chart:
    """Each `value` by `name` down the side, in a `series` and perhaps a `panel`."""
    if table["name"].nunique() > _MOST_ROWS:
        sizes = table["value"].abs().groupby(table["name"]).max()
        x_label += f" (the {_MOST_ROWS} largest of {len(sizes):,})"
        table = table[table["name"].isin(sizes.nlargest(_MOST_ROWS).index)]
    places, names = pd.factorize(table["name"])
    order, series = pd.factorize(table["series"])
    apart = 0.4 * ((order + 0.5) / len(series) - 0.5)
    panels = table.get("panel", pd.Series([""]))
    points = marks(table["value"], places + apart, series=table["series"], panel=panels)
    return Chart(
        title=title,
        layers={"point": points.dropna()},
        x_label=x_label,
        y_names=tuple(names),
        x_guides=guides,
        **_side_by_side(panels.nunique(), len(names)),
    )


def mirrored(shares: Mapping[str, np.ndarray], edges: np.ndarray, x_label: str) -> Chart:
    """Four histograms: two arms, above and below the axis, before and after matching."""
    outlines, filled = [], []
    for at, (name, bin_shares) in enumerate(shares.items()):
        heights = 100 * bin_shares * (1 if at < 2 else -1)
        if at % 2:
            filled.append(marks(edges[:-1], 0.0, xend=edges[1:], yend=heights, series=name))
        else:
            outline = np.r_[0, np.repeat(heights, 2), 0]
            outlines.append(marks(np.repeat(edges, 2), outline, series=name))
    return Chart(
        title="Overlap of the scores",
        layers={"box": pd.concat(filled), "line": pd.concat(outlines)},
        inches=(8, 4.2),
        x_label=x_label,
        y_label="Per cent of the arm (controls downwards)",
        y_guides=(0,),
    )


def probabilities(table: pd.DataFrame, title: str) -> Chart:
    """A shaded table of each `outcome_macrostate`'s probability in each macrostate and arm."""
    given = "macrostate " + table["macrostate"].map(str)
    if "arm" in table:
        given += ", arm " + table["arm"]
    y, names = pd.factorize(given)
    x, known = table["outcome_macrostate"] - 1, table.fillna(0)
    texts = []
    for row in known.itertuples():
        interval = "" if row.withheld else f"\n{row.conf_low:.2f} to {row.conf_high:.2f}"
        texts.append(f"{row.estimate:.2f}{interval}")
    return Chart(
        title=title,
        layers={
            "tile": marks(x - 0.48, y - 0.48, xend=x + 0.48, yend=y + 0.48, size=known["estimate"]),
            "text": marks(x, y, label=texts, size=0.9),
        },
        inches=(max(6, 2.5 + 1.1 * (x.max() + 1)), 1 + 0.55 * len(names)),
        x_label="Outcome macrostate: its probability, with the interval",
        x_names=tuple(map(str, range(1, x.max() + 2))),
        y_names=tuple(names),
    )


def _side_by_side(panels: int, rows: int) -> dict:
    across = min(panels, 12 if rows > 15 else 6)
    height = 0.9 + math.ceil(panels / across) * (0.5 + (0.26 if rows < 20 else 0.19) * rows)
    return {"across": across, "inches": (max(7, 2 + min(1.7 * across, 0.9 * across + 3)), height)}


def _panel_prefix(panels: int) -> str:
    """Narrow panels have room only for a number."""
    return "macrostate " if panels <= 6 else ""
