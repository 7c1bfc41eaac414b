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

_NA = np.iinfo(np.int32).min
_SECONDS = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
# Where a frame from R notes what pandas cannot hold of a time column: its R class and unit.
_TIMES = "r_times"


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
            values = pd.Series(_decode_column(node["values"])).to_numpy()
            return values.reshape([int(size) for size in node["shape"]], order="F")
        case "list":
            items = [decode(item) for item in node["items"]]
            return dict(zip(node["names"], items, strict=True)) if node.get("names") else items
        case "frame":
            names, columns = list(node["names"]), node["columns"]
            values = dict(enumerate(map(_decode_column, columns)))
            frame = pd.DataFrame(values, pd.RangeIndex(int(node["rows"])), copy=False)
            frame.columns = pd.Index(names, dtype=object)
            times = zip(names, columns, strict=True)
            frame.attrs[_TIMES] = {
                n: (c["kind"], c.get("unit"))
                for n, c in times
                if c["kind"] in ("date", "datetime", "difftime")
            }
            return frame
    return pd.Series(_decode_column(node))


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
        times = value.attrs.get(_TIMES, {})
        columns = [_encode_column(column, times.get(name)) for name, column in value.items()]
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


def _decode_column(node: dict[str, Any]) -> Any:
    kind = node["kind"]
    if kind in ("double", "date", "datetime", "difftime"):
        values = np.frombuffer(node["data"], "<f8")
        if (missing := np.isnan(values)).any():
            values = np.where(missing, np.nan, values)  # R's NA is a signalling NaN
        if kind == "double":
            return values
        seconds = values * (86_400 if kind == "date" else _SECONDS.get(node.get("unit", ""), 1))
        ticks = np.where(missing, np.iinfo(np.int64).min, np.round(np.nan_to_num(seconds) * 1e6))
        return ticks.astype(np.int64).view("m8[us]" if kind == "difftime" else "M8[us]")
    codes = np.frombuffer(node["data"], "<i4")
    missing = codes == _NA
    if kind == "integer":
        return pd.arrays.IntegerArray(codes, missing) if missing.any() else codes
    if kind == "logical":
        return pd.arrays.BooleanArray(codes != 0, missing) if missing.any() else codes != 0
    levels = list(node["levels"])
    if kind == "character":
        return pd.array(levels, dtype="string").take(
            np.where(missing, 0, codes) - 1, allow_fill=True
        )
    return pd.Categorical.from_codes(np.where(missing, 0, codes) - 1, levels, node["ordered"])


def _encode_column(series: pd.Series, time: tuple[str, str | None] | None = None) -> dict[str, Any]:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _coded("factor", series.cat.codes.to_numpy(), dtype.categories, bool(dtype.ordered))
    if dtype.kind in "mM":
        kind, unit = time or (("difftime", "secs") if dtype.kind == "m" else ("datetime", "UTC"))
        ticks = series.to_numpy("m8[us]" if dtype.kind == "m" else "M8[us]").view("m8[us]")
        size = 86_400 if kind == "date" else _SECONDS.get(unit or "", 1)
        amounts = pd.Series(ticks / np.timedelta64(size, "s"))
        return {**_encode_column(amounts), "kind": kind, "unit": unit}
    inferred = types.infer_dtype(series, skipna=True)
    if inferred == "boolean" or (inferred == "integer" and not (series.abs() >= 2**31).any()):
        whole = series.astype("Int32" if inferred == "integer" else "boolean")
        data = whole.to_numpy("<i4", na_value=_NA if inferred == "integer" else 0, copy=True)
        data[whole.isna().to_numpy()] = _NA
        return {"kind": "logical" if inferred == "boolean" else "integer", "data": bytearray(data)}
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal"):
        data = np.ascontiguousarray(series.to_numpy("<f8", na_value=np.nan))
        return {"kind": "double", "data": bytearray(data.data)}
    codes, levels = pd.factorize(series if inferred == "string" else series.map(label, "ignore"))
    return _coded("character", codes, levels, False)


def _coded(kind: str, codes: np.ndarray, levels: Any, ordered: bool) -> dict[str, Any]:
    data = bytearray(np.where(codes < 0, _NA, codes.astype(np.int32) + 1).astype("<i4").data)
    return {
        "kind": kind,
        "data": data,
        "levels": [label(one) for one in levels],
        "ordered": ordered,
    }
