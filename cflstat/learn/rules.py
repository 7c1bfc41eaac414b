"""Macrostates in words: a shallow tree on the covariates in their original units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from cflstat._base.folds import subsample_rows
from cflstat.data.column import Column
from cflstat.data.disclosure import FEWEST_PEOPLE, round_between
from cflstat.learn.features import is_read_as_number

# A shallow tree needs few rows. It gets 2,000, or more while rows times inputs are cheap.
_USUAL_ROWS = 2_000
_CHEAP_CELLS = 60_000
# The tree is one call, which Ctrl-C cannot stop. So a very wide table gets fewer, down to 500.
_MOST_CELLS = 4_000_000
_FEWEST_ROWS = 500
# Rarer levels of a factor hold too few rows to make a rule.
_MOST_LEVELS = 30
# A rule for under this share of the rows would lengthen the list more than it informs.
_LEAST_SHARE = 0.015
# A longer cut could be one person's value.
_MOST_DIGITS = 3
# A rounder cut may misplace one row in this many, and one more unless the sample is small.
_ROWS_A_MISPLACED_ROW = 1_000
_SMALL_SAMPLE = 300


@dataclass(frozen=True)
class _Condition:
    """low < column <= high. For a factor, the column is the indicator of `level`."""

    column: int
    level: int | None
    low: float
    high: float
    or_missing: bool

    @property
    def has_lower_bound(self) -> bool:
        """For an indicator, this means that the row has the level."""
        return self.low > -np.inf

    def holds_for(self, values: np.ndarray) -> np.ndarray:
        """False where a value is missing."""
        return (self.low < values) & (values <= self.high)


class _Leaf(NamedTuple):
    macrostate: int
    conditions: list[_Condition]


def find_rules(
    covariates: Sequence[Column], labels: np.ndarray, weights: np.ndarray, depth: int
) -> list[tuple[int, str, np.ndarray]]:
    """Each leaf's macrostate, its wording, and the rows that meet the wording as printed.

    The leaves are those of a classification tree (Breiman, Friedman, Olshen and Stone 1984) that
    predicts `labels`, without the splits whose sides agree, and with its cuts rounded.
    """
    inputs = [(at, level) for at, one in enumerate(covariates) for level in _levels_to_try(one)]
    wanted = max(_USUAL_ROWS, _CHEAP_CELLS // len(inputs))
    affordable = max(_MOST_CELLS // len(inputs), _FEWEST_ROWS)
    rows = subsample_rows(len(labels), min(wanted, affordable))
    values = [_values(covariates[at].take(rows), level) for at, level in inputs]
    ordered = [np.sort(column[~np.isnan(column)]) for column in values]
    # Trees round to float32; ranks survive that.
    ranks = [
        np.where(np.isnan(column), np.nan, np.searchsorted(observed, column, side="right"))
        for column, observed in zip(values, ordered, strict=True)
    ]
    fewest = max(math.ceil(_LEAST_SHARE * len(rows)), FEWEST_PEOPLE)
    model = DecisionTreeClassifier(
        criterion="entropy", max_depth=depth, min_samples_leaf=fewest, random_state=0
    ).fit(np.column_stack(ranks), labels[rows], weights[rows])
    tree = model.tree_

    def leaves(node: int) -> list[_Leaf]:
        if tree.children_left[node] < 0:
            return [_Leaf(int(model.classes_[tree.value[node].argmax()]), [])]
        lower = leaves(tree.children_left[node])
        upper = leaves(tree.children_right[node])
        if len({leaf.macrostate for leaf in lower + upper}) == 1:
            return [_Leaf(lower[0].macrostate, [])]
        column, level = inputs[tree.feature[node]]
        cut = _round_cut(ordered[tree.feature[node]], tree.threshold[node])
        missing_is_lower = bool(tree.missing_go_to_left[node])
        below = _Condition(column, level, -np.inf, cut, missing_is_lower)
        above = _Condition(column, level, cut, np.inf, not missing_is_lower)
        return [
            *(_Leaf(leaf.macrostate, [below, *leaf.conditions]) for leaf in lower),
            *(_Leaf(leaf.macrostate, [above, *leaf.conditions]) for leaf in upper),
        ]

    rules = []
    for leaf in sorted(leaves(0), key=lambda leaf: leaf.macrostate):
        conditions = _combined(leaf.conditions)
        wording = _wording(conditions, covariates)
        rules.append((leaf.macrostate, wording, _meets(conditions, covariates)))
    return rules


def _levels_to_try(column: Column) -> Sequence[int | None]:
    """The levels whose indicators the tree may split on. None stands for the column itself."""
    if is_read_as_number(column):
        return [None]
    if levels := list(column.commonest(_MOST_LEVELS)):
        return levels
    return [len(column.levels or ())]  # a level that no row has, since the tree needs an input


def _values(column: Column, level: int | None) -> np.ndarray:
    return column.values if level is None else (column.values == level).astype(float)


def _round_cut(ordered: np.ndarray, rank: float) -> float:
    """The shortest number that cuts `ordered` at nearly the same rows as `rank` does."""
    if rank >= len(ordered):  # the split sets only the missing values apart
        return np.inf
    ends_of_ties = np.flatnonzero(np.r_[ordered[:-1] < ordered[1:], True]) + 1
    last_end = max(int(np.searchsorted(ends_of_ties, rank, side="right")) - 1, 0)
    rows_below = int(ends_of_ties[last_end])
    last = ordered[rows_below - 1]
    following = ordered[min(rows_below, len(ordered) - 1)]
    if last.is_integer() and following - last == 1:
        return float(last)

    tolerance = len(ordered) / _ROWS_A_MISPLACED_ROW
    if len(ordered) > _SMALL_SAMPLE:
        tolerance += 1
    for digits in range(1, _MOST_DIGITS + 1):
        for exact in (last, (last + following) / 2):
            cut = float(f"{exact:.{digits}g}")
            if abs(np.searchsorted(ordered, cut, side="right") - rows_below) <= tolerance:
                return cut
    return round_between(last, following)


def _combined(conditions: list[_Condition]) -> list[_Condition]:
    """One condition for each input. Having a level makes "is not" of the others needless."""
    merged: dict[tuple[int, int | None], _Condition] = {}
    for new in conditions:
        old = merged.get((new.column, new.level), new)
        merged[new.column, new.level] = _Condition(
            new.column,
            new.level,
            low=max(old.low, new.low),
            high=min(old.high, new.high),
            or_missing=old.or_missing and new.or_missing,
        )
    combined = merged.values()
    with_level = {one.column for one in combined if one.level is not None and one.has_lower_bound}
    return [one for one in combined if one.column not in with_level or one.has_lower_bound]


def _meets(conditions: list[_Condition], covariates: Sequence[Column]) -> np.ndarray:
    meets = np.ones(len(covariates[0]), bool)
    for condition in conditions:
        values = _values(covariates[condition.column], condition.level)
        meets &= np.where(np.isnan(values), condition.or_missing, condition.holds_for(values))
    return meets


def _wording(conditions: list[_Condition], covariates: Sequence[Column]) -> str:
    if not conditions:
        return "everyone"
    return " and ".join(_phrase(one, covariates[one.column]) for one in conditions)


def _phrase(condition: _Condition, column: Column) -> str:
    if condition.level is not None:
        verb = "is" if condition.has_lower_bound else "is not"
        return f"{column.name} {verb} {(column.levels or ())[condition.level]}"
    if condition.low == np.inf:
        return f"{column.name} is missing"
    if not condition.has_lower_bound and condition.high == np.inf:
        return f"{column.name} is not missing"
    text = _range_phrase(condition, column)
    if condition.or_missing and column.missing.any():
        return f"({text} or missing)"
    return text


def _range_phrase(condition: _Condition, column: Column) -> str:
    name = column.name
    inside = column.values[condition.holds_for(column.values)]
    if column.levels:
        levels = (
            "a rare level" if code in column.rare else column.levels[int(code)]
            for code in np.unique(inside)
        )
        return f"{name} is {' or '.join(dict.fromkeys(levels))}"
    if len(inside) >= FEWEST_PEOPLE and inside.min() == inside.max():
        return f"{name} = {inside[0]:.12g}"
    if condition.high == np.inf:
        return f"{name} > {condition.low:.12g}"
    if condition.has_lower_bound:
        return f"{condition.low:.12g} < {name} <= {condition.high:.12g}"
    return f"{name} <= {condition.high:.12g}"
