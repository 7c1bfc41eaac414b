"""Whom each group's effect is about: its share of the population, and its control mean."""

from dataclasses import dataclass

import numpy as np

from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.groups import group_sums
from cflstat.infer.scores import Scores


@dataclass(frozen=True, eq=False)
class ControlSums:
    """Columns by groups: the untreated rows' weight, and their weighted outcomes. They add up."""

    weight: np.ndarray
    outcome: np.ndarray

    @classmethod
    def of(
        cls, scores: Scores, weights: np.ndarray, labels: np.ndarray, k: int, estimand: str
    ) -> ControlSums:
        weight, outcome = [], []
        for measure, arm in scores.columns:
            control_weights = weights * scores.control_weights(arm, estimand)
            weight.append(group_sums(labels, k, control_weights))
            outcome.append(group_sums(labels, k, control_weights * scores.outcomes[measure]))
        return cls(np.array(weight), np.array(outcome))

    def __add__(self, other: ControlSums) -> ControlSums:
        return ControlSums(self.weight + other.weight, self.outcome + other.outcome)

    @property
    def means(self) -> np.ndarray:
        return self.outcome / np.where(self.weight > 0, self.weight, np.nan)


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """Effects under one estimand, with each group's share of its population and control mean."""

    effects: VcovEstimate
    shares: np.ndarray
    control_means: np.ndarray

    @classmethod
    def of(
        cls, effects: VcovEstimate, population: np.ndarray, controls: ControlSums
    ) -> GroupEffects:
        """`population` is columns by groups, and holds the sums of the effects' denominators."""
        return cls(effects, population_shares(population).ravel(), controls.means.ravel())


def population_shares(population: np.ndarray) -> np.ndarray:
    return population / population.sum(axis=1, keepdims=True)
