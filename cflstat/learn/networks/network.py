"""A trained ensemble of small networks, which predicts in NumPy alone."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cflstat._base.runtime import chunks
from cflstat.learn.features import Features, out_of_fold_mean

_CHUNK = 1_024
# Far below this, exp gives denormal floats, which are slow.
_LEAST_LOGIT = -60


@dataclass(frozen=True, eq=False)
class Network:
    """Multilayer perceptrons with ReLU units, one for each member.

    Each of `layers` is members by outputs by inputs. `lookup` is members by levels by hidden
    units: the first layer's weights for the levels of large factors.
    """

    layers: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    lookup: np.ndarray

    def member(self, at: int) -> Network:
        one = slice(at, at + 1)
        return Network(
            tuple(layer[one] for layer in self.layers),
            tuple(bias[one] for bias in self.biases),
            self.lookup[one],
        )

    def outputs(self, features: Features, heads: int = 0) -> np.ndarray:
        """Rows by outputs, averaged over members: probabilities, if they form softmax `heads`."""
        result = np.empty((self.layers[-1].shape[1], len(features)), np.float32)
        for rows in chunks(len(features), _CHUNK):
            activations = self.layers[0] @ features.dense[rows].T
            activations += self.biases[0]
            for codes in features.codes[rows].T:
                activations += self.lookup[:, codes].swapaxes(1, 2)
            for layer, bias in zip(self.layers[1:], self.biases[1:], strict=True):
                activations = layer @ np.maximum(activations, 0, out=activations)
                activations += bias
            if heads:
                _softmax_in_place(activations, heads)
            result[:, rows] = activations.mean(axis=0)
        return result.T.astype(float)

    def out_of_fold(self, features: Features, held_out: np.ndarray, heads: int = 0) -> np.ndarray:
        """As `outputs`, but from only the members that held the row out (members by rows)."""
        members = [partial(self.member(at).outputs, heads=heads) for at in range(len(held_out))]
        return out_of_fold_mean(members, features, held_out)


def _softmax_in_place(logits: np.ndarray, heads: int) -> None:
    members, outputs, rows = logits.shape
    by_head = logits.reshape(members, heads, outputs // heads, rows)
    by_head -= by_head.max(axis=2, keepdims=True)
    np.exp(np.maximum(by_head, _LEAST_LOGIT, out=by_head), out=by_head)
    by_head /= by_head.sum(axis=2, keepdims=True)
