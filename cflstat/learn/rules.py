"""Macrostates in words: a shallow tree on the covariates in their original units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from cflstat._base.folds import scatter
from cflstat.data.column import Column
from cflstat.data.disclosure import FEWEST_PEOPLE, round_between

_FITTING_CELLS = 60_000
# The tree is one call, which Ctrl-C cannot stop.
_MOST_CELLS = 4_000_000
_MOST_LEVELS = 30
_LEAST_SHARE = 0.015
# A longer cut could be one person's value.
_MOST_DIGITS = 3


@dataclass(frozen=True)
class _Condition:
    """low < column <= high. For a factor, the column is the indicator of `level`."""

    column: int
    level: int | None
    low: float
    high: float
    or_missing: bool


def find_rules(
    covariates: Sequence[Column], labels: np.ndarray, weights: np.ndarray, depth: int
) -> list[tuple[int, str, np.ndarray]]:
    """Each leaf's macrostate, its wording, and the rows that meet the wording as printed."""
    inputs = [(at, level) for at, c in enumerate(covariates) for level in _levels_to_try(c)]
    wanted = max(2_000, _FITTING_CELLS // len(inputs))
    rows = scatter(len(labels), min(wanted, max(_MOST_CELLS // len(inputs), 500)))
    values = [_values(covariates[at].take(rows), level) for at, level in inputs]
    ordered = [np.sort(column[~np.isnan(column)]) for column in values]
    # Trees round to float32; ranks survive that.
    ranks = [
        np.where(np.isnan(column), np.nan, np.searchsorted(seen, column, side="right"))
        for column, seen in zip(values, ordered, strict=True)
    ]
    fewest = max(math.ceil(_LEAST_SHARE * len(rows)), FEWEST_PEOPLE)
    model = DecisionTreeClassifier(
        criterion="entropy", max_depth=depth, min_samples_leaf=fewest, random_state=0
    ).fit(np.column_stack(ranks), labels[rows], weights[rows])
    tree = model.tree_

    def leaves(node: int) -> Iterator[tuple[int, list[_Condition]]]:
        if tree.children_left[node] < 0:
            yield int(model.classes_[tree.value[node].argmax()]), []
            return
        sides = [list(leaves(child[node])) for child in (tree.children_left, tree.children_right)]
        if len({state for side in sides for state, _ in side}) == 1:
            yield sides[0][0][0], []
            return
        at = tree.feature[node]
        column, level = inputs[at]
        cut = _round_cut(ordered[at], tree.threshold[node])
        spans = [(-np.inf, cut), (cut, np.inf)]
        for is_left, side, (low, high) in zip((True, False), sides, spans, strict=True):
            takes_missing = bool(tree.missing_go_to_left[node]) == is_left
            for state, conditions in side:
                yield state, [_Condition(column, level, low, high, takes_missing), *conditions]

    found = [(state, _combined(conditions)) for state, conditions in leaves(0)]
    return [
        (state, _wording(conditions, covariates), _meets(conditions, covariates))
        for state, conditions in sorted(found, key=lambda leaf: leaf[0])
    ]


def _levels_to_try(column: Column) -> list[int | None]:
    if column.levels is None or column.ordered or len(column.levels) <= 2:
        return [None]
    return list(column.commonest(_MOST_LEVELS)) or [len(column.levels)]  # else one that none has


def _values(column: Column, level: int | None) -> np.ndarray:
    return column.values if level is None else (column.values == level).astype(float)


def _round_cut(ordered: np.ndarray, rank: float) -> float:
    """The shortest number that cuts at nearly the same rows."""
    if rank >= len(ordered):
        return np.inf
    ends = np.flatnonzero(np.r_[ordered[:-1] < ordered[1:], True]) + 1
    below = int(ends[max(int(np.searchsorted(ends, rank, side="right")) - 1, 0)])
    last, following = ordered[below - 1], ordered[min(below, len(ordered) - 1)]
    if last.is_integer() and following - last == 1:
        return float(last)
    slack = len(ordered) / 1_000 + (len(ordered) > 300)
    for digits in range(1, _MOST_DIGITS + 1):
        for near in (last, (last + following) / 2):
            cut = float(f"{near:.{digits}g}")
            if abs(np.searchsorted(ordered, cut, side="right") - below) <= slack:
                return cut
    return round_between(last, following)


def _combined(conditions: list[_Condition]) -> list[_Condition]:
    merged: dict[tuple[int, int | None], _Condition] = {}
    for new in conditions:
        old = merged.setdefault((new.column, new.level), new)
        low, high = max(old.low, new.low), min(old.high, new.high)
        merged[new.column, new.level] = _Condition(
            new.column, new.level, low, high, old.or_missing and new.or_missing
        )
    named = {c.column for c in merged.values() if c.level is not None and c.low > -np.inf}
    return [c for c in merged.values() if c.column not in named or c.low > -np.inf]


def _meets(conditions: list[_Condition], covariates: Sequence[Column]) -> np.ndarray:
    meets = np.ones(len(covariates[0]), bool)
    for c in conditions:
        values = _values(covariates[c.column], c.level)
        meets &= np.where(np.isnan(values), c.or_missing, (c.low < values) & (values <= c.high))
    return meets


def _wording(conditions: list[_Condition], covariates: Sequence[Column]) -> str:
    return " and ".join(_phrase(c, covariates[c.column]) for c in conditions) or "everyone"


def _phrase(c: _Condition, column: Column) -> str:
    name, levels = column.name, column.levels or ()
    if c.level is not None:
        return f"{name} is {'' if c.low > -np.inf else 'not '}{levels[c.level]}"
    if c.low == np.inf:
        return f"{name} is missing"
    if c.low == -np.inf and c.high == np.inf:
        return f"{name} is not missing"
    inside = column.values[(c.low < column.values) & (column.values <= c.high)]
    if levels:
        named = (
            "a rare level" if at in column.rare else levels[int(at)] for at in np.unique(inside)
        )
        text = f"{name} is {' or '.join(dict.fromkeys(named))}"
    elif len(inside) >= FEWEST_PEOPLE and inside.min() == inside.max():
        text = f"{name} = {inside[0]:.12g}"
    elif c.high == np.inf:
        text = f"{name} > {c.low:.12g}"
    else:
        text = f"{c.low:.12g} < " * (c.low > -np.inf) + f"{name} <= {c.high:.12g}"
    return f"({text} or missing)" if c.or_missing and column.missing.any() else text
