"""R's functions that make and rearrange factors. Their arguments have R's names and order."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from cflstat._base.errors import CflstatError, listing
from cflstat._base.limits import MAX_LEVELS
from cflstat.data.column import Column, label
from cflstat.data.formula.operators import level_of
from cflstat.data.formula.syntax import UnsupportedError
from cflstat.data.formula.values import Scope, Source, Statistic, Vector, flag, single, whole
from cflstat.data.series import Kind, collated

# As in R's cut(), labels start with 3 digits and take up to 12 to tell the breaks apart. Beyond
# that they take the 17 that identify any float64.
_DEFAULT_LABEL_DIGITS = 3
_MAX_LABEL_DIGITS = 12
_EXACT_DIGITS = 17
# As in R's cut(x, n), the outer breaks move outward by the range divided by this.
_RANGE_DIVISOR = 1_000


def factor(
    scope: Scope,
    x: Vector,
    levels: Vector | None = None,
    labels: Vector | None = None,
    *,
    ordered: Vector | None = None,
) -> Vector:
    """factor(): by default the levels are the sorted distinct values."""
    if levels is not None:
        result = _with_levels(scope, x, levels)
    elif labels is not None and x.levels is None:
        # Labels go by position, so new rows need the positions that the first rows had.
        values = scope.numbers(x)
        source = Source(values[~np.isnan(values)], Statistic.ORDER)
        distinct = scope.remember(lambda: np.unique(source.values), source)
        result = _with_levels(scope, x, Vector(Kind.NUMBER, distinct))
    elif labels is not None:
        raise UnsupportedError("name the levels= that the labels= stand for.")
    else:
        result = x.as_factor()
        result = result.with_column(result.column.as_factor())
    if labels is not None:
        result = _relabelled(result, labels)
    return replace(result, ordered=flag(ordered, "ordered", x.ordered), has_arithmetic=False)


def ordered(
    scope: Scope, x: Vector, levels: Vector | None = None, labels: Vector | None = None
) -> Vector:
    return factor(scope, x, levels, labels, ordered=Vector.of(True))


def as_factor(scope: Scope, x: Vector) -> Vector:
    """as.factor(): unlike factor(), it keeps a factor's unused levels."""
    return replace(x, has_arithmetic=False) if x.kind is Kind.FACTOR else factor(scope, x)


def labels_as_levels(scope: Scope, x: Vector) -> Vector:
    """haven's as_factor(): a value is named by its label where it has one."""
    result = as_factor(scope, x)
    if x.levels is not None or not x.labels:
        return replace(result, labels=None)
    return replace(
        result, levels=tuple(x.labels.get(float(one), one) for one in result.levels or ())
    )


def relevel(scope: Scope, x: Vector, ref: Vector) -> Vector:
    """Make `ref` the first level. A number is a factor's position, or a numeric column's value."""
    result = as_factor(scope, x)
    reference = single(ref, "ref")
    levels = result.levels or ()
    if scope.new_rows:  # the fit knows its levels by name, in its own order
        return result
    if isinstance(reference, str) or x.kind in (Kind.NUMBER, Kind.LOGICAL):
        position = level_of(result, reference)
    elif x.labels:
        position = _labelled_position(result, reference)
    else:
        position = whole(ref, "ref", 1, len(levels)) - 1
    if position is None or position < 0:
        raise CflstatError(f"ref={reference!r} is none of the levels {listing(levels)}.")
    reordered = tuple(dict.fromkeys((levels[int(position)], *levels)))
    return result.with_column(result.column.with_levels(reordered))


def _labelled_position(x: Vector, number: float) -> float:
    """The level of a labelled factor that a number means.

    Stata users would mean the code and R users the position, so where both exist they must agree.
    """
    levels = x.levels or ()
    name = (x.labels or {}).get(number)
    positions = set()
    if name in levels:
        positions.add(float(levels.index(name)))
    if number in range(1, len(levels) + 1):
        positions.add(number - 1)
    if len(positions) != 1:
        raise CflstatError(f"give ref as one of the labels {listing(levels)}.")
    return positions.pop()


def cut(
    scope: Scope,
    x: Vector,
    breaks: Vector,
    labels: Vector | None = None,
    include_lowest: Vector | None = None,
    right: Vector | None = None,
    dig_lab: Vector | None = None,
    ordered_result: Vector | None = None,
) -> Vector:
    """cut(): the interval that holds each value. One number in `breaks` counts equal intervals."""
    if x.kind is Kind.DATE or breaks.per_row or breaks.missing.any():
        raise UnsupportedError("it cuts numbers, at edges such as c(0, 30, 99).")
    values = scope.numbers(x)
    edges = np.unique(scope.numbers(breaks))
    if len(breaks.values) == 1:
        count = whole(breaks, "breaks", 2, MAX_LEVELS)
        present = values[~np.isnan(values)]
        source = Source(present, Statistic.EQUAL_BREAKS)
        edges = scope.remember(lambda: _equal_widths(present, count), source)
    if len(edges) < 2:
        raise CflstatError("its edges are all the same.")
    closed_right = flag(right, "right", True)
    closed_outer = flag(include_lowest, "include.lowest", False)
    last_code = len(edges) - 2
    codes = np.searchsorted(edges, values, "left" if closed_right else "right") - 1.0
    if closed_outer and closed_right:
        codes[values == edges[0]] = 0
    elif closed_outer:
        codes[values == edges[-1]] = last_code
    codes[(codes < 0) | (codes > last_code) | np.isnan(values)] = np.nan
    if labels is not None and labels.kind is Kind.LOGICAL and not flag(labels, "labels", True):
        return Vector(Kind.NUMBER, codes + 1, x.per_row)
    digits = _DEFAULT_LABEL_DIGITS
    if dig_lab is not None:
        digits = whole(dig_lab, "dig.lab", 1, _EXACT_DIGITS)
    names = _interval_names(edges, digits, closed_right, closed_outer)
    is_ordered = flag(ordered_result, "ordered_result", False)
    result = Vector(Kind.FACTOR, codes, x.per_row, names, is_ordered)
    return result if labels is None else _relabelled(result, labels)


def _equal_widths(values: np.ndarray, count: int) -> np.ndarray:
    if not len(values) or not 0 < (width := np.ptp(values)) < np.inf:
        raise CflstatError("equal intervals need finite values that vary.")
    edges = np.linspace(values.min(), values.max(), count + 1)
    edges[[0, -1]] += width / _RANGE_DIVISOR * np.array([-1, 1])
    return edges


def _interval_names(
    edges: np.ndarray, digits: int, closed_right: bool, closed_outer: bool
) -> tuple[str, ...]:
    """Names such as '(0,30]', with at least `digits` digits and enough to tell the edges apart."""
    for precision in (*range(digits, _MAX_LABEL_DIGITS + 1), _EXACT_DIGITS):
        # Adding 0.0 turns -0.0 into 0.0.
        texts = [f"{edge + 0.0:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    if texts[0] == "-Inf" and texts[-1] == "Inf":
        texts[-1] = " Inf"  # R pads the two to one width
    opening, closing = "(]" if closed_right else "[)"
    names = [f"{opening}{low},{high}{closing}" for low, high in pairwise(texts)]
    if closed_outer:
        at = 0 if closed_right else -1
        names[at] = f"[{names[at][1:-1]}]"
    return tuple(names)


def as_character(scope: Scope, x: Vector) -> Vector:
    if x.kind is Kind.NUMBER or x.labels:
        raise UnsupportedError("it takes a factor without value labels. Use factor().")
    column = x.as_factor().column.as_factor()
    column = column.with_levels(collated(column.levels or ()))
    return Vector(Kind.TEXT, column.values, x.per_row, column.levels)


def _with_levels(scope: Scope, x: Vector, levels: Vector) -> Vector:
    """A factor with these levels, in this order. Other values become NA."""
    items = levels.items()
    if None in items or len(set(items)) < len(items):
        raise UnsupportedError("its levels must differ, and not be NA.")
    codes = np.full(len(x.values), np.nan)
    names = []
    for at, item in enumerate(items):
        if (value := level_of(x, item)) is not None:
            codes[x.values == value] = at
        names.append(str(item).upper() if isinstance(item, bool) else label(item))
    if np.isnan(codes).all() and not x.missing.all() and not scope.new_rows:
        raise CflstatError(f"no value is among the levels {listing(names)}.")
    return Vector(Kind.FACTOR, codes, x.per_row, tuple(names))


def _relabelled(x: Vector, labels: Vector) -> Vector:
    """The factor with `labels` as its levels' names. Levels that get the same label merge."""
    names = tuple(label(item) for item in labels.items())
    if len(names) != len(x.levels or ()) or labels.missing.any() or labels.kind is Kind.LOGICAL:
        raise UnsupportedError(f"labels= must name each of its {len(x.levels or ())} levels.")
    merged = Column("", x.values, names, x.ordered).with_levels(tuple(dict.fromkeys(names)))
    return replace(x.with_column(merged), labels=None)
