"""Sentences that tell a reader what a table means."""

from collections.abc import Iterable, Sequence

from cflstat._base.spelling import arg, call
from cflstat.data.study import Study
from cflstat.learn.model import Information
from cflstat.macrostates.records import Findings
from cflstat.matching.plan import Plan
from cflstat.report.results import HypothesisTest
from cflstat.report.sheets import test_figures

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
    "The chance of being in each arm, over all rows. effective_rows is the arm's size after inverse"
    " weighting. No propensity is trimmed."
)
OBSERVATIONAL = (
    "They are observational: under confounding, some may differ although their causal effects do"
    f" not, until an experiment settles it (see {call('plan_experiment')})."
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


def design(study: Study) -> str:
    subject = f"the instrument {study.instrument}" if study.instrument else "treatment"
    if study.absorb:
        return f"fixed effects for {', '.join(study.absorb)}; assumes parallel trends in {subject}"
    strata = f" within {', '.join(study.strata)}" if study.strata else ""
    if study.propensity == "design":
        return f"{subject} randomised{strata}"
    if study.propensity_column:
        return f"{subject} randomised with the chances in {study.propensity}"
    if study.matched:
        return "matched, then adjusted again; assumes that the covariates hold every confounder"
    return (
        f"propensity estimated{strata}; assumes that the covariates hold every confounder of"
        f" {subject} (if it was randomised, pass {arg('propensity', 'design')})"
    )


def estimand(study: Study, name: str) -> str:
    who = (
        "compliers (those whom the instrument moves into treatment)" if study.instrument else "rows"
    )
    if study.absorb:
        return f"Effects weigh {who} by how much their treatment varies within the fixed effects."
    assigned = "assigned by the instrument" if study.instrument else "treated"
    return {
        "ATE": f"Effects average over all {who}.",
        "ATT": f"Effects average over the {who} that were {assigned}.",
        "ATC": f"Effects average over the {who} that were not {assigned}.",
        "overlap": f"Effects are overlap-weighted: {who} that could be in either arm count most.",
    }[name]


def estimand_name(study: Study, estimand: str) -> str:
    if study.absorb:
        return "within effect"
    if study.instrument:
        return "LATE" if estimand == "ATE" else f"LATE ({estimand} weights)"
    return estimand


def estimand_title(study: Study, estimand: str) -> str:
    name = "overlap-weighted" if estimand == "overlap" else estimand
    if study.absorb:
        return "within effect"
    if study.instrument:
        return "LATE" if estimand == "ATE" else f"LATE, {estimand} weights"
    return f"{name} in the matched sample" if study.matched else name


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


def learned_groups(findings: Findings, target: str) -> list[str]:
    """How effects allow for the groups having been learned."""
    if findings.from_release_0_1:
        return [release_0_1(findings)]
    if findings.learned_on or findings.layout.groups == 1:
        return []
    text = (
        "No row's outcome picks its own group: it counts under the label from models that never saw"
        f" it, which is the printed one for {findings.agreement:.0%} of rows."
    )
    return [f"{text} The errors allow for the rest." if target == "effect" else text]


def equal_effects(test: HypothesisTest) -> str:
    outcome = f"not made, as {test.withheld}" if test.withheld else test_figures(test)
    return " ".join([f"Test that the effects are equal: {outcome}.", *test.notes])


def information(found: Information, k: int) -> str:
    if not found.signal:
        verdict = "so there is one macrostate" if k == 1 else "so treat these groups as tentative"
        return f"On held-out rows the covariates do not clearly predict the outcome, {verdict}."
    if k == 1:
        return "The covariates do predict the outcome, so more macrostates would tell you more."
    if found.kept is None:
        return "On held-out rows the covariates do predict the outcome."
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


def experiment_plan(total: int, margin: float, power: float) -> str:
    return (
        f"Impose each profile on that many rows chosen at random, {total:,} in all. Macrostates"
        f" with equal effects will then all be shown equivalent, within {margin:g}, at least"
        f" {power:.0%} of the time. `profiles` has every covariate."
    )


def equivalence(margin: float) -> str:
    return (
        f"A pair is equivalent only if every gap in cumulative probability is shown to be under"
        f" {margin:g}. P-values are adjusted over the pairs by Holm's method."
    )


def unmerged(verdicts: list[str]) -> list[str]:
    reasons = {
        "untested": "The experiment misses a macrostate, or has under 10 rows of it. It stays"
        " observational, and is merged with none.",
        "undecided": "Some pairs are neither equivalent nor different, so they stay apart. More"
        " rows may merge them.",
    }
    return [reason for verdict, reason in reasons.items() if verdict in verdicts]


def matching_method(plan: Plan, exact: str | None) -> str:
    if plan.engine:
        return plan.engine
    if not plan.pairs_rows:
        names = {"ipw": "inverse-probability weights", "overlap": "overlap weights"}
        return names.get(plan.method, f"{plan.subclass} subclasses of the score")
    parts = [
        f"{plan.ratio}:1 {'nearest neighbour' if plan.method == 'nearest' else 'optimal'}",
        "with replacement" if plan.replace else "without replacement",
        "by Mahalanobis distance" * plan.mahalanobis,
        *map(str, plan.calipers),
        f"exact on {exact}" if exact else "",
    ]
    return ", ".join(filter(None, parts))


def matching_errors(plan: Plan, cluster: str | None, adjusted: bool) -> str:
    errors = "are robust"
    if plan.pairs_rows or plan.method == "sets":
        errors = "allow for partners' reuse" if plan.replace else "are clustered by matched set"
    errors += f", and respect {cluster}" if cluster else ""
    if adjusted:
        return f"Adjusted by a regression in each arm. Standard errors {errors}."
    return f"A weighted difference in means. Standard errors {errors}."


def matching_bias(terms: Iterable[str], counted: Iterable[bool]) -> str:
    """For a match so coarse that it leaves a bias."""
    if missed := [term for term, done in zip(terms, counted, strict=True) if not done]:
        return (
            f"For {'; '.join(missed)} the errors do not count the bias that this coarse a match"
            f" leaves, because too few rows are there to estimate it. See {call('balance')}."
        )
    return (
        "The errors count the bias that this coarse a match leaves, as a regression estimates it."
    )


def imbalances(terms: Iterable[str], biases: Iterable[float]) -> list[str]:
    return [
        f"Imbalance remains for {term}: regression adjustment would move the estimate by"
        f" {-bias:+.3g}. See {call('balance')}, and prefer {arg('adjust', True)} or a caliper."
        for term, bias in zip(terms, biases, strict=True)
        if bias
    ]


def lost_outcomes(counts: dict[str, int]) -> list[str]:
    return [
        f"{count:,} matched rows lack {name}; they are left out, with any row that has no other"
        " partner."
        for name, count in counts.items()
        if count
    ]


def rosenbaum(outcome: str, raises: bool, tipping_point: float, alpha: float) -> str:
    verdict = (
        f"It is not significant at {alpha:g} even without hidden bias."
        if tipping_point == 1
        else f"A bias of gamma = {tipping_point:.2f} could raise p to {alpha:g}."
    )
    return (
        f"One-sided signed-rank test that treatment {'raises' if raises else 'lowers'} {outcome},"
        f" if matched rows' odds of treatment differ by up to gamma. {verdict}"
    )


def arms(treatment: str | None, names: Sequence[str]) -> str:
    """For a table that speaks only of treated and control rows."""
    return f"Contrast: {', '.join(f'{arm} - {names[0]}' for arm in names[1:])} of {treatment}."
