"""A report's statement of assumptions, and a methods paragraph to adapt for a paper."""

from cflstat.data.study import Study
from cflstat.records import Contents
from cflstat.splits import BLOCKS, ORDERS, SCORE_FOLDS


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
    if study.treatment is None:
        return text
    if contents.findings is not None and contents.findings.learned_on:
        text += (
            f" {contents.findings.learned_on:,} randomly drawn rows were set aside to fit all"
            " models, and all estimates use only the others."
        )
    else:
        text += (
            f" For inference, rows were shuffled into {BLOCKS} blocks, and each block was assigned"
            " to macrostates by a model trained only on earlier blocks. Estimates and covariances"
            f" were averaged over {ORDERS} such orders."
        )
        text += f" Adjustment models were cross-fitted in {SCORE_FOLDS} folds." * (not study.absorb)
    if study.absorb:
        text += f" Effects come from a regression with fixed effects for {', '.join(study.absorb)}."
    elif study.propensity == "estimate":
        text += " The propensity was estimated, and macrostates' effects are overlap-weighted."
    else:
        text += " Effects are means of doubly robust scores, with the design's known propensity."
    text += f" {study.instrument} served as an instrument." * bool(study.instrument)
    text += f" Rows were weighted by {study.weights}." * bool(study.weights)
    clustered = f", clustered by {study.cluster}" * bool(study.cluster)
    return f"{text} Standard errors are from the jackknife{clustered}."
