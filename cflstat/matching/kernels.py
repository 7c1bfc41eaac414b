"""The scalar loops of matching. Candidates arrive sorted by stratum and then score.

Each does a bounded amount of work in one call, because Ctrl-C is heard only between calls.
"""

import numpy as np

from cflstat._base.compiled import compiled


@compiled
def _first_free(link: np.ndarray, at: int) -> int:
    """Follow the links to a free candidate, halving the path so that later searches are quick."""
    while link[at] != at:
        link[at] = link[link[at]]
        at = link[at]
    return at


@compiled
def _within_calipers(
    focal_values: np.ndarray, row: int, candidate_values: np.ndarray, at: int, widths: np.ndarray
) -> bool:
    """Whether focal `row` and candidate `at` meet the calipers on covariates."""
    for axis in range(len(widths)):
        if abs(focal_values[row, axis] - candidate_values[at, axis]) > widths[axis]:
            return False
    return True


@compiled
def nearest_scores(
    focal: tuple[np.ndarray, np.ndarray, np.ndarray],
    candidates: tuple[np.ndarray, np.ndarray, np.ndarray],
    spans: np.ndarray,
    search: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    score_width: float,
    caliper_widths: np.ndarray,
    replace: bool,
    partners: np.ndarray,
    turn: int,
    start: int,
    budget: int,
) -> int:
    """Fill round `turn` of `partners` from row `start` on, and return the next row to do.

    Each side has its scores, ranks and caliper covariates. `spans` gives each focal row's (first,
    end) among the candidates. `search` is the state kept between calls: the links to the next free
    candidate upward and downward, and how far down and up each focal row has looked. Of two
    equally near, the one fewer ranks away wins, and then the lower, as in MatchIt.
    """
    score, rank, values = focal
    candidate_score, candidate_rank, candidate_values = candidates
    link_up, link_down, looked_down, looked_up = search  # slot s of link_down is candidate s - 1
    for row in range(start, len(score)):
        if budget <= 0:
            return row
        if turn > 0 and partners[row, turn - 1] < 0:
            continue  # it ran out of candidates in an earlier round
        while True:
            budget -= 1
            lower = _first_free(link_down, looked_down[row]) - 1
            upper = _first_free(link_up, looked_up[row])
            gap_below = score[row] - candidate_score[lower] if lower >= spans[row, 0] else np.inf
            gap_above = candidate_score[upper] - score[row] if upper < spans[row, 1] else np.inf
            gap = min(gap_below, gap_above)
            if gap == np.inf or gap > score_width:
                break
            if gap_below == gap_above:
                takes_lower = rank[row] - candidate_rank[lower] <= candidate_rank[upper] - rank[row]
            else:
                takes_lower = gap_below < gap_above
            if takes_lower:
                chosen = lower
                looked_down[row] = lower
            else:
                chosen = upper
                looked_up[row] = upper + 1
            if _within_calipers(values, row, candidate_values, chosen, caliper_widths):
                partners[row, turn] = chosen
                if not replace:
                    link_up[chosen] = chosen + 1
                    link_down[chosen + 1] = chosen
                break
    return len(score)


@compiled
def nearest_points(
    focal: tuple[np.ndarray, np.ndarray],
    candidates: tuple[np.ndarray, np.ndarray],
    spans: np.ndarray,
    caliper_widths: np.ndarray,
    taken: np.ndarray,
    replace: bool,
    partners: np.ndarray,
    turn: int,
) -> None:
    """Fill round `turn` by Euclidean distance. Each side has its points and caliper covariates."""
    points, values = focal
    candidate_points, candidate_values = candidates
    for row in range(len(points)):
        nearest = -1
        least = np.inf
        for at in range(spans[row, 0], spans[row, 1]):
            if taken[at]:
                continue
            squared_distance = 0.0
            for axis in range(points.shape[1]):
                squared_distance += (points[row, axis] - candidate_points[at, axis]) ** 2
            if (
                squared_distance < least
                and at not in partners[row, :turn]
                and _within_calipers(values, row, candidate_values, at, caliper_widths)
            ):
                nearest = at
                least = squared_distance
        partners[row, turn] = nearest
        if nearest >= 0 and not replace:
            taken[nearest] = True


@compiled
def assign_row(
    cost: np.ndarray,
    row: int,
    row_duals: np.ndarray,
    column_duals: np.ndarray,
    row_of_column: np.ndarray,
) -> None:
    """Add a row to an optimal assignment, along the shortest augmenting path.

    This is the step of Jonker and Volgenant (1987): Dijkstra's search on the reduced costs,
    cost[i, j] - row_duals[i] - column_duals[j]. `row_of_column` is -1 for a free column.
    """
    columns = len(row_of_column)
    distance = np.full(columns, np.inf)
    previous_column = np.full(columns, -1)
    settled = np.zeros(columns, np.bool_)

    # Search until the nearest unsettled column is a free one.
    current_row = row
    last_column = -1
    path_length = 0.0
    while current_row >= 0:
        nearest = -1
        least = np.inf
        offset = path_length - row_duals[current_row]
        for at in range(columns):
            if settled[at]:
                continue
            through_row = offset + cost[current_row, at] - column_duals[at]
            if through_row < distance[at]:
                distance[at] = through_row
                previous_column[at] = last_column
            if distance[at] < least or (distance[at] == least and row_of_column[at] < 0):
                nearest = at
                least = distance[at]
        settled[nearest] = True
        last_column = nearest
        path_length = least
        current_row = row_of_column[nearest]

    # Keep every reduced cost at or above 0, and those of assigned pairs at 0.
    row_duals[row] += path_length
    for at in range(columns):
        if settled[at] and row_of_column[at] >= 0:
            row_duals[row_of_column[at]] += path_length - distance[at]
            column_duals[at] -= path_length - distance[at]

    # Move each row on the path to its next column.
    while last_column >= 0:
        previous = previous_column[last_column]
        row_of_column[last_column] = row if previous < 0 else row_of_column[previous]
        last_column = previous
