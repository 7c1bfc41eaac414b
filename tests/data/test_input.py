"""Tables as users bring them, and the errors for those that cannot be used."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cflstat as cs

FORMULA = "y ~ x0 + x1"


def effects(data, formula=FORMULA, **options):
    fit = cs.cfl(formula, data, **{"treatment": "d", "propensity": "design", **options})
    return fit.effects().estimate


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_tables_give_the_pandas_result(small, convert):
    small["kind"] = np.where(small["x2"] > 1, None, np.where(small["x2"] > 0, "a", "b"))
    small["count"] = pd.array(np.where(small["x2"] < -1, None, small.index % 5), dtype="Int8")
    formula = "y ~ x1 + kind + count"
    np.testing.assert_array_equal(effects(convert(small), formula), effects(small, formula))


def test_text_factors_and_logicals_give_the_coded_result(small):
    small["old"] = (small["x2"] > 0).astype(int)
    coded = effects(small, "y ~ x1 + old")
    arm = pd.Categorical.from_codes(small["d"] + 1, ["unused", "waitlist", "course"])
    text = small.assign(d=arm, old=np.where(small["old"], "yes", "no"))
    np.testing.assert_array_equal(effects(text, "y ~ x1 + old"), coded)
    np.testing.assert_array_equal(
        effects(small.astype({"d": bool, "old": bool}), "y ~ x1 + old"), coded
    )


def test_the_control_arm_is_named_and_can_be_chosen(small):
    small["d"] = np.where(small["d"], "Active", "Control")
    fit = cs.cfl(FORMULA, small, treatment="d")
    flipped = cs.cfl(FORMULA, small, treatment="d", reference="Active")
    assert "Active against control arm Control" in str(fit)
    assert flipped.ate().estimate == pytest.approx(-fit.ate().estimate, abs=0.05)


def test_every_row_is_accounted_for_and_the_table_is_untouched(small):
    small.index = [f"r{at // 2}" for at in range(len(small))]
    small["w"], small["unused"] = 1.0, np.nan
    for row, name in enumerate(["y", "y", "d", "w", "x0"]):
        small[name] = small[name].mask(np.arange(len(small)) == row)
    small.iloc[5, small.columns.get_loc("w")] = 0
    before = small.copy(deep=True)
    fit = cs.cfl(FORMULA, small, treatment="d", weights="w")
    pd.testing.assert_frame_equal(small, before)
    assert fit.labels.index.equals(small.index)
    assert np.flatnonzero(fit.labels.isna()).tolist() == [0, 1, 2, 3, 5]
    text = " ".join(str(fit).split())
    assert "295 of 300 used; dropped: 2 without y, 1 without d, 1 without w, 1 with zero" in text
    assert "1 rows lack a covariate" in text


def test_later_changes_to_the_table_do_not_reach_the_fit(small):
    fit = cs.cfl(FORMULA, small, treatment="d")
    before = fit.effects(scale="ratio").estimate
    small.loc[:, "y"] = 0.0
    np.testing.assert_array_equal(fit.effects(scale="ratio").estimate, before)


def test_a_column_named_like_an_output_is_not_overwritten(small):
    profile = cs.cfl(
        "y ~ n + share", small.rename(columns={"x0": "n", "x1": "share"}), k=2
    ).profile()
    assert profile["n_"].sum() == 300
    assert profile["n"] @ profile["share_"] == pytest.approx(small["x0"].mean())


def test_a_level_in_one_arm_is_named(trial):
    data = trial.assign(site=np.where((trial["d"] == 1) & (trial.index < 200), "new", "old"))[:800]
    with pytest.warns(cs.CflstatWarning, match="'site' is 'new' lack an arm.*Merge"):
        fit = cs.cfl("y ~ x1 + site", data, treatment="d")
    assert np.isfinite(fit.ate("overlap").estimate)


def test_a_stratum_with_one_arm_is_dropped_and_reported(small):
    small["block"] = np.where(small.index < 40, small["d"] + 5, small.index % 3)
    fit = cs.cfl(FORMULA, small, treatment="d", strata="block", propensity="design")
    assert "40 in strata that lack an arm" in str(fit)


ROWS = np.arange(300)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            {"x0": np.where(ROWS == 7, np.inf, ROWS)},
            {},
            "'x0' is infinite in 1 rows .the first is row 7",
        ),
        ({"y": 3.0}, {}, "outcome 'y' is constant"),
        ({"y": np.nan}, {}, "No row is left.*300 without y"),
        ({"x0": 1, "x1": np.nan}, {}, "No covariate varies"),
        ({"x0": [f"p{at}" for at in ROWS]}, {}, "'x0' has 300 levels.*looks like an id"),
        (
            {"x0": [".", *map(str, ROWS[1:] % 40)]},
            {},
            "'x0' holds numbers stored as text, such as '.'",
        ),
        ({"x0": ["Yes", "yes ", "no"] * 100}, {}, "'x0' has levels that differ only in case"),
        ({"x0": [[1]] * 300}, {}, "'x0' holds lists"),
        ({"y": np.where(ROWS < 15, ROWS, np.nan)}, {}, "15 rows are too few"),
        ({"x0": ROWS % 2, "x1": 0}, {"k": 3}, "k=3 is too many.*only 2"),
        ({}, {"k": 2.5}, "k must be a whole number"),
        ({}, {"k": 10**6}, "k must be a whole number from 1 to 50"),
        ({}, {"seed": -1}, "seed must be"),
        ({}, {"binning": "widht"}, "Did you mean 'width'"),
        ({}, {"bins": [3, 1]}, "increasing edges"),
        ({}, {"bins": [100, 200]}, "falls in one bin"),
        ({}, {"learner": "forest"}, "not a scikit-learn estimator"),
        ({}, {"device": "abacus"}, "device='abacus' is not available"),
        ({}, {"target": "effect"}, "needs a treatment"),
        ({}, {"propensity": "design"}, "describes a treatment"),
        ({}, {"weights": ROWS}, "takes the name of a column"),
        ({"w": ROWS - 2}, {"weights": "w"}, "'w' are negative in 2 rows"),
        ({"c": 1}, {"cluster": "c"}, "one cluster of 'c'"),
        ({"c": ROWS % 5}, {"cluster": "c", "treatment": "d"}, "5 clusters are too few"),
        ({"d": 1}, {"treatment": "d"}, "'d' has one arm"),
        ({"d": ROWS < 4}, {"treatment": "d"}, "Arm 'True' of 'd' has 4 rows"),
        ({}, {"treatment": "x2"}, "'x2' takes 300 values"),
        ({}, {"treatment": "x0"}, "'x0' is also a covariate"),
        ({}, {"treatment": "d", "reference": 2}, "not an arm"),
        ({}, {"treatment": "d", "k": "auto"}, "fixed beforehand"),
        ({}, {"treatment": "d", "partitioner": "dbscan"}, "fixed beforehand"),
        ({}, {"treatment": "d", "propensity": "desing"}, "not 'estimate', 'design' or a column"),
        ({"p": ROWS / 300}, {"treatment": "d", "propensity": "p"}, "'p' is not strictly between"),
        ({"x0": lambda t: 3 * t["d"]}, {"treatment": "d"}, "'x0' reveals 'd'"),
        ({"d": lambda t: t["x0"] > 0}, {"treatment": "d"}, "'x0' reveals 'd'"),
        ({"x0": lambda t: t["x0"].mask(t["d"] == 0)}, {"treatment": "d"}, "'x0' reveals 'd'"),
        ({"d": lambda t: t["x0"] + t["x1"] > 0}, {"treatment": "d"}, "almost no overlap"),
        ({"z": 1}, {"treatment": "d", "instrument": "z"}, "instrument 'z' has one arm"),
        (
            {"d": ROWS // 10 % 2, "u": ROWS // 10},
            {"treatment": "d", "absorb": "u"},
            "does not vary within",
        ),
    ],
)
def test_bad_input_names_the_cause(small, change, options, message):
    with pytest.raises(cs.CflstatError, match=message):
        cs.cfl(FORMULA, small.assign(**change), **options)


def test_only_tables_are_data(small):
    with pytest.raises(cs.CflstatError, match="pandas, polars or Arrow"):
        cs.cfl(FORMULA, small.to_numpy())
    with pytest.raises(cs.CflstatError, match="Several columns are named 'x0'"):
        cs.cfl(FORMULA, small.rename(columns={"x2": "x0"}))
