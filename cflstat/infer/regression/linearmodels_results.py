"""An interaction regression with an instrument, as linearmodels' results."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from linearmodels.iv import IV2SLS
from linearmodels.iv.results import IVResults
from linearmodels.shared.hypotheses import InvalidTestStatistic, WaldTestStatistic

from cflstat._base.errors import CflstatError
from cflstat.infer.intervals import critical_value, two_sided_p
from cflstat.infer.regression.interaction import InteractionRegression, NamedVariables
from cflstat.infer.regression.libraries import LINEARMODELS_KINDS
from cflstat.infer.regression.model import INTERCEPT
from cflstat.infer.regression.restrictions import read_restrictions


def linearmodels_results(
    interaction: InteractionRegression, variables: NamedVariables, description: str
) -> IV2SLSResults:
    """`description` is the summary's note on the standard errors."""
    try:
        model = _SolvedIV2SLS(variables, interaction.coefficients.estimate)
    except ValueError as error:
        raise CflstatError(
            f"linearmodels refuses this regression: {error}. Centre or rescale any control whose"
            " values are very large or very small."
        ) from error
    # linearmodels' diagnostics refit with this covariance, so it is the nearest that it has.
    if interaction.sample.clusters is not None:
        fit = model.fit(cov_type="clustered", debiased=True, clusters=interaction.sample.units)
    else:
        fit = model.fit(cov_type=LINEARMODELS_KINDS.get(interaction.vcov, "robust"), debiased=True)
    return IV2SLSResults(fit, interaction, variables.residual_df, description)


class _SolvedIV2SLS(IV2SLS):
    """Takes its coefficients as given: its normal equations lose digits on uncentred columns."""

    def __init__(self, variables: NamedVariables, coefficients: np.ndarray) -> None:
        exogenous = variables.regressors.drop(columns=variables.endogenous)
        super().__init__(
            variables.outcome,
            None if exogenous.empty else exogenous,
            variables.regressors[variables.endogenous],
            variables.instruments,
            weights=variables.weights,
        )
        by_name = pd.Series(coefficients, variables.regressors.columns)
        self._coefficients = by_name[[*exogenous.columns, *variables.endogenous]].to_numpy()

    def estimate_parameters(self, *_: Any) -> np.ndarray:  # type: ignore[override]
        return self._coefficients[:, None].copy()


class IV2SLSResults(IVResults):
    """linearmodels' results, with the coefficients, covariance and tests of `interaction_test`.

    linearmodels has one number of degrees of freedom for all tests. Here each coefficient has its
    own. The first stage and the specification tests remain linearmodels' own.
    """

    def __init__(
        self, fit: Any, interaction: InteractionRegression, residual_df: int, description: str
    ) -> None:
        vars(self).update(vars(fit))  # the inherited constructor takes an undocumented dictionary
        self._interaction = interaction
        self._residual_df = residual_df
        self._description = description
        # linearmodels puts the endogenous regressors last.
        self._order = [interaction.names.index(name) for name in self.params.index]
        self._coefficients = interaction.coefficients.take(self._order)

    @property
    def cov(self) -> pd.DataFrame:
        """The coefficients' covariance matrix."""
        return pd.DataFrame(self._coefficients.shown_vcov, self.params.index, self.params.index)

    @cached_property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, each with its coefficient's degrees of freedom."""
        p_values = two_sided_p(self.tstats.to_numpy(), self._coefficients.df)
        return pd.Series(p_values, self.params.index, name="pvalue")

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Intervals, each with its coefficient's degrees of freedom."""
        margin = critical_value(self._coefficients.df, level) * self.std_errors
        return pd.DataFrame({"lower": self.params - margin, "upper": self.params + margin})

    def wald_test(
        self, restriction: Any = None, value: Any = None, *, formula: Any = None
    ) -> WaldTestStatistic:
        """linearmodels' `wald_test`, as the F test that `interaction_test` makes.

        `formula` names coefficients as they are printed, without backticks: "d + d:g=b = 0".
        """
        if (restriction is None) == (formula is None):
            raise CflstatError("Give either a restriction matrix or a formula.")
        written = formula
        if restriction is not None:
            restriction = np.atleast_2d(restriction)
            written = restriction if value is None else (restriction, np.ravel(value))
        matrix, values = read_restrictions(written, list(self.params.index))
        null, name = "Linear equality constraint is valid", "Linear Equality Hypothesis Test"
        return self._f_test(matrix, values, null, name)

    @property
    def f_statistic(self) -> WaldTestStatistic:
        """The test that all coefficients but the intercept are zero."""
        slopes = np.eye(len(self.params))[self.params.index != INTERCEPT]
        null, name = "All parameters ex. constant are zero", "Model F-statistic"
        return self._f_test(slopes, np.zeros(len(slopes)), null, name)

    def _f_test(
        self, matrix: np.ndarray, values: np.ndarray, null: str, name: str
    ) -> WaldTestStatistic:
        test = self._interaction.restriction_test(matrix[:, np.argsort(self._order)], values)
        if test.withheld is not None:
            return InvalidTestStatistic("The covariance cannot support this test.", name=name)
        df_num, df_denom = test.df
        result = WaldTestStatistic(test.value, null, int(df_num), df_denom, name)  # type: ignore[arg-type]
        result.dist_name = f"F({df_num:g},{round(df_denom, 1):.12g})"  # it expects whole numbers
        return result

    @property
    def df_resid(self) -> int:
        """The rows, less the coefficients and any absorbed effects."""
        return self._residual_df

    @property
    def s2(self) -> float:
        """The residual variance."""
        return self.resid_ss / self.df_resid

    @property
    def total_ss(self) -> float:
        """The sum of squares that the intercept and any absorbed effects leave."""
        weights = self.model.weights.ndarray[:, 0]
        outcome = self.model.dependent.ndarray[:, 0]
        if INTERCEPT in self.params:  # its column is not constant once terms are absorbed
            intercept = self.model.exog.pandas[INTERCEPT].to_numpy()
            slope = weights @ (intercept * outcome) / (weights @ intercept**2)
            outcome = outcome - slope * intercept
        return float(weights @ outcome**2)

    @property
    def model_ss(self) -> float:
        """`total_ss` less the residual sum of squares."""
        return self.total_ss - self.resid_ss

    @property
    def rsquared(self) -> float:
        """The share of `total_ss` that the regressors explain."""
        return self.model_ss / self.total_ss

    @property
    def rsquared_adj(self) -> float:
        """R-squared, with both sums of squares divided by their degrees of freedom."""
        slopes = np.count_nonzero(self.params.index != INTERCEPT)
        return float(1 - (1 - self.rsquared) * (self.df_resid + slopes) / self.df_resid)

    @property
    def summary(self) -> Any:
        """linearmodels' summary, with a note on the standard errors in place of its own."""
        summary = super().summary
        summary.add_extra_txt(
            [
                f"Endogenous: {', '.join(self.model.endog.cols)}",
                f"Instruments: {', '.join(self.model.instruments.cols)}",
                self._description,
            ]
        )
        return summary
