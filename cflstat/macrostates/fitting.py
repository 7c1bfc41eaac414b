"""From a table and checked settings to a fit's record: the steps of `cfl`, in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cflstat._base.notes import InterceptKept, Note, RareLevels
from cflstat._base.runtime import one_thread, progress_bar
from cflstat._base.version import VERSION
from cflstat.data import provenance, repeats
from cflstat.data.account import RowAccount
from cflstat.data.checks import check_propensity, one_arm_levels
from cflstat.data.column import Column
from cflstat.data.disclosure import pooled_outcome
from cflstat.data.formula.model import Formula
from cflstat.data.formula.privacy import with_memory
from cflstat.data.matched import MatchedSample
from cflstat.data.sample import Sample, build_sample, checked_outcome
from cflstat.data.study import Study
from cflstat.data.table import Table
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.groups import Groups
from cflstat.macrostates.checks import check_products, check_sample
from cflstat.macrostates.describe import describe
from cflstat.macrostates.findings import attrition, gather_findings
from cflstat.macrostates.records import Description, FitRecord, Model, Rows, Settings

if TYPE_CHECKING:
    from cflstat.macrostates.stages import Stages


@dataclass(frozen=True, eq=False)
class _Prepared:
    """The rows in use. `outcomes` and `covariates` are over all rows of the `table`.

    The formula in `settings` now remembers its means, knots and levels.
    """

    table: Table
    settings: Settings
    outcomes: Sequence[Column]
    covariates: Sequence[Column]
    sample: Sample
    account: RowAccount
    cautions: tuple[Note, ...]
    other_notes: tuple[Note, ...]


def fit_table(
    table: Table, settings: Settings, matched: MatchedSample | None, progress: bool | None
) -> tuple[FitRecord, tuple[Note, ...]]:
    """The record, and those of its notes that deserve a warning."""
    with progress_bar(_steps(settings), progress) as begin:
        prepared = _prepare(table, settings, matched)
        outcomes = (checked_outcome(pooled_outcome(one)) for one in prepared.sample.outcomes)
        sample = replace(prepared.sample, outcomes=tuple(outcomes))
        stages = _stages(sample, prepared.settings)
        with one_thread():
            return _fit(prepared, stages, begin), prepared.cautions


def fit_partitions(
    partitioned: Any, settings: Settings, progress: bool | None
) -> tuple[FitRecord, tuple[Note, ...]]:
    """As `fit_table`, for a Dask table: fit to a draw of its rows, and then score the others."""
    from cflstat.macrostates.streaming.draw import draw_learning_rows  # loads Dask

    with progress_bar(_steps(settings) + 2, progress) as begin:
        begin("drawing rows to learn from")
        drawn = draw_learning_rows(partitioned, settings)
        prepared = _prepare(drawn.table, settings, None)
        stages = _stages(drawn.with_all_levels(prepared.sample), prepared.settings)
        from cflstat.macrostates.streaming.totals import with_other_rows

        with one_thread():
            record = _fit(prepared, stages, begin)
            begin("scoring the other rows")
            return with_other_rows(record, stages, drawn), prepared.cautions


def _steps(settings: Settings) -> int:
    return 2 if settings.study.treatment is None else 4


def _prepare(table: Table, settings: Settings, matched: MatchedSample | None) -> _Prepared:
    study, formula = settings.study, with_memory(settings.formula, table)
    outcomes, frame = formula.outcome_columns(table), formula.frame(table)
    covariates = frame.covariates()
    excluded = None if matched is None else matched.excluded
    sample, account = build_sample(table, study, outcomes, covariates, excluded=excluded)
    sample = replace(sample, terms=frame.positions)
    check_sample(sample, settings.options)
    cautions: tuple[Note, ...] = ()
    if study.treatment is not None:
        cautions = (*one_arm_levels(sample), *settings.design.cautions(sample))
    check_propensity(table, study, sample)
    return _Prepared(
        table=table,
        settings=replace(settings, formula=replace(formula, fitted=True)),
        outcomes=outcomes,
        covariates=covariates,
        sample=sample,
        account=account,
        cautions=cautions,
        other_notes=() if matched is None else matched.notes,
    )


def _stages(sample: Sample, settings: Settings) -> Stages:
    from cflstat.macrostates.stages import Stages  # loads torch, so bad input is refused before it

    return Stages(sample.with_rare_levels(), settings)


def _fit(prepared: _Prepared, stages: Stages, begin: Callable[[str], None]) -> FitRecord:
    table, sample, settings = prepared.table, stages.sample, stages.settings
    treatment = settings.study.treatment
    check_products(stages.encoder.products, sample, settings.options)
    scores = None
    if treatment is not None:
        begin("scoring rows")
        scores = stages.scores

    begin("learning macrostates")
    learned = stages.macrostates()
    model = Model(stages.encoder, learned.grouping)
    labels = learned.grouping.label(stages.features).astype(np.int8)
    out_of_fold = stages.out_of_fold(learned, labels)

    findings = None
    if treatment is not None:
        begin("estimating and testing")
        groups = Groups(labels, learned.grouping.k, out_of_fold, settings.from_effects)
        estimator = EffectEstimator(sample, stages.scores, groups, settings.design.default_estimand)
        lost = attrition(
            table, treatment, prepared.outcomes, prepared.covariates, sample, model, labels
        )
        findings = gather_findings(estimator, stages.encoded.dictionary, lost, settings)

    begin("describing")
    notes = (*prepared.cautions, *prepared.other_notes, *_formula_notes(settings.formula, sample))
    description = describe(sample, labels, prepared.account, learned.information, notes)
    digests = provenance.digests(table, settings.formula.own_outcome_sources)
    description = replace(description, outcome_digests=digests)
    if treatment is not None:
        description = _with_tallies(description, model, table, settings.study, sample)
    rows = Rows(table.index, sample, labels, out_of_fold, None, scores)
    return FitRecord(VERSION, settings, description, model, findings, rows)


def _with_tallies(
    description: Description, model: Model, table: Table, study: Study, sample: Sample
) -> Description:
    """With what `Fit.validate` knows these rows and their clusters by."""
    description = replace(description, tally=repeats.tally(model.row_hashes(sample)))
    if study.cluster is None:
        return description
    members = model.member_hashes(sample, study.factor(study.cluster, table))
    return replace(description, cluster_tally=repeats.tally(members))


def _formula_notes(formula: Formula, sample: Sample) -> list[Note]:
    notes: list[Note] = []
    if not formula.intercept:
        notes.append(InterceptKept())
    if rare := tuple(column.name for column in sample.covariates if column.rare):
        notes.append(RareLevels(rare))
    return notes
