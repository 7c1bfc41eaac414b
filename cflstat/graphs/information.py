"""Entropy, mutual information and unique information of discrete variables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse, special

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_NODE_LEVELS, MAX_UNIQUE_INFORMATION_CELLS
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.data.study import read_weights
from cflstat.data.table import Table

Names = str | int | Sequence[str | int]


def entropy(data: Any, of: Names, given: Names = (), *, weights: str | None = None) -> float:
    """H(of | given), in bits.

    `data` is a table of discrete columns, with `weights` if its rows are not equally likely, or
    an array of joint probabilities, whose variables are the numbers of its axes.
    """
    counts, (y, z) = read_counts(data, weights, of, given)
    return counts.entropy(y, z) / math.log(2)


def mutual_information(
    data: Any, target: Names, source: Names, given: Names = (), *, weights: str | None = None
) -> float:
    """I(target; source | given), in bits. See `entropy` for `data`."""
    counts, (y, x, z) = read_counts(data, weights, target, source, given)
    return max(counts.entropy(y, z) - counts.entropy(y, x + z), 0) / math.log(2)


def unique_information(
    data: Any,
    target: Names,
    source: Names,
    without: Names,
    given: Names = (),
    *,
    weights: str | None = None,
) -> float:
    """The bits about `target` that `source` has and `without` lacks (Bertschinger et al. 2014)."""
    counts, (y, x, d, e) = read_counts(data, weights, target, source, without, given)
    return counts.unique(y, x, d, e) / math.log(2)


@dataclass(frozen=True, eq=False)
class Counts:
    """Distinct rows of factors' `codes`, each with its `mass`. Information is in nats."""

    codes: Mapping[str, np.ndarray]
    levels: Mapping[str, int]
    mass: np.ndarray
    _cells: dict[frozenset[str], np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, factors: Sequence[Column], mass: np.ndarray | None = None) -> Counts:
        levels = {factor.name: len(factor.levels or ()) for factor in factors}
        every = cls({one.name: one.codes for one in factors}, levels, np.ones(len(factors[0])))
        _, first, which = np.unique(every.cell(tuple(levels)), True, True)
        codes = {name: own[first] for name, own in every.codes.items()}
        return cls(codes, levels, np.bincount(which, mass).astype(float))

    def cell(self, names: Sequence[str]) -> np.ndarray:
        """Each row's combination of these variables, numbered from 0 without gaps."""
        if (key := frozenset(names)) not in self._cells:
            found, size = np.zeros(len(self.mass), np.int64), 1
            for name in sorted(key):
                found, size = found * self.levels[name] + self.codes[name], size * self.levels[name]
                if size > 2**50:
                    found, size = np.unique(found, return_inverse=True)[1], len(found)
            if len(self._cells) * len(found) > 20_000_000:
                self._cells.clear()
            self._cells[key] = np.unique(found, return_inverse=True)[1]
        return self._cells[key]

    def total(self, names: Sequence[str]) -> np.ndarray:
        """The mass of each row's combination."""
        cell = self.cell(names)
        return np.bincount(cell, self.mass)[cell]

    def tables(self, *axes: Sequence[str]) -> np.ndarray:
        cells = [self.cell(names) for names in axes]
        shape = [int(cell.max()) + 1 for cell in cells]
        flat = np.bincount(np.ravel_multi_index(cells, shape), self.mass, math.prod(shape))
        return flat.reshape(shape)

    def size(self, *axes: Sequence[str]) -> int:
        return math.prod(int(self.cell(names).max()) + 1 for names in axes)

    def entropy(self, y: tuple[str, ...], given: tuple[str, ...]) -> float:
        return float(np.average(np.log(self.total(given) / self.total(y + given)), None, self.mass))

    def unique(
        self, y: tuple[str, ...], x: tuple[str, ...], d: tuple[str, ...], e: tuple[str, ...]
    ) -> float:
        if self.size(e, y, x, d) > MAX_UNIQUE_INFORMATION_CELLS:
            raise CflstatError(
                f"Unique information takes at most {MAX_UNIQUE_INFORMATION_CELLS:,} combinations of"
                " levels. Merge some."
            )
        most = sum((table * dual_losses(table)).sum() for table in self.tables(e, y, x, d))
        ceiling = min(self.entropy(y, s) - self.entropy(y, x + s) for s in (e, d + e))
        return float(np.clip(self.entropy(y, d + e) - most / self.mass.sum(), 0, max(ceiling, 0)))


def dual_losses(table: np.ndarray) -> np.ndarray:
    """For masses indexed [y, x, d]: losses of the form a(y, x) + b(y, d) with the least mean.

    That mean is the most entropy that Y can have given X and D, among distributions with the
    table's (Y, X) and (Y, D) margins. The losses' exp(-loss) sum to at most 1 over y.
    """
    import clarabel

    left, right = (table.sum(axis=axis) / table.sum() for axis in (2, 1))
    possible = (left[:, :, None] > 0) & (right[:, None, :] > 0)
    (y, x, d), pairs = np.nonzero(possible), table.shape[1] * table.shape[2]
    cells, first, second = np.arange(len(y)), y * left.shape[1] + x, y * right.shape[1] + d
    bound = left.size + right.size + cells
    # Rows: the bounds' sum for each (x, d), then (-a - b, 1, bound) in each exponential cone.
    rows = np.r_[x * table.shape[2] + d, np.tile(pairs + 3 * cells, 2), pairs + 3 * cells + 2]
    columns, signs = (
        np.r_[bound, first, left.size + second, bound],
        np.repeat([1.0, 1, 1, -1], len(y)),
    )
    matrix = sparse.csc_matrix((signs, (rows, columns)), (pairs + 3 * len(y), bound[-1] + 1))
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix((matrix.shape[1],) * 2),
        np.r_[left.ravel(), right.ravel(), np.zeros(len(y))],
        matrix,
        np.r_[np.ones(pairs), np.tile([0.0, 1, 0], len(y))],
        [clarabel.NonnegativeConeT(pairs), *[clarabel.ExponentialConeT()] * len(y)],
        settings,
    )
    solution, losses = np.array(solver.solve().x), np.full(table.shape, np.inf)
    losses[possible] = solution[first] + solution[left.size + second]
    # The shift makes them feasible, so the bound holds even where the solver stopped short.
    return np.where(possible, losses + special.logsumexp(-losses, axis=0).max(), 0)


def read_counts(
    data: Any, weights: str | None, *roles: Names
) -> tuple[Counts, list[tuple[str, ...]]]:
    groups = [tuple(map(str, np.ravel(np.array(role, object)))) for role in roles]
    if isinstance(data, np.ndarray):
        import pandas as pd

        if weights is not None:
            raise CflstatError(f"An array holds its own weights. Leave {arg('weights')} out.")
        cells = pd.DataFrame(np.indices(data.shape).reshape(data.ndim, -1).T)
        data, weights = cells.assign(mass=data.ravel()), "mass"
    table = Table(data)
    factors = [table.factor(name) for name in dict.fromkeys(sum(groups, ()))]
    mass = read_weights(table, weights)
    for factor in factors:
        if len(factor.levels or ()) > MAX_NODE_LEVELS:
            raise CflstatError(f"{factor.name!r} has over {MAX_NODE_LEVELS} values. Bin it first.")
    kept = ~np.any([factor.missing for factor in factors], axis=0)
    kept = np.flatnonzero(kept if mass is None else kept & (mass.values > 0))
    if not groups[0] or not len(kept):
        raise CflstatError("Name at least one variable, and give rows that have them all.")
    masses = None if mass is None else mass.values[kept]
    return Counts.of([factor.take(kept) for factor in factors], masses), groups
