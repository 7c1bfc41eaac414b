"""What `cfl` returns. Each method states its question, and delegates the answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cflstat._base.errors import true_or_false
from cflstat._base.files import PathLike, replacing
from cflstat.api.fit import display, effects, members, resampling, structure, treatment
from cflstat.api.fit.effects import Names
from cflstat.api.fit.state import FitState
from cflstat.data.table import Table
from cflstat.macrostates.records import FitRecord
from cflstat.report.chart import Chart
from cflstat.report.results import (
    Bootstrap,
    CausalMacrostates,
    Estimates,
    ExperimentPlan,
    HypothesisTest,
    Importance,
    InteractionTest,
    OutcomeMacrostates,
    Report,
    Rules,
    Shown,
    Stability,
    Sweep,
    Validation,
)
from cflstat.report.sheets import Sheet
from cflstat.saving import archive, storage


class Fit(Shown):
    """Macrostates and, given a treatment, its effect in each. Made by `cfl` or `load_fit`.

    Print it for a summary. Macrostates are numbered from 1 to `k`. Methods that read further
    columns take `data=` on a fit loaded from a file. A fit to a large Dask table, or one saved
    without its rows, refuses the questions that need rows.

    In the formulas, Y is the outcome, D the treatment, e(x) the propensity, m_1(x) and m_0(x) the
    outcome's means with and without treatment, and m = e m_1 + (1 - e) m_0. The means are
    cross-fitted, and so is e unless it is known.

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
    >>> fit.k, fit.nobs
    (2, 445)
    >>> fit.effects().tidy()["term"].to_list()
    ['macrostate 1', 'macrostate 2']
    """

    def __init__(self, record: FitRecord, source: Table | None = None) -> None:
        self._state = FitState(record, source)

    # Who is in each macrostate

    @property
    def k(self) -> int:
        """The number of macrostates.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> fit.k
        2
        """
        return self._state.k

    @property
    def nobs(self) -> int:
        """The number of rows used.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> fit.nobs
        445
        """
        return self.record.description.account.used

    @property
    def labels(self) -> pd.Series:
        """Each row's macrostate. The profile, the rules and every effect concern these groups.

        They were learned from these rows' outcomes, so keep them out of your own regressions: use
        `heldout_labels` there.

        Returns
        -------
        pandas.Series
            From 1 to `k`, indexed as the data. Missing for rows that were not used.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> len(fit.labels), sorted(fit.labels.unique().tolist())
        (445, [1, 2])
        """
        return members.labels(self._state)

    @property
    def heldout_labels(self) -> pd.Series:
        """Labels that never saw their own row's outcome: safe in your own regressions.

        Rows or clusters are shuffled into ten blocks, and each block is labelled by macrostates
        learned from earlier blocks alone. They are learned on first use, by four further fits.

        Returns
        -------
        pandas.Series
            From 1 to `k`, indexed as the data. The first block, a tenth of the rows, has none. Nor
            do later ones while too few rows precede them.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> len(fit.heldout_labels), fit.heldout_labels.hasnans
        (445, True)
        """
        return self._state.per_row(self._state.held_out_labels)

    def predict(self, data: Any) -> pd.Series:
        """The macrostate of each row of a table that has the covariates.

        Parameters
        ----------
        data : table
            A pandas, polars, Arrow or Dask table, or the path of a Parquet folder.

        Returns
        -------
        pandas.Series
            From 1 to `k`. A Dask table or a Parquet folder gives a lazy Dask series.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> fit.predict(cs.datasets.load("nsw")).equals(fit.labels)
        True
        """
        return members.predict(self._state, data)

    def profile(self) -> pd.DataFrame:
        """Each macrostate's size, and its mean outcome and covariates.

        Returns
        -------
        pandas.DataFrame
            A row for each macrostate: its rows `n`, its `share`, and each variable's mean, which
            for a factor is each level's share. Shares and means use the sampling weights.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> profile = fit.profile()
        >>> profile.columns.to_list(), int(profile["n"].sum())
        (['n', 'share', 're75', 're74', 'age'], 445)
        """
        return members.profile(self._state)

    def rules(self, depth: int | None = None) -> Rules:
        """A shallow classification tree that describes the macrostates in words.

        Parameters
        ----------
        depth : int, optional
            The tree's depth, from 1 to 10. By default 3, or 4 with over four macrostates.

        Returns
        -------
        Rules
            A row for each `rule`, with its `macrostate`, the rows `n` and `share` that meet it, and
            the share of those that are in that macrostate (`accuracy`). `agreement` is the accuracy
            over all rules.

        References
        ----------
        Breiman, L., Friedman, J. H., Olshen, R. A. and Stone, C. J. (1984). *Classification and
        Regression Trees*. Wadsworth.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> int(fit.rules(depth=2).tidy()["n"].sum())
        445
        """
        return members.rules(self._state, depth)

    def switch_table(
        self, column: str | None = None, *, arm: object = None, data: Any = None
    ) -> pd.DataFrame:
        """Rows counted by their macrostate if untreated (down) and if treated (across).

        A fit with `treatment` learns such macrostates anew, so their numbers are not those of
        `labels`. The table only describes: use `heterogeneity` to test.

        Parameters
        ----------
        column : str, optional
            A treatment that is a covariate in the formula. Its lowest value counts as untreated.
        arm : object, optional
            The treated value, where there are several.
        data : table, optional
            The fitted table, which a loaded fit needs to read further columns.

        Returns
        -------
        pandas.DataFrame
            The `k` by `k` counts.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re78 ~ treat + age + re75", cs.datasets.load("nsw"), k=2)
        >>> counts = fit.switch_table("treat")
        >>> counts.shape, int(counts.sum(axis=None))
        ((2, 2), 445)
        """
        return members.switch_table(self._state, column, arm, data)

    # Effects

    def effects(
        self,
        outcome: Names | None = None,
        *,
        by: Any = None,
        estimand: str | None = None,
        scale: str = "difference",
        adjust: str = "none",
        level: float = 0.95,
        data: Any = None,
    ) -> Estimates:
        """The treatment's effect in each macrostate, or in groups of your own.

        Parameters
        ----------
        outcome : str or sequence of str, optional
            Further outcomes, as columns or expressions. By default the fit's own.
        by : str, sequence of str or array-like, optional
            Your own groups in place of the macrostates, fixed before outcomes were seen: a column,
            an expression, several of either to cross, or one value for each row.
        estimand : {"ATE", "ATT", "overlap"}, optional
            Whom the effects average over, as in `ate`. By default the fit's own.
        scale : {"difference", "ratio", "relative"}, default "difference"
            "ratio" is the treated mean over the control mean, which for a binary outcome is the
            risk ratio. "relative" is the ratio less 1. Both are tested on the log scale.
        adjust : {"none", "holm", "max-t"}, default "none"
            Make p-values and intervals hold for all rows at once, as in `contrasts`.
        level : float, default 0.95
            The intervals' confidence level.
        data : table, optional
            The fitted table, which a loaded fit needs to read further columns.

        Returns
        -------
        Estimates
            A row for each group, treated arm and outcome. `n` counts the group's rows, `share` is
            its part of the estimand's population, and `control_mean` is the control rows' mean
            outcome, weighted to that population.

        Notes
        -----
        In a group fixed in advance, the effect is the estimator of `ate` on the group's rows.
        Macrostates were learned from these outcomes, so each row also has an out-of-fold label,
        from models that never saw it, and::

            effect = mean score under the out-of-fold labels
                     + mean of m_1 - m_0 under `labels` - the same under the out-of-fold labels

        One constant then makes the effects average to the overall effect. With target="effect" the
        second line is left out, and the intervals are widened instead. This correction is our own:
        see docs/inference.md.

        References
        ----------
        Chernozhukov, V., Chetverikov, D., Demirer, M., Duflo, E., Hansen, C., Newey, W. and Robins,
        J. (2018). Double/debiased machine learning for treatment and structural parameters. *The
        Econometrics Journal*, 21, C1-C68.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.effects().estimate.shape
        (2,)

        Weighted by their shares, groups' effects average to the overall effect.

        >>> table = fit.effects(by="marr").tidy()
        >>> table["n"].to_list()
        [370, 75]
        >>> round(float(table["share"] @ table["estimate"]) / fit.ate().estimate, 6)
        1.0
        """
        return effects.effects(self._state, outcome, by, estimand, scale, adjust, level, data)

    def ate(
        self,
        estimand: str | None = None,
        *,
        method: str = "doubly robust",
        outcome: Names | None = None,
        vcov: str | None = None,
        level: float = 0.95,
        data: Any = None,
    ) -> Estimates:
        """The overall effect of the treatment.

        Parameters
        ----------
        estimand : {"ATE", "ATT", "overlap"}, optional
            The mean effect on everyone, on the treated, or with weights e (1 - e). By default the
            fit's own, to which `effects` average: see `cfl`.
        method : {"doubly robust", "macrostates"}, default "doubly robust"
            "macrostates" regresses the outcome on the treatment and on dummies for the out-of-fold
            macrostates, in place of the covariates. It sets its own weights.
        outcome : str or sequence of str, optional
            Further outcomes, as columns or expressions. By default the fit's own.
        vcov : {"classical", "HC1", "HC3", "CR1", "CR2", "jackknife"}, optional
            The standard errors of method="macrostates". By default HC3, or CR2 with clusters; HC1
            or CR1 with very many fixed effects.
        level : float, default 0.95
            The intervals' confidence level.
        data : table, optional
            The fitted table, which a loaded fit needs to read further columns.

        Returns
        -------
        Estimates
            A row for each treated arm and outcome, with its `estimand`.

        Notes
        -----
        The ATE is the mean of the doubly robust (AIPW) score, and the overlap-weighted effect is
        Robinson's regression of residuals::

            score = m_1 - m_0 + D (Y - m_1) / e - (1 - D) (Y - m_0) / (1 - e)
            overlap effect = sum (D - e) (Y - m) / sum (D - e)^2

        With `instrument`, the effect is the instrument's effect on Y over its effect on D. With
        `absorb`, it is the fixed-effects coefficient, with CR2 or CR1 standard errors. Otherwise
        they are from the jackknife over rows, clusters or small strata.

        References
        ----------
        Li, F., Morgan, K. L. and Zaslavsky, A. M. (2018). Balancing covariates via propensity score
        weighting. *Journal of the American Statistical Association*, 113, 390-400.

        Robins, J. M., Rotnitzky, A. and Zhao, L. P. (1994). Estimation of regression coefficients
        when some regressors are not always observed. *Journal of the American Statistical
        Association*, 89, 846-866.

        Robinson, P. M. (1988). Root-N-consistent semiparametric regression. *Econometrica*, 56,
        931-954.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> overall = fit.ate()
        >>> round(overall.estimate, -3), overall.conf_low > 0
        (2000.0, True)
        """
        return effects.ate(self._state, estimand, method, outcome, vcov, level, data)

    def validate(self, data: Any, *, level: float = 0.95) -> Validation:
        """The effects of these macrostates, frozen, on fresh rows from a study of the same design.

        The groups are then fixed in advance, so each effect is the estimator of `ate` on the
        group's fresh rows. A table that repeats the fitted rows is refused.

        Parameters
        ----------
        data : table or Match
            Fresh rows with the fit's outcome, covariates and design columns. For a fit to a match,
            a match of the fresh rows.
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        Validation
            The columns of `effects`, and beside them the fit's own `fitted_estimate` and
            `fitted_std_error`. It also has the fresh rows' `overall` effect and `interaction_test`.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age", nsw[::2], treatment="treat", propensity="design", k=2)
        >>> int(fit.validate(nsw[1::2]).tidy()["n"].sum())
        222
        """
        return effects.validate(self._state, data, level)

    @property
    def scores(self) -> pd.DataFrame:
        """Each row's doubly robust score (see `ate`). Their weighted mean is ``ate("ATE")``.

        Their mean in any group fixed in advance estimates its ATE. With `instrument` or `absorb`
        they are the linearised terms of a ratio, so use ``effects(by=)`` for groups. So they are
        after a match, where their mean under its weights is ``ate()``: the match's estimand.

        Returns
        -------
        pandas.DataFrame
            Indexed as the data, with a column for each contrast of arms and each outcome.

        References
        ----------
        Robins, J. M., Rotnitzky, A. and Zhao, L. P. (1994). Estimation of regression coefficients
        when some regressors are not always observed. *Journal of the American Statistical
        Association*, 89, 846-866.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> round(float(fit.scores["1 - 0"].mean()) / fit.ate("ATE").estimate, 6)
        1.0
        """
        return effects.scores(self._state)

    @property
    def membership(self) -> pd.DataFrame:
        """Each row's weight in each macrostate's effect, averaged over the treated arms.

        Returns
        -------
        pandas.DataFrame
            Rows by macrostates. Every column sums to 1.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.membership.sum().round(6).to_list()
        [1.0, 1.0]
        """
        return effects.membership(self._state, None)

    def membership_for(self, arm: object) -> pd.DataFrame:
        """The weights for one arm's effects. With an estimated propensity they differ by arm.

        Parameters
        ----------
        arm : object
            A treated arm, as its value in the treatment's column.

        Returns
        -------
        pandas.DataFrame
            Rows by macrostates. Every column sums to 1.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.membership_for(1).equals(fit.membership)  # there is one treated arm
        True
        """
        return effects.membership(self._state, arm)

    def quantile_effects(
        self, quantiles: float | Sequence[float] = (0.25, 0.5, 0.75), *, level: float = 0.95
    ) -> Estimates:
        """In each macrostate, the treated outcomes' quantile less the control outcomes'.

        Parameters
        ----------
        quantiles : float or sequence of float, default (0.25, 0.5, 0.75)
            Probabilities between 0 and 1.
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        Estimates
            A row for each `quantile` and macrostate. One at a mass of tied outcomes, or in a thin
            tail, is withheld.

        Notes
        -----
        The effect is Q_1(p) - Q_0(p), where Q_a is the quantile function of the potential outcome
        under arm a, in the estimand's population. It is not a quantile of the individual effects.
        It needs an outcome with over ten values, and a fit without `instrument` or `absorb`.

        References
        ----------
        Firpo, S. (2007). Efficient semiparametric estimation of quantile treatment effects.
        *Econometrica*, 75, 259-276.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.quantile_effects([0.5, 0.75]).tidy()["quantile"].to_list()
        [0.5, 0.5, 0.75, 0.75]
        """
        return treatment.quantile_effects(self._state, quantiles, level)

    def policy_value(
        self, treat: int | Sequence[int], cost: float = 0, *, level: float = 0.95
    ) -> Estimates:
        """The mean gain, over the whole population, from treating some macrostates only.

        The interval holds for macrostates chosen beforehand. If you chose them from these effects,
        it is optimistic.

        Parameters
        ----------
        treat : int or sequence of int
            The macrostates to treat.
        cost : float, default 0
            The cost of treating one person, in the outcome's units.
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        Estimates
            The gain against treating nobody and, unless all are treated, against treating everyone.

        Notes
        -----
        With p_g the share of macrostate g and tau_g its doubly robust ATE, or after a match its
        share and effect under the match's estimand::

            against nobody = sum over treated g of p_g (tau_g - cost)
            against everyone = -sum over the other g of p_g (tau_g - cost)

        The delta method counts the error in both shares and effects.

        References
        ----------
        Athey, S. and Wager, S. (2021). Policy learning with observational data. *Econometrica*, 89,
        133-161.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.policy_value(2, cost=1000).tidy()["term"].to_list()
        ['against treating nobody', 'against treating everyone']
        """
        return treatment.policy_value(self._state, treat, cost, level)

    # Whether the effect varies

    def heterogeneity(self, on: str = "mean") -> HypothesisTest:
        """Test whether the effect varies with the covariates at all, whatever the macrostates.

        Parameters
        ----------
        on : {"mean", "distribution"}, default "mean"
            The null is that the mean effect is constant, or that treatment shifts every outcome by
            one constant. The second also tests for an effect on the absolute residual.

        Returns
        -------
        HypothesisTest
            The exp-LM statistic and its p-value.

        Notes
        -----
        Slopes, steps and two-way corners in the covariates are built without the outcome. Each such
        term b has a score statistic for its interaction with treatment, from the residuals r under
        a constant effect::

            z_b = sum (b - mean b) (D - e) r / its standard error
            exp-LM = log sum_b prior_b exp(z_b^2 c / (2 + 2c)) / sqrt(1 + c),  c = 6

        One more term tests all slopes together. The p-value is from a wild bootstrap that flips the
        signs of independent units' scores. If overlap is poor, only the rows that Crump's rule
        keeps are tested.

        References
        ----------
        Andrews, D. W. K. and Ploberger, W. (1994). Optimal tests when a nuisance parameter is
        present only under the alternative. *Econometrica*, 62, 1383-1414.

        Crump, R. K., Hotz, V. J., Imbens, G. W. and Mitnik, O. A. (2009). Dealing with limited
        overlap in estimation of average treatment effects. *Biometrika*, 96, 187-199.

        Hemerik, J., Goeman, J. J. and Finos, L. (2020). Robust testing in generalized linear models
        by sign flipping score contributions. *Journal of the Royal Statistical Society, Series B*,
        82, 841-864.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> test = fit.heterogeneity()
        >>> test.method, 0 < test.p_value <= 1
        ('exp-LM', True)
        """
        return treatment.heterogeneity(self._state, on)

    def interaction_test(self, *, level: float = 0.95) -> InteractionTest:
        """Test whether the effect differs between these macrostates.

        Parameters
        ----------
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        InteractionTest
            The joint test. Its table has the effect in macrostate 1, and the others' differences
            from it.

        Notes
        -----
        The Wald statistic of the q differences b between `effects`, with covariance V, is F = b'
        V^-1 b / q. It is referred to Hotelling's T^2, which allows for the error in V. With
        target="effect" the p-value is the larger of this one and that of `heterogeneity`.

        References
        ----------
        Tipton, E. and Pustejovsky, J. E. (2015). Small-sample adjustments for tests of moderators
        and model fit using robust variance estimation in meta-regression. *Journal of Educational
        and Behavioral Statistics*, 40, 604-634.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.interaction_test().tidy()["term"].to_list()
        ['macrostate 1', 'macrostate 2 - 1']
        """
        return treatment.interaction_test(self._state, level)

    def contrasts(self, *, adjust: str = "holm", level: float = 0.95) -> Estimates:
        """Every pairwise difference between macrostates' effects.

        Parameters
        ----------
        adjust : {"holm", "max-t", "none"}, default "holm"
            How to make the rows hold at once. "holm" gives Holm's p-values and Bonferroni's
            intervals. "max-t" takes both from the simulated distribution of the largest absolute t.
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        Estimates
            The effect in `macrostate` less that in `versus`. An adjustment adds `p_unadjusted`.

        References
        ----------
        Holm, S. (1979). A simple sequentially rejective multiple test procedure. *Scandinavian
        Journal of Statistics*, 6, 65-70.

        Hothorn, T., Bretz, F. and Westfall, P. (2008). Simultaneous inference in general parametric
        models. *Biometrical Journal*, 50, 346-363.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.contrasts().tidy()["term"].to_list()
        ['macrostate 2 - 1']
        """
        return treatment.contrasts(self._state, adjust, level)

    def projection(self, covariates: Names, *, level: float = 0.95, data: Any = None) -> Estimates:
        """The best linear projection of the effect on the named covariates.

        Parameters
        ----------
        covariates : str or sequence of str
            Pre-treatment columns or expressions, in the fit's formula or not. Rows that lack one
            are left out.
        level : float, default 0.95
            The intervals' confidence level.
        data : table, optional
            The fitted table, which a loaded fit needs to read further columns.

        Returns
        -------
        Estimates
            The intercept, and a slope for each term.

        Notes
        -----
        The coefficients b minimise E[(tau(X) - x'b)^2] in the estimand's population, where tau(X)
        is the conditional effect. They come from regressing the scores on x, or under overlap
        weights Y - m on (D - e) x.

        References
        ----------
        Semenova, V. and Chernozhukov, V. (2021). Debiased machine learning of conditional average
        treatment effects and other causal functions. *The Econometrics Journal*, 24, 264-289.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.projection(["age", "marr"]).tidy()["term"].to_list()
        ['(Intercept)', 'age', 'marr']
        """
        return treatment.projection(self._state, covariates, level, data)

    def detectable(self, power: float = 0.8, *, level: float = 0.95) -> Report:
        """The smallest difference between macrostates that the study could have detected.

        Parameters
        ----------
        power : float, default 0.8
            The probability of detecting it.
        level : float, default 0.95
            One less the size of the two-sided, unadjusted test.

        Returns
        -------
        Report
            For each pair of macrostates, the difference's `std_error` and the `detectable` size.

        Notes
        -----
        With t(p) the quantile of Student's t::

            detectable = (t((1 + level) / 2) + t(power)) std_error

        References
        ----------
        Bloom, H. S. (1995). Minimum detectable effects: a simple way to report the statistical
        power of experimental designs. *Evaluation Review*, 19, 547-556.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> table = fit.detectable().tidy()
        >>> (table["detectable"] / table["std_error"]).round().to_list()
        [3.0]
        """
        return treatment.detectable(self._state, power, level)

    # Checks of the design

    def diagnostics(self) -> Report:
        """Each macrostate's arm counts, control mean, balance, attrition and first stage.

        Returns
        -------
        Report
            For each effect: `treated_rows`, `control_rows`, `control_mean`, the largest absolute
            weighted difference in `balance` (`worst_balance`), and each arm's share without an
            outcome (`treated_attrition`, `control_attrition`). With an instrument, also its effect
            on the treatment (`first_stage`) and that effect's F statistic (`first_stage_f`).

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.diagnostics().tidy()[["treated_rows", "control_rows"]].sum().to_list()
        [185, 260]
        """
        return treatment.diagnostics(self._state)

    def balance(self) -> Report:
        """Each covariate's standardised difference between arms, in each macrostate.

        Returns
        -------
        Report
            (treated mean - control mean) / the whole sample's SD: as observed (`difference`), and
            after weighting by the propensity (`weighted_difference`).

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.balance().tidy()["covariate"].to_list()
        ['age', 'educ', 'age', 'educ']
        """
        return treatment.balance(self._state)

    def overlap(self) -> Report:
        """How each arm's propensity is spread over the rows. A fit with `absorb` has none.

        Returns
        -------
        Report
            For each `arm`, its `rows` and `effective_rows`; and over all rows, the `lowest`,
            `median` and `highest` propensity for it, and the shares below 1% and 5%.

        Notes
        -----
        `effective_rows` is Kish's (sum w)^2 / sum w^2, where w is the sampling weight over the
        propensity.

        References
        ----------
        Kish, L. (1965). *Survey Sampling*. Wiley.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.overlap().tidy()["rows"].to_list()
        [260, 185]
        """
        return treatment.overlap(self._state)

    def sensitivity(
        self, outcome_share: float = 0.02, treatment_share: float = 0.02, *, level: float = 0.95
    ) -> Report:
        """How far an unmeasured confounder of a given strength could move the effects.

        Parameters
        ----------
        outcome_share : float, default 0.02
            The share of the outcome's residual variance that the confounder explains.
        treatment_share : float, default 0.02
            The same for the treatment.
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        Report
            For the overall effect and each macrostate's: the `estimate`, its `largest_bias`, and
            its interval widened by that at each end. `share_to_zero` and `share_to_insignificance`
            are the shares, equal for outcome and treatment, that would bring the estimate or its
            interval to zero.

        Notes
        -----
        With r the outcome's residual and H the estimand's Riesz representer::

            largest_bias = S sqrt(outcome_share treatment_share / (1 - treatment_share))
            S^2 = E[r^2] E[H^2]

        The interval treats S as known. A fit with `instrument` is refused.

        References
        ----------
        Chernozhukov, V., Cinelli, C., Newey, W., Sharma, A. and Syrgkanis, V. (2022). Long story
        short: omitted variable bias in causal machine learning. NBER Working Paper 30302.

        Cinelli, C. and Hazlett, C. (2020). Making sense of sensitivity: extending omitted variable
        bias. *Journal of the Royal Statistical Society, Series B*, 82, 39-67.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
        >>> fit.sensitivity(0.05, 0.05).tidy()["term"].to_list()
        ['overall', 'macrostate 1', 'macrostate 2']
        """
        return treatment.sensitivity(self._state, outcome_share, treatment_share, level)

    # Resampling and refitting

    def bootstrap(
        self,
        draws: int = 999,
        *,
        of: str | None = None,
        method: str = "multiplier",
        level: float = 0.95,
    ) -> Bootstrap:
        """Pointwise and simultaneous intervals, by resampling scores.

        The macrostates stay as they are. `stability` learns them again.

        Parameters
        ----------
        draws : int, default 999
            The number of resamples, at least 20.
        of : {"effects", "contrasts", "shares", "profile"}, optional
            What to estimate. By default "effects" with a treatment, else "shares".
        method : {"multiplier", "rows", "clusters"}, default "multiplier"
            Multiply each unit's influence by a normal draw, or draw units with replacement. A fit
            with `cluster` draws "clusters", and any other "rows".
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        Bootstrap
            Its table adds `simultaneous_low`, `simultaneous_high` and `p_simultaneous`, which hold
            for all rows at once.

        Notes
        -----
        Intervals are symmetric bootstrap-t: estimate +- c std_error, where c is the `level`
        quantile of the draws' absolute t statistic. Simultaneous ones take each draw's largest.

        References
        ----------
        Chernozhukov, V., Chetverikov, D. and Kato, K. (2013). Gaussian approximations and
        multiplier bootstrap for maxima of sums of high-dimensional random vectors. *The Annals of
        Statistics*, 41, 2786-2819.

        Kline, P. and Santos, A. (2012). A score based approach to wild bootstrap inference.
        *Journal of Econometric Methods*, 1, 23-41.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> fit.bootstrap(199, of="shares").replicates.shape
        (199, 2)
        """
        return resampling.bootstrap(self._state, draws, of, method, level)

    def stability(self, refits: int = 10, *, progress: bool | None = None) -> Stability:
        """How far each macrostate moves under resampled rows, other seeds and another k.

        Parameters
        ----------
        refits : int, default 10
            The number of refits on resampled rows, and again with other seeds. Two more have one
            macrostate fewer and one more.
        progress : bool, optional
            Show a bar: always, never, or by default only on long runs.

        Returns
        -------
        Stability
            For each `macrostate`, its mean Jaccard overlap under each change: `rows`, `seed` and
            `k`. `agreement` has the mean adjusted Rand index of the whole partition.

        Notes
        -----
        The overlap of macrostate A is the largest, over a refit's macrostates B, of size(A and B) /
        size(A or B). It is 1 if A is found again exactly.

        References
        ----------
        Hennig, C. (2007). Cluster-wise assessment of cluster stability. *Computational Statistics &
        Data Analysis*, 52, 258-271.

        Hubert, L. and Arabie, P. (1985). Comparing partitions. *Journal of Classification*, 2,
        193-218.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> fit.stability(refits=1).tidy().columns.to_list()  # use 10 or more in earnest
        ['macrostate', 'rows', 'seed', 'k']
        """
        return resampling.stability(self._state, refits, progress)

    def sweep(self, k: Sequence[int] | None = None, *, progress: bool | None = None) -> Sweep:
        """The macrostates for each of several `k`.

        Choosing `k` by the tests that it gives makes them invalid.

        Parameters
        ----------
        k : sequence of int, optional
            By default from 1 to two more than the fit's, and at least to 5.
        progress : bool, optional
            Show a bar: always, never, or by default only on long runs.

        Returns
        -------
        Sweep
            The `share` and `mean_outcome` of each `macrostate` at each `k`, with the rows' `labels`
            and their `flows`. A `k` that the data cannot give is left out, with a note.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> fit.sweep([1, 2]).tidy()["k"].to_list()
        [1, 2, 2]
        """
        return resampling.sweep(self._state, k, progress)

    # The partition itself

    def outcome_macrostates(
        self, k: int | str | None = None, *, level: float = 0.95
    ) -> OutcomeMacrostates:
        """Groups of outcome values that give the same P(macrostate | outcome), and their shares.

        Parameters
        ----------
        k : int or "auto", optional
            Their number. By default it is chosen from the data.
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        OutcomeMacrostates
            P(`outcome_macrostate` | `macrostate`), in each `arm` if there is a treatment, with the
            groups' `labels` and `rules`.

        Notes
        -----
        Two outcome values belong together if they give the same P(macrostate | outcome), so the
        groups are learned as macrostates are, in reverse. Each half of the rows is counted under
        what was learned from the other half. Intervals are Clopper-Pearson's on the effective
        sample size.

        References
        ----------
        Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
        *Behaviormetrika*, 44, 137-164.

        Korn, E. L. and Graubard, B. I. (1998). Confidence intervals for proportions with small
        expected number of positive counts estimated from survey data. *Survey Methodology*, 24,
        193-201.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> table = fit.outcome_macrostates(k=2).tidy()
        >>> table.groupby("macrostate")["estimate"].sum().round(6).to_list()
        [1.0, 1.0]
        """
        return structure.outcome_macrostates(self._state, k, level)

    def deviations(self) -> Report:
        """How far members' estimated distributions stray from their macrostate's.

        Returns
        -------
        Report
            For each `macrostate`, and for all: the `rows` measured, and their `average`,
            `percentile_95` and `worst` deviation.

        Notes
        -----
        A row's deviation is the largest, over outcome bins, of the absolute gap between the
        estimated P(bin | x) and its mean in the row's macrostate. `epsilon` in `cfl` bounds it.

        References
        ----------
        Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social sciences.
        Preprint.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> fit.deviations().tidy()["macrostate"].to_list()
        ['1', '2', 'all']
        """
        return structure.deviations(self._state)

    def regularity(self, k: int | str | None = None, *, epsilon: float | None = None) -> Report:
        """The least ε for which each macrostate is ε-regular with each outcome macrostate.

        Parameters
        ----------
        k : int or "auto", optional
            The number of outcome macrostates. By default it is chosen from the data.
        epsilon : float, optional
            Adds the column `regular`, a verdict for this tolerance: "yes", "no" or "undecided".

        Returns
        -------
        Report
            For each pair, the block's mean (`density`) and a `lower` and `upper` bound on ε.
            `witness_causes` and `witness_outcomes` are the shares of the block's rows and columns
            in the sub-block that attains `lower`.

        Notes
        -----
        A pair's block holds the estimated P(cell | x), for the macrostate's rows and up to four
        cells of the outcome macrostate. It is ε-regular if every sub-block with over a share ε of
        its rows and of its columns has a mean within ε of the block's.

        References
        ----------
        Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social sciences.
        Preprint.

        Szemerédi, E. (1978). Regular partitions of graphs. In *Problèmes combinatoires et théorie
        des graphes*, Colloques Internationaux du CNRS 260, 399-401.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> table = fit.regularity(k=2).tidy()
        >>> len(table), bool((table["lower"] <= table["upper"]).all())
        (4, True)
        """
        return structure.regularity(self._state, k, epsilon)

    def within_test(self, groups: Any = None, *, data: Any = None) -> HypothesisTest:
        """Test whether the covariates still predict the outcome within macrostates.

        Parameters
        ----------
        groups : str or array-like, optional
            Groups fixed in advance, to test in place of the macrostates: a column, or one value for
            each row.
        data : table, optional
            The fitted table, which a loaded fit needs to read further columns.

        Returns
        -------
        HypothesisTest
            A one-sided t test. A small p-value says that the groups are too coarse.

        Notes
        -----
        A model and the macrostates are learned on each half of the rows. On the other half, the
        test asks whether this gain in the outcome bins' log likelihood is above zero::

            mean of log P_model(bin | x) - log P(bin | group)

        P(bin | group) is the held-out rows' own share, which makes the test conservative.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> test = fit.within_test()
        >>> test.method, 0 <= test.p_value <= 1
        ('t', True)
        """
        return structure.within_test(self._state, groups, data)

    def importance(self, by_pair: bool = False, *, level: float = 0.95) -> Importance:
        """Which covariates define the macrostates, by permutation importance.

        Parameters
        ----------
        by_pair : bool, default False
            Split each figure by the `pair` of macrostates between which rows move.
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        Importance
            Each `covariate`, by falling `importance`, with its interval. `moved` is the share of
            rows that change macrostate when it is shuffled.

        Notes
        -----
        On each half of the rows, under macrostates learned from the other half, it is in nats::

            mean of log P(bin | macrostate) - log P(bin | macrostate after the shuffle)

        Correlated covariates share their credit.

        References
        ----------
        Breiman, L. (2001). Random forests. *Machine Learning*, 45, 5-32.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> fit.importance().tidy()["covariate"].to_list()
        ['re74', 'age']
        """
        return structure.importance(self._state, by_pair, level)

    def plan_experiment(
        self, margin: float = 0.15, *, profiles: int = 3, power: float = 0.8, level: float = 0.95
    ) -> ExperimentPlan:
        """Typical profiles of each macrostate to impose at random, and on how many rows.

        The fit must have no `treatment`: the experiment imposes the covariates themselves.

        Parameters
        ----------
        margin : float, default 0.15
            The largest difference in probability that `causal_macrostates` is to count as none.
        profiles : int, default 3
            The most profiles of each macrostate.
        power : float, default 0.8
            The least probability of merging all the macrostates whose effects are truly equal.
        level : float, default 0.95
            One less the size of the equivalence tests.

        Returns
        -------
        ExperimentPlan
            For each profile: its `macrostate`, the rows to `assign` to it, and its covariates.

        Notes
        -----
        With P pairs of macrostates, E events compared and z(p) the upper normal quantile, each
        macrostate needs this many rows, whatever the outcome's distribution, and at least 10::

            (z((1 - level) / P) + z((1 - power) / (2 P E)))^2 / (2 margin^2)

        References
        ----------
        Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
        *Behaviormetrika*, 44, 137-164.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> plan = fit.plan_experiment(profiles=1)
        >>> plan.profiles.columns.to_list()
        ['re74', 'age', 'macrostate', 'assign']
        """
        return structure.plan_experiment(self._state, margin, profiles, power, level)

    def causal_macrostates(
        self,
        experiment: Any,
        margin: float = 0.15,
        *,
        cluster: str | None = None,
        weights: str | None = None,
        level: float = 0.95,
    ) -> CausalMacrostates:
        """Merge the macrostates whose outcomes are equivalent when profiles are imposed.

        Parameters
        ----------
        experiment : table
            The imposed covariates and the outcome, as from `plan_experiment`.
        margin : float, default 0.15
            The largest difference in probability that counts as none.
        cluster : str, optional
            The experiment's column of clusters.
        weights : str, optional
            The experiment's column of sampling weights.
        level : float, default 0.95
            One less the tests' familywise error rate.

        Returns
        -------
        CausalMacrostates
            Each `macrostate` with its `causal_macrostate` and its `rows` in the experiment.
            `comparisons` has a verdict on each pair.

        Notes
        -----
        Two macrostates are equivalent if two one-sided tests show every gap in cumulative
        probability, at the outcome's quintiles, to lie within `margin`. For an unordered factor the
        gaps are in its levels' shares. Holm's method covers the pairs. Groups merge only if every
        pair across them is equivalent: failing to differ is not enough.

        References
        ----------
        Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
        *Behaviormetrika*, 44, 137-164.

        Schuirmann, D. J. (1987). A comparison of the two one-sided tests procedure and the power
        approach for assessing the equivalence of average bioavailability. *Journal of
        Pharmacokinetics and Biopharmaceutics*, 15, 657-680.

        Examples
        --------
        In this made-up experiment every profile has the same outcomes, so all merge.

        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> fit = cs.cfl("re75 ~ re74 + age", nsw, k=2)
        >>> experiment = fit.plan_experiment().profiles.merge(nsw["re75"], how="cross")
        >>> fit.causal_macrostates(experiment).groups.tolist()
        [1, 1]
        """
        return structure.causal_macrostates(
            self._state, experiment, margin, cluster, weights, level
        )

    # Output

    def summary(self) -> str:
        """The text that printing shows.

        Returns
        -------
        str
            The study, the macrostates and, with a treatment, the effects and both tests.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> fit.summary() == str(fit)
        True
        """
        return repr(self)

    def plot(
        self,
        kind: str | None = None,
        covariate: str | None = None,
        *,
        data: Any = None,
        ax: Any = None,
    ) -> Any:
        """Draw the effects, the macrostates or a diagnostic.

        Parameters
        ----------
        kind : str, optional
            By default "effects", or without a treatment "profile". "outcome" and "covariate" are
            distributions by macrostate and arm. "balance", "calibration", "importance", "stability"
            and "splits" (as k grows) are diagnostics. The last four fit models again.
        covariate : str, optional
            The column or expression to show. It implies kind="covariate".
        data : table, optional
            The fitted table, which a loaded fit needs to read further columns.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default in a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure drawn in.

        Examples
        --------
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> type(fit.plot("profile"))
        <class 'matplotlib.figure.Figure'>
        """
        from cflstat.report.plots import draw

        return draw(self.chart(kind, covariate, data), ax)

    def report(self, path: PathLike, *, refits: int = 0) -> None:
        """Write one self-contained HTML page, with tables, figures, assumptions and methods.

        Like a saved fit, it holds nothing that describes under five people.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace.
        refits : int, default 0
            If above 0, add `stability` from so many refits.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.report(path := pathlib.Path(folder, "fit.html"))
        ...     "Macrostates of re75" in path.read_text("utf-8")
        True
        """
        with replacing(path) as file:
            file.write(self.page(refits))

    def save(
        self, path: PathLike, *, include_data: bool = False, include_model: bool = True
    ) -> None:
        """Write the fit for `load_fit`, or for `cfl_load` in R.

        Unless `include_data`, the file holds no row, and nothing that describes under five people.
        That is not differential privacy.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace.
        include_data : bool, default False
            Keep the rows used, which `labels`, `scores` and every refit need.
        include_model : bool, default True
            Keep the model, which `predict` and `validate` need. A fit with your own `learner` can
            be saved only without it.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import cflstat as cs
        >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(path := pathlib.Path(folder, "fit.cfl"), include_data=True)
        ...     cs.load_fit(path).labels.equals(fit.labels)
        True
        """
        include_model = true_or_false("include_model", include_model)
        record = self.record
        if true_or_false("include_data", include_data):
            _ = self._state.rows
            record = self.whole_record()
        storage.write(storage.storable(record, include_data, include_model), path)

    # For the R package and the command line. These may change in any release.

    @property
    def record(self) -> FitRecord:
        """Everything that was estimated."""
        return self._state.record

    @property
    def source(self) -> Table | None:
        """The table that was fitted, which a loaded fit lacks."""
        return self._state.table

    def whole_record(self) -> FitRecord:
        """The record, with the held-out labels if only the user's own learner could give them."""
        record = self.record
        if record.rows is None or not record.settings.custom or self.source is None:
            return record  # a loaded fit has lost the learner, and keeps whatever labels it has
        return replace(record, rows=replace(record.rows, held_out=self._state.held_out_labels))

    def check_data(self, data: Any) -> None:
        """Refuse a table that does not hold the fitted rows."""
        self._state.check_data(data)

    def sheets(self, most: int | None = None) -> list[Sheet]:
        """The summary, before it is laid out."""
        return display.sheets(self._state)

    def tables(self) -> list[Sheet]:
        """What `cflstat.table` writes."""
        return display.tables(self._state)

    def chart(
        self, kind: str | None = None, covariate: str | None = None, data: Any = None
    ) -> Chart:
        """What `plot` draws."""
        return display.chart(self._state, kind, covariate, data)

    def page(self, refits: int = 0) -> bytes:
        """What `report` writes."""
        return display.page(self._state, refits)


def load_fit(path: PathLike) -> Fit:
    """Open a fit written by `Fit.save`, of this or any earlier version. It runs no stored code.

    Parameters
    ----------
    path : str or path-like
        The saved file.

    Returns
    -------
    Fit
        It prints, and gives its effects and tests. It predicts if it was saved with its model, and
        answers questions about rows if it was saved with its data.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> fit = cs.cfl("re75 ~ re74 + age", nsw, k=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(path := pathlib.Path(folder, "fit.cfl"))
    ...     loaded = cs.load_fit(path)
    >>> loaded.k, len(loaded.predict(nsw))
    (2, 445)
    """
    record = storage.read(path)
    try:
        fit = Fit(record)
        fit.summary()
    except (AssertionError, AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise archive.damaged(repr(str(path))) from error
    return fit
