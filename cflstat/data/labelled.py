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
# The columns in which every value had a label, when they were read.
_FULLY_LABELLED = "fully_labelled"
Labels = Mapping[float, str]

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


def level_names(labels: Mapping[Any, Any]) -> dict[Any, str]:
    """Each code's name. Codes that share a label stay apart, as 'label (code)'."""
    texts = {code: str(text) if str(text).strip() else label(code) for code, text in labels.items()}
    uses = Counter(texts.values())
    return {
        code: text if uses[text] == 1 else f"{text} ({label(code)})" for code, text in texts.items()
    }


def _as_factor(codes: pd.Series, labels: Mapping[Any, Any]) -> pd.Series | None:
    """None unless every value has a label. Otherwise the labels only mark points of a scale."""
    seen = sorted(codes.dropna().unique())
    if not seen or not all(code in labels for code in seen):
        return None
    names = level_names(labels)
    return codes.map(names).astype(pd.CategoricalDtype([names[code] for code in seen]))


def masked(values: pd.Series, rows: np.ndarray) -> pd.Series:
    """With these rows missing. Integers stay integers, so that ids stay exact."""
    if not rows.any():
        return values
    return (values.convert_dtypes() if values.dtype.kind in "iu" else values).mask(rows)


def with_labels(frame: pd.DataFrame, coded: Sequence[np.ndarray], factors: bool) -> pd.DataFrame:
    """The rows `coded` as missing in each column are counted and made missing.

    With `factors`, a column whose every other value has a label then becomes one.
    """
    attrs, counts, columns, full = frame.attrs, {}, [], []
    frame = frame.copy(deep=False)
    frame.attrs = {}  # or pandas would copy them with every column
    for (name, column), rows in zip(frame.items(), coded, strict=True):
        if rows.any():
            codes = column[rows].value_counts()
            counts[name] = {label(code): int(count) for code, count in codes[codes > 0].items()}
        column = masked(column, rows).infer_objects()
        labels = attrs.get(VALUE_LABELS, {}).get(name)
        is_factor = isinstance(column.dtype, pd.CategoricalDtype)
        factor = column if is_factor else _as_factor(column, labels) if labels else None
        if labels and factor is not None:
            full.append(name)
        columns.append((factor if factors and factor is not None else column).array)
    result = pd.DataFrame(dict(enumerate(columns)), frame.index, copy=False)
    result.columns = frame.columns
    result.attrs = attrs | {"missing_codes": attrs.get("missing_codes", {}) | counts}
    if full:
        result.attrs[_FULLY_LABELLED] = [*attrs.get(_FULLY_LABELLED, ()), *full]
    return result


def numeric_labels(series: pd.Series, name: str, attrs: Mapping[str, Any]) -> Labels | None:
    """The name of each numeric code of a column, as far as its labels still describe it.

    pandas keeps `attrs` when a column is recoded. So where a fully labelled column is now numbers,
    only its labels for no answer are believed.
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
    """The codes in use whose labels say that no answer was given.

    In any language, so do labelled sentinels that lie apart from a scale of unlabelled values,
    unless the label is a top code's, such as '99 or older'.
    """
    unlabelled = codes[~np.isin(codes, list(labels)) & ~np.isnan(codes)]

    def apart(code: float) -> bool:
        if _UNSURE.search(labels[code]):
            others = codes[(codes != code) & ~np.isnan(codes)]
            return bool(len(others) and not others.min() < code < others.max())
        if not len(unlabelled) or not is_sentinel(code):
            return False
        if code < 0:
            return bool(unlabelled.min() >= 0 and unlabelled.min() - code > 1)
        return code > 1.5 * unlabelled.max() and not re.search(r"\d\W*(\+|or|and)", labels[code])

    found = (code for code, text in labels.items() if _NONRESPONSE.search(text) or apart(code))
    return sorted(code for code in found if (codes == code).any())


def nonresponse_error(name: str, codes: list[float], labels: Labels) -> CflstatError:
    shown = ", ".join(f"{label(code)} ({labels[code]!r})" for code in codes)
    return CflstatError(
        f"{name!r} has the codes {shown}, which mean no answer but would count as numbers. Declare"
        f" them: read the file with {', '.join(map(label, codes))} in {arg('missing')}, or set"
        " them to NA (in R, haven::labelled_spss() has na_values). If they are real values, drop"
        " the labels."
    )
