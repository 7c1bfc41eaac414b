"""Noisy measures of each row's effect, from which a learner can predict effects."""

import numpy as np

from cflstat.data.sample import Sample
from cflstat.infer.scores import Scores
from cflstat.infer.strata import QuasiDemeaning

# A row whose assignment the covariates predict this well says nothing of its effect.
_LEAST_RESIDUAL = 1e-6


def pseudo_outcomes(sample: Sample, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """The R-learner's pseudo-outcomes and weights (Nie and Wager 2021), each columns by rows.

        pseudo-outcome = (Y - theta D) / (Z first stage),   weight = w Z^2

    Y, D and Z are residuals, and theta is the overall effect. The pseudo-outcome measures a row's
    effect less theta, in SDs of the outcome. Without an instrument the first stage is 1.
    """
    outcomes, weights = [], []
    for measure, arm in scores.columns:
        residuals = scores.residuals(measure, arm)
        z = residuals.assignment
        error = residuals.outcome - residuals.effect(sample.weights) * residuals.treatment
        if sample.small_strata is not None:
            demeaned = QuasiDemeaning.of(z * error, z, sample.small_strata)(z * error)
            error = _quotient(demeaned, z, where=z != 0)
        first_stage = (sample.weights * z) @ residuals.treatment / (sample.weights @ z**2)
        scale = first_stage * (scores.outcomes[measure].std() or 1)
        informative = np.abs(z) > _LEAST_RESIDUAL
        outcomes.append(_quotient(error, z * scale, where=informative))
        weights.append(sample.weights * z**2 * informative)
    return np.array(outcomes), np.array(weights)


def _quotient(numerator: np.ndarray, denominator: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=where)
