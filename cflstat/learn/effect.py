"""Predicting treatment effects from noisy scores, by strongly shrunken regression."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier

from cflstat._base.errors import CflstatError
from cflstat._base.folds import deal, scatter
from cflstat._base.runtime import child_seed
from cflstat._base.spelling import arg
from cflstat.learn.features import Features
from cflstat.learn.foreign import fit_copy, needs_sparse
from cflstat.learn.model import Embedding, Grouping, Learned
from cflstat.learn.partition import cluster
from cflstat.learn.predictors import EffectPredictor, Predictor, RegressorPredictor
from cflstat.learn.sparse.basis import Basis, inputs_of, shape_values, term_values
from cflstat.learn.sparse.selection import Selector
from cflstat.learn.task import Options, is_module

MOST_EFFECT_ROWS = 250_000
EFFECT_FOLDS = 10
_MOST_RANKED_ROWS = 20_000
_HUNCHES = 40
# Prior variances, in units of a slope's sampling variance, for many small slopes at once.
_SLOPE_PRIORS = np.array([0.0, 0.25, 1, 4, 16])
_SLOPE_PRIOR_ODDS = np.array([8.0, 1, 1, 1, 1])


@dataclass(frozen=True, eq=False)
class EffectTask:
    """Each row's noisy view of its effect, and its weight: both contrasts by rows.

    `sampling` are the rows' own weights. Folds keep `units` whole, and are balanced over `arm`.
    """

    features: Features
    basis: Basis
    views: np.ndarray
    weights: np.ndarray
    sampling: np.ndarray
    units: np.ndarray
    arm: np.ndarray


def learn_effect_groups(
    task: EffectTask, options: Options, rng: np.random.Generator, least_share: float
) -> Learned:
    """Clusters of the predicted effects, numbered from the lowest up."""
    seed = child_seed(rng)
    fit = _fitter(task, options, seed)
    predictor = fit(slice(None))
    points, weights = predictor.embed(task.features), task.sampling
    partition = cluster(
        points, weights, options.k, options.partitioner, seed=seed, least_share=least_share
    )
    grouping = Grouping(predictor, partition)
    grouping = grouping.ordered(partition.label(points), points.mean(axis=1), weights)

    fold = deal(task.units, task.arm, EFFECT_FOLDS, rng)
    unseen = fold == np.arange(fold.max() + 1)[:, None]

    def members() -> list[Embedding]:
        some = scatter(len(points), _MOST_RANKED_ROWS)
        features, final = task.features.take(some), np.sort(points[some], axis=0)
        return [_by_rank(fit(np.flatnonzero(~rows)), features, final) for rows in unseen]

    return Learned(grouping, members, unseen, None)


def _by_rank(model: Predictor, features: Features, final: np.ndarray) -> Embedding:
    """The model, with each prediction replaced by the `final` one of the same mid-rank.

    Shrinkage differs from fold to fold, so a fold's raw predictions can all fall on one side of
    the final thresholds although they rank its rows well.
    """
    own = np.sort(model.embed(features), axis=0)

    def at_rank(values: np.ndarray, among: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        low, high = (np.searchsorted(among, values, side) for side in ("left", "right"))
        return wanted[np.minimum((low + high) // 2, len(wanted) - 1)]

    return lambda new: np.column_stack(list(map(at_rank, model.embed(new).T, own.T, final.T)))


def _fitter(
    task: EffectTask, options: Options, seed: int
) -> Callable[[np.ndarray | slice], Predictor]:
    """A function that fits a predictor of the effects to the given rows."""
    if options.learner is None:
        inputs = inputs_of(task.features)
        shapes = shape_values(task.basis.shapes, inputs)

        def fit_sparse(rows: np.ndarray | slice) -> Predictor:
            own = np.ascontiguousarray(inputs[:, rows]), np.ascontiguousarray(shapes[:, rows])
            parts = [
                _shrunken_fit(task.basis, *own, y[rows], w[rows] + 1e-12)
                for y, w in zip(task.views, task.weights, strict=True)
            ]
            return EffectPredictor(*(tuple(part) for part in zip(*parts, strict=True)))

        return fit_sparse
    if is_module(options.learner) or is_classifier(options.learner):
        raise CflstatError(
            f"{arg('target', 'effect')} learns from continuous scores, so {arg('learner')} must be"
            " a regressor."
        )
    sparse = needs_sparse(options.learner, task.features)
    x = task.features.matrix(sparse)

    def fit_foreign(rows: np.ndarray | slice) -> Predictor:
        used = [np.arange(x.shape[0])[rows][own[rows] > 0] for own in task.weights]
        fits = zip(used, task.views, task.weights, strict=True)
        return RegressorPredictor(
            tuple(fit_copy(options.learner, x[r], y[r], w[r], seed) for r, y, w in fits), sparse
        )

    return fit_foreign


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
