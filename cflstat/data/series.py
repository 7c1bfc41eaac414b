"""A pandas series, of whatever type, as a column of numbers or a factor."""

import unicodedata
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from cflstat._base.errors import CflstatError
from cflstat.data.column import Column, factorize, label

# The key of a table's `attrs` under which R records how it sorts each column of text.
TEXT_ORDER = "text_order"
SECONDS_PER_DAY = 86_400

# What pandas' `infer_dtype` calls the columns that hold numbers, and those that hold dates.
_INFERRED_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_INFERRED_DATES = {"datetime64", "datetime", "date"}
_MILLISECONDS_PER_DAY = SECONDS_PER_DAY * 1e3
_MICROSECONDS_PER_DAY = SECONDS_PER_DAY * 1e6
# About the most days that a 64-bit count of microseconds can hold.
_MAX_DAYS = 1e8
# Text with more levels than this holds ids, whose slow dictionary sort would serve no purpose.
_MAX_COLLATED_LEVELS = 10_000
# From twelve digits on, a spreadsheet writes a number with six significant digits.
_SPREADSHEET_ROUNDS_FROM = 1e11
_SPREADSHEET_DIGITS = 6


class Kind(Enum):
    """What a column, or a value in a formula, holds."""

    NUMBER = auto()
    LOGICAL = auto()
    DATE = auto()
    DURATION = auto()
    TEXT = auto()
    FACTOR = auto()


def kind_of(series: pd.Series) -> Kind:
    """The kind of a series. Anything unrecognised counts as text."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Kind.FACTOR
    inferred = types.infer_dtype(series, skipna=True)
    if inferred == "boolean":
        return Kind.LOGICAL
    if inferred in _INFERRED_NUMBERS:
        return Kind.NUMBER
    if inferred in _INFERRED_DATES:
        return Kind.DATE
    if inferred in ("timedelta64", "timedelta"):
        return Kind.DURATION
    return Kind.TEXT


def from_series(name: str, series: pd.Series) -> Column:
    """Numbers of every width become float64, logicals 0 and 1, dates days, the rest factors."""
    kind = kind_of(series)
    if kind in (Kind.NUMBER, Kind.LOGICAL):
        # While the Table lives, pandas' copy-on-write shields these values from the user's edits.
        values = series.to_numpy(dtype=float, na_value=np.nan)
        return Column(name, values, logical=kind is Kind.LOGICAL)
    if kind in (Kind.DATE, Kind.DURATION):
        ticks = _microseconds(series, kind)
        days = ticks.view(np.int64) / _MICROSECONDS_PER_DAY
        return Column(name, np.where(np.isnat(ticks), np.nan, days))
    if kind is Kind.FACTOR:
        return _factor(name, series)
    if (inferred := types.infer_dtype(series, skipna=True)) != "string":
        if inferred == "complex" or not series.map(types.is_scalar).all():
            raise CflstatError(
                f"Column {name!r} holds lists or other objects. Give each cell one number or label."
            )
        series = series.map(label, na_action="ignore")
    factor = _factor(name, series)
    levels = factor.levels or ()
    if len(levels) > _MAX_COLLATED_LEVELS:
        return factor
    return factor.with_levels(collated(levels))


def factor_of(name: str, series: pd.Series) -> Column:
    """The series as a factor with a level for each distinct value. Long ids stay exact."""
    kind = kind_of(series)
    if kind is Kind.LOGICAL:
        return _factor(name, series.astype("boolean"))
    if kind is Kind.NUMBER and types.infer_dtype(series, skipna=True) in ("integer", "decimal"):
        return _factor(name, series)
    column = from_series(name, series)
    if kind is Kind.DATE:
        return date_factor(column, zone_of(series))
    if kind is Kind.NUMBER:
        _refuse_rounded_ids(column, np.float32 if series.dtype.itemsize == 4 else np.float64)
    return column.as_factor()


def zone_of(series: pd.Series) -> Any:
    """The time zone of a series, or None."""
    return getattr(series.dtype, "tz", None)


def local_time(days: np.ndarray, zone: Any) -> np.ndarray:
    """Convert instants, in days since 1970 UTC, to the local time of `zone`, in the same unit."""
    if zone is None:
        return days
    ticks = np.round(days * _MILLISECONDS_PER_DAY).astype("M8[ms]")
    instants = pd.Series(ticks).dt.tz_localize("UTC")
    return from_series("", instants.dt.tz_convert(zone).dt.tz_localize(None)).values


def date_factor(days: Column, zone: Any = None) -> Column:
    """Days since 1970 as a factor whose levels read 2024-12-31, with the time if they have one."""
    codes, distinct = factorize(days.values)
    if (np.abs(distinct) > _MAX_DAYS).any():
        raise CflstatError("a date is infinite or out of range.")
    local = local_time(distinct, zone)
    is_unique = len(np.unique(local)) == len(distinct)  # clocks repeat an hour each autumn
    ticks = np.round((local if is_unique else distinct) * _MILLISECONDS_PER_DAY).astype("M8[ms]")
    unit = next(u for u in ("D", "s", "ms") if (ticks.astype(f"M8[{u}]") == ticks).all())
    suffix = "" if is_unique else " UTC"
    levels = tuple(str(tick).replace("T", " ") + suffix for tick in ticks.astype(f"M8[{unit}]"))
    return Column(days.name, np.where(codes < 0, np.nan, codes), levels)


def collated(levels: Iterable[str]) -> tuple[str, ...]:
    """The levels in dictionary order, as R sorts text: 'none' before 'Training'."""

    def key(text: str) -> tuple[str, str]:
        parts = unicodedata.normalize("NFKD", text.casefold())
        return "".join(c for c in parts if not unicodedata.combining(c)), text.swapcase()

    return tuple(sorted(levels, key=key))


def _microseconds(series: pd.Series, kind: Kind) -> np.ndarray:
    """Dates or durations in microseconds, which unlike nanoseconds reach the year 9999."""
    if kind is Kind.DURATION:
        return pd.to_timedelta(series).to_numpy("m8[us]")
    if series.dtype == object:
        stamps = (pd.Timestamp(one).to_datetime64() for one in series.fillna(pd.NaT))
        return np.array([stamp.astype("M8[us]") for stamp in stamps], "M8[us]")
    return (series if series.dt.tz is None else series.dt.tz_convert(None)).to_numpy("M8[us]")


def _refuse_rounded_ids(column: Column, stored_as: type[np.floating]) -> None:
    """Refuse ids that a spreadsheet or a floating-point type may have rounded into one another."""
    sizes = np.abs(column.values[np.isfinite(column.values)])
    long_ids = np.unique(sizes[sizes >= _SPREADSHEET_ROUNDS_FROM])
    if len(long_ids) > 1 and all(float(f"{x:.{_SPREADSHEET_DIGITS}g}") == x for x in long_ids):
        raise CflstatError(
            f"{column.name!r} holds ids such as {long_ids[0]:.5E}, as a spreadsheet rounds them, so"
            " different ids may have merged. Export that column again as text."
        )
    exact_below = 2.0 ** (np.finfo(stored_as).nmant + 1)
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
