"""Macrostates of a Dask table's rows."""

from typing import Any

import pandas as pd

from cflstat.data.formula.model import Formula
from cflstat.data.table import Table
from cflstat.macrostates.records import Model


def label_lazily(formula: Formula, model: Model, table: Any) -> Any:
    schema = Table(table._meta)
    for name in formula.covariate_sources:
        schema.require(name)

    def label(partition: pd.DataFrame) -> pd.Series:
        columns = formula.covariate_columns(Table(partition))
        labels = model.label(columns) + 1 if len(partition) else []
        return pd.Series(labels, partition.index, dtype="Int64", name="macrostate")

    return table[formula.covariate_sources].map_partitions(label, meta=("macrostate", "Int64"))
