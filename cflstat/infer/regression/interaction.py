"""The regression of an outcome on treatment, fixed groups, their interaction and controls."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_COEFFICIENTS
from cflstat._base.reasons import Cause, Reason, Reasons, first_reason
from cflstat._base.runtime import one_thread
from cflstat.data.column import Column
from cflstat.data.formula.design import Block
from cflstat.data.sample import Sample
from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.first_stage import weak_instrument
from cflstat.infer.groups import dummies
from cflstat.infer.hypotheses import Statistic, wald_test, withheld_test
from cflstat.infer.regression.absorption import absorb
from cflstat.infer.regression.fit import Regression
from cflstat.infer.regression.groups import check_group_dummies, regress_in_groups
from cflstat.infer.regression.model import (
    INTERCEPT,
    Controls,
    absorbed_rank,
    choose_vcov,
    fixed_effects,
)


@dataclass(frozen=True, eq=False)
class NamedVariables:
    """The variables behind the coefficient table, less any fixed effects, and not weighted.

    `instruments` has a column for each of the regressors named in `endogenous`. `residual_df` is
    that of the regression with a dummy for every effect, whatever the clusters.
    """

    outcome: pd.Series
    regressors: pd.DataFrame
    endogenous: list[str]
    instruments: pd.DataFrame | None
    weights: pd.Series
    residual_df: int


@dataclass(frozen=True, eq=False)
class InteractionRegression:
    """Y = alpha + tau D + sum_g gamma_g G_g + sum_g delta_g D G_g + x'beta + error.

    It is fitted with one effect for each group, tau + delta_g, so that a group whose effect is not
    identified spoils no other's. The rows of `combinations` turn that fit's coefficients into the
    table's, which are called `names`. `effects` are arm by arm, and then group by group.
    """

    sample: Sample
    group: Column
    controls: Controls
    regression: Regression
    names: list[str]
    combinations: np.ndarray
    effects: VcovEstimate
    coefficients: VcovEstimate

    @classmethod
    def of(
        cls, sample: Sample, group: Column, terms: list[Block], vcov: str | None
    ) -> InteractionRegression:
        """The sample has one measure, and `terms` are the controls besides the groups."""
        groups = len(group.levels or ())
        effect_count = groups * (len(sample.arms) - 1)
        check_group_dummies(sample, groups)
        main_effects = [Block.of([column]) for column in _contrast_columns(group)]
        controls = Controls.of([*main_effects, *terms], len(sample))
        if len(controls.names) + effect_count > MAX_COEFFICIENTS:
            raise CflstatError(
                f"The regression has over {MAX_COEFFICIENTS:,} coefficients, which is the limit."
                " Name fewer controls or groups."
            )
        vcov = choose_vcov(vcov, sample, controls)
        members = dummies(group.codes, groups)
        outcome = sample.measures()[0].values
        with one_thread():
            regression = regress_in_groups(sample, outcome, members, controls, vcov)
            names, combinations = _table_terms(sample, group, controls, regression.design.kept)
            wanted = np.vstack([np.eye(effect_count, combinations.shape[1]), combinations])
            estimates = regression.with_vcov(wanted)
            if sample.instrument is not None:
                weak = np.array(_weak_groups(sample, members, controls, vcov))
                reasons = [first_reason(*weak[row[:groups] != 0]) for row in wanted]
                estimates = estimates.withholding(reasons, estimates_too=True)
        effects = estimates.take(np.arange(effect_count))
        coefficients = estimates.take(np.arange(effect_count, len(wanted)))
        return cls(sample, group, controls, regression, names, combinations, effects, coefficients)

    @property
    def vcov(self) -> str:
        return self.regression.vcov

    @property
    def has_effects(self) -> bool:
        """Whether it has fixed effects, or other terms whose coefficients the table omits."""
        return bool(self.sample.absorb or self.controls.absorbed)

    @property
    def collinear_controls(self) -> list[str]:
        return [name for name in self.controls.names[1:] if name not in self.names]

    def interaction_test(self) -> Statistic:
        """That every delta is zero."""
        count = len(self.effects.estimate) - (len(self.sample.arms) - 1)
        return self._joint_test(self.coefficients.take(np.arange(-count, 0)), count)

    def contrasts(self, matrix: np.ndarray) -> VcovEstimate:
        """Combinations of the table's coefficients, each with its own degrees of freedom."""
        with one_thread():
            return self.regression.with_vcov(matrix @ self.combinations)

    def restriction_test(self, matrix: np.ndarray, values: np.ndarray) -> Statistic:
        """That matrix @ coefficients = values."""
        contrasts = self.contrasts(matrix)
        departures = replace(contrasts, estimate=contrasts.estimate - values)
        return self._joint_test(departures, int(np.linalg.matrix_rank(matrix)))

    def _joint_test(self, estimates: VcovEstimate, restrictions: int) -> Statistic:
        """Wald's F test, with the fewest df among the estimates. With CR2 it is Hotelling's."""
        if not estimates.usable.all():
            return withheld_test(first_reason(*estimates.withheld))
        test = wald_test(estimates, float(estimates.df.min()) if self.vcov == "CR2" else None)
        if test.withheld is None and test.df[0] < restrictions:
            # The clusters give some restrictions no variance at all, as with their own dummies.
            return withheld_test(Reason(Cause.TOO_MANY_COMPARISONS, restrictions))
        return test

    def variables(self, outcome_name: str, index: pd.Index) -> NamedVariables:
        """`index` labels the sample's rows."""
        sample = self.sample
        assert sample.treatment is not None
        treatments = _treatment_terms(sample.treatment, self.group)
        by_name = dict(zip(self.controls.names, self.controls.matrix.T, strict=True)) | treatments
        instruments = {}
        if sample.instrument is not None:
            instruments = _treatment_terms(sample.instrument, self.group)

        outcome = sample.measures()[0].values
        regressors = (by_name[name] for name in self.names)
        columns = np.column_stack([outcome, *regressors, *instruments.values()]).astype(float)
        if INTERCEPT not in self.names:  # the effects span it, and a large mean would cost digits
            columns -= columns.mean(axis=0)
        with one_thread():
            columns = absorb(columns, fixed_effects(sample, self.controls), sample.weights)

        frame = pd.DataFrame(columns, index, [outcome_name, *self.names, *instruments])
        end = 1 + len(self.names)
        design = self.regression.design
        rank = len(design.kept) + absorbed_rank(design.absorbed, len(sample))
        return NamedVariables(
            outcome=frame.iloc[:, 0],
            regressors=frame.iloc[:, 1:end],
            endogenous=list(treatments) if instruments else [],
            instruments=frame.iloc[:, end:] if instruments else None,
            weights=pd.Series(sample.weights, index, name="weights"),
            residual_df=len(sample) - rank,
        )


def _contrast_columns(factor: Column) -> list[Column]:
    """Indicators of all levels but the first. A 0/1 or logical column keeps its plain name."""
    columns = factor.indicators(drop_first=True)
    if factor.levels in (("0", "1"), ("False", "True")):
        return [replace(columns[0], name=factor.name)]
    return columns


def _treatment_terms(factor: Column, group: Column) -> dict[str, np.ndarray]:
    """D, and then each D G_g, by name."""
    arms = _contrast_columns(factor)
    terms = {arm.name: arm.values for arm in arms}
    for arm in arms:
        for member in _contrast_columns(group):
            terms[f"{arm.name}:{member.name}"] = arm.values * member.values
    return terms


def _table_terms(
    sample: Sample, group: Column, controls: Controls, kept: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The table's terms in R's order, each with the combination that gives its coefficient."""
    assert sample.treatment is not None
    arms, later_groups = _contrast_columns(sample.treatment), _contrast_columns(group)
    effect_count = len(arms) * (len(later_groups) + 1)
    identity = np.eye(effect_count + len(controls.names))
    of_effects = identity[:effect_count].reshape(len(arms), len(later_groups) + 1, -1)

    terms = [
        (name, identity[at]) for at, name in enumerate(controls.names, effect_count) if at in kept
    ]
    after_intercept = 1 if effect_count in kept else 0
    for at, (arm, in_groups) in enumerate(zip(arms, of_effects, strict=True)):
        terms.insert(after_intercept + at, (arm.name, in_groups[0]))
        for member, in_group in zip(later_groups, in_groups[1:], strict=True):
            terms.append((f"{arm.name}:{member.name}", in_group - in_groups[0]))
    return [name for name, _ in terms], np.array([combination for _, combination in terms])


def _weak_groups(sample: Sample, members: np.ndarray, controls: Controls, vcov: str) -> Reasons:
    """From the first stage: the same regression, of the treatment on the instrument."""
    as_assigned = replace(sample, treatment=sample.instrument, instrument=None)
    first_stage = regress_in_groups(as_assigned, sample.arm.astype(float), members, controls, vcov)
    groups = members.shape[1]
    return weak_instrument(first_stage.with_vcov(np.eye(groups)), groups)
