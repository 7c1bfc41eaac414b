"""Regressions of an outcome on treatment within, or beside, groups."""

from dataclasses import dataclass

import numpy as np

from cflstat._base.reasons import Cause, Reason
from cflstat.data.formula.design import MOST_NARROW_COLUMNS, check_dummies
from cflstat.data.sample import Sample
from cflstat.infer.covariance import InfluenceEstimate, VcovEstimate
from cflstat.infer.regression.model import Controls, Regression, regress


@dataclass(frozen=True, eq=False)
class GroupRegression:
    """Its regressors are each arm in each group, arm by arm, and then the controls.

    `collinear` is the reason to give for a regressor that the others explain.
    """

    regression: Regression
    collinear: Cause = Cause.ARMS_NOT_COMPARABLE

    def linearised(self, combinations: np.ndarray) -> InfluenceEstimate:
        matrix, reasons = self._placed(combinations)
        estimates = self.regression.fit.linearised(self.regression.vcov, matrix)
        return estimates.withholding(reasons, estimates_too=True)

    def with_vcov(self, combinations: np.ndarray) -> VcovEstimate:
        matrix, reasons = self._placed(combinations)
        joint = self.regression.fit.with_vcov(self.regression.vcov, matrix)
        return joint.withholding(reasons, estimates_too=True)

    def _placed(self, combinations: np.ndarray) -> tuple[np.ndarray, list[Reason | None]]:
        matrix, lost = self.regression.placed(combinations)
        matrix[lost] = np.eye(matrix.shape[1])[0]  # any stand-in: the result is withheld
        return matrix, [Reason(self.collinear) if one else None for one in lost]


def regress_in_groups(
    sample: Sample, outcome: np.ndarray, members: np.ndarray, controls: Controls, vcov: str
) -> GroupRegression:
    """`members` is rows by groups: where each group's own treatment effect applies."""

    def crossed(arm: np.ndarray) -> np.ndarray:
        return np.hstack([members * (arm == one)[:, None] for one in range(1, len(sample.arms))])

    instruments = None if sample.instrument is None else crossed(sample.assigned)
    return GroupRegression(
        regress(sample, outcome, crossed(sample.arm), instruments, controls, vcov)
    )


def check_group_dummies(sample: Sample, groups: int) -> None:
    """Each group has a column for each arm. A few cost no more than covariates do."""
    if groups > MOST_NARROW_COLUMNS:
        check_dummies(len(sample), groups * len(sample.arms))
