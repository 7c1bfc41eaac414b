"""Records as a zip of one JSON tree and raw arrays. Reading one runs no code."""

import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import fields
from enum import Enum
from typing import IO, Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError

FORMAT_VERSION = 2
_MANIFEST = "fit.json"


def dump(record: object, file: IO[bytes]) -> None:
    arrays: dict[int, tuple[int, np.ndarray]] = {}
    manifest = {"format": "cflstat", "version": FORMAT_VERSION, "root": _encode(record, arrays)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for at, array in arrays.values():
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            archive.writestr(zipfile.ZipInfo(f"arrays/{at}"), content)


def load(
    file: IO[bytes],
    name: str,
    root: type,
    records: Iterable[type],
    upgrades: Mapping[int, Mapping[str, Any]],
) -> Any:
    """A record of type `root`, built from no classes but it and `records`.

    `upgrades` gives, for each earlier format, the functions that stand in for changed classes.
    """
    try:
        size = file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 200 * size:
                raise ValueError("the archive expands far beyond its size")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] > FORMAT_VERSION:
                raise CflstatError(
                    f"{name} was saved by a newer cflstat (format {manifest['version']}; this one"
                    f" reads up to {FORMAT_VERSION}). Upgrade cflstat to open it."
                )
            known = {record.__name__: record for record in (root, *records)}
            known |= upgrades.get(manifest["version"], {})
            if not isinstance(found := _decode(manifest["root"], archive, known), root):
                raise TypeError("the archive holds something else")
            return found
    except CflstatError:
        raise
    except Exception as error:  # damage can surface as nearly any error of zipfile, json or numpy
        raise damaged(name) from error


def damaged(name: str) -> CflstatError:
    return CflstatError(
        f"{name} is damaged or is not a cflstat fit. Restore a copy, or save the fit again."
    )


def _encode(value: Any, arrays: dict[int, tuple[int, np.ndarray]]) -> Any:
    def encode(item: Any) -> Any:
        return _encode(item, arrays)

    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Enum):
        return {"record": [type(value).__name__, {"value": value.value}]}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": {key: encode(item) for key, item in value.items()}}
    if isinstance(value, np.ndarray):
        at = arrays.setdefault(id(value), (len(arrays), value))[0]  # a shared array is stored once
        return {"array": [at, value.dtype.str, value.shape]}
    if isinstance(value, pd.DataFrame):
        return {"frame": [[name, encode(_plain(column))] for name, column in value.items()]}
    if isinstance(value, pd.RangeIndex):
        return {"range": [value.start, value.stop, value.step, _scalar(value.name)]}
    if isinstance(value, pd.Index):
        levels = [value.get_level_values(at) for at in range(value.nlevels)]
        return {
            "index": [[_scalar(one.name), str(one.dtype), encode(_plain(one))] for one in levels]
        }
    saved = {field.name: encode(getattr(value, field.name)) for field in fields(value)}
    return {"record": [type(value).__name__, saved]}


def _decode(tree: Any, archive: zipfile.ZipFile, records: Mapping[str, Any]) -> Any:
    def decode(item: Any) -> Any:
        return _decode(item, archive, records)

    match tree:
        case list():
            return [decode(item) for item in tree]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": items}:
            return {key: decode(item) for key, item in items.items()}
        case {"array": [at, dtype, shape]}:  # frombuffer refuses arrays of Python objects
            return np.frombuffer(archive.read(f"arrays/{at}"), dtype).reshape(shape).copy()
        case {"frame": columns}:
            return pd.DataFrame({name: decode(values) for name, values in columns})
        case {"range": [start, stop, step, name]}:
            return pd.RangeIndex(start, stop, step, name=name)
        case {"index": levels}:
            parts = [
                pd.Index(decode(values), name=name).astype(kind) for name, kind, values in levels
            ]
            return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)
        case {"record": [name, saved]}:
            return records[name](**{field: decode(item) for field, item in saved.items()})
        case dict():
            raise ValueError("unknown kind of value")
    return tree


def _plain(column: pd.Series | pd.Index) -> np.ndarray | list[Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return column.to_numpy()
    return [_scalar(value) for value in column]


def _scalar(value: Any) -> Any:
    if isinstance(value, str | int | float | np.number):
        return value
    return None if pd.isna(value) is True else str(value)
