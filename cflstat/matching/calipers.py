"""Calipers: how far partners may differ, on the score and on covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError, true_or_false
from cflstat._base.spelling import arg, literal
from cflstat.data.column import Column
from cflstat.data.formula.options import named_columns
from cflstat.data.r.vectors import SECONDS, TIMES
from cflstat.data.table import Table

# As in MatchIt, the caliper without a name is the score's.
SCORE = ""


@dataclass(frozen=True)
class Caliper:
    """The largest difference allowed within a pair, boundary included (Cochran and Rubin 1973).

    A `standardised` width is in SDs over both arms together, and any other in the variable's units.
    """

    name: str
    width: float
    standardised: bool

    def width_in_units(self, values: np.ndarray) -> float:
        """The width in the units of the variable, whose eligible rows have these `values`."""
        if self.standardised:
            return self.width * float(values.std(ddof=1))
        return self.width


def read_calipers(caliper: Any, std_caliper: Any) -> tuple[Caliper, ...]:
    """The options of these names, checked."""
    widths = _widths(caliper)
    flags = _standardised_flags(std_caliper, widths)
    if not widths and flags in ([], [True]):  # the default, with no caliper to apply to
        return ()
    if len(flags) != len(widths):
        raise CflstatError(
            f"{arg('std_caliper')} must be one flag for all of {arg('caliper')}, or one for each."
        )
    return tuple(
        Caliper(name, float(width), flag)
        for (name, width), flag in zip(widths.items(), flags, strict=True)
    )


def on_covariates(calipers: Sequence[Caliper]) -> list[Caliper]:
    """All but the score's."""
    return [caliper for caliper in calipers if caliper.name != SCORE]


def caliper_columns(calipers: Sequence[Caliper], table: Table) -> list[Column]:
    """The column of each caliper on a covariate."""
    columns = []
    for caliper in on_covariates(calipers):
        column, *others = named_columns(caliper.name, table)
        if others or column.levels is not None:
            raise CflstatError(
                f"A caliper needs one number, which {caliper.name!r} is not. Use {arg('exact')}."
            )
        # Columns hold days. R counts a duration in its own unit, and a time in seconds.
        kind, unit = table.attrs.get(TIMES, {}).get(caliper.name, ("date", None))
        if kind != "date":
            column = replace(column, values=column.values * SECONDS["days"] / SECONDS.get(unit, 1))
        columns.append(column)
    return columns


def _widths(caliper: Any) -> Mapping[str, Any]:
    if caliper is None:
        return {}
    widths = caliper if isinstance(caliper, Mapping) else {SCORE: caliper}
    for name, width in widths.items():
        is_number = isinstance(width, Real) and not isinstance(width, bool)
        if not (isinstance(name, str) and is_number and width >= 0):
            raise CflstatError(
                f"{arg('caliper')} must be a number of SDs of the score, such as 0.2, or give such"
                f" numbers by column, with {literal(SCORE)} for the score. It cannot be"
                f" {literal(caliper):.60}."
            )
    return widths


def _standardised_flags(std_caliper: Any, widths: Mapping[str, Any]) -> list[bool]:
    if isinstance(std_caliper, Mapping) and std_caliper.keys() == widths.keys():
        flags = [std_caliper[name] for name in widths]
    elif isinstance(std_caliper, list | tuple):
        flags = list(std_caliper)
    else:
        flags = [std_caliper] * max(len(widths), 1)
    return [true_or_false("std_caliper", flag) for flag in flags]
