from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import cflstat as cs
from cflstat.learn.networks.training import torch

seeds = st.integers(0, 10**6)


def confounded(rows, rng, imposed=None):
    """x0 causes y. x1 only reflects a hidden cause, so imposing it changes nothing."""
    data = pd.DataFrame(rng.integers(2, size=(rows, 3)), columns=["x0", "x1", "x2"])
    hidden = data["x1"].to_numpy()
    data = data if imposed is None else imposed[["x0", "x1", "x2"]].reset_index(drop=True)
    return data.assign(y=1 * (rng.random(rows) < 0.1 + 0.55 * data["x0"] + 0.25 * hidden))


@pytest.fixture(scope="module")
def observed():
    return confounded(4_000, np.random.default_rng(0))


@pytest.fixture(scope="module")
def fit(observed):
    return cs.cfl("y ~ .", observed, k=4)


@given(seeds)
def test_causal_partitions_coarsen_the_others_in_random_models(seed):
    """Theorems 3 and 4, on models whose values of X fall into random kinds."""
    rng = np.random.default_rng(seed)
    confounding, causal = rng.integers(3, size=(2, 7))
    p_x = rng.random((2, 3))[:, confounding]
    p_z, p_x = rng.dirichlet([2, 2]), p_x / p_x.sum(axis=1, keepdims=True)
    p_y = rng.dirichlet(np.ones(3), (2, 3))[:, causal]
    result = cs.exact_partitions(p_z, p_x, p_y)
    assert result.coarsens("causal", "observational")
    assert result.coarsens("confounding", "observational")
    assert adjusted_rand_score(causal, result.causal) == 1
    assert adjusted_rand_score(3 * causal + confounding, result.observational) == 1
    joint = np.array([p_z[z] * p_x[z, 0] * p_y[z, 0] for z in (0, 1)]).sum(axis=0)
    np.testing.assert_allclose(result.p_y_given_x[0], joint / joint.sum())


def test_confounding_can_cancel_a_cause_exactly():
    ones = np.array([[0.35, 0.1], [0.6, 0.475]])  # both values of X show P(Y=1) = 0.4
    result = cs.exact_partitions([0.5, 0.5], [[0.8, 0.2], [0.2, 0.8]], np.dstack([1 - ones, ones]))
    assert (result.observational.tolist(), result.causal.tolist()) == ([1, 1], [1, 2])
    assert not result.coarsens()
    assert "does not coarsen" in str(result)


def test_a_binned_outcome_and_bad_probabilities():
    outcome = stats.norm(np.add.outer([0, 1], [0, 0, 2]))
    p_x = [[0.6, 0.2, 0.2], [0.2, 0.6, 0.2]]
    result = cs.exact_partitions([0.5, 0.5], p_x, outcome, bins=[0, 1])
    assert (result.observational.tolist(), result.causal.tolist()) == ([1, 2, 3], [1, 1, 2])
    assert result.p_y_do_x[0, 0] == pytest.approx((0.5 + stats.norm.cdf(-1)) / 2)
    with pytest.raises(cs.CflstatError, match="p_z must sum to 1"):
        cs.exact_partitions([0.5, 0.6], p_x, outcome, bins=[0, 1])


@given(seeds, st.sampled_from([0, 10]))
def test_regularity_bounds_bracket_the_exhaustive_answer(seed, enumerated):
    rng = np.random.default_rng(seed)
    table = rng.random(rng.integers(2, 6, 2)) ** 2
    subsets = [
        [s for n in range(size) for s in combinations(range(size), n + 1)] for size in table.shape
    ]
    exact = max(
        min(
            abs(table[np.ix_(a, b)].mean() - table.mean()),
            len(a) / len(table),
            len(b) / len(table.T),
        )
        for a, b in product(*subsets)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cflstat.coarsening.regularity._MOST_ENUMERATED", enumerated)
        row = cs.regularity(table).tidy().iloc[0]
    assert row["lower"] - 1e-12 <= exact <= row["upper"] + 1e-12


def test_an_experiment_merges_what_only_confounding_parted(fit, observed):
    assert adjusted_rand_score(2 * observed["x0"] + observed["x1"], fit.labels) == 1
    assert "observational" in str(fit)
    plan = fit.plan_experiment()
    imposed = plan.profiles.loc[plan.profiles.index.repeat(plan.profiles["assign"])]
    experiment = confounded(plan.total, np.random.default_rng(1), imposed)
    merged = fit.causal_macrostates(experiment)
    assert merged.predict(observed).to_list() == (observed["x0"] + 1).to_list()
    assert fit.causal_macrostates(experiment[::20]).k == 4  # failing to reject is not equivalence
    partial = fit.causal_macrostates(experiment[fit.predict(experiment) > 1])
    assert partial.groups.tolist() == [1, 2, 3, 3]
    assert "untested" in str(partial)


def test_importance_finds_the_covariates_that_part_each_pair(fit):
    table = fit.importance().tidy().set_index("covariate")
    assert list(table.index) == ["x0", "x1", "x2"]
    assert table["conf_low"]["x1"] > 0
    assert table["moved"]["x2"] < 0.01
    best = fit.importance(by_pair=True).tidy().groupby("pair")["covariate"].first()
    assert (best["1 and 2"], best["1 and 3"]) == ("x1", "x0")


def test_deviations_and_the_within_test_see_a_partition_that_is_too_coarse(fit, observed):
    coarse = cs.cfl("y ~ .", observed, k=2)
    assert coarse.deviations().tidy()["average"].iloc[-1] == pytest.approx(0.125, abs=0.03)
    assert fit.deviations().tidy()["worst"].max() < 0.05
    assert coarse.within_test().p_value < 0.001
    assert fit.within_test().p_value > 0.05
    assert fit.within_test("x0").p_value < 0.001
    assert (coarse.regularity(2).tidy()["lower"] > fit.regularity(2).tidy()["upper"].max()).all()


def test_epsilon_finds_the_coarsest_partition(observed):
    assert [cs.cfl("y ~ .", observed, epsilon=one).k for one in (0.4, 0.2, 0.04)] == [1, 2, 4]
    x = np.linspace(-3, 3, 600)
    smooth = pd.DataFrame({"x": x, "y": x + np.random.default_rng(0).normal(size=600)})
    with pytest.raises(cs.CflstatError, match="epsilon"):
        cs.cfl("y ~ x", smooth, epsilon=1e-5, deviation="worst")


def test_outcome_macrostates_pool_the_values_that_causes_treat_alike():
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=3_000)
    y = 2 * (rng.random(3_000) < np.where(x > 1, 0.8, 0.25)) + rng.integers(2, size=3_000)
    result = cs.cfl("y ~ x", pd.DataFrame({"x": x, "y": y})).outcome_macrostates()
    assert result.labels.to_list() == (y // 2 + 1).tolist()
    shares = pd.crosstab(x > 1, y > 1, normalize="index").to_numpy().ravel()
    np.testing.assert_allclose(result.estimate, shares, atol=0.005)
    assert result.plot().axes[0].texts


def test_images_with_a_torch_module_of_ones_own():
    rng = np.random.default_rng(0)
    images, barred = 1.0 * (rng.random((1_500, 6, 6)) < 0.03), rng.random(1_500) < 0.5
    images[barred, rng.integers(6, size=barred.sum())] = 1
    nn = torch.nn
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Unflatten(1, (1, 6)), nn.Conv2d(1, 4, (1, 6)), nn.AdaptiveMaxPool2d(1), nn.Flatten()
    )
    learner = cs.CausalFeatureLearner(k=2, learner=module)
    labels = learner.fit(images, 2 * barred + rng.normal(size=1_500)).predict(images)
    assert adjusted_rand_score(barred, labels) > 0.9


def test_regularity_is_undecided_only_between_its_bounds():
    table = np.random.default_rng(0).random((30, 20))
    lower, upper = cs.regularity(table).tidy().loc[0, ["lower", "upper"]]
    assert lower < upper
    epsilons = (lower / 2, (lower + upper) / 2, upper + 0.01)
    verdicts = [cs.regularity(table, epsilon=one).tidy()["regular"].item() for one in epsilons]
    assert verdicts == ["no", "undecided", "yes"]
