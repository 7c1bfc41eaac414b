"""Stata, SPSS and Parquet files, whose columns have types and may have value labels."""

from typing import Any

import numpy as np
import pandas as pd

from cflstat.data.io.request import Request
from cflstat.data.labelled import VALUE_LABELS, VARIABLE_LABELS, with_labels
from cflstat.data.table import arrow_attrs, from_arrow


def read_stata(request: Request) -> pd.DataFrame:
    import pyreadstat

    frame, metadata = pyreadstat.read_dta(
        request.path, user_missing=True, encoding=request.encoding
    )
    return _from_readstat(frame, metadata, request)


def read_spss(request: Request) -> pd.DataFrame:
    import pyreadstat

    frame, metadata = pyreadstat.read_sav(
        request.path, user_missing=True, encoding=request.encoding
    )
    return _from_readstat(frame, metadata, request)


def read_parquet(request: Request) -> pd.DataFrame:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(request.path) as file:
        table = file.read()
    frame = table.to_pandas()  # for its index, and the types that only pandas knows
    for name, dtype in frame.dtypes.items():
        if table.column_names.count(name) != 1:
            continue
        # Beside a null, pandas makes floats of integers and objects of logicals.
        stored = table.column(name)
        if stored.null_count and dtype in (float, object):
            frame[name] = from_arrow(stored).set_axis(frame.index)
    frame.attrs = arrow_attrs(table)
    return with_missing_codes(frame, request, {}, factors=False)


def with_missing_codes(
    frame: pd.DataFrame, request: Request, declared: dict[str, np.ndarray], factors: bool
) -> pd.DataFrame:
    """`with_labels`, for the rows that the file has `declared` missing and the user's codes."""
    request.missing.check_names(list(map(str, frame.columns)))
    missing_rows = [
        declared.get(str(name), False) | request.missing.rows(str(name), column)
        for name, column in frame.items()
    ]
    return with_labels(frame, missing_rows, factors)


def _from_readstat(frame: pd.DataFrame, metadata: Any, request: Request) -> pd.DataFrame:
    """The table with its labels, and without Stata's .a to .z or SPSS's user-missing values."""
    declared = {}
    for name, column in frame.items():
        is_missing = column.isin(metadata.missing_user_values.get(name, ()))
        for span in metadata.missing_ranges.get(name, ()):
            is_missing |= column.between(span["lo"], span["hi"])
        declared[str(name)] = is_missing.to_numpy()
    descriptions = {name: text for name, text in metadata.column_names_to_labels.items() if text}
    frame.attrs = {VALUE_LABELS: metadata.variable_value_labels, VARIABLE_LABELS: descriptions}
    return with_missing_codes(frame, request, declared, request.labels)
