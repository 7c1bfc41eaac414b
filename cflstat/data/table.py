"""Reading columns out of the user's table, which is never changed."""

import json
from collections.abc import Collection, Mapping
from copy import copy
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from cflstat._base.errors import CflstatError, listing, suggestion
from cflstat._base.limits import MAX_ROWS
from cflstat.data import labelled
from cflstat.data.column import Column
from cflstat.data.damage import check_spelling, check_text
from cflstat.data.r.session import from_r
from cflstat.data.series import TEXT_ORDER, Kind, factor_of, from_series, kind_of

# Keys of `attrs` that R sets: the expressions that stand in for columns (see `Formula`), and
# whether the table holds the rows of the fit that it is passed to.
DEFINITIONS = "definitions"
FITTED_ROWS = "fitted_rows"
# The most column names that a message lists.
_MAX_LISTED_NAMES = 15

# numpy has no missing integer or logical, and floats would round long ids.
_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int8(): pd.Int8Dtype(),
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.uint8(): pd.UInt8Dtype(),
    pa.uint16(): pd.UInt16Dtype(),
    pa.uint32(): pd.UInt32Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
}


class Table:
    """A pandas, polars or Arrow table, whose columns are read by name on demand."""

    def __init__(self, data: Any) -> None:
        if type(data).__module__.startswith("rpy2."):
            data = from_r(data)
        if isinstance(data, pd.DataFrame):
            self.index = data.index
            self.attrs = data.attrs
            self._frame = data.copy(deep=False)
            self._frame.attrs = {}  # or pandas would copy them with every column
        else:
            self._frame = nw.from_native(data, eager_only=True, pass_through=True)
            if not isinstance(self._frame, nw.DataFrame):
                raise CflstatError(
                    f"The data must be a pandas, polars or Arrow table, not {type(data).__name__}."
                    " Convert it, for example with pandas.DataFrame(data)."
                )
            self.index = pd.RangeIndex(len(self._frame))
            self.attrs = arrow_attrs(data) if isinstance(data, pa.Table) else {}
        if len(self.index) > MAX_ROWS:
            raise CflstatError(
                f"The table has over {MAX_ROWS:,} rows, the limit in memory. Use a sample of them,"
                " or give cfl() a Dask table or a Parquet folder."
            )
        self.names = [str(name) for name in self._frame.columns]
        self._keys = dict(zip(self.names, self._frame.columns, strict=True))
        self._added: dict[str, pd.Series] = {}

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._keys

    def require(self, name: object) -> None:
        """Refuse a name that is not that of exactly one column."""
        if not isinstance(name, str):
            raise CflstatError(f"Give a column's name as text, not a {type(name).__name__}.")
        if name not in self._keys:
            hint = suggestion(name, self.names)
            if not hint:
                hint = f" Use one of {listing(self.names, _MAX_LISTED_NAMES)}."
            raise CflstatError(f"The data has no column {name!r}.{hint}")
        if len(self._keys) < len(self.names) and self.names.count(name) > 1:
            raise CflstatError(f"Several columns are named {name!r}. Rename all but one.")

    def series(self, name: str) -> pd.Series:
        """A column as a pandas series, whatever the kind of table."""
        self.require(name)
        if name in self._added:
            return self._added[name]
        stored = self._frame[self._keys[name]]
        if not isinstance(stored, pd.Series):
            return _from_narwhals(stored)
        if isinstance(stored.dtype, pd.ArrowDtype):
            return from_arrow(pa.array(stored)).set_axis(stored.index)
        return stored

    def value_labels(self, name: str) -> labelled.Labels | None:
        """The name of each code, for a labelled column."""
        if name not in self.attrs.get(labelled.VALUE_LABELS, {}):
            return None
        return labelled.numeric_labels(self.series(name), name, self.attrs)

    def with_columns(self, columns: Mapping[str, Any] | pd.DataFrame) -> Table:
        """A view with these columns (one value, or one for each row) added or replaced."""
        view = copy(self)
        added = {str(name): pd.Series(v, pd.RangeIndex(len(self))) for name, v in columns.items()}
        view._added = self._added | added  # noqa: SLF001
        view._keys = self._keys | {name: name for name in added}  # noqa: SLF001
        view.names = [*self.names, *(name for name in added if name not in self._keys)]
        if isinstance(columns, pd.DataFrame):
            view.attrs = self.attrs | {
                key: self.attrs.get(key, {}) | columns.attrs.get(key, {})
                for key in (labelled.VALUE_LABELS, TEXT_ORDER, DEFINITIONS)
            }
        return view

    def extract(self, rows: np.ndarray, extra: Mapping[str, np.ndarray]) -> Any:
        """Some rows with `extra` columns, in the kind of table that the user gave."""
        extra = {unused_name(name, self.names): values for name, values in extra.items()}
        if isinstance(self._frame, pd.DataFrame):
            subset = self._frame.iloc[rows].assign(**extra)
            subset.attrs = dict(self.attrs)
            return subset
        backend = nw.get_native_namespace(self._frame)
        columns = (nw.new_series(name, values, backend=backend) for name, values in extra.items())
        return self._frame[rows].with_columns(*columns).to_native()

    def unchecked(self, name: str) -> Column:
        """A column with all the levels that it declares, and none of the checks of `column`."""
        return self._in_r_order(from_series(name, self.series(name)))

    def column(self, name: str) -> Column:
        """A variable of the model, checked for misread text and for codes that mean no answer."""
        column = self.unchecked(name)
        if column.levels is not None and kind_of(self.series(name)) is Kind.TEXT:
            check_text(column)
        labels = self.value_labels(name) if column.levels is None else None
        if labels and (codes := labelled.nonresponse_codes(column.values, labels)):
            raise labelled.nonresponse_error(name, codes, labels)
        return column

    def labels(self, name: str) -> Column:
        """A factor of arms or groups, in which 'Yes' beside 'yes' is refused."""
        factor = self.factor(name)
        if kind_of(self.series(name)) is Kind.TEXT:
            check_spelling(factor)
        return factor

    def factor(self, name: str) -> Column:
        """A factor with a level for each distinct value, such as an id. Spelling is unchecked."""
        return self._in_r_order(factor_of(name, self.series(name)))

    def _in_r_order(self, column: Column) -> Column:
        """Text that came from R, with its levels sorted as R's locale sorts them."""
        order = self.attrs.get(TEXT_ORDER, {}).get(column.name)
        if order is None or column.levels is None:
            return column
        return column.with_levels(tuple(level for level in order if level.strip()))


def _from_narwhals(column: nw.Series) -> pd.Series:
    """A column of a polars or Arrow table."""
    if column.dtype in (nw.Object, nw.Int128, nw.UInt128):  # Arrow has none of these
        return pd.Series(column.to_list(), dtype=object)
    native = column.to_native()
    if isinstance(native, pa.ChunkedArray):
        return from_arrow(native)
    if column.dtype == nw.Enum:
        dtype = pd.CategoricalDtype(list(native.dtype.categories), ordered=True)
        return from_arrow(native.to_arrow()).astype(dtype)
    if column.dtype == nw.Categorical:
        # polars keeps these categories in the order that its process first met them.
        column = column.cast(nw.String)
    return from_arrow(column.to_arrow())


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name` with enough underscores appended that it replaces none of the user's columns."""
    while name in taken:
        name += "_"
    return name


def from_arrow(values: pa.Array | pa.ChunkedArray) -> pd.Series:
    """An Arrow array as a series that keeps its nulls, exact integers and order of levels."""
    mapper = _NULLABLE.get if values.null_count else None
    if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
        unit = pa.timestamp("us", getattr(values.type, "tz", None))
        values = values.cast(unit, safe=False)
    if pa.types.is_dictionary(values.type):  # pandas takes no unsigned codes
        signed = pa.dictionary(pa.int32(), values.type.value_type, values.type.ordered)
        values = values.cast(signed)
    return values.to_pandas(types_mapper=mapper)


def arrow_attrs(table: pa.Table) -> dict[str, Any]:
    """The `attrs` of the pandas table that this one was made from."""
    stored = (table.schema.metadata or {}).get(b"PANDAS_ATTRS")
    if stored is not None:
        return json.loads(stored)
    return (table.schema.pandas_metadata or {}).get("attributes") or {}
