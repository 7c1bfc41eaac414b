"""The evaluated right-hand side of a formula."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_LEVELS
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.data.formula.design import Block, Terms, blocks_of
from cflstat.data.formula.terms import check_width

# A factor with more levels than this, and under two rows a level, identifies rows.
_FEW_LEVELS = 20


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """Each variable's columns, and the variables that each of `terms` multiplies."""

    terms: tuple[tuple[str, ...], ...]
    values: dict[str, list[Column]]

    @property
    def variables(self) -> list[Column]:
        return [column for group in self.values.values() for column in group]

    @property
    def positions(self) -> Terms:
        """The terms, with each variable as the positions of its columns in `variables`."""
        ends = np.cumsum([len(group) for group in self.values.values()]).tolist()
        spans = {
            text: tuple(range(end - len(group), end))
            for (text, group), end in zip(self.values.items(), ends, strict=True)
        }
        return tuple(tuple(spans[text] for text in term) for term in self.terms)

    def covariates(self) -> list[Column]:
        """The `variables`, then the products of numeric ones.

        Products with factors add no column here: see `design` and `learn.features`.
        """
        columns = self.variables
        for term in self.terms:
            parts = [self.values[text] for text in term]
            if len(term) > 1 and all(part[0].levels is None for part in parts):
                check_width(len(columns) + prod(map(len, parts)))
                columns += _products(parts)
        return columns

    def restricted(self, rows: np.ndarray | slice) -> ModelFrame:
        """The frame of the rows in use, without the levels that they lack."""
        values = {
            text: [c.take(rows).trimmed() for c in group] for text, group in self.values.items()
        }
        for group in values.values():
            refuse_id(group[0])
        return ModelFrame(self.terms, values)

    def blocks(self, rows: np.ndarray | slice = slice(None)) -> list[Block]:
        """With an intercept, they span R's model matrix."""
        return blocks_of([column.take(rows) for column in self.variables], self.positions)


def refuse_id(column: Column) -> None:
    levels, rows = len(column.levels or ()), int((~column.missing).sum())
    if levels > MAX_LEVELS or (levels > _FEW_LEVELS and 2 * levels > rows):
        raise CflstatError(
            f"{column.name!r} has {levels:,} levels in {rows:,} rows, so it looks like an id."
            " Leave it out of the formula (after `.`, subtract it), or pass it as"
            f" {arg('cluster')}. A factor needs two rows a level and at most {MAX_LEVELS:,}"
            " levels."
        )


def _products(parts: Sequence[Sequence[Column]]) -> list[Column]:
    return [
        Column(":".join(c.name for c in columns), np.prod([c.values for c in columns], axis=0))
        for columns in product(*parts)
    ]
