"""Value labels, as Stata, SPSS and R's haven have them: a column has both codes and labels.

A pandas table keeps them in `attrs["value_labels"]`, by column and then by code.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.data.column import label

VALUE_LABELS = "value_labels"
# The key of `attrs` that has each column's description.
VARIABLE_LABELS = "variable_labels"
# The key of `attrs` that lists the columns in which every value had a label when they were read.
_FULLY_LABELLED = "fully_labelled"

type Labels = Mapping[float, str]

_NONRESPONSE = re.compile(
    r"refus|declin(ed|e to)|don.?t know|do not know|can.?t (say|choose)|\b(dk|na|n/a|niu|iap)\b"
    r"|no (answer|response|data|interview)|non.?respon|\binap|missing|unknown|skip|break.?off"
    r"|not (asked|answered|applicable|ascertained|available|stated|reported|in universe)"
    r"|prefer not|keine angabe|wei(ß|ss) nicht|verweigert|trifft nicht zu|ne sait pas|no sabe"
    r"|no contesta|não sabe|does(n.?t| not) apply|non.?interview|^\W*(rf|blank)\W*$",
    re.IGNORECASE,
)
# These may be the middle of a scale, so they mean no answer only beyond its end.
_UNSURE = re.compile(r"not sure|unsure|undecided|no opinion", re.IGNORECASE)
# The label of a top code, such as '99 or older', which is a real value.
_TOP_CODE = re.compile(r"\d\W*(\+|or|and)")
# A code such as 99 lies apart from a scale if it is over this multiple of the scale's top, so that
# it is suspect on a scale from 0 to 10 but not among ages up to 90.
_SENTINEL_RATIO = 1.5


def level_names(labels: Mapping[Any, Any]) -> dict[Any, str]:
    """Each code's name. Codes that share a label stay apart, as 'label (code)'."""
    texts = {code: str(text) if str(text).strip() else label(code) for code, text in labels.items()}
    uses = Counter(texts.values())
    return {
        code: text if uses[text] == 1 else f"{text} ({label(code)})" for code, text in texts.items()
    }


def _as_factor(codes: pd.Series, labels: Mapping[Any, Any]) -> pd.Series | None:
    """The codes as a factor, or None if some have no label: the labels then only mark a scale."""
    seen = sorted(codes.dropna().unique())
    if not seen or not all(code in labels for code in seen):
        return None
    names = level_names(labels)
    return codes.map(names).astype(pd.CategoricalDtype([names[code] for code in seen]))


def masked(values: pd.Series, rows: np.ndarray) -> pd.Series:
    """The values with these rows missing. Integers stay integers, so that ids stay exact."""
    if not rows.any():
        return values
    if values.dtype.kind in "iu":
        values = values.convert_dtypes()
    return values.mask(rows)


def with_labels(
    frame: pd.DataFrame, missing_rows: Sequence[np.ndarray], factors: bool
) -> pd.DataFrame:
    """The table with its missing-value codes counted in `attrs` and set to missing.

    `missing_rows` marks, for each column, the rows that hold such a code. With `factors`, a column
    in which all the remaining values have labels becomes a factor.
    """
    attrs = frame.attrs
    frame = frame.copy(deep=False)
    frame.attrs = {}  # or pandas would copy them with every column
    code_counts = {}
    fully_labelled = []
    arrays = []
    for (name, column), rows in zip(frame.items(), missing_rows, strict=True):
        if rows.any():
            counts = column[rows].value_counts()
            code_counts[name] = {label(code): int(n) for code, n in counts[counts > 0].items()}
        column = masked(column, rows).infer_objects()
        if labels := attrs.get(VALUE_LABELS, {}).get(name):
            is_factor = isinstance(column.dtype, pd.CategoricalDtype)
            factor = column if is_factor else _as_factor(column, labels)
            if factor is not None:
                fully_labelled.append(name)
                if factors:
                    column = factor
        arrays.append(column.array)
    result = pd.DataFrame(dict(enumerate(arrays)), frame.index, copy=False)
    result.columns = frame.columns
    result.attrs = attrs | {"missing_codes": attrs.get("missing_codes", {}) | code_counts}
    if fully_labelled:
        result.attrs[_FULLY_LABELLED] = [*attrs.get(_FULLY_LABELLED, ()), *fully_labelled]
    return result


def numeric_labels(series: pd.Series, name: str, attrs: Mapping[str, Any]) -> Labels | None:
    """The name of each numeric code of a column, as far as its labels still describe it.

    pandas keeps `attrs` when a column is recoded. So where a fully labelled column is now numbers,
    only its labels for nonresponse are kept, and not those of 0 and 1, which a recode reuses.
    """
    coded = {}
    for code, text in attrs.get(VALUE_LABELS, {}).get(name, {}).items():
        with suppress(ValueError, TypeError):  # Parquet keeps codes as text; Stata has .a to .z
            coded[float(code)] = text
    names = level_names(coded)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return names if names and set(series.dtype.categories) <= set(names.values()) else None
    if name in attrs.get(_FULLY_LABELLED, ()):
        names = {
            c: text for c, text in names.items() if c not in (0, 1) and _NONRESPONSE.search(text)
        }
    return names if names and series.dtype.kind in "iuf" else None


def is_sentinel(code: float) -> bool:
    """Whether a number has the look of a survey's missing-value code: -9, 98 or 999."""
    return code < 0 or re.fullmatch(r"9+[6-9]", label(code)) is not None


def nonresponse_codes(codes: np.ndarray, labels: Labels) -> list[float]:
    """The labelled codes in use that mean that no answer was given. The rules are our own.

    A code counts if its label says so, if it means 'not sure' and is not inside the scale, or,
    whatever the language of its label, if it is a sentinel that lies apart from the scale.
    """
    present = codes[~np.isnan(codes)]
    unlabelled = present[~np.isin(present, list(labels))]

    def is_nonresponse(code: float, text: str) -> bool:
        if _NONRESPONSE.search(text):
            return True
        if _UNSURE.search(text):
            others = present[present != code]
            return len(others) > 0 and not others.min() < code < others.max()
        return is_sentinel(code) and _lies_apart(code, text, unlabelled)

    return sorted(
        code
        for code, text in labels.items()
        if is_nonresponse(code, text) and (present == code).any()
    )


def _lies_apart(code: float, text: str, scale: np.ndarray) -> bool:
    """Whether a code with the label `text` is no continuation of the values of a scale."""
    if not len(scale):
        return False
    if code < 0:
        return bool(scale.min() >= 0 and scale.min() - code > 1)
    return code > _SENTINEL_RATIO * scale.max() and not _TOP_CODE.search(text)


def nonresponse_error(name: str, codes: list[float], labels: Labels) -> CflstatError:
    shown = ", ".join(f"{label(code)} ({labels[code]!r})" for code in codes)
    return CflstatError(
        f"{name!r} has the codes {shown}, which mean no answer but would count as numbers. Declare"
        f" them: read the file with {', '.join(map(label, codes))} in {arg('missing')}, or set"
        " them to NA (in R, haven::labelled_spss() has na_values). If they are real values, drop"
        " the labels."
    )
