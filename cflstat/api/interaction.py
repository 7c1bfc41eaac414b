"""interaction_test(): treatment effects across groups that were fixed in advance."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_GROUPS
from cflstat._base.spelling import arg, call
from cflstat.api.results import summarise
from cflstat.data import provenance
from cflstat.data.column import Column
from cflstat.data.disclosure import head_counts
from cflstat.data.formula.model import Formula, parse_formula
from cflstat.data.formula.options import named_sources
from cflstat.data.groups import group_names, read_groups
from cflstat.data.sample import Sample, build_sample
from cflstat.data.study import describe_study
from cflstat.data.table import Table
from cflstat.designs.panel import Panel
from cflstat.infer.layout import Layout
from cflstat.infer.regression.interaction import InteractionRegression
from cflstat.infer.regression.model import ROW_KINDS
from cflstat.report import wording
from cflstat.report.interaction import (
    RegressionInteractionTest,
    null_hypothesis,
    regression_notes,
)
from cflstat.report.notes import note_texts
from cflstat.report.results import HypothesisTest

# A variance cannot be estimated from one unit.
_FEWEST_UNITS_IN_CELL = 2


def interaction_test(
    formula: str,
    data: Any,
    *,
    treatment: str,
    groups: Any,
    reference: object = None,
    vcov: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    instrument: str | None = None,
    absorb: str | Sequence[str] | None = None,
    level: float = 0.95,
) -> RegressionInteractionTest:
    """Test whether a treatment's effect differs between groups that were fixed in advance.

    The outcome is regressed on the treatment, the groups, their interaction and any controls. Rows
    that lack any variable are dropped and counted.

    Parameters
    ----------
    formula : str
        "outcome ~ controls", or "outcome ~ 1" for none. The outcome is numeric or has two levels.
    data : table
        Anything in memory that `cfl` takes, such as a pandas DataFrame.
    treatment : str
        The column of arms.
    groups : str, sequence of str, or array-like
        A column, an expression such as "I(age > 25)", several of either to cross, or one value for
        each row. They must not have been learned from these rows' outcomes.
    reference : optional
        The control arm, where the treatment's values do not make it plain.
    vcov : {"classical", "HC1", "HC3", "CR1", "CR2", "jackknife"}, optional
        The coefficients' covariance. The default is HC3, or CR2 with clusters. It is HC1 or CR1
        where hundreds of absorbed levels are not nested within clusters.
    cluster : str, optional
        The column of independent units. With `absorb`, the default is its first column, unless
        `vcov` is "classical", "HC1" or "HC3".
    weights : str, optional
        The column of sampling weights.
    instrument : str, optional
        The column of a two-level instrument for a two-level treatment. A group's effect is withheld
        if its first-stage F is under 10.
    absorb : str or sequence of str, optional
        Columns of fixed effects, such as units and then times.
    level : float, default 0.95
        The intervals' confidence level.

    Returns
    -------
    RegressionInteractionTest
        The joint test's `statistic`, `df` and `p_value`; the table of `coefficients`, which
        `tidy()` returns; each group's `effects`; the number of rows used, `nobs`; and the fitted
        `model`, a statsmodels results object, or with an instrument a linearmodels one.

    Notes
    -----
    With treatment D, dummies G_g for all groups but the first, and controls x, the model is ::

        Y = alpha + tau D + sum_g gamma_g G_g + sum_g delta_g D G_g + x'beta + error.

    It is fitted by weighted least squares. With an instrument Z it is fitted by two-stage least
    squares, where Z and Z G_g are the instruments for D and D G_g. A control that earlier terms or
    the fixed effects determine is dropped.

    The null is that all q of the delta_g are zero. F = delta' V^-1 delta / q is referred to
    F(q, m), where m is the fewest degrees of freedom among the delta_g. Those are the residual
    degrees of freedom without clusters, the clusters less one with CR1, and Satterthwaite's with
    CR2 or the cluster jackknife. With CR2, F (m - q + 1) / m is referred to F(q, m - q + 1).

    References
    ----------
    Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression
    with multi-stage samples. *Survey Methodology*, 28(2), 169-181.

    MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance matrix
    estimators with improved finite sample properties. *Journal of Econometrics*, 29(3), 305-325.

    MacKinnon, J. G., Nielsen, M. O. and Webb, M. D. (2023). Fast and reliable jackknife and
    bootstrap methods for cluster-robust inference. *Journal of Applied Econometrics*, 38(5),
    671-694.

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> test = cs.interaction_test("re78 ~ educ", nsw, treatment="treat", groups="marr")
    >>> test.effects.estimate.round().tolist()
    [1229.0, 3823.0]
    >>> round(test.p_value, 3)
    0.141

    The fitted model works with statsmodels' tools, and agrees with the test.

    >>> round(float(test.model.f_test("treat:marr = 0").pvalue), 3)
    0.141
    >>> test.model.conf_int().loc["treat:marr"].round().tolist()
    [-864.0, 6053.0]
    """
    table = Table(data)
    if treatment is None:
        raise CflstatError(
            f"{call('interaction_test')} needs {arg('treatment')}, the name of the column of arms."
        )
    study = describe_study(
        table,
        treatment=treatment,
        reference=reference,
        cluster=cluster,
        weights=weights,
        instrument=instrument,
        absorb=absorb,
    )
    if cluster is None and vcov in ROW_KINDS:
        study = replace(study, cluster=None)  # absorb= clusters by default
    group = read_groups(groups, table, "groups")
    reserved = [*study.columns, *_group_columns(groups, group, table)]
    parsed = _controls_only(parse_formula(formula, table, reserved), treatment)
    parsed.require_intercept()
    outcomes = parsed.outcome_columns(table)
    provenance.refuse_final_labels(groups, table, parsed.outcome_sources)
    frame = parsed.frame(table)
    required = [group, *frame.covariates()]
    sample, account = build_sample(table, study, outcomes, [], required)
    measures = sample.measures()
    if len(measures) > 1:
        raise CflstatError(
            f"{call('interaction_test')} takes one numeric or two-level outcome at a time."
        )
    group = group.take(sample.rows).as_factor()
    _check_cells(sample, group)

    regression = InteractionRegression.of(
        sample, group, frame.restricted(sample.rows).blocks(), vcov
    )

    test = HypothesisTest.of(null_hypothesis(treatment, group.name), regression.interaction_test())
    notes = (*regression_notes(regression, account), *note_texts(Panel(study).cautions(sample)))
    terms = pd.DataFrame({"term": regression.names})
    contrast = wording.arms(treatment, sample.arms)
    levels = group.levels or ()
    labels = Layout((measures[0].name,), sample.arms, len(levels)).named(group.name, levels)
    return RegressionInteractionTest(
        **vars(replace(test, notes=notes)),
        coefficients=summarise(regression.coefficients, terms, "Coefficients", level, [contrast]),
        effects=summarise(regression.effects, labels, "Effect in each group", level),
        nobs=account.used,
        _regression=regression,
        _index=table.index[sample.rows],
    )


def _group_columns(groups: Any, group: Column, table: Table) -> list[str]:
    """The columns that are groups as they stand, and so are no part of a formula's dot."""
    names = group_names(groups, table)
    if not names:
        return []
    return [name for name in named_sources(names, table) if name in group.name.split(", ")]


def _controls_only(formula: Formula, treatment: str) -> Formula:
    """The treatment's main effect is added anyway; anything more would change what is tested."""
    others = tuple(term for term in formula.terms if term != (treatment,))
    formula = replace(formula, terms=others)
    if treatment in (*formula.covariate_sources, *formula.outcome_sources):
        raise CflstatError(
            f"The formula uses the treatment {treatment!r}. List only controls there: the"
            " treatment and its interactions with the groups are added for you."
        )
    return formula


def _check_cells(sample: Sample, group: Column) -> None:
    """Refuse too few or too many groups, and a group that lacks an arm."""
    levels = group.levels or ()
    if not 2 <= len(levels) <= MAX_GROUPS:
        raise CflstatError(
            f"{group.name!r} forms {len(levels):,} groups in the rows used; the test needs 2 to"
            f" {MAX_GROUPS}. Split a number at a threshold, as in {arg('groups', 'I(age > 25)')}."
        )
    if sample.instrument is not None and len(sample.arms) > 2:
        raise CflstatError("One instrument cannot tell several treatment arms apart. Keep two.")
    for factor in filter(None, (sample.treatment, sample.instrument)):
        for code, arm in enumerate(factor.levels or ()):
            rows = factor.values == code
            clusters = None if sample.clusters is None else sample.clusters[rows]
            units = head_counts(group.codes[rows], len(levels), clusters)
            if units.min() < _FEWEST_UNITS_IN_CELL:
                state = "empty" if units.min() == 0 else "nearly empty"
                unit = "rows" if sample.clusters is None else "clusters"
                raise CflstatError(
                    f"The cell of group {group.name}={levels[units.argmin()]} and arm"
                    f" {factor.name}={arm} is {state}: it needs two"
                    f" {unit}. Merge that group with another, or remove its rows."
                )
