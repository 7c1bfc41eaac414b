"""Macrostates of the outcome.

Every cause macrostate bears alike on two outcome values exactly when both give the same
P(cause macrostate | outcome). So these are learned as cause macrostates are, in reverse.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from cflstat._base.errors import CflstatError
from cflstat._base.folds import scatter
from cflstat._base.limits import MAX_OUTCOME_LEVELS
from cflstat._base.spelling import arg
from cflstat.coarsening.halves import MOST_ROWS, Halves, learn_half
from cflstat.coarsening.regularity import regularity
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.infer.covariance import InfluenceEstimate, average, stack
from cflstat.infer.intervals import proportion_table
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.learn.partition import cluster
from cflstat.learn.task import Options
from cflstat.macrostates.describe import summarise_rules
from cflstat.macrostates.records import RuleTable, Settings
from cflstat.macrostates.stages import Stages
from cflstat.report.results import Report

_CELLS_A_MACROSTATE = 4


@dataclass(frozen=True, eq=False)
class OutcomePartition:
    """`reverse` has the outcomes as its covariates, and `settings` learn from it."""

    reverse: Sample
    settings: Settings
    labels: np.ndarray

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    def rules(self) -> RuleTable:
        return summarise_rules(self.reverse, self.labels)


def learn_outcome_partition(
    sample: Sample, settings: Settings, causes: np.ndarray, k: int | None
) -> OutcomePartition:
    if not causes.any():
        raise CflstatError(
            "One cause macrostate bears alike on every outcome, so they form one macrostate too."
            " Refit with k of 2 or more."
        )
    reverse = replace(sample, outcomes=(_factor(causes),), covariates=sample.outcomes)
    settings = _plain(settings, k)
    stages = Stages(reverse, settings)
    grouping = stages.macrostates().grouping
    if k is not None and grouping.k < k:
        raise CflstatError(
            f"{arg('k', k)} is too many: the outcomes differ in only {grouping.k} ways. Use"
            f" {arg('k', grouping.k)}."
        )
    return OutcomePartition(reverse, _plain(settings, grouping.k), grouping.label(stages.features))


def chance_table(
    outcomes: OutcomePartition, halves: Halves, level: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """P(outcome macrostate | cause macrostate) in each arm, and its covariance."""
    sample, final = halves.sample, outcomes.labels[halves.rows]
    arms, ones = sample.arms or ("",), np.ones(len(sample))

    def one_half(at: int) -> InfluenceEstimate:
        held_out, causes = halves.models[at].held_out, halves.labels[at]
        reverse = replace(sample, outcomes=(_factor(causes),), covariates=sample.outcomes)
        effects = learn_half(reverse, outcomes.settings, final, held_out).label(sample.outcomes)
        cells, count = np.where(held_out, causes * len(arms) + sample.arm, -1), halves.k * len(arms)
        moments = (Moment(ones * (effects == one), ones) for one in range(outcomes.k))
        return stack([group_ratios(moment, cells, count, sample.sampling) for moment in moments])

    index = pd.MultiIndex.from_product([range(1, outcomes.k + 1), range(1, halves.k + 1), arms])
    labels = index.to_frame(False, ["outcome_macrostate", "macrostate", "arm"])
    given = (
        "macrostate " + labels["macrostate"].map(str) + ", arm " * bool(sample.arms) + labels["arm"]
    )
    labels.insert(0, "term", "P(" + labels["outcome_macrostate"].map(str) + " | " + given + ")")
    order = np.arange(len(labels)).reshape(outcomes.k, -1).T.ravel()
    cells = halves.labels * len(arms) + sample.arm
    held_out = np.array([half.held_out for half in halves.models])
    rows = np.bincount(cells[held_out], minlength=halves.k * len(arms)) / 2
    joint = average(map(one_half, (0, 1))).take(order)
    labels = labels.iloc[order].drop(columns=[] if sample.arms else "arm")
    return proportion_table(joint, labels, np.repeat(rows, outcomes.k), level), joint.vcov


def pair_regularity(
    sample: Sample, outcomes: OutcomePartition, causes: np.ndarray, epsilon: float | None
) -> Report:
    """The vertices are the rows, and a few cells of each outcome macrostate."""
    rows = scatter(len(sample), MOST_ROWS)
    sample, states = sample.take(rows), outcomes.labels[rows]
    ranks = np.column_stack([rankdata(part.values) / len(rows) for part in sample.measures()])
    most, cells = min(_CELLS_A_MACROSTATE, MAX_OUTCOME_LEVELS // outcomes.k), states * 0
    for state in np.unique(states):
        own = states == state
        cells[own] = cluster(ranks[own], sample.weights[own], most).label(ranks[own])
    kept, cells = np.unique(states * most + cells, return_inverse=True)
    stages = Stages(replace(sample, outcomes=(_factor(cells),)), outcomes.settings)
    chances = stages.probabilities().reshape(len(rows), -1, len(kept))
    table = np.einsum("rac,a->rc", chances, stages.task.classes.head_weights).clip(0, 1)
    found = regularity(table, causes[rows] + 1, kept // most + 1, epsilon=epsilon)
    note = f"Weights are estimated chances of up to {most} cells within each outcome macrostate."
    return replace(found, notes=(*found.notes, note))


def _factor(labels: np.ndarray) -> Column:
    return Column("macrostate", labels.astype(float), tuple(map(str, range(labels.max() + 1))))


def _plain(settings: Settings, k: int | None) -> Settings:
    return replace(settings, options=Options(k, device=settings.options.device), target="outcome")
