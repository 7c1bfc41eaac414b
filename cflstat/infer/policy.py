"""What a decision maker asks of the effects: their value, and their fragility."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from cflstat.errors import CflstatError
from cflstat.infer.covariance import Joint, Linearised, average, critical_value, side_by_side
from cflstat.infer.effects import Trial, poor_overlap
from cflstat.infer.ratios import Moment, group_ratios


def policy_value(trial: Trial, chosen: Collection[int], cost: float) -> Joint:
    """For each column, the mean net gain of treating `chosen`: over nobody, then over everyone."""
    scores, sample = trial.arm_scores("A policy's value"), trial.sample
    moments = [scores.moment(*column, "ATE", sample.weights) for column in scores.columns]
    overall = next(trial.pooled().orders()).withheld
    overlap = [poor_overlap(sample, scores, arm, "ATE").split(";")[0] for _, arm in scores.columns]

    def gain(moment: Moment, change: np.ndarray) -> Moment:
        noise = moment.noise and replace(moment.noise, residual=moment.noise.residual * change)
        return Moment(change * (moment.numerator - cost), moment.denominator, noise)

    def one_order(labels: np.ndarray) -> Linearised:
        treated, labelled = np.isin(labels, list(chosen)).astype(float), np.minimum(labels, 0)
        gains = [gain(one, change) for one in moments for change in (treated, treated - 1)]
        values = side_by_side([group_ratios(one, labelled, 1, sample) for one in gains])
        values = values.withholding(np.repeat(overlap, 2).tolist(), estimates_too=True)
        return values.withholding(np.repeat(overall, 2).tolist())

    return average(map(one_order, trial.labels))


def sensitivity(
    trial: Trial, effects: Joint, outcome_share: float, treatment_share: float, level: float
) -> pd.DataFrame:
    """How far a confounder could move each effect, by the omitted-variable formula.

    Bias is at most sqrt(R2_outcome * R2_treatment / (1 - R2_treatment)) times the ratio of the
    outcome's to the treatment's residual SD, where each R2 is partial.
    """
    if trial.sample.instrument is not None:
        raise CflstatError(
            "sensitivity() concerns a confounded treatment, which instrument= already allows for."
            " To probe the instrument itself, refit with it as the treatment."
        )
    scales = []
    by_column = np.nan_to_num(effects.estimate).reshape(-1, trial.k)
    for column, estimates in zip(trial.scores.columns, by_column, strict=True):
        one, mass = trial.scores.partialled(*column), trial.shares() * trial.sample.weights[:, None]
        left = (one.outcome[:, None] - np.outer(one.treatment, estimates)) ** 2
        scales.append(np.sqrt((mass * left).sum(axis=0) / (one.treatment**2 @ mass + 1e-300)))
    scale = np.maximum(np.concatenate(scales), 1e-150)
    bias = scale * np.sqrt(outcome_share * treatment_share / (1 - treatment_share))
    margin, size = critical_value(effects.df, level) * effects.std_error, np.abs(effects.estimate)
    return pd.DataFrame(
        {
            "estimate": effects.estimate,
            "largest_bias": bias,
            "conf_low": effects.estimate - bias - margin,
            "conf_high": effects.estimate + bias + margin,
            "share_to_zero": _robustness_value(size / scale),
            "share_to_insignificance": _robustness_value(np.maximum(size - margin, 0) / scale),
            "withheld": list(effects.withheld),
        }
    )


def _robustness_value(ratio: np.ndarray) -> np.ndarray:
    """The partial R2, equal for outcome and treatment, whose bias is `ratio` scales."""
    return 2 * ratio / (np.hypot(ratio, 2) + ratio)
