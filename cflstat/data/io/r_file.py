"""RDS and RData files. rdata parses them, and only the data frames in them are converted."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning
from cflstat._base.spelling import arg
from cflstat.data.io.labelled_files import with_codes_declared
from cflstat.data.io.request import Request
from cflstat.data.r.vectors import NA_INTEGER, RVector, frame_of

_TIME_CLASSES = {"Date": "date", "POSIXct": "datetime", "difftime": "difftime"}
_PLAIN_KINDS = {"REAL": "double", "INT": "integer", "LGL": "logical"}


def read_r(request: Request) -> pd.DataFrame:
    from rdata.parser import parse_data

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of an ending that does not say RDS or RData
        root = parse_data(request.path.read_bytes()).object
    reader = _Reader(request.encoding or "utf-8")
    objects = reader.members(root) if not reader.is_frame(root) else [("its object", root)]
    frames = {name: one for name, one in objects if reader.is_frame(one)}
    chosen = frames[request.chosen(list(frames), "data frame")]
    try:
        columns = [part for pair in reader.members(chosen) for part in reader.columns(*pair)]
    except UnicodeError as error:
        raise CflstatError(
            f"has text that is not {reader.encoding}. Give {arg('encoding', 'latin-1')}."
        ) from error
    names, vectors = zip(*columns, strict=True) if columns else ((), ())
    frame, declared = frame_of(names, vectors, len(vectors[0].data) if vectors else 0)
    return with_codes_declared(frame, request, declared, request.labels)


def _type(node: Any) -> str:
    return node.info.type.name


def _target(node: Any) -> Any:
    return node.referenced_object if _type(node) == "REF" else node


class _Reader:
    """Reads rdata's tree. Text that declares no encoding has `encoding`."""

    def __init__(self, encoding: str) -> None:
        self.encoding = encoding

    def is_frame(self, node: Any) -> bool:
        return _type(node) == "VEC" and "data.frame" in self._attribute(node, "class")

    def members(self, node: Any) -> list[tuple[str, Any]]:
        """The named elements of a list, or of the pairlist that an RData file is."""
        if _type(node) == "VEC":
            return list(zip(self._attribute(node, "names"), node.value, strict=False))
        pairs = []
        while _type(node) == "LIST":
            pairs.append((self._text(_target(node.tag).value) or "", _target(node.value[0])))
            node = node.value[1]
        return pairs

    def columns(self, name: str, node: Any) -> Iterator[tuple[str, RVector]]:
        """One vector, or one for each column of a matrix."""
        classes = self._attribute(node, "class")
        if "POSIXlt" in classes:
            yield name, self._calendar(node)
        elif _type(node) not in (*_PLAIN_KINDS, "STR"):
            message = f"Column {name!r} holds lists or other objects, so it is left out."
            warnings.warn(message, CflstatWarning, stacklevel=5)
        else:
            whole = self._vector(node, classes)
            count = int(np.prod(self._attribute(node, "dim")[1:]))
            for at, data in enumerate(np.split(whole.data, count), start=1):
                yield (
                    name if count == 1 else f"{name}.{at}",
                    replace(whole, data=data),
                )

    def _vector(self, node: Any, classes: list[str]) -> RVector:
        codes = dict(self.members(node.attributes) if node.attributes else ()).get("labels")
        codes = codes if any(one.endswith("_labelled") for one in classes) else None
        haven: dict[str, Any] = {
            name: self._attribute(node, name) for name in ("na_values", "na_range")
        }
        labels = (
            {}
            if codes is None
            else dict(zip(self._values(codes), self._attribute(codes, "names"), strict=False))
        )
        labels = {code: text for code, text in labels.items() if not pd.isna(code)}
        if _type(node) == "STR":
            positions, levels = pd.factorize(np.array(self._values(node), object))
            data = np.where(positions < 0, NA_INTEGER, positions + 1).astype(np.int32)
            return RVector("character", data, list(levels), labels=labels, **haven)
        if _type(node) == "REAL":
            data = np.ma.getdata(node.value).astype(np.float64)
        else:
            data = np.ma.filled(node.value.astype(np.int32), NA_INTEGER)
        if "factor" in classes:
            return RVector(
                "factor", data, self._attribute(node, "levels"), "ordered" in classes, labels=labels
            )
        if time := next((_TIME_CLASSES[one] for one in classes if one in _TIME_CLASSES), None):
            unit = [*self._attribute(node, "tzone"), *self._attribute(node, "units"), None][0]
            days = data if _type(node) == "REAL" else np.where(data == NA_INTEGER, np.nan, data)
            return RVector(time, days, unit=unit)
        kind = "integer64" if "integer64" in classes else _PLAIN_KINDS[_type(node)]
        return RVector(kind, data, labels=labels, **haven)

    def _calendar(self, node: Any) -> RVector:
        """POSIXlt: the fields of a clock time, in the zone that it names."""
        own = {name: np.array(self._values(one), float) for name, one in self.members(node)[:6]}
        clock = pd.to_datetime(
            pd.DataFrame({"year": own["year"] + 1900, "month": own["mon"] + 1, "day": own["mday"]})
        ) + pd.to_timedelta(3_600 * own["hour"] + 60 * own["min"] + own["sec"], "s")
        zone = [*self._attribute(node, "tzone"), ""][0] or "UTC"
        summer = np.array(self._values(dict(self.members(node))["isdst"]), float) > 0
        instants = clock.dt.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")
        seconds = (instants - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        return RVector("datetime", seconds.to_numpy(float), unit=zone)

    def _attribute(self, node: Any, name: str) -> list[Any]:
        found = dict(self.members(node.attributes)).get(name) if node.attributes else None
        return [] if found is None else self._values(found)

    def _values(self, node: Any) -> list[Any]:
        if _type(node) == "STR":
            return [self._text(one) for one in node.value]
        values = np.ma.filled(np.ma.asarray(node.value).astype(float), np.nan)
        return np.where(np.isnan(values), np.nan, values).tolist()  # NA is a signalling NaN

    def _text(self, node: Any) -> str | None:
        from rdata.parser import CharFlags

        if node.value is None:
            return None
        if node.info.gp & CharFlags.LATIN1:
            return node.value.decode("latin-1")
        return node.value.decode("utf-8" if node.info.gp & CharFlags.UTF8 else self.encoding)
