"""Every part of every argument is used or refused."""

import inspect

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge

import cflstat as cs
from cflstat.cli import main
from tests.conftest import make_trial


@pytest.fixture(scope="module")
def panel():
    """No effect. One region has a trend of its own, and most of the treated."""
    rng = np.random.default_rng(1)
    unit, year = np.divmod(np.arange(1_200), 6)
    data = pd.DataFrame(
        {"id": unit, "year": year, "region": unit % 4, "x": rng.normal(size=200)[unit]}
    )
    ever = rng.random(200) < np.where(np.arange(200) % 4 == 0, 0.8, 0.15)
    data["t"], data["z"] = 1 * (ever[unit] & (year > 2)), rng.normal(size=1_200)
    data["z"] += data["t"]
    return data.assign(
        y=data["x"] + (data["region"] == 0) * year + data["z"] + rng.normal(size=1_200)
    )


@pytest.mark.parametrize(
    ("right", "absorb", "dummies"),
    [
        ("x", ["id", "region:year"], "C(region):C(year)"),
        ("x", "id + region^year", "C(region):C(year)"),
        ("x * factor(year)", ["id", "year"], "x * C(year)"),
        ("z:factor(region) + z", "id", "z * C(region)"),
        ("I(z + 1e8)", ["id", "year"], "z + C(year)"),
        ("I(z + 1e8) * factor(year)", "id", "z * C(year)"),
        (
            "z * factor(id %% 100) + factor(id %% 50):factor(year)",
            "id",
            "z:C(id % 100) + C(id % 50):C(year)",
        ),
    ],
)
def test_absorbed_regressions_have_every_term(panel, right, absorb, dummies):
    fit = cs.cfl(f"y ~ {right}", panel, treatment="t", absorb=absorb, k=1)
    expected = least_squares(f"y ~ t + C(id) + {dummies}", panel).fit().params["t"]
    assert fit.ate().estimate == pytest.approx(expected, abs=1e-6)


def test_a_control_with_a_huge_mean_keeps_its_coefficient_and_the_intercept(panel):
    test = cs.interaction_test(
        "y ~ I(z + 1e8)", panel, treatment="t", groups="x > 0", vcov="classical"
    )
    plain = least_squares("y ~ t * I(x > 0) + z", panel).fit()
    found = test.tidy().set_index("term")
    assert found.loc["t", "estimate"] == pytest.approx(plain.params["t"], abs=1e-6)
    assert found.loc["t", "std_error"] == pytest.approx(plain.bse["t"], rel=1e-5)
    intercept = plain.params["Intercept"] - 1e8 * plain.params["z"]
    assert found.loc["(Intercept)", "estimate"] == pytest.approx(intercept)


def test_a_large_factor_among_the_controls_is_absorbed(panel):
    data = panel.assign(cell=panel.index % 401)
    test = cs.interaction_test(
        "y ~ z + factor(cell)", data, treatment="t", groups="x > 0", vcov="classical"
    )
    plain = least_squares("y ~ t * I(x > 0) + z + C(cell)", data).fit()
    assert test.tidy()["estimate"][:2].to_list() == pytest.approx(
        plain.params[["Intercept", "t"]].to_list()
    )
    assert test.tidy()["std_error"][1] == pytest.approx(plain.bse["t"])
    assert "'factor(cell)' are absorbed" in " ".join(test.notes)


def test_crossed_columns_are_their_cells(panel, tmp_path):
    data = panel.assign(t=panel.index % 5 % 2, cell=panel["region"] * 10 + panel["year"])
    for option in ("cluster", "strata"):
        fits = [
            cs.cfl("y ~ x + z", data, treatment="t", **{option: one})
            for one in ("region:year", "cell")
        ]
        np.testing.assert_array_equal(*(fit.effects().std_error for fit in fits))
        fits[0].save(tmp_path / "fit")
        assert str(cs.load_fit(tmp_path / "fit")) == str(fits[0])
    assert len(fits[0].effects(by="region + year").tidy()) == 24
    assert fits[0].projection("x + z").tidy()["term"].to_list() == ["(Intercept)", "x", "z"]
    pairs = cs.match("t ~ x", data, exact="region + year").pairs
    assert (data["cell"][pairs["treated"]].array == data["cell"][pairs["control"]].array).all()


def test_a_linear_learner_gets_the_formulas_interactions(trial):
    data = trial.assign(side=np.where(trial["x1"] > 0, "a", "b"))
    data["y"] = np.where(data["side"] == "a", 3, -3) * data["x0"] + data["x2"] / 10
    labels = cs.cfl("y ~ x0 * side", data, learner=Ridge(), k=2).labels
    assert ((labels == 2) == (data["y"] > 0)).mean() > 0.95


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    found = make_trial(400)
    return found.assign(
        site=found.index % 40,
        w=rng.uniform(1, 2, 400),
        z=found["d"] ^ (rng.random(400) < 0.1),
        d=found["d"] * (rng.random(400) < 0.5),
        kind=rng.choice(list("abc"), 400),
    )


def outcome_of(call):
    try:
        return call()
    except cs.CflstatError:
        return "refused"


FIT_OPTIONS = {
    "treatment": "z", "reference": 1, "propensity": "design", "strata": "kind", "cluster": "site",
    "weights": "w", "instrument": "z", "absorb": "site", "k": 4, "epsilon": 0.1,
    "deviation": "worst", "target": "effect", "bins": 7, "binning": "width", "learner": Ridge(),
    "partitioner": "dbscan", "seed": 1, "device": "abacus", "n_jobs": "many", "progress": "no",
}  # fmt: skip


@pytest.mark.parametrize(
    "base",
    [{}, {"treatment": "d"}, {"treatment": "d", "target": "effect"}, {"learner": Ridge(5), "k": 2}],
    ids=["plain", "treatment", "effect", "regressor"],
)
def test_each_option_of_a_fit_changes_it_or_is_refused(data, base):
    def numbers(**options):
        fit = cs.cfl("y ~ x0 + x1", data, **base | options)
        effects = fit.effects().tidy().to_csv() if "treatment" in base | options else ""
        return fit.profile().to_csv(), effects, fit.record.description.information

    assert set(FIT_OPTIONS) == set(inspect.signature(cs.cfl).parameters) - {"formula", "data"}
    usual = numbers()
    for option, value in FIT_OPTIONS.items():
        if option not in base:
            assert outcome_of(lambda: numbers(**{option: value})) != usual, option  # noqa: B023


MATCH_OPTIONS = {
    "method": "overlap", "estimand": "ATC", "distance": "w", "scale": "logit", "ratio": 2,
    "replace": True, "caliper": {"x1": 0.1}, "std_caliper": False, "exact": "kind", "mahvars": "x2",
    "discard": "both", "subclass": 3, "reference": 1, "weights": "w", "cluster": "site",
    "ties": "order", "engine": "other", "engine_options": {"a": 1},
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::cflstat.CflstatWarning")
@pytest.mark.parametrize(
    "base",
    [
        {},
        {"method": "ipw"},
        {"method": "subclass"},
        {"method": "optimal"},
        {"distance": "mahalanobis"},
    ],
    ids=str,
)
def test_each_option_of_a_match_changes_it_or_is_refused(data, base):
    tied = data.assign(x0=(data["x0"] + data["d"]).round(1), x1=data["x1"].round())

    def numbers(**options):
        match = cs.match("d ~ x0 + x1", tied, **base | options)
        return match.effect("y").tidy().to_csv(), match.data.to_csv()

    assert {*MATCH_OPTIONS, "seed", "formula", "data"} == set(
        inspect.signature(cs.match).parameters
    )
    usual = numbers()
    for option, value in MATCH_OPTIONS.items():
        if option not in base:
            assert outcome_of(lambda: numbers(**{option: value})) != usual, option  # noqa: B023


@pytest.fixture(scope="module")
def fit(data):
    return cs.cfl("y ~ x0 + x1", data, treatment="d")


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda f, d: cs.cfl("kind ~ x0", d, bins=2), "levels are its bins"),
        (lambda f, d: cs.cfl("y ~ x0", d, bins=[4, 6], binning="width"), "none to choose"),
        (lambda f, d: cs.cfl("y ~ x0", d, cluster=["site", "kind"]), "two-way.*'site:kind'"),
        (lambda f, d: cs.cfl("y ~ x0", d, treatment="d", absorb="site + log(w)"), "must name col"),
        (lambda f, d: cs.match("d ~ x0 - 1", d), "always has an intercept"),
        (lambda f, d: cs.match("d ~ x0", d, caliper={"kind": 1}), "Use exact="),
        (lambda f, d: cs.match("d ~ x0", d).report("a.html", adjust=True), "Name its outcome"),
        (lambda f, d: f.effects(by="poly(x0, 2)"), "gives 2 columns"),
        (lambda f, d: cs.cfl("z ~ x0", d, bins=5), "levels are its bins"),
        (lambda f, d: f.projection("x0 + x1 + x0 * x1"), "could add or join"),
        (lambda f, d: f.projection("x0:x1"), r"Write I\(x0 \* x1\)"),
        (lambda f, d: f.plot("effects", "x0"), "no single covariate"),
        (lambda f, d: f.save("a", include_data="no"), "True or False"),
        (lambda f, d: f.effects(data=make_trial(400, seed=5)), "use validate"),
        (lambda f, d: f.ate(data=d[:100]), "same order"),
        (lambda f, d: f.ate(outcome="x2", data=d.sort_values("w", ignore_index=True)), "sorted"),
        (lambda f, d: f.ate(outcome="x2", data=d[["x2"]]), "none of the fit's columns"),
    ],
)
def test_what_cannot_be_used_is_refused(fit, data, ask, message):
    with pytest.raises(cs.CflstatError, match=message):
        ask(fit, data)


def test_the_fitted_table_may_come_back_from_a_file_with_more_columns(fit, data, tmp_path):
    data.assign(later=data["x2"]).to_csv(tmp_path / "a.csv", index=False, float_format="%.7g")
    again = fit.ate(outcome="later", data=cs.read(tmp_path / "a.csv"))
    assert again.estimate == pytest.approx(fit.ate(outcome="x2").estimate, abs=1e-3)


@pytest.mark.parametrize(
    "arguments",
    [
        "analyze --formula y~x0 --refits 3",
        "analyze --formula y~x0 --table first",
        "match --formula d~x0 --adjust",
        "match --formula d~x0 --caliper 0.1 0.2",
    ],
)
def test_the_command_line_refuses_what_it_cannot_use(data, tmp_path, arguments):
    data.to_csv(tmp_path / "a.csv", index=False)
    command, *options = arguments.split()
    assert main([command, str(tmp_path / "a.csv"), *options]) == 1


def test_a_repeated_flag_adds_to_a_list_and_is_otherwise_refused(data, tmp_path, capsys):
    data.to_csv(path := tmp_path / "a.csv", index=False)
    flags = ["match", str(path), "--formula", "d~x0", "--caliper", "0.5", "--caliper", "x1=1"]
    assert main(flags) == 0
    assert "0.5 SDs of the score, within 1 SDs of x1" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(SystemExit):
        main([*flags, "--formula", "d~x1"])


def test_crossed_effects_cost_the_degrees_of_freedom_that_lm_counts(panel):
    options = {"absorb": "id + region:year", "vcov": "classical"}
    test = cs.interaction_test("y ~ 1", panel, treatment="t", groups="x > 0", **options)
    plain = least_squares("y ~ t + t:I(1 * (x > 0)) + C(id) + C(region):C(year)", panel).fit()
    assert test.effects.std_error[0] == pytest.approx(plain.bse["t"])


def least_squares(formula, data):
    """Without the columns that earlier ones determine: a pseudo-inverse may not notice them."""
    model = smf.ols(formula, data)
    x, kept = pd.DataFrame(model.exog, columns=model.exog_names), []
    basis = np.empty((len(x), 0))
    for name, column in x.items():
        residual = column.to_numpy()
        for _ in range(2):  # Gram and Schmidt's process is stable when run twice
            residual = residual - basis @ (basis.T @ residual)
        if np.linalg.norm(residual) > 1e-7 * np.linalg.norm(column):
            kept.append(name)
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
    return type(model)(model.endog, x[kept])
