"""A fitted regression, which estimates linear combinations of its coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cflstat._base.reasons import Cause, Reason
from cflstat.infer.covariance import Estimate, InfluenceEstimate, VcovEstimate
from cflstat.infer.regression import sandwich
from cflstat.infer.regression.libraries import library_fit
from cflstat.infer.regression.within import WithinDesign

# A robust variance this small, relative to the classical one, is rounding error.
_ROUNDING = 1e-12
# So is a residual variance this small, relative to the outcome's: the fit is exact.
_EXACT_FIT = 1e-24


@dataclass(frozen=True, eq=False)
class Regression:
    """A design, fitted with the covariance of the kind `vcov`.

    Combinations are the rows of a matrix. Its columns are the regressors as they were given,
    treatments first, and may stop short of the last. A combination that uses a regressor which
    was dropped is withheld, for the cause `collinear`.
    """

    design: WithinDesign
    vcov: str
    collinear: Cause

    def linearised(self, combinations: np.ndarray) -> InfluenceEstimate:
        """The combinations with their influence functions. The vcov must be a robust one."""
        of_kept, lost = self._of_kept(combinations)
        estimates = sandwich.linearised(self.design, self.vcov, of_kept @ self.design.transform)
        return self._as_given(estimates, of_kept, lost)

    def with_vcov(self, combinations: np.ndarray) -> VcovEstimate:
        """The combinations with their covariance matrix."""
        of_kept, lost = self._of_kept(combinations)
        matrix = of_kept @ self.design.transform
        classical = sandwich.classical(self.design, matrix)
        if self._library_fit is not None:
            estimates = self._library_fit.combine(matrix)
        elif self.vcov == "classical":
            estimates = classical
        else:
            estimates = sandwich.linearised(self.design, self.vcov, matrix).with_vcov()
        # If the residuals behind an estimate are all zero, its t is a ratio of rounding errors.
        constant = np.diag(estimates.vcov) <= _ROUNDING * np.diag(classical.vcov)
        constant |= self.design.residual_variance <= _EXACT_FIT * self.design.rows.outcome.var()
        reasons = _reasons(Cause.NO_VARIATION, constant & estimates.usable)
        return self._as_given(estimates.withholding(reasons), of_kept, lost)

    @cached_property
    def _library_fit(self) -> VcovEstimate | None:
        return library_fit(self.design, self.vcov)

    def _of_kept(self, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The combinations' columns for the regressors kept, and which use a dropped one."""
        kept = self.design.kept
        padded = np.zeros((len(combinations), max(kept.max() + 1, combinations.shape[1])))
        padded[:, : combinations.shape[1]] = combinations
        lost = np.delete(padded, kept, axis=1).any(axis=1)
        of_kept = padded[:, kept]
        of_kept[lost] = np.eye(1, len(kept))  # any stand-in: the result is withheld
        return of_kept, lost

    def _as_given[E: Estimate](self, estimates: E, of_kept: np.ndarray, lost: np.ndarray) -> E:
        """With the outcome's mean back in the intercept, and the lost combinations withheld."""
        estimates = replace(estimates, estimate=estimates.estimate + of_kept @ self.design.offset)
        return estimates.withholding(_reasons(self.collinear, lost), estimates_too=True)


def _reasons(cause: Cause, applies: np.ndarray) -> list[Reason | None]:
    return [Reason(cause) if one else None for one in applies]
