"""Questions about a fit that need models of their own: other outcomes, spread, switching."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat._base.runtime import stream
from cflstat.data.account import RowAccount
from cflstat.data.checks import check_arms, check_size
from cflstat.data.column import Column
from cflstat.data.sample import Sample, with_outcomes
from cflstat.infer.effects import Trial
from cflstat.infer.heterogeneity import heterogeneity_test
from cflstat.macrostates.records import Settings
from cflstat.macrostates.stages import Stages
from cflstat.report.results import HypothesisTest


def trial_for(
    trial: Trial, settings: Settings, outcomes: Sequence[Column]
) -> tuple[Trial, RowAccount]:
    """The same groups, with scores for other outcomes."""
    sample, kept, account = with_outcomes(trial.sample, outcomes)
    check_size(sample, None)
    check_arms(sample)
    scores, groups = Stages(sample, settings).scores, trial.groups.take(kept)
    return Trial(sample, scores, groups, trial.estimand), account


def distribution_test(trial: Trial, settings: Settings) -> HypothesisTest:
    """Under a constant shift, treatment leaves the size of the residual alone."""
    scores, sample = trial.arm_scores("heterogeneity(on='distribution')"), trial.sample
    stages, sizes = Stages(sample, settings), []
    arms = range(1, len(sample.arms))
    for measure, outcome in enumerate(scores.outcomes):
        if len(np.unique(outcome)) <= 2:
            continue  # the mean of a binary outcome is its whole distribution
        shifts = np.r_[0, [scores.partialled(measure, a).effect(sample.weights) for a in arms]]
        untreated = ((scores.means[measure] - shifts) * scores.chances).sum(axis=1)
        residual = outcome - shifts[scores.assigned] - untreated
        # Less its tilt, the size is insensitive to the error in the estimated shifts.
        tilt = np.average(np.sign(residual), weights=sample.weights)
        sizes.append(np.abs(residual) - tilt * residual)
    spread = None
    if sizes:
        means = stages.cross_fit(np.array(sizes), scores.chances, known=True).means
        spread = replace(scores, outcomes=np.array(sizes), means=means)
    null = "treatment shifts every outcome by the same constant"
    rng = stream(settings.seed, "distribution")
    return heterogeneity_test(null, trial, stages.features, stages.basis, rng, spread)


def switched_labels(sample: Sample, settings: Settings, k: int, arm: int) -> list[np.ndarray]:
    """Learn macrostates with the treatment as a covariate; label all rows as 0, then as `arm`."""
    treatment = sample.treatment
    assert treatment is not None
    described = replace(
        sample, covariates=(*sample.covariates, treatment), treatment=None, instrument=None
    )
    options = replace(settings.options, k=k)
    stages = Stages(described, replace(settings, options=options, target="outcome"))
    grouping = stages.macrostates().grouping
    fixed = (replace(treatment, values=np.full(len(sample), float(code))) for code in (0, arm))
    return [grouping.label(stages.encoder.transform([*sample.covariates, one])) for one in fixed]
