"""A study with a two-valued instrument."""

from dataclasses import dataclass, replace

import numpy as np

from cflstat.data.sample import Sample
from cflstat.designs.cross_fitted import CrossFitted
from cflstat.designs.design import Assumption, Estimand, Weighting
from cflstat.infer.ratios import Moment
from cflstat.infer.scores import AipwScores, Assignment, Residuals, Scores, no_arm_levels

# A row whose predicted compliance is negative, by the model's error, keeps this much weight.
_LEAST_COMPLIANCE = 1e-6


@dataclass(frozen=True)
class Instrument(CrossFitted):
    """The local average treatment effect (Imbens and Angrist 1994): that on compliers.

    `assignment` is the design by which the instrument itself was assigned.
    """

    assignment: CrossFitted

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        return (*self.assignment.assumptions, Assumption.EXCLUSION_AND_MONOTONICITY)

    @property
    def default_estimand(self) -> str:
        return self.assignment.default_estimand

    @property
    def known_propensity(self) -> bool:
        return self.assignment.known_propensity

    def estimand(self, name: str) -> Estimand:
        return Estimand(Weighting(name), compliers=True)

    def shares_by_weight(self, sample: Sample) -> bool:
        return self.assignment.shares_by_weight(sample)

    def modelled(self, sample: Sample) -> np.ndarray:
        """The outcomes, and lastly the treatment taken."""
        return np.vstack([super().modelled(sample), sample.arm])

    def scores_from(
        self, sample: Sample, variables: np.ndarray, means: np.ndarray, propensity: np.ndarray
    ) -> InstrumentScores:
        return InstrumentScores(
            reduced_form=self.aipw(sample, variables[:-1], means[:-1], propensity),
            uptake=self.aipw(sample, variables[-1:], means[-1:], propensity),
        )


@dataclass(frozen=True, eq=False)
class InstrumentScores(Scores):
    """LATE = the instrument's effect on the outcome / its effect on the treatment taken.

    Both effects have doubly robust scores (Tan 2006): `reduced_form` and `uptake`.
    """

    reduced_form: AipwScores
    uptake: AipwScores

    @property
    def outcomes(self) -> np.ndarray:  # type: ignore[override]
        return self.reduced_form.outcomes

    @property
    def assigned(self) -> np.ndarray:  # type: ignore[override]
        return self.reduced_form.assigned

    @property
    def arms(self) -> int:
        return self.reduced_form.arms

    @property
    def assignment(self) -> Assignment:
        return self.reduced_form.assignment

    def residuals(self, measure: int, arm: int) -> Residuals:
        treatment = self.uptake.residuals(0, arm).outcome
        return replace(self.reduced_form.residuals(measure, arm), treatment=treatment)

    def moment(self, measure: int, arm: int, estimand: str) -> Moment:
        on_outcome = self.reduced_form.moment(measure, arm, estimand)
        on_uptake = self.uptake.moment(0, arm, estimand)
        return replace(on_outcome, denominator=on_uptake.numerator, predicted=None)

    def first_stage(self) -> Moment:
        return self.residuals(0, 1).first_stage()

    def population(self, arm: int, estimand: str) -> np.ndarray:
        return self.reduced_form.population(arm, estimand)

    def membership(self, arm: int, estimand: str) -> np.ndarray:
        """Times the row's predicted probability of being a complier."""
        shift = self.uptake.means[0, :, 1] - self.uptake.means[0, :, 0]
        compliance = np.maximum(shift * np.sign(shift.sum()), _LEAST_COMPLIANCE)
        return self.population(arm, estimand) * compliance

    def balancing_weights(self, arm: int, side: int, estimand: str) -> np.ndarray:
        return self.reduced_form.balancing_weights(arm, side, estimand)

    def control_weights(self, arm: int, estimand: str) -> np.ndarray:
        """All who took no treatment, whatever their instrument."""
        return self.uptake.outcomes[0] == 0

    def ignoring_strata(self) -> InstrumentScores:
        return InstrumentScores(self.reduced_form.ignoring_strata(), self.uptake.ignoring_strata())

    def by_arm(self, purpose: str) -> AipwScores:
        raise no_arm_levels(purpose, "instrument")
