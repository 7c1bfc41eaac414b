"""The libraries' covariances against the influence functions', and designs that are hard to fit."""

import numpy as np
import pandas as pd
import pytest

import cflstat as cs
from cflstat.infer.regression import fit, libraries


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(1), 600
    data = pd.DataFrame(
        {
            "g": rng.choice(list("abc"), rows),
            "z": rng.integers(2, size=rows),
            "x": rng.normal(size=rows),
            "noise": rng.normal(size=rows),
            "w": rng.uniform(0.5, 3, rows),
            "site": rng.integers(20, size=rows),
            "wave": rng.integers(4, size=rows),
        }
    )
    data["d"] = np.where(rng.random(rows) < 0.8, data["z"], rng.integers(2, size=rows))
    return data.assign(y=data["x"] + data["d"] + data["wave"] + rng.normal(size=rows))


@pytest.fixture
def by_library(monkeypatch):
    """For each regression since the test began, whether a library fitted it."""
    record = []

    def recording(design, kind):
        estimates = libraries.library_fit(design, kind)
        record.append(estimates is not None)
        return estimates

    monkeypatch.setattr(fit, "library_fit", recording)
    return record


def run(data, vcov, formula="y ~ x", **options):
    if vcov in ("CR1", "CR2", "jackknife"):
        options["cluster"] = "site"
    return cs.interaction_test(formula, data, treatment="d", groups="g", vcov=vcov, **options)


@pytest.mark.parametrize("absorb", [None, "site", ["site", "wave"]])
@pytest.mark.parametrize(
    ("vcov", "instrument"),
    [
        *((kind, None) for kind in libraries.STATSMODELS_KINDS),
        *((kind, "z") for kind in libraries.LINEARMODELS_KINDS),
    ],
)
def test_a_design_too_large_for_the_libraries_gets_their_numbers(
    data, by_library, monkeypatch, vcov, instrument, absorb
):
    options = {"weights": "w", "instrument": instrument, "absorb": absorb}
    theirs = run(data, vcov, **options)
    assert set(by_library) == {True}
    by_library.clear()
    monkeypatch.setattr(libraries, "_MOST_CELLS", 0)
    ours = run(data, vcov, **options)
    assert set(by_library) == {False}
    pd.testing.assert_frame_equal(ours.tidy(), theirs.tidy(), rtol=1e-9)
    np.testing.assert_allclose(ours.coefficients.covariance, theirs.coefficients.covariance)


@pytest.mark.parametrize("instrument", [None, "z"])
def test_nearly_collinear_controls_cost_no_digits(data, by_library, instrument):
    close = run(data, "CR1", "y ~ x + I(x + noise / 1e6)", instrument=instrument)
    assert set(by_library) == {False}
    plain = run(data, "CR1", "y ~ x + noise", instrument=instrument)
    pd.testing.assert_frame_equal(close.effects.tidy(), plain.effects.tidy(), rtol=1e-7)


@pytest.mark.parametrize("vcov", ["HC1", "HC3", "CR1", "CR2", "jackknife"])
def test_a_control_that_the_effects_determine_has_no_coefficient(data, vcov):
    test = run(data, vcov, "y ~ x + I(wave^2)", absorb="wave")
    pd.testing.assert_frame_equal(test.tidy(), run(data, vcov, absorb="wave").tidy())
    assert "fixed effects determine 'I(wave^2)'" in " ".join(test.notes)


@pytest.mark.parametrize("vcov", ["HC1", "HC3", "CR1", "CR2", "jackknife"])
def test_a_group_whose_outcome_is_constant_gets_no_interval(data, vcov):
    events = data.assign(y=1 * ((data["noise"] > 0) & (data["g"] != "b")))
    test = run(events, vcov, "y ~ 1")
    assert test.effects.tidy()["withheld"].to_list() == ["", "it does not vary in these rows", ""]
    assert test.p_value > 0


@pytest.mark.parametrize("vcov", ["classical", "HC3", "CR2"])
def test_an_exact_fit_is_not_tested(data, vcov):
    test = run(data.assign(y=2 * data["x"] + data["d"]), vcov)
    np.testing.assert_allclose(test.effects.estimate, 1)
    assert test.withheld == "it does not vary in these rows"
    assert test.model.bse.isna().all()


@pytest.mark.parametrize("vcov", ["HC1", "HC3"])
def test_a_first_stage_of_exactly_zero_spoils_no_other_group(data, vcov):
    others = data[data["g"] != "c"]
    unmoved = data[:80].assign(g="c", z=[0, 0, 1, 1] * 20, d=[0, 1] * 40)
    test = run(pd.concat([others, unmoved]), vcov, "y ~ 1", instrument="z")
    expected = run(others, vcov, "y ~ 1", instrument="z").effects
    np.testing.assert_allclose(test.effects.estimate, [*expected.estimate, np.nan])
    np.testing.assert_allclose(test.effects.std_error[:2], expected.std_error, rtol=0.01)
    assert "instrument is weak" in test.withheld
