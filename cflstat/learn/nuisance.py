"""Cross-fitted predictions of outcomes and of treatment, from which scores are made.

Each blends a sparse regression with a network, weighted by how well they predict rows that
they have not seen.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear, minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from cflstat.learn.basis import Basis, inputs_of, shape_values, term_values
from cflstat.learn.bins import Classes
from cflstat.learn.conditional import schedule_for
from cflstat.learn.features import Features
from cflstat.learn.losses import class_loss, squared_loss
from cflstat.learn.selection import Selector
from cflstat.learn.task import MOST_TRAINING_ROWS, effective_size
from cflstat.learn.training import LossGradient, Trainer
from cflstat.splits import scatter

_SELECTION_ROWS = 20_000
_MOST_LINEAR_COLUMNS = 300
_LARGEST_BLEND_WEIGHT = 1.5
_CHUNK = 50_000

# (fold, rows) -> rows by arms, from the model that was trained without that fold
FoldModel = Callable[[int, np.ndarray], np.ndarray]
# For each fold, the terms that were chosen without it
FoldTerms = list[np.ndarray]


class Predictions(NamedTuple):
    """`means` is variables by rows by arms, and `chances` rows by arms."""

    means: np.ndarray
    chances: np.ndarray


class CrossFitter:
    """Every prediction for a row comes from models trained on the other folds."""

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
        self._features, self._basis, self._arm, self._weights = features, basis, arm, weights
        self._rng, self._device = rng, device
        self._taken = arm[:, None] == np.arange(arm.max() + 1)
        self._pool = scatter(len(fold), MOST_TRAINING_ROWS)
        parts = range(fold.max() + 1)
        self._tests = [np.flatnonzero(fold == part) for part in parts]
        self._trains = [self._pool[fold[self._pool] != part] for part in parts]
        self._fold = fold

    def predict(self, variables: np.ndarray, shares: np.ndarray, known: bool) -> Predictions:
        """`shares` are the chances of each arm if `known`, and otherwise a starting point."""
        arm, weights = self._arm, self._weights
        levels = np.array([np.bincount(arm, weights * v) for v in variables])
        levels = levels / np.bincount(arm, weights)
        centred = variables - levels[:, arm]
        scales = np.sqrt(centred**2 @ weights / weights.sum())
        scales[scales <= 1e-12 * np.abs(levels).max(axis=1)] = 0
        targets = centred / np.where(scales > 0, scales, np.inf)[:, None]

        for_arms, for_targets = self._select(targets, [] if known else list(self._taken.T[1:]))
        chances = shares
        if not known:
            # A confounder that either regression finds belongs in both.
            chances = self._chances(shares, _joined([*for_arms, *for_targets]))
        means = [
            self._means(target, _joined([*for_arms, own]))
            for target, own in zip(targets, for_targets, strict=True)
        ]
        return Predictions(levels[:, None] + scales[:, None, None] * np.array(means), chances)

    def _select(
        self, targets: np.ndarray, arms: list[np.ndarray]
    ) -> tuple[list[FoldTerms], list[FoldTerms]]:
        """The terms that predict each arm, and each target."""
        rows = scatter(len(self._arm), self._basis.affordable_rows(_SELECTION_ROWS))
        inputs = inputs_of(self._features.take(rows))
        shapes = shape_values(self._basis.shapes, inputs)
        chosen: list[FoldTerms] = [[] for _ in range(len(arms) + len(targets))]
        for part in range(len(self._tests)):
            train = self._fold[rows] != part
            own = rows[train]
            own_inputs, own_shapes = inputs.compress(train, axis=1), shapes.compress(train, axis=1)
            selector = Selector(self._basis, own_inputs, own_shapes, self._weights[own])
            for at, variable in enumerate([*arms, *targets]):
                forced = np.ones((1, len(own))) if at < len(arms) else self._taken[own].T
                chosen[at].append(selector.select(variable[own], forced))
        return chosen[: len(arms)], chosen[len(arms) :]

    def _means(self, target: np.ndarray, terms: FoldTerms) -> np.ndarray:
        pool, weights = self._pool, self._weights

        def loss(trainer: Trainer) -> LossGradient:
            return squared_loss(trainer, target[pool], self._arm[pool], weights[pool])

        network = self._network(np.zeros(self._taken.shape[1]), loss)
        models = [self._regression(target, terms), lambda *where: _by_arm(network(*where))]
        guesses = np.array([self._held_out(model) for model in models])
        blend = _blend_weights(guesses[:, self._taken], target, weights)
        return np.tensordot(blend, guesses, 1)

    def _chances(self, shares: np.ndarray, terms: FoldTerms) -> np.ndarray:
        pool, weights, taken = self._pool, self._weights, self._taken
        start = np.log(weights @ taken / weights.sum())

        def loss(trainer: Trainer) -> LossGradient:
            return class_loss(trainer, Classes(self._arm[pool, None], (len(start),)), weights[pool])

        models = [
            self._logit(terms),
            self._network(start, loss),
            lambda _, rows: np.log(shares[rows]),
        ]
        guesses = np.array([self._held_out(model) for model in models]) - start
        blend = _logit_blend(guesses, start, taken, weights)
        odds = np.tensordot(blend, guesses, 1)
        return softmax(np.maximum(log_softmax(start + odds, axis=1), -25), axis=1)

    def _held_out(self, model: FoldModel) -> np.ndarray:
        predictions = np.empty(self._taken.shape)
        for part, test in enumerate(self._tests):
            for rows in np.array_split(test, len(test) // _CHUNK + 1):
                predictions[rows] = model(part, rows)
        return predictions

    def _network(self, start: np.ndarray, loss: Callable[[Trainer], LossGradient]) -> FoldModel:
        pool = self._pool
        trainer = Trainer(
            self._features.take(pool), start, len(self._tests), self._rng, self._device
        )
        trains = [np.searchsorted(pool, rows) for rows in self._trains]
        trainer.train(trains, loss(trainer), schedule_for(self._weights[pool]))
        network = trainer.network()
        return lambda part, rows: network.member(part).outputs(self._features.take(rows))

    def _design(self, terms: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Scaled so that a ridge of 1 spares the chosen terms and shrinks all other slopes hard."""
        features = self._features.take(rows)
        slopes = features.dense[:, : min(features.plain, _MOST_LINEAR_COLUMNS)]
        chosen = term_values(terms, inputs_of(features)).T
        constant = np.full((len(rows), 1), 100)
        return np.hstack(
            [constant, 3 * chosen, slopes / np.sqrt(30 * slopes.shape[1] + 1)], dtype=float
        )

    def _regression(self, target: np.ndarray, terms: FoldTerms) -> FoldModel:
        """One regression for all arms, and a shrunken departure from it for each."""
        fits = []
        for rows, own in zip(self._trains, terms, strict=True):
            x = self._design(own, rows)
            weighted = [x.T * (self._weights[rows] * taken) for taken in self._taken[rows].T]
            grams = np.array([one @ x for one in weighted])
            sums = np.array([one @ target[rows] for one in weighted])
            ridge = np.eye(x.shape[1])
            shared = np.linalg.solve(grams.sum(axis=0) + ridge, sums.sum(axis=0))
            departures = np.linalg.solve(grams + 1_000 * ridge, (sums - grams @ shared)[:, :, None])
            fits.append((shared + departures[:, :, 0]).T)
        return lambda part, rows: self._design(terms[part], rows) @ fits[part]

    def _logit(self, terms: FoldTerms) -> FoldModel:
        fits = [
            LogisticRegression(solver="newton-cholesky", tol=1e-3, fit_intercept=False).fit(
                self._design(own, rows), self._arm[rows], self._weights[rows]
            )
            for rows, own in zip(self._trains, terms, strict=True)
        ]
        return lambda part, rows: np.log(
            fits[part].predict_proba(self._design(terms[part], rows)) + 1e-12
        )


def _joined(selections: Sequence[FoldTerms]) -> FoldTerms:
    return [np.unique(np.concatenate(terms), axis=0) for terms in zip(*selections, strict=True)]


def _by_arm(outputs: np.ndarray) -> np.ndarray:
    outputs[:, 1:] += outputs[:, :1]
    return outputs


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
