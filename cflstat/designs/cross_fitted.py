"""What the designs with a propensity share: doubly robust scores from cross-fitted models."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cflstat.data.sample import Sample
from cflstat.designs.assignment import design_propensity, weighted_propensity
from cflstat.designs.design import Design, Scored
from cflstat.designs.encoded import EncodedSample
from cflstat.infer.overlap import check_overlap
from cflstat.infer.scores import AipwScores, Assignment, Scores
from cflstat.learn.features import Features

if TYPE_CHECKING:
    from cflstat.designs.adjustment import AdjustmentModels


class CrossFitted(Design):
    @property
    @abstractmethod
    def known_propensity(self) -> bool: ...

    @abstractmethod
    def shares_by_weight(self, sample: Sample) -> bool:
        """Whether the arms' shares within strata are shares of weight, and not of rows."""

    def modelled(self, sample: Sample) -> np.ndarray:
        """Variables by rows: what is predicted in each arm."""
        return np.array([measure.values for measure in sample.measures()])

    def scores_from(
        self, sample: Sample, variables: np.ndarray, means: np.ndarray, propensity: np.ndarray
    ) -> Scores:
        """`means` holds the predictions of the `modelled` variables."""
        return self.aipw(sample, variables, means, propensity)

    def aipw(
        self, sample: Sample, variables: np.ndarray, means: np.ndarray, propensity: np.ndarray
    ) -> AipwScores:
        blocked = sample.small_strata is not None
        known = self.known_propensity
        return AipwScores(variables, means, sample.assigned, propensity, known, blocked)

    def score(self, encoded: EncodedSample, seed: int, device: str) -> Scored:
        from cflstat.designs.adjustment import cross_fit  # loads torch

        sample, known = encoded.sample, self.known_propensity
        by_weight = self.shares_by_weight(sample)
        if by_weight:
            shares = weighted_propensity(sample)
        else:
            shares = design_propensity(sample, sample.arm_counts(weighted=False))
        variables = self.modelled(sample)
        (means, propensity), models = cross_fit(
            encoded, variables, shares, known=known, seed=seed, device=device
        )
        if not known:
            check_overlap(sample, Assignment(sample.assigned, propensity, known))
        scores = self.scores_from(sample, variables, means, propensity)
        return Scored(scores, _FurtherRows(self, models, by_weight))


@dataclass(frozen=True, eq=False)
class _FurtherRows:
    design: CrossFitted
    models: AdjustmentModels
    by_weight: bool

    def scores(
        self, sample: Sample, features: Features, fold: np.ndarray, arm_counts: np.ndarray
    ) -> Scores:
        shares = design_propensity(sample, arm_counts)
        means, propensity = self.models.predict(sample, features, fold, shares)
        return self.design.scores_from(sample, self.design.modelled(sample), means, propensity)
