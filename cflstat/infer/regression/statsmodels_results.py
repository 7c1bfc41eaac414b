"""An interaction regression as statsmodels' results."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.wrapper import populate_wrapper
from statsmodels.regression.linear_model import (
    OLS,
    WLS,
    RegressionResults,
    RegressionResultsWrapper,
)
from statsmodels.stats.contrast import ContrastResults

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg, call
from cflstat.infer.intervals import critical_value, two_sided_p
from cflstat.infer.regression.interaction import InteractionRegression, NamedVariables
from cflstat.infer.regression.model import INTERCEPT
from cflstat.infer.regression.restrictions import read_restrictions


def statsmodels_results(
    interaction: InteractionRegression, variables: NamedVariables, description: str
) -> RegressionResultsWrapper:
    """`description` is the summary's note on the standard errors."""
    model = WLS(variables.outcome, variables.regressors, variables.weights, hasconst=False)
    if INTERCEPT in interaction.names:  # its column is not constant once terms are absorbed
        model.k_constant = model.data.k_constant = 1
        model.data.const_idx = interaction.names.index(INTERCEPT)
    model.df_resid = variables.residual_df
    model.df_model = len(interaction.names) - model.k_constant
    unscaled_vcov = model.fit().normalized_cov_params.to_numpy()
    return WLSResultsWrapper(WLSResults(model, unscaled_vcov, interaction, description))


class WLSResults(RegressionResults):
    """statsmodels' results, with the coefficients, covariance and tests of `interaction_test`.

    statsmodels has one number of degrees of freedom for all tests. Here each coefficient and each
    contrast has its own. Where statsmodels' own code makes a test, it is given the fewest that any
    coefficient has, as `df_resid_inference`.
    """

    def __init__(
        self,
        model: WLS,
        unscaled_vcov: np.ndarray,
        interaction: InteractionRegression,
        description: str,
    ) -> None:
        coefficients = interaction.coefficients
        super().__init__(model, coefficients.estimate.copy(), unscaled_vcov, use_t=True)
        if interaction.vcov != "classical":
            self.cov_type = interaction.vcov
        self.cov_kwds = {"description": description}
        self.cov_params_default = coefficients.shown_vcov
        self.df_resid_inference = float(
            coefficients.df.min(where=coefficients.usable, initial=coefficients.df.max())
        )
        self._df = coefficients.df
        self._has_effects = interaction.has_effects
        self._interaction: InteractionRegression | None = interaction
        self._data_attr.append("_interaction")  # for remove_data() to clear

    @cached_property
    def pvalues(self) -> np.ndarray:
        """Two-sided p-values, each with its coefficient's degrees of freedom."""
        return two_sided_p(self.tvalues, self._df)

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        """Intervals at the level 1 - alpha, each with its coefficient's degrees of freedom."""
        margin = critical_value(self._df, 1 - alpha) * self.bse
        return np.column_stack([self.params - margin, self.params + margin])

    def t_test(
        self, r_matrix: Any, cov_p: np.ndarray | None = None, use_t: bool | None = None
    ) -> ContrastResults:
        """statsmodels' `t_test`, with each contrast's own degrees of freedom."""
        matrix, values = read_restrictions(r_matrix, self.model.exog_names)
        if self._interaction is None or cov_p is not None or use_t is False:
            return super().t_test((matrix, values), cov_p, use_t)
        contrasts = self._interaction.contrasts(matrix)
        return ContrastResults(
            effect=contrasts.estimate,
            sd=contrasts.std_error,
            t=(contrasts.estimate - values) / contrasts.std_error,
            df_denom=contrasts.df if np.ptp(contrasts.df) else float(contrasts.df[0]),
        )

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: np.ndarray | None = None,
        invcov: np.ndarray | None = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """statsmodels' `wald_test`, by default as the F test that `interaction_test` makes."""
        matrix, values = read_restrictions(r_matrix, self.model.exog_names)
        customised = any(option is not None for option in (cov_p, invcov, df_constraints))
        if self._interaction is None or customised or use_f is False:
            return super().wald_test((matrix, values), cov_p, invcov, use_f, df_constraints, scalar)
        test = self._interaction.restriction_test(matrix, values)
        df_num, df_denom = test.df or (len(matrix), np.nan)
        return ContrastResults(F=test.value, df_num=df_num, df_denom=df_denom)

    @cached_property
    def fvalue(self) -> float:
        """The F statistic for the null that all coefficients but the intercept are zero."""
        return float(self._overall_test.fvalue)

    @cached_property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return float(self._overall_test.pvalue)

    @cached_property
    def _overall_test(self) -> ContrastResults:
        slopes = np.array(self.model.exog_names) != INTERCEPT
        return self.f_test(np.eye(len(slopes))[slopes])

    def predict(self, exog: Any = None, *args: Any, **kwargs: Any) -> Any:
        """statsmodels' `predict`, with a table's columns read by name."""
        return super().predict(self._by_name(exog), *args, **kwargs)

    def get_prediction(self, exog: Any = None, *args: Any, **kwargs: Any) -> Any:
        """statsmodels' `get_prediction`, with `df_resid_inference` degrees of freedom."""
        exog = self._by_name(exog)
        prediction = super().get_prediction(exog, *args, **kwargs)
        prediction.df = self.df_resid_inference
        prediction.dist_args = (prediction.df,)
        # A coefficient without a standard error costs only the rows that use it theirs.
        x = self.model.exog if exog is None else np.atleast_2d(np.asarray(exog, float))
        vcov = self.cov_params_default
        variance = ((x @ np.nan_to_num(vcov)) * x).sum(axis=1)
        prediction.var_pred = np.where(x[:, np.isnan(np.diag(vcov))].any(axis=1), np.nan, variance)
        return prediction

    def _by_name(self, exog: Any) -> Any:
        """A table as the regressors. The intercept and products, such as d:g, may be left out."""
        if not isinstance(exog, pd.DataFrame):
            return exog
        if self._has_effects:
            raise CflstatError(
                "The absorbed effects have no coefficients, so new rows cannot be predicted. Put"
                f" them in the formula in place of {arg('absorb')}."
            )
        columns = {}
        for name in self.model.exog_names:
            if name in exog:
                columns[name] = exog[name]
            elif name == INTERCEPT:
                columns[name] = pd.Series(1.0, exog.index)
            elif all(part in exog for part in name.split(":")):
                columns[name] = exog[name.split(":")].astype(float).prod(axis=1, skipna=False)
            else:
                raise CflstatError(
                    f"The table has no column {name!r}. Give it one for each coefficient, named as"
                    " in params: an expression's values, or 1 and 0 for a level."
                )
        return pd.DataFrame(columns).astype(float)

    def get_influence(self) -> Any:
        """statsmodels' influence measures, of the rows times their root weights."""
        return self._ordinary_fit().get_influence()

    def outlier_test(self, *args: Any, **kwargs: Any) -> Any:
        """statsmodels' `outlier_test`, of the rows times their root weights."""
        return self._ordinary_fit().outlier_test(*args, **kwargs)

    def _ordinary_fit(self) -> Any:
        if self._has_effects:
            raise CflstatError(
                "statsmodels' leverages would not count the absorbed effects. Put them in the"
                f" formula in place of {arg('absorb')}."
            )
        rows = self.model.data.row_labels
        outcome = pd.Series(self.model.wendog, rows, name=self.model.endog_names)
        return OLS(outcome, pd.DataFrame(self.model.wexog, rows, self.model.exog_names)).fit()

    @cached_property
    def centered_tss(self) -> float:
        """The sum of squares that the intercept and any absorbed effects leave."""
        outcome = self.model.wendog
        if self.k_constant:
            intercept = self.model.wexog[:, self.model.data.const_idx]
            outcome = outcome - intercept * (intercept @ outcome) / (intercept @ intercept)
        return float(outcome @ outcome)

    @cached_property
    def rsquared_adj(self) -> float:
        """R-squared, with both sums of squares divided by their degrees of freedom."""
        return 1 - (1 - self.rsquared) * (self.df_resid + self.df_model) / self.df_resid

    def info_criteria(self, crit: str, dk_params: int = 0) -> float:
        """statsmodels' `info_criteria`, with the absorbed effects among the parameters."""
        absorbed = self.nobs - self.df_resid - len(self.params)
        return super().info_criteria(crit, dk_params + absorbed)

    def get_robustcov_results(self, *args: Any, **kwargs: Any) -> RegressionResults:
        """statsmodels' own results for this model, with another of its covariances."""
        self._refuse_with_effects()
        return self.model.fit().get_robustcov_results(*args, **kwargs)

    @property
    def cov_HC2(self) -> np.ndarray:
        self._refuse_with_effects()
        return self.model.fit().cov_HC2

    @property
    def cov_HC3(self) -> np.ndarray:
        self._refuse_with_effects()
        return self.model.fit().cov_HC3

    def _refuse_with_effects(self) -> None:
        if self._has_effects:
            raise CflstatError(
                "statsmodels' covariances would not count the absorbed effects. Call"
                f" {call('interaction_test')} again with another {arg('vcov')}."
            )


class WLSResultsWrapper(RegressionResultsWrapper):
    """Labels `WLSResults`' arrays with the names of the coefficients and of the rows."""


populate_wrapper(WLSResultsWrapper, WLSResults)
