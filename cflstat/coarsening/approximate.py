"""Checks of a fit: whether members resemble their macrostate, and its model is calibrated."""

import numpy as np
import pandas as pd

from cflstat._base.runtime import stream
from cflstat.coarsening.halves import Half, Halves
from cflstat.coarsening.likelihood import group_distributions, weighted_mean
from cflstat.infer.covariance import InfluenceEstimate, average
from cflstat.infer.hypotheses import Statistic, one_sided_test
from cflstat.infer.intervals import proportion_table
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.learn.conditional import fit_conditional
from cflstat.learn.macrostates import row_deviations
from cflstat.learn.predictors import probabilities
from cflstat.macrostates.stages import Stages

# Deciles of predicted probability, as is customary (Hosmer and Lemeshow 1980).
_CALIBRATION_GROUPS = 10
# The calibration plot has no option for its level, and its axis names this one.
_CALIBRATION_LEVEL = 0.95
# Only keeps a group without held-out rows from 0 / 0. Real smoothing would lower the groups'
# likelihood, and so make the test reject too often.
_NEGLIGIBLE_PRIOR_ROWS = 1e-6


def deviations(stages: Stages, labels: np.ndarray) -> pd.DataFrame:
    """In each macrostate and overall, the weighted mean and the upper tail of the deviations

        d_i = max_y |p(y | x_i) - the mean of p(y | x) over the macrostate of row i|,

    where p is the fitted model and y runs over outcome bins and arms. An approximate partition
    bounds them by ε, in the worst case or on average (Huang, Lu and Tolbert 2025, Section 3.3).
    """
    labels = labels[stages.training_rows]
    weights = stages.task.weights
    by_row = row_deviations(stages.probabilities(), labels, weights)
    groups = {str(state + 1): labels == state for state in np.unique(labels)}
    groups["all"] = np.ones(len(labels), bool)
    return pd.DataFrame(
        {
            "macrostate": name,
            "rows": int(members.sum()),
            "average": np.average(by_row[members], weights=weights[members]),
            "percentile_95": np.percentile(by_row[members], 95),
            "worst": by_row[members].max(),
        }
        for name, members in groups.items()
    )


def calibration(stages: Stages) -> pd.DataFrame:
    """The points of a reliability diagram for the first outcome, in each arm.

    Every pair of a row and an outcome bin has a held-out predicted probability. In each decile of
    those, `predicted` is their mean, and `observed` the share of pairs whose row fell in the bin.
    A row's pairs are summed before its variance is taken, because they are dependent.
    """
    task, classes = stages.task, stages.task.classes
    sample = stages.sample.take(stages.training_rows)
    held_out = stages.conditional.held_out_probabilities
    assert held_out is not None
    # The third axis is the outcome.
    held_out = held_out.reshape(len(task), task.arms, -1, classes.width)[:, :, 0]
    observed_bins = classes.codes.reshape(len(task), task.arms, -1)[:, :, 0]
    if sample.treatment is None:
        arms = ["all rows"]
    else:
        factor = sample.assigned_factor
        arms = [f"{factor.name} = {level}" for level in factor.levels or ()]

    shares_below_cuts = np.linspace(0, 1, _CALIBRATION_GROUPS + 1)[1:-1]
    points = []
    for arm, name in enumerate(arms):
        in_arm = task.arm == arm
        predicted = held_out[:, arm, : classes.sizes[0]]
        deciles = np.searchsorted(np.quantile(predicted[in_arm], shares_below_cuts), predicted)
        for decile in np.unique(deciles[in_arm]):
            in_decile = deciles == decile  # rows by bins
            hits = in_decile[np.arange(len(task)), observed_bins[:, arm]]
            pairs = in_decile.sum(axis=1)
            moment = Moment(hits.astype(float), pairs.astype(float))
            observed = group_ratios(moment, np.where(in_arm, 0, -1), 1, sample.sampling)
            pair_weights = in_decile[in_arm] * task.weights[in_arm, None]
            mean = np.average(predicted[in_arm], weights=pair_weights)
            label = pd.DataFrame({"arm": [name], "predicted": mean})
            size = pairs[in_arm].sum(keepdims=True)
            points.append(proportion_table(observed.with_vcov(), label, size, _CALIBRATION_LEVEL))
    return pd.concat(points, ignore_index=True).rename(columns={"estimate": "observed"})


def within_test(halves: Halves, groups: np.ndarray | None) -> Statistic:
    """That Y is independent of X given its group: by default, its macrostate.

    A one-sided t test of the mean over held-out rows of the log likelihood ratio

        log p(y_i | x_i) - log q(y_i | g_i),

    averaged over the two halves. p is a model of the other half, and q holds each group's shares
    among the held-out rows themselves. Those maximise the likelihood under the null, as in the
    split likelihood ratio of Wasserman, Ramdas and Balakrishnan (2020), so the test is
    conservative. Referring that ratio to a t distribution is this package's own.
    """
    stages = Stages(halves.sample, halves.settings)
    task, classes = stages.task, stages.task.classes
    rng = stream(halves.settings.seed, "within")

    def log_likelihood_ratio(half: Half, macrostates: np.ndarray) -> InfluenceEstimate:
        labels = macrostates if groups is None else groups[halves.rows]
        training = task.take(np.flatnonzero(~half.held_out))
        model = fit_conditional(training, stages.distribution_options, rng)
        by_row = probabilities(model.predictor, task.features).reshape(len(task), -1, classes.width)
        by_group = group_distributions(
            task, labels, labels.max() + 1, half.held_out, _NEGLIGIBLE_PRIOR_ROWS
        )
        ratio = classes.log_likelihood(by_row) - classes.log_likelihood(by_group[labels])
        return weighted_mean(ratio, halves.sample.sampling, among=half.held_out)

    by_half = map(log_likelihood_ratio, halves.models, halves.labels, strict=True)
    return one_sided_test(average(by_half))
