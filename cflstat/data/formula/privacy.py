"""What a formula remembers, without any one person's value in it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.data.column import Column
from cflstat.data.disclosure import FEWEST_PEOPLE, is_personal, pooled, rests_on_few, round_between
from cflstat.data.formula.expression import Expression
from cflstat.data.formula.model import Formula
from cflstat.data.formula.syntax import calls_in, parse
from cflstat.data.formula.values import Memory, OrderStatistic, Scope
from cflstat.data.table import Table

# A saved median may miss by this share of the interquartile range.
_TOLERANCE = 1e-4
# It must then give the term within this many SDs, which x == median(x) would not.
_NEARLY = 0.01


def with_memory(formula: Formula, table: Table) -> Formula:
    """The formula with its memory of this table.

    Knots are pooled, which gives the learners as good a spline. A threshold becomes a round number
    that splits the rows in the same way. Any other median or quantile stays exact, and is rounded
    for saving. An extreme that enters arithmetic, as in x / max(x), cannot be saved.
    """
    memory: Memory = {}
    to_save: Memory | None = {}
    for expression in formula.expressions.values():
        if not expression.summarises:
            continue
        scope = Scope(table, expression.name, memory)
        exact = expression.evaluate(scope)
        for key, source in scope.order_statistics.items():
            ordered = np.sort(source.values)
            if not _personal(memory[key], source, ordered).any():
                continue
            if source.role == "knots":
                moved = memory | {key: np.sort(pooled(ordered, memory[key]))}
                if _evaluated(expression, table, moved) is None:
                    to_save = None
                else:
                    memory = moved
                continue
            trials = (memory | {key: one} for one in _thresholds(memory[key], source, ordered))
            if same := next((one for one in trials if _gives(exact, expression, table, one)), None):
                memory = same
                continue
            near = _rounded(memory[key], source, ordered)
            if near is None or not _gives(exact, expression, table, memory | {key: near}, _NEARLY):
                to_save = None
            elif to_save is not None:
                to_save[key] = near
    definitions = {name: _without_observed(text) for name, text in formula.definitions.items()}
    return replace(formula, memory=memory, memory_to_save=to_save, definitions=definitions)


def _without_observed(text: str) -> str:
    """The memory now has those values, so the text need not."""
    for call in reversed(calls_in(parse(text))):
        if call.function == "cflstat::observed":
            start, end = call.arguments[-1].span
            text = f"{text[:start]}NA{text[end:]}"
    return text


def _personal(found: np.ndarray, source: OrderStatistic, ordered: np.ndarray) -> np.ndarray:
    found = np.ravel(found)
    if len(ordered) < FEWEST_PEOPLE or source.role in ("mean", "spread"):
        return np.full(len(found), rests_on_few(ordered))
    if source.role == "widths":  # every edge tells of both extremes
        return np.full(len(found), is_personal(ordered, ordered[[0, -1]]).any())
    return is_personal(ordered, found)


def _thresholds(
    found: np.ndarray, source: OrderStatistic, ordered: np.ndarray
) -> Iterator[np.ndarray]:
    """Round numbers in the gaps above the values found, and then in those below."""
    padded = np.r_[-np.inf, ordered, np.inf]
    for side in ("right", "left"):
        moved = np.ravel(found).copy()
        for at in np.flatnonzero(_personal(found, source, ordered)):
            if not ordered[0] < moved[at] < ordered[-1]:
                moved[at] = -np.inf if moved[at] <= ordered[0] else np.inf
            else:
                gap = np.searchsorted(padded, moved[at], side)
                moved[at] = round_between(padded[gap - 1], padded[gap])
        yield moved.reshape(np.shape(found))


def _evaluated(expression: Expression, table: Table, memory: Memory) -> list[Column] | None:
    try:
        return expression.evaluate(Scope(table, expression.name, memory, new_rows=True))
    except CflstatError:
        return None


def _gives(
    exact: list[Column], expression: Expression, table: Table, memory: Memory, within: float = 0
) -> bool:
    """Whether this memory gives the exact columns, `within` so many of their SDs."""
    columns = _evaluated(expression, table, memory)
    return columns is not None and all(
        np.allclose(a.values, b.values, 0, within * np.nanstd(a.values), equal_nan=True)
        for a, b in zip(exact, columns, strict=True)
        if not (a.missing.all() and b.missing.all())
    )


def _rounded(found: np.ndarray, source: OrderStatistic, ordered: np.ndarray) -> np.ndarray | None:
    near, personal = np.ravel(found).copy(), _personal(found, source, ordered)
    if len(ordered) < 2 * FEWEST_PEOPLE:
        return None
    low, high = ordered[[FEWEST_PEOPLE - 1, -FEWEST_PEOPLE]]
    slack = _TOLERANCE * (np.ptp(np.quantile(ordered, [0.25, 0.75])) or high - low)
    for at in np.flatnonzero(personal):
        if not low <= near[at] <= high:
            return None
        near[at] = round_between(near[at], near[at] + slack)
    return near.reshape(np.shape(found))
