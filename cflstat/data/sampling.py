"""How rows were sampled: all that a variance needs to know of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Sums over this many pools of units estimate a variance to within half a per cent.
MOST_BUNDLES = 100_000


@dataclass(frozen=True, eq=False)
class Sampling:
    """Each row's sampling weight and its independent unit, counted from 0.

    `small_strata` gives a row's stratum if that is as small as a pair, and else -1. `unit_count`
    is needed only where these rows are part of a larger table, and may lack some of its units.
    """

    weights: np.ndarray
    units: np.ndarray
    small_strata: np.ndarray | None = None
    unit_count: int | None = None

    @cached_property
    def bundles(self) -> np.ndarray:
        """Units, pooled where there are very many. Their sums show the same sampling error."""
        return self.units % MOST_BUNDLES

    @cached_property
    def bundle_count(self) -> int:
        if self.unit_count is None:
            return int(self.bundles.max()) + 1
        return min(self.unit_count, MOST_BUNDLES)


def effective_size(weights: np.ndarray) -> float:
    """Kish's (1965) effective sample size, (sum w)^2 / sum w^2. It is 0 without any weight."""
    if not weights.any():
        return 0.0
    return float(weights.sum() ** 2 / (weights**2).sum())
