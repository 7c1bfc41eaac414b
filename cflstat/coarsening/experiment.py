"""From observational to causal macrostates: planning an experiment, and reading it.

Causal macrostates are unions of observational ones, so a few profiles of each are enough.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from cflstat._base.folds import scatter
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.infer.covariance import stack
from cflstat.infer.equivalence import compare_shares
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.learn.bins import bin_edges
from cflstat.learn.macrostates import row_deviations
from cflstat.learn.partition import cluster, group_means
from cflstat.macrostates.stages import Stages

_BINS = 5
_FEWEST_ROWS = 10


def events(outcomes: Sequence[Column]) -> list[np.ndarray]:
    """What is compared: being at or below each quintile, or being at each level of a factor."""
    found = []
    for outcome in outcomes:
        if outcome.levels is None or outcome.ordered or len(outcome.levels) == 2:
            found += [
                outcome.values <= edge for edge in bin_edges(outcome.values, _BINS, "frequency")
            ]
        else:
            found += [part.values == 1 for part in outcome.indicators()]
    return found


def rows_needed(k: int, compared: int, margin: float, power: float, level: float) -> int:
    """For each macrostate, so that all truly equal ones merge, whatever their distributions."""
    pairs = k * (k - 1) / 2
    sure = -special.ndtri((1 - level) / pairs) - special.ndtri((1 - power) / (2 * pairs * compared))
    return max(math.ceil(0.5 * (sure / margin) ** 2), _FEWEST_ROWS)


def typical_rows(stages: Stages, labels: np.ndarray, profiles: int) -> np.ndarray:
    """In each macrostate, unlike rows from the half that is closest to its distribution."""
    task, labels, chosen = stages.task, labels[stages.training_rows], []
    gaps = row_deviations(stages.probabilities(), labels, task.weights)
    for state in np.unique(labels):
        rows = np.flatnonzero(labels == state)
        rows = rows[gaps[rows] <= np.median(gaps[rows])]
        rows = rows[scatter(len(rows), 2_000)]
        points, weights = task.features.take(rows).matrix(), task.weights[rows]
        kinds = cluster(points, weights, profiles, restarts=0, fewest=1).label(points)
        distance = ((points - group_means(points, kinds, profiles, weights)[kinds]) ** 2).sum(
            axis=1
        )
        chosen += [rows[kinds == one][distance[kinds == one].argmin()] for one in np.unique(kinds)]
    return stages.training_rows[chosen]


def merge_equivalent(
    sample: Sample, labels: np.ndarray, k: int, margin: float, level: float
) -> tuple[np.ndarray, pd.DataFrame]:
    """Each macrostate's causal one, from 0, and a verdict on every pair."""
    ones, rows = np.ones(len(sample)), np.bincount(labels, minlength=k)
    moments = (Moment(ones * event, ones) for event in events(sample.outcomes))
    shares = stack([group_ratios(moment, labels, k, sample.sampling) for moment in moments])
    pairs = np.array(list(combinations(range(k), 2)))
    units = np.bincount(np.unique(sample.units * k + labels) % k, minlength=k)
    table = compare_shares(shares, rows, (rows >= _FEWEST_ROWS) & (units > 2), pairs, margin, level)

    # Equivalence is not transitive, so groups merge only if every pair across them is equivalent.
    alike, groups = np.eye(k, dtype=bool), np.arange(k)
    equivalent = table[table["verdict"] == "equivalent"].sort_values("largest_gap").index
    alike[tuple(pairs[equivalent].T)] = alike[tuple(pairs[equivalent].T[::-1])] = True
    for first, second in pairs[equivalent]:
        left, right = groups == groups[first], groups == groups[second]
        if alike[np.ix_(left, right)].all():
            groups[right] = groups[first]
    table.insert(0, "pair", [f"{a} and {b}" for a, b in pairs + 1])
    return pd.factorize(groups)[0], table
