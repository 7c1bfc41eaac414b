"""Options that give something for each row: by name, by value, or through a fit."""

from typing import Any

import numpy as np
import pandas as pd

from cflstat.data.column import Column
from cflstat.data.formula import named_columns
from cflstat.data.study import crossed
from cflstat.data.table import Table, from_series
from cflstat.errors import CflstatError


def read_groups(groups: Any, table: Table, option: str) -> Column:
    """A factor from columns or expressions (crossed), values, or a fit's held-out macrostates."""
    if hasattr(type(groups), "heldout_labels"):
        groups = groups.heldout_labels.rename("held-out macrostate")
    if not (names := group_names(groups, table)):
        return read_values(groups, table, option).as_factor()
    factors = [
        table.labels(name) if name in table.names else named_columns(name, table)[0].as_factor()
        for name in names
    ]
    return crossed(factors) or factors[0]


def group_names(groups: Any, table: Table) -> list[str]:
    """The columns or expressions that `groups` names. None where it gives values."""
    names = list(groups) if isinstance(groups, list | tuple) else [groups]
    return names if all(isinstance(name, str) for name in names) and len(names) < len(table) else []


def read_values(values: Any, table: Table, option: str) -> Column:
    if np.ndim(values) != 1 or len(values) != len(table):
        raise CflstatError(
            f"{option}= must name a column, or hold one value for each of the {len(table):,} rows."
        )
    if isinstance(values, pd.Series) and not values.index.equals(table.index):
        raise CflstatError(f"The index of {option}= differs from the data's. Align the two first.")
    series = pd.Series(values)
    return from_series(str(series.name or option), series)
