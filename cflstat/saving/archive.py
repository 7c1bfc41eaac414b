"""A tree of JSON values and arrays, as a zip of one manifest and the arrays' raw bytes.

This file knows nothing of what the tree means: see `schema`, and docs/format.md. Reading runs no
code, since neither JSON nor an array of numbers can hold any.
"""

import json
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from cflstat._base.errors import CflstatError

FORMAT_VERSION = 2
# Every format has this manifest with a version in it, so that any release can refuse a newer file.
_MANIFEST = "fit.json"
# Entries are written uncompressed. This much is allowed for a file that was zipped again, and is
# well below the 1,000 or so by which a zip bomb expands.
_MOST_EXPANSION = 200
# NumPy's kinds of booleans, integers, floats, durations and times.
_ARRAY_KINDS = "biufmM"
# JSON has no such numbers.
_NON_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}

# A JSON object, except that arrays and non-finite numbers may stand among its values.
type Tree = dict[str, Any]


def write(tree: Tree, file: IO[bytes]) -> None:
    """An array that occurs several times in the tree is stored once."""
    arrays: list[np.ndarray] = []
    numbers: dict[int, int] = {}

    def as_json(value: Any) -> Any:
        match value:
            case np.generic():
                return as_json(value.item())
            case float() if not math.isfinite(value):
                return {"non_finite": str(value)}
            case None | str() | int() | float():
                return value
            case list() | tuple():
                return [as_json(item) for item in value]
            case dict():
                return {key: as_json(item) for key, item in value.items()}
            case np.ndarray() if value.dtype.kind in _ARRAY_KINDS:
                if id(value) not in numbers:
                    numbers[id(value)] = len(arrays)
                    arrays.append(value)
                return {"array": numbers[id(value)], "dtype": value.dtype.str, "shape": value.shape}
        raise TypeError(f"{value!r:.60} has no saved form")

    manifest = {"format": "cflstat", "version": FORMAT_VERSION} | as_json(tree)
    # A bare ZipInfo has a fixed date, so that equal trees give equal files.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            archive.writestr(zipfile.ZipInfo(f"arrays/{number}"), content)


class Archive:
    """An open file of any format. `manifest` is its JSON, as written."""

    def __init__(self, entries: zipfile.ZipFile) -> None:
        self._entries = entries
        self._arrays: dict[int, np.ndarray] = {}
        self.manifest = json.loads(entries.read(_MANIFEST))
        self.version = self.manifest["version"]

    def array(self, number: int, dtype: str, shape: Sequence[int]) -> np.ndarray:
        """An array that was stored once is read once, and shared again."""
        if np.dtype(dtype).kind not in _ARRAY_KINDS:
            raise ValueError("an array does not hold numbers")
        if number not in self._arrays:
            content = self._entries.read(f"arrays/{number}")
            self._arrays[number] = np.frombuffer(content, dtype).reshape(shape).copy()
        return self._arrays[number]

    def tree(self) -> Tree:
        """What `write` was given, with lists in place of tuples."""
        return self._from_json(self.manifest)

    def _from_json(self, value: Any) -> Any:
        match value:
            case list():
                return [self._from_json(item) for item in value]
            case {"array": number, "dtype": dtype, "shape": shape}:
                return self.array(number, dtype, shape)
            case {"non_finite": spelling}:
                return _NON_FINITE[spelling]
            case dict():
                return {key: self._from_json(item) for key, item in value.items()}
        return value


@contextmanager
def opened(file: IO[bytes], name: str) -> Iterator[Archive]:
    """Any unexpected error while it is open is reported as damage to the file called `name`."""
    try:
        size = file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as entries:
            if sum(entry.file_size for entry in entries.infolist()) > _MOST_EXPANSION * size:
                raise ValueError("the archive expands far beyond its size")
            archive = Archive(entries)
            if archive.version > FORMAT_VERSION:
                raise CflstatError(
                    f"{name} was saved by a newer cflstat (format {archive.version}; this one"
                    f" reads up to {FORMAT_VERSION}). Upgrade cflstat to open it."
                )
            if archive.manifest["format"] != "cflstat" or archive.version < 1:
                raise ValueError("the archive holds something else")
            yield archive
    except CflstatError, MemoryError:
        raise
    except Exception as error:  # damage can surface as nearly any error of zipfile, json or numpy
        raise damaged(name) from error


def damaged(name: str) -> CflstatError:
    return CflstatError(
        f"{name} is damaged or is not a cflstat fit. Restore a copy, or save the fit again."
    )
