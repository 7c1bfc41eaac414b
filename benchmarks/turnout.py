"""Do the printed effects hold on other rows of a real experiment?

Each run fits to a random part of Gerber, Green and Larimer's turnout experiment (Control against
Neighbors). A gap is a printed effect less the difference in means among the other rows that
`predict` puts in that macrostate, over their joint standard error. Right intervals give gaps with
a root mean square of 1. It needs social.rda in the folder that CFLSTAT_DATA names.
"""

import os
from pathlib import Path

import numpy as np
from common import arguments, header, percent, repeat, row

import cflstat as cs

FORMULA = "primary2006 ~ sex + age + primary2004 + hhsize"


def experiment():
    data = cs.read(Path(os.environ["CFLSTAT_DATA"]) / "social.rda")
    data = data[data["messages"].isin(["Control", "Neighbors"])]
    data = data.assign(
        age=2006 - data["yearofbirth"], d=data["messages"].eq("Neighbors").astype(int)
    )
    return data.drop(columns="messages").astype({"sex": "category"})


def run(data, rows, target, seed):
    shuffled = data.sample(frac=1, random_state=seed)
    part, others = shuffled[:rows], shuffled[rows:]
    options = {"propensity": "design", "target": target, "seed": seed, "progress": False}
    fit = cs.cfl(FORMULA, part, treatment="d", **options)
    cells = others.groupby([fit.predict(others), "d"])["primary2006"]
    fresh = cells.mean().unstack().diff(axis=1)[1]
    variance = (cells.sem() ** 2).unstack().sum(axis=1) + fit.effects().std_error ** 2
    gaps = (fit.effects().estimate - fresh) / np.sqrt(variance)
    return {"square": (gaps**2).mean(), "beyond": (gaps.abs() > 1.96).mean()}


if __name__ == "__main__":
    options = arguments(__doc__, runs=40, first_seed=1_000)
    header("Rows fitted", "target", "Root mean square gap", "Beyond 1.96, %")
    for rows in (5_000, 20_000, 80_000) if "CFLSTAT_DATA" in os.environ else ():
        for target in ("outcome", "effect"):
            means = repeat(run, options.seeds, experiment(), rows, target).mean()
            row(f"{rows:,}", target, f"{np.sqrt(means['square']):.2f}", percent(means["beyond"]))
