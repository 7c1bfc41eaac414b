"""Columns of a table, and learned macrostates, as the nodes of a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_NODE_LEVELS
from cflstat._base.runtime import stream
from cflstat._base.spelling import arg
from cflstat.data.account import RowAccount, RowFilter
from cflstat.data.column import Column
from cflstat.data.formula.model import parse_formula
from cflstat.data.table import Table
from cflstat.graphs.parsing import check_node_count

_FEWEST_ROWS = 20
_LEARNING_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Nodes:
    """Complete rows. A discrete node is a factor with no unused level."""

    columns: tuple[Column, ...]
    account: RowAccount

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def rows(self) -> int:
        return len(self.columns[0])


@dataclass(frozen=True, eq=False)
class Source:
    """A table with its `learned` nodes, the columns they `replace`, and the rows they `used`."""

    table: Table
    learned: dict[str, Column]
    replaced: frozenset[str]
    used: np.ndarray

    @property
    def names(self) -> list[str]:
        return [*self.table.names, *self.learned]

    def nodes(self, names: Sequence[str], most_values: int) -> Nodes:
        """Numbers with at most `most_values` distinct values count as discrete."""
        check_node_count(len(names))
        if len(set(names)) < max(len(names), 2):
            raise CflstatError("A graph needs two or more different columns of the data as nodes.")
        columns = [self.learned[n] if n in self.learned else self.table.column(n) for n in names]
        rows = RowFilter(len(self.table))
        rows.drop(self.used, "used to learn macrostates")
        rows.drop_missing(columns)
        if rows.account.used < _FEWEST_ROWS:
            raise CflstatError(f"A graph needs {_FEWEST_ROWS} complete rows ({rows.account}).")
        kept = slice(None) if rows.kept.all() else np.flatnonzero(rows.kept)
        return Nodes(tuple(_node(one.take(kept), most_values) for one in columns), rows.account)


def read_source(data: Any, macrostates: Mapping[str, Any] | None, seed: int) -> Source:
    table, learned, replaced = Table(data), {}, set()
    if not isinstance(macrostates or {}, Mapping):
        raise CflstatError(
            f"{arg('macrostates')} gives each new node's name its formula, or its fit."
        )
    splits = any(isinstance(one, str) for one in (macrostates or {}).values())
    used = stream(seed, "macrostate rows").random(len(table)) < _LEARNING_SHARE * splits
    for name, given in (macrostates or {}).items():
        if name in table.names:
            raise CflstatError(f"The data has a column {name!r} already. Rename that macrostate.")
        if isinstance(given, str):
            from cflstat.api.cfl import cfl

            formula = parse_formula(given, table)
            own = dict.fromkeys([*formula.outcome_sources, *formula.covariate_sources])
            rows = pd.DataFrame({one: table.series(one).array[used] for one in own})
            rows.attrs = dict(table.attrs)
            fit = cfl(given, rows, seed=seed, progress=False)
        else:
            fit = _checked_fit(name, given, table)
        if fit.k < 2:
            raise CflstatError(f"{name!r} has one macrostate, so it is constant. Leave it out.")
        levels = tuple(map(str, range(1, fit.k + 1)))
        learned[name] = Column(
            name,
            fit.record.model.label(fit.record.settings.formula.covariate_columns(table)).astype(
                float
            ),
            levels,
        )
        replaced.update(fit.record.settings.formula.covariate_sources)
    return Source(table, learned, frozenset(replaced), used)


def _checked_fit(name: str, fit: Any, table: Table) -> Any:
    """Labels learned from these very rows would depend on the outcome by construction."""
    if not hasattr(type(fit), "heldout_labels"):
        raise CflstatError(f"The macrostate {name!r} must be a formula or the result of cfl().")
    rows = fit.record.rows
    if rows is None:
        return fit
    own = rows.sample.covariates
    columns = fit.record.settings.formula.covariate_columns(table)
    theirs = [
        new if old.levels is None else new.as_factor().with_levels(old.levels)
        for old, new in zip(own, columns, strict=True)
    ]
    fitted, given = (
        pd.util.hash_pandas_object(
            pd.DataFrame(dict(enumerate(c.values for c in side))), index=False
        )
        for side in (own, theirs)
    )
    repeated, chance = given.isin(fitted).mean(), fitted.duplicated(keep=False).mean()
    in_place = len(table) == len(rows.index) and given.iloc[rows.sample.rows].eq(fitted.array).all()
    if in_place or repeated > chance + 0.1:
        raise CflstatError(
            f"The macrostates {name!r} were learned from these same rows, which would fake a"
            " dependence. Fit them on other rows, or give their formula to have the rows split."
        )
    return fit


def _node(column: Column, most_values: int) -> Column:
    if np.isinf(column.values).any():
        raise CflstatError(f"{column.name!r} has infinite values. Set them to missing.")
    if np.ptp(column.values) == 0:
        raise CflstatError(f"{column.name!r} is constant in the rows used. Leave it out.")
    if column.levels is None and len(np.unique(column.values[:2_000])) > most_values:
        return column
    factor = replace(column.as_factor(), name=column.name)
    if column.levels is None and len(factor.levels or ()) > most_values:
        return column
    if len(factor.levels or ()) > MAX_NODE_LEVELS:
        raise CflstatError(
            f"{column.name!r} has {len(factor.levels or ()):,} levels; a node may have"
            f" {MAX_NODE_LEVELS}. If it is an id, leave it out. Otherwise merge levels."
        )
    return factor
