"""Effects on the quantiles of the outcome within groups."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.reasons import Cause, Reason
from cflstat._base.runtime import in_threads
from cflstat._base.spelling import arg, call
from cflstat.infer.covariance import InfluenceEstimate, VcovEstimate, stack
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.infer.scores import AipwScores

# An outcome with no more values than this has steps for a quantile function, and no density.
_MOST_DISCRETE_VALUES = 10
# The slope of the quantile function is measured over this many standard errors either side, which
# is the span of a 95% interval (Woodruff 1952).
_WINDOW = 2.0
# The window must end this far inside the distribution, in its own widths, or a few extreme rows
# would set the slope.
_CLEARANCE = 1.25
# Ties spoil the slope once one value fills half of the window. So few are coincidence.
_HARMLESS_TIES = 3
_LEAST_WINDOW = 1e-12


def quantile_effects(estimator: EffectEstimator, probabilities: Sequence[float]) -> VcovEstimate:
    """Q_1(p) - Q_0(p), where Q_a is the quantile function of the potential outcome (Firpo 2007).

    They are ordered by probability, and then as `estimator` orders its effects.
    """
    scores = estimator.scores.by_arm("A quantile effect")
    if any(len(np.unique(outcome)) <= _MOST_DISCRETE_VALUES for outcome in scores.outcomes):
        raise CflstatError(
            "Quantile effects need a continuous outcome, and this one has ten values or fewer. Use"
            f" {call('effects', arg('outcome', 'I(y > threshold)'))} for effects on its"
            " distribution."
        )
    pairs = [
        [_PotentialOutcome(estimator, scores, measure, arm, side) for side in (arm, 0)]
        for measure, arm in scores.columns
    ]
    treated_less_control = np.hstack([np.eye(estimator.k), -np.eye(estimator.k)])
    moments = estimator.moments()

    def differences(p: float, labels: np.ndarray) -> InfluenceEstimate:
        both = (stack([side.quantiles(labels, p) for side in pair]) for pair in pairs)
        return stack([quantiles.combine(treated_less_control) for quantiles in both])

    def at_probability(p: float) -> InfluenceEstimate:
        effects = estimator.for_printed_groups(partial(differences, p), moments)
        return estimator.support.applied_to(effects)

    return stack(list(in_threads(at_probability, probabilities))).with_vcov()


class _PotentialOutcome:
    """One arm's outcome distribution, reweighted to the population of the comparison."""

    def __init__(
        self, estimator: EffectEstimator, scores: AipwScores, measure: int, arm: int, side: int
    ) -> None:
        self._estimator, self._scores, self._arm, self._side = estimator, scores, arm, side
        self._values, self._means = scores.outcomes[measure], scores.means[measure, :, side]
        rows = np.flatnonzero(scores.assigned == side)
        self._sorted_rows = rows[np.argsort(self._values[rows], kind="stable")]
        balancing = scores.balancing_weights(arm, side, estimator.estimand)
        self._weights = estimator.sample.weights * balancing
        self._residuals = np.sort((self._values - self._means)[rows])
        self._by_mean = np.argsort(self._means)  # a search for sorted values stays in the cache

    def quantiles(self, labels: np.ndarray, p: float) -> InfluenceEstimate:
        """The weighted quantile q(p), with one step of correction.

            Q(p) = q(2 p - F(q(p))),   influence = -q'(p) * influence of F

        Weighting alone inherits the propensity's errors. F is the doubly robust distribution
        function, which corrects them.
        """
        k, rows = self._estimator.k, self._sorted_rows
        members = [rows[labels[rows] == group] for group in range(k)]
        uncorrected = self._weighted_quantiles(members, np.full(k, p))
        below = self._share_below(uncorrected[labels])
        cdf = group_ratios(below, labels, k, self._estimator.sample.sampling)
        centre = 2 * p - np.nan_to_num(cdf.estimate)
        window = _WINDOW * np.linalg.norm(cdf.influence, axis=0) + _LEAST_WINDOW
        low = self._weighted_quantiles(members, centre - window)
        high = self._weighted_quantiles(members, centre + window)

        reasons: list[Reason | None] = []
        for group, rows in enumerate(members):
            if min(p, 1 - p) < _CLEARANCE * window[group]:
                reasons.append(Reason(Cause.THIN_TAIL))
            elif _tied(self._values[rows], low[group], high[group]):
                reasons.append(Reason(Cause.TIED_QUANTILE))
            else:
                reasons.append(None)
        influence = -cdf.influence * (high - low) / (2 * window)
        estimate = self._weighted_quantiles(members, centre)
        quantiles = InfluenceEstimate(estimate, cdf.df, cdf.withheld, influence)
        return quantiles.withholding(reasons, estimates_too=True)

    def _weighted_quantiles(self, members: Sequence[np.ndarray], p: np.ndarray) -> np.ndarray:
        """Each group's, at its own probability, interpolated between the rows' mid-ranks."""
        quantiles = np.zeros(len(members))
        for group, rows in enumerate(members):
            if len(rows):
                weights = self._weights[rows]
                mid_ranks = (weights.cumsum() - weights / 2) / weights.sum()
                quantiles[group] = np.interp(p[group], mid_ranks, self._values[rows])
        return quantiles

    def _share_below(self, threshold: np.ndarray) -> Moment:
        """P(Y <= threshold), modelled as the predicted mean plus a residual drawn from all."""
        gaps = (threshold - self._means)[self._by_mean]
        predicted = np.empty(len(threshold))
        predicted[self._by_mean] = np.searchsorted(self._residuals, gaps) / len(self._residuals)
        return self._scores.arm_mean(
            self._values <= threshold, predicted, self._arm, self._side, self._estimator.estimand
        )


def _tied(values: np.ndarray, low: float, high: float) -> bool:
    nearby = values[(low <= values) & (values <= high)]
    most_ties = np.unique(nearby, return_counts=True)[1].max(initial=0)
    return bool(most_ties > max(_HARMLESS_TIES, len(nearby) / 2) or high <= low)
