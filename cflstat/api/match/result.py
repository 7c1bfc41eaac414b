"""What `match` returns. Each method states its question, and delegates the answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.files import PathLike, replacing
from cflstat._base.spelling import arg
from cflstat.api.match import checks, display, effects, rows
from cflstat.api.match.options import Names
from cflstat.data.matched import MatchedSample
from cflstat.matching.record import MatchRecord
from cflstat.report.chart import Chart
from cflstat.report.results import Balance, Bounds, Estimates, Report, Shown
from cflstat.report.sheets import Sheet


class Match(Shown):
    """Matched or weighted rows. Print it for the method, the estimand and the rows lost.

    `match` makes one. To learn macrostates in the matched sample, pass it to `cfl` as the data.

    Parameters
    ----------
    record : MatchRecord
        The rows and the design, as `match` builds them.

    Attributes
    ----------
    cautions : tuple of str
        The warnings that `match` gave.
    record : MatchRecord
        All that the match consists of. Its layout is not part of the public interface.

    Examples
    --------
    >>> import cflstat as cs
    >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
    >>> matched.estimand, len(matched.pairs), matched.cautions
    ('ATT', 185, ())
    """

    def __init__(self, record: MatchRecord) -> None:
        self.record = record
        self.cautions = display.cautions(record)

    # Who is compared with whom

    @property
    def estimand(self) -> str:
        """The population whose average effect the match estimates.

        Returns
        -------
        str
            "ATT", "ATC", "ATE" or "overlap". If focal rows were lost the population has changed,
            and "(matched rows only)" follows.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> cs.match("treat ~ age + educ + re75", nsw, caliper=0.01).estimand
        'ATT (matched rows only)'
        """
        return effects.estimand(self.record)

    @property
    def pairs(self) -> pd.DataFrame:
        """The pairs of nearest-neighbour or optimal matching.

        Returns
        -------
        pandas.DataFrame
            A row for each pair. `treated` and `control` are positions in the table, from 0.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> matched.pairs.nunique().to_dict()
        {'treated': 185, 'control': 185}
        """
        return rows.pairs(self.record)

    @property
    def weights(self) -> pd.Series:
        """Each row's matching weight, without its sampling weight. `match` gives the formulas.

        Returns
        -------
        pandas.Series
            For every row of the table: 0 if it is unmatched, and missing if it is incomplete. The
            mean is 1 among the matched rows of each arm.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> matched.weights.value_counts().to_dict()
        {1.0: 370, 0.0: 75}
        """
        return rows.weights(self.record)

    @property
    def scores(self) -> pd.Series:
        """Each row's propensity score, on the scale that was matched on.

        Returns
        -------
        pandas.Series
            For every row of the table, and missing if it is incomplete. Mahalanobis distance
            alone has no score, and raises an error.

        Examples
        --------
        The mean of a logit's scores is the treated share:

        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> print(f"{matched.scores.mean():.4f} {185 / 445:.4f}")
        0.4157 0.4157
        """
        return rows.scores(self.record)

    @property
    def data(self) -> Any:
        """The matched rows, for your own analysis.

        Returns
        -------
        table
            Of the kind that `match` was given. It gains `weights`, which are the matching weights
            times the sampling weights, and where they apply the score as `distance` and the
            matched set as `subclass`. Those names gain a `_` if the table has them already.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> len(matched.data), list(matched.data.columns[-3:])
        (370, ['weights', 'distance', 'subclass'])
        """
        return self.record.inputs.table.extract(*self.matched_columns())

    # Checks of the match

    def account(self) -> Report:
        """What became of each complete row.

        Returns
        -------
        Report
            Each arm's complete and matched rows, with their effective sample sizes, and then the
            rows lost for each reason.

        Notes
        -----
        The effective sample size under weights w is (sum w)^2 / sum w^2.

        References
        ----------
        Kish, L. (1965). Survey Sampling. Wiley.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> matched.account().tidy()[["rows", "treated", "control"]]
                              rows  treated  control
        0                 complete      185      260
        1                  matched      185      185
        2  not needed as a partner        0       75
        """
        return checks.account(self.record)

    def balance(self, by: Any = None) -> Balance:
        """How alike the arms' covariates are, before and after matching.

        Parameters
        ----------
        by : str, list of str or Fit, optional
            Groups to check within: columns, or a fit of `cfl` for its held-out macrostates.

        Returns
        -------
        Balance
            For the score and each covariate or factor level: the arms' means, their standardised
            difference and variance ratio, and the mean and largest gap between their empirical
            distribution functions. Its `sizes` counts the rows.

        Notes
        -----
        The standardised difference is (treated mean - control mean) / s, with weighted means. s is
        a standard deviation of the whole sample before matching: the treated rows' for the ATT,
        the controls' for the ATC, and otherwise the root of their mean variance. An indicator's
        variance is p (1 - p).

        References
        ----------
        Austin, P. C. (2009). Balance diagnostics for comparing the distribution of baseline
        covariates between treatment groups in propensity-score matched samples. Statistics in
        Medicine 28, 3083-3107.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> table = matched.balance().tidy().set_index("covariate")
        >>> list(table.index)
        ['distance', 'age', 'educ', 're75']
        >>> print(f"{table.loc['educ', 'std_difference_before']:.2f}")
        0.13
        """
        return checks.balance(self.record, by)

    # Effects

    def effect(
        self,
        outcome: Names,
        *,
        adjust: bool | Names = False,
        by: Any = None,
        draws: int | None = None,
        level: float = 0.95,
    ) -> Estimates:
        """The effect on one or more outcomes, with standard errors that suit the method.

        Parameters
        ----------
        outcome : str or list of str
            Columns or expressions. A row that lacks one is left out of that effect, with any row
            that has no other partner.
        adjust : bool, str or list of str, default False
            Add a regression in each arm: True for the formula's covariates, or name others.
        by : str, list of str or Fit, optional
            Groups that no pair crosses, such as those of `exact`: columns, or a fit of `cfl` for
            its held-out macrostates.
        draws : int, optional
            A number of draws, for bootstrap intervals in place of analytic ones.
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        Estimates
            A row for each outcome and group. With `draws`, it also has the `replicates`.

        Notes
        -----
        With treatment D, and w the matching weight times the sampling weight, the estimate is ::

            sum(w D Y) / sum(w D) - sum(w (1 - D) Y) / sum(w (1 - D)).

        With `adjust`, a weighted linear regression is fitted in each arm, and the difference
        between their predictions is averaged over the estimand's population.

        The variance and the bootstrap both use each row's linear term in the estimate's error
        (compare Otsu and Rai 2017); rows are not matched again. Errors are clustered by matched
        set (Abadie and Spiess 2022), or allow for the reuse of partners (Abadie and Imbens 2006).
        For weights from a logit they count the logit's own error. Subclasses, and Mahalanobis
        pairs without a caliper on the score, are biased by construction, so without `adjust` their
        variance includes that bias, as a regression on the covariates and their squares estimates
        it.

        References
        ----------
        Abadie, A. and Imbens, G. W. (2006). Large sample properties of matching estimators for
        average treatment effects. Econometrica 74, 235-267.

        Abadie, A. and Spiess, J. (2022). Robust post-matching inference. Journal of the American
        Statistical Association 117, 983-995.

        Otsu, T. and Rai, Y. (2017). Bootstrap inference of matching estimators for average
        treatment effects. Journal of the American Statistical Association 112, 1720-1732.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> weighted = cs.match("treat ~ age + educ + re75", nsw, method="ipw")
        >>> effect = weighted.effect("re78", adjust=True)
        >>> round(effect.estimate), round(effect.std_error)
        (1730, 685)
        """
        return effects.effect(self.record, outcome, adjust, by, draws, level)

    def rosenbaum(
        self,
        outcome: str,
        gamma: float | Sequence[float] = (1, 1.25, 1.5, 2, 3),
        *,
        alpha: float = 0.05,
    ) -> Bounds:
        """How far an unobserved confounder could move the p-value of a signed-rank test.

        It needs pairs made without replacement, sampling weights or clusters.

        Parameters
        ----------
        outcome : str
            A column or an expression.
        gamma : float or list of float, default (1, 1.25, 1.5, 2, 3)
            The factors by which matched rows' odds of treatment may differ. 1 is no hidden bias.
        alpha : float, default 0.05
            The one-sided significance level of the tipping point.

        Returns
        -------
        Bounds
            The least and greatest p-value for each `gamma`. Its `tipping_point` is the least gamma
            at which the p-value could reach `alpha`.

        Notes
        -----
        The test is one-sided, in the direction that the data show. For pairs, let r be the ranks
        of their absolute differences, and T the sum of those in that direction. Then ::

            p_high = 1 - Phi((T - q sum(r)) / sqrt(q (1 - q) sum(r^2))),   q = gamma / (1 + gamma),

        and `p_low` has 1 / gamma in place of gamma. In larger sets every two rows are compared,
        and the bound is that of Gastwirth, Krieger and Rosenbaum (2000).

        References
        ----------
        Rosenbaum, P. R. (2002). Observational Studies, 2nd edition, chapter 4. Springer.

        Gastwirth, J. L., Krieger, A. M. and Rosenbaum, P. R. (2000). Asymptotic separability in
        sensitivity analysis. Journal of the Royal Statistical Society B 62, 545-555.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> bounds = matched.rosenbaum("re78", gamma=[1, 2])
        >>> (bounds.tidy()["p_high"] < 0.05).tolist(), 1 < bounds.tipping_point < 2
        ([True, False], True)
        """
        return effects.rosenbaum(self.record, outcome, gamma, alpha)

    # Figures and reports

    def plot(self, kind: str = "love", *, ax: Any = None) -> Any:
        """Draw the balance of the covariates, or the overlap of the scores.

        Parameters
        ----------
        kind : {"love", "overlap"}, default "love"
            A Love plot of the standardised differences, or histograms of each arm's scores. Both
            show the sample before and after matching.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> matched.plot("overlap").axes[0].get_xlabel()
        'Propensity score (probability scale)'
        """
        from cflstat.report.plots import draw  # loads matplotlib

        return draw(self.chart(kind), ax)

    def report(
        self, path: PathLike, outcome: Names | None = None, *, adjust: bool | Names = False
    ) -> None:
        """Write one self-contained HTML page on the method, the balance and the rows lost.

        Parameters
        ----------
        path : str or path
            The file to write. An existing one is replaced.
        outcome : str or list of str, optional
            Outcomes whose effects the page should give too.
        adjust : bool, str or list of str, default False
            As in `effect`.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> import tempfile
        >>> from pathlib import Path
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder) / "match.html"
        ...     matched.report(path, "re78")
        ...     b"Effect after matching" in path.read_bytes()
        True
        """
        if outcome is None and adjust is not False:
            raise CflstatError(
                f"{arg('adjust')} concerns an effect. Name its {arg('outcome')}, or leave"
                f" {arg('adjust')} out."
            )
        with replacing(path) as file:
            effect = None if outcome is None else self.effect(outcome, adjust=adjust)
            file.write(self.page(effect))

    # For `cfl`, `table`, the R package and the command line

    def matched_columns(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The parts of `data`.

        Returns
        -------
        positions : numpy.ndarray
            The matched rows' positions in the table, from 0.
        columns : dict
            The columns that they gain, by name.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> positions, columns = matched.matched_columns()
        >>> len(positions), list(columns)
        (370, ['weights', 'distance', 'subclass'])
        """
        return rows.matched_columns(self.record)

    def matched_sample(self) -> MatchedSample:
        """The weights and clusters under which `cfl` analyses these rows.

        Returns
        -------
        MatchedSample
            The table with those columns. Rows that a matched set or a cluster links form one
            cluster, unless that would put over a tenth of the matched rows in one.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> study = matched.matched_sample().study
        >>> study.weights, study.cluster
        ('matching weight', 'matched set')
        """
        return rows.matched_sample(self.record)

    def sheets(self, most: int | None = None) -> list[Sheet]:
        """What printing shows, before it is laid out.

        Parameters
        ----------
        most : int, optional
            The most rows to show of a table. A match's tables are short, and always shown whole.

        Returns
        -------
        list of Sheet

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> [sheet.title for sheet in matched.sheets()]
        ['Matching', 'Account of rows']
        """
        return display.sheets(self.record)

    def tables(self) -> list[Sheet]:
        """What `cflstat.table` writes.

        Returns
        -------
        list of Sheet

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> [sheet.title for sheet in matched.tables()]
        ['Balance', 'Account of rows']
        """
        return self.balance().tables()

    def chart(self, kind: str = "love") -> Chart:
        """What `plot` draws, in a form that R can draw too.

        Parameters
        ----------
        kind : {"love", "overlap"}, default "love"
            As in `plot`.

        Returns
        -------
        Chart

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> type(matched.chart("overlap")).__name__
        'Chart'
        """
        return display.chart(self.record, kind)

    def page(self, effect: Estimates | None) -> bytes:
        """What `report` writes.

        Parameters
        ----------
        effect : Estimates or None
            A result of `effect`, to be included.

        Returns
        -------
        bytes
            An HTML page.

        Examples
        --------
        >>> import cflstat as cs
        >>> matched = cs.match("treat ~ age + educ + re75", cs.datasets.load("nsw"))
        >>> b"Matching on treat" in matched.page(None)
        True
        """
        return display.page(self.record, effect)
