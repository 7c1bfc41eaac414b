"""A curve in each covariate, fitted to what other models leave of a large sample's outcome."""

from dataclasses import dataclass

import numpy as np

from cflstat._base.folds import scatter
from cflstat.learn.features import Features

_MOST_COLUMNS = 300
# Knots crowd towards the tails, where the other models err most.
_KNOTS = (1 - np.cos(np.linspace(0, np.pi, 31)[1:-1])) / 2
# A curve is kept only as far as its bins vary this many times more than noise would.
_CLEARNESS = 2.0


@dataclass(frozen=True, eq=False)
class Curves:
    """For each fold, the column, knots and heights of each curve that was fitted without it."""

    folds: list[list[tuple[int, np.ndarray, np.ndarray]]]

    def __call__(self, part: int, features: Features) -> np.ndarray:
        total = np.zeros(len(features))
        for column, knots, heights in self.folds[part]:
            total += np.interp(features.dense[:, column], knots, heights)
        return total[:, None]


def fit_curves(
    features: Features, residual: np.ndarray, weights: np.ndarray, fold: np.ndarray
) -> Curves:
    parts, some = int(fold.max()) + 1, scatter(len(fold), 20_000)
    found: list[list[tuple[int, np.ndarray, np.ndarray]]] = [[] for _ in range(parts)]
    for column in range(min(features.plain, _MOST_COLUMNS)):
        x = features.dense[:, column].astype(float)
        edges = np.unique(np.quantile(x[some], _KNOTS))
        cell, width = np.searchsorted(edges, x) * parts + fold, len(edges) + 1
        terms = (weights, weights * x, weights * residual, (weights * residual) ** 2)
        sums = np.array([np.bincount(cell, term, width * parts) for term in terms])
        sums = sums.reshape(len(terms), width, parts)
        for part, own in enumerate(found):
            others = np.delete(sums, part, axis=2).sum(axis=2)
            mass, places, totals, squares = others[:, others[3] > 0]
            if (clearness := np.mean(totals**2 / squares) if len(mass) else 0) > _CLEARNESS:
                own.append((column, places / mass, (1 - 1 / clearness) * totals / mass))
    return Curves(found)
