"""Pairs and other small strata give their precision, and bias no group's effect."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cflstat as cs

PAIRED = {"treatment": "d", "propensity": "design", "strata": "block"}


def blocks(count, arms=2, seed=0):
    """Each block has one row of each arm, and a level that dwarfs the noise."""
    rng = np.random.default_rng(seed)
    rows, block = count * arms, np.repeat(np.arange(count), arms)
    d = rng.permuted(np.tile(np.arange(arms), (count, 1)), axis=1).ravel()
    data = pd.DataFrame({"x": rng.normal(size=rows), "block": block, "d": d})
    return data.assign(y=3 * rng.normal(size=count)[block] + rng.normal(size=rows))


def test_pairs_give_the_paired_t_test():
    data = blocks(400).assign(y=lambda t: t["y"] + t["d"])
    wide = data.pivot(index="block", columns="d", values="y")
    theirs = stats.ttest_rel(wide[1], wide[0])
    for extra in ({}, {"cluster": "block"}):
        fit = cs.cfl("y ~ x", data, **PAIRED, **extra)
        assert fit.ate().statistic == pytest.approx(theirs.statistic, rel=0.02)
        assert fit.ate().tidy()["df"][0] == pytest.approx(399)
        # Ignoring the pairs would give 0.39 in each third.
        assert (fit.effects().std_error < 0.2).all()


@pytest.mark.parametrize("arms", [2, 3])
def test_partners_in_other_groups_do_not_blur_the_effects(arms):
    data = blocks(4_000, arms)
    data["g"] = np.random.default_rng(1).integers(2, size=len(data))
    data["y"] += (data["d"] > 0) * 2 * data["g"]
    found = cs.cfl("y ~ x", data, k=1, **PAIRED).effects(by="g")
    assert (np.abs(found.estimate - [0, 2] * (arms - 1)) < 3.5 * found.std_error).all()
    assert (found.std_error < 0.055).all()


def test_groups_that_split_every_pair_fall_back_on_comparisons_between_pairs():
    data = blocks(3_000).assign(g=lambda t: t.index % 2, y=lambda t: t["y"] + 2 * t["d"] * t["g"])
    found = cs.cfl("y ~ x", data, k=1, **PAIRED).effects(by="g")
    assert (np.abs(found.estimate - [0, 2]) < 3.5 * found.std_error).all()
    assert (found.std_error < 0.15).all()


def test_weights_that_differ_within_pairs_keep_their_estimand():
    data = blocks(4_000)
    data["w"] = np.random.default_rng(1).choice([1, 5], len(data))
    data["y"] += data["d"] * (data["w"] == 5)
    ate = cs.cfl("y ~ x", data, k=1, weights="w", **PAIRED).ate()
    assert abs(ate.estimate - 5 / 6) < 3.5 * ate.std_error < 0.15


def test_pairs_of_clusters_are_the_units():
    sites, rng = blocks(20), np.random.default_rng(1)
    data = sites.loc[sites.index.repeat(15)].reset_index(names="site")
    data = data.assign(x=rng.normal(size=600), y=data["y"] + 0.1 * rng.normal(size=600))
    wide = data.pivot_table("y", "block", "d")
    ate = cs.cfl("y ~ x", data, k=1, cluster="site", **PAIRED).ate()
    assert ate.std_error == pytest.approx((wide[1] - wide[0]).sem(), rel=0.05)
    assert ate.tidy()["df"][0] == pytest.approx(19)


@pytest.mark.parametrize("size", [4, 10, 30])
def test_strata_of_any_size_give_their_precision(size):
    data = blocks(60 * size // 2 * (30 // size), seed=size)
    data["block"] //= size // 2
    rng = np.random.default_rng(0)
    data["y"] = 3 * rng.normal(size=len(data))[data["block"]] + rng.normal(size=len(data))
    ate = cs.cfl("y ~ x", data, k=1, **PAIRED).ate()
    assert ate.std_error == pytest.approx(2 / np.sqrt(len(data)), rel=0.15)


@pytest.mark.parametrize("modifier", ["x", "shared"])
def test_partners_that_are_alike_bias_no_group(modifier):
    data, rng = blocks(5_000), np.random.default_rng(2)
    data["shared"] = rng.normal(size=5_000)[data["block"]]
    data["x"] = 0.8 * data["shared"] + 0.6 * data["x"]
    data["y"] += data["d"] * data[modifier]
    found = cs.cfl("y ~ x", data, k=1, **PAIRED).effects(by="I(x > 1)")
    truth = data.groupby(data["x"] > 1)[modifier].mean()
    assert (np.abs(found.estimate - truth) < 2.5 * found.std_error).all()
    assert (found.std_error < 0.15).all()


def test_seven_pairs_of_schools_are_fourteen_clusters():
    data = blocks(7).reset_index(names="school").loc[np.repeat(range(14), 20)]
    data = data.assign(x=np.random.default_rng(0).normal(size=280), y=lambda t: t["y"] + t["x"])
    ate = cs.cfl("y ~ x", data, cluster="school", **PAIRED).ate()
    assert ate.tidy()["df"][0] == pytest.approx(6)
