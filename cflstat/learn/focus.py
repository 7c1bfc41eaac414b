"""Where to look for effect modifiers, judged from outcomes with the arms pooled.

What modifies an effect usually predicts the outcome too. Under a constant effect the pooled
outcome says nothing about who was treated, so a test may use it freely.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from cflstat.learn.basis import ONE, Basis, inputs_of, shape_values, term_values
from cflstat.learn.features import Features
from cflstat.learn.selection import Selector
from cflstat.splits import scatter

_MOST_ROWS = 10_000
_MOST_COMPONENTS = 12
# Shares of the prior that stay as they were, go to predictive inputs, and go to predictive terms.
_MIXTURE = (0.4, 0.3, 0.3)


def focused_prior(
    basis: Basis, features: Features, pooled: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    rows = np.flatnonzero(weights)
    rows = rows[scatter(len(rows), basis.affordable_rows(_MOST_ROWS))]
    weights, inputs = weights[rows] / weights[rows].mean(), inputs_of(features.take(rows))
    target = pooled[rows] - pooled[rows].mean()
    if not target.any() or not len(basis.prior):
        return basis.prior
    target /= target.std()
    selector = Selector(basis, inputs, shape_values(basis.shapes, inputs), weights)
    chosen = selector.select(target, np.ones((1, len(rows))))
    values = term_values(chosen, inputs).astype(float)
    values -= (values @ weights / len(rows))[:, None]
    slopes = np.linalg.lstsq(
        (values * weights) @ values.T, values @ (weights * target), rcond=None
    )[0]
    left = target - target @ weights / len(rows) - slopes @ values

    def log_odds(residual: np.ndarray) -> np.ndarray:
        own, variances = selector.evidence(residual)
        return np.log(basis.prior) + 0.45 * own**2 / variances - 1.15

    missed = log_odds(left)
    returned = (slopes[:, None] * values)[:_MOST_COMPONENTS]
    by_term = sum((softmax(log_odds(left + part)) for part in returned), softmax(missed))

    source = np.where(basis.shapes[:, 1] == ONE, len(inputs), basis.shapes[:, 0]).astype(int)
    sources = source[basis.pairs]
    chances = np.exp(missed - np.logaddexp(logsumexp(missed), 0))
    relevance = np.bincount(sources.ravel(), np.repeat(chances, 2), len(inputs) + 1) + 0.05
    relevance[chosen[:, :, 0][chosen[:, :, 1] != ONE].astype(int)] = 1
    relevance[-1] = 1
    by_input = basis.prior * relevance[sources].prod(axis=1)
    for family in (slice(basis.singles), slice(basis.singles, None)):
        by_input[family] *= basis.prior[family].sum() / max(by_input[family].sum(), 1e-300)
    return np.array(_MIXTURE) @ [basis.prior, by_input, by_term / (len(returned) + 1)]
