"""What a match says about an outcome: its effect, and that effect's sensitivity to hidden bias."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, fraction, whole_number
from cflstat._base.limits import MAX_DRAWS
from cflstat._base.runtime import one_thread, stream
from cflstat._base.spelling import arg, either
from cflstat.api.match.checks import arms_note
from cflstat.api.match.options import (
    Names,
    read_adjustment,
    read_gammas,
    read_grouping,
    read_outcomes,
)
from cflstat.api.match.rows import required_pairs
from cflstat.api.results import summarise, summarise_resamples
from cflstat.data.column import Column
from cflstat.infer.bootstrap import unit_bootstrap
from cflstat.infer.covariance import stack
from cflstat.infer.layout import Layout
from cflstat.matching.account import shortfalls
from cflstat.matching.bounds import SignedRanks
from cflstat.matching.effects import Estimator, MatchedEffect
from cflstat.matching.record import MatchRecord
from cflstat.matching.source import Source
from cflstat.report import matching as words
from cflstat.report.notes import note_texts
from cflstat.report.results import Bounds, Estimates

_TITLE = "Effect after matching"
# Fewer draws than this have no 95th percentile.
_FEWEST_DRAWS = 20


def estimand(record: MatchRecord) -> str:
    return words.estimand(record.design.plan, record.design.keeps_every_focal_row)


def effect(
    record: MatchRecord,
    outcome: Names,
    adjust: bool | Names,
    by: Any,
    draws: int | None,
    level: float,
) -> Estimates:
    inputs, design = record.inputs, record.design
    outcomes = read_outcomes(record, outcome)
    is_logit = inputs.source is not None and inputs.source.kind is Source.LOGIT
    estimator = Estimator(
        clusters=inputs.sample.clusters,
        covariates=inputs.regressors,
        weights_from_logit=is_logit and design.plan.weights_by_score,
        adjustment=read_adjustment(inputs, adjust),
    )
    groups, labels = _groups_and_labels(record, outcomes, by, outcome)
    with one_thread():
        results = [
            estimator.estimate(design.within(members & ~column.missing), column.values)
            for column in outcomes
            for members in groups
        ]
    estimates = stack([result.effect for result in results])
    notes = _notes(record, outcomes, labels["term"], results, estimator.adjustment is not None)
    if draws is None:
        return summarise(estimates.with_vcov(), labels, _TITLE, level, notes)

    draws = whole_number("draws", draws, _FEWEST_DRAWS, MAX_DRAWS)
    takes_part = estimates.influence.any(axis=1)  # unmatched rows are not resampled
    if takes_part.any():  # none does if every effect is withheld
        estimates = replace(estimates, influence=estimates.influence[takes_part])
    rng = stream(design.plan.seed, "bootstrap")
    with one_thread():
        resamples = unit_bootstrap(estimates, labels, draws, level, rng)
    return summarise_resamples(resamples, _TITLE, "linear terms", level, notes)


def rosenbaum(
    record: MatchRecord, outcome: str, gamma: float | Sequence[float], alpha: float
) -> Bounds:
    design, study = record.design, record.inputs.study
    required_pairs(design, "Rosenbaum bounds")
    if design.plan.replace or study.weights or study.cluster:
        other = either(
            "cfl(formula, match).sensitivity()", r="cfl_sensitivity(cfl(formula, match))"
        )
        raise CflstatError(
            "Rosenbaum bounds need independent, equally weighted sets. Match without"
            f" {arg('replace')}, {arg('weights')} and {arg('cluster')}, or use {other}."
        )
    column, *other_outcomes = read_outcomes(record, outcome)
    gammas, alpha = read_gammas(gamma), fraction("alpha", alpha)
    pairs = design.within(~column.missing).pairs
    if other_outcomes or pairs is None or not len(pairs):
        raise CflstatError("Rosenbaum bounds need one outcome that both sides of a pair have.")

    test = SignedRanks(pairs, column.values, focal_is_treated=design.plan.estimand == "ATT")
    p_ranges = [(bias, *test.p_range(bias)) for bias in gammas]
    table = pd.DataFrame(p_ranges, columns=["gamma", "p_low", "p_high"])
    tipping_point = test.tipping_point(alpha)
    notes = (arms_note(record), words.rosenbaum(column.name, test.raises, tipping_point, alpha))
    return Bounds("Rosenbaum bounds", table, notes, tipping_point=tipping_point)


def _groups_and_labels(
    record: MatchRecord, outcomes: Sequence[Column], by: Any, outcome: Names
) -> tuple[list[np.ndarray], pd.DataFrame]:
    """Each group's marked rows, and a row of labels for each outcome in each group."""
    names, sample = tuple(column.name for column in outcomes), record.inputs.sample
    if by is None:
        labels = Layout(names, sample.arms, 1).labels([estimand(record)])
        return [np.ones(len(sample), bool)], labels
    grouping = read_grouping(record.inputs, by, outcome)
    if any(map(record.design.splits_a_pair, grouping.members)):
        raise CflstatError(
            f"Pairs cross the groups of {arg('by')}, so the arms are not matched within them."
            f" Match again with these groups in {arg('exact')}, or use cfl(formula, match)."
        )
    terms = [f"{grouping.name} {level}" for level in grouping.levels]
    layout = Layout(names, sample.arms, len(terms))
    return grouping.members, layout.labels(terms, **{grouping.name: grouping.levels})


def _notes(
    record: MatchRecord,
    outcomes: Sequence[Column],
    terms: Sequence[str],
    results: Sequence[MatchedEffect],
    adjusted: bool,
) -> list[str]:
    """The first says how the effect and its errors were estimated. A report quotes it."""
    inputs, design = record.inputs, record.design
    notes = [words.standard_errors(design.plan, inputs.study.cluster, adjusted)]
    if design.plan.leaves_bias and not adjusted:
        notes.append(words.remaining_bias(terms, [result.counts_bias for result in results]))
    notes.extend(note_texts(shortfalls(design, inputs.strata)))
    notes.extend(words.imbalances(terms, [result.imbalance for result in results]))
    missing = {column.name: int((column.missing & design.matched).sum()) for column in outcomes}
    notes.extend(words.lost_outcomes(missing))
    return notes
