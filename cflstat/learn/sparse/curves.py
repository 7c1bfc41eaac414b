"""A curve in each covariate, fitted to the residuals of a large sample's other outcome models."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cflstat._base.folds import subsample_rows
from cflstat.learn.features import Features

# Bounds on the time. The edges need only rough quantiles.
_MOST_COLUMNS = 300
_QUANTILE_ROWS = 20_000
# The quantiles that cut 30 bins. They crowd towards the tails, where the other models err most.
_EDGE_QUANTILES = (1 - np.cos(np.linspace(0, np.pi, 31)[1:-1])) / 2
# A curve is kept only if its bins' mean z^2, which noise would put near 1, exceeds this.
_LEAST_MEAN_SQUARE = 2.0


class Curve(NamedTuple):
    """A piecewise linear function of one dense column."""

    column: int
    knots: np.ndarray
    heights: np.ndarray


@dataclass(frozen=True, eq=False)
class Curves:
    """For each fold, the curves that were fitted without it. The prediction is their sum."""

    by_fold: list[list[Curve]]

    def __call__(self, fold: int, features: Features) -> np.ndarray:
        total = np.zeros(len(features))
        for curve in self.by_fold[fold]:
            total += np.interp(features.dense[:, curve.column], curve.knots, curve.heights)
        return total[:, None]


def fit_curves(
    features: Features, residual: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> Curves:
    """For each plain column on its own, join the shrunken mean residuals of its bins.

    A bin has z^2 = (sum w r)^2 / sum (w r)^2. With F the mean of z^2 over bins, the bins' means are
    multiplied by 1 - 1 / F, in the manner of James and Stein (1961). The device is our own.
    """
    fold_count = int(folds.max()) + 1
    quantile_rows = subsample_rows(len(folds), _QUANTILE_ROWS)
    by_fold: list[list[Curve]] = [[] for _ in range(fold_count)]
    for column in range(min(features.plain, _MOST_COLUMNS)):
        x = features.dense[:, column].astype(float)
        edges = np.unique(np.quantile(x[quantile_rows], _EDGE_QUANTILES))
        bin_count = len(edges) + 1
        cell = np.searchsorted(edges, x) * fold_count + folds
        summands = (weights, weights * x, weights * residual, (weights * residual) ** 2)
        sums = np.array([np.bincount(cell, one, bin_count * fold_count) for one in summands])
        sums = sums.reshape(len(summands), bin_count, fold_count)
        for fold, curves in enumerate(by_fold):
            training_sums = np.delete(sums, fold, axis=2).sum(axis=2)
            filled = training_sums[-1] > 0
            if not filled.any():
                continue
            weight, x_total, residual_total, residual_squares = training_sums[:, filled]
            mean_square = np.mean(residual_total**2 / residual_squares)
            if mean_square > _LEAST_MEAN_SQUARE:
                heights = (1 - 1 / mean_square) * residual_total / weight
                curves.append(Curve(column, x_total / weight, heights))
    return Curves(by_fold)
