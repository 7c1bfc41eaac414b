"""Tests of independence: all those given at most one node at once, and single ones in strata."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cflstat._base.runtime import chunks, one_thread
from cflstat.data.column import Column
from cflstat.graphs.nodes import read_variables
from cflstat.graphs.separation import distinct, queries

# A number with few values is usually a code. With more, a linear test has far fewer parameters.
MOST_DISCRETE_VALUES = 5
_CHUNK_ROWS = 20_000  # bounds the memory for dummies

# Guards against rounding.
_SMALLEST_VARIANCE = 1e-300
_ZERO_PARTIAL_VARIANCE = 1e-10
_LARGEST_SQUARED_CORRELATION = 1 - 1e-15
_TIE_TOLERANCE = 1e-9

# The chi-square approximation stands if every expected count is twice Cochran's usual 5, or if its
# p-value is too large to bear on a verdict.
_LEAST_EXPECTED_COUNT = 10
_LARGEST_P_VALUE_CHECKED = 0.25
# More tables are drawn until this many are as extreme, which gives p to about a third of itself.
_ENOUGH_EXTREME_TABLES = 10
_DRAWS = (400, 4_000, 40_000)
_MOST_DRAWN_CELLS = 20_000_000  # bounds the time


class Correlations(NamedTuple):
    """Between all numbers and dummies. Node i has the columns `starts[i]:starts[i + 1]`."""

    matrix: np.ndarray
    starts: np.ndarray


def independence_tests(data: Any, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Test every pair of columns for independence, alone and given each other column.

    Parameters
    ----------
    data : table
        Independent rows; incomplete ones are left out. Factors, and numbers with at most five
        values, are discrete.
    columns : sequence of str, optional
        The columns to test. By default all.

    Returns
    -------
    pandas.DataFrame
        A row for each test, with the columns `x`, `y`, `given` (empty text for none) and `p_value`.
        The p-values are not adjusted for their number.

    Notes
    -----
    If all the columns of a test are discrete, it is Pearson's chi-square test, with statistics and
    degrees of freedom summed over the levels of `given`.

    Otherwise factors become dummies, and the q columns of `given` are partialled out linearly. Two
    single columns with the partial correlation r get Fisher's z, ``sqrt(n - q - 3) arctanh(r)``.
    Blocks of a and b columns get Pillai's trace V, the sum of their squared canonical correlations,
    and ``(n - q - 1) V`` is referred to chi-square with ``a b`` degrees of freedom. These tests see
    only linear dependence between numbers.

    References
    ----------
    Fisher, R. A. (1924). The distribution of the partial correlation coefficient. Metron 3,
    329-332.

    Pillai, K. C. S. (1955). Some new test criteria in multivariate analysis. The Annals of
    Mathematical Statistics 26, 117-121.

    Examples
    --------
    >>> import cflstat as cs
    >>> import numpy as np, pandas as pd
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> tests = cs.graphs.independence_tests(pd.DataFrame({"a": a, "b": b, "c": a + b + noise}))
    >>> len(tests)
    6
    >>> tests.query("p_value > 0.001")[["x", "y", "given"]].to_numpy().tolist()
    [['a', 'b', '']]
    """
    variables = read_variables(data)
    nodes = variables.nodes(list(columns or variables.names), MOST_DISCRETE_VALUES)
    with one_thread():
        p_values = query_p_values(nodes.columns, correlate(nodes.columns))
    z, y, x = np.nonzero(queries(len(nodes.names)))
    names = np.array([*nodes.names, ""])
    return pd.DataFrame(
        {"x": names[x], "y": names[y], "given": names[z], "p_value": p_values[z, y, x]}
    )


def correlate(columns: Sequence[Column]) -> Correlations:
    """The correlations of numbers, and of a dummy for each level of a factor but the first."""
    widths = [len(column.levels) - 1 if column.levels else 1 for column in columns]
    starts = np.cumsum([0, *widths])
    scaled = [column if column.levels else _centred_and_scaled(column) for column in columns]
    products = np.zeros((starts[-1], starts[-1]))
    sums = np.zeros(starts[-1])
    for rows in chunks(len(columns[0]), _CHUNK_ROWS):
        parts = [part for column in scaled for part in column.take(rows).indicators(True)]
        x = np.array([part.values for part in parts])
        products += x @ x.T
        sums += x.sum(axis=1)
    covariance = products - np.outer(sums, sums) / len(columns[0])
    sd = np.sqrt(np.maximum(np.diag(covariance), _SMALLEST_VARIANCE))
    return Correlations(covariance / np.outer(sd, sd), starts)


def query_p_values(columns: Sequence[Column], correlations: Correlations) -> np.ndarray:
    """The tests of `independence_tests` as [z, x, y], where the last z stands for no node."""
    nodes = len(columns)
    p_values = np.ones((nodes + 1, nodes, nodes))
    discrete = [index for index, column in enumerate(columns) if column.levels]
    if len(discrete) < nodes:
        blocks = [slice(start, stop) for start, stop in pairwise(correlations.starts)]
        for z, given in enumerate([*blocks, slice(0, 0)]):
            p_values[z] = _partial_correlation_tests(correlations, given, len(columns[0]))
    if len(discrete) > 1:
        factors = [columns[index] for index in discrete]
        p_values[np.ix_([*discrete, nodes], discrete, discrete)] = _chi_square_tests(factors)
    return np.where(distinct(nodes), p_values, 1)


def stratified_pearson_test(tables: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Pearson's statistic, sum (O - E)^2 / E, for counts as strata by x by y, and its p-value.

    Where small counts make the chi-square law doubtful, the p-value comes from B random tables with
    the same margins in each stratum. It is (b + 1) / (B + 1) if b of them are as extreme (Phipson
    and Smyth 2010).
    """
    x_levels = np.count_nonzero(tables.sum(axis=2), axis=1)
    y_levels = np.count_nonzero(tables.sum(axis=1), axis=1)
    df = (x_levels - 1) * (y_levels - 1)
    tables = tables[df > 0]
    if not len(tables):
        return 0.0, 1.0
    x_totals, y_totals = tables.sum(axis=2), tables.sum(axis=1)
    expected = x_totals[:, :, None] * y_totals[:, None, :] / x_totals.sum(axis=1)[:, None, None]
    reciprocals = np.divide(1, expected, out=np.zeros(expected.shape), where=expected > 0)
    statistic = float(((tables - expected) ** 2 * reciprocals).sum())
    p_value = float(special.chdtrc(df.sum(), statistic))
    if p_value > _LARGEST_P_VALUE_CHECKED or expected[expected > 0].min() >= _LEAST_EXPECTED_COUNT:
        return statistic, p_value

    affordable = max(_MOST_DRAWN_CELLS // tables.size, _DRAWS[0])
    for wanted in _DRAWS:
        draws = min(wanted, affordable)
        null_statistics = np.zeros(draws)
        for x_margin, y_margin in zip(x_totals, y_totals, strict=True):
            null_statistics += _null_statistics(x_margin, y_margin, draws, rng)
        extreme = int((null_statistics >= statistic - _TIE_TOLERANCE).sum())
        if extreme >= _ENOUGH_EXTREME_TABLES:
            break
    return statistic, (extreme + 1) / (draws + 1)


def _null_statistics(
    x_margin: np.ndarray, y_margin: np.ndarray, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Pearson's statistic for random tables with these margins, under independence."""
    from scipy.stats import random_table  # slow to import, and seldom needed

    x_margin, y_margin = x_margin[x_margin > 0], y_margin[y_margin > 0]
    expected = np.outer(x_margin, y_margin) / x_margin.sum()
    tables = random_table.rvs(x_margin, y_margin, size=draws, random_state=rng)
    return ((tables - expected) ** 2 / expected).sum(axis=(1, 2))


def _centred_and_scaled(column: Column) -> Column:
    """So that sums of squares neither cancel nor overflow."""
    return Column(column.name, (column.values - column.values.mean()) / np.ptp(column.values))


def _partial_correlation_tests(correlations: Correlations, given: slice, rows: int) -> np.ndarray:
    """[x, y]: the p-values of Fisher's z or Pillai's trace, with `given` columns partialled out."""
    matrix, starts = correlations
    with_given = matrix[:, given]
    partial = matrix - with_given @ np.linalg.pinv(with_given[given], hermitian=True) @ with_given.T
    # Once each node's block is whitened, a pair's sum of squares is Pillai's trace.
    whitener = np.diag(_inverse_root(np.diag(partial)))
    for start, stop in pairwise(starts):
        if stop - start > 1:
            eigenvalues, eigenvectors = np.linalg.eigh(partial[start:stop, start:stop])
            whitener[start:stop, start:stop] = eigenvectors * _inverse_root(eigenvalues)
    trace = _block_sums((whitener.T @ partial @ whitener) ** 2, starts)

    fisher_df = max(rows - with_given.shape[1] - 3, 1)  # n - q - 3
    r = np.sqrt(trace.clip(0, _LARGEST_SQUARED_CORRELATION))
    squared_z = fisher_df * np.arctanh(r) ** 2
    pillai = (fisher_df + 2) * trace  # (n - q - 1) V
    df = np.outer(np.diff(starts), np.diff(starts))
    return special.chdtrc(df, np.where(df == 1, squared_z, pillai))


def _chi_square_tests(factors: Sequence[Column]) -> np.ndarray:
    """[z, x, y]: the p-values of Pearson's test, summed over the levels of z.

    In a stratum of n rows, the statistic is n (sum N_xy^2 / (N_x N_y) - 1). Only the levels that
    occur there count towards its degrees of freedom.
    """
    starts = np.cumsum([0, *(len(factor.levels or ()) for factor in factors)])
    codes = np.array([factor.codes for factor in factors], np.int32).T
    dummy_columns = codes + starts[:-1].astype(np.int32)
    one_stratum = np.zeros(len(codes), np.int32)
    p_values = []
    for strata in [*codes.T, one_stratum]:
        statistic = np.zeros((len(factors), len(factors)))
        df = np.zeros_like(statistic)
        for level in np.unique(strata):
            stratum = dummy_columns[strata == level]
            counts = _all_two_way_tables(stratum, starts[-1])
            margins = np.diag(counts)
            ratios = counts**2 / np.maximum(np.outer(margins, margins), 1)
            statistic += len(stratum) * (_block_sums(ratios, starts) - 1)
            levels = np.add.reduceat((margins > 0).astype(int), starts[:-1])
            df += np.outer(levels - 1, levels - 1)
        p_values.append(np.where(df > 0, special.chdtrc(df.clip(1), statistic.clip(0)), 1))
    return np.array(p_values)


def _all_two_way_tables(dummy_columns: np.ndarray, width: int) -> np.ndarray:
    """The cross-product of all dummies, given which of them are 1 in each row."""
    counts = np.zeros((width, width))
    for rows in chunks(len(dummy_columns), _CHUNK_ROWS):
        ones = dummy_columns[rows]
        dummies = np.zeros((len(ones), width), np.float32)
        np.put_along_axis(dummies, ones, 1, axis=1)
        counts += dummies.T @ dummies
    return counts


def _inverse_root(variances: np.ndarray) -> np.ndarray:
    """1 / sqrt(variance), or 0 for a direction that the given columns determine."""
    roots = variances.clip(_ZERO_PARTIAL_VARIANCE) ** -0.5
    return np.where(variances > _ZERO_PARTIAL_VARIANCE, roots, 0)


def _block_sums(matrix: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(np.add.reduceat(matrix, starts[:-1], 0), starts[:-1], 1)
