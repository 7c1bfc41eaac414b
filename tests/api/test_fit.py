"""Describing a fit: predictions, profiles, rules and the printed summary."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cflstat as cs


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "age": rng.integers(18, 70, 1_500),
            "größe": rng.normal(170, 9, 1_500),
            "sector": rng.choice(["farm", "office", "shop"], 1_500),
            "w": rng.uniform(1, 3, 1_500),
        }
    )
    data["y"] = 2 * (data["age"] > 40) + 4 * (data["sector"] == "office") + rng.normal(size=1_500)
    return data


@pytest.fixture(scope="module")
def fit(survey):
    return cs.cfl("y ~ age + größe + sector", survey, weights="w")


def test_prediction_selects_columns_by_name(fit, survey):
    assert fit.predict(survey[["sector", "w", "größe", "age"]]).equals(fit.labels)
    assert fit.predict(survey.iloc[[9]]).to_dict() == {9: fit.labels[9]}
    assert fit.predict(survey.iloc[:0]).empty


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="age"), "no column 'age'"),
        (lambda t: t.assign(sector="mine"), "'sector' has levels that the fit never saw: 'mine'"),
        (lambda t: t.assign(age="old"), "'age' was numeric"),
    ],
)
def test_new_data_that_does_not_fit_is_named(fit, survey, change, message):
    with pytest.raises(cs.CflstatError, match=message):
        fit.predict(change(survey))


def test_the_profile_is_the_weighted_means(fit, survey):
    table = survey.assign(office=survey["sector"] == "office").groupby(fit.labels)
    for ours, theirs in [("y", "y"), ("age", "age"), ("sector=office", "office")]:
        means = [np.average(rows[theirs], weights=rows["w"]) for _, rows in table]
        np.testing.assert_allclose(fit.profile()[ours], means)
    assert fit.profile()["y"].is_monotonic_increasing
    assert fit.profile()["n"].tolist() == table.size().tolist()


def test_the_agreement_rate_is_that_of_the_rules_as_printed(nsw):
    fit = cs.cfl("re78 ~ age + educ + re75", nsw, k=3)
    said = pd.Series(0, nsw.index)
    for rule in fit.rules().tidy().itertuples():
        said[nsw.eval(rule.rule.replace(" = ", " == "))] = rule.macrostate
    assert (said > 0).all()
    assert fit.rules().agreement == pytest.approx(np.mean(said == fit.labels))
    assert len(fit.rules(depth=1).tidy()) <= 2


def test_the_summary_is_complete_and_repeatable(nsw):
    fit = cs.cfl("I(re78 - re75) ~ age + educ + re75", nsw, treatment="treat")
    text = str(fit)
    for part in [
        "445 of 445 used",
        "overlap-weighted",
        "Macrostates in words",
        "control mean",
        "Null:",
    ]:
        assert part in text
    for table in (fit.rules().tidy(), fit.profile()):
        table.iloc[:, 2] = 0
    assert (
        str(fit)
        == text
        == str(cs.cfl("I(re78 - re75) ~ age + educ + re75", nsw, treatment="treat"))
    )


def test_questions_about_a_treatment_need_one(fit):
    with pytest.raises(cs.CflstatError, match="no treatment"):
        fit.effects()


def test_heldout_labels_exist_without_a_treatment(fit):
    assert fit.heldout_labels.isna().sum() == 150
    assert (fit.heldout_labels == fit.labels).mean() > 0.8


def test_stability_tells_real_macrostates_from_noise(fit, survey):
    real = fit.stability(2)
    noise = cs.cfl("w ~ age + größe + sector", survey, k=4).stability(2)
    assert real.tidy()[["rows", "seed"]].min(axis=None) > 0.9
    assert noise.agreement["rows"] < 0.6


def test_switching_the_treatment_moves_only_those_whom_it_affects(trial):
    data = trial.assign(y=trial["y"] - 0.5 * trial["x0"])
    table = cs.cfl("y ~ d + x1 + x2", data, k=2).switch_table("d")
    expected = [[(data["tau"] == 0).sum(), (data["tau"] > 0).sum()], [0, 0]]
    np.testing.assert_allclose(table, expected, atol=60)
    fit = cs.cfl("y ~ x1 + x2", data, treatment="d", k=2)
    np.testing.assert_allclose(fit.switch_table(), expected, atol=60)


def test_a_progress_bar_shows_on_request(small, capsys):
    cs.cfl("y ~ x0", small, progress=False)
    assert capsys.readouterr().err == ""
    cs.cfl("y ~ x0", small, progress=True)
    assert "learning macrostates" in capsys.readouterr().err


def test_importing_loads_nothing_heavy():
    code = "import sys, cflstat; print({'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_one_covariate_one_macrostate_and_one_new_row(small):
    fit = cs.cfl("y ~ x0", small, treatment="d", k=1)
    assert fit.predict(small[:1]).to_list() == [1]
    assert fit.effects().conf_low < small["tau"].mean() < fit.effects().conf_high


def test_the_reference_names_every_public_function():
    text = (Path(__file__).parents[2] / "docs" / "reference.md").read_text()
    names = {name for owner in (cs, cs.graphs, cs.Fit, cs.Match) for name in dir(owner)}
    unlisted = {name for name in names if name[0] != "_" and name not in text}
    assert unlisted <= {
        "CflstatWarning",
        "Fit",
        "Match",
        "matched_sample",
        "page",
        "record",
        "source",
        "whole_record",
        "check_data",
        "matched_columns",
        "chart",
        "sheets",
        "tables",
    }
