"""R's vectors as pandas columns, whether they come from one of R's files or from R itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat.data.labelled import VALUE_LABELS

# R's NA among integers, and bit64's among 64-bit ones. The latter is also numpy's NaT.
NA_INTEGER = np.iinfo(np.int32).min
_NA_INTEGER64 = np.iinfo(np.int64).min
# The seconds in each unit of a difftime.
SECONDS = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
# The key of `attrs` for what pandas cannot hold of each time column from R: its kind and unit.
TIMES = "r_times"
_MICROSECONDS_PER_SECOND = 1e6
# About the most seconds that a 64-bit count of microseconds can hold.
_MAX_SECONDS = 9e12


class RKind(StrEnum):
    """The kinds of vector. Their values are the names that codec.R gives them."""

    DOUBLE = auto()
    INTEGER = auto()
    INTEGER64 = auto()
    LOGICAL = auto()
    CHARACTER = auto()
    FACTOR = auto()
    DATE = auto()
    DATETIME = auto()
    DIFFTIME = auto()

    @property
    def is_time(self) -> bool:
        return self in (RKind.DATE, RKind.DATETIME, RKind.DIFFTIME)

    @property
    def is_stored_as_double(self) -> bool:
        return self.is_time or self in (RKind.DOUBLE, RKind.INTEGER64)


@dataclass(frozen=True, eq=False)
class RVector:
    """A vector's plain values and its attributes.

    Attributes
    ----------
    data
        float64 or int32, with R's own NA. For text and factors, positions in `levels` from 1.
    unit
        The time zone of a datetime, or the unit of a difftime.
    labels, na_values, na_range
        haven's attributes: the label of each code, and the codes that are declared missing.
    """

    kind: RKind
    data: np.ndarray
    levels: Sequence[str | None] = ()
    ordered: bool = False
    unit: str | None = None
    labels: dict[Any, str] = field(default_factory=dict)
    na_values: Sequence[Any] = ()
    na_range: Sequence[float] = ()

    def array(self) -> Any:
        """The values as a numpy or pandas array, of a type that can hold their NAs."""
        match self.kind:
            case RKind.DOUBLE:
                return self._doubles()
            case RKind.INTEGER:
                return _integers(self.data, NA_INTEGER)
            case RKind.INTEGER64:
                return _integers(self.data.view(np.int64), _NA_INTEGER64)
            case RKind.LOGICAL:
                missing = self.data == NA_INTEGER
                is_true = self.data != 0
                return pd.arrays.BooleanArray(is_true, missing) if missing.any() else is_true
            case RKind.CHARACTER:
                return pd.array(self.levels, dtype="string").take(self._codes(), allow_fill=True)
            case RKind.FACTOR:
                # addNA() makes the missing values a level, which R prints as <NA>.
                levels = ["<NA>" if level is None else level for level in self.levels]
                return pd.Categorical.from_codes(self._codes(), levels, self.ordered)
            case RKind.DATE | RKind.DATETIME | RKind.DIFFTIME:
                return self._times()

    def declared_missing(self, values: pd.Series) -> np.ndarray:
        """Whether each of this vector's `values` is in `na_values` or `na_range`."""
        is_missing = values.isin(self.na_values)
        if len(self.na_range):
            is_missing |= values.between(*self.na_range).fillna(False)
        return is_missing.to_numpy(bool)

    def _doubles(self) -> np.ndarray:
        """The values with a quiet NaN for NA, which is a signalling one and makes numpy warn."""
        missing = np.isnan(self.data)
        return np.where(missing, np.nan, self.data) if missing.any() else self.data

    def _codes(self) -> np.ndarray:
        """Positions in `levels` as pandas counts them: from 0, with -1 for NA."""
        return np.where(self.data == NA_INTEGER, 0, self.data) - 1

    def _times(self) -> Any:
        seconds = self._doubles() * seconds_per_unit(self.kind, self.unit)
        if (np.abs(seconds) > _MAX_SECONDS).any():
            raise CflstatError("A date or time is infinite or out of range. Set it to NA.")
        microseconds = np.round(np.nan_to_num(seconds) * _MICROSECONDS_PER_SECOND)
        ticks = np.where(np.isnan(seconds), _NA_INTEGER64, microseconds).astype(np.int64)
        if self.kind is RKind.DIFFTIME:
            return ticks.view("m8[us]")
        times = ticks.view("M8[us]")
        if self.kind is RKind.DATETIME and is_place(self.unit):
            return pd.DatetimeIndex(times, tz="UTC").tz_convert(self.unit).array
        return times


def seconds_per_unit(kind: RKind, unit: str | None) -> int:
    """The seconds in the unit that R counts in: days for a date, and seconds for a datetime."""
    if kind is RKind.DATE:
        return SECONDS["days"]
    return SECONDS.get(unit or "", 1)


def is_place(zone: str | None) -> bool:
    """Whether a time zone is that of a place, such as Europe/Paris. R and Python share those."""
    return zone is not None and "/" in zone


def r_positions(codes: np.ndarray) -> np.ndarray:
    """pandas' codes of levels as R counts them: from 1, with NA for -1."""
    return np.where(codes < 0, NA_INTEGER, codes.astype(np.int32) + 1).astype("<i4")


def frame_of(
    names: Sequence[str], vectors: Sequence[RVector], rows: int
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """A table with its codes as they are, and by column the rows that are declared missing."""
    arrays = dict(enumerate(vector.array() for vector in vectors))
    frame = pd.DataFrame(arrays, pd.RangeIndex(rows), copy=False)
    declared = {}
    times = {}
    labels = {}
    for at, (name, vector) in enumerate(zip(names, vectors, strict=True)):
        if len(vector.na_values) or len(vector.na_range):
            declared[name] = vector.declared_missing(frame[at])
        if vector.kind.is_time:
            times[name] = (vector.kind.value, vector.unit)
        if vector.labels:
            labels[name] = vector.labels
    frame.columns = pd.Index(names, dtype=object)
    frame.attrs = {TIMES: times, VALUE_LABELS: labels}
    return frame, declared


def _integers(values: np.ndarray, na: int) -> Any:
    missing = values == na
    return pd.arrays.IntegerArray(values, missing) if missing.any() else values
