"""Cutting the space of predictions into groups."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.cluster import DBSCAN, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import NearestNeighbors

from cflstat._base.errors import CflstatError
from cflstat._base.folds import subsample_rows
from cflstat._base.limits import MAX_K
from cflstat._base.runtime import chunks
from cflstat._base.spelling import arg
from cflstat.data.disclosure import FEWEST_PEOPLE
from cflstat.learn.foreign import seeded

# Many clusterers need memory quadratic in the rows, and more rows barely move a centre.
_MOST_POINTS = 4_000
_CHUNK = 4_096
# Random starts of k-means. More would find better optima, at a cost in time.
RESTARTS = 4
# They must cut the fixed start's sum of squares to this share, or near-ties would flip with the
# seed.
_RESTART_INERTIA_SHARE = 0.95
# Tighter than scikit-learn's default: more iterations, for centres that depend less on the start.
_KMEANS_TOLERANCE = 1e-5
# Points that agree to this many decimals, in SDs along the main axis, count as one.
_DISTINCT_DECIMALS = 4
# Setting outliers aside can expose others. This bounds the number of refits.
_MOST_TRIMS = 10
# The least shares of all groups add up to at most this, so that sizes can still follow the data.
_MOST_RESERVED_SHARE = 0.6

# DBSCAN's core points need 1 in 40 of the points as neighbours, and at least scikit-learn's 5.
_POINTS_A_NEIGHBOUR = 40
_FEWEST_NEIGHBOURS = 5
# Its radius makes this share of the points core points, and leaves the blur between groups out.
_CORE_SHARE = 0.7
# The radius is at least this many SDs, since tied predictions would make it zero.
_LEAST_RADIUS = 0.05
# A group of any shape is stored as centres: one for so many points, up to a limit on size and time.
_POINTS_A_CENTRE = 10
_MOST_CENTRES = 24


@dataclass(frozen=True, eq=False)
class Partition:
    """A point x joins the cell with the highest score, (x - origin) @ slopes + offsets.

    `states` maps cells to groups.
    """

    origin: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray
    states: np.ndarray

    @classmethod
    def nearest(cls, centres: np.ndarray, states: np.ndarray | None = None) -> Self:
        """The Voronoi cells of `centres`: the nearest c has the highest x'c - |c|^2 / 2."""
        origin = centres.mean(axis=0)
        centred = centres - origin
        states = np.arange(len(centres)) if states is None else states
        return cls(origin, centred.T, -0.5 * (centred**2).sum(axis=1), states)

    @property
    def k(self) -> int:
        return int(self.states.max()) + 1

    def label(self, points: np.ndarray) -> np.ndarray:
        cells = np.empty(len(points), np.intp)
        for rows in chunks(len(points), _CHUNK):
            cells[rows] = ((points[rows] - self.origin) @ self.slopes + self.offsets).argmax(axis=1)
        return self.states[cells]

    def renamed(self, names: np.ndarray) -> Partition:
        """With each group g replaced by `names[g]`."""
        return replace(self, states=names[self.states])

    def keeping(self, groups: np.ndarray) -> Partition:
        """Only the given groups, numbered in the given order."""
        cells = np.isin(self.states, groups)
        names = np.zeros(self.k, np.intp)
        names[groups] = np.arange(len(groups))
        states = names[self.states[cells]]
        return Partition(self.origin, self.slopes[:, cells], self.offsets[cells], states)


def size_parameter(partitioner: Any) -> str | None:
    """The name under which a clusterer takes its number of groups, if it does."""
    if isinstance(partitioner, str):
        return "n_clusters" if partitioner == "kmeans" else None
    settings = partitioner.get_params() if hasattr(partitioner, "get_params") else {}
    return next((name for name in ("n_clusters", "n_components") if settings.get(name)), None)


def cluster(
    points: np.ndarray,
    weights: np.ndarray,
    k: int | None,
    partitioner: Any = "kmeans",
    *,
    seed: int = 0,
    least_share: float = 0,
    restarts: int = RESTARTS,
    fewest: int = FEWEST_PEOPLE,
) -> Partition:
    """At most `k` groups: fewer where there are fewer distinct points.

    By default this is weighted k-means (Lloyd 1982), which minimises sum_i w_i |x_i - centre|^2. It
    starts from equal slices along the first principal axis, and from `restarts` k-means++ seedings
    (Arthur and Vassilvitskii 2007). Two rules are our own. Outliers too few to form a group of
    `fewest` take no centre, and join the nearest. If a group holds under `least_share` of the
    weight, the groups are slices along the first principal axis instead.
    """
    rows = subsample_rows(len(points), _MOST_POINTS)
    points = points[rows]
    weights = weights[rows]
    origin = np.average(points, axis=0, weights=weights)
    scale = np.sqrt(np.average(((points - origin) ** 2).sum(axis=1), weights=weights))
    if k == 1 or scale < 1e-12:
        return Partition.nearest(origin[None])
    standardised = (points - origin) / scale
    if partitioner != "kmeans" or k is None:
        return _foreign_partition(points, standardised, k, partitioner, seed)

    axis = _principal_axis(standardised, weights)
    positions, first, inverse, counts = np.unique(
        (standardised @ axis).round(_DISTINCT_DECIMALS),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    if len(positions) <= k:
        return Partition.nearest(points[first])
    distinct = standardised[first]
    mass = np.bincount(inverse, weights) / weights.sum()
    centres, labels = _trimmed_kmeans(distinct, mass, counts, k, restarts, fewest)

    shares = np.bincount(labels, mass, k)[np.argsort(centres @ axis)]
    least_share = feasible_share(least_share, k)
    if shares.min() >= least_share:
        return Partition.nearest(origin + scale * centres)
    # Each slice gets the least share, and the rest goes to those whose clusters exceeded it.
    excess = np.maximum(shares - least_share, 0)
    cuts = _cuts(mass, least_share + (1 - k * least_share) * excess / excess.sum())
    thresholds = np.r_[0, (positions[cuts - 1] + positions[cuts]) / 2]
    # Slice j outscores slice j - 1 by the position less its threshold.
    return Partition(origin, np.outer(axis / scale, range(k)), -thresholds.cumsum(), np.arange(k))


def feasible_share(wanted: float, k: int) -> float:
    """A least share for each of `k` groups that still lets their sizes differ."""
    return min(wanted, _MOST_RESERVED_SHARE / k)


def group_means(values: np.ndarray, labels: np.ndarray, k: int, weights: np.ndarray) -> np.ndarray:
    """Groups by columns; an empty group gets the overall mean."""
    totals = np.column_stack([np.bincount(labels, weights * column, k) for column in values.T])
    mass = np.bincount(labels, weights, k)[:, None]
    overall = np.tile(totals.sum(axis=0) / mass.sum(), (k, 1))
    return np.divide(totals, mass, out=overall, where=mass > 0)


def _trimmed_kmeans(
    points: np.ndarray, mass: np.ndarray, counts: np.ndarray, k: int, restarts: int, fewest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Centres and labels. `points` are sorted along the axis, and each stands for `counts` rows."""
    slices = np.searchsorted(_cuts(mass, np.full(k, 1 / k)), np.arange(len(mass)), side="right")
    best = _kmeans(points, mass, k, group_means(points, slices, k, mass), 1)
    if restarts:
        restarted = _kmeans(points, mass, k, "k-means++", restarts)
        if restarted.inertia_ < _RESTART_INERTIA_SHARE * best.inertia_:
            best = restarted

    labels = best.labels_
    kept = np.ones(len(points), bool)
    for _ in range(_MOST_TRIMS):
        in_small_group = np.bincount(labels, counts, k)[labels] < fewest
        if not (kept & in_small_group).any() or (kept & ~in_small_group).sum() <= k:
            break
        kept &= ~in_small_group
        best = _kmeans(points[kept], mass[kept], k, "k-means++", max(restarts, 1))
        labels = best.predict(points)
    return best.cluster_centers_, labels


def _principal_axis(centred: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The first one, signed so that its largest entry is positive."""
    axis = np.linalg.eigh((centred.T * weights) @ centred).eigenvectors[:, -1]
    return axis * np.sign(axis[np.abs(axis).argmax()])


def _cuts(mass: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Where sorted points split into runs of about the given shares, none of them empty."""
    wanted = np.searchsorted(mass.cumsum() - mass / 2, shares.cumsum()[:-1])
    earliest = np.arange(1, len(shares))  # with one point in each run before the cut
    delays = np.clip(wanted - earliest, 0, len(mass) - len(shares))
    return earliest + np.maximum.accumulate(delays)


def _kmeans(points: np.ndarray, mass: np.ndarray, k: int, init: Any, runs: int) -> KMeans:
    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)  # empty groups are dropped later
        model = KMeans(k, init=init, n_init=runs, tol=_KMEANS_TOLERANCE, random_state=0)
        return model.fit(points, sample_weight=mass)


def _foreign_partition(
    points: np.ndarray, standardised: np.ndarray, k: int | None, partitioner: Any, seed: int
) -> Partition:
    """Each group is kept as a few centres, and every point, noise included, joins the nearest."""
    if partitioner == "dbscan":
        labels = _dbscan(standardised)
    else:
        model = seeded(partitioner, seed)
        if k is not None and (parameter := size_parameter(model)):
            model.set_params(**{parameter: min(k, len(points))})
        labels = np.asarray(model.fit_predict(points))
        if isinstance(model, KMeans):
            return Partition.nearest(model.cluster_centers_)
    groups = np.unique(labels[labels >= 0])
    if not 0 < len(groups) <= MAX_K:
        raise CflstatError(
            f"The partitioner found {len(groups)} groups; it must find 1 to {MAX_K}. Change its"
            f" settings (for DBSCAN, eps or min_samples), or use {arg('partitioner', 'kmeans')}."
        )
    centres = [_covering_centres(points[labels == group]) for group in groups]
    states = np.repeat(np.arange(len(groups)), [len(of_group) for of_group in centres])
    return Partition.nearest(np.vstack(centres), states)


def _dbscan(points: np.ndarray) -> np.ndarray:
    """Labels from DBSCAN (Ester, Kriegel, Sander and Xu 1996), with settings of our own."""
    neighbours = min(max(_FEWEST_NEIGHBOURS, len(points) // _POINTS_A_NEIGHBOUR), len(points))
    distances, _ = NearestNeighbors(n_neighbors=neighbours).fit(points).kneighbors(points)
    radius = max(float(np.quantile(distances[:, -1], _CORE_SHARE)), _LEAST_RADIUS)
    return DBSCAN(eps=radius, min_samples=neighbours).fit_predict(points)


def _covering_centres(points: np.ndarray) -> np.ndarray:
    count = int(np.clip(len(points) // _POINTS_A_CENTRE, 1, _MOST_CENTRES))
    return _kmeans(points, np.ones(len(points)), count, "k-means++", 1).cluster_centers_
