"""Covariates as inputs to a learner. The coding never looks at the outcome."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from cflstat._base.errors import CflstatError, CflstatWarning, listing
from cflstat._base.folds import scatter
from cflstat._base.runtime import chunks, in_threads
from cflstat.data.column import Column
from cflstat.data.disclosure import pooled, rests_on_few
from cflstat.data.formula.design import Terms, check_dummies
from cflstat.learn.networks.patterns import detect, find_patterns

# Larger factors stay as codes, which the network looks up, so they never become dummies.
_MOST_DUMMIES = 32
_MOST_CODED_VALUES = 15
# The formula's interactions with factors become inputs, up to so many. Networks find the others.
MOST_PRODUCTS = 500
_FITTING_ROWS = 20_000
_PATTERN_ROWS = 5_000
_CHUNK = 16_384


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
        return values + slopes[width + self.codes].sum(axis=1) if self.levels else values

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


def from_unseen(
    members: Sequence[Callable[[Features], np.ndarray]], features: Features, unseen: np.ndarray
) -> np.ndarray:
    """Each row's mean prediction by the members (rows of `unseen`) that never saw it."""
    pairs = zip(members, unseen, strict=True)
    parts = [(rows, predict(features.take(rows))) for predict, rows in pairs if rows.any()]
    total = np.zeros((len(features), parts[0][1].shape[1]))
    for rows, predicted in parts:
        total[rows] += predicted
    return total / unseen.sum(axis=0)[:, None]


@dataclass(frozen=True, eq=False)
class NumberCoding:
    """`spikes` are values that many rows share, such as answer codes or zero earnings.

    `knots` are quantiles, kept when the covariate is skewed enough to need its ranks too. They and
    the centre are pooled, so that a saved fit holds nobody's value.
    """

    centre: float
    scale: float
    spikes: np.ndarray
    knots: np.ndarray
    has_missing: bool

    @classmethod
    def fit(cls, values: np.ndarray, has_missing: bool, rows: int) -> NumberCoding:
        distinct, counts = np.unique(values, return_counts=True)
        nothing = np.zeros(0)
        if len(distinct) <= 2:
            scale = np.ptp(distinct) / 2 if len(distinct) == 2 else 1.0
            return cls(float(values.mean()), float(scale), nothing, nothing, has_missing)
        ordered = np.repeat(distinct, counts)
        marks = pooled(
            ordered, np.quantile(ordered, [0.5, *np.linspace(0.01, 0.99, 50)], method="nearest")
        )
        centre, knots = float(marks[0]), np.sort(marks[1:])
        scale = max(knots[-3] - knots[2], 0.0) / 3.3 or values.std()
        ranks = (np.cumsum(counts) - counts / 2)[np.searchsorted(distinct, values)]
        squashed = _squash((values - centre) / scale)
        skewed = np.corrcoef(ranks, squashed)[0, 1] < 0.93
        share = 0.005 if len(distinct) <= _MOST_CODED_VALUES else 0.03
        spikes = distinct[(counts > share * len(values)) & (counts * rows > 100 * len(values))]
        return cls(centre, float(scale), spikes, knots if skewed else nothing, has_missing)

    def plain(self, values: np.ndarray) -> list[np.ndarray]:
        missing = np.isnan(values)
        standard = _squash(np.where(missing, 0, values - self.centre) / self.scale)
        return [standard, 2.0 * missing] if self.has_missing else [standard]

    def derived(self, values: np.ndarray) -> list[np.ndarray]:
        columns = [2.0 * (values == spike) for spike in self.spikes]
        if len(self.knots):
            distinct, first, ties = np.unique(self.knots, return_index=True, return_counts=True)
            ranks = (first + ties / 2) / len(self.knots) - 0.5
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
        names, known = factor.levels or (), {*self.levels, *(self.rare or ())}
        if not known.issuperset(names):
            spellings = {_spelling(level): level for level in known}
            names = tuple(
                one if one in known else spellings.get(_spelling(one), one) for one in names
            )
        if unseen := sorted(set(names) - known):
            self._meet(unseen)
        return Column(self.name, factor.values, names).with_levels(self.levels).values

    def _meet(self, unseen: list[str]) -> None:
        known = {level.strip().casefold() for level in self.levels or ()}
        if self.rare is not None or any(level.strip().casefold() in known for level in unseen):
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
        """Its plain columns, without the one that marks missing values."""
        return 1 if self.number is not None else len(self.levels or ())

    def plain(self, values: np.ndarray) -> list[np.ndarray]:
        if self.number is not None:
            return self.number.plain(values)
        dummies = [2.0 * (values == at) for at in range(len(self.levels or ()))]
        return [*dummies, 2.0 * np.isnan(values)] if self.has_missing else dummies


@dataclass(frozen=True, eq=False)
class Encoder:
    """`products` are the sets of covariates, by position, whose plain columns are multiplied."""

    covariates: tuple[Covariate, ...]
    means: np.ndarray
    patterns: np.ndarray
    damping: np.ndarray
    products: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def fit(cls, columns: Sequence[Column], terms: Terms | None = None) -> Encoder:
        covariates = tuple(_fit_covariate(column) for column in columns)
        products = _affordable(covariates, interactions(columns, terms))
        spread = scatter(len(columns[0]), _PATTERN_ROWS)
        some = [
            c.values(column.take(spread)) for c, column in zip(covariates, columns, strict=True)
        ]
        dense, _, plain = _raw(covariates, products, some)
        means = dense.mean(axis=0, dtype=float) if dense.size else np.zeros(0)
        inputs = dense[:, :plain] - means[:plain]
        numeric = np.array(
            [
                c.number is not None
                for c in covariates
                if not c.is_large
                for _ in c.plain(means[:1])
            ],
            dtype=bool,
        )
        numeric = np.pad(numeric, (0, plain - len(numeric)))
        scale = np.maximum(inputs[:, numeric].std(axis=0), 0.3)
        found = find_patterns(inputs[:, numeric] / scale)
        patterns = np.zeros((plain, found.shape[1]))
        patterns[numeric] = found / scale[:, None]
        return cls(covariates, means, patterns, _damping(inputs, patterns), products)

    def aligned(self, columns: Sequence[Column]) -> list[np.ndarray]:
        return [c.values(column) for c, column in zip(self.covariates, columns, strict=True)]

    def transform(self, columns: Sequence[Column]) -> Features:
        values, rows = self.aligned(columns), len(columns[0])
        like = self._encode([column[:1] for column in values])
        dense, codes = (np.empty((rows, x.shape[1]), x.dtype) for x in (like.dense, like.codes))

        def fill(chunk: slice) -> None:
            part = self._encode([column[chunk] for column in values])
            dense[chunk], codes[chunk] = part.dense, part.codes

        list(in_threads(fill, chunks(rows, _CHUNK)))
        return Features(dense, codes, like.plain, like.levels)

    def _encode(self, values: Sequence[np.ndarray]) -> Features:
        dense, codes, plain = _raw(self.covariates, self.products, values)
        dense -= self.means.astype(np.float32)
        if self.patterns.size:
            detected = detect(dense[:, :plain], self.patterns).astype(np.float32)
            dense[:, :plain] *= self.damping.astype(np.float32)
            dense = np.hstack([dense, detected])
        levels = sum(len(c.levels or ()) + 1 for c in self.covariates if c.is_large)
        return Features(dense, codes, plain, levels)


def interactions(columns: Sequence[Column], terms: Terms | None) -> list[tuple[int, ...]]:
    """The formula's products with a factor in them. Those of numbers are covariates already."""
    products = (positions for term in terms or () if len(term) > 1 for positions in product(*term))
    return [one for one in products if any(columns[at].levels is not None for at in one)]


def _affordable(
    covariates: Sequence[Covariate], products: Sequence[tuple[int, ...]]
) -> tuple[tuple[int, ...], ...]:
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
    has_missing, number = bool(missing.any()), None
    if column.levels is None or column.ordered or len(column.levels) <= 2:
        seen = column.values[~missing] if has_missing else column.values
        if not len(seen) or rests_on_few(seen):  # an infinite scale makes every value 0
            number = NumberCoding(0.0, np.inf, np.zeros(0), np.zeros(0), has_missing)
        else:
            spread = seen[scatter(len(seen), _FITTING_ROWS)]
            number = NumberCoding.fit(spread, has_missing, len(seen))
    return Covariate(column.name, column.levels, number, has_missing, rare)


def _raw(
    covariates: Sequence[Covariate],
    products: Sequence[tuple[int, ...]],
    values: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray, int]:
    plain: list[np.ndarray] = []
    derived: list[np.ndarray] = []
    codes: list[np.ndarray] = []
    offset = 0
    for covariate, column in zip(covariates, values, strict=True):
        if covariate.is_large:
            codes.append(offset + np.nan_to_num(column + 1).astype(np.int64))
            offset += len(covariate.levels or ()) + 1
            continue
        plain += [part.astype(np.float32) for part in covariate.plain(column)]
        if covariate.number is not None:
            derived += [part.astype(np.float32) for part in covariate.number.derived(column)]
    for positions in products:
        parts = (covariates[at].plain(values[at])[: covariates[at].width] for at in positions)
        plain += [np.prod(own, axis=0, dtype=np.float32) for own in product(*parts)]
    rows = len(values[0])
    return _stack(plain + derived, rows, np.float32), _stack(codes, rows, np.int64), len(plain)


def _stack(columns: list[np.ndarray], rows: int, dtype: type) -> np.ndarray:
    return np.stack(columns, axis=1) if columns else np.zeros((rows, 0), dtype)


def _damping(inputs: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Quieten the covariates that the detectors already describe, so that these are preferred."""
    if not patterns.size:
        return np.ones(inputs.shape[1])
    detected = detect(inputs, patterns)
    detected -= detected.mean(axis=0)
    left = inputs - detected @ np.linalg.lstsq(detected, inputs, rcond=None)[0]
    unexplained = (left.var(axis=0) + 1e-9) / (inputs.var(axis=0) + 1e-9)
    return np.clip(unexplained**2, 0.25, 1)


def _squash(standard: np.ndarray) -> np.ndarray:
    """Linear within three SDs and logarithmic beyond, so that outliers cannot steer a fit."""
    inside = np.clip(standard, -3, 3)
    far = np.flatnonzero(inside != standard)
    inside[far] += np.sign(standard[far]) * np.log1p(np.abs(standard[far] - inside[far]))
    return inside
