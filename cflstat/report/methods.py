"""A report's statement of assumptions, and a methods paragraph to adapt for a paper."""

from collections.abc import Iterator

from cflstat._base.folds import SCORE_FOLDS
from cflstat.data.study import Study
from cflstat.macrostates.records import Contents, Findings
from cflstat.report import wording


def assumptions(study: Study) -> list[str]:
    unit = f"Clusters of {study.cluster} are" if study.cluster else "Rows are"
    common = [
        f"{unit} independent of one another.",
        "Rows that were dropped, for a missing outcome or otherwise, resemble those that remain.",
    ]
    if study.treatment is None:
        return [*common, "The macrostates describe association. No causal claim is made."]
    assigned = study.instrument or study.treatment
    if study.absorb:
        design = f"Without {assigned}, outcomes would have followed parallel trends."
    elif study.propensity == "estimate":
        design = (
            f"The covariates hold everything that influences both {assigned} and the outcome, and"
            " each row could have been in either arm. The data cannot confirm this."
        )
    else:
        design = f"{assigned} was assigned at random, with the stated chances."
    instrument = [
        f"{study.instrument} affects the outcome only through {study.treatment}, and pushes nobody"
        " the opposite way."
    ] * bool(study.instrument)
    return [
        design,
        *instrument,
        "The covariates were fixed before treatment, and nobody's treatment affects anyone else.",
        *common,
        "An effect is that of the treatment within a macrostate. The covariates that describe the"
        " macrostate need not be why it differs.",
    ]


def paragraph(contents: Contents) -> str:
    settings, description = contents.settings, contents.description
    study, options = settings.study, settings.options
    learner = "a user-supplied learner" if "learner" in settings.custom else None
    if settings.target == "effect":
        model = f"each row's treatment effect with {learner or 'a sparse, shrunken regression'}"
    else:
        model = "the outcome's distribution" + " in each arm" * bool(study.treatment)
        model += f" with {learner or 'an ensemble of neural networks'}"
    count = "fixed beforehand" if options.k else "chosen from the data"
    text = (
        f"We grouped {description.account.used:,} rows by Causal Feature Learning (cflstat"
        f" {contents.version}, seed {settings.seed}). From the covariates we predicted {model}, and"
        f" clustered the predictions into {description.k} macrostates, a number {count}."
    )
    findings = contents.findings
    if findings is None:
        return text
    if findings.from_release_0_1:
        return f"{text} {wording.release_0_1(findings)}"
    sentences = [
        text,
        *_estimation(study, findings, settings.target),
        *_tests(findings, settings.target),
    ]
    return " ".join(sentences)


def _estimation(study: Study, findings: Findings, target: str) -> Iterator[str]:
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
    if study.absorb:
        yield f"Effects come from a regression with fixed effects for {', '.join(study.absorb)}."
        if len(study.absorb) > 1:
            yield f"Each macrostate had its own effects for {study.absorb[1]}."
    else:
        source = "an estimated" if study.propensity == "estimate" else "the design's known"
        kind = "residual-on-residual" if findings.estimand == "overlap" else "doubly robust"
        yield (
            f"Effects ({wording.estimand_title(study, findings.estimand)}) come from {kind} scores,"
            f" with {source} propensity and models cross-fitted in {SCORE_FOLDS} folds."
        )
    if study.instrument:
        yield f"{study.instrument} served as an instrument."
    if study.weights:
        yield f"Rows were weighted by {study.weights}."
    if findings.small_strata:
        yield f"Small strata of {', '.join(study.strata)} were kept whole, and differenced away."
    errors = "from the jackknife" if findings.vcov == "jackknife" else findings.vcov
    clustered = f", clustered by {study.cluster}" if study.cluster else ""
    yield f"Standard errors are {errors}{clustered}."
    if target == "effect" and not findings.learned_on:
        yield (
            "The square of half the gap between each in-sample and out-of-fold estimate was added"
            " to its variance."
        )


def _tests(findings: Findings, target: str) -> Iterator[str]:
    if not findings.heterogeneity.withheld:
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
    if not findings.interaction.withheld:
        gate = target == "effect" and not findings.learned_on
        yield "Equality of the macrostates' effects was tested by a Wald test" + (
            ", for which we report the larger of the two tests' p-values." if gate else "."
        )
