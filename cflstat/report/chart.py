"""A figure as plain tables of marks, which matplotlib and ggplot2 both know how to draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

# Okabe and Ito's colours, which colour-blind readers can tell apart. Marks differ in shape too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"


@dataclass(frozen=True, eq=False, kw_only=True)
class Chart:
    """`layers` maps each shape to its marks, in drawing order.

    Shapes: "box" and "tile" (a rectangle; a tile is shaded by `size`, from 0 to 1), "segment",
    "arrow", "line", "point", "text" and "node" (text in a frame). Named rows run downwards
    from y = 0, and named columns rightwards from x = 0. `inches` is the width and height.
    """

    title: str
    layers: dict[str, pd.DataFrame]
    inches: tuple[float, float]
    x_label: str = ""
    y_label: str = ""
    x_names: tuple[str, ...] = ()
    y_names: tuple[str, ...] = ()
    x_guides: tuple[float, ...] = ()
    y_guides: tuple[float, ...] = ()
    across: int = 1
    axes: bool = True

    def levels(self, column: str) -> list[str]:
        """The series or the panels, in order of appearance."""
        names = (name for marks in self.layers.values() for name in marks[column].unique())
        return [name for name in dict.fromkeys(names) if name]

    @property
    def colours(self) -> dict[str, str]:
        series = self.levels("series")
        return dict(zip(series, np.resize(COLOURS, len(series)).tolist(), strict=True))


def marks(x: Any, y: Any, **columns: Any) -> pd.DataFrame:
    """One mark a row. It may have `xend`, `yend`, `size`, `label`, `series` and `panel`."""
    given = {"x": x, "y": y, "size": 1.0, "series": "", "panel": "", **columns}
    arrays = np.broadcast_arrays(*(np.atleast_1d(np.asarray(one)) for one in given.values()))
    return pd.DataFrame(dict(zip(given, arrays, strict=True)))
