"""Columns of a table, and learned macrostates, as the nodes of a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_NODE_LEVELS
from cflstat.data.account import RowAccount, RowFilter
from cflstat.data.column import Column
from cflstat.data.table import Table
from cflstat.graphs.learned_nodes import LearnedNodes, learn_nodes
from cflstat.graphs.parsing import check_node_count

# The tests and scores are asymptotic, and mean little with fewer rows.
_FEWEST_ROWS = 20
# The first rows usually show that a number is continuous, which saves sorting them all.
_ROWS_TO_PREVIEW = 2_000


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
class Variables:
    """Everything that can be a node: a table's columns, and the macrostates `learned` from them."""

    table: Table
    learned: LearnedNodes

    @property
    def names(self) -> list[str]:
        return [*self.table.names, *self.learned.columns]

    def nodes(self, names: Sequence[str], most_discrete_values: int) -> Nodes:
        """The named variables. A number with at most `most_discrete_values` becomes a factor."""
        check_node_count(len(names))
        if len(names) < 2 or len(set(names)) < len(names):
            raise CflstatError("A graph needs two or more different columns of the data as nodes.")
        columns = [self._column(name) for name in names]
        rows = RowFilter(len(self.table))
        rows.drop(self.learned.training, "used to learn macrostates")
        rows.drop_missing(columns)
        if rows.account.used < _FEWEST_ROWS:
            raise CflstatError(f"A graph needs {_FEWEST_ROWS} complete rows ({rows.account}).")
        if not rows.kept.all():
            kept = np.flatnonzero(rows.kept)
            columns = [column.take(kept) for column in columns]
        nodes = tuple(_as_node(column, most_discrete_values) for column in columns)
        return Nodes(nodes, rows.account)

    def _column(self, name: str) -> Column:
        if name in self.learned.columns:
            return self.learned.columns[name]
        return self.table.column(name)


def read_variables(
    data: Any, macrostates: Mapping[str, Any] | None = None, seed: int = 0
) -> Variables:
    table = Table(data)
    return Variables(table, learn_nodes(data, table, macrostates, seed))


def _as_node(column: Column, most_discrete_values: int) -> Column:
    if np.isinf(column.values).any():
        raise CflstatError(f"{column.name!r} has infinite values. Set them to missing.")
    if np.ptp(column.values) == 0:
        raise CflstatError(f"{column.name!r} is constant in the rows used. Leave it out.")
    is_number = column.levels is None
    if is_number and len(np.unique(column.values[:_ROWS_TO_PREVIEW])) > most_discrete_values:
        return column
    factor = replace(column.as_factor(), name=column.name)
    levels = len(factor.levels or ())
    if is_number and levels > most_discrete_values:
        return column
    if levels > MAX_NODE_LEVELS:
        raise CflstatError(
            f"{column.name!r} has {levels:,} levels; a node may have {MAX_NODE_LEVELS}. If it is an"
            " id, leave it out. Otherwise merge levels."
        )
    return factor
