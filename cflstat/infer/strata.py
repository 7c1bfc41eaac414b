"""Differences within small strata, such as pairs.

A stratum's level a adds a H to each of its rows' scores, where H is the row's Riesz representer.
It cancels in the overall effect, but not in a group that holds only part of the stratum. So the
component along H is taken out of each stratum, by the quasi-demeaning of random-effects least
squares (Wooldridge 2010, chapter 10). Its use on scores is our own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cflstat.data.sampling import Sampling
from cflstat.infer.covariance import TINY

# The z statistic from which partners count as sharing their group more, or less, than by chance.
# It is that of a 5% test.
_ALIKE = 2.0
# A singular value this small, relative to the largest, is an empty group or a constant weight.
_SINGULAR = 1e-10


@dataclass(frozen=True, eq=False)
class QuasiDemeaning:
    """The map M v = v - share H (H'v) / (H'H), in each stratum.

    `directions` is strata by rows, and holds H scaled to unit length in each stratum.
    """

    directions: sparse.csr_array
    share: float

    @classmethod
    def of(cls, residual: np.ndarray, riesz: np.ndarray, strata: np.ndarray) -> QuasiDemeaning:
        """share = max(0, 1 - mean square across H / mean square along H).

        `residual` holds the centred scores. Rows whose stratum is -1 are left as they are.
        """
        rows = np.flatnonzero((strata >= 0) & (riesz != 0))
        stratum = np.unique(strata[rows], return_inverse=True)[1]
        lengths = np.sqrt(np.bincount(stratum, riesz[rows] ** 2))
        entries = (riesz[rows] / lengths[stratum], (stratum, rows))
        directions = sparse.csr_array(entries, shape=(len(lengths), len(riesz)))
        along = np.sum((directions @ residual) ** 2)
        across = np.sum(residual[rows] ** 2) - along
        df_along, df_across = len(lengths), len(rows) - len(lengths)
        if along <= 0 or across <= 0 or df_across == 0:
            return cls(directions, 0.0)
        return cls(directions, max(1 - (across / df_across) / (along / df_along), 0.0))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values - self.share * (self.directions.T @ (self.directions @ values))

    def product(self, first: sparse.csr_array, second: sparse.csr_array) -> np.ndarray:
        """first' M second."""
        along = (self.directions @ first).T @ (self.directions @ second)
        return (first.T @ second - self.share * along).toarray()


@dataclass(frozen=True, eq=False)
class WithinEffects:
    """The groups' `effects`, and their `mean_differences`, which mix in their partners' effects.

    `group_terms` and `slope_terms` are each row's part in its group's estimating equation and in
    the slope's. `inverse_jacobian` turns the equations' errors into those of the effects.
    """

    effects: np.ndarray
    mean_differences: np.ndarray
    group_terms: np.ndarray
    slope_terms: np.ndarray
    inverse_jacobian: np.ndarray


def solve_within(
    numerator: np.ndarray,
    denominator: np.ndarray,
    riesz: np.ndarray,
    labels: np.ndarray,
    k: int,
    sampling: Sampling,
) -> WithinEffects:
    """Solve X' W M (numerator - denominator X theta) = 0, where X holds the groups' dummies.

    M mixes a row's effect with its partners', which may be in other groups or have other weights.
    So X also holds the log weight, whose slope keeps the second from biasing the weighted mean.
    """
    assert sampling.small_strata is not None
    weights, rows = sampling.weights, np.flatnonzero(labels >= 0)
    log_weights = _centred_log_weights(weights, np.abs(denominator), labels)
    members = sparse.csr_array((np.ones(len(rows)), (rows, labels[rows])), shape=(len(labels), k))
    x = sparse.hstack([members, sparse.csr_array(log_weights[:, None])], format="csr")

    overall = (weights @ numerator) / (weights @ denominator or 1)
    strata = np.where(labels >= 0, sampling.small_strata, -1)
    demeaned = QuasiDemeaning.of(numerator - overall * denominator, riesz, strata)
    instruments = sparse.csr_array(x.multiply(weights[:, None]))
    regressors = sparse.csr_array(x.multiply(denominator[:, None]))
    inverse = np.linalg.pinv(demeaned.product(instruments, regressors), rcond=_SINGULAR)
    sums = instruments.T @ demeaned(numerator)
    sizes = (instruments.T @ demeaned(denominator))[:k]
    solution = inverse @ sums
    terms = weights * demeaned(numerator - regressors @ solution)
    return WithinEffects(
        effects=solution[:k],
        mean_differences=sums[:k] / np.where(sizes == 0, 1, sizes),
        group_terms=terms,
        slope_terms=terms * log_weights,
        inverse_jacobian=inverse[:k],
    )


def _centred_log_weights(
    weights: np.ndarray, population: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """With a mean of zero in each group's population, so that the slope moves no group's mean."""
    logs = np.zeros(len(labels))
    if np.ptp(weights) == 0:
        return logs
    rows = np.flatnonzero(labels >= 0)
    group, mass = labels[rows], (weights * population)[rows]
    logs[rows] = np.log(weights[rows])
    means = np.bincount(group, mass * logs[rows]) / (np.bincount(group, mass) + TINY)
    logs[rows] -= means[group]
    return logs


def partners_are_alike(labels: np.ndarray, strata: np.ndarray) -> bool:
    """Whether a row's group says something of its partners'. No outcome is looked at.

    It is a binomial z test of how many pairs of rows in one stratum share their group.
    """
    rows = (labels >= 0) & (strata >= 0)
    group, stratum = labels[rows].astype(np.intp), strata[rows]

    def pairs_within(cells: np.ndarray) -> float:
        sizes = np.unique(cells, return_counts=True)[1]
        return float(sizes @ (sizes - 1.0)) / 2

    pairs = pairs_within(stratum)
    if pairs == 0:
        return False
    by_chance = float(((np.bincount(group) / len(group)) ** 2).sum())
    surplus = pairs_within(stratum * (group.max() + 1) + group) - pairs * by_chance
    return abs(surplus) > _ALIKE * np.sqrt(pairs * by_chance * (1 - by_chance))
