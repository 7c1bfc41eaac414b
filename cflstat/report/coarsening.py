"""The results of `coarsening` in words: titles, notes and verdicts."""

from collections.abc import Collection

import pandas as pd

from cflstat.coarsening.regularity import Regular
from cflstat.infer.equivalence import FEWEST_TESTED_ROWS, Verdict
from cflstat.report.reasons import worded

# Titles
EXACT_TITLE = "Partitions of the values of X"
OUTCOMES_TITLE = "Probability of each outcome macrostate in each cause macrostate"
OUTCOME_RULES_TITLE = "Outcome macrostates in words"
DEVIATIONS_TITLE = "How far members stray from their macrostate"
REGULARITY_TITLE = "Regularity of each pair of macrostates"
IMPORTANCE_TITLE = "Which covariates define the macrostates"
PLAN_TITLE = "Profiles to intervene on"
CAUSAL_TITLE = "Causal macrostates"
COMPARISONS_TITLE = "Pairs of macrostates"

# Notes
DEVIATIONS = (
    "A row's deviation is the largest gap, over outcome bins, between its estimated probability and"
    " its macrostate's. The estimate is blurred at a boundary, which the worst rows lie along."
)
REGULARITY = (
    "The pair is regular for every epsilon above upper, and for none below lower. The witness to"
    " lower is a sub-block with the shares of causes and outcomes shown."
)
IMPORTANCE = (
    "importance is the information about the outcome, in nats a row, that the macrostates lose"
    " when the covariate is shuffled; moved is the share of rows that then change macrostate."
    " Correlated covariates share their credit."
)

_REGULAR = {Regular.YES: "yes", Regular.NO: "no", Regular.UNDECIDED: "undecided"}
_VERDICTS = {
    Verdict.EQUIVALENT: "equivalent",
    Verdict.DIFFERENT: "different",
    Verdict.UNDECIDED: "undecided",
    Verdict.UNTESTED: "untested",
}
_WHY_UNMERGED = {
    Verdict.UNTESTED: (
        f"The experiment misses a macrostate, or has under {FEWEST_TESTED_ROWS} rows of it. It"
        " stays observational, and is merged with none."
    ),
    Verdict.UNDECIDED: (
        "Some pairs are neither equivalent nor different, so they stay apart. More rows may merge"
        " them."
    ),
}


def coarsening_theorem(holds: bool) -> str:
    if holds:
        return (
            "The causal partition coarsens the observational one, as it does for almost every"
            " model."
        )
    return (
        "The causal partition does not coarsen the observational one: confounding exactly cancels"
        " a causal difference, so observation alone would merge distinct causes."
    )


def cross_fitting(rows: int, total_rows: int) -> str:
    text = "Each half of the rows is judged by what was learned from the other half."
    if rows < total_rows:
        text += f" {rows:,} rows drawn at random are used."
    return text


def within_null(given_groups: bool) -> str:
    groups = "these groups" if given_groups else "macrostates"
    return f"within {groups}, the covariates predict the outcome no further"


def outcome_cells(most: int) -> str:
    return (
        f"Weights are estimated probabilities of up to {most} cells within each outcome macrostate."
    )


def experiment_plan(total: int, margin: float, power: float) -> str:
    return (
        f"Impose each profile on that many rows chosen at random, {total:,} in all. Macrostates"
        f" with equal effects will then all be shown equivalent, within {margin:g}, at least"
        f" {power:.0%} of the time. `profiles` has every covariate."
    )


def experiment_rows(account: object) -> str:
    return f"Experiment's rows: {account}."


def equivalence(margin: float) -> str:
    return (
        "A pair is equivalent only if every gap in cumulative probability is shown to be under"
        f" {margin:g}. P-values are adjusted over the pairs by Holm's method."
    )


def unmerged(verdicts: Collection[Verdict]) -> list[str]:
    """Why macrostates stay apart although they were not shown to differ."""
    return [reason for verdict, reason in _WHY_UNMERGED.items() if verdict in verdicts]


def worded_comparisons(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(verdict=[_VERDICTS[verdict] for verdict in table["verdict"]])


def worded_regularity(table: pd.DataFrame) -> pd.DataFrame:
    if "regular" not in table:
        return table
    return table.assign(regular=[_REGULAR[verdict] for verdict in table["regular"]])


def worded_probabilities(table: pd.DataFrame) -> pd.DataFrame:
    """With a first column of terms, such as "P(2 | macrostate 1, arm control)"."""
    given = "macrostate " + table["macrostate"].map(str)
    if "arm" in table:
        given += ", arm " + table["arm"]
    table = worded(table)
    table.insert(0, "term", "P(" + table["outcome_macrostate"].map(str) + " | " + given + ")")
    return table
