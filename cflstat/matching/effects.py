"""The weighted difference between arms, and each row's linear term in its error.

The terms are residuals from a model of each arm's outcome that suits the method, so one
variance formula and one bootstrap serve all methods (compare Otsu and Rai 2017).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from cflstat._base.reasons import Cause, Reason
from cflstat.data.sample import Sample
from cflstat.data.sampling import Sampling
from cflstat.infer import margins
from cflstat.infer.covariance import InfluenceEstimate
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.matching.design import Design
from cflstat.matching.propensity import Regressors, gram, solve_curvature

_NEIGHBOURS = 9
_FEWEST_ROWS = 5
_ROWS_A_TERM = 3


@dataclass(frozen=True, eq=False)
class Estimator:
    """`logit` holds the score's regressors if weights came from a logit; `adjust` the outcome's."""

    sample: Sample
    covariates: Regressors
    logit: Regressors | None
    adjust: Regressors | None

    def estimate(self, design: Design, outcome: np.ndarray) -> tuple[InfluenceEstimate, float]:
        """The effect, and the bias that remaining imbalance seems to leave in it.

        Coarse subclasses and pairs on many covariates are biased by construction, so their
        variance counts that bias. `outcome` may be missing on rows that the design does not use.
        """
        plain = self._estimate(design, outcome)
        most_terms = min(np.bincount(design.treated[design.mass > 0], minlength=2)) / _ROWS_A_TERM
        if self.adjust is not None or plain.withheld[0] or self.covariates.terms > most_terms:
            return plain, 0.0

        def bias(regressors: Regressors) -> tuple[float, np.ndarray]:
            """The gap to an adjusted estimate, and the part of it that is not noise."""
            adjusted = replace(self, adjust=regressors)._estimate(design, outcome)
            gap, noise = plain.estimate - adjusted.estimate, plain.influence - adjusted.influence
            return float(gap[0]), margins.remaining_bias(gap, noise)

        gap, linear = bias(self.covariates)
        notable = abs(linear[0]) > np.linalg.norm(plain.influence) / 2
        if design.plan.coarse:
            # Partners lie nearer the centre than those they serve, which only squares can show.
            curved = self.covariates.with_squares()
            plain = replace(plain, bias=linear if curved.terms > most_terms else bias(curved)[1])
        return plain, gap if notable else 0.0

    def _estimate(self, design: Design, outcome: np.ndarray) -> InfluenceEstimate:
        treated, rows = design.treated, len(outcome)
        totals = design.mass @ treated, design.mass @ ~treated
        smaller = min(np.count_nonzero(design.mass * arm) for arm in (treated, ~treated))
        if smaller < _FEWEST_ROWS:
            nothing = self._by_unit(design, 0.0, np.zeros(rows), np.zeros(rows))
            return nothing.withholding([Reason(Cause.SMALL_MATCHED_ARM, int(smaller))], True)
        outcome, target = np.nan_to_num(outcome), design.target / design.target.sum()
        lever = design.mass * np.where(treated, 1 / totals[0], -1 / totals[1])
        (high, room_high), (low, room_low) = (
            self._model(design, outcome, arm) for arm in (treated, ~treated)
        )
        effect = float(lever @ outcome if self.adjust is None else target @ (high - low))
        if design.plan.replace and self.adjust is None and design.plan.estimand != "ATE":
            # The focal arm needs no model: its error is measured against the partners'.
            high, low = (
                (low + effect, low) if design.plan.estimand == "ATT" else (high, high - effect)
            )
        residual = (outcome - np.where(treated, high, low)) / np.where(treated, room_high, room_low)
        spread = high - low - target @ (high - low)
        terms = lever * residual + target * spread
        if self.logit is not None:
            terms += self._score_correction(design, self.logit, lever * residual, target * spread)
        return self._by_unit(design, effect, terms, lever)

    def _model(
        self, design: Design, outcome: np.ndarray, arm: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Every row's predicted outcome in `arm`, and the factor by which its residuals shrank."""
        mass = design.mass * arm
        if self.adjust is not None:
            return _regression(self.adjust, outcome, mass)
        if design.plan.replace and design.score is None:
            return _regression(self.covariates, outcome, design.sampling * (arm & design.eligible))
        if design.plan.replace and design.score is not None:
            rows = np.flatnonzero(arm & design.eligible)
            rows = rows[np.argsort(design.score[rows], kind="stable")]
            smooth = uniform_filter1d(outcome[rows], min(_NEIGHBOURS, len(rows)))
            return np.interp(design.score, design.score[rows], smooth), np.sqrt(1 - 1 / _NEIGHBOURS)
        cell = np.zeros(len(arm), np.intp)
        if design.subclass is not None and design.plan.method == "subclass":
            cell = design.subclass
        total = np.maximum(np.bincount(cell, mass), 1e-300)[cell]
        return np.bincount(cell, mass * outcome)[cell] / total, _room(mass / total)

    def _score_correction(
        self, design: Design, x: Regressors, weighted: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        """Terms for the logit's own error, which moves the weights and so the estimate."""
        chance, treated = design.chance, design.treated
        assert chance is not None
        # Derivatives, in the log-odds, of the log of each row's weight and of its target weight.
        tilt = {"ATT": 1 - chance, "ATC": -chance, "ATE": 0, "overlap": 1 - 2 * chance}[
            design.plan.estimand
        ]
        slope = tilt - (treated - chance)
        moved = weighted * slope + spread * slope * (design.plan.estimand == "overlap")
        information = design.sampling * chance * (1 - chance)
        gradient, curvature = _products(x, moved, information)
        return (
            _predict(x, solve_curvature(curvature, gradient)) * design.sampling * (treated - chance)
        )

    def _by_unit(
        self,
        design: Design,
        effect: float,
        terms: np.ndarray,
        lever: np.ndarray,
    ) -> InfluenceEstimate:
        rows, clusters = len(terms), self.sample.clusters
        moment = Moment(rows * terms, np.ones(rows), rows * lever)

        def clustered(units: np.ndarray | None) -> InfluenceEstimate:
            sampling = Sampling(np.ones(rows), np.arange(rows) if units is None else units)
            found = group_ratios(moment, np.zeros(rows, np.int8), 1, sampling)
            padded = np.pad(found.influence, ((0, rows - len(found.influence)), (0, 0)))
            return replace(
                found, estimate=np.array([effect]), influence=padded, variance_weights=None
            )

        sets = design.small_sets
        if sets is None or design.plan.replace:
            return clustered(clusters)
        if clusters is None:
            return clustered(sets)
        # Sets reach across clusters, so both kinds of dependence count (two-way clustering).
        both = np.unique(sets * (clusters.max() + 1) + clusters, return_inverse=True)[1]
        found = [clustered(units) for units in (clusters, sets, both)]
        by_cluster, by_set, by_both = ((one.influence**2).sum() for one in found)
        variance = max(by_cluster + by_set - by_both, min(by_cluster, by_set))
        return replace(
            found[0], influence=found[0].influence * np.sqrt(variance / (by_cluster or 1))
        )


def _regression(
    x: Regressors, outcome: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    reach, products = _products(x, mass * outcome, mass)
    inverse = solve_curvature(products, np.eye(x.terms))

    def quadratic(matrix: Any) -> np.ndarray:
        """x'(X'WX)^-1 x for each row's x."""
        mapped = matrix.T @ inverse
        return np.ravel(
            (matrix.T.multiply(mapped) if x.is_sparse else matrix.T * mapped).sum(axis=1)
        )

    leverage = np.concatenate([mass[rows] * quadratic(matrix) for rows, matrix in x.chunks()])
    return _predict(x, inverse @ reach), _room(leverage)


def _room(leverage: np.ndarray) -> np.ndarray:
    """Dividing by this gives HC3's leave-one-out residuals. A row fitted exactly has none."""
    return np.where(leverage < 1 - 1e-9, 1 - leverage, np.inf)


def _products(x: Regressors, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Any]:
    reach, products = np.zeros(x.terms), 0
    for rows, matrix in x.chunks():
        reach += matrix @ values[rows]
        products = gram(matrix, weights[rows]) + products
    return reach, products


def _predict(x: Regressors, slopes: np.ndarray) -> np.ndarray:
    return np.concatenate([matrix.T @ slopes for _, matrix in x.chunks()])
