"""Coverage of the remaining intervals, at a nominal 95%, where their truth is known."""

import re

import numpy as np
from common import arguments, header, percent, repeat, row
from studies import FORMULA, Design, simulate
from validity import covered, rejects

import cflstat as cs

KNOWN = {"propensity": "design"}
CASES = {
    "smooth confounding": Design(confounding="smooth"),
    "randomised, 30 clusters, weights": Design(clusters=30, weighted=True, options=KNOWN),
}
EFFECT, SHIFT = 0.3, 4


def run(design, seed):
    study = simulate(design, np.random.default_rng([seed, 4]))
    data = study.data.assign(y=study.data["y"] + SHIFT)
    fit = cs.cfl(FORMULA, data, target="effect", seed=seed, progress=False, **study.options)
    weights = data["w"] if design.weighted else np.ones(len(data))
    control = (study.baseline + SHIFT) @ fit.membership
    resampled = fit.bootstrap(499, method="clusters" if design.clusters else "rows").tidy()
    fixed = {name: value for name, value in study.options.items() if name != "propensity"}
    top = fit._trial.shares() @ [0, 0, 1]
    share = np.average(top, weights=weights) / np.average(
        fit._trial.shares().sum(1), weights=weights
    )
    found = {
        "contrasts, Holm": covered(fit.contrasts().tidy(), 0).all(),
        "contrasts, max-t": covered(fit.contrasts(adjust="max-t").tidy(), 0).all(),
        "resampled, pointwise": covered(resampled, EFFECT).mean(),
        "resampled, simultaneous": covered(
            resampled, EFFECT, "simultaneous_low", "simultaneous_high"
        ).all(),
        "quantile effects": covered(fit.quantile_effects().tidy(), EFFECT).mean(),
        "ratios": covered(
            fit.effects(scale="ratio").tidy(), 1 + EFFECT / control.to_numpy()
        ).mean(),
        "projection": covered(fit.projection(["x0", "x8"]).tidy(), np.array([EFFECT, 0, 0])).mean(),
        "policy value": covered(
            fit.policy_value(3).tidy(), EFFECT * (share - np.array([0, 1]))
        ).mean(),
        "ATT": covered(fit.ate("ATT").tidy(), EFFECT).mean(),
    }
    if not design.confounding:  # these two are regressions, which assume a right model
        found["macrostate adjustment"] = covered(
            fit.ate(method="macrostates").tidy(), EFFECT
        ).mean()
        for name, groups in (("fixed groups", "x8"), ("held-out labels", fit.heldout_labels)):
            found[f"test on {name}"] = 1 - rejects(
                cs.interaction_test(FORMULA, data, groups=groups, **fixed)
            )
    return found


if __name__ == "__main__":
    options = arguments(__doc__, runs=200)
    cases = {name: design for name, design in CASES.items() if re.search(options.only, name)}
    results = [repeat(run, options.seeds, design).astype(float).mean() for design in cases.values()]
    header("Interval", *cases)
    for name in results[-1].index:
        row(name, *(percent(result.get(name)) for result in results))
