"""One variable, as numbers or as a factor."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd


def label(value: object) -> str:
    """A level's name, the same whether the table stored 3 or 3.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def factorize(values: np.ndarray | pd.Series) -> tuple[np.ndarray, Any]:
    """Codes, -1 for missing, and the sorted distinct values.

    pandas sizes its hash table for all values to differ, which here is rare and slow.
    """
    return pd.factorize(values, sort=True, size_hint=256)


@dataclass(frozen=True, eq=False)
class Column:
    """Float values with NaN for missing. A factor's values are positions in `levels`.

    `rare` has the positions of levels that too few people hold for a result to name them.
    `logical` values are 0 and 1, which a design matrix may treat as two levels, as R does.
    """

    name: str
    values: np.ndarray
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    rare: tuple[int, ...] = ()
    logical: bool = False

    def __len__(self) -> int:
        return len(self.values)

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    @property
    def codes(self) -> np.ndarray:
        """A factor's values as integers, -1 where missing."""
        return np.fmax(self.values, -1).astype(np.intp)

    def counts(self) -> np.ndarray:
        """The rows at each of a factor's levels."""
        return np.bincount(self.codes + 1, minlength=len(self.levels or ()) + 1)[1:]

    def take(self, rows: np.ndarray | slice) -> Column:
        whole = isinstance(rows, slice) and rows == slice(None)
        return self if whole else replace(self, values=self.values[rows])

    def series(self) -> pd.Series:
        levels = self.levels
        return pd.Series(
            self.values
            if levels is None
            else pd.Categorical.from_codes(self.codes, levels, self.ordered)
        )

    def as_factor(self) -> Column:
        """A factor with no unused level."""
        if self.levels and self.counts().all():
            return self
        codes, seen = factorize(self.values)
        names = [label(v) if self.levels is None else self.levels[int(v)] for v in seen]
        return Column(self.name, np.where(codes < 0, np.nan, codes), tuple(names), self.ordered)

    def trimmed(self) -> Column:
        return self if self.levels is None else self.as_factor()

    def with_levels(self, levels: tuple[str, ...]) -> Column:
        """Recode a factor by level name. Levels that are left out become missing."""
        if levels == self.levels:
            return self
        position = {level: at for at, level in enumerate(levels)}
        recoded = np.array([position.get(old, np.nan) for old in self.levels or ()] + [np.nan])
        return Column(self.name, recoded[self.codes], levels, self.ordered)

    def commonest(self, most: int) -> list[int]:
        """The positions of a factor's commonest levels, in order. None of them is `rare`."""
        by_size = np.argsort(-self.counts(), kind="stable")
        return sorted(set(by_size[:most].tolist()) - set(self.rare))

    def indicators(self, drop_first: bool = False) -> list[Column]:
        """A 0/1 column for each level of a factor; a numeric column stands for itself."""
        return self.indicators_at(range(int(drop_first), len(self.levels or ())))

    def indicators_at(self, positions: Iterable[int]) -> list[Column]:
        if self.levels is None:
            return [self]
        missing = self.missing
        return [
            Column(f"{self.name}={self.levels[at]}", np.where(missing, np.nan, self.values == at))
            for at in positions
        ]


def crossed(factors: Sequence[Column]) -> Column:
    """One factor whose levels are the observed combinations."""
    first, *others = factors
    for other in others:
        left, right = first.levels or (), other.levels or ()
        pairs = Column("", first.values * len(right) + other.values).as_factor()
        cells = (divmod(int(code), len(right)) for code in pairs.levels or ())
        names = tuple(f"{left[a]}, {right[b]}" for a, b in cells)
        first = Column(f"{first.name}, {other.name}", pairs.values, names)
    return first
