"""Where the header and the data lie in a text file or a sheet. The rules are our own."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning
from cflstat._base.spelling import arg
from cflstat.data.io.totals import total_rows
from cflstat.data.labelled import VARIABLE_LABELS

type Row = Sequence[str]

# The rows from which the layout is judged: a title, a long header and some dozens of data.
HEAD_ROWS = 60
# The separators of a text file that are detected, besides a space.
SEPARATORS = ",;\t|"
NO_ROWS = "has no rows of data. Check that it was saved whole."

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# A question's number, such as 12.3, may be a name. A longer fraction is a measurement.
_MAX_FRACTIONAL_NAME = 7
_QUALTRICS_NAMES = {"StartDate", "EndDate", "ResponseId", "ResponseID"}
_QUALTRICS_ID = re.compile(r"""\{\s*["']ImportId""")


@dataclass(frozen=True)
class Layout:
    """The data follow the first `start` rows. `descriptions` are a second header's, by name."""

    names: list[str]
    start: int
    descriptions: dict[str, str]


def find_layout(
    head: Sequence[Row], skip: int | None, header_rows: int | None, missing: Sequence[str]
) -> Layout:
    """The layout of a table whose first rows, after the `skip` rows above them, are `head`.

    Without `skip`, titles are passed over. Without `header_rows`, a doubtful header is refused.
    """
    stripped = [[cell.strip() for cell in row] for row in head]
    positions = [at for at, row in enumerate(stripped) if any(row)]
    if not positions:
        raise CflstatError(NO_ROWS)
    widest = max(len(stripped[at]) for at in positions)
    while skip is None and len(positions) > 1 and _is_title(stripped[positions[0]], widest):
        del positions[0]
    rows = [stripped[at] for at in positions]
    names = rows[0]
    if header_rows is None:
        header_rows = _count_header_rows(names, rows[1:])
        _refuse_missing_header(names, rows[header_rows:])
        if len(rows) > header_rows:
            _refuse_second_header(rows[header_rows:], missing, (skip or 0) + positions[1])
    data = rows[header_rows:]
    if not data:
        raise CflstatError(NO_ROWS)
    descriptions = dict(zip(names, rows[1], strict=False)) if header_rows > 1 else {}
    if _has_row_names(names, data) and any(row[-1] for row in rows[1:]):
        names = ["row.names", *names]
    return Layout(names, positions[header_rows - 1] + 1, descriptions)


def _is_title(row: Row, widest: int) -> bool:
    """Whether a row fills just one cell, though the table has `widest` columns."""
    if widest == 1 or sum(map(bool, row)) != 1:
        return False
    # Over two columns, a lone second cell is the header of a table with an unnamed index.
    return widest > 2 or row[0] != ""


def _has_row_names(names: Row, data: Sequence[Row]) -> bool:
    """Whether each row begins with a unique extra cell, as R's write.table() writes them."""
    if any(len(row) != len(names) + 1 for row in data):
        return False
    return len({row[0] for row in data}) == len(data)


def _count_header_rows(names: Row, below: Sequence[Row]) -> int:
    """One, but for Qualtrics, which adds a row of questions and, in text files, one of its ids."""
    for row_number, row in enumerate(below[:2], start=2):
        if all(_QUALTRICS_ID.match(cell) for cell in row if cell):
            return row_number
    second_row = dict(zip(names, below[0], strict=False)) if below else {}
    for name in _QUALTRICS_NAMES & second_row.keys():
        if second_row[name].replace(" ", "").lower() == name.lower():  # StartDate, 'Start Date'
            return 2
    return 1


def _refuse_missing_header(names: Row, data: Sequence[Row]) -> None:
    """Refuse names that look like a row of data."""
    filled = [name for name in names if name]
    numbers = [name for name in filled if _NUMBER.fullmatch(name)]
    if not numbers:
        return
    word_recurs_below = any(
        name and name == cell and name not in numbers
        for row in data
        for name, cell in zip(names, row, strict=False)
    )
    has_measurement = any(
        len(number) > _MAX_FRACTIONAL_NAME and not number.isdecimal() for number in numbers
    )
    if len(numbers) == len(filled) or word_recurs_below or has_measurement:
        raise CflstatError(
            f"does not begin with the columns' names, but with {filled[0]!r:.60}. Add a row of"
            f" names, or if these numbers are names give {arg('header_rows', 1)}."
        )


def _refuse_second_header(data: Sequence[Row], missing: Sequence[str], lines_above: int) -> None:
    """Refuse a first row of data that has words, and no number, atop the numeric columns.

    `lines_above` is the `skip` that would make the second row of the table its header.
    """
    first_row, *later_rows = data
    tops = []
    for top, column in zip(first_row, zip(*later_rows, strict=False), strict=False):
        cells = [cell for cell in column if cell and cell not in missing]
        if len(cells) > 1 and all(map(_NUMBER.fullmatch, cells)):
            tops.append(top)
    if any(map(_NUMBER.fullmatch, tops)):
        return
    words = [top for top in tops if top and top not in missing]
    # One word atop several columns, such as 'refused', is more likely an answer than a header.
    if len(set(words)) > 1 or len(words) == len(tops) == 1:
        raise CflstatError(
            f"has a second row of text above its numbers, with {words[0]!r:.60}. If the first is a"
            f" title, give {arg('skip', lines_above)}. If the second describes the columns, give"
            f" {arg('header_rows', 2)}. If it is data, give {arg('header_rows', 1)}."
        )


def data_rows(
    frame: pd.DataFrame, layout: Layout, retyped: Callable[[np.ndarray], pd.DataFrame]
) -> pd.DataFrame:
    """The table without totals and empty parts, and with the header's descriptions.

    `retyped` reads the marked rows anew, since the word 'Total' makes its column text.
    """
    if totals := total_rows(frame):
        warnings.warn(
            f"Row {totals[-1] + 1:,} of the data holds the totals or means of the others, so it"
            " is left out.",
            CflstatWarning,
            stacklevel=4,
        )
        frame = retyped(~frame.index.isin(totals))
    frame = _without_empty_parts(frame)
    if layout.descriptions:
        frame.attrs[VARIABLE_LABELS] = layout.descriptions
    return frame


def _without_empty_parts(frame: pd.DataFrame) -> pd.DataFrame:
    """The table without the empty rows and unnamed empty columns that spreadsheets add."""
    present = frame.notna()
    kept_rows = present.any(axis=1).to_numpy()
    kept_columns = (frame.columns != "") | present.any().to_numpy()
    names = [name or f"column{at}" for at, name in enumerate(frame.columns)]
    frame = frame.set_axis(names, axis=1)
    if kept_rows.all() and kept_columns.all():
        return frame
    return frame.loc[kept_rows, kept_columns].reset_index(drop=True)
