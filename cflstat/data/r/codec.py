"""Python's half of the format in which values cross to and from R.

A value is None, a logical, a number, text, or a dict whose "kind" says what it holds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from cflstat.data.column import label
from cflstat.data.labelled import VALUE_LABELS, numeric_labels, with_labels
from cflstat.data.r.vectors import NA_INTEGER, SECONDS, TIME_KINDS, TIMES, RVector, frame_of
from cflstat.data.series import TEXT_ORDER, zone_of


@dataclass(frozen=True)
class Classed:
    """A named list that R should give these S3 classes."""

    classes: Sequence[str]
    items: Mapping[str, Any]


def decode(node: Any) -> Any:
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
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int | float):
        return (
            _encode_column(pd.Series([value]))
            if value != value or isinstance(value, int)
            else value
        )
    if isinstance(value, bytearray):
        return {"kind": "raw", "data": value}
    if isinstance(value, pd.DataFrame):
        columns = [_encode_member(name, column, value.attrs) for name, column in value.items()]
        names = [str(name) for name in value.columns]
        return {"kind": "frame", "names": names, "columns": columns, "rows": float(len(value))}
    if isinstance(value, np.ndarray) and value.ndim > 1:
        values = _encode_column(pd.Series(value.ravel("F")))
        return {"kind": "array", "values": values, "shape": list(map(float, value.shape))}
    if isinstance(value, pd.Series | np.ndarray):
        return _encode_column(pd.Series(value, copy=False))
    if isinstance(value, Classed):
        return {**encode(value.items), "class": list(value.classes)}
    if isinstance(value, Mapping):
        return {**encode(list(value.values())), "names": list(value)}
    return {"kind": "list", "items": [encode(item) for item in value]}


def _vector(node: dict[str, Any]) -> RVector:
    kind = node["kind"]
    wide = kind in ("double", "integer64", *TIME_KINDS)
    return RVector(
        kind,
        np.frombuffer(node["data"], "<f8" if wide else "<i4"),
        list(node.get("levels", ())),
        node.get("ordered", False),
        node.get("unit"),
        dict(zip(node.get("codes", ()), node.get("labels", ()), strict=True)),
        node.get("na_values", ()),
        node.get("na_range", ()),
    )


def _decode_frame(names: list[str], columns: list[dict[str, Any]], rows: int) -> pd.DataFrame:
    frame, declared = frame_of(names, list(map(_vector, columns)), rows)
    if declared or frame.attrs[VALUE_LABELS]:
        coded = [declared.get(name, np.zeros(rows, bool)) for name in names]
        frame = with_labels(frame, coded, factors=True)
    named = zip(names, columns, strict=True)
    frame.attrs[TEXT_ORDER] = {
        name: tuple(one["levels"])
        for name, one in named
        if one.get("sorted") and "codes" not in one
    }
    return frame


def _encode_member(name: Any, column: pd.Series, attrs: dict[str, Any]) -> dict[str, Any]:
    """A column of a table, with what only the table's `attrs` know of it."""
    node = _encode_column(column, attrs.get(TIMES, {}).get(name))
    if labels := numeric_labels(column, name, attrs):
        node |= {"codes": list(labels), "labels": list(labels.values())}
    return node


def _encode_column(series: pd.Series, time: tuple[str, str | None] | None = None) -> dict[str, Any]:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _coded("factor", series.cat.codes.to_numpy(), dtype.categories, bool(dtype.ordered))
    if dtype.kind in "mM":
        kind, unit = time or (
            ("difftime", "secs") if dtype.kind == "m" else ("datetime", _zone_name(series))
        )
        series = series if zone_of(series) is None else series.dt.tz_convert(None)
        ticks = series.to_numpy("m8[us]" if dtype.kind == "m" else "M8[us]").view("m8[us]")
        size = 86_400 if kind == "date" else SECONDS.get(unit or "", 1)
        amounts = pd.Series(ticks / np.timedelta64(size, "s"))
        return {**_encode_column(amounts), "kind": kind, "unit": unit}
    inferred = types.infer_dtype(series, skipna=True)
    if inferred == "boolean" or (inferred == "integer" and not (series.abs() >= 2**31).any()):
        whole = series.astype("Int32" if inferred == "integer" else "boolean")
        data = whole.to_numpy("<i4", na_value=NA_INTEGER if inferred == "integer" else 0, copy=True)
        data[whole.isna().to_numpy()] = NA_INTEGER
        return {"kind": "logical" if inferred == "boolean" else "integer", "data": bytearray(data)}
    if inferred == "integer" and (series.abs() > 2**53).any():  # a double would round these ids
        if series.max() >= 2**63:
            return _encode_column(series.astype("string"))
        return _encode_column(series.astype("Int64").astype("string")) | {"integer64": True}
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal"):
        data = np.ascontiguousarray(series.to_numpy("<f8", na_value=np.nan))
        return {"kind": "double", "data": bytearray(data.data)}
    codes, levels = pd.factorize(series if inferred == "string" else series.map(label, "ignore"))
    return _coded("character", codes, levels, False)


def _zone_name(series: pd.Series) -> str:
    """R knows the zones of places by the same names."""
    name = str(zone_of(series))
    return name if "/" in name else "UTC"


def _coded(kind: str, codes: np.ndarray, levels: Any, ordered: bool) -> dict[str, Any]:
    data = bytearray(np.where(codes < 0, NA_INTEGER, codes.astype(np.int32) + 1).astype("<i4").data)
    return {
        "kind": kind,
        "data": data,
        "levels": [label(one) for one in levels],
        "ordered": ordered,
    }
