"""Pairing focal rows with partners: greedily or optimally, on a score or on covariates."""

from dataclasses import dataclass

import numpy as np

from cflstat._base import limits
from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.matching.assignment import assign_points, assign_scores
from cflstat.matching.plan import Plan

_COMPARISONS_A_CALL = 20_000_000  # Ctrl-C is heard between calls
# Roughly how many coordinates of two points can be compared in the time of one step on the score.
_COORDINATES_A_COMPARISON = 10


@dataclass(frozen=True, eq=False)
class Pool:
    """What decides the pairs, for every row.

    Attributes
    ----------
    eligible
        Whether the row may be paired at all.
    stratum
        Partners must share it.
    score, score_width
        The score, which is 0 if there is none, and its caliper, which may be infinite.
    tiebreak
        Orders rows of equal score.
    points
        Whitened covariates, if partners are chosen by Mahalanobis distance.
    caliper_values, caliper_widths
        Rows by the covariates that have a caliper, and those calipers in the same units.
    """

    eligible: np.ndarray
    stratum: np.ndarray
    score: np.ndarray
    score_width: float
    tiebreak: np.ndarray
    points: np.ndarray | None
    caliper_values: np.ndarray
    caliper_widths: np.ndarray


@dataclass(frozen=True, eq=False)
class _Sides:
    """The eligible rows of the two arms, in the order of the search.

    Attributes
    ----------
    focal
        The focal rows, in the order in which they choose.
    candidates
        The other arm's rows, sorted by stratum and then by rank.
    spans
        Focal rows by (first, end): where among the candidates each one's stratum lies.
    rank
        For every row, its place among both arms' eligible rows, by score and then by tiebreak.
    """

    focal: np.ndarray
    candidates: np.ndarray
    spans: np.ndarray
    rank: np.ndarray


def pair(pool: Pool, treated: np.ndarray, focal_arm: bool, plan: Plan) -> np.ndarray:
    """Pairs by (focal row, partner), in order of the focal rows and then of preference.

    Greedy matching (Rubin 1973) gives each focal row in turn the nearest free candidate. With a
    ratio above 1 it runs in rounds, so that everyone has one partner before anyone has two.
    Optimal matching (Rosenbaum 1989) minimises the sum of the pairs' distances.
    """
    sides = _arrange(pool, treated, focal_arm)
    largest_stratum = int(np.bincount(pool.stratum[sides.candidates]).max())
    rounds = min(plan.ratio, largest_stratum)
    if len(sides.focal) * rounds > limits.MAX_PAIRS:
        raise CflstatError(
            f"That is over {limits.MAX_PAIRS:,} pairs, the limit. Lower {arg('ratio')}."
        )
    # Focal rows by rounds: a position among the candidates, or -1. Each method fills it in.
    partners = np.full((len(sides.focal), rounds), -1, np.int64)
    if plan.method == "optimal":
        _optimal(pool, sides, partners)
    elif pool.points is None:
        _greedy_on_score(pool, sides, plan.replace, partners)
    else:
        _greedy_on_points(pool, sides, plan.replace, partners)

    by_row = np.argsort(sides.focal)
    position, turn = np.nonzero(partners[by_row] >= 0)
    chooser = by_row[position]
    return np.column_stack([sides.focal[chooser], sides.candidates[partners[chooser, turn]]])


def _arrange(pool: Pool, treated: np.ndarray, focal_arm: bool) -> _Sides:
    """The hardest rows choose first: the treated from the highest score down, controls upward."""
    rows = np.flatnonzero(pool.eligible)
    order, score_level = _sorted(pool.score[rows], pool.tiebreak[rows])
    ranked = rows[order]
    rank = np.empty(len(treated), np.int64)
    rank[ranked] = np.arange(len(ranked))

    is_focal = treated[ranked] == focal_arm
    focal, candidates = ranked[is_focal], ranked[~is_focal]
    if focal_arm:  # by falling score, while equal scores keep their order
        focal = focal[np.argsort(np.arange(len(focal)) - score_level[is_focal] * len(focal))]
    if pool.stratum.any():
        candidates = candidates[np.argsort(pool.stratum[candidates], kind="stable")]
    candidate_counts = np.bincount(pool.stratum[candidates], minlength=pool.stratum.max() + 1)

    if not pool.score.any():
        # Without a score rows choose in file order, as in MatchIt, unless that would decide who
        # is left out.
        focal_counts = np.bincount(pool.stratum[focal], minlength=len(candidate_counts))
        if (focal_counts <= candidate_counts).all():
            focal = np.sort(focal)
    stratum = pool.stratum[focal]
    ends = candidate_counts.cumsum()[stratum]
    spans = np.column_stack([ends - candidate_counts[stratum], ends])
    return _Sides(focal, candidates, spans, rank)


def _sorted(score: np.ndarray, tiebreak: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order by score and then `tiebreak`, and in that order each distinct score's number."""
    order = np.argsort(score)
    ordered = score[order]
    level = np.zeros(len(score), np.int64)
    level[1:] = ordered[1:] > ordered[:-1]
    level.cumsum(out=level)
    has_ties = level[-1] + 1 < len(score)
    if has_ties:
        order = order[np.argsort(level * (tiebreak.max() + 1) + tiebreak[order])]
    return order, level


def _greedy_on_score(pool: Pool, sides: _Sides, replace: bool, partners: np.ndarray) -> None:
    """Each focal row searches outward from where it would stand among the sorted candidates."""
    from cflstat.matching.kernels import nearest_scores

    def sort_key(rows: np.ndarray) -> np.ndarray:
        return pool.stratum[rows] * len(sides.rank) + sides.rank[rows]

    def described(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return pool.score[rows], sides.rank[rows], pool.caliper_values[rows]

    focal, candidates = described(sides.focal), described(sides.candidates)
    places = np.searchsorted(sort_key(sides.candidates), sort_key(sides.focal))
    all_free = np.arange(len(sides.candidates) + 1)
    search = (all_free, all_free.copy(), places, places.copy())
    for turn in range(partners.shape[1]):
        row = 0
        while row < len(partners):
            row = nearest_scores(
                focal,
                candidates,
                sides.spans,
                search,
                pool.score_width,
                pool.caliper_widths,
                replace,
                partners,
                turn,
                row,
                _COMPARISONS_A_CALL,
            )


def _greedy_on_points(pool: Pool, sides: _Sides, replace: bool, partners: np.ndarray) -> None:
    """Mahalanobis matching, within any caliper on the score (Rosenbaum and Rubin 1985)."""
    from cflstat.matching.kernels import nearest_points

    assert pool.points is not None
    spans = sides.spans if pool.score_width == np.inf else _spans_in_caliper(pool, sides)
    lengths = np.diff(spans)
    comparisons = int(lengths.sum()) * partners.shape[1]
    if comparisons > limits.MAX_MAHALANOBIS_COMPARISONS:
        raise CflstatError(
            f"Mahalanobis matching would make {comparisons:,} comparisons; the limit is"
            f" {limits.MAX_MAHALANOBIS_COMPARISONS:,}. Add {arg('exact')}, narrow the caliper, or"
            " match on the score alone."
        )
    candidates = (pool.points[sides.candidates], pool.caliper_values[sides.candidates])
    taken = np.zeros(len(sides.candidates), bool)
    coordinates_a_row = int(lengths.max()) * pool.points.shape[1] + 1
    rows_a_call = max(_COORDINATES_A_COMPARISON * _COMPARISONS_A_CALL // coordinates_a_row, 1)
    for turn in range(partners.shape[1]):
        for start in range(0, len(sides.focal), rows_a_call):
            part = slice(start, start + rows_a_call)
            rows = sides.focal[part]
            nearest_points(
                (pool.points[rows], pool.caliper_values[rows]),
                candidates,
                spans[part],
                pool.caliper_widths,
                taken,
                replace,
                partners[part],
                turn,
            )


def _spans_in_caliper(pool: Pool, sides: _Sides) -> np.ndarray:
    """Each focal row's span, narrowed to the candidates within the caliper on the score."""

    def sort_key(rows: np.ndarray, shift: float) -> np.ndarray:
        """Complex numbers sort by their real part first."""
        return pool.stratum[rows] + 1j * (pool.score[rows] + shift)

    keys = sort_key(sides.candidates, 0)
    first = keys.searchsorted(sort_key(sides.focal, -pool.score_width))
    end = keys.searchsorted(sort_key(sides.focal, pool.score_width), side="right")
    return np.column_stack([first, end])


def _optimal(pool: Pool, sides: _Sides, partners: np.ndarray) -> None:
    """One assignment problem a stratum, in which a focal row appears once for each partner."""
    ratio = partners.shape[1]
    stratum = pool.stratum[sides.focal]
    order = np.lexsort((pool.score[sides.focal], stratum))
    strata = np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1)
    cells = max(len(members) * ratio * int(np.ptp(sides.spans[members[0]])) for members in strata)
    _check_optimal_size(cells, on_score=pool.points is None)
    for members in strata:
        first, end = sides.spans[members[0]]
        # With too few candidates, everyone gets as many as all can have.
        copies = int(np.clip((end - first) // len(members), 1, ratio))
        focal = sides.focal[np.repeat(members, copies)]
        candidates = sides.candidates[first:end]
        if pool.points is None:
            slots, chosen = assign_scores(pool.score[focal], pool.score[candidates])
        else:
            slots, chosen = assign_points(pool.points[focal], pool.points[candidates])
        partners[members[slots // copies], slots % copies] = first + chosen


def _check_optimal_size(cells: int, on_score: bool) -> None:
    most = limits.MAX_OPTIMAL_SCORE_CELLS if on_score else limits.MAX_OPTIMAL_MAHALANOBIS_CELLS
    if cells > most:
        raise CflstatError(
            f"This optimal match is too large: it weighs {cells:,} possible pairs, and the limit"
            f" is {most:,}. Use {arg('method', 'nearest')}, or split the problem with"
            f" {arg('exact')}."
        )
