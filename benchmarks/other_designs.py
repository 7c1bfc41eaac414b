"""False alarms and coverage without random assignment, at a nominal 5% and 95%.

Each run draws its size, share treated, effect and target at random. Half have a constant effect.
"""

import re
from dataclasses import replace

import numpy as np
from common import arguments, covered, header, percent, rejects, repeat, row
from studies import FORMULA, Design, simulate

import cflstat as cs

CASES = {
    "smooth confounding": Design(confounding="smooth"),
    "stepped confounding": Design(confounding="steps"),
    "oblique confounding": Design(confounding="waves"),
    "instrument": Design(instrument=True),
    "unit and time effects": Design(periods=4),
}


def run(design, seed):
    rng = np.random.default_rng([seed, 3])
    effect = rng.choice(["constant", "constant", "step", "slope"])
    rows, treated = 4 * rng.integers(200, 600), rng.uniform(0.3, 0.6)
    study = simulate(replace(design, rows=rows, treated=treated, effect=effect, size=0.5), rng)
    target = rng.choice(["outcome", "effect"])
    fit = cs.cfl(FORMULA, study.data, target=target, seed=seed, progress=False, **study.options)
    truth, table = study.effects[:, 0] @ fit.membership.to_numpy(), fit.effects().tidy()
    found = {
        "macrostates": covered(table, truth).mean(),
        "overall": covered(fit.ate().tidy(), table["share"] @ truth).mean(),
    }
    if effect == "constant":
        found |= {"any": rejects(fit.heterogeneity()), "between": rejects(fit.interaction_test())}
    return found


if __name__ == "__main__":
    options, columns = (
        arguments(__doc__, runs=400, first_seed=300_000),
        ["any", "between", "macrostates", "overall"],
    )
    header("Study", *columns)
    for name, design in CASES.items():
        if re.search(options.only, name):
            row(name, *map(percent, repeat(run, options.seeds, design).mean()[columns]))
