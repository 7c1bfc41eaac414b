"""The value of treating some groups and not others."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cflstat._base.reasons import Cause, Reason
from cflstat.infer.composition import group_shares
from cflstat.infer.covariance import VcovEstimate, stack
from cflstat.infer.effects import EffectEstimator


def policy_value(estimator: EffectEstimator, chosen: Collection[int], cost: float) -> VcovEstimate:
    """For each column, the mean net gain of treating `chosen`: over nobody, then over everyone.

        over nobody = sum_{g chosen} p_g (tau_g - cost)
        over everyone = -sum_{g not chosen} p_g (tau_g - cost)

    p_g is the group's share of the estimand's population and tau_g its doubly robust effect, as in
    Athey and Wager (2021). The delta method counts the error in both. Only the ATE has one
    population for several treated arms.
    """
    scores = estimator.scores.by_arm("A policy's value").ignoring_strata()
    effects = estimator.effects()
    population = scores.population(1, estimator.estimand)
    shares = group_shares(estimator.sample, estimator.groups, population)
    treated = np.isin(np.arange(estimator.k), list(chosen)).astype(float)
    changes = np.array([treated, treated - 1])
    net = (effects.estimate - cost).reshape(-1, estimator.k)

    slopes_in_effects = np.kron(np.eye(len(net)), changes * shares.estimate)
    slopes_in_shares = np.vstack([changes * column for column in np.nan_to_num(net)])
    linearised = stack([effects, shares]).combine(np.hstack([slopes_in_effects, slopes_in_shares]))
    gains = replace(effects, estimate=net.ravel()).combine(slopes_in_effects)
    values = replace(linearised, estimate=gains.estimate, df=gains.df, withheld=gains.withheld)
    nobody = ~slopes_in_effects.any(axis=1)  # as when the groups concerned hold no focal row
    reasons = [Reason(Cause.NO_ROWS) if empty else None for empty in nobody]
    return values.withholding(reasons).with_vcov()
