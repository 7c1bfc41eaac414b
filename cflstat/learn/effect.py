"""Groups by predicted treatment effect, from a strongly shrunken regression of pseudo-outcomes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier

from cflstat._base.errors import CflstatError
from cflstat._base.folds import random_folds, subsample_rows
from cflstat._base.runtime import child_seed
from cflstat._base.spelling import arg
from cflstat.learn.features import Features
from cflstat.learn.foreign import fit_copy, needs_sparse
from cflstat.learn.model import Embedding, Grouping, Learned
from cflstat.learn.partition import cluster
from cflstat.learn.predictors import EffectPredictor, Predictor, RegressorPredictor
from cflstat.learn.sparse.basis import Basis, inputs_of, shape_values, term_values
from cflstat.learn.sparse.selection import JITTER, Selector
from cflstat.learn.task import Options, is_module

# Effects are weaker signals than outcomes, so they get more rows; this bounds time and memory.
MOST_EFFECT_ROWS = 250_000
# Many folds keep each fold's model close to the final one, whose groups it stands in for.
_FOLDS = 10
# Enough rows to match ranks finely; more would only cost time.
_MOST_RANKED_ROWS = 20_000

# One huge outcome would pick whichever term isolates it, so weighted pseudo-outcomes are capped at
# the larger of a multiple of a high quantile and a multiple of their root mean square.
_CAP_QUANTILE = 0.99
_CAP_QUANTILES = 1.5
_CAP_ROOT_MEAN_SQUARES = 5
# A real term's slope has a prior variance of g = 9 sampling variances, for a typical |z| of 3.
# Its posterior mean is then shrunk by g / (1 + g), and its Bayes factor is divided by about 3.
_SINGLE_TERM_SHRINKAGE = 0.9
_SINGLE_TERM_PENALTY = 3
# Only the most probable terms are kept, which bounds the cost of prediction.
_MOST_AVERAGED_TERMS = 40
# Prior variances, in units of a slope's sampling variance, for many small slopes at once. Having
# no slopes at all is given twice the prior weight of the rest together.
_SLOPE_VARIANCES = np.array([0.0, 0.25, 1, 4, 16])
_SLOPE_VARIANCE_ODDS = np.array([8.0, 1, 1, 1, 1])
# The cost of the ridge regression is cubic in its slopes.
_MOST_SLOPES = 300

# The rows to train on -> a predictor of the effects
_Fitter = Callable[[np.ndarray | slice], Predictor]


@dataclass(frozen=True, eq=False)
class EffectTask:
    """The mean of `pseudo_outcomes`, given the covariates, is the effect less a constant.

    They and their regression `weights` are contrasts by rows. Folds keep `units` whole, and are
    balanced over `arm`.
    """

    features: Features
    basis: Basis
    pseudo_outcomes: np.ndarray
    weights: np.ndarray
    sampling_weights: np.ndarray
    units: np.ndarray
    arm: np.ndarray


def learn_effect_groups(
    task: EffectTask, options: Options, rng: np.random.Generator, least_share: float
) -> Learned:
    """Clusters of the predicted effects, numbered from the lowest up.

    The predictor tau minimises sum_i w_i (pseudo-outcome_i - tau(x_i))^2, with shrinkage. Where the
    pseudo-outcome is the outcome's residual over the treatment's, and w the square of the latter,
    this is the R-learner (Nie and Wager 2021).
    """
    seed = child_seed(rng)
    fit = _sparse_fitter(task) if options.learner is None else _foreign_fitter(task, options, seed)
    predictor = fit(slice(None))
    points = predictor.embed(task.features)
    partition = cluster(
        points,
        task.sampling_weights,
        options.k,
        options.partitioner,
        seed=seed,
        least_share=least_share,
    )
    grouping = Grouping(predictor, partition)
    grouping = grouping.ordered(partition.label(points), points.mean(axis=1), task.sampling_weights)

    folds = random_folds(task.units, task.arm, _FOLDS, rng)
    held_out = folds == np.arange(folds.max() + 1)[:, None]

    def members() -> list[Embedding]:
        ranked = subsample_rows(len(points), _MOST_RANKED_ROWS)
        features = task.features.take(ranked)
        final = np.sort(points[ranked], axis=0)
        return [_quantile_mapped(fit(np.flatnonzero(~rows)), features, final) for rows in held_out]

    return Learned(grouping, members, held_out, None)


def _quantile_mapped(model: Predictor, features: Features, final: np.ndarray) -> Embedding:
    """The model, with each prediction replaced by the sorted `final` one of the same mid-rank.

    Shrinkage differs from fold to fold, so a fold's raw predictions can all fall on one side of
    the final thresholds although they rank its rows well.
    """
    reference = np.sort(model.embed(features), axis=0)

    def embed(new: Features) -> np.ndarray:
        columns = []
        for contrast, values in enumerate(model.embed(new).T):
            low = np.searchsorted(reference[:, contrast], values, "left")
            high = np.searchsorted(reference[:, contrast], values, "right")
            columns.append(final[np.minimum((low + high) // 2, len(final) - 1), contrast])
        return np.column_stack(columns)

    return embed


def _sparse_fitter(task: EffectTask) -> _Fitter:
    all_inputs = inputs_of(task.features)
    all_shapes = shape_values(task.basis.shapes, all_inputs)

    def fit(rows: np.ndarray | slice) -> Predictor:
        inputs = np.ascontiguousarray(all_inputs[:, rows])
        shapes = np.ascontiguousarray(all_shapes[:, rows])
        fits = [
            _shrunken_fit(task.basis, inputs, shapes, pseudo_outcome[rows], weights[rows] + 1e-12)
            for pseudo_outcome, weights in zip(task.pseudo_outcomes, task.weights, strict=True)
        ]
        terms, slopes = zip(*fits, strict=True)
        return EffectPredictor(terms, slopes)

    return fit


def _foreign_fitter(task: EffectTask, options: Options, seed: int) -> _Fitter:
    if is_module(options.learner) or is_classifier(options.learner):
        raise CflstatError(
            f"{arg('target', 'effect')} learns from continuous scores, so {arg('learner')} must be"
            " a regressor."
        )
    sparse = needs_sparse(options.learner, task.features)
    x = task.features.matrix(sparse)

    def fit(rows: np.ndarray | slice) -> Predictor:
        models = []
        for pseudo_outcome, weights in zip(task.pseudo_outcomes, task.weights, strict=True):
            used = np.arange(x.shape[0])[rows][weights[rows] > 0]
            models.append(
                fit_copy(options.learner, x[used], pseudo_outcome[used], weights[used], seed)
            )
        return RegressorPredictor(tuple(models), sparse)

    return fit


def _shrunken_fit(
    basis: Basis,
    inputs: np.ndarray,
    shapes: np.ndarray,
    pseudo_outcome: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Terms and their slopes, from three fits whose sum is our own estimator.

    Terms that forward selection finds get their least-squares slopes. What they leave unexplained
    is fitted twice with shrinkage: as one further term, and as many small linear slopes. So a
    signal that is too weak to be selected still orders the rows.
    """
    weights = weights / weights.mean()
    pseudo_outcome = _winsorised(pseudo_outcome, weights)
    selector = Selector(basis, inputs, shapes, weights)
    constant = np.ones((1, len(pseudo_outcome)))
    selected = selector.select(pseudo_outcome, constant)
    regressors = np.vstack([term_values(selected, inputs), constant])
    gram = (regressors * weights) @ regressors.T + JITTER * np.eye(len(regressors))
    coefficients = np.linalg.solve(gram, regressors @ (weights * pseudo_outcome))
    residual = pseudo_outcome - coefficients @ regressors

    probable, averaged_slopes = _one_further_term(basis.prior, *selector.marginal_slopes(residual))
    linear = basis.slopes[:_MOST_SLOPES]
    ridge_slopes = _averaged_ridge(shapes[basis.pairs[linear, 0]], residual, weights)
    terms = np.concatenate([selected, basis.terms(probable), basis.terms(linear)])
    return terms, np.r_[coefficients[:-1], averaged_slopes, ridge_slopes]


def _winsorised(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sizes = np.abs(values * weights)
    cap = 1e-12 + max(
        _CAP_QUANTILES * np.quantile(sizes, _CAP_QUANTILE),
        _CAP_ROOT_MEAN_SQUARES * np.sqrt(np.mean(sizes**2)),
    )
    return values * np.minimum(1, cap / (sizes + 1e-12))


def _one_further_term(
    prior: np.ndarray, slopes: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The most probable terms and their posterior mean slopes, if at most one term is real.

    This is the single-effect regression of Wang, Sarkar, Carbonetto and Stephens (2020), with even
    prior odds that no term is real. Term j's posterior odds against none are
    prior_j * exp(z_j^2 / 2 * g / (1 + g)) / sqrt(1 + g).
    """
    log_odds = np.log(prior / _SINGLE_TERM_PENALTY)
    log_odds += _SINGLE_TERM_SHRINKAGE / 2 * slopes**2 / variances
    posterior = softmax(np.r_[log_odds, 0])[:-1]
    probable = np.argsort(-posterior)[:_MOST_AVERAGED_TERMS]
    return probable, _SINGLE_TERM_SHRINKAGE * (posterior * slopes)[probable]


def _averaged_ridge(x: np.ndarray, residual: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Ridge slopes, averaged over prior variances v by their posterior probability.

    `x` is regressors by rows. Along a principal axis with eigenvalue d, where c is the covariance
    with the residual and s^2 d its sampling variance, the posterior mean is c v / (1 + v d). Twice
    the log marginal likelihood is the sum over axes of c^2 v / (1 + v d) / s^2 - log(1 + v d).
    This is the normal linear model of Lindley and Smith (1972).
    """
    rows = len(residual)
    x = x - (x @ weights / rows)[:, None]
    eigenvalues, axes = np.linalg.eigh((x * weights) @ x.T / rows)
    sampling_variance = np.mean((weights * residual) ** 2) / rows + 1e-24
    covariances = axes.T @ (x @ (weights * residual)) / rows
    variances = _SLOPE_VARIANCES[:, None]
    shrinkage = variances / (1 + variances * eigenvalues)
    log_determinants = np.log1p(variances * eigenvalues).sum(axis=1)
    log_likelihoods = (shrinkage @ covariances**2 / sampling_variance - log_determinants) / 2
    posterior = softmax(log_likelihoods + np.log(_SLOPE_VARIANCE_ODDS))
    return axes @ (posterior @ shrinkage * covariances)
