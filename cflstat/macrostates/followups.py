"""Questions about a fit that need models of their own: other outcomes, spread, switching."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat._base.runtime import stream
from cflstat.data.account import RowAccount
from cflstat.data.checks import check_arms, check_size
from cflstat.data.column import Column
from cflstat.data.sample import Sample, with_outcomes
from cflstat.designs.adjustment import cross_fit
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.heterogeneity import heterogeneity_test
from cflstat.infer.hypotheses import Statistic
from cflstat.infer.scores import AipwScores
from cflstat.macrostates.records import Settings
from cflstat.macrostates.stages import Stages


def for_outcomes(
    estimator: EffectEstimator, settings: Settings, outcomes: Sequence[Column]
) -> tuple[EffectEstimator, RowAccount]:
    """The same groups, with scores for other outcomes."""
    sample, kept, account = with_outcomes(estimator.sample, outcomes)
    check_size(sample, None)
    check_arms(sample)
    scores, groups = Stages(sample, settings).scores, estimator.groups.take(kept)
    return EffectEstimator(sample, scores, groups, estimator.estimand), account


def distribution_test(
    estimator: EffectEstimator, scores: AipwScores, settings: Settings
) -> Statistic:
    """That treatment shifts every outcome by the same constant.

    Then its effect on the mean does not vary, and it has none on the absolute residual. The exp-LM
    test covers both. The mean of a binary outcome is its whole distribution.
    """
    encoded = Stages(estimator.sample, settings).encoded
    dispersions = np.array(
        [
            _dispersion(scores, measure, estimator.sample.weights)
            for measure, outcome in enumerate(scores.outcomes)
            if len(np.unique(outcome)) > 2
        ]
    )
    unaffected = None
    if len(dispersions):
        seed, device = settings.seed, settings.options.device
        predictions, _ = cross_fit(
            encoded, dispersions, scores.propensity, known=True, seed=seed, device=device
        )
        unaffected = replace(scores, outcomes=dispersions, means=predictions.means)
    rng = stream(settings.seed, "distribution")
    return heterogeneity_test(estimator, encoded.dictionary, rng, unaffected)


def _dispersion(scores: AipwScores, measure: int, weights: np.ndarray) -> np.ndarray:
    """|r| - mean(sign r) r, where r is the residual under a constant effect for each arm.

    The second term makes the mean's derivative in that effect zero, so that the effect's
    estimation error does not matter (Neyman orthogonality).
    """
    effects = [scores.residuals(measure, arm).effect(weights) for arm in range(1, scores.arms)]
    shifts = np.r_[0, effects]
    untreated = ((scores.means[measure] - shifts) * scores.propensity).sum(axis=1)
    residual = scores.outcomes[measure] - shifts[scores.assigned] - untreated
    return np.abs(residual) - np.average(np.sign(residual), weights=weights) * residual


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
