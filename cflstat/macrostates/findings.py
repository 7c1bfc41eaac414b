"""The results about a treatment that every fit carries, and that survive saving without rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat._base.notes import IntersectionUnion
from cflstat._base.runtime import stream
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.data.table import Table
from cflstat.infer import margins
from cflstat.infer.covariance import InfluenceEstimate
from cflstat.infer.diagnostics import arm_sizes, balance_table, diagnostics_table
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.groups import Groups
from cflstat.infer.heterogeneity import Dictionary, heterogeneity_test
from cflstat.infer.hypotheses import Statistic, equality_test, withheld_test
from cflstat.infer.overlap import overlap_table
from cflstat.macrostates.records import Findings, Model, Settings


def attrition(
    table: Table,
    treatment: str,
    outcomes: Sequence[Column],
    covariates: Sequence[Column],
    sample: Sample,
    model: Model,
    labels: np.ndarray,
) -> np.ndarray:
    """Arms by macrostates: the share of rows without an outcome."""
    k, arms = model.grouping.k, len(sample.arms)
    missing = np.any([outcome.missing for outcome in outcomes], axis=0)
    if not missing.any():
        return np.zeros((arms, k))
    arm = table.factor(treatment).with_levels(sample.arms).codes
    rows = np.flatnonzero(missing & (arm >= 0))
    columns = [
        whole.take(rows) if used.levels is None else whole.take(rows).with_levels(used.levels)
        for whole, used in zip(covariates, sample.covariates, strict=True)
    ]
    lost = arm_sizes(arm[rows], arms, model.label(columns), k)
    return lost / np.maximum(lost + arm_sizes(sample.arm, arms, labels, k), 1)


def gather_findings(
    estimator: EffectEstimator, dictionary: Dictionary, attrition: np.ndarray, settings: Settings
) -> Findings:
    sample, scores, groups = estimator.sample, estimator.scores, estimator.groups
    estimators = {name: estimator.for_estimand(name) for name in settings.design.estimands}
    effects = {name: one.effects() for name, one in estimators.items()}
    described = {name: one.described(effects[name]) for name, one in estimators.items()}
    control_means = described[estimator.estimand].control_means
    heterogeneity = heterogeneity_test(
        estimator, dictionary, stream(settings.seed, "heterogeneity")
    )
    balance = balance_table(estimator)
    return Findings(
        layout=estimator.layout,
        estimand=estimator.estimand,
        by_macrostate=described,
        overall={name: one.overall.with_vcov() for name, one in estimators.items()},
        heterogeneity=heterogeneity,
        interaction=_interaction_test(effects[estimator.estimand], groups, heterogeneity),
        diagnostics=diagnostics_table(estimator, control_means, balance, attrition),
        balance=balance,
        overlap=None if scores.assignment is None else overlap_table(sample, scores.assignment),
        agreement=float(np.mean(groups.scored == groups.labels)),
        vcov_kinds=scores.vcov_kinds(sample, groups.scored),
        small_strata=sample.small_strata is not None,
    )


def _interaction_test(effects: InfluenceEstimate, groups: Groups, anywhere: Statistic) -> Statistic:
    """The margin for the labels' error is left out: it would grow with the very gap under test."""
    test = equality_test(replace(effects, bias=None).with_vcov(), groups.k)
    if test.withheld is not None or not groups.from_effects:
        return test
    if anywhere.withheld is not None:
        return withheld_test(anywhere.withheld)
    p_value = margins.intersection_union(test.p_value, anywhere.p_value)
    return replace(test, p_value=p_value, notes=(IntersectionUnion(), *test.notes))
