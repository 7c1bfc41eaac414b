"""Weighted means of columns that may be factors, and may have missing values."""

from collections.abc import Callable, Sequence

import numpy as np

from cflstat._base.runtime import chunks, in_threads
from cflstat.data.column import Column

# More levels of one factor would swamp a table of means.
_MOST_LEVELS = 20
_CHUNK = 16_384

# For some of the rows, a matrix with a column of weights for each mean
Weights = Callable[[slice], np.ndarray]


def numeric_parts(
    columns: Sequence[Column], shown: Sequence[Sequence[int]] | None = None
) -> list[Column]:
    """Numbers as they are, and for a factor the indicators of its most common or `shown` levels."""
    if shown is None:
        shown = [common_levels(column) for column in columns]
    pairs = zip(columns, shown, strict=True)
    return [part for column, levels in pairs for part in column.indicators_at(levels)]


def common_levels(column: Column) -> Sequence[int]:
    levels = len(column.levels or ())
    if levels > _MOST_LEVELS or column.rare:
        return column.commonest(_MOST_LEVELS)
    if levels == 2:
        return [1]
    return range(levels)


def weighted_sums(columns: Sequence[Column], weights: Weights) -> np.ndarray:
    """The weight of the values present, and their weighted sum: each columns by means."""

    def of_chunk(rows: slice) -> np.ndarray:
        values, matrix = np.array([column.values[rows] for column in columns]), weights(rows)
        missing = np.isnan(values)
        values[missing] = 0
        return np.array([~missing @ matrix, values @ matrix])

    return np.sum(list(in_threads(of_chunk, chunks(len(columns[0]), _CHUNK))), axis=0)


def means_of(sums: np.ndarray) -> np.ndarray:
    present, totals = sums
    return totals / np.where(present > 0, present, np.nan)


def standard_deviation(column: Column) -> float:
    """Of the values present."""
    missing = column.missing
    present = column.values[~missing] if missing.any() else column.values
    return float(present.std()) if len(present) else 0.0
