"""What the within test and importance share: the outcome's likelihood given a row's group."""

import numpy as np

from cflstat.data.sampling import Sampling
from cflstat.infer.covariance import InfluenceEstimate
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.learn.task import Task


def group_distributions(
    task: Task, labels: np.ndarray, k: int, among: np.ndarray, prior_rows: float
) -> np.ndarray:
    """Groups by heads (an outcome in an arm) by bins, from the rows marked by `among`.

        q(y | g) = (n_gy + prior_rows p_y) / (n_g + prior_rows),

    where n are weighted counts and p_y is the bin's share of all rows: a Dirichlet posterior mean.
    """
    counts = task.classes.counts(labels, k, np.where(among, task.weights, 0))
    counts = counts + prior_rows * task.classes.shares(task.weights)
    return counts / counts.sum(axis=-1, keepdims=True)


def weighted_mean(
    values: np.ndarray, sampling: Sampling, among: np.ndarray | None = None
) -> InfluenceEstimate:
    """Over all rows or those marked by `among`, with the variance that the sampling implies."""
    group = np.zeros(len(values), np.intp) if among is None else np.where(among, 0, -1)
    return group_ratios(Moment(values, np.ones(len(values))), group, 1, sampling)
