"""Predicting treatment effects from noisy scores, by strongly shrunken regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier

from cflstat.errors import CflstatError
from cflstat.learn.basis import Basis, inputs_of, shape_values, term_values
from cflstat.learn.features import Features
from cflstat.learn.foreign import fit_copy
from cflstat.learn.predictors import EffectPredictor, Predictor, RegressorPredictor
from cflstat.learn.selection import Selector
from cflstat.learn.task import Options, is_module

MOST_EFFECT_ROWS = 250_000
_HUNCHES = 40
# Prior variances, in units of a slope's sampling variance, for many small slopes at once.
_SLOPE_PRIORS = np.array([0.0, 0.25, 1, 4, 16])
_SLOPE_PRIOR_ODDS = np.array([8.0, 1, 1, 1, 1])


@dataclass(frozen=True, eq=False)
class EffectTask:
    """Each row's noisy view of its effect, and its weight: both contrasts by rows."""

    features: Features
    basis: Basis
    views: np.ndarray
    weights: np.ndarray


def fit_effects(task: EffectTask, options: Options, seed: int) -> Predictor:
    return next(_fit_prefixes(task, [np.arange(len(task.features))], options, seed))


def growing_effects(
    task: EffectTask, stages: Sequence[Sequence[np.ndarray]], options: Options, seed: int
) -> Iterator[Sequence[Predictor]]:
    """For each stage, one predictor for each order, trained on that order's rows so far."""
    by_order = [list(_fit_prefixes(task, own, options, seed)) for own in zip(*stages, strict=True)]
    return zip(*by_order, strict=True)


def _fit_prefixes(
    task: EffectTask, growing: Sequence[np.ndarray], options: Options, seed: int
) -> Iterator[Predictor]:
    """`growing` are nested sets of rows; in order of arrival each is a prefix of the last."""
    times_seen = np.bincount(np.concatenate(growing))
    rows = np.argsort(-times_seen, kind="stable")[: len(growing[-1])]
    features, views, weights = task.features.take(rows), task.views[:, rows], task.weights[:, rows]
    if options.learner is not None:
        if is_module(options.learner) or is_classifier(options.learner):
            raise CflstatError(
                "target='effect' learns from continuous scores, so learner= must be a regressor."
            )
        x = features.matrix()
        for seen in map(len, growing):
            used = [np.flatnonzero(own[:seen]) for own in weights]
            fits = zip(used, views, weights, strict=True)
            yield RegressorPredictor(
                tuple(fit_copy(options.learner, x[r], y[r], w[r], seed) for r, y, w in fits)
            )
        return
    inputs = inputs_of(features)
    shapes = shape_values(task.basis.shapes, inputs)
    for seen in map(len, growing):
        parts = [
            _shrunken_fit(
                task.basis, inputs[:, :seen], shapes[:, :seen], y[:seen], w[:seen] + 1e-12
            )
            for y, w in zip(views, weights, strict=True)
        ]
        yield EffectPredictor(*(tuple(part) for part in zip(*parts, strict=True)))


def _shrunken_fit(
    basis: Basis, inputs: np.ndarray, shapes: np.ndarray, views: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Terms and their slopes: the clear ones in full, and the rest by their posterior mean."""
    weights = weights / weights.mean()
    pull = np.abs(views * weights)
    # One huge outcome would otherwise pick whichever term isolates it.
    ceiling = max(1.5 * np.quantile(pull, 0.99), 5 * np.sqrt(np.mean(pull**2))) + 1e-12
    views = views * np.minimum(1, ceiling / (pull + 1e-12))
    selector = Selector(basis, inputs, shapes, weights)
    constant = np.ones((1, len(views)))
    clear = selector.select(views, constant)
    known = np.vstack([term_values(clear, inputs), constant])
    gram = (known * weights) @ known.T + 1e-6 * np.eye(len(known))
    slopes = np.linalg.solve(gram, known @ (weights * views))
    left = views - slopes @ known

    own, variances = selector.evidence(left)
    belief = softmax(np.r_[np.log(basis.prior / 3) + 0.45 * own**2 / variances, 0])[:-1]
    hunches = np.argsort(-belief)[:_HUNCHES]
    lines = basis.slopes[:300]
    spread = _many_slopes(shapes[basis.pairs[lines, 0]], left, weights)
    terms = np.concatenate([clear, basis.terms(hunches), basis.terms(lines)])
    return terms, np.r_[slopes[:-1], 0.9 * (belief * own)[hunches], spread]


def _many_slopes(x: np.ndarray, left: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Ridge slopes, averaged over strengths by how well each explains the data."""
    x = x - (x @ weights / len(left))[:, None]
    sizes, axes = np.linalg.eigh((x * weights) @ x.T / len(left))
    noise = np.mean((weights * left) ** 2) / len(left) + 1e-24
    reach = axes.T @ (x @ (weights * left)) / len(left)
    shrink = _SLOPE_PRIORS[:, None] / (1 + _SLOPE_PRIORS[:, None] * sizes)
    fit = shrink @ reach**2 / noise - np.log1p(_SLOPE_PRIORS[:, None] * sizes).sum(axis=1)
    return axes @ (softmax(fit / 2 + np.log(_SLOPE_PRIOR_ODDS)) @ shrink * reach)
