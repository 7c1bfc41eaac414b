"""exact_partitions(): the partitions of a known discrete model."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN

from cflstat._base.errors import CflstatError, fraction
from cflstat._base.limits import MAX_MICROSTATES
from cflstat._base.spelling import arg
from cflstat.learn.bins import check_bins
from cflstat.report.results import ExactPartitions, coarsens

_ROUNDING = 1e-6


def exact_partitions(
    p_z: Any, p_x_given_z: Any, p_y_given_xz: Any, *, bins: Any = None, tolerance: float = 1e-9
) -> ExactPartitions:
    """The observational, causal and confounding partitions of X, where Z confounds X and Y.

    Args:
        p_z: An array indexed [z].
        p_x_given_z: An array indexed [z, x].
        p_y_given_xz: An array indexed [z, x, y]. With `bins`, Y is continuous and this is its
            distribution function: a SciPy distribution whose parameters are indexed [z, x], a
            function from an edge to such an array, or those arrays stacked as [z, x, edge].
        bins: The inner edges of intervals (a, b].
        tolerance: Probabilities that differ by no more than this count as equal.
    """
    tolerance = fraction("tolerance", tolerance)
    z, x = _chances("p_z", p_z, "z"), _chances("p_x_given_z", p_x_given_z, "zx")
    y = _chances(
        "p_y_given_xz", p_y_given_xz if bins is None else _binned(p_y_given_xz, bins), "zxy"
    )
    if x.shape[0] != len(z) or y.shape[:2] != x.shape:
        raise CflstatError(
            f"The shapes {z.shape}, {x.shape} and {y.shape} do not agree. They must be [z], [z, x]"
            " and [z, x, y]."
        )
    joint = z[:, None] * x
    if not (seen := joint.sum(axis=0)).all():
        raise CflstatError(
            f"X never takes its value number {seen.argmin() + 1}, so P(Y|X) is undefined there."
            " Remove that value."
        )
    observed = np.einsum("zx,zxy->xy", joint / seen, y)
    forced = np.einsum("z,zxy->xy", z, y)
    found = {
        "observational": _equal_rows(observed, tolerance),
        "causal": _equal_rows(forced, tolerance),
        "confounding": _equal_rows(x[z > 0].T, tolerance),
    }
    holds = coarsens(found["causal"], found["observational"])
    note = (
        "The causal partition coarsens the observational one, as it does for almost every model."
        if holds
        else "The causal partition does not coarsen the observational one: confounding exactly"
        " cancels a causal difference, so observation alone would merge distinct causes."
    )
    return ExactPartitions(
        "Partitions of the values of X",
        pd.DataFrame({"x": np.arange(1, len(seen) + 1), **found}),
        (note,),
        **found,
        outcome_observational=_equal_rows(observed.T, tolerance),
        outcome_causal=_equal_rows(forced.T, tolerance),
        p_y_given_x=observed,
        p_y_do_x=forced,
    )


def _chances(name: str, given: Any, axes: str) -> np.ndarray:
    try:
        array = np.asarray(given, float)
    except TypeError, ValueError:
        array = np.zeros(0)
    if array.ndim != len(axes) or not array.size:
        raise CflstatError(
            f"{name} must be an array of numbers indexed [{', '.join(axes)}]."
            + f" For a continuous outcome, give {arg('bins')}." * (len(axes) == 3)
        )
    if max(array.shape) > MAX_MICROSTATES:
        raise CflstatError(
            f"{name} has a variable with over {MAX_MICROSTATES:,} values, the limit."
        )
    if not (array >= -1e-12).all():
        raise CflstatError(f"{name} holds negative or missing values. Probabilities are 0 to 1.")
    sums = array.sum(axis=-1, keepdims=True)
    if (off := np.abs(sums - 1)).max() > _ROUNDING:
        place = zip(axes[:-1], np.unravel_index(off.argmax(), off.shape), strict=False)
        where = ", ".join(f"{axis} number {at + 1}" for axis, at in place)
        raise CflstatError(
            f"{name} must sum to 1 over {axes[-1]}, but sums to {sums.flat[off.argmax()]:.7g}"
            f"{' at ' * bool(where)}{where}. Check the order of its axes, or normalise it."
        )
    return array / sums


def _binned(distribution: Any, bins: Any) -> np.ndarray:
    edges = check_bins(np.atleast_1d(bins))
    assert isinstance(edges, list)
    function = getattr(distribution, "cdf", distribution)
    below = np.stack([function(edge) for edge in edges], -1) if callable(function) else function
    if np.shape(below)[-1:] != (len(edges),):
        raise CflstatError(
            f"With {arg('bins')}, p_y_given_xz must give P(Y <= edge) for each edge."
        )
    return np.diff(below, axis=-1, prepend=0, append=1)


def _equal_rows(table: np.ndarray, tolerance: float) -> np.ndarray:
    """Classes of equal rows, numbered from 1 in order of appearance."""
    # Rounding only shrinks the job: equal rows that it parts are joined again.
    _, first, which = np.unique((8 * table / tolerance).round() + 0.0, True, True, axis=0)
    linker = DBSCAN(tolerance, min_samples=1, metric="chebyshev", algorithm="ball_tree")
    return pd.factorize(linker.fit_predict(table[first])[which.ravel()])[0] + 1
