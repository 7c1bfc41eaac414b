"""Strata so small, as pairs are, that no model could learn their level from other rows."""

import numpy as np

# Past this many units, a stratum's mean is learned out of fold at a cost of under 3% in width.
LARGEST_SMALL_STRATUM = 20
# Small strata become the independent units, so they must leave about this many.
_FEWEST_UNITS = 15


def small_strata(stratum: np.ndarray, units: np.ndarray) -> np.ndarray | None:
    """Each row's stratum if it holds few `units` (rows or clusters), else -1. None for none."""
    count = int(units.max(initial=0)) + 1
    if count < len(units):
        sizes = np.bincount(np.unique(stratum * count + units) // count)
    else:
        sizes = np.bincount(stratum)
    small = sizes[stratum] <= np.clip(count // _FEWEST_UNITS, 2, LARGEST_SMALL_STRATUM)
    return np.where(small, stratum, -1) if small.any() else None


def merged_units(small: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The units of each small stratum as one, unless a cluster reaches beyond its stratum."""
    home = np.empty(units.max() + 1, np.intp)
    home[units] = small
    if (home[units] != small).any():
        return units
    return np.unique(np.where(small >= 0, small, small.max() + 1 + units), return_inverse=True)[1]
