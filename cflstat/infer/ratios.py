"""From scores to estimates: in each group, the ratio of two weighted sums."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cflstat._base.reasons import Cause, Reason
from cflstat.data.sampling import Sampling
from cflstat.infer import margins
from cflstat.infer.covariance import TINY, InfluenceEstimate
from cflstat.infer.groups import group_sums
from cflstat.infer.strata import partners_are_alike, solve_within

# A sum this small, relative to its terms, is rounding error.
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Moment:
    """Each row's terms in the linear moment condition E[w (numerator - theta denominator)] = 0.

    A doubly robust numerator is `predicted`, which the models alone give, plus the Riesz
    representer `riesz` times the outcome's residual. `contrast` says that the representer compares
    two arms, so that a stratum's level cancels among its rows.
    """

    numerator: np.ndarray
    denominator: np.ndarray
    riesz: np.ndarray | None = None
    predicted: np.ndarray | None = None
    contrast: bool = False


@dataclass(frozen=True, eq=False)
class Jackknife:
    """Ratios, with each unit's (ratio - ratio without it), and any bias from `margins`."""

    estimate: np.ndarray
    changes: np.ndarray
    bias: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class RatioSums:
    """A moment's weighted sums, units by groups. Those of two sets of rows add up.

    `variance_weights` sums (w riesz)^2. `magnitude` sums |w numerator| over each whole group.
    """

    numerator: np.ndarray
    denominator: np.ndarray
    variance_weights: np.ndarray
    magnitude: np.ndarray

    @classmethod
    def of(cls, moment: Moment, labels: np.ndarray, k: int, sampling: Sampling) -> RatioSums:
        by_unit, weights = _UnitSums(labels, k, sampling), sampling.weights
        numerator = weights * moment.numerator
        riesz = moment.denominator if moment.riesz is None else moment.riesz
        return cls(
            numerator=by_unit(numerator),
            denominator=by_unit(weights * moment.denominator),
            variance_weights=by_unit((weights * riesz) ** 2),
            magnitude=group_sums(labels, k, np.abs(numerator)),
        )

    def __add__(self, other: RatioSums) -> RatioSums:
        return RatioSums(*(a + b for a, b in zip(self._arrays, other._arrays, strict=True)))

    def pooled(self) -> RatioSums:
        """All groups as one."""
        return RatioSums(*(sums.sum(axis=-1, keepdims=True) for sums in self._arrays))

    def jackknife(self) -> Jackknife:
        """theta = N / D, and theta - theta_(-u) = (N_u - theta D_u) / (D - D_u) for each unit u."""
        estimate = self.numerator.sum(axis=0) / self.total
        residuals = self.numerator - estimate * self.denominator
        return Jackknife(estimate, residuals / self.share_without / self.total)

    def estimates(self, jackknife: Jackknife | None = None) -> InfluenceEstimate:
        """The ratios, with the delete-one-unit jackknife variance (Tukey 1958).

            var = (G - 1) / G sum_u (theta - theta_(-u))^2,

        over the G units that have rows in the group. For a mean of independent rows that is the
        usual s^2 / n. `jackknife` replaces the plain one.
        """
        if jackknife is None:
            jackknife = self.jackknife()
        present = (self.variance_weights > 0) | (self.denominator != 0)
        units = np.maximum(np.count_nonzero(present, axis=0), 1)
        influence = jackknife.changes * np.sqrt((units - 1) / units)
        df = margins.degrees_of_freedom(self.variance_weights)
        too_few_units = np.isinf(self.share_without).any(axis=0) | (df < 1)
        scale = self.magnitude / np.abs(self.total)
        constant = np.linalg.norm(influence, axis=0) <= _ROUNDING * scale
        return InfluenceEstimate(
            estimate=np.where(self._empty, np.nan, jackknife.estimate),
            df=np.maximum(df, 1),
            withheld=tuple(map(_reason, self._empty, too_few_units, constant, strict=True)),
            influence=influence,
            variance_weights=self.variance_weights,
            bias=jackknife.bias,
        )

    @cached_property
    def total(self) -> np.ndarray:
        """D, or 1 in an empty group."""
        return np.where(self._empty, 1, self.denominator.sum(axis=0))

    @cached_property
    def share_without(self) -> np.ndarray:
        """(D - D_u) / D. It is infinite for a unit that has all of D, whose change is undefined."""
        share = 1 - self.denominator / self.total
        share[np.abs(share) <= _ROUNDING] = np.inf
        return share

    @cached_property
    def _empty(self) -> np.ndarray:
        total = self.denominator.sum(axis=0)
        return np.abs(total) <= _ROUNDING * np.abs(self.denominator).sum(axis=0)

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.numerator, self.denominator, self.variance_weights, self.magnitude


def group_ratios(
    moment: Moment, labels: np.ndarray, k: int, sampling: Sampling
) -> InfluenceEstimate:
    """sum(w numerator) / sum(w denominator) in each group. Rows labelled -1 take no part."""
    sums = RatioSums.of(moment, labels, k, sampling)
    if moment.contrast and sampling.small_strata is not None:
        return sums.estimates(_within_small_strata(sums, moment, labels, k, sampling))
    return sums.estimates()


def _within_small_strata(
    sums: RatioSums, moment: Moment, labels: np.ndarray, k: int, sampling: Sampling
) -> Jackknife:
    """The plain ratio, moved towards the estimator of `strata` as far as that lowers the MSE.

        theta = plain + lambda (within - plain),   lambda = v / (v + b^2)

    v is the variance of the difference, and b the bias of the within estimator. That estimator is
    unbiased if partners' effects are unrelated, and not if partners share their effect.
    """
    assert moment.riesz is not None
    assert sampling.small_strata is not None
    plain, by_unit = sums.jackknife(), _UnitSums(labels, k, sampling)
    within = solve_within(moment.numerator, moment.denominator, moment.riesz, labels, k, sampling)
    group_errors = by_unit(within.group_terms) / sums.share_without
    slope_errors = by_unit(within.slope_terms).sum(axis=1)
    changes = np.column_stack([group_errors, slope_errors]) @ within.inverse_jacobian.T

    bias = np.zeros(k)
    if partners_are_alike(labels, sampling.small_strata):
        gap = within.effects - within.mean_differences
        bias = margins.remaining_bias(gap, changes - group_errors / sums.total)
    variance = ((plain.changes - changes) ** 2).sum(axis=0)
    weight = 1 - bias**2 / (bias**2 + variance + TINY)
    return Jackknife(
        estimate=plain.estimate + weight * (within.effects - plain.estimate),
        changes=plain.changes + weight * (changes - plain.changes),
        bias=weight * bias,
    )


class _UnitSums:
    """Sums any values of the rows into a table of units by groups."""

    def __init__(self, labels: np.ndarray, k: int, sampling: Sampling) -> None:
        self._shape = (sampling.bundle_count, k + 1)  # the first column takes the label -1
        self._cell = sampling.bundles * (k + 1) + labels.astype(np.intp) + 1

    def __call__(self, values: np.ndarray) -> np.ndarray:
        cells = self._shape[0] * self._shape[1]
        return np.bincount(self._cell, values, cells).reshape(self._shape)[:, 1:]


def _reason(empty: bool, too_few_units: bool, constant: bool) -> Reason | None:
    if empty:
        return Reason(Cause.NO_ROWS)
    if too_few_units:
        return Reason(Cause.ONE_OR_TWO_UNITS)
    if constant:
        return Reason(Cause.NO_VARIATION)
    return None
