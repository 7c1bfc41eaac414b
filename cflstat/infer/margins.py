"""Everything that makes an interval wider, or a p-value larger, than the textbook's.

Each has a derivation, and `benchmarks/ablation.py` shows what goes wrong without it. Nothing
elsewhere multiplies a variance or caps a leverage or a number of degrees of freedom.
"""

import numpy as np

from cflstat.infer.covariance import TINY


def degrees_of_freedom(variance_weights: np.ndarray) -> np.ndarray:
    """Satterthwaite's (1946) (sum m)^2 / sum m^2, less one for the mean.

    m, units by estimates, is the part of the variance that a unit's weights alone would give it.
    Equal rows give n - 1. A few large clusters, a small arm or one heavy weight give fewer.
    """
    squares = np.einsum("uk,uk->k", variance_weights, variance_weights)
    return variance_weights.sum(axis=0) ** 2 / (squares + TINY) - 1


def label_error(in_sample: np.ndarray, out_of_fold: np.ndarray) -> np.ndarray:
    """Half the gap between two estimates for groups that were learned from the effects themselves.

    The out-of-fold labels depend on other folds' scores, and theirs on this fold's. The two
    cross terms of each pair of rows are then alike, which can double the variance. The same
    pairs, and each row's influence on its own label, make the gap. It vanishes as labels settle.
    Its square is added to the variance, at the half that the ablation finds to be enough.
    """
    return np.nan_to_num(in_sample - out_of_fold) / 2


def intersection_union(between_groups: float, any_heterogeneity: float) -> float:
    """The p-value for equal effects in groups that were learned from the effects themselves.

    The groups can differ only if the effect varies at all, so requiring both tests to reject keeps
    the level of the second under a constant effect (Berger 1982).
    """
    return max(between_groups, any_heterogeneity)


def remaining_bias(gap: np.ndarray, influence: np.ndarray) -> np.ndarray:
    """The bias of an estimate that must be reported as it is, from its gap to a corrected one.

    E[gap^2] = bias^2 + var(gap), where `influence` gives the variance. Adding bias^2 to the
    estimate's own variance gives its mean squared error. It applies to matches that stay
    unbalanced however many rows there are, to the profile's mean outcomes, and to groups that
    split pairs whose partners are alike.
    """
    gap = np.nan_to_num(gap)
    return np.sign(gap) * np.sqrt(np.maximum(gap**2 - (influence**2).sum(axis=0), 0))
