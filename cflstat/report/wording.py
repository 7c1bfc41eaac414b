"""Sentences that tell a reader what a table means."""

from collections.abc import Mapping, Sequence

from cflstat._base.spelling import call
from cflstat.infer.hypotheses import Statistic
from cflstat.learn.model import Information
from cflstat.macrostates.records import Findings
from cflstat.report.notes import note_texts
from cflstat.report.reasons import reason_text
from cflstat.report.sheets import test_figures

# Null hypotheses
CONSTANT_EFFECT = "the average effect does not vary with the covariates"
CONSTANT_SHIFT = "treatment shifts every outcome by the same constant"
SAME_EFFECT = "the effect is the same in every macrostate"

MACROSTATE_ADJUSTMENT = (
    "Dummies for the out-of-fold macrostates stand in for the covariates. Without random assignment"
    " a few macrostates leave some confounding; the default method does not."
)
DIAGNOSTICS = (
    "worst_balance is the largest weighted difference in a covariate between arms, in SDs."
    " Attrition is the share without an outcome."
)
BALANCE = (
    "Differences in means between the arms, in whole-sample SDs: as observed, and after weighting"
    " by the propensity."
)
OVERLAP = (
    "The propensity for being in each arm, over all rows. effective_rows is the arm's size after"
    " inverse weighting. No propensity is trimmed."
)
POLICY = (
    "Gains are averaged over the estimand's whole population, in the outcome's units. The interval"
    " holds for macrostates chosen beforehand; if you chose them from these effects, it is"
    " optimistic."
)
VALIDATION = (
    "The macrostates were fixed before these rows were seen. fitted is the estimate from the rows"
    " that they were learned on."
)


def observational() -> str:
    return (
        "They are observational: under confounding, some may differ although their causal effects"
        f" do not, until an experiment settles it (see {call('plan_experiment')})."
    )


def rules(agreement: float, undescribed: Sequence[int]) -> str:
    text = f"These rules put {agreement:.0%} of rows in their own macrostate."
    if undescribed:
        text += f" No simple rule describes macrostate {', '.join(map(str, undescribed))}."
    return text


def adjustment(adjust: str) -> list[str]:
    if adjust == "none":
        return []
    method = "Holm's method, with Bonferroni intervals" if adjust == "holm" else "max-t"
    return [f"P-values and intervals hold for all rows at once ({method})."]


def bootstrap(draws: int, method: str, failed: int) -> str:
    return (
        f"{draws:,} draws ({method}), of which {failed:,} failed. The simultaneous intervals hold"
        " for all rows at once."
    )


def in_no_group(rows: int, factor: str) -> list[str]:
    return [f"{rows:,} rows that lack {factor} are in no group."] if rows else []


def left_out_of_projection(rows: int) -> list[str]:
    return [f"{rows:,} rows that lack a covariate are left out."] if rows else []


def stability(refits: int, failed: int, rand_index: Mapping[str, float]) -> tuple[str, ...]:
    indices = ", ".join(f"{change} {value:.2f}" for change, value in rand_index.items())
    return (
        "Each figure is the mean Jaccard overlap (1 is identical) between a macrostate and its"
        f" closest match after resampling the rows or changing the seed ({refits} refits each), or"
        f" with one macrostate fewer or more. {failed} refits failed.",
        f"Adjusted Rand index with the fit: {indices}.",
    )


def sweep(outcome: str, missed: Sequence[int]) -> tuple[str, ...]:
    notes = [f"The outcome is {outcome}. Choosing k by the tests it gives makes them invalid."]
    if missed:
        notes.append(f"The data do not give {' or '.join(map(str, missed))} distinct macrostates.")
    return tuple(notes)


def release_0_1(findings: Findings) -> str:
    """How that release estimated the numbers that it stored."""
    if findings.learned_on:
        estimated = "It scored the rows that it had not learned from, with widened errors"
    else:
        estimated = (
            "It averaged over macrostates that it learned anew for each block of rows, so they are"
            " not the effects of the groups described here"
        )
    return (
        f"These numbers were stored by cflstat 0.1. {estimated}, and its heterogeneity test rejects"
        " too often when the arms' variances differ. Refit before you report them."
    )


def if_stored(findings: Findings) -> tuple[str, ...]:
    """For every other result that rests on the numbers of release 0.1."""
    if not findings.from_release_0_1:
        return ()
    return ("This rests on numbers that cflstat 0.1 stored. Refit before you report it.",)


def learned_groups(findings: Findings, from_effects: bool) -> list[str]:
    """How effects allow for the groups having been learned."""
    if findings.from_release_0_1:
        return [release_0_1(findings)]
    if findings.learned_on or findings.layout.groups == 1:
        return []
    text = (
        "No row's outcome picks its own group: it counts under the label from models that never saw"
        f" it, which is the printed one for {findings.agreement:.0%} of rows."
    )
    return [f"{text} The errors allow for the rest." if from_effects else text]


def equal_effects(test: Statistic) -> str:
    if test.withheld is None:
        outcome = test_figures(test.method, test.value, test.df, test.p_value)
    else:
        outcome = f"not made, as {reason_text(test.withheld)}"
    return " ".join([f"Test that the effects are equal: {outcome}.", *note_texts(test.notes)])


def information(held_out: Information, k: int) -> str:
    if not held_out.signal:
        verdict = "so there is one macrostate" if k == 1 else "so treat these groups as tentative"
        return f"On held-out rows the covariates do not clearly predict the outcome, {verdict}."
    if k == 1:
        return "The covariates do predict the outcome, so more macrostates would tell you more."
    if held_out.kept is None:
        return "On held-out rows the covariates do predict the outcome."
    kept = f"{held_out.kept:.0%} of the information that the covariates give about the outcome"
    if held_out.sliced:
        return (
            f"The outcome's distribution still varies within them: they are slices of a finer or"
            f" smooth pattern, and keep {kept}."
        )
    return f"On held-out rows they keep {kept}."


def detectable(power: float, level: float) -> str:
    return (
        f"A true difference of this size would be found {power:.0%} of the time by an unadjusted"
        f" test at the {1 - level:.0%} level. Smaller ones may exist unseen."
    )


def sensitivity(outcome_share: float, treatment_share: float) -> str:
    return (
        f"The intervals allow for a confounder that explains {outcome_share:.1%} of the outcome's"
        f" and {treatment_share:.1%} of the treatment's remaining variance. The last columns give"
        " the share of both that would bring the estimate, or its interval, to zero."
    )


def arms(treatment: str | None, names: Sequence[str]) -> str:
    """For a table that speaks only of treated and control rows."""
    return f"Contrast: {', '.join(f'{arm} - {names[0]}' for arm in names[1:])} of {treatment}."
