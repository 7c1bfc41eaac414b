"""Fitted models that place each row in a space where distance compares outcome distributions."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cflstat.learn.features import Features
from cflstat.learn.networks.network import Network
from cflstat.learn.sparse.basis import inputs_of, term_values


class Predictor(Protocol):
    def embed(self, features: Features) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    """Square roots of class probabilities, so that Euclidean distance is Hellinger distance.

    That is, |sqrt(p) - sqrt(q)| is sqrt(2) times the Hellinger distance between p and q.
    `linear_slopes` holds the slopes of a strongly shrunken linear term, which is added to the
    roots. It decides only where the network finds nothing, and there makes the groups depend less
    on the seed.
    """

    network: Network
    head_weights: np.ndarray
    linear_slopes: np.ndarray

    def probabilities(self, features: Features) -> np.ndarray:
        return self.network.outputs(features, len(self.head_weights))

    def embed(self, features: Features) -> np.ndarray:
        roots = np.sqrt(self.probabilities(features))
        if self.linear_slopes.size:
            roots += features.linear(self.linear_slopes)
        return weigh_heads(roots, self.head_weights)


@dataclass(frozen=True, eq=False)
class EffectPredictor:
    """For each contrast, a sum of terms that predicts its effect up to a constant."""

    terms: tuple[np.ndarray, ...]
    slopes: tuple[np.ndarray, ...]

    def embed(self, features: Features) -> np.ndarray:
        inputs = inputs_of(features)
        fits = zip(self.terms, self.slopes, strict=True)
        return np.column_stack([slopes @ term_values(terms, inputs) for terms, slopes in fits])


@dataclass(frozen=True, eq=False)
class ClassifierPredictor:
    """A user's classifier for each head; None where a head saw a single class.

    Such a head predicts its overall `shares`. Rows are embedded as by `NetworkPredictor`.
    """

    models: tuple[Any, ...]
    shares: np.ndarray
    head_weights: np.ndarray
    sparse: bool

    def probabilities(self, features: Features) -> np.ndarray:
        matrix = features.matrix(self.sparse)
        predicted = np.tile(self.shares, (len(features), 1, 1))
        for head, model in enumerate(self.models):
            if model is not None:
                predicted[:, head] = 0
                predicted[:, head, model.classes_] = model.predict_proba(matrix)
        return predicted.reshape(len(features), -1)

    def embed(self, features: Features) -> np.ndarray:
        return weigh_heads(np.sqrt(self.probabilities(features)), self.head_weights)


@dataclass(frozen=True, eq=False)
class RegressorPredictor:
    """A user's regressors, whose predicted means stand side by side."""

    models: tuple[Any, ...]
    sparse: bool

    def embed(self, features: Features) -> np.ndarray:
        matrix = features.matrix(self.sparse)
        return np.column_stack([model.predict(matrix) for model in self.models]).astype(float)


def probabilities(predictor: Any, features: Features) -> np.ndarray:
    """Rows by every head's classes, from any predictor but one of means or effects."""
    return predictor.probabilities(features)


def weigh_heads(roots: np.ndarray, head_weights: np.ndarray) -> np.ndarray:
    """Scale the roots so that squared distance is sum_h weight_h |sqrt(p_h) - sqrt(q_h)|^2.

    A head's weight is its arm's share of rows, since a small arm's distribution is mostly noise.
    """
    return roots * np.repeat(np.sqrt(head_weights), roots.shape[1] // len(head_weights))
