"""Effects within groups and overall, withheld where the data cannot bear them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg, call
from cflstat.data.sample import Sample
from cflstat.infer import margins
from cflstat.infer.covariance import Joint, Linearised, side_by_side
from cflstat.infer.panel import panel_effects
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.infer.regression.groups import dummies, regress_in_groups
from cflstat.infer.regression.model import Controls, choose_vcov
from cflstat.infer.scores import PanelScores, Scores
from cflstat.infer.support import Doubts, poor_overlap, thin_cells, weak_instrument


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows that estimates are about. `labels` count from 0, with -1 for none.

    Groups that were learned from these rows' outcomes also have `out_of_fold`: the label that the
    same partition gives to a prediction made without the row. `from_effects` says that they were
    learned from the scores themselves.
    """

    labels: np.ndarray
    k: int
    out_of_fold: np.ndarray | None = None
    from_effects: bool = False

    @property
    def scored(self) -> np.ndarray:
        """The labels under which the rows' own outcomes may be averaged."""
        return self.labels if self.out_of_fold is None else self.out_of_fold

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels.astype(np.intp) + 1, minlength=self.k + 1)[1:]

    def take(self, rows: np.ndarray) -> Groups:
        out_of_fold = None if self.out_of_fold is None else self.out_of_fold[rows]
        return replace(self, labels=self.labels[rows], out_of_fold=out_of_fold)

    def totals(self, values: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        slots = (self.labels if labels is None else labels).astype(np.intp) + 1
        return np.bincount(slots, values, self.k + 1)[1:]


@dataclass(frozen=True, eq=False)
class Trial:
    """Scores, groups and one estimand. Estimates run over the scores' columns, then the groups."""

    sample: Sample
    scores: Scores | PanelScores
    groups: Groups
    estimand: str

    @property
    def k(self) -> int:
        return self.groups.k

    @cached_property
    def pooled(self) -> Trial:
        """All rows as one group."""
        return replace(self, groups=Groups(np.zeros(len(self.sample), np.int8), 1))

    @cached_property
    def overall(self) -> Linearised:
        return self.pooled.effects()

    def arm_scores(self, purpose: str) -> Scores:
        """The scores, for a purpose that needs each arm's own outcomes."""
        if isinstance(self.scores, PanelScores) or self.sample.instrument is not None:
            option = "absorb=" if self.sample.absorb else "instrument="
            raise CflstatError(
                f"{purpose} needs each arm's own outcome level, which a fit with {option} does not"
                f" estimate. Use {call('effects')} or {call('contrasts')}, or refit without it."
            )
        return self.scores

    def moments(self) -> list[Moment]:
        return [self.scores.moment(*column, self.estimand) for column in self.scores.columns]

    def effects(self) -> Linearised:
        """The effect in each group: for fixed groups, the mean of its doubly robust scores."""
        sample, scores = self.sample, self.scores
        if isinstance(scores, PanelScores):
            found = self.of_groups(lambda own: panel_effects(sample, scores.outcomes, own, self.k))
            return self.guarded(found)
        found = self.guarded(self.ratios(self.moments()))
        if self.groups.out_of_fold is None:
            return found
        # The true effects average to the overall one under the printed shares. So must these,
        # whose out-of-fold shares differ a little. No contrast moves.
        by_column = found.estimate.reshape(-1, self.k)
        shortfall = self.overall.estimate - (by_column * self.shares()).sum(axis=1)
        whole = found.usable.reshape(-1, self.k).all(axis=1) & self.overall.usable
        return replace(found, estimate=(by_column + np.where(whole, shortfall, 0)[:, None]).ravel())

    def ratios(self, moments: Sequence[Moment]) -> Linearised:
        def estimate(labels: np.ndarray) -> Linearised:
            return side_by_side([group_ratios(one, labels, self.k, self.sample) for one in moments])

        return self.of_groups(estimate, moments)

    def of_groups(
        self, estimate: Callable[[np.ndarray], Linearised], moments: Sequence[Moment] = ()
    ) -> Linearised:
        """An estimator, which takes labels, applied so that it concerns the printed groups.

        A row's own outcome counts under its out-of-fold label. What the models predict of the
        `moments` owes nothing to that outcome, and counts under the printed label.
        """
        groups, found = self.groups, estimate(self.groups.scored)
        if groups.out_of_fold is None:
            return found
        if groups.from_effects:
            error = margins.label_error(estimate(groups.labels).estimate, found.estimate)
            other = 0 if found.bias is None else found.bias
            return replace(found, bias=np.copysign(np.hypot(error, other), error))
        if not moments or any(one.predicted is None for one in moments):
            return found
        printed, scored = (self._predicted(moments, own) for own in (groups.labels, groups.scored))
        return replace(found, estimate=found.estimate + printed - scored)

    def guarded(self, estimates: Linearised) -> Linearised:
        """Withhold the effects, or only their intervals, that the rows cannot support."""
        return self._doubts.guard(estimates)

    @cached_property
    def first_stage(self) -> Joint | None:
        """The instrument's effect on uptake, in each group."""
        if self.sample.instrument is None:
            return None
        moment = self.scores.partialled(0, 1).first_stage()
        return group_ratios(moment, self.groups.scored, self.k, self.sample).joint()

    def shares(self) -> np.ndarray:
        """Columns by groups: each group's part of the population that the estimand describes."""
        scores, weights = self._unblocked, self.sample.weights
        masses = (weights * scores.denominator(arm, self.estimand) for _, arm in scores.columns)
        totals = np.array([self.groups.totals(mass) for mass in masses])
        return totals / totals.sum(axis=1, keepdims=True)

    def control_means(self) -> np.ndarray:
        """Columns by groups: the mean outcome of the untreated, weighted to that population."""
        sample, scores, means = self.sample, self.scores, []
        for measure, arm in scores.columns:
            mass = control_weights(sample, scores, arm, self.estimand)
            size = self.groups.totals(mass)
            total = self.groups.totals(mass * scores.outcomes[measure])
            means.append(total / np.where(size > 0, size, np.nan))
        return np.array(means)

    def membership(self, arm: int | None = None) -> np.ndarray:
        """Rows by groups: each row's weight in the effect of `arm`, or its mean over arms."""
        scores, arms = self._unblocked, range(1, len(self.sample.arms)) if arm is None else [arm]
        total = np.zeros((len(self.sample), self.k))
        for one in arms:
            mass = self.sample.weights * scores.population(one, self.estimand)
            if isinstance(scores, Scores) and scores.uptake is not None:
                lift = scores.uptake[:, 1] - scores.uptake[:, 0]
                mass = mass * np.maximum(lift * np.sign(lift.sum()), 1e-6)
            own = dummies(self.groups.labels, self.k) * mass[:, None]
            total += own / np.maximum(own.sum(axis=0), 1e-300)
        return total / len(arms)

    def row_scores(self) -> np.ndarray:
        """Columns by rows: scores whose weighted mean is the ATE.

        A ratio, as with an instrument, has the score effect + (N - effect * D) / mean(D), which is
        the doubly robust N itself where D is 1.
        """
        scores, weights, rows = self._unblocked, self.sample.weights, []
        for column in scores.columns:
            moment = scores.moment(*column, "ATE")
            top, bottom = (
                np.average(terms, weights=weights)
                for terms in (moment.numerator, moment.denominator)
            )
            effect = top / bottom
            rows.append(effect + (moment.numerator - effect * moment.denominator) / bottom)
        return np.array(rows)

    @property
    def _unblocked(self) -> Scores | PanelScores:
        """The scores with every arm's rows in the population, as outside small strata."""
        scores = self.scores
        return replace(scores, blocked=False) if isinstance(scores, Scores) else scores

    def _predicted(self, moments: Sequence[Moment], labels: np.ndarray) -> np.ndarray:
        weights, totals = self.sample.weights, self.groups.totals
        top = [totals(weights * one.predicted, labels) for one in moments]
        bottom = [totals(weights * one.denominator, labels) for one in moments]
        return np.ravel(top) / np.maximum(np.ravel(bottom), 1e-300)

    @cached_property
    def _doubts(self) -> Doubts:
        sample, scores, groups = self.sample, self.scores, self.groups
        labels = [groups.labels] if groups.out_of_fold is None else [groups.labels, groups.scored]
        thin = (
            thin_cells(sample, scores.outcomes[measure], arm, labels, self.k)
            for measure, arm in scores.columns
        )
        doubts = Doubts.of(thin, weak_instrument(self.first_stage, self.k))
        if isinstance(scores, PanelScores):
            return doubts
        return doubts.also(poor_overlap(sample, scores, groups.labels, self.k, self.estimand))


def control_weights(
    sample: Sample, scores: Scores | PanelScores, arm: int, estimand: str
) -> np.ndarray:
    if isinstance(scores, Scores) and sample.instrument is None:
        return sample.weights * scores.balancing(arm, 0, estimand)
    return sample.weights * (sample.arm == 0)


def macrostate_adjusted(trial: Trial, vcov: str | None) -> Joint:
    """Regress on the arms and out-of-fold macrostate dummies, in place of the covariates.

    Known chances enter as inverse-probability weights, and strata as fixed effects.
    """
    sample, scores = trial.sample, trial.scores
    if isinstance(scores, Scores) and scores.known:
        own = scores.chances[np.arange(len(sample)), scores.assigned]
        shares = np.bincount(scores.assigned, sample.weights) / sample.weights.sum()
        sample = replace(sample, weights=sample.weights * shares[scores.assigned] / own)
    if sample.strata is not None:
        sample = replace(sample, absorb=(*sample.absorb, sample.strata), strata=None)
    kind, everyone = choose_vcov(vcov, sample), np.ones((len(sample), 1))
    wanted = np.eye(len(sample.arms) - 1)
    controls = Controls(np.hstack([everyone, dummies(trial.groups.scored, trial.k)]))
    fits = [regress_in_groups(sample, y, everyone, controls, kind) for y in scores.outcomes]
    if kind != "classical":
        found = side_by_side([fit.linearised(wanted) for fit in fits])
        return replace(trial, estimand="overlap").pooled.guarded(found).joint()
    if len(fits) > 1:
        raise CflstatError(
            f"Classical errors describe one outcome. Use {arg('vcov', 'HC3')} for several."
        )
    return fits[0].joint(wanted)


def log_ratios(trial: Trial) -> Linearised:
    """In each group, log(1 + effect / control mean), by the delta method."""
    scores, effect = trial.arm_scores("A relative effect"), trial.effects()
    control = trial.ratios(
        [
            scores.arm_mean(scores.outcomes[m], scores.means[m, :, 0], arm, 0, trial.estimand)
            for m, arm in scores.columns
        ]
    )
    count = len(effect.estimate)
    means = side_by_side([effect, control]).combine(np.kron([[1, 1], [0, 1]], np.eye(count)))
    clear = means.estimate > 2 * np.linalg.norm(means.influence, axis=0)
    positive = clear[:count] & clear[count:]
    high, low = np.where(positive, means.estimate.reshape(2, count), 1)
    logs = means.combine(np.hstack([np.diag(1 / high), np.diag(-1 / low)]))
    logs = replace(logs, estimate=np.log(high / low), df=effect.df)
    reasons = np.where(positive, "", "an arm's mean is not clearly above zero").tolist()
    return trial.guarded(logs.withholding(reasons, estimates_too=True))
