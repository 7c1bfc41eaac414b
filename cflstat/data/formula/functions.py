"""The functions that a formula may use, with their R meanings.

Each takes the scope and then R's arguments, with an underscore for R's dot. It has no parameter
that it does not honour, so any other argument is refused.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.data.formula import factors, summaries
from cflstat.data.formula.operators import arithmetic, as_date, negation, sequence
from cflstat.data.formula.syntax import UnsupportedError
from cflstat.data.formula.values import (
    Scope,
    Statistic,
    Vector,
    check_lengths,
    elementwise,
    flag,
    single,
    whole,
)
from cflstat.data.series import Kind, collated

# A float64 holds this many decimal digits, so rounding to more changes nothing.
_FLOAT_DIGITS = 15
# as.integer() gives NA from this size on, since R's integers have 32 bits.
_INTEGER_LIMIT = 2**31
# A bound on the memory that a slip in seq(length.out =) can take.
_MAX_LENGTH_OUT = 10_000


def _unary(function: Callable[..., Any]) -> Callable[..., Vector]:
    """A numpy function of one array as a function of formulas."""
    return lambda scope, x: arithmetic(function, scope, x)


def _log(scope: Scope, x: Vector, base: Vector | None = None) -> Vector:
    if base is None:
        return arithmetic(np.log, scope, x)

    def to_base(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        # As in R, bases 10 and 2 have their own functions, so that log(1000, 10) is exactly 3.
        return np.select([b == 10, b == 2], [np.log10(a), np.log2(a)], np.log(a) / np.log(b))

    return arithmetic(to_base, scope, x, base)


def _round(scope: Scope, x: Vector, digits: Vector | None = None) -> Vector:
    """round() as R has it from version 4.0.

    Of the two candidates, as they are stored, it takes the nearer, and in a tie the even one. So
    0.35, which is stored a little low, rounds to 0.3.
    """
    places = 0 if digits is None else whole(digits, "digits", -_FLOAT_DIGITS, _FLOAT_DIGITS)
    if places == 0:
        return arithmetic(np.rint, scope, x)
    multiplier = 10.0**places

    def rounded(values: np.ndarray) -> np.ndarray:
        size = np.abs(values)
        scaled = size * multiplier
        down = np.floor(scaled) / multiplier
        up = np.ceil(scaled) / multiplier
        is_tie = size - down == up - size
        take_down = (size - down < up - size) | (is_tie & (np.floor(scaled) % 2 == 0))
        nearest = np.copysign(np.where(take_down, down, up), values)
        return np.where(scaled >= 10.0**_FLOAT_DIGITS, values, nearest)

    return arithmetic(rounded, scope, x)


def _parallel(with_missing: Any, without_missing: Any) -> Callable[..., Vector]:
    """pmax() or pmin(), from the numpy functions that propagate NaN and that ignore it."""

    def apply(scope: Scope, x: Vector, *others: Vector, na_rm: Vector | None = None) -> Vector:
        function = without_missing if flag(na_rm, "na.rm", False) else with_missing
        return arithmetic(lambda *arrays: reduce(function, arrays), scope, x, *others)

    return apply


def ifelse(scope: Scope, test: Vector, yes: Vector, no: Vector) -> Vector:
    """`yes` where the test holds, `no` where it fails, and NA where it is NA. See `branch`."""
    check_lengths(test, yes, no)
    # R gives the result the length of the test, and silently drops the rest of a longer branch.
    has_longer_branch = (
        yes.per_row or no.per_row or len(test.values) < len(yes.values) * len(no.values)
    )
    if has_longer_branch and not test.per_row:
        raise UnsupportedError("the test of ifelse() must have a value for each row.")
    sides = [yes.values, no.values]
    levels = None
    if Kind.TEXT in (yes.kind, no.kind):
        if any(side.kind is not Kind.TEXT and not side.missing.all() for side in (yes, no)):
            raise UnsupportedError("ifelse() mixes text with numbers.")
        levels = collated({*(yes.levels or ()), *(no.levels or ())})
        sides = [s.column.with_levels(levels).values if s.levels else s.values for s in (yes, no)]
    if levels:
        kind = Kind.TEXT
    elif yes.kind is Kind.LOGICAL and no.kind is Kind.LOGICAL:
        kind = Kind.LOGICAL
    else:
        kind = Kind.NUMBER
    values = np.where(test.missing, np.nan, np.where(test.values != 0, *sides))
    return Vector(kind, values, test.per_row, levels)


def branch(scope: Scope, x: Vector) -> Vector:
    """A branch of ifelse() as text, logicals or plain numbers."""
    if x.kind in (Kind.TEXT, Kind.LOGICAL):
        return x
    return elementwise(Kind.NUMBER, scope.numbers(x), x)


def _as_numeric(scope: Scope, x: Vector) -> Vector:
    """Text as the numbers that it spells, and a labelled column as its codes.

    R would give a factor's positions, which is rarely meant. So a factor is unsupported here, and
    when called from R it is left to R.
    """
    if x.kind is not Kind.TEXT:
        return elementwise(Kind.NUMBER, scope.numbers(x), x)
    try:
        # Python would read 1_000 as a number, which R does not.
        numbers = [float(level.replace("_", "?")) for level in x.levels or ()]
    except ValueError:
        raise CflstatError(f"some of {x.source or 'the text'!r} is not a number.") from None
    return elementwise(Kind.NUMBER, np.array([*numbers, np.nan])[x.column.codes], x)


def _as_integer(scope: Scope, x: Vector) -> Vector:
    def truncated(values: np.ndarray) -> np.ndarray:
        return np.where(np.abs(values) < _INTEGER_LIMIT, np.trunc(values), np.nan)

    return arithmetic(truncated, scope, _as_numeric(scope, x))


def _as_logical(scope: Scope, x: Vector) -> Vector:
    return negation(scope, negation(scope, x))


def _combine(scope: Scope, *parts: Vector) -> Vector:
    if len({part.kind is Kind.TEXT for part in parts if not part.missing.all()}) > 1:
        raise UnsupportedError("c() mixes text with numbers.")
    combined = Vector.of(*(item for part in parts for item in part.items()))
    return replace(combined, kind=Kind.DATE) if parts and parts[0].kind is Kind.DATE else combined


def _seq(
    scope: Scope,
    from_: Vector,
    to: Vector,
    by: Vector | None = None,
    length_out: Vector | None = None,
) -> Vector:
    start, end = (
        single(elementwise(Kind.NUMBER, scope.numbers(x), x), "each end") for x in (from_, to)
    )
    if not np.isfinite([start, end]).all() or (by is not None and length_out is not None):
        raise UnsupportedError("seq() takes finite ends, and by or length.out.")
    if length_out is not None:
        length = whole(length_out, "length.out", 2, _MAX_LENGTH_OUT)
        return Vector(Kind.NUMBER, np.linspace(start, end, length))
    if by is not None:
        step = single(_as_numeric(scope, by), "by")
    elif end >= start:
        step = 1
    else:
        step = -1
    values = sequence(start, end, step).values
    # Rounding may have carried the last value just past the end.
    values = np.minimum(values, end) if step > 0 else np.maximum(values, end)
    return Vector(Kind.NUMBER, values)


_MATHS = {
    name: _unary(getattr(np, name))
    for name in (
        "abs", "cos", "exp", "expm1", "floor", "log10", "log1p", "log2", "sign", "sin", "sqrt",
        "tan", "tanh", "trunc",
    )
}  # fmt: skip

# These remember statistics of their first argument.
SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": summaries.summary(np.mean, Statistic.MEAN),
    "sd": summaries.summary(partial(np.std, ddof=1), Statistic.SPREAD),
    "var": summaries.summary(partial(np.var, ddof=1), Statistic.SPREAD),
    "median": summaries.summary(np.median, Statistic.ORDER),
    "min": summaries.summary(np.min, Statistic.ORDER),
    "max": summaries.summary(np.max, Statistic.ORDER),
    "quantile": summaries.quantile,
    "scale": summaries.scale,
    "poly": summaries.poly,
    "ns": summaries.ns,
    "bs": summaries.bs,
    "cflstat::observed": summaries.observed,
    "cflstat::cardinal_ns": summaries.cardinal_ns,
}

# These take a column of text as it is, however much it looks like numbers or dates.
CONVERSIONS: dict[str, Callable[..., Any]] = {
    "factor": factors.factor,
    "as.factor": factors.as_factor,
    "as_factor": factors.labels_as_levels,
    "ordered": factors.ordered,
    "relevel": factors.relevel,
    "as.character": factors.as_character,
    "as.numeric": _as_numeric,
    "as.double": _as_numeric,
    "as.integer": _as_integer,
    "as.Date": lambda scope, x: as_date(x),
    "is.na": lambda scope, x: elementwise(Kind.LOGICAL, x.missing, x),
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_MATHS,
    **SUMMARIES,
    **CONVERSIONS,
    "(": lambda scope, x: x,
    "I": lambda scope, x: x,
    "+": _unary(np.positive),
    "-": _unary(np.negative),
    "!": negation,
    "asinh": _unary(np.arcsinh),
    "ceiling": _unary(np.ceil),
    "log": _log,
    "round": _round,
    "pmax": _parallel(np.maximum, np.fmax),
    "pmin": _parallel(np.minimum, np.fmin),
    "as.logical": _as_logical,
    "ifelse": ifelse,
    "cut": factors.cut,
    "c": _combine,
    "seq": _seq,
}

# The spellings of patsy and numpy, which Python's users write out of habit.
SYNONYMS = {
    "C": "factor",
    "arcsinh": "asinh",
    "ceil": "ceiling",
    "maximum": "pmax",
    "minimum": "pmin",
}
