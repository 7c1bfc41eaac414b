"""Cross-fitted outcome models and propensities, from which scores are made.

Each row is predicted by models that were trained without its fold (Chernozhukov et al. 2018). Each
model stacks a sparse regression and a network, with non-negative weights that are fitted to their
out-of-fold predictions (Breiman 1996).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear, minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from cflstat._base.folds import MOST_TRAINING_ROWS, subsample_rows
from cflstat._base.runtime import chunks, in_threads
from cflstat.data.sampling import effective_size
from cflstat.learn.bins import Classes
from cflstat.learn.features import Features
from cflstat.learn.networks.losses import class_loss, squared_loss
from cflstat.learn.networks.network import Network
from cflstat.learn.networks.schedule import Schedule, schedule_for
from cflstat.learn.networks.training import LossGradient, Trainer
from cflstat.learn.sparse.basis import Basis, inputs_of, shape_values, term_values
from cflstat.learn.sparse.curves import fit_curves
from cflstat.learn.sparse.selection import Selector

_CHUNK = 50_000
# On fewer rows, threads cost more time than they save.
_THREADED_ROWS = 4_000
# Terms are selected on at most this many rows, to bound the time. Their slopes use all rows.
_SELECTION_ROWS = 20_000

# The regressions have a ridge penalty of 1, so a column that is scaled by s has one of 1 / s^2.
# That spares the intercept and the selected terms.
_INTERCEPT_SCALE = 100
_SELECTED_SCALE = 3
# Each of the p plain covariates also enters, to catch many small slopes, at a penalty of 30 p + 1.
_PENALTY_PER_COLUMN = 30
_MOST_LINEAR_COLUMNS = 300
# An arm's departures from the shared slopes are shrunk hard, since effects seldom vary much.
_DEPARTURE_PENALTY = 1_000
# Finer convergence of the logit would be lost in its sampling error.
_LOGIT_TOLERANCE = 1e-3

# With known propensities the outcome model only removes noise. A network needs rows to do that,
# and gets only this share of the usual steps.
_FEWEST_NETWORK_ROWS = 1_000
_EXPERIMENT_STEPS = 0.5
# From here the models' errors, not the rows, would limit an estimate. So curves are added, and the
# batch grows by its usual size for each multiple of this, up to a limit that bounds the time.
_LARGE_SAMPLE = 15_000
_LARGEST_BATCH_FACTOR = 4

# Above 1, so that stacking can undo some of a model's shrinkage.
_LARGEST_STACKING_WEIGHT = 1.5
# One useless parameter gains half a nat on average. The propensity model is ignored up to that
# gain, and phased in over the next three nats, so that noise does not become unequal weights.
_USELESS_GAIN = 0.5
_PHASE_IN_GAIN = 3
# A floor that keeps inverse propensities finite.
_LEAST_LOG_PROPENSITY = -25

# (fold, features) -> rows by arms, from the model that was trained without that fold
FoldModel = Callable[[int, Features], np.ndarray]
# For each fold, the terms that were selected without it
FoldTerms = list[np.ndarray]


class Predictions(NamedTuple):
    """`means` is variables by rows by arms. `propensities` rows by arms."""

    means: np.ndarray
    propensities: np.ndarray


@dataclass(frozen=True, eq=False)
class Stack:
    """`offset`, plus each model times its weight."""

    models: Sequence[FoldModel]
    weights: np.ndarray
    offset: np.ndarray

    def __call__(self, fold: int, features: Features) -> np.ndarray:
        total = np.tile(self.offset, (len(features), 1))
        for model, weight in zip(self.models, self.weights, strict=True):
            if weight:
                total += weight * model(fold, features)
        return total


@dataclass(frozen=True, eq=False)
class Nuisance:
    """The fitted models: one of `means` for each variable, and one for the propensities.

    These are softmax(logits(x) + shares_weight * log(shares)), or else `shares` themselves where
    they are known. Then `logits` is None.
    """

    means: Sequence[Stack]
    logits: Stack | None
    shares_weight: float

    def predict(self, features: Features, folds: np.ndarray, shares: np.ndarray) -> Predictions:
        """Each row from the models that left out its fold; for new rows, any fold will do."""
        arms = shares.shape[1]
        means = np.array([_by_fold(model, features, folds, arms) for model in self.means])
        if self.logits is None:
            return Predictions(means, shares)
        logits = _by_fold(self.logits, features, folds, arms)
        propensities = logits  # overwritten chunk by chunk, to save memory
        for rows in chunks(len(logits), _CHUNK):
            logs = log_softmax(logits[rows] + self.shares_weight * np.log(shares[rows]), axis=1)
            propensities[rows] = softmax(np.maximum(logs, _LEAST_LOG_PROPENSITY), axis=1)
        return Predictions(means, propensities)


class CrossFitter:
    """Fits, for each fold, models that are trained on the other folds."""

    def __init__(
        self,
        features: Features,
        basis: Basis,
        arm: np.ndarray,
        weights: np.ndarray,
        folds: np.ndarray,
        rng: np.random.Generator,
        device: str,
    ) -> None:
        self._rows = subsample_rows(len(folds), MOST_TRAINING_ROWS)
        self._features = features.take(self._rows)
        self._arm = arm[self._rows]
        self._arms = arm.max() + 1
        self._in_arm = self._arm[:, None] == np.arange(self._arms)
        self._weights = weights[self._rows]
        self._folds = folds[self._rows]
        self._training = [np.flatnonzero(self._folds != fold) for fold in range(folds.max() + 1)]
        self._basis = basis
        self._rng = rng
        self._device = device

    def fit(self, variables: np.ndarray, shares: np.ndarray, known: bool) -> Nuisance:
        """Model E(variable | x, arm) for each row of `variables`, and P(arm | x) unless `known`.

        `shares`, rows by arms, are the propensities if `known`, and otherwise a starting point.
        A term that predicts either the arm or a variable enters the regressions for both: double
        selection (Belloni, Chernozhukov and Hansen 2014).
        """
        targets, arm_means, scales = self._standardise(variables[:, self._rows])
        arm_dummies = [] if known else list(self._in_arm.T[1:])
        arm_terms, target_terms = self._select(targets, arm_dummies)

        logits = None
        shares_weight = 0.0
        if not known:
            terms = _union([*arm_terms, *target_terms])
            logits, shares_weight = self._propensity_model(shares[self._rows], terms)

        means = []
        for at, target in enumerate(targets):
            terms = _union([*arm_terms, target_terms[at]])
            models, weights = self._outcome_models(target, terms, known)
            means.append(Stack(models, scales[at] * weights, arm_means[at]))
        return Nuisance(means, logits, shares_weight)

    def _standardise(self, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The variables centred in each arm and scaled, their means by arm, and their scales."""
        weights = self._weights
        totals = np.array([np.bincount(self._arm, weights * v, self._arms) for v in variables])
        arm_means = totals / (weights @ self._in_arm + 1e-300)
        centred = variables - arm_means[:, self._arm]
        scales = np.sqrt(centred**2 @ weights / weights.sum())
        scales[scales <= 1e-12 * np.abs(arm_means).max(axis=1)] = 0  # only rounding error is left
        return centred / np.where(scales > 0, scales, np.inf)[:, None], arm_means, scales

    def _select(
        self, targets: np.ndarray, arm_dummies: list[np.ndarray]
    ) -> tuple[list[FoldTerms], list[FoldTerms]]:
        """The terms that predict each arm's dummy, and those that predict each target."""
        rows = subsample_rows(len(self._arm), self._basis.affordable_rows(_SELECTION_ROWS))
        inputs = inputs_of(self._features.take(rows))
        shapes = shape_values(self._basis.shapes, inputs)

        def select_without(fold: int) -> list[np.ndarray]:
            kept = self._folds[rows] != fold
            training = rows[kept]
            selector = Selector(
                self._basis,
                inputs.compress(kept, axis=1),
                shapes.compress(kept, axis=1),
                self._weights[training],
            )
            constant = np.ones((1, len(training)))
            intercepts = self._in_arm[training].T
            for_arms = [selector.select(dummy[training], constant) for dummy in arm_dummies]
            return for_arms + [selector.select(target[training], intercepts) for target in targets]

        apply = in_threads if len(rows) > _THREADED_ROWS else map
        by_fold = apply(select_without, range(len(self._training)))
        by_variable = [list(terms) for terms in zip(*by_fold, strict=True)]
        return by_variable[: len(arm_dummies)], by_variable[len(arm_dummies) :]

    def _outcome_models(
        self, target: np.ndarray, terms: FoldTerms, known: bool
    ) -> tuple[list[FoldModel], np.ndarray]:
        """The models of a standardised target, and their stacking weights."""
        rows = len(self._arm)
        slopes = [self._ridge(target, *fold) for fold in zip(self._training, terms, strict=True)]
        models: list[FoldModel] = [partial(_linear_predictor, terms, slopes)]
        if not known or rows >= _FEWEST_NETWORK_ROWS:
            loss = partial(squared_loss, values=target, in_arm=self._in_arm, weights=self._weights)
            network = self._network(np.zeros(self._arms), loss, self._schedule(known))
            models.append(partial(_network_means, network))
        predictions = self._out_of_fold(models)[:, self._in_arm]
        weights = _stacking_weights(predictions, target, self._weights)
        if not known and rows >= _LARGE_SAMPLE:
            residual = target - weights @ predictions
            curves = fit_curves(self._features, residual, self._weights, self._folds)
            models.append(curves)
            predictions = np.vstack([predictions, self._out_of_fold([curves])[:, self._in_arm]])
            weights = _stacking_weights(predictions, target, self._weights)
        return models, weights

    def _propensity_model(self, shares: np.ndarray, terms: FoldTerms) -> tuple[Stack, float]:
        """A stack of logits, and the weight of log(shares) beside it."""
        intercepts = np.log(self._weights @ self._in_arm / self._weights.sum() + 1e-12)
        slopes = [self._logit(*fold) for fold in zip(self._training, terms, strict=True)]
        classes = Classes(self._arm[:, None], (len(intercepts),))
        loss = partial(class_loss, classes=classes, weights=self._weights)
        network = self._network(intercepts, loss, self._schedule(known=False))
        models = [partial(_linear_predictor, terms, slopes), partial(_network_outputs, network)]

        departures = np.array([*self._out_of_fold(models), np.log(shares)]) - intercepts
        weights = _logit_stacking_weights(departures, intercepts, self._in_arm, self._weights)
        return Stack(models, weights[:-1], intercepts * (1 - weights.sum())), float(weights[-1])

    def _out_of_fold(self, models: Sequence[FoldModel]) -> np.ndarray:
        """Models by rows by arms."""
        return np.array([_by_fold(one, self._features, self._folds, self._arms) for one in models])

    def _schedule(self, known: bool) -> Schedule:
        usual = schedule_for(self._weights)
        if known:
            return replace(usual, steps=int(_EXPERIMENT_STEPS * usual.steps))
        factor = min(1 + len(self._arm) // _LARGE_SAMPLE, _LARGEST_BATCH_FACTOR)
        return replace(usual, batch=factor * usual.batch)

    def _network(
        self, intercepts: np.ndarray, loss: Callable[[Trainer], LossGradient], schedule: Schedule
    ) -> Network:
        """An ensemble with one member for each fold."""
        trainer = Trainer(self._features, intercepts, len(self._training), self._rng, self._device)
        trainer.train(self._training, loss(trainer), schedule)
        return trainer.network()

    def _ridge(self, target: np.ndarray, rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Slopes by arms: one ridge regression for all, and a shrunken departure for each.

        With G_a = X'WX and s_a = X'Wy in arm a, the shared slopes are b = (sum G + I)^-1 sum s,
        and arm a departs from them by (G_a + penalty * I)^-1 (s_a - G_a b).
        """
        x = _design_matrix(terms, self._features.take(rows))
        weighted = [x.T * (self._weights[rows] * in_arm) for in_arm in self._in_arm[rows].T]
        grams = np.array([one @ x for one in weighted])
        sums = np.array([one @ target[rows] for one in weighted])
        identity = np.eye(x.shape[1])
        shared = np.linalg.solve(grams.sum(axis=0) + identity, sums.sum(axis=0))
        departures = np.linalg.solve(
            grams + _DEPARTURE_PENALTY * identity, (sums - grams @ shared)[:, :, None]
        )
        return (shared + departures[:, :, 0]).T

    def _logit(self, rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Slopes by arms, of a multinomial logit with a ridge penalty of 1."""
        x = _design_matrix(terms, self._features.take(rows))
        model = LogisticRegression(
            solver="newton-cholesky", tol=_LOGIT_TOLERANCE, fit_intercept=False
        )
        model.fit(x, self._arm[rows], self._weights[rows])
        slopes = np.zeros((x.shape[1], self._arms))
        # With two classes, scikit-learn gives slopes for the second alone.
        slopes[:, model.classes_[-len(model.coef_) :]] = model.coef_.T
        return slopes


def stratum_levels(
    residual: np.ndarray, stratum: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """For each row, b * m, where m is its stratum's mean residual in the other folds.

    b is the slope of the residuals on m, clipped to [0, 1], so means that fail to predict are
    shrunk away. A sparse model leaves most strata out, and the standard error would then count
    their means as noise although stratified assignment balances them. The device is our own.
    """
    cell = stratum * (folds.max() + 1) + folds

    def sum_in_other_folds(values: np.ndarray) -> np.ndarray:
        return np.bincount(stratum, values)[stratum] - np.bincount(cell, values)[cell]

    means = sum_in_other_folds(weights * residual) / np.maximum(sum_in_other_folds(weights), 1e-9)
    slope = weights @ (means * residual) / (weights @ means**2 + 1e-300)
    return means * np.clip(slope, 0, 1)


def _by_fold(model: FoldModel, features: Features, folds: np.ndarray, arms: int) -> np.ndarray:
    """Rows by arms, each row from the model that left out its fold."""
    predictions = np.empty((len(folds), arms))

    def fill(chunk: slice) -> None:
        for fold in np.flatnonzero(np.bincount(folds[chunk])):
            rows = chunk.start + np.flatnonzero(folds[chunk] == fold)
            predictions[rows] = model(int(fold), features.take(rows))

    list(in_threads(fill, chunks(len(folds), _CHUNK)))
    return predictions


def _design_matrix(terms: np.ndarray, features: Features) -> np.ndarray:
    """The intercept, the selected terms and the plain covariates, each scaled for its penalty."""
    inputs = inputs_of(features)
    plain = inputs[: min(features.plain, _MOST_LINEAR_COLUMNS)]
    columns = [
        np.full((1, len(features)), _INTERCEPT_SCALE),
        _SELECTED_SCALE * term_values(terms, inputs),
        plain / np.sqrt(_PENALTY_PER_COLUMN * len(plain) + 1),
    ]
    return np.vstack(columns, dtype=float).T


def _linear_predictor(
    terms: FoldTerms, slopes: Sequence[np.ndarray], fold: int, features: Features
) -> np.ndarray:
    return _design_matrix(terms[fold], features) @ slopes[fold]


def _network_outputs(network: Network, fold: int, features: Features) -> np.ndarray:
    return network.member(fold).outputs(features)


def _network_means(network: Network, fold: int, features: Features) -> np.ndarray:
    outputs = _network_outputs(network, fold, features)
    outputs[:, 1:] += outputs[:, :1]  # `squared_loss` fits differences from the first arm
    return outputs


def _union(selections: Sequence[FoldTerms]) -> FoldTerms:
    return [np.unique(np.concatenate(terms), axis=0) for terms in zip(*selections, strict=True)]


def _stacking_weights(
    predictions: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Bounded weighted least squares of the target on `predictions`, which is models by rows."""
    root = np.sqrt(weights)
    bounds = (0, _LARGEST_STACKING_WEIGHT)
    return lsq_linear((predictions * root).T, target * root, bounds, method="bvls").x


def _logit_stacking_weights(
    departures: np.ndarray, intercepts: np.ndarray, in_arm: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The bounded maximum-likelihood a in P(arm) = softmax(intercepts + sum_m a_m departures_m).

    It is then shrunk to zero unless it clearly beats the intercepts alone.
    """
    rows = len(weights)

    def loss_and_gradient(stacking: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(intercepts + np.tensordot(stacking, departures, 1), axis=1)
        error = (np.exp(logs) - in_arm) * weights[:, None]
        return -weights @ logs[in_arm] / rows, np.tensordot(departures, error, 2) / rows

    zeros = np.zeros(len(departures))
    bounds = [(0, _LARGEST_STACKING_WEIGHT)] * len(departures)
    best = minimize(loss_and_gradient, zeros, jac=True, bounds=bounds)
    gain = (loss_and_gradient(zeros)[0] - best.fun) * effective_size(weights)
    return best.x * np.clip((gain - _USELESS_GAIN) / _PHASE_IN_GAIN, 0, 1)
