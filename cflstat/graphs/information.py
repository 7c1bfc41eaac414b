"""Entropy, mutual information and unique information of discrete variables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_NODE_LEVELS, MAX_UNIQUE_INFORMATION_CELLS
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.data.study import read_weights
from cflstat.data.table import Table
from cflstat.report.graph_facts import Group

type Names = str | int | Sequence[str | int]

# Past this, codes of cells are renumbered, so that one more variable cannot overflow 64 bits.
_LARGEST_CELL_CODE = 2**50
_MOST_CACHED_CODES = 20_000_000  # 160 MB


def entropy(data: Any, of: Names, given: Names = (), *, weights: str | None = None) -> float:
    """The entropy H(of | given) of discrete variables, in bits.

    Parameters
    ----------
    data : table or ndarray
        A table of discrete columns, whose incomplete rows are left out. Or an array of joint
        probabilities, whose variables are the numbers of its axes.
    of : str, int or sequence of them
        The variables Y.
    given : str, int or sequence of them, optional
        The variables Z to condition on.
    weights : str, optional
        The column of each row's probability or count. By default rows are equally likely.

    Returns
    -------
    float

    Notes
    -----
    ``H(Y | Z) = -sum p(y, z) log2 p(y | z)``. On a sample, this plug-in estimate is biased low.

    References
    ----------
    Cover, T. M. and Thomas, J. A. (2006). Elements of Information Theory, 2nd edition. Wiley.

    Examples
    --------
    >>> import cflstat as cs
    >>> import pandas as pd
    >>> table = pd.DataFrame({"y": [0, 1, 2, 3], "z": [0, 0, 1, 1]})
    >>> round(cs.graphs.entropy(table, "y"), 3)
    2.0
    >>> round(cs.graphs.entropy(table, "y", given="z"), 3)
    1.0
    """
    counts, (y, z) = read_counts(data, weights, of, given)
    return counts.entropy(y, z) / math.log(2)


def mutual_information(
    data: Any, target: Names, source: Names, given: Names = (), *, weights: str | None = None
) -> float:
    """The mutual information I(target; source | given) of discrete variables, in bits.

    Parameters
    ----------
    data : table or ndarray
        The distribution, as for `entropy`.
    target, source : str, int or sequence of them
        The variables Y and X. Swapping them changes nothing.
    given : str, int or sequence of them, optional
        The variables Z to condition on.
    weights : str, optional
        The column of each row's probability or count. By default rows are equally likely.

    Returns
    -------
    float
        Zero if and only if Y and X are independent given Z.

    Notes
    -----
    ``I(Y; X | Z) = H(Y | Z) - H(Y | X, Z)``, at the table's own frequencies.

    References
    ----------
    Cover, T. M. and Thomas, J. A. (2006). Elements of Information Theory, 2nd edition. Wiley.

    Examples
    --------
    >>> import cflstat as cs
    >>> import pandas as pd
    >>> xor = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]})
    >>> round(cs.graphs.mutual_information(xor, "y", "a"), 3)
    0.0
    >>> round(cs.graphs.mutual_information(xor, "y", "a", given="b"), 3)
    1.0
    """
    counts, (y, x, z) = read_counts(data, weights, target, source, given)
    return counts.mutual_information(y, x, z) / math.log(2)


def unique_information(
    data: Any,
    target: Names,
    source: Names,
    without: Names,
    given: Names = (),
    *,
    weights: str | None = None,
) -> float:
    """The information about `target` that `source` has and `without` lacks, in bits.

    Parameters
    ----------
    data : table or ndarray
        The distribution, as for `entropy`.
    target : str, int or sequence of them
        The variables Y.
    source : str, int or sequence of them
        The variables X whose information is measured.
    without : str, int or sequence of them
        The variables D whose information does not count.
    given : str, int or sequence of them, optional
        The variables E to condition on.
    weights : str, optional
        The column of each row's probability or count. By default rows are equally likely.

    Returns
    -------
    float
        Between 0 and the lesser of ``I(Y; X | E)`` and ``I(Y; X | D, E)``.

    Notes
    -----
    ``UI(Y; X \\ D | E) = min I_Q(Y; X | D, E)``, over the distributions Q that have the data's
    (Y, X, E) and (Y, D, E) margins. It is found by an exponential-cone program for each value of E.

    References
    ----------
    Bertschinger, N., Rauh, J., Olbrich, E., Jost, J. and Ay, N. (2014). Quantifying unique
    information. Entropy 16, 2161-2183.

    Chicharro, D. and Nguyen, J. K. (2024). Causal structure learning with conditional and unique
    information groups-decomposition inequalities. Entropy 26, 440.

    Examples
    --------
    >>> import cflstat as cs
    >>> import pandas as pd
    >>> table = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 2, 3]})
    >>> round(cs.graphs.unique_information(table, "y", "a", without="b"), 3)
    1.0
    >>> round(cs.graphs.unique_information(table.assign(b=table["a"]), "y", "a", without="b"), 3)
    0.0
    """
    counts, (y, x, d, e) = read_counts(data, weights, target, source, without, given)
    return counts.unique_information(y, x, d, e) / math.log(2)


@dataclass(frozen=True, eq=False)
class Counts:
    """A sparse contingency table. Information is in nats.

    Each row is a distinct combination of the factors' `codes`, and has a `mass`: its count or its
    total weight. `levels` is each factor's number of levels.
    """

    codes: Mapping[str, np.ndarray]
    levels: Mapping[str, int]
    mass: np.ndarray
    _cells: dict[frozenset[str], np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, factors: Sequence[Column], weights: np.ndarray | None = None) -> Counts:
        levels = {factor.name: len(factor.levels or ()) for factor in factors}
        codes = {factor.name: factor.codes for factor in factors}
        unmerged = cls(codes, levels, np.ones(len(factors[0])))
        _, first_rows, cells = np.unique(
            unmerged.cells(tuple(levels)), return_index=True, return_inverse=True
        )
        distinct = {name: values[first_rows] for name, values in codes.items()}
        return cls(distinct, levels, np.bincount(cells, weights).astype(float))

    def cells(self, names: Sequence[str]) -> np.ndarray:
        """Each row's combination of these variables, numbered from 0 without gaps."""
        key = frozenset(names)
        if key in self._cells:
            return self._cells[key]
        combined = np.zeros(len(self.mass), np.int64)
        code_limit = 1
        for name in sorted(key):
            combined = combined * self.levels[name] + self.codes[name]
            code_limit *= self.levels[name]
            if code_limit > _LARGEST_CELL_CODE:
                combined = _renumbered(combined)
                code_limit = len(combined)
        if len(self._cells) * len(combined) > _MOST_CACHED_CODES:
            self._cells.clear()
        self._cells[key] = _renumbered(combined)
        return self._cells[key]

    def margin(self, names: Sequence[str]) -> np.ndarray:
        """For each row, the mass of all rows that agree with it on these variables."""
        cells = self.cells(names)
        return np.bincount(cells, self.mass)[cells]

    def possible_cells(self, names: Sequence[str]) -> int:
        """The combinations of these variables' levels, whether or not they occur."""
        return math.prod(self.levels[name] for name in names)

    def table(self, *axes: Sequence[str]) -> np.ndarray:
        """The dense table of masses, with an axis for each group of variables."""
        cells = [self.cells(names) for names in axes]
        shape = [int(axis.max()) + 1 for axis in cells]
        flat = np.bincount(np.ravel_multi_index(cells, shape), self.mass, math.prod(shape))
        return flat.reshape(shape)

    def table_size(self, *axes: Sequence[str]) -> int:
        """The number of entries that `table` would have."""
        return math.prod(int(self.cells(names).max()) + 1 for names in axes)

    def entropy(self, y: Group, given: Group) -> float:
        """H(y | given), as the mean of -log p(y | given)."""
        losses = np.log(self.margin(given) / self.margin(y + given))
        return float(np.average(losses, weights=self.mass))

    def mutual_information(self, y: Group, x: Group, given: Group) -> float:
        """I(y; x | given), which only rounding could make negative."""
        return max(self.entropy(y, given) - self.entropy(y, x + given), 0)

    def unique_information(self, y: Group, x: Group, d: Group, e: Group) -> float:
        """UI(y; x \\ d | e) = H(y | d, e) - max_Q H_Q(y | x, d, e)."""
        if self.table_size(e, y, x, d) > MAX_UNIQUE_INFORMATION_CELLS:
            raise CflstatError(
                f"Unique information takes at most {MAX_UNIQUE_INFORMATION_CELLS:,} combinations of"
                " levels. Merge some."
            )
        strata = self.table(e, y, x, d)
        total_loss = sum((stratum * dual_losses(stratum)).sum() for stratum in strata)
        unique = self.entropy(y, d + e) - total_loss / self.mass.sum()
        # The solver's tolerance could take it just outside its bounds.
        upper = min(self.mutual_information(y, x, e), self.mutual_information(y, x, d + e))
        return float(np.clip(unique, 0, upper))


def dual_losses(table: np.ndarray) -> np.ndarray:
    """The losses a(y, x) + b(y, d) that solve the dual of unique information's program.

    For masses indexed [y, x, d], with distribution P, let M be the largest H_Q(Y | X, D) among the
    distributions Q with P's (Y, X) and (Y, D) margins. By duality (Makkeh, Theis and Vicente 2018)

        M = min  sum P(y, x) a(y, x) + sum P(y, d) b(y, d)
            subject to  sum_y exp(-a(y, x) - b(y, d)) <= 1  for every (x, d).

    So M is the mean of these losses under P. Cells that the margins rule out get 0.
    """
    p_yx = table.sum(axis=2) / table.sum()
    p_yd = table.sum(axis=1) / table.sum()
    possible = (p_yx[:, :, None] > 0) & (p_yd[:, None, :] > 0)
    losses = np.full(table.shape, np.inf)
    losses[possible] = _solve_dual(p_yx, p_yd, possible)
    # The shift makes the losses feasible, so they bound M even if the solver stopped short.
    shift = special.logsumexp(-losses, axis=0).max()
    return np.where(possible, losses + shift, 0)


def _solve_dual(p_yx: np.ndarray, p_yd: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """a + b in each possible cell.

    The variables v are all a, all b, and for each cell a bound t >= exp(-a - b). Clarabel needs
    `constants - matrix @ v` to lie in the cones: first 1 - sum_y t >= 0 for each (x, d), and then
    (-a - b, 1, t) in an exponential cone for each cell.
    """
    import clarabel

    _, x_levels, d_levels = possible.shape
    y, x, d = np.nonzero(possible)
    cells = len(y)
    pairs = x_levels * d_levels
    a_columns = y * x_levels + x
    b_columns = p_yx.size + y * d_levels + d
    t_columns = p_yx.size + p_yd.size + np.arange(cells)
    variables = p_yx.size + p_yd.size + cells
    sum_rows = x * d_levels + d
    cone_rows = pairs + 3 * np.arange(cells)

    rows = np.concatenate([sum_rows, cone_rows, cone_rows, cone_rows + 2])
    columns = np.concatenate([t_columns, a_columns, b_columns, t_columns])
    signs = np.repeat([1.0, 1.0, 1.0, -1.0], cells)
    matrix = sparse.csc_matrix((signs, (rows, columns)), (pairs + 3 * cells, variables))
    constants = np.concatenate([np.ones(pairs), np.tile([0.0, 1.0, 0.0], cells)])
    cones = [clarabel.NonnegativeConeT(pairs), *[clarabel.ExponentialConeT()] * cells]
    linear_cost = np.concatenate([p_yx.ravel(), p_yd.ravel(), np.zeros(cells)])
    quadratic_cost = sparse.csc_matrix((variables, variables))

    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solver = clarabel.DefaultSolver(quadratic_cost, linear_cost, matrix, constants, cones, settings)
    solution = np.array(solver.solve().x)
    return solution[a_columns] + solution[b_columns]


def read_counts(data: Any, weights: str | None, *roles: Names) -> tuple[Counts, list[Group]]:
    """The complete rows of the variables in all `roles`, and each role as a tuple of names."""
    groups = [tuple(map(str, np.ravel(np.array(role, object)))) for role in roles]
    if isinstance(data, np.ndarray):
        if weights is not None:
            raise CflstatError(f"An array holds its own weights. Leave {arg('weights')} out.")
        cells = pd.DataFrame(np.indices(data.shape).reshape(data.ndim, -1).T)
        data = cells.assign(mass=data.ravel())
        weights = "mass"
    table = Table(data)
    names = dict.fromkeys(name for group in groups for name in group)
    factors = [table.factor(name) for name in names]
    weight_column = read_weights(table, weights)
    for factor in factors:
        if len(factor.levels or ()) > MAX_NODE_LEVELS:
            raise CflstatError(f"{factor.name!r} has over {MAX_NODE_LEVELS} values. Bin it first.")

    usable = ~np.any([factor.missing for factor in factors], axis=0)
    if weight_column is not None:
        usable = usable & (weight_column.values > 0)
    rows = np.flatnonzero(usable)
    if not groups[0] or not len(rows):
        raise CflstatError("Name at least one variable, and give rows that have them all.")
    row_weights = None if weight_column is None else weight_column.values[rows]
    return Counts.of([factor.take(rows) for factor in factors], row_weights), groups


def _renumbered(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]
