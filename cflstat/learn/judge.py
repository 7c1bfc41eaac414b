"""How much a model or a grouping tells about outcomes that it has not seen."""

import numpy as np
from scipy.special import xlogy

from cflstat.learn.task import Task, effective_size

_PRIOR_ROWS = 5
_LEAST_SHARE = 0.025
_LEAST_INFORMATION = 0.015


class Judge:
    """A gain is each row's held-out log-likelihood, less that of ignoring the covariates."""

    def __init__(self, task: Task, fold: np.ndarray) -> None:
        self._task, self._fold = task, fold
        self._weights = task.weights * effective_size(task.weights) / task.weights.sum()
        self._shares = task.classes.shares(self._weights)
        self._baseline = task.classes.log_likelihood(self._shares[None])

    def model_gain(self, chances: np.ndarray) -> np.ndarray:
        own = self._task.classes.log_likelihood(chances.reshape(-1, *self._shares.shape))
        return self._weights * (own - self._baseline)

    def first_order_gain(self, labels: np.ndarray) -> np.ndarray:
        """The gain's slope as the groups' held-out shares first depart from the overall ones.

        This is a score test. Unlike the gain, it pays nothing for noise in those shares, which
        with few clusters and many bins can outweigh a plain signal.
        """
        own, overall = (self._held_out_shares(one) for one in (labels, np.zeros_like(labels)))
        codes = self._task.classes.codes[:, :, None]
        ratios = np.take_along_axis(own / np.maximum(overall, 1e-12), codes, axis=2)
        return self._weights * np.where(codes < 0, 0, ratios - 1).sum(axis=(1, 2))

    def grouping_gain(self, labels: np.ndarray) -> np.ndarray:
        return self._weights * (self._held_out(labels) - self._baseline)

    def clearness(self, gain: np.ndarray) -> float:
        """The total gain in units of its own noise."""
        totals = np.bincount(self._task.units, gain)
        return float(totals.sum() / (totals.std() * np.sqrt(len(totals)) + 1e-9))

    def distributions(self, labels: np.ndarray, k: int) -> np.ndarray:
        return self._smoothed(self._task.classes.counts(labels, k, self._weights))

    def merge(self, labels: np.ndarray, cells: int) -> tuple[dict[int, np.ndarray], int, bool]:
        """Merge the most alike cells, pair by pair.

        Returns the map from cells to groups at each size; the fewest groups that lose
        nothing but noise or a sliver of rows; and whether one fewer was a close call.
        """
        counts = self._task.classes.counts(labels, cells, self._weights) / self._repetition(labels)
        information = _log_likelihood(counts).sum() - _log_likelihood(counts.sum(axis=0))
        freedom = sum(self._task.classes.sizes) - len(self._task.classes.sizes)
        noticeable = max(_LEAST_INFORMATION * information, freedom + 2 * np.sqrt(freedom) + 4)
        groups, maps, fewest, close = np.arange(cells), {}, 1, False
        for size in range(cells, 1, -1):
            maps[size] = groups
            own = _log_likelihood(counts)
            loss = own[:, None] + own - _log_likelihood(counts[:, None] + counts)
            loss[np.tril_indices(size)] = np.inf
            keep, drop = np.unravel_index(loss.argmin(), loss.shape)
            smaller = min(counts[keep].sum(), counts[drop].sum()) / counts.sum()
            # A sliver is usually the blur along a boundary, unless it says a great deal.
            margin = loss[keep, drop] / noticeable / (1 if smaller > _LEAST_SHARE else 4)
            if margin > 1 and fewest == 1:
                fewest, close = size, bool(margin < 3)
            counts[keep] += counts[drop]
            counts = np.delete(counts, drop, axis=0)
            groups = np.where(groups == drop, keep, groups - (groups > drop))
        return {**maps, 1: groups}, fewest, close

    def _repetition(self, labels: np.ndarray) -> float:
        """The design effect: how many rows of a cluster are worth one independent row."""
        task = self._task
        if task.units.max() + 1 == len(task):
            return 1.0
        expected = self.distributions(labels, labels.max() + 1)[labels]
        codes = task.classes.codes[:, :, None]
        surprise = ((codes == np.arange(task.classes.width)) - expected) * (codes >= 0)
        surprise = surprise.reshape(len(task), -1) * self._weights[:, None]
        cell = np.unique(task.units * (labels.max() + 1) + labels, return_inverse=True)[1]
        pooled = sum((np.bincount(cell, column) ** 2).sum() for column in surprise.T)
        return max(1.0, float(pooled / ((surprise**2).sum() + 1e-12)))

    def _held_out(self, labels: np.ndarray) -> np.ndarray:
        return self._task.classes.log_likelihood(self._held_out_shares(labels))

    def _held_out_shares(self, labels: np.ndarray) -> np.ndarray:
        """Rows by heads by classes: the distribution of the row's group in the other folds."""
        k, folds = labels.max() + 1, self._fold.max() + 1
        counts = self._task.classes.counts(self._fold * k + labels, folds * k, self._weights)
        counts = counts.reshape(folds, k, *self._shares.shape)
        return self._smoothed(counts.sum(axis=0) - counts)[self._fold, labels]

    def _smoothed(self, counts: np.ndarray) -> np.ndarray:
        counts = counts + _PRIOR_ROWS * self._shares
        return counts / counts.sum(axis=-1, keepdims=True)


def _log_likelihood(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=(-1, -2)) - xlogy(totals, totals).sum(axis=-1)
