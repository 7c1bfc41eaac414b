"""Designs that cannot bear a number get an error or a reason, and no other number changes."""

import numpy as np
import pandas as pd
import pytest

import cflstat as cs
from tests.conftest import make_trial

KNOWN = {"treatment": "d", "propensity": "design"}


@pytest.fixture(scope="module")
def sites():
    """An effect of 1, where the site sets both the outcome and the chance of treatment."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2_000), "site": rng.integers(2, size=2_000)})
    data["p"] = np.where(data["site"], 0.8, 0.2)
    data["d"] = 1 * (rng.random(2_000) < data["p"])
    return data.assign(y=3 * data["site"] + data["d"] + data["x"] + rng.normal(size=2_000))


@pytest.mark.parametrize(
    ("change", "options", "arm"),
    [
        ({}, {"reference": 1}, "'0'"),
        ({"d": lambda t: t["d"].map({0: "intervention", 1: "usual care"})}, {}, "'intervention'"),
        ({"p": 0.3}, {}, "'1'"),
        ({"p": lambda t: 1 - t["p"], "c": lambda t: t.index // 20}, {"cluster": "c"}, "'1'"),
    ],
)
def test_a_propensity_that_contradicts_the_assignment_is_refused(sites, change, options, arm):
    with pytest.raises(cs.CflstatError, match=f"probability of arm {arm}.*contradicts"):
        cs.cfl("y ~ x", sites.assign(**change), treatment="d", propensity="p", **options)


def test_attrition_and_whole_clusters_contradict_no_propensity(sites):
    lost = sites.assign(y=sites["y"].mask((sites["d"] == 1) & (sites.index % 2 == 0)))
    assert cs.cfl("y ~ x", lost, treatment="d", propensity="p", k=1).nobs == lost["y"].count()
    whole = sites.assign(c=sites.index // 100, d=1 * (sites.index < 700), p=0.5)
    assert cs.cfl("y ~ x", whole, treatment="d", propensity="p", cluster="c", k=1).nobs == 2_000


@pytest.mark.parametrize("design", [{"propensity": "p"}, {**KNOWN, "strata": "site"}])
def test_macrostate_adjustment_uses_known_chances(sites, design):
    ate = cs.cfl("y ~ x", sites, **{"treatment": "d", **design}).ate(method="macrostates")
    assert abs(ate.estimate - 1) < 3 * ate.std_error < 0.4


def test_one_dominant_weight_withholds_what_rests_on_it():
    data = make_trial(400).assign(w=lambda t: np.where(t.index == 5, 999, 1))
    fit = cs.cfl("y ~ x0 + x2", data, weights="w", **KNOWN)
    for test in (fit.heterogeneity(), fit.heterogeneity("distribution")):
        assert test.withheld == fit.ate().tidy()["withheld"][0] == "it rests on one or two units"
    halves = fit.effects(by=data.index >= 200)
    assert halves.tidy()["withheld"].tolist() == ["it rests on one or two units", ""]
    plain = cs.cfl("y ~ x0 + x2", data, **KNOWN).effects(by=data.index >= 200)
    assert halves.estimate[1] == pytest.approx(plain.estimate[1], abs=0.25 * plain.std_error[1])
    assert halves.std_error[1] == pytest.approx(plain.std_error[1], rel=0.15)


def test_a_term_that_cannot_be_estimated_changes_no_other(trial_fit):
    alone, both = (trial_fit.projection(t) for t in (["I(x1 > 0)"], ["I(x1 > 0)", "I(x1 <= 0)"]))
    pd.testing.assert_frame_equal(both.tidy()[:2], alone.tidy())
    assert both.tidy()["withheld"][2] == "earlier terms determine it"


def test_a_panel_group_that_never_switches_changes_no_other():
    unit, year = np.divmod(np.arange(1_800), 6)
    data = pd.DataFrame({"unit": unit, "year": year, "g": unit % 3})
    data["d"] = 1 * ((unit % 2 == 0) & ((year >= 3) | (data["g"] == 2)))
    data["y"] = data["d"] * (1 + 4 * data["g"]) + np.random.default_rng(0).normal(size=1_800)
    test = cs.interaction_test("y ~ 1", data, treatment="d", groups="g", absorb=["unit", "year"])
    np.testing.assert_allclose(test.effects.estimate, [1, 5, np.nan], atol=0.4)


def test_quantiles_among_zeros_are_withheld():
    rng, data = np.random.default_rng(0), make_trial(1_500)
    data["y"] = (rng.random(1_500) < 0.15) * rng.lognormal(data["x0"])
    table = cs.cfl("y ~ x0 + x1", data, **KNOWN).quantile_effects([0.25, 0.5]).tidy()
    assert table["withheld"].str.contains("tied").all()
    assert table["std_error"].isna().all()


def test_heterogeneity_is_tested_only_where_the_arms_overlap():
    rng, data = np.random.default_rng(0), make_trial(4_000)
    data["d"] = 1 * (rng.random(4_000) < 0.5 * (data["x0"] > 0))
    data["y"] = data["d"] + 3 * np.sin(4 * data["x0"]) * (data["x0"] < 0) + rng.normal(size=4_000)
    fit = cs.cfl("y ~ x0 + x1", data, treatment="d")
    assert fit.heterogeneity().p_value > 0.05
    assert "where arms overlap" in fit.heterogeneity().notes[-1]
    assert "poor overlap" in " ".join(
        fit.effects(estimand="ATE", by="I(x2 > 0)").tidy()["withheld"]
    )
    with pytest.warns(cs.CflstatWarning, match="poor overlap"):
        _ = fit.scores


def test_the_methods_name_the_errors_that_were_computed(tmp_path):
    rng, row = np.random.default_rng(0), np.arange(2_400)
    data = pd.DataFrame({"a": row // 40, "b": rng.integers(400, size=2_400), "d": row % 2})
    data = data.assign(x=rng.normal(size=2_400), y=rng.normal(size=2_400))
    for absorb, errors in (("a", "CR2"), (["a", "b"], "CR1")):
        cs.cfl("y ~ x", data, treatment="d", absorb=absorb).report(tmp_path / "fit.html")
        assert (
            f"Standard errors are {errors}, clustered by a" in (tmp_path / "fit.html").read_text()
        )


@pytest.mark.parametrize(("treated", "widened"), [(35, False), (90, True)])
def test_notes_on_a_coarse_match_are_true(treated, widened):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 12))).add_prefix("x")
    data["d"] = 1 * (data.index < treated)
    data["x0"] += data["d"]
    data["y"] = 3 * data["x0"] + np.random.default_rng(1).normal(size=400)
    found = cs.match("d ~ . - y", data, distance="mahalanobis")
    effect, pairs = found.effect("y"), data["y"].to_numpy()[found.pairs.to_numpy()]
    assert ("errors count the bias" if widened else "do not count the bias") in effect.notes[1]
    plain = pd.Series(pairs[:, 0] - pairs[:, 1]).sem()
    assert (effect.std_error > 1.05 * plain) == widened


def test_a_signal_is_found_among_clustered_pupils(real_data):
    formula = "cbind(readk, mathk) ~ lunchk + gender + ethnicity + as.numeric(birth) + schoolk"
    fit = cs.cfl(formula, real_data("star.rds"), treatment="stark", cluster="schoolidk")
    assert "do not clearly predict" not in " ".join(str(fit).split())


@pytest.mark.parametrize("propensity", ["design", "p"])
def test_weights_that_differ_by_arm_give_the_difference_in_means(propensity):
    rng, data = np.random.default_rng(0), make_trial(4_000)
    data = data[(data["d"] == 1) | (data.index % 4 == 0)].assign(w=lambda t: 4 - 3 * t["d"], p=0.5)
    data["y"] = rng.normal(data["d"], 0.3 + 8 * data["d"])
    ate = cs.cfl("y ~ x0", data, treatment="d", propensity=propensity, weights="w", k=1).ate()
    arms = data.groupby("d")["y"]
    assert ate.estimate == pytest.approx(arms.mean().diff()[1], abs=0.02)
    assert ate.std_error == pytest.approx(np.hypot(*arms.sem()), rel=0.05)


def test_a_dominant_weight_costs_only_its_own_macrostate():
    for row in range(6):
        data = make_trial(600).assign(w=lambda t: np.where(t.index == row, 300, 1))  # noqa: B023
        fit = cs.cfl("y ~ x0 + x2", data, weights="w", **KNOWN)
        withheld = fit.effects().tidy().query("withheld != ''")["macrostate"]
        assert withheld.tolist() == [fit.labels[row]]


def test_a_groups_own_trend_is_not_its_effect():
    rng, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(2_400), 4)
    data = pd.DataFrame({"unit": unit, "year": year, "x": rng.normal(size=600)[unit]})
    data["d"] = (unit % 2) * (year >= 2)
    data["y"] = data["d"] + data["x"] * (1 + 0.5 * year) + rng.normal(size=2_400)
    fit = cs.cfl("y ~ x", data, treatment="d", absorb=["unit", "year"])
    for found in (fit.effects(), fit.effects(by="I(x > 0)")):
        assert (np.abs(found.estimate - 1) < 3 * found.std_error).all()
