"""The design matrix of every regression: dense where narrow, sparse where factors are wide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np
from scipy import sparse

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_DUMMY_CELLS
from cflstat.data.column import Column
from cflstat.data.formula.terms import check_width

# Terms, then their variables, then the positions of each variable's columns.
Terms = tuple[tuple[tuple[int, ...], ...], ...]

# A block with more columns than this is mostly zeros.
MOST_NARROW_COLUMNS = 32


@dataclass(frozen=True, eq=False)
class Block:
    """Regressors of which a row has at most one: its `values` (or 1) in the column of its `codes`.

    The columns' names join one of each of the `parts`. A code of -1, as for a factor's first
    level, is in no column. Missing values count as 0.
    """

    parts: tuple[tuple[str, ...], ...]
    codes: np.ndarray | None
    values: np.ndarray | None

    @classmethod
    def of(cls, columns: Sequence[Column], contrasts: Sequence[bool] = ()) -> Block:
        """The product of the columns. A factor marked in `contrasts` loses its first level."""
        parts: list[tuple[str, ...]] = []
        codes = values = None
        for column, skip in zip(columns, contrasts or [False] * len(columns), strict=True):
            if column.levels is None:
                own = np.nan_to_num(column.values) if column.missing.any() else column.values
                values = own if values is None else values * own
                parts.append((column.name,))
                continue
            parts.append(tuple(f"{column.name}={level}" for level in column.levels[skip:]))
            own = np.maximum(column.codes - skip, -1)
            if codes is not None:
                own = np.where((codes < 0) | (own < 0), -1, codes * len(parts[-1]) + own)
            codes = own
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
        codes, values = (None if own is None else own[rows] for own in (self.codes, self.values))
        return replace(self, codes=codes, values=values)

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that are in a column, their columns and their values."""
        if self.codes is None:
            assert self.values is not None
            rows = np.arange(len(self.values))
            return rows, np.zeros_like(rows), self.values
        rows = np.flatnonzero(self.codes >= 0)
        values = np.ones(len(rows)) if self.values is None else self.values[rows]
        return rows, self.codes[rows], values


def blocks_of(columns: Sequence[Column], terms: Terms | None = None) -> list[Block]:
    """With an intercept, they span R's model matrix. By default each column is a term.

    As in R, a factor or a logical keeps its first level unless the rest of its term lies within an
    earlier term. A column with missing values gains an indicator of them.
    """
    terms = tuple(((at,),) for at in range(len(columns))) if terms is None else terms
    blocks, width = [], 0
    for place, term in enumerate(terms):
        contrasts = (
            [_is_contrast(variable, term, terms[:place]) for variable in term]
            if len(term) > 1
            else [True]
        )
        for positions in product(*term):
            own = [columns[at] for at in positions]
            _check_ordered(own, contrasts, term, terms)
            own = [
                replace(column, levels=("FALSE", "TRUE")) if column.logical and not skip else column
                for column, skip in zip(own, contrasts, strict=True)
            ]
            blocks.append(Block.of(own, contrasts))
            check_width(width := width + blocks[-1].width)
    used = sorted({at for term in terms for variable in term for at in variable})
    incomplete = (columns[at] for at in used if columns[at].missing.any())
    return blocks + [Block(((f"{c.name} is missing",),), None, c.missing * 1.0) for c in incomplete]


def _is_contrast(
    variable: tuple[int, ...], term: tuple[tuple[int, ...], ...], earlier: Terms
) -> bool:
    rest = set(term) - {variable}
    return any(rest.issubset(one) for one in earlier)


def _check_ordered(
    columns: Sequence[Column],
    contrasts: Sequence[bool],
    term: tuple[tuple[int, ...], ...],
    terms: Terms,
) -> None:
    """Without its margin, a term's span depends on the contrasts, and R's are polynomial here."""
    for column, skip, variable in zip(columns, contrasts, term, strict=True):
        if (
            column.ordered
            and skip
            and (rest := set(term) - {variable})
            and rest not in map(set, terms)
        ):
            raise CflstatError(
                f"The formula has an interaction with the ordered factor {column.name!r}, but not"
                " that term without it. Write the interaction with *."
            )


def centred(columns: Sequence[Column], terms: Terms | None) -> list[Column]:
    """Numbers less their means, wherever that leaves the span of the terms as it is.

    A product with a number that is large beside its SD would look collinear with its other part.
    """
    present = {frozenset(term) for term in (*(terms or ()), ())}
    anchored = {
        at
        for term in terms or ()
        for variable in term
        for at in variable
        if frozenset(term) - {variable} not in present
    }
    return [
        column
        if column.levels is not None or at in anchored or column.missing.all()
        else replace(column, values=column.values - np.nanmean(column.values))
        for at, column in enumerate(columns)
    ]


def wide_dummies(blocks: Sequence[Block]) -> int:
    """The number of columns in the wide blocks."""
    return sum(block.width for block in blocks if block.is_wide)


def dense(blocks: Sequence[Block], rows: int) -> np.ndarray:
    """Columns by rows, after a first of ones."""
    check_dummies(rows, wide_dummies(blocks))
    matrix, first = np.zeros((1 + sum(block.width for block in blocks), rows)), 1
    matrix[0] = 1
    for block in blocks:
        if block.codes is None:
            matrix[first] = block.values
        else:
            inside, codes, values = block.entries()
            matrix[first + codes, inside] = values
        first += block.width
    return matrix


def sparse_matrix(blocks: Sequence[Block], rows: int) -> sparse.csr_matrix:
    """Rows by columns, with no column of ones."""
    parts = []
    for block in blocks:
        inside, codes, values = block.entries()
        parts.append(sparse.csr_matrix((values, (inside, codes)), (rows, block.width)))
    return sparse.hstack(parts, format="csr")


def check_dummies(rows: int, columns: int) -> None:
    """For the few jobs that need the dummies of large factors written out."""
    if rows * columns > MAX_DUMMY_CELLS:
        raise CflstatError(
            f"This needs {columns:,} dummies written out for {rows:,} rows, and the limit is"
            f" {MAX_DUMMY_CELLS:,} cells. Merge levels or groups, or use fewer rows."
        )
