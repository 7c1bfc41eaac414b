"""Whether two samples share rows, when equal rows can also occur by chance.

Rows are sorted into cells by a hash of their values. Independent samples split each cell between
them at random. Shared rows put one on each side, which makes the splits too even.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

# A tally pools this many rows a cell, so that a saved fit tells nothing of one person.
_ROWS_A_CELL = 5
_MOST_CELLS = 2_048
_MOST_COLUMNS = 12
# Independent samples fall below this z statistic about twice in 10,000 times.
_TOO_EVEN = -3.5


def row_hashes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Of three or four significant digits, so that rounding in a file changes few hashes."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns[:_MOST_COLUMNS]:
        with np.errstate(over="ignore"):
            single = np.nan_to_num(values + 0.0, nan=np.inf).astype(np.float32)
        hashes = hashes * np.uint64(1_000_000_007) + ((single.view(np.uint32) + 2**12) >> 13)
    return pd.util.hash_array(hashes, categorize=False)


def name_codes(levels: Sequence[str], codes: np.ndarray) -> np.ndarray:
    """A small number for each row's level, the same in whichever table its name turns up."""
    return (pd.util.hash_array(np.array(levels, object)) % np.uint64(2_039)).astype(float)[codes]


def tally(hashes: np.ndarray, cells: int | None = None) -> np.ndarray:
    cells = cells or int(np.clip(len(hashes) // _ROWS_A_CELL, 1, _MOST_CELLS))
    return np.bincount((hashes % np.uint64(cells)).astype(np.intp), None, cells).astype(np.int32)


def share_rows(first: np.ndarray, second: np.ndarray) -> bool:
    """From two samples' hashes. It finds a dozen shared rows, if no two people are alike."""
    distinct, cell = np.unique(np.concatenate([first, second]), return_inverse=True)
    sides = np.split(cell, [len(first)])
    return too_even(*(np.bincount(side, None, len(distinct)) for side in sides))


def too_even(first: np.ndarray, second: np.ndarray) -> bool:
    """From two samples' counts in the same cells.

    Let u be 1 - q for a row of the first and -q for one of the second, where q is the first's share
    of all rows. In a cell of c rows, the sum of u_i u_j over i != j has mean 0 and variance
    2 c (c - 1) q^2 (1 - q)^2.
    """
    if np.array_equal(first, second):
        return True
    share, crowded = first.sum() / (first.sum() + second.sum()), first + second > 1
    a, b = first[crowded].astype(float), second[crowded].astype(float)
    products = (a * (1 - share) - b * share) ** 2 - a * (1 - share) ** 2 - b * share**2
    z = products / (np.sqrt(2 * (a + b) * (a + b - 1)) * share * (1 - share))
    return bool(z.sum() < _TOO_EVEN * np.sqrt(len(z)))
