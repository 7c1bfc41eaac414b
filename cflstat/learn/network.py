"""A trained ensemble of small networks, which predicts in NumPy alone."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from cflstat.learn.features import Features

_CHUNK = 2_048


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer is members by outputs by inputs; `lookup` is members by levels by hidden units."""

    layers: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    lookup: np.ndarray

    def member(self, at: int) -> "Network":
        one = slice(at, at + 1)
        layers, biases = (tuple(a[one] for a in part) for part in (self.layers, self.biases))
        return Network(layers, biases, self.lookup[one])

    def outputs(self, features: Features, heads: int = 0) -> np.ndarray:
        """Rows by outputs, averaged over members: probabilities, if they form softmax `heads`."""
        result = np.empty((len(features), self.layers[-1].shape[1]))
        layers = [layer.astype(float) for layer in self.layers]
        for start in range(0, len(features), _CHUNK):
            rows = slice(start, start + _CHUNK)
            signal = layers[0] @ features.dense[rows].T.astype(float) + self.biases[0]
            for codes in features.codes[rows].T:
                signal += self.lookup[:, codes].swapaxes(1, 2)
            for layer, bias in zip(layers[1:], self.biases[1:], strict=True):
                signal = layer @ np.maximum(signal, 0, out=signal)
                signal += bias
            if heads:
                shape = signal.shape
                signal = softmax(signal.reshape(shape[0], heads, -1, shape[2]), axis=2)
                signal = signal.reshape(shape)
            result[rows] = signal.mean(axis=0).T
        return result

    def held_out(self, features: Features, unseen: np.ndarray, heads: int = 0) -> np.ndarray:
        """As `outputs`, but each row only from the members (rows of `unseen`) that never saw it."""
        total = np.zeros((len(features), self.layers[-1].shape[1]))
        for at, rows in enumerate(unseen):
            total[rows] += self.member(at).outputs(features.take(rows), heads)
        return total / unseen.sum(axis=0)[:, None]
