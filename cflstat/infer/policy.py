"""What a decision maker asks of the effects: their value, and their fragility."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg, call
from cflstat.infer.composition import group_shares
from cflstat.infer.covariance import Joint, critical_value, side_by_side
from cflstat.infer.effects import Trial


def policy_value(trial: Trial, chosen: Collection[int], cost: float) -> Joint:
    """For each column, the mean net gain of treating `chosen`: over nobody, then over everyone.

    The first is the sum over those groups of share * (ATE - cost), and the second is minus the
    same sum over the others.
    """
    trial.arm_scores("A policy's value")
    trial = replace(trial, estimand="ATE")
    effects, shares = trial.effects(), group_shares(trial.sample, trial.groups)
    treated = np.isin(np.arange(trial.k), list(chosen)).astype(float)
    changes, net = np.array([treated, treated - 1]), (effects.estimate - cost).reshape(-1, trial.k)
    by_effect = np.kron(np.eye(len(net)), changes * shares.estimate)
    by_share = np.vstack([changes * own for own in np.nan_to_num(net)])
    values = side_by_side([effects, shares]).combine(np.hstack([by_effect, by_share]))
    gains = replace(effects, estimate=net.ravel()).combine(by_effect)
    return replace(values, estimate=gains.estimate, df=gains.df, withheld=gains.withheld).joint()


def sensitivity(
    trial: Trial, effects: Joint, outcome_share: float, treatment_share: float, level: float
) -> pd.DataFrame:
    """How far a confounder could move each effect, by the omitted-variable formula.

    Bias is at most sqrt(R2_outcome * R2_treatment / (1 - R2_treatment)) times the root mean
    squares of the outcome's residual and of the Riesz weights, where each R2 is partial. Under
    overlap weights that is the ratio of the outcome's to the treatment's residual SD.
    """
    if trial.sample.instrument is not None:
        raise CflstatError(
            f"{call('sensitivity')} concerns a confounded treatment, which {arg('instrument')}"
            " already allows for. To probe the instrument itself, refit with it as the treatment."
        )
    scales, groups, weights = [], trial.groups, trial.sample.weights
    by_column = np.nan_to_num(effects.estimate).reshape(-1, trial.k)
    for column, moment, own in zip(trial.scores.columns, trial.moments(), by_column, strict=True):
        assert moment.riesz is not None
        one = trial.scores.partialled(*column)
        residual = one.outcome - one.treatment * own[groups.labels]
        squares = groups.totals(weights * residual**2) * groups.totals(weights * moment.riesz**2)
        scales.append(np.sqrt(squares) / (groups.totals(weights * moment.denominator) + 1e-300))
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
