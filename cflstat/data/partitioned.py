"""Tables that come in partitions, and may be larger than memory."""

import os
from typing import Any

import pandas as pd
import pyarrow as pa

from cflstat._base.errors import CflstatError
from cflstat._base.files import as_path
from cflstat._base.folds import MOST_TRAINING_ROWS
from cflstat._base.spelling import call

# Beside a null, long ids would otherwise be rounded to floats.
_EXACT_IDS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
# Up to twice the rows that the learners train on, streaming would save little memory.
_MAX_COLLECTED_MULTIPLE = 2


def collected_if_small(data: Any) -> tuple[Any, Any]:
    """A table in memory, and the partitioned table to stream or None.

    For a partitioned table that is too large to collect, the first has its columns but no rows.
    """
    if (table := as_partitioned(data)) is None:
        return data, None
    if len(table) <= _MAX_COLLECTED_MULTIPLE * MOST_TRAINING_ROWS:
        return table.compute().reset_index(drop=True), None
    return table._meta, table


def as_partitioned(data: Any) -> Any:
    """A Dask table, if `data` is one or is the path of Parquet data; otherwise None."""
    if type(data).__module__.startswith("dask") and hasattr(data, "columns"):
        return data
    if not isinstance(data, str | os.PathLike):
        return None
    path = as_path(data)
    if not path.is_dir() and path.suffix != ".parquet":
        raise CflstatError(
            f"{str(data)!r} is not a table or a Parquet folder. Read a file with {call('read')}"
            " first."
        )
    try:
        import dask.dataframe
    except ImportError as error:
        raise CflstatError(
            "A Parquet folder needs Dask. Install cflstat's extra 'dask'."
        ) from error
    try:
        table = dask.dataframe.read_parquet(path, arrow_to_pandas={"types_mapper": _EXACT_IDS.get})
    except (OSError, ValueError) as error:
        raise CflstatError(f"{str(data)!r} cannot be read as Parquet data: {error}") from error
    if not len(table.columns):
        raise CflstatError(f"{str(data)!r} holds no file that ends in .parquet. Check the path.")
    return _with_numeric_keys(table)


def _with_numeric_keys(table: Any) -> Any:
    """Convert partition keys such as year=2020/, which are read as categories, to numbers.

    Keys with a leading zero are codes, and stay categories.
    """
    for name, dtype in table.dtypes.items():
        if (
            isinstance(dtype, pd.CategoricalDtype)
            and table[name].cat.known
            and len(dtype.categories)
        ):
            texts = dtype.categories.astype(str)
            numbers = pd.to_numeric(texts, errors="coerce")
            if numbers.notna().all() and not texts.str.match(r"0\d").any():
                table = table.assign(**{name: table[name].astype(float)})
    return table
