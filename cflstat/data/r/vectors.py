"""R's vectors as pandas columns: one reading, for a file of R's and for R itself.

A vector arrives as its plain values and its attributes. Text and factors are codes into `levels`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat.data.labelled import VALUE_LABELS

NA_INTEGER = np.iinfo(np.int32).min
NA_INTEGER64 = np.iinfo(np.int64).min
SECONDS = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
# Where a frame from R notes what pandas cannot hold of a time column: its R class and unit.
TIMES = "r_times"
TIME_KINDS = ("date", "datetime", "difftime")


@dataclass(frozen=True, eq=False)
class RVector:
    """`data` is float64 or int32, with R's own NA. The last three are haven's attributes."""

    kind: str
    data: np.ndarray
    levels: Sequence[str | None] = ()
    ordered: bool = False
    unit: str | None = None
    labels: dict[Any, str] = field(default_factory=dict)
    na_values: Sequence[Any] = ()
    na_range: Sequence[float] = ()

    def array(self) -> Any:
        if self.kind == "integer64":
            return _integers(self.data.view(np.int64), NA_INTEGER64)
        if self.kind == "double" or self.kind in TIME_KINDS:
            missing = np.isnan(self.data)
            values = np.where(missing, np.nan, self.data) if missing.any() else self.data
            return (
                values if self.kind == "double" else self._times(values)
            )  # NA is a signalling NaN
        if self.kind == "integer":
            return _integers(self.data, NA_INTEGER)
        missing = self.data == NA_INTEGER
        if self.kind == "logical":
            truth = self.data != 0
            return pd.arrays.BooleanArray(truth, missing) if missing.any() else truth
        codes = np.where(missing, 0, self.data) - 1
        if self.kind == "character":
            return pd.array(self.levels, dtype="string").take(codes, allow_fill=True)
        # addNA() makes the missing values a level, which R prints so.
        levels = ["<NA>" if level is None else level for level in self.levels]
        return pd.Categorical.from_codes(codes, levels, self.ordered)

    def declared_missing(self, values: pd.Series) -> np.ndarray:
        coded = values.isin(self.na_values)
        if len(self.na_range):
            coded |= values.between(*self.na_range).fillna(False)
        return coded.to_numpy(bool)

    def _times(self, values: np.ndarray) -> Any:
        seconds = values * (86_400 if self.kind == "date" else SECONDS.get(self.unit or "", 1))
        if (np.abs(seconds) > 9e12).any():
            raise CflstatError("A date or time is infinite or out of range. Set it to NA.")
        ticks = np.where(np.isnan(values), NA_INTEGER64, np.round(np.nan_to_num(seconds) * 1e6))
        times = ticks.astype(np.int64).view("m8[us]" if self.kind == "difftime" else "M8[us]")
        if self.kind == "datetime" and "/" in (self.unit or ""):  # a place, as in Europe/Paris
            return pd.DatetimeIndex(times, tz="UTC").tz_convert(self.unit).array
        return times


def frame_of(
    names: Sequence[str], vectors: Sequence[RVector], rows: int
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """A table with its codes as they are, and by column the rows that are declared missing."""
    arrays = dict(enumerate(vector.array() for vector in vectors))
    frame = pd.DataFrame(arrays, pd.RangeIndex(rows), copy=False)
    named = list(zip(names, vectors, strict=True))
    declared = {
        name: vector.declared_missing(frame[at])
        for at, (name, vector) in enumerate(named)
        if len(vector.na_values) or len(vector.na_range)
    }
    frame.columns = pd.Index(names, dtype=object)
    frame.attrs = {
        TIMES: {name: (one.kind, one.unit) for name, one in named if one.kind in TIME_KINDS},
        VALUE_LABELS: {name: one.labels for name, one in named if one.labels},
    }
    return frame, declared


def _integers(values: np.ndarray, na: int) -> Any:
    missing = values == na
    return pd.arrays.IntegerArray(values, missing) if missing.any() else values
