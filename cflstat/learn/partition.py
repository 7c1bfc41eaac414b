"""Cutting the space of predictions into groups."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.cluster import DBSCAN, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import NearestNeighbors

from cflstat._base.errors import CflstatError
from cflstat._base.folds import scatter
from cflstat._base.limits import MAX_K
from cflstat._base.spelling import arg
from cflstat.data.disclosure import FEWEST_PEOPLE
from cflstat.learn.foreign import seeded

# Many clusterers need memory quadratic in the rows, and more rows barely move a centre.
_MOST_POINTS = 4_000
_CHUNK = 4_096
_MOST_TRIMS = 10


@dataclass(frozen=True, eq=False)
class Partition:
    """A point joins the cell with the highest linear score; `states` maps cells to groups."""

    origin: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray
    states: np.ndarray

    @classmethod
    def nearest(cls, centres: np.ndarray, states: np.ndarray | None = None) -> Partition:
        origin = centres.mean(axis=0)
        centred = centres - origin
        states = np.arange(len(centres)) if states is None else states
        return cls(origin, centred.T, -0.5 * (centred**2).sum(axis=1), states)

    @property
    def k(self) -> int:
        return int(self.states.max()) + 1

    def label(self, points: np.ndarray) -> np.ndarray:
        cells = np.empty(len(points), np.intp)
        for start in range(0, len(points), _CHUNK):
            rows = slice(start, start + _CHUNK)
            cells[rows] = ((points[rows] - self.origin) @ self.slopes + self.offsets).argmax(axis=1)
        return self.states[cells]

    def renamed(self, names: np.ndarray) -> Partition:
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
    restarts: int = 4,
    fewest: int = FEWEST_PEOPLE,
) -> Partition:
    """At most `k` groups: fewer where there are fewer distinct points.

    Outliers too few to form a group of `fewest` take no centre, and join the nearest.
    """
    rows = scatter(len(points), _MOST_POINTS)
    points, weights = points[rows], weights[rows]
    origin = np.average(points, axis=0, weights=weights)
    scale = np.sqrt(np.average(((points - origin) ** 2).sum(axis=1), weights=weights))
    if k == 1 or scale < 1e-12:
        return Partition.nearest(origin[None])
    standard = (points - origin) / scale
    if partitioner != "kmeans" or k is None:
        return _foreign_partition(points, standard, k, partitioner, seed)

    axis = _main_axis(standard, weights)
    along, first, which = np.unique((standard @ axis).round(4), True, True)
    distinct, mass = standard[first], np.bincount(which, weights) / weights.sum()
    if len(distinct) <= k:
        return Partition.nearest(points[first])
    slices = np.searchsorted(_cuts(mass, np.full(k, 1 / k)), np.arange(len(mass)), side="right")
    best = _kmeans(distinct, mass, k, group_means(distinct, slices, k, mass), 1)
    if restarts:
        # A rival must be clearly better, or near-ties would flip with the seed.
        rival = _kmeans(distinct, mass, k, "k-means++", restarts)
        best = rival if rival.inertia_ < 0.95 * best.inertia_ else best
    members, counts, usual = best.labels_, np.bincount(which), np.ones(len(distinct), bool)
    for _ in range(_MOST_TRIMS):
        small = np.bincount(members, counts, k)[members] < fewest
        if not (small & usual).any() or (usual & ~small).sum() <= k:
            break
        usual &= ~small
        best = _kmeans(distinct[usual], mass[usual], k, "k-means++", max(restarts, 1))
        members = best.predict(distinct)
    shares = np.bincount(members, mass, k)[np.argsort(best.cluster_centers_ @ axis)]
    least_share = feasible_share(least_share, k)
    if shares.min() >= least_share:
        return Partition.nearest(origin + scale * best.cluster_centers_)
    spare = np.maximum(shares - least_share, 0)
    cuts = _cuts(mass, least_share + (1 - k * least_share) * spare / spare.sum())
    thresholds = np.r_[0, (along[cuts - 1] + along[cuts]) / 2]
    return Partition(origin, np.outer(axis / scale, range(k)), -thresholds.cumsum(), np.arange(k))


def feasible_share(wanted: float, k: int) -> float:
    """A least share for each of `k` groups that still leaves their sizes room to differ."""
    return min(wanted, 0.6 / k)


def group_means(values: np.ndarray, labels: np.ndarray, k: int, weights: np.ndarray) -> np.ndarray:
    """Groups by columns; an empty group gets the overall mean."""
    totals = np.column_stack([np.bincount(labels, weights * column, k) for column in values.T])
    mass = np.bincount(labels, weights, k)[:, None]
    overall = np.tile(totals.sum(axis=0) / mass.sum(), (k, 1))
    return np.divide(totals, mass, out=overall, where=mass > 0)


def _main_axis(centred: np.ndarray, weights: np.ndarray) -> np.ndarray:
    axis = np.linalg.eigh((centred.T * weights) @ centred)[1][:, -1]
    return axis * np.sign(axis[np.abs(axis).argmax()])


def _cuts(mass: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Where sorted points split into runs of about the given shares, none of them empty."""
    steps = np.arange(1, len(shares))
    wanted = np.searchsorted(mass.cumsum() - mass / 2, shares.cumsum()[:-1])
    return np.maximum.accumulate(np.clip(wanted - steps, 0, len(mass) - len(shares))) + steps


def _kmeans(points: np.ndarray, mass: np.ndarray, k: int, init: Any, runs: int) -> KMeans:
    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)  # empty groups are dropped later
        model = KMeans(k, init=init, n_init=runs, tol=1e-5, random_state=0)
        return model.fit(points, sample_weight=mass)


def _foreign_partition(
    points: np.ndarray, standard: np.ndarray, k: int | None, partitioner: Any, seed: int
) -> Partition:
    """Each group is kept as a few centres, and every point, noise included, joins the nearest."""
    if partitioner == "dbscan":
        crowd = min(max(5, len(points) // 40), len(points))
        reach = NearestNeighbors(n_neighbors=crowd).fit(standard).kneighbors(standard)[0][:, -1]
        radius = max(float(np.quantile(reach, 0.7)), 0.05)
        found = DBSCAN(eps=radius, min_samples=crowd).fit_predict(standard)
    else:
        model = seeded(partitioner, seed)
        if k is not None and (parameter := size_parameter(model)):
            model.set_params(**{parameter: min(k, len(points))})
        found = np.asarray(model.fit_predict(points))
        if isinstance(model, KMeans):
            return Partition.nearest(model.cluster_centers_)
    groups = np.unique(found[found >= 0])
    if not 0 < len(groups) <= MAX_K:
        raise CflstatError(
            f"The partitioner found {len(groups)} groups; it must find 1 to {MAX_K}. Change its"
            f" settings (for DBSCAN, eps or min_samples), or use {arg('partitioner', 'kmeans')}."
        )
    members = [points[found == group] for group in groups]
    centres = [
        _kmeans(
            own, np.ones(len(own)), int(np.clip(len(own) // 10, 1, 24)), "k-means++", 1
        ).cluster_centers_
        for own in members
    ]
    states = np.repeat(np.arange(len(groups)), [len(own) for own in centres])
    return Partition.nearest(np.vstack(centres), states)
