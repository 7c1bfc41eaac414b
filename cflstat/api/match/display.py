"""A match as printed text, as figures and as a report."""

import numpy as np

from cflstat._base.errors import one_of
from cflstat.api.match import checks, effects
from cflstat.api.match.rows import required_score
from cflstat.data.disclosure import people_of, pooled, rests_on_few, with_rare_levels
from cflstat.designs.design import Assumption
from cflstat.matching import account
from cflstat.matching.record import MatchRecord
from cflstat.report import figures, methods, summary
from cflstat.report import matching as words
from cflstat.report.chart import Chart
from cflstat.report.notes import note_texts
from cflstat.report.results import Balance, Estimates
from cflstat.report.sheets import Sheet, facts

_OVERLAP_BINS = 30


def cautions(record: MatchRecord) -> tuple[str, ...]:
    return note_texts((*record.cautions, *account.cautions(record.design, record.inputs.strata)))


def sheets(record: MatchRecord) -> list[Sheet]:
    return [_heading(record), _account(record)]


def chart(record: MatchRecord, kind: str) -> Chart:
    if one_of("kind", kind, ("love", "overlap")) == "love":
        return figures.love(checks.balance(record).tidy())
    return _overlap(record)


def page(record: MatchRecord, effect: Estimates | None) -> bytes:
    from cflstat.report import document

    inputs, design = record.inputs, record.design
    balance = _publishable_balance(record)
    assumptions = methods.causal_assumptions(
        [Assumption.UNCONFOUNDEDNESS_AND_OVERLAP], inputs.study
    )
    standard_errors = None if effect is None else effect.notes[0]
    paragraph = words.methods_paragraph(design.plan, _exact(record), standard_errors)
    sections: dict[str, document.Section] = {
        "The study": [_heading(record)],
        "Effects": [] if effect is None else [effect.sheet()],
        "Balance": [balance.sheet(), figures.love(balance.tidy())],
        "Overlap": [] if design.score is None else [_overlap(record)],
        "Account of rows": [summary.account(inputs.account), _account(record)],
        "Assumptions": [Sheet("", notes=assumptions)],
        "Methods": [Sheet("", notes=[paragraph])],
        "Seed and versions": [document.versions(design.plan.seed)],
    }
    return document.page(f"Matching on {inputs.study.treatment}", sections)


def _heading(record: MatchRecord) -> Sheet:
    inputs, plan, study = record.inputs, record.design.plan, record.inputs.study
    control, treated = inputs.sample.arms
    lines = {
        "Formula": inputs.formula.text,
        "Treatment": f"{study.treatment}: {treated} against control arm {control}",
        "Method": words.method(plan, _exact(record)),
        "Score": None if inputs.source is None else words.score(inputs.source, plan),
        "Estimand": effects.estimand(record),
        "Rows": str(inputs.account),
        "Weights": study.weights,
        "Clusters": study.cluster,
    }
    return facts("Matching", lines)


def _account(record: MatchRecord) -> Sheet:
    shortfalls = note_texts(account.shortfalls(record.design, record.inputs.strata))
    notes = dict.fromkeys((*shortfalls, *cautions(record)))  # a shortfall may be a caution too
    return checks.account(record).sheet().noting(*notes)


def _overlap(record: MatchRecord) -> Chart:
    """Histograms of each arm's scores, before and after matching."""
    inputs, design = record.inputs, record.design
    score = required_score(design)
    # The outer bins take in the tails, so that no edge is one person's score.
    lowest, highest = pooled(np.sort(score), np.array([score.min(), score.max()]))
    score = score.clip(lowest, highest)
    edges = np.histogram_bin_edges(score, _OVERLAP_BINS)
    control, treated = inputs.sample.arms
    shares = {}
    for arm, in_arm in ((treated, design.treated), (control, ~design.treated)):
        for stage, weights in (
            ("before", design.sampling_weights),
            ("after", design.analysis_weights),
        ):
            totals, _ = np.histogram(score[in_arm], edges, weights=weights[in_arm])
            shares[f"{inputs.study.treatment} = {arm}, {stage}"] = totals / totals.sum()
    return figures.mirrored(shares, edges, f"Propensity score ({design.plan.scale} scale)")


def _publishable_balance(record: MatchRecord) -> Balance:
    """The balance table, without the rows that describe too few people for a report."""
    sample = record.inputs.sample
    people = people_of(sample.clusters)
    personal: list[str] = []
    for column in sample.covariates:
        if column.levels is not None:
            rare = with_rare_levels(column, people).rare
            personal.extend(f"{column.name}={column.levels[at]}" for at in rare)
        elif rests_on_few(column.values):
            personal.append(column.name)
    balance = checks.balance(record)
    table = balance.tidy()
    return Balance(
        balance.title, table[~table["covariate"].isin(personal)], balance.notes, sizes=balance.sizes
    )


def _exact(record: MatchRecord) -> str | None:
    strata = record.inputs.strata
    return None if strata is None else strata.name
