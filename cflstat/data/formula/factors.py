"""R's functions that make and rearrange factors. Their arguments have R's names and order."""

from dataclasses import replace

import numpy as np

from cflstat._base.errors import CflstatError, listing
from cflstat._base.limits import MAX_LEVELS
from cflstat.data.column import Column, label
from cflstat.data.formula.operators import level_of
from cflstat.data.formula.syntax import UnsupportedError
from cflstat.data.formula.values import OrderStatistic, Scope, Vector, flag, single, whole
from cflstat.data.series import collated

_MOST_LABEL_DIGITS = 12


def factor(
    scope: Scope,
    x: Vector,
    levels: Vector | None = None,
    labels: Vector | None = None,
    *,
    ordered: Vector | None = None,
) -> Vector:
    if levels is not None:
        made = _with_levels(scope, x, levels)
    elif labels is not None and x.levels is None:
        # Labels go by position, so new rows need the positions that the first rows had.
        values = scope.numbers(x)
        seen = OrderStatistic(values[~np.isnan(values)], "value")
        first = scope.remember(lambda: np.unique(seen.values), seen)
        made = _with_levels(scope, x, Vector("number", first))
    elif labels is not None:
        raise UnsupportedError("name the levels= that the labels= stand for.")
    else:
        made = x.as_factor()
        made = made.with_column(made.column.as_factor())
    if labels is not None:
        made = _relabelled(made, labels)
    return replace(made, ordered=flag(ordered, "ordered", x.ordered), has_arithmetic=False)


def ordered(
    scope: Scope, x: Vector, levels: Vector | None = None, labels: Vector | None = None
) -> Vector:
    return factor(scope, x, levels, labels, ordered=Vector.of(True))


def as_factor(scope: Scope, x: Vector) -> Vector:
    return replace(x, has_arithmetic=False) if x.kind == "factor" else factor(scope, x)


def labels_as_levels(scope: Scope, x: Vector) -> Vector:
    """haven's as_factor(): a value is named by its label where it has one."""
    made = as_factor(scope, x)
    if x.levels is not None or not x.labels:
        return replace(made, labels=None)
    return replace(made, levels=tuple(x.labels.get(float(one), one) for one in made.levels or ()))


def relevel(scope: Scope, x: Vector, ref: Vector) -> Vector:
    """For a factor, a number is a position. For a column of numbers, it is the value."""
    made, wanted = as_factor(scope, x), single(ref, "ref")
    levels = made.levels or ()
    if scope.new_rows:  # the fit knows its levels by name, in its own order
        return made
    if isinstance(wanted, str) or x.kind in ("number", "logical"):
        at = level_of(made, wanted)
    else:
        at = whole(ref, "ref", 1, len(levels)) - 1.0 if not x.labels else _coded(made, wanted)
    if at is None or at < 0:
        raise CflstatError(f"ref={wanted!r} is none of the levels {listing(levels)}.")
    first = levels[int(at)]
    return made.with_column(made.column.with_levels(tuple(dict.fromkeys((first, *levels)))))


def _coded(x: Vector, number: float) -> float:
    """Stata users would mean the code and R users the position, so the two must agree."""
    levels, name = x.levels or (), (x.labels or {}).get(number)
    readings = {float(levels.index(name))} if name in levels else set()
    readings |= {number - 1} if number in range(1, len(levels) + 1) else set()
    if len(readings) != 1:
        raise CflstatError(f"give ref as one of the labels {listing(levels)}.")
    return readings.pop()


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
    if x.kind == "date" or breaks.per_row or breaks.missing.any():
        raise UnsupportedError("it cuts numbers, at edges such as c(0, 30, 99).")
    values, edges = scope.numbers(x), np.unique(scope.numbers(breaks))
    if len(breaks.values) == 1:
        count, seen = whole(breaks, "breaks", 2, MAX_LEVELS), values[~np.isnan(values)]
        edges = scope.remember(lambda: _equal_widths(seen, count), OrderStatistic(seen, "widths"))
    if len(edges) < 2:
        raise CflstatError("its edges are all the same.")
    closed_right, lowest = flag(right, "right", True), flag(include_lowest, "include.lowest", False)
    codes = np.searchsorted(edges, values, "left" if closed_right else "right") - 1.0
    if lowest:
        codes[values == edges[0 if closed_right else -1]] = 0 if closed_right else len(edges) - 2
    codes[(codes < 0) | (codes > len(edges) - 2) | np.isnan(values)] = np.nan
    if labels is not None and labels.kind == "logical" and not flag(labels, "labels", True):
        return Vector("number", codes + 1, x.per_row)
    digits = 3 if dig_lab is None else whole(dig_lab, "dig.lab", 1, 17)
    names = _interval_names(edges, digits, closed_right, lowest)
    made = Vector("factor", codes, x.per_row, names, flag(ordered_result, "ordered_result", False))
    return made if labels is None else _relabelled(made, labels)


def _equal_widths(values: np.ndarray, count: int) -> np.ndarray:
    if not len(values) or not 0 < (width := np.ptp(values)) < np.inf:
        raise CflstatError("equal intervals need finite values that vary.")
    edges = np.linspace(values.min(), values.max(), count + 1)
    edges[[0, -1]] += width / 1_000 * np.array([-1, 1])
    return edges


def _interval_names(edges: np.ndarray, digits: int, right: bool, lowest: bool) -> tuple[str, ...]:
    """With as many digits as tell the edges apart."""
    for used in (*range(digits, _MOST_LABEL_DIGITS + 1), 17):
        texts = [f"{edge + 0.0:.{used}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    if texts[0] == "-Inf" and texts[-1] == "Inf":
        texts[-1] = " Inf"  # R pads the two to one width
    opening, closing = "(]" if right else "[)"
    names = [f"{opening}{a},{b}{closing}" for a, b in zip(texts[:-1], texts[1:], strict=True)]  # noqa: RUF007
    if lowest:
        at = 0 if right else -1
        names[at] = f"[{names[at][1:-1]}]"
    return tuple(names)


def as_character(scope: Scope, x: Vector) -> Vector:
    if x.kind == "number" or x.labels:
        raise UnsupportedError("it takes a factor without value labels. Use factor().")
    column = x.as_factor().column.as_factor()
    column = column.with_levels(collated(column.levels or ()))
    return Vector("text", column.values, x.per_row, column.levels)


def _with_levels(scope: Scope, x: Vector, levels: Vector) -> Vector:
    items = levels.items()
    if None in items or len(set(items)) < len(items):
        raise UnsupportedError("its levels must differ, and not be NA.")
    codes, names = np.full(len(x.values), np.nan), []
    for at, item in enumerate(items):
        if (found := level_of(x, item)) is not None:
            codes[x.values == found] = at
        names.append(str(item).upper() if isinstance(item, bool) else label(item))
    if np.isnan(codes).all() and not x.missing.all() and not scope.new_rows:
        raise CflstatError(f"no value is among the levels {listing(names)}.")
    return Vector("factor", codes, x.per_row, tuple(names))


def _relabelled(x: Vector, labels: Vector) -> Vector:
    """Levels that are given the same label merge."""
    names = tuple(label(item) for item in labels.items())
    if len(names) != len(x.levels or ()) or labels.missing.any() or labels.kind == "logical":
        raise UnsupportedError(f"labels= must name each of its {len(x.levels or ())} levels.")
    merged = Column("", x.values, names, x.ordered).with_levels(tuple(dict.fromkeys(names)))
    return replace(x.with_column(merged), labels=None)
