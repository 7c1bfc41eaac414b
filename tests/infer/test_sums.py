"""Sums over parts of a table, as a Dask fit has them, give the whole table's results."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cflstat._base.reasons import Cause
from cflstat.data.sampling import Sampling
from cflstat.infer.population import ControlSums
from cflstat.infer.ratios import RatioSums, group_ratios
from cflstat.infer.scores import AipwScores
from cflstat.infer.support import CellCounts, Support

K, UNITS = 3, 25


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from(["ATE", "ATT", "overlap"]))
def test_sums_of_parts_give_the_results_of_the_whole(seed, parts, estimand):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(20, 200))
    y, means = rng.random((1, rows)) < 0.2, rng.random((1, rows, 2))
    e, weights = rng.uniform(0.2, 0.8, rows), rng.uniform(0.5, 2, rows)
    arm, labels = 1 * (rng.random(rows) < e), rng.integers(-1, K, size=rows)
    units, part = rng.integers(UNITS, size=rows), rng.integers(parts, size=rows)

    def scores(at):
        return AipwScores(1.0 * y[:, at], means[:, at], arm[at], np.c_[1 - e, e][at], True)

    def sums(at):
        sampling = Sampling(weights[at], units[at], unit_count=UNITS)
        return (
            RatioSums.of(scores(at).moment(0, 1, estimand), labels[at], K, sampling),
            CellCounts.of(scores(at), labels[at], K, units[at], [0.0]),
            ControlSums.of(scores(at), weights[at], labels[at], K, estimand),
        )

    pieces = [sums(part == one) for one in np.unique(part)]
    ratios, cells, controls = (reduce(add, kind) for kind in zip(*pieces, strict=True))
    moment, sampling = scores(slice(None)).moment(0, 1, estimand), Sampling(weights, units)
    for added, groups, k in ((ratios, labels, K), (ratios.pooled(), np.minimum(labels, 0), 1)):
        whole = group_ratios(moment, groups, k, sampling).with_vcov()
        summed = added.estimates().with_vcov()
        assert summed.estimate == pytest.approx(whole.estimate, nan_ok=True)
        assert summed.std_error == pytest.approx(whole.std_error, nan_ok=True)
        assert summed.df == pytest.approx(whole.df)
    assert controls.means == pytest.approx(sums(slice(None))[2].means, nan_ok=True)

    support = Support.of([(0, 1)], [cells], None, (None,) * K)
    for group, (no_estimate, no_interval) in enumerate(
        zip(support.no_estimate, support.no_interval, strict=True)
    ):
        sides = [(labels == group) & (arm == side) for side in (0, 1)]
        smaller = min(side.sum() for side in sides)
        if smaller < 5:
            assert (no_estimate.cause, no_estimate.value) == (Cause.SMALL_ARM, smaller)
        else:
            assert (no_estimate is None) == all(len(set(units[side])) > 1 for side in sides)
            expected = smaller * y[0, labels == group].sum() / (labels == group).sum()
            assert (no_interval is None) == (expected >= 5)
