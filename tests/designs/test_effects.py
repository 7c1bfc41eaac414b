"""Effects over learned macrostates, against known truths and slow, obvious twins."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor
from statsmodels.stats.multitest import multipletests

import cflstat as cs
from benchmarks.studies import FORMULA, Design, simulate
from cflstat.data.sampling import Sampling
from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.intervals import estimate_table
from cflstat.infer.ratios import Moment, group_ratios
from tests.conftest import make_trial

SHORT = "y ~ x0 + x1 + x2"


def assert_near(result, truth, errors=3.5):
    assert np.all(np.abs(result.estimate - np.asarray(truth)) < errors * result.std_error)


def test_a_step_in_the_effect_is_found_and_measured(trial_fit, trial):
    assert np.mean(trial_fit.labels == 1 + trial["tau"] / 2) > 0.98
    assert_near(trial_fit.effects(), trial["tau"] @ trial_fit.membership)
    assert_near(trial_fit.effects(), [0, 2])
    assert_near(trial_fit.ate(), trial["tau"].mean())
    assert trial_fit.heterogeneity().p_value < 1e-10
    assert trial_fit.interaction_test().p_value < 1e-10
    np.testing.assert_allclose(trial_fit.membership.sum(), 1)


def test_estimates_have_the_promised_columns(trial_fit):
    promised = {"term", "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"}
    for result in (trial_fit.effects(), trial_fit.contrasts(), trial_fit.bootstrap()):
        assert promised | {"macrostate", "contrast"} <= set(result.tidy())
    with pytest.raises(AttributeError):
        trial_fit.ate().level = 0.5


@pytest.mark.parametrize(
    "design",
    [
        Design(2_000, confounding="smooth"),
        Design(2_000, confounding="steps", arms=3, treated=0.6),
        Design(2_000, instrument=True, weighted=True),
        Design(2_000, instrument=True, clusters=40, options={"propensity": "design"}),
        Design(2_000, strata=True, weighted=True, clusters=40, options={"propensity": "design"}),
        Design(2_000, periods=4),
        Design(3_000, periods=4, arms=3, treated=0.6, weighted=True),
    ],
    ids=[
        "confounded",
        "arms",
        "instrument",
        "clustered instrument",
        "strata",
        "panel",
        "panel arms",
    ],
)
def test_every_design_recovers_the_effects_its_membership_defines(design):
    study = simulate(
        Design(**{**vars(design), "effect": "step", "size": 2}), np.random.default_rng(1)
    )
    fit = cs.cfl(FORMULA, study.data, target="effect", k=2, **study.options)
    truth = [tau @ fit.membership_for(arm) for arm, tau in enumerate(study.effects.T, start=1)]
    assert_near(fit.effects(), np.concatenate(truth))
    assert_near(fit.ate("ATE"), study.effects.mean(axis=0))
    assert fit.heterogeneity().p_value < 0.01
    slopes = np.reshape(fit.projection("I(x1 > 0.3)").estimate, (-1, 2))[:, 1]
    np.testing.assert_allclose(slopes, 2 * np.arange(1, design.arms), atol=0.8)


def test_estimands_weigh_rows_as_they_should():
    rng = np.random.default_rng(0)
    data = make_trial(8_000).assign(p=lambda t: np.where(t["x1"] > 0, 0.85, 0.4))
    data["d"] = rng.random(len(data)) < data["p"]
    data["y"] = data["x1"] + data["d"] * data["tau"] + 0.5 * rng.normal(size=len(data))
    weights = {"ATE": None, "ATT": data["d"], "overlap": data["p"] * (1 - data["p"])}
    for propensity in ("p", "estimate"):
        fit = cs.cfl(SHORT, data, treatment="d", propensity=propensity, k=1)
        for estimand, own in weights.items():
            assert_near(fit.ate(estimand), np.average(data["tau"], weights=own))


def test_the_nsw_effect_is_near_the_experimental_benchmark(nsw):
    ate = cs.cfl("re78 ~ age + educ + re75", nsw, treatment="treat", propensity="design").ate()
    assert ate.estimate == pytest.approx(1794.34, abs=150)
    assert ate.std_error == pytest.approx(671, rel=0.05)


def test_arms_share_a_control_so_their_effects_correlate():
    study = simulate(Design(3_000, arms=3, treated=2 / 3), np.random.default_rng(0))
    covariance = cs.cfl(FORMULA, study.data, k=1, **study.options).ate().covariance.to_numpy()
    assert covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]) == pytest.approx(
        0.5, abs=0.05
    )


def test_an_unordered_outcome_has_effects_on_each_share(trial):
    data = trial.assign(y=pd.cut(trial["y"], [-9, 4.5, 6, 99], labels=list("abc")).astype(str))
    fit = cs.cfl(SHORT, data, treatment="d", propensity="design", k=2)
    observed = pd.crosstab(data["d"], data["y"], normalize="index").diff().iloc[1]
    np.testing.assert_allclose(fit.ate().estimate, observed, atol=0.03)
    assert fit.ate().tidy()["outcome"].tolist() == ["y=a", "y=b", "y=c"]


@pytest.mark.parametrize(
    ("target", "learner"),
    [("outcome", LogisticRegression()), ("effect", DecisionTreeRegressor(max_depth=1))],
)
def test_a_users_learner_is_held_out_too(trial, target, learner):
    fit = cs.cfl(SHORT, trial, treatment="d", target=target, learner=learner, k=2)
    assert_near(fit.effects(), trial["tau"] @ fit.membership)
    assert fit.interaction_test().p_value < 1e-4


def test_one_binary_covariate_gives_two_macrostates(trial):
    fit = cs.cfl("y ~ I(x1 > 0)", trial, treatment="d")
    assert fit.k == 2
    assert_near(fit.effects(), [0, 2])


@given(st.integers(0, 999), st.integers(8, 30))
def test_ratio_influences_are_the_cluster_jackknife(seed, count):
    rng = np.random.default_rng(seed)
    clusters, labels = np.arange(200) % count, rng.integers(-1, 2, 200)
    top, bottom, weights = rng.normal(size=200), *rng.uniform(0.5, 2, (2, 200))
    found = group_ratios(Moment(top, bottom), labels, 2, Sampling(weights, clusters))
    for group in (0, 1):
        kept = [(labels == group) & (clusters != c) for c in range(-1, count)]
        whole, *without = [(weights * top)[r].sum() / (weights * bottom)[r].sum() for r in kept]
        assert found.estimate[group] == pytest.approx(whole)
        units = len(set(clusters[labels == group]))
        jackknife = (whole - np.array(without)) * np.sqrt((units - 1) / units)
        np.testing.assert_allclose(found.influence[:, group], jackknife, atol=1e-12)


@given(st.lists(st.floats(-5, 5), min_size=2, max_size=6))
def test_adjusted_p_values_match_holm_and_sidak(statistics):
    count = len(statistics)
    joint = VcovEstimate(np.array(statistics), np.full(count, 40.0), (None,) * count, np.eye(count))
    labels, raw = pd.DataFrame({"term": range(count)}), 2 * stats.t.sf(np.abs(statistics), 40)
    holm, max_t = (estimate_table(joint, labels, 0.95, a)["p_value"] for a in ("holm", "max-t"))
    np.testing.assert_allclose(holm, multipletests(raw, method="holm")[1])
    np.testing.assert_allclose(max_t, 1 - (1 - raw) ** count, atol=0.012)


def test_with_two_macrostates_the_contrast_is_the_interaction_test(small):
    fit = cs.cfl("x2 ~ x0 + x1", small, treatment="d", k=2)
    assert fit.contrasts().estimate == pytest.approx(np.diff(fit.effects().estimate)[0])
    assert fit.contrasts().p_value == pytest.approx(fit.interaction_test().p_value)


def test_a_change_of_spread_shows_only_in_the_distribution():
    study = simulate(Design(effect="spread", size=1), np.random.default_rng(0))
    fit = cs.cfl(FORMULA, study.data, k=1, **study.options)
    assert fit.heterogeneity().p_value > 0.05
    assert fit.heterogeneity(on="distribution").p_value < 0.001


def test_a_constant_shift_shows_in_no_test():
    p_values = []
    for seed in range(8):
        study = simulate(Design(), np.random.default_rng(seed))
        fit = cs.cfl(FORMULA, study.data.assign(y=lambda t: t["y"] + 5 * t["d"]), **study.options)
        tests = (fit.heterogeneity(), fit.heterogeneity("distribution"), fit.interaction_test())
        p_values.append([test.p_value for test in tests])
    assert (np.mean(p_values, axis=0) > 0.25).all()


def test_quantile_effects_follow_a_change_of_scale():
    data = make_trial(6_000)
    data["y"] = 9 * (data["x1"] > 0) + data["x2"] * (1 + data["d"] * (data["x1"] > 0))
    fit = cs.cfl("y ~ x0 + I(x1 > 0)", data, treatment="d", k=2)
    assert_near(fit.quantile_effects([0.1, 0.5, 0.9]), [0, -1.2816, 0, 0, 0, 1.2816])


def test_ratios_divide_by_the_control_mean(trial_fit):
    ratio, relative = (trial_fit.effects(scale=scale) for scale in ("ratio", "relative"))
    assert_near(ratio, [1, 7 / 5])
    np.testing.assert_allclose(relative.conf_low, ratio.conf_low - 1)
    np.testing.assert_allclose(trial_fit.diagnostics().tidy()["control_mean"], 5, atol=0.12)
    assert "not clearly above zero" in str(trial_fit.effects("I(y - 6)", scale="ratio"))


def test_further_outcomes_use_the_same_macrostates(trial_fit):
    further = trial_fit.effects(["I(10 * y)", "ifelse(x0 > 1, NA, x2)"])
    assert_near(further, [0, 20, 0, 0])
    assert "without ifelse" in " ".join(str(further).split())
    assert_near(trial_fit.ate(outcome="I(10 * y)"), 10)


def test_the_projection_of_a_step_on_its_covariate(trial_fit, trial):
    truth = sm.OLS(trial["tau"], sm.add_constant(trial[["x0", "x1"]])).fit().params
    assert_near(trial_fit.projection(["x0", "x1"]), truth)


def test_macrostate_adjustment_is_a_regression_on_out_of_fold_dummies(trial_fit, trial):
    design = pd.get_dummies(trial_fit.record.rows.out_of_fold, dtype=float).assign(d=trial["d"])
    theirs = sm.OLS(trial["y"], design).fit(cov_type="HC1")
    ours = trial_fit.ate(method="macrostates", vcov="HC1")
    assert (ours.estimate, ours.std_error) == pytest.approx((theirs.params["d"], theirs.bse["d"]))


def test_the_detectable_difference_is_2_8_standard_errors(trial_fit):
    size = trial_fit.detectable().tidy()["detectable"][0]
    assert size == pytest.approx(2.8016 * trial_fit.contrasts().std_error, rel=0.002)


def test_a_policy_is_worth_its_share_times_its_net_effect(trial_fit):
    assert_near(trial_fit.policy_value(2, cost=0.5), [0.5 * 1.5, 0.5 * 0.5])
    assert_near(trial_fit.policy_value([1, 2], cost=0.5), 0.5)


def test_sensitivity_gives_the_bias_of_a_planted_confounder():
    rng = np.random.default_rng(0)
    data = make_trial(8_000)
    data["d"] = (0.6 * data["x2"] + rng.normal(size=len(data)) > 0).astype(int)
    data["y"] = data["x0"] + 0.5 * data["x2"] + rng.normal(size=len(data))
    full = sm.OLS(data["y"], sm.add_constant(data[["d", "x0", "x2"]])).fit()
    outcome_share = full.tvalues["x2"] ** 2 / (full.tvalues["x2"] ** 2 + full.df_resid)
    fit = cs.cfl("y ~ x0 + x1", data, treatment="d", k=2)
    overall = fit.sensitivity(outcome_share, data["d"].corr(data["x2"]) ** 2).tidy().iloc[0]
    assert overall["largest_bias"] == pytest.approx(
        overall["estimate"] - full.params["d"], rel=0.05
    )
    erased = fit.sensitivity(overall["share_to_zero"], overall["share_to_zero"]).tidy().iloc[0]
    assert erased["largest_bias"] == pytest.approx(erased["estimate"])


def test_diagnostics_show_attrition_and_imbalance():
    data = make_trial(4_000).assign(d=lambda t: (t["x0"] + 2 * t["x2"] > 0).astype(int))
    data["y"] = (
        6 * (data["x1"] > 0) + data["x2"] * 0.1 + np.random.default_rng(1).normal(size=4_000)
    )
    data.loc[(data["x1"] > 0) & (data["d"] == 1) & (data.index % 4 == 0), "y"] = np.nan
    fit = cs.cfl("y ~ x0 + x1", data, treatment="d", k=2)
    table, balance = fit.diagnostics().tidy(), fit.balance().tidy().query("covariate == 'x0'")
    np.testing.assert_allclose(table["treated_attrition"], [0, 0.25], atol=0.03)
    assert table["control_attrition"].tolist() == [0, 0]
    assert table[["treated_rows", "control_rows"]].to_numpy().sum() == fit.nobs
    assert (balance["difference"] > 0.6).all()
    assert (balance["weighted_difference"].abs() < 0.12).all()


@pytest.mark.parametrize("method", ["multiplier", "rows"])
def test_bootstrap_intervals_agree_with_the_analytic_ones(trial_fit, method):
    table, analytic = trial_fit.bootstrap(4_000, method=method).tidy(), trial_fit.effects()
    margins = table[["conf_high", "simultaneous_high"]].sub(analytic.estimate, axis=0)
    np.testing.assert_allclose(
        margins.div(analytic.std_error, axis=0), [[1.96, 2.24]] * 2, atol=0.1
    )


def test_the_bootstrap_combines_clusters_and_weights():
    study = simulate(Design(clusters=40, weighted=True), np.random.default_rng(0))
    fit = cs.cfl(FORMULA, study.data, **study.options)
    for of, rows in [("effects", 3), ("contrasts", 3), ("shares", 3), ("profile", 33)]:
        result = fit.bootstrap(500, of=of, method="clusters")
        assert result.replicates.shape == (500 - result.failed, rows)
        np.testing.assert_allclose(result.replicates.std(axis=0), result.std_error, rtol=0.25)
    assert fit.bootstrap(of="shares").estimate.sum() == pytest.approx(1)
    with pytest.raises(cs.CflstatError, match="Use 'clusters'"):
        fit.bootstrap(method="rows")


def test_rare_events_get_an_estimate_but_no_interval():
    study = simulate(Design(1_500, "rare", treated=0.15), np.random.default_rng(0))
    fit = cs.cfl(FORMULA, study.data, **study.options)
    assert fit.effects().tidy()["withheld"].str.contains("under 5 events").all()
    assert np.isfinite(fit.effects().estimate).all()
    assert np.isnan(fit.effects().conf_low).all()
    assert "fewer than two groups" in fit.interaction_test().withheld
    assert "nan" not in str(fit).lower()


def test_a_weak_instrument_gives_no_number(trial):
    fit = cs.cfl(SHORT, trial.assign(z=trial.index % 2), treatment="d", instrument="z")
    for result in (fit.effects(), fit.ate()):
        assert np.isnan(result.estimate).all()
        assert "instrument is weak" in " ".join(str(result).split())
    assert "instrument is weak" in fit.heterogeneity().withheld


def test_a_macrostate_without_treated_rows_is_withheld(trial):
    data = trial.assign(d=trial["d"] * (trial["x0"] < 0), y=trial["y"] + 20 * (trial["x0"] > 0))
    with pytest.warns(cs.CflstatWarning, match="lack an arm"):
        fit = cs.cfl("y ~ I(x0 > 0) + x1", data, treatment="d", k=2)
    assert fit.effects().tidy()["withheld"].tolist() == ["", "an arm has too few rows there (0)"]
    assert "poor overlap" in fit.ate("ATE").tidy()["withheld"][0]
    assert_near(fit.ate("ATT"), 1)


def test_staggered_adoption_is_explained(real_data):
    with pytest.warns(cs.CflstatWarning, match="staggered.*negative weight"):
        fit = cs.cfl(
            "wage ~ married + I(exper^2)",
            real_data("males.rds"),
            treatment="union",
            absorb=["nr", "year"],
        )
    assert fit.ate().estimate == pytest.approx(0.0800, abs=5e-5)


def test_a_rare_arm_reaches_every_block_and_failed_draws_are_counted():
    from cflstat._base.folds import random_folds
    from cflstat.macrostates.heldout import BLOCKS

    data = make_trial(400).assign(d=lambda table: 1 * (table.index < 24))
    arm = data["d"].to_numpy()
    blocks = random_folds(np.arange(400), arm, BLOCKS, np.random.default_rng(0))
    assert np.bincount(blocks[arm == 1]).min() == 2
    data["site"] = np.where(arm, data.index % 4, 4 + data.index % 8)
    fit = cs.cfl("y ~ x0", data, treatment="d", propensity="design", cluster="site", k=1)
    found = fit.bootstrap(2_000, method="clusters")
    assert len(found.replicates) + found.failed == 2_000
    assert f"of which {found.failed:,} failed" in found.notes[0]
    assert np.isfinite(found.replicates).all()
