"""Delimited text. Arrow parses it in one strict call, which keeps every row or fails."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import in_threads
from cflstat._base.spelling import arg
from cflstat.data.io.dates import spelled_dates
from cflstat.data.io.layout import HEAD_ROWS, Layout, data_rows, find_layout
from cflstat.data.io.request import USUAL_MISSING, Request
from cflstat.data.labelled import masked
from cflstat.data.table import from_arrow

Cells = Any  # an Arrow array, in chunks or whole

_SEPARATORS = ",;\t|"
_SNIFFED_CHARACTERS = 20_000
_PROBED_CELLS = 200
_LOGICALS = pa.array(["TRUE", "FALSE", "True", "False", "true", "false"])
# For each decimal mark, a number whose thousands may be marked by the other.
_GROUPED = {
    ",": r"^-?([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?$",
    ".": r"^-?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?$",
}
_TIME_TYPES = (pa.timestamp("us"), pa.timestamp("us", "UTC"))


def read_text(request: Request) -> pd.DataFrame:
    try:
        separator, layout, lines = _head(request)
        cells = _cells(request, separator, layout.names, lines)
    except (UnicodeError, pa.ArrowInvalid) as error:
        if not isinstance(error, UnicodeError) and "UTF8" not in str(error):
            raise
        raise CflstatError(
            f"is not {request.encoding or 'UTF-8'} text. Give {arg('encoding', 'latin-1')}, or"
            " 'cp1252' or 'utf-16' as Windows may have saved it, or check that it is not another"
            " kind of file."
        ) from error
    request.missing.check_names(layout.names)
    if separator == ";" and request.decimal is None:
        _refuse_grouped_digits(cells, layout.names)

    def typed(rows: pa.Table) -> pd.DataFrame:
        return _typed_table(rows, layout.names, request)

    return data_rows(typed(cells), layout, lambda kept: typed(cells.filter(kept)))


def _head(request: Request) -> tuple[str, Layout, int]:
    """The separator, the layout, and the number of lines above the data."""
    skip = request.skip or 0
    with io.TextIOWrapper(
        pa.input_stream(str(request.path)), request.encoding or "utf-8", newline=""
    ) as file:
        lines = list(islice(file, skip, skip + 20 * HEAD_ROWS))
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    if lines and lines[0].count("\0") > 1:  # UTF-16 without a mark can pass for UTF-8
        raise UnicodeError
    separator = request.separator or _separator(lines[:HEAD_ROWS])
    reader = csv.reader(lines, delimiter=separator)
    head, ends = [], []
    with suppress(csv.Error):  # a cell past the module's limit ends the head, but not the table
        for row in islice(reader, HEAD_ROWS):
            head.append(row)
            ends.append(reader.line_num)
    layout = find_layout(head, request.skip, request.header_rows, request.missing.everywhere)
    if len(layout.names) < 2 and request.separator is None:
        raise CflstatError(
            "does not split into two or more columns. If it has an unusual separator, give"
            f" {arg('separator')}. If it has one column, give {arg('separator', ',')}."
        )
    return separator, layout, skip + ends[layout.start - 1]


def _separator(lines: list[str]) -> str:
    filled = [line.rstrip("\r\n").replace("'", "") for line in lines if line.strip()]
    # Text in quotes may hold anything, and a title has no separator.
    bare = re.sub(r'"[^"]*"', "x", "\n".join(filled)).split("\n")
    separated = [line for line in bare if any(mark in line for mark in _SEPARATORS)]
    sample, marks = (separated, _SEPARATORS) if 2 * len(separated) >= len(bare) else (bare, " ")
    count = max(_SNIFFED_CHARACTERS // max(map(len, sample), default=1), 2)
    try:
        return csv.Sniffer().sniff("\n".join(sample[:count]), marks).delimiter
    except csv.Error:
        return max(marks, key="".join(sample).count)  # so that the uneven row can be named


def _cells(request: Request, separator: str, names: list[str], skipped: int) -> pa.Table:
    """Every cell as text, or null. A mark of missing that stands in quotes is text."""
    uneven: list[Any] = []

    def on_uneven(row: Any) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        uneven.append(row)
        return "error"

    keys = [str(at) for at in range(len(names))]
    try:
        cells = pyarrow.csv.read_csv(
            str(request.path),
            pyarrow.csv.ReadOptions(
                skip_rows=skipped,
                column_names=keys,
                encoding=request.encoding or "utf8",
                block_size=2**22,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_uneven
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=["", *request.missing.everywhere],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        if not uneven:
            raise
        row = uneven[0]
        raise CflstatError(
            f"has a row of {row.actual_columns} fields under a header of {row.expected_columns},"
            f" split at {separator!r}: {row.text!r:.80}. The file may be cut short, or hold notes,"
            " a second table or a stray quote. Mend or remove that row. If the separator is"
            f" wrong, give {arg('separator')}; if the header is a title, give {arg('skip')}."
        ) from None
    return cells


def _typed_table(cells: pa.Table, names: list[str], request: Request) -> pd.DataFrame:
    def column(at: int) -> pd.Series:
        series = from_arrow(_typed(cells.column(at), names[at], request, len(names)))
        if series.dtype.kind not in "iuf":
            return series
        marked = request.missing.marks(names[at], series, request.decimal or ".")
        return masked(series, marked)

    frame = pd.DataFrame(dict(enumerate(in_threads(column, range(len(names))))), copy=False)
    return frame.set_axis(names, axis=1)


def _typed(cells: Cells, name: str, request: Request, width: int) -> Cells:
    """Integers, numbers, logicals or times if every cell is one, and otherwise text."""
    if (plain := _converted(cells, request.decimal)) is not None:
        return plain
    # What is left is mostly labels, so each distinct cell is looked at once.
    distinct = pc.unique(cells)
    trimmed, marks = _tidied(distinct), request.missing.texts(name)
    present = _without(trimmed, [*marks, *USUAL_MISSING])
    found = _converted(present, request.decimal)
    if found is None and (dates := spelled_dates(present.to_pandas())) is not None:
        found = pa.array(dates)
    if found is None:
        _refuse_swallowed_rows(trimmed, name, width)
        # A bare NA is null already. One that is left stood in quotes, unless it has padding.
        named = request.missing.by_column.get(name, ())
        own = ["", *named, *(mark for mark in marks if mark not in USUAL_MISSING)]
        found = pc.if_else(
            pc.equal(trimmed, distinct), _without(trimmed, own), _without(trimmed, ["", *marks])
        )
    return cells if found.equals(distinct) else found.take(pc.index_in(cells, distinct))


def _tidied(cells: Cells) -> Cells:
    """Without padding, and with one way to write a space or an accent."""
    if not _all(pc.string_is_ascii(cells)):
        texts = cells.to_pandas().str.normalize("NFC").str.replace("\xa0", " ")
        cells = pa.array(texts).cast(pa.string())
    return pc.utf8_trim_whitespace(cells)


def _without(cells: Cells, marks: list[str]) -> Cells:
    return pc.if_else(pc.is_in(cells, pa.array(marks, pa.string())), None, cells)


def _converted(cells: Cells, decimal: str | None) -> Cells | None:
    if cells.null_count == len(cells):
        return cells.cast(pa.float64())
    some = cells.slice(0, _PROBED_CELLS).drop_null()
    if _all(pc.match_substring_regex(some, r"^[-+]?[0-9]+$")):
        # Codes such as 007, and ids too long for an integer, stay as they are written.
        if pc.any(
            pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, "0"))
        ).as_py() and _are_whole(cells):
            return None
        if (whole := _cast(cells, pa.int64())) is not None:
            return whole
        if _are_whole(cells):
            return _cast(pc.ascii_ltrim(cells, "+"), pa.int64(), pa.uint64())
    if _all(pc.is_in(some, _LOGICALS)) and _all(pc.is_in(cells.drop_null(), _LOGICALS)):
        return cells.cast(pa.bool_())
    if decimal is not None and _all(pc.match_substring_regex(some, _GROUPED[decimal])):
        grouping = "." if decimal == "," else ","
        if _all(pc.match_substring_regex(cells, _GROUPED[decimal])):
            plain = pc.replace_substring(pc.replace_substring(cells, grouping, ""), decimal, ".")
            return _cast(plain, pa.int64(), pa.float64())
    if decimal != ",":
        return _cast(cells, pa.float64(), *_TIME_TYPES)
    if pc.any(pc.match_substring(cells, ".")).as_py():
        return _cast(cells, *_TIME_TYPES)
    return _cast(pc.replace_substring(cells, ",", "."), pa.float64(), *_TIME_TYPES)


def _refuse_grouped_digits(cells: pa.Table, names: list[str]) -> None:
    """Where semicolons part the fields, a full stop often marks thousands."""
    for name, column in zip(names, cells.columns, strict=True):
        dotted = pc.match_substring(column, ".")
        if pc.any(dotted).as_py() and _all(pc.match_substring_regex(column, _GROUPED[","])):
            example = column.filter(dotted)[0].as_py()
            raise CflstatError(
                f"has numbers such as {example!r} in {name!r}. If the full stop marks thousands,"
                f" give {arg('decimal', ',')}. If it is the decimal mark, give"
                f" {arg('decimal', '.')}."
            )


def _are_whole(cells: Cells) -> bool:
    return _all(pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-+")))


def _all(flags: Cells) -> bool:
    return pc.all(flags, min_count=0).as_py()


def _cast(cells: Cells, *types: pa.DataType) -> Cells | None:
    """To the first type that takes them. A failure on all cells is slow, so a few go first."""
    for kind in types:
        with suppress(pa.ArrowInvalid):
            cells.slice(0, _PROBED_CELLS).cast(kind)
            return cells.cast(kind)
    return None


def _refuse_swallowed_rows(cells: Cells, name: str, width: int) -> None:
    """A quote that opens a cell and is never closed takes in the rows up to the next quote."""
    for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
        later = [line for line in cell.splitlines()[1:] if line.strip()]
        for mark in _SEPARATORS:
            rows = [line.split(mark) for line in later]
            if rows and all(
                len(row) == width > 1 and any(re.fullmatch(r"-?[\d.]+", one) for one in row)
                for row in rows
            ):
                raise CflstatError(
                    f"has a cell of {name!r} that holds {len(rows):,} further rows, after"
                    f" {cell.splitlines()[0]!r:.60}. Close or remove the quote that opens it."
                )
