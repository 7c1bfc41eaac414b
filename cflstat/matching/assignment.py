"""The assignment problem: one-to-one pairs with the least total distance.

Each function returns the positions of the pairs in its first argument and in its second. Every
member of the shorter one gets a partner.
"""

import numpy as np
from scipy.spatial.distance import cdist

from cflstat._base.runtime import chunks

_DISTANCE_ROWS_A_CALL = 256  # Ctrl-C is heard between calls


def assign_points(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In Euclidean distance, by shortest augmenting paths (Jonker and Volgenant 1987).

    scipy has such a solver, but it would not hear Ctrl-C.
    """
    from cflstat.matching.kernels import assign_row

    if len(first) > len(second):
        return assign_points(second, first)[::-1]
    cost = np.empty((len(first), len(second)))
    for rows in chunks(len(first), _DISTANCE_ROWS_A_CALL):
        cost[rows] = cdist(first[rows], second)
    row_duals, column_duals = np.zeros(len(first)), np.zeros(len(second))
    row_of_column = np.full(len(second), -1)
    for row in range(len(first)):
        assign_row(cost, row, row_duals, column_duals, row_of_column)
    columns = np.flatnonzero(row_of_column >= 0)
    return row_of_column[columns], columns


def assign_scores(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In absolute difference, for two sorted arrays, by dynamic programming.

    On a line some optimal assignment has no two pairs that cross (Karp and Li 1975), so it is
    enough to decide how many of `second` to skip. With C(i, s) the least cost of pairing
    first[0..i] while skipping at most s,

        C(i, s) = min(C(i, s - 1), C(i - 1, s) + |first[i] - second[i + s]|).
    """
    if len(first) > len(second):
        return assign_scores(second, first)[::-1]
    states = len(second) - len(first) + 1
    cost = np.zeros(states)
    # One bit for each (i, s): whether the minimum pairs first[i] with second[i + s].
    is_paired = np.empty((len(first), (states + 7) // 8), np.uint8)
    for at, value in enumerate(first):
        cost_if_paired = cost + np.abs(second[at : at + states] - value)
        cost = np.minimum.accumulate(cost_if_paired)
        is_paired[at] = np.packbits(cost_if_paired == cost)

    partners = np.empty(len(first), np.int64)
    skipped = states - 1
    for at in reversed(range(len(first))):
        bits = np.unpackbits(is_paired[at], count=skipped + 1)
        skipped -= int(bits[::-1].argmax())  # down to the last state that pairs
        partners[at] = at + skipped
    return np.arange(len(first)), partners
