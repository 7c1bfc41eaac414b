"""Tests of independence: all those given at most one node at once, and exact single ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cflstat._base.runtime import chunks, one_thread
from cflstat.data.column import Column
from cflstat.graphs.nodes import read_source
from cflstat.graphs.separation import distinct, queries

MOST_DISCRETE_VALUES = 5
_CHUNK = 20_000
_DRAWS = (400, 4_000, 40_000)
_MOST_DRAWN_CELLS = 20_000_000


def independence_tests(data: Any, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """The p-value of every pair of columns, alone and `given` each other one.

    Numbers get Fisher's z, factors the chi-square test, and mixtures Pillai's trace on dummies.
    """
    source = read_source(data, None, 0)
    nodes = source.nodes(list(columns or source.names), MOST_DISCRETE_VALUES)
    with one_thread():
        found = p_values(nodes.columns, *correlations(nodes.columns))
    (z, y, x), names = np.nonzero(queries(len(nodes.names))), np.array([*nodes.names, ""])
    return pd.DataFrame(
        {"x": names[x], "y": names[y], "given": names[z], "p_value": found[z, y, x]}
    )


def correlations(columns: Sequence[Column]) -> tuple[np.ndarray, np.ndarray]:
    """Between all numbers and dummies, and where each node's own begin."""
    starts = np.cumsum([0, *(len(column.levels or "01") - 1 for column in columns)])
    scaled = [
        one if one.levels else Column("", (one.values - one.values.mean()) / np.ptp(one.values))
        for one in columns
    ]
    products, sums = np.zeros((starts[-1], starts[-1])), np.zeros(starts[-1])
    for rows in chunks(len(columns[0]), _CHUNK):
        x = np.array([p.values for one in scaled for p in one.take(rows).indicators(True)])
        products += x @ x.T
        sums += x.sum(axis=1)
    covariance = products - np.outer(sums, sums) / len(columns[0])
    spread = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    return covariance / np.outer(spread, spread), starts


def p_values(columns: Sequence[Column], correlation: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[z, x, y], where the last z stands for no node."""
    nodes, rows, widths = len(columns), len(columns[0]), np.diff(starts)
    found, spans = np.ones((nodes + 1, nodes, nodes)), list(map(slice, starts, starts[1:]))
    discrete = [at for at, column in enumerate(columns) if column.levels]
    for z, span in enumerate([*spans, slice(0, 0)] if len(discrete) < nodes else []):
        shared = correlation[:, span]
        partial = correlation - shared @ np.linalg.pinv(shared[span], hermitian=True) @ shared.T
        whitener = np.diag(_inverse_root(np.diag(partial)))
        for own in (one for one in spans if one.stop - one.start > 1):
            sizes, axes = np.linalg.eigh(partial[own, own])
            whitener[own, own] = axes * _inverse_root(sizes)
        trace = _block_sums((whitener.T @ partial @ whitener) ** 2, starts)
        df, free = np.outer(widths, widths), max(rows - shared.shape[1] - 3, 1)
        fisher = np.arctanh(np.sqrt(trace.clip(0, 1 - 1e-15))) ** 2
        found[z] = special.chdtrc(df, np.where(df == 1, free * fisher, (free + 2) * trace))
    if len(discrete) > 1:
        factors = [columns[at] for at in discrete]
        found[np.ix_([*discrete, nodes], discrete, discrete)] = _chi_square(factors)
    return np.where(distinct(nodes), found, 1)


def exact_p_value(tables: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Pearson's statistic for counts as strata by x by y, and its p-value.

    Where small counts make the chi-square law doubtful, a small p-value is checked against
    random tables with the same margins.
    """
    from scipy.stats import random_table

    across, down = tables.sum(axis=2), tables.sum(axis=1)
    df = ((across > 0).sum(axis=1) - 1) * ((down > 0).sum(axis=1) - 1)
    tables, across, down = (part[df > 0] for part in (tables, across, down))
    if not len(tables):
        return 0.0, 1.0
    expected = across[:, :, None] * down[:, None, :] / across.sum(axis=1)[:, None, None]
    weights = np.divide(1, expected, out=np.zeros(expected.shape), where=expected > 0)
    statistic = float(((tables - expected) ** 2 * weights).sum())
    p_value = float(special.chdtrc(df.sum(), statistic))
    if p_value > 0.25 or expected[expected > 0].min() >= 10:
        return statistic, p_value
    for wanted in _DRAWS:
        draws = min(wanted, max(_MOST_DRAWN_CELLS // tables.size, _DRAWS[0]))
        drawn = np.zeros(draws)
        for left, top, mean, weight in zip(across, down, expected, weights, strict=True):
            used = np.ix_(left > 0, top > 0)
            random = random_table.rvs(left[left > 0], top[top > 0], size=draws, random_state=rng)
            drawn += ((random - mean[used]) ** 2 * weight[used]).sum(axis=(1, 2))
        if (beyond := int((drawn >= statistic - 1e-9).sum())) >= 10:
            break
    return statistic, (beyond + 1) / (draws + 1)


def _chi_square(factors: Sequence[Column]) -> np.ndarray:
    """One product of dummies, within each level of z, holds the tables of all pairs."""
    starts = np.cumsum([0, *(len(factor.levels or ()) for factor in factors)])
    codes = np.array([factor.codes for factor in factors], np.int32).T + starts[:-1].astype(
        np.int32
    )
    found = []
    for strata in [*codes.T, np.zeros(len(codes), np.int32)]:
        statistic, df = np.zeros((2, len(factors), len(factors)))
        for level in np.unique(strata):
            own, counts = codes[strata == level], np.zeros((starts[-1], starts[-1]))
            for rows in chunks(len(own), _CHUNK):
                dummies = np.zeros((len(own[rows]), starts[-1]), np.float32)
                np.put_along_axis(dummies, own[rows], 1, axis=1)
                counts += dummies.T @ dummies
            margins = np.diag(counts)
            ratios = counts**2 / np.maximum(np.outer(margins, margins), 1)
            statistic += len(own) * (_block_sums(ratios, starts) - 1)
            free = np.add.reduceat((margins > 0).astype(int), starts[:-1]) - 1
            df += np.outer(free, free)
        found.append(np.where(df > 0, special.chdtrc(df.clip(1), statistic.clip(0)), 1))
    return np.array(found)


def _inverse_root(variances: np.ndarray) -> np.ndarray:
    return np.where(variances > 1e-10, np.abs(variances).clip(1e-10) ** -0.5, 0)


def _block_sums(matrix: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(np.add.reduceat(matrix, starts[:-1], 0), starts[:-1], 1)
