"""The steps from a sample to macrostates and scores. Importing this loads torch.

Each step has a random stream of its own, so no result depends on which steps ran before it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cflstat._base.folds import MOST_TRAINING_ROWS, subsample_rows
from cflstat._base.runtime import stream
from cflstat.data.sample import Sample
from cflstat.designs.design import Scored
from cflstat.designs.encoded import EncodedSample
from cflstat.infer.pseudo_outcomes import pseudo_outcomes
from cflstat.infer.scores import Scores
from cflstat.learn.conditional import Conditional, fit_conditional
from cflstat.learn.effect import MOST_EFFECT_ROWS, EffectTask, learn_effect_groups
from cflstat.learn.features import Encoder, Features
from cflstat.learn.macrostates import learn_macrostates, make_task
from cflstat.learn.model import Learned
from cflstat.learn.networks.training import find_device
from cflstat.learn.partition import feasible_share
from cflstat.learn.predictors import probabilities
from cflstat.learn.task import Options, Task
from cflstat.macrostates.records import Settings

# A macrostate should expect so many rows of the smallest arm, for its effect to have an interval,
# and hold at least this share of all rows, to be worth reporting.
_WANTED_ARM_ROWS = 25
_LEAST_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Stages:
    """`given_encoder` codes these rows as those of a larger sample are coded."""

    sample: Sample
    settings: Settings
    given_encoder: Encoder | None = None

    def __post_init__(self) -> None:
        find_device(self.settings.options.device)  # whether or not the first stage needs it

    @cached_property
    def encoded(self) -> EncodedSample:
        return EncodedSample(self.sample, self.given_encoder)

    @property
    def encoder(self) -> Encoder:
        return self.encoded.encoder

    @property
    def features(self) -> Features:
        return self.encoded.features

    @cached_property
    def scored(self) -> Scored:
        settings = self.settings
        return settings.design.score(self.encoded, settings.seed, settings.options.device)

    @property
    def scores(self) -> Scores:
        return self.scored.scores

    def macrostates(self) -> Learned:
        options = self.settings.options
        if self.settings.from_effects:
            return self.effect_macrostates(options)
        rng = stream(self.settings.seed, "macrostates")
        return learn_macrostates(self.task, options, rng, self._least_share)

    def effect_macrostates(self, options: Options) -> Learned:
        rng = stream(self.settings.seed, "macrostates")
        return learn_effect_groups(self._effect_task, options, rng, self._least_share)

    def out_of_fold(self, learned: Learned, labels: np.ndarray) -> np.ndarray:
        """The final `labels`, as models that never saw the row's unit would give them."""
        if learned.grouping.k == 1:
            return labels
        units, trained_on = self.sample.units, self._learning_rows
        training_row = np.full(units.max() + 1, -1)
        training_row[units[trained_on]] = np.arange(len(trained_on))
        out_of_fold = learned.out_of_fold(self.features, training_row[units], labels)
        # A row that outweighs the rest of a group must cost its own group the interval, no other.
        squared_weights = self.sample.weights**2
        dominant = squared_weights > np.bincount(labels, squared_weights)[labels] / 2
        return np.where(dominant, labels, out_of_fold)

    @property
    def distribution_options(self) -> Options:
        """The options, with the network in place of a learner that predicts only means."""
        options = self.settings.options
        if hasattr(options.learner, "fit") and not hasattr(options.learner, "predict_proba"):
            return replace(options, learner=None)
        return options

    @cached_property
    def conditional(self) -> Conditional:
        """The model of the outcome's distribution from which `macrostates` starts."""
        rng = stream(self.settings.seed, "macrostates")
        return fit_conditional(self.task, self.distribution_options, rng)

    def probabilities(self) -> np.ndarray:
        """Its estimates for the training rows."""
        return probabilities(self.conditional.predictor, self.task.features)

    @cached_property
    def training_rows(self) -> np.ndarray:
        """The rows of `task`."""
        return subsample_rows(len(self.sample), MOST_TRAINING_ROWS)

    @cached_property
    def task(self) -> Task:
        sample = self.sample
        return make_task(
            self.features,
            sample.outcomes,
            sample.assigned,
            sample.weights,
            sample.units,
            self.settings.options,
            stream(self.settings.seed, "bins"),
        )

    @cached_property
    def _learning_rows(self) -> np.ndarray:
        """The rows that macrostates are learned from."""
        if not self.settings.from_effects:
            return self.training_rows
        return subsample_rows(
            len(self.sample), self.encoded.basis.affordable_rows(MOST_EFFECT_ROWS)
        )

    @property
    def _least_share(self) -> float:
        if self.sample.treatment is None:
            return 0.0
        wanted = max(_WANTED_ARM_ROWS / np.bincount(self.sample.assigned).min(), _LEAST_SHARE)
        return feasible_share(wanted, self.settings.options.k or 1)

    @cached_property
    def _effect_task(self) -> EffectTask:
        sample, rows = self.sample, self._learning_rows
        outcomes, weights = pseudo_outcomes(sample, self.scores)
        return EffectTask(
            self.features.take(rows),
            self.encoded.basis,
            outcomes[:, rows],
            weights[:, rows],
            sample.weights[rows],
            np.unique(sample.units[rows], return_inverse=True)[1],
            sample.assigned[rows],
        )
