"""Where the header and the data lie in a text file or a sheet, and which rows are not data."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning
from cflstat._base.spelling import arg

# So many rows are enough to see a table's layout.
HEAD_ROWS = 60
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_TOTAL = re.compile(
    r"(grand |column )?(totals?|sum|summe|gesamt|mean|average|avg)\W*", re.IGNORECASE
)
_QUALTRICS_NAMES = {"StartDate", "EndDate", "ResponseId", "ResponseID"}
_FEWEST_SUMMED_ROWS = 3
_EDGE_ROWS = 8


@dataclass(frozen=True)
class Layout:
    """The data follow the first `start` rows. `descriptions` are a second header's, by name."""

    names: list[str]
    start: int
    descriptions: dict[str, str]


def find_layout(
    head: Sequence[Sequence[str]], skip: int | None, header_rows: int | None, missing: Sequence[str]
) -> Layout:
    """`head` has the cells of the first rows, without the `skip` rows above them."""
    rows = [(at, [cell.strip() for cell in row]) for at, row in enumerate(head)]
    rows = [(at, row) for at, row in rows if any(row)]
    if not rows:
        raise CflstatError("has no rows of data. Check that it was saved whole.")
    widest = max(len(row) for _, row in rows)
    while skip is None and len(rows) > 1 and _is_title(rows[0][1], widest):
        del rows[0]
    places, (names, *body) = [at for at, _ in rows], [row for _, row in rows]
    if header_rows is None:
        header_rows = _qualtrics_rows(names, body)
        _check_header(
            names, body[header_rows - 1 :], missing, (skip or 0) + places[min(1, len(body))]
        )
    if len(body) < header_rows:
        raise CflstatError("has no rows of data. Check that it was saved whole.")
    descriptions = dict(zip(names, body[0], strict=False)) if header_rows > 1 else {}
    if all(len(row) == len(names) + 1 for row in body[header_rows - 1 :]):
        row_names = [row[0] for row in body[header_rows - 1 :]]
        if len(set(row_names)) == len(row_names) and any(row[-1] for row in body):
            names = ["row.names", *names]  # R's write.table gives them no name
    return Layout(names, places[header_rows - 1] + 1, descriptions)


def _is_title(row: Sequence[str], widest: int) -> bool:
    return sum(map(bool, row)) == 1 and widest > 1 and (widest > 2 or bool(row[0]))


def _qualtrics_rows(names: Sequence[str], body: Sequence[Sequence[str]]) -> int:
    """Qualtrics writes the questions below their names and, in text files, then its own ids."""
    for at, row in enumerate(body[:2]):
        if all(re.match(r"""\{\s*["']ImportId""", cell) for cell in row if cell):
            return at + 2
    first = dict(zip(names, body[0], strict=False)) if body else {}
    repeated = _QUALTRICS_NAMES & first.keys()
    return 1 + any(first[name].replace(" ", "").lower() == name.lower() for name in repeated)


def _check_header(
    names: Sequence[str], body: Sequence[Sequence[str]], missing: Sequence[str], above: int
) -> None:
    """`above` counts the lines above the row that follows the header."""
    filled = [name for name in names if name]
    numbers = [name for name in filled if _NUMBER.fullmatch(name)]
    recurs = any(
        name == cell != ""
        for row in body
        for name, cell in zip(names, row, strict=False)
        if name not in numbers
    )
    if (
        len(numbers) == len(filled)
        or (numbers and recurs)
        or any(len(one) > 7 and not one.isdecimal() for one in numbers)
    ):
        raise CflstatError(
            f"does not begin with the columns' names, but with {filled[0]!r:.60}. Add a row of"
            f" names, or if these numbers are names give {arg('header_rows', 1)}."
        )
    columns = [
        [cell for cell in column if cell and cell not in missing]
        for column in zip(*body[1:], strict=False)
    ]
    numeric = [len(cells) > 1 and all(map(_NUMBER.fullmatch, cells)) for cells in columns]
    tops = [cell for cell, wanted in zip(body[0] if body else (), numeric, strict=False) if wanted]
    words = [cell for cell in tops if cell not in ("", *missing) and not _NUMBER.fullmatch(cell)]
    if len(set(words)) >= max(min(2, len(tops)), 1) and not any(map(_NUMBER.fullmatch, tops)):
        raise CflstatError(
            f"has a second row of text above its numbers, with {words[0]!r:.60}. If the first is a"
            f" title, give {arg('skip', above)}. If the second describes the columns, give"
            f" {arg('header_rows', 2)}. If it is data, give {arg('header_rows', 1)}."
        )


def data_rows(
    frame: pd.DataFrame, layout: Layout, retyped: Callable[[np.ndarray], pd.DataFrame]
) -> pd.DataFrame:
    """Without totals and empty parts, and with the header's descriptions.

    `retyped` reads the marked rows anew, since the word 'Total' makes its column text.
    """
    if totals := _total_rows(frame):
        frame = retyped(~frame.index.isin(totals))
    frame = _without_empty_parts(frame)
    if layout.descriptions:
        frame.attrs["variable_labels"] = layout.descriptions
    return frame


def _without_empty_parts(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the empty rows and unnamed empty columns that spreadsheets add."""
    present = frame.notna()
    used = (frame.columns != "") | present.any().to_numpy()
    names = [name or f"column{at}" for at, name in enumerate(frame.columns)]
    frame = frame.set_axis(names, axis=1)
    rows = present.any(axis=1).to_numpy()
    return frame if used.all() and rows.all() else frame.loc[rows, used].reset_index(drop=True)


def _total_rows(frame: pd.DataFrame) -> list[int]:
    """The first or last rows that hold the sums or the means of the others."""
    numbers = frame.iloc[:, [kind.kind in "iuf" for kind in frame.dtypes]]
    count = len(frame)
    if count <= _FEWEST_SUMMED_ROWS or not numbers.shape[1]:
        return []
    # Empty rows may lie between the data and their totals, or after them.
    edges = [*range(min(count, _EDGE_ROWS)), *range(max(count - _EDGE_ROWS, _EDGE_ROWS), count)]
    cells = dict(zip(edges, frame.iloc[edges].to_numpy(object), strict=True))
    filled = [at for at in edges if pd.notna(cells[at]).any()]
    ends = sorted({*filled[:1], *filled[-2:]})
    named = [
        at for at in ends if any(isinstance(c, str) and _TOTAL.fullmatch(c) for c in cells[at])
    ]
    sums, sizes = numbers.sum().to_numpy(float), numbers.count().to_numpy(float)
    found = []
    for at in named or ends[-1:]:
        own = numbers.iloc[[at]].to_numpy(float, na_value=np.nan)[0]
        apart = numbers.iloc[named or [at]]
        rest, size = sums - apart.sum().to_numpy(float), sizes - apart.count().to_numpy(float)
        telling = np.isfinite(own) & (own != 0) & (size >= _FEWEST_SUMMED_ROWS)
        is_sum = telling & np.isclose(own, rest, rtol=1e-3 if named else 1e-9, atol=0)
        is_mean = telling & np.isclose(own, rest / np.maximum(size, 1), rtol=5e-3, atol=0)
        if named:
            is_total = (is_sum | is_mean).sum() >= max(telling.sum() / 2, 1)
        else:  # with no word to go by, only exact sums of many rows will do
            is_total = count > 2 * _EDGE_ROWS and is_sum.sum() >= max(telling.sum() * 2 / 3, 2)
            is_total &= (np.abs(own[is_sum]) > 1).sum() >= 2  # a rare dummy's 1 is such a sum too
        if is_total:
            found.append(at)
    if found:
        warnings.warn(
            f"Row {found[-1] + 1:,} of the data holds the totals or means of the others, so it"
            " is left out.",
            CflstatWarning,
            stacklevel=5,
        )
    return found
