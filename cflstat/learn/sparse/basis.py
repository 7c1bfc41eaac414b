"""A dictionary of simple shapes in the covariates: slopes, curves, steps and their products.

It is built without the outcome. Products are never stored: one matrix product sums them all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cflstat._base.folds import scatter
from cflstat.data.disclosure import MOST_ANSWERS, pooled
from cflstat.learn.features import Features

ONE, LINE, SQUARE, KINK, BUMP, ABOVE, BELOW, LEVEL = range(8)

_FITTING_ROWS = 5_000
_MOST_FACTORS = 200
_MOST_LEVELS = 200
_MOST_CELLS = 50_000_000
# Prior weight of each family of terms: slopes, curves, steps, corners and other products.
_FAMILY_WEIGHTS = np.array([0.2, 0.04, 0.28, 0.45, 0.03])


_FUNCTIONS: dict[int, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    LINE: lambda x, at: x,
    SQUARE: lambda x, at: x * x,
    KINK: lambda x, at: np.abs(x - at),
    BUMP: lambda x, at: np.exp(-1.5 * np.minimum((x - at) ** 2, 20)),
    ABOVE: np.greater,
    BELOW: np.less_equal,
    LEVEL: np.equal,
}


def inputs_of(features: Features) -> np.ndarray:
    """Inputs by rows: the dense columns, then the codes of large factors."""
    return np.ascontiguousarray(np.hstack([features.dense, features.codes], dtype=np.float32).T)


def shape_values(shapes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Shapes by rows. A shape is (input, kind, location)."""
    values = np.ones((len(shapes), inputs.shape[1]), np.float32)
    for kind, function in _FUNCTIONS.items():
        which = np.flatnonzero(shapes[:, 1] == kind)
        if len(which):
            values[which] = function(inputs[shapes[which, 0].astype(int)], shapes[which, 2:])
    return values


def term_values(terms: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Terms by rows. A term is a pair of shapes, multiplied; the second may be the constant."""
    return shape_values(terms[:, 0], inputs) * shape_values(terms[:, 1], inputs)


@dataclass(frozen=True, eq=False)
class Basis:
    """`pairs` picks each term's shapes: `singles` terms, then products of the first `factors`.

    `prior` sums to 1 and says how plausible each term is before any outcome is seen.
    """

    shapes: np.ndarray
    pairs: np.ndarray
    singles: int
    factors: int
    prior: np.ndarray

    def terms(self, which: np.ndarray) -> np.ndarray:
        return self.shapes[self.pairs[which]]

    @property
    def slopes(self) -> np.ndarray:
        """The terms that are linear in one input."""
        return np.flatnonzero(self.shapes[self.pairs[: self.singles, 0], 1] == LINE)

    def affordable_rows(self, most: int) -> int:
        """How many rows' shapes may be held in memory at once."""
        return int(np.clip(_MOST_CELLS // len(self.shapes), 2_000, most))

    def sums(self, shapes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each term's weighted sum over rows, given the shapes' values."""
        weights = weights.astype(np.float32)
        factors = shapes[: self.factors]
        pairs = (factors * weights) @ factors.T
        left, right = self.pairs.T
        singles = (shapes @ weights)[left[: self.singles]]
        return np.concatenate(
            [singles, pairs[left[self.singles :], right[self.singles :]]], dtype=float
        )


def build_basis(features: Features) -> Basis:
    sample = features.take(scatter(len(features), _FITTING_ROWS))
    inputs = inputs_of(sample)
    width = sample.dense.shape[1]
    least = max(0.02, min(15 / len(features), 0.2))
    cuts = 1 if width > 500 else 3 if width > 150 else 9 if len(features) < 3_000 else 19
    ordered = np.sort(inputs[:width], axis=1)
    distinct = [column[np.r_[True, column[1:] > column[:-1]]] for column in ordered]
    varied = [at for at, values in enumerate(distinct) if len(values) > 1]

    def quantiles(column: int, shares: np.ndarray) -> np.ndarray:
        """Pooled where they are measurements, because an effect's terms are saved with them."""
        found = ordered[column][(shares * (len(sample) - 1)).astype(np.intp)]
        return pooled(ordered[column], found) if len(distinct[column]) > MOST_ANSWERS else found

    def thresholds(column: int, count: int) -> np.ndarray:
        shares = np.arange(1, count + 1) / (count + 1)
        values = distinct[column]
        found = values if len(values) <= count + 1 else quantiles(column, shares)
        return np.unique(found[found < values[-1]] if found.min() < values[-1] else values[-2:-1])

    factors: list[tuple[int, int, float]] = []
    plain = [column for column in varied if column < sample.plain]
    for count in (3, 1, 0):
        factors = [(c, LINE, 0) for c in plain if len(distinct[c]) > 2 or not count]
        for column in plain if count else ():
            factors += [(column, k, t) for t in thresholds(column, count) for k in (ABOVE, BELOW)]
        if len(factors) <= _MOST_FACTORS:
            break
    factors = factors[:_MOST_FACTORS]

    singles: list[tuple[int, int, float]] = []
    for column in varied:
        singles.append((column, LINE, 0))
        if len(distinct[column]) > 2:
            singles += [(column, ABOVE, t) for t in thresholds(column, cuts)]
            singles.append((column, SQUARE, 0))
        if len(distinct[column]) > 10 and cuts > 3:
            knots = quantiles(column, np.array([0.03, 0.2, 0.5, 0.8, 0.97]))
            singles += [(column, BUMP, knot) for knot in np.unique(knots)]
            singles += [(column, KINK, knot) for knot in np.unique(knots[1:-1])]
    for column in range(width, len(inputs)):
        levels, counts = np.unique(inputs[column], return_counts=True)
        singles += [(column, LEVEL, at) for at in levels[np.argsort(-counts)[:_MOST_LEVELS]]]

    shapes = np.array([(0, ONE, 0), *factors, *singles], dtype=np.float32)
    source, kind = shapes[:, :2].T.astype(int)
    first = 1 + len(factors)
    alone = np.arange(first, len(kind))
    left, right = np.triu_indices(first, 1)
    present = (shape_values(shapes[:first], inputs) != 0).astype(np.float32)
    support = (present @ present.T)[left, right] / len(sample)
    stepped = (kind[left] >= ABOVE) & (kind[right] >= ABOVE)
    usable = (left > 0) & (source[left] != source[right]) & (support >= 1.5 * least)
    usable &= ~stepped | (support < 0.9)
    pairs = np.column_stack([np.r_[alone, left[usable]], np.r_[0 * alone, right[usable]]])

    family = np.r_[np.array([0, 0, 1, 1, 1, 2, 2, 2])[kind[alone]], np.where(stepped[usable], 3, 4)]
    # A step that splits the rows evenly shows an effect of a given size most clearly.
    share = np.r_[(shape_values(shapes[first:], inputs) != 0).mean(axis=1), support[usable]]
    evenness = np.where(np.isin(family, (2, 3)), (share * (1 - share)) ** 2 + 1e-6, 1)
    prior = evenness * (_FAMILY_WEIGHTS / (np.bincount(family, evenness, 5) + 1e-12))[family]
    return Basis(shapes, pairs, len(alone), first, prior / max(prior.sum(), 1e-12))
