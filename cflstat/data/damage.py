"""Text that is no factor, but damaged numbers, dates or labels."""

import pandas as pd

from cflstat._base.errors import CflstatError, listing
from cflstat._base.spelling import arg
from cflstat.data.column import Column

# Text with more distinct plain numbers than this is a numeric column, not coded answers.
_MOST_NUMERIC_LEVELS = 12
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\s*(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?\W*{_MONTH}\W*\d{{2,4}}|{_MONTH}\W+\d\d?\W+\d{{4}})"
    r"(?:[ T]\d\d?:\d\d.*)?\s*"
)


def numbers_as_text(column: Column, codes: bool = False) -> str:
    """What is wrong with text that is mostly numbers, or "". `codes` lets plain digits pass."""
    levels = pd.Series(column.levels or (), dtype=object)
    numeric = levels.str.fullmatch(
        r"\s*[-+(−]?[$€£]?\s*[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s*[-%$€£)]?\s*"
    )
    numeric = numeric.to_numpy(bool)
    rows = column.counts()
    odd = levels[pd.to_numeric(levels, errors="coerce").isna()]
    if numeric.sum() < 2 or (rows[numeric].sum() < 0.7 * rows.sum() and numeric.mean() < 0.7):
        return ""
    if odd.empty and (codes or len(levels) <= _MOST_NUMERIC_LEVELS):
        return ""
    example = (levels if odd.empty else odd).iloc[0]
    repair = "Convert it to numbers"
    if not odd.empty and odd.str.fullmatch(r"[-+]?[\d.,]*\d").all():
        repair = (
            f"If the file has decimal commas, read it with {arg('decimal', ',')}; if its commas"
            f" mark thousands, with {arg('decimal', '.')}. Else convert it"
        )
    elif not numeric[levels == example].any():
        repair = (
            f"If that means missing, read the file with it in {arg('missing')}. Else correct it"
        )
    return (
        f"Column {column.name!r} holds numbers stored as text, such as {example!r}. {repair}, or"
        f" write factor({column.name}) if they are codes."
    )


def check_text(column: Column) -> None:
    levels = pd.Series(column.levels, dtype=object)
    if (dated := levels.str.fullmatch(_DATE, case=False)).mean() > 0.7:
        raise CflstatError(
            f"Column {column.name!r} holds dates stored as text, such as {levels[dated].iloc[0]!r}."
            " Convert it to dates, or write them in the file as 2024-12-31. If they are labels,"
            f" write factor({column.name})."
        )
    if problem := numbers_as_text(column):
        raise CflstatError(problem)
    check_spelling(column)


def check_spelling(column: Column) -> None:
    levels = pd.Series(column.levels, dtype=object)
    folded = levels.str.normalize("NFKC").str.strip().str.rstrip(".").str.casefold()
    if folded.duplicated().any():
        twins = levels[folded == folded[folded.duplicated()].iloc[0]]
        raise CflstatError(
            f"Column {column.name!r} has levels that differ only in case, padding or a full stop:"
            f" {listing(twins)}. Spell them alike, or make the column categorical if they differ."
        )
