"""Fits and matches of every kind, which between them write every key of the format."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import cflstat as cs

PIXELS = [f"p{at}" for at in range(20)]


@pytest.fixture(scope="package")
def people():
    rng, rows = np.random.default_rng(0), 600
    data = pd.DataFrame({"x": rng.normal(size=rows), "v": rng.normal(size=rows)})
    data["income"] = rng.lognormal(0, 2, rows) * (rng.random(rows) > 0.3)
    data.loc[:20, "income"] = np.nan
    data["job"] = rng.choice(["clerk", "cook", "nurse", None], rows)
    data.loc[30, "job"] = "Astronaut"
    data["grade"] = pd.Categorical(rng.choice(["c", "b", "a"], rows), ["c", "b", "a"], True)
    # On either side of the most levels that get dummies.
    data["town"] = [f"t{at % 32}" for at in rng.permutation(rows)]
    data["firm"] = [f"f{at % 33}" for at in rng.permutation(rows)]
    data["school"] = [f"s{at % 34}" for at in rng.permutation(rows)]
    data.loc[40:45, "school"] = None
    bars = np.repeat(rng.random((rows, 5)) < 0.12, 4, axis=1)
    data[PIXELS] = 3 * bars + rng.normal(0, 0.3, bars.shape)
    data["unit"], data["time"] = np.divmod(np.arange(rows), 6)
    data["pair"], data["z"] = np.divmod(np.arange(rows), 2)
    data["arm"] = rng.choice(["control", "low", "high"], rows)
    data["d"] = (data["x"] / 2 + 2 * data["z"] + rng.normal(size=rows) > 1.2).astype(int)
    data["adopted"] = (data["time"] > 1 + data["unit"] % 5).astype(int)
    data["e"], data["w"] = 0.5, rng.uniform(0.5, 2, rows)
    data["y"] = data["x"] + data["z"] * (data["v"] > 0) + bars[:, 0] + rng.normal(size=rows)
    data.loc[50:53, "y"] = np.nan
    data["answer"] = np.where(data["y"] > 0, "yes", "no")
    return data


@pytest.fixture(scope="package")
def matches(people):
    formula = "d ~ x * job + scale(v)"
    options = {
        "pairs": {"caliper": {"": 0.5, "v": 1}, "exact": "grade", "cluster": "unit:time"},
        "subclasses": {"method": "subclass", "weights": "w"},
        "classifier": {"method": "overlap", "distance": LogisticRegression()},
        "mahalanobis": {"distance": "mahalanobis", "replace": True},
    }
    with warnings.catch_warnings(action="ignore", category=cs.CflstatWarning):
        return {name: cs.match(formula, people, **given) for name, given in options.items()}


@pytest.fixture(scope="package")
def fits(people, matches):
    plain = "y ~ x + v"
    wide = f"y ~ x * job + job:grade + income + town + firm + school + {' + '.join(PIXELS)}"
    # A smaller Dask table would be collected, and fitted in memory.
    large = dd.from_pandas(pd.concat([people[["y", "x", "v", "z", "e"]]] * 420), 2, sort=False)
    experiment = {"treatment": "z", "propensity": "e"}
    with warnings.catch_warnings(action="ignore", category=cs.CflstatWarning):
        return {
            "no treatment": cs.cfl(wide, people, k=3, bins=[-1, 0, 1]),
            "effect": cs.cfl(wide, people, **experiment, target="effect", k=2),
            "experiment": cs.cfl(
                "cbind(gain = y - x, answer) ~ poly(x, 2) + I(v - median(v)) + I(v > 0) - 1",
                people.set_axis([f"id{at}" for at in range(len(people))]),
                treatment="arm",
                reference="control",
                propensity="design",
                weights="w",
                cluster="unit:z",
                k=8,
            ),
            "instrument": cs.cfl(plain, people, treatment="d", instrument="z", strata="pair"),
            "panel": cs.cfl(plain, people, treatment="adopted", absorb=["unit", "time"], k=2),
            "learner": cs.cfl(plain, people, **experiment, learner=Ridge(), k=2),
            "dask": cs.cfl(plain, large, **experiment, target="effect", k=2, progress=False),
            "matched": cs.cfl(plain, matches["pairs"], k=2),
        }
