"""Delimited text. Arrow parses it in one strict call, which keeps every row or fails."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.data.io.layout import HEAD_ROWS, SEPARATORS, Layout, data_rows, find_layout
from cflstat.data.io.request import Request
from cflstat.data.io.text_types import refuse_grouped_digits, typed_table

# A row spans several lines if a quoted cell has line breaks, as a survey's questions do.
_HEAD_LINES = 20 * HEAD_ROWS
# The csv module's sniffer is slow on long text, so it sees only about this much.
_SNIFFED_CHARACTERS = 20_000
# Arrow parses a block at a time, and a row must fit in one. Its default is a quarter of this.
_BLOCK_BYTES = 2**22


def read_text(request: Request) -> pd.DataFrame:
    """A text file's table. Its cells are parsed as text, and then each column is typed."""
    try:
        separator, layout, lines_above = _head(request)
        cells = _cells(request, separator, layout.names, lines_above)
    except (UnicodeError, pa.ArrowInvalid) as error:
        # Arrow has one class for all its errors, so only the message tells of bad bytes.
        if isinstance(error, pa.ArrowInvalid) and "UTF8" not in str(error):
            raise
        raise CflstatError(
            f"is not {request.encoding or 'UTF-8'} text. Give {arg('encoding', 'latin-1')}, or"
            " 'cp1252' or 'utf-16' as Windows may have saved it, or check that it is not another"
            " kind of file."
        ) from error
    request.missing.check_names(layout.names)
    if separator == ";" and request.decimal is None:
        # Semicolons are usual where the comma is the decimal mark.
        refuse_grouped_digits(cells, layout.names)

    def typed(rows: pa.Table) -> pd.DataFrame:
        return typed_table(rows, layout.names, request)

    return data_rows(typed(cells), layout, lambda kept: typed(cells.filter(kept)))


def _head(request: Request) -> tuple[str, Layout, int]:
    """The separator, the layout, and the number of lines above the data."""
    skip = request.skip or 0
    with io.TextIOWrapper(
        pa.input_stream(str(request.path)), request.encoding or "utf-8", newline=""
    ) as file:
        lines = list(islice(file, skip, skip + _HEAD_LINES))
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
        if lines[0].count("\0") > 1:  # UTF-16 without a byte order mark can pass for UTF-8
            raise UnicodeError
    separator = request.separator or _separator(lines[:HEAD_ROWS])
    reader = csv.reader(lines, delimiter=separator)
    head = []
    last_lines = []
    with suppress(csv.Error):  # a cell past the module's limit ends the head, but not the table
        for row in islice(reader, HEAD_ROWS):
            head.append(row)
            last_lines.append(reader.line_num)
    layout = find_layout(head, request.skip, request.header_rows, request.missing.everywhere)
    if len(layout.names) < 2 and request.separator is None:
        raise CflstatError(
            "does not split into two or more columns. If it has an unusual separator, give"
            f" {arg('separator')}. If it has one column, give {arg('separator', ',')}."
        )
    return separator, layout, skip + last_lines[layout.start - 1]


def _separator(lines: list[str]) -> str:
    """The likeliest of `SEPARATORS`, or a space if most lines have none of them."""
    # The sniffer would take apostrophes for quotes, and text in quotes may hold anything.
    filled = [line.rstrip("\r\n").replace("'", "") for line in lines if line.strip()]
    unquoted = re.sub(r'"[^"]*"', "x", "\n".join(filled)).split("\n")
    separated = [line for line in unquoted if any(mark in line for mark in SEPARATORS)]
    if len(separated) >= len(unquoted) / 2:
        sample = separated  # which leaves out a title
        candidates = SEPARATORS
    else:
        sample = unquoted
        candidates = " "
    longest = max(map(len, sample), default=1)
    line_count = max(_SNIFFED_CHARACTERS // longest, 2)
    try:
        return csv.Sniffer().sniff("\n".join(sample[:line_count]), candidates).delimiter
    except csv.Error:
        return max(candidates, key="".join(sample).count)  # so that the uneven row can be named


def _cells(request: Request, separator: str, names: list[str], lines_above: int) -> pa.Table:
    """Every cell as text, or null. A code for missing that stands in quotes stays text."""
    uneven: list[Any] = []

    def on_uneven(row: Any) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        uneven.append(row)
        return "error"

    keys = [str(at) for at in range(len(names))]
    try:
        return pyarrow.csv.read_csv(
            str(request.path),
            pyarrow.csv.ReadOptions(
                skip_rows=lines_above,
                column_names=keys,
                encoding=request.encoding or "utf8",
                block_size=_BLOCK_BYTES,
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
