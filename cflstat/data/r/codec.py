"""Python's half of the format in which values cross to and from R.

A value crosses as None, a logical, a number, text, or a dict whose "kind" says what it holds:

- "raw": bytes, in "data".
- "list": "items", perhaps with "names" and an S3 "class".
- "frame": "names", "columns" and the number of "rows".
- "array": "values" in column-major order, and their "shape".
- An `RKind`: a vector, with its little-endian bytes in "data" and its attributes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from cflstat.data.column import label
from cflstat.data.labelled import VALUE_LABELS, numeric_labels, with_labels
from cflstat.data.r.vectors import (
    NA_INTEGER,
    TIMES,
    RKind,
    RVector,
    frame_of,
    is_place,
    r_positions,
    seconds_per_unit,
)
from cflstat.data.series import TEXT_ORDER, zone_of

type Node = dict[str, Any]

# R's integers and bit64's lie below these sizes, and a double is exact up to the third.
_INTEGER_LIMIT = 2**31
_INTEGER64_LIMIT = 2**63
_MAX_EXACT_DOUBLE = 2**53


@dataclass(frozen=True)
class Classed:
    """A named list that R should give these S3 classes."""

    classes: Sequence[str]
    items: Mapping[str, Any]


def decode(node: Any) -> Any:
    """A value from R. A vector becomes a series, and a named list a dict."""
    if not isinstance(node, dict):
        return node
    match node["kind"]:
        case "raw":
            return node["data"]
        case "array":
            values = pd.Series(_vector(node["values"]).array()).to_numpy()
            return values.reshape([int(size) for size in node["shape"]], order="F")
        case "list":
            items = [decode(item) for item in node["items"]]
            return dict(zip(node["names"], items, strict=True)) if node.get("names") else items
        case "frame":
            return _decode_frame(list(node["names"]), node["columns"], int(node["rows"]))
    return pd.Series(_vector(node).array())


def encode(value: Any) -> Any:
    """A value for R. Any other iterable than those named here becomes a list."""
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case None | bool() | str():
            return value
        case float() if not math.isnan(value):
            return value
        case int() | float():  # as a vector, so that an integer stays exact and NaN becomes NA
            return _encode_column(pd.Series([value]))
        case bytearray():
            return {"kind": "raw", "data": value}
        case pd.DataFrame():
            return _encode_frame(value)
        case np.ndarray() if value.ndim > 1:
            values = _encode_column(pd.Series(value.ravel("F")))
            return {"kind": "array", "values": values, "shape": list(map(float, value.shape))}
        case pd.Series() | np.ndarray():
            return _encode_column(pd.Series(value, copy=False))
        case Classed():
            return {**encode(value.items), "class": list(value.classes)}
        case Mapping():
            return {**encode(list(value.values())), "names": list(value)}
    return {"kind": "list", "items": [encode(item) for item in value]}


def _vector(node: Node) -> RVector:
    kind = RKind(node["kind"])
    return RVector(
        kind,
        np.frombuffer(node["data"], "<f8" if kind.is_stored_as_double else "<i4"),
        levels=list(node.get("levels", ())),
        ordered=node.get("ordered", False),
        unit=node.get("unit"),
        labels=dict(zip(node.get("codes", ()), node.get("labels", ()), strict=True)),
        na_values=node.get("na_values", ()),
        na_range=node.get("na_range", ()),
    )


def _decode_frame(names: list[str], columns: list[Node], rows: int) -> pd.DataFrame:
    frame, declared = frame_of(names, list(map(_vector, columns)), rows)
    if declared or frame.attrs[VALUE_LABELS]:
        missing_rows = [declared.get(name, np.zeros(rows, bool)) for name in names]
        frame = with_labels(frame, missing_rows, factors=True)
    frame.attrs[TEXT_ORDER] = {
        name: tuple(column["levels"])
        for name, column in zip(names, columns, strict=True)
        if column.get("sorted") and "codes" not in column
    }
    return frame


def _encode_frame(frame: pd.DataFrame) -> Node:
    """A table, with the value labels and kinds of time that only its `attrs` know."""
    columns = []
    for name, series in frame.items():
        node = _encode_column(series, frame.attrs.get(TIMES, {}).get(name))
        if labels := numeric_labels(series, name, frame.attrs):
            node |= {"codes": list(labels), "labels": list(labels.values())}
        columns.append(node)
    names = [str(name) for name in frame.columns]
    return {"kind": "frame", "names": names, "columns": columns, "rows": float(len(frame))}


def _encode_column(series: pd.Series, r_time: tuple[str, str | None] | None = None) -> Node:
    """A vector. `r_time` is the kind and the unit of a time column that came from R."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        return _encode_levels(RKind.FACTOR, codes, dtype.categories, bool(dtype.ordered))
    if dtype.kind in "mM":
        return _encode_times(series, r_time)
    inferred = types.infer_dtype(series, skipna=True)
    if inferred == "boolean":
        return _encode_int32(RKind.LOGICAL, series.astype("boolean"))
    if inferred == "integer":
        return _encode_integers(series)
    if inferred in ("floating", "mixed-integer-float", "decimal"):
        return _encode_doubles(RKind.DOUBLE, series)
    if inferred != "string":
        series = series.map(label, na_action="ignore")
    codes, levels = pd.factorize(series)
    return _encode_levels(RKind.CHARACTER, codes, levels, ordered=False)


def _encode_integers(series: pd.Series) -> Node:
    """Whole numbers as the first that keeps them exact of: integer, double, integer64 and text."""
    present = series.dropna()
    sizes = present.abs()
    if not (sizes >= _INTEGER_LIMIT).any():
        return _encode_int32(RKind.INTEGER, series.astype("Int32"))
    if not (sizes > _MAX_EXACT_DOUBLE).any():
        return _encode_doubles(RKind.DOUBLE, series)
    if present.max() < _INTEGER64_LIMIT:  # R converts the text if bit64 is installed
        return _encode_column(series.astype("Int64").astype("string")) | {"integer64": True}
    return _encode_column(series.astype("string"))


def _encode_times(series: pd.Series, r_time: tuple[str, str | None] | None) -> Node:
    is_duration = series.dtype.kind == "m"
    if r_time:
        kind = RKind(r_time[0])
        unit = r_time[1]
    elif is_duration:
        kind = RKind.DIFFTIME
        unit = "secs"
    else:
        kind = RKind.DATETIME
        zone = str(zone_of(series))
        unit = zone if is_place(zone) else "UTC"
    if zone_of(series) is not None:
        series = series.dt.tz_convert(None)
    elapsed = series.to_numpy("m8[us]" if is_duration else "M8[us]").view("m8[us]")
    amounts = elapsed / np.timedelta64(seconds_per_unit(kind, unit), "s")
    return _encode_doubles(kind, pd.Series(amounts)) | {"unit": unit}


def _encode_int32(kind: RKind, nullable: pd.Series) -> Node:
    data = nullable.to_numpy("<i4", na_value=0, copy=True)
    data[nullable.isna().to_numpy()] = NA_INTEGER
    return {"kind": kind.value, "data": bytearray(data)}


def _encode_doubles(kind: RKind, series: pd.Series) -> Node:
    data = np.ascontiguousarray(series.to_numpy("<f8", na_value=np.nan))
    return {"kind": kind.value, "data": bytearray(data.data)}


def _encode_levels(kind: RKind, codes: np.ndarray, levels: Any, ordered: bool) -> Node:
    return {
        "kind": kind.value,
        "data": bytearray(r_positions(codes).data),
        "levels": [label(level) for level in levels],
        "ordered": ordered,
    }
