"""Finished results. They hold numbers and words, and compute nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


class _Printed:
    def __repr__(self) -> str:
        from cflstat.report.text import render

        return render(self)


@dataclass(frozen=True, eq=False, repr=False)
class Report(_Printed):
    """A table with a title and the notes needed to read it."""

    title: str
    _table: pd.DataFrame
    notes: tuple[str, ...] = ()

    def tidy(self) -> pd.DataFrame:
        """The table, as a copy of the caller's own."""
        return self._table.copy()


def _column(name: str) -> Any:
    def read(self: Report) -> float | np.ndarray:
        values = self._table[name].to_numpy(copy=True)
        return float(values[0]) if len(values) == 1 else values

    return property(read, doc=f"The table's {name} column: a number if it has one row.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimates(Report):
    """Estimates with intervals at `level`. Where a number is missing, `withheld` says why."""

    level: float
    _covariance: np.ndarray

    estimate = _column("estimate")
    std_error = _column("std_error")
    statistic = _column("statistic")
    p_value = _column("p_value")
    conf_low = _column("conf_low")
    conf_high = _column("conf_high")

    @property
    def covariance(self) -> pd.DataFrame:
        terms = self._table["term"].to_list()
        return pd.DataFrame(self._covariance, terms, terms, copy=True)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bootstrap(Estimates):
    """`replicates` has a row for each draw that succeeded; `failed` counts the others."""

    replicates: np.ndarray
    failed: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rules(Report):
    """`agreement` is the share of rows that the rules put in their own macrostate."""

    agreement: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stability(Report):
    """`agreement` is the mean adjusted Rand index with the fit, for each kind of change."""

    agreement: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Balance(Report):
    """`sizes` counts the rows behind the table, with their effective sample sizes."""

    sizes: Report


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bounds(Report):
    """`tipping_point` is the least hidden bias that could make the result insignificant."""

    tipping_point: float


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(_Printed):
    """If the test could not be made, its numbers are NaN and `withheld` says why."""

    null: str
    method: str
    statistic: float
    p_value: float
    df: tuple[float, ...] = ()
    withheld: str = ""
    notes: tuple[str, ...] = ()

    def tidy(self) -> pd.DataFrame:
        names = ("null", "method", "statistic", "p_value", "withheld")
        return pd.DataFrame({name: [getattr(self, name)] for name in names})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InteractionTest(HypothesisTest):
    """The joint test, with the `coefficients` behind it and each group's `effects`."""

    coefficients: Estimates
    effects: Estimates
    nobs: int

    def tidy(self) -> pd.DataFrame:
        """The coefficient table."""
        return self.coefficients.tidy()
