"""A report's statement of assumptions, and a methods paragraph to adapt for a paper."""

from collections.abc import Iterator, Sequence

from cflstat._base.folds import SCORE_FOLDS
from cflstat.data.study import Study
from cflstat.designs.design import Assumption, Weighting
from cflstat.macrostates.records import Findings, FitRecord, Settings
from cflstat.report import wording
from cflstat.report.designs import assumption_text, estimand_title


def sampling_assumptions(study: Study) -> list[str]:
    units = "Rows" if study.cluster is None else f"Clusters of {study.cluster}"
    return [
        f"{units} are independent of one another.",
        "Rows that were dropped, for a missing outcome or otherwise, resemble those that remain.",
    ]


def causal_assumptions(identifying: Sequence[Assumption], study: Study) -> list[str]:
    return [
        *(assumption_text(assumption, study) for assumption in identifying),
        "The covariates were fixed before treatment, and nobody's treatment affects anyone else.",
        *sampling_assumptions(study),
    ]


def assumptions(settings: Settings) -> list[str]:
    """Those of a fit."""
    study = settings.study
    if study.treatment is None:
        no_claim = "The macrostates describe association. No causal claim is made."
        return [*sampling_assumptions(study), no_claim]
    return [
        *causal_assumptions(settings.design.assumptions, study),
        "An effect is that of the treatment within a macrostate. The covariates that describe the"
        " macrostate need not be why it differs.",
    ]


def paragraph(record: FitRecord) -> str:
    settings, description, findings = record.settings, record.description, record.findings
    count = "fixed beforehand" if settings.options.k else "chosen from the data"
    text = (
        f"We grouped {description.account.used:,} rows by Causal Feature Learning (cflstat"
        f" {record.version}, seed {settings.seed}). From the covariates we predicted"
        f" {_prediction(settings)}, and clustered the predictions into {description.k} macrostates,"
        f" a number {count}."
    )
    if findings is None:
        return text
    if findings.from_release_0_1:
        return f"{text} {wording.release_0_1(findings)}"
    return " ".join([text, *_estimation(settings, findings), *_tests(settings, findings)])


def _prediction(settings: Settings) -> str:
    if settings.from_effects:
        target, learner = "each row's treatment effect", "a sparse, shrunken regression"
    else:
        target, learner = "the outcome's distribution", "an ensemble of neural networks"
        if settings.study.treatment is not None:
            target += " in each arm"
    if "learner" in settings.custom:
        learner = "a user-supplied learner"
    return f"{target} with {learner}"


def _estimation(settings: Settings, findings: Findings) -> Iterator[str]:
    study, design = settings.study, settings.design
    estimand = design.estimand(findings.estimand)
    if findings.learned_on:
        yield (
            f"{findings.learned_on:,} randomly drawn rows were set aside to fit all models, and all"
            " estimates use only the others."
        )
    else:
        yield (
            "To estimate each macrostate's effect, every row's outcome was counted under the label"
            " that this one partition gives to an out-of-fold prediction, which was the row's final"
            f" label for {findings.agreement:.0%} of rows."
        )
    if estimand.weighting is Weighting.WITHIN:
        yield f"Effects come from a regression with fixed effects for {', '.join(study.absorb)}."
        if len(study.absorb) > 1:
            yield f"Each macrostate had its own effects for {study.absorb[1]}."
    else:
        known = Assumption.RANDOM_ASSIGNMENT in design.assumptions
        source = "the design's known" if known else "an estimated"
        robinson = estimand.weighting is Weighting.OVERLAP
        kind = "residual-on-residual" if robinson else "doubly robust"
        yield (
            f"Effects ({estimand_title(estimand)}) come from {kind} scores, with {source}"
            f" propensity and models cross-fitted in {SCORE_FOLDS} folds."
        )
    if study.instrument:
        yield f"{study.instrument} served as an instrument."
    if study.weights:
        yield f"Rows were weighted by {study.weights}."
    if findings.small_strata:
        yield f"Small strata of {', '.join(study.strata)} were kept whole, and differenced away."
    clustered = f", clustered by {study.cluster}" if study.cluster else ""
    yield f"Standard errors are {_standard_errors(findings)}{clustered}."
    if settings.from_effects and not findings.learned_on:
        yield (
            "The square of half the gap between each in-sample and out-of-fold estimate was added"
            " to its variance."
        )


def _standard_errors(findings: Findings) -> str:
    assert findings.vcov_kinds is not None
    in_groups, overall = findings.vcov_kinds
    if in_groups != overall:
        return f"{in_groups} ({overall} for the overall effect)"
    return "from the jackknife" if overall == "jackknife" else overall


def _tests(settings: Settings, findings: Findings) -> Iterator[str]:
    if findings.heterogeneity.withheld is None:
        yield (
            "We tested for any heterogeneity with the average exponential (exp-LM; Andrews and"
            " Ploberger 1994) of score statistics for slopes, steps and two-way corners in the"
            " covariates, with a p-value from sign flips of the scores (Hemerik, Goeman and Finos"
            " 2020)."
        )
        if findings.learned_on:
            yield (
                "That test used the rows drawn, and was combined by Bonferroni's method with Wald"
                " tests across groups on the other rows."
            )
    if findings.interaction.withheld is None:
        text = "Equality of the macrostates' effects was tested by a Wald test"
        if settings.from_effects and not findings.learned_on:
            text += ", for which we report the larger of the two tests' p-values"
        yield f"{text}."
