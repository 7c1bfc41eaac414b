"""R's functions that look at all rows, and so must remember what they found for new ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.data.formula.syntax import UnsupportedError
from cflstat.data.formula.values import OrderStatistic, Scope, Vector, flag, single, whole

_MOST_DEGREE = 12
_MOST_KNOTS = 50


def _summary(
    scope: Scope, x: Vector, na_rm: Vector | None, function: Callable[..., Any], role: str
) -> Vector:
    values = scope.numbers(x)
    present, dropping = values[~np.isnan(values)], flag(na_rm, "na.rm", False)

    def compute() -> Any:
        if len(present) < len(values) and not dropping:
            raise CflstatError(
                f"{len(values) - len(present):,} values are missing, which in R makes their summary"
                " NA. Add na.rm = TRUE."
            )
        if len(present) < 2 or not np.isfinite(present).all():
            raise CflstatError("a summary needs two or more values, all finite.")
        return function(present)

    found = scope.remember(compute, OrderStatistic(present, role) if x.per_row else None)
    return Vector(
        "date" if x.kind == "date" and role != "spread" else "number", np.ravel(found), zone=x.zone
    )


def summary(function: Callable[..., Any], role: str) -> Callable[..., Vector]:
    def apply(scope: Scope, x: Vector, *, na_rm: Vector | None = None) -> Vector:
        return _summary(scope, x, na_rm, function, role)

    return apply


def quantile(
    scope: Scope, x: Vector, probs: Vector | None = None, na_rm: Vector | None = None
) -> Vector:
    shares = np.linspace(0, 1, 5) if probs is None else scope.numbers(probs)
    if (probs is not None and probs.per_row) or not ((shares >= 0) & (shares <= 1)).all():
        raise CflstatError("probs must be constants from 0 to 1.")
    return _summary(scope, x, na_rm, lambda values: _quantiles(values, shares), "value")


def observed(scope: Scope, x: Vector, values: Vector) -> Vector:
    """Constants of an R session that are values of the column x, as quantile(d$x) gives.

    They are remembered like that quantile, so that the same care is taken in saving them.
    """
    source = OrderStatistic(x.values[~x.missing], "value")
    return Vector("number", scope.remember(lambda: scope.numbers(values), source))


def _quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Type 7, in R's own order of operations, so that a comparison at the quantile agrees."""
    ordered, place = np.sort(values), 1 + (len(values) - 1) * shares
    low, high = (ordered[end(place).astype(np.intp) - 1] for end in (np.floor, np.ceil))
    part = place - np.floor(place)
    return np.where(low == high, low, (1 - part) * low + part * high)


def _finite(scope: Scope, x: Vector) -> tuple[np.ndarray, np.ndarray]:
    """All values, and those present."""
    values = scope.numbers(x)
    present = values[~np.isnan(values)]
    if not x.per_row or np.isinf(present).any() or (len(present) < 2 and not scope.new_rows):
        raise CflstatError("it needs a column with two or more values, all finite.")
    return values, present


def scale(
    scope: Scope, x: Vector, center: Vector | None = None, scale: Vector | None = None
) -> Vector:
    """(x - center) / scale. By default these are the mean, and the root mean square about it."""
    values, present = _finite(scope, x)
    middle, divisor = (
        True if one is None else single(one, "each option") for one in (center, scale)
    )
    if isinstance(middle, str) or isinstance(divisor, str):
        raise UnsupportedError("center and scale are TRUE, FALSE or a number.")
    if middle is True:
        middle = scope.remember(present.mean, OrderStatistic(present, "mean"))
    spread = scope.remember(lambda: np.sqrt(((present - middle) ** 2).sum() / (len(present) - 1)))
    if isinstance(divisor, bool):
        divisor = spread if divisor else 1.0
    if divisor == 0:
        raise CflstatError("a constant cannot be scaled. Leave it out.")
    return Vector("number", (values - middle) / divisor, True)


def poly(
    scope: Scope, x: Vector, degree: Vector | None = None, *, raw: Vector | None = None
) -> list[Vector]:
    """Orthonormal polynomials, from the QR decomposition of the powers of x."""
    powers = np.arange((1 if degree is None else whole(degree, "degree", 1, _MOST_DEGREE)) + 1)
    if flag(raw, "raw", False):
        return _columns(_finite(scope, x)[0][:, None] ** powers[1:])
    basis = scale(scope, x).values[:, None] ** powers

    def orthonormaliser() -> np.ndarray:
        if len(np.unique(x.values[~x.missing])) < len(powers):
            raise CflstatError("the degree must be below the number of distinct values.")
        triangle = np.linalg.qr(basis[~x.missing], mode="r")
        return np.linalg.inv(triangle * np.sign(np.diag(triangle))[:, None])

    return _columns((basis @ scope.remember(orthonormaliser))[:, 1:])


def ns(
    scope: Scope,
    x: Vector,
    df: Vector | None = None,
    knots: Vector | None = None,
    *,
    Boundary_knots: Vector | None = None,
) -> list[Vector]:
    """Cubic B-splines, restricted to have no curvature at the boundary and linear beyond it."""
    values, splines, ends = _b_splines(scope, x, df, knots, Boundary_knots, 3, free=1)
    inside = np.clip(values, *ends)
    basis = splines(inside) + splines(inside, 1) * (values - inside)[:, None]
    straight = np.linalg.qr(splines(ends, 2)[:, 1:].T, mode="complete")[0][:, 2:]
    return _columns(basis[:, 1:] @ straight)


def bs(
    scope: Scope,
    x: Vector,
    df: Vector | None = None,
    knots: Vector | None = None,
    degree: Vector | None = None,
    *,
    Boundary_knots: Vector | None = None,
) -> list[Vector]:
    power = 3 if degree is None else whole(degree, "degree", 1, _MOST_DEGREE)
    values, splines, _ = _b_splines(scope, x, df, knots, Boundary_knots, power, free=power)
    return _columns(splines(values)[:, 1:])


def _b_splines(
    scope: Scope,
    x: Vector,
    df: Vector | None,
    knots: Vector | None,
    boundary: Vector | None,
    degree: int,
    free: int,
) -> tuple[np.ndarray, Any, np.ndarray]:
    """The values, the splines and their boundary. `free` is the df without any inner knot."""
    from scipy.interpolate import BSpline

    values, present = _finite(scope, x)
    if df is not None and knots is not None:
        raise CflstatError("give df or knots, not both.")
    if boundary is None:
        ends = scope.remember(
            lambda: [present.min(), present.max()], OrderStatistic(present, "knots")
        )
    else:
        ends = _constants(scope, boundary)
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise CflstatError("its boundary must be two different numbers.")
    if knots is None:
        count = 0 if df is None else whole(df, "df", free, _MOST_KNOTS) - free
        shares = np.linspace(0, 1, count + 2)[1:-1]
        inner = scope.remember(
            lambda: _inner_knots(present, ends, shares), OrderStatistic(present, "knots")
        )
    else:
        inner = _constants(scope, knots)
    if len(inner) > _MOST_KNOTS or not ((ends[0] < inner) & (inner < ends[1])).all():
        raise UnsupportedError(f"it takes at most {_MOST_KNOTS} knots, all within the boundary.")
    every = np.r_[np.full(degree + 1, ends[0]), inner, np.full(degree + 1, ends[1])]
    return values, BSpline(every, np.eye(len(every) - degree - 1), degree), ends


def _constants(scope: Scope, knots: Vector) -> np.ndarray:
    if knots.per_row:
        raise UnsupportedError("knots must be constants.")
    return np.sort(scope.numbers(knots))


def _inner_knots(present: np.ndarray, ends: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Quantiles. As in R, one that falls on the boundary moves an eighth of the way inward."""
    within = present[(ends[0] <= present) & (present <= ends[1])]
    if not len(within):
        raise CflstatError("no value lies within its boundary.")
    knots = _quantiles(within, shares)
    if len(knots) and np.isin(knots, ends).all():
        raise CflstatError("so many values are tied that no knot lies between them. Lower df.")
    if (low := knots == ends[0]).any():
        knots[low] += (knots[~low].min() - ends[0]) / 8
    if (high := knots == ends[1]).any():
        knots[high] -= (ends[1] - knots[~high].max()) / 8
    return knots


def cardinal_ns(scope: Scope, x: Vector, df: Vector) -> list[Vector]:
    """The basis that fits of format 1 have for ns(): each column is 1 at one knot, 0 at others."""
    from scipy.interpolate import CubicSpline

    values, present = _finite(scope, x)
    shares = np.linspace(0, 1, whole(df, "df", 1, _MOST_KNOTS) + 1)
    knots = scope.remember(lambda: np.unique(_quantiles(present, shares)))
    if len(knots) < 2:
        raise CflstatError("it needs values that vary.")
    spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    inside = np.clip(values, knots[0], knots[-1])
    return _columns(spline(inside) + spline(inside, 1) * (values - inside)[:, None])


def _columns(matrix: np.ndarray) -> list[Vector]:
    return [Vector("number", np.ascontiguousarray(values), True) for values in matrix.T]
