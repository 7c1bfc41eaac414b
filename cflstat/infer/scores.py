"""Each row's contribution to an effect, from cross-fitted predictions."""

from dataclasses import dataclass, replace

import numpy as np

from cflstat.infer.ratios import Moment

ESTIMANDS = ("ATE", "ATT", "overlap")


@dataclass(frozen=True, eq=False)
class Partialled:
    """Assignment, treatment and outcome, each less what the covariates predict of it.

    Their moment is Robinson's: sum(assignment * outcome) / sum(assignment * treatment).
    """

    assignment: np.ndarray
    treatment: np.ndarray
    outcome: np.ndarray

    def effect(self, weights: np.ndarray) -> float:
        weighted = weights * self.assignment
        return float(weighted @ self.outcome / (weighted @ self.treatment))

    def within(self, rows: np.ndarray) -> Partialled:
        """With every row that is not marked set to zero."""
        if rows.all():
            return self
        return Partialled(self.assignment * rows, self.treatment * rows, self.outcome * rows)

    def moment(self) -> Moment:
        riesz = self.assignment
        return Moment(riesz * self.outcome, riesz * self.treatment, riesz, contrast=True)

    def first_stage(self) -> Moment:
        riesz = self.assignment
        return Moment(riesz * self.treatment, riesz**2, riesz, contrast=True)


@dataclass(frozen=True, eq=False)
class Scores:
    """`outcomes` is measures by rows, and `means` their predictions by assigned arm.

    With an instrument, `assigned` is the instrument, `taken` the treatment, and `uptake` its
    prediction. `known` says that `chances` come from the design. `blocked` says that there are
    small strata, within which a third arm's rows have no part in a comparison.
    """

    outcomes: np.ndarray
    means: np.ndarray
    assigned: np.ndarray
    chances: np.ndarray
    known: bool
    taken: np.ndarray | None = None
    uptake: np.ndarray | None = None
    blocked: bool = False

    @property
    def columns(self) -> list[tuple[int, int]]:
        """Every (measure, arm) whose effect against the control arm is estimated."""
        arms = range(1, self.chances.shape[1])
        return [(measure, arm) for measure in range(len(self.outcomes)) for arm in arms]

    def chance(self, arm: int) -> np.ndarray:
        """The chance of `arm` for a row that is in it or in the control arm."""
        return self.chances[:, arm] / (self.chances[:, arm] + self.chances[:, 0])

    def compared(self, arm: int) -> np.ndarray:
        """The rows in `arm` or in the control arm."""
        return (self.assigned == arm) | (self.assigned == 0)

    def partialled(self, measure: int, arm: int) -> Partialled:
        chance, compared = self.chance(arm), self.compared(arm)

        def unexplained(values: np.ndarray, means: np.ndarray) -> np.ndarray:
            return compared * (values - chance * means[:, arm] - (1 - chance) * means[:, 0])

        assignment = compared * ((self.assigned == arm) - chance)
        treatment = assignment
        if self.taken is not None and self.uptake is not None:
            treatment = unexplained(self.taken, self.uptake)
        outcome = unexplained(self.outcomes[measure], self.means[measure])
        return Partialled(assignment, treatment, outcome)

    def moment(self, measure: int, arm: int, estimand: str) -> Moment:
        """With an instrument, the effect on the outcome over the effect on uptake."""
        means = self.means[measure]
        if estimand == "overlap":
            moment = self.partialled(measure, arm).moment()
            if self.taken is not None:
                return moment
            gain = self.population(arm, estimand) * (means[:, arm] - means[:, 0])
            return replace(moment, predicted=gain)
        effect = self._doubly_robust(self.outcomes[measure], means, arm, estimand)
        if self.taken is None or self.uptake is None:
            return effect
        first_stage = self._doubly_robust(self.taken, self.uptake, arm, estimand)
        return replace(effect, denominator=first_stage.numerator, predicted=None)

    def population(self, arm: int, estimand: str) -> np.ndarray:
        """Each row's weight in the population that the estimand describes."""
        if estimand == "overlap":
            return self.compared(arm) * ((self.assigned == arm) - self.chance(arm)) ** 2
        if estimand != "ATE":
            return 1.0 * (self.assigned == (arm if estimand == "ATT" else 0))
        if self.blocked:
            return self.compared(arm) / (self.chances[:, arm] + self.chances[:, 0])
        return np.ones(len(self.assigned))

    def denominator(self, arm: int, estimand: str) -> np.ndarray:
        """That of `moment`: the population or, with an instrument, its compliers."""
        if self.taken is None:
            return self.population(arm, estimand)
        return self.moment(0, arm, estimand).denominator

    def balancing(self, arm: int, side: int, estimand: str) -> np.ndarray:
        """Weights that make the rows of `side` (`arm` or 0) stand for that population."""
        own = self.assigned == side
        if estimand == "overlap":
            return own * (1 - self.chance(arm) if side else self.chance(arm))
        wanted = 1 if estimand == "ATE" else self.chances[:, arm if estimand == "ATT" else 0]
        return own * wanted / self.chances[:, side]

    def arm_mean(
        self, values: np.ndarray, predicted: np.ndarray, arm: int, side: int, estimand: str
    ) -> Moment:
        """The mean that `values` would have in that population if everyone were on `side`."""
        population, riesz = self.population(arm, estimand), self.balancing(arm, side, estimand)
        modelled = population * predicted
        return Moment(modelled + riesz * (values - predicted), population, riesz, modelled)

    def _doubly_robust(
        self, values: np.ndarray, means: np.ndarray, arm: int, estimand: str
    ) -> Moment:
        """For the ATE, m1 - m0 + d (y - m1) / e - (1 - d) (y - m0) / (1 - e)."""
        high, low = (self.arm_mean(values, means[:, s], arm, s, estimand) for s in (arm, 0))
        assert high.riesz is not None
        assert low.riesz is not None
        riesz = high.riesz - low.riesz
        gain = high.denominator * (means[:, arm] - means[:, 0])
        return Moment(high.numerator - low.numerator, high.denominator, riesz, gain, contrast=True)


@dataclass(frozen=True, eq=False)
class PanelScores:
    """With absorbed effects, partialling is linear. `residuals` follows `columns`."""

    outcomes: np.ndarray
    residuals: tuple[Partialled, ...]

    @property
    def columns(self) -> list[tuple[int, int]]:
        arms = range(1, len(self.residuals) // len(self.outcomes) + 1)
        return [(measure, arm) for measure in range(len(self.outcomes)) for arm in arms]

    def partialled(self, measure: int, arm: int) -> Partialled:
        return self.residuals[self.columns.index((measure, arm))]

    def population(self, arm: int, estimand: str) -> np.ndarray:
        return self.partialled(0, arm).assignment ** 2

    def moment(self, measure: int, arm: int, estimand: str) -> Moment:
        """Fixed effects set their own weights, so there is one estimand."""
        return self.partialled(measure, arm).moment()

    def denominator(self, arm: int, estimand: str) -> np.ndarray:
        return self.moment(0, arm, estimand).denominator
