"""Scores to estimates: within each group, the ratio of two weighted sums."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cflstat.data.sample import Sample
from cflstat.infer import margins
from cflstat.infer.covariance import Linearised
from cflstat.infer.strata import WithinStrata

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
    if moment.contrast and sample.small_strata is not None:
        estimate, residuals, inverse = _within_strata(moment, labels, empty, sample)
        sums = [by_unit(residuals[0]) / remaining, by_unit(residuals[1]).sum(axis=1)]
        influence = np.column_stack(sums) @ inverse.T
    else:
        influence = by_unit(residual) / remaining / total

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
    return Linearised(estimate, np.maximum(df, 1), tuple(reasons.tolist()), influence, mass)


def _within_strata(
    moment: Moment, labels: np.ndarray, empty: np.ndarray, sample: Sample
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Solve sum over each group of w * M(numerator - effect * denominator) = 0, for all at once.

    M takes out the strata's levels. It mixes a row's effect with its partners', which may be in
    other groups or have other weights; a slope in the log weight keeps the second from biasing
    the weighted mean. Returns the effects, the terms of the groups' equations and of the slope's,
    and the matrix that turns the equations' errors into the effects'.
    """
    assert moment.riesz is not None
    assert sample.small_strata is not None
    weights, k, rows = sample.weights, len(empty), np.flatnonzero(labels >= 0)
    mass, own = (weights * np.abs(moment.denominator))[rows], labels[rows]
    logs = np.zeros(len(labels))
    if np.ptp(weights) > 0:
        logs[rows] = np.log(weights[rows])
        logs[rows] -= (np.bincount(own, mass * logs[rows]) / (np.bincount(own, mass) + 1e-300))[own]
    members = sparse.csr_array((np.ones(len(rows)), (rows, own)), shape=(len(labels), k))
    design = sparse.hstack([members, sparse.csr_array(logs[:, None])], format="csr")

    numerator, denominator = moment.numerator, moment.denominator
    overall = (weights @ numerator) / (weights @ denominator or 1)
    strata = np.where(labels >= 0, sample.small_strata, -1)
    within = WithinStrata.of(numerator - overall * denominator, moment.riesz, strata)
    left, right = (sparse.csr_array(design * values[:, None]) for values in (weights, denominator))
    inverse = np.linalg.pinv(within.product(left, right), rcond=_ROUNDING)
    solution = inverse @ (left.T @ within(numerator))
    residual = weights * within(numerator - right @ solution)
    return solution[:k], (residual, residual * logs), inverse[:k]
