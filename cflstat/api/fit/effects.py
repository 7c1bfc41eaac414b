"""A fit's effects: in its macrostates, in the user's groups, overall and on fresh rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning, fraction, one_of
from cflstat._base.limits import MAX_GROUPS
from cflstat._base.reasons import first_reason
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.api.fit.state import FitState
from cflstat.api.results import summarise
from cflstat.data import provenance
from cflstat.data.column import Column
from cflstat.data.formula.options import named_columns, named_sources
from cflstat.data.groups import group_names, read_groups
from cflstat.data.table import Table
from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.groups import Groups
from cflstat.infer.hypotheses import equality_test
from cflstat.infer.intervals import exponentiated
from cflstat.infer.layout import Layout
from cflstat.infer.population import GroupEffects
from cflstat.infer.relative import log_ratios
from cflstat.infer.stratification import macrostate_adjusted
from cflstat.report import wording
from cflstat.report.designs import estimand_name, estimand_sentence
from cflstat.report.reasons import reason_text
from cflstat.report.results import Estimates, HypothesisTest, Validation

type Names = str | Sequence[str]


def membership(fit: FitState, arm: object) -> pd.DataFrame:
    estimator, rows = fit.estimator, fit.rows
    values = np.full((len(rows.index), fit.k), np.nan)
    values[rows.sample.rows] = estimator.membership(None if arm is None else fit.treated_arm(arm))
    return pd.DataFrame(values, rows.index, pd.RangeIndex(1, fit.k + 1, name="macrostate"))


def scores(fit: FitState) -> pd.DataFrame:
    findings, rows = fit.findings, fit.rows
    estimand = fit.settings.design.population_estimand
    ate = findings.overall[estimand]
    if np.isnan(ate.estimate).any():
        reason = reason_text(first_reason(*ate.withheld))
        warnings.warn(f"The scores are unreliable: {reason}.", CflstatWarning, stacklevel=3)
    blocks = findings.layout.labels([""])
    names = blocks["contrast"]
    if len(findings.layout.outcomes) > 1:
        names = blocks["outcome"] + ": " + names
    values = np.full((len(rows.index), len(names)), np.nan)
    values[rows.sample.rows] = fit.estimator.for_estimand(estimand).row_scores().T
    return pd.DataFrame(values, rows.index, names.to_list())


def effects(
    fit: FitState,
    outcome: Names | None = None,
    by: Any = None,
    estimand: str | None = None,
    scale: str = "difference",
    adjust: str = "none",
    level: float = 0.95,
    data: Any = None,
) -> Estimates:
    findings, estimand = fit.findings, _estimand(fit, estimand)
    as_ratio = one_of("scale", scale, ("difference", "ratio", "relative")) != "difference"
    notes = [estimand_sentence(fit.settings.design.estimand(estimand))]
    as_fitted = outcome is None and by is None
    if as_fitted:
        fit.check_data(data)

    if as_fitted and not as_ratio and estimand in findings.by_macrostate:
        in_groups, sizes = findings.by_macrostate[estimand], fit.record.description.sizes
        labels = findings.layout.macrostates()
        notes += wording.learned_groups(findings, fit.settings.from_effects)
    else:
        estimator, factor = fit.estimator.for_estimand(estimand), None
        if by is not None:
            factor = _own_groups(fit, by, outcome, data)
            notes += wording.in_no_group(int(factor.missing.sum()), factor.name)
            estimator = replace(estimator, groups=Groups(factor.codes, len(factor.levels or ())))
        if outcome is not None:
            estimator, note = _for_outcome(fit, estimator, outcome, data)
            notes.append(note)
        with one_thread():
            estimates = log_ratios(estimator) if as_ratio else estimator.effects()
            in_groups = estimator.described(estimates)
        sizes, labels = estimator.groups.sizes, estimator.layout.macrostates()
        if factor is not None:
            labels = estimator.layout.named(factor.name, factor.levels or ())
            notes.append(wording.equal_effects(equality_test(in_groups.effects, estimator.k)))

    title = "Effect in each macrostate" if by is None else "Effect in each group"
    if as_ratio:
        title += f", {scale} to the control mean"
    result = summarise(in_groups.effects, labels, fit.titled(title, estimand), level, notes, adjust)
    result = _with_population(fit, result, in_groups, sizes, estimand)
    if not as_ratio:
        return result
    minus = 1.0 if scale == "relative" else 0.0
    table, vcov = exponentiated(result.tidy(), result.covariance.to_numpy(), minus)
    return replace(result, _table=table, _covariance=vcov)


def ate(
    fit: FitState,
    estimand: str | None = None,
    method: str = "doubly robust",
    outcome: Names | None = None,
    vcov: str | None = None,
    level: float = 0.95,
    data: Any = None,
) -> Estimates:
    findings = fit.findings
    if one_of("method", method, ("doubly robust", "macrostates")) == "macrostates":
        return _macrostate_adjusted(fit, estimand, outcome, vcov, level, data)
    if vcov is not None:
        raise CflstatError(
            f"{arg('vcov')} applies to {arg('method', 'macrostates')} only. Leave it out."
        )
    if estimand is None and findings.from_release_0_1:
        estimand = "ATE"  # what that release gave
    estimand = _estimand(fit, estimand)
    if outcome is None:
        fit.check_data(data)
        return _overall(fit, findings.overall[estimand], findings.layout, estimand, level)
    estimator, note = _for_outcome(fit, fit.estimator.for_estimand(estimand), outcome, data)
    with one_thread():
        overall = estimator.overall.with_vcov()
    return _overall(fit, overall, estimator.layout, estimand, level, notes=[note])


def validate(fit: FitState, data: Any, level: float) -> Validation:
    findings, model = fit.findings, fit.model
    fraction("level", level)
    from cflstat.macrostates.validation import on_fresh_rows  # loads torch

    with one_thread():
        estimator, account = on_fresh_rows(fit.record, model, findings, data)
        in_groups = estimator.described(estimator.effects())
        overall = estimator.overall.with_vcov()
    layout, estimand = findings.layout, findings.estimand
    test = equality_test(in_groups.effects, fit.k)
    notes = (f"New rows: {account}.", wording.VALIDATION, wording.equal_effects(test))
    title = fit.titled("Effect in each macrostate, on fresh rows")
    result = summarise(in_groups.effects, layout.macrostates(), title, level, notes)
    result = _with_population(fit, result, in_groups, estimator.groups.sizes, estimand)
    result = result.with_columns(
        fitted_estimate=findings.effects.estimate, fitted_std_error=findings.effects.std_error
    )
    return Validation(
        **vars(result),
        overall=_overall(fit, overall, layout, estimand, level, "Overall effect, on fresh rows"),
        interaction_test=HypothesisTest.of(wording.SAME_EFFECT, test),
    )


def require_pretreatment(
    fit: FitState, names: Names, table: Table, other_outcomes: Sequence[str] = ()
) -> None:
    formula, study = fit.settings.formula, fit.settings.study
    outcomes = (*formula.outcomes, *formula.own_outcome_sources, *other_outcomes)
    for name in named_sources(names, table):
        if name in (study.treatment, study.instrument, *outcomes):
            raise CflstatError(
                f"{name!r} is no pre-treatment covariate: it is the treatment, the instrument"
                " or part of the outcome. Leave out whatever reads it."
            )


def _estimand(fit: FitState, name: str | None) -> str:
    if name is None:
        return fit.findings.estimand
    return fit.settings.design.checked_estimand(name)


def _macrostate_adjusted(
    fit: FitState,
    estimand: str | None,
    outcome: Names | None,
    vcov: str | None,
    level: float,
    data: Any,
) -> Estimates:
    if estimand not in (None, "ATE"):
        raise CflstatError(
            "A regression on macrostates sets its own weights, so it has one estimand. Leave"
            f" {arg('estimand')} out."
        )
    estimator = fit.estimator.for_estimand(_estimand(fit, estimand))
    notes = [wording.MACROSTATE_ADJUSTMENT]
    if outcome is None:
        fit.check_data(data)
    else:
        estimator, note = _for_outcome(fit, estimator, outcome, data)
        notes.append(note)
    with one_thread():
        estimates = macrostate_adjusted(estimator, vcov)
    name = "macrostate-adjusted effect"
    result = summarise(estimates, estimator.layout.labels([name]), "Overall effect", level, notes)
    return result.with_columns(estimand=name)


def _for_outcome(
    fit: FitState, estimator: EffectEstimator, outcome: Names, data: Any
) -> tuple[EffectEstimator, str]:
    """With a note on the rows that have it."""
    from cflstat.macrostates.followups import for_outcomes

    columns = named_columns(outcome, fit.table_or(data))
    with one_thread():
        estimator, account = for_outcomes(estimator, fit.settings, columns)
    return estimator, f"Rows of the fit: {account}."


def _own_groups(fit: FitState, by: Any, outcome: Names | None, data: Any) -> Column:
    table, formula = fit.table_or(data), fit.settings.formula
    factor = read_groups(by, table, "by").take(fit.rows.sample.rows).as_factor()
    others = [] if outcome is None else named_sources(outcome, table)
    others = [name for name in others if name not in formula.covariate_sources]
    if names := group_names(by, table):
        require_pretreatment(fit, names, table, others)
    provenance.refuse_final_labels(
        by, table, formula.outcome_sources if outcome is None else others
    )
    count = len(factor.levels or ())
    if not 0 < count <= MAX_GROUPS:
        raise CflstatError(
            f"{arg('by')} forms {count:,} groups; it must form 1 to {MAX_GROUPS}. Split a number at"
            " a threshold, or cut it into ranges."
        )
    return factor


def _with_population(
    fit: FitState, result: Estimates, in_groups: GroupEffects, sizes: np.ndarray, estimand: str
) -> Estimates:
    """With the columns that say whom each effect is about."""
    return result.with_columns(
        estimand=estimand_name(fit.settings.design.estimand(estimand)),
        n=np.resize(sizes, len(in_groups.shares)),
        share=in_groups.shares,
        control_mean=in_groups.control_means,
    )


def _overall(
    fit: FitState,
    estimates: VcovEstimate,
    layout: Layout,
    estimand: str,
    level: float,
    title: str = "Overall effect",
    notes: Sequence[str] = (),
) -> Estimates:
    name = estimand_name(fit.settings.design.estimand(estimand))
    result = summarise(estimates, layout.labels([name]), fit.titled(title, estimand), level, notes)
    return result.with_columns(estimand=name)
