"""The evaluated right-hand side of a formula, and the regressors that it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from cflstat.data.column import Column
from cflstat.errors import CflstatError
from cflstat.limits import MAX_COVARIATES, MAX_LEVELS

# A factor with more levels than this, and under two rows a level, identifies rows.
_FEW_LEVELS = 20


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """Each variable's columns, and the variables that each of `terms` multiplies."""

    terms: tuple[tuple[str, ...], ...]
    values: dict[str, list[Column]]

    def covariates(self) -> list[Column]:
        """Each variable once, then the products of numeric ones.

        Learners find interactions with factors by themselves, so those add no column.
        """
        columns = [column for group in self.values.values() for column in group]
        for term in self.terms:
            parts = [self.values[text] for text in term]
            if len(term) > 1 and all(part[0].levels is None for part in parts):
                columns += _products(parts)
        return columns

    def restricted(self, rows: np.ndarray | slice) -> "ModelFrame":
        """The frame of the rows in use, without the levels that they lack."""
        values = {
            text: [c.take(rows).trimmed() for c in group] for text, group in self.values.items()
        }
        for group in values.values():
            refuse_id(group[0])
        return ModelFrame(self.terms, values)

    def regressors(self, rows: np.ndarray | slice = slice(None)) -> list[Column]:
        """Numeric columns that, with an intercept, span R's model matrix."""
        present = {frozenset(term) for term in (*self.terms, ())}
        columns: list[Column] = []
        for term in self.terms:
            widths = (sum(len(c.levels or "x") for c in self.values[text]) for text in term)
            check_width(len(columns) + prod(widths))
            # As in R, a factor keeps its first level unless the term without it is present.
            parts = [
                [
                    indicator
                    for column in self.values[text]
                    for indicator in column.take(rows).indicators(
                        frozenset(term) - {text} in present
                    )
                ]
                for text in term
            ]
            columns += parts[0] if len(parts) == 1 else _products(parts)
        return columns


def refuse_id(column: Column) -> None:
    levels, rows = len(column.levels or ()), int((~column.missing).sum())
    if levels > MAX_LEVELS or (levels > _FEW_LEVELS and 2 * levels > rows):
        raise CflstatError(
            f"{column.name!r} has {levels:,} levels in {rows:,} rows, so it looks like an id."
            " Leave it out of the formula (after `.`, subtract it), or pass it as cluster=."
            f" A factor needs two rows a level and at most {MAX_LEVELS:,} levels."
        )


def check_width(columns: int) -> None:
    if columns > MAX_COVARIATES:
        raise CflstatError(
            f"The formula expands to over {MAX_COVARIATES:,} columns, which is the limit."
            " Name fewer covariates or interactions."
        )


def _products(parts: Sequence[Sequence[Column]]) -> list[Column]:
    return [
        Column(":".join(c.name for c in columns), np.prod([c.values for c in columns], axis=0))
        for columns in product(*parts)
    ]
