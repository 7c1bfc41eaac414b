"""The type of each column of a text file: integers, numbers, logicals, times or text."""

import re
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import in_threads
from cflstat._base.spelling import arg
from cflstat.data.io.dates import spelled_dates
from cflstat.data.io.layout import SEPARATORS
from cflstat.data.io.request import USUAL_MISSING, Request
from cflstat.data.labelled import masked
from cflstat.data.table import from_arrow

type Cells = Any  # an Arrow array, in chunks or whole

# To fail on a whole column is slow, so each type is first tried on this many cells.
_PROBED_CELLS = 200
_LOGICALS = pa.array(["TRUE", "FALSE", "True", "False", "true", "false"])
# For each decimal mark, a number whose thousands may be marked by the other.
_GROUPED_NUMBER = {
    ",": r"^-?([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?$",
    ".": r"^-?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?$",
}
_TIME_TYPES = (pa.timestamp("us"), pa.timestamp("us", "UTC"))


def typed_table(cells: pa.Table, names: list[str], request: Request) -> pd.DataFrame:
    """A table of text as one of typed columns, with the codes for missing values applied."""

    def column(at: int) -> pd.Series:
        series = from_arrow(_typed(cells.column(at), names[at], request, len(names)))
        if series.dtype.kind not in "iuf":
            return series
        return masked(series, request.missing.rows(names[at], series, request.decimal or "."))

    frame = pd.DataFrame(dict(enumerate(in_threads(column, range(len(names))))), copy=False)
    return frame.set_axis(names, axis=1)


def refuse_grouped_digits(cells: pa.Table, names: list[str]) -> None:
    """Refuse a column whose every full stop could mark thousands, as in 1.234."""
    for name, column in zip(names, cells.columns, strict=True):
        has_stop = pc.match_substring(column, ".")
        if _any(has_stop) and _all_match(column, _GROUPED_NUMBER[","]):
            example = column.filter(has_stop)[0].as_py()
            raise CflstatError(
                f"has numbers such as {example!r} in {name!r}. If the full stop marks thousands,"
                f" give {arg('decimal', ',')}. If it is the decimal mark, give"
                f" {arg('decimal', '.')}."
            )


def _typed(cells: Cells, name: str, request: Request, table_width: int) -> Cells:
    """Integers, numbers, logicals or times if every cell is one, and otherwise text."""
    if (converted := _converted(cells, request.decimal)) is not None:
        return converted
    # The remaining columns are mostly labels, so each distinct cell is looked at once.
    distinct = pc.unique(cells)
    tidied = _tidied(distinct)
    present = _null_where_in(tidied, [*request.missing.codes(name), *USUAL_MISSING])
    values = _converted(present, request.decimal)
    if values is None and (dates := spelled_dates(present.to_pandas())) is not None:
        values = pa.array(dates)
    if values is None:
        _refuse_unclosed_quote(tidied, name, table_width)
        values = _as_text(distinct, tidied, name, request)
    if values.equals(distinct):
        return cells
    return values.take(pc.index_in(cells, distinct))


def _as_text(cells: Cells, tidied: Cells, name: str, request: Request) -> Cells:
    """The tidied text, with null for the codes of missing values. A quoted "NA" stays text.

    The parser has made a bare NA null. So one that remains without padding stood in quotes.
    """
    codes = request.missing.codes(name)
    even_in_quotes = [code for code in codes if code not in USUAL_MISSING]
    even_in_quotes += request.missing.by_column.get(name, ())
    return pc.if_else(
        pc.equal(tidied, cells),
        _null_where_in(tidied, ["", *even_in_quotes]),
        _null_where_in(tidied, ["", *codes]),
    )


def _tidied(cells: Cells) -> Cells:
    """The text without padding, and with one way to write a space or an accent."""
    if not _all(pc.string_is_ascii(cells)):
        texts = cells.to_pandas().str.normalize("NFC").str.replace("\xa0", " ")
        cells = pa.array(texts).cast(pa.string())
    return pc.utf8_trim_whitespace(cells)


def _converted(cells: Cells, decimal: str | None) -> Cells | None:
    """The cells as integers, logicals, numbers or ISO times, or None if they are none of these."""
    if cells.null_count == len(cells):
        return cells.cast(pa.float64())
    probe = cells.slice(0, _PROBED_CELLS).drop_null()
    if _all_match(probe, r"^[-+]?[0-9]+$"):
        # Codes such as 007, and ids too long for an integer, stay as they are written.
        has_leading_zero = _any(pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, "0")))
        if has_leading_zero and _are_whole(cells):
            return None
        if (integers := _cast(cells, pa.int64())) is not None:
            return integers
        if _are_whole(cells):
            return _cast(pc.ascii_ltrim(cells, "+"), pa.int64(), pa.uint64())
    if _all(pc.is_in(probe, _LOGICALS)) and _all(pc.is_in(cells.drop_null(), _LOGICALS)):
        return cells.cast(pa.bool_())
    if decimal is not None:
        pattern = _GROUPED_NUMBER[decimal]
        if _all_match(probe, pattern) and _all_match(cells, pattern):
            ungrouped = pc.replace_substring(cells, "." if decimal == "," else ",", "")
            return _cast(pc.replace_substring(ungrouped, decimal, "."), pa.int64(), pa.float64())
    if decimal != ",":
        return _cast(cells, pa.float64(), *_TIME_TYPES)
    if _any(pc.match_substring(cells, ".")):  # among decimal commas, this is no number
        return _cast(cells, *_TIME_TYPES)
    return _cast(pc.replace_substring(cells, ",", "."), pa.float64(), *_TIME_TYPES)


def _cast(cells: Cells, *types: pa.DataType) -> Cells | None:
    """The cells in the first of these types that can hold them all, or None."""
    for arrow_type in types:
        with suppress(pa.ArrowInvalid):
            cells.slice(0, _PROBED_CELLS).cast(arrow_type)
            return cells.cast(arrow_type)
    return None


def _refuse_unclosed_quote(cells: Cells, name: str, table_width: int) -> None:
    """Refuse a cell that holds rows of the table, as one does whose quote is never closed."""

    def is_row(line: str, separator: str) -> bool:
        fields = line.split(separator)
        has_number = any(re.fullmatch(r"-?[\d.]+", field) for field in fields)
        return table_width > 1 and len(fields) == table_width and has_number

    for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
        first, *later = cell.splitlines()
        later = [line for line in later if line.strip()]
        for separator in SEPARATORS:
            if later and all(is_row(line, separator) for line in later):
                raise CflstatError(
                    f"has a cell of {name!r} that holds {len(later):,} further rows, after"
                    f" {first!r:.60}. Close or remove the quote that opens it."
                )


def _null_where_in(cells: Cells, texts: list[str]) -> Cells:
    return pc.if_else(pc.is_in(cells, pa.array(texts, pa.string())), None, cells)


def _are_whole(cells: Cells) -> bool:
    return _all(pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-+")))


def _all_match(cells: Cells, pattern: str) -> bool:
    return _all(pc.match_substring_regex(cells, pattern))


def _all(flags: Cells) -> bool:
    return pc.all(flags, min_count=0).as_py()


def _any(flags: Cells) -> bool:
    return pc.any(flags, min_count=0).as_py()
