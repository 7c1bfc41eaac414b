"""Macrostates of the outcome, and how they relate to those of the causes.

Chalupka, Eberhardt and Perona (2017) join outcome values y and y' if P(y | x) = P(y' | x) for
every x. Here they are joined if the two are proportional across the cause macrostates m, so that
how common a value is does not matter. By Bayes' rule that is P(m | y) = P(m | y'), so outcome
macrostates are learned as cause macrostates are, with the two sides exchanged.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from cflstat._base.errors import CflstatError
from cflstat._base.folds import subsample_rows
from cflstat._base.limits import MAX_OUTCOME_LEVELS
from cflstat._base.spelling import arg
from cflstat.coarsening.halves import MOST_ROWS, Half, Halves, learn_half
from cflstat.coarsening.regularity import regularity_table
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

# The columns of a block whose regularity is measured. More would resolve an outcome macrostate
# more finely, but leave fewer rows to estimate each one's probability.
_MOST_CELLS = 4


@dataclass(frozen=True, eq=False)
class OutcomePartition:
    """`labels` gives each row's outcome macrostate, from 0.

    `reverse` is the sample with the outcomes as its covariates and the cause macrostate as its
    outcome. `settings` learn as many outcome macrostates again from such a sample.
    """

    reverse: Sample
    settings: Settings
    labels: np.ndarray

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def most_cells(self) -> int:
        """Into how many cells `pair_regularity` may cut each outcome macrostate."""
        return min(_MOST_CELLS, MAX_OUTCOME_LEVELS // self.k)

    def rules(self) -> RuleTable:
        return summarise_rules(self.reverse, self.labels)


def learn_outcome_partition(
    sample: Sample, settings: Settings, causes: np.ndarray, k: int | None
) -> OutcomePartition:
    """Cluster the outcomes by P(cause macrostate | outcome), into k groups or as the data say."""
    if not causes.any():
        raise CflstatError(
            "With one cause macrostate, the outcomes form one macrostate too. Refit with"
            f" {arg('k', 2)} or more."
        )
    reverse = _reversed(sample, causes)
    stages = Stages(reverse, _default_learner(settings, k))
    grouping = stages.macrostates().grouping
    if k is not None and grouping.k < k:
        raise CflstatError(
            f"{arg('k', k)} is too many: the outcomes differ in only {grouping.k} ways. Use"
            f" {arg('k', grouping.k)}."
        )
    labels = grouping.label(stages.features)
    return OutcomePartition(reverse, _default_learner(settings, grouping.k), labels)


def probability_table(
    outcomes: OutcomePartition, halves: Halves, level: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """P(outcome macrostate j | cause macrostate m, arm a) with intervals, and the vcov.

        p(j | m, a) = sum_i w_i 1(J_i = j, M_i = m, A_i = a) / sum_i w_i 1(M_i = m, A_i = a)

    Both partitions were chosen to make these probabilities differ, so on the same rows they would
    differ too much. Each half of the rows is therefore labelled, on both sides, by models of the
    other half, and the two estimates are averaged.
    """
    sample = halves.sample
    arms = sample.arms or ("",)
    strata = halves.k * len(arms)  # one for each cause macrostate and arm
    final_labels = outcomes.labels[halves.rows]
    ones = np.ones(len(sample))

    def on_held_out(half: Half, causes: np.ndarray) -> tuple[InfluenceEstimate, np.ndarray]:
        model = learn_half(
            _reversed(sample, causes), outcomes.settings, final_labels, half.held_out
        )
        labels = model.label(sample.outcomes)
        stratum = np.where(half.held_out, causes * len(arms) + sample.arm, -1)
        moments = (Moment((labels == state).astype(float), ones) for state in range(outcomes.k))
        shares = stack([group_ratios(one, stratum, strata, sample.sampling) for one in moments])
        return shares, np.bincount(stratum[half.held_out], minlength=strata)

    by_half = map(on_held_out, halves.models, halves.labels, strict=True)
    estimates, rows = zip(*by_half, strict=True)
    # The estimates run over outcome macrostates and then strata; the table the other way round.
    order = np.arange(outcomes.k * strata).reshape(outcomes.k, strata).T.ravel()
    shares = average(estimates).take(order)
    index = pd.MultiIndex.from_product([range(1, outcomes.k + 1), range(1, halves.k + 1), arms])
    labels = index.to_frame(index=False, name=["outcome_macrostate", "macrostate", "arm"])
    if not sample.arms:
        labels = labels.drop(columns="arm")
    # The vcov is that of one half, so the effective size is capped by one half's rows.
    rows_per_half = np.repeat(np.mean(rows, axis=0), outcomes.k)
    return proportion_table(shares, labels.iloc[order], rows_per_half, level), shares.vcov


def pair_regularity(
    sample: Sample, outcomes: OutcomePartition, causes: np.ndarray, epsilon: float | None
) -> pd.DataFrame:
    """The `regularity_table` of the estimated P(cell | row's covariates), averaged over arms.

    This is the weighted graph of Huang, Lu and Tolbert (2025, Theorem 5). A single value of a
    continuous outcome has no probability, so a few cells of each outcome macrostate stand in for
    its values.
    """
    rows = subsample_rows(len(sample), MOST_ROWS)
    sample = sample.take(rows)
    cells, state_of_cell = _outcome_cells(sample, outcomes.labels[rows], outcomes.most_cells)
    stages = Stages(replace(sample, outcomes=(_factor(cells),)), outcomes.settings)
    by_arm = stages.probabilities().reshape(len(rows), -1, len(state_of_cell))
    arm_shares = stages.task.classes.head_weights
    p_cell_given_x = np.einsum("rac,a->rc", by_arm, arm_shares).clip(0, 1)
    return regularity_table(p_cell_given_x, causes[rows] + 1, state_of_cell + 1, epsilon)


def _outcome_cells(sample: Sample, states: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cell and each cell's outcome macrostate, by k-means on the outcomes' ranks."""
    ranks = np.column_stack([rankdata(one.values) / len(sample) for one in sample.measures()])
    within_state = np.zeros_like(states)
    for state in np.unique(states):
        members = states == state
        partition = cluster(ranks[members], sample.weights[members], most)
        within_state[members] = partition.label(ranks[members])
    occupied, cells = np.unique(states * most + within_state, return_inverse=True)
    return cells, occupied // most


def _reversed(sample: Sample, causes: np.ndarray) -> Sample:
    return replace(sample, outcomes=(_factor(causes),), covariates=sample.outcomes)


def _factor(labels: np.ndarray) -> Column:
    return Column("macrostate", labels.astype(float), tuple(map(str, range(labels.max() + 1))))


def _default_learner(settings: Settings, k: int | None) -> Settings:
    """The fit's learner, bins and partitioner were chosen for another problem, so none is kept."""
    options = Options(k=k, device=settings.options.device)
    return replace(settings, options=options, target="outcome", custom=())
