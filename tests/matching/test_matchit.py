"""The same pairs, weights and balance as MatchIt, run live through rpy2."""

import numpy as np
import pandas as pd
import pytest

import cflstat as cs
from benchmarks.observational import FORMULA, observe

pytestmark = pytest.mark.filterwarnings("ignore::cflstat.CflstatWarning")

CASES = [
    ({}, ""),
    ({"estimand": "ATC"}, "estimand = 'ATC'"),
    ({"ratio": 3}, "ratio = 3"),
    ({"ratio": 8}, "ratio = 8"),
    ({"ratio": 2, "replace": True, "caliper": 0.02}, "ratio = 2, replace = TRUE, caliper = 0.02"),
    ({"caliper": 0.05, "scale": "logit"}, "caliper = 0.05, link = 'linear.logit'"),
    ({"exact": ["region", "I(x3 > 0)"], "ratio": 2}, "exact = ~ region + I(x3 > 0), ratio = 2"),
    ({"discard": "both", "caliper": 0.03}, "discard = 'both', caliper = 0.03"),
    ({"weights": "w", "caliper": 0.03}, "s.weights = ~ w, caliper = 0.03"),
    ({"distance": "mahalanobis"}, "distance = 'mahalanobis'"),
    ({"distance": "mahalanobis", "weights": "w"}, "distance = 'mahalanobis', s.weights = ~ w"),
    (
        {"distance": "mahalanobis", "replace": True, "ratio": 2, "exact": "region"},
        "distance = 'mahalanobis', replace = TRUE, ratio = 2, exact = ~ region",
    ),
    ({"mahvars": ["x0", "x3"], "caliper": 0.2}, "mahvars = ~ x0 + x3, caliper = 0.2"),
    (
        {"mahvars": ["x0", "x3"], "discard": "both", "ratio": 2},
        "mahvars = ~ x0 + x3, discard = 'both', ratio = 2",
    ),
    ({"caliper": {"x0": 0.1}}, "caliper = c(x0 = 0.1)"),
    (
        {"caliper": {"x0": 0.2, "": 0.1, "w": 1}, "ratio": 3},
        "caliper = c(x0 = 0.2, 0.1, w = 1), ratio = 3",
    ),
    (
        {
            "caliper": {"": 0.3, "x3": 0.05},
            "std_caliper": [True, False],
            "replace": True,
            "ratio": 2,
        },
        "caliper = c(0.3, x3 = 0.05), std.caliper = c(TRUE, FALSE), replace = TRUE, ratio = 2",
    ),
    (
        {
            "caliper": {"": 0.02, "x0": 0.3},
            "std_caliper": False,
            "estimand": "ATC",
            "exact": "region",
        },
        "caliper = c(0.02, x0 = 0.3), std.caliper = FALSE, estimand = 'ATC', exact = ~ region",
    ),
    ({"caliper": {"x0": 0.05}, "discard": "both"}, "caliper = c(x0 = 0.05), discard = 'both'"),
    (
        {"caliper": {"x0": 0.05}, "distance": "mahalanobis"},
        "caliper = c(x0 = 0.05), distance = 'mahalanobis'",
    ),
    (
        {"caliper": {"": 0.2, "x1": 0.2}, "mahvars": ["x0", "x3"]},
        "caliper = c(0.2, x1 = 0.2), mahvars = ~ x0 + x3",
    ),
    ({"method": "optimal"}, "method = 'optimal', tol = 1e-9"),
    (
        {"method": "optimal", "distance": "mahalanobis"},
        "method = 'optimal', distance = 'mahalanobis', tol = 1e-9",
    ),
    ({"method": "subclass"}, "method = 'subclass'"),
    ({"method": "subclass", "estimand": "ATE"}, "method = 'subclass', estimand = 'ATE'"),
    ({"method": "subclass", "weights": "w"}, "method = 'subclass', s.weights = ~ w"),
    (
        {"method": "subclass", "estimand": "ATC", "subclass": 4, "discard": "both"},
        "method = 'subclass', estimand = 'ATC', subclass = 4, discard = 'both'",
    ),
]


def read_back(r, expression, tmp_path):
    r(f"write.csv({expression}, '{tmp_path}/out.csv')")
    return pd.read_csv(tmp_path / "out.csv", index_col=0)


@pytest.mark.parametrize(("options", "in_r"), CASES, ids=[in_r for _, in_r in CASES])
def test_pairs_weights_and_balance(r, tmp_path, options, in_r):
    data = observe(500, np.random.default_rng(3))
    data.to_csv(tmp_path / "data.csv", index=False)
    r(f"data <- read.csv('{tmp_path}/data.csv')")
    arguments = f"data, {in_r}" if in_r else "data"
    r(f"m <- suppressWarnings(MatchIt::matchit({FORMULA}, {arguments}))")
    ours = cs.match(FORMULA, data, **options)
    np.testing.assert_allclose(ours.weights, r("m$weights"), rtol=1e-7)

    # On a line, many pairings of the same rows have the same total distance.
    if options.get("method") != "subclass" and options != {"method": "optimal"}:
        theirs = read_back(r, "m$match.matrix", tmp_path).stack().dropna()
        pairs = {(row - 1, int(partner) - 1) for (row, _), partner in theirs.items()}
        columns = (
            ["control", "treated"] if options.get("estimand") == "ATC" else ["treated", "control"]
        )
        assert set(ours.pairs[columns].itertuples(index=False, name=None)) == pairs

    balance = ours.balance().tidy()
    names = [
        "mean_treated",
        "mean_control",
        "std_difference",
        "variance_ratio",
        "ecdf_mean",
        "ecdf_max",
    ]
    after = "sum.across" if options.get("method") == "subclass" else "sum.matched"
    for stage, part in (("before", "sum.all"), ("after", after)):
        theirs = read_back(r, f"summary(m)${part}", tmp_path).iloc[: len(balance), :6]
        statistics = balance[[f"{name}_{stage}" for name in names]][: len(theirs)]
        np.testing.assert_allclose(statistics, theirs, rtol=1e-6, atol=1e-9)
    sizes = ours.account().tidy()[["effective_control", "effective_treated"]].iloc[1]
    np.testing.assert_allclose(sizes, r("summary(m)$nn['Matched (ESS)', ]"))


@pytest.mark.parametrize(
    ("options", "treated", "controls", "difference"),
    [
        ({}, 185, 185, 894.3674803),
        ({"caliper": 0.2}, 113, 113, 1571.744454),
        ({"caliper": 0.2, "scale": "logit"}, 117, 117, 1770.602906),
        ({"replace": True}, 185, 82, 1991.615274),
    ],
)
def test_ties_in_row_order_reproduce_the_lalonde_results(
    r, tmp_path, options, treated, controls, difference
):
    data = read_back(r, "MatchIt::lalonde", tmp_path)
    formula = "treat ~ age + educ + race + married + nodegree + re74 + re75"
    matched = cs.match(formula, data, ties="order", **options)
    assert matched.pairs.nunique().tolist() == [treated, controls]
    assert matched.effect("re78").estimate == pytest.approx(difference, rel=1e-9)
