"""The overall effect with macrostates in place of the covariates."""

from dataclasses import replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.infer.covariance import VcovEstimate, stack
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.groups import dummies
from cflstat.infer.regression.groups import regress_in_groups
from cflstat.infer.regression.model import Controls, choose_vcov


def macrostate_adjusted(estimator: EffectEstimator, vcov: str | None) -> VcovEstimate:
    """The coefficient tau in Y = tau D + a_macrostate + error, with out-of-fold macrostates.

    Known propensities enter as stabilised inverse-probability weights, P(arm) / e_arm(x) (Robins,
    Hernán and Brumback 2000), and strata as fixed effects.
    """
    sample, assignment = estimator.sample, estimator.scores.assignment
    if assignment is not None and assignment.known:
        arm = assignment.assigned
        propensity = assignment.propensity[np.arange(len(sample)), arm]
        shares = np.bincount(arm, sample.weights) / sample.weights.sum()
        sample = replace(sample, weights=sample.weights * shares[arm] / propensity)
    if sample.strata is not None:
        sample = replace(sample, absorb=(*sample.absorb, sample.strata), strata=None)
    kind, everyone = choose_vcov(vcov, sample), np.ones((len(sample), 1))
    controls = Controls(np.hstack([everyone, dummies(estimator.groups.scored, estimator.k)]))
    outcomes, effects = estimator.scores.outcomes, np.eye(len(sample.arms) - 1)
    fits = [regress_in_groups(sample, y, everyone, controls, kind) for y in outcomes]
    if kind != "classical":
        # A regression weighs rows as overlap weights do, so poor overlap is no reason against it.
        support = estimator.for_estimand("overlap").pooled.support
        return support.applied_to(stack([fit.linearised(effects) for fit in fits])).with_vcov()
    if len(fits) > 1:
        raise CflstatError(
            f"Classical errors describe one outcome. Use {arg('vcov', 'HC3')} for several."
        )
    return fits[0].with_vcov(effects)
