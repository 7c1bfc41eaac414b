"""Finite-sample tests of an inequality. Plug-in estimates lean towards violation."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from cflstat.graphs.inequality import Group, Inequality
from cflstat.graphs.information import Counts, dual_losses

# Each occupied cell of a unique-information term costs one convex program.
MOST_UNIQUE_CELLS = 256


def leave_one_out(counts: Counts) -> Callable[[Inequality], tuple[float, float]]:
    """A test giving z and p. Each term's loss is biased so that their mean favours the graph."""
    rows = counts.mass.sum()

    @cache
    def unique_loss(y: Group, x: Group, d: Group, e: Group) -> np.ndarray:
        tables = counts.tables(e, y, x, d)
        losses = np.zeros(tables.shape)
        for cell in map(tuple, np.argwhere(tables)):
            others = tables[cell[0]] + 1 / (2 * max(tables.shape[2:]))
            others[cell[1:]] -= 1
            losses[cell] = dual_losses(others)[cell[1:]]
        return losses[tuple(counts.cell(names) for names in (e, y, x, d))]

    def test(inequality: Inequality) -> tuple[float, float]:
        y, coefficients = inequality.target, inequality.entropies()
        values = np.zeros(len(counts.mass))
        for term, count in zip(inequality.terms, inequality.overlaps, strict=True):
            if term.without:
                key = (y, inequality.given)
                coefficients[key] = coefficients.get(key, 0) + 1 / count
                values -= unique_loss(y, term.group, term.without, inequality.rest(term)) / count
        for (of, given), coefficient in coefficients.items():
            own, among = counts.total(of + given), counts.total(given)
            if coefficient < 0:
                own, among = own - 0.5, among - 1 + math.prod(counts.levels[n] for n in of) / 2
            values += coefficient * np.log(among / own)
        mean = np.average(values, weights=counts.mass)
        spread = np.sqrt(np.average((values - mean) ** 2, weights=counts.mass) / (rows - 1))
        z = (mean - np.log(rows) / (2 * rows)) / max(spread, 1 / rows)
        return float(z), float(special.ndtr(-z))

    return test


def split_likelihood(
    counts: Counts, rng: np.random.Generator
) -> Callable[[Inequality], tuple[float, float]]:
    """A test giving a log e-value and p, valid at every size, for inequalities with no target.

    The graph bounds P(v|z) by the product of P(v_i|z) to their weights (Finner's inequality).
    """
    first = rng.binomial(counts.mass.astype(np.int64), 0.5).astype(float)
    halves = [Counts(counts.codes, counts.levels, mass) for mass in (first, counts.mass - first)]

    def test(inequality: Inequality) -> tuple[float, float]:
        v, z, logs = inequality.union, inequality.given, []
        cells = math.prod(counts.levels[name] for name in v)
        for fitted, judged in (halves, halves[::-1]):
            chances = (fitted.total(v + z) + 0.5) / (fitted.total(z) + cells / 2)
            log, among = judged.mass @ np.log(chances), np.maximum(judged.total(z), 1)
            for term, count in zip(inequality.terms, inequality.overlaps, strict=True):
                log -= (
                    special.xlogy(judged.mass, judged.total(term.group + z) / among).sum() / count
                )
            logs.append(log)
        evidence = float(special.logsumexp(logs) - np.log(2))
        return evidence, float(np.exp(-max(evidence, 0)))

    return test
