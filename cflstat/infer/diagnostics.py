"""Tables that show whether the arms are comparable within each macrostate."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cflstat.infer.effects import EffectEstimator
from cflstat.infer.first_stage import first_stage_f
from cflstat.infer.groups import dummies
from cflstat.infer.layout import Layout
from cflstat.infer.means import Weights, means_of, numeric_parts, standard_deviation, weighted_sums


def balance_table(estimator: EffectEstimator) -> pd.DataFrame:
    """(treated mean - control mean) / whole-sample SD, before and after weighting."""
    sample, scores = estimator.sample, estimator.scores
    covariates = [one for one in numeric_parts(sample.covariates) if not one.missing.all()]
    scales, rows = np.array([standard_deviation(column) or 1 for column in covariates]), []
    for arm in range(1, len(sample.arms)):
        observed = [sample.assigned == side for side in (arm, 0)]
        weighted = [scores.balancing_weights(arm, side, estimator.estimand) for side in (arm, 0)]
        sums = weighted_sums(covariates, _in_each_group(estimator, [*observed, *weighted]))
        means = means_of(sums).reshape(len(covariates), 2, 2, -1)  # by stage, side and group
        differences = (means[:, :, 0] - means[:, :, 1]) / scales[:, None, None]
        contrast = f"{sample.arms[arm]} - {sample.arms[0]}"
        for column, by_stage in zip(covariates, differences, strict=True):
            for group, (before, after) in enumerate(by_stage.T):
                rows.append((group + 1, contrast, column.name, before, after))
    names = ["macrostate", "contrast", "covariate", "difference", "weighted_difference"]
    table = pd.DataFrame(rows, columns=names)
    return table.sort_values("macrostate", kind="stable", ignore_index=True)


def _in_each_group(estimator: EffectEstimator, factors: Sequence[np.ndarray]) -> Weights:
    """Rows' sampling weights in each group, times each of `factors` in turn."""

    def weights(rows: slice) -> np.ndarray:
        members = dummies(estimator.groups.labels[rows], estimator.k).T
        by_group = members * estimator.sample.weights[rows]
        return np.vstack([by_group * factor[rows] for factor in factors]).T

    return weights


def arm_sizes(arm: np.ndarray, arms: int, labels: np.ndarray, k: int) -> np.ndarray:
    """Arms by groups: the number of rows."""
    return np.bincount(arm * k + labels, minlength=arms * k).reshape(arms, k)


def size_columns(layout: Layout, sizes: np.ndarray, control_means: np.ndarray) -> dict:
    """The first columns of `diagnostics_table`, from `arm_sizes`."""
    treated, control = _by_effect(layout, sizes)
    return {"treated_rows": treated, "control_rows": control, "control_mean": control_means}


def diagnostics_table(
    estimator: EffectEstimator,
    control_means: np.ndarray,
    balance: pd.DataFrame,
    attrition: np.ndarray,
) -> pd.DataFrame:
    """One row for each effect. `attrition` is arms by macrostates."""
    layout, sample = estimator.layout, estimator.sample
    sizes = arm_sizes(sample.arm, len(layout.arms), estimator.groups.labels, estimator.k)
    table = layout.macrostates().assign(**size_columns(layout, sizes, control_means))
    imbalance = balance["weighted_difference"].abs()
    worst = imbalance.groupby([balance["contrast"], balance["macrostate"]]).max()
    cells = pd.MultiIndex.from_frame(table[["contrast", "macrostate"]])
    table["worst_balance"] = worst.reindex(cells).to_numpy()
    table["treated_attrition"], table["control_attrition"] = _by_effect(layout, attrition)
    if estimator.first_stage is not None:
        table["first_stage"] = np.tile(estimator.first_stage.estimate, layout.blocks)
        table["first_stage_f"] = np.tile(first_stage_f(estimator.first_stage), layout.blocks)
    return table


def _by_effect(layout: Layout, by_arm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From arms by groups, each effect's value in its treated arm and in the control arm."""
    return np.tile(by_arm[1:].ravel(), len(layout.outcomes)), np.tile(by_arm[0], layout.blocks)
