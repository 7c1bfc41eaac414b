"""Shares and means of macrostates, as estimates with sampling error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.infer import margins
from cflstat.infer.covariance import Linearised, side_by_side
from cflstat.infer.effects import Groups
from cflstat.infer.ratios import Moment, group_ratios


def group_shares(sample: Sample, groups: Groups) -> Linearised:
    ones, everyone = np.ones(len(sample)), np.zeros(len(sample), np.int8)
    moments = (Moment(ones * (groups.labels == state), ones) for state in range(groups.k))
    return side_by_side([group_ratios(moment, everyone, 1, sample) for moment in moments])


def profile_means(
    sample: Sample, outcomes: Sequence[Column], covariates: Sequence[Column], groups: Groups
) -> Linearised:
    """The profile's means: column by column, and within each by macrostate.

    The groups were drawn around the outcomes, which spreads those means apart. The gap to the
    out-of-fold means estimates that bias, and the interval counts it.
    """

    def means(column: Column, labels: np.ndarray) -> Linearised:
        moment = Moment(np.nan_to_num(column.values), (~column.missing).astype(float))
        return group_ratios(moment, labels, groups.k, sample)

    def with_bias(column: Column) -> Linearised:
        printed, unseen = means(column, groups.labels), means(column, groups.scored)
        gap, noise = printed.estimate - unseen.estimate, printed.influence - unseen.influence
        return replace(printed, bias=margins.remaining_bias(gap, noise))

    return side_by_side(
        [*map(with_bias, outcomes), *(means(column, groups.labels) for column in covariates)]
    )
