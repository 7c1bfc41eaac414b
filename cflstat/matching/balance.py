"""How alike the arms' covariates are, before and after matching.

The statistics are those of Austin (2009), defined as in MatchIt's summary (Ho, Imai, King and
Stuart 2011). With weights v that sum to 1 in each arm:

    mean            m = sum v x
    variance        s^2 = sum v (x - m)^2 / (1 - sum v^2),   or p (1 - p) for an indicator
    std_difference  (m_1 - m_0) / s_ref
    variance_ratio  s_1^2 / s_0^2,   for a continuous covariate only
    ecdf_mean, max  the mean and the largest |F_1(x) - F_0(x)| over the distinct values of x

F is an arm's weighted distribution function, so ecdf_max is the Kolmogorov-Smirnov statistic.
s_ref comes from the whole unmatched sample, so that matching changes only the numerator: it is s_1
for the ATT, s_0 for the ATC, and otherwise sqrt((s_1^2 + s_0^2) / 2).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from cflstat.data.column import Column
from cflstat.matching.design import Design

# Positions along the axes of arms and of stages.
_TREATED, _CONTROL = 0, 1
_STAGES = ("before", "after")
# With 1 - sum v^2 below this, one row has all the weight and there is no variance.
_ONE_ROW = 1e-12
# A variance this small, relative to both arms' together, is rounding error.
_CONSTANT = 1e-14


@dataclass(frozen=True, eq=False)
class _Statistics:
    """One covariate's statistics. Each has a value before matching and one after."""

    mean_treated: np.ndarray
    mean_control: np.ndarray
    std_difference: np.ndarray
    variance_ratio: np.ndarray
    ecdf_mean: np.ndarray
    ecdf_max: np.ndarray


def balance_table(
    design: Design, columns: Sequence[Column], rows: np.ndarray | None = None
) -> pd.DataFrame:
    """A row for each numeric covariate or factor level, among the positions `rows` if given."""
    comparison = _Comparison(design, rows)
    names = [field.name for field in fields(_Statistics)]
    table = []
    for column in columns:
        for covariate, statistics in comparison.of(column):
            values = np.concatenate([getattr(statistics, name) for name in names])
            table.append([covariate, *values])
    headings = [f"{name}_{stage}" for name in names for stage in _STAGES]
    return pd.DataFrame(table, columns=["covariate", *headings])


class _Comparison:
    """Compares the arms on any covariate, under weights that are worked out once."""

    def __init__(self, design: Design, rows: np.ndarray | None) -> None:
        self._is_subgroup = rows is not None
        self._rows = slice(None) if rows is None else rows
        self._focal_arms = [_TREATED if arm else _CONTROL for arm in design.plan.focal_arms]
        in_arm = np.array([design.treated, ~design.treated])
        # Arms by all rows: the weights behind s_ref.
        self._reference_weights = _normalised(in_arm * design.sampling_weights)
        # Stages by arms by the compared rows.
        self._weights = np.stack(
            [
                _normalised(in_arm[:, self._rows] * weights[self._rows])
                for weights in (design.sampling_weights, design.analysis_weights)
            ]
        )

    def of(self, column: Column) -> Iterator[tuple[str, _Statistics]]:
        if column.levels is not None:
            names = [f"{column.name}={level}" for level in column.levels]
            yield from zip(names, self._indicators(column.codes, len(names)), strict=True)
        elif ((column.values == 0) | (column.values == 1)).all():
            _, ones = self._indicators(column.codes, 2)
            yield column.name, ones
        else:
            yield column.name, self._continuous(column.values)

    def _continuous(self, all_values: np.ndarray) -> _Statistics:
        values = all_values[self._rows]
        means, variances = _moments(values, self._weights)
        if self._is_subgroup:
            _, reference_variances = _moments(all_values, self._reference_weights)
        else:
            reference_variances = variances[_STAGES.index("before")]
        control_variances = np.where(variances[:, _CONTROL] > 0, variances[:, _CONTROL], np.nan)

        order = np.argsort(values)
        last_of_value = np.r_[np.diff(values[order]) > 0, True]
        ecdf_gaps = [
            np.abs((treated - control)[order].cumsum()[last_of_value])
            for treated, control in self._weights
        ]
        return _Statistics(
            mean_treated=means[:, _TREATED],
            mean_control=means[:, _CONTROL],
            std_difference=self._std_difference(means, reference_variances),
            variance_ratio=variances[:, _TREATED] / control_variances,
            ecdf_mean=np.array([gaps.mean() for gaps in ecdf_gaps]),
            ecdf_max=np.array([gaps.max() for gaps in ecdf_gaps]),
        )

    def _indicators(self, codes: np.ndarray, levels: int) -> Iterator[_Statistics]:
        """The statistics of each level's indicator."""
        reference = np.array([np.bincount(codes, arm, levels) for arm in self._reference_weights])
        compared = codes[self._rows]
        shares = np.array(
            [[np.bincount(compared, arm, levels) for arm in stage] for stage in self._weights]
        )
        for level in range(levels):
            means = shares[:, :, level]
            reference_variances = (reference[:, level] * (1 - reference[:, level])).clip(0)
            gap = np.abs(means[:, _TREATED] - means[:, _CONTROL])
            yield _Statistics(
                mean_treated=means[:, _TREATED],
                mean_control=means[:, _CONTROL],
                std_difference=self._std_difference(means, reference_variances),
                variance_ratio=np.full(len(_STAGES), np.nan),
                ecdf_mean=gap,
                ecdf_max=gap,
            )

    def _std_difference(self, means: np.ndarray, reference_variances: np.ndarray) -> np.ndarray:
        """Where the focal arm is constant, the arms' pooled SD stands in. Where both are, 1."""
        variance = reference_variances[self._focal_arms].mean()
        if not variance > _CONSTANT * reference_variances.sum():
            variance = reference_variances.mean()
        if variance == 0:
            variance = 1
        return (means[:, _TREATED] - means[:, _CONTROL]) / np.sqrt(variance)


def _normalised(weights: np.ndarray) -> np.ndarray:
    """Each arm's weights, summing to 1. They are missing for an arm that has none."""
    total = weights.sum(axis=1, keepdims=True)
    return weights / np.where(total > 0, total, np.nan)


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance under each set of weights. Their last axis runs over the rows."""
    shape, weights = weights.shape[:-1], weights.reshape(-1, len(values))
    centre = values.mean()  # subtracted first, so that a large mean costs no precision
    centred = values - centre
    means = weights @ centred
    mean_squares = (weights @ centred**2 - means**2).clip(0)
    correction = 1 - np.einsum("sr,sr->s", weights, weights)
    variances = mean_squares / np.where(correction > _ONE_ROW, correction, np.nan)
    return (centre + means).reshape(shape), variances.reshape(shape)
