"""How much a model or a grouping tells about outcomes that it has not seen."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from cflstat.data.sampling import effective_size
from cflstat.learn.task import Task

# A group's class shares are shrunk by this many rows of the overall shares, so that none is zero.
_PRIOR_ROWS = 5
# A merger is harmless if it loses under this share of all the information, however many the rows.
_NEGLIGIBLE_INFORMATION = 0.015
# It is also harmless if it loses under df + 2 sqrt(df) + 4 nats. Two fixed groups with one
# distribution lose df / 2 on average; the rest allows for the groups having been searched for.
_NOISE_ROOTS = 2
_NOISE_NATS = 4
# A group with at most this share of the rows is usually the blur along a boundary. It is kept
# apart only if merging it would lose this many times the harmless amount.
_SMALL_GROUP_SHARE = 0.025
_SMALL_GROUP_FACTOR = 4
# A merger that loses under this many times the harmless amount is a borderline case.
_BORDERLINE_FACTOR = 3


@dataclass(frozen=True, eq=False)
class MergePath:
    """`groups` gives, for each number of groups, the group of each cell.

    `fewest` is the number of groups before the first harmful merger, and `borderline` says that
    this merger was only just harmful.
    """

    groups: dict[int, np.ndarray]
    fewest: int
    borderline: bool


class HeldOutLikelihood:
    """The cross-validated logarithmic score (Good 1952) of models and groupings.

    A row's *gain* is w * (log q(y | x) - log p(y)), where q was fitted without the row's fold and
    p is the overall distribution. The weights w sum to the effective sample size. Gains are in
    nats, and their mean estimates the mutual information that q captures.
    """

    def __init__(self, task: Task, folds: np.ndarray) -> None:
        self._task = task
        self._folds = folds
        self._weights = task.weights * effective_size(task.weights) / task.weights.sum()
        self._shares = task.classes.shares(self._weights)
        self._baseline = task.classes.log_likelihood(self._shares[None])

    def model_gain(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's gain, given its out-of-fold class probabilities."""
        by_head = probabilities.reshape(-1, *self._shares.shape)
        return self._weights * (self._task.classes.log_likelihood(by_head) - self._baseline)

    def grouping_gain(self, labels: np.ndarray) -> np.ndarray:
        """Each row's gain, where q is its group's distribution in the other folds."""
        log_likelihood = self._task.classes.log_likelihood(self._held_out_shares(labels))
        return self._weights * (log_likelihood - self._baseline)

    def first_order_gain(self, labels: np.ndarray) -> np.ndarray:
        """w * (q(y | x) / p(y) - 1): the derivative, at t = 0, of the gain of (1 - t) p + t q.

        This is a score statistic. Unlike the gain, it pays nothing for noise in q, which with few
        clusters and many bins can outweigh a plain signal.
        """
        in_group = self._held_out_shares(labels)
        overall = self._held_out_shares(np.zeros_like(labels))
        codes = self._task.classes.codes[:, :, None]
        ratios = np.take_along_axis(in_group / np.maximum(overall, 1e-12), codes, axis=2)
        return self._weights * np.where(codes < 0, 0, ratios - 1).sum(axis=(1, 2))

    def z_score(self, gain: np.ndarray) -> float:
        """The total gain over its standard error, with units taken as independent."""
        totals = np.bincount(self._task.units, gain)
        return float(totals.sum() / (totals.std() * np.sqrt(len(totals)) + 1e-9))

    def distributions(self, labels: np.ndarray, k: int) -> np.ndarray:
        """Groups by heads by classes, from all rows."""
        return self._smoothed(self._task.classes.counts(labels, k, self._weights))

    def merge_path(self, labels: np.ndarray, cells: int) -> MergePath:
        """Merge, again and again, the two groups whose union loses the least log-likelihood.

        This is the agglomerative information bottleneck (Slonim and Tishby 1999). The rule for
        which mergers are harmful is our own.
        """
        classes = self._task.classes
        counts = classes.counts(labels, cells, self._weights) / self._design_effect(labels)
        information = _log_likelihood(counts).sum() - _log_likelihood(counts.sum(axis=0))
        df = sum(classes.sizes) - len(classes.sizes)
        noise = df + _NOISE_ROOTS * np.sqrt(df) + _NOISE_NATS
        harmless = max(_NEGLIGIBLE_INFORMATION * information, noise)

        groups = np.arange(cells)
        path = {cells: groups}
        fewest = 1
        borderline = False
        for size in range(cells, 1, -1):
            apart = _log_likelihood(counts)
            loss = apart[:, None] + apart - _log_likelihood(counts[:, None] + counts)
            loss[np.tril_indices(size)] = np.inf
            keep, drop = np.unravel_index(loss.argmin(), loss.shape)

            relative_loss = loss[keep, drop] / harmless
            if min(counts[keep].sum(), counts[drop].sum()) / counts.sum() <= _SMALL_GROUP_SHARE:
                relative_loss /= _SMALL_GROUP_FACTOR
            if relative_loss > 1 and fewest == 1:
                fewest = size
                borderline = bool(relative_loss < _BORDERLINE_FACTOR)

            counts[keep] += counts[drop]
            counts = np.delete(counts, drop, axis=0)
            groups = np.where(groups == drop, keep, groups - (groups > drop))
            path[size - 1] = groups
        return MergePath(path, fewest, borderline)

    def _design_effect(self, labels: np.ndarray) -> float:
        """The clustered variance of the class counts over their unclustered variance, at least 1.

        Dividing counts by it is a first-order correction in the manner of Rao and Scott (1981).
        """
        task = self._task
        if task.units.max() + 1 == len(task):
            return 1.0
        k = labels.max() + 1
        expected = self.distributions(labels, k)[labels]
        codes = task.classes.codes[:, :, None]
        residuals = ((codes == np.arange(task.classes.width)) - expected) * (codes >= 0)
        residuals = residuals.reshape(len(task), -1) * self._weights[:, None]
        unit_in_group = np.unique(task.units * k + labels, return_inverse=True)[1]
        clustered = sum((np.bincount(unit_in_group, column) ** 2).sum() for column in residuals.T)
        return max(1.0, float(clustered / ((residuals**2).sum() + 1e-12)))

    def _held_out_shares(self, labels: np.ndarray) -> np.ndarray:
        """Rows by heads by classes: the distribution of the row's group in the other folds."""
        k = labels.max() + 1
        fold_count = self._folds.max() + 1
        counts = self._task.classes.counts(self._folds * k + labels, fold_count * k, self._weights)
        counts = counts.reshape(fold_count, k, *self._shares.shape)
        return self._smoothed(counts.sum(axis=0) - counts)[self._folds, labels]

    def _smoothed(self, counts: np.ndarray) -> np.ndarray:
        counts = counts + _PRIOR_ROWS * self._shares
        return counts / counts.sum(axis=-1, keepdims=True)


def _log_likelihood(counts: np.ndarray) -> np.ndarray:
    """The maximised multinomial log-likelihood, sum n log(n / total), over heads and classes."""
    totals = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=(-1, -2)) - xlogy(totals, totals).sum(axis=-1)
