"""Finished results. They hold numbers and words, lay themselves out, and compute nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import one_of
from cflstat.infer.hypotheses import Statistic
from cflstat.macrostates.records import RuleTable
from cflstat.report import figures, sheets, wording
from cflstat.report.chart import Chart
from cflstat.report.notes import note_texts
from cflstat.report.reasons import reason_text
from cflstat.report.sheets import Sheet
from cflstat.report.tables import as_html
from cflstat.report.text import as_text

MOST_ROWS_SHOWN = 120


class Shown(ABC):
    """Prints as text, and in a notebook as HTML."""

    def __repr__(self) -> str:
        return as_text(self.sheets(MOST_ROWS_SHOWN))

    def _repr_html_(self) -> str:
        return as_html(self.sheets(MOST_ROWS_SHOWN))

    @abstractmethod
    def sheets(self, most: int | None = None) -> list[Sheet]:
        """What printing shows, with at most `most` rows a table."""

    def tables(self) -> list[Sheet]:
        """What `cflstat.table` writes."""
        return self.sheets()


class Plotted(ABC):
    def plot(self, *, ax: Any = None) -> Any:
        """Draw the result.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default in a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure drawn in.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> type(fit.effects().plot())
        <class 'matplotlib.figure.Figure'>
        """
        from cflstat.report.plots import draw  # loads matplotlib

        return draw(self.chart(), ax)

    @abstractmethod
    def chart(self) -> Chart:
        """What `plot` draws."""


@dataclass(frozen=True, eq=False, repr=False)
class Report(Shown):
    """A table with a title and the notes needed to read it. Print it, or take `tidy`.

    Attributes
    ----------
    title : str
        What the table shows.
    notes : tuple of str
        The sentences printed under it.

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
    >>> fit.overlap().title
    'Overlap'
    """

    title: str
    _table: pd.DataFrame
    notes: tuple[str, ...] = ()

    def tidy(self) -> pd.DataFrame:
        """The table, unrounded.

        Returns
        -------
        pandas.DataFrame
            A copy, which you may change. The function that gave the result lists its columns.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.balance().tidy().columns.to_list()
        ['macrostate', 'contrast', 'covariate', 'difference', 'weighted_difference']
        """
        return self._table.copy()

    def sheet(self, most: int | None = MOST_ROWS_SHOWN) -> Sheet:
        """This table alone, as text."""
        table = self.tidy()
        shown = table.iloc[:most]
        notes = [*sheets.table_notes(table, len(table) - len(shown)), *self.notes]
        return replace(self._laid_out(shown), title=self.title).noting(*notes)

    def sheets(self, most: int | None = None) -> list[Sheet]:
        """This table, and then any that it holds."""
        parts = [part for part in vars(self).values() if isinstance(part, Report)]
        return [report.sheet(most) for report in (self, *parts)]

    def _laid_out(self, table: pd.DataFrame) -> Sheet:
        return sheets.plain(table)


def _column(name: str) -> Any:
    def read(self: Report) -> float | np.ndarray:
        values = self._table[name].to_numpy(copy=True)
        return float(values[0]) if len(values) == 1 else values

    return property(read, doc=f"The table's {name} column: a number if it has one row.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimates(Report, Plotted):
    """Estimates with standard errors, t tests against zero and confidence intervals.

    In `tidy`, `term` names each row, and `df` has its degrees of freedom. An effect also has its
    `contrast` of arms and its `outcome`. Where a number is missing, `withheld` says why.

    Attributes
    ----------
    estimate, std_error, statistic, p_value, conf_low, conf_high : float or numpy.ndarray
        The table's columns of these names: a number if it has one row.
    level : float
        The intervals' confidence level.

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
    >>> overall = fit.ate(level=0.9)
    >>> overall.conf_low < overall.estimate < overall.conf_high
    True
    """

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
        """The estimates' covariance matrix.

        Returns
        -------
        pandas.DataFrame
            Terms by terms, in the order of `tidy`.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.effects(by="marr").covariance.columns.to_list()
        ['marr=0', 'marr=1']
        """
        terms = self._table["term"].to_list()
        return pd.DataFrame(self._covariance, terms, terms, copy=True)

    def chart(self) -> Chart:
        return figures.intervals(self.tidy(), self.title, "Estimate", self.level)

    def _laid_out(self, table: pd.DataFrame) -> Sheet:
        return sheets.estimates(table, self.level)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bootstrap(Estimates):
    """Estimates with pointwise and simultaneous bootstrap intervals. The table has no `df`.

    Attributes
    ----------
    replicates : numpy.ndarray
        Draws by estimates, with a row for each draw that succeeded.
    failed : int
        The number of other draws.

    Examples
    --------
    >>> import cflstat as cs
    >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
    >>> resampled = fit.bootstrap(199, method="rows")
    >>> len(resampled.replicates) + resampled.failed
    199
    """

    replicates: np.ndarray
    failed: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rules(Report):
    """Macrostates in words. `Fit.rules` lists the columns.

    Attributes
    ----------
    agreement : float
        The share of rows that the rules put in their own macrostate.

    Examples
    --------
    >>> import cflstat as cs
    >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
    >>> fit.rules().agreement > 0.5
    True
    """

    agreement: float

    @classmethod
    def of(cls, rules: RuleTable, title: str = "Macrostates in words") -> Rules:
        """The rules, with a note on their agreement."""
        note = wording.rules(rules.agreement, rules.undescribed)
        return cls(title, rules.table, (note,), agreement=rules.agreement)

    def _laid_out(self, table: pd.DataFrame) -> Sheet:
        return sheets.rules(table)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stability(Report, Plotted):
    """How far macrostates move on refitting. `Fit.stability` lists the columns.

    Attributes
    ----------
    agreement : dict of str to float
        The mean adjusted Rand index with the fit, for each kind of change.

    Examples
    --------
    >>> import cflstat as cs
    >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
    >>> list(fit.stability(refits=1).agreement)
    ['rows', 'seed', 'k']
    """

    agreement: dict[str, float]

    def chart(self) -> Chart:
        return figures.stability(self.tidy(), self.title)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sweep(Report, Plotted):
    """The macrostates for several k. `Fit.sweep` lists the columns.

    Attributes
    ----------
    labels : pandas.DataFrame
        Each row's macrostate, with a column for each k.
    flows : pandas.DataFrame
        The `share` of all rows that go from `from_macrostate` at `from_k` to `macrostate` at the
        next `k`.

    Examples
    --------
    >>> import cflstat as cs
    >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
    >>> fit.sweep([1, 2]).labels.shape
    (445, 2)
    """

    labels: pd.DataFrame
    flows: pd.DataFrame

    def chart(self) -> Chart:
        return figures.splits(self.tidy(), self.flows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Importance(Report, Plotted):
    """Each covariate's permutation importance. `Fit.importance` lists the columns.

    Attributes
    ----------
    level : float
        The intervals' confidence level.

    Examples
    --------
    >>> import cflstat as cs
    >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
    >>> fit.importance().tidy().columns.to_list()
    ['covariate', 'importance', 'conf_low', 'conf_high', 'moved']
    """

    level: float

    def chart(self) -> Chart:
        return figures.importance(self.tidy(), self.title, self.level)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OutcomeMacrostates(Estimates):
    """The probability of each outcome macrostate in each macrostate. None is tested.

    Attributes
    ----------
    k : int
        The number of outcome macrostates.
    labels : pandas.Series
        That of each row's outcome, from 1. The table's own labels are held out.
    rules : Rules
        The outcome macrostates in words.

    Examples
    --------
    >>> import cflstat as cs
    >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
    >>> outcomes = fit.outcome_macrostates(k=2)
    >>> outcomes.k, len(outcomes.labels)
    (2, 445)
    """

    k: int
    labels: pd.Series
    rules: Rules

    def chart(self) -> Chart:
        return figures.probabilities(self.tidy(), self.title)

    def _laid_out(self, table: pd.DataFrame) -> Sheet:
        return sheets.estimates(table, self.level, tested=False)  # nobody asks if a share is zero


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExperimentPlan(Report):
    """Profiles to impose in an experiment. The table shows their first eight covariates.

    Attributes
    ----------
    profiles : pandas.DataFrame
        Each profile's covariates, its `macrostate`, and how many rows to `assign` to it.
    rows : numpy.ndarray
        The profiles' positions in the data, from 0.
    total : int
        The experiment's size.

    Examples
    --------
    >>> import cflstat as cs
    >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
    >>> plan = fit.plan_experiment()
    >>> plan.total == int(plan.profiles["assign"].sum())
    True
    """

    profiles: pd.DataFrame
    rows: np.ndarray
    total: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CausalMacrostates(Report):
    """Observational macrostates, merged where an experiment shows them to be equivalent.

    Attributes
    ----------
    k : int
        The number of causal macrostates.
    groups : numpy.ndarray
        Each observational macrostate's causal one, from 1.
    labels : pandas.Series or None
        Each fitted row's causal macrostate, if the fit has its rows.
    comparisons : Report
        For each `pair`: its `largest_gap` in probability, the adjusted `p_equivalence` and
        `p_difference`, and the `verdict` "equivalent", "different", "undecided" or "untested".

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> fit = cs.cfl("re75 ~ re74 + age", nsw, k=2)
    >>> no_effect = fit.plan_experiment().profiles.merge(nsw["re75"], how="cross")
    >>> fit.causal_macrostates(no_effect).comparisons.tidy()["verdict"].to_list()
    ['equivalent']
    """

    k: int
    groups: np.ndarray
    labels: pd.Series | None
    comparisons: Report
    _observational: Callable[[Any], pd.Series]

    def predict(self, data: Any) -> pd.Series:
        """The causal macrostate of each row of a table that has the covariates.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table.

        Returns
        -------
        pandas.Series
            From 1 to `k`.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re75 ~ re74 + age", nsw, k=2)
        >>> no_effect = fit.plan_experiment().profiles.merge(nsw["re75"], how="cross")
        >>> fit.causal_macrostates(no_effect).predict(nsw.head(3)).to_list()
        [1, 1, 1]
        """
        merged = dict(enumerate(self.groups.tolist(), 1))
        return self._observational(data).replace(merged).rename("causal_macrostate")


def coarsens(coarse: np.ndarray, fine: np.ndarray) -> bool:
    """Whether every class of `fine` lies within one class of `coarse`."""
    return len(set(zip(coarse, fine, strict=True))) == len(set(fine))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExactPartitions(Report):
    """The partitions of a known discrete model, each as every value's class, from 1.

    Attributes
    ----------
    observational, causal, confounding : numpy.ndarray
        Values of X with equal P(Y | x), with equal P(Y | do(x)), and with equal P(x | Z).
    outcome_observational, outcome_causal : numpy.ndarray
        Values of Y with equal P(y | X), and with equal P(y | do(X)).
    p_y_given_x, p_y_do_x : numpy.ndarray
        P(y | x) and P(y | do(x)), indexed [x, y].

    Examples
    --------
    Z drives both X and Y, and X does nothing.

    >>> import cflstat as cs
    >>> p_x = [[0.8, 0.2], [0.2, 0.8]]
    >>> p_y = [[[0.9, 0.1], [0.9, 0.1]], [[0.3, 0.7], [0.3, 0.7]]]
    >>> partitions = cs.exact_partitions([0.5, 0.5], p_x, p_y)
    >>> partitions.observational.tolist(), partitions.causal.tolist()
    ([1, 2], [1, 1])
    """

    observational: np.ndarray
    causal: np.ndarray
    confounding: np.ndarray
    outcome_observational: np.ndarray
    outcome_causal: np.ndarray
    p_y_given_x: np.ndarray
    p_y_do_x: np.ndarray

    def coarsens(self, coarse: str = "causal", fine: str = "observational") -> bool:
        """Whether every class of one partition lies within one class of another.

        Parameters
        ----------
        coarse : str, default "causal"
            "observational", "causal" or "confounding". Or "outcome_observational" or
            "outcome_causal".
        fine : str, default "observational"
            Another partition of the same variable.

        Returns
        -------
        bool
            True if `coarse` only merges classes of `fine`. By the causal coarsening theorem, the
            defaults give True for almost every model.

        References
        ----------
        Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
        *Behaviormetrika*, 44, 137-164.

        Examples
        --------
        >>> import cflstat as cs
        >>> p_x = [[0.8, 0.2], [0.2, 0.8]]
        >>> p_y = [[[0.9, 0.1], [0.9, 0.1]], [[0.3, 0.7], [0.3, 0.7]]]
        >>> partitions = cs.exact_partitions([0.5, 0.5], p_x, p_y)
        >>> partitions.coarsens(), partitions.coarsens("observational", "causal")
        (True, False)
        """
        sides = ["observational", "causal", "confounding"]
        if str(coarse).startswith("outcome_"):
            sides = ["outcome_observational", "outcome_causal"]
        names = (one_of("coarse", coarse, sides), one_of("fine", fine, sides))
        return coarsens(*(getattr(self, name) for name in names))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Balance(Report):
    """Covariate balance before and after matching. `Match.balance` lists the columns.

    Attributes
    ----------
    sizes : Report
        The rows behind the table, with their effective sample sizes.

    Examples
    --------
    >>> import cflstat as cs
    >>> match = cs.match("treat ~ age + educ", cs.datasets.load("nsw"))
    >>> match.balance().sizes.tidy().equals(match.account().tidy())
    True
    """

    sizes: Report

    def _laid_out(self, table: pd.DataFrame) -> Sheet:
        return sheets.balance(table)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bounds(Report):
    """Rosenbaum's bounds: the least and greatest p-value (`p_low`, `p_high`) at each `gamma`.

    Attributes
    ----------
    tipping_point : float
        The least hidden bias, as an odds ratio, that could make the result insignificant.

    Examples
    --------
    >>> import cflstat as cs
    >>> match = cs.match("treat ~ age + educ", cs.datasets.load("nsw"))
    >>> match.rosenbaum("re78").tidy().columns.to_list()
    ['gamma', 'p_low', 'p_high']
    """

    tipping_point: float


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(Shown):
    """A test that states its null hypothesis.

    Attributes
    ----------
    null : str
        The null hypothesis, in words.
    method : str
        The statistic's name, such as "F".
    statistic, p_value : float
        Both are NaN if the test could not be made.
    df : tuple of float
        The reference distribution's degrees of freedom, if it has any.
    withheld : str
        Why the test could not be made, or else empty.
    notes : tuple of str
        The sentences printed under it.

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
    >>> fit.heterogeneity().null
    'the average effect does not vary with the covariates'
    """

    null: str
    method: str
    statistic: float
    p_value: float
    df: tuple[float, ...] = ()
    withheld: str = ""
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(null: str, test: Statistic) -> HypothesisTest:
        """The test, with its reason and notes in words."""
        withheld, notes = reason_text(test.withheld), note_texts(test.notes)
        return HypothesisTest(null, test.method, test.value, test.p_value, test.df, withheld, notes)

    def lines(self) -> list[str]:
        """The null, the outcome and the notes."""
        if self.withheld:
            outcome = f"Not tested: {self.withheld}."
        else:
            outcome = sheets.test_figures(self.method, self.statistic, self.df, self.p_value)
        return [f"Null: {self.null}.", outcome, *self.notes]

    def sheets(self, most: int | None = None) -> list[Sheet]:
        null, *lines = self.lines()
        return [Sheet(null, notes=lines)]

    def tidy(self) -> pd.DataFrame:
        """The test as a table.

        Returns
        -------
        pandas.DataFrame
            One row, with `null`, `method`, `statistic`, `p_value` and `withheld`.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.heterogeneity().tidy().shape
        (1, 5)
        """
        names = ("null", "method", "statistic", "p_value", "withheld")
        return pd.DataFrame({name: [getattr(self, name)] for name in names})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InteractionTest(HypothesisTest):
    """The joint test that groups' effects are equal, as a `HypothesisTest` with its estimates.

    Attributes
    ----------
    coefficients : Estimates
        The coefficients behind the test.
    effects : Estimates
        Each group's effect.
    nobs : int
        The number of rows used.

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
    >>> test = fit.interaction_test()
    >>> test.effects.estimate.shape, test.nobs
    ((2,), 445)
    """

    coefficients: Estimates
    effects: Estimates
    nobs: int

    def tidy(self) -> pd.DataFrame:
        """The coefficient table.

        Returns
        -------
        pandas.DataFrame
            That of `coefficients`. The joint test is in `statistic`, `df` and `p_value` of the
            result itself.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.interaction_test().tidy()["term"].to_list()
        ['macrostate 1', 'macrostate 2 - 1']
        """
        return self.coefficients.tidy()

    def sheets(self, most: int | None = None) -> list[Sheet]:
        joint_test = Sheet("Joint test", notes=self.lines())
        return [self.coefficients.sheet(most), self.effects.sheet(most), joint_test]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Estimates):
    """The macrostates' effects on fresh rows. `Fit.validate` lists the columns.

    Attributes
    ----------
    overall : Estimates
        The fresh rows' overall effect.
    interaction_test : HypothesisTest
        The test that the effects on fresh rows are equal.

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> fit = cs.cfl("re78 ~ age", nsw[::2], treatment="treat", propensity="design", k=2)
    >>> fit.validate(nsw[1::2]).overall.tidy()["term"].to_list()
    ['ATE']
    """

    overall: Estimates
    interaction_test: HypothesisTest
