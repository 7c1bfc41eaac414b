"""How well default settings recover known macrostates, their number, and themselves.

The last table needs CFLSTAT_DATA to name a folder that holds LaLonde's nsw.dta.
"""

import itertools
import os
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, header, percent, repeat, row
from sklearn.metrics import adjusted_rand_score
from worlds import WORLDS, noise, random_world

import cflstat as cs


def run(world, rows, seed):
    x, y, truth = world(rows, np.random.default_rng([seed, 1]))
    outcomes = pd.DataFrame(y).add_prefix("y")
    fit = cs.cfl(f"cbind({', '.join(outcomes)}) ~ .", x.join(outcomes), seed=seed, progress=False)
    return {"ari": adjusted_rand_score(truth, fit.labels), "right": fit.k == len(np.unique(truth))}


def seed_agreement(seeds):
    data = pd.read_stata(Path(os.environ["CFLSTAT_DATA"]) / "nsw.dta")
    formula = "I(re78 - re75) ~ treat + age + education"
    labels = [cs.cfl(formula, data, k=3, seed=seed).labels for seed in seeds]
    return pd.Series([adjusted_rand_score(*pair) for pair in itertools.combinations(labels, 2)])


if __name__ == "__main__":
    options = arguments(__doc__, runs=10)
    many = range(options.first_seed, options.first_seed + 10 * options.runs)
    cases = [(name, world, 10_000, options.seeds) for name, world in WORLDS.items()]
    cases += [("random_world", random_world, rows, many[::2]) for rows in (10_000, 2_000)]
    cases += [("noise", noise, rows, many) for rows in (10_000, 500)]
    header("World", "Rows", "Runs", "Mean ARI", "Lowest ARI", "k right, %")
    for name, world, rows, seeds in cases:
        runs = repeat(run, seeds, world, rows)
        scores = (f"{runs['ari'].mean():.2f}", f"{runs['ari'].min():.2f}")
        row(name, f"{rows:,}", len(seeds), *scores, percent(runs["right"].mean()))
    if "CFLSTAT_DATA" in os.environ:
        pairs = seed_agreement(options.seeds)
        print(f"\nNSW across seeds: mean ARI {pairs.mean():.2f}, lowest {pairs.min():.2f}")
