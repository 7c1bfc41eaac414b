"""Calipers: how far partners may differ, on the score and on covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError, true_or_false
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.data.formula.options import named_columns
from cflstat.data.r.vectors import SECONDS, TIMES
from cflstat.data.table import Table

# As in MatchIt, the caliper without a name is the score's.
SCORE = ""


@dataclass(frozen=True)
class Caliper:
    """A `standardised` width is in SDs over both arms, and any other in the variable's units."""

    name: str
    width: float
    standardised: bool

    def gap(self, values: np.ndarray) -> float:
        return self.width * (float(values.std(ddof=1)) if self.standardised else 1)

    def __str__(self) -> str:
        unit = "SDs of" if self.standardised else "on"
        return f"within {self.width:g} {unit} {self.name or 'the score'}"


def read_calipers(caliper: Any, std_caliper: Any) -> tuple[Caliper, ...]:
    widths = (
        {} if caliper is None else caliper if isinstance(caliper, Mapping) else {SCORE: caliper}
    )
    for name, width in widths.items():
        is_number = isinstance(width, Real) and not isinstance(width, bool)
        if not (isinstance(name, str) and is_number and width >= 0):
            raise CflstatError(
                "caliper must be a number of SDs of the score, such as 0.2, or give such numbers by"
                f" column, with '' for the score. It cannot be {caliper!r:.60}."
            )
    if isinstance(std_caliper, Mapping) and std_caliper.keys() == widths.keys():
        std_caliper = [std_caliper[name] for name in widths]
    flags = (
        list(std_caliper)
        if isinstance(std_caliper, list | tuple)
        else [std_caliper] * max(len(widths), 1)
    )
    flags = [true_or_false("std_caliper", flag) for flag in flags]
    if len(flags) != len(widths) and (widths or flags != [True]):
        raise CflstatError(
            f"{arg('std_caliper')} must be one flag for all of {arg('caliper')}, or one for each."
        )
    return tuple(
        Caliper(name, float(widths[name]), flag) for name, flag in zip(widths, flags, strict=False)
    )


def caliper_columns(calipers: Sequence[Caliper], table: Table) -> list[Column]:
    """The covariates that have a caliper."""
    columns = []
    for name in (one.name for one in calipers if one.name != SCORE):
        column, *others = named_columns(name, table)
        if others or column.levels is not None:
            raise CflstatError(
                f"A caliper needs one number, which {name!r} is not. Use {arg('exact')}."
            )
        kind, unit = table.attrs.get(TIMES, {}).get(name, ("date", None))
        if kind != "date":  # R counts a duration in its own unit, and a time in seconds
            column = replace(column, values=column.values * SECONDS["days"] / SECONDS.get(unit, 1))
        columns.append(column)
    return columns
