"""Experiments drawn at random, whose effects are known row by row.

A seed picks one level of every factor, and then the world's shapes and sizes within those levels.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

FACTORS = {
    "rows": (300, 600, 1_200, 3_000),
    "arms": ("two, equal", "two, unequal", "three", "propensities vary"),
    "outcome": ("symmetric", "variance by arm", "skew by arm", "binary", "rare"),
    "covariates": ("independent", "correlated", "skewed", "factors"),
    "assignment": ("rows", "strata", "pairs", "whole clusters", "within clusters"),
    "weights": ("none", "sampling"),
    "signal": ("absent", "weak", "strong"),
}
VARYING_EFFECTS = ("step", "slope", "corner", "follows the baseline")
# Three seeds in ten have an effect that varies.
NULL_SHARE = 0.7


@dataclass(frozen=True)
class Experiment:
    """`effects` is rows by treated arms. `untreated` is the mean of a continuous control outcome.

    `options` describe the design to cfl.
    """

    formula: str
    data: pd.DataFrame
    effects: np.ndarray
    untreated: np.ndarray
    options: dict


def draw_levels(seed: int) -> dict:
    rng = np.random.default_rng([seed, 0])
    levels = {name: options[rng.integers(len(options))] for name, options in FACTORS.items()}
    varying = VARYING_EFFECTS[rng.integers(len(VARYING_EFFECTS))]
    return levels | {"effect": "constant" if rng.random() < NULL_SHARE else varying}


def draw_experiment(seed: int, replicate: int = 0, **fixed: object) -> Experiment:
    """Replicates of one seed are independent samples of one world. `fixed` overrides levels."""
    levels = draw_levels(seed) | fixed
    world, rng = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2, replicate])
    rows = levels["rows"] * (3 if levels["outcome"] == "rare" else 1)
    shares = _shares(levels, world)
    group = _groups(levels, rows, len(shares), world, rng)
    x, data = _covariates(levels, group, world, rng)
    formula = "y ~ " + " + ".join(data.columns)

    arm, design = _assign(levels, shares, x, group, rng)
    options = {"treatment": "d", "propensity": "p" if "p" in design else "design"}
    options |= {role: role for role in ("strata", "cluster") if role in design}
    if levels["weights"] == "sampling":
        design["w"] = rng.lognormal(world.uniform(-0.3, 0.3) * x[:, 0], world.uniform(0.2, 0.7))
        options["weights"] = "w"

    baseline = _baseline(x, world)
    pattern = _pattern(levels["effect"], x, baseline, world)
    strength = {"absent": 0, "weak": world.uniform(0.1, 0.35), "strong": world.uniform(0.6, 1.5)}
    spread = 0 if levels["assignment"] == "rows" else world.uniform(0.2, 0.7)
    spread *= 3 if levels["assignment"] == "pairs" else 1
    untreated = strength[levels["signal"]] * baseline + spread * rng.normal(size=rows)[group]
    y, effects = _outcomes(levels, untreated, pattern, x, arm, len(shares), world, rng)
    return Experiment(formula, data.assign(y=y, d=arm, **design), effects, untreated, options)


def _shares(levels: dict, world: Generator) -> np.ndarray:
    if levels["arms"] == "three":
        return world.dirichlet([15, 10, 10])
    treated = world.uniform(0.15, 0.35) if levels["arms"] == "two, unequal" else 0.5
    return world.permutation([treated, 1 - treated])


def _groups(levels: dict, rows: int, arms: int, world: Generator, rng: Generator) -> np.ndarray:
    """Each row's stratum or cluster. "Pairs" grow to triples or fours where the arms need it."""
    if levels["assignment"] == "rows":
        return np.arange(rows)
    if levels["assignment"] == "pairs":
        return np.arange(rows) // (4 if levels["arms"] == "two, unequal" else arms)
    fewest, most = (3, rows // 12) if levels["assignment"] == "strata" else (30, rows // 5)
    count = int(np.exp(world.uniform(np.log(fewest), np.log(most))))
    sizes = world.lognormal(0, world.uniform(0, 0.7), count)
    return np.sort(rng.choice(count, rows, p=sizes / sizes.sum()))


def _covariates(
    levels: dict, group: np.ndarray, world: Generator, rng: Generator
) -> tuple[np.ndarray, pd.DataFrame]:
    """The variables that act on the outcome, and the table in which the analyst sees them."""
    rows, width, kind = len(group), world.integers(4, 13), levels["covariates"]
    shared = world.uniform(0, 0.9, width) * (world.random(width) < 0.4)
    x = np.sqrt(shared) * rng.normal(size=(rows, width))[group]
    x += np.sqrt(1 - shared) * rng.normal(size=(rows, width))
    if kind == "correlated":
        loading = world.uniform(0.3, 0.8, width)
        x = np.sqrt(1 - loading) * x + np.sqrt(loading) * rng.normal(size=(rows, 1))
    columns = {}
    for at in range(width):
        changed, count = world.random() < 0.6, world.integers(2, 9)
        columns[f"x{at}"] = x[:, at]
        if kind == "skewed" and changed:
            floor = world.uniform(-2, 0.5)  # below it the value is zero, as earnings often are
            x[:, at] = np.maximum(x[:, at], floor)
            columns[f"x{at}"] = np.exp(1.2 * x[:, at]) - np.exp(1.2 * floor)
        elif kind == "factors" and changed:
            codes = np.digitize(x[:, at], np.sort(world.normal(0, 0.8, count - 1)))
            x[:, at] = np.linspace(-1.4, 1.4, count)[codes]
            columns[f"x{at}"] = world.permutation(list("abcdefgh"))[codes]
    return x, pd.DataFrame(columns)


def _assign(
    levels: dict, shares: np.ndarray, x: np.ndarray, group: np.ndarray, rng: Generator
) -> tuple[np.ndarray, dict]:
    rows, kind = len(group), levels["assignment"]
    varies = levels["arms"] == "propensities vary"
    if kind in ("strata", "pairs"):
        arm = np.empty(rows, int)
        for members in np.split(np.arange(rows), np.flatnonzero(np.diff(group)) + 1):
            own = rng.dirichlet([5, 5]) if varies else shares
            places = (np.arange(len(members)) + 0.5) / len(members)
            dealt = np.searchsorted(own.cumsum(), places)
            if kind == "pairs" and len(members) == len(shares):
                dealt = np.arange(len(shares))
            arm[members] = rng.permutation(dealt)
        return arm, {"strata": group}
    unit = group if kind == "whole clusters" else np.arange(rows)
    design = {} if kind == "rows" else {"cluster": group}
    if varies:
        driver = np.bincount(unit, x[:, 1])[unit] / np.bincount(unit)[unit]
        chance = 0.2 + 0.6 * expit(1.5 * driver)
        return 1 * (rng.random(rows)[unit] < chance), design | {"p": chance}
    places = (rng.permutation(unit.max() + 1) + 0.5) / (unit.max() + 1)
    return np.searchsorted(shares.cumsum(), places)[unit], design


def _baseline(x: np.ndarray, world: Generator) -> np.ndarray:
    """A few slopes, bends, steps and products, with an SD of about 1."""
    shapes = (
        lambda a, b: a,
        lambda a, b: 1.6 * (np.abs(a) - 0.8),
        lambda a, b: np.sign(a - 0.3),
        lambda a, b: np.tanh(a) * np.sign(b) * 1.5,
        lambda a, b: 1.4 * np.sin(1.5 * a),
    )
    sizes = world.normal(size=world.integers(1, 5))
    parts = [
        shapes[world.integers(len(shapes))](*x[:, world.choice(x.shape[1], 2, False)].T)
        for _ in sizes
    ]
    return sizes / np.linalg.norm(sizes) @ parts


def _pattern(kind: str, x: np.ndarray, baseline: np.ndarray, world: Generator) -> np.ndarray:
    """How the effect departs from a constant, in the noise's SDs."""
    a, b = x[:, world.choice(x.shape[1], 2, False)].T
    cut = world.uniform(-0.5, 0.5)
    patterns = {
        "constant": 0 * a,
        "step": np.sign(a - cut),
        "slope": a,
        "corner": 2.3 * (a > cut) * (b > 0) - 0.6,
        "follows the baseline": baseline,
    }
    return world.choice([-1, 1]) * world.uniform(0.15, 0.6) * patterns[kind]


def _outcomes(
    levels: dict,
    untreated: np.ndarray,
    pattern: np.ndarray,
    x: np.ndarray,
    arm: np.ndarray,
    arms: int,
    world: Generator,
    rng: Generator,
) -> tuple[np.ndarray, np.ndarray]:
    rows, kind = len(arm), levels["outcome"]
    if kind in ("binary", "rare"):
        # A large effect on a chance gives the arms unequal variances and opposite skews.
        base = world.uniform(0.15, 0.3) if kind == "binary" else world.uniform(0.015, 0.05)
        risk = base * 2 * expit(1.5 * untreated)
        lift = world.uniform(0, 0.2 if kind == "binary" else 0.28, arms - 1)
        lift *= world.random() < 0.7
        effects = lift + (0.2 if kind == "binary" else 0.1) * np.abs(np.tanh(pattern))[:, None]
        own = np.column_stack([np.zeros(rows), effects])[np.arange(rows), arm]
        return 1.0 * (rng.random(rows) < risk + own), effects
    effects = world.normal(0.3, 0.5, arms - 1) + pattern[:, None] * np.linspace(1, 0.5, arms - 1)
    noise = rng.normal(size=rows)
    if kind == "symmetric" and world.random() < 0.5:
        noise = rng.standard_t(4, rows) / np.sqrt(2)
    elif kind == "variance by arm":
        ratio = world.permutation(np.r_[world.uniform(1.5, 3), np.ones(arms - 1)])
        tilt = world.uniform(-0.5, 0.5, arms) * (world.random() < 0.5)
        noise *= (ratio / ratio.mean())[arm] * np.exp(tilt[arm] * np.tanh(x[:, 2]))
    elif kind == "skew by arm":
        shape = world.permutation(np.r_[world.uniform(0.6, 1), world.uniform(0.05, 1, arms - 1)])
        skewed = np.expm1(shape[arm] * noise - shape[arm] ** 2 / 2)
        noise = world.choice([-1, 1], arms)[arm] * skewed / np.sqrt(np.expm1(shape[arm] ** 2))
    own = np.column_stack([np.zeros(rows), effects])[np.arange(rows), arm]
    return untreated + own + noise, effects
