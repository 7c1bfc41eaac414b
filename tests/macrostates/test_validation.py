"""Frozen macrostates on fresh rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cflstat as cs
from cflstat.data import repeats
from tests.conftest import make_trial


@pytest.fixture(scope="module")
def fresh():
    return make_trial(2_000, seed=5)


@pytest.fixture(scope="module")
def loaded(trial_fit, tmp_path_factory):
    trial_fit.save(path := tmp_path_factory.mktemp("fit") / "fit.cfl")
    return cs.load_fit(path)


def test_it_is_the_fresh_rows_own_analysis_by_the_frozen_groups(trial_fit, loaded, fresh):
    found = trial_fit.validate(fresh)
    anew = cs.cfl("y ~ x0 + x1 + x2", fresh, treatment="d", propensity="design", k=1)
    columns = ["estimate", "std_error", "n", "control_mean"]
    expected = anew.effects(by=trial_fit.predict(fresh)).tidy()[columns]
    pd.testing.assert_frame_equal(found.tidy()[columns], expected)
    assert (np.abs(found.estimate - [0, 2]) < 3.5 * found.std_error).all()
    assert found.overall.estimate == anew.ate().estimate
    assert found.interaction_test.p_value < 1e-10
    np.testing.assert_array_equal(found.tidy()["fitted_estimate"], trial_fit.effects().estimate)
    assert str(loaded.validate(fresh)) == str(found)


def test_arms_and_outcome_levels_keep_the_fits_meaning(trial, fresh):
    def coded(data, order):
        arms = pd.Categorical(data["d"].map({0: "old", 1: "new"}), order)
        return data.assign(d=arms, y=pd.Categorical(np.where(data["y"] > 6, *"ab"), list("ba")))

    fit = cs.cfl("y ~ x1", coded(trial, ["old", "new"]), treatment="d", k=2)
    other = coded(fresh, ["new", "old"]).astype({"y": str})
    assert fit.validate(other).overall.estimate == pytest.approx(fit.ate().estimate, abs=0.08)
    assert fit.ate().estimate > 0.2


def test_a_group_without_fresh_rows_is_withheld_alone(trial_fit, fresh):
    found = trial_fit.validate(fresh[fresh["x1"] > 0.3])
    assert found.tidy()["withheld"].tolist() == ["an arm has too few rows there (0)", ""]
    assert found.estimate[1] == pytest.approx(found.overall.estimate)


def test_a_fit_to_a_match_takes_a_match(trial, fresh):
    fit = cs.cfl("y ~ x0 + x1", cs.match("d ~ x0", trial, caliper=0.2), target="effect", k=2)
    found = fit.validate(cs.match("d ~ x0", fresh, caliper=0.2))
    assert (np.abs(found.estimate - [0, 2]) < 3.5 * found.std_error).all()
    with pytest.raises(cs.CflstatError, match="Match the new rows"):
        fit.validate(fresh)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda old, new: new[new["d"] == 1], "lack arm '0'"),
        (lambda old, new: new.assign(y=new["y"].mask(new["d"] == 1)), "lack arm '1'"),
        (lambda old, new: new.assign(d=new.index % 3), "have arm '2'"),
        (lambda old, new: new.drop(columns="d"), "no column 'd'"),
        (lambda old, new: new.assign(y=np.where(new["y"] > 5, *"ab")), "coded otherwise"),
        (lambda old, new: old, "repeats rows"),
        (lambda old, new: old.sample(1_000, random_state=0, ignore_index=True), "repeats rows"),
        (lambda old, new: pd.concat([new, old.round(6)], ignore_index=True), "repeats rows"),
    ],
)
def test_a_table_that_cannot_validate_is_refused(trial_fit, loaded, trial, fresh, table, message):
    for fit in (trial_fit, loaded):
        with pytest.raises(cs.CflstatError, match=message):
            fit.validate(table(trial, fresh))


def test_a_few_repeated_rows_are_found_while_the_fit_has_its_own(trial_fit, trial, fresh):
    with pytest.raises(cs.CflstatError, match="repeats rows"):
        trial_fit.validate(pd.concat([fresh, trial[:20]]))


@given(st.integers(0, 9_999), st.sampled_from([2, 5, 12]), st.sampled_from([200, 5_000]))
def test_rows_that_are_alike_by_chance_are_not_repeats(seed, values, rows):
    rng = np.random.default_rng(seed)
    first, second = (
        repeats.row_hashes(list(1.0 * rng.binomial(values, 0.3, (4, count))))
        for count in (1_000, rows)
    )
    tally = repeats.tally(first)
    assert not repeats.share_rows(first, second)
    assert not repeats.too_even(tally, repeats.tally(second, len(tally)))
    assert repeats.share_rows(first, rng.permutation(first))


def test_later_waves_of_the_same_people_are_not_fresh():
    def waves(people_seed, seed):
        people = make_trial(300, people_seed).reset_index(names="id").loc[np.repeat(range(300), 2)]
        return people.assign(y=np.random.default_rng(seed).normal(people["y"]))

    fit = cs.cfl("y ~ x0 + x1", waves(0, 0), treatment="d", propensity="design", cluster="id")
    with pytest.raises(cs.CflstatError, match="same clusters"):
        fit.validate(waves(0, 1))
    assert fit.validate(waves(1, 1)).tidy()["n"].sum() == 600  # other people, numbered alike
