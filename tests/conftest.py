import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import cflstat as cs

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """Read one of the public data sets that may not be redistributed."""
    if "CFLSTAT_DATA" not in os.environ:
        pytest.skip("CFLSTAT_DATA does not name the folder of real data sets")
    return lambda name: cs.read(Path(os.environ["CFLSTAT_DATA"]) / name)


@pytest.fixture(scope="session")
def r():
    """R, through rpy2. CI must have it."""
    try:
        from rpy2 import robjects

        robjects.r('stopifnot(packageVersion("MatchIt") >= "4.7.2")')
    except Exception as error:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"R with MatchIt 4.7.2 is not available through rpy2: {error}")
    return robjects.r


@pytest.fixture(scope="session")
def nsw():
    return cs.datasets.load("nsw")


def make_trial(rows=3_000, seed=0):
    """An experiment whose effect is 0 below x1 = 0 and 2 above it."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x0", "x1", "x2"])
    data["d"] = rng.integers(2, size=rows)
    data["tau"] = 2.0 * (data["x1"] > 0)
    data["y"] = 5 + 0.5 * data["x0"] + data["d"] * data["tau"] + rng.normal(size=rows)
    return data


@pytest.fixture(scope="session")
def trial():
    return make_trial()


@pytest.fixture
def small():
    return make_trial(300)


@pytest.fixture(scope="session")
def trial_fit(trial):
    return cs.cfl(
        "y ~ x0 + x1 + x2", trial, treatment="d", propensity="design", target="effect", k=2
    )
