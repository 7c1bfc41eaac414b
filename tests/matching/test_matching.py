"""Matching against slow, obvious twins and known truths."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import cflstat as cs
from benchmarks.observational import FORMULA, observe
from cflstat.matching.account import Fate, fates
from cflstat.matching.assignment import assign_points
from cflstat.matching.design import log_tilting_derivative, tilting_function

pytestmark = pytest.mark.filterwarnings("ignore::cflstat.CflstatWarning")


@pytest.fixture(scope="module")
def study():
    return observe(1_500, np.random.default_rng(0))


def tied_table(seed, rows=40):
    rng = np.random.default_rng(seed)
    columns = {"s": rng.integers(1, 8, rows) / 8, "g": rng.integers(2, size=rows)}
    return pd.DataFrame({**columns, "x": rng.normal(size=rows), "d": rng.random(rows) < 0.45})


def greedy_twin(data, estimand, ratio, replace, caliper, exact):
    rank = data["s"].rank(method="first")
    focal = data[data["d"] == (estimand == "ATT")].sort_values(
        "s", ascending=estimand == "ATC", kind="stable"
    )
    width = np.inf if caliper is None else caliper * data["s"].std()
    pairs = []
    for _ in range(ratio):
        for row in focal.itertuples():
            taken = {partner for chooser, partner in pairs if chooser == row.Index or not replace}
            options = [
                (
                    abs(other.s - row.s),
                    abs(rank[other.Index] - rank[row.Index]),
                    rank[other.Index],
                    other.Index,
                )
                for other in data.itertuples()
                if other.d != row.d and other.Index not in taken and (other.g == row.g or not exact)
            ]
            if options and min(options)[0] <= width:
                pairs.append((row.Index, min(options)[-1]))
    return {pair if estimand == "ATT" else pair[::-1] for pair in pairs}


@given(
    st.integers(0, 9_999),
    st.sampled_from(["ATT", "ATC"]),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from([None, 0.0, 0.6]),
    st.booleans(),
)
def test_nearest_matching_is_the_greedy_twin(seed, estimand, ratio, replace, caliper, exact):
    data = tied_table(seed)
    options = {"estimand": estimand, "ratio": ratio, "replace": replace, "caliper": caliper}
    matched = cs.match(
        "d ~ x", data, distance="s", exact="g" if exact else None, ties="order", **options
    )
    assert set(matched.pairs.itertuples(index=False, name=None)) == greedy_twin(
        data, exact=exact, **options
    )


@given(st.integers(0, 9_999), st.integers(1, 2), st.sampled_from(["ATT", "ATC"]))
def test_optimal_matching_has_the_least_total_distance(seed, ratio, estimand):
    data = tied_table(seed).assign(s=lambda t: t["x"].round(1), d=lambda t: t["d"] & (t["g"] > 0))
    focal = data["d"] == (estimand == "ATT")
    assume(data["d"].sum() > 3 and (ratio == 1 or (~focal).sum() >= 2 * focal.sum()))
    pairs = cs.match(
        "d ~ I(x^2)", data, distance="s", method="optimal", ratio=ratio, estimand=estimand
    ).pairs
    scores = data["s"].to_numpy()
    costs = np.abs(np.repeat(scores[focal], ratio)[:, None] - scores[~focal])
    total = np.abs(scores[pairs["treated"]] - scores[pairs["control"]]).sum()
    assert (len(pairs), total) == pytest.approx(
        (min(costs.shape), costs[linear_sum_assignment(costs)].sum())
    )


def test_the_score_is_the_maximum_likelihood_logit():
    data = observe(100_000, np.random.default_rng(0))
    expected = smf.logit("d ~ x0 + x1 * x2 + region", data).fit(disp=0).predict()
    scores = cs.match("d ~ x0 + x1 * x2 + region + I(2 * x0)", data, method="ipw").scores
    np.testing.assert_allclose(scores, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("replace", "effect", "controls"), [(False, 1661.83, 185), (True, 2116.36, 123)]
)
def test_nsw_against_cps_controls(replace, effect, controls):
    data = pd.concat([cs.datasets.load("nsw").query("treat == 1"), cs.datasets.load("cps")])
    formula = "treat ~ age + I(age^2) + educ + black + hisp + marr + nodegree + re74 + re75"
    matched = cs.match(formula, data, replace=replace, ties="order")
    assert matched.effect("re78").estimate == pytest.approx(effect, abs=0.005)
    assert matched.pairs["control"].nunique() == controls


def test_a_file_sorted_by_outcome_does_not_bias_the_default():
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=20_000)
    d = rng.random(len(x)) < 0.1 + 0.05 * x
    data = pd.DataFrame({"x": x, "d": d, "y": x + 0.5 * d + rng.normal(size=len(x))})
    data = data.assign(key=data["y"] + 3 * data["d"]).sort_values("key")
    assert cs.match("d ~ x", data).effect("y").estimate == pytest.approx(0.5, abs=0.07)
    assert abs(cs.match("d ~ x", data, ties="order").effect("y").estimate - 0.5) > 0.3


def test_pairs_weights_and_data_agree_when_controls_run_out(study):
    data = study.set_axis(np.arange(len(study)) // 2).assign(
        weights="mine", x0=lambda t: t["x0"].mask(t.index < 5)
    )
    before = data.copy(deep=True)
    with pytest.warns(cs.CflstatWarning, match="fewer than the 9 partners"):
        matched = cs.match(FORMULA, data, ratio=9)
    pd.testing.assert_frame_equal(data, before)
    pairs, weights = matched.pairs, matched.weights.to_numpy()
    assert pairs["control"].is_unique
    assert np.ptp(pairs["treated"].value_counts()) == 1
    assert np.flatnonzero(weights > 0).tolist() == np.unique(pairs).tolist()
    assert np.isnan(weights[:10]).all()
    assert matched.data["weights_"].tolist() == weights[weights > 0].tolist()
    assert set(matched.data["weights"]) == {"mine"}
    assert (matched.data.groupby("subclass")["d"].sum() == 1).all()
    assert "10 without x0" in str(matched)


def test_every_row_has_one_fate(study):
    matched = cs.match(FORMULA, study, caliper=0.01, exact="site", discard="both")
    table = matched.account().tidy().set_index("rows")[["treated", "control"]]
    assert table.iloc[1:].sum().tolist() == table.loc["complete"].tolist()
    assert matched.effect("y").tidy()["term"][0] == "ATT (matched rows only)"
    assert "effect is that on the matched treated" in " ".join(str(matched).split())


def test_each_fate_has_its_own_cause():
    rows = [
        (1, 0.30, "a", Fate.MATCHED),
        (0, 0.31, "a", Fate.MATCHED),
        (1, 0.60, "a", Fate.NO_PARTNER),
        (0, 0.20, "a", Fate.NOT_NEEDED),
        (0, 0.70, "b", Fate.ONE_ARM_STRATUM),
        (1, 0.90, "b", Fate.OUTSIDE_SUPPORT),
    ]
    data = pd.DataFrame(rows, columns=["d", "s", "g", "fate"]).assign(x=[0, 0, 1, 1, 0, 0])
    options = {"distance": "s", "caliper": 0.05, "std_caliper": False, "discard": "treated"}
    matched = cs.match("d ~ x", data.drop(columns="fate"), exact="g", **options)
    for fate, marked in fates(matched.record.design, matched.record.inputs.strata).items():
        assert marked.tolist() == (data["fate"] == fate).tolist()
    assert matched.account().tidy()[["rows", "treated", "control"]].to_numpy()[2:].tolist() == [
        ["outside common support", 1, 0],
        ["in a stratum without the other arm", 0, 1],
        ["with no free partner in the caliper", 1, 0],
        ["not needed as a partner", 0, 1],
    ]


def test_a_polars_table_comes_back_as_one(study):
    matched = cs.match(FORMULA, pl.from_pandas(study))
    assert matched.pairs.equals(cs.match(FORMULA, study).pairs)
    assert isinstance(matched.data, pl.DataFrame)


def test_a_classifier_that_memorises_is_cross_fitted(study):
    plain = cs.match(FORMULA, study, distance=LogisticRegression(C=1e9, tol=1e-9))
    np.testing.assert_allclose(plain.scores, cs.match(FORMULA, study).scores, atol=1e-4)
    forest = cs.match(FORMULA, study, distance=RandomForestClassifier(30))
    assert "cross-fitted" in str(forest)
    assert forest.effect("y", adjust=True).estimate == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"caliper": 0.1},
        {"replace": True, "ratio": 2},
        {"replace": True, "estimand": "ATC"},
        {"replace": True, "estimand": "ATE", "weights": "w"},
        {"method": "optimal", "cluster": "site"},
        {"mahvars": ["x0", "x1"], "caliper": 0.2},
        {"method": "subclass", "estimand": "ATE", "subclass": 20},
        {"method": "ipw", "weights": "w", "cluster": "site"},
        {"method": "overlap"},
    ],
    ids=str,
)
@pytest.mark.parametrize("adjust", [False, True])
def test_every_method_finds_the_effect_and_the_bootstrap_agrees(study, options, adjust):
    matched = cs.match(FORMULA, study, **options)
    analytic, resampled = (
        matched.effect("y", adjust=adjust),
        matched.effect("y", adjust=adjust, draws=999),
    )
    assert abs(analytic.estimate - 1) < 3 * analytic.std_error
    assert resampled.replicates.std() == pytest.approx(analytic.std_error, rel=0.12)


def test_the_paired_error_is_that_of_a_paired_t_test(study):
    matched = cs.match(FORMULA, study)
    gaps = study["y"].to_numpy()[matched.pairs] @ [1, -1]
    assert matched.effect("y").estimate == pytest.approx(gaps.mean())
    assert matched.effect("y").std_error == pytest.approx(stats.sem(gaps), rel=0.01)


def test_pairs_that_cross_clusters_get_the_two_way_variance():
    rng = np.random.default_rng(2)
    data = observe(3_000, rng).assign(site=np.arange(3_000) % 500)
    data["y"] += data["d"] * rng.normal(size=500)[data["site"]]
    matched = cs.match(FORMULA, data, cluster="site")
    rows = matched.data
    groups = rows[["site", "subclass"]].to_numpy()
    expected = smf.ols("y ~ d", rows).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert matched.effect("y").std_error == pytest.approx(expected.bse["d"], rel=0.01)


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC", "overlap"])
def test_the_tilting_derivative_is_that_of_the_tilting_function(estimand):
    log_odds, step = np.linspace(-3, 3, 7), 1e-6
    above, below = (tilting_function(expit(log_odds + shift), estimand) for shift in (step, -step))
    derivative = log_tilting_derivative(expit(log_odds), estimand)
    np.testing.assert_allclose(derivative, np.log(above / below) / (2 * step), atol=1e-6)


def test_a_bootstrap_of_too_few_rows_is_withheld_like_the_analytic_interval(study):
    data = pd.concat([study[study["d"] == 1][:4], study[study["d"] == 0][:50]])
    matched = cs.match("d ~ x0", data)
    analytic, resampled = matched.effect("y").tidy(), matched.effect("y", draws=99).tidy()
    assert resampled["withheld"][0] == analytic["withheld"][0] != ""
    assert resampled[["estimate", "conf_low", "conf_high"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "options", [{"method": "ipw"}, {"method": "ipw", "estimand": "ATE"}, {"method": "overlap"}]
)
def test_weighting_errors_are_those_of_refitting_the_logit(options):
    data = observe(1_000, np.random.default_rng(1)).assign(group=np.arange(1_000) % 25)

    def effect(rows, **more):
        return cs.match("d ~ x0 + x1 + x2", rows, **options, **more).effect("y")

    without = [effect(data[data["group"] != group]).estimate for group in range(25)]
    assert effect(data, cluster="group").std_error == pytest.approx(
        np.std(without) * np.sqrt(24), rel=0.08
    )


def test_adjustment_is_a_regression_in_each_arm(study):
    matched = cs.match(FORMULA, study, ratio=2)
    data = matched.data.assign(
        **{x: lambda t, x=x: t[x] - t[x][t["d"] == 1].mean() for x in ("x0", "x3")}
    )
    expected = smf.wls("y ~ d * (x0 + x3)", data, weights=data["weights"]).fit().params["d"]
    assert matched.effect("y", adjust="x0 + x3").estimate == pytest.approx(expected)


def test_a_missing_outcome_removes_its_pair(study):
    data = study.assign(z=study["y"].mask(study.index % 7 == 0))
    matched = cs.match(FORMULA, data)
    gaps = data["z"].to_numpy()[matched.pairs] @ [1, -1]
    both = matched.effect(["y", "z"])
    assert both.estimate[1] == pytest.approx(np.nanmean(gaps))
    assert both.covariance.iloc[0, 1] > 0.8 * both.covariance.iloc[0, 0]


def test_rosenbaum_bounds_follow_the_signed_rank_formula(study):
    matched = cs.match(FORMULA, study)
    gaps = study["y"].to_numpy()[matched.pairs] @ [1, -1]
    ranks, bounds = stats.rankdata(np.abs(gaps)), matched.rosenbaum("y", [1, 2, 3])

    def p_value(gamma):
        probability = gamma / (1 + gamma)
        sd = np.sqrt(probability * (1 - probability) * ranks @ ranks)
        return stats.norm.sf(ranks[gaps > 0].sum(), probability * ranks.sum(), sd)

    expected = [[p_value(1 / gamma), p_value(gamma)] for gamma in (1, 2, 3)]
    np.testing.assert_allclose(bounds.tidy()[["p_low", "p_high"]], expected, rtol=1e-6)
    assert p_value(bounds.tipping_point) == pytest.approx(0.05)
    assert cs.match(FORMULA, study, ratio=2).rosenbaum("I(-y)").tipping_point > 1.5


def test_learning_on_a_matched_sample_keeps_sets_whole(study):
    for options in ({}, {"replace": True}):
        matched = cs.match(FORMULA, study, **options)
        fit = cs.cfl("y ~ x0 + x1 + x2 + x3 + region", matched)
        assert (fit.labels.notna() == (matched.weights > 0)).all()
        unlabelled = fit.heldout_labels[matched.data.index].isna()
        assert (unlabelled.groupby(matched.data["subclass"]).nunique() == 1).all()
        assert abs(fit.ate().estimate - 1) < 3 * fit.ate().std_error
    assert matched.balance(fit).tidy()["macrostate"].unique().tolist() == [1, 2, 3]
    with pytest.raises(cs.CflstatError, match="brings its own design"):
        cs.cfl("y ~ x0", matched, cluster="site")


def test_matching_within_macrostates(trial, trial_fit):
    matched = cs.match("d ~ x0 + x2", trial, exact=trial_fit, caliper=0.2)
    labels = trial_fit.heldout_labels.to_numpy(dtype=float, na_value=np.nan)[matched.pairs]
    assert (labels[:, 0] == labels[:, 1]).all()
    assert "300 without held-out macrostate" in str(matched)
    np.testing.assert_allclose(matched.effect("y", by=trial_fit).estimate, [0, 2], atol=0.2)
    with pytest.raises(cs.CflstatError, match="Pairs cross"):
        matched.effect("y", by="I(x0 > 0)")


def test_redlining_from_matching_to_macrostates(real_data):
    data = real_data("redlining.csv")
    covariates = " + ".join(name for name in data if name.endswith("_2015"))
    matched = cs.match(f"hri_up ~ {covariates}", data, cluster="cbsa")
    fit = cs.cfl(f"d_poverty ~ {covariates}", matched)
    assert (len(matched.pairs), fit.nobs) == (503, 1_006)
    assert abs(fit.ate().estimate - matched.effect("d_poverty").estimate) < fit.ate().std_error


def test_plots_show_every_covariate_and_keep_names_as_text(study):
    matched = cs.match("d ~ x0 + `$\\bad$`", study.rename(columns={"x1": "$\\bad$"}))
    love, overlap = matched.plot(), matched.plot("overlap")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        love.canvas.draw()
    assert {label.get_text() for label in love.axes[0].get_yticklabels()} == {
        "distance",
        "x0",
        "$\\bad$",
    }
    for outline in overlap.axes[0].lines[1:]:  # each bin's height stands twice
        assert abs(outline.get_ydata().sum()) == pytest.approx(200)
    assert len(overlap.axes[0].lines) == 3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x0": lambda t: t["d"] * 2}, {}, "'x0' reveals 'd'.*separates"),
        ({"d": lambda t: t["x0"] + t["x1"] > 0}, {}, "separates the arms of 'd' perfectly"),
        ({"s": lambda t: t["d"] + t["w"] / 99}, {"distance": "s"}, "no overlap"),
        ({}, {"caliper": 1e-12}, "Nobody was matched.*within 1e-12 SDs"),
        ({"g": lambda t: t["d"]}, {"exact": "g"}, "Nobody was matched.*stratum of g"),
        ({"d": lambda t: t["site"] % 3}, {}, "binary treatment, but 'd' takes 3"),
        ({"d": 1}, {}, "one arm"),
        ({}, {"estimand": "ATE"}, "cannot give the ATE"),
        ({}, {"method": "ipw", "caliper": 0.2}, "caliper= does not apply"),
        ({}, {"method": "nearst"}, "Did you mean 'nearest'"),
        ({}, {"ratio": 0}, "ratio must be"),
        ({}, {"distance": "mahalanobis", "caliper": 0.2}, "mahvars="),
        ({}, {"distance": "w", "method": "ipw"}, "not strictly between 0 and 1"),
        ({}, {"distance": [0.5]}, "one value for each"),
        ({}, {"mahvars": "x0:x1"}, "^mahvars= takes no interaction"),
        ({}, {"caliper": -1}, "caliper= must be a number"),
        ({}, {"caliper": 0.2, "std_caliper": [True, True]}, "one flag for all"),
        ({}, {"engine_options": {"tol": 1}}, "is for engine='MatchIt'"),
    ],
)
def test_bad_input_names_the_cause(study, change, options, message):
    with pytest.raises(cs.CflstatError, match=message):
        cs.match(FORMULA, study.assign(**change), **options)


def test_a_match_too_large_is_refused():
    data = observe(300_000, np.random.default_rng(0))
    with pytest.raises(cs.CflstatError, match="too large.*limit"):
        cs.match("d ~ x0", data, method="optimal")


def test_an_outcome_that_was_matched_on_is_refused(study):
    with pytest.raises(cs.CflstatError, match="'y' was matched on"):
        cs.match("d ~ .", study).effect("y")


@pytest.mark.parametrize("seed", range(20))
def test_optimal_assignment_costs_what_scipys_does(seed):
    rng = np.random.default_rng(seed)
    first, second = (rng.normal(size=(rng.integers(1, 40), 2)).round(seed % 3) for _ in range(2))
    cost, (rows, columns) = cdist(first, second), assign_points(first, second)
    assert len(set(rows)) == len(set(columns)) == min(cost.shape)
    assert cost[rows, columns].sum() == pytest.approx(cost[linear_sum_assignment(cost)].sum())


@pytest.mark.parametrize("levels", [150, 600])
def test_sparse_regressors_give_the_dense_answer(monkeypatch, levels):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=12_000), "zip": np.arange(12_000) % levels})
    data["d"] = rng.random(12_000) < 1 / (1 + np.exp(-data["x"] / 2 - np.sin(data["zip"]) / 4))
    data["y"] = data["x"] + data["d"] + rng.normal(size=12_000)

    def numbers():
        match = cs.match("d ~ x + factor(zip)", data, method="ipw")
        effects = (match.effect("y", adjust=adjust) for adjust in (False, True))
        return np.r_[match.scores, np.ravel([(one.estimate, one.std_error) for one in effects])]

    sparse = numbers()
    monkeypatch.setattr("cflstat.matching.propensity._MOST_DUMMIES", 10**6)
    monkeypatch.setattr("cflstat.matching.least_squares._MOST_INVERTED", 10**6)
    np.testing.assert_allclose(sparse, numbers(), atol=1e-6)


def test_optimal_matching_on_a_score_keeps_to_its_stated_limit():
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(size=130_000)})
    with pytest.raises(cs.CflstatError, match="limit is 4,000,000,000"):
        cs.match("d ~ x", data.assign(d=data.index % 2), method="optimal")
