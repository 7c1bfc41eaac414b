"""The results about a treatment that every fit carries, and that survive saving without rows."""

from collections.abc import Sequence

import numpy as np

from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.data.table import Table
from cflstat.infer.comparisons import Layout
from cflstat.infer.covariance import average, withheld_test
from cflstat.infer.diagnostics import balance_table, diagnostics_table, overlap_table
from cflstat.infer.effects import Trial, average_effect
from cflstat.infer.heterogeneity import heterogeneity_test
from cflstat.infer.scores import ESTIMANDS, Scores
from cflstat.infer.support import weak_instrument
from cflstat.learn.basis import Basis
from cflstat.learn.features import Features
from cflstat.records import Findings, Model
from cflstat.results import HypothesisTest
from cflstat.runtime import stream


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


def gather(
    trial: Trial, features: Features, basis: Basis, labels: np.ndarray, lost: np.ndarray, seed: int
) -> Findings:
    sample, scores = trial.sample, trial.scores
    layout = Layout(tuple(measure.name for measure in sample.measures()), sample.arms, trial.k)
    estimands = ESTIMANDS if isinstance(scores, Scores) else ("ATE",)
    balance = balance_table(trial, layout)
    return Findings(
        layout=layout,
        effects=average(trial.orders()),
        averages={estimand: average_effect(trial, estimand) for estimand in estimands},
        heterogeneity=_heterogeneity(trial, features, basis, seed),
        diagnostics=diagnostics_table(trial, layout, balance, lost),
        balance=balance,
        overlap=overlap_table(sample, scores) if isinstance(scores, Scores) else None,
        agreement=float(np.mean((trial.labels == labels)[trial.labels >= 0])),
    )


def _heterogeneity(trial: Trial, features: Features, basis: Basis, seed: int) -> HypothesisTest:
    null = "the average effect does not vary with the covariates"
    if reason := weak_instrument(trial.pooled().first_stage, 1)[0]:
        return withheld_test(null, reason)
    scores = [trial.scores.partialled(*column) for column in trial.scores.columns]
    rng = stream(seed, "heterogeneity")
    return heterogeneity_test(null, scores, [], trial.sample, features, basis, rng)
