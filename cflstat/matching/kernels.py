"""The scalar loops of matching. Candidates arrive sorted by stratum and then score.

Each does a bounded amount of work in one call, because Ctrl-C is heard only between calls.
"""

import numpy as np

from cflstat._base.compiled import compiled


@compiled
def _follow(link: np.ndarray, at: int) -> int:
    """The nearest candidate still free, halving the path so that later searches are quick."""
    while link[at] != at:
        link[at] = link[link[at]]
        at = link[at]
    return at


@compiled
def _within(focal: np.ndarray, row: int, candidates: np.ndarray, at: int, gaps: np.ndarray) -> bool:
    """Whether a pair meets the calipers on covariates."""
    for axis in range(len(gaps)):
        if abs(focal[row, axis] - candidates[at, axis]) > gaps[axis]:
            return False
    return True


@compiled
def nearest_scores(
    focal: tuple[np.ndarray, np.ndarray, np.ndarray],
    candidates: tuple[np.ndarray, np.ndarray, np.ndarray],
    spans: np.ndarray,
    search: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    width: float,
    gaps: np.ndarray,
    replace: bool,
    partners: np.ndarray,
    turn: int,
    start: int,
    budget: int,
) -> int:
    """Fill one round of `partners` from row `start` on, and return the next row to do.

    Each side has its scores, ranks and caliper covariates. `spans` gives each focal row's (first,
    end) among the candidates. `search` has the chains of free candidates upward and downward, and
    how far down and up each focal row has looked. Of two equally near, the one fewer ranks away
    wins, and then the lower.
    """
    (score, rank, bounded), (their_score, their_rank, their_bounded) = focal, candidates
    up, down, lows, highs = search  # slot s of `down` is candidate s - 1
    for row in range(start, len(score)):
        if budget <= 0:
            return row
        while not turn or partners[row, turn - 1] >= 0:
            budget -= 1
            left, right = _follow(down, lows[row]) - 1, _follow(up, highs[row])
            below = score[row] - their_score[left] if left >= spans[row, 0] else np.inf
            above = their_score[right] - score[row] if right < spans[row, 1] else np.inf
            if min(below, above) == np.inf or min(below, above) > width:
                break
            if below < above or (
                below == above and rank[row] - their_rank[left] <= their_rank[right] - rank[row]
            ):
                chosen, lows[row] = left, left
            else:
                chosen, highs[row] = right, right + 1
            if _within(bounded, row, their_bounded, chosen, gaps):
                partners[row, turn] = chosen
                if not replace:
                    up[chosen], down[chosen + 1] = chosen + 1, chosen
                break
    return len(score)


@compiled
def nearest_points(
    focal: tuple[np.ndarray, np.ndarray],
    candidates: tuple[np.ndarray, np.ndarray],
    spans: np.ndarray,
    gaps: np.ndarray,
    taken: np.ndarray,
    replace: bool,
    partners: np.ndarray,
    turn: int,
) -> None:
    """One round in Euclidean distance. Each side has its points and caliper covariates."""
    (points, bounded), (their_points, their_bounded) = focal, candidates
    for row in range(len(points)):
        best, least = -1, np.inf
        for at in range(spans[row, 0], spans[row, 1]):
            if taken[at]:
                continue
            distance = 0.0
            for axis in range(points.shape[1]):
                distance += (points[row, axis] - their_points[at, axis]) ** 2
            if (
                distance < least
                and at not in partners[row, :turn]
                and _within(bounded, row, their_bounded, at, gaps)
            ):
                best, least = at, distance
        partners[row, turn] = best
        if best >= 0 and not replace:
            taken[best] = True


@compiled
def assign_row(
    cost: np.ndarray, row: int, prices: tuple[np.ndarray, np.ndarray], owner: np.ndarray
) -> None:
    """Add a row to an optimal assignment, along the shortest augmenting path.

    This is Jonker and Volgenant's step: Dijkstra's search on costs less the dual `prices` of rows
    and columns. `owner` gives each column's row, or -1.
    """
    row_price, column_price = prices
    columns = len(owner)
    distance, before = np.full(columns, np.inf), np.full(columns, -1)
    reached = np.zeros(columns, np.bool_)
    current, last, length = row, -1, 0.0
    while current >= 0:
        nearest, least, offset = -1, np.inf, length - row_price[current]
        for at in range(columns):
            if reached[at]:
                continue
            through = offset + cost[current, at] - column_price[at]
            if through < distance[at]:
                distance[at], before[at] = through, last
            if distance[at] < least or (distance[at] == least and owner[at] < 0):
                nearest, least = at, distance[at]
        reached[nearest], last, length, current = True, nearest, least, owner[nearest]
    row_price[row] += length
    for at in range(columns):
        if reached[at] and owner[at] >= 0:
            row_price[owner[at]] += length - distance[at]
            column_price[at] -= length - distance[at]
    while last >= 0:
        owner[last] = row if before[last] < 0 else owner[before[last]]
        last = before[last]
