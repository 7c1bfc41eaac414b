"""The value of treating some groups and not others."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cflstat.infer.composition import group_shares
from cflstat.infer.covariance import VcovEstimate, stack
from cflstat.infer.effects import EffectEstimator


def policy_value(estimator: EffectEstimator, chosen: Collection[int], cost: float) -> VcovEstimate:
    """For each column, the mean net gain of treating `chosen`: over nobody, then over everyone.

        over nobody = sum_{g chosen} p_g (tau_g - cost)
        over everyone = -sum_{g not chosen} p_g (tau_g - cost)

    p_g is the group's share and tau_g its doubly robust ATE, as in Athey and Wager (2021). The
    delta method counts the error in both.
    """
    estimator.scores.by_arm("A policy's value")
    effects = estimator.for_estimand("ATE").effects()
    shares = group_shares(estimator.sample, estimator.groups)
    treated = np.isin(np.arange(estimator.k), list(chosen)).astype(float)
    changes = np.array([treated, treated - 1])
    net = (effects.estimate - cost).reshape(-1, estimator.k)

    slopes_in_effects = np.kron(np.eye(len(net)), changes * shares.estimate)
    slopes_in_shares = np.vstack([changes * column for column in np.nan_to_num(net)])
    linearised = stack([effects, shares]).combine(np.hstack([slopes_in_effects, slopes_in_shares]))
    gains = replace(effects, estimate=net.ravel()).combine(slopes_in_effects)
    values = replace(linearised, estimate=gains.estimate, df=gains.df, withheld=gains.withheld)
    return values.with_vcov()
