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
from cflstat.data.series import Kind, local_time

# A bound on the memory that a slip such as 1:1e9 can take.
_MAX_SEQUENCE = 100_000
# As in R's seq(), an end that rounding misses by this share of a step is still reached.
_SEQUENCE_FUZZ = 1e-10
# A float64 holds every whole number up to this.
_EXACT_INTEGERS = 2.0**53
# A position that equals that of no level.
_NO_LEVEL = -1.0
_NO_ORDER = (
    "only numbers, dates, and an ordered factor beside one of its levels in quotes, have an order."
    " Use == or %in%."
)


def arithmetic(function: Callable[..., Any], scope: Scope, *operands: Vector) -> Vector:
    """Apply a numpy function. Rows in which it makes NaN of real values are noted in the scope."""
    check_lengths(*operands)
    arrays = [scope.numbers(operand) for operand in operands]
    with np.errstate(all="ignore"):
        result = elementwise(Kind.NUMBER, function(*arrays), *operands)
    undefined = result.missing
    if undefined.any():
        for array in arrays:
            undefined &= ~np.isnan(array)
        scope.undefined = scope.undefined | _active_rows(scope, undefined, result)
    return result


def _active_rows(scope: Scope, faulty: np.ndarray, result: Vector) -> np.ndarray:
    """The rows in which a fault counts. A fault in a constant affects every row."""
    if result.per_row:
        return faulty & scope.active
    return np.asarray(faulty.any() & scope.active)


def _add_or_subtract(
    function: Callable[..., Any], scope: Scope, left: Vector, right: Vector
) -> Vector:
    """A date plus or minus days is a date. The difference of two dates is a number of days."""
    result = arithmetic(function, scope, left, right)
    if (left.kind is Kind.DATE) == (right.kind is Kind.DATE):
        return result
    return replace(result, kind=Kind.DATE, zone=left.zone or right.zone)


def _integer_division(
    function: Callable[..., Any], scope: Scope, left: Vector, right: Vector
) -> Vector:
    """%/% or %%. As in R, the remainder has the divisor's sign."""
    _refuse_long_ids(left)
    result = arithmetic(lambda a, b: function(a, b) + 0.0, scope, left, right)  # never -0.0
    by_zero = (right.codes == 0) & ~left.missing
    if _active_rows(scope, by_zero, result).any():
        # R gives Inf for doubles, but NA for integers, which are not told apart here.
        raise CflstatError("it divides by zero.")
    return result


def _quotient(scope: Scope, left: Vector, right: Vector) -> Vector:
    result = arithmetic(np.divide, scope, left, right)
    negative_zero = (right.codes == 0) & np.signbit(right.codes)
    if _active_rows(scope, negative_zero, result).any():
        raise CflstatError("it divides by zero.")  # in R only a double's zero has a sign
    return result


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """np.power, but NaN in the cases with a negative base and an infinity where R gives NaN."""
    undefined = (base == -np.inf) & np.isfinite(exponent) & (exponent != np.floor(exponent))
    undefined |= (base < 0) & np.isinf(exponent)
    return np.where(undefined, np.nan, np.power(base, exponent))


def _refuse_long_ids(x: Vector) -> None:
    if x.source and x.kind is Kind.NUMBER and (np.abs(x.values) > _EXACT_INTEGERS).any():
        raise CflstatError(
            f"{x.source!r} has too many digits for exact arithmetic. Write factor({x.source}), and"
            " compare it with an id in quotes."
        )


def as_date(x: Vector) -> Vector:
    """as.Date(): the local day of a time, or text written as 2024-12-31."""
    if x.levels is None:
        return replace(
            x, kind=Kind.DATE, values=np.floor(local_time(x.values, x.zone)), labels=None, zone=None
        )
    days = []
    for text in x.levels:
        try:
            if len(text) != len("2024-12-31") or text[4] != "-":
                raise ValueError(text)
            days.append(float(np.datetime64(text, "D").astype(np.int64)))
        except ValueError:
            raise UnsupportedError(f"{text!r} is not a date written as 2024-12-31.") from None
    return elementwise(Kind.DATE, np.array([*days, np.nan])[x.column.codes], x)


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
    if name in x.positions:
        return float(x.positions[name])
    comparable = isinstance(item, str) or x.labels or _resembles_levels(item, x.levels)
    if name.strip().casefold() in x.folded_levels or not comparable:
        raise _no_level_error(x, [item])
    # A labelled code that nobody chose is still a level.
    if x.labels and name in x.labels.values():
        return _NO_LEVEL
    return None


def _resembles_levels(item: bool | float, levels: tuple[str, ...]) -> bool:
    """Whether a logical or a number could be a level of a factor with these levels."""
    if isinstance(item, bool):
        return all(level.upper() in ("TRUE", "FALSE") for level in levels)
    return not levels or any(level.lstrip("-").replace(".", "", 1).isdecimal() for level in levels)


def _number_for(x: Vector, item: bool | float | str) -> float:
    """The number that a constant stands for beside `x`: text may be a date, a label or digits."""
    if not isinstance(item, str):
        return float(item)
    if x.kind is Kind.DATE:
        return float(as_date(Vector.of(item)).values[0])
    codes = {name: code for code, name in (x.labels or {}).items()}
    if x.kind is Kind.LOGICAL:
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


def _no_level_error(x: Vector, items: list[Any]) -> CflstatError:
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
        value = level_of(left, item)
        if value is None and left.per_row and not scope.new_rows:
            raise _no_level_error(left, [item])
        return left.values, np.array([_NO_LEVEL if value is None else value])
    if all(side.levels is None or side.labels for side in (left, right)):
        return left.codes, right.codes
    names = [side.as_factor().column for side in (left, right)]
    levels = tuple(dict.fromkeys(level for one in names for level in one.levels or ()))
    return names[0].with_levels(levels).values, names[1].with_levels(levels).values


def _compared(function: Callable[..., Any], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(a) | np.isnan(b), np.nan, function(a, b))


def _in_one_zone(left: Vector, right: Vector) -> tuple[Vector, Vector]:
    """Both operands in local time, if one has a time zone and the other is a date without one."""
    if (left.zone is None) == (right.zone is None) or Kind.NUMBER in (left.kind, right.kind):
        return left, right
    first, second = (
        replace(one, values=local_time(one.values, one.zone), zone=None) for one in (left, right)
    )
    return first, second


def _equality(function: Callable[..., Any], scope: Scope, left: Vector, right: Vector) -> Vector:
    left, right = _in_one_zone(left, right)
    return elementwise(
        Kind.LOGICAL, _compared(function, *_comparable(scope, left, right)), left, right
    )


def _ordering(function: Callable[..., Any], scope: Scope, left: Vector, right: Vector) -> Vector:
    """<, <=, > or >=, for numbers, dates, labelled codes and ordered factors."""
    check_lengths(left, right)
    left, right = _in_one_zone(left, right)
    if _is_level(left, right):
        return _ordering(lambda a, b: function(b, a), scope, right, left)
    if _is_level(right, left) and (left.labels or left.kind is Kind.DATE):
        sides = scope.numbers(left), np.array([_number_for(left, single(right, "the label"))])
    elif _is_level(right, left) and left.levels is not None:
        sides = _ranks(scope, left, single(right, "the level"))
    elif any(side.levels is not None and not side.labels for side in (left, right)):
        raise UnsupportedError(_NO_ORDER)
    else:
        sides = scope.numbers(left), scope.numbers(right)
    return elementwise(Kind.LOGICAL, _compared(function, *sides), left, right)


def _is_level(side: Vector, other: Vector) -> bool:
    """Whether `side` is constant text, which then names a level, label or date of `other`."""
    return (
        side.kind is Kind.TEXT
        and not side.per_row
        and (other.per_row or other.kind is not Kind.TEXT)
    )


def _ranks(scope: Scope, x: Vector, level: str) -> tuple[np.ndarray, np.ndarray]:
    """The ranks of the values and of `level`, in the order of the training rows' factor.

    That order is remembered by checksums, so that a saved fit names no other level.
    """

    def checksum(name: str) -> float:
        return float(zlib.crc32(name.encode(errors="replace")))

    def declared() -> list[float]:
        if not x.ordered:
            raise UnsupportedError(_NO_ORDER)
        return [checksum(name) for name in x.levels or ()]

    rank_of = {one: float(at) for at, one in enumerate(scope.remember(declared))}
    if checksum(level) not in rank_of:
        raise _no_level_error(x, [level])
    used = x.column.as_factor()
    if unseen := [name for name in used.levels or () if checksum(name) not in rank_of]:
        raise CflstatError(f"the fit never saw the levels {listing(unseen)}. Recode them.")
    ranks = np.array([*(rank_of[checksum(name)] for name in used.levels or ()), np.nan])
    return ranks[used.codes], np.array([rank_of[checksum(level)]])


def _is_in(scope: Scope, x: Vector, choices: Vector) -> Vector:
    """%in%, which is never NA: a missing value is in the choices only if they hold NA."""
    _refuse_long_ids(x)
    x, _ = _in_one_zone(x, choices)
    items = choices.items()
    value_of = {item: level_of(x, item) for item in items if item is not None}
    absent = [item for item, value in value_of.items() if value is None]
    if absent and x.per_row and not scope.new_rows:
        if len(absent) == len(value_of):
            raise _no_level_error(x, absent)
        warnings.warn(
            f"In {scope.name}: {_no_level_error(x, absent)}", CflstatWarning, stacklevel=2
        )
    if None in items:  # R tells NA from an undefined result, and these floats cannot
        scope.check(x.missing)
    inside = np.isin(x.values, [value for value in value_of.values() if value is not None])
    return elementwise(Kind.LOGICAL, inside | (x.missing & (None in items)), x)


def _logic(decisive: bool, scope: Scope, left: Vector, right: Vector) -> Vector:
    """`|` or `&` in three-valued logic.

    One operand that equals `decisive` (TRUE for `|`, FALSE for `&`) settles it, even beside NA.
    """
    check_lengths(left, right)
    sides = np.array(np.broadcast_arrays(scope.numbers(left), scope.numbers(right)))
    missing = np.isnan(sides)
    settled = (((sides != 0) == decisive) & ~missing).any(axis=0)
    values = np.select([settled, missing.any(axis=0)], [decisive, np.nan], float(not decisive))
    return elementwise(Kind.LOGICAL, values, left, right)


def negation(scope: Scope, x: Vector) -> Vector:
    return elementwise(Kind.LOGICAL, _compared(np.equal, scope.numbers(x), np.zeros(1)), x)


def sequence(start: float, end: float, step: float) -> Vector:
    """start, start + step, and so on, as far as `end`."""
    count = np.floor((end - start) / step + _SEQUENCE_FUZZ) + 1 if step else np.inf
    if not 1 <= count <= _MAX_SEQUENCE:
        raise UnsupportedError(f"a sequence must have 1 to {_MAX_SEQUENCE:,} values.")
    return Vector(Kind.NUMBER, start + step * np.arange(count))


def _range(scope: Scope, left: Vector, right: Vector) -> Vector:
    if left.per_row or right.per_row:
        raise CflstatError("`:` makes a sequence here, as in 1:3. Multiply columns with *.")
    start, end = (
        float(single(Vector(Kind.NUMBER, scope.numbers(x)), "each end")) for x in (left, right)
    )
    return sequence(start, end, 1 if end >= start else -1)


def _assignment(scope: Scope, left: Vector, right: Vector) -> Vector:
    raise CflstatError("<- assigns. To compare with a negative number, put a space after <.")


OPERATORS: dict[str, Callable[[Scope, Vector, Vector], Vector]] = {
    "+": partial(_add_or_subtract, np.add),
    "-": partial(_add_or_subtract, np.subtract),
    "*": partial(arithmetic, np.multiply),
    "/": _quotient,
    "^": partial(arithmetic, _power),
    "%/%": partial(_integer_division, np.floor_divide),
    "%%": partial(_integer_division, np.remainder),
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
