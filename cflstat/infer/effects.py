"""Effects in the very groups that are printed, although those were learned from the same rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cflstat._base.reasons import Reasons
from cflstat.data.sample import Sample
from cflstat.infer import margins
from cflstat.infer.covariance import TINY, InfluenceEstimate, VcovEstimate, stack
from cflstat.infer.groups import Groups, dummies, group_sums
from cflstat.infer.layout import Layout
from cflstat.infer.population import ControlSums, GroupEffects, population_shares
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.infer.scores import Scores
from cflstat.infer.support import CellCounts, Support, poor_overlap, usual_value


@dataclass(frozen=True, eq=False)
class EffectEstimator:
    """Scores, groups and one estimand. Estimates run over the scores' columns, then the groups."""

    sample: Sample
    scores: Scores
    groups: Groups
    estimand: str

    @property
    def k(self) -> int:
        return self.groups.k

    @property
    def layout(self) -> Layout:
        names = tuple(measure.name for measure in self.sample.measures())
        return Layout(names, self.sample.arms, self.k)

    def for_estimand(self, estimand: str) -> EffectEstimator:
        return self if estimand == self.estimand else replace(self, estimand=estimand)

    @cached_property
    def pooled(self) -> EffectEstimator:
        """All rows as one group."""
        return replace(self, groups=Groups(np.zeros(len(self.sample), np.int8), 1))

    @cached_property
    def overall(self) -> InfluenceEstimate:
        return self.pooled.effects()

    def moments(self) -> list[Moment]:
        return [self.scores.moment(*column, self.estimand) for column in self.scores.columns]

    def effects(self) -> InfluenceEstimate:
        """The effect in each group.

        For groups fixed in advance it is the mean doubly robust score: the group average
        treatment effect of Chernozhukov, Demirer, Duflo and Fernández-Val (2025). For learned ones,
        see `for_printed_groups`.
        """
        moments = self.moments()

        def in_groups(labels: np.ndarray) -> InfluenceEstimate:
            return self.scores.in_groups(self.sample, labels, self.k, moments)

        effects = self.support.applied_to(self.for_printed_groups(in_groups, moments))
        if self.groups.out_of_fold is None or not self.scores.collapsible:
            return effects
        return self._recentred(effects)

    def ratios(self, moments: Sequence[Moment]) -> InfluenceEstimate:
        """Other moments of the same rows, in the same groups."""

        def in_groups(labels: np.ndarray) -> InfluenceEstimate:
            sampling = self.sample.sampling
            return stack([group_ratios(moment, labels, self.k, sampling) for moment in moments])

        return self.for_printed_groups(in_groups, moments)

    def for_printed_groups(
        self, estimator: Callable[[np.ndarray], InfluenceEstimate], moments: Sequence[Moment]
    ) -> InfluenceEstimate:
        """An `estimator` for fixed labels, applied so that it concerns the printed groups.

            theta = estimator(out-of-fold labels)
                    + mean prediction under the printed labels - that under the out-of-fold labels

        A row's own outcome counts only under its out-of-fold label, so it cannot pick its group.
        What the models predict of the `moments` owes nothing to that outcome, and counts under the
        printed label. Groups that were learned from the effects get `margins.label_error` instead
        of the second line. The method is our own: see docs/inference.md.
        """
        groups = self.groups
        estimates = estimator(groups.scored)
        if groups.out_of_fold is None:
            return estimates
        if groups.from_effects:
            error = margins.label_error(estimator(groups.labels).estimate, estimates.estimate)
            other = 0 if estimates.bias is None else estimates.bias
            return replace(estimates, bias=np.copysign(np.hypot(error, other), error))
        if any(moment.predicted is None for moment in moments):
            return estimates
        printed = self._mean_prediction(moments, groups.labels)
        out_of_fold = self._mean_prediction(moments, groups.out_of_fold)
        return replace(estimates, estimate=estimates.estimate + printed - out_of_fold)

    @cached_property
    def support(self) -> Support:
        """Which effects, or only their intervals, the rows cannot support."""
        scores, groups, sample = self.scores, self.groups, self.sample
        labellings = [groups.labels]
        if groups.out_of_fold is not None:
            labellings.append(groups.out_of_fold)
        usual = [usual_value(outcome) for outcome in scores.outcomes]
        units = np.arange(len(sample)) if sample.clusters is None else sample.units
        counts = [CellCounts.of(scores, labels, self.k, units, usual) for labels in labellings]
        return Support.of(scores.columns, counts, self.first_stage, self.poor_overlap())

    def poor_overlap(self) -> Reasons:
        weights, labels = self.sample.weights, self.groups.labels
        return poor_overlap(self.scores, weights, labels, self.k, self.estimand)

    @cached_property
    def first_stage(self) -> VcovEstimate | None:
        """The instrument's effect on the treatment taken, in each group."""
        moment = self.scores.first_stage()
        if moment is None:
            return None
        return group_ratios(moment, self.groups.scored, self.k, self.sample.sampling).with_vcov()

    def described(self, effects: InfluenceEstimate) -> GroupEffects:
        """Estimates for these groups, with the groups' shares and control means."""
        weights, labels = self.sample.weights, self.groups.labels
        controls = ControlSums.of(self.scores, weights, labels, self.k, self.estimand)
        return GroupEffects.of(effects.with_vcov(), self._population, controls)

    def membership(self, arm: int | None = None) -> np.ndarray:
        """Rows by groups: each row's weight in the effect of `arm`, or its mean over the arms."""
        scores = self.scores.ignoring_strata()
        arms = range(1, len(self.sample.arms)) if arm is None else [arm]
        total = np.zeros((len(self.sample), self.k))
        for one in arms:
            weights = self.sample.weights * scores.membership(one, self.estimand)
            by_group = dummies(self.groups.labels, self.k) * weights[:, None]
            total += by_group / np.maximum(by_group.sum(axis=0), TINY)
        return total / len(arms)

    def row_scores(self) -> np.ndarray:
        """Columns by rows: scores whose weighted mean is the overall effect.

            score = theta + (N - theta D) / mean(D)

        That linearises a ratio, as with an instrument. Where D is 1 it is the doubly robust N.
        """
        scores, weights, rows = self.scores.ignoring_strata(), self.sample.weights, []
        for column in scores.columns:
            moment = scores.moment(*column, self.estimand)
            mean_denominator = np.average(moment.denominator, weights=weights)
            theta = np.average(moment.numerator, weights=weights) / mean_denominator
            rows.append(theta + (moment.numerator - theta * moment.denominator) / mean_denominator)
        return np.array(rows)

    @cached_property
    def _population(self) -> np.ndarray:
        """Columns by groups: the weight of the population that the estimand describes."""
        scores, weights = self.scores.ignoring_strata(), self.sample.weights
        denominators = (scores.denominator(arm, self.estimand) for _, arm in scores.columns)
        return np.array([group_sums(self.groups.labels, self.k, weights * d) for d in denominators])

    def _recentred(self, effects: InfluenceEstimate) -> InfluenceEstimate:
        """Shifted alike, so that they average to the overall effect under the printed shares.

        The true effects do so. The out-of-fold shares differ a little. No contrast moves.
        """
        by_column = effects.estimate.reshape(-1, self.k)
        average = (by_column * population_shares(self._population)).sum(axis=1)
        complete = effects.usable.reshape(-1, self.k).all(axis=1) & self.overall.usable
        shift = np.where(complete, self.overall.estimate - average, 0)
        return replace(effects, estimate=(by_column + shift[:, None]).ravel())

    def _mean_prediction(self, moments: Sequence[Moment], labels: np.ndarray) -> np.ndarray:
        weights, k = self.sample.weights, self.k
        predicted = [group_sums(labels, k, weights * moment.predicted) for moment in moments]
        population = [group_sums(labels, k, weights * moment.denominator) for moment in moments]
        return np.ravel(predicted) / np.maximum(np.ravel(population), TINY)
