"""R's functions that depend on all rows, and so remember their statistics for new ones.

Each gives the same columns as the R function of its name, except `observed` and `cardinal_ns`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.data.formula.syntax import UnsupportedError
from cflstat.data.formula.values import Scope, Source, Statistic, Vector, flag, single, whole
from cflstat.data.series import Kind

# Powers beyond this are too nearly collinear to be orthogonalised accurately.
_MAX_DEGREE = 12
# Far more than a regression spline needs. It bounds the memory that a slip in df can take.
_MAX_KNOTS = 50
_CUBIC = 3
# As in R, the default of quantile() is the extremes and the quartiles.
_DEFAULT_PROBS = (0.0, 0.25, 0.5, 0.75, 1.0)
# As in R, an inner knot on the boundary moves this share of the way to the next knot.
_KNOT_SHIFT = 1 / 8


def _summary(
    scope: Scope,
    x: Vector,
    na_rm: Vector | None,
    function: Callable[..., Any],
    statistic: Statistic,
) -> Vector:
    values = scope.numbers(x)
    present = values[~np.isnan(values)]
    drop_missing = flag(na_rm, "na.rm", False)

    def compute() -> Any:
        if len(present) < len(values) and not drop_missing:
            raise CflstatError(
                f"{len(values) - len(present):,} values are missing, which in R makes their summary"
                " NA. Add na.rm = TRUE."
            )
        if len(present) < 2 or not np.isfinite(present).all():
            raise CflstatError("a summary needs two or more values, all finite.")
        return function(present)

    result = scope.remember(compute, Source(present, statistic) if x.per_row else None)
    is_date = x.kind is Kind.DATE and statistic is not Statistic.SPREAD
    return Vector(Kind.DATE if is_date else Kind.NUMBER, np.ravel(result), zone=x.zone)


def summary(function: Callable[..., Any], statistic: Statistic) -> Callable[..., Vector]:
    """A numpy reduction, such as np.mean, as a function of formulas with R's na.rm."""

    def apply(scope: Scope, x: Vector, *, na_rm: Vector | None = None) -> Vector:
        return _summary(scope, x, na_rm, function, statistic)

    return apply


def quantile(
    scope: Scope, x: Vector, probs: Vector | None = None, na_rm: Vector | None = None
) -> Vector:
    probabilities = np.array(_DEFAULT_PROBS) if probs is None else scope.numbers(probs)
    in_range = (probabilities >= 0) & (probabilities <= 1)
    if (probs is not None and probs.per_row) or not in_range.all():
        raise CflstatError("probs must be constants from 0 to 1.")
    return _summary(
        scope, x, na_rm, lambda values: _quantiles(values, probabilities), Statistic.ORDER
    )


def observed(scope: Scope, x: Vector, values: Vector) -> Vector:
    """Constants of an R session that are values of the column x, as quantile(d$x) gives.

    They are remembered like that quantile, so that the same care is taken in saving them.
    """
    source = Source(x.values[~x.missing], Statistic.ORDER)
    return Vector(Kind.NUMBER, scope.remember(lambda: scope.numbers(values), source))


def _quantiles(values: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Sample quantiles of type 7 (Hyndman and Fan 1996), which is R's default.

    With h = 1 + (n - 1) p and g = h - floor(h), Q(p) = (1 - g) x_(floor h) + g x_(ceiling h).
    np.quantile rounds differently, so x <= quantile(x, p) could pick other rows than in R.
    """
    ordered = np.sort(values)
    rank = 1 + (len(values) - 1) * probabilities
    low = ordered[np.floor(rank).astype(np.intp) - 1]
    high = ordered[np.ceil(rank).astype(np.intp) - 1]
    fraction = rank - np.floor(rank)
    return np.where(low == high, low, (1 - fraction) * low + fraction * high)


def _finite(scope: Scope, x: Vector) -> tuple[np.ndarray, np.ndarray]:
    """A column's values, and those that are not missing. It must have two or more, all finite."""
    values = scope.numbers(x)
    present = values[~np.isnan(values)]
    if not x.per_row or np.isinf(present).any() or (len(present) < 2 and not scope.new_rows):
        raise CflstatError("it needs a column with two or more values, all finite.")
    return values, present


def scale(
    scope: Scope, x: Vector, center: Vector | None = None, scale: Vector | None = None
) -> Vector:
    """(x - center) / scale.

    By default `center` is the mean, and `scale` is sqrt(sum((x - center)^2) / (n - 1)). FALSE
    leaves either step out.
    """
    values, present = _finite(scope, x)
    location = True if center is None else single(center, "each option")
    divisor = True if scale is None else single(scale, "each option")
    if isinstance(location, str) or isinstance(divisor, str):
        raise UnsupportedError("center and scale are TRUE, FALSE or a number.")
    if location is True:
        location = scope.remember(present.mean, Source(present, Statistic.MEAN))
    elif location is False:
        location = 0.0
    root_mean_square = scope.remember(
        lambda: np.sqrt(((present - location) ** 2).sum() / (len(present) - 1))
    )
    if divisor is True:
        divisor = root_mean_square
    elif divisor is False:
        divisor = 1.0
    if divisor == 0:
        raise CflstatError("a constant cannot be scaled. Leave it out.")
    return Vector(Kind.NUMBER, (values - location) / divisor, per_row=True)


def poly(
    scope: Scope, x: Vector, degree: Vector | None = None, *, raw: Vector | None = None
) -> list[Vector]:
    """Orthonormal polynomials of degrees 1 to `degree` (Chambers and Hastie 1992), or raw powers.

    Let V hold the powers 0 to `degree` of the standardised x, and V = Q R with a positive diagonal
    in R. The columns are those of V R^-1 but the constant. New rows use the training rows' R.
    """
    highest = 1 if degree is None else whole(degree, "degree", 1, _MAX_DEGREE)
    powers = np.arange(highest + 1)
    if flag(raw, "raw", False):
        values, _ = _finite(scope, x)
        return _columns(values[:, None] ** powers[1:])
    vandermonde = scale(scope, x).values[:, None] ** powers

    def inverse_r() -> np.ndarray:
        if len(np.unique(x.values[~x.missing])) < len(powers):
            raise CflstatError("the degree must be below the number of distinct values.")
        r = np.linalg.qr(vandermonde[~x.missing], mode="r")
        return np.linalg.inv(r * np.sign(np.diag(r))[:, None])

    return _columns((vandermonde @ scope.remember(inverse_r))[:, 1:])


def ns(
    scope: Scope,
    x: Vector,
    df: Vector | None = None,
    knots: Vector | None = None,
    *,
    Boundary_knots: Vector | None = None,
) -> list[Vector]:
    """A basis of natural cubic splines, without an intercept (Hastie 1992).

    Let B(x) be the cubic B-splines but the first, continued linearly beyond the boundary knots.
    The basis is B(x) N, where the columns of N are an orthonormal basis of the coefficients c for
    which B''(x) c = 0 at both boundary knots.
    """
    values, splines, boundary = _b_splines(scope, x, df, knots, Boundary_knots, _CUBIC, min_df=1)
    basis = _linear_beyond(splines, values, *boundary)
    constraints = splines(boundary, nu=2)[:, 1:]
    q, _ = np.linalg.qr(constraints.T, mode="complete")
    null_space = q[:, len(constraints) :]
    return _columns(basis[:, 1:] @ null_space)


def _linear_beyond(splines: Any, values: np.ndarray, low: float, high: float) -> np.ndarray:
    """The splines at the values, continued along their tangents outside [low, high]."""
    inside = np.clip(values, low, high)
    return splines(inside) + splines(inside, nu=1) * (values - inside)[:, None]


def bs(
    scope: Scope,
    x: Vector,
    df: Vector | None = None,
    knots: Vector | None = None,
    degree: Vector | None = None,
    *,
    Boundary_knots: Vector | None = None,
) -> list[Vector]:
    """The B-splines (de Boor 1978) but the first, whose place the intercept takes."""
    power = _CUBIC if degree is None else whole(degree, "degree", 1, _MAX_DEGREE)
    values, splines, _ = _b_splines(scope, x, df, knots, Boundary_knots, power, min_df=power)
    return _columns(splines(values)[:, 1:])


def _b_splines(
    scope: Scope,
    x: Vector,
    df: Vector | None,
    knots: Vector | None,
    boundary: Vector | None,
    degree: int,
    min_df: int,
) -> tuple[np.ndarray, Any, np.ndarray]:
    """The values of x, the B-splines as one function, and the two boundary knots.

    By default the boundary knots are the extremes of x. `df` asks for `df` - `min_df` inner knots,
    at equally spaced quantiles.
    """
    from scipy.interpolate import BSpline

    values, present = _finite(scope, x)
    if df is not None and knots is not None:
        raise CflstatError("give df or knots, not both.")
    if boundary is None:
        ends = scope.remember(
            lambda: [present.min(), present.max()], Source(present, Statistic.KNOTS)
        )
    else:
        ends = _constants(scope, boundary)
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise CflstatError("its boundary must be two different numbers.")
    if knots is None:
        count = 0 if df is None else whole(df, "df", min_df, _MAX_KNOTS) - min_df
        probabilities = np.linspace(0, 1, count + 2)[1:-1]
        inner = scope.remember(
            lambda: _inner_knots(present, ends, probabilities), Source(present, Statistic.KNOTS)
        )
    else:
        inner = _constants(scope, knots)
    if len(inner) > _MAX_KNOTS or not ((ends[0] < inner) & (inner < ends[1])).all():
        raise UnsupportedError(f"it takes at most {_MAX_KNOTS} knots, all within the boundary.")
    all_knots = np.r_[np.full(degree + 1, ends[0]), inner, np.full(degree + 1, ends[1])]
    return values, BSpline(all_knots, np.eye(len(all_knots) - degree - 1), degree), ends


def _constants(scope: Scope, knots: Vector) -> np.ndarray:
    if knots.per_row:
        raise UnsupportedError("knots must be constants.")
    return np.sort(scope.numbers(knots))


def _inner_knots(present: np.ndarray, ends: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Quantiles of the values within the boundary, moved inward if they fall on it."""
    within = present[(ends[0] <= present) & (present <= ends[1])]
    if not len(within):
        raise CflstatError("no value lies within its boundary.")
    knots = _quantiles(within, probabilities)
    if len(knots) and np.isin(knots, ends).all():
        raise CflstatError("so many values are tied that no knot lies between them. Lower df.")
    if (low := knots == ends[0]).any():
        knots[low] += _KNOT_SHIFT * (knots[~low].min() - ends[0])
    if (high := knots == ends[1]).any():
        knots[high] -= _KNOT_SHIFT * (ends[1] - knots[~high].max())
    return knots


def cardinal_ns(scope: Scope, x: Vector, df: Vector) -> list[Vector]:
    """The natural cubic splines that a fit of format 1 has for ns(), in the cardinal basis.

    The knots are `df` + 1 equally spaced quantiles. Each column is 1 at one knot after the first,
    and 0 at the others.
    """
    from scipy.interpolate import CubicSpline

    values, present = _finite(scope, x)
    probabilities = np.linspace(0, 1, whole(df, "df", 1, _MAX_KNOTS) + 1)
    knots = scope.remember(lambda: np.unique(_quantiles(present, probabilities)))
    if len(knots) < 2:
        raise CflstatError("it needs values that vary.")
    spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    return _columns(_linear_beyond(spline, values, knots[0], knots[-1]))


def _columns(matrix: np.ndarray) -> list[Vector]:
    return [Vector(Kind.NUMBER, np.ascontiguousarray(values), per_row=True) for values in matrix.T]
