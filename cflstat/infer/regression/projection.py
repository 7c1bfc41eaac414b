"""The regression behind a best linear projection of scores."""

import numpy as np

from cflstat._base.reasons import Cause
from cflstat.data.sample import Sample
from cflstat.infer.covariance import InfluenceEstimate
from cflstat.infer.regression.fit import Regression
from cflstat.infer.regression.model import Controls, choose_vcov
from cflstat.infer.regression.within import within_design


def project_ratio(
    sample: Sample,
    terms: np.ndarray,
    outcome: np.ndarray,
    treatment: np.ndarray,
    instrument: np.ndarray,
) -> InfluenceEstimate:
    """Solve sum w z x (y - d x'b) = 0 for b, where x is a row of `terms`.

    That is least squares of y on d x if z is d, and otherwise has the instruments z x. With doubly
    robust scores as y and d = z = 1, b is the best linear predictor of the effect (Semenova and
    Chernozhukov 2021).
    """
    regressors = terms * treatment[:, None]
    instruments = None if (instrument == treatment).all() else terms * instrument[:, None]
    no_controls = Controls(terms[:, :0])
    vcov = choose_vcov(None, sample)
    design = within_design(sample, outcome, regressors, instruments, no_controls, vcov)
    return Regression(design, vcov, Cause.COLLINEAR_TERM).linearised(np.eye(terms.shape[1]))
