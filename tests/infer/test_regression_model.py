"""The fitted model of interaction_test(), against its own table and against independent fits."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS
from linearmodels.iv.results import IVResults, compare
from statsmodels.iolib.summary2 import summary_col
from statsmodels.regression.linear_model import RegressionResultsWrapper

import cflstat as cs

KINDS = ["classical", "HC1", "HC3", "CR1", "CR2", "jackknife"]
EFFECTS = [None, "site", ["site", "wave"]]
INTERACTIONS = "d:g=b = 0, d:g=c = 0"
FORMULA_NAMES = {"Intercept": "(Intercept)"} | {
    f"{prefix}g[T.{level}]": f"{prefix}g={level}" for prefix in ("", "d:") for level in "bc"
}


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(0), 900
    data = pd.DataFrame(
        {
            "g": rng.choice(list("abc"), rows),
            "z": rng.integers(2, size=rows),
            "x": rng.normal(3, 1, rows),
            "w": rng.uniform(0.5, 3, rows),
            "site": rng.permutation(np.arange(rows) ** 2 % 31),
            "wave": rng.integers(4, size=rows),
            "cell": np.arange(rows) % 310,
        },
        index=[f"row {at}" for at in range(rows)],
    )
    data["d"] = np.where(rng.random(rows) < 0.8, data["z"], rng.integers(2, size=rows))
    signal = data["x"] + data["d"] * (data["g"] == "b") / 3 + data["site"] / 10
    return data.assign(y=signal + rng.normal(size=rows))


def run(data, vcov=None, formula="y ~ x", **options):
    if vcov in ("CR1", "CR2", "jackknife"):
        options["cluster"] = "site"
    return cs.interaction_test(formula, data, treatment="d", groups="g", vcov=vcov, **options)


def assert_matches_table(test, estimate, std_error, vcov, p_value, intervals):
    table = test.tidy().set_index("term")
    assert sorted(estimate.index) == sorted(table.index)
    columns = ["estimate", "std_error", "p_value", "conf_low", "conf_high"]
    of_model = pd.concat([estimate, std_error, p_value, intervals], axis=1).loc[table.index]
    np.testing.assert_allclose(of_model, table[columns], rtol=1e-10)
    np.testing.assert_allclose(vcov.loc[table.index, table.index], test.coefficients.covariance)


@pytest.mark.parametrize("absorb", EFFECTS)
@pytest.mark.parametrize("vcov", KINDS)
def test_statsmodels_results_repeat_the_test(data, vcov, absorb):
    test = run(data, vcov, weights="w", absorb=absorb, level=0.9)
    model = test.model
    assert isinstance(model, RegressionResultsWrapper)
    assert_matches_table(
        test, model.params, model.bse, model.cov_params(), model.pvalues, model.conf_int(0.1)
    )
    for joint in (model.f_test(INTERACTIONS), model.wald_test(INTERACTIONS)):
        assert (joint.fvalue, joint.pvalue) == pytest.approx((test.statistic, test.p_value))
        assert (joint.df_num, joint.df_denom) == pytest.approx(test.df)
    effects = model.t_test("d, d + d:g=b, d + d:g=c").summary_frame(alpha=0.1)
    columns = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
    np.testing.assert_allclose(effects, test.effects.tidy()[columns])
    assert f"Standard errors: {vcov}" in str(model.summary())


@pytest.mark.parametrize("absorb", EFFECTS)
@pytest.mark.parametrize("vcov", KINDS)
def test_linearmodels_results_repeat_the_test(data, vcov, absorb):
    test = run(data, vcov, weights="w", absorb=absorb, instrument="z", level=0.9)
    model = test.model
    assert isinstance(model, IVResults)
    assert_matches_table(
        test, model.params, model.std_errors, model.cov, model.pvalues, model.conf_int(0.9)
    )
    interactions = np.eye(len(model.params))[model.params.index.str.contains(":")]
    for joint in (model.wald_test(formula=INTERACTIONS), model.wald_test(interactions, [0, 0])):
        assert (joint.stat, joint.pval) == pytest.approx((test.statistic, test.p_value))
    assert model.wald_test(formula="d + d:g=b").pval == pytest.approx(test.effects.p_value[1])
    assert f"Standard errors: {vcov}" in str(model.summary)


@pytest.mark.parametrize("vcov", ["classical", "HC1", "HC3", "CR1"])
def test_the_model_is_the_one_that_the_formula_api_fits(data, vcov):
    ours = run(data, vcov, weights="w").model
    kind = {"classical": "nonrobust", "CR1": "cluster"}.get(vcov, vcov)
    extra = {"cov_kwds": {"groups": data["site"]}} if vcov == "CR1" else {}
    theirs = smf.wls("y ~ d * g + x", data, weights=data["w"] / data["w"].mean())
    theirs = theirs.fit(cov_type=kind, use_t=True, **extra)
    for name in ("params", "bse", "pvalues", "HC3_se", "resid", "fittedvalues"):
        expected = getattr(theirs, name).rename(FORMULA_NAMES)
        pd.testing.assert_series_equal(getattr(ours, name), expected, check_like=True)
    scalars = "rsquared rsquared_adj fvalue f_pvalue llf aic bic scale df_resid df_model nobs"
    for name in scalars.split():
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name)), name
    assert ours.t_test("(Intercept) = 1").pvalue == pytest.approx(
        theirs.t_test("Intercept = 1").pvalue
    )
    assert ours.wald_test("x = 1", use_f=False).pvalue == pytest.approx(
        theirs.wald_test("x = 1", use_f=False).pvalue
    )
    assert ours.get_robustcov_results("HC0").bse[1] == pytest.approx(theirs.HC0_se["d"])


@pytest.mark.parametrize(
    ("vcov", "formula", "absorb", "dummies"),
    [
        ("HC1", "y ~ x", ["site", "wave"], "C(site) + C(wave)"),
        ("HC3", "y ~ x", ["site", "wave"], "C(site) + C(wave)"),
        ("CR2", "y ~ x", ["site", "wave"], "C(site) + C(wave)"),
        ("HC1", "y ~ x + factor(cell)", None, "C(cell)"),
    ],
)
def test_absorbed_effects_leave_the_within_regression(data, vcov, formula, absorb, dummies):
    ours = run(data, vcov, formula, weights="w", absorb=absorb).model
    weights = data["w"] / data["w"].mean()
    full = smf.wls(f"y ~ d * g + x + {dummies}", data, weights=weights).fit()
    effects = smf.wls(f"y ~ {dummies}", data, weights=weights).fit()
    np.testing.assert_allclose(ours.params, full.params.rename(FORMULA_NAMES)[ours.params.index])
    pd.testing.assert_series_equal(ours.resid, full.resid)
    for name in ("df_resid", "scale", "llf", "aic", "bic"):
        assert getattr(ours, name) == pytest.approx(getattr(full, name)), name
    assert ours.rsquared == pytest.approx(1 - full.ssr / effects.ssr)
    assert ours.rsquared_adj == pytest.approx(1 - full.scale / effects.scale)
    assert ours.HC1_se["d"] == pytest.approx(full.HC1_se["d"])
    assert ours.model.endog_names == "y (within)"
    for other_vcov in (lambda: ours.HC3_se, lambda: ours.get_robustcov_results("HC3")):
        with pytest.raises(cs.CflstatError, match="would not count the absorbed effects"):
            other_vcov()


@pytest.mark.parametrize("absorb", [None, "wave"])
@pytest.mark.parametrize(("vcov", "kind"), [("classical", "unadjusted"), ("HC1", "robust")])
def test_the_instrumented_model_is_the_one_that_linearmodels_fits(data, vcov, kind, absorb):
    ours = run(data, vcov, weights="w", instrument="z", absorb=absorb).model
    members = pd.get_dummies(data["g"], dtype=float).assign(a=1.0)
    controls = members.assign(x=data["x"])
    if absorb:
        controls = controls.join(pd.get_dummies(data["wave"], "wave", drop_first=True, dtype=float))
    taken = members.mul(data["d"], axis=0).set_axis(["d", "d:g=b", "d:g=c"], axis=1)
    assigned = members.mul(data["z"], axis=0).add_prefix("z")
    theirs = IV2SLS(data["y"], controls, taken, assigned, weights=data["w"])
    theirs = theirs.fit(cov_type=kind, debiased=True)
    for name in ("params", "std_errors", "pvalues"):
        np.testing.assert_allclose(getattr(ours, name)[-3:], getattr(theirs, name)[-3:])
    pd.testing.assert_series_equal(ours.resids, theirs.resids)
    assert (ours.df_resid, ours.s2) == pytest.approx((theirs.df_resid, theirs.s2))
    np.testing.assert_allclose(
        ours.first_stage.diagnostics["partial.rsquared"],
        theirs.first_stage.diagnostics["partial.rsquared"],
    )
    if not absorb:
        assert (ours.rsquared, ours.rsquared_adj, ours.f_statistic.stat) == pytest.approx(
            (theirs.rsquared, theirs.rsquared_adj, theirs.f_statistic.stat)
        )


def test_models_go_side_by_side(data):
    tests = [run(data, "CR2"), run(data, "HC3", absorb="wave")]
    table = str(summary_col([test.model for test in tests], stars=True))
    instrumented = run(data, "CR2", instrument="z")
    assert all(f"({test.coefficients.std_error[-1]:.4f})" in table for test in tests)
    comparison = compare({"iv": instrumented.model}, precision="std_errors")
    assert f"({instrumented.coefficients.std_error[-1]:.4f})" in str(comparison)


def test_rows_keep_their_labels_and_later_edits_change_nothing(data):
    gappy = data.assign(x=data["x"].mask(data["wave"] == 0))
    test, expected = run(gappy), run(gappy).model.resid
    gappy.loc[:, ["y", "x"]] = 0.0
    assert test.model.resid.index.equals(data.index[data["wave"] != 0])
    pd.testing.assert_series_equal(test.model.resid, expected)


def test_a_missing_standard_error_spoils_no_other(data):
    test = run(data.assign(first=1.0 * (data.index == "row 0")), "HC3", "y ~ x + first")
    model = test.model
    assert model.bse.index[model.bse.isna()].to_list() == ["first"]
    assert model.f_test(INTERACTIONS).pvalue == pytest.approx(test.p_value)
    assert np.isnan([model.t_test("first").pvalue, model.f_test("first, x").pvalue]).all()
    assert "why a standard error is missing" in str(model.summary())


def test_a_withheld_effect_leaves_no_model(data):
    weak = data.assign(z=data["z"].where(data["g"] != "c", data["wave"] % 2))
    with pytest.raises(cs.CflstatError, match="no estimate of 'd:g=c': the instrument is weak"):
        _ = run(weak, instrument="z").model


def test_several_arms_have_a_column_each(data):
    arms = data.assign(d=np.array(["control", "letter", "visit"])[data["wave"] % 3])
    ours, theirs = run(arms, "classical").model, smf.ols("y ~ d * g + x", arms).fit()
    pd.testing.assert_series_equal(ours.resid, theirs.resid)
    assert ours.params["d=visit:g=b"] == pytest.approx(theirs.params["d[T.visit]:g[T.b]"])


@pytest.mark.parametrize("instrument", [None, "z"])
def test_a_result_is_pickled_with_its_model(data, instrument):
    test = run(data, "CR2", instrument=instrument)
    p_values = test.model.pvalues
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(test)).model.pvalues, p_values)


def test_a_model_saved_without_its_rows_tests_with_the_fewest_df(data):
    test, file = run(data, "CR2"), io.BytesIO()
    test.model.save(file, remove_data=True)
    again = pickle.loads(file.getvalue())
    assert b"InteractionRegression" not in file.getvalue()
    np.testing.assert_allclose(again.pvalues, test.coefficients.p_value)
    assert again.t_test("d").df_denom == test.tidy()["df"].min()


def test_predictions_have_the_fewest_df(data):
    test = run(data, "CR1")
    intercept = test.model.get_prediction(np.eye(1, len(test.model.params))).conf_int()
    np.testing.assert_allclose(intercept[0], test.model.conf_int().loc["(Intercept)"])


def test_a_fits_interaction_test_has_no_model(trial_fit):
    assert not hasattr(trial_fit.interaction_test(), "model")


@pytest.mark.parametrize("vcov", ["CR1", "CR2", "jackknife"])
def test_no_test_is_made_of_more_restrictions_than_the_clusters_can_measure(vcov):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(size=1_000), "x": rng.normal(size=1_000)})
    data[["d", "g"]], data["c"] = rng.integers(2, size=(1_000, 2)), data.index % 25
    options = {"treatment": "d", "groups": "g", "cluster": "c", "vcov": vcov}
    test = cs.interaction_test("y ~ x + factor(c)", data, **options)
    assert np.isnan(test.model.f_pvalue)
    assert test.model.f_test("d:g = 0, 2 * d:g = 0").pvalue == pytest.approx(test.p_value)


def test_new_rows_are_read_by_name_and_influence_is_statsmodels_own(nsw):
    ours = cs.interaction_test("re78 ~ educ", nsw, treatment="treat", groups="marr").model
    theirs = smf.ols("re78 ~ educ + treat * marr", nsw).fit(cov_type="HC3", use_t=True)
    new = nsw.iloc[::40, ::-1]
    pd.testing.assert_series_equal(ours.predict(new), theirs.predict(new))
    assert ours.get_prediction(new).conf_int() == pytest.approx(
        theirs.get_prediction(new).conf_int()
    )
    assert ours.get_influence().cooks_distance[0] == pytest.approx(
        smf.ols("re78 ~ educ + treat * marr", nsw).fit().get_influence().cooks_distance[0]
    )
    with pytest.raises(cs.CflstatError, match="no column 'educ'"):
        ours.predict(new.drop(columns="educ"))


def test_a_level_with_one_row_costs_only_that_row_its_interval(nsw):
    data = nsw.assign(site=np.where(nsw.index == 7, "z", np.where(nsw.index % 2, "a", "b")))
    model = cs.interaction_test("re78 ~ site", data, treatment="treat", groups="marr").model
    assert np.flatnonzero(np.isnan(model.get_prediction().se_mean)).tolist() == [7]
