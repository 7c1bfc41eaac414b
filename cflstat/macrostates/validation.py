"""The frozen macrostates of a fit, on rows that it never saw."""

from dataclasses import replace
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError, listing
from cflstat.data import repeats
from cflstat.data.account import RowAccount
from cflstat.data.checks import check_arms, check_propensity, check_size
from cflstat.data.disclosure import OTHER, with_other_level
from cflstat.data.matched import matched_sample_of
from cflstat.data.sample import Sample, build_sample
from cflstat.data.study import Study
from cflstat.data.table import Table
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.groups import Groups
from cflstat.macrostates.records import Findings, FitRecord, Model
from cflstat.macrostates.stages import Stages


def on_fresh_rows(
    record: FitRecord, model: Model, findings: Findings, data: Any
) -> tuple[EffectEstimator, RowAccount]:
    """Labels come from the fit. Scores are cross-fitted on the new rows, under the fit's design."""
    settings, arms = record.settings, findings.layout.arms
    table, study, excluded = _design(settings.study, data)
    for name in study.columns:
        table.require(name)
    formula, study = settings.formula, replace(study, reference=arms[0])
    outcomes, frame = formula.outcome_columns(table), formula.frame(table)
    covariates = frame.covariates()
    seen = ~np.any([outcome.missing for outcome in outcomes], axis=0)
    assigned = table.labels(str(study.treatment)).take(seen).as_factor()
    _require_arms(assigned.levels or (), arms, study)
    sample, account = build_sample(table, study, outcomes, covariates, excluded=excluded)
    _require_arms(sample.arms, arms, study)
    sample = replace(_coded_as_fitted(sample, record, findings), terms=frame.positions)
    check_size(sample, None)
    check_arms(sample)
    check_propensity(table, study, sample)
    _refuse_fitted_rows(sample, record, model)
    if study.cluster is not None and (tally := record.description.cluster_tally) is not None:
        hashes = model.member_hashes(sample, study.factor(study.cluster, table))
        _refuse_fitted_clusters(tally, hashes, study)
    groups = Groups(model.label(sample.covariates), findings.layout.groups)
    scores = Stages(sample, replace(settings, study=study)).scores
    return EffectEstimator(sample, scores, groups, findings.estimand), account


def _design(fitted: Study, data: Any) -> tuple[Table, Study, dict[str, np.ndarray] | None]:
    matched = matched_sample_of(data)
    if fitted.matched and matched is None:
        raise CflstatError(
            "This fit is of a matched sample. Match the new rows in the same way, and pass that."
        )
    if not fitted.matched and matched is not None:
        raise CflstatError("This fit is of a table, not of a match. Pass the new rows as a table.")
    if matched is None:
        return Table(data), fitted, None
    if fitted.estimand not in (None, matched.study.estimand):
        raise CflstatError(
            f"The fit's rows were matched for the estimand {fitted.estimand!r}, and these for"
            f" {matched.study.estimand!r}. Match them in the same way."
        )
    return matched.table, matched.study, matched.excluded


def _require_arms(present: tuple[str, ...], arms: tuple[str, ...], study: Study) -> None:
    if lacking := [arm for arm in arms if arm not in present]:
        raise CflstatError(
            f"The new rows lack arm {listing(lacking)} of {study.treatment!r}, so the effects"
            f" cannot be estimated. They need rows with an outcome in each of {listing(arms, 12)}."
        )
    if unknown := [arm for arm in present if arm not in arms]:
        raise CflstatError(
            f"The new rows have arm {listing(unknown)} of {study.treatment!r}, which the fit has"
            " not. Remove those rows."
        )


def _coded_as_fitted(sample: Sample, record: FitRecord, findings: Findings) -> Sample:
    """Arms and outcome levels in the fit's order, so that each effect keeps its meaning."""
    assert sample.treatment is not None
    outcomes, fitted = list(sample.outcomes), record.description.outcome_levels
    if record.rows is not None:
        fitted = tuple(outcome.levels for outcome in record.rows.sample.outcomes)
    for at, (outcome, levels) in enumerate(zip(sample.outcomes, fitted, strict=False)):
        if levels and OTHER in levels and outcome.levels:
            outcomes[at] = with_other_level(outcome, levels)
        elif levels and set(outcome.levels or ()) <= set(levels) and outcome.levels:
            outcomes[at] = outcome.with_levels(levels)
        elif levels != outcome.levels:
            raise CflstatError(
                f"The outcome {outcome.name!r} is coded otherwise than in the fit, where it was"
                f" {listing(levels) if levels else 'a number'}. Recode it."
            )
    treatment = sample.treatment.with_levels(findings.layout.arms)
    sample = replace(sample, outcomes=tuple(outcomes), treatment=treatment)
    if tuple(measure.name for measure in sample.measures()) != findings.layout.outcomes:
        raise CflstatError(
            f"The new rows' outcome does not give the fit's {listing(findings.layout.outcomes)}."
            " Give it the same type and levels."
        )
    return sample


def _refuse_fitted_rows(sample: Sample, record: FitRecord, model: Model) -> None:
    hashes, tally = model.row_hashes(sample), record.description.tally
    if record.rows is not None:
        repeated = repeats.share_rows(model.row_hashes(record.rows.sample), hashes)
    elif tally is not None:
        repeated = repeats.too_even(tally, repeats.tally(hashes, len(tally)))
    else:  # release 0.1 kept no tally, but the very same table gives itself away
        description, first = record.description, sample.measures()[0].values
        same_mean = np.isclose(
            np.average(first, None, sample.weights), description.profile.iloc[-1, 2]
        )
        repeated = len(sample) == description.account.used and same_mean
    if repeated:
        raise CflstatError(
            "The new table repeats rows that the macrostates were learned from, which would flatter"
            " them. Pass only rows that took no part in the fit."
        )


def _refuse_fitted_clusters(tally: np.ndarray, hashes: np.ndarray, study: Study) -> None:
    if repeats.too_even(tally, repeats.tally(hashes, len(tally))):
        raise CflstatError(
            f"The new rows have the fitted rows' values of {study.cluster!r} and covariates, so"
            " they come from the same clusters and would repeat their noise. Pass other clusters."
            " If these are others, give them names of their own."
        )
