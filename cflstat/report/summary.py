"""The summary that printing a fit shows."""

from collections.abc import Sequence

import numpy as np

from cflstat._base.spelling import call
from cflstat.data.account import RowAccount
from cflstat.macrostates.records import Contents, Description
from cflstat.report import wording
from cflstat.report.results import Estimates, HypothesisTest, Report
from cflstat.report.sheets import Sheet, facts, numbers, sheet_of, test_lines

MOST_COVARIATES = 12
_QUESTIONS = (
    "Does the effect vary with the covariates at all?",
    "Does it differ between these macrostates?",
)


def heading(contents: Contents) -> Sheet:
    settings, description = contents.settings, contents.description
    study, k = settings.study, description.k
    lines: dict[str, str | None] = {"Formula": settings.formula.text}
    if contents.findings is not None:
        control, *others = contents.findings.layout.arms
        lines["Treatment"] = f"{study.treatment}: {', '.join(others)} against control arm {control}"
        lines["Design"] = wording.design(study)
    lines |= {
        "Rows": str(description.account),
        "Clusters": f"{description.clusters:,} of {study.cluster}"
        if description.clusters
        else study.cluster,
        "Weights": study.weights,
        "Seed": str(settings.seed),
    }
    return facts(f"Causal Feature Learning: {k} macrostate{'s' * (k > 1)}", lines)


def members(contents: Contents, most: int = MOST_COVARIATES) -> list[Sheet]:
    description = contents.description
    rules = [sheet_of(description.rules)] * (description.k > 1)
    return [Sheet("", notes=[_meaning(contents)]), profile(description, most), *rules]


def effects(contents: Contents, each: Estimates, overall: Estimates) -> list[Sheet]:
    assert contents.findings is not None
    sheets = [sheet_of(each)]
    if "first_stage_f" in (table := contents.findings.diagnostics):
        stage = table[["macrostate", "first_stage", "first_stage_f"]].drop_duplicates("macrostate")
        sheets.append(sheet_of(Report("Strength of the instrument", stage)))
    return [*sheets, sheet_of(overall)]


def answers(tests: Sequence[HypothesisTest]) -> list[Sheet]:
    sheets = []
    for question, test in zip(_QUESTIONS, tests, strict=True):
        verdict = (
            "Yes, at the 5% level." if test.p_value < 0.05 else "No clear evidence that it does."
        )
        title = question if test.withheld else f"{question} {verdict}"
        sheets.append(Sheet(title, notes=test_lines(test)))
    return sheets


def notes(description: Description) -> list[Sheet]:
    return [Sheet("Notes", notes=description.notes)] * bool(description.notes)


def account(rows: RowAccount) -> Sheet:
    counts = {
        "in the table": rows.total,
        **{f"dropped: {why}": n for why, n in rows.dropped.items()},
    }
    lines = [[name, f"{count:,}"] for name, count in (counts | {"used": rows.used}).items()]
    return Sheet("", ["", "rows"], lines)


def profile(description: Description, most: int) -> Sheet:
    sizes, means = description.profile.iloc[:, :2], description.profile.iloc[:, 2:]
    outcomes = min(len(description.outcomes), means.shape[1])
    gaps = (means.max() - means.min()).to_numpy() / np.maximum(description.spread, 1e-300)
    telling = outcomes + np.argsort(-np.nan_to_num(gaps[outcomes:]), kind="stable")
    shown = [*range(min(outcomes, most)), *sorted(telling[:most])]
    rows = [
        ["rows", *(f"{count:,}" for count in sizes.iloc[:, 0])],
        ["share", *(f"{share:.0%}" for share in sizes.iloc[:, 1])],
    ]
    for at in shown:
        name = f"{means.columns[at]}{' (outcome)' * int(at < outcomes)}"
        scale = max(2 * description.spread[at], np.nan_to_num(means.iloc[:, at].abs().max()) / 1e4)
        rows.append([name, *numbers(means.iloc[:, at], scale)])
    header = ["macrostate", *map(str, range(1, description.k + 1)), "all"]
    hidden = means.shape[1] - len(shown)
    more = [f"{call('profile')} has the variables that differ less ({hidden:,} more)."] * bool(
        hidden
    )
    return Sheet("Who is in each macrostate (means)", header, rows, more)


def _meaning(contents: Contents) -> str:
    if contents.settings.target == "effect":
        text = "whose predicted effects are alike, numbered from the lowest predicted effect up."
    else:
        text = "whose outcomes are distributed alike, numbered from the lowest mean outcome up."
    if (found := contents.description.information) is not None:
        text += " " + wording.information(found, contents.description.k)
    if contents.findings is None and contents.description.k > 1:
        text += " " + wording.OBSERVATIONAL
    return f"Macrostates are groups of rows {text}"
