"""Differences within small strata, such as pairs.

A stratum's level a adds a * H to each of its rows' scores, where H is the row's Riesz weight. It
cancels in the overall effect, but not in a group that holds only part of the stratum. So the
component along H is taken out of each stratum, as in random-effects least squares.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class WithinStrata:
    """The map v -> v - share * H (H'v) / (H'H), in each stratum.

    `directions` is strata by rows, and holds H scaled to unit length in each stratum.
    """

    directions: sparse.csr_array
    share: float

    @classmethod
    def of(cls, residual: np.ndarray, riesz: np.ndarray, strata: np.ndarray) -> "WithinStrata":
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
