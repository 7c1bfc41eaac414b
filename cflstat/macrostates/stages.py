"""The steps from a sample to macrostates and scores, each with a random stream of its own."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cflstat._base.folds import MOST_TRAINING_ROWS, SCORE_FOLDS, deal_covering, scatter
from cflstat._base.runtime import stream
from cflstat.data.sample import Sample
from cflstat.infer.assignment import design_chances, weights_follow_arms
from cflstat.infer.diagnostics import check_overlap
from cflstat.infer.panel import panel_scores
from cflstat.infer.scores import PanelScores, Scores
from cflstat.infer.strata import WithinStrata
from cflstat.learn.conditional import Conditional, fit_conditional
from cflstat.learn.effect import MOST_EFFECT_ROWS, EffectTask, learn_effect_groups
from cflstat.learn.features import Encoder, Features
from cflstat.learn.macrostates import learn_macrostates, make_task
from cflstat.learn.model import Learned
from cflstat.learn.networks.training import find_device
from cflstat.learn.nuisance import CrossFitter, Nuisance, Predictions, stratum_levels
from cflstat.learn.partition import feasible_share
from cflstat.learn.predictors import probabilities
from cflstat.learn.sparse.basis import Basis, build_basis
from cflstat.learn.task import Options, Task
from cflstat.macrostates.records import Settings


@dataclass(eq=False)
class Stages:
    """`nuisance` holds the models behind the latest scores."""

    sample: Sample
    settings: Settings
    nuisance: Nuisance | None = None

    def __post_init__(self) -> None:
        find_device(self.settings.options.device)  # whether or not the first stage needs it

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.fit(self.sample.covariates, self.sample.terms)

    @cached_property
    def adjusting_encoder(self) -> Encoder:
        adjusters, sample = self.sample.adjusters, self.sample
        return (
            self.encoder if adjusters is sample.covariates else Encoder.fit(adjusters, sample.terms)
        )

    @cached_property
    def features(self) -> Features:
        return self.encoder.transform(self.sample.covariates)

    @cached_property
    def basis(self) -> Basis:
        return build_basis(self.features)

    @cached_property
    def scores(self) -> Scores | PanelScores:
        return self.scores_for(np.array([measure.values for measure in self.sample.measures()]))

    @cached_property
    def weighted_shares(self) -> bool:
        """Whether the arms' shares are of weight. In a trial, chance alone must not move them."""
        return self.settings.study.propensity == "estimate" or weights_follow_arms(self.sample)

    def scores_for(self, outcomes: np.ndarray) -> Scores | PanelScores:
        sample = self.sample
        if sample.absorb:
            return panel_scores(sample, outcomes)
        known = self.settings.study.propensity != "estimate"
        variables = modelled_variables(sample, outcomes)
        fitted = self.cross_fit(variables, design_chances(sample, self.weighted_shares), known)
        scores = make_scores(sample, outcomes, fitted, known)
        if not known:
            check_overlap(sample, scores)
        return scores

    def cross_fit(self, variables: np.ndarray, chances: np.ndarray, known: bool) -> Predictions:
        sample, rng = self.sample, stream(self.settings.seed, "scores")
        features, basis = self.features, self.basis
        if self.adjusting_encoder is not self.encoder:
            features = self.adjusting_encoder.transform(sample.adjusters)
            basis = build_basis(features)
        arm, device, fits = sample.assigned, self.settings.options.device, []
        # In a small sample the folds alone move an estimate, so several deals are averaged.
        for _ in range(np.clip(1_500 // len(sample), 1, 3)):
            fold = deal_covering(sample.units, arm, SCORE_FOLDS, rng)
            fitter = CrossFitter(features, basis, arm, sample.weights, fold, rng, device)
            self.nuisance = fitter.fit(variables, chances, known)
            fits.append(self.nuisance.predict(features, fold, chances))
            if len(sample.adjusters) > len(sample.covariates):
                for values, means in zip(variables, fits[-1].means, strict=True):
                    residual = values - means[np.arange(len(arm)), arm]
                    means += stratum_levels(residual, sample.stratum, sample.weights, fold)[:, None]
        if len(fits) == 1:
            return fits[0]
        return Predictions(*(np.mean(part, axis=0) for part in zip(*fits, strict=True)))

    def macrostates(self) -> Learned:
        options, rng = self.settings.options, stream(self.settings.seed, "macrostates")
        if self.settings.target == "outcome":
            return learn_macrostates(self.task, options, rng, self._least_share)
        return self.effect_macrostates(options)

    def effect_macrostates(self, options: Options) -> Learned:
        rng = stream(self.settings.seed, "macrostates")
        return learn_effect_groups(self._effect_task, options, rng, self._least_share)

    def out_of_fold(self, learned: Learned, labels: np.ndarray) -> np.ndarray:
        """The final `labels`, as models that never saw the row's unit would give them."""
        if learned.grouping.k == 1:
            return labels
        units = self.sample.units
        kin = np.full(units.max() + 1, -1)
        kin[units[self._pool]] = np.arange(len(self._pool))
        unseen = learned.out_of_fold(self.features, kin[units], labels)
        # A row that outweighs the rest of a group must cost its own group the interval, no other.
        mass = self.sample.weights**2
        dominant = mass > np.bincount(labels, mass)[labels] / 2
        return np.where(dominant, labels, unseen)

    @property
    def chance_options(self) -> Options:
        """The options, with the network in place of a learner that predicts only means."""
        options = self.settings.options
        means_only = hasattr(options.learner, "fit") and not hasattr(
            options.learner, "predict_proba"
        )
        return replace(options, learner=None) if means_only else options

    @cached_property
    def conditional(self) -> Conditional:
        """The model of the outcome's distribution from which `macrostates` starts."""
        return fit_conditional(
            self.task, self.chance_options, stream(self.settings.seed, "macrostates")
        )

    def chances(self) -> np.ndarray:
        """Its estimates for the training rows."""
        return probabilities(self.conditional.predictor, self.task.features)

    @cached_property
    def training_rows(self) -> np.ndarray:
        """The rows of `task`."""
        return scatter(len(self.sample), MOST_TRAINING_ROWS)

    @cached_property
    def _pool(self) -> np.ndarray:
        """The rows that the macrostate model trains on."""
        if self.settings.target == "outcome":
            return self.training_rows
        return scatter(len(self.sample), self.basis.affordable_rows(MOST_EFFECT_ROWS))

    @cached_property
    def _least_share(self) -> float:
        """A macrostate should hold about 25 rows of the smallest arm, where k allows."""
        if self.sample.treatment is None:
            return 0.0
        wanted = max(25 / np.bincount(self.sample.assigned).min(), 0.02)
        return feasible_share(wanted, self.settings.options.k or 1)

    @cached_property
    def task(self) -> Task:
        sample, rng = self.sample, stream(self.settings.seed, "bins")
        return make_task(
            self.features,
            sample.outcomes,
            sample.assigned,
            sample.weights,
            sample.units,
            self.settings.options,
            rng,
        )

    @cached_property
    def _effect_task(self) -> EffectTask:
        weights, rows = self.sample.weights, self._pool
        views, masses = [], []
        for measure, arm in self.scores.columns:
            one = self.scores.partialled(measure, arm)
            lever, left = one.assignment, one.outcome - one.effect(weights) * one.treatment
            if self.sample.small_strata is not None:
                left = WithinStrata.of(lever * left, lever, self.sample.small_strata)(lever * left)
                left = np.divide(left, lever, out=np.zeros(len(left)), where=lever != 0)
            uptake = (weights * lever) @ one.treatment / (weights @ lever**2)
            scale = uptake * (self.scores.outcomes[measure].std() or 1)
            informative = np.abs(lever) > 1e-6
            views.append(np.divide(left, lever * scale, out=np.zeros(len(left)), where=informative))
            masses.append(weights * lever**2 * informative)
        return EffectTask(
            self.features.take(rows),
            self.basis,
            np.array(views)[:, rows],
            np.array(masses)[:, rows],
            weights[rows],
            np.unique(self.sample.units[rows], return_inverse=True)[1],
            self.sample.assigned[rows],
        )


def modelled_variables(sample: Sample, outcomes: np.ndarray) -> np.ndarray:
    """The outcomes and, with an instrument, the treatment taken."""
    return outcomes if sample.instrument is None else np.vstack([outcomes, sample.arm])


def make_scores(sample: Sample, outcomes: np.ndarray, fitted: Predictions, known: bool) -> Scores:
    means, chances = fitted.means[: len(outcomes)], fitted.chances
    blocked = sample.small_strata is not None
    scores = Scores(outcomes, means, sample.assigned, chances, known, blocked=blocked)
    if sample.instrument is None:
        return scores
    return replace(scores, taken=sample.arm.astype(float), uptake=fitted.means[-1])
