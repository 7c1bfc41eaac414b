"""The scalar loops of greedy matching. Candidates arrive sorted by stratum and then score."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def _follow(link: np.ndarray, at: int) -> int:
    """The nearest candidate still free, halving the path so that later searches are quick."""
    while link[at] != at:
        link[at] = link[link[at]]
        at = link[at]
    return at


@njit(cache=True, nogil=True)
def nearest_scores(
    focal: np.ndarray,
    focal_rank: np.ndarray,
    spans: np.ndarray,
    candidates: np.ndarray,
    candidate_rank: np.ndarray,
    width: float,
    replace: bool,
    partners: np.ndarray,
) -> None:
    """Fill `partners` (focal rows by rounds) with candidates' positions.

    `spans` gives each focal row's (first, insertion point, end) among the candidates. Of two
    equally near, the one fewer ranks away wins, and then the lower.
    """
    # Slot s of `down` is candidate s - 1, so that both chains end in a sentinel.
    up, down = np.arange(len(candidates) + 1), np.arange(len(candidates) + 1)
    lows, highs = spans[:, 1].copy(), spans[:, 1].copy()
    for turn in range(partners.shape[1]):
        for row in range(len(focal)):
            if turn and partners[row, turn - 1] < 0:
                continue
            left, right = _follow(down, lows[row]) - 1, _follow(up, highs[row])
            below = focal[row] - candidates[left] if left >= spans[row, 0] else np.inf
            above = candidates[right] - focal[row] if right < spans[row, 2] else np.inf
            if min(below, above) == np.inf or min(below, above) > width:
                continue
            rank = focal_rank[row]
            if below < above or (
                below == above and rank - candidate_rank[left] <= candidate_rank[right] - rank
            ):
                chosen, lows[row] = left, left
            else:
                chosen, highs[row] = right, right + 1
            partners[row, turn] = chosen
            if not replace:
                up[chosen], down[chosen + 1] = chosen + 1, chosen


@njit(cache=True, nogil=True)
def nearest_points(
    focal: np.ndarray,
    spans: np.ndarray,
    candidates: np.ndarray,
    taken: np.ndarray,
    replace: bool,
    partners: np.ndarray,
    turn: int,
) -> None:
    """One round in Euclidean distance. `spans` gives each focal row's (first, end)."""
    for row in range(len(focal)):
        best, least = -1, np.inf
        for at in range(spans[row, 0], spans[row, 1]):
            if taken[at]:
                continue
            distance = 0.0
            for axis in range(focal.shape[1]):
                distance += (focal[row, axis] - candidates[at, axis]) ** 2
            if distance < least and at not in partners[row, :turn]:
                best, least = at, distance
        partners[row, turn] = best
        if best >= 0 and not replace:
            taken[best] = True
