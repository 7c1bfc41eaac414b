"""Reading columns out of the user's table, which is never changed."""

from collections.abc import Collection, Mapping
from copy import copy
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api import types

from cflstat.data.column import Column, factorize, label
from cflstat.errors import CflstatError, listing, suggestion
from cflstat.limits import MAX_ROWS

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
# Text with more distinct plain numbers than this is a numeric column, not coded answers.
_MOST_NUMERIC_LEVELS = 12
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\s*(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?\W*{_MONTH}\W*\d{{2,4}}|{_MONTH}\W+\d\d?\W+\d{{4}})"
    r"(?:[ T]\d\d?:\d\d.*)?\s*"
)
# From pandas 3 a shallow copy is shielded from the user's later edits, so columns can be shared.
_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


class Table:
    """A pandas, polars or Arrow table, whose columns are read by name on demand."""

    def __init__(self, data: Any) -> None:
        if type(data).__module__.startswith("rpy2."):
            from cflstat.bridge.embedded import from_r

            data = from_r(data)
        if isinstance(data, pd.DataFrame):
            self._frame = data.copy(deep=False)
            self.index = data.index
        else:
            self._frame = nw.from_native(data, eager_only=True, pass_through=True)
            if not isinstance(self._frame, nw.DataFrame):
                raise CflstatError(
                    f"The data must be a pandas, polars or Arrow table, not {type(data).__name__}."
                    " Convert it, for example with pandas.DataFrame(data)."
                )
            self.index = pd.RangeIndex(len(self._frame))
        if len(self.index) > MAX_ROWS:
            raise CflstatError(
                f"The table has over {MAX_ROWS:,} rows, the limit in memory. Use a sample of them,"
                " or give cfl() a Dask table or a Parquet folder."
            )
        self.names = [str(name) for name in self._frame.columns]
        self._keys = dict(zip(self.names, self._frame.columns, strict=True))
        self._added: dict[str, pd.Series] = {}

    def __len__(self) -> int:
        return len(self.index)

    def require(self, name: object) -> None:
        if not isinstance(name, str):
            raise CflstatError(f"Give a column's name as text, not a {type(name).__name__}.")
        if name not in self._keys:
            hint = suggestion(name, self.names) or f" Use one of {listing(self.names, 15)}."
            raise CflstatError(f"The data has no column {name!r}.{hint}")
        if len(self._keys) < len(self.names) and self.names.count(name) > 1:
            raise CflstatError(f"Several columns are named {name!r}. Rename all but one.")

    def series(self, name: str) -> pd.Series:
        self.require(name)
        if name in self._added:
            return self._added[name]
        found = self._frame[self._keys[name]]
        if isinstance(found, pd.Series):
            return found
        if found.dtype == nw.Enum:
            return pd.Series(pd.Categorical(found.to_list(), list(found.dtype.categories)))
        return pd.Series(found.to_numpy())

    def with_columns(self, columns: Mapping[str, Any]) -> "Table":
        """A view with these columns (one value, or one for each row) added or replaced."""
        view = copy(self)
        added = {name: pd.Series(v, pd.RangeIndex(len(self))) for name, v in columns.items()}
        view._added, view._keys = self._added | added, self._keys | {name: name for name in added}
        view.names = [*self.names, *(name for name in added if name not in self._keys)]
        return view

    def extract(self, rows: np.ndarray, extra: Mapping[str, np.ndarray]) -> Any:
        """Some rows with `extra` columns, in the kind of table that the user gave."""
        extra = {unused_name(name, self.names): values for name, values in extra.items()}
        if isinstance(self._frame, pd.DataFrame):
            return self._frame.iloc[rows].assign(**extra)
        backend = nw.get_native_namespace(self._frame)
        columns = (nw.new_series(name, values, backend=backend) for name, values in extra.items())
        return self._frame[rows].with_columns(*columns).to_native()

    def column(self, name: str) -> Column:
        """A variable of the model. Text is checked for the usual damage."""
        series = self.series(name)
        column = from_series(name, series)
        if column.levels is not None and not isinstance(series.dtype, pd.CategoricalDtype):
            _check_text(column)
        return column

    def labels(self, name: str) -> Column:
        """Arms or groups, in which 'Yes' beside 'yes' must not pass as two levels."""
        factor, dtype = self.factor(name), self.series(name).dtype
        if types.is_string_dtype(dtype):
            _check_spelling(factor)
        return factor

    def factor(self, name: str) -> Column:
        """A column of labels, such as ids, taken as they are."""
        series = self.series(name)
        if types.is_integer_dtype(series.dtype) or types.is_bool_dtype(series.dtype):
            return _factor(name, series)  # long ids would collide as floats
        return from_series(name, series).as_factor()


def unused_name(name: str, taken: Collection[str]) -> str:
    """Our own columns give way to the user's."""
    while name in taken:
        name += "_"
    return name


def from_series(name: str, series: pd.Series) -> Column:
    """Numbers of every width become float64, logicals 0 and 1, dates days, the rest factors."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _factor(name, series)
    kind = types.infer_dtype(series, skipna=True)
    if kind in _NUMBER_KINDS:
        return Column(name, series.to_numpy(dtype=float, na_value=np.nan, copy=not _COPY_ON_WRITE))
    if kind in {"datetime64", "datetime", "date"}:
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC")
        kind = "timedelta"
    if kind in {"timedelta64", "timedelta"}:
        days = pd.to_timedelta(series) / pd.Timedelta(days=1)
        return Column(name, days.to_numpy(dtype=float, na_value=np.nan))
    if kind == "complex" or (kind != "string" and not series.map(types.is_scalar).all()):
        raise CflstatError(
            f"Column {name!r} holds lists or other objects. Give each cell one number or label."
        )
    return _factor(name, series if kind == "string" else series.map(label, na_action="ignore"))


def _factor(name: str, series: pd.Series) -> Column:
    codes, values = factorize(series)
    levels = tuple(label(value) for value in values)
    ordered = bool(getattr(series.dtype, "ordered", False))
    column = Column(name, np.where(codes < 0, np.nan, codes), levels, ordered)
    # Stata and spreadsheets store missing text as an empty string.
    named = tuple(dict.fromkeys(level for level in levels if level.strip()))
    return column if named == levels else column.with_levels(named)


def numbers_as_text(column: Column, codes: bool = False) -> str:
    """What is wrong with text that is mostly numbers, or "". `codes` lets plain digits pass."""
    levels = pd.Series(column.levels or (), dtype=object)
    numeric = levels.str.fullmatch(
        r"\s*[-+(−]?[$€£]?\s*[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s*[%$€£)]?\s*"
    )
    numeric = numeric.to_numpy(bool)
    rows = np.bincount(column.codes + 1, minlength=len(levels) + 1)[1:]
    odd = levels[pd.to_numeric(levels, errors="coerce").isna()]
    if numeric.sum() < 2 or (rows[numeric].sum() < 0.7 * rows.sum() and numeric.mean() < 0.7):
        return ""
    if odd.empty and (codes or len(levels) <= _MOST_NUMERIC_LEVELS):
        return ""
    example = (levels if odd.empty else odd).iloc[0]
    repair = "Convert it to numbers"
    if not odd.empty and odd.str.fullmatch(r"[-+]?\d*,\d+").all():
        repair = "If the file has decimal commas, read it with decimal=','. Else convert it"
    elif not numeric[levels == example].any():
        repair = "If that means missing, read the file with it in missing=. Else correct it"
    return (
        f"Column {column.name!r} holds numbers stored as text, such as {example!r}. {repair}, or"
        f" write factor({column.name}) if they are codes."
    )


def _check_text(column: Column) -> None:
    levels = pd.Series(column.levels, dtype=object)
    if (dated := levels.str.fullmatch(_DATE, case=False)).mean() > 0.7:
        raise CflstatError(
            f"Column {column.name!r} holds dates stored as text, such as {levels[dated].iloc[0]!r}."
            " Convert it to dates, or write them in the file as 2024-12-31. If they are labels,"
            f" write factor({column.name})."
        )
    if problem := numbers_as_text(column):
        raise CflstatError(problem)
    _check_spelling(column)


def _check_spelling(column: Column) -> None:
    levels = pd.Series(column.levels, dtype=object)
    folded = levels.str.normalize("NFKC").str.strip().str.casefold()
    if folded.duplicated().any():
        twins = levels[folded == folded[folded.duplicated()].iloc[0]]
        raise CflstatError(
            f"Column {column.name!r} has levels that differ only in case, padding or encoding:"
            f" {listing(twins)}. Spell them alike, or make the column categorical if they differ."
        )
