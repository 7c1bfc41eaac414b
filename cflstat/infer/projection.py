"""The best linear summary of how the effect varies with named covariates."""

from dataclasses import replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.infer.covariance import Joint, side_by_side
from cflstat.infer.effects import Trial
from cflstat.infer.regression.groups import GroupRegression, regress_in_groups
from cflstat.infer.regression.model import Controls, choose_vcov, regress
from cflstat.infer.scores import Scores


def project(trial: Trial, design: np.ndarray) -> Joint:
    """Coefficients on `design` (rows by terms, NaN where missing), for each score column."""
    rows = np.flatnonzero(~np.isnan(design).any(axis=1))
    if len(rows) < 5 * design.shape[1]:
        raise CflstatError(
            f"Only {len(rows):,} rows have all {design.shape[1] - 1} terms. Name fewer covariates."
        )
    sample, scores, design = trial.sample, trial.scores, design[rows]
    if sample.small_strata is not None:
        sample = replace(sample, clusters=sample.units, strata=None)
    sample = sample.take(rows)
    terms = design.shape[1]
    if not isinstance(scores, Scores):
        controls = Controls.of_covariates(sample).beside(design)
        vcov = choose_vcov(None, sample, controls)
        wanted = np.eye(terms * (len(sample.arms) - 1))
        fits = [regress_in_groups(sample, y[rows], design, controls, vcov) for y in scores.outcomes]
    else:
        wanted, fits = np.eye(terms), []
        controls, vcov = Controls(design[:, :0]), choose_vcov(None, sample)
        for column in scores.columns:
            if trial.estimand == "overlap":
                one = scores.partialled(*column)
                instrument, treatment, outcome = one.assignment, one.treatment, one.outcome
            else:
                moment = scores.moment(*column, trial.estimand)
                treatment, outcome = moment.denominator, moment.numerator
                instrument = np.ones(len(outcome))
            regressors, plain = design * treatment[rows, None], (instrument == treatment).all()
            instruments = None if plain else design * instrument[rows, None]
            fit = regress(sample, outcome[rows], regressors, instruments, controls, vcov)
            fits.append(GroupRegression(fit, "earlier terms determine it"))
    estimates = side_by_side([fit.linearised(wanted) for fit in fits])
    reasons = [reason for reason in trial.overall.withheld for _ in range(terms)]
    return estimates.withholding(reasons).joint()
