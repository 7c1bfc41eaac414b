"""Partitions of probabilities that are known, not estimated: `exact_partitions`, `regularity`."""

from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, fraction
from cflstat._base.limits import MAX_MICROSTATES
from cflstat._base.spelling import arg
from cflstat.coarsening.exact import model_partitions
from cflstat.coarsening.regularity import regularity_table
from cflstat.learn.bins import check_bins
from cflstat.report import coarsening as words
from cflstat.report.results import ExactPartitions, Report, coarsens

# Probabilities in single precision, or typed to seven decimals, sum to 1 within this.
_SUM_TOLERANCE = 1e-6
# A difference of two values of a distribution function can fall this far below 0 by rounding.
_NEGATIVE_TOLERANCE = 1e-12


def exact_partitions(
    p_z: Any, p_x_given_z: Any, p_y_given_xz: Any, *, bins: Any = None, tolerance: float = 1e-9
) -> ExactPartitions:
    """The observational, causal and confounding partitions of X, where Z confounds X and Y.

    Parameters
    ----------
    p_z : array_like
        P(z), indexed [z].
    p_x_given_z : array_like
        P(x | z), indexed [z, x].
    p_y_given_xz : array_like, SciPy distribution or callable
        P(y | x, z), indexed [z, x, y]. With `bins`, Y is continuous and this is its distribution
        function: a SciPy distribution whose parameters are indexed [z, x], a function from an edge
        to such an array, or those arrays stacked as [z, x, edge].
    bins : array_like, optional
        The inner edges of the intervals (a, b] into which a continuous Y is cut.
    tolerance : float, default 1e-9
        Probabilities that differ by no more than this count as equal. So do those that a chain of
        such differences joins.

    Returns
    -------
    ExactPartitions
        `observational`, `causal` and `confounding` give the class, from 1, of every value of X, and
        `outcome_observational` and `outcome_causal` that of every value or bin of Y.
        `p_y_given_x` and `p_y_do_x` are indexed [x, y]. `coarsens` compares two partitions.

    See Also
    --------
    regularity : How nearly a partition holds where no exact one is coarse enough.

    Notes
    -----
    Two values of X share an observational class if they have the same P(y | x) for every y, a
    causal class if they have the same P(y | do(x)), and a confounding class if they have the same
    P(x | z) for every possible z, where ::

        P(y | x) = sum_z P(z | x) P(y | x, z),
        P(y | do(x)) = sum_z P(z) P(y | x, z).

    Two values of Y share a class if their probabilities are the same for every x. By the causal
    coarsening theorem [1]_, the causal partition coarsens the observational one in all models but a
    set of measure zero. That holds for a binned outcome too [2]_.

    References
    ----------
    .. [1] Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
       Behaviormetrika 44, 137-164.
    .. [2] Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social
       sciences. Preprint.

    Examples
    --------
    The first two values of X have the same effect, and only confounding sets them apart.

    >>> import cflstat as cs
    >>> partitions = cs.exact_partitions(
    ...     p_z=[0.5, 0.5],
    ...     p_x_given_z=[[0.6, 0.2, 0.2], [0.2, 0.6, 0.2]],
    ...     p_y_given_xz=[
    ...         [[0.9, 0.1], [0.9, 0.1], [0.4, 0.6]],
    ...         [[0.7, 0.3], [0.7, 0.3], [0.2, 0.8]],
    ...     ],
    ... )
    >>> partitions.observational.tolist(), partitions.causal.tolist()
    ([1, 2, 3], [1, 1, 2])
    >>> partitions.coarsens("causal", "observational")
    True
    """
    tolerance = fraction("tolerance", tolerance)
    p_z = _distribution("p_z", p_z, axes="z")
    p_x_given_z = _distribution("p_x_given_z", p_x_given_z, axes="zx")
    if bins is not None:
        p_y_given_xz = _bin_probabilities(p_y_given_xz, bins)
    p_y_given_xz = _distribution("p_y_given_xz", p_y_given_xz, axes="zxy")
    if len(p_x_given_z) != len(p_z) or p_y_given_xz.shape[:2] != p_x_given_z.shape:
        raise CflstatError(
            f"The shapes {p_z.shape}, {p_x_given_z.shape} and {p_y_given_xz.shape} do not agree."
            " They must be [z], [z, x] and [z, x, y]."
        )

    partitions = model_partitions(p_z, p_x_given_z, p_y_given_xz, tolerance)
    table = pd.DataFrame(
        {
            "x": np.arange(1, len(partitions.causal) + 1),
            "observational": partitions.observational,
            "causal": partitions.causal,
            "confounding": partitions.confounding,
        }
    )
    note = words.coarsening_theorem(coarsens(partitions.causal, partitions.observational))
    return ExactPartitions(words.EXACT_TITLE, table, (note,), **vars(partitions))


def regularity(
    p_y_given_x: Any, causes: Any = None, outcomes: Any = None, *, epsilon: float | None = None
) -> Report:
    """Bounds on the least ε for which each pair of cause and outcome macrostates is ε-regular.

    Parameters
    ----------
    p_y_given_x : array_like
        A table of probabilities, indexed [x, y].
    causes : array_like, optional
        Each row's macrostate. By default all rows form one.
    outcomes : array_like, optional
        Each column's macrostate. By default all columns form one.
    epsilon : float, optional
        Adds the column `regular`, which says whether the pair is regular at this ε: "yes", "no",
        or "undecided" if ε lies between the bounds.

    Returns
    -------
    Report
        A row for each pair, with its mean probability (`density`) and the bounds `lower` and
        `upper`. `witness_causes` and `witness_outcomes` are the shares of its rows and columns in
        the sub-block that attains `lower`.

    See Also
    --------
    Fit.regularity : The same for the estimated probabilities of a fit.

    Notes
    -----
    A pair of macrostates marks out a block of the table. It is ε-regular [1]_ [2]_ if every
    sub-block with over a share ε of its rows and of its columns has a mean within ε of the block's.
    The least such ε is the maximum over sub-blocks of ::

        min(|mean of the sub-block - mean of the block|, share of rows, share of columns).

    It is exact if the block has at most 8 rows or at most 8 columns. Otherwise `lower` comes from a
    local search, and `upper` from the block's sorted entries and its largest singular value.

    References
    ----------
    .. [1] Szemerédi, E. (1978). Regular partitions of graphs. In Problèmes combinatoires et théorie
       des graphes, Colloques Internationaux du CNRS 260, 399-401.
    .. [2] Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social
       sciences. Preprint.

    Examples
    --------
    >>> import cflstat as cs
    >>> p_y_given_x = [[0.2, 0.8], [0.3, 0.7], [0.9, 0.1]]
    >>> pairs = cs.regularity(p_y_given_x, causes=[1, 1, 2], outcomes=[1, 2], epsilon=0.01).tidy()
    >>> pairs["upper"].round(2).tolist()
    [0.05, 0.05, 0.0, 0.0]
    >>> pairs["regular"].tolist()
    ['no', 'no', 'yes', 'yes']
    """
    table = _numbers(p_y_given_x, dimensions=2)
    if table is None or not ((table >= 0) & (table <= 1)).all():
        raise CflstatError("p_y_given_x must be a table of probabilities, indexed [x, y].")
    causes = _macrostates(causes, table.shape[0])
    outcomes = _macrostates(outcomes, table.shape[1])
    if epsilon is not None:
        epsilon = fraction("epsilon", epsilon)
    bounds = regularity_table(table, causes, outcomes, epsilon)
    return Report(words.REGULARITY_TITLE, words.worded_regularity(bounds), (words.REGULARITY,))


def _numbers(given: Any, dimensions: int) -> np.ndarray | None:
    """None unless it is an array of numbers with so many dimensions, and not empty."""
    try:
        array = np.asarray(given, float)
    except TypeError, ValueError:
        return None
    return array if array.ndim == dimensions and array.size else None


def _macrostates(given: Any, size: int) -> np.ndarray:
    if given is None:
        return np.ones(size, int)
    labels = np.ravel(given)
    if len(labels) != size or pd.isna(labels).any():
        raise CflstatError(
            f"Give one label for each row in {arg('causes')}, and each column in {arg('outcomes')}."
        )
    return labels


def _distribution(name: str, given: Any, axes: str) -> np.ndarray:
    """Probabilities that sum to exactly 1 over the last of the `axes`, a letter each."""
    array = _numbers(given, len(axes))
    if array is None:
        message = f"{name} must be an array of numbers indexed [{', '.join(axes)}]."
        if "y" in axes:
            message += f" For a continuous outcome, give {arg('bins')}."
        raise CflstatError(message)
    if max(array.shape) > MAX_MICROSTATES:
        raise CflstatError(
            f"{name} has a variable with over {MAX_MICROSTATES:,} values, the limit."
        )
    if not (array >= -_NEGATIVE_TOLERANCE).all():
        raise CflstatError(f"{name} holds negative or missing values. Probabilities are 0 to 1.")

    sums = array.sum(axis=-1, keepdims=True)
    worst = np.unravel_index(np.abs(sums - 1).argmax(), sums.shape)
    if abs(sums[worst] - 1) > _SUM_TOLERANCE:
        message = f"{name} must sum to 1 over {axes[-1]}, but sums to {sums[worst]:.7g}"
        if len(axes) > 1:
            place = zip(axes[:-1], worst[:-1], strict=True)
            message += " at " + ", ".join(f"{axis} number {at + 1}" for axis, at in place)
        raise CflstatError(f"{message}. Check the order of its axes, or normalise it.")
    return array / sums


def _bin_probabilities(distribution: Any, bins: Any) -> np.ndarray:
    """P(a < Y <= b | x, z) for each bin (a, b], from P(Y <= edge | x, z)."""
    edges = check_bins(np.atleast_1d(bins))
    assert isinstance(edges, list)
    cdf = getattr(distribution, "cdf", distribution)
    cumulative = np.stack([cdf(edge) for edge in edges], axis=-1) if callable(cdf) else cdf
    if np.shape(cumulative)[-1:] != (len(edges),):
        raise CflstatError(
            f"With {arg('bins')}, p_y_given_xz must give P(Y <= edge) for each edge."
        )
    return np.diff(cumulative, axis=-1, prepend=0, append=1)
