"""Disclosure control for the statistics that a formula remembers, such as medians and knots.

An order statistic is usually one person's value, so it must not be saved as it is. The rules here
are our own, and build on `cflstat.data.disclosure`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.data.column import Column
from cflstat.data.disclosure import (
    FEWEST_PEOPLE,
    is_disclosive,
    pooled,
    rests_on_few,
    round_between,
)
from cflstat.data.formula.expression import Expression
from cflstat.data.formula.model import Formula
from cflstat.data.formula.syntax import calls_in, parse
from cflstat.data.formula.values import Memory, Scope, Source, Statistic
from cflstat.data.table import Table

# A saved quantile may be off by this share of the interquartile range. More would hide the value
# better, but move the predictions of a saved fit further from those of the original.
_ROUNDING_IN_IQRS = 1e-4
# The rounded quantile must still give the variable to within this many of its SDs. That lets
# x - median(x) pass, but not x == median(x).
_TOLERANCE_IN_SDS = 0.01


def with_memory(formula: Formula, table: Table) -> Formula:
    """The formula with the statistics that it needs from this table.

    A disclosive statistic is treated in the first of these ways that applies:

    1. Knots are microaggregated, which gives the learners an equally good spline.
    2. A threshold becomes a round number that splits the rows in the same way.
    3. Any other quantile stays exact in `memory`, and is rounded in `memory_to_save`.
    4. Otherwise, as for the extreme in x / max(x), `memory_to_save` is None.
    """
    memory: Memory = {}
    rounded_memory: Memory = {}
    can_save = True
    for expression in formula.expressions.values():
        if not expression.summarises:
            continue
        scope = Scope(table, expression.name, memory)
        exact = expression.evaluate(scope)
        for key, source in scope.sources.items():
            ordered = np.sort(source.values)
            disclosive = _disclosive(memory[key], source, ordered)
            if not disclosive.any():
                continue
            if source.statistic is Statistic.KNOTS:
                candidate = memory | {key: np.sort(pooled(ordered, memory[key]))}
                if _evaluated(expression, table, candidate) is None:
                    can_save = False
                else:
                    memory = candidate
                continue
            for thresholds in _round_thresholds(memory[key], disclosive, ordered):
                candidate = memory | {key: thresholds}
                if _reproduces(exact, expression, table, candidate):
                    memory = candidate
                    break
            else:
                rounded = _rounded(memory[key], disclosive, ordered)
                if rounded is not None and _reproduces(
                    exact, expression, table, memory | {key: rounded}, _TOLERANCE_IN_SDS
                ):
                    rounded_memory[key] = rounded
                else:
                    can_save = False
    return replace(
        formula,
        memory=memory,
        memory_to_save=rounded_memory if can_save else None,
        definitions={name: _without_observed(text) for name, text in formula.definitions.items()},
    )


def _without_observed(text: str) -> str:
    """The expression with NA for the constants of each `observed` call, which the memory holds."""
    for call in reversed(calls_in(parse(text))):
        if call.function == "cflstat::observed":
            start, end = call.arguments[-1].span
            text = f"{text[:start]}NA{text[end:]}"
    return text


def _disclosive(statistics: np.ndarray, source: Source, ordered: np.ndarray) -> np.ndarray:
    """Whether each of the statistics tells of too few people. `ordered` is the sorted source."""
    statistics = np.ravel(statistics)
    if len(ordered) < FEWEST_PEOPLE or source.statistic in (Statistic.MEAN, Statistic.SPREAD):
        return np.full(len(statistics), rests_on_few(ordered))
    if source.statistic is Statistic.EQUAL_BREAKS:  # every break tells of both extremes
        return np.full(len(statistics), is_disclosive(ordered, ordered[[0, -1]]).any())
    return is_disclosive(ordered, statistics)


def _round_thresholds(
    statistics: np.ndarray, disclosive: np.ndarray, ordered: np.ndarray
) -> Iterator[np.ndarray]:
    """Two candidates, with round numbers in the gaps above the statistics and in those below.

    The first suits x <= t and the second x < t. A statistic at either extreme becomes infinite.
    """
    padded = np.r_[-np.inf, ordered, np.inf]
    for side in ("right", "left"):
        thresholds = np.ravel(statistics).copy()
        for at in np.flatnonzero(disclosive):
            if ordered[0] < thresholds[at] < ordered[-1]:
                gap = np.searchsorted(padded, thresholds[at], side)
                thresholds[at] = round_between(padded[gap - 1], padded[gap])
            else:
                thresholds[at] = -np.inf if thresholds[at] <= ordered[0] else np.inf
        yield thresholds.reshape(np.shape(statistics))


def _evaluated(expression: Expression, table: Table, memory: Memory) -> list[Column] | None:
    """The expression's columns under this memory, or None if it cannot be evaluated with it."""
    try:
        return expression.evaluate(Scope(table, expression.name, memory, new_rows=True))
    except CflstatError:
        return None


def _reproduces(
    exact: list[Column], expression: Expression, table: Table, memory: Memory, sds: float = 0
) -> bool:
    """Whether this memory gives the exact columns, to within `sds` of their SDs."""
    columns = _evaluated(expression, table, memory)
    return columns is not None and all(
        np.allclose(a.values, b.values, rtol=0, atol=sds * np.nanstd(a.values), equal_nan=True)
        for a, b in zip(exact, columns, strict=True)
        if not (a.missing.all() and b.missing.all())
    )


def _rounded(
    statistics: np.ndarray, disclosive: np.ndarray, ordered: np.ndarray
) -> np.ndarray | None:
    """The statistics, with the disclosive ones rounded up slightly. None if one is in a tail."""
    if len(ordered) < 2 * FEWEST_PEOPLE:
        return None
    low, high = ordered[[FEWEST_PEOPLE - 1, -FEWEST_PEOPLE]]
    spread = np.ptp(np.quantile(ordered, [0.25, 0.75]))
    if spread == 0:
        spread = high - low
    rounded = np.ravel(statistics).copy()
    for at in np.flatnonzero(disclosive):
        if not low <= rounded[at] <= high:
            return None
        rounded[at] = round_between(rounded[at], rounded[at] + _ROUNDING_IN_IQRS * spread)
    return rounded.reshape(np.shape(statistics))
