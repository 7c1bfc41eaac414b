"""Every number beside a macrostate concerns the rows that `fit.labels` puts in it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import cflstat as cs
from benchmarks.generator import draw_experiment
from benchmarks.studies import FORMULA, Design, simulate
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.groups import Groups
from cflstat.infer.scores import AipwScores
from tests.conftest import make_trial

SHORT = "y ~ x0 + x1 + x2"
KNOWN = {"treatment": "d", "propensity": "design"}


@pytest.mark.parametrize("target", ["outcome", "effect"])
def test_counts_shares_and_means_are_those_of_the_labels(target):
    data = make_trial(500)
    fit = cs.cfl(SHORT, data, target=target, **KNOWN)
    table, groups = fit.effects().tidy(), data.groupby(fit.labels)
    controls = data[data["d"] == 0].groupby(fit.labels)["y"]
    assert fit.predict(data).equals(fit.labels)
    assert table["n"].tolist() == groups.size().tolist() == fit.profile()["n"].tolist()
    assert fit.diagnostics().tidy()["control_rows"].tolist() == controls.size().tolist()
    for means in (table, fit.diagnostics().tidy()):
        np.testing.assert_allclose(means["control_mean"], controls.mean())
    for shares in (table["share"], fit.bootstrap(of="shares").estimate):
        np.testing.assert_allclose(shares, groups.size() / 500)
    np.testing.assert_allclose(data["tau"] @ fit.membership, groups["tau"].mean())
    profile = fit.bootstrap(of="profile").estimate.reshape(4, 3).T
    np.testing.assert_allclose(profile, groups[["y", "x0", "x1", "x2"]].mean())
    gain = table["share"][1:] @ (table["estimate"][1:] - 0.3)
    assert fit.policy_value([2, 3], cost=0.3).estimate[0] == pytest.approx(gain)


@given(st.integers(0, 999))
def test_fixed_groups_get_the_textbooks_doubly_robust_estimates(seed):
    rng, rows = np.random.default_rng(seed), 150
    e, (m0, m1, y) = rng.uniform(0.2, 0.8, rows), rng.standard_t(3, (3, rows))
    d, group = 1 * (rng.random(rows) < e), np.arange(rows) % 3
    psi = pd.Series(m1 - m0 + d * (y - m1) / e - (1 - d) * (y - m0) / (1 - e))

    scores = AipwScores(
        y[None], np.column_stack([m0, m1])[None], d, np.column_stack([1 - e, e]), True
    )
    treatment = Column("d", 1.0 * d, ("0", "1"))
    sample = Sample(np.arange(rows), (), (), np.ones(rows), treatment=treatment)
    trial = EffectEstimator(sample, scores, Groups(group, 3), "ATE")
    np.testing.assert_allclose(trial.effects().estimate, psi.groupby(group).mean())
    np.testing.assert_allclose(trial.effects().with_vcov().std_error, psi.groupby(group).sem())
    np.testing.assert_allclose(trial.overall.with_vcov().std_error, psi.sem())
    treated = (d * (y - m0) - (1 - d) * e / (1 - e) * (y - m0)).sum() / d.sum()
    assert replace(trial, estimand="ATT").overall.estimate == pytest.approx(treated)


def test_exported_scores_give_the_effects_in_the_users_groups(small):
    data = small.assign(region=np.resize(["n", "s", "e", None], 300)).set_axis(range(900, 600, -1))
    data.loc[900, "y"] = np.nan
    fit = cs.cfl(SHORT, data, **KNOWN)
    scores, found = fit.scores["1 - 0"], fit.effects(by="region")
    assert scores.isna().tolist() == [True] + [False] * 299
    assert (fit.ate().estimate, fit.ate().std_error) == pytest.approx((scores.mean(), scores.sem()))
    twin = scores.groupby(data["region"]).agg(["mean", "sem", "count"])
    assert found.tidy()["group"].tolist() == twin.index.tolist()
    np.testing.assert_allclose(found.tidy()[["estimate", "std_error", "n"]], twin)
    assert "75 rows that lack region" in str(found)


def test_the_test_of_two_equal_groups_is_welchs():
    data = make_trial(120).assign(d=np.arange(120) % 2, g=np.arange(120) < 30)
    fit = cs.cfl(SHORT, data, k=1, **KNOWN)
    theirs = stats.ttest_ind(
        *(s for _, s in fit.scores["1 - 0"].groupby(data["g"])), equal_var=False
    )
    figures = f"F(1, {theirs.df:.1f}) = {theirs.statistic**2:.2f}, p = {theirs.pvalue:.3f}"
    assert figures in fit.effects(by="g").notes[-1]


@pytest.mark.parametrize(
    ("design", "estimand"),
    [
        (Design(arms=3, weighted=True, options={"propensity": "design"}), "ATE"),
        (Design(confounding="steps"), "overlap"),
    ],
)
def test_groups_average_to_the_overall_effect_of_the_same_estimand(design, estimand):
    study = simulate(replace(design, effect="slope", size=1), np.random.default_rng(0))
    fit = cs.cfl(FORMULA, study.data, target="effect", **study.options)
    for chosen in (None, "ATE", "ATT", "overlap"):
        table, overall = fit.effects(estimand=chosen).tidy(), fit.ate(chosen).tidy()
        averages = (table["share"] * table["estimate"]).groupby(table["contrast"]).sum()
        np.testing.assert_allclose(averages, overall["estimate"])
        assert {*table["estimand"], *overall["estimand"]} == {chosen or estimand}
    first = fit.sensitivity().tidy().iloc[0]
    assert (first["term"][-7:], first["estimate"]) == ("overall", np.ravel(fit.ate().estimate)[0])
    tables = (fit.effects(), fit.ate(), fit.contrasts(), fit.bootstrap(), fit.sensitivity())
    tables += (fit.detectable(), fit.quantile_effects(), fit.projection("x1"))
    assert all(f"({estimand}" in one.title for one in tables)


@pytest.mark.parametrize(("estimand", "options"), [("ATT", {}), ("ATC", {"replace": True})])
def test_a_match_brings_its_estimand(estimand, options):
    rng, data = np.random.default_rng(0), make_trial(4_000)
    data["d"] = 1 * (rng.random(4_000) < 0.1 + 0.3 * (data["x1"] > 0))
    data["y"] = data["x0"] + data["d"] * data["tau"] + rng.normal(size=4_000)
    fit = cs.cfl(SHORT, cs.match("d ~ x0 + x1", data, estimand=estimand, **options))
    assert f"Overall effect ({estimand} in the matched sample)" in str(fit)
    truth = data["tau"][data["d"] == (estimand == "ATT")].mean()
    assert abs(fit.ate().estimate - truth) < 3 * fit.ate().std_error < 0.45
    with pytest.raises(cs.CflstatError, match="cannot give the ATE"):
        fit.ate("ATE")
    gaps = fit.effects().estimate - data["tau"] @ fit.membership.fillna(0)
    assert (gaps.abs() < 3.5 * fit.effects().std_error).all()


@pytest.mark.parametrize("target", ["outcome", "effect"])
def test_a_rows_own_outcome_cannot_pick_its_label(target):
    """A learner that memorises sorts the rows by their noise, and must get nothing for it."""
    rng = np.random.default_rng(3)
    data = make_trial(1_000).assign(y=lambda t: rng.normal(size=1_000) * (1 + t["d"]))
    learner = DecisionTreeRegressor() if target == "effect" else KNeighborsRegressor(1)
    fit = cs.cfl(SHORT, data, target=target, learner=learner, **KNOWN)
    in_sample = fit.effects(by=fit.labels.to_numpy())
    assert in_sample.statistic[2] > 8
    fixed = fit.effects(by=rng.permutation(fit.labels.to_numpy()))  # as large, but blind to noise
    assert np.abs(fit.effects().estimate / fixed.std_error).max() < 3
    assert fit.interaction_test().p_value > 0.01


@pytest.mark.parametrize("target", ["outcome", "effect"])
def test_heldout_labels_ignore_their_own_and_later_outcomes(target):
    data = make_trial(400)
    before = cs.cfl(SHORT, data, target=target, **KNOWN).heldout_labels
    assert before.isna().sum() == 40
    moved = 0
    for row in (0, 1, 2, 3):
        changed = data.assign(y=data["y"].mask(data.index == row, 90 * (-1) ** row))
        after = cs.cfl(SHORT, changed, target=target, **KNOWN).heldout_labels
        assert after[[row]].equals(before[[row]])
        moved += not after.equals(before)
    assert moved  # later rows do learn from them


def test_rows_beyond_the_training_draw_are_held_out_with_their_cluster(monkeypatch):
    monkeypatch.setattr("cflstat.macrostates.stages.MOST_EFFECT_ROWS", 2_000)
    rng, site = np.random.default_rng(0), np.arange(6_000) % 60
    data = pd.DataFrame(
        {"x": rng.normal(size=60)[site], "site": site, "d": np.arange(6_000) // 60 % 2}
    )
    data["y"] = data["d"] * rng.normal(size=60)[site] + 0.1 * rng.normal(size=6_000)
    options = {"target": "effect", "learner": DecisionTreeRegressor(), "cluster": "site"}
    rows = cs.cfl("y ~ x", data, **options, **KNOWN).record.rows
    assert (pd.Series(rows.out_of_fold).groupby(site).nunique() == 1).all()
    assert np.mean(rows.out_of_fold == rows.labels) < 0.6


def test_a_weak_signal_reaches_every_fold():
    """At a high learning rate some folds' networks died, and put all their rows in one group."""
    levels = {"effect": "follows the baseline", "outcome": "symmetric", "signal": "weak"}
    study = draw_experiment(30, rows=30_000, assignment="rows", **levels)
    fit = cs.cfl(study.formula, study.data, seed=30, progress=False, **study.options)
    assert fit.record.findings.agreement > 0.85
    gaps = fit.effects().estimate - study.effects[:, 0] @ fit.membership
    assert (gaps.abs() < 3.5 * fit.effects().std_error).all()


def test_the_turnout_effects_hold_on_the_other_rows(real_data):
    data = real_data("social.rda").query("messages in ['Control', 'Neighbors']")
    data = data.assign(age=2006 - data["yearofbirth"]).sample(frac=1, random_state=0)
    formula = "primary2006 ~ sex + age + primary2004 + hhsize"
    fit = cs.cfl(formula, data[:80_000], treatment="messages", propensity="design", progress=False)
    others = data[80_000:]
    means = others.groupby([fit.predict(others), "messages"])["primary2006"].mean().unstack()
    fresh = fit.validate(others)
    np.testing.assert_allclose(fresh.estimate, means["Neighbors"] - means["Control"], atol=0.004)
    errors = np.hypot(fresh.std_error, fit.effects().std_error)
    assert (np.abs(fresh.estimate - fit.effects().estimate) < 3 * errors).all()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.effects(by="I(y > 5)"), "'y' is no pre-treatment covariate"),
        (lambda fit: fit.effects("x2", by="I(tau * d)"), "'d' is no pre-treatment"),
        (lambda fit: fit.effects("tau", by="I(tau > 0)"), "'tau' is no pre-treatment"),
        (lambda fit: fit.projection("I(y > 0)"), "'y' is no pre-treatment covariate"),
        (lambda fit: fit.effects(by=fit.labels == 2), "heldout_labels"),
        (lambda fit: fit.effects(by="x0"), "forms 3,000 groups"),
        (lambda fit: fit.effects(estimand="LATE"), "not known"),
    ],
)
def test_groups_that_cannot_be_tested_are_refused(trial_fit, ask, message):
    with pytest.raises(cs.CflstatError, match=message):
        ask(trial_fit)


@pytest.mark.parametrize(
    "options", [{}, {"caliper": 0.2}, {"method": "subclass"}, {"estimand": "ATC"}]
)
def test_a_policy_and_the_scores_of_a_match_concern_its_population(options):
    """Partners run out, so they differ from the focal rows, and the effect varies."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2_000)})
    data["d"] = 1 * (rng.random(2_000) < 1 / (1 + np.exp(0.4 - 1.2 * data["x"])))
    data["y"] = data["x"] + data["d"] * (1 + 3 * data["x"]) + rng.normal(size=2_000)
    match = cs.match("d ~ x", data, **options)
    fit = cs.cfl("y ~ x", match)
    overall, used = fit.ate(), match.weights > 0
    value = fit.policy_value([1, 2, 3])
    # It is exact unless a macrostate is withheld, as one without controls is for the ATC.
    assert value.estimate == pytest.approx(overall.estimate, abs=overall.std_error / 50)
    assert value.std_error == pytest.approx(overall.std_error, rel=0.1)
    mean_score = np.average(fit.scores[used].squeeze(), weights=match.weights[used])
    assert mean_score == pytest.approx(overall.estimate)
    focal = used & (data["d"] == (options.get("estimand") != "ATC"))
    assert abs(value.estimate - (1 + 3 * data["x"][focal].mean())) < 3 * value.std_error
    if options.get("estimand") == "ATC":  # no control row is in the last macrostate
        assert fit.policy_value(3).tidy()["withheld"][0] == "no row informs it"
