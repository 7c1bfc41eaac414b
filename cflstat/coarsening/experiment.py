"""From observational to causal macrostates: planning an experiment, and analysing it.

By the causal coarsening theorem (Chalupka, Eberhardt and Perona 2017), causal macrostates are
almost always unions of observational ones. So it is enough to impose a few covariate profiles of
each observational macrostate, and to merge those whose outcomes are then distributed alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from cflstat._base.folds import subsample_rows
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.infer.covariance import stack
from cflstat.infer.equivalence import Verdict, compare_shares, rows_for_equivalence
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.learn.bins import bin_edges
from cflstat.learn.macrostates import row_deviations
from cflstat.learn.partition import cluster, group_means
from cflstat.macrostates.stages import Stages

# Distributions are compared at their quintiles. More cuts would see finer differences, but each
# is one more test that must reject, and so needs a larger experiment.
_OUTCOME_BINS = 5
# Bounds the time that clustering a macrostate's rows takes. Only a few of them are chosen.
_MOST_CANDIDATE_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Profiles:
    """The `rows` of the sample whose covariates are imposed, each on `assigned` subjects."""

    rows: np.ndarray
    macrostates: np.ndarray
    assigned: np.ndarray


@dataclass(frozen=True, eq=False)
class CausalPartition:
    """For each observational macrostate, its causal one (`groups`, from 0) and its `rows`.

    `comparisons` is the table of `compare_shares`, with the name of each pair.
    """

    groups: np.ndarray
    rows: np.ndarray
    comparisons: pd.DataFrame

    @property
    def k(self) -> int:
        return int(self.groups.max()) + 1


def choose_profiles(
    stages: Stages,
    labels: np.ndarray,
    k: int,
    *,
    profiles: int,
    margin: float,
    power: float,
    level: float,
) -> Profiles:
    """Typical rows of each macrostate, which share its `rows_for_equivalence` equally."""
    events = _outcome_events(stages.sample.outcomes)
    needed = rows_for_equivalence(k, len(events), margin, power, level)
    rows = _typical_rows(stages, labels, profiles)
    macrostates = labels[rows]
    sharing = np.bincount(macrostates)[macrostates]
    return Profiles(rows, macrostates, np.ceil(needed / sharing).astype(np.int64))


def merge_equivalent(
    experiment: Sample, labels: np.ndarray, k: int, margin: float, level: float
) -> CausalPartition:
    """Merge macrostates a and b where the experiment shows that, for every outcome event A,

        |P(A | do(a)) - P(A | do(b))| < margin.

    `labels` are the macrostates of the imposed profiles. Testing for equivalence, where Chalupka,
    Eberhardt and Perona (2017) ask for equality, is this package's own.
    """
    ones = np.ones(len(experiment))
    moments = (Moment(event.astype(float), ones) for event in _outcome_events(experiment.outcomes))
    shares = stack([group_ratios(moment, labels, k, experiment.sampling) for moment in moments])
    rows = np.bincount(labels, minlength=k)
    units = np.array([len(np.unique(experiment.units[labels == state])) for state in range(k)])
    pairs = np.array(list(combinations(range(k), 2)))
    comparisons = compare_shares(shares, rows, units, pairs, margin, level)
    comparisons.insert(0, "pair", [f"{a} and {b}" for a, b in pairs + 1])

    equivalent = comparisons[comparisons["verdict"] == Verdict.EQUIVALENT]
    closest_first = pairs[equivalent.sort_values("largest_gap").index]
    return CausalPartition(merge_cliques(closest_first, k), rows, comparisons)


def merge_cliques(equivalent_pairs: np.ndarray, k: int) -> np.ndarray:
    """Each macrostate's group, from 0, after trying the pairs in their order.

    Equivalence within a margin is not transitive. So, as in complete linkage, two groups merge
    only if every pair across them is equivalent.
    """
    equivalent = np.eye(k, dtype=bool)
    for first, second in equivalent_pairs:
        equivalent[first, second] = equivalent[second, first] = True
    groups = np.arange(k)
    for first, second in equivalent_pairs:
        with_first, with_second = groups == groups[first], groups == groups[second]
        if equivalent[np.ix_(with_first, with_second)].all():
            groups[with_second] = groups[first]
    return pd.factorize(groups)[0]


def _outcome_events(outcomes: Sequence[Column]) -> list[np.ndarray]:
    """Indicators of being at or below each quintile, or at each level of an unordered factor."""
    events = []
    for outcome in outcomes:
        if outcome.levels is None or outcome.ordered or len(outcome.levels) == 2:
            edges = bin_edges(outcome.values, _OUTCOME_BINS, "frequency")
            events += [outcome.values <= edge for edge in edges]
        else:
            events += [indicator.values == 1 for indicator in outcome.indicators()]
    return events


def _typical_rows(stages: Stages, labels: np.ndarray, profiles: int) -> np.ndarray:
    """Up to `profiles` rows of each macrostate, typical of it but unlike one another.

    The candidates are the half of its rows whose estimated distribution deviates least from the
    macrostate's. k-means clusters their covariates, and the row nearest each centre is chosen.
    The rule is this package's own.
    """
    task = stages.task
    labels = labels[stages.training_rows]
    deviations = row_deviations(stages.probabilities(), labels, task.weights)
    chosen = []
    for state in np.unique(labels):
        members = np.flatnonzero(labels == state)
        candidates = members[deviations[members] <= np.median(deviations[members])]
        candidates = candidates[subsample_rows(len(candidates), _MOST_CANDIDATE_ROWS)]
        points = task.features.take(candidates).matrix()
        weights = task.weights[candidates]
        clusters = cluster(points, weights, profiles, restarts=0, fewest=1).label(points)
        centres = group_means(points, clusters, profiles, weights)
        squared_distance = ((points - centres[clusters]) ** 2).sum(axis=1)
        for one in np.unique(clusters):
            inside = clusters == one
            chosen.append(candidates[inside][squared_distance[inside].argmin()])
    return stages.training_rows[chosen]
