"""Effects as a ratio to the control mean."""

from dataclasses import replace

import numpy as np

from cflstat._base.reasons import Cause, Reason
from cflstat.infer.covariance import InfluenceEstimate, stack
from cflstat.infer.effects import EffectEstimator

# A mean within so many standard errors of zero leaves a ratio unbounded (Fieller 1954).
_CLEAR_OF_ZERO = 2


def log_ratios(estimator: EffectEstimator) -> InfluenceEstimate:
    """In each group, log(mu_1 / mu_0), where mu_0 is the control mean and mu_1 = mu_0 + effect.

    By the delta method, its influence is that of mu_1 over mu_1, less that of mu_0 over mu_0.
    """
    scores = estimator.scores.by_arm("A relative effect")
    effect = estimator.effects()
    moments = [
        scores.arm_mean(scores.outcomes[m], scores.means[m, :, 0], arm, 0, estimator.estimand)
        for m, arm in scores.columns
    ]
    count = len(effect.estimate)
    treated_then_control = np.kron([[1, 1], [0, 1]], np.eye(count))
    means = stack([effect, estimator.ratios(moments)]).combine(treated_then_control)
    clear = means.estimate > _CLEAR_OF_ZERO * np.linalg.norm(means.influence, axis=0)
    positive = clear[:count] & clear[count:]
    treated, control = np.where(positive, means.estimate.reshape(2, count), 1)
    logs = means.combine(np.hstack([np.diag(1 / treated), np.diag(-1 / control)]))
    logs = replace(logs, estimate=np.log(treated / control), df=effect.df)
    reasons = [None if one else Reason(Cause.MEAN_NOT_POSITIVE) for one in positive]
    return estimator.support.applied_to(logs.withholding(reasons, estimates_too=True))
