"""A match as a heading, a figure of overlap and a report."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat.data.disclosure import people_of, pooled, rests_on_few, with_rare_levels
from cflstat.data.sample import Sample
from cflstat.designs.design import Assumption
from cflstat.matching.design import Design
from cflstat.matching.inputs import Inputs
from cflstat.matching.plan import Plan
from cflstat.report import figures, methods, summary
from cflstat.report import matching as words
from cflstat.report.chart import Chart
from cflstat.report.results import Balance, Estimates
from cflstat.report.sheets import Sheet, facts


def heading(inputs: Inputs, plan: Plan, estimand: str) -> Sheet:
    study, (control, treated) = inputs.study, inputs.sample.arms
    lines = {
        "Formula": inputs.formula.text,
        "Treatment": f"{study.treatment}: {treated} against control arm {control}",
        "Method": _method(inputs, plan),
        "Score": None
        if inputs.source is None
        else f"{words.score_source(inputs.source)}, on the {plan.scale} scale",
        "Estimand": estimand,
        "Rows": str(inputs.account),
        "Weights": study.weights,
        "Clusters": study.cluster,
    }
    return facts("Matching", lines)


def overlap(inputs: Inputs, design: Design, score: np.ndarray) -> Chart:
    # The outer bins take in the tails, so that no edge is one person's score.
    ends = pooled(np.sort(score), np.array([score.min(), score.max()]))
    score = score.clip(*ends)
    edges, shares = np.histogram_bin_edges(score, 30), {}
    for arm, rows in zip(inputs.sample.arms[::-1], (design.treated, ~design.treated), strict=True):
        for stage, weights in (("before", design.sampling), ("after", design.mass)):
            totals = np.histogram(score[rows], edges, weights=weights[rows])[0]
            shares[f"{inputs.study.treatment} = {arm}, {stage}"] = totals / totals.sum()
    return figures.mirrored(shares, edges, f"Propensity score ({design.plan.scale} scale)")


def page(
    inputs: Inputs,
    design: Design,
    printed: Sequence[Sheet],
    balance: Balance,
    effect: Estimates | None,
) -> bytes:
    from cflstat.report import document

    table = balance.tidy()
    personal = table["covariate"].isin(_personal_rows(inputs.sample))
    balance = replace(balance, _table=table[~personal])
    paragraph = (
        f"We made the arms comparable on the covariates, without reference to any outcome"
        f" ({_method(inputs, design.plan)}), to estimate the {design.plan.estimand}."
        f" {effect.notes[0] if effect else ''}"
    )
    sections: dict[str, document.Section] = {
        "The study": printed[:1],
        "Effects": [] if effect is None else [effect.sheet()],
        "Balance": [balance.sheet(), figures.love(balance.tidy())],
        "Overlap": [] if design.score is None else [overlap(inputs, design, design.score)],
        "Account of rows": [summary.account(inputs.account), *printed[1:]],
        "Assumptions": [
            Sheet(
                "",
                notes=methods.causal_assumptions(
                    [Assumption.UNCONFOUNDEDNESS_AND_OVERLAP], inputs.study
                ),
            )
        ],
        "Methods": [Sheet("", notes=[paragraph])],
        "Seed and versions": [document.versions(design.plan.seed)],
    }
    return document.page(f"Matching on {inputs.study.treatment}", sections)


def _personal_rows(sample: Sample) -> list[str]:
    """The rows of a balance table that describe too few people for a report."""
    names, people = [], people_of(sample.clusters)
    for column in sample.covariates:
        if column.levels is not None:
            names += [
                f"{column.name}={column.levels[at]}" for at in with_rare_levels(column, people).rare
            ]
        elif rests_on_few(column.values):
            names.append(column.name)
    return names


def _method(inputs: Inputs, plan: Plan) -> str:
    return words.matching_method(plan, inputs.strata.name if inputs.strata else None)
