"""How far an unmeasured confounder could move an effect."""

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg, call
from cflstat.infer.covariance import TINY, VcovEstimate
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.groups import group_sums
from cflstat.infer.intervals import critical_value


def sensitivity_table(
    estimator: EffectEstimator,
    effects: VcovEstimate,
    outcome_share: float,
    treatment_share: float,
    level: float,
) -> pd.DataFrame:
    """The omitted-variable bound of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022).

        |bias| <= S sqrt(R2_outcome R2_treatment / (1 - R2_treatment)),   S^2 = E[r^2] E[H^2]

    r is the outcome's residual, H the Riesz representer, and each R2 is partial. Under overlap
    weights S is the ratio of the outcome's to the treatment's residual SD.
    """
    if estimator.first_stage is not None:
        raise CflstatError(
            f"{call('sensitivity')} concerns a confounded treatment, which {arg('instrument')}"
            " already allows for. To probe the instrument itself, refit with it as the treatment."
        )
    scale = _scale(estimator, effects)
    bias = scale * np.sqrt(outcome_share * treatment_share / (1 - treatment_share))
    margin = critical_value(effects.df, level) * effects.std_error
    size = np.abs(effects.estimate)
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


def _scale(estimator: EffectEstimator, effects: VcovEstimate) -> np.ndarray:
    """S for each effect."""
    labels, scales = estimator.groups.labels, []

    def sums(values: np.ndarray) -> np.ndarray:
        return group_sums(labels, estimator.k, estimator.sample.weights * values)

    by_column = np.nan_to_num(effects.estimate).reshape(-1, estimator.k)
    columns = zip(estimator.scores.columns, estimator.moments(), by_column, strict=True)
    for column, moment, group_effects in columns:
        assert moment.riesz is not None
        residuals = estimator.scores.residuals(*column)
        error = residuals.outcome - residuals.treatment * group_effects[labels]
        root = np.sqrt(sums(error**2) * sums(moment.riesz**2))
        scales.append(root / (sums(moment.denominator) + TINY))
    return np.maximum(np.concatenate(scales), np.sqrt(TINY))


def _robustness_value(f: np.ndarray) -> np.ndarray:
    """The partial R2, equal for outcome and treatment, whose bias is f S.

    It is (sqrt(f^4 + 4 f^2) - f^2) / 2 (Cinelli and Hazlett 2020), written to avoid cancellation.
    """
    return 2 * f / (np.hypot(f, 2) + f)
