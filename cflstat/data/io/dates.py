"""Dates in other spellings than 2024-12-31, where only one reading is possible."""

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
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def spelled_dates(texts: pd.Series) -> pd.Series | None:
    """None unless every text is a date, and every spelling that fits them all agrees."""
    present = texts.dropna()
    if present.empty or not present.head(50).str.fullmatch(r"(?=.*\d{4}).{8,40}").all():
        return None
    readings = []
    for day, time in product(_DAYS, _TIMES):
        if (":" in present.iloc[0]) != bool(time):
            continue
        try:
            pd.to_datetime(present.head(1), format=day + time)
            readings.append(pd.to_datetime(texts, format=day + time))
        except ValueError:
            continue
    return readings[0] if readings and all(map(readings[0].equals, readings)) else None
