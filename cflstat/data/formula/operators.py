"""R's arithmetic, comparisons and logic, with its rules for NA."""

import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError, CflstatWarning, listing, suggestion
from cflstat.data.column import label
from cflstat.data.formula.syntax import UnsupportedError
from cflstat.data.formula.values import Scope, Vector, check_lengths, elementwise, single
from cflstat.data.series import on_clock

_MOST_SEQUENCE = 100_000
_EXACT_INTEGERS = 2.0**53
_NO_ORDER = (
    "only numbers, dates, and an ordered factor beside one of its levels in quotes, have an order."
    " Use == or %in%."
)


def arithmetic(function: Callable[..., Any], scope: Scope, *operands: Vector) -> Vector:
    """Missing in, missing out. A value that the function cannot take is noted in the scope."""
    check_lengths(*operands)
    arrays = [scope.numbers(one) for one in operands]
    with np.errstate(all="ignore"):
        values = np.asarray(function(*arrays), float)
    if (undefined := np.isnan(values)).any():
        for array in arrays:
            undefined &= ~np.isnan(array)
        per_row = any(one.per_row for one in operands)
        scope.undefined = (
            scope.undefined | (undefined if per_row else undefined.any()) & scope.active
        )
    return elementwise("number", values, *operands)


def _shift(function: Callable[..., Any], scope: Scope, left: Vector, right: Vector) -> Vector:
    """A date plus or minus days is a date."""
    result = arithmetic(function, scope, left, right)
    return (
        replace(result, kind="date", zone=left.zone or right.zone)
        if (left.kind == "date") != (right.kind == "date")
        else result
    )


def _divided(part: int, scope: Scope, left: Vector, right: Vector) -> Vector:
    """The quotient (0) or the remainder (1), whose sign is the divisor's."""
    _refuse_long_ids(left)
    result = arithmetic(lambda a, b: np.divmod(a, b)[part] + 0.0, scope, left, right)
    by_zero = (right.codes == 0) & ~left.missing
    if ((by_zero if result.per_row else by_zero.any()) & scope.active).any():
        # R gives Inf for doubles, but NA for integers, which are not told apart here.
        raise CflstatError("it divides by zero.")
    return result


def _quotient(scope: Scope, left: Vector, right: Vector) -> Vector:
    result = arithmetic(np.divide, scope, left, right)
    negative_zero = (right.codes == 0) & np.signbit(right.codes)
    if ((negative_zero if result.per_row else negative_zero.any()) & scope.active).any():
        raise CflstatError("it divides by zero.")  # in R only a double's zero has a sign
    return result


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    undefined = (base == -np.inf) & np.isfinite(exponent) & (exponent != np.floor(exponent))
    undefined |= (base < 0) & np.isinf(exponent)
    return np.where(undefined, np.nan, np.power(base, exponent))


def _refuse_long_ids(x: Vector) -> None:
    if x.source and x.kind == "number" and (np.abs(x.values) > _EXACT_INTEGERS).any():
        raise CflstatError(
            f"{x.source!r} has too many digits for exact arithmetic. Write factor({x.source}), and"
            " compare it with an id in quotes."
        )


def as_date(x: Vector) -> Vector:
    if x.levels is None:
        return replace(
            x, kind="date", values=np.floor(on_clock(x.values, x.zone)), labels=None, zone=None
        )
    days = []
    for text in x.levels:
        try:
            if len(text) != len("2024-12-31") or text[4] != "-":
                raise ValueError(text)
            days.append(float(np.datetime64(text, "D").astype(np.int64)))
        except ValueError:
            raise UnsupportedError(f"{text!r} is not a date written as 2024-12-31.") from None
    return elementwise("date", np.array([*days, np.nan])[x.column.codes], x)


def level_of(x: Vector, item: bool | float | str) -> float | None:
    """The value that `x` holds where it equals the constant, or None if it can hold no such."""
    if x.levels is None:
        return _number_for(x, item)
    if x.labels and not isinstance(item, str):
        name = x.labels.get(float(item), "")
    elif isinstance(item, bool):
        name = next((one for one in x.levels if one.upper() == str(item).upper()), "")
    else:
        name = label(item)
    if name in x.places:
        return float(x.places[name])
    comparable = isinstance(item, str) or x.labels or _reads_like(item, x.levels)
    if name.strip().casefold() in x.folded or not comparable:
        raise _no_level(x, [item])
    # A labelled code that nobody chose is still a level.
    return -1.0 if x.labels and name in x.labels.values() else None


def _reads_like(item: bool | float, levels: tuple[str, ...]) -> bool:
    if isinstance(item, bool):
        return all(level.upper() in ("TRUE", "FALSE") for level in levels)
    return not levels or any(level.lstrip("-").replace(".", "", 1).isdecimal() for level in levels)


def _number_for(x: Vector, item: bool | float | str) -> float:
    if not isinstance(item, str):
        return float(item)
    if x.kind == "date":
        return float(as_date(Vector.of(item)).values[0])
    codes = {name: code for code, name in (x.labels or {}).items()}
    if x.kind == "logical":
        codes = {"TRUE": 1.0, "FALSE": 0.0}
    elif item not in codes:
        with suppress(ValueError):
            # R compares the number's text, and writes 100000 as 1e+05.
            if label(float(item)) == item and "00000" not in item and np.isfinite(float(item)):
                return float(item)
    if item not in codes:
        known = f" Its labels are {listing(codes)}." if codes else ""
        raise CflstatError(f"{x.source or 'it'!r} holds numbers, so it is never {item!r}.{known}")
    return codes[item]


def _no_level(x: Vector, items: list[Any]) -> CflstatError:
    shown = [item if isinstance(item, str) else label(item) for item in items]
    levels = x.levels or ()
    return CflstatError(
        f"{listing(shown)} is no level of {x.source or 'the factor'!r}, whose levels are"
        f" {listing(levels)}.{suggestion(shown[0], levels)}"
    )


def _comparable(scope: Scope, left: Vector, right: Vector) -> tuple[np.ndarray, np.ndarray]:
    """Both sides as numbers that are equal where the values are."""
    check_lengths(left, right)
    if right.per_row and not left.per_row:
        return _comparable(scope, right, left)[::-1]
    for side in (left, right):
        _refuse_long_ids(side)
    if not right.per_row and len(right.values) == 1 and (left.levels or right.levels):
        if (item := right.items()[0]) is None:
            return left.values, right.values
        found = level_of(left, item)
        if found is None and left.per_row and not scope.new_rows:
            raise _no_level(left, [item])
        return left.values, np.array([-1.0 if found is None else found])
    if all(side.levels is None or side.labels for side in (left, right)):
        return left.codes, right.codes
    names = [side.as_factor().column for side in (left, right)]
    levels = tuple(dict.fromkeys(level for one in names for level in one.levels or ()))
    return names[0].with_levels(levels).values, names[1].with_levels(levels).values


def _compared(function: Callable[..., Any], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(a) | np.isnan(b), np.nan, function(a, b))


def _on_one_clock(left: Vector, right: Vector) -> tuple[Vector, Vector]:
    """Beside a date that has no time zone, a time that has one is read off its own clocks."""
    if (left.zone is None) == (right.zone is None) or "number" in (left.kind, right.kind):
        return left, right
    first, second = (
        replace(one, values=on_clock(one.values, one.zone), zone=None) for one in (left, right)
    )
    return first, second


def _equality(function: Callable[..., Any], scope: Scope, left: Vector, right: Vector) -> Vector:
    left, right = _on_one_clock(left, right)
    return elementwise(
        "logical", _compared(function, *_comparable(scope, left, right)), left, right
    )


def _ordering(function: Callable[..., Any], scope: Scope, left: Vector, right: Vector) -> Vector:
    check_lengths(left, right)

    left, right = _on_one_clock(left, right)
    if _is_level(left, right):
        return _ordering(lambda a, b: function(b, a), scope, right, left)
    if _is_level(right, left) and (left.labels or left.kind == "date"):
        sides = scope.numbers(left), np.array([_number_for(left, single(right, "the label"))])
    elif _is_level(right, left) and left.levels is not None:
        sides = _ranks(scope, left, single(right, "the level"))
    elif any(side.levels is not None and not side.labels for side in (left, right)):
        raise UnsupportedError(_NO_ORDER)
    else:
        sides = scope.numbers(left), scope.numbers(right)
    return elementwise("logical", _compared(function, *sides), left, right)


def _is_level(side: Vector, other: Vector) -> bool:
    return side.kind == "text" and not side.per_row and (other.per_row or other.kind != "text")


def _ranks(scope: Scope, x: Vector, level: str) -> tuple[np.ndarray, np.ndarray]:
    """The places of the values and of the level, in the order that the fitted rows' factor had.

    That order is remembered by checksums, so that a saved fit names no other level.
    """

    def checksum(name: str) -> float:
        return float(zlib.crc32(name.encode(errors="replace")))

    def declared() -> list[float]:
        if not x.ordered:
            raise UnsupportedError(_NO_ORDER)
        return [checksum(name) for name in x.levels or ()]

    place = {one: float(at) for at, one in enumerate(scope.remember(declared))}
    if checksum(level) not in place:
        raise _no_level(x, [level])
    used = x.column.as_factor()
    if unseen := [name for name in used.levels or () if checksum(name) not in place]:
        raise CflstatError(f"the fit never saw the levels {listing(unseen)}. Recode them.")
    places = np.array([*(place[checksum(name)] for name in used.levels or ()), np.nan])
    return places[used.codes], np.array([place[checksum(level)]])


def _is_in(scope: Scope, x: Vector, choices: Vector) -> Vector:
    """Never NA: a missing value is in the choices only if they hold NA."""
    _refuse_long_ids(x)
    x, items = _on_one_clock(x, choices)[0], choices.items()
    found = {item: level_of(x, item) for item in items if item is not None}
    absent = [item for item, value in found.items() if value is None]
    if absent and x.per_row and not scope.new_rows:
        if len(absent) == len(found):
            raise _no_level(x, absent)
        warnings.warn(f"In {scope.name}: {_no_level(x, absent)}", CflstatWarning, stacklevel=2)
    if None in items:  # R tells NA from an undefined result, and these floats cannot
        scope.check(x.missing)
    inside = np.isin(x.values, [value for value in found.values() if value is not None])
    return elementwise("logical", inside | (x.missing & (None in items)), x)


def _logic(decisive: bool, scope: Scope, left: Vector, right: Vector) -> Vector:
    """`|` (decisive=True) and `&`: one decisive operand settles it, even beside NA."""
    check_lengths(left, right)
    sides = np.array(np.broadcast_arrays(scope.numbers(left), scope.numbers(right)))
    missing = np.isnan(sides)
    settled = (((sides != 0) == decisive) & ~missing).any(axis=0)
    values = np.where(settled, decisive, np.where(missing.any(axis=0), np.nan, not decisive))
    return elementwise("logical", values, left, right)


def negation(scope: Scope, x: Vector) -> Vector:
    return elementwise("logical", _compared(np.equal, scope.numbers(x), np.zeros(1)), x)


def sequence(start: float, end: float, step: float) -> Vector:
    count = np.floor((end - start) / step + 1e-10) + 1 if step else np.inf
    if not 1 <= count <= _MOST_SEQUENCE:
        raise UnsupportedError(f"a sequence must have 1 to {_MOST_SEQUENCE:,} values.")
    return Vector("number", start + step * np.arange(count))


def _range(scope: Scope, left: Vector, right: Vector) -> Vector:
    if left.per_row or right.per_row:
        raise CflstatError("`:` makes a sequence here, as in 1:3. Multiply columns with *.")
    start, end = (
        float(single(Vector("number", scope.numbers(x)), "each end")) for x in (left, right)
    )
    return sequence(start, end, 1 if end >= start else -1)


def _assignment(scope: Scope, left: Vector, right: Vector) -> Vector:
    raise CflstatError("<- assigns. To compare with a negative number, put a space after <.")


OPERATORS: dict[str, Callable[[Scope, Vector, Vector], Vector]] = {
    "+": partial(_shift, np.add),
    "-": partial(_shift, np.subtract),
    "*": partial(arithmetic, np.multiply),
    "/": _quotient,
    "^": partial(arithmetic, _power),
    "%/%": partial(_divided, 0),
    "%%": partial(_divided, 1),
    "==": partial(_equality, np.equal),
    "!=": partial(_equality, np.not_equal),
    "<": partial(_ordering, np.less),
    "<=": partial(_ordering, np.less_equal),
    ">": partial(_ordering, np.greater),
    ">=": partial(_ordering, np.greater_equal),
    "%in%": _is_in,
    "|": partial(_logic, True),
    "||": partial(_logic, True),
    "&": partial(_logic, False),
    "&&": partial(_logic, False),
    ":": _range,
    "<-": _assignment,
}
