"""A design, its estimand and its assumptions, in words."""

from cflstat._base.spelling import arg
from cflstat.data.study import Study
from cflstat.designs.design import Assumption, Design, Estimand, Weighting


def design_line(design: Design) -> str:
    """For the heading of a summary."""
    study = design.study
    subject = "treatment" if study.instrument is None else f"the instrument {study.instrument}"
    within = f" within {', '.join(study.strata)}" if study.strata else ""
    if Assumption.PARALLEL_TRENDS in design.assumptions:
        return f"fixed effects for {', '.join(study.absorb)}; assumes parallel trends in {subject}"
    if Assumption.RANDOM_ASSIGNMENT in design.assumptions:
        if study.propensity_column is None:
            return f"{subject} randomised{within}"
        return f"{subject} randomised with the propensities in {study.propensity_column}"
    if study.matched:
        return "matched, then adjusted again; assumes that the covariates hold every confounder"
    return (
        f"propensity estimated{within}; assumes that the covariates hold every confounder of"
        f" {subject} (if it was randomised, pass {arg('propensity', 'design')})"
    )


def assumption_text(assumption: Assumption, study: Study) -> str:
    assigned = study.instrument or study.treatment
    match assumption:
        case Assumption.RANDOM_ASSIGNMENT:
            return f"{assigned} was assigned at random, with the stated probabilities."
        case Assumption.UNCONFOUNDEDNESS_AND_OVERLAP:
            return (
                f"The covariates hold everything that influences both {assigned} and the outcome,"
                " and each row could have been in either arm. The data cannot confirm this."
            )
        case Assumption.PARALLEL_TRENDS:
            return f"Without {assigned}, outcomes would have followed parallel trends."
        case Assumption.EXCLUSION_AND_MONOTONICITY:
            return (
                f"{study.instrument} affects the outcome only through {study.treatment}, and moves"
                " nobody the opposite way."
            )


def estimand_sentence(estimand: Estimand) -> str:
    who, assigned = "rows", "treated"
    if estimand.compliers:
        who = "compliers (those whom the instrument moves into treatment)"
        assigned = "assigned by the instrument"
    match estimand.weighting:
        case Weighting.ATE:
            return f"Effects average over all {who}."
        case Weighting.ATT:
            return f"Effects average over the {who} that were {assigned}."
        case Weighting.ATC:
            return f"Effects average over the {who} that were not {assigned}."
        case Weighting.OVERLAP:
            return f"Effects are overlap-weighted: {who} that could be in either arm count most."
        case Weighting.WITHIN:
            return (
                f"Effects weigh {who} by how much their treatment varies within the fixed effects."
            )


def estimand_name(estimand: Estimand) -> str:
    """For a table's cell."""
    if estimand.weighting is Weighting.WITHIN:
        return "within effect"
    if not estimand.compliers:
        return estimand.weighting.value
    if estimand.weighting is Weighting.ATE:
        return "LATE"
    return f"LATE ({estimand.weighting.value} weights)"


def estimand_title(estimand: Estimand) -> str:
    """For the brackets of a title."""
    if estimand.compliers and estimand.weighting not in (Weighting.ATE, Weighting.WITHIN):
        return f"LATE, {estimand.weighting.value} weights"
    name = estimand_name(estimand)
    if estimand.weighting is Weighting.OVERLAP:
        name = "overlap-weighted"
    return f"{name} in the matched sample" if estimand.matched else name
