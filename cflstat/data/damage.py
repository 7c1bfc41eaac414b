"""Checks for text that is not a real factor, but numbers, dates or labels that were misread."""

import pandas as pd

from cflstat._base.errors import CflstatError, listing
from cflstat._base.spelling import arg
from cflstat.data.column import Column

# Text with more distinct plain numbers than this is a numeric column, not coded answers. Twelve
# allows for months and for scales from 0 to 10.
_MAX_NUMERIC_LEVELS = 12
# Text is taken for numbers or dates if this share of it looks like them. A lower share would catch
# columns with more stray words, but also refuse real factors such as '1', '2', '3 or more'.
_MISREAD_SHARE = 0.7
# A number, perhaps with a sign, brackets, a currency, grouped digits or a percent sign.
_FORMATTED_NUMBER = r"\s*[-+(−]?[$€£]?\s*[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s*[-%$€£)]?\s*"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\s*(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?\W*{_MONTH}\W*\d{{2,4}}|{_MONTH}\W+\d\d?\W+\d{{4}})"
    r"(?:[ T]\d\d?:\d\d.*)?\s*"
)


def numbers_as_text(column: Column, allow_codes: bool = False) -> str | None:
    """A message for text that is mostly numbers, or None for other text.

    Text in which every level is a plain number passes if it has few levels, or with `allow_codes`.
    """
    levels = pd.Series(column.levels or (), dtype=object)
    looks_numeric = levels.str.fullmatch(_FORMATTED_NUMBER).to_numpy(bool)
    if looks_numeric.sum() < 2:
        return None
    counts = column.counts()
    most_rows = counts[looks_numeric].sum() >= _MISREAD_SHARE * counts.sum()
    most_levels = looks_numeric.mean() >= _MISREAD_SHARE
    if not most_rows and not most_levels:
        return None
    unparsed = levels[pd.to_numeric(levels, errors="coerce").isna()]
    if unparsed.empty and (allow_codes or len(levels) <= _MAX_NUMERIC_LEVELS):
        return None
    example = levels.iloc[0] if unparsed.empty else unparsed.iloc[0]
    if not unparsed.empty and unparsed.str.fullmatch(r"[-+]?[\d.,]*\d").all():
        repair = (
            f"If the file has decimal commas, read it with {arg('decimal', ',')}; if its commas"
            f" mark thousands, with {arg('decimal', '.')}. Else convert it"
        )
    elif not looks_numeric[levels == example].any():
        repair = (
            f"If that means missing, read the file with it in {arg('missing')}. Else correct it"
        )
    else:
        repair = "Convert it to numbers"
    return (
        f"Column {column.name!r} holds numbers stored as text, such as {example!r}. {repair}, or"
        f" write factor({column.name}) if they are codes."
    )


def check_text(column: Column) -> None:
    """Refuse text that holds dates, numbers, or one level in two spellings."""
    levels = pd.Series(column.levels, dtype=object)
    dated = levels.str.fullmatch(_DATE, case=False)
    if dated.mean() > _MISREAD_SHARE:
        raise CflstatError(
            f"Column {column.name!r} holds dates stored as text, such as {levels[dated].iloc[0]!r}."
            " Convert it to dates, or write them in the file as 2024-12-31. If they are labels,"
            f" write factor({column.name})."
        )
    if problem := numbers_as_text(column):
        raise CflstatError(problem)
    check_spelling(column)


def check_spelling(column: Column) -> None:
    """Refuse levels that differ only in case, padding or a final full stop."""
    levels = pd.Series(column.levels, dtype=object)
    folded = levels.str.normalize("NFKC").str.strip().str.rstrip(".").str.casefold()
    if folded.duplicated().any():
        spellings = levels[folded == folded[folded.duplicated()].iloc[0]]
        raise CflstatError(
            f"Column {column.name!r} has levels that differ only in case, padding or a full stop:"
            f" {listing(spellings)}. Spell them alike, or make the column categorical if they"
            " differ."
        )
