"""Outcomes as classes, whose probabilities the learner predicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import rankdata
from sklearn.cluster import KMeans
from sklearn.tree import DecisionTreeClassifier

from cflstat._base.errors import CflstatError, whole_number
from cflstat._base.folds import subsample_rows
from cflstat._base.limits import MAX_BINS, MAX_OUTCOME_LEVELS
from cflstat._base.spelling import arg
from cflstat.data.column import Column

BINNINGS = ("frequency", "width", "entropy")
type Bins = int | Sequence[float] | np.ndarray | None

# An outcome with up to this many values, such as a rating, keeps each as its own class.
_MOST_DISCRETE_VALUES = 10
# By default n rows get n^(1/3) / 2 bins, the usual rate for a histogram. Fewer than 4 would hide
# a distribution's shape, and more than 10 would leave each too few rows.
_BINS_PER_CUBE_ROOT = 0.5
_DEFAULT_BIN_RANGE = (4, 10)
# Beyond this many outcomes each gets only a few bins, to bound the network's outputs.
_MANY_OUTCOMES = 4
_BINS_WITH_MANY_OUTCOMES = 3
# A value such as zero earnings gets its own bin if it holds this share of the rows, and this many
# times the median value's count. The second keeps rounded numbers from all qualifying.
_POINT_MASS_SHARE = 0.05
_POINT_MASS_RATIO = 10
# An entropy bin holds at least this share of an equal bin's rows, so that it can be predicted.
_LEAST_ENTROPY_BIN = 0.2
# The joint cells of several outcomes: more show finer dependence, but each needs rows.
_MOST_JOINT_CELLS = 16
_ROWS_A_JOINT_CELL = 60
# More rows would barely move their centres.
_JOINT_FITTING_ROWS = 4_000
# Half a row in each class is Jeffreys' prior, and keeps every logarithm finite.
_PRIOR_COUNT = 0.5
# A floor on probabilities, which bounds the influence of one row on a log-likelihood.
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True, eq=False)
class Classes:
    """`codes` is rows by heads, and `sizes` gives each head's number of classes.

    A head is one outcome in one arm. A code of -1 marks the arms that a row is not in.
    """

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
        slots = self.width + 1  # the first is for the code -1
        tables = [
            np.bincount(groups * slots + codes + 1, weights, k * slots) for codes in self.codes.T
        ]
        return np.stack(tables).reshape(-1, k, slots).swapaxes(0, 1)[:, :, 1:]

    def shares(self, weights: np.ndarray) -> np.ndarray:
        """Heads by classes: the distribution over all rows, with no real class at zero."""
        real = np.arange(self.width) < np.array(self.sizes)[:, None]
        counts = self.counts(np.zeros(len(weights), np.intp), 1, weights)[0] + _PRIOR_COUNT * real
        return counts / counts.sum(axis=1, keepdims=True)

    def log_likelihood(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's sum over its heads, given probabilities as rows by heads by classes."""
        observed = np.take_along_axis(probabilities, self.codes[:, :, None], axis=2)[:, :, 0]
        observed = np.maximum(observed, _LEAST_PROBABILITY)
        return np.log(np.where(self.codes < 0, 1, observed)).sum(axis=1)


def check_bins(bins: Bins) -> Bins:
    """None, a count, or a list of edges."""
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
    numbers = [outcome for outcome in outcomes if outcome.levels is None]
    distinct = max((len(np.unique(outcome.values)) for outcome in numbers), default=0)
    most = bins if isinstance(bins, int) else _MOST_DISCRETE_VALUES
    if distinct <= 2 or (binning != "frequency" and distinct <= most):
        raise CflstatError(
            f"The outcome's levels are its bins. Leave out {arg('bins')} and {arg('binning')}."
        )


def bin_edges(
    values: np.ndarray, bins: Bins, binning: str, groups: np.ndarray | None = None
) -> np.ndarray:
    """Inner edges of intervals (a, b]. Each point mass gets a bin, and the rest share the others.

    Entropy bins keep the most information about the rows' `groups`. Without groups they are bins
    of equal frequency.
    """
    if bins is not None and not isinstance(bins, int):
        return np.asarray(bins, dtype=float)
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= (_MOST_DISCRETE_VALUES if bins is None else bins):
        return distinct[:-1]
    if bins is None:
        bins = int(
            np.clip(round(_BINS_PER_CUBE_ROOT * len(values) ** (1 / 3)), *_DEFAULT_BIN_RANGE)
        )

    least_count = max(_POINT_MASS_SHARE * len(values), _POINT_MASS_RATIO * np.median(counts))
    point_masses = distinct[counts >= least_count]
    in_rest = ~np.isin(values, point_masses)
    rest = values[in_rest]
    rest_bins = max(bins - len(point_masses), 1)
    shares = np.linspace(0, 1, rest_bins + 1)[1:-1]
    if binning == "width":
        cuts = rest.min() + shares * np.ptp(rest)
    elif binning == "entropy" and groups is not None and rest_bins > 1:
        cuts = _entropy_cuts(rest, groups[in_rest], rest_bins)
    else:
        cuts = np.quantile(rest, shares)
    edges = np.unique(np.concatenate([cuts, point_masses, np.nextafter(point_masses, -np.inf)]))
    return edges[(edges >= distinct[0]) & (edges < distinct[-1])]


def classify(
    outcomes: Sequence[Column],
    arm: np.ndarray,
    bins: Bins,
    binning: str,
    groups: np.ndarray | None = None,
) -> Classes:
    """A head for each outcome in each arm, and with several outcomes one for their joint cell."""
    if bins is None and len(outcomes) > _MANY_OUTCOMES:
        bins = _BINS_WITH_MANY_OUTCOMES
    heads = [_classes(outcome, bins, binning, groups) for outcome in outcomes]
    if len(outcomes) > 1:
        heads.append(_joint_cells(outcomes))
    arms = range(arm.max() + 1)
    codes = np.column_stack([np.where(arm == one, head, -1) for one in arms for head in heads])
    return Classes(codes, tuple(int(head.max()) + 1 for _ in arms for head in heads))


def numeric_parts(outcomes: Sequence[Column]) -> list[Column]:
    """The outcomes as numbers: an unordered factor becomes an indicator of each level."""
    parts = []
    for outcome in outcomes:
        parts += [outcome] if outcome.ordered else outcome.indicators()
    return parts


def _classes(outcome: Column, bins: Bins, binning: str, groups: np.ndarray | None) -> np.ndarray:
    if outcome.levels is not None:
        if len(outcome.levels) > MAX_OUTCOME_LEVELS:
            raise CflstatError(
                f"The outcome {outcome.name!r} has {len(outcome.levels):,} levels; the limit is"
                f" {MAX_OUTCOME_LEVELS}. Merge rare levels, or convert it to numbers."
            )
        return outcome.codes
    edges = bin_edges(outcome.values, bins, binning, groups)
    filled, codes = np.unique(np.searchsorted(edges, outcome.values), return_inverse=True)
    if len(filled) < 2 and np.ptp(outcome.values):
        raise CflstatError(
            f"All of {outcome.name!r} falls in one bin. Give edges between"
            f" {outcome.values.min():g} and {outcome.values.max():g}."
        )
    return codes


def _entropy_cuts(values: np.ndarray, groups: np.ndarray, bins: int) -> np.ndarray:
    """Cuts, one at a time, that most lower the groups' entropy (Fayyad and Irani 1993)."""
    distinct, ranks = np.unique(values, return_inverse=True)  # trees round values to float32
    model = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=bins,
        min_samples_leaf=_LEAST_ENTROPY_BIN / bins,
        random_state=0,
    )
    tree = model.fit(ranks[:, None], groups).tree_
    is_split = tree.feature == 0
    return distinct[tree.threshold[is_split].astype(int)]


def _joint_cells(outcomes: Sequence[Column]) -> np.ndarray:
    """k-means cells of the joint ranks, which show dependence that no single outcome does."""
    ranks = np.column_stack([rankdata(one.values) / len(one) for one in numeric_parts(outcomes)])
    sample = ranks[subsample_rows(len(ranks), _JOINT_FITTING_ROWS)]
    affordable = max(2, len(ranks) // _ROWS_A_JOINT_CELL)
    cells = min(_MOST_JOINT_CELLS, len(np.unique(sample, axis=0)), affordable)
    return KMeans(cells, n_init=1, random_state=0).fit(sample).predict(ranks).astype(np.intp)
