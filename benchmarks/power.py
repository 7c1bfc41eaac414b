"""How often real heterogeneity is found at the 5% level, beside grf's calibration test.

Effect sizes are set where grf finds about half. Both are told the true propensity.
"""

import re
from dataclasses import replace

import numpy as np
from common import arguments, header, percent, repeat, row
from grf import run_grf
from studies import FORMULA, Design, simulate

import cflstat as cs

CASES = {
    "step": Design(effect="step", size=0.5),
    "slope": Design(effect="slope", size=0.24),
    "corner": Design(effect="corner", size=0.62),
    "crossover": Design(effect="crossover", size=0.5),
    "spread": Design(effect="spread", size=0.6),
}


def table(design, seed):
    return simulate(design, np.random.default_rng([seed, 2])).data


def run(design, seed):
    data = table(design, seed)
    fit = cs.cfl(FORMULA, data, treatment="d", propensity="design", target="effect", k=1, seed=seed)
    on = "distribution" if design.effect == "spread" else "mean"
    return {"found": fit.heterogeneity(on).p_value < 0.05}


if __name__ == "__main__":
    options = arguments(__doc__, runs=150)
    header("Effect", "grf, 1,000 rows", "cflstat, 1,000 rows", "cflstat, 500 rows")
    for name, design in CASES.items():
        if re.search(options.only, name):
            theirs = run_grf((table(design, seed) for seed in options.seeds), 0.5)["p_value"]
            ours = (repeat(run, options.seeds, replace(design, rows=n)) for n in (1_000, 500))
            found = [(theirs.dropna() < 0.05).mean(), *(runs["found"].mean() for runs in ours)]
            row(f"{name} of {design.size}", *map(percent, found))
