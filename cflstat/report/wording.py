"""Sentences that tell a reader what a table means."""

from cflstat.data.sample import Study
from cflstat.learn.model import Information

MACROSTATE_ADJUSTMENT = (
    "Held-out macrostate dummies stand in for the covariates. Without random assignment a few"
    " macrostates leave some confounding; the default method does not."
)
DIAGNOSTICS = (
    "Counts are of held-out rows, averaged over orders. worst_balance is the largest weighted"
    " difference in a covariate between arms, in SDs. Attrition is the share without an outcome."
)
BALANCE = (
    "Differences in means between the arms, in whole-sample SDs: as observed, and after weighting"
    " by the propensity."
)
OVERLAP = (
    "The chance of being in each arm, over all rows. effective_rows is the arm's size after inverse"
    " weighting. No propensity is trimmed."
)
POLICY = (
    "Gains are averaged over the whole population, in the outcome's units. The interval holds for"
    " macrostates chosen beforehand; if you chose them from these effects, it is optimistic."
)


def design(study: Study) -> str:
    subject = f"the instrument {study.instrument}" if study.instrument else "treatment"
    if study.absorb:
        return f"fixed effects for {', '.join(study.absorb)}; assumes parallel trends in {subject}"
    strata = f" within {', '.join(study.strata)}" if study.strata else ""
    if study.propensity == "design":
        return f"{subject} randomised{strata}"
    if study.propensity_column:
        return f"{subject} randomised with the chances in {study.propensity}"
    return (
        f"propensity estimated{strata}; assumes that the covariates hold every confounder of"
        f" {subject} (if it was randomised, pass propensity='design')"
    )


def estimand(study: Study) -> str:
    text = "Each row is placed in a macrostate by a model that never saw it, so the intervals hold."
    if study.instrument:
        text += " Effects are on compliers: those whom the instrument moves into treatment."
    if study.absorb:
        return text + " Rows weigh by how much their treatment varies within the fixed effects."
    if study.propensity == "estimate":
        return text + " Effects are overlap-weighted: rows that could be in either arm count most."
    return text


def average_term(study: Study, estimand: str, regression: bool) -> str:
    if regression or study.absorb:
        return "macrostate-adjusted effect" if regression else "within effect"
    if study.instrument:
        return "LATE" if estimand == "ATE" else f"LATE ({estimand} weights)"
    return estimand


def information(found: Information, k: int) -> str:
    if not found.signal:
        verdict = "so there is one macrostate" if k == 1 else "so treat these groups as tentative"
        return f"On held-out rows the covariates do not clearly predict the outcome, {verdict}."
    if k == 1:
        return "The covariates do predict the outcome, so more macrostates would tell you more."
    kept = f"{found.kept:.0%} of the information that the covariates give about the outcome"
    if found.sliced:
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
