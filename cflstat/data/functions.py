"""The functions and operators that a formula may use, with their R meanings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cflstat.data.column import Column, label
from cflstat.errors import CflstatError, whole_number

# Keeps the first value computed, so that new data is transformed as the training data was.
Remember = Callable[[Callable[[], Any]], np.ndarray]


def numbers(value: Any) -> np.ndarray:
    if isinstance(value, Column):
        if value.levels is not None:
            raise CflstatError(
                f"{value.name!r} is a factor, so it has no arithmetic. Compare it with a level"
                f" (such as == {value.levels[0]!r}) or convert it to numbers."
            )
        return value.values
    return np.asarray(value, dtype=float)


def wrap(values: np.ndarray) -> Any:
    return Column("", values.astype(float)) if values.ndim else float(values)


def arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Missing in, missing out; but a value that the function cannot take is an error."""

    def apply(*arguments: Any) -> Any:
        if len(arguments) != getattr(function, "nin", len(arguments)):
            raise TypeError("wrong number of arguments")
        arrays = np.broadcast_arrays(*(numbers(argument) for argument in arguments))
        with np.errstate(all="ignore"):
            result = np.asarray(function(*arrays), dtype=float)
        missing = np.any([np.isnan(array) for array in arrays], axis=0)
        if undefined := int((np.isnan(result) & ~missing).sum()):
            raise CflstatError(
                f"it is undefined in {undefined:,} rows, as for the logarithm of a negative number."
                " Choose another transformation or set those values to missing."
            )
        return wrap(np.where(missing, np.nan, result))

    return apply


def equal(left: Any, right: Any) -> Any:
    if isinstance(right, Column) and right.levels is not None:
        left, right = right, left
    if not isinstance(left, Column) or left.levels is None:
        return arithmetic(np.equal)(left, right)
    if isinstance(right, Column):
        other = right.as_factor().with_levels(left.levels).values
        return wrap(np.where(left.missing | right.missing, np.nan, left.values == other))
    return wrap(np.where(left.missing, np.nan, is_in(left, [right]).values))


def is_in(column: Column, choices: Any) -> Column:
    choices = choices if isinstance(choices, list) else [choices]
    if column.levels is None:
        return wrap(np.isin(column.values, numbers(choices)))
    wanted = {label(choice) for choice in choices}
    return wrap(np.isin(column.values, [at for at, x in enumerate(column.levels) if x in wanted]))


def logical(decisive: bool, *operands: Any) -> Any:
    """R's `|` (decisive=True) and `&`: one decisive operand settles it, even beside a missing."""
    arrays = np.array(np.broadcast_arrays(*(numbers(operand) for operand in operands)))
    missing = np.isnan(arrays)
    settled = (((arrays != 0) == decisive) & ~missing).any(axis=0)
    return wrap(np.where(settled, decisive, np.where(missing.any(axis=0), np.nan, not decisive)))


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    test = numbers(test)
    if isinstance(yes, str) and isinstance(no, str):
        chosen = Column("", np.where(np.isnan(test), np.nan, test != 0), (no, yes))
        return chosen.with_levels(tuple(sorted({yes, no})))
    return wrap(np.where(np.isnan(test), np.nan, np.where(test != 0, numbers(yes), numbers(no))))


def _relevel(x: Column, ref: Any) -> Column:
    factor, first = x.as_factor(), label(ref)
    others = tuple(level for level in factor.levels or () if level != first)
    return factor.with_levels((first, *others))


def _cut(x: Column, breaks: list[float]) -> Column:
    if not isinstance(breaks, list):
        raise CflstatError("give the edges themselves, as in cut(age, c(0, 30, 99)).")
    edges = np.unique(breaks)
    codes = pd.cut(numbers(x), edges, labels=False).astype(float)
    levels = tuple(f"({a:g},{b:g}]" for a, b in zip(edges, edges[1:], strict=False))  # noqa: RUF007
    return Column("", codes, levels, ordered=True)


def _summary(function: Callable[..., Any]) -> Callable[..., float]:
    def apply(remember: Remember, x: Column, *options: float, na_rm: float = 1) -> float:
        return float(remember(lambda: function(numbers(x)[~x.missing], *options)))

    return apply


def _scale(remember: Remember, x: Column, center: float = 1, scale: float = 1) -> Column:
    values = numbers(x) - (remember(lambda: np.nanmean(x.values)) if center else 0)
    spread = remember(lambda: np.sqrt(np.nansum(values**2) / ((~x.missing).sum() - 1)) or 1)
    return wrap(values / spread if scale else values)


def _poly(remember: Remember, x: Column, degree: float = 1, raw: float = 0) -> list[Column]:
    powers = np.arange(whole_number("degree", degree, 1, 12) + 1)
    if raw:
        return [wrap(numbers(x) ** power) for power in powers[1:]]
    basis = _scale(remember, x).values[:, None] ** powers

    def orthonormaliser() -> np.ndarray:
        if len(np.unique(x.values[~x.missing])) < len(powers):
            raise CflstatError("the degree must be below the number of distinct values.")
        triangle = np.linalg.qr(basis[~x.missing], mode="r")
        return np.linalg.inv(triangle * np.sign(np.diag(triangle))[:, None])

    return [wrap(values) for values in (basis @ remember(orthonormaliser)).T[1:]]


def _natural_spline(remember: Remember, x: Column, df: float) -> list[Column]:
    """Spans what R's ns() spans, though column by column the two bases differ."""
    from scipy.interpolate import CubicSpline

    shares = np.linspace(0, 1, whole_number("df", df, 1, 50) + 1)
    knots = remember(lambda: np.unique(np.nanquantile(numbers(x), shares)))
    spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    inside = np.clip(numbers(x), knots[0], knots[-1])
    basis = spline(inside) + spline(inside, 1) * (x.values - inside)[:, None]
    return [wrap(values) for values in basis.T]


def _as_numeric(x: Column) -> Column:
    return wrap(numbers(x))


_ELEMENTWISE = {
    name: arithmetic(getattr(np, name))
    for name in [
        "abs", "arcsinh", "ceil", "cos", "exp", "expm1", "floor", "log", "log10", "log1p", "log2",
        "maximum", "minimum", "power", "sign", "sin", "sqrt", "square", "tanh",
    ]
}  # fmt: skip

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_ELEMENTWISE,
    "asinh": _ELEMENTWISE["arcsinh"],
    "ceiling": _ELEMENTWISE["ceil"],
    "pmax": _ELEMENTWISE["maximum"],
    "pmin": _ELEMENTWISE["minimum"],
    "round": lambda x, digits=0: wrap(np.round(numbers(x), int(digits))),
    "I": lambda x: x,
    "c": lambda *items: list(items),
    "factor": Column.as_factor,
    "as.factor": Column.as_factor,
    "C": Column.as_factor,
    "ordered": lambda x: replace(x.as_factor(), ordered=True),
    "relevel": _relevel,
    "cut": _cut,
    "as.numeric": _as_numeric,
    "as.integer": arithmetic(np.trunc),
    "is.na": lambda x: wrap(x.missing),
    "ifelse": _ifelse,
}

REMEMBERING: dict[str, Callable[..., Any]] = {
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "quantile": _summary(np.quantile),
    "sd": _summary(lambda values: np.std(values, ddof=1)),
    "scale": _scale,
    "poly": _poly,
    "ns": _natural_spline,
}

FACTOR_MAKERS = {"factor", "as.factor", "C", "ordered", "relevel"}
