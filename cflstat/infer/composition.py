"""Shares and covariate means of macrostates, as estimates with sampling error."""

from collections.abc import Iterator, Sequence

import numpy as np

from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.infer.covariance import Linearised, side_by_side
from cflstat.infer.ratios import Moment, group_ratios


def share_orders(sample: Sample, orders: np.ndarray, k: int) -> Iterator[Linearised]:
    ones = np.ones(len(sample))
    for labels in orders:
        moments = (Moment(ones * (labels == state), ones) for state in range(k))
        yield side_by_side([group_ratios(m, np.minimum(labels, 0), 1, sample) for m in moments])


def mean_orders(
    sample: Sample, columns: Sequence[Column], orders: np.ndarray, k: int
) -> Iterator[Linearised]:
    """Column by column, and within each by macrostate."""
    moments = [Moment(np.nan_to_num(c.values), (~c.missing).astype(float)) for c in columns]
    for labels in orders:
        yield side_by_side([group_ratios(moment, labels, k, sample) for moment in moments])
