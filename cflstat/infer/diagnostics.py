"""Tables that show whether the arms are comparable within each macrostate."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import chunks, in_threads
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.infer.comparisons import Layout
from cflstat.infer.effects import Trial
from cflstat.infer.regression.groups import dummies
from cflstat.infer.scores import Scores
from cflstat.infer.support import first_stage_f

_MOST_LEVELS = 20
_CHUNK = 16_384
# The share of assignment's variance that the covariates must leave unexplained.
_LEAST_OVERLAP = 0.15


def numeric_parts(
    columns: Sequence[Column], shown: Sequence[Sequence[int]] | None = None
) -> list[Column]:
    """Numbers as they are, and for a factor the indicators of its most common or `shown` levels."""
    pairs = zip(columns, shown or map(common_levels, columns), strict=True)
    return [part for column, positions in pairs for part in column.indicators_at(positions)]


def common_levels(column: Column) -> Sequence[int]:
    if (levels := len(column.levels or ())) <= _MOST_LEVELS and not column.rare:
        return range(levels == 2, levels)
    return column.commonest(_MOST_LEVELS)


def weighted_sums(columns: Sequence[Column], mass: Callable[[slice], np.ndarray]) -> np.ndarray:
    """The weight present, and the weighted values: each columns by the columns of `mass(rows)`."""

    def sums(rows: slice) -> np.ndarray:
        values, weights = np.array([column.values[rows] for column in columns]), mass(rows)
        missing = np.isnan(values)
        values[missing] = 0
        return np.array([~missing @ weights, values @ weights])

    return np.sum(list(in_threads(sums, chunks(len(columns[0]), _CHUNK))), axis=0)


def weighted_means(columns: Sequence[Column], mass: Callable[[slice], np.ndarray]) -> np.ndarray:
    return means_of(weighted_sums(columns, mass))


def means_of(sums: np.ndarray) -> np.ndarray:
    present, totals = sums
    return totals / np.where(present > 0, present, np.nan)


def spread(column: Column) -> float:
    """The SD of the values present."""
    missing = column.missing
    present = column.values[~missing] if missing.any() else column.values
    return float(present.std()) if len(present) else 0.0


def check_overlap(sample: Sample, scores: Scores) -> None:
    for arm in range(1, scores.chances.shape[1]):
        compared = scores.compared(arm)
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
    covariates = [one for one in numeric_parts(sample.covariates) if not one.missing.all()]
    scales, rows = np.array([spread(column) or 1 for column in covariates]), []
    for arm in range(1, len(layout.arms)):
        sides = [sample.assigned == side for side in (arm, 0)]
        weighted = sides
        if isinstance(scores, Scores):
            weighted = [scores.balancing(arm, side, trial.estimand) for side in (arm, 0)]
        means = weighted_means(covariates, _mass(trial, [*sides, *weighted]))
        means = means.reshape(len(covariates), 2, 2, -1)
        contrast = f"{layout.arms[arm]} - {layout.arms[0]}"
        all_gaps = (means[:, :, 0] - means[:, :, 1]) / scales[:, None, None]
        for column, gaps in zip(covariates, all_gaps, strict=True):
            rows += [(at + 1, contrast, column.name, *gap) for at, gap in enumerate(gaps.T)]
    names = ["macrostate", "contrast", "covariate", "difference", "weighted_difference"]
    table = pd.DataFrame(rows, columns=names)
    return table.sort_values("macrostate", kind="stable", ignore_index=True)


def _mass(trial: Trial, factors: Sequence[np.ndarray]) -> Callable[[slice], np.ndarray]:
    """Rows' weights in each group, times each of `factors` in turn."""

    def mass(rows: slice) -> np.ndarray:
        shares = dummies(trial.groups.labels[rows], trial.k).T * trial.sample.weights[rows]
        return np.vstack([shares * factor[rows] for factor in factors]).T

    return mass


def diagnostics_table(
    trial: Trial, layout: Layout, balance: pd.DataFrame, attrition: np.ndarray
) -> pd.DataFrame:
    """One row for each effect. `attrition` is arms by macrostates."""
    sample, scores, table = trial.sample, trial.scores, layout.macrostates()
    arms = [arm for _, arm in scores.columns]
    counts = np.bincount(
        sample.arm * trial.k + trial.groups.labels, None, len(layout.arms) * trial.k
    )
    counts = counts.reshape(-1, trial.k)
    table["treated_rows"] = counts[arms].ravel()
    table["control_rows"] = counts[[0] * len(arms)].ravel()
    table["control_mean"] = trial.control_means().ravel()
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
