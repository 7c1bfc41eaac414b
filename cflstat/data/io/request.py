"""What the user asked of `read`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, listing, suggestion
from cflstat._base.spelling import arg
from cflstat.data.column import label
from cflstat.data.series import Kind, kind_of

# How R, pandas, Excel, SQL, Stata and SAS write a missing value as text.
USUAL_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", ".")


@dataclass(frozen=True)
class Missing:
    """The values that mean missing: `everywhere`, and further ones `by_column`."""

    everywhere: tuple[str, ...]
    by_column: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, given: Any, default: tuple[str, ...]) -> Missing:
        """The user's option. Codes by column add to the `default`; other codes replace it."""
        if given is None:
            return cls(default, {})
        if isinstance(given, Mapping):
            return cls(default, {str(name): _as_texts(codes) for name, codes in given.items()})
        return cls(_as_texts(given), {})

    def codes(self, name: str) -> tuple[str, ...]:
        """All the codes of one column, as text."""
        return (*self.everywhere, *self.by_column.get(name, ()))

    def check_names(self, names: Sequence[str]) -> None:
        """Refuse codes for a column that is not among the file's."""
        if absent := [name for name in self.by_column if name not in names]:
            raise CflstatError(
                f"has no column {absent[0]!r}, which {arg('missing')}"
                f" names.{suggestion(absent[0], names)}"
            )

    def rows(self, name: str, values: pd.Series, decimal: str = ".") -> np.ndarray:
        """Whether each row of a column holds one of its codes, however a number is spelled."""
        no_rows = np.zeros(len(values), bool)
        if not (codes := self.codes(name)):
            return no_rows
        if isinstance(values.dtype, pd.CategoricalDtype):
            levels = [level for level in values.cat.categories if label(level) in codes]
            return values.isin(levels).to_numpy()
        with_points = pd.Series([code.replace(decimal, ".") for code in codes], dtype=object)
        numbers = pd.to_numeric(with_points, errors="coerce").dropna().to_numpy(float)
        if values.dtype.kind in "iuf":
            if not len(numbers):
                return no_rows
            if values.dtype.kind == "f" and values.dtype.itemsize == 4:
                numbers = numbers.astype(np.float32)  # so that 99.9 is rounded as the column's is
            return np.isin(values.to_numpy(float, na_value=np.nan), numbers)
        if kind_of(values) is Kind.LOGICAL or values.dtype.kind in "mM":
            return no_rows
        if values.dtype == object:  # the cells of a sheet, which may mix text and numbers
            return values.isin([*codes, *numbers]).to_numpy(bool)
        return values.isin(codes).to_numpy(bool)


def _as_texts(codes: Any) -> tuple[str, ...]:
    items = [codes] if isinstance(codes, str | Real) else codes
    if not hasattr(items, "__iter__") or not all(isinstance(one, str | Real) for one in items):
        raise CflstatError(
            f"{arg('missing')} takes text and numbers, or those by column, not {codes!r:.60}."
        )
    return tuple(label(one) for one in items)


@dataclass(frozen=True)
class Request:
    """The checked arguments of `read`. None means that an option was not given."""

    path: Path
    table: str | None
    separator: str | None
    decimal: str | None
    skip: int | None
    header_rows: int | None
    encoding: str | None
    missing: Missing
    labels: bool

    def chosen(self, names: Sequence[Any], kind: str) -> str:
        """The name that `table` picks among a file's sheets or data frames, or the only one."""
        if self.table is None and len(names) == 1:
            return names[0]
        if self.table is not None and self.table in names:
            return self.table
        if not names:
            raise CflstatError(f"holds no {kind}. Save one in it.")
        raise CflstatError(f"holds the {kind}s {listing(names)}. Name one with {arg('table')}.")
