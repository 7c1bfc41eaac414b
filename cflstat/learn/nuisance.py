"""Cross-fitted predictions of outcomes and of treatment, from which scores are made.

Each blends a sparse regression with a network, weighted by how well they predict rows that
they have not seen.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear, minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from cflstat._base.folds import MOST_TRAINING_ROWS, scatter
from cflstat._base.runtime import chunks, in_threads
from cflstat.learn.bins import Classes
from cflstat.learn.conditional import schedule_for
from cflstat.learn.features import Features
from cflstat.learn.networks.losses import class_loss, squared_loss
from cflstat.learn.networks.network import Network
from cflstat.learn.networks.training import LossGradient, Trainer
from cflstat.learn.sparse.basis import Basis, inputs_of, shape_values, term_values
from cflstat.learn.sparse.curves import fit_curves
from cflstat.learn.sparse.selection import Selector
from cflstat.learn.task import effective_size

_SELECTION_ROWS = 20_000
_MOST_LINEAR_COLUMNS = 300
_LARGEST_BLEND_WEIGHT = 1.5
_CHUNK = 50_000
# With known chances the outcome model only removes noise, and a network needs rows to do that.
_FEWEST_NETWORK_ROWS = 1_000
# From here the models' errors, not the rows, would limit an estimate, so they are fitted harder.
_LARGE_SAMPLE = 15_000

# (fold, features) -> rows by arms, from the model that was trained without that fold
FoldModel = Callable[[int, Features], np.ndarray]
# For each fold, the terms that were chosen without it
FoldTerms = list[np.ndarray]


class Predictions(NamedTuple):
    """`means` is variables by rows by arms, and `chances` rows by arms."""

    means: np.ndarray
    chances: np.ndarray


@dataclass(frozen=True, eq=False)
class Blend:
    """`offset`, plus each model times its weight."""

    models: Sequence[FoldModel]
    weights: np.ndarray
    offset: np.ndarray

    def __call__(self, part: int, features: Features) -> np.ndarray:
        total = np.tile(self.offset, (len(features), 1))
        for model, weight in zip(self.models, self.weights, strict=True):
            if weight:
                total += weight * model(part, features)
        return total


@dataclass(frozen=True, eq=False)
class Nuisance:
    """The fitted models. `odds` is None where the chances are known."""

    means: Sequence[Blend]
    odds: Blend | None
    shares_weight: float

    def predict(self, features: Features, fold: np.ndarray, shares: np.ndarray) -> Predictions:
        """Each row from the models of its `fold`; for rows never trained on, any will do."""
        means = np.array([_by_fold(model, features, fold, shares.shape[1]) for model in self.means])
        if self.odds is None:
            return Predictions(means, shares)
        odds = _by_fold(self.odds, features, fold, shares.shape[1])
        for rows in chunks(len(odds), _CHUNK):
            logs = log_softmax(odds[rows] + self.shares_weight * np.log(shares[rows]), axis=1)
            odds[rows] = softmax(np.maximum(logs, -25), axis=1)
        return Predictions(means, odds)


class CrossFitter:
    """Fits, for each fold, models that are trained on the other folds."""

    def __init__(
        self,
        features: Features,
        basis: Basis,
        arm: np.ndarray,
        weights: np.ndarray,
        fold: np.ndarray,
        rng: np.random.Generator,
        device: str,
    ) -> None:
        self._pool = pool = scatter(len(fold), MOST_TRAINING_ROWS)
        self._features, self._arm, self._weights = features.take(pool), arm[pool], weights[pool]
        self._basis, self._fold, self._rng, self._device = basis, fold[pool], rng, device
        self._taken = self._arm[:, None] == np.arange(arm.max() + 1)
        self._trains = [np.flatnonzero(self._fold != part) for part in range(fold.max() + 1)]

    def fit(self, variables: np.ndarray, shares: np.ndarray, known: bool) -> Nuisance:
        """`shares` are the chances of each arm if `known`, and otherwise a starting point."""
        arm, weights, variables = self._arm, self._weights, variables[:, self._pool]
        levels = np.array([np.bincount(arm, weights * v, shares.shape[1]) for v in variables])
        levels = levels / (weights @ self._taken + 1e-300)
        centred = variables - levels[:, arm]
        scales = np.sqrt(centred**2 @ weights / weights.sum())
        scales[scales <= 1e-12 * np.abs(levels).max(axis=1)] = 0
        targets = centred / np.where(scales > 0, scales, np.inf)[:, None]

        for_arms, for_targets = self._select(targets, [] if known else list(self._taken.T[1:]))
        odds, shares_weight = None, 0.0
        if not known:
            # A confounder that either regression finds belongs in both.
            odds, shares_weight = self._odds(shares[self._pool], _joined([*for_arms, *for_targets]))
        effort = 1.0 if not known else 0.5 * (len(arm) >= _FEWEST_NETWORK_ROWS)
        means = []
        for target, own, level, scale in zip(targets, for_targets, levels, scales, strict=True):
            models = self._mean_models(target, _joined([*for_arms, own]), effort)
            guesses = self._guesses(models)[:, self._taken]
            blend = _blend_weights(guesses, target, weights)
            if not known and len(arm) >= _LARGE_SAMPLE:
                left = target - blend @ guesses
                models.append(fit_curves(self._features, left, weights, self._fold))
                guesses = np.vstack([guesses, self._guesses(models[-1:])[:, self._taken]])
                blend = _blend_weights(guesses, target, weights)
            means.append(Blend(models, scale * blend, level))
        return Nuisance(means, odds, shares_weight)

    def _select(
        self, targets: np.ndarray, arms: list[np.ndarray]
    ) -> tuple[list[FoldTerms], list[FoldTerms]]:
        """The terms that predict each arm, and each target."""
        rows = scatter(len(self._arm), self._basis.affordable_rows(_SELECTION_ROWS))
        inputs = inputs_of(self._features.take(rows))
        shapes = shape_values(self._basis.shapes, inputs)

        def without(part: int) -> FoldTerms:
            train = self._fold[rows] != part
            own = rows[train]
            own_inputs, own_shapes = inputs.compress(train, axis=1), shapes.compress(train, axis=1)
            selector = Selector(self._basis, own_inputs, own_shapes, self._weights[own])
            return [
                *(selector.select(taken[own], np.ones((1, len(own)))) for taken in arms),
                *(selector.select(target[own], self._taken[own].T) for target in targets),
            ]

        each = in_threads if len(rows) > 4_000 else map
        chosen = [list(own) for own in zip(*each(without, range(len(self._trains))), strict=True)]
        return chosen[: len(arms)], chosen[len(arms) :]

    def _mean_models(self, target: np.ndarray, terms: FoldTerms, effort: float) -> list[FoldModel]:
        def loss(trainer: Trainer) -> LossGradient:
            return squared_loss(trainer, target, self._taken, self._weights)

        fits = [self._regression(target, *fold) for fold in zip(self._trains, terms, strict=True)]
        regression = partial(_linear, terms, fits)
        if not effort:
            return [regression]
        network = self._network(np.zeros(self._taken.shape[1]), loss, effort)
        return [regression, partial(_network_means, network)]

    def _odds(self, shares: np.ndarray, terms: FoldTerms) -> tuple[Blend, float]:
        weights, taken = self._weights, self._taken
        start = np.log(weights @ taken / weights.sum() + 1e-12)

        def loss(trainer: Trainer) -> LossGradient:
            return class_loss(trainer, Classes(self._arm[:, None], (len(start),)), weights)

        fits = [self._logit(*fold) for fold in zip(self._trains, terms, strict=True)]
        models = [partial(_linear, terms, fits), partial(_outputs, self._network(start, loss, 1))]
        guesses = np.array([*self._guesses(models), np.log(shares)]) - start
        blend = _logit_blend(guesses, start, taken, weights)
        return Blend(models, blend[:-1], start * (1 - blend.sum())), float(blend[-1])

    def _guesses(self, models: Sequence[FoldModel]) -> np.ndarray:
        arms = self._taken.shape[1]
        return np.array([_by_fold(model, self._features, self._fold, arms) for model in models])

    def _network(
        self, start: np.ndarray, loss: Callable[[Trainer], LossGradient], effort: float
    ) -> Network:
        trainer = Trainer(self._features, start, len(self._trains), self._rng, self._device)
        schedule = schedule_for(self._weights)
        larger = min(1 + len(self._arm) // _LARGE_SAMPLE, 4) if effort == 1 else 1
        steps, batch = int(effort * schedule.steps), larger * schedule.batch
        trainer.train(self._trains, loss(trainer), replace(schedule, steps=steps, batch=batch))
        return trainer.network()

    def _regression(self, target: np.ndarray, rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """One regression for all arms, and a shrunken departure from it for each."""
        x = _design(terms, self._features.take(rows))
        weighted = [x.T * (self._weights[rows] * taken) for taken in self._taken[rows].T]
        grams = np.array([one @ x for one in weighted])
        sums = np.array([one @ target[rows] for one in weighted])
        ridge = np.eye(x.shape[1])
        shared = np.linalg.solve(grams.sum(axis=0) + ridge, sums.sum(axis=0))
        departures = np.linalg.solve(grams + 1_000 * ridge, (sums - grams @ shared)[:, :, None])
        return (shared + departures[:, :, 0]).T

    def _logit(self, rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Slopes of each arm's log-odds, up to a term that the arms share."""
        model = LogisticRegression(solver="newton-cholesky", tol=1e-3, fit_intercept=False)
        model.fit(_design(terms, self._features.take(rows)), self._arm[rows], self._weights[rows])
        slopes = np.zeros((model.coef_.shape[1], self._taken.shape[1]))
        slopes[:, model.classes_[-len(model.coef_) :]] = model.coef_.T
        return slopes


def stratum_levels(
    residual: np.ndarray, stratum: np.ndarray, weights: np.ndarray, fold: np.ndarray
) -> np.ndarray:
    """Each stratum's mean residual in the other folds, shrunk as far as it fails to predict.

    A sparse model leaves most strata out, and the standard error would then count their levels
    as noise although stratified assignment balances them.
    """
    cell = stratum * (fold.max() + 1) + fold

    def in_other_folds(values: np.ndarray) -> np.ndarray:
        return np.bincount(stratum, values)[stratum] - np.bincount(cell, values)[cell]

    level = in_other_folds(weights * residual) / np.maximum(in_other_folds(weights), 1e-9)
    return level * np.clip(weights @ (level * residual) / (weights @ level**2 + 1e-300), 0, 1)


def _by_fold(model: FoldModel, features: Features, fold: np.ndarray, arms: int) -> np.ndarray:
    predictions = np.empty((len(fold), arms))

    def fill(chunk: slice) -> None:
        for part in np.flatnonzero(np.bincount(fold[chunk])):
            rows = chunk.start + np.flatnonzero(fold[chunk] == part)
            predictions[rows] = model(int(part), features.take(rows))

    list(in_threads(fill, chunks(len(fold), _CHUNK)))
    return predictions


def _design(terms: np.ndarray, features: Features) -> np.ndarray:
    """Scaled so that a ridge of 1 spares the chosen terms and shrinks all other slopes hard."""
    inputs = inputs_of(features)
    slopes = inputs[: min(features.plain, _MOST_LINEAR_COLUMNS)]
    constant, chosen = np.full((1, len(features)), 100), term_values(terms, inputs)
    return np.vstack([constant, 3 * chosen, slopes / np.sqrt(30 * len(slopes) + 1)], dtype=float).T


def _linear(
    terms: FoldTerms, slopes: Sequence[np.ndarray], part: int, features: Features
) -> np.ndarray:
    return _design(terms[part], features) @ slopes[part]


def _outputs(network: Network, part: int, features: Features) -> np.ndarray:
    return network.member(part).outputs(features)


def _network_means(network: Network, part: int, features: Features) -> np.ndarray:
    outputs = _outputs(network, part, features)
    outputs[:, 1:] += outputs[:, :1]
    return outputs


def _joined(selections: Sequence[FoldTerms]) -> FoldTerms:
    return [np.unique(np.concatenate(terms), axis=0) for terms in zip(*selections, strict=True)]


def _blend_weights(guesses: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    root, bounds = np.sqrt(weights), (0, _LARGEST_BLEND_WEIGHT)
    return lsq_linear((guesses * root).T, target * root, bounds, method="bvls").x


def _logit_blend(
    guesses: np.ndarray, start: np.ndarray, taken: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Weights for guesses at the log-odds; they fade to zero unless they beat the constant."""

    def cost(blend: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(start + np.tensordot(blend, guesses, 1), axis=1)
        error = (np.exp(logs) - taken) * weights[:, None]
        return -weights @ logs[taken] / len(weights), np.tensordot(guesses, error, 2) / len(weights)

    nothing = np.zeros(len(guesses))
    best = minimize(cost, nothing, jac=True, bounds=[(0, _LARGEST_BLEND_WEIGHT)] * len(guesses))
    gain = (cost(nothing)[0] - best.fun) * effective_size(weights)
    return best.x * np.clip((gain - 0.5) / 3, 0, 1)
