"""Outcomes as classes, whose probabilities the learner predicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import rankdata
from sklearn.cluster import KMeans
from sklearn.tree import DecisionTreeClassifier

from cflstat._base.errors import CflstatError, whole_number
from cflstat._base.folds import scatter
from cflstat._base.limits import MAX_BINS, MAX_OUTCOME_LEVELS
from cflstat._base.spelling import arg
from cflstat.data.column import Column

BINNINGS = ("frequency", "width", "entropy")
Bins = int | Sequence[float] | np.ndarray | None

_MOST_DISCRETE_VALUES = 10
_POINT_MASS_SHARE = 0.05
_JOINT_CELLS = 16


@dataclass(frozen=True, eq=False)
class Classes:
    """Rows by heads. A head is one outcome in one arm; -1 marks the arms a row is not in."""

    codes: np.ndarray
    sizes: tuple[int, ...]

    @property
    def width(self) -> int:
        return max(self.sizes)

    @cached_property
    def head_weights(self) -> np.ndarray:
        """The share of rows that each head describes."""
        return np.maximum((self.codes >= 0).mean(axis=0), 1e-9)

    def take(self, rows: np.ndarray) -> Classes:
        return Classes(self.codes[rows], self.sizes)

    def counts(self, groups: np.ndarray, k: int, weights: np.ndarray) -> np.ndarray:
        """Weighted counts: groups by heads by classes."""
        slots = self.width + 1
        tables = [np.bincount(groups * slots + c + 1, weights, k * slots) for c in self.codes.T]
        return np.stack(tables).reshape(-1, k, slots).swapaxes(0, 1)[:, :, 1:]

    def shares(self, weights: np.ndarray) -> np.ndarray:
        """Heads by classes: the distribution over all rows, with no real class at zero."""
        real = np.arange(self.width) < np.array(self.sizes)[:, None]
        counts = self.counts(np.zeros(len(weights), np.intp), 1, weights)[0] + 0.5 * real
        return counts / counts.sum(axis=1, keepdims=True)

    def log_likelihood(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's, given probabilities as rows by heads by classes."""
        chosen = np.take_along_axis(probabilities, self.codes[:, :, None], axis=2)[:, :, 0]
        return np.log(np.where(self.codes < 0, 1, np.maximum(chosen, 1e-4))).sum(axis=1)


def check_bins(bins: Bins) -> Bins:
    if bins is None:
        return None
    if np.ndim(bins) == 0:
        return whole_number("bins", bins, 2, MAX_BINS)
    edges = np.asarray(bins)
    numeric = edges.ndim == 1 and edges.dtype.kind in "iuf" and not np.isnan(edges).any()
    if not numeric or not 0 < len(edges) <= MAX_BINS + 1 or (edges[1:] <= edges[:-1]).any():
        raise CflstatError(
            f"bins must be a count, or a list of at most {MAX_BINS + 1} increasing edges."
        )
    return [float(edge) for edge in edges]


def check_binned(outcomes: Sequence[Column], bins: Bins, binning: str) -> None:
    """Refuse bins, or a way to choose them, where each value of every outcome is its own bin."""
    if bins is None and binning == "frequency":
        return
    values = max(len(np.unique(one.values)) if one.levels is None else 0 for one in outcomes)
    most = bins if isinstance(bins, int) else _MOST_DISCRETE_VALUES
    if values <= 2 or (binning != "frequency" and values <= most):
        raise CflstatError(
            f"The outcome's levels are its bins. Leave out {arg('bins')} and {arg('binning')}."
        )


def bin_edges(
    values: np.ndarray, bins: Bins, binning: str, guide: np.ndarray | None = None
) -> np.ndarray:
    """Inner edges of intervals (a, b]. Entropy bins keep the most information about `guide`."""
    if bins is not None and not isinstance(bins, int):
        return np.asarray(bins, dtype=float)
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= (bins or _MOST_DISCRETE_VALUES):
        return distinct[:-1]
    bins = bins or int(np.clip(round(len(values) ** (1 / 3) / 2), 4, 10))
    heavy = counts >= max(_POINT_MASS_SHARE * len(values), 10 * np.median(counts))
    masses = distinct[heavy]
    rest = values[~np.isin(values, masses)]
    shares = np.linspace(0, 1, max(bins - len(masses), 1) + 1)[1:-1]
    if binning == "width":
        cuts = rest.min() + shares * np.ptp(rest)
    elif binning == "entropy" and guide is not None and len(shares):
        cuts = _entropy_cuts(rest, guide[~np.isin(values, masses)], len(shares) + 1)
    else:
        cuts = np.quantile(rest, shares)
    edges = np.unique(np.concatenate([cuts, masses, np.nextafter(masses, -np.inf)]))
    return edges[(edges >= distinct[0]) & (edges < distinct[-1])]


def classify(
    outcomes: Sequence[Column],
    arm: np.ndarray,
    bins: Bins,
    binning: str,
    guide: np.ndarray | None = None,
) -> Classes:
    """A head for each outcome in each arm, and with several outcomes one for their joint cell."""
    if bins is None and len(outcomes) > 4:
        bins = 3
    heads = [_classes(outcome, bins, binning, guide) for outcome in outcomes]
    if len(outcomes) > 1:
        heads.append(_joint_cells(outcomes))
    arms = range(arm.max() + 1)
    codes = np.column_stack([np.where(arm == a, head, -1) for a in arms for head in heads])
    return Classes(codes, tuple(int(head.max()) + 1 for _ in arms for head in heads))


def _classes(outcome: Column, bins: Bins, binning: str, guide: np.ndarray | None) -> np.ndarray:
    if outcome.levels is not None:
        if len(outcome.levels) > MAX_OUTCOME_LEVELS:
            raise CflstatError(
                f"The outcome {outcome.name!r} has {len(outcome.levels):,} levels; the limit is"
                f" {MAX_OUTCOME_LEVELS}. Merge rare levels, or convert it to numbers."
            )
        return outcome.codes
    edges = bin_edges(outcome.values, bins, binning, guide)
    filled, codes = np.unique(np.searchsorted(edges, outcome.values), return_inverse=True)
    if len(filled) < 2 and np.ptp(outcome.values):
        raise CflstatError(
            f"All of {outcome.name!r} falls in one bin. Give edges between"
            f" {outcome.values.min():g} and {outcome.values.max():g}."
        )
    return codes


def _entropy_cuts(values: np.ndarray, guide: np.ndarray, bins: int) -> np.ndarray:
    distinct, ranks = np.unique(values, return_inverse=True)  # trees round values to float32
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=bins, min_samples_leaf=0.2 / bins, random_state=0
    ).fit(ranks[:, None], guide)
    return distinct[tree.tree_.threshold[tree.tree_.feature == 0].astype(int)]


def _joint_cells(outcomes: Sequence[Column]) -> np.ndarray:
    """Cells of the joint ranks, which show dependence that no single outcome does."""
    parts = [
        part
        for outcome in outcomes
        for part in ([outcome] if outcome.ordered else outcome.indicators())
    ]
    ranks = np.column_stack([rankdata(part.values) / len(part) for part in parts])
    some = ranks[scatter(len(ranks), 4_000)]
    cells = min(_JOINT_CELLS, len(np.unique(some, axis=0)), max(2, len(ranks) // 60))
    return KMeans(cells, n_init=1, random_state=0).fit(some).predict(ranks).astype(np.intp)
