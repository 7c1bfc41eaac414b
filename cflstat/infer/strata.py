"""Differences within small strata, such as pairs.

A stratum's level a adds a * H to each of its rows' scores, where H is the row's Riesz weight. It
cancels in the overall effect, but not in a group that holds only part of the stratum. So the
component along H is taken out of each stratum, as in random-effects least squares.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cflstat.data.sample import Sample

# The z statistic from which partners count as sharing their group more, or less, than by chance.
_ALIKE = 2.0


@dataclass(frozen=True, eq=False)
class WithinStrata:
    """The map v -> v - share * H (H'v) / (H'H), in each stratum.

    `directions` is strata by rows, and holds H scaled to unit length in each stratum.
    """

    directions: sparse.csr_array
    share: float

    @classmethod
    def of(cls, residual: np.ndarray, riesz: np.ndarray, strata: np.ndarray) -> WithinStrata:
        """`share` is 1 - (mean square across H) / (mean square along H), or 0 if that is less.

        `residual` holds the centred scores. Rows whose stratum is -1 are left as they are.
        """
        rows = np.flatnonzero((strata >= 0) & (riesz != 0))
        codes = np.unique(strata[rows], return_inverse=True)[1]
        lengths = np.sqrt(np.bincount(codes, riesz[rows] ** 2))
        entries = (riesz[rows] / lengths[codes], (codes, rows))
        directions = sparse.csr_array(entries, shape=(len(lengths), len(riesz)))
        along = np.sum((directions @ residual) ** 2)
        across = np.sum(residual[rows] ** 2) - along
        if along <= 0 or across <= 0 or len(rows) == len(lengths):
            return cls(directions, 0.0)
        ratio = (across / (len(rows) - len(lengths))) / (along / len(lengths))
        return cls(directions, max(1 - ratio, 0.0))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values - self.share * (self.directions.T @ (self.directions @ values))

    def product(self, left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
        """left' M right, where M is this map."""
        along = (self.directions @ left).T @ (self.directions @ right)
        return (left.T @ right - self.share * along).toarray()


@dataclass(frozen=True, eq=False)
class WithinEffects:
    """`blended` are the groups' mean differences, which mix their rows' effects with partners'.

    `terms` and `slope_terms` are each row's part in its group's equation and in the slope's.
    `inverse` turns the equations' errors into those of the `effects`.
    """

    effects: np.ndarray
    blended: np.ndarray
    terms: np.ndarray
    slope_terms: np.ndarray
    inverse: np.ndarray


def solve_within(
    numerator: np.ndarray,
    denominator: np.ndarray,
    riesz: np.ndarray | None,
    labels: np.ndarray,
    k: int,
    sample: Sample,
) -> WithinEffects:
    """Solve sum over each group of w * M(numerator - effect * denominator) = 0, for all at once.

    M takes out the strata's levels. It mixes a row's effect with its partners', which may be in
    other groups or have other weights; a slope in the log weight keeps the second from biasing
    the weighted mean.
    """
    assert riesz is not None
    assert sample.small_strata is not None
    weights, rows = sample.weights, np.flatnonzero(labels >= 0)
    mass, own = (weights * np.abs(denominator))[rows], labels[rows]
    logs = np.zeros(len(labels))
    if np.ptp(weights) > 0:
        logs[rows] = np.log(weights[rows])
        logs[rows] -= (np.bincount(own, mass * logs[rows]) / (np.bincount(own, mass) + 1e-300))[own]
    members = sparse.csr_array((np.ones(len(rows)), (rows, own)), shape=(len(labels), k))
    design = sparse.hstack([members, sparse.csr_array(logs[:, None])], format="csr")

    overall = (weights @ numerator) / (weights @ denominator or 1)
    strata = np.where(labels >= 0, sample.small_strata, -1)
    within = WithinStrata.of(numerator - overall * denominator, riesz, strata)
    left, right = (
        sparse.csr_array(design.multiply(values[:, None])) for values in (weights, denominator)
    )
    inverse = np.linalg.pinv(within.product(left, right), rcond=1e-10)
    sums, sizes = left.T @ within(numerator), (left.T @ within(denominator))[:k]
    solution = inverse @ sums
    terms = weights * within(numerator - right @ solution)
    blended = sums[:k] / np.where(sizes == 0, 1, sizes)
    return WithinEffects(solution[:k], blended, terms, terms * logs, inverse[:k])


def partners_are_alike(labels: np.ndarray, strata: np.ndarray) -> bool:
    """Whether a row's group says something of its partners'. No outcome is looked at."""
    rows = (labels >= 0) & (strata >= 0)
    own, stratum = labels[rows].astype(np.intp), strata[rows]

    def couples(cells: np.ndarray) -> float:
        sizes = np.unique(cells, return_counts=True)[1]
        return float(sizes @ (sizes - 1.0)) / 2

    if not (total := couples(stratum)):
        return False
    chance = float(((np.bincount(own) / len(own)) ** 2).sum())
    surplus = couples(stratum * (own.max() + 1) + own) - total * chance
    return abs(surplus) > _ALIKE * np.sqrt(total * chance * (1 - chance))
