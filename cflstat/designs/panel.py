"""A study with absorbed fixed effects, such as those of units and times."""

from dataclasses import dataclass, replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.notes import StaggeredAdoption
from cflstat._base.spelling import arg
from cflstat.data.column import Column, crossed
from cflstat.data.sample import Sample
from cflstat.designs.design import Assumption, Design, Estimand, Scored, Weighting
from cflstat.designs.encoded import EncodedSample
from cflstat.infer.covariance import TINY, InfluenceEstimate, stack
from cflstat.infer.groups import dummies
from cflstat.infer.ratios import Moment
from cflstat.infer.regression.absorption import absorb
from cflstat.infer.regression.groups import check_group_dummies, regress_in_groups
from cflstat.infer.regression.model import Controls, choose_vcov, fixed_effects
from cflstat.infer.regression.qr import triangle
from cflstat.infer.scores import AipwScores, Residuals, Scores, no_arm_levels

# Of a column with an SD of 1, the fixed effects leave only rounding error below the first, and
# they and the covariates below the second.
_ABSORBED, _EXPLAINED = 1e-7, 1e-6
_COLLINEAR = 1e-9
_ROUNDING = 1e-9


class Panel(Design):
    """The within estimator: Y = tau D + x'b + fixed effects + error, perhaps with an instrument.

    It weighs each row's effect by the row's treatment residual. Under staggered adoption some of
    those weights are negative (de Chaisemartin and D'Haultfoeuille 2020).
    """

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        if self.study.instrument is None:
            return (Assumption.PARALLEL_TRENDS,)
        return (Assumption.PARALLEL_TRENDS, Assumption.EXCLUSION_AND_MONOTONICITY)

    @property
    def default_estimand(self) -> str:
        return "ATE"

    @property
    def estimands(self) -> tuple[str, ...]:
        return (self.default_estimand,)

    def checked_estimand(self, name: str) -> str:
        if name != self.default_estimand:
            raise CflstatError(
                "Absorbed effects set their own weights, so there is one estimand. Leave"
                f" {arg('estimand')} out."
            )
        return name

    def estimand(self, name: str) -> Estimand:
        return Estimand(Weighting.WITHIN, compliers=self.study.instrument is not None)

    def require_partitions(self) -> None:
        raise CflstatError(
            f"{arg('absorb')} needs all rows at once, which a Dask table does not give. Pass the"
            " columns in use as one table in memory, for example with compute()."
        )

    def score(self, encoded: EncodedSample, seed: int, device: str) -> Scored:
        sample = encoded.sample
        outcomes = np.array([measure.values for measure in sample.measures()])
        return Scored(PanelScores.of(sample, outcomes, _within_residuals(sample, outcomes)))

    def cautions(self, sample: Sample) -> tuple[StaggeredAdoption, ...]:
        if len(sample.absorb) < 2:
            return ()
        unit, time = (factor.codes for factor in sample.absorb[:2])
        treated, never = sample.assigned > 0, time.max() + 1
        starts = np.full(unit.max() + 1, never)
        np.minimum.at(starts, unit[treated], time[treated])
        dates = np.unique(starts[starts < never])
        # Under time effects by region, one date has a level in each region, and staggers nothing.
        if not np.isin(time[treated & (time > starts[unit])], dates).any():
            return ()
        residuals = absorb(treated[:, None].astype(float), fixed_effects(sample), sample.weights)
        return (StaggeredAdoption(len(dates), float(np.mean(residuals[treated] < -_ROUNDING))),)


@dataclass(frozen=True, eq=False)
class PanelScores(Scores):
    """`within` has the residuals of each of `columns`. `taken` is each row's arm."""

    outcomes: np.ndarray
    assigned: np.ndarray
    taken: np.ndarray
    instrumented: bool
    within: tuple[Residuals, ...]
    collapsible = False

    @classmethod
    def of(cls, sample: Sample, outcomes: np.ndarray, within: tuple[Residuals, ...]) -> PanelScores:
        return cls(outcomes, sample.assigned, sample.arm, sample.instrument is not None, within)

    @property
    def arms(self) -> int:
        return len(self.within) // len(self.outcomes) + 1

    def residuals(self, measure: int, arm: int) -> Residuals:
        return self.within[self.columns.index((measure, arm))]

    def moment(self, measure: int, arm: int, estimand: str) -> Moment:
        return self.residuals(measure, arm).moment()

    def first_stage(self) -> Moment | None:
        return self.residuals(0, 1).first_stage() if self.instrumented else None

    def population(self, arm: int, estimand: str) -> np.ndarray:
        """The squared residual: the regression's effective sample (Aronow and Samii 2016)."""
        return self.residuals(0, arm).assignment ** 2

    def balancing_weights(self, arm: int, side: int, estimand: str) -> np.ndarray:
        return self.assigned == side

    def control_weights(self, arm: int, estimand: str) -> np.ndarray:
        return self.taken == 0

    def by_arm(self, purpose: str) -> AipwScores:
        raise no_arm_levels(purpose, "absorb")

    def in_groups(
        self, sample: Sample, labels: np.ndarray, k: int, moments: list[Moment]
    ) -> InfluenceEstimate:
        """One regression in which each group, and any rows outside them, have their own effect.

        Averaging scores within groups would not do: the time effects carry one group's effect
        into every other's.
        """
        check_group_dummies(sample, k)
        members = dummies(np.where(labels < 0, k, labels), k + 1)
        of_groups = np.kron(np.eye(self.arms - 1), np.eye(k, k + 1))
        return _interacted(_with_group_trends(sample, labels), self.outcomes, members, of_groups)

    def projection(
        self, sample: Sample, rows: np.ndarray, terms: np.ndarray, estimand: str
    ) -> InfluenceEstimate:
        every_term = np.eye(terms.shape[1] * (self.arms - 1))
        return _interacted(sample, self.outcomes[:, rows], terms, every_term)

    def vcov_kinds(self, sample: Sample, labels: np.ndarray) -> tuple[str, str]:
        controls = Controls.of_covariates(sample)
        in_groups = choose_vcov(None, _with_group_trends(sample, labels), controls)
        return in_groups, choose_vcov(None, sample, controls)


def _interacted(
    sample: Sample, outcomes: np.ndarray, terms: np.ndarray, combinations: np.ndarray
) -> InfluenceEstimate:
    """Regress each outcome on treatment times `terms`, on `terms`, and on the covariates."""
    controls = Controls.of_covariates(sample).beside(terms)
    vcov = choose_vcov(None, sample, controls)
    fits = (regress_in_groups(sample, y, terms, controls, vcov) for y in outcomes)
    return stack([fit.linearised(combinations) for fit in fits])


def _with_group_trends(sample: Sample, labels: np.ndarray) -> Sample:
    """Time effects by group. Shared ones would pass a group's own trend off as its effect."""
    if len(sample.absorb) < 2:
        return sample
    unit, time, *others = sample.absorb
    time_by_group = crossed([time, Column("group", labels.astype(float)).as_factor()])
    return replace(sample, absorb=(unit, time_by_group, *others))


def _within_residuals(sample: Sample, outcomes: np.ndarray) -> tuple[Residuals, ...]:
    """Residuals after the fixed effects, the covariates (linearly) and the other arms.

    By Frisch, Waugh and Lovell's theorem their moment gives the regression's coefficient.
    """
    measures, arms = len(outcomes), len(sample.arms) - 1
    controls = Controls.of_covariates(sample)
    taken, assigned = dummies(sample.arm - 1, arms), dummies(sample.assigned - 1, arms)
    columns = np.hstack([outcomes.T, taken, assigned, controls.matrix])
    columns -= columns.mean(axis=0)
    scales = np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns)) + TINY
    columns /= scales
    within = absorb(columns, fixed_effects(sample, controls), sample.weights)
    within[:, np.abs(within).max(axis=0) < _ABSORBED] = 0
    r = triangle(within * np.sqrt(sample.weights)[:, None])

    residuals = {}
    for arm in range(arms):
        own_taken, own_assigned = measures + arm, measures + arms + arm
        targets = np.r_[:measures, own_taken, own_assigned]
        regressors = np.delete(np.arange(within.shape[1]), np.r_[: measures + arms, own_assigned])
        slopes = np.linalg.lstsq(r[:, regressors], r[:, targets], rcond=_COLLINEAR)[0]
        annihilator = np.eye(within.shape[1])[:, targets]
        annihilator[regressors] = -slopes
        *of_outcomes, treatment, assignment = (within @ annihilator * scales[targets]).T
        if min(np.abs(treatment).max(), np.abs(assignment).max()) < _EXPLAINED:
            raise CflstatError(
                "The treatment does not vary within the absorbed effects, given the covariates."
                f" Absorb fewer columns, or use {arg('cluster')} alone."
            )
        for measure, outcome in enumerate(of_outcomes):
            residuals[measure, arm] = Residuals(assignment, treatment, outcome)
    return tuple(residuals[column] for column in sorted(residuals))
