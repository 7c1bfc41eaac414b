"""Each row's contribution to an effect, from cross-fitted predictions."""

from dataclasses import dataclass

import numpy as np

from cflstat.infer.ratios import Moment, Noise

ESTIMANDS = ("ATE", "ATT", "overlap")


@dataclass(frozen=True, eq=False)
class Partialled:
    """Assignment, treatment and outcome, each less what the covariates predict of it.

    `chance` is that of the treated side, where assignment is a draw between two arms.
    `observed` then holds the outcome and treatment before partialling.
    """

    assignment: np.ndarray
    treatment: np.ndarray
    outcome: np.ndarray
    chance: np.ndarray | None = None
    allowance: float = 1.0
    observed: tuple[np.ndarray, np.ndarray] | None = None

    def effect(self, weights: np.ndarray) -> float:
        lever = weights * self.assignment
        return float(lever @ self.outcome / (lever @ self.treatment))

    def noise(self, weights: np.ndarray) -> Noise:
        lever = self.assignment
        residual = self.outcome - self.effect(weights) * self.treatment
        if self.chance is None:
            return Noise(lever, residual, lever**2, lever**4)
        return _noise(lever, residual, self.chance, 1 - self.chance, -self.chance, self.allowance)

    def moment(self, weights: np.ndarray) -> Moment:
        lever = self.assignment
        return Moment(lever * self.outcome, lever * self.treatment, self.noise(weights))

    def first_stage(self) -> Moment:
        return Moment(self.assignment * self.treatment, self.assignment**2)


@dataclass(frozen=True, eq=False)
class Scores:
    """`outcomes` is measures by rows, and `means` their predictions by assigned arm.

    With an instrument, `assigned` is the instrument, `taken` the treatment, and `uptake` its
    prediction. `known` says that `chances` come from the design.
    """

    outcomes: np.ndarray
    means: np.ndarray
    assigned: np.ndarray
    chances: np.ndarray
    known: bool
    taken: np.ndarray | None = None
    uptake: np.ndarray | None = None

    @property
    def columns(self) -> list[tuple[int, int]]:
        """Every (measure, arm) whose effect against the control arm is estimated."""
        arms = range(1, self.chances.shape[1])
        return [(measure, arm) for measure in range(len(self.outcomes)) for arm in arms]

    @property
    def estimand(self) -> str:
        """That of macrostate effects. Overlap weights keep errors in the propensity small."""
        return "ATE" if self.known else "overlap"

    def chance(self, arm: int) -> np.ndarray:
        """The chance of `arm` for a row that is in it or in the control arm."""
        return self.chances[:, arm] / (self.chances[:, arm] + self.chances[:, 0])

    def allowance(self, arm: int) -> float:
        """Variance is raised by up to a fifth, as far as the covariates explain assignment.

        Errors in the two models multiply into a bias that no standard error counts. In
        simulations with strong nonlinear confounding it reached half a standard error.
        """
        chance = self.chance(arm)
        explained = chance.var() / (chance.mean() * (1 - chance.mean()))
        return 1.0 if self.known else 1 + min(0.2, 2.5 * float(explained))

    def partialled(self, measure: int, arm: int) -> Partialled:
        chance, compared = self.chance(arm), (self.assigned == arm) | (self.assigned == 0)

        def unexplained(values: np.ndarray, means: np.ndarray) -> np.ndarray:
            return compared * (values - chance * means[:, arm] - (1 - chance) * means[:, 0])

        assignment = compared * ((self.assigned == arm) - chance)
        treatment = assignment
        if self.taken is not None and self.uptake is not None:
            treatment = unexplained(self.taken, self.uptake)
        outcome = unexplained(self.outcomes[measure], self.means[measure])
        observed = (
            self.outcomes[measure],
            self.assigned == arm if self.taken is None else self.taken,
        )
        return Partialled(assignment, treatment, outcome, chance, self.allowance(arm), observed)

    def moment(self, measure: int, arm: int, estimand: str, weights: np.ndarray) -> Moment:
        if estimand == "overlap":
            return self.partialled(measure, arm).moment(weights)
        effect = self._doubly_robust(self.outcomes[measure], self.means[measure], arm, estimand)
        if self.taken is None or self.uptake is None:
            return effect
        first_stage = self._doubly_robust(self.taken, self.uptake, arm, estimand)
        return Moment(effect.numerator, first_stage.numerator, effect.noise)

    def tilt(self, arm: int) -> np.ndarray:
        """Each row's weight in the population that a macrostate's effect describes."""
        if self.known:
            return np.ones(len(self.assigned))
        compared = (self.assigned == arm) | (self.assigned == 0)
        return compared * ((self.assigned == arm) - self.chance(arm)) ** 2

    def balancing(self, arm: int, side: int) -> np.ndarray:
        """Weights that make the rows of `side` (`arm` or 0) stand for that population."""
        if self.known:
            return (self.assigned == side) / self.chances[:, side]
        return (self.assigned == side) * (1 - self.chance(arm) if side else self.chance(arm))

    def arm_mean(self, values: np.ndarray, predicted: np.ndarray, arm: int, side: int) -> Moment:
        """The mean that `values` would have in that population if everyone were on `side`."""
        tilt, lever, residual = self.tilt(arm), self.balancing(arm, side), values - predicted
        noise = Noise(lever, residual, lever**2, lever**4, self.allowance(arm))
        return Moment(tilt * predicted + lever * residual, tilt, noise)

    def _doubly_robust(
        self, values: np.ndarray, means: np.ndarray, arm: int, estimand: str
    ) -> Moment:
        treated, control = self.assigned == arm, self.assigned == 0
        if estimand == "ATE":
            population = np.ones(len(values))
            up, down = 1 / self.chances[:, arm], -1 / self.chances[:, 0]
        else:
            population = treated.astype(float)
            up, down = np.ones(len(values)), -self.chances[:, arm] / self.chances[:, 0]
        lever = treated * up + control * down
        residual = values - np.where(treated, means[:, arm], means[:, 0])
        numerator = population * (means[:, arm] - means[:, 0]) + lever * residual
        noise = _noise(lever, residual, self.chance(arm), up, down, self.allowance(arm))
        return Moment(numerator, population, noise)


@dataclass(frozen=True, eq=False)
class PanelScores:
    """With absorbed effects, partialling is linear. `residuals` follows `columns`."""

    outcomes: np.ndarray
    residuals: tuple[Partialled, ...]

    estimand = "overlap"

    @property
    def columns(self) -> list[tuple[int, int]]:
        arms = range(1, len(self.residuals) // len(self.outcomes) + 1)
        return [(measure, arm) for measure in range(len(self.outcomes)) for arm in arms]

    def partialled(self, measure: int, arm: int) -> Partialled:
        return self.residuals[self.columns.index((measure, arm))]

    def tilt(self, arm: int) -> np.ndarray:
        return self.partialled(0, arm).assignment ** 2


def _noise(
    lever: np.ndarray,
    residual: np.ndarray,
    chance: np.ndarray,
    up: np.ndarray,
    down: np.ndarray,
    allowance: float,
) -> Noise:
    compared, up, down = lever != 0, up * up, down * down
    second = compared * (chance * up + (1 - chance) * down)
    return Noise(
        lever, residual, second, compared * (chance * up**2 + (1 - chance) * down**2), allowance
    )
