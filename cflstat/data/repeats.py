"""A test of whether two samples share rows, when equal rows can also occur by chance.

Rows are sorted into cells by a hash of their values. Independent samples from one population split
each cell between them at random. A shared row is counted once on each side, which makes the splits
too even. The test is our own; see `too_even`. It is akin to reading the lower tail of Pearson's
test of homogeneity, but stays centred when the cells hold only a few rows.

A saved fit keeps its tallies, so changing a hash here would break the test for older files.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

# A tally has this many rows a cell on average, so that a saved fit tells nothing of one person.
_ROWS_PER_CELL = 5
# More cells would detect a smaller overlap, at the cost of a larger saved fit.
_MAX_CELLS = 2_048
# More columns would tell more rows apart, but take longer and let more hashes change by rounding.
_MAX_HASHED_COLUMNS = 12
# Of a float32's 23 fraction bits, rounding away 13 leaves three or four significant digits.
_DROPPED_BITS = 13
# A large prime, by which the columns' values are combined into one polynomial hash.
_HASH_MULTIPLIER = np.uint64(1_000_000_007)
# The largest prime below 2^11: whole numbers up to there survive the rounding in `row_hashes`.
_NAME_CODES = np.uint64(2_039)
# A standard normal falls below this about twice in 10,000 times. A false alarm stops a valid
# analysis, so the level is strict.
_CRITICAL_Z = -3.5


def row_hashes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """A hash of each row. Values are rounded first, so that a file's rounding changes few."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns[:_MAX_HASHED_COLUMNS]:
        with np.errstate(over="ignore"):
            # Adding 0.0 turns -0.0 into 0.0, and every NaN gets the same bits.
            bits = np.nan_to_num(values + 0.0, nan=np.inf).astype(np.float32).view(np.uint32)
        rounded = (bits + 2 ** (_DROPPED_BITS - 1)) >> _DROPPED_BITS
        hashes = hashes * _HASH_MULTIPLIER + rounded
    return pd.util.hash_array(hashes, categorize=False)


def name_codes(levels: Sequence[str], codes: np.ndarray) -> np.ndarray:
    """A small number for each row's level, which depends only on the level's name."""
    level_hashes = pd.util.hash_array(np.array(levels, object))
    return (level_hashes % _NAME_CODES).astype(float)[codes]


def tally(hashes: np.ndarray, cells: int | None = None) -> np.ndarray:
    """The number of rows in each of `cells` cells. A row's cell is its hash modulo `cells`."""
    if not cells:
        cells = int(np.clip(len(hashes) // _ROWS_PER_CELL, 1, _MAX_CELLS))
    cell = (hashes % np.uint64(cells)).astype(np.intp)
    return np.bincount(cell, minlength=cells).astype(np.int32)


def share_rows(first: np.ndarray, second: np.ndarray) -> bool:
    """The test on two samples' hashes, with a cell for each distinct hash.

    In samples of equal size in which no two people are alike, each shared row adds -1 to the sum
    in `too_even`, so 13 shared rows are enough to reject.
    """
    distinct, cell = np.unique(np.concatenate([first, second]), return_inverse=True)
    first_counts = np.bincount(cell[: len(first)], minlength=len(distinct))
    second_counts = np.bincount(cell[len(first) :], minlength=len(distinct))
    return too_even(first_counts, second_counts)


def too_even(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two samples' counts in the same cells agree better than chance allows.

    Let q be the first sample's share of all rows, and let u be 1 - q for a row of the first and -q
    for a row of the second. In a cell with a rows of the first and b of the second, c = a + b,

        S = sum over i != j of u_i u_j = (a (1 - q) - b q)^2 - a (1 - q)^2 - b q^2.

    If each row falls in the first sample independently with probability q, S has mean 0 and
    variance 2 c (c - 1) q^2 (1 - q)^2. The statistic is the sum of the standardised S over the m
    cells with c > 1, divided by sqrt(m), and is referred to the lower tail of the normal.
    """
    if np.array_equal(first, second):
        return True
    q = first.sum() / (first.sum() + second.sum())
    has_pairs = first + second > 1
    a = first[has_pairs].astype(float)
    b = second[has_pairs].astype(float)
    pair_sums = (a * (1 - q) - b * q) ** 2 - a * (1 - q) ** 2 - b * q**2
    z = pair_sums / (np.sqrt(2 * (a + b) * (a + b - 1)) * q * (1 - q))
    return bool(z.sum() < _CRITICAL_Z * np.sqrt(len(z)))
