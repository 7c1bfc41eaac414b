"""Dates in other spellings than 2024-12-31, where only one reading is possible."""

from contextlib import suppress
from itertools import product

import pandas as pd

# A year of two digits is always a guess, so no spelling has one.
_DAYS = (
    *(f"%Y{mark}%m{mark}%d" for mark in "/.-"),
    *(f"%d{mark}%m{mark}%Y" for mark in "/.-"),
    *(f"%m{mark}%d{mark}%Y" for mark in "/.-"),
    *(spelling.replace("%b", month) for month in ("%b", "%B")
      for spelling in ("%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%b %d %Y")),
)  # fmt: skip
_TIMES = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
# A date has a year and is short. This is tried on a few texts, to pass over most columns quickly.
_MAY_BE_DATE = r"(?=.*\d{4}).{8,40}"
_PROBED_TEXTS = 50


def spelled_dates(texts: pd.Series) -> pd.Series | None:
    """The texts as dates, if some format fits them all and all such formats agree. Else None."""
    present = texts.dropna()
    if present.empty or not present.head(_PROBED_TEXTS).str.fullmatch(_MAY_BE_DATE).all():
        return None
    has_time = ":" in present.iloc[0]
    readings = []
    for day, time in product(_DAYS, _TIMES if has_time else [""]):
        with suppress(ValueError):
            pd.to_datetime(present.head(1), format=day + time)  # most formats fail here, quickly
            readings.append(pd.to_datetime(texts, format=day + time))
    if readings and all(map(readings[0].equals, readings)):
        return readings[0]
    return None
