"""Scores to estimates: within each group, the ratio of two weighted sums."""

from dataclasses import dataclass

import numpy as np

from cflstat.data.sample import Sample
from cflstat.infer import margins
from cflstat.infer.covariance import Linearised
from cflstat.infer.strata import partners_are_alike, solve_within

# A sum this small, relative to its terms, is rounding error.
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Moment:
    """Each row's terms in the estimate sum(w * numerator) / sum(w * denominator).

    A doubly robust numerator is `predicted` plus `riesz` times the outcome's residual. `contrast`
    says that the Riesz weights compare two arms, so that a stratum's level cancels among them.
    """

    numerator: np.ndarray
    denominator: np.ndarray
    riesz: np.ndarray | None = None
    predicted: np.ndarray | None = None
    contrast: bool = False


def group_ratios(moment: Moment, labels: np.ndarray, k: int, sample: Sample) -> Linearised:
    """The ratio in each group, with its jackknife over units. Rows labelled -1 take no part.

    Of G units, unit u has the influence (ratio - ratio without u) * sqrt((G - 1) / G). For a mean
    of independent rows that gives the usual s^2 / n.
    """
    weights, slot = sample.weights, labels.astype(np.intp) + 1
    cell = sample.bundles * (k + 1) + slot
    cells = (int(cell.max()) // (k + 1) + 1) * (k + 1)

    def by_unit(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values, cells).reshape(-1, k + 1)[:, 1:]

    top, bottom = weights * moment.numerator, weights * moment.denominator
    sizes = by_unit(bottom)
    total = sizes.sum(axis=0)
    empty = np.abs(total) <= _ROUNDING * np.abs(sizes).sum(axis=0)
    total = np.where(empty, 1, total)
    estimate = np.bincount(slot, top, k + 1)[1:] / total
    residual = top - np.r_[0, estimate][slot] * bottom
    remaining = 1 - sizes / total  # of the denominator, without each unit
    alone = np.abs(remaining) <= _ROUNDING
    remaining[alone] = np.inf
    influence, bias = by_unit(residual) / remaining / total, None
    if moment.contrast and sample.small_strata is not None:
        found = solve_within(moment.numerator, moment.denominator, moment.riesz, labels, k, sample)
        errors = by_unit(found.terms) / remaining
        slope_errors = by_unit(found.slope_terms).sum(axis=1)
        within = np.column_stack([errors, slope_errors]) @ found.inverse.T
        # Solving moves each effect away from the mean of its rows' and their partners' effects.
        # That is right if partners are unrelated, and wrong if they share their effect.
        feared = np.zeros(k)
        if partners_are_alike(labels, sample.small_strata):
            feared = margins.remaining_bias(found.effects - found.blended, within - errors / total)
        # So lean towards the plain mean, which is unbiased, as far as that lowers the MSE.
        trust = 1 - feared**2 / (feared**2 + ((influence - within) ** 2).sum(axis=0) + 1e-300)
        estimate = estimate + trust * (found.effects - estimate)
        influence, bias = influence + trust * (within - influence), trust * feared

    mass = by_unit((weights * (moment.denominator if moment.riesz is None else moment.riesz)) ** 2)
    units = np.maximum(np.count_nonzero((mass > 0) | (sizes != 0), axis=0), 1)
    influence *= np.sqrt((units - 1) / units)
    df = margins.degrees_of_freedom(mass)
    scale = np.bincount(slot, np.abs(top), k + 1)[1:] / np.abs(total)
    flat = np.linalg.norm(influence, axis=0) <= _ROUNDING * scale
    reasons = np.select(
        [empty, alone.any(axis=0) | (df < 1), flat],
        ["no row informs it", "it rests on one or two units", "it does not vary in these rows"],
        "",
    )
    estimate = np.where(empty, np.nan, estimate)
    return Linearised(estimate, np.maximum(df, 1), tuple(reasons.tolist()), influence, mass, bias)
