"""The summary that printing a fit shows."""

from collections.abc import Sequence

import numpy as np

from cflstat._base.spelling import call
from cflstat.data.account import RowAccount
from cflstat.macrostates.records import Description, Findings, FitRecord
from cflstat.report import wording
from cflstat.report.designs import design_line
from cflstat.report.notes import note_texts
from cflstat.report.results import Estimates, HypothesisTest, Report, Rules
from cflstat.report.sheets import Sheet, facts, numbers

MOST_COVARIATES = 12
_QUESTIONS = (
    "Does the effect vary with the covariates at all?",
    "Does it differ between these macrostates?",
)


def heading(record: FitRecord) -> Sheet:
    settings, description = record.settings, record.description
    study, k = settings.study, description.k
    lines: dict[str, str | None] = {"Formula": settings.formula.text}
    if record.findings is not None:
        control, *others = record.findings.layout.arms
        lines["Treatment"] = f"{study.treatment}: {', '.join(others)} against control arm {control}"
        lines["Design"] = design_line(settings.design)
    lines |= {
        "Rows": str(description.account),
        "Clusters": f"{description.clusters:,} of {study.cluster}"
        if description.clusters
        else study.cluster,
        "Weights": study.weights,
        "Seed": str(settings.seed),
    }
    return facts(f"Causal Feature Learning: {k} {'macrostates' if k > 1 else 'macrostate'}", lines)


def members(record: FitRecord, most: int = MOST_COVARIATES) -> list[Sheet]:
    description = record.description
    sheets = [Sheet("", notes=[_meaning(record)]), profile(description, most)]
    if description.k > 1:
        sheets.append(Rules.of(description.rules).sheet())
    return sheets


def effects(findings: Findings, each: Estimates, overall: Estimates) -> list[Sheet]:
    sheets, table = [each.sheet()], findings.diagnostics
    if "first_stage_f" in table:
        stage = table[["macrostate", "first_stage", "first_stage_f"]].drop_duplicates("macrostate")
        sheets.append(Report("Strength of the instrument", stage).sheet())
    return [*sheets, overall.sheet()]


def answers(tests: Sequence[HypothesisTest]) -> list[Sheet]:
    sheets = []
    for question, test in zip(_QUESTIONS, tests, strict=True):
        verdict = (
            "Yes, at the 5% level." if test.p_value < 0.05 else "No clear evidence that it does."
        )
        title = question if test.withheld else f"{question} {verdict}"
        sheets.append(Sheet(title, notes=test.lines()))
    return sheets


def notes(description: Description) -> list[Sheet]:
    if not description.notes:
        return []
    return [Sheet("Notes", notes=note_texts(description.notes))]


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
        name = f"{means.columns[at]} (outcome)" if at < outcomes else str(means.columns[at])
        scale = max(2 * description.spread[at], np.nan_to_num(means.iloc[:, at].abs().max()) / 1e4)
        rows.append([name, *numbers(means.iloc[:, at], scale)])
    header = ["macrostate", *map(str, range(1, description.k + 1)), "all"]
    hidden = means.shape[1] - len(shown)
    more = []
    if hidden:
        more.append(f"{call('profile')} has the variables that differ less ({hidden:,} more).")
    return Sheet("Who is in each macrostate (means)", header, rows, more)


def _meaning(record: FitRecord) -> str:
    if record.settings.from_effects:
        text = "whose predicted effects are alike, numbered from the lowest predicted effect up."
    else:
        text = "whose outcomes are distributed alike, numbered from the lowest mean outcome up."
    if (found := record.description.information) is not None:
        text += " " + wording.information(found, record.description.k)
    if record.findings is None and record.description.k > 1:
        text += " " + wording.observational()
    return f"Macrostates are groups of rows {text}"
