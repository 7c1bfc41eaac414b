"""Groups fixed in advance, against published values, statsmodels and matrices written out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power

import cflstat as cs


def survey(seed=0, rows=240):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "g": rng.permutation(np.resize(list("abc"), rows)),
            "d": rng.integers(2, size=rows),
            "x": rng.normal(size=rows),
            "w": rng.uniform(0.5, 3, rows),
            "site": rng.permutation(np.arange(rows) ** 2 % 31),
            "wave": rng.integers(4, size=rows),
        }
    )
    return data.assign(y=data["x"] + data["d"] * (data["g"] == "b") + rng.normal(size=rows))


def coefficient(result, term):
    return result.tidy().set_index("term").loc[term]


@given(st.integers(0, 999), st.sampled_from(["classical", "HC1", "HC3", "CR1"]), st.booleans())
def test_tables_and_joint_tests_match_statsmodels(seed, vcov, weighted):
    data, cluster = survey(seed), "site" if vcov == "CR1" else None
    ours = cs.interaction_test(
        "y ~ x",
        data,
        treatment="d",
        groups="g",
        vcov=vcov,
        cluster=cluster,
        weights="w" if weighted else None,
    )
    kind = {"classical": "nonrobust", "CR1": "cluster"}.get(vcov, vcov)
    extra = {"cov_kwds": {"groups": data["site"]}} if cluster else {}
    model = smf.wls("y ~ d * g + x", data, weights=data["w"] if weighted else 1.0)
    theirs = model.fit(cov_type=kind, use_t=True, **extra)
    order = ["Intercept", "d", "g[T.b]", "g[T.c]", "x", "d:g[T.b]", "d:g[T.c]"]
    expected = np.column_stack([theirs.params[order], theirs.bse[order], theirs.pvalues[order]])
    np.testing.assert_allclose(
        ours.tidy()[["estimate", "std_error", "p_value"]], expected, rtol=1e-7
    )
    assert ours.p_value == pytest.approx(float(theirs.f_test("d:g[T.b] = 0, d:g[T.c] = 0").pvalue))
    assert ours.effects.std_error[1] == pytest.approx(theirs.t_test("d + d:g[T.b]").sd.item())


@pytest.mark.parametrize("absorb", [None, "site", ["site", "wave"]])
def test_the_jackknife_refits_without_each_cluster(absorb):
    data = survey()
    formula = "y ~ d * g + x" + "".join(f" + C({name})" for name in np.ravel(absorb or []))
    whole = smf.wls(formula, data, weights=data["w"]).fit().params["d:g[T.b]"]
    parts = (data[data["site"] != site] for site in data["site"].unique())
    without = np.array(
        [smf.wls(formula, p, weights=p["w"]).fit().params["d:g[T.b]"] for p in parts]
    )
    ours = cs.interaction_test(
        "y ~ x",
        data,
        treatment="d",
        groups="g",
        cluster="site",
        weights="w",
        absorb=absorb,
        vcov="jackknife",
    )
    variance = ((without - whole) ** 2).sum() * (len(without) - 1) / len(without)
    assert coefficient(ours, "d:g=b")["std_error"] == pytest.approx(np.sqrt(variance))


def test_cr2_matches_its_definition():
    data = survey()
    fit = smf.ols("y ~ d * g + x", data).fit()
    x, at = fit.model.exog, fit.model.exog_names.index("d:g[T.b]")
    projector, annihilator = np.linalg.pinv(x)[at], np.eye(len(x)) - x @ np.linalg.pinv(x)
    spread = np.zeros((data["site"].nunique(), len(x)))
    for of_cluster, rows in zip(spread, data.groupby("site").indices.values(), strict=True):
        of_cluster[rows] = (
            fractional_matrix_power(annihilator[np.ix_(rows, rows)], -0.5).real @ projector[rows]
        )
    form = spread @ annihilator @ spread.T
    ours = coefficient(
        cs.interaction_test("y ~ x", data, treatment="d", groups="g", cluster="site"), "d:g=b"
    )
    assert ours["std_error"] == pytest.approx(np.linalg.norm(spread @ fit.resid))
    assert ours["df"] == pytest.approx(np.trace(form) ** 2 / (form**2).sum())


@pytest.mark.parametrize(
    ("absorb", "expected"),
    [
        (None, [0.9003963762, 0.2592383818, 13.11070347]),
        ("wave", [0.8845918101, 0.2710959729, 13.09893334]),
    ],
)
def test_cr2_reads_weights_as_sampling_weights_as_estimatr_does(absorb, expected):
    options = {"cluster": "site", "weights": "w", "absorb": absorb}
    result = cs.interaction_test("y ~ x", survey(), treatment="d", groups="g", **options)
    found = coefficient(result, "d:g=b")[["estimate", "std_error", "df"]].astype(float)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_table_a1_of_the_paper(real_data):
    result = cs.interaction_test(
        "I(re78 - re75) ~ 1",
        real_data("nsw.dta"),
        treatment="treat",
        groups="I(age > mean(age))",
        vcov="classical",
    ).coefficients
    np.testing.assert_allclose(
        result.estimate, [2790.3659, -409.6660, -1670.1359, 2889.3416], rtol=1e-6
    )
    np.testing.assert_allclose(
        result.std_error, [476.3110, 742.2771, 721.9369, 1125.7814], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("groups", "vcov", "term", "expected"),
    [
        ("free", "CR2", "small", [14.066114, 4.902397, 55.7180]),
        ("free", "CR2", "small:free", [4.524336, 6.445130, 68.2087]),
        ("free", "CR1", "small:free", [4.524336, 6.402572, 78]),
        ("male", "CR2", "small:male", [10.292070, 4.590941, 68.7183]),
    ],
)
def test_star_matches_estimatr_and_fixest(real_data, groups, vcov, term, expected):
    data = real_data("star.rds").query("stark in ['small', 'regular']")
    data = data.assign(
        small=data["stark"] == "small",
        free=(data["lunchk"] == "free").mask(data["lunchk"].isna()),
        male=(data["gender"] == "male").mask(data["gender"].isna()),
    )
    result = cs.interaction_test(
        "readk + mathk ~ 1", data, treatment="small", groups=groups, absorb="schoolidk", vcov=vcov
    )
    found = coefficient(result, term)[["estimate", "std_error", "df"]].astype(float)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_two_stage_least_squares_on_the_pension_data(real_data):
    data = real_data("pension.rda").assign(hi=lambda t: t["inc"] > 31476)
    result = cs.interaction_test(
        "net_tfa ~ age + inc + educ + fsize + marr",
        data,
        treatment="p401",
        instrument="e401",
        groups="hi",
        vcov="HC1",
    )
    found = coefficient(result, "p401:hi")
    assert (found["estimate"], found["std_error"]) == pytest.approx(
        (14846.5094, 3332.1087), rel=1e-7
    )


def test_two_way_effects_count_degrees_of_freedom_as_fixest_does(real_data):
    data = real_data("males.rds").assign(black=lambda t: t["ethn"] == "black")
    result = cs.interaction_test(
        "wage ~ married + I(exper^2)",
        data,
        treatment="union",
        groups="black",
        absorb=["nr", "year"],
        vcov="CR1",
    )
    found = coefficient(result, "union=yes:black")
    assert (found["estimate"], found["std_error"]) == pytest.approx(
        (0.10444487, 0.05753141), rel=1e-6
    )


def test_missing_rows_are_dropped_and_repeated_terms_are_harmless():
    data = survey()
    clean = cs.interaction_test("y ~ x", data[5:], treatment="d", groups="g")
    data.loc[:4, "x"] = np.nan
    result = cs.interaction_test("y ~ d + g + x + I(2 * x)", data, treatment="d", groups="g")
    pd.testing.assert_frame_equal(result.tidy(), clean.tidy())
    assert "235 of 240 used; dropped: 5 without x" in str(result)


def test_final_labels_are_refused_for_their_own_outcome(trial_fit, trial):
    data = trial.copy()
    for groups in (trial_fit.labels, trial_fit.labels == 2, trial_fit.predict(data)):
        with pytest.raises(cs.CflstatError, match="heldout_labels"):
            cs.interaction_test("y ~ 1", data, treatment="d", groups=groups)
    assert (
        cs.interaction_test("x2 ~ 1", data, treatment="d", groups=trial_fit.labels).p_value > 0.01
    )
    assert (
        cs.interaction_test("y ~ 1", data, treatment="d", groups=trial_fit.heldout_labels).p_value
        < 1e-9
    )


def test_a_real_factor_is_not_refused_because_a_fit_recovered_it():
    data = survey().assign(g=lambda t: 1 + (t["g"] == "b"), y=lambda t: t["y"] + 9 * t["g"])
    before = cs.interaction_test("y ~ x", data, treatment="d", groups="g").p_value
    assert (cs.cfl("y ~ factor(g)", data, k=2).labels == data["g"]).all()
    assert cs.interaction_test("y ~ x", data, treatment="d", groups="g").p_value == before


def test_a_weak_instrument_is_withheld():
    data = survey().assign(z=lambda t: t["d"].where(t["g"] != "c", t["wave"] % 2))
    result = cs.interaction_test("y ~ x", data, treatment="d", instrument="z", groups="g")
    assert np.isnan(result.effects.estimate).tolist() == [False, False, True]
    assert "instrument is weak" in result.withheld


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"d": lambda t: t["d"] * (t["g"] != "b")}, {}, "group g=b and arm d=1 is empty"),
        ({"g": "a"}, {}, "forms 1 groups"),
        ({}, {"groups": "x"}, "forms 240 groups"),
        ({}, {"groups": [1, 2]}, "one value for each"),
        ({}, {"vcov": "CR2"}, "needs clusters"),
        ({}, {"vcov": "HC1", "cluster": "site"}, "ignores the clusters"),
        ({}, {"vcov": "HC9"}, "not known"),
        ({"site": 1}, {"cluster": "site"}, "one cluster"),
        ({"w": -1}, {"weights": "w"}, "negative"),
    ],
)
def test_bad_input_names_the_cause(change, options, message):
    with pytest.raises(cs.CflstatError, match=message):
        cs.interaction_test(
            "y ~ x", survey().assign(**change), **{"treatment": "d", "groups": "g", **options}
        )


def test_the_model_has_estimatrs_cr2_error_and_degrees_of_freedom():
    options = {"cluster": "site", "weights": "w", "absorb": "wave"}
    model = cs.interaction_test("y ~ x", survey(), treatment="d", groups="g", **options).model
    found = model.params["d:g=b"], model.bse["d:g=b"], model.t_test("d:g=b").df_denom
    np.testing.assert_allclose(found, [0.8845918101, 0.2710959729, 13.09893334], rtol=1e-8)
