"""RDS and RData files. rdata parses them, and only the data frames in them are converted."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning
from cflstat._base.spelling import arg
from cflstat.data.io.labelled_files import with_missing_codes
from cflstat.data.io.request import Request
from cflstat.data.r.vectors import NA_INTEGER, SECONDS, RKind, RVector, frame_of, r_positions

_TIME_CLASSES = {"Date": RKind.DATE, "POSIXct": RKind.DATETIME, "difftime": RKind.DIFFTIME}
# By R's internal name for the type, as rdata has it.
_PLAIN_KINDS = {"REAL": RKind.DOUBLE, "INT": RKind.INTEGER, "LGL": RKind.LOGICAL}
# A POSIXlt counts years from this one, and months from 0.
_FIRST_YEAR = 1900


def read_r(request: Request) -> pd.DataFrame:
    """The data frame that an RDS file holds, or the chosen one of a list or an RData file."""
    from rdata.parser import parse_data

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of an ending that does not say RDS or RData
        root = parse_data(request.path.read_bytes()).object
    reader = _Reader(request.encoding or "utf-8")
    objects = [("its object", root)] if reader.is_frame(root) else reader.members(root)
    frames = {name: node for name, node in objects if reader.is_frame(node)}
    chosen = frames[request.chosen(list(frames), "data frame")]
    names = []
    vectors = []
    try:
        for member_name, node in reader.members(chosen):
            for name, vector in reader.columns(member_name, node):
                names.append(name)
                vectors.append(vector)
    except UnicodeError as error:
        raise CflstatError(
            f"has text that is not {reader.encoding}. Give {arg('encoding', 'latin-1')}."
        ) from error
    frame, declared = frame_of(names, vectors, len(vectors[0].data) if vectors else 0)
    return with_missing_codes(frame, request, declared, request.labels)


def _type(node: Any) -> str:
    """R's internal type: VEC is a list, LIST a pairlist, and STR a vector of text."""
    return node.info.type.name


def _target(node: Any) -> Any:
    """The node, or the earlier one that it refers to."""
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
        """One named vector, or one for each column of a matrix."""
        classes = self._attribute(node, "class")
        if "POSIXlt" in classes:
            yield name, self._posixlt(node)
        elif _type(node) not in (*_PLAIN_KINDS, "STR"):
            message = f"Column {name!r} holds lists or other objects, so it is left out."
            warnings.warn(message, CflstatWarning, stacklevel=4)
        else:
            vector = self._vector(node, classes)
            width = int(np.prod(self._attribute(node, "dim")[1:]))
            for number, data in enumerate(np.split(vector.data, width), start=1):
                column_name = name if width == 1 else f"{name}.{number}"
                yield column_name, replace(vector, data=data)

    def _vector(self, node: Any, classes: list[str]) -> RVector:
        labels = self._value_labels(node, classes)
        haven: dict[str, Any] = {
            "labels": labels,
            "na_values": self._attribute(node, "na_values"),
            "na_range": self._attribute(node, "na_range"),
        }
        if _type(node) == "STR":
            codes, levels = pd.factorize(np.array(self._values(node), object))
            return RVector(RKind.CHARACTER, r_positions(codes), list(levels), **haven)
        if _type(node) == "REAL":
            data = np.ma.getdata(node.value).astype(np.float64)
        else:
            data = np.ma.filled(node.value.astype(np.int32), NA_INTEGER)
        if "factor" in classes:
            levels = self._attribute(node, "levels")
            return RVector(RKind.FACTOR, data, levels, "ordered" in classes, labels=labels)
        if time_kinds := [_TIME_CLASSES[name] for name in classes if name in _TIME_CLASSES]:
            if _type(node) != "REAL":
                data = np.where(data == NA_INTEGER, np.nan, data)
            units = self._attribute(node, "tzone") or self._attribute(node, "units")
            return RVector(time_kinds[0], data, unit=units[0] if units else None)
        kind = RKind.INTEGER64 if "integer64" in classes else _PLAIN_KINDS[_type(node)]
        return RVector(kind, data, **haven)

    def _value_labels(self, node: Any, classes: list[str]) -> dict[Any, str]:
        """The label of each code of a labelled vector, such as haven makes."""
        codes = self._attribute_node(node, "labels")
        if codes is None or not any(name.endswith("_labelled") for name in classes):
            return {}
        pairs = zip(self._values(codes), self._attribute(codes, "names"), strict=False)
        return {code: text for code, text in pairs if not pd.isna(code)}

    def _posixlt(self, node: Any) -> RVector:
        """A POSIXlt, which is a list of the fields of a local time, as instants."""
        members = dict(self.members(node))

        def field(name: str) -> np.ndarray:
            return np.array(self._values(members[name]), float)

        days = pd.DataFrame(
            {"year": field("year") + _FIRST_YEAR, "month": field("mon") + 1, "day": field("mday")}
        )
        seconds = SECONDS["hours"] * field("hour") + SECONDS["mins"] * field("min") + field("sec")
        local = pd.to_datetime(days) + pd.to_timedelta(seconds, "s")
        zones = self._attribute(node, "tzone")
        zone = zones[0] if zones and zones[0] else "UTC"
        is_summer_time = field("isdst") > 0
        instants = local.dt.tz_localize(zone, ambiguous=is_summer_time, nonexistent="shift_forward")
        since_1970 = (instants - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        return RVector(RKind.DATETIME, since_1970.to_numpy(float), unit=zone)

    def _attribute_node(self, node: Any, name: str) -> Any:
        return dict(self.members(node.attributes)).get(name) if node.attributes else None

    def _attribute(self, node: Any, name: str) -> list[Any]:
        """The values of an attribute, which are none if the node lacks it."""
        attribute = self._attribute_node(node, name)
        return [] if attribute is None else self._values(attribute)

    def _values(self, node: Any) -> list[Any]:
        """A vector as strings with None for NA, or as floats with NaN."""
        if _type(node) == "STR":
            return [self._text(item) for item in node.value]
        values = np.ma.filled(np.ma.asarray(node.value).astype(float), np.nan)
        return np.where(np.isnan(values), np.nan, values).tolist()  # NA is a signalling NaN

    def _text(self, node: Any) -> str | None:
        from rdata.parser import CharFlags

        if node.value is None:
            return None
        if node.info.gp & CharFlags.LATIN1:
            return node.value.decode("latin-1")
        return node.value.decode("utf-8" if node.info.gp & CharFlags.UTF8 else self.encoding)
