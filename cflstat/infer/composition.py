"""Shares and means of macrostates, as estimates with sampling error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.infer import margins
from cflstat.infer.covariance import InfluenceEstimate, stack
from cflstat.infer.groups import Groups
from cflstat.infer.ratios import Moment, group_ratios


def group_shares(sample: Sample, groups: Groups, population: np.ndarray) -> InfluenceEstimate:
    """sum(w h 1[label = g]) / sum(w h), where h is each row's weight in the `population`."""
    everyone = np.zeros(len(sample), np.int8)
    members = (groups.labels == group for group in range(groups.k))
    moments = (Moment(population * member, population) for member in members)
    return stack([group_ratios(moment, everyone, 1, sample.sampling) for moment in moments])


def profile_means(
    sample: Sample, outcomes: Sequence[Column], covariates: Sequence[Column], groups: Groups
) -> InfluenceEstimate:
    """The profile's weighted means: column by column, and within each by macrostate.

    The groups were drawn around the outcomes, which spreads those means apart. The gap to the
    out-of-fold means estimates that bias, and the interval counts it.
    """

    def means(column: Column, labels: np.ndarray) -> InfluenceEstimate:
        moment = Moment(np.nan_to_num(column.values), (~column.missing).astype(float))
        return group_ratios(moment, labels, groups.k, sample.sampling)

    def with_bias(column: Column) -> InfluenceEstimate:
        printed, out_of_fold = means(column, groups.labels), means(column, groups.scored)
        gap = printed.estimate - out_of_fold.estimate
        bias = margins.remaining_bias(gap, printed.influence - out_of_fold.influence)
        return replace(printed, bias=bias)

    of_covariates = [means(column, groups.labels) for column in covariates]
    return stack([*map(with_bias, outcomes), *of_covariates])
