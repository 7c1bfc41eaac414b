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
    Vector,
    check_lengths,
    elementwise,
    flag,
    single,
    whole,
)
from cflstat.data.series import collated


def _of_one(function: Callable[..., Any]) -> Callable[..., Vector]:
    return lambda scope, x: arithmetic(function, scope, x)


def _log(scope: Scope, x: Vector, base: Vector | None = None) -> Vector:
    if base is None:
        return arithmetic(np.log, scope, x)

    def to_base(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(b == 10, np.log10(a), np.where(b == 2, np.log2(a), np.log(a) / np.log(b)))

    return arithmetic(to_base, scope, x, base)


def _round(scope: Scope, x: Vector, digits: Vector | None = None) -> Vector:
    """The nearer of the two candidates as they are stored, and of two equally near the even one.

    So 0.35, which is stored a little low, rounds to 0.3.
    """
    places = 0 if digits is None else whole(digits, "digits", -15, 15)

    def rounded(values: np.ndarray) -> np.ndarray:
        size, power = np.abs(values), 10.0**places
        below = np.floor(size * power)
        down, up = below / power, np.ceil(size * power) / power
        lower = (size - down < up - size) | ((size - down == up - size) & (below % 2 == 0))
        nearest = np.copysign(np.where(lower, down, up), values)
        return np.where(size * power >= 1e15, values, nearest)

    return arithmetic(rounded if places else np.rint, scope, x)


def _parallel(keeping: Any, dropping: Any) -> Callable[..., Vector]:
    def apply(scope: Scope, x: Vector, *others: Vector, na_rm: Vector | None = None) -> Vector:
        function = dropping if flag(na_rm, "na.rm", False) else keeping
        return arithmetic(lambda *arrays: reduce(function, arrays), scope, x, *others)

    return apply


def ifelse(scope: Scope, test: Vector, yes: Vector, no: Vector) -> Vector:
    """`yes` and `no` arrive as numbers, logicals or text: see `branch`."""
    check_lengths(test, yes, no)
    if not test.per_row and (
        yes.per_row or no.per_row or len(test.values) < len(yes.values) * len(no.values)
    ):
        raise UnsupportedError("the test of ifelse() must have a value for each row.")
    sides, levels = [yes.values, no.values], None
    if "text" in (yes.kind, no.kind):
        if any(side.kind != "text" and not side.missing.all() for side in (yes, no)):
            raise UnsupportedError("ifelse() mixes text with numbers.")
        levels = collated({*(yes.levels or ()), *(no.levels or ())})
        sides = [s.column.with_levels(levels).values if s.levels else s.values for s in (yes, no)]
    values = np.where(test.missing, np.nan, np.where(test.values != 0, *sides))
    kind = "text" if levels else "logical" if yes.kind == no.kind == "logical" else "number"
    return Vector(kind, values, test.per_row, levels)


def branch(scope: Scope, x: Vector) -> Vector:
    if x.kind in ("text", "logical"):
        return x
    return elementwise("number", scope.numbers(x), x)


def _as_numeric(scope: Scope, x: Vector) -> Vector:
    """R would give a factor's positions, which is rarely meant. From R, it still does."""
    if x.kind != "text":
        return elementwise("number", scope.numbers(x), x)
    try:
        numbers = [float(level.replace("_", "?")) for level in x.levels or ()]
    except ValueError:
        raise CflstatError(f"some of {x.source or 'the text'!r} is not a number.") from None
    return elementwise("number", np.array([*numbers, np.nan])[x.column.codes], x)


def _as_integer(scope: Scope, x: Vector) -> Vector:
    def truncated(values: np.ndarray) -> np.ndarray:
        return np.where(np.abs(values) < 2**31, np.trunc(values), np.nan)

    return arithmetic(truncated, scope, _as_numeric(scope, x))


def _as_logical(scope: Scope, x: Vector) -> Vector:
    return negation(scope, negation(scope, x))


def _combine(scope: Scope, *parts: Vector) -> Vector:
    if len({part.kind == "text" for part in parts if not part.missing.all()}) > 1:
        raise UnsupportedError("c() mixes text with numbers.")
    made = Vector.of(*(item for part in parts for item in part.items()))
    return replace(made, kind="date") if parts and parts[0].kind == "date" else made


def _seq(
    scope: Scope,
    from_: Vector,
    to: Vector,
    by: Vector | None = None,
    length_out: Vector | None = None,
) -> Vector:
    start, end = (
        single(elementwise("number", scope.numbers(x), x), "each end") for x in (from_, to)
    )
    if not np.isfinite([start, end]).all() or (by is not None and length_out is not None):
        raise UnsupportedError("seq() takes finite ends, and by or length.out.")
    if length_out is not None:
        return Vector("number", np.linspace(start, end, whole(length_out, "length.out", 2, 10_000)))
    step = (1 if end >= start else -1) if by is None else single(_as_numeric(scope, by), "by")
    values = sequence(start, end, step).values
    return Vector("number", np.minimum(values, end) if step > 0 else np.maximum(values, end))


_MATHS = {
    name: _of_one(getattr(np, name))
    for name in (
        "abs", "cos", "exp", "expm1", "floor", "log10", "log1p", "log2", "sign", "sin", "sqrt",
        "tan", "tanh", "trunc",
    )
}  # fmt: skip

# These remember what they find in their first argument.
SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": summaries.summary(np.mean, "mean"),
    "sd": summaries.summary(partial(np.std, ddof=1), "spread"),
    "var": summaries.summary(partial(np.var, ddof=1), "spread"),
    "median": summaries.summary(np.median, "value"),
    "min": summaries.summary(np.min, "value"),
    "max": summaries.summary(np.max, "value"),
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
    "is.na": lambda scope, x: elementwise("logical", x.missing, x),
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_MATHS,
    **SUMMARIES,
    **CONVERSIONS,
    "(": lambda scope, x: x,
    "I": lambda scope, x: x,
    "+": _of_one(np.positive),
    "-": _of_one(np.negative),
    "!": negation,
    "asinh": _of_one(np.arcsinh),
    "ceiling": _of_one(np.ceil),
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

# As patsy and numpy spell them, which Python's users write out of habit.
SYNONYMS = {
    "C": "factor",
    "arcsinh": "asinh",
    "ceil": "ceiling",
    "maximum": "pmax",
    "minimum": "pmin",
}
