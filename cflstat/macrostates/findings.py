"""The results about a treatment that every fit carries, and that survive saving without rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat._base.runtime import stream
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.data.table import Table
from cflstat.infer import margins
from cflstat.infer.comparisons import Layout, equality_test
from cflstat.infer.covariance import Linearised, withheld_test
from cflstat.infer.diagnostics import balance_table, diagnostics_table, overlap_table
from cflstat.infer.effects import Trial
from cflstat.infer.heterogeneity import heterogeneity_test
from cflstat.infer.panel import with_own_trends
from cflstat.infer.regression.model import Controls, choose_vcov
from cflstat.infer.scores import ESTIMANDS, Scores
from cflstat.learn.features import Features
from cflstat.learn.sparse.basis import Basis
from cflstat.macrostates.records import SAME_EFFECT, Findings, GroupEffects, Model
from cflstat.report.results import HypothesisTest


def attrition(
    table: Table,
    study: Study,
    outcomes: Sequence[Column],
    covariates: Sequence[Column],
    sample: Sample,
    model: Model,
    labels: np.ndarray,
) -> np.ndarray:
    """Arms by macrostates: the share of rows whose outcome is missing."""
    k, cells = model.grouping.k, len(sample.arms) * model.grouping.k
    lost = np.any([outcome.missing for outcome in outcomes], axis=0)
    gone = np.zeros(cells)
    if lost.any():
        arm = table.factor(str(study.treatment)).with_levels(sample.arms).codes
        rows = np.flatnonzero(lost & (arm >= 0))
        columns = [
            full.take(rows) if used.levels is None else full.take(rows).with_levels(used.levels)
            for full, used in zip(covariates, sample.covariates, strict=True)
        ]
        states = model.label(columns)
        gone += np.bincount(arm[rows] * k + states, minlength=cells)
    stayed = np.bincount(sample.arm * k + labels, minlength=cells)
    return (gone / np.maximum(gone + stayed, 1)).reshape(-1, k)


def gather(trial: Trial, features: Features, basis: Basis, lost: np.ndarray, seed: int) -> Findings:
    sample, scores, groups, layout = trial.sample, trial.scores, trial.groups, layout_of(trial)
    others = ESTIMANDS if isinstance(scores, Scores) else ()
    trials = {name: replace(trial, estimand=name) for name in others} | {trial.estimand: trial}
    effects = {name: one.effects() for name, one in trials.items()}
    null = "the average effect does not vary with the covariates"
    heterogeneity = heterogeneity_test(null, trial, features, basis, stream(seed, "heterogeneity"))
    balance = balance_table(trial, layout)
    return Findings(
        layout=layout,
        estimand=trial.estimand,
        effects={name: group_effects(trials[name], own) for name, own in effects.items()},
        averages={name: one.overall.joint() for name, one in trials.items()},
        heterogeneity=heterogeneity,
        interaction=_interaction(trial, effects[trial.estimand], heterogeneity),
        diagnostics=diagnostics_table(trial, layout, balance, lost),
        balance=balance,
        overlap=overlap_table(sample, scores) if isinstance(scores, Scores) else None,
        agreement=float(np.mean(groups.scored == groups.labels)),
        vcov=_vcov(trial),
        small_strata=sample.small_strata is not None,
    )


def layout_of(trial: Trial) -> Layout:
    sample = trial.sample
    return Layout(tuple(measure.name for measure in sample.measures()), sample.arms, trial.k)


def group_effects(trial: Trial, effects: Linearised) -> GroupEffects:
    return GroupEffects(effects.joint(), trial.shares().ravel(), trial.control_means().ravel())


def _vcov(trial: Trial) -> str:
    if isinstance(trial.scores, Scores):
        return "jackknife"
    controls = Controls.of_covariates(trial.sample)
    each = choose_vcov(None, with_own_trends(trial.sample, trial.groups.scored), controls)
    overall = choose_vcov(None, trial.sample, controls)
    return each if each == overall else f"{each} ({overall} for the overall effect)"


def _interaction(trial: Trial, effects: Linearised, anywhere: HypothesisTest) -> HypothesisTest:
    """The margin for the labels' error is left out: it would grow with the very gap under test."""
    test = equality_test(replace(effects, bias=None).joint(), trial.k, SAME_EFFECT)
    if test.withheld or not trial.groups.from_effects:
        return test
    if anywhere.withheld:
        return withheld_test(SAME_EFFECT, anywhere.withheld)
    note = (
        "These groups were learned from the effects, so p is the larger of this F test's and that"
        " of the test for any variation."
    )
    p_value = margins.gatekept(test.p_value, anywhere.p_value)
    return replace(test, p_value=p_value, notes=(note, *test.notes))
