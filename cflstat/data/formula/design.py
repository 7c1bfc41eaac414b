"""The design matrix of every regression: dense where narrow, sparse where factors are wide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np
from scipy import sparse

from cflstat._base.errors import CflstatError
from cflstat._base.limits import check_dummies
from cflstat.data.column import Column
from cflstat.data.formula.terms import check_width
from cflstat.data.formula.values import LOGICAL_LEVELS

# Terms, then their variables, then the positions of each variable's columns.
Terms = tuple[tuple[tuple[int, ...], ...], ...]

# A block with more columns than this is about 97% zeros or more, and is kept sparse.
MOST_NARROW_COLUMNS = 32


@dataclass(frozen=True, eq=False)
class Block:
    """The regressors of one term, of which at most one is not zero in any row.

    Attributes
    ----------
    parts
        For each variable of the term, the names of its columns. The regressors are their products.
    codes
        Each row's regressor, or -1 for none, as at a factor's first level. None without a factor.
    values
        Each row's value in that regressor, with 0 for missing. None if every value is 1.
    """

    parts: tuple[tuple[str, ...], ...]
    codes: np.ndarray | None
    values: np.ndarray | None

    @classmethod
    def of(cls, columns: Sequence[Column], contrasts: Sequence[bool] = ()) -> Block:
        """The product of the columns. A factor marked in `contrasts` loses its first level."""
        parts: list[tuple[str, ...]] = []
        codes = values = None
        for column, is_contrast in zip(columns, contrasts or [False] * len(columns), strict=True):
            if column.levels is None:
                numbers = np.nan_to_num(column.values) if column.missing.any() else column.values
                values = numbers if values is None else values * numbers
                parts.append((column.name,))
                continue
            first_level = 1 if is_contrast else 0
            levels = column.levels[first_level:]
            parts.append(tuple(f"{column.name}={level}" for level in levels))
            level_codes = np.maximum(column.codes - first_level, -1)
            if codes is None:
                codes = level_codes
            else:
                in_no_column = (codes < 0) | (level_codes < 0)
                codes = np.where(in_no_column, -1, codes * len(levels) + level_codes)
        return cls(tuple(parts), codes, values)

    @property
    def width(self) -> int:
        return prod(map(len, self.parts))

    @property
    def names(self) -> list[str]:
        return [":".join(names) for names in product(*self.parts)]

    @property
    def is_wide(self) -> bool:
        return self.width > MOST_NARROW_COLUMNS

    def take(self, rows: np.ndarray | slice) -> Block:
        """The block restricted to these rows."""
        codes = None if self.codes is None else self.codes[rows]
        values = None if self.values is None else self.values[rows]
        return replace(self, codes=codes, values=values)

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The block in coordinate form: the row, the column and the value of each entry."""
        if self.codes is None:
            assert self.values is not None
            rows = np.arange(len(self.values))
            return rows, np.zeros_like(rows), self.values
        rows = np.flatnonzero(self.codes >= 0)
        values = np.ones(len(rows)) if self.values is None else self.values[rows]
        return rows, self.codes[rows], values


def blocks_of(columns: Sequence[Column], terms: Terms | None = None) -> list[Block]:
    """The regressors of the terms. With an intercept, they span R's model matrix.

    By default each column is a term. A factor or a logical is coded by treatment contrasts if the
    rest of its term is empty or lies within an earlier term, and otherwise by an indicator of
    every level (Chambers and Hastie 1992, chapter 2). A column with missing values gains an
    indicator of them.
    """
    if terms is None:
        terms = tuple(((at,),) for at in range(len(columns)))
    blocks = []
    width = 0
    for index, term in enumerate(terms):
        contrasts = [_is_contrast(variable, term, terms[:index]) for variable in term]
        for positions in product(*term):
            operands = [columns[at] for at in positions]
            _check_ordered(operands, contrasts, term, terms)
            for at, column in enumerate(operands):
                if column.logical and not contrasts[at]:
                    operands[at] = replace(column, levels=LOGICAL_LEVELS)
            block = Block.of(operands, contrasts)
            width += block.width
            check_width(width)
            blocks.append(block)
    for at in sorted({at for term in terms for variable in term for at in variable}):
        missing = columns[at].missing
        if missing.any():
            name = f"{columns[at].name} is missing"
            blocks.append(Block(((name,),), codes=None, values=missing.astype(float)))
    return blocks


def _is_contrast(
    variable: tuple[int, ...], term: tuple[tuple[int, ...], ...], earlier: Terms
) -> bool:
    rest = set(term) - {variable}
    return len(term) == 1 or any(rest.issubset(other) for other in earlier)


def _check_ordered(
    columns: Sequence[Column],
    contrasts: Sequence[bool],
    term: tuple[tuple[int, ...], ...],
    terms: Terms,
) -> None:
    """Refuse an interaction with an ordered factor whose margin is not a term.

    The span of such a term depends on the contrasts, and R's are polynomial for ordered factors.
    """
    for column, is_contrast, variable in zip(columns, contrasts, term, strict=True):
        margin = set(term) - {variable}
        if column.ordered and is_contrast and margin and margin not in map(set, terms):
            raise CflstatError(
                f"The formula has an interaction with the ordered factor {column.name!r}, but not"
                " that term without it. Write the interaction with *."
            )


def centred(columns: Sequence[Column], terms: Terms | None) -> list[Column]:
    """The columns, with numeric ones centred wherever that leaves the span of the terms unchanged.

    Centring x changes x:z by a multiple of z, so z must be a term too. Without centring, x:z would
    look collinear with z when the mean of x is large beside its SD.
    """
    terms = terms or ()
    margins = {frozenset(term) for term in ((), *terms)}  # the empty term is the intercept
    lacks_margin: set[int] = set()
    for term in terms:
        for variable in term:
            if frozenset(term) - {variable} not in margins:
                lacks_margin.update(variable)
    result = []
    for at, column in enumerate(columns):
        if column.levels is None and at not in lacks_margin and not column.missing.all():
            column = replace(column, values=column.values - np.nanmean(column.values))
        result.append(column)
    return result


def wide_dummies(blocks: Sequence[Block]) -> int:
    """The number of columns in the wide blocks."""
    return sum(block.width for block in blocks if block.is_wide)


def dense(blocks: Sequence[Block], rows: int) -> np.ndarray:
    """The transposed design matrix, regressors by rows. The first regressor is the intercept."""
    check_dummies(rows, wide_dummies(blocks))
    matrix = np.zeros((1 + sum(block.width for block in blocks), rows))
    matrix[0] = 1
    first = 1
    for block in blocks:
        if block.codes is None:
            matrix[first] = block.values
        else:
            entry_rows, codes, values = block.entries()
            matrix[first + codes, entry_rows] = values
        first += block.width
    return matrix


def sparse_matrix(blocks: Sequence[Block], rows: int) -> sparse.csr_matrix:
    """The design matrix, rows by regressors, without an intercept."""
    parts = []
    for block in blocks:
        entry_rows, codes, values = block.entries()
        parts.append(sparse.csr_matrix((values, (entry_rows, codes)), (rows, block.width)))
    return sparse.hstack(parts, format="csr")
