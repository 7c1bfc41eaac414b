"""The ATT's error under nonlinear confounding, in outcome SDs, beside grf.

Set ACIC to a folder with x.csv and zymu_1.csv to zymu_10.csv from the 2016 Atlantic Causal
Inference Conference challenge (the causallib package ships them) to add those data.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, header, repeat, row
from grf import run_grf
from scipy import special
from worlds import table

import cflstat as cs

SHAPES = [
    lambda a, b: np.sin(1.5 * a),
    lambda a, b: np.abs(a),
    lambda a, b: (a > 0.4) * 1.0,
    lambda a, b: np.tanh(a) * np.tanh(b),
    lambda a, b: np.maximum(a, b),
    lambda a, b: (a > 0) * np.clip(b, -2, 2),
]


def simulated(seed, rows=5_000):
    """60 mixed covariates; eight random shapes drive both treatment and outcome."""
    rng = np.random.default_rng([seed, 3])
    x = rng.normal(size=(rows, 57)) + 0.5 * rng.normal(size=(rows, 1))
    x[:, 1::4], x[:, 2::4] = np.round(x[:, 1::4]), x[:, 2::4] > 0.5
    shapes = np.array([SHAPES[at](*x.T[rng.choice(57, 2)]) for at in rng.integers(6, size=8)])
    shapes = (shapes - shapes.mean(axis=1, keepdims=True)) / (shapes.std(axis=1)[:, None] + 0.2)
    x[:, 3::8] = np.exp(x[:, 3::8])
    codes = rng.integers(6, size=(3, rows))
    by_level = rng.normal(0, 0.5, 6)[codes[0]]
    d = rng.random(rows) < special.expit(rng.uniform(0.2, 0.6, 8) @ shapes + by_level - 1)
    effect = 1 + 0.5 * shapes[0] - 0.3 * shapes[1]
    y = rng.uniform(0.3, 1, 8) @ shapes + by_level + d * effect + rng.normal(size=rows)
    factors = {f"f{at}": np.array(list("ABCDEF"))[own] for at, own in enumerate(codes)}
    return table(x).assign(**factors, y=y, d=d.astype(int)), effect[d].mean()


def acic(seed):
    folder = Path(os.environ["ACIC"])
    truth = pd.read_csv(folder / f"zymu_{seed + 1}.csv")
    y, treated = np.where(truth["z"], truth["y1"], truth["y0"]), truth[truth["z"] == 1]
    data = pd.read_csv(folder / "x.csv").assign(y=y, d=truth["z"])
    return data, (treated["mu1"] - treated["mu0"]).mean()


def run(source, seed):
    data, truth = source(seed)
    att = cs.cfl("y ~ .", data, treatment="d", progress=False).ate("ATT")
    covered = att.conf_low <= truth <= att.conf_high
    return {"att": att.estimate, "truth": truth, "sd": data["y"].std(), "covered": covered}


if __name__ == "__main__":
    cases = [("simulated, 5,000 x 60", simulated, arguments(__doc__, runs=5).seeds)]
    cases += [("ACIC 2016, 4,802 x 58", acic, range(10))] * ("ACIC" in os.environ)
    header("Data", "Runs", "cflstat", "grf", "cflstat intervals that cover")
    for name, source, seeds in cases:
        ours, theirs = repeat(run, seeds, source), run_grf(source(seed)[0] for seed in seeds)
        errors = [
            ((one["att"] - ours["truth"]).abs() / ours["sd"]).mean(skipna=False)
            for one in (ours, theirs)
        ]
        row(name, len(seeds), *(f"{error:.3f}" for error in errors), ours["covered"].sum())
