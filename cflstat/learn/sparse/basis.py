"""A dictionary of simple shapes in the covariates: slopes, curves, steps and their products.

It is built without the outcome. Products are never stored: one matrix product sums them all. The
dictionary and its prior are our own; products of steps resemble the rules of RuleFit (Friedman and
Popescu 2008).
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from cflstat._base.folds import subsample_rows
from cflstat.data.disclosure import MOST_ANSWERS, pooled
from cflstat.learn.features import Features

# Enough rows to place quantiles; more would only cost time.
_FITTING_ROWS = 5_000
# The number of products is quadratic in the shapes that may be multiplied.
_MOST_MULTIPLICANDS = 200
# Only a large factor's commonest levels have enough rows to be selected.
_MOST_LEVELS = 200
# Shapes times rows in memory at once, though never so few rows that selection is hopeless.
_MOST_CELLS = 50_000_000
_FEWEST_AFFORDABLE_ROWS = 2_000

# Steps are tried at every 5% of a covariate. Small samples cannot tell so many apart, and wide
# tables cannot afford them: these get deciles, quartiles or the median.
_VIGINTILES, _DECILES, _QUARTILES, _MEDIAN = 19, 9, 3, 1
_SMALL_SAMPLE = 3_000
_WIDE_TABLE = 150
_VERY_WIDE_TABLE = 500
# Steps alone can fit a covariate with up to this many values, so it gets no bumps or kinks.
_MOST_DISCRETE_VALUES = 10
# Bumps cover the range, tails included. Kinks are only at the inner three of these quantiles.
_KNOT_QUANTILES = np.array([0.03, 0.2, 0.5, 0.8, 0.97])
# A bump has an SD of 0.58 of the covariate's, so neighbours overlap. The cap on the squared
# distance avoids denormal floats. Saved fits depend on both.
_BUMP_NARROWNESS = 1.5
_BUMP_CAP = 20

# A product must be non-zero in enough rows to estimate its slope: a margin times a number of rows,
# which as a share of the sample is kept within bounds.
_SUPPORT_MARGIN = 1.5
_SUPPORT_ROWS = 15
_SUPPORT_SHARES = (0.02, 0.2)
# A corner that holds more rows than this is nearly the constant.
_LARGEST_CORNER = 0.9


class Kind(IntEnum):
    """The function that a shape applies to its input. Saved fits hold these numbers."""

    ONE = 0
    LINE = 1
    SQUARE = 2
    KINK = 3
    BUMP = 4
    ABOVE = 5
    BELOW = 6
    LEVEL = 7


class _Family(IntEnum):
    """Terms that share one prior weight. A corner is a product of two steps."""

    SLOPE = 0
    CURVE = 1
    STEP = 2
    CORNER = 3
    OTHER_PRODUCT = 4


# By family. Steps and corners get the most, because macrostates are regions with boundaries.
_FAMILY_WEIGHTS = np.array([0.2, 0.04, 0.28, 0.45, 0.03])

STEPS = (Kind.ABOVE, Kind.BELOW)
_CURVES = (Kind.SQUARE, Kind.KINK, Kind.BUMP)
_FUNCTIONS: dict[Kind, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    Kind.LINE: lambda x, at: x,
    Kind.SQUARE: lambda x, at: x * x,
    Kind.KINK: lambda x, at: np.abs(x - at),
    Kind.BUMP: lambda x, at: np.exp(-_BUMP_NARROWNESS * np.minimum((x - at) ** 2, _BUMP_CAP)),
    Kind.ABOVE: np.greater,
    Kind.BELOW: np.less_equal,
    Kind.LEVEL: np.equal,
}

# (input, kind, location)
type _Shape = tuple[int, Kind, float]


def inputs_of(features: Features) -> np.ndarray:
    """Inputs by rows: the dense columns, then the codes of large factors."""
    return np.ascontiguousarray(np.hstack([features.dense, features.codes], dtype=np.float32).T)


def shape_values(shapes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Shapes by rows. A shape is (input, kind, location)."""
    values = np.ones((len(shapes), inputs.shape[1]), np.float32)
    for kind, function in _FUNCTIONS.items():
        which = np.flatnonzero(shapes[:, 1] == kind.value)
        if len(which):
            values[which] = function(inputs[shapes[which, 0].astype(int)], shapes[which, 2:])
    return values


def term_values(terms: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Terms by rows. A term is a pair of shapes, multiplied; the second may be the constant."""
    return shape_values(terms[:, 0], inputs) * shape_values(terms[:, 1], inputs)


@dataclass(frozen=True, eq=False)
class Basis:
    """`pairs` gives the positions in `shapes` of each term's two shapes.

    The first `single_count` terms are one shape times the constant. The others are products among
    the first `multiplicand_count` shapes. `prior` sums to 1, and says how plausible each term is
    before any outcome is seen.
    """

    shapes: np.ndarray
    pairs: np.ndarray
    single_count: int
    multiplicand_count: int
    prior: np.ndarray

    def terms(self, which: np.ndarray) -> np.ndarray:
        return self.shapes[self.pairs[which]]

    @property
    def slopes(self) -> np.ndarray:
        """The positions of the terms that are linear in one input."""
        return np.flatnonzero(self.shapes[self.pairs[: self.single_count, 0], 1] == Kind.LINE)

    def affordable_rows(self, most: int) -> int:
        """How many rows' shapes may be held in memory at once."""
        return int(np.clip(_MOST_CELLS // len(self.shapes), _FEWEST_AFFORDABLE_ROWS, most))

    def sums(self, shapes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each term's weighted sum over rows, given the shapes' values."""
        weights = weights.astype(np.float32)
        multiplicands = shapes[: self.multiplicand_count]
        gram = (multiplicands * weights) @ multiplicands.T
        singles = (shapes @ weights)[self.pairs[: self.single_count, 0]]
        first, second = self.pairs[self.single_count :].T
        return np.concatenate([singles, gram[first, second]], dtype=float)


def build_basis(features: Features) -> Basis:
    sample = features.take(subsample_rows(len(features), _FITTING_ROWS))
    inputs = inputs_of(sample)
    width = sample.dense.shape[1]
    margins = [_Margin(column, inputs[column]) for column in range(width)]
    margins = [margin for margin in margins if len(margin.distinct) > 1]

    plain = [margin for margin in margins if margin.column < sample.plain]
    multiplicands = [(0, Kind.ONE, 0.0), *_multiplicands(plain)]
    cuts = _cut_count(len(features), width)
    singles = [shape for margin in margins for shape in _single_shapes(margin, cuts)]
    for column in range(width, len(inputs)):
        levels, counts = np.unique(inputs[column], return_counts=True)
        commonest = levels[np.argsort(-counts)[:_MOST_LEVELS]]
        singles += [(column, Kind.LEVEL, level) for level in commonest]
    shapes = np.array([*multiplicands, *singles], dtype=np.float32)

    count = len(multiplicands)
    least_support = _SUPPORT_MARGIN * np.clip(_SUPPORT_ROWS / len(features), *_SUPPORT_SHARES)
    products, product_families, product_support = _products(
        shapes[:count], inputs, float(least_support)
    )
    single_pairs = np.column_stack([np.arange(count, len(shapes)), np.zeros(len(singles), int)])
    single_families = np.array([_family_of(kind) for _, kind, _ in singles], dtype=int)
    single_support = (shape_values(shapes[count:], inputs) != 0).mean(axis=1)
    prior = _prior(np.r_[single_families, product_families], np.r_[single_support, product_support])
    return Basis(shapes, np.vstack([single_pairs, products]), len(singles), count, prior)


class _Margin:
    """One input's distribution, from which its shapes' locations are taken."""

    def __init__(self, column: int, values: np.ndarray) -> None:
        self.column = column
        self._ordered = np.sort(values)
        self.distinct = self._ordered[np.r_[True, self._ordered[1:] > self._ordered[:-1]]]

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """Pooled where they are measurements, because an effect's terms are saved with them."""
        quantiles = self._ordered[(shares * (len(self._ordered) - 1)).astype(np.intp)]
        if len(self.distinct) > MOST_ANSWERS:
            return pooled(self._ordered, quantiles)
        return quantiles

    def thresholds(self, count: int) -> np.ndarray:
        """From one to `count` places for a step, each with some rows above it."""
        if len(self.distinct) <= count + 1:
            places = self.distinct
        else:
            places = self.quantiles(np.arange(1, count + 1) / (count + 1))
        places = places[places < self.distinct[-1]]
        return np.unique(places) if len(places) else self.distinct[-2:-1]


def _cut_count(rows: int, width: int) -> int:
    if width > _VERY_WIDE_TABLE:
        return _MEDIAN
    if width > _WIDE_TABLE:
        return _QUARTILES
    return _DECILES if rows < _SMALL_SAMPLE else _VIGINTILES


def _multiplicands(margins: list[_Margin]) -> list[_Shape]:
    """Slopes, and steps on the finest grid that is affordable. A dummy's steps are its slope."""
    for cuts in (_QUARTILES, _MEDIAN):
        shapes = [(margin.column, Kind.LINE, 0.0) for margin in margins if len(margin.distinct) > 2]
        for margin in margins:
            shapes += [
                (margin.column, kind, at) for at in margin.thresholds(cuts) for kind in STEPS
            ]
        if len(shapes) <= _MOST_MULTIPLICANDS:
            return shapes
    return [(margin.column, Kind.LINE, 0.0) for margin in margins[:_MOST_MULTIPLICANDS]]


def _single_shapes(margin: _Margin, cuts: int) -> list[_Shape]:
    column = margin.column
    shapes = [(column, Kind.LINE, 0.0)]
    if len(margin.distinct) > 2:
        shapes += [(column, Kind.ABOVE, at) for at in margin.thresholds(cuts)]
        shapes.append((column, Kind.SQUARE, 0.0))
    if len(margin.distinct) > _MOST_DISCRETE_VALUES and cuts > _QUARTILES:
        knots = margin.quantiles(_KNOT_QUANTILES)
        shapes += [(column, Kind.BUMP, knot) for knot in np.unique(knots)]
        shapes += [(column, Kind.KINK, knot) for knot in np.unique(knots[1:-1])]
    return shapes


def _products(
    multiplicands: np.ndarray, inputs: np.ndarray, least_support: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The usable pairs of shapes, their families, and the share of rows where each is non-zero."""
    column, kind = multiplicands[:, :2].T.astype(int)
    first, second = np.triu_indices(len(multiplicands), 1)
    non_zero = (shape_values(multiplicands, inputs) != 0).astype(np.float32)
    support = (non_zero @ non_zero.T)[first, second] / inputs.shape[1]
    is_step = np.isin(kind, STEPS)
    is_corner = is_step[first] & is_step[second]

    usable = (kind[first] != Kind.ONE) & (column[first] != column[second])
    usable &= support >= least_support
    usable &= ~is_corner | (support < _LARGEST_CORNER)
    families = np.where(is_corner, _Family.CORNER, _Family.OTHER_PRODUCT)
    return np.column_stack([first, second])[usable], families[usable], support[usable]


def _family_of(kind: Kind) -> _Family:
    if kind is Kind.LINE:
        return _Family.SLOPE
    return _Family.CURVE if kind in _CURVES else _Family.STEP


def _prior(families: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Each family's weight, shared among its terms.

    A step or corner that holds a share s of the rows gets a part proportional to (s (1 - s))^2,
    because an even split shows an effect of a given size most clearly. Other terms share equally.
    """
    is_indicator = np.isin(families, (_Family.STEP, _Family.CORNER))
    parts = np.where(is_indicator, (support * (1 - support)) ** 2 + 1e-6, 1)
    family_totals = np.bincount(families, parts, len(_Family)) + 1e-12
    prior = parts * (_FAMILY_WEIGHTS / family_totals)[families]
    return prior / max(prior.sum(), 1e-12)
