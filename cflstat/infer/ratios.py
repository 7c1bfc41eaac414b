"""Scores to estimates: within each group, the ratio of two weighted sums."""

from dataclasses import dataclass

import numpy as np

from cflstat.data.sample import Sample
from cflstat.infer.covariance import Linearised
from cflstat.splits import MOST_TRAINING_ROWS

# Effective rows at which a group's own variance and the arm-pooled one count equally.
_TRUSTED_ROWS = 50


@dataclass(frozen=True, eq=False)
class Noise:
    """A score's noise is lever times residual, and the lever depends on the row's arm.

    `second` and `fourth` are the lever's moments over the arms that the row might have had.
    `allowance` multiplies the variance, to cover bias from a learned propensity.
    """

    lever: np.ndarray
    residual: np.ndarray
    second: np.ndarray
    fourth: np.ndarray
    allowance: float = 1.0

    def inflation(self, rows: int, from_rows: np.ndarray) -> np.ndarray:
        """The bias stops shrinking where the models stop gaining rows, so its allowance does too.

        `from_rows` is the share of the variance that independent rows would have.
        """
        surplus = max(rows / MOST_TRAINING_ROWS - 1, 0)
        return self.allowance + (self.allowance - 1) * surplus * np.minimum(from_rows, 1)


@dataclass(frozen=True, eq=False)
class Moment:
    """Per-row terms of an estimate sum(numerator) / sum(denominator), before weighting."""

    numerator: np.ndarray
    denominator: np.ndarray
    noise: Noise | None = None


def group_ratios(
    moment: Moment, labels: np.ndarray, k: int, sample: Sample, rows: int = 0
) -> Linearised:
    """The ratio in each group, with jackknife influences. Rows labelled -1 take no part.

    Where the sample's rows are sums, `rows` counts those behind them.
    """
    weights, slot = sample.weights, labels.astype(np.intp) + 1
    cell = sample.bundles * (k + 1) + slot
    cells = (int(cell.max()) // (k + 1) + 1) * (k + 1)

    def by_unit(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values, cells).reshape(-1, k + 1)[:, 1:]

    def by_group(values: np.ndarray) -> np.ndarray:
        return np.bincount(slot, values, k + 1)[1:]

    top, bottom = weights * moment.numerator, weights * moment.denominator
    total, size = by_group(bottom), by_group(np.abs(bottom))
    empty = np.abs(total) <= 1e-10 * size
    total = np.where(empty, 1, total)
    estimate = by_group(top) / total
    without_unit = total - by_unit(bottom)
    # No unit may count for over four times its sum, as one holding a whole group would.
    without_unit = np.sign(total) * np.maximum(np.sign(total) * without_unit, np.abs(total) / 4)
    influence = by_unit(top - np.r_[0, estimate][slot] * bottom) / without_unit
    variance = np.einsum("uk,uk->k", influence, influence)

    noise = moment.noise
    mass = by_unit((weights * (moment.denominator if noise is None else noise.lever)) ** 2)
    df = mass.sum(axis=0) ** 2 / (np.einsum("uk,uk->k", mass, mass) + 1e-300) - 1
    if noise is not None:
        # A small arm that happened to miss the rare large outcomes understates its variance.
        squares = (weights * noise.residual) ** 2
        squares /= (scale := squares.mean() + 1e-300)
        expected = by_group(squares * noise.second)
        effective = expected**2 / (by_group(squares**2 * noise.fourth) + 1e-300)
        observed = by_group(squares * noise.lever**2)
        added = np.maximum(expected - observed, 0) * _TRUSTED_ROWS / (_TRUSTED_ROWS + effective)
        relative = scale / total**2 / np.where(variance > 0, variance, np.inf)
        inflation = noise.inflation(rows or len(sample), observed * relative)
        influence *= np.sqrt(inflation + added * relative)
        df = np.minimum(df, np.maximum(3 * effective, 8))

    flat = variance <= 1e-24 * (by_group(np.abs(top)) / total) ** 2
    reasons = np.select(
        [empty, flat, df < 1],
        ["no row informs it", "it does not vary in these rows", "it rests on one or two units"],
        "",
    )
    return Linearised(
        np.where(empty, np.nan, estimate), np.maximum(df, 1), tuple(reasons.tolist()), influence
    )
