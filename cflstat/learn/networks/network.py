"""A trained ensemble of small networks, which predicts in NumPy alone."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cflstat.learn.features import Features, from_unseen

_CHUNK = 1_024


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer is members by outputs by inputs; `lookup` is members by levels by hidden units."""

    layers: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    lookup: np.ndarray

    def member(self, at: int) -> Network:
        one = slice(at, at + 1)
        layers, biases = (tuple(a[one] for a in part) for part in (self.layers, self.biases))
        return Network(layers, biases, self.lookup[one])

    def outputs(self, features: Features, heads: int = 0) -> np.ndarray:
        """Rows by outputs, averaged over members: probabilities, if they form softmax `heads`."""
        result = np.empty((self.layers[-1].shape[1], len(features)), np.float32)
        for start in range(0, len(features), _CHUNK):
            rows = slice(start, start + _CHUNK)
            signal = self.layers[0] @ features.dense[rows].T
            signal += self.biases[0]
            for codes in features.codes[rows].T:
                signal += self.lookup[:, codes].swapaxes(1, 2)
            for layer, bias in zip(self.layers[1:], self.biases[1:], strict=True):
                signal = layer @ np.maximum(signal, 0, out=signal)
                signal += bias
            if heads:
                by_head = signal.reshape(len(signal), heads, -1, signal.shape[2])
                by_head -= by_head.max(axis=2, keepdims=True)
                np.exp(np.maximum(by_head, -60, out=by_head), out=by_head)  # denormals are slow
                by_head /= by_head.sum(axis=2, keepdims=True)
            result[:, rows] = signal.mean(axis=0)
        return result.T.astype(float)

    def held_out(self, features: Features, unseen: np.ndarray, heads: int = 0) -> np.ndarray:
        """As `outputs`, but each row only from the members (rows of `unseen`) that never saw it."""
        members = [partial(self.member(at).outputs, heads=heads) for at in range(len(unseen))]
        return from_unseen(members, features, unseen)
