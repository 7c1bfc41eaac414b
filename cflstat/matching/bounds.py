"""Rosenbaum's bounds: how a hidden bias in the odds of treatment could move a p-value."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata


class SignedRanks:
    """Wilcoxon's signed-rank statistic, extended to sets by comparing every two of their rows."""

    def __init__(self, pairs: np.ndarray, outcome: np.ndarray, focal_is_treated: bool) -> None:
        sets = list(_sets_by_size(pairs))
        gaps = [outcome[rows][:, :, None] - outcome[rows][:, None, :] for rows in sets]
        sizes = np.abs(np.concatenate([gap.ravel() for gap in gaps]))
        ranks = np.zeros(len(sizes))
        # Each comparison is there twice, once in each direction.
        ranks[sizes > 0] = (rankdata(sizes[sizes > 0]) + 0.5) / 2
        split = np.split(ranks, np.cumsum([gap.size for gap in gaps])[:-1])
        scores = [
            (np.sign(gap) * own.reshape(gap.shape)).mean(axis=2)
            for gap, own in zip(gaps, split, strict=True)
        ]
        statistic = sum(own[:, 0].sum() for own in scores)
        self.raises = (statistic >= 0) == focal_is_treated
        self._statistic = abs(statistic)
        self._sorted = [
            np.sort(own * (1 if statistic >= 0 else -1), axis=1)[:, ::-1] for own in scores
        ]

    def deviate(self, gamma: float) -> float:
        """The least z that the bias allows; for gamma below 1, the greatest at its inverse."""
        mean = variance = 0.0
        for scores in self._sorted:
            # The worst case gives some top few rows of each set the higher odds.
            size = scores.shape[1]
            odds = np.where(np.arange(size) < np.arange(1, size)[:, None], gamma, 1)
            chances = (odds / odds.sum(axis=1, keepdims=True)).T
            means, squares = scores @ chances, scores**2 @ chances
            worst = np.arange(len(scores)), (means if gamma >= 1 else -means).argmax(axis=1)
            mean += means[worst].sum()
            variance += (squares - means**2)[worst].sum()
        return float((self._statistic - mean) / np.sqrt(variance)) if variance > 0 else 0.0

    def p_range(self, gamma: float) -> tuple[float, float]:
        return float(ndtr(-self.deviate(1 / gamma))), float(ndtr(-self.deviate(gamma)))

    def tipping_point(self, alpha: float) -> float:
        """The bias at which the one-sided p-value could reach alpha."""
        critical, largest = -ndtri(alpha), 1e6
        if self.deviate(1) <= critical or self.deviate(largest) > critical:
            return 1.0 if self.deviate(1) <= critical else np.inf
        return float(
            np.exp(brentq(lambda at: self.deviate(np.exp(at)) - critical, 0, np.log(largest)))
        )


def _sets_by_size(pairs: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of one size by their rows, the focal row first. `pairs` is sorted by focal row."""
    focal, first, counts = np.unique(pairs[:, 0], return_index=True, return_counts=True)
    for count in np.unique(counts):
        alike = counts == count
        yield np.column_stack([focal[alike], pairs[first[alike, None] + np.arange(count), 1]])
