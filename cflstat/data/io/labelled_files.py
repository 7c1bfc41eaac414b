"""Stata, SPSS and Parquet files, whose columns have types and may have value labels."""

from typing import Any

import numpy as np
import pandas as pd

from cflstat.data.io.request import Request
from cflstat.data.labelled import VALUE_LABELS, with_labels
from cflstat.data.table import arrow_attrs, from_arrow


def read_stata(request: Request) -> pd.DataFrame:
    import pyreadstat

    found = pyreadstat.read_dta(request.path, user_missing=True, encoding=request.encoding)
    return _from_readstat(*found, request)


def read_spss(request: Request) -> pd.DataFrame:
    import pyreadstat

    found = pyreadstat.read_sav(request.path, user_missing=True, encoding=request.encoding)
    return _from_readstat(*found, request)


def read_parquet(request: Request) -> pd.DataFrame:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(request.path) as file:
        table = file.read()
    frame = table.to_pandas()  # for its index, and the types that only pandas knows
    for name, dtype in frame.dtypes.items():
        stored = table.column(name) if table.column_names.count(name) == 1 else None
        if stored is not None and stored.null_count and dtype in (float, object):
            frame[name] = from_arrow(stored).set_axis(frame.index)
    frame.attrs = arrow_attrs(table)
    return with_codes_declared(frame, request, {}, factors=False)


def with_codes_declared(
    frame: pd.DataFrame, request: Request, declared: dict[str, np.ndarray], factors: bool
) -> pd.DataFrame:
    """`with_labels`, for the codes that the file declares and those that the user names."""
    request.missing.check_names(list(map(str, frame.columns)))
    coded = [
        declared.get(str(name), False) | request.missing.marks(str(name), column)
        for name, column in frame.items()
    ]
    return with_labels(frame, coded, factors)


def _from_readstat(frame: pd.DataFrame, meta: Any, request: Request) -> pd.DataFrame:
    declared = {}
    for name, column in frame.items():
        coded = column.isin(meta.missing_user_values.get(name, ()))
        for span in meta.missing_ranges.get(name, ()):
            coded |= column.between(span["lo"], span["hi"])
        declared[str(name)] = coded.to_numpy()
    descriptions = {name: text for name, text in meta.column_names_to_labels.items() if text}
    frame.attrs = {VALUE_LABELS: meta.variable_value_labels, "variable_labels": descriptions}
    return with_codes_declared(frame, request, declared, request.labels)
