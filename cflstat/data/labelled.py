"""Value labels and missing codes, as Stata, SPSS and R's haven store them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cflstat.data.column import label


def with_value_labels(frame: pd.DataFrame, meta: Any, factors: bool) -> pd.DataFrame:
    """pyreadstat's table, with its missing codes counted and then made missing."""
    counts, columns = {}, {}
    for name, column in frame.items():
        coded = column.isin(meta.missing_user_values.get(name, ()))
        for span in meta.missing_ranges.get(name, ()):
            coded |= column.between(span["lo"], span["hi"])
        if coded.any():
            counts[name] = {label(code): int(n) for code, n in column[coded].value_counts().items()}
        column = column.mask(coded).infer_objects()
        names = meta.variable_value_labels.get(name, {})
        columns[name] = _labelled(column, names) if factors and names else column
    result = pd.DataFrame(columns)
    result.attrs = {
        "value_labels": meta.variable_value_labels,
        "variable_labels": {
            name: text for name, text in meta.column_names_to_labels.items() if text
        },
        "missing_codes": counts,
    }
    return result


def _labelled(column: pd.Series, names: Mapping[Any, str]) -> pd.Series:
    """A factor if every value has a label. Otherwise the labels only mark points of a scale."""
    values = sorted(column.dropna().unique())
    if not values or not all(value in names for value in values):
        return column
    levels = dict.fromkeys(str(names[value]) for value in values)
    return column.map(names).astype(pd.CategoricalDtype(list(levels)))


def _plain(values: Any) -> np.ndarray:
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values.to_numpy(na_value=np.nan)
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else np.asarray(values)


def _haven(factors: bool, values: Any, attributes: Mapping[str, Any]) -> Any:
    column = pd.Series(_plain(values))
    coded = column.isin(np.ravel(attributes.get("na_values", ())))
    if "na_range" in attributes:
        coded |= column.between(*np.ravel(attributes["na_range"]))
    column, codes = column.mask(coded), attributes.get("labels")
    if factors and codes is not None:
        names = codes.coords[codes.dims[0]].to_numpy()
        column = _labelled(column, dict(zip(codes.to_numpy(), names, strict=True)))
    return column.array


def _times(unit: str, values: Any, attributes: Mapping[str, Any]) -> Any:
    return pd.to_datetime(_plain(values).astype(float), unit=unit).array


# rdata's constructors for the R classes that it leaves out, with and without factors.
R_CLASSES: dict[bool, dict[Any, Any]] = {
    factors: {
        "haven_labelled": partial(_haven, factors),
        "haven_labelled_spss": partial(_haven, factors),
        "Date": partial(_times, "D"),
        "POSIXct": partial(_times, "s"),
    }
    for factors in (True, False)
}
