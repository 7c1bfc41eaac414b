"""Rows of totals or means, which spreadsheets add to a table. The rules are our own."""

import re

import numpy as np
import pandas as pd

_TOTAL_WORD = re.compile(
    r"(grand |column )?(totals?|sum|summe|gesamt|mean|average|avg)\W*", re.IGNORECASE
)
# Empty rows may lie between the data and their totals, so this many at each end are searched.
_EDGE_ROWS = 8
# A number can too easily equal the sum or the mean of one or two others.
_MIN_SUMMED_ROWS = 3

# A row with a word such as 'Total' needs little more evidence. Its numbers may have been rounded,
# a mean to three digits, and its other columns may hold other statistics.
_SUM_TOLERANCE = 1e-3
_MEAN_TOLERANCE = 5e-3
_MIN_SHARE_WITH_WORD = 1 / 2

# Without such a word, a row of data could be dropped by mistake. So only sums count, and they must
# be exact, of many rows, and in most columns.
_EXACT_TOLERANCE = 1e-9
_MIN_ROWS_WITHOUT_WORD = 17
_MIN_SHARE_WITHOUT_WORD = 2 / 3
_MIN_COLUMNS_WITHOUT_WORD = 2


def total_rows(frame: pd.DataFrame) -> list[int]:
    """The positions of the rows that hold the sums or the means of the others.

    The candidates are the first row and the last two, if they have a word such as 'Total'. If none
    has, the last row is the only candidate.
    """
    numbers = frame.iloc[:, [dtype.kind in "iuf" for dtype in frame.dtypes]]
    if len(frame) <= _MIN_SUMMED_ROWS or not numbers.shape[1]:
        return []
    ends = _end_rows(frame)
    if with_word := [at for at, cells in ends.items() if any(map(_is_total_word, cells))]:
        return [at for at in with_word if _holds_sums_or_means(*_compared(numbers, at, with_word))]
    if not ends or len(frame) < _MIN_ROWS_WITHOUT_WORD:
        return []
    last = max(ends)
    values, sums, _ = _compared(numbers, last, [last])
    return [last] if _holds_exact_sums(values, sums) else []


def _end_rows(frame: pd.DataFrame) -> dict[int, np.ndarray]:
    """The cells of the first row and the last two that are not empty, by position."""
    top = range(min(len(frame), _EDGE_ROWS))
    bottom = range(max(len(frame) - _EDGE_ROWS, _EDGE_ROWS), len(frame))
    edges = [*top, *bottom]
    cells = dict(zip(edges, frame.iloc[edges].to_numpy(object), strict=True))
    filled = [at for at in edges if pd.notna(cells[at]).any()]
    return {at: cells[at] for at in sorted({*filled[:1], *filled[-2:]})}


def _is_total_word(cell: object) -> bool:
    return isinstance(cell, str) and _TOTAL_WORD.fullmatch(cell) is not None


def _compared(
    numbers: pd.DataFrame, row: int, candidates: list[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row's values, and the sums and the means of the rows that are not `candidates`.

    Columns that give no evidence are left out: the row has 0 or nothing, or the others are too few.
    """
    values = numbers.iloc[[row]].to_numpy(float, na_value=np.nan)[0]
    excluded = numbers.iloc[candidates]
    sums = numbers.sum().to_numpy(float) - excluded.sum().to_numpy(float)
    counts = numbers.count().to_numpy(float) - excluded.count().to_numpy(float)
    informative = np.isfinite(values) & (values != 0) & (counts >= _MIN_SUMMED_ROWS)
    return values[informative], sums[informative], sums[informative] / counts[informative]


def _holds_sums_or_means(values: np.ndarray, sums: np.ndarray, means: np.ndarray) -> bool:
    is_sum = np.isclose(values, sums, rtol=_SUM_TOLERANCE, atol=0)
    is_mean = np.isclose(values, means, rtol=_MEAN_TOLERANCE, atol=0)
    matches = np.count_nonzero(is_sum | is_mean)
    return bool(matches > 0 and matches >= _MIN_SHARE_WITH_WORD * len(values))


def _holds_exact_sums(values: np.ndarray, sums: np.ndarray) -> bool:
    is_sum = np.isclose(values, sums, rtol=_EXACT_TOLERANCE, atol=0)
    # In a dummy with two 1s, each is the sum of the other rows. So a sum of 1 proves little.
    convincing = np.count_nonzero(np.abs(values[is_sum]) > 1)
    return bool(
        convincing >= _MIN_COLUMNS_WITHOUT_WORD
        and np.count_nonzero(is_sum) >= _MIN_SHARE_WITHOUT_WORD * len(values)
    )
