"""A pandas series, of whatever type, as a column of numbers or a factor."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from cflstat._base.errors import CflstatError
from cflstat.data.column import Column, factorize, label

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATE_KINDS = {"datetime64", "datetime", "date"}
_MICROSECONDS_A_DAY = 86_400e6
_MOST_DAYS = 1e8
# From pandas 3 a shallow copy is shielded from the user's later edits, so columns can be shared.
_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
# Sorting more levels than this as a dictionary would takes long, and they are only ids.
_MOST_COLLATED = 10_000
# From twelve digits on, a spreadsheet writes a number with six.
_SPREADSHEET_ROUNDS_FROM = 1e11


def kind_of(series: pd.Series) -> str:
    """'factor', 'logical', 'number', 'date', 'duration' or 'text'."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "factor"
    inferred = types.infer_dtype(series, skipna=True)
    if inferred in _NUMBER_KINDS:
        return "logical" if inferred == "boolean" else "number"
    if inferred in _DATE_KINDS:
        return "date"
    return "duration" if inferred in ("timedelta64", "timedelta") else "text"


def from_series(name: str, series: pd.Series) -> Column:
    """Numbers of every width become float64, logicals 0 and 1, dates days, the rest factors."""
    kind = kind_of(series)
    if kind in ("number", "logical"):
        values = series.to_numpy(dtype=float, na_value=np.nan, copy=not _COPY_ON_WRITE)
        return Column(name, values, logical=kind == "logical")
    if kind in ("date", "duration"):
        ticks = _ticks(series, kind)
        days = ticks.view(np.int64) / _MICROSECONDS_A_DAY
        return Column(name, np.where(np.isnat(ticks), np.nan, days))
    if kind == "factor":
        return _factor(name, series)
    if (inferred := types.infer_dtype(series, skipna=True)) != "string":
        if inferred == "complex" or not series.map(types.is_scalar).all():
            raise CflstatError(
                f"Column {name!r} holds lists or other objects. Give each cell one number or label."
            )
        series = series.map(label, na_action="ignore")
    factor = _factor(name, series)
    levels = factor.levels or ()
    return factor if len(levels) > _MOST_COLLATED else factor.with_levels(collated(levels))


def factor_of(name: str, series: pd.Series) -> Column:
    """Each distinct value as a level of its own, so that ids stay exact."""
    kind = kind_of(series)
    if kind == "logical":
        return _factor(name, series.astype("boolean"))
    if kind == "number" and types.infer_dtype(series, skipna=True) in ("integer", "decimal"):
        return _factor(name, series)
    column = from_series(name, series)
    if kind == "date":
        return dated(column, zone_of(series))
    if kind == "number":
        _refuse_rounded_ids(column, np.float32 if series.dtype.itemsize == 4 else np.float64)
    return column.as_factor()


def zone_of(series: pd.Series) -> Any:
    return getattr(series.dtype, "tz", None)


def on_clock(days: np.ndarray, zone: Any) -> np.ndarray:
    """Instants, in days since 1970, as the clocks of a time zone show them."""
    if zone is None:
        return days
    instants = pd.Series(np.round(days * 86_400e3).astype("M8[ms]")).dt.tz_localize("UTC")
    return from_series("", instants.dt.tz_convert(zone).dt.tz_localize(None)).values


def dated(days: Column, zone: Any = None) -> Column:
    """Days since 1970 as a factor whose levels read 2024-12-31, with the time if they have one."""
    codes, seen = factorize(days.values)
    if (np.abs(seen) > _MOST_DAYS).any():
        raise CflstatError("a date is infinite or out of range.")
    local = on_clock(seen, zone)
    is_unique = len(np.unique(local)) == len(seen)  # clocks repeat an hour each autumn
    ticks = np.round((local if is_unique else seen) * 86_400e3).astype("M8[ms]")
    unit = next(u for u in ("D", "s", "ms") if (ticks.astype(f"M8[{u}]") == ticks).all())
    suffix = "" if is_unique else " UTC"
    levels = tuple(str(tick).replace("T", " ") + suffix for tick in ticks.astype(f"M8[{unit}]"))
    return Column(days.name, np.where(codes < 0, np.nan, codes), levels)


def collated(levels: Iterable[str]) -> tuple[str, ...]:
    """In the order of a dictionary, as R sorts text: 'none' before 'Training'."""

    def key(text: str) -> tuple[str, str]:
        parts = unicodedata.normalize("NFKD", text.casefold())
        return "".join(c for c in parts if not unicodedata.combining(c)), text.swapcase()

    return tuple(sorted(levels, key=key))


def _ticks(series: pd.Series, kind: str) -> np.ndarray:
    """In microseconds, which unlike nanoseconds reach the year 9999."""
    if kind == "duration":
        return pd.to_timedelta(series).to_numpy("m8[us]")
    if series.dtype == object:
        stamps = (pd.Timestamp(one).to_datetime64() for one in series.fillna(pd.NaT))
        return np.array([stamp.astype("M8[us]") for stamp in stamps], "M8[us]")
    return (series if series.dt.tz is None else series.dt.tz_convert(None)).to_numpy("M8[us]")


def _refuse_rounded_ids(column: Column, stored_as: type[np.floating]) -> None:
    exact_below = 2.0 ** (np.finfo(stored_as).nmant + 1)
    sizes = np.abs(column.values[np.isfinite(column.values)])
    if (long := np.unique(sizes[sizes >= _SPREADSHEET_ROUNDS_FROM])).size > 1 and all(
        float(f"{one:.6g}") == one for one in long
    ):
        raise CflstatError(
            f"{column.name!r} holds ids such as {long[0]:.5E}, as a spreadsheet rounds them, so"
            " different ids may have merged. Export that column again as text."
        )
    if (sizes > exact_below).any():
        raise CflstatError(
            f"{column.name!r} holds ids above {exact_below:,.0f} as floating-point numbers, which"
            " round them, so different ids may have merged. Read them as integers or as text."
        )


def _factor(name: str, series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, values = series.cat.codes.to_numpy(), series.dtype.categories
    else:
        codes, values = factorize(series)
    levels = tuple(label(value) for value in values)
    ordered = bool(getattr(series.dtype, "ordered", False))
    column = Column(name, np.where(codes < 0, np.nan, codes), levels, ordered)
    # Stata and spreadsheets store missing text as an empty string.
    return column.with_levels(tuple(dict.fromkeys(level for level in levels if level.strip())))
