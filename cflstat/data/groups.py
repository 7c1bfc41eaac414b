"""Options that give something for each row: by name, by value, or through a fit."""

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
    """The columns or expressions that `groups` names. None where it gives values."""
    names = list(groups) if isinstance(groups, list | tuple) else [groups]
    return names if all(isinstance(name, str) for name in names) and len(names) < len(table) else []


def read_values(values: Any, table: Table, option: str) -> pd.Series:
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
        own = values.to_frame(option) if hasattr(values, "to_frame") else pa.table({option: values})
        return Table(own).series(option).rename(getattr(values, "name", "") or option)
    series = pd.Series(values)
    return series.rename(series.name or option)
