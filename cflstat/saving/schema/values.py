"""Values that several records hold: optional ones, mappings, tables and indexes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cflstat.saving.archive import Tree


def optional[A, B](convert: Callable[[A], B], value: A | None) -> B | None:
    return None if value is None else convert(value)


def optional_tuple(items: Iterable[Any] | None) -> tuple[Any, ...] | None:
    return None if items is None else tuple(items)


def tuple_of_tuples(rows: Iterable[Iterable[Any]]) -> tuple[tuple[Any, ...], ...]:
    return tuple(tuple(row) for row in rows)


def named_by[T](names: Mapping[T, str], name: str) -> T:
    """The value that a table of saved names spells so."""
    return {spelling: value for value, spelling in names.items()}[name]


def write_frame(frame: pd.DataFrame) -> list[Tree]:
    """Its columns in order. The rows' labels are not saved."""
    return [{"name": name, "values": _cells(column)} for name, column in frame.items()]


def read_frame(columns: list[Tree]) -> pd.DataFrame:
    # By position, because a covariate may have the name of another column.
    frame = pd.DataFrame({at: column["values"] for at, column in enumerate(columns)})
    return frame.set_axis([column["name"] for column in columns], axis="columns")


def write_index(index: pd.Index) -> Tree:
    if isinstance(index, pd.RangeIndex):
        return {
            "kind": "range",
            "name": _cell(index.name),
            "start": index.start,
            "stop": index.stop,
            "step": index.step,
        }
    levels = [index.get_level_values(at) for at in range(index.nlevels)]
    return {
        "kind": "labels",
        "levels": [
            {"name": _cell(level.name), "type": str(level.dtype), "values": _cells(level)}
            for level in levels
        ],
    }


def read_index(tree: Tree) -> pd.Index:
    if tree["kind"] == "range":
        return pd.RangeIndex(tree["start"], tree["stop"], tree["step"], name=tree["name"])
    levels = [
        pd.Index(level["values"], name=level["name"]).astype(level["type"])
        for level in tree["levels"]
    ]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _cells(column: pd.Series | pd.Index) -> np.ndarray | list[Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return column.to_numpy()
    return [_cell(value) for value in column]


def _cell(value: Any) -> Any:
    """Anything but a number, a logical or a missing value is saved as text."""
    if isinstance(value, str | int | float | np.number | np.bool_):
        return value
    return None if pd.isna(value) is True else str(value)
