"""R's data and packages from Python."""

import numpy as np
import pandas as pd
import pytest

import cflstat as cs
from benchmarks.observational import FORMULA, observe
from cflstat.data.r.session import from_r

pytestmark = pytest.mark.filterwarnings("ignore::cflstat.CflstatWarning")

EVERY_TYPE = """data.frame(
    double = c(1.5, NA), integer = c(NA, 2L), logical = c(TRUE, NA), text = c("NA", NA),
    factor = factor(c("b", NA), c("unused", "b")), date = as.Date(c(NA, "1950-02-03")),
    time = as.POSIXct(c("2020-03-29 03:30:00", NA), "Europe/Paris"), `a b` = NA, check.names = FALSE
)"""


@pytest.fixture(scope="module")
def study():
    return observe(500, np.random.default_rng(0))


def test_missing_values_stay_missing_both_ways(r):
    frame = r(EVERY_TYPE)
    arrived = from_r(frame)
    assert arrived.isna().sum().tolist() == [1] * 7 + [2]
    assert (arrived["text"][0], arrived["date"][1]) == ("NA", pd.Timestamp("1950-02-03"))
    assert r["identical"](cs.to_r(arrived), frame)[0]


def test_r_data_frames_give_the_pandas_result(r, study):
    frame = r("function(x) { x$x0[1] <- NA; x$notes <- as.list(x$y); x }")(cs.to_r(study))
    twin = study.assign(x0=study["x0"].mask(study.index == 0))
    assert cs.match(FORMULA, frame).pairs.equals(cs.match(FORMULA, twin).pairs)
    assert str(cs.cfl("y ~ x0 + region", frame)) == str(cs.cfl("y ~ x0 + region", twin))


def test_results_become_s3_objects(r, trial_fit, study):
    fit = cs.to_r(trial_fit)
    assert list(fit.rclass) == ["cfl_fit", "cfl_result"]
    assert list(r("function(x) x$effects$table$std.error")(fit)) == list(
        trial_fit.effects().std_error
    )
    assert list(fit.rx2("labels")) == trial_fit.labels.to_list()
    found = cs.match(FORMULA, study)
    assert (
        from_r(cs.to_r(found).rx2("pairs")).to_numpy().tolist()
        == (found.pairs + 1).to_numpy().tolist()
    )


@pytest.mark.parametrize(
    ("options", "in_r"),
    [
        ({"method": "full"}, "'full'"),
        (
            {"method": "full", "estimand": "ATE", "exact": "region"},
            "'full', estimand = 'ATE', exact = ~ region",
        ),
        ({"method": "cem", "engine_options": {"cutpoints": 3}}, "'cem', cutpoints = 3"),
        ({"ratio": 2, "replace": True}, "'nearest', ratio = 2, replace = TRUE"),
    ],
)
def test_matchit_as_an_engine_gives_our_result_type(r, study, options, in_r):
    odd = study.rename(columns={"x1": "stop('run') + 1"})
    formula = FORMULA.replace("x1", "`stop('run') + 1`")
    found = cs.match(formula, odd, engine="MatchIt", ties="order", **options)
    theirs = r(f"function(data) MatchIt::matchit({FORMULA}, data, {in_r})$weights")(cs.to_r(study))
    np.testing.assert_allclose(found.weights, theirs)
    shuffled = cs.match(formula, odd, engine="MatchIt", **options).effect("y")
    assert abs(shuffled.estimate - 1) < 3 * shuffled.std_error < 1


def test_genetic_matching_is_repeatable(r, study):
    options = {
        "engine": "MatchIt",
        "method": "genetic",
        "engine_options": {"pop.size": 6, "max.generations": 2},
    }
    first, second = (cs.match("d ~ x0 + x1", study[:150], **options) for _ in range(2))
    assert first.pairs.equals(second.pairs)
    assert len(first.pairs) == study["d"][:150].sum()


def test_matchits_errors_arrive_as_ours(r, study):
    with pytest.raises(cs.CflstatError, match="MatchIt stopped.*estimand"):
        cs.match(FORMULA, study, engine="MatchIt", estimand="ATE")
