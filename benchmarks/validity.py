"""False alarms and coverage, at a nominal 5% and 95%, across study designs.

Unless the case fixes it, four runs in five use target="effect", whose groups chase noise hardest.
"""

import re

import numpy as np
from common import arguments, header, percent, repeat, row
from studies import FORMULA, Design, simulate

import cflstat as cs

KNOWN = {"propensity": "design"}
CASES = {
    'normal, target="outcome"': Design(options={"target": "outcome"}),
    'normal, target="effect"': Design(options={"target": "effect"}),
    "normal, 400 rows": Design(400, options=KNOWN),
    "normal, 10,000 rows": Design(10_000, options=KNOWN),
    "heavy tails (t, 3 df)": Design(outcome="heavy", options=KNOWN),
    "zero-inflated, 25% treated": Design(outcome="zeros", treated=0.25, options=KNOWN),
    "binary": Design(outcome="binary"),
    "2% events, 15% treated, 6,000 rows": Design(6_000, "rare", treated=0.15, options=KNOWN),
    "smooth confounding": Design(confounding="smooth"),
    "stepped confounding": Design(confounding="steps"),
    "oblique confounding, 2,000 rows": Design(2_000, confounding="waves"),
    "30 clusters, assigned whole": Design(clusters=30, assigned_by_cluster=True, options=KNOWN),
    "80 clusters, assigned within": Design(clusters=80),
    "three arms": Design(arms=3, treated=2 / 3),
    "sampling weights": Design(weighted=True),
    "instrument": Design(1_500, instrument=True),
    "three arms, strata, weights, 80 clusters": Design(
        1_500, arms=3, treated=0.6, strata=True, weighted=True, clusters=80, options=KNOWN
    ),
    "unit and time effects": Design(periods=4),
    "varying effect, confounded": Design(effect="slope", size=0.5, confounding="smooth"),
    "varying effect, unit and time effects": Design(effect="step", size=1, periods=4),
}
# The test on the distribution fits a model of its own, so it is run where it is most at risk.
SHIFT_CASES = [CASES[name] for name in CASES if re.match("heavy|smooth|30 clusters|sampling", name)]


def covered(table, truth, low="conf_low", high="conf_high"):
    """For each interval that is not withheld, whether it holds the truth."""
    return ((table[low] <= truth) & (truth <= table[high]))[table["withheld"] == ""]


def rejects(test):
    return np.nan if test.withheld else float(test.p_value < 0.05)


def run(design, seed):
    study = simulate(design, np.random.default_rng([seed, design.rows]))
    options = {"target": "effect" if seed % 5 else "outcome", **study.options}
    fit = cs.cfl(FORMULA, study.data, seed=seed, progress=False, **options)
    arms = range(1, design.arms)
    truth = np.concatenate(
        [study.effects[:, arm - 1] @ fit.membership_for(arm).fillna(0) for arm in arms]
    )
    each = covered(fit.effects().tidy(), truth)
    together = covered(fit.bootstrap().tidy(), truth, "simultaneous_low", "simultaneous_high")
    overall = np.average(study.effects, axis=0, weights=study.data.get("w"))
    result = {
        "intervals": len(each),
        "covering": each.sum(),
        "withheld": 1 - len(each) / len(truth),
        "simultaneous": float(together.all()) if len(together) else np.nan,
        "overall": covered(fit.ate().tidy(), overall).mean(),
    }
    if design.effect == "constant":
        result |= {"any": rejects(fit.heterogeneity()), "between": rejects(fit.interaction_test())}
        if design in SHIFT_CASES:
            result["shift"] = rejects(fit.heterogeneity(on="distribution"))
    return result


if __name__ == "__main__":
    options = arguments(__doc__, runs=500)
    tests, shares = ["any", "between", "shift"], ["simultaneous", "overall", "withheld"]
    header("Study", "Runs", *tests, "pointwise", *shares)
    for name, design in CASES.items():
        if re.search(options.only, name):
            first, count = options.first_seed, options.runs * (1 + ("target" in design.options))
            runs = repeat(run, range(first, first + count), design)
            means = runs.mean().reindex([*tests, *shares])
            pointwise = (
                runs["covering"].sum() / runs["intervals"].sum()
                if runs["intervals"].any()
                else np.nan
            )
            row(name, count, *map(percent, [*means[tests], pointwise, *means[shares]]))
