"""Causal macrostates, outcome macrostates, and the test within macrostates."""

import re

import numpy as np
import pandas as pd
from common import arguments, header, percent, repeat, row
from sklearn.metrics import adjusted_rand_score
from worlds import quadrants, table

import cflstat as cs

MARGIN = 0.15


def images(rows, rng):
    """A hidden cause draws vertical bars and raises the outcome; horizontal bars cause it."""
    pixels = rng.random((rows, 10, 10)) < 0.03
    hidden, horizontal = rng.random((2, rows)) < 0.5
    pixels[horizontal, rng.integers(10, size=horizontal.sum()), :] = True
    pixels[hidden, :, rng.integers(10, size=hidden.sum())] = True
    data = table(pixels.reshape(rows, 100).astype(float))
    return data.assign(y=outcome(horizontal, hidden, rng)), horizontal, hidden


def outcome(horizontal, hidden, rng):
    return (rng.random(len(hidden)) < 0.1 + 0.55 * horizontal + 0.25 * hidden).astype(int)


def causal(seed):
    rng = np.random.default_rng([seed, 4])
    data, horizontal, hidden = images(10_000, rng)
    fit = cs.cfl("y ~ .", data, seed=seed, progress=False)
    plan = fit.plan_experiment(MARGIN)
    imposed = np.repeat(plan.rows, plan.profiles["assign"])
    trial = data.iloc[imposed].assign(
        y=outcome(horizontal[imposed], rng.random(len(imposed)) < 0.5, rng)
    )
    merged = fit.causal_macrostates(trial, MARGIN)
    return {
        "observational ARI": adjusted_rand_score(2 * horizontal + hidden, fit.labels),
        "experimental rows": plan.total,
        "share merged into the right two": adjusted_rand_score(horizontal, merged.labels) > 0.9,
    }


def wide_outcome(rows, rng):
    """Three causes shift the probabilities of three patterns in fifty columns."""
    x = rng.normal(size=(rows, 6))
    cause = np.digitize(x[:, 0], [-0.4, 0.4])
    kind = np.where(rng.random(rows) < 0.7, cause, rng.integers(3, size=rows))
    y = 0.8 * rng.normal(size=(3, 50))[kind] + rng.normal(size=(rows, 50))
    formula = f"cbind({', '.join(f'y{at}' for at in range(50))}) ~ ."
    return formula, table(x).join(pd.DataFrame(y).add_prefix("y")), cause, kind


def outcomes(seed):
    formula, data, cause, kind = wide_outcome(10_000, np.random.default_rng([seed, 5]))
    fit = cs.cfl(formula, data, seed=seed, progress=False)
    partition = fit.outcome_macrostates()
    return {
        "cause ARI": adjusted_rand_score(cause, fit.labels),
        "outcome ARI": adjusted_rand_score(kind, partition.labels),
        "share with k right": partition.k == 3,
    }


def coverage(seed):
    """Discrete causes and outcomes, so that the table's truth does not depend on the fit."""
    rng = np.random.default_rng([seed, 6])
    x = rng.integers(4, size=(800, 2))
    y = 2 * (rng.random(800) < np.where(x[:, 0] > 1, 0.8, 0.25)) + rng.integers(2, size=800)
    partition = cs.cfl("y ~ .", table(x).assign(y=y), k=2, seed=seed).outcome_macrostates(2)
    truth = np.array([0.75, 0.25, 0.2, 0.8])
    return {
        "share covered": ((partition.conf_low <= truth) & (truth <= partition.conf_high)).mean()
    }


def within(rows, k, slope):
    def run(seed):
        x, y, truth = quadrants(rows, np.random.default_rng([seed, 7]))
        fit = cs.cfl("y ~ .", x.assign(y=y + slope * x["x2"]), k=k, seed=seed, progress=False)
        learned, known = fit.within_test(), fit.within_test(truth)
        return {
            "share rejected, learned": learned.p_value < 0.05,
            "share rejected, true": known.p_value < 0.05,
        }

    return run


def described(measure, mean):
    return f"{measure} {percent(mean)}%" if "share" in measure else f"{measure} {mean:.4g}"


# Each study, with the share of --runs that it gets.
CASES = {
    "confounded images": (causal, 1),
    "50-column outcome": (outcomes, 0.1),
    "intervals of the outcome table": (coverage, 1),
    "within test, null, 2,000 rows": (within(2_000, 4, 0), 1),
    "within test, null, 10,000 rows": (within(10_000, 4, 0), 0.3),
    "within test, a slope of 0.4 remains, 10,000 rows": (within(10_000, 4, 0.4), 0.1),
    "within test, k=3 of 4, 10,000 rows": (within(10_000, 3, 0), 0.1),
}

if __name__ == "__main__":
    options = arguments(__doc__, runs=100)
    header("Study", "Runs", "Means")
    for name, (run, share) in CASES.items():
        if re.search(options.only, name):
            runs = repeat(run, options.seeds[: max(int(share * options.runs), 2)]).astype(float)
            means = (described(measure, mean) for measure, mean in runs.mean().items())
            row(name, len(runs), "; ".join(means))
