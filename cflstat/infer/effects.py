"""Effects within held-out macrostates and overall, withheld where the data cannot bear them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cflstat.data.sample import Sample
from cflstat.errors import CflstatError
from cflstat.infer.covariance import Joint, Linearised, average, side_by_side
from cflstat.infer.groups import dummies, regress_in_groups
from cflstat.infer.panel import panel_effects
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.infer.regression import choose_vcov
from cflstat.infer.scores import PanelScores, Scores
from cflstat.infer.support import Doubts, thin_cells, weak_instrument


@dataclass(frozen=True, eq=False)
class Trial:
    """Scores, with `labels` (orders by rows, -1 for none) that never saw their own rows.

    Estimates run over the scores' columns, and within each over the `k` groups.
    """

    sample: Sample
    scores: Scores | PanelScores
    labels: np.ndarray
    k: int

    def pooled(self) -> "Trial":
        """All rows as one group."""
        return replace(self, labels=np.zeros((1, len(self.sample)), np.int8), k=1)

    def arm_scores(self, purpose: str) -> Scores:
        """The scores, for a purpose that needs each arm's own outcomes."""
        if isinstance(self.scores, PanelScores) or self.sample.instrument is not None:
            option = "absorb=" if self.sample.absorb else "instrument="
            raise CflstatError(
                f"{purpose} needs each arm's own outcome level, which a fit with {option} does not"
                " estimate. Use effects() or contrasts(), or refit without it."
            )
        return self.scores

    def ratios(self, moments: list[Moment]) -> Iterator[Linearised]:
        """Each order's estimates."""
        for labels in self.labels:
            yield side_by_side([group_ratios(one, labels, self.k, self.sample) for one in moments])

    def guarded(self, estimates: Linearised) -> Linearised:
        """Withhold the effects, or only their intervals, that the rows cannot support."""
        return self._doubts.guard(estimates)

    def orders(self, estimand: str | None = None) -> Iterator[Linearised]:
        scores, sample = self.scores, self.sample
        if isinstance(scores, PanelScores):
            found = (panel_effects(sample, scores.outcomes, own, self.k) for own in self.labels)
            return map(self.guarded, found)
        estimand = estimand or scores.estimand
        moments = [scores.moment(*column, estimand, sample.weights) for column in scores.columns]
        return map(self.guarded, self.ratios(moments))

    @cached_property
    def first_stage(self) -> Joint | None:
        """The instrument's effect on uptake, in each group."""
        if self.sample.instrument is None:
            return None
        return average(self.ratios([self.scores.partialled(0, 1).first_stage()]))

    def shares(self, rows: slice = slice(None)) -> np.ndarray:
        """Rows by groups: the share of orders that put the row in the group."""
        counts = [(self.labels[:, rows] == one).sum(axis=0, dtype=np.int8) for one in range(self.k)]
        return np.array(counts).T / len(self.labels)

    def membership(self, arm: int | None = None) -> np.ndarray:
        """Rows by groups: each row's weight in the estimate for `arm`, or its mean over arms."""
        scores, arms = self.scores, range(1, len(self.sample.arms)) if arm is None else [arm]
        total = np.zeros((len(self.sample), self.k))
        for one in arms:
            mass = self.sample.weights * scores.tilt(one)
            if isinstance(scores, Scores) and scores.uptake is not None:
                lift = scores.uptake[:, 1] - scores.uptake[:, 0]
                mass = mass * np.maximum(lift * np.sign(lift.sum()), 1e-6)
            for labels in self.labels:
                own = dummies(labels, self.k) * mass[:, None]
                total += own / np.maximum(own.sum(axis=0), 1e-300)
        return total / len(arms) / len(self.labels)

    @cached_property
    def _doubts(self) -> Doubts:
        thin = (
            thin_cells(self.sample, self.scores.outcomes[measure], arm, self.labels, self.k)
            for measure, arm in self.scores.columns
        )
        return Doubts.of(thin, weak_instrument(self.first_stage, self.k))


def average_effect(trial: Trial, estimand: str) -> Joint:
    """Every row's score counts: an overall effect learns no groups."""
    pooled, scores = trial.pooled(), trial.scores
    estimates = next(pooled.orders(estimand))
    if isinstance(scores, Scores):
        reasons = [poor_overlap(trial.sample, scores, arm, estimand) for _, arm in scores.columns]
        estimates = estimates.withholding(reasons, estimates_too=True)
    return estimates.joint()


def poor_overlap(sample: Sample, scores: Scores, arm: int, estimand: str) -> str:
    if scores.known or estimand == "overlap":
        return ""
    floors = np.minimum(0.02, np.bincount(scores.assigned) / len(sample) / 10)
    scarce = scores.chances < floors
    if estimand == "ATE":
        share = np.average(scarce[:, 0] | scarce[:, arm], weights=sample.weights)
    else:
        share = np.average(scarce[:, 0], weights=sample.weights * (scores.assigned == arm))
    if share <= 0.1:
        return ""
    return (
        f"poor overlap: {share:.0%} of the population has almost no counterpart in the other arm;"
        " use estimand='overlap'" + " or 'ATT'" * (estimand == "ATE")
    )


def macrostate_adjusted(trial: Trial, vcov: str | None) -> Joint:
    """Regress on the arms and held-out macrostate dummies, in place of the covariates."""
    sample = trial.sample
    if sample.strata is not None:
        sample = replace(sample, absorb=(*sample.absorb, sample.strata))
    kind, everyone = choose_vcov(vcov, sample), np.ones((len(sample), 1))
    wanted = np.eye(len(sample.arms) - 1)

    def one_order(labels: np.ndarray) -> Linearised | Joint:
        controls = np.hstack([everyone, dummies(labels, trial.k)])
        fits = [
            regress_in_groups(sample, y, everyone, controls, kind) for y in trial.scores.outcomes
        ]
        if kind != "classical":
            return trial.pooled().guarded(side_by_side([fit.linearised(wanted) for fit in fits]))
        if len(fits) > 1:
            raise CflstatError("Classical errors describe one outcome. Use vcov='HC3' for several.")
        return fits[0].joint(wanted)

    return average(map(one_order, trial.labels))


def log_ratios(trial: Trial) -> Joint:
    """The logarithm of each arm's mean over the control arm's, in each group."""
    scores = trial.arm_scores("A relative effect")
    treated, control = (arm_means(trial, scores, side) for side in (lambda arm: arm, lambda _: 0))

    def one_order(top: Linearised, bottom: Linearised) -> Linearised:
        positive = np.ones(len(top.estimate), bool)
        for mean in (top, bottom):
            positive &= mean.estimate > 2 * np.linalg.norm(mean.influence, axis=0)
        high, low = (np.where(positive, mean.estimate, 1) for mean in (top, bottom))
        influence = top.influence / high - bottom.influence / low
        ratio = Linearised(
            np.log(high / low), np.minimum(top.df, bottom.df), top.withheld, influence
        )
        reasons = np.where(positive, "", "an arm's mean is not clearly above zero").tolist()
        return trial.guarded(ratio.withholding(reasons, estimates_too=True))

    return average(map(one_order, treated, control))


def arm_means(trial: Trial, scores: Scores, side: Callable[[int], int]) -> Iterator[Linearised]:
    """For each column, the mean outcome if everyone were in arm `side(arm)`."""
    return trial.ratios(
        [
            scores.arm_mean(scores.outcomes[m], scores.means[m, :, side(arm)], arm, side(arm))
            for m, arm in scores.columns
        ]
    )
