"""The best linear summary of how the effect varies with named covariates."""

from dataclasses import replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.effects import EffectEstimator

# With fewer, leverage is so high that robust standard errors mean little.
_FEWEST_ROWS_A_TERM = 5


def best_linear_projection(estimator: EffectEstimator, terms: np.ndarray) -> VcovEstimate:
    """The b that minimises E[(tau(X) - x'b)^2] in the estimand's population, for each column.

    It regresses the doubly robust scores on x (Semenova and Chernozhukov 2021). `terms` holds x as
    rows by terms, with NaN in the rows to leave out.
    """
    rows, count = np.flatnonzero(~np.isnan(terms).any(axis=1)), terms.shape[1]
    if len(rows) < _FEWEST_ROWS_A_TERM * count:
        raise CflstatError(
            f"Only {len(rows):,} rows have all {count - 1} terms. Name fewer covariates."
        )
    sample = estimator.sample
    if sample.small_strata is not None:
        sample = replace(sample, clusters=sample.units, strata=None)
    slopes = estimator.scores.projection(sample.take(rows), rows, terms[rows], estimator.estimand)
    reasons = [reason for reason in estimator.overall.withheld for _ in range(count)]
    return slopes.withholding(reasons).with_vcov()
