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
from cflstat.data.series import kind_of

USUAL_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", ".")


@dataclass(frozen=True)
class Missing:
    """The values that mean missing: `everywhere`, and further ones `by_column`."""

    everywhere: tuple[str, ...]
    by_column: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, given: Any, usual: tuple[str, ...]) -> Missing:
        if isinstance(given, Mapping):
            return cls(usual, {str(name): _texts(codes) for name, codes in given.items()})
        return cls(usual if given is None else _texts(given), {})

    def texts(self, name: str) -> tuple[str, ...]:
        return (*self.everywhere, *self.by_column.get(name, ()))

    def check_names(self, names: Sequence[str]) -> None:
        if absent := [name for name in self.by_column if name not in names]:
            raise CflstatError(
                f"has no column {absent[0]!r}, which {arg('missing')}"
                f" names.{suggestion(absent[0], names)}"
            )

    def marks(self, name: str, values: pd.Series, decimal: str = ".") -> np.ndarray:
        """The rows that hold such a value, however a number is spelled."""
        if not (texts := self.texts(name)):
            return np.zeros(len(values), bool)
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values.isin([x for x in values.cat.categories if label(x) in texts]).to_numpy()
        spelled = pd.Series([text.replace(decimal, ".") for text in texts], dtype=object)
        numbers = pd.to_numeric(spelled, errors="coerce").dropna().to_numpy(float)
        if values.dtype.kind in "iuf" and not len(numbers):
            return np.zeros(len(values), bool)
        if values.dtype.kind in "iuf":
            stored = values.to_numpy(float, na_value=np.nan)
            single = values.dtype.itemsize == 4 and values.dtype.kind == "f"
            return np.isin(stored, numbers.astype(np.float32) if single else numbers)
        if kind_of(values) == "logical" or values.dtype.kind in "mM":
            return np.zeros(len(values), bool)
        return values.isin([*texts, *numbers] if values.dtype == object else texts).to_numpy(bool)


def _texts(codes: Any) -> tuple[str, ...]:
    items = [codes] if isinstance(codes, str | Real) else codes
    if not hasattr(items, "__iter__") or not all(isinstance(one, str | Real) for one in items):
        raise CflstatError(
            f"{arg('missing')} takes text and numbers, or those by column, not {codes!r:.60}."
        )
    return tuple(label(one) for one in items)


@dataclass(frozen=True)
class Request:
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
        """The one of a file's sheets or data frames that is wanted."""
        if self.table in names or (self.table is None and len(names) == 1):
            return self.table or names[0]
        if not names:
            raise CflstatError(f"holds no {kind}. Save one in it.")
        raise CflstatError(f"holds the {kind}s {listing(names)}. Name one with {arg('table')}.")
