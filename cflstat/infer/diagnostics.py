"""Tables that show whether the arms are comparable within each macrostate."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.errors import CflstatError
from cflstat.infer.comparisons import Layout
from cflstat.infer.covariance import average
from cflstat.infer.effects import Trial, arm_means
from cflstat.infer.scores import Scores
from cflstat.infer.support import first_stage_f

_MOST_LEVELS = 20
# The share of assignment's variance that the covariates must leave unexplained.
_LEAST_OVERLAP = 0.15


def numeric_parts(columns: Sequence[Column]) -> list[Column]:
    """Numbers as they are, and for a factor the indicators of its most common levels."""
    parts = []
    for column in columns:
        levels = column.levels or ()
        if len(levels) <= _MOST_LEVELS:
            parts += column.indicators(drop_first=len(levels) == 2)
            continue
        counts, missing = np.bincount(column.codes + 1)[1:], column.missing
        for at in np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS]):
            values = np.where(missing, np.nan, column.values == at)
            parts.append(Column(f"{column.name}={levels[at]}", values))
    return parts


def weighted_means(column: Column, mass: np.ndarray) -> np.ndarray:
    """The mean of the values present, for each column of weights."""
    missing = column.missing
    total = ~missing @ mass if missing.any() else mass.sum(axis=0)
    return np.where(missing, 0, column.values) @ mass / np.where(total > 0, total, np.nan)


def check_overlap(sample: Sample, scores: Scores) -> None:
    for arm in range(1, scores.chances.shape[1]):
        compared = (scores.assigned == arm) | (scores.assigned == 0)
        treated = scores.assigned[compared] == arm
        weights = sample.weights[compared]
        guesses = (scores.chance(arm)[compared], np.average(treated, weights=weights))
        unexplained, total = (weights @ (treated - guess) ** 2 for guess in guesses)
        if unexplained < _LEAST_OVERLAP * total:
            factor = sample.instrument or sample.treatment
            raise CflstatError(
                f"There is almost no overlap: together the covariates reveal"
                f" {factor and factor.name!r}, so like cannot be compared with like. Remove the"
                " covariates that determine it, or keep the rows that could be in either arm."
            )


def overlap_table(sample: Sample, scores: Scores) -> pd.DataFrame:
    rows = []
    levels = sample.arms if sample.instrument is None else sample.instrument.levels or ()
    for arm, level in enumerate(levels):
        chance, own = scores.chances[:, arm], scores.assigned == arm
        weights = sample.weights[own] / chance[own]
        low, middle, high = np.quantile(chance, [0, 0.5, 1])
        rows.append(
            {
                "arm": level,
                "rows": int(own.sum()),
                "effective_rows": weights.sum() ** 2 / (weights @ weights),
                "lowest": low,
                "median": middle,
                "highest": high,
                "share_below_1%": np.mean(chance < 0.01),
                "share_below_5%": np.mean(chance < 0.05),
            }
        )
    return pd.DataFrame(rows)


def balance_table(trial: Trial, layout: Layout) -> pd.DataFrame:
    """Differences in covariate means between arms, in SDs, before and after weighting."""
    sample, scores = trial.sample, trial.scores
    mass = trial.shares * sample.weights[:, None]
    covariates, rows = numeric_parts(sample.covariates), []
    for arm in range(1, len(layout.arms)):
        sides = [sample.assigned == side for side in (arm, 0)]
        weighted = (
            [scores.balancing(arm, s) for s in (arm, 0)] if isinstance(scores, Scores) else sides
        )
        masses = np.hstack([mass * weights[:, None] for weights in (*sides, *weighted)])
        for column in covariates:
            if column.missing.all():
                continue
            means = weighted_means(column, masses).reshape(2, 2, -1)
            gaps = (means[:, 0] - means[:, 1]) / (np.nanstd(column.values) or 1)
            contrast = f"{layout.arms[arm]} - {layout.arms[0]}"
            rows += [(at + 1, contrast, column.name, *gap) for at, gap in enumerate(gaps.T)]
    names = ["macrostate", "contrast", "covariate", "difference", "weighted_difference"]
    table = pd.DataFrame(rows, columns=names)
    return table.sort_values("macrostate", kind="stable", ignore_index=True)


def diagnostics_table(
    trial: Trial, layout: Layout, balance: pd.DataFrame, attrition: np.ndarray
) -> pd.DataFrame:
    """One row for each effect. `attrition` is arms by macrostates."""
    sample, scores, table = trial.sample, trial.scores, layout.macrostates()
    arms = [arm for _, arm in scores.columns]
    counts = np.array([(sample.arm == arm) @ trial.shares for arm in range(len(layout.arms))])
    table["treated_rows"] = counts[arms].ravel()
    table["control_rows"] = counts[[0] * len(arms)].ravel()
    if isinstance(scores, Scores) and sample.instrument is None:
        table["control_mean"] = average(arm_means(trial, scores, lambda _: 0)).estimate
    else:
        mass = trial.shares * (sample.weights * (sample.arm == 0))[:, None]
        outcomes = (Column("", scores.outcomes[measure]) for measure, _ in scores.columns)
        table["control_mean"] = np.concatenate([weighted_means(y, mass) for y in outcomes])
    worst = (
        balance["weighted_difference"]
        .abs()
        .groupby([balance["contrast"], balance["macrostate"]])
        .max()
    )
    table["worst_balance"] = worst.reindex(
        pd.MultiIndex.from_frame(table[["contrast", "macrostate"]])
    ).to_numpy()
    table["treated_attrition"] = attrition[arms].ravel()
    table["control_attrition"] = attrition[[0] * len(arms)].ravel()
    if trial.first_stage is not None:
        table["first_stage"] = np.tile(trial.first_stage.estimate, len(arms))
        table["first_stage_f"] = np.tile(first_stage_f(trial.first_stage), len(arms))
    return table
