"""Finished results. They hold numbers and words, and compute nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cflstat._base.errors import one_of

if TYPE_CHECKING:
    from cflstat.report.chart import Chart
    from cflstat.report.sheets import Sheet

MOST_ROWS_SHOWN = 120


class Shown:
    """Prints as text, and in a notebook as HTML."""

    def __repr__(self) -> str:
        from cflstat.report.text import as_text

        return as_text(self.sheets(MOST_ROWS_SHOWN))

    def _repr_html_(self) -> str:
        from cflstat.report.tables import as_html

        return as_html(self.sheets(MOST_ROWS_SHOWN))

    def sheets(self, most: int | None = None) -> list[Sheet]:
        from cflstat.report.sheets import sheets_of

        return sheets_of(self, most)

    def tables(self) -> list[Sheet]:
        """What `cflstat.table` writes."""
        return self.sheets()


class Plotted:
    def plot(self, *, ax: Any = None) -> Any:
        """The result as a matplotlib figure."""
        from cflstat.report.plots import draw

        return draw(self.chart(), ax)

    def chart(self) -> Chart:
        from cflstat.report.figures import chart_of

        return chart_of(self)


@dataclass(frozen=True, eq=False, repr=False)
class Report(Shown):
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
class Estimates(Report, Plotted):
    """Estimates with intervals at `level`. Where a number is missing, `withheld` says why."""

    level: float
    _covariance: np.ndarray

    estimate = _column("estimate")
    std_error = _column("std_error")
    statistic = _column("statistic")
    p_value = _column("p_value")
    conf_low = _column("conf_low")
    conf_high = _column("conf_high")

    def with_columns(self, **columns: Any) -> Estimates:
        """A copy whose table has these columns too."""
        return replace(self, _table=self._table.assign(**columns))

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
class Stability(Report, Plotted):
    """`agreement` is the mean adjusted Rand index with the fit, for each kind of change."""

    agreement: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sweep(Report, Plotted):
    """`labels` has a column for each k; `flows` follows rows from each k to the next."""

    labels: pd.DataFrame
    flows: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Importance(Report, Plotted):
    level: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OutcomeMacrostates(Estimates):
    """`labels` describe each row's outcome. The table's own labels are held out."""

    k: int
    labels: pd.Series
    rules: Rules


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExperimentPlan(Report):
    """`profiles` has the covariates of the data's `rows`, and how many rows to `assign` each."""

    profiles: pd.DataFrame
    rows: np.ndarray
    total: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CausalMacrostates(Report):
    """`groups` gives each observational macrostate's causal one, and `labels` each row's."""

    k: int
    groups: np.ndarray
    labels: pd.Series | None
    comparisons: Report
    _observational: Callable[[Any], pd.Series]

    def predict(self, data: Any) -> pd.Series:
        """The causal macrostate of each row of a table that has the covariates."""
        merged = dict(enumerate(self.groups.tolist(), 1))
        return self._observational(data).map(merged).astype("Int64").rename("causal_macrostate")


def coarsens(coarse: np.ndarray, fine: np.ndarray) -> bool:
    """Whether every class of `fine` lies within one class of `coarse`."""
    return len(set(zip(coarse, fine, strict=True))) == len(set(fine))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExactPartitions(Report):
    """Each partition gives the class, from 1, of every value of X or (`outcome_`) of Y."""

    observational: np.ndarray
    causal: np.ndarray
    confounding: np.ndarray
    outcome_observational: np.ndarray
    outcome_causal: np.ndarray
    p_y_given_x: np.ndarray
    p_y_do_x: np.ndarray

    def coarsens(self, coarse: str = "causal", fine: str = "observational") -> bool:
        """Whether every class of the partition named `fine` lies within one of `coarse`."""
        sides = ("observational", "causal", "confounding")
        if str(coarse).startswith("outcome_"):
            sides = ("outcome_observational", "outcome_causal")  # type: ignore[assignment]
        names = (one_of("coarse", coarse, sides), one_of("fine", fine, sides))
        return coarsens(*(getattr(self, name) for name in names))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Balance(Report):
    """`sizes` counts the rows behind the table, with their effective sample sizes."""

    sizes: Report


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bounds(Report):
    """`tipping_point` is the least hidden bias that could make the result insignificant."""

    tipping_point: float


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(Shown):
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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Estimates):
    """Effects on fresh rows, with their `overall` effect and the test that they are equal."""

    overall: Estimates
    interaction_test: HypothesisTest
