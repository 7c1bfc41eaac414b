"""Each row's probability of each arm, as the design gives it."""

import numpy as np

from cflstat.data.sample import Sample

# z statistics beyond which weights are taken to depend on the arm. Chance passes the first in 3
# trials of 1,000. The second is higher because there may be hundreds of strata.
_CLEAR_OVERALL = 3.0
_CLEAR_IN_A_STRATUM = 4.0
# Added to every count, so that a stratum without rows has equal shares and not 0 / 0.
_EMPTY_CELL = 1e-9


def weights_follow_arms(sample: Sample) -> bool:
    """Whether an arm's weights are clearly larger, as when only some controls are surveyed.

        z = sum_u t_u / sqrt(sum_u t_u^2),   t = (w - mean w) (1[arm] - the arm's share),

    with means and shares by stratum, and t summed within units. Each z is normalised by its own
    terms, so no single heavy weight can make it large.
    """
    weights, stratum, units = sample.weights, sample.stratum, sample.units
    if np.ptp(weights) == 0:
        return False
    counts = sample.arm_counts(weighted=False)
    sizes = np.maximum(counts.sum(axis=1), 1)
    centred = weights - (np.bincount(stratum, weights, len(sizes)) / sizes)[stratum]
    cells, cell = np.unique(stratum * (units.max() + 1) + units, return_inverse=True)
    stratum_of_cell = cells // (units.max() + 1)
    for arm, shares in enumerate(counts.T / sizes):
        terms = centred * ((sample.assigned == arm) - shares[stratum])
        by_unit = np.bincount(units, terms)
        if abs(by_unit.sum()) > _CLEAR_OVERALL * np.linalg.norm(by_unit):
            return True
        by_cell = np.bincount(cell, terms)
        sums = np.bincount(stratum_of_cell, by_cell)
        squares = np.bincount(stratum_of_cell, by_cell**2)
        if (np.abs(sums) > _CLEAR_IN_A_STRATUM * np.sqrt(squares)).any():
            return True
    return False


def design_propensity(sample: Sample, counts: np.ndarray) -> np.ndarray:
    """Rows by arms: the given propensity, or else the arms' shares of `counts` within strata."""
    if sample.propensity is not None:
        return np.column_stack([1 - sample.propensity, sample.propensity])
    return _shares(counts)[sample.stratum]


def weighted_propensity(sample: Sample) -> np.ndarray:
    """`design_propensity`, where the arms' shares are of weight.

    In a small stratum the shares of weight are mostly chance. There, each arm's share of the rows
    is multiplied by its mean weight over all small strata instead.
    """
    propensity = design_propensity(sample, sample.arm_counts(weighted=True))
    if sample.propensity is not None or sample.small_strata is None:
        return propensity
    small = sample.small_strata >= 0
    of_rows = _shares(sample.arm_counts(weighted=False))[sample.stratum[small]]
    arm = sample.assigned[small]
    represented = sample.weights[small] / of_rows[np.arange(len(arm)), arm]
    arm_weights = np.bincount(arm, represented, of_rows.shape[1])
    propensity[small] = _shares(of_rows * arm_weights / arm_weights.mean())
    return propensity


def _shares(totals: np.ndarray) -> np.ndarray:
    padded = totals + _EMPTY_CELL
    return padded / padded.sum(axis=1, keepdims=True)
