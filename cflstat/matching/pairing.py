"""Pairing focal rows with partners: greedily or optimally, on a score or on covariates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from cflstat._base import limits
from cflstat._base.errors import CflstatError
from cflstat._base.runtime import chunks
from cflstat._base.spelling import arg
from cflstat.matching.plan import Plan

_COMPARISONS_A_CALL = 20_000_000  # Ctrl-C is heard between calls


@dataclass(frozen=True, eq=False)
class Pool:
    """Every row's score (0 if there is none), stratum, tie-breaking key and whitened covariates.

    Partners may differ by at most `gaps` in the columns of `bounded`.
    """

    score: np.ndarray
    stratum: np.ndarray
    tiebreak: np.ndarray
    points: np.ndarray | None
    eligible: np.ndarray
    bounded: np.ndarray
    gaps: np.ndarray


def pair(pool: Pool, focal: np.ndarray, descending: bool, plan: Plan, width: float) -> np.ndarray:
    """Pairs by (focal row, partner), in order of the focal rows and then of preference."""
    rows = np.flatnonzero(pool.eligible)
    ranked, level = _sorted(pool.score[rows], pool.tiebreak[rows])
    ranked = rows[ranked]
    rank = np.empty(len(focal), np.int64)
    rank[ranked] = np.arange(len(ranked))
    is_focal = focal[ranked]
    own, others = ranked[is_focal], ranked[~is_focal]
    if descending:
        own = own[np.argsort(np.arange(len(own)) - level[is_focal] * len(own))]
    if pool.stratum.any():
        others = others[np.argsort(pool.stratum[others], kind="stable")]
    sizes = np.bincount(pool.stratum[others], minlength=pool.stratum.max() + 1)
    ends = sizes.cumsum()[pool.stratum[own]]
    spans = np.column_stack([ends - sizes[pool.stratum[own]], ends])

    if (
        not pool.score.any()
        and (np.bincount(pool.stratum[own], minlength=len(sizes)) <= sizes).all()
    ):
        # Without a score rows choose in file order, as in MatchIt,
        # unless that would decide who is left out.
        in_order = np.argsort(own)
        own, spans = own[in_order], spans[in_order]

    rounds = max(min(plan.ratio, int(sizes.max())), 1)
    if len(own) * rounds > limits.MAX_PAIRS:
        raise CflstatError(
            f"That is over {limits.MAX_PAIRS:,} pairs, the limit. Lower {arg('ratio')}."
        )
    partners = np.full((len(own), rounds), -1, np.int64)
    if plan.method == "optimal":
        _optimal(pool, own, others, spans, partners)
    elif pool.points is not None:
        _nearest_points(pool, pool.points, own, others, spans, plan.replace, width, partners)
    else:
        keys = [pool.stratum[side] * len(ranked) + rank[side] for side in (others, own)]
        places = np.searchsorted(keys[0], keys[1])
        sides = [(pool.score[side], rank[side], pool.bounded[side]) for side in (own, others)]
        _nearest_scores(sides, spans, places, width, pool.gaps, plan.replace, partners)
    order = np.argsort(own)
    row, turn = np.nonzero(partners[order] >= 0)
    return np.column_stack([own[order[row]], others[partners[order[row], turn]]])


def whiten(
    matrix: np.ndarray, treated: np.ndarray, weights: np.ndarray, eligible: np.ndarray
) -> np.ndarray:
    """Rows in which Euclidean distance is Mahalanobis distance, by the within-arm covariance."""
    if matrix.shape[1] > limits.MAX_MAHALANOBIS_COLUMNS:
        raise CflstatError(
            f"Mahalanobis distance takes {limits.MAX_MAHALANOBIS_COLUMNS} columns, dummies"
            f" included, and these are {matrix.shape[1]:,}. Match on the score, or put a large"
            f" factor in {arg('exact')}."
        )
    within, treated, weights = matrix[eligible], treated[eligible], weights[eligible]
    for arm in (treated, ~treated):
        within[arm] -= within[arm].mean(axis=0)
    spread = np.maximum(within.std(axis=0), 1e-12)
    sizes, axes = np.linalg.eigh(np.atleast_2d(np.cov((within / spread).T, aweights=weights)))
    real = sizes > 1e-10 * sizes[-1]
    whitening = np.ascontiguousarray(axes[:, real] / np.sqrt(sizes[real]))
    parts = chunks(len(matrix), 10 * _COMPARISONS_A_CALL // matrix.shape[1] ** 2)
    # einsum, unlike BLAS, gives equal rows equal results.
    return np.vstack(
        [np.einsum("rc,cw->rw", matrix[rows] / spread, whitening, order="C") for rows in parts]
    )


def _sorted(score: np.ndarray, tiebreak: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order by score and then `tiebreak`, and in that order each distinct score's number."""
    order = np.argsort(score)
    ordered = score[order]
    level = np.zeros(len(score), np.int64)
    level[1:] = ordered[1:] > ordered[:-1]
    level.cumsum(out=level)
    if level[-1] + 1 < len(score):
        order = order[np.argsort(level * (tiebreak.max() + 1) + tiebreak[order])]
    return order, level


def _nearest_scores(
    sides: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]],
    spans: np.ndarray,
    places: np.ndarray,
    width: float,
    gaps: np.ndarray,
    replace: bool,
    partners: np.ndarray,
) -> None:
    """`places` are where the focal rows would be inserted among the candidates."""
    from cflstat.matching.kernels import nearest_scores

    chain = np.arange(len(sides[1][0]) + 1)
    search = (chain, chain.copy(), places, places.copy())
    for turn in range(partners.shape[1]):
        row = 0
        while row < len(partners):
            row = nearest_scores(
                *sides,
                spans,
                search,
                width,
                gaps,
                replace,
                partners,
                turn,
                row,
                _COMPARISONS_A_CALL,
            )


def _nearest_points(
    pool: Pool,
    points: np.ndarray,
    own: np.ndarray,
    others: np.ndarray,
    spans: np.ndarray,
    replace: bool,
    width: float,
    partners: np.ndarray,
) -> None:
    from cflstat.matching.kernels import nearest_points

    if width < np.inf:  # complex numbers sort by their real part first
        keys = pool.stratum[others] + 1j * pool.score[others]
        low, high = (pool.stratum[own] + 1j * (pool.score[own] + step) for step in (-width, width))
        spans = np.column_stack([keys.searchsorted(low), keys.searchsorted(high, side="right")])
    comparisons = int(np.diff(spans).sum()) * partners.shape[1]
    if comparisons > limits.MAX_MAHALANOBIS_COMPARISONS:
        raise CflstatError(
            f"Mahalanobis matching would make {comparisons:,} comparisons; the limit is"
            f" {limits.MAX_MAHALANOBIS_COMPARISONS:,}. Add {arg('exact')}, narrow the caliper, or"
            " match on the score alone."
        )
    candidates, taken = (points[others], pool.bounded[others]), np.zeros(len(others), bool)
    size = max(10 * _COMPARISONS_A_CALL // (int(np.diff(spans).max()) * points.shape[1] + 1), 1)
    for turn in range(partners.shape[1]):
        for start in range(0, len(own), size):
            part = slice(start, start + size)
            focal = points[own[part]], pool.bounded[own[part]]
            nearest_points(
                focal, candidates, spans[part], pool.gaps, taken, replace, partners[part], turn
            )


def _optimal(
    pool: Pool, own: np.ndarray, others: np.ndarray, spans: np.ndarray, partners: np.ndarray
) -> None:
    """The least total distance in each stratum, each focal row standing `ratio` times."""
    ratio = partners.shape[1]
    order = np.lexsort((pool.score[own], pool.stratum[own]))
    strata = np.split(order, np.flatnonzero(np.diff(pool.stratum[own][order])) + 1)
    cells = max(len(rows) * ratio * int(np.ptp(spans[rows[0]])) for rows in strata)
    on_score = pool.points is None
    most = limits.MAX_OPTIMAL_SCORE_CELLS if on_score else limits.MAX_OPTIMAL_MAHALANOBIS_CELLS
    if cells > most:
        raise CflstatError(
            f"This optimal match is too large: it weighs {cells:,} possible pairs, and the limit"
            f" is {most:,}. Use {arg('method', 'nearest')}, or split the problem with"
            f" {arg('exact')}."
        )
    for rows in strata:
        first, end = spans[rows[0]]
        # With too few partners, everyone gets as many as all can have.
        each = int(np.clip((end - first) // len(rows), 1, ratio))
        wanting, offered = own[np.repeat(rows, each)], others[first:end]
        if pool.points is not None:
            slots, chosen = _assigned(pool.points[wanting], pool.points[offered])
        elif len(wanting) <= len(offered):
            slots, chosen = (
                np.arange(len(wanting)),
                _in_order(pool.score[wanting], pool.score[offered]),
            )
        else:
            slots, chosen = (
                _in_order(pool.score[offered], pool.score[wanting]),
                np.arange(len(offered)),
            )
        partners[rows[slots // each], slots % each] = first + chosen


def _assigned(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of points with the least total distance. scipy's solver would not hear Ctrl-C."""
    from cflstat.matching.kernels import assign_row

    if len(first) > len(second):
        return _assigned(second, first)[::-1]
    cost = np.empty((len(first), len(second)))
    for rows in chunks(len(first), 256):
        cost[rows] = cdist(first[rows], second)
    prices, owner = (np.zeros(len(first)), np.zeros(len(second))), np.full(len(second), -1)
    for row in range(len(first)):
        assign_row(cost, row, prices, owner)
    taken = np.flatnonzero(owner >= 0)
    return owner[taken], taken


def _in_order(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    """The places in sorted `many` that sorted `few` take.

    On a line some optimal match never crosses, so it is enough to decide how many to skip.
    """
    slack = len(many) - len(few) + 1
    cost, improves = np.zeros(slack), np.empty((len(few), (slack + 7) // 8), np.uint8)
    for at, value in enumerate(few):
        own = cost + np.abs(many[at : at + slack] - value)
        cost = np.minimum.accumulate(own)
        improves[at] = np.packbits(own == cost)
    places, skipped = np.empty(len(few), np.int64), slack - 1
    for at in reversed(range(len(few))):
        skipped -= int(np.unpackbits(improves[at], count=skipped + 1)[::-1].argmax())
        places[at] = at + skipped
    return places
