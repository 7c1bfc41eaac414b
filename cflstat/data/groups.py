"""Options that give a value for each row: as a column's name, as the values, or as a fit."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.data.column import Column, crossed
from cflstat.data.formula.options import named_factors
from cflstat.data.series import factor_of
from cflstat.data.table import Table


def read_groups(groups: Any, table: Table, option: str) -> Column:
    """A factor from columns or expressions (crossed), values, or a fit's held-out macrostates."""
    if hasattr(type(groups), "heldout_labels"):
        groups = groups.heldout_labels.rename("held-out macrostate")
    if names := group_names(groups, table):
        return crossed(named_factors(names, table))
    series = read_values(groups, table, option)
    return factor_of(str(series.name), series)


def group_names(groups: Any, table: Table) -> list[str]:
    """The columns or expressions that `groups` names, or an empty list if it gives values."""
    names = list(groups) if isinstance(groups, list | tuple) else [groups]
    # Text for every row is the groups themselves.
    if len(names) < len(table) and all(isinstance(name, str) for name in names):
        return names
    return []


def read_values(values: Any, table: Table, option: str) -> pd.Series:
    """The values of `option` as a named series, checked to have one for each row of the table."""
    if np.ndim(values) != 1 or len(values) != len(table):
        raise CflstatError(
            f"{arg(option)} must name a column, or hold one value for each of the {len(table):,}"
            " rows."
        )
    if isinstance(values, pd.Series) and not values.index.equals(table.index):
        raise CflstatError(
            f"The index of {arg(option)} differs from the data's. Align the two first."
        )
    if hasattr(values, "to_arrow") or type(values).__module__.startswith("pyarrow"):
        if hasattr(values, "to_frame"):
            one_column = values.to_frame(option)
        else:
            one_column = pa.table({option: values})
        return Table(one_column).series(option).rename(getattr(values, "name", "") or option)
    series = pd.Series(values)
    return series.rename(series.name or option)
