"""Each row's chance of each arm, as the design gives it."""

import numpy as np

from cflstat.data.sample import Sample

# z statistics beyond which weights are taken to depend on the arm: overall, and in one stratum.
_CLEAR_OVERALL = 3.0
_CLEAR_IN_A_STRATUM = 4.0


def weights_follow_arms(sample: Sample) -> bool:
    """Whether an arm's weights are clearly larger, as when only some controls are surveyed.

    Each z is normalised by its own terms, so no single heavy weight can make it large.
    """
    weights, stratum, units = sample.weights, sample.stratum, sample.units
    if np.ptp(weights) == 0:
        return False
    counts = sample.arm_counts(weighted=False)
    sizes = np.maximum(counts.sum(axis=1), 1)
    centred = weights - (np.bincount(stratum, weights, len(sizes)) / sizes)[stratum]
    cells, cell = np.unique(stratum * (units.max() + 1) + units, return_inverse=True)
    for arm, shares in enumerate(counts.T / sizes):
        terms = centred * ((sample.assigned == arm) - shares[stratum])
        by_unit, by_cell = np.bincount(units, terms), np.bincount(cell, terms)
        sums, squares = (np.bincount(cells // (units.max() + 1), t) for t in (by_cell, by_cell**2))
        if abs(by_unit.sum()) > _CLEAR_OVERALL * np.linalg.norm(by_unit):
            return True
        if (np.abs(sums) > _CLEAR_IN_A_STRATUM * np.sqrt(squares)).any():
            return True
    return False


def design_chances(sample: Sample, weighted: bool, counts: np.ndarray | None = None) -> np.ndarray:
    """Rows by arms: the given propensity, or else the arms' shares of `counts` within strata.

    In a small stratum the shares of weight are mostly chance, so `weighted` tilts its shares of
    rows by each arm's mean weight instead.
    """
    if sample.propensity is not None:
        return np.column_stack([1 - sample.propensity, sample.propensity])
    chances = _shares(sample.arm_counts(weighted) if counts is None else counts)[sample.stratum]
    if weighted and sample.small_strata is not None:
        small = sample.small_strata >= 0
        plain = _shares(sample.arm_counts(weighted=False))[sample.stratum[small]]
        arm = sample.assigned[small]
        standing_for = sample.weights[small] / plain[np.arange(len(arm)), arm]
        tilt = np.bincount(arm, standing_for, plain.shape[1])
        chances[small] = _shares(plain * tilt / tilt.mean())
    return chances


def _shares(totals: np.ndarray) -> np.ndarray:
    return (totals + 1e-9) / (totals + 1e-9).sum(axis=1, keepdims=True)
