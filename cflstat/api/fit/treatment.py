"""Tests, checks and decisions that build on a fit's effects."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, fraction, one_of, whole_number
from cflstat._base.limits import MAX_GROUPS, MAX_QUANTILES
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg, call
from cflstat.api.fit.effects import Names, effects, require_pretreatment
from cflstat.api.fit.state import FitState
from cflstat.api.results import summarise
from cflstat.data.formula import design
from cflstat.data.formula.options import named_covariates
from cflstat.infer import policy, quantiles
from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.hypotheses import Statistic
from cflstat.infer.intervals import minimum_detectable
from cflstat.infer.projection import best_linear_projection
from cflstat.infer.sensitivity import sensitivity_table
from cflstat.report import wording
from cflstat.report.designs import estimand_sentence
from cflstat.report.reasons import worded
from cflstat.report.results import Estimates, HypothesisTest, InteractionTest, Report


def heterogeneity(fit: FitState, on: str = "mean") -> HypothesisTest:
    if one_of("on", on, ("mean", "distribution")) == "mean":
        return _stored_test(fit, wording.CONSTANT_EFFECT, fit.findings.heterogeneity)
    return HypothesisTest.of(wording.CONSTANT_SHIFT, fit.distribution_test)


def interaction_test(fit: FitState, level: float = 0.95) -> InteractionTest:
    findings = fit.findings
    layout, states = findings.layout, range(1, fit.k + 1)
    differences = np.eye(fit.k)
    differences[1:, 0] = -1
    terms = ["macrostate 1", *(f"macrostate {state} - 1" for state in states[1:])]
    coefficients = summarise(
        findings.effects.combine(np.kron(np.eye(layout.blocks), differences)),
        layout.labels(terms, macrostate=states),
        fit.titled("Effect in macrostate 1, and differences from it"),
        level,
    )
    return InteractionTest(
        **vars(_stored_test(fit, wording.SAME_EFFECT, findings.interaction)),
        coefficients=coefficients,
        effects=effects(fit, level=level),
        nobs=fit.record.description.account.used,
    )


def contrasts(fit: FitState, adjust: str = "holm", level: float = 0.95) -> Estimates:
    differences, labels = _pairwise_differences(fit)
    title = fit.titled("Differences between macrostates' effects")
    return summarise(differences, labels, title, level, wording.if_stored(fit.findings), adjust)


def detectable(fit: FitState, power: float = 0.8, level: float = 0.95) -> Report:
    differences, labels = _pairwise_differences(fit)
    table = labels.assign(
        std_error=differences.std_error,
        detectable=minimum_detectable(differences, power, level),
        withheld=list(differences.withheld),
    )
    title = fit.titled("Smallest detectable differences")
    return Report(
        title, worded(table), (wording.detectable(power, level), *wording.if_stored(fit.findings))
    )


def quantile_effects(fit: FitState, given: float | Sequence[float], level: float) -> Estimates:
    probabilities = [fraction("Each quantile", one) for one in np.ravel(np.array(given, object))]
    whole_number("The number of quantiles", len(probabilities), 1, MAX_QUANTILES)
    states = fit.findings.layout.macrostates()
    labels = pd.concat(
        states.assign(term=states["term"] + f", q{p:g}", quantile=p) for p in probabilities
    )
    note = estimand_sentence(fit.settings.design.estimand(fit.findings.estimand))
    with one_thread():
        estimates = quantiles.quantile_effects(fit.estimator, probabilities)
    return summarise(estimates, labels, fit.titled("Quantile effects"), level, [note])


def projection(fit: FitState, covariates: Names, level: float, data: Any) -> Estimates:
    estimator, table = fit.estimator, fit.table_or(data)
    require_pretreatment(fit, covariates, table)
    named = named_covariates(covariates, table, "covariates")
    columns = [column.take(estimator.sample.rows).trimmed() for column in named]
    blocks = [design.Block.of([column], [True]) for column in columns]
    names = [name for block in blocks for name in block.names]
    if len(names) > MAX_GROUPS:
        raise CflstatError(
            f"A projection takes {MAX_GROUPS} terms at most, and these make {len(names):,}. If"
            " one is an id, leave it out."
        )
    terms = design.dense(blocks, len(estimator.sample)).T
    incomplete = np.any([column.missing for column in columns], axis=0)
    terms[incomplete] = np.nan
    with one_thread():
        slopes = best_linear_projection(estimator, terms)
    labels = fit.findings.layout.labels(["(Intercept)", *names])
    notes = wording.left_out_of_projection(int(incomplete.sum()))
    return summarise(slopes, labels, fit.titled("Best linear projection"), level, notes)


def diagnostics(fit: FitState) -> Report:
    return Report("Diagnostics", fit.findings.diagnostics, (wording.DIAGNOSTICS,))


def balance(fit: FitState) -> Report:
    return Report("Covariate balance", fit.findings.balance, (wording.BALANCE,))


def overlap(fit: FitState) -> Report:
    if fit.findings.overlap is None:
        raise CflstatError(
            f"A fit with {arg('absorb')} has no propensity. See {call('diagnostics')} instead."
        )
    return Report("Overlap", fit.findings.overlap, (wording.OVERLAP,))


def policy_value(fit: FitState, treat: int | Sequence[int], cost: float, level: float) -> Estimates:
    layout, named = fit.findings.layout, np.ravel(np.array(treat, object))
    chosen = sorted({whole_number("Each of treat", one, 1, fit.k) for one in named})
    if not chosen or not isinstance(cost, Real) or not np.isfinite(cost):
        raise CflstatError(
            f"Name at least one macrostate in {arg('treat')}, and a finite {arg('cost')}."
        )
    estimand = fit.settings.design.population_estimand
    estimator = fit.estimator.for_estimand(estimand)
    values = policy.policy_value(estimator, [state - 1 for state in chosen], float(cost))
    terms = ["against treating nobody", "against treating everyone"]
    if len(chosen) == fit.k:
        values, terms = values.take(np.arange(0, 2 * layout.blocks, 2)), terms[:1]
    title = f"Value of treating macrostates {', '.join(map(str, chosen))} at cost {cost:g}"
    title = fit.titled(title, estimand)
    return summarise(values, layout.labels(terms), title, level, (wording.POLICY,))


def sensitivity(
    fit: FitState, outcome_share: float, treatment_share: float, level: float
) -> Report:
    findings, estimator = fit.findings, fit.estimator
    outcome_share = fraction("outcome_share", outcome_share)
    treatment_share = fraction("treatment_share", treatment_share)
    options = (outcome_share, treatment_share, fraction("level", level))
    overall = findings.layout.labels(["overall"]).join(
        sensitivity_table(estimator.pooled, findings.overall[findings.estimand], *options)
    )
    by_macrostate = findings.layout.macrostates().join(
        sensitivity_table(estimator, findings.effects, *options)
    )
    table = pd.concat([worded(overall), worded(by_macrostate)], ignore_index=True)
    table = table[by_macrostate.columns].astype({"macrostate": "Int64"})
    title = fit.titled("Sensitivity to an unmeasured confounder")
    note = wording.sensitivity(outcome_share, treatment_share)
    return Report(title, table, (note, *wording.if_stored(findings)))


def _pairwise_differences(fit: FitState) -> tuple[VcovEstimate, pd.DataFrame]:
    fit.require_several()
    matrix, labels = fit.findings.layout.pairs()
    return fit.findings.effects.combine(matrix), labels


def _stored_test(fit: FitState, null: str, test: Statistic) -> HypothesisTest:
    result = HypothesisTest.of(null, test)
    return replace(result, notes=(*result.notes, *wording.if_stored(fit.findings)))
