"""How often real heterogeneity is found at the 5% level, beside grf's calibration test.

Effect sizes are set where grf finds about half. Both are told the true propensity. The gap is
between the last and the first of the three macrostates of target="effect".
"""

import re

import numpy as np
from common import arguments, header, percent, repeat, row
from grf import run_grf
from studies import FORMULA, Design, simulate

import cflstat as cs

CASES = {
    "step": Design(effect="step", size=0.5),
    "slope": Design(effect="slope", size=0.24),
    "corner": Design(effect="corner", size=0.62),
    "spread": Design(effect="spread", size=0.6),
}


def study(design, seed):
    return simulate(design, np.random.default_rng([seed, 2]))


def run(design, seed):
    drawn = study(design, seed)
    fit = cs.cfl(
        FORMULA, drawn.data, treatment="d", propensity="design", target="effect", seed=seed
    )
    on = "distribution" if design.effect == "spread" else "mean"
    printed, true = fit.effects().estimate, drawn.effects[:, 0] @ fit.membership.to_numpy()
    return {
        "any": fit.heterogeneity(on).p_value < 0.05,
        "between": fit.interaction_test().p_value < 0.05,
        "printed": printed[-1] - printed[0],
        "true": true[-1] - true[0],
    }


if __name__ == "__main__":
    options = arguments(__doc__, runs=200, first_seed=5_000)
    header("Effect", "grf", "heterogeneity()", "interaction_test()", "Printed gap", "True gap")
    for name, design in CASES.items():
        if re.search(options.only, name):
            theirs = run_grf((study(design, seed).data for seed in options.seeds), 0.5)["p_value"]
            ours = repeat(run, options.seeds, design).mean()
            found = [(theirs.dropna() < 0.05).mean(), ours["any"], ours["between"]]
            gaps = (f"{ours[gap]:.2f}" for gap in ("printed", "true"))
            row(f"{name} of {design.size}", *map(percent, found), *gaps)
