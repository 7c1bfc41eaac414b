"""How far a block of P(y | x) is from being even, in the sense of Szemerédi (1978).

A block is ε-regular if every sub-block with over a share ε of its rows and of its columns has a
mean within ε of the block's (Huang, Lu and Tolbert 2025, Definition 3.6). So the least such ε is

    max over sub-blocks of min(|its mean - the block's|, its share of rows, its share of columns).

Call that minimum the sub-block's irregularity. Deciding regularity is co-NP-complete (Alon, Duke,
Lefmann, Rödl and Yuster 1994), so the maximum is exact only for narrow blocks. For others it is
bounded below by a search and above by two relaxations, which are this package's own.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import product

import numpy as np
import pandas as pd

# All 2^8 subsets of so many columns are tried. Each further column would double the time.
_MOST_ENUMERATED = 8
# The next three trade the search's time against the lower bound's tightness, never its validity.
# It starts from both ends of the column means and of so many leading singular vectors,
_STARTING_VECTORS = 3
# with a half, a quarter and an eighth of the columns,
_STARTING_DIVISORS = (2, 4, 8)
# and improves each start at most so many times.
_MOST_ROUNDS = 10


class Regular(Enum):
    """Whether a block is ε-regular. UNDECIDED means that ε lies between the bounds."""

    YES = auto()
    NO = auto()
    UNDECIDED = auto()


@dataclass(frozen=True)
class _Bounds:
    """On a block's least ε, with the shares of rows and columns in the witness to `lower`."""

    lower: float
    upper: float
    row_share: float
    column_share: float

    def verdict(self, epsilon: float) -> Regular:
        if self.upper < epsilon:
            return Regular.YES
        if self.lower > epsilon:
            return Regular.NO
        return Regular.UNDECIDED


@dataclass(frozen=True, eq=False)
class _SubBlock:
    irregularity: float
    rows: np.ndarray
    columns: np.ndarray


def regularity_table(
    p_y_given_x: np.ndarray, causes: np.ndarray, outcomes: np.ndarray, epsilon: float | None
) -> pd.DataFrame:
    """Bounds for each block that the rows' `causes` and the columns' `outcomes` mark out.

    Given `epsilon`, the column "regular" holds a `Regular`.
    """
    records = []
    for cause, outcome in product(np.unique(causes), np.unique(outcomes)):
        block = p_y_given_x[np.ix_(causes == cause, outcomes == outcome)]
        bounds = _bounds(block)
        record = {
            "macrostate": cause,
            "outcome_macrostate": outcome,
            "density": block.mean(),
            "lower": bounds.lower,
            "upper": bounds.upper,
            "witness_causes": bounds.row_share,
            "witness_outcomes": bounds.column_share,
        }
        if epsilon is not None:
            record["regular"] = bounds.verdict(epsilon)
        records.append(record)
    return pd.DataFrame(records)


def _bounds(block: np.ndarray) -> _Bounds:
    height, width = block.shape
    if width > height:  # subsets are taken of the shorter side
        turned = _bounds(block.T)
        return _Bounds(turned.lower, turned.upper, turned.column_share, turned.row_share)

    centred = block - block.mean()
    # The functions below look for means above the block's. Negation covers those below it.
    signed = (centred, -centred)
    if width <= _MOST_ENUMERATED:
        subsets = [np.flatnonzero(bits) for bits in product((0, 1), repeat=width) if any(bits)]
        witness = _most_irregular(_best_rows(one, subset) for one in signed for subset in subsets)
        upper = witness.irregularity
    else:
        eigenvalues, singular_vectors = np.linalg.eigh(centred.T @ centred)
        subsets = _starting_columns(centred, singular_vectors)
        witness = _most_irregular(_alternate(one, subset) for one in signed for subset in subsets)
        spectral_norm = np.sqrt(abs(eigenvalues[-1]))
        upper = max(witness.irregularity, *(_upper_bound(one, spectral_norm) for one in signed))
    return _Bounds(
        lower=witness.irregularity,
        upper=upper,
        row_share=len(witness.rows) / height,
        column_share=len(witness.columns) / width,
    )


def _most_irregular(sub_blocks: Iterable[_SubBlock]) -> _SubBlock:
    return max(sub_blocks, key=lambda sub_block: sub_block.irregularity)


def _starting_columns(centred: np.ndarray, singular_vectors: np.ndarray) -> list[np.ndarray]:
    """Subsets of columns that lie together at one end of a direction in which the block varies."""
    width = centred.shape[1]
    subsets = []
    for direction in (centred.mean(axis=0), *singular_vectors.T[-_STARTING_VECTORS:]):
        for order in (np.argsort(direction), np.argsort(-direction)):
            subsets += [order[: width // divisor + 1] for divisor in _STARTING_DIVISORS]
    return subsets


def _best_rows(centred: np.ndarray, columns: np.ndarray) -> _SubBlock:
    """The most irregular sub-block with these columns: some number of the highest rows."""
    height, width = centred.shape
    row_means = centred[:, columns].mean(axis=1)
    order = np.argsort(-row_means)
    counts = np.arange(1, height + 1)
    by_count = np.minimum(row_means[order].cumsum() / counts, counts / height)
    irregularity = min(float(by_count.max()), len(columns) / width)
    return _SubBlock(max(irregularity, 0.0), order[: by_count.argmax() + 1], columns)


def _alternate(centred: np.ndarray, columns: np.ndarray) -> _SubBlock:
    """Choose the best rows for the columns, and the best columns for the rows, while that gains."""
    best = _best_rows(centred, columns)
    for _ in range(_MOST_ROUNDS):
        columns = _best_rows(centred.T, best.rows).rows
        candidate = _best_rows(centred, columns)
        if candidate.irregularity <= best.irregularity:
            break
        best = candidate
    return best


def _upper_bound(centred: np.ndarray, spectral_norm: float) -> float:
    """The largest irregularity that these bounds on the mean of an r by c sub-block allow.

    The mean is at most what it would be if every row chose its own c largest entries, or every
    column its own r. By the Cauchy-Schwarz inequality it is also at most ||centred|| / sqrt(r c).
    """
    height, width = centred.shape
    rows, columns = np.ogrid[1 : height + 1, 1 : width + 1]
    rows_choose = _means_of_largest(_means_of_largest(centred, axis=1), axis=0)
    columns_choose = _means_of_largest(_means_of_largest(centred, axis=0), axis=1)
    spectral = spectral_norm / np.sqrt(rows * columns)
    mean = np.minimum(np.minimum(rows_choose, columns_choose), spectral)
    smaller_share = np.minimum(rows / height, columns / width)
    return float(np.minimum(mean, smaller_share).max())


def _means_of_largest(table: np.ndarray, axis: int) -> np.ndarray:
    """Along `axis`, the mean of the largest entry, of the largest two, and so on."""
    counts = np.expand_dims(np.arange(1, table.shape[axis] + 1), 1 - axis)
    descending = -np.sort(-table, axis)
    return descending.cumsum(axis) / counts
