"""Simulated studies whose effects are known row by row."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

COVARIATES = [f"x{j}" for j in range(10)]
FORMULA = "y ~ " + " + ".join(COVARIATES)


@dataclass(frozen=True)
class Design:
    """`outcome` is normal, heavy, zeros, binary or rare; `effect` is a key of EFFECTS."""

    rows: int = 1_000
    outcome: str = "normal"
    effect: str = "constant"
    size: float = 0.0
    treated: float = 0.5
    confounding: str = ""
    clusters: int = 0
    assigned_by_cluster: bool = False
    arms: int = 2
    weighted: bool = False
    instrument: bool = False
    strata: bool = False
    periods: int = 0
    options: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """`effects` is rows by treated arms; `options` are those that describe the design to cfl."""

    data: pd.DataFrame
    effects: np.ndarray
    baseline: np.ndarray
    options: dict


EFFECTS = {
    "constant": lambda x: np.zeros(len(x)),
    "step": lambda x: (x[:, 1] > 0.3) * 1.0,
    "slope": lambda x: x[:, 1],
    "corner": lambda x: (x[:, 1] > 0.15) * (x[:, 4] > -0.2) * 1.0,
    "crossover": lambda x: (x[:, 5] > 0.3) * 1.0,
    "spread": lambda x: np.zeros(len(x)),
}

# Each gives the log-odds of treatment and the untreated mean, which share their shapes.
CONFOUNDING = {
    "": lambda a, b, c, d: (0 * a, a + 0.5 * np.abs(b) + 0.5 * (c > 0)),
    "smooth": lambda a, b, c, d: (
        0.8 * np.sin(2 * a) + 0.4 * (b**2 - 1) + 0.4 * a * c,
        1.5 * np.sin(2 * a) + b**2 + a * c + d,
    ),
    "steps": lambda a, b, c, d: (
        1.2 * (a > 0.5) - 1.2 * (b > 0.1) * (c > -0.3) + 0.3 * d,
        2 * (a > 0.5) - 2 * (b > 0.1) * (c > -0.3) + d,
    ),
    "waves": lambda a, b, c, d: (
        np.tanh(a + b) + 0.6 * np.cos(c + d) - 0.3,
        np.exp(0.4 * (a + b)) + np.cos(c + d) + 0.5 * np.maximum(a, c),
    ),
}


def simulate(design: Design, rng: Generator) -> Study:
    n, options = design.rows, dict(design.options)
    x = rng.normal(size=(n, 10))
    x[:, 8], x[:, 9] = x[:, 8] > 0.5, np.round(x[:, 9])
    columns, shock = {}, np.zeros(n)
    unit = np.arange(n)
    if design.periods:
        unit, columns["time"] = np.divmod(unit, design.periods)
        x, columns["unit"] = x[unit], unit
        options["absorb"] = ["unit", "time"]
    if design.clusters:
        sizes = rng.lognormal(0, 0.6, design.clusters)
        columns["site"] = site = rng.choice(design.clusters, n, p=sizes / sizes.sum())
        x[:, 1] = 0.7 * (x[:, 1] + rng.normal(size=design.clusters)[site])
        shock = 0.5 * rng.normal(size=design.clusters)[site]
        unit = site if design.assigned_by_cluster else unit
        options["cluster"] = "site"

    odds, mean = CONFOUNDING[design.confounding](*x.T[:4])
    if design.strata:
        columns["stratum"] = stratum = rng.integers(20, size=n)
        odds, mean = odds + stratum % 3 - 1, mean + stratum % 3
        options["strata"] = "stratum"
    chance = expit(odds + np.log(design.treated / (1 - design.treated)))
    arm = (rng.random(n)[unit] < chance) * rng.integers(1, design.arms, n)[unit]
    if design.periods:
        shock = (arm + rng.normal(size=n)[unit]) + 0.3 * columns["time"]
        arm = arm * (columns["time"] >= design.periods // 2)
    if design.instrument:
        columns["z"], taste = arm, rng.normal(size=n)
        arm = (1.6 * arm + 0.3 * x[:, 0] + taste > 1).astype(int)
        shock, options["instrument"] = shock + 0.7 * taste, "z"
    if design.weighted:
        columns["w"] = rng.lognormal(0.3 * x[:, 2], 0.6)
        options["weights"] = "w"

    effect = (0.3 + design.size * EFFECTS[design.effect](x))[:, None] * np.arange(1, design.arms)
    if design.outcome in ("binary", "rare"):
        rare = design.outcome == "rare"
        mean = 0.04 * expit(mean - 0.6) if rare else 0.15 + 0.45 * expit(mean + shock)
        effect = effect * (0 if rare else 0.2)
    own = np.column_stack([np.zeros(n), effect])[np.arange(n), arm]
    if design.outcome in ("binary", "rare"):
        y = (rng.random(n) < mean + own).astype(float)
    elif design.outcome == "zeros":
        mean = np.exp(0.3 * mean)
        y = (rng.random(n) < 0.4) * (mean + own) * rng.lognormal(-0.5, 1, n) / 0.4
    else:
        noise = rng.standard_t(3, n) if design.outcome == "heavy" else rng.normal(size=n)
        if design.effect == "spread":
            noise *= 1 + design.size * arm * (x[:, 1] > 0)
        if design.effect == "crossover":  # the pooled outcome shows no trace of the modifier
            mean = mean - effect[:, 0] / 2
        y = mean + own + shock + noise
    data = pd.DataFrame(x, columns=COVARIATES).assign(y=y, d=arm, **columns)
    return Study(data, effect, mean, {"treatment": "d", **options})
