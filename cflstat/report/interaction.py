"""The result of `interaction_test` for groups fixed in advance, and its notes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, listing
from cflstat._base.reasons import first_reason
from cflstat._base.runtime import one_thread
from cflstat.data.account import RowAccount
from cflstat.infer.regression.interaction import InteractionRegression
from cflstat.report.reasons import reason_text
from cflstat.report.results import InteractionTest


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionInteractionTest(InteractionTest):
    """An interaction test from a regression. It holds the rows used, from which `model` is made."""

    _regression: InteractionRegression
    _index: pd.Index

    @cached_property
    def model(self) -> Any:
        """The fitted regression, for the tools of statsmodels or linearmodels.

        It is built on first use.

        Returns
        -------
        statsmodels RegressionResults, or with an instrument linearmodels IVResults
            Its coefficients, covariance, p-values and intervals are those of the coefficient table,
            for every `vcov`. Its rows carry the data's index, and its weights have a mean of 1.

        Raises
        ------
        CflstatError
            If a group's effect is withheld, as with a weak instrument. The libraries' results have
            no place for a missing coefficient.

        Notes
        -----
        With CR2 or the jackknife, each coefficient and each contrast of `t_test` has its own
        Satterthwaite degrees of freedom. `f_test` and `wald_test` make the same F test as
        `interaction_test`. `get_prediction` uses the fewest that any coefficient has.

        The model has no formula, so `anova_lm` and `t_test_pairwise` do not take it. `predict`
        reads a table's columns by the coefficients' names, and fills in the intercept and products.

        With absorbed effects, it is the within regression: the outcome and the regressors are
        residuals from the effects. Its residuals, residual degrees of freedom and likelihood are
        those of the regression with dummies. Its fitted values and R-squared leave the effects out;
        the outcome less the residuals gives fitted values that include them.

        With an instrument, the attributes have linearmodels' names, such as `std_errors`, `cov`
        and `resids`. Its `first_stage` and specification tests are linearmodels' own: they do not
        count absorbed effects, and have HC1 or CR1 errors in place of HC3, CR2 or the jackknife.

        Examples
        --------
        >>> import cflstat as cs
        >>> nsw = cs.datasets.load("nsw")
        >>> test = cs.interaction_test("re78 ~ educ", nsw, treatment="treat", groups="marr")
        >>> test.model.params.index.to_list()
        ['(Intercept)', 'treat', 'marr', 'educ', 'treat:marr']
        >>> married = test.model.t_test("treat + treat:marr")
        >>> round(married.effect.item()) == round(test.effects.estimate[1])
        True
        """
        regression = self._regression
        estimates = regression.coefficients
        missing = np.isnan(estimates.estimate)
        if missing.any():
            names = [name for name, lost in zip(regression.names, missing, strict=True) if lost]
            reason = first_reason(*np.array(estimates.withheld)[missing])
            raise CflstatError(
                f"There is no model, because there is no estimate of {listing(names)}:"
                f" {reason_text(reason)}. Merge the group at fault with another, or remove its"
                " rows."
            )
        outcome = regression.sample.measures()[0].name
        if regression.has_effects:
            outcome = f"{outcome} (within)"
        variables = regression.variables(outcome, self._index)

        # Each library takes about a second to import.
        if variables.instruments is None:
            from cflstat.infer.regression.statsmodels_results import statsmodels_results

            with one_thread():
                return statsmodels_results(regression, variables, _model_note(regression))
        from cflstat.infer.regression.linearmodels_results import linearmodels_results

        with one_thread():
            return linearmodels_results(regression, variables, _model_note(regression))


def null_hypothesis(treatment: str, groups: str) -> str:
    return f"the effect of {treatment} is the same in every group of {groups}"


def regression_notes(regression: InteractionRegression, account: RowAccount) -> Iterator[str]:
    """The rows, the standard errors, and the terms that the coefficient table lacks."""
    yield f"Rows: {account}. Standard errors: {regression.vcov}."
    if absorbed := regression.controls.absorbed:
        terms = [":".join(part[0].partition("=")[0] for part in one.parts) for one in absorbed]
        yield f"The many coefficients of {listing(terms)} are absorbed, and not shown."
    if collinear := regression.collinear_controls:
        others = "Other terms or the fixed effects" if regression.sample.absorb else "Other terms"
        yield f"{others} determine {listing(collinear)}, so they have no coefficient."


def _model_note(regression: InteractionRegression) -> str:
    """For the foot of the library's summary, which does not wrap lines."""
    df = regression.coefficients.df
    if np.ptp(df) == 0:
        tests = f"with {df[0]:,.0f} degrees of freedom"
    else:
        tests = "with each coefficient's own degrees of freedom"
    lines = [f"Standard errors: {regression.vcov}, {tests}."]
    if regression.has_effects:
        lines.append("R-squared and fitted values leave out the absorbed effects.")
    if not regression.coefficients.usable.all():
        lines.append("The test's coefficient table says why a standard error is missing.")
    return "\n".join(lines)
