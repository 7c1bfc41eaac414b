"""Regressions in which each group has its own treatment effect."""

import numpy as np

from cflstat._base.limits import check_dummies
from cflstat._base.reasons import Cause
from cflstat.data.formula.design import MOST_NARROW_COLUMNS
from cflstat.data.sample import Sample
from cflstat.infer.regression.fit import Regression
from cflstat.infer.regression.model import Controls
from cflstat.infer.regression.within import within_design


def regress_in_groups(
    sample: Sample, outcome: np.ndarray, members: np.ndarray, controls: Controls, vcov: str
) -> Regression:
    """Y = sum_ag tau_ag [arm = a] M_g + x'b + fixed effects + error, over arms a but the control.

    M is `members`, rows by groups. The coefficients are each tau, arm by arm, and then b. With an
    instrument, its products with M are the instruments.
    """

    def by_group(arm: np.ndarray) -> np.ndarray:
        return np.hstack([members * (arm == one)[:, None] for one in range(1, len(sample.arms))])

    instruments = None if sample.instrument is None else by_group(sample.assigned)
    design = within_design(sample, outcome, by_group(sample.arm), instruments, controls, vcov)
    return Regression(design, vcov, Cause.ARMS_NOT_COMPARABLE)


def check_group_dummies(sample: Sample, groups: int) -> None:
    """Refuse groups whose columns, one for each arm, would be too large for memory."""
    if groups > MOST_NARROW_COLUMNS:  # a few cost no more than covariates do
        check_dummies(len(sample), groups * len(sample.arms))
