"""Rosenbaum's bounds: how a hidden bias in the odds of treatment could move a p-value."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

# The search for a tipping point ends here. No confounder is this strong, so beyond it is infinity.
_LARGEST_GAMMA = 1e6


class SignedRanks:
    """Wilcoxon's signed-rank statistic under hidden bias (Rosenbaum 2002, chapter 4).

    Every two rows of a matched set are compared, and the absolute differences of all sets are
    ranked together, leaving out zeros. Row j of a set s with n_s rows has the score

        q_sj = sum_k sign(Y_sj - Y_sk) rank|Y_sj - Y_sk| / n_s,

    and the statistic T is the sum of the focal rows' scores. For pairs, T is Wilcoxon's statistic
    less its mean. For larger sets these scores are our own extension, in the form of Rosenbaum's
    (2007) M-statistics. The test is one-sided, in the direction that the data show: `raises`
    says whether that is a positive effect of treatment.
    """

    def __init__(self, pairs: np.ndarray, outcome: np.ndarray, focal_is_treated: bool) -> None:
        scores = _rank_scores([outcome[rows] for rows in _sets_by_size(pairs)])
        statistic = sum(of_size[:, 0].sum() for of_size in scores)
        focal_is_higher = statistic >= 0
        if not focal_is_higher:
            scores = [-of_size for of_size in scores]
        self.raises = bool(focal_is_higher == focal_is_treated)
        self._statistic = abs(statistic)
        self._descending_scores = [np.sort(of_size, axis=1)[:, ::-1] for of_size in scores]

    def deviate(self, gamma: float) -> float:
        """The least z that a bias of gamma allows; for gamma below 1, the greatest at 1 / gamma.

            z = (T - sum_s mean_s) / sqrt(sum_s variance_s)

        In each set the a highest scores have gamma times the others' odds of being the focal
        row's, with the a that makes mean_s most extreme. That is the separable approximation of
        Gastwirth, Krieger and Rosenbaum (2000). For pairs it gives the exact bounding moments.
        """
        mean = variance = 0.0
        for scores in self._descending_scores:
            size = scores.shape[1]
            is_among_highest = np.arange(size) < np.arange(1, size)[:, None]  # a by rows of a set
            odds = np.where(is_among_highest, gamma, 1)
            probabilities = odds / odds.sum(axis=1, keepdims=True)
            means = scores @ probabilities.T
            variances = scores**2 @ probabilities.T - means**2
            extreme = means.argmax(axis=1) if gamma >= 1 else means.argmin(axis=1)
            sets = np.arange(len(scores))
            mean += means[sets, extreme].sum()
            variance += variances[sets, extreme].sum()
        if variance <= 0:
            return 0.0
        return float((self._statistic - mean) / np.sqrt(variance))

    def p_range(self, gamma: float) -> tuple[float, float]:
        """The least and the greatest one-sided p-value, by the normal approximation."""
        return float(ndtr(-self.deviate(1 / gamma))), float(ndtr(-self.deviate(gamma)))

    def tipping_point(self, alpha: float) -> float:
        """The least gamma at which the one-sided p-value could reach alpha."""
        critical = -ndtri(alpha)
        if self.deviate(1) <= critical:
            return 1.0
        if self.deviate(_LARGEST_GAMMA) > critical:
            return np.inf

        def excess(log_gamma: float) -> float:
            return self.deviate(np.exp(log_gamma)) - critical

        return float(np.exp(brentq(excess, 0, np.log(_LARGEST_GAMMA))))


def _sets_by_size(pairs: np.ndarray) -> Iterator[np.ndarray]:
    """For each size, sets by their rows, the focal row first. `pairs` is sorted by focal row."""
    focal, first_pair, counts = np.unique(pairs[:, 0], return_index=True, return_counts=True)
    for count in np.unique(counts):
        of_size = counts == count
        partners = pairs[first_pair[of_size, None] + np.arange(count), 1]
        yield np.column_stack([focal[of_size], partners])


def _rank_scores(outcomes: list[np.ndarray]) -> list[np.ndarray]:
    """The scores q, laid out like `outcomes`: for each size, sets by their rows."""
    differences = [of_size[:, :, None] - of_size[:, None, :] for of_size in outcomes]
    absolute = np.abs(np.concatenate([of_size.ravel() for of_size in differences]))
    ranks = np.zeros(len(absolute))
    # Each comparison is there once in each direction, so that rank r appears as 2 r - 1/2.
    ranks[absolute > 0] = (rankdata(absolute[absolute > 0]) + 0.5) / 2
    ranks_by_size = np.split(ranks, np.cumsum([of_size.size for of_size in differences])[:-1])
    return [
        (np.sign(difference) * rank.reshape(difference.shape)).mean(axis=2)
        for difference, rank in zip(differences, ranks_by_size, strict=True)
    ]
