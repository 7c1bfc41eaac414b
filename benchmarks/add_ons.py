"""What each optional part of the learner gains: paired runs on the same data, with and without it.

The cases on LaLonde's data and the newspaper trial need CFLSTAT_DATA to name their folder.
"""

import os
import re
from functools import partial
from pathlib import Path
from unittest.mock import patch

import causaldata
import numpy as np
import pandas as pd
from common import arguments, header, repeat, row
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics import adjusted_rand_score
from studies import CONFOUNDING
from worlds import bars, grainy_bars, random_world, table

import cflstat as cs
from cflstat._base.runtime import one_thread
from cflstat.data.column import Column
from cflstat.learn.features import Encoder
from cflstat.learn.nuisance import CrossFitter
from cflstat.learn.sparse.basis import build_basis

# For each part: a constant, and the value that switches the part off.
SWITCHES = {
    "linear term": ("cflstat.learn.conditional._LINEAR_WEIGHT", 0.0),
    "patterns": ("cflstat.learn.patterns._FEWEST_COLUMNS", np.inf),
    "sharpening": ("cflstat.learn.macrostates._SHARPENING_GAIN", np.inf),
    "curves": ("cflstat.learn.sparse.curves._LEAST_MEAN_SQUARE", np.inf),
}


def weak_world(rows, rng):
    """A random world in which only four rows in ten keep their outcome."""
    x, y, truth = random_world(rows, rng)
    return x, np.where(rng.random(rows) < 0.4, y, rng.permutation(y)), truth


def image_world(rows, rng):
    """Noisy images. Whether each of two families of random shapes appears sets the outcome."""
    pixels, variants = rng.integers(8, 13) ** 2, rng.integers(3, 11)
    shapes = rng.random((2, variants, pixels)) < rng.uniform(0.06, 0.15)
    present = rng.random((2, rows)) < rng.uniform(0.35, 0.65, (2, 1))
    images = rng.uniform(0.1, 0.4) * rng.normal(size=(rows, pixels))
    for family, shown in zip(shapes, present, strict=True):
        images += shown[:, None] * family[rng.integers(variants, size=rows)]
    truth = 2 * present[0] + present[1]
    return table(images), 1 * (rng.random(rows) < np.linspace(0.1, 0.9, 4)[truth]), truth


def stroke_world(rows, rng):
    """As `image_world`, but each family is one random stroke, which may lie anywhere."""
    side = rng.integers(8, 13)
    images = rng.uniform(0.1, 0.3) * rng.normal(size=(rows, side, side))
    present = rng.random((2, rows)) < rng.uniform(0.35, 0.65, (2, 1))
    directions = rng.permutation([(0, 1), (1, 0), (1, 1), (1, -1)])[:2]
    for direction, shown in zip(directions, present, strict=True):
        start = rng.integers(side, size=(2, shown.sum()))
        for step in range(rng.integers(side // 2, side + 1)):
            images[shown, *(start + step * direction[:, None]) % side] += 1
    truth = 2 * present[0] + present[1]
    outcome = 1 * (rng.random(rows) < np.linspace(0.1, 0.9, 4)[truth])
    return table(images.reshape(rows, -1)), outcome, truth


def wide_world(rows, rng):
    """A random world beside 30 irrelevant covariates, in which there are patterns to be found."""
    x, y, truth = random_world(rows, rng)
    factors = rng.exponential(size=(rows, 5))
    irrelevant = np.repeat(factors, 6, axis=1) + rng.uniform(0.3, 0.8) * rng.normal(size=(rows, 30))
    return table(np.hstack([x, irrelevant])), y, truth


def confounded_world(rows, rng):
    """Covariates, propensity and untreated mean. The two share random curves and a product."""
    x = rng.normal(size=(rows, rng.integers(6, 13)))
    curves = (
        lambda v: np.sin(rng.uniform(1, 3) * v + rng.uniform(0, 6)),
        lambda v: np.tanh(rng.uniform(1, 3) * (v - rng.uniform(-1, 1))),
        lambda v: np.abs(v - rng.uniform(-1, 1)),
        lambda v: np.exp(rng.uniform(0.3, 0.6) * v),
        lambda v: v**2,
    )
    terms = np.array([*(curves[rng.integers(5)](v) for v in x.T[:4]), x[:, 0] * x[:, 4]])
    terms = (terms - terms.mean(axis=1, keepdims=True)) / terms.std(axis=1, keepdims=True)
    slopes = rng.uniform(0.5, 1.5, 5) * rng.choice([-1, 1], 5)
    log_odds = (slopes * rng.uniform(0.1, 0.5, 5)) @ terms
    return x, 0.03 + 0.94 * expit(log_odds), slopes @ terms


def smooth_world(rows, rng):
    """The fixed world in which `large_validity.py` finds the most false alarms."""
    x = rng.normal(size=(rows, 10))
    log_odds, mean = CONFOUNDING["smooth"](*x.T[:4])
    return x, expit(log_odds), mean


def real(name):
    """The outcome as the column y, and the covariates."""
    if name == "digits":
        x, y = load_digits(return_X_y=True)
        return table(x).assign(y=y.astype(str))
    if name == "breast cancer":
        x, y = load_breast_cancer(return_X_y=True)
        return table(x).assign(y=y)
    source, outcome, covariates = REAL[name]
    if source.endswith(".dta"):
        data = pd.read_stata(Path(os.environ["CFLSTAT_DATA"], source), convert_categoricals=False)
    else:
        data = getattr(causaldata, source).load_pandas().data
    data = data[covariates.split()].assign(y=data.eval(outcome))
    return data.dropna().astype(float).reset_index(drop=True)


REAL = {
    "NSW": ("nsw.dta", "re78 - re75", "treat age education"),
    "newspapers": ("newspapers.dta", "consindexgen", "Bfemale reportedage Bvoted2002 Bconsumer"),
    "NHEFS": ("nhefs_complete", "wt82_71", "qsmk sex race age school smokeintensity smokeyrs wt71"),
    "insurance": ("social_insure", "takeup_survey", "age agpop ricearea_2010 male literacy"),
    "college": ("close_college", "lwage", "educ exper black south married smsa nearc4"),
    "CPS": ("cps_mixtape", "re78", "marr age educ black hisp nodegree re74 re75"),
    "mortgages": ("mortgages", "home_ownership", "vet_wwko nonwhite qob_minus_kw"),
    "inspections": ("restaurant_inspections", "inspection_score", "Weekend Year NumberofLocations"),
}


def labels(data, k, seed):
    return cs.cfl("y ~ .", data, k=k, seed=seed, progress=False).labels


def recovery(world, rows, seed):
    x, y, truth = world(rows, np.random.default_rng([seed, 1]))
    learned = labels(x.assign(y=y), "auto", seed)
    return {
        "ARI with the truth": adjusted_rand_score(truth, learned),
        "share with k right": learned.nunique() == len(np.unique(truth)),
    }


def weak_recovery(rows, seed):
    x, y, truth = weak_world(rows, np.random.default_rng([seed, 1]))
    first, second = (labels(x.assign(y=y), truth.max() + 1, 2 * seed + at) for at in (0, 1))
    return {
        "ARI between seeds": adjusted_rand_score(first, second),
        "ARI with the truth": np.mean([adjusted_rand_score(truth, one) for one in (first, second)]),
    }


def agreement(name, seed):
    first, second = (labels(real(name), 3, 2 * seed + at) for at in (0, 1))
    return {"ARI between seeds": adjusted_rand_score(first, second)}


def information(name, k, seed):
    """The mean log-likelihood ratio, on a held-out third, of the outcome's class or quintile."""
    data = real(name)
    test = np.random.default_rng([seed, 2]).random(len(data)) < 1 / 3
    fit = cs.cfl("y ~ .", data[~test], k=k, seed=seed, progress=False)
    state, y = np.asarray(fit.predict(data), int) - 1, data["y"]
    if y.nunique() > 10:
        y = pd.qcut(y, 5, duplicates="drop")
    classes = pd.factorize(y)[0]
    counts = np.full((fit.k, classes.max() + 1), 0.5)
    np.add.at(counts, (state[~test], classes[~test]), 1)
    ratio = counts / counts.sum(axis=1, keepdims=True) / (counts.sum(axis=0) / counts.sum())
    return {"held-out nats a row": np.log(ratio[state[test], classes[test]]).mean()}


def cross_fit(x, arm, y, rng):
    """Out-of-fold means of y in each arm, and propensities."""
    columns = [Column(str(at), np.ascontiguousarray(v)) for at, v in enumerate(x.T)]
    fold, shares = rng.permutation(len(y)) % 5, np.tile(np.bincount(arm) / len(y), (len(y), 1))
    with one_thread():
        features = Encoder.fit(columns).transform(columns)
        fitter = CrossFitter(
            features, build_basis(features), arm, np.ones(len(y)), fold, rng, "cpu"
        )
        means, propensities = fitter.fit(y[None], shares, False).predict(features, fold, shares)
    return means[0], propensities


def adjustment(world, rows, seed):
    """The bias is the mean AIPW score's expectation given the covariates and the fitted models."""
    rng = np.random.default_rng([seed, 3])
    x, propensity, mean = world(rows, rng)
    arm = 1 * (rng.random(rows) < propensity)
    means, fitted = cross_fit(x, arm, mean + rng.normal(size=rows), rng)
    errors = mean[:, None] - means
    by_arm = ((np.column_stack([1 - propensity, propensity]) / fitted - 1) * errors).mean(axis=0)
    return {
        "absolute bias x 1,000": 1_000 * abs(by_arm[1] - by_arm[0]),
        "outcome model's RMSE": np.sqrt(np.mean(errors[np.arange(rows), arm] ** 2)),
    }


def explained(name, seed):
    """The first covariate serves as the treatment."""
    data = real(name)
    data = data.sample(min(len(data), 30_000), random_state=seed)
    y, arm = data.pop("y").to_numpy(), data.pop(data.columns[0]).to_numpy(int)
    means = cross_fit(data.to_numpy(), arm, y, np.random.default_rng([seed, 4]))[0]
    return {"out-of-fold R², %": 100 * (1 - np.var(y - means[np.arange(len(y)), arm]) / y.var())}


# The part, the data, the measure, and the share of --runs that it takes.
CASES = [
    ("linear term", "weak random worlds, 700 rows", partial(weak_recovery, 700), 1),
    ("linear term", "random worlds, 2,000 rows", partial(recovery, random_world, 2_000), 1),
    *(
        ("linear term", name, partial(agreement, name), 0.3)
        for name in ("NSW", "newspapers", "NHEFS", "insurance")
    ),
    ("patterns", "random images, 5,000 rows", partial(recovery, image_world, 5_000), 1),
    ("patterns", "random images, 10,000 rows", partial(recovery, image_world, 10_000), 0.75),
    ("patterns", "random strokes, 5,000 rows", partial(recovery, stroke_world, 5_000), 1),
    ("patterns", "random strokes, 10,000 rows", partial(recovery, stroke_world, 10_000), 0.75),
    ("patterns", "bars, 10,000 rows", partial(recovery, bars, 10_000), 0.25),
    ("patterns", "grainy bars, 10,000 rows", partial(recovery, grainy_bars, 10_000), 0.25),
    ("patterns", "wide random worlds, 3,000 rows", partial(recovery, wide_world, 3_000), 0.5),
    ("patterns", "digits", partial(information, "digits", 10), 0.25),
    ("patterns", "breast cancer", partial(information, "breast cancer", 2), 0.4),
    ("sharpening", "random worlds, 2,000 rows", partial(recovery, random_world, 2_000), 1),
    ("sharpening", "random worlds, 10,000 rows", partial(recovery, random_world, 10_000), 0.6),
    *(("sharpening", name, partial(information, name, 4), 0.25) for name in ("college", "CPS")),
    ("sharpening", "digits", partial(information, "digits", 10), 0.25),
    (
        "curves",
        "confounded worlds, 20,000 rows",
        partial(adjustment, confounded_world, 20_000),
        0.5,
    ),
    (
        "curves",
        "confounded worlds, 100,000 rows",
        partial(adjustment, confounded_world, 100_000),
        0.5,
    ),
    ("curves", "smooth world, 100,000 rows", partial(adjustment, smooth_world, 100_000), 0.5),
    *(
        ("curves", name, partial(explained, name), 0.15)
        for name in ("CPS", "mortgages", "inspections")
    ),
]


def run(part, measure, seed):
    with patch(*SWITCHES[part]):
        without = measure(seed)
    return pd.concat({"with": pd.Series(measure(seed)), "without": pd.Series(without)})


if __name__ == "__main__":
    options = arguments(__doc__, runs=20, first_seed=700_000)
    header("Part", "Data", "Runs", "Measure", "With", "Without", "Difference (SE)")
    for part, name, measure, share in CASES:
        if name in ("NSW", "newspapers") and "CFLSTAT_DATA" not in os.environ:
            continue
        if re.search(options.only, f"{part}: {name}"):
            seeds = options.seeds[: max(round(share * options.runs), 2)]
            runs = repeat(run, seeds, part, measure).astype(float)
            for key, gaps in (runs["with"] - runs["without"]).items():
                means = (f"{runs[side, key].mean():.3f}" for side in ("with", "without"))
                row(part, name, len(seeds), key, *means, f"{gaps.mean():+.3f} ({gaps.sem():.3f})")
