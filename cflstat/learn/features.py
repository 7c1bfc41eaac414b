"""Covariates as inputs to a learner. The coding never looks at the outcome."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
from scipy import sparse

from cflstat._base.errors import CflstatError, CflstatWarning, listing
from cflstat._base.folds import subsample_rows
from cflstat._base.limits import check_dummies
from cflstat._base.runtime import chunks, in_threads
from cflstat.data.column import Column
from cflstat.data.disclosure import pooled, rests_on_few
from cflstat.learn.patterns import detect, find_patterns

# Saved fits are evaluated with the next three constants, so changing one changes their format.
# A dummy is 0 or 2, so that a balanced one has the unit variance of a standardised number.
INDICATOR = 2.0
# Larger factors stay as codes, which the network looks up, so they never become dummies.
_MOST_DUMMIES = 32
# Standardised values are linear within this many SDs, which covers nearly all of a normal sample.
_LINEAR_SDS = 3

# Interactions with factors become inputs, up to this many columns. Networks find the others.
MOST_PRODUCTS = 500
# Enough rows to estimate quantiles, and means and patterns; more would only cost time.
_QUANTILE_ROWS = 20_000
_PATTERN_ROWS = 5_000
_CHUNK = 16_384

# The quantiles at 1%, 3%, ..., 99%, between which ranks are interpolated.
_KNOT_QUANTILES = np.linspace(0.01, 0.99, 50)
# The scale is the range from 5% to 95%, which outliers do not move, over its width in normal SDs.
_KNOT_AT_5, _KNOT_AT_95 = 2, -3
_NORMAL_RANGE = 3.3
# A covariate also enters as ranks if it correlates with them less than this. A normal one has 0.98.
_LEAST_RANK_CORRELATION = 0.93
# A value gets a dummy if more than a share of the rows hold it. The share is lower for a covariate
# with so few values that they may be answer codes. It also needs enough rows to learn from.
_SPIKE_SHARE = 0.03
_CODED_SPIKE_SHARE = 0.005
_MOST_CODED_VALUES = 15
_FEWEST_SPIKE_ROWS = 100

# In the search for patterns, a floor on SDs keeps rare dummies from being blown up.
_LEAST_PATTERN_SD = 0.3
# A covariate that patterns describe keeps at least this much of its scale, so it can still be used.
_LEAST_DAMPING = 0.25

# Products of variables, where a variable is given by the positions of its columns.
type Terms = Sequence[Sequence[Sequence[int]]]


@dataclass(frozen=True, eq=False)
class Features:
    """`dense` starts with `plain` columns, one a covariate or level; derived ones follow.

    `codes` has a column for each large factor, numbered on from the previous one up to `levels`.
    """

    dense: np.ndarray
    codes: np.ndarray
    plain: int
    levels: int

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: np.ndarray | slice) -> Features:
        return Features(self.dense[rows], self.codes[rows], self.plain, self.levels)

    def linear(self, slopes: np.ndarray) -> np.ndarray:
        """Rows by outputs, given slopes for the first dense columns and then for every level."""
        width = len(slopes) - self.levels
        values = (slopes[:width].T @ self.dense[:, :width].T).T
        if not self.levels:
            return values
        return values + slopes[width + self.codes].sum(axis=1)

    def matrix(self, is_sparse: bool = False) -> Any:
        """Standardised covariates and dummies, for a scikit-learn learner."""
        starts = np.arange(len(self) + 1) * self.codes.shape[1]
        entries = (np.ones(self.codes.size), self.codes.ravel(), starts)
        dummies = sparse.csr_matrix(entries, (len(self), self.levels))
        plain = self.dense[:, : self.plain]
        if is_sparse:
            return sparse.hstack([sparse.csr_matrix(plain.astype(float)), dummies], format="csr")
        check_dummies(len(self), self.levels)
        return np.hstack([plain, dummies.toarray()])


def out_of_fold_mean(
    members: Sequence[Callable[[Features], np.ndarray]], features: Features, held_out: np.ndarray
) -> np.ndarray:
    """Each row's mean prediction by the members that held it out (members by rows)."""
    predictions = [
        (rows, predict(features.take(rows)))
        for predict, rows in zip(members, held_out, strict=True)
        if rows.any()
    ]
    outputs = predictions[0][1].shape[1]
    total = np.zeros((len(features), outputs))
    for rows, predicted in predictions:
        total[rows] += predicted
    return total / held_out.sum(axis=0)[:, None]


@dataclass(frozen=True, eq=False)
class NumberCoding:
    """A number enters as (x - centre) / scale with its tails compressed, and as derived columns.

    `spikes` are values that many rows share, such as answer codes or zero earnings; each gets a
    dummy. `knots` are quantiles, kept when the covariate is skewed enough to need its ranks too.
    They and the centre are pooled, so that a saved fit holds nobody's value.
    """

    centre: float
    scale: float
    spikes: np.ndarray
    knots: np.ndarray
    has_missing: bool

    @classmethod
    def fit(cls, values: np.ndarray, has_missing: bool, rows: int) -> Self:
        """From `values`, which are a sample of the covariate's `rows` observed values."""
        distinct, counts = np.unique(values, return_counts=True)
        nothing = np.zeros(0)
        if len(distinct) <= 2:
            scale = np.ptp(distinct) / INDICATOR if len(distinct) == 2 else 1.0
            return cls(float(values.mean()), float(scale), nothing, nothing, has_missing)

        ordered = np.repeat(distinct, counts)
        quantiles = pooled(ordered, np.quantile(ordered, [0.5, *_KNOT_QUANTILES], method="nearest"))
        centre = float(quantiles[0])
        knots = np.sort(quantiles[1:])
        scale = (knots[_KNOT_AT_95] - knots[_KNOT_AT_5]) / _NORMAL_RANGE
        if scale <= 0:  # nearly every row has one value
            scale = values.std()

        ranks = (np.cumsum(counts) - counts / 2)[np.searchsorted(distinct, values)]
        standardised = _compress_tails((values - centre) / scale)
        is_skewed = np.corrcoef(ranks, standardised)[0, 1] < _LEAST_RANK_CORRELATION

        share = _CODED_SPIKE_SHARE if len(distinct) <= _MOST_CODED_VALUES else _SPIKE_SHARE
        is_spike = counts > share * len(values)
        is_spike &= counts * rows > _FEWEST_SPIKE_ROWS * len(values)
        spikes = distinct[is_spike]
        return cls(centre, float(scale), spikes, knots if is_skewed else nothing, has_missing)

    def plain(self, values: np.ndarray) -> list[np.ndarray]:
        """The standardised values, with missing ones at the centre and marked by a dummy."""
        missing = np.isnan(values)
        standardised = _compress_tails(np.where(missing, 0, values - self.centre) / self.scale)
        return [standardised, INDICATOR * missing] if self.has_missing else [standardised]

    def derived(self, values: np.ndarray) -> list[np.ndarray]:
        """A dummy for each spike, and the centred ranks if there are knots."""
        columns = [INDICATOR * (values == spike) for spike in self.spikes]
        if len(self.knots):
            distinct, first, ties = np.unique(self.knots, return_index=True, return_counts=True)
            ranks = (first + ties / 2) / len(self.knots) - 0.5
            # Uniform ranks have a variance of 1 / 12.
            columns.append(np.nan_to_num(np.sqrt(12) * np.interp(values, distinct, ranks)))
        return columns


@dataclass(frozen=True, eq=False)
class Covariate:
    """How one covariate is read: as a number (so too two or ordered levels) or as dummies.

    `rare` levels, which too few people hold, count as missing. A saved fit forgets their names,
    and then has None.
    """

    name: str
    levels: tuple[str, ...] | None
    number: NumberCoding | None
    has_missing: bool
    rare: tuple[str, ...] | None = ()

    @property
    def is_large(self) -> bool:
        return self.number is None and len(self.levels or ()) > _MOST_DUMMIES

    def values(self, column: Column) -> np.ndarray:
        """The column's values in the training data's coding."""
        if self.levels is None:
            if column.levels is not None:
                raise CflstatError(
                    f"{self.name!r} was numeric in the fit but is text here. Convert it to numbers."
                )
            return column.values
        if column.levels == self.levels:
            return column.values
        factor = column.as_factor()
        names = factor.levels or ()
        known = {*self.levels, *(self.rare or ())}
        if not known.issuperset(names):
            spellings = {_spelling(level): level for level in known}
            names = tuple(
                one if one in known else spellings.get(_spelling(one), one) for one in names
            )
        if unseen := sorted(set(names) - known):
            self._refuse_or_warn(unseen)
        return Column(self.name, factor.values, names).with_levels(self.levels).values

    def _refuse_or_warn(self, unseen: list[str]) -> None:
        """A level may pass for a rare one only if their names are lost and it is no misspelling."""
        known = {level.strip().casefold() for level in self.levels or ()}
        is_misspelt = any(level.strip().casefold() in known for level in unseen)
        if self.rare is not None or is_misspelt:
            raise CflstatError(
                f"{self.name!r} has levels that the fit never saw: {listing(unseen)}. Recode them"
                f" as one of {listing(self.levels or ())}, or as missing."
            )
        warnings.warn(
            f"{self.name!r} has the levels {listing(unseen)}, which were rare or absent in the fit."
            " Like its rare ones, they count as missing.",
            CflstatWarning,
            stacklevel=2,
        )

    @property
    def width(self) -> int:
        """The number of its plain columns, without the one that marks missing values."""
        return 1 if self.number is not None else len(self.levels or ())

    def plain(self, values: np.ndarray) -> list[np.ndarray]:
        if self.number is not None:
            return self.number.plain(values)
        dummies = [INDICATOR * (values == at) for at in range(len(self.levels or ()))]
        return [*dummies, INDICATOR * np.isnan(values)] if self.has_missing else dummies


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns covariates into centred `Features`.

    `products` are the sets of covariates, by position, whose plain columns are multiplied.
    `patterns` is plain columns by patterns (see `find_patterns`), and where there are any,
    `damping` scales each plain column.
    """

    covariates: tuple[Covariate, ...]
    means: np.ndarray
    patterns: np.ndarray
    damping: np.ndarray
    products: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def fit(cls, columns: Sequence[Column], terms: Terms | None = None) -> Self:
        covariates = tuple(_fit_covariate(column) for column in columns)
        products = _affordable(covariates, interactions(columns, terms))
        rows = subsample_rows(len(columns[0]), _PATTERN_ROWS)
        values = _aligned(covariates, [column.take(rows) for column in columns])
        uncentred = _uncentred(covariates, products, values)
        dense, plain = uncentred.dense, uncentred.plain
        means = dense.mean(axis=0, dtype=float) if dense.size else np.zeros(0)
        inputs = dense[:, :plain] - means[:plain]
        patterns = _patterns_among_numbers(covariates, inputs)
        return cls(covariates, means, patterns, _damping(inputs, patterns), products)

    def aligned(self, columns: Sequence[Column]) -> list[np.ndarray]:
        """Each column's values, with levels numbered as in the training data."""
        return _aligned(self.covariates, columns)

    def transform(self, columns: Sequence[Column]) -> Features:
        values = self.aligned(columns)
        rows = len(columns[0])
        first_row = self._encode([column[:1] for column in values])
        dense = np.empty((rows, first_row.dense.shape[1]), first_row.dense.dtype)
        codes = np.empty((rows, first_row.codes.shape[1]), first_row.codes.dtype)

        def fill(chunk: slice) -> None:
            encoded = self._encode([column[chunk] for column in values])
            dense[chunk] = encoded.dense
            codes[chunk] = encoded.codes

        list(in_threads(fill, chunks(rows, _CHUNK)))
        return Features(dense, codes, first_row.plain, first_row.levels)

    def _encode(self, values: Sequence[np.ndarray]) -> Features:
        features = _uncentred(self.covariates, self.products, values)
        dense, plain = features.dense, features.plain
        dense -= self.means.astype(np.float32)
        if self.patterns.size:
            detected = detect(dense[:, :plain], self.patterns).astype(np.float32)
            dense[:, :plain] *= self.damping.astype(np.float32)
            dense = np.hstack([dense, detected])
        return replace(features, dense=dense)


def interactions(columns: Sequence[Column], terms: Terms | None) -> list[tuple[int, ...]]:
    """The products of columns with a factor in them. Those of numbers are covariates already."""
    products = (positions for term in terms or () if len(term) > 1 for positions in product(*term))
    return [one for one in products if any(columns[at].levels is not None for at in one)]


def is_read_as_number(column: Column) -> bool:
    """Ordered levels, and two levels, need no dummies."""
    return column.levels is None or column.ordered or len(column.levels) <= 2


def _aligned(covariates: Sequence[Covariate], columns: Sequence[Column]) -> list[np.ndarray]:
    return [one.values(column) for one, column in zip(covariates, columns, strict=True)]


def _affordable(
    covariates: Sequence[Covariate], products: Sequence[tuple[int, ...]]
) -> tuple[tuple[int, ...], ...]:
    """The first products without a large factor, up to `MOST_PRODUCTS` columns in all."""
    small = [one for one in products if not any(covariates[at].is_large for at in one)]
    widths = np.cumsum([prod(covariates[at].width for at in one) for one in small])
    return tuple(small[: np.searchsorted(widths, MOST_PRODUCTS, "right")])


def _spelling(level: str) -> str:
    """R and Python spell logicals and infinite edges differently."""
    logical = {"TRUE": "1", "True": "1", "FALSE": "0", "False": "0"}
    return logical.get(level, level.replace(" Inf", "Inf").replace("Inf", "inf"))


def _fit_covariate(column: Column) -> Covariate:
    rare = tuple((column.levels or ())[at] for at in column.rare)
    if rare:
        column = column.with_levels(tuple(np.delete(np.array(column.levels, object), column.rare)))
    missing = column.missing
    has_missing = bool(missing.any())
    number = None
    if is_read_as_number(column):
        observed = column.values[~missing] if has_missing else column.values
        if not len(observed) or rests_on_few(observed):  # an infinite scale makes every value 0
            number = NumberCoding(0.0, np.inf, np.zeros(0), np.zeros(0), has_missing)
        else:
            sample = observed[subsample_rows(len(observed), _QUANTILE_ROWS)]
            number = NumberCoding.fit(sample, has_missing, len(observed))
    return Covariate(column.name, column.levels, number, has_missing, rare)


def _uncentred(
    covariates: Sequence[Covariate],
    products: Sequence[tuple[int, ...]],
    values: Sequence[np.ndarray],
) -> Features:
    """The features before centring, and without patterns."""
    plain: list[np.ndarray] = []
    derived: list[np.ndarray] = []
    codes: list[np.ndarray] = []
    levels = 0
    for covariate, column in zip(covariates, values, strict=True):
        if covariate.is_large:  # its first code stands for a missing value
            codes.append(levels + np.nan_to_num(column + 1).astype(np.int64))
            levels += len(covariate.levels or ()) + 1
            continue
        plain += [part.astype(np.float32) for part in covariate.plain(column)]
        if covariate.number is not None:
            derived += [part.astype(np.float32) for part in covariate.number.derived(column)]
    for positions in products:
        parts = (covariates[at].plain(values[at])[: covariates[at].width] for at in positions)
        plain += [np.prod(columns, axis=0, dtype=np.float32) for columns in product(*parts)]
    rows = len(values[0])
    dense = _stack(plain + derived, rows, np.float32)
    return Features(dense, _stack(codes, rows, np.int64), len(plain), levels)


def _stack(columns: list[np.ndarray], rows: int, dtype: type) -> np.ndarray:
    return np.stack(columns, axis=1) if columns else np.zeros((rows, 0), dtype)


def _patterns_among_numbers(covariates: Sequence[Covariate], inputs: np.ndarray) -> np.ndarray:
    """Plain columns by patterns. Factors' dummies, whose correlation is built in, have zeros."""
    is_number = np.zeros(inputs.shape[1], bool)
    start = 0
    for covariate in covariates:
        if not covariate.is_large:
            stop = start + covariate.width + int(covariate.has_missing)
            is_number[start:stop] = covariate.number is not None
            start = stop
    scale = np.maximum(inputs[:, is_number].std(axis=0), _LEAST_PATTERN_SD)
    directions = find_patterns(inputs[:, is_number] / scale)
    patterns = np.zeros((inputs.shape[1], directions.shape[1]))
    patterns[is_number] = directions / scale[:, None]
    return patterns


def _damping(inputs: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """(1 - R^2)^2 for each column on the detectors, so that penalised models prefer these."""
    if not patterns.size:
        return np.ones(inputs.shape[1])
    detected = detect(inputs, patterns)
    detected -= detected.mean(axis=0)
    residuals = inputs - detected @ np.linalg.lstsq(detected, inputs, rcond=None)[0]
    unexplained = (residuals.var(axis=0) + 1e-9) / (inputs.var(axis=0) + 1e-9)
    return np.clip(unexplained**2, _LEAST_DAMPING, 1)


def _compress_tails(standardised: np.ndarray) -> np.ndarray:
    """Linear near the centre and logarithmic beyond, so that outliers cannot steer a fit."""
    compressed = np.clip(standardised, -_LINEAR_SDS, _LINEAR_SDS)
    tails = np.flatnonzero(compressed != standardised)
    excess = standardised[tails] - compressed[tails]
    compressed[tails] += np.sign(excess) * np.log1p(np.abs(excess))
    return compressed
