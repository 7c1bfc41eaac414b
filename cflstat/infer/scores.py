"""What a design must supply for every question to work: each row's part in an effect.

An estimand is named by its weights: "ATE", "ATT", "ATC" or "overlap". A measure is one numeric
outcome, and arm 0 is the control arm. Scores are before sampling weights.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg, call
from cflstat.data.sample import Sample
from cflstat.infer.covariance import InfluenceEstimate, stack
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.infer.regression.projection import project_ratio

# A row has almost no counterpart in an arm whose propensity is below this, where its inverse weight
# passes 50. An arm that is small everywhere must also be below a tenth of its overall share.
_LEAST_PROPENSITY = 0.02
_TIMES_BELOW_SHARE = 10


@dataclass(frozen=True, eq=False)
class Residuals:
    """Assignment Z, treatment D and outcome Y, each less what the covariates predict of it.

    Their moment is Robinson's (1988), sum(Z Y) / sum(Z D). Without an instrument, Z is D.
    """

    assignment: np.ndarray
    treatment: np.ndarray
    outcome: np.ndarray

    def effect(self, weights: np.ndarray) -> float:
        weighted = weights * self.assignment
        return float(weighted @ self.outcome / (weighted @ self.treatment))

    def within(self, rows: np.ndarray) -> Residuals:
        """With every row that is not marked set to zero."""
        if rows.all():
            return self
        return Residuals(self.assignment * rows, self.treatment * rows, self.outcome * rows)

    def moment(self) -> Moment:
        riesz = self.assignment
        return Moment(riesz * self.outcome, riesz * self.treatment, riesz, contrast=True)

    def first_stage(self) -> Moment:
        """sum(Z D) / sum(Z^2)."""
        riesz = self.assignment
        return Moment(riesz * self.treatment, riesz**2, riesz, contrast=True)


class Scores(ABC):
    """A design implements the abstract methods. The others suit any effect that is a mean score.

    `outcomes` is measures by rows. `assigned` is what was (as good as) randomised: each row's arm,
    or its value of the instrument.
    """

    outcomes: np.ndarray
    assigned: np.ndarray
    # Whether the overall effect is the mean of the groups' effects, weighted by `denominator`.
    collapsible: ClassVar[bool] = True

    @property
    @abstractmethod
    def arms(self) -> int:
        """How many values `assigned` takes."""

    @abstractmethod
    def residuals(self, measure: int, arm: int) -> Residuals:
        """For the comparison of `arm` with the control arm. Rows of other arms may be zero."""

    @abstractmethod
    def moment(self, measure: int, arm: int, estimand: str) -> Moment:
        """The terms of the effect of `arm` on `measure`."""

    @abstractmethod
    def population(self, arm: int, estimand: str) -> np.ndarray:
        """Each row's weight in the population that the estimand describes. None is negative."""

    @abstractmethod
    def balancing_weights(self, arm: int, side: int, estimand: str) -> np.ndarray:
        """Weights that make the rows assigned to `side` (`arm` or 0) stand for that population."""

    @abstractmethod
    def control_weights(self, arm: int, estimand: str) -> np.ndarray:
        """The weights of the mean outcome of the untreated."""

    @abstractmethod
    def by_arm(self, purpose: str) -> AipwScores:
        """Scores for each arm's own outcome level, or an error that names the `purpose`."""

    @property
    def columns(self) -> list[tuple[int, int]]:
        """Every (measure, arm) whose effect against the control arm is estimated."""
        measures = range(len(self.outcomes))
        return [(measure, arm) for measure in measures for arm in range(1, self.arms)]

    @property
    def assignment(self) -> Assignment | None:
        """The propensities, if the design has any."""
        return None

    def denominator(self, arm: int, estimand: str) -> np.ndarray:
        """That of `moment`, which is the same for every measure."""
        return self.moment(0, arm, estimand).denominator

    def membership(self, arm: int, estimand: str) -> np.ndarray:
        """Each row's expected weight in the effect."""
        return self.population(arm, estimand)

    def first_stage(self) -> Moment | None:
        """The instrument's effect on the treatment taken, if there is an instrument."""
        return None

    def ignoring_strata(self) -> Scores:
        """With every arm's rows in the population, as they are outside small strata."""
        return self

    def in_groups(
        self, sample: Sample, labels: np.ndarray, k: int, moments: list[Moment]
    ) -> InfluenceEstimate:
        """The effect in each of k fixed groups, column by column. `moments` are the columns'."""
        return stack([group_ratios(moment, labels, k, sample.sampling) for moment in moments])

    def vcov_kinds(self, sample: Sample, labels: np.ndarray) -> tuple[str, str]:
        """The standard errors that `in_groups` gives for these groups, and for all rows as one."""
        return "jackknife", "jackknife"

    def projection(
        self, sample: Sample, rows: np.ndarray, terms: np.ndarray, estimand: str
    ) -> InfluenceEstimate:
        """For each column, the coefficients of an effect that is linear in `terms`.

        `sample` and `terms` (rows by terms) hold only the `rows`.
        """
        parts = []
        for column in self.columns:
            if estimand == "overlap":
                residuals = self.residuals(*column)
                outcome, treatment = residuals.outcome, residuals.treatment
                instrument = residuals.assignment
            else:
                moment = self.moment(*column, estimand)
                outcome, treatment = moment.numerator, moment.denominator
                instrument = np.ones(len(outcome))
            variables = (outcome[rows], treatment[rows], instrument[rows])
            parts.append(project_ratio(sample, terms, *variables))
        return stack(parts)


def no_arm_levels(purpose: str, option: str) -> CflstatError:
    """What `Scores.by_arm` raises in a design, chosen by `option`, that gives only differences."""
    return CflstatError(
        f"{purpose} needs each arm's own outcome level, which a fit with {arg(option)} does not"
        f" estimate. Use {call('effects')} or {call('contrasts')}, or refit without it."
    )


@dataclass(frozen=True, eq=False)
class Assignment:
    """Each row's `assigned` arm, and its `propensity` for every arm: `known`, or estimated."""

    assigned: np.ndarray
    propensity: np.ndarray
    known: bool

    def compared(self, arm: int) -> np.ndarray:
        """The rows in `arm` or in the control arm."""
        return (self.assigned == arm) | (self.assigned == 0)

    def pairwise_propensity(self, arm: int) -> np.ndarray:
        """The probability of `arm` for a row that is in it or in the control arm."""
        return self.propensity[:, arm] / (self.propensity[:, arm] + self.propensity[:, 0])

    def scarce_arms(self) -> np.ndarray:
        """Rows by arms: where a row has almost no counterpart in the arm."""
        shares = np.bincount(self.assigned) / len(self.assigned)
        return self.propensity < np.minimum(_LEAST_PROPENSITY, shares / _TIMES_BELOW_SHARE)


@dataclass(frozen=True, eq=False)
class AipwScores(Scores):
    """Augmented inverse-probability weighting (Robins, Rotnitzky and Zhao 1994).

    `means` is measures by rows by arms: the cross-fitted m_a(x) = E[Y | x, arm a]. `blocked` says
    that there are small strata, within which a third arm's rows have no part in a comparison.
    """

    outcomes: np.ndarray
    means: np.ndarray
    assigned: np.ndarray
    propensity: np.ndarray
    known: bool
    blocked: bool = False

    @property
    def arms(self) -> int:
        return self.propensity.shape[1]

    @property
    def assignment(self) -> Assignment:
        return Assignment(self.assigned, self.propensity, self.known)

    def residuals(self, measure: int, arm: int) -> Residuals:
        """D - e and Y - e m_1 - (1 - e) m_0, where e is the pairwise propensity."""
        e, compared = self.assignment.pairwise_propensity(arm), self.assignment.compared(arm)
        y, means = self.outcomes[measure], self.means[measure]
        treatment = compared * ((self.assigned == arm) - e)
        outcome = compared * (y - e * means[:, arm] - (1 - e) * means[:, 0])
        return Residuals(treatment, treatment, outcome)

    def moment(self, measure: int, arm: int, estimand: str) -> Moment:
        """For the ATE, m_1 - m_0 + D (Y - m_1) / e_1 - (1 - D) (Y - m_0) / e_0.

        The ATT and ATC have the scores of Hahn (1998). Overlap weights (Li, Morgan and Zaslavsky
        2018) have Robinson's, (D - e) (Y - m) over (D - e)^2.
        """
        y, means = self.outcomes[measure], self.means[measure]
        predicted = self.population(arm, estimand) * (means[:, arm] - means[:, 0])
        if estimand == "overlap":
            return replace(self.residuals(measure, arm).moment(), predicted=predicted)
        treated = self.arm_mean(y, means[:, arm], arm, arm, estimand)
        control = self.arm_mean(y, means[:, 0], arm, 0, estimand)
        assert treated.riesz is not None
        assert control.riesz is not None
        return Moment(
            numerator=treated.numerator - control.numerator,
            denominator=treated.denominator,
            riesz=treated.riesz - control.riesz,
            predicted=predicted,
            contrast=True,
        )

    def arm_mean(
        self, values: np.ndarray, predicted: np.ndarray, arm: int, side: int, estimand: str
    ) -> Moment:
        """The mean that `values` would have in the population if everyone were on `side`.

        numerator = population * predicted + balancing weight * (values - predicted)
        """
        population = self.population(arm, estimand)
        riesz = self.balancing_weights(arm, side, estimand)
        modelled = population * predicted
        return Moment(modelled + riesz * (values - predicted), population, riesz, modelled)

    def population(self, arm: int, estimand: str) -> np.ndarray:
        assignment = self.assignment
        if estimand == "overlap":
            residual = (self.assigned == arm) - assignment.pairwise_propensity(arm)
            return assignment.compared(arm) * residual**2
        if estimand == "ATT":
            return (self.assigned == arm).astype(float)
        if estimand == "ATC":
            return (self.assigned == 0).astype(float)
        if self.blocked:
            return assignment.compared(arm) / (self.propensity[:, arm] + self.propensity[:, 0])
        return np.ones(len(self.assigned))

    def denominator(self, arm: int, estimand: str) -> np.ndarray:
        return self.population(arm, estimand)

    def balancing_weights(self, arm: int, side: int, estimand: str) -> np.ndarray:
        """h(x) / e_side(x), where h is the estimand's tilting function."""
        on_side = self.assigned == side
        if estimand == "overlap":
            e = self.assignment.pairwise_propensity(arm)
            return on_side * (e if side == 0 else 1 - e)
        if estimand == "ATE":
            return on_side / self.propensity[:, side]
        focal_arm = arm if estimand == "ATT" else 0
        return on_side * self.propensity[:, focal_arm] / self.propensity[:, side]

    def control_weights(self, arm: int, estimand: str) -> np.ndarray:
        return self.balancing_weights(arm, 0, estimand)

    def by_arm(self, purpose: str) -> AipwScores:
        return self

    def ignoring_strata(self) -> AipwScores:
        return replace(self, blocked=False)
