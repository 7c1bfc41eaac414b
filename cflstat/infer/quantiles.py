"""Effects on the quantiles of the outcome within macrostates."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import in_threads
from cflstat._base.spelling import arg, call
from cflstat.infer.covariance import Joint, Linearised, side_by_side
from cflstat.infer.effects import Trial
from cflstat.infer.ratios import group_ratios
from cflstat.infer.scores import Scores

# The slope of the quantile function is measured over this many standard errors either side.
_WINDOW = 2.0


def quantile_effects(trial: Trial, shares: Sequence[float]) -> Joint:
    """Ordered by share, then as `trial` orders its effects."""
    scores = trial.arm_scores("A quantile effect")
    if any(len(np.unique(outcome)) <= 10 for outcome in scores.outcomes):
        raise CflstatError(
            "Quantile effects need a continuous outcome, and this one has ten values or fewer."
            f" Use {call('effects', arg('outcome', 'I(y > threshold)'))} for effects on its"
            " distribution."
        )
    arms = {
        (measure, arm, side): _Arm(trial, scores, measure, arm, side)
        for measure, arm in scores.columns
        for side in (arm, 0)
    }
    difference = np.hstack([np.eye(trial.k), -np.eye(trial.k)])

    def differences(share: float, labels: np.ndarray) -> Linearised:
        both = (
            side_by_side([arms[measure, arm, side].quantiles(labels, share) for side in (arm, 0)])
            for measure, arm in scores.columns
        )
        return side_by_side([pair.combine(difference) for pair in both])

    def one_share(share: float) -> Linearised:
        return trial.guarded(trial.of_groups(partial(differences, share), moments))

    moments = trial.moments()
    return side_by_side(list(in_threads(one_share, shares))).joint()


class _Arm:
    """One arm's outcome distribution, reweighted to the population of the comparison."""

    def __init__(self, trial: Trial, scores: Scores, measure: int, arm: int, side: int) -> None:
        self._trial, self._scores, self._arm, self._side = trial, scores, arm, side
        self._values, self._means = scores.outcomes[measure], scores.means[measure, :, side]
        rows = np.flatnonzero(scores.assigned == side)
        self._rows = rows[np.argsort(self._values[rows], kind="stable")]
        self._mass = trial.sample.weights * scores.balancing(arm, side, trial.estimand)
        self._residuals = np.sort((self._values - self._means)[rows])
        self._by_mean = np.argsort(self._means)  # a search for sorted values stays in the cache

    def quantiles(self, labels: np.ndarray, share: float) -> Linearised:
        k = self._trial.k
        members = [self._rows[labels[self._rows] == group] for group in range(k)]

        def at(shares: np.ndarray) -> np.ndarray:
            """Each group's weighted quantile at its own share."""
            found = np.zeros(k)
            for group, rows in enumerate(members):
                if len(rows):
                    mass = self._mass[rows]
                    middles = (mass.cumsum() - mass / 2) / mass.sum()
                    found[group] = np.interp(shares[group], middles, self._values[rows])
            return found

        # Weighting alone inherits the propensity's errors; a model of P(Y <= q) corrects them.
        threshold = at(np.full(k, share))[labels]
        predicted, gaps = np.empty(len(labels)), (threshold - self._means)[self._by_mean]
        predicted[self._by_mean] = np.searchsorted(self._residuals, gaps) / len(self._residuals)
        below = self._scores.arm_mean(
            self._values <= threshold, predicted, self._arm, self._side, self._trial.estimand
        )
        reached = group_ratios(below, labels, k, self._trial.sample)
        centre = 2 * share - np.nan_to_num(reached.estimate)
        reach = _WINDOW * np.linalg.norm(reached.influence, axis=0) + 1e-12
        low, estimate, high = at(centre - reach), at(centre), at(centre + reach)

        reasons = []
        for group, rows in enumerate(members):
            values = self._values[rows]
            nearby = values[(low[group] <= values) & (values <= high[group])]
            ties = np.unique(nearby, return_counts=True)[1].max(initial=0)
            tied = ties > max(3, len(nearby) / 2) or high[group] <= low[group]
            thin = min(share, 1 - share) < 1.25 * reach[group]
            reasons.append(
                "too few rows lie beyond this quantile" if thin
                else "many outcomes are tied at this quantile" if tied
                else ""
            )  # fmt: skip
        influence = -reached.influence * (high - low) / (2 * reach)
        found = Linearised(estimate, reached.df, reached.withheld, influence)
        return found.withholding(reasons, estimates_too=True)
