"""An observational study that a logit describes, with an effect of 1 on average in each arm."""

import pandas as pd
from numpy.random import Generator
from scipy.special import expit

FORMULA = "d ~ x0 + x1 + x2 + x3 + region"


def observe(rows: int, rng: Generator, site_sd: float = 0, varying: float = 0) -> pd.DataFrame:
    """`varying` makes the effect depend on x3, which does not affect treatment."""
    x = rng.normal(size=(4, rows))
    region, site = rng.integers(3, size=rows), rng.integers(60, size=rows)
    lean, shock = site_sd * rng.normal(size=(2, 60))[:, site]
    d = rng.random(rows) < expit(
        -1.6 + 0.5 * x[0] - 0.4 * x[1] + 0.2 * x[2] + 0.3 * (region == 1) + lean
    )
    baseline = 0.7 * x[0] - 0.4 * x[1] + 0.3 * x[3] + 0.2 * x[2] ** 2 + 0.3 * (region == 1)
    return pd.DataFrame(x.T, columns=["x0", "x1", "x2", "x3"]).assign(
        region=pd.Categorical.from_codes(region, ["east", "north", "west"]),
        site=site,
        w=rng.lognormal(0.2 * x[1], 0.4),
        d=d.astype(int),
        y=baseline + shock + d * (1 + varying * x[3]) + rng.normal(size=rows),
    )
