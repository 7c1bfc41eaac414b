"""The summary that printing a fit shows."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cflstat.records import Contents, Description
from cflstat.report import wording
from cflstat.report.text import WIDTH, facts, grid, numbers, paragraphs, render, test_text
from cflstat.results import Estimates, HypothesisTest, Report

_MOST_COVARIATES = 12
_QUESTIONS = (
    "Does the effect vary with the covariates at all?",
    "Does it differ between these macrostates?",
)


def summary(
    contents: Contents,
    effects: Estimates | None = None,
    overall: Sequence[Estimates] = (),
    tests: Sequence[HypothesisTest] = (),
) -> str:
    description = contents.description
    sections = [_heading(contents), _meaning(contents), _profile(description)]
    if description.k > 1:
        sections.append(render(description.rules))
    if effects is not None and contents.findings is not None:
        agreement = (
            f"These held-out macrostates match the ones described above for"
            f" {contents.findings.agreement:.0%} of rows."
        )
        sections.append("\n".join([render(effects), *paragraphs([agreement])]))
        if "first_stage_f" in (table := contents.findings.diagnostics):
            columns = ["macrostate", "first_stage", "first_stage_f"]
            stage = table[columns].drop_duplicates("macrostate")
            sections.append(render(Report("Strength of the instrument", stage)))
        together = pd.concat([one.tidy() for one in overall], ignore_index=True)
        first = overall[0]
        sections.append(
            render(Estimates(first.title, together, level=first.level, _covariance=np.zeros(0)))
        )
        sections += [_answer(*pair) for pair in zip(_QUESTIONS, tests, strict=True)]
    if description.notes:
        sections.append("\n".join(["Notes", *paragraphs(description.notes)]))
    return "\n\n".join(sections)


def _heading(contents: Contents) -> str:
    settings, description = contents.settings, contents.description
    study, k = settings.study, description.k
    lines: dict[str, str | None] = {"Formula": settings.formula.text}
    if contents.findings is not None:
        control, *others = contents.findings.layout.arms
        lines["Treatment"] = f"{study.treatment}: {', '.join(others)} against control arm {control}"
        lines["Design"] = wording.design(study)
    lines |= {
        "Rows": str(description.account),
        "Clusters": study.cluster and f"{description.clusters:,} of {study.cluster}",
        "Weights": study.weights,
        "Seed": str(settings.seed),
    }
    return "\n".join([f"Causal Feature Learning: {k} macrostate{'s' * (k > 1)}", *facts(lines)])


def _meaning(contents: Contents) -> str:
    if contents.settings.target == "effect":
        text = "whose predicted effects are alike, numbered from the lowest predicted effect up."
    else:
        text = "whose outcomes are distributed alike, numbered from the lowest mean outcome up."
    if (found := contents.description.information) is not None:
        text += " " + wording.information(found, contents.description.k)
    return textwrap.fill(f"Macrostates are groups of rows {text}", WIDTH)


def _profile(description: Description) -> str:
    sizes, means = description.profile.iloc[:, :2], description.profile.iloc[:, 2:]
    outcomes = min(len(description.outcomes), means.shape[1])
    gaps = (means.max() - means.min()).to_numpy() / np.maximum(description.spread, 1e-300)
    telling = outcomes + np.argsort(-np.nan_to_num(gaps[outcomes:]), kind="stable")
    shown = [*range(min(outcomes, _MOST_COVARIATES)), *sorted(telling[:_MOST_COVARIATES])]
    rows = [
        ["rows", *(f"{count:,}" for count in sizes.iloc[:, 0])],
        ["share", *(f"{share:.0%}" for share in sizes.iloc[:, 1])],
    ]
    for at in shown:
        name = f"{means.columns[at]}{' (outcome)' * int(at < outcomes)}"
        scale = max(2 * description.spread[at], np.nan_to_num(means.iloc[:, at].abs().max()) / 1e4)
        rows.append([name, *numbers(means.iloc[:, at], scale)])
    header = ["macrostate", *map(str, range(1, description.k + 1)), "all"]
    lines = ["Who is in each macrostate (means)", *grid(header, rows)]
    if hidden := means.shape[1] - len(shown):
        lines.append(f"  profile() has {hidden:,} more variables, which differ less.")
    return "\n".join(lines)


def _answer(question: str, test: HypothesisTest) -> str:
    verdict = "Yes, at the 5% level." if test.p_value < 0.05 else "No clear evidence that it does."
    lines = textwrap.indent(test_text(test), "  ")
    return f"{question}{'' if test.withheld else ' ' + verdict}\n{lines}"
