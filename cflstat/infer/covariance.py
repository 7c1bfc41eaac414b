"""Vectors of estimates, with their influence functions or their covariance matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cflstat._base.reasons import Reason, Reasons, first_reason

# Added to a divisor so that 0 / 0 is 0. It is far too small to change any other quotient.
TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Estimate:
    """Point estimates, their degrees of freedom, and for each any reason to give no interval."""

    estimate: np.ndarray
    df: np.ndarray
    withheld: Reasons

    @property
    def usable(self) -> np.ndarray:
        """Which estimates get an interval."""
        return np.array([reason is None for reason in self.withheld], dtype=bool)

    def withholding(self, reasons: Sequence[Reason | None], estimates_too: bool = False) -> Self:
        """Without the intervals that have a reason here, which replaces any earlier one."""
        pairs = zip(reasons, self.withheld, strict=True)
        withheld = tuple(first_reason(new, old) for new, old in pairs)
        if not estimates_too:
            return replace(self, withheld=withheld)
        hidden = [reason is not None for reason in reasons]
        return replace(self, estimate=np.where(hidden, np.nan, self.estimate), withheld=withheld)

    def _combined(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, Reasons]:
        """A combination is withheld if any of its parts is, and has the fewest df among them."""
        used = matrix != 0
        undefined = (used & np.isnan(self.estimate)).any(axis=1)
        estimate = np.where(undefined, np.nan, matrix @ np.nan_to_num(self.estimate))
        df = np.where(used, self.df, np.inf).min(axis=1)
        reasons = np.array(self.withheld, dtype=object)
        return estimate, df, tuple(first_reason(*reasons[parts]) for parts in used)


@dataclass(frozen=True, eq=False)
class InfluenceEstimate(Estimate):
    """Asymptotically linear estimates: the error is the sum of `influence` over independent units.

        vcov = influence' influence + bias bias'

    `influence` is units by estimates. `variance_weights`, of the same shape, is the part of each
    variance that a unit's weights alone would give it. `bias` comes from `margins`.
    """

    influence: np.ndarray
    variance_weights: np.ndarray | None = None
    bias: np.ndarray | None = None

    def with_vcov(self) -> VcovEstimate:
        vcov = self.influence.T @ self.influence
        if self.bias is not None:
            vcov += np.outer(self.bias, self.bias)
        correlation = None
        if self.variance_weights is not None:
            correlation = _correlations(self.variance_weights.T @ self.variance_weights)
        return VcovEstimate(self.estimate, self.df, self.withheld, vcov, correlation)

    def combine(self, matrix: np.ndarray) -> InfluenceEstimate:
        """The linear combinations in the rows of `matrix`."""
        bias = None if self.bias is None else matrix @ self.bias
        return InfluenceEstimate(*self._combined(matrix), self.influence @ matrix.T, bias=bias)


@dataclass(frozen=True, eq=False)
class VcovEstimate(Estimate):
    """Estimates with their covariance matrix.

    `variance_correlation` is the correlation of the estimated variances: 0 where two rest on
    different units, and 1 where they rest on the same. It is None where that is unknown.
    """

    vcov: np.ndarray
    variance_correlation: np.ndarray | None = None

    @property
    def std_error(self) -> np.ndarray:
        return np.where(self.usable, np.sqrt(np.abs(np.diag(self.vcov))), np.nan)

    def combine(self, matrix: np.ndarray) -> VcovEstimate:
        """Linear combinations, with the degrees of freedom of Satterthwaite (1946) and Welch.

            1 / df = sum_jk s_j s_k r_jk / sqrt(df_j df_k)

        s_j is part j's share of the combination's variance, and r is `variance_correlation`.
        Without r, a combination gets the fewest degrees of freedom among its parts.
        """
        estimate, fewest_df, withheld = self._combined(matrix)
        vcov = matrix @ self.vcov @ matrix.T
        if self.variance_correlation is None:
            return VcovEstimate(estimate, fewest_df, withheld, vcov)
        shares = matrix**2 * (np.diag(self.vcov) + TINY)
        shares /= shares.sum(axis=1, keepdims=True)
        variance_errors = shares @ self._variance_errors @ shares.T
        df = np.fmax(1 / np.maximum(np.diag(variance_errors), TINY), fewest_df)
        return VcovEstimate(estimate, df, withheld, vcov, _correlations(variance_errors))

    def with_vcov(self) -> Self:
        return self

    def take(self, which: Sequence[int] | np.ndarray) -> VcovEstimate:
        return self.combine(np.eye(len(self.estimate))[which])

    def hotelling_df(self, matrix: np.ndarray) -> float:
        """The degrees of freedom for a joint test of q combinations (Tipton and Pustejovsky 2015).

            df = q (q + 1) / sum_jk (h_jk^2 + h_jj h_kk) r_jk / sqrt(df_j df_k)

        A Wishart with these has the total variance of the combinations' estimated vcov. h projects
        onto the rows of `matrix`, in units of the standard errors.
        """
        if self.variance_correlation is None:
            return float(self.combine(matrix).df.min())
        standardised = matrix * np.sqrt(np.diag(self.vcov))
        hat = np.linalg.pinv(standardised) @ standardised
        rank = np.linalg.matrix_rank(standardised)
        products = hat**2 + np.outer(np.diag(hat), np.diag(hat))
        return float(rank * (rank + 1) / (self._variance_errors * products).sum())

    @property
    def shown_vcov(self) -> np.ndarray:
        """With NaN for the estimates whose intervals are withheld."""
        return np.where(np.outer(self.usable, self.usable), self.vcov, np.nan)

    @property
    def _variance_errors(self) -> np.ndarray:
        """Half the covariance of the estimated variances, each relative to its size."""
        return self.variance_correlation / np.sqrt(np.outer(self.df, self.df))


def stack(parts: Sequence[InfluenceEstimate]) -> InfluenceEstimate:
    """Estimates from the same units, as one vector."""
    weights = [part.variance_weights for part in parts if part.variance_weights is not None]
    biases = [np.zeros(len(part.df)) if part.bias is None else part.bias for part in parts]
    return InfluenceEstimate(
        estimate=np.concatenate([part.estimate for part in parts]),
        df=np.concatenate([part.df for part in parts]),
        withheld=tuple(reason for part in parts for reason in part.withheld),
        influence=np.hstack([part.influence for part in parts]),
        variance_weights=np.hstack(weights) if len(weights) == len(parts) else None,
        bias=np.concatenate(biases),
    )


def average(splits: Iterable[InfluenceEstimate]) -> VcovEstimate:
    """The mean over sample splits. However they correlate, its vcov is at most their mean vcov."""
    parts = [split.with_vcov() for split in splits]
    reasons = zip(*(part.withheld for part in parts), strict=True)
    return VcovEstimate(
        estimate=np.mean([part.estimate for part in parts], axis=0),
        df=np.mean([part.df for part in parts], axis=0),
        withheld=tuple(first_reason(*of_one) for of_one in reasons),
        vcov=np.mean([part.vcov for part in parts], axis=0),
    )


def _correlations(products: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.diag(products)) + np.sqrt(TINY)
    return products / np.outer(lengths, lengths)
