"""Simulated worlds whose macrostates are known.

Each world maps (rows, generator) to (covariates, outcome, true macrostate).
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator

World = tuple[pd.DataFrame, np.ndarray, np.ndarray]


def table(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values, columns=[f"x{j}" for j in range(values.shape[1])])


def quadrants(n: int, rng: Generator) -> World:
    """Two thresholds among ten noise covariates shift the mean."""
    x = rng.normal(size=(n, 12))
    state = 2 * (x[:, 0] > 0.3) + (x[:, 1] > -0.2)
    return table(x), state + rng.normal(size=n), state


def oblique(n: int, rng: Generator) -> World:
    """Two boundaries, each a mix of three covariates."""
    x = rng.normal(size=(n, 12))
    state = 2 * (x[:, :3] @ [1, 0.8, -0.6] > 0) + (x[:, 2:5] @ [0.5, -1, 0.7] > 0.2)
    return table(x), state + rng.normal(size=n), state


def bands(n: int, rng: Generator) -> World:
    """Three parallel slices of an index of five covariates."""
    x = rng.uniform(-1, 1, size=(n, 15))
    state = np.digitize(x[:, :5] @ [1, -1, 0.8, 0.6, -0.5], [-0.5, 0.45])
    return table(x), 0.8 * state + rng.normal(size=n), state


def shapes(n: int, rng: Generator) -> World:
    """Every mean is zero: narrow, wide, two-humped and skewed outcomes."""
    x = rng.normal(size=(n, 10))
    state = 2 * (x[:, 0] > 0) + (x[:, 1] + 0.5 * x[:, 2] > 0)
    noise = rng.normal(size=n)
    humps = rng.choice([-1, 1], n) + 0.3 * noise
    y = np.choose(state, [0.5 * noise, 1.8 * noise, humps, rng.exponential(size=n) - 1])
    return table(x), y, state


def spread(n: int, rng: Generator) -> World:
    """One boundary moves the mean a long way, the other only the spread."""
    x = rng.normal(size=(n, 12))
    high, wide = x[:, 0] > 0, x[:, 1] > 0
    return table(x), 2 * high + (1 + wide) * rng.normal(size=n), 2 * high + wide


def earnings(n: int, rng: Generator) -> World:
    """Zero-inflated earnings; answers are numeric codes, with 99 for a refusal."""
    x = table(rng.normal(size=(n, 4)))
    x["age"] = rng.integers(18, 65, n)
    x["schooling"] = np.where(rng.random(n) < 0.04, 99, rng.integers(6, 19, n))
    x["sector"] = rng.integers(1, 10, n)
    x["region"] = rng.choice(list("NESW"), n)
    x["past"] = np.where(rng.random(n) < 0.35, 0, rng.lognormal(9, 1, n))
    skilled = x["schooling"].between(13, 20).to_numpy()
    growing = x["sector"].isin([2, 5, 6, 9]).to_numpy()
    state = np.where(x["past"] < 1500, 0, 1 + skilled + (skilled & growing))
    works = rng.random(n) > np.array([0.6, 0.3, 0.15, 0.05])[state]
    return x, works * rng.lognormal(np.array([8.5, 9, 9.5, 10.1])[state], 0.7), state


def bars(n: int, rng: Generator) -> World:
    """10x10 speckled images: horizontal and vertical bars set a binary outcome."""
    images = rng.random((n, 10, 10)) < 0.03
    vertical, horizontal = rng.random((2, n)) < 0.5
    images[horizontal, rng.integers(10, size=horizontal.sum()), :] = True
    images[vertical, :, rng.integers(10, size=vertical.sum())] = True
    state = 2 * horizontal + vertical
    y = rng.random(n) < np.array([0.1, 0.35, 0.65, 0.9])[state]
    return table(images.reshape(n, 100).astype(float)), y.astype(int), state


def grainy_bars(n: int, rng: Generator) -> World:
    """Up to two bars each way under Gaussian grain, with unequal shares."""
    images = np.zeros((n, 10, 10))
    vertical = rng.random(n) < 0.5
    horizontal = rng.random(n) < np.where(vertical, 0.65, 0.35)
    for chance in (1, 0.4):
        across, down = (drawn & (rng.random(n) < chance) for drawn in (horizontal, vertical))
        images[across, rng.integers(10, size=across.sum()), :] = 1
        images[down, :, rng.integers(10, size=down.sum())] = 1
    state = 2 * horizontal + vertical
    y = rng.random(n) < np.array([0.1, 0.4, 0.7, 0.95])[state]
    return table(images.reshape(n, 100) + 0.2 * rng.normal(size=(n, 100))), y.astype(int), state


def rings(n: int, rng: Generator) -> World:
    """Curved boundaries: distance from the origin in two covariates."""
    x = rng.normal(size=(n, 10))
    state = np.digitize(np.hypot(x[:, 0], x[:, 1]), [0.9, 1.5])
    return table(x), 1.2 * state + rng.standard_t(5, n), state


def checkerboard(n: int, rng: Generator) -> World:
    """Neither covariate predicts the binary outcome alone."""
    x = rng.uniform(-1, 1, size=(n, 12))
    state = ((x[:, 0] > 0) ^ (x[:, 1] > 0)).astype(int)
    return table(x), (rng.random(n) < 0.3 + 0.4 * state).astype(int), state


def minority(n: int, rng: Generator) -> World:
    """Counts, with one macrostate of 6%, among 30 correlated covariates."""
    x = rng.normal(size=(n, 30)) + 0.7 * rng.normal(size=(n, 1))
    state = np.where((x[:, 0] > 1) & (x[:, 1] > 1.1), 2, x[:, 2] > 0)
    return table(x), rng.poisson(np.array([1, 2.2, 5])[state]), state


def parties(n: int, rng: Generator) -> World:
    """Five macrostates, an unordered outcome and a factor of 20 levels."""
    x = table(rng.normal(size=(n, 8)))
    county = rng.integers(20, size=n)
    x["county"] = [f"c{code}" for code in county]
    state = np.where(county < 5, 4, 2 * (county % 2) + (x["x0"] > 0))
    chances = np.full((5, 5), 0.12) + 0.4 * np.eye(5)
    vote = (rng.random((n, 1)) > chances.cumsum(1)[state]).sum(1)
    return x, np.array(list("ABCDE"))[vote], state


def dependence(n: int, rng: Generator) -> World:
    """Two outcomes with fixed margins, whose correlation differs."""
    x = rng.normal(size=(n, 10))
    state = np.digitize(x[:, 0] + x[:, 1], [-0.6, 0.6])
    correlation = np.array([-0.8, 0, 0.8])[state]
    first, other = rng.normal(size=(2, n))
    second = correlation * first + np.sqrt(1 - correlation**2) * other
    return table(x), np.column_stack([first, second]), state


def uneven(n: int, rng: Generator) -> World:
    """Two close pairs of macrostates, far from each other."""
    x = rng.normal(size=(n, 12))
    state = 2 * (x[:, 0] - x[:, 1] > 0) + (x[:, 2] > 0)
    return table(x), np.array([0, 0.6, 3, 3.6])[state] + rng.normal(size=n), state


def random_world(n: int, rng: Generator) -> World:
    """A new world on every call: two to six macrostates cut by random boundaries."""
    k, width = rng.integers(2, 7), rng.integers(6, 25)
    x = rng.normal(size=(n, width)) + rng.uniform(0, 0.6) * rng.normal(size=(n, 1))
    x[:, ::5] = np.exp(0.7 * x[:, ::5])
    x[:, 1::5] = np.round(1.5 * x[:, 1::5])
    state = np.zeros(n, int)
    for new in range(1, k):
        rows = state == np.bincount(state).argmax()
        columns = rng.choice(width, rng.integers(1, 4), replace=False)
        slopes = rng.uniform(0.5, 1, len(columns)) * rng.choice([-1, 1], len(columns))
        index = x[:, columns] @ slopes
        state[rows & (index > np.quantile(index[rows], rng.uniform(0.3, 0.6)))] = new
    level, gap = rng.permutation(k)[state], rng.uniform(0.7, 1.3)
    outcomes = [
        gap * level + rng.normal(size=n),
        gap * level + rng.standard_t(3, n),
        (rng.random(n) > 0.6 - 0.1 * level) * rng.lognormal(gap * level, 0.8),
        gap * (level // 2) + (0.6 + level % 2) * rng.normal(size=n),
        (rng.random(n) < 0.05 + 0.9 * level / (k - 1)).astype(int),
    ]
    return table(x), outcomes[rng.integers(5 if k < 5 else 4)], state


def noise(n: int, rng: Generator) -> World:
    """The covariates say nothing about the outcome."""
    return table(rng.normal(size=(n, 12))), rng.normal(size=n), np.zeros(n, int)


WORLDS: dict[str, Callable[[int, Generator], World]] = {
    world.__name__: world
    for world in (
        quadrants, oblique, bands, shapes, spread, earnings, bars, grainy_bars,
        rings, checkerboard, minority, parties, dependence, uneven,
    )
}  # fmt: skip
