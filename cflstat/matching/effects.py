"""The effect after matching or weighting, and its variance.

Notation: D is the treatment, w the matching weight times the sampling weight, and t the weight in
the estimand's population, scaled to sum to 1. The estimate is a difference of weighted means,

    tau = sum_i a_i Y_i,    a_i = D_i w_i / sum(D w) - (1 - D_i) w_i / sum((1 - D) w).

With adjustment it is sum_i t_i (mu_1(X_i) - mu_0(X_i)), for a weighted linear regression mu_d in
each arm (Rubin 1979; Ho, Imai, King and Stuart 2007). To first order, its error is the sum of

    psi_i = a_i r_i + t_i (mu_1(X_i) - mu_0(X_i) - sum_j t_j (mu_1(X_j) - mu_0(X_j))),

where r is the residual from the row's own arm's mu. This is the linear form of Abadie and Imbens
(2006), which Otsu and Rai (2017) resample. Using it for every method, each with a mu that suits
it, is our own choice: one variance formula and one bootstrap then serve them all.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from cflstat._base.reasons import Cause, Reason
from cflstat.data.sampling import Sampling
from cflstat.infer import margins
from cflstat.infer.covariance import TINY, InfluenceEstimate
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.matching import least_squares
from cflstat.matching.design import Design, log_tilting_derivative
from cflstat.matching.propensity import Regressors

# With fewer matched rows than this in an arm, its variance is a guess and the effect is withheld.
_FEWEST_ROWS = 5
# The window of the moving average along the score. A wider one has less noise and more bias.
_NEIGHBOURS = 9
# The regression that measures bias needs this many rows a term in each arm, or it fits noise.
_ROWS_PER_TERM = 3
# A bias of this many standard errors lowers a 95% interval's coverage to 92%, and earns a note.
_NOTABLE_BIAS = 0.5
# A row with leverage this close to 1 is fitted exactly, and its residual says nothing.
_EXACT_FIT = 1e-9


@dataclass(frozen=True, eq=False)
class MatchedEffect:
    """`imbalance` is the effect less a regression-adjusted one, if that is notable, and else 0."""

    effect: InfluenceEstimate
    imbalance: float = 0.0

    @property
    def counts_bias(self) -> bool:
        """Whether the interval, if there is one, allows for the bias that the match leaves."""
        return self.effect.bias is not None or not self.effect.usable[0]


@dataclass(frozen=True, eq=False)
class _OutcomeModel:
    """mu_d for every row, and the factor by which fitting has shrunk the arm's own residuals."""

    predictions: np.ndarray
    shrinkage: np.ndarray | float


@dataclass(frozen=True, eq=False)
class Estimator:
    """Estimates effects for any subset of one match's rows.

    Attributes
    ----------
    clusters
        Each row's cluster, counted from 0, or None.
    covariates
        The regressors of the matching formula.
    weights_from_logit
        Whether the weights are a function of a logistic regression on `covariates`.
    adjustment
        The regressors of the outcome, or None for the plain difference in means.
    """

    clusters: np.ndarray | None
    covariates: Regressors
    weights_from_logit: bool
    adjustment: Regressors | None

    def estimate(self, design: Design, outcome: np.ndarray) -> MatchedEffect:
        """The effect, with the bias that the remaining imbalance seems to leave in it.

        Subclasses (Cochran 1968) and pairs on several covariates (Abadie and Imbens 2006) leave a
        bias that does not vanish beside the standard error. For them the variance gains the
        squared bias, which `margins.remaining_bias` takes from the gap to an adjusted estimate.
        That addition is our own. `outcome` may be missing on rows that the design does not use.
        """
        effect = self.without_bias(design, outcome)
        most_terms = _smaller_arm(design) / _ROWS_PER_TERM
        if self.adjustment is not None or effect.withheld[0] or self.covariates.terms > most_terms:
            return MatchedEffect(effect)

        def gap_and_bias(regressors: Regressors) -> tuple[float, np.ndarray]:
            """The gap to an adjusted estimate, and the part of it that is not noise."""
            adjusted = replace(self, adjustment=regressors).without_bias(design, outcome)
            gap = effect.estimate - adjusted.estimate
            return float(gap[0]), margins.remaining_bias(gap, effect.influence - adjusted.influence)

        gap, bias = gap_and_bias(self.covariates)
        std_error = np.linalg.norm(effect.influence)
        imbalance = gap if abs(bias[0]) > _NOTABLE_BIAS * std_error else 0.0
        if not design.plan.leaves_bias:
            return MatchedEffect(effect, imbalance)
        # Partners lie nearer the centre than their focal rows, which only squares can show.
        quadratic = self.covariates.with_squares()
        if quadratic.terms <= most_terms:
            _, bias = gap_and_bias(quadratic)
        return MatchedEffect(replace(effect, bias=bias), imbalance)

    def without_bias(self, design: Design, outcome: np.ndarray) -> InfluenceEstimate:
        """tau, with the variance that follows from the terms psi."""
        treated, plan = design.treated, design.plan
        smaller_arm = _smaller_arm(design)
        if smaller_arm < _FEWEST_ROWS:
            zeros = np.zeros(len(outcome))
            nothing = self._with_variance(design, 0.0, zeros, zeros)
            return nothing.withholding([Reason(Cause.SMALL_MATCHED_ARM, smaller_arm)], True)

        outcome = np.nan_to_num(outcome)
        target = design.target_weights / design.target_weights.sum()
        treated_total, control_total = (
            design.analysis_weights @ treated,
            design.analysis_weights @ ~treated,
        )
        signed_weights = design.analysis_weights * np.where(
            treated, 1 / treated_total, -1 / control_total
        )
        treated_model = self._outcome_model(design, outcome, treated)
        control_model = self._outcome_model(design, outcome, ~treated)
        mu_1, mu_0 = treated_model.predictions, control_model.predictions

        if self.adjustment is not None:
            effect = float(target @ (mu_1 - mu_0))
        else:
            effect = float(signed_weights @ outcome)
            # With replacement the focal arm needs no model. Its residual Y - mu_0 - tau (for the
            # ATT) holds both its noise and the variation in the effect.
            if plan.replace and plan.estimand == "ATT":
                mu_1 = mu_0 + effect
            elif plan.replace and plan.estimand == "ATC":
                mu_0 = mu_1 - effect

        shrinkage = np.where(treated, treated_model.shrinkage, control_model.shrinkage)
        residuals = (outcome - np.where(treated, mu_1, mu_0)) / shrinkage
        residual_terms = signed_weights * residuals
        heterogeneity_terms = target * (mu_1 - mu_0 - target @ (mu_1 - mu_0))
        terms = residual_terms + heterogeneity_terms
        if self.weights_from_logit:
            terms += self._logit_terms(design, residual_terms, heterogeneity_terms)
        return self._with_variance(design, effect, terms, signed_weights)

    def _outcome_model(
        self, design: Design, outcome: np.ndarray, in_arm: np.ndarray
    ) -> _OutcomeModel:
        """The mu of one arm.

        With replacement a partner's weight grows with its reuse, so its residual must be noise
        alone, and mu conditions on what was matched on. Otherwise mu is the weighted mean of the
        arm or of the subclass, and clustering by matched set removes what partners share.
        """
        weights = design.analysis_weights * in_arm
        if self.adjustment is not None:
            return _regression(self.adjustment, outcome, weights)
        if design.plan.replace:
            candidates = in_arm & design.eligible
            if design.score is None:
                return _regression(self.covariates, outcome, design.sampling_weights * candidates)
            return _moving_average(design.score, outcome, candidates)
        if design.subclass is not None and design.plan.method == "subclass":
            return _cell_means(design.subclass, outcome, weights)
        return _cell_means(np.zeros(len(outcome), np.intp), outcome, weights)

    def _logit_terms(
        self, design: Design, residual_terms: np.ndarray, heterogeneity_terms: np.ndarray
    ) -> np.ndarray:
        """What the error in the logit's coefficients b adds to psi, by moving the weights.

            (d tau / d b)' I^-1 x_i s_i (D_i - e_i),    I = sum_i s_i e_i (1 - e_i) x_i x_i'

        s is the sampling weight. That is the sandwich variance of the stacked estimating equations
        (Lunceford and Davidian 2004; Li, Morgan and Zaslavsky 2018).
        """
        propensity, estimand = design.propensity, design.plan.estimand
        assert propensity is not None
        treatment_residuals = design.treated - propensity
        log_weight_derivative = log_tilting_derivative(propensity, estimand) - treatment_residuals
        weighted_terms = residual_terms
        if estimand == "overlap":  # its population is itself defined by the estimated weights
            weighted_terms = residual_terms + heterogeneity_terms
        information, gradient = least_squares.normal_equations(
            self.covariates,
            weights=design.sampling_weights * propensity * (1 - propensity),
            values=weighted_terms * log_weight_derivative,
        )
        direction = least_squares.solve(information, gradient)
        return self.covariates.predict(direction) * design.sampling_weights * treatment_residuals

    def _with_variance(
        self, design: Design, effect: float, terms: np.ndarray, signed_weights: np.ndarray
    ) -> InfluenceEstimate:
        """The effect, with its terms psi summed within independent units.

        Without replacement the units are the matched sets (Abadie and Spiess 2022). With
        replacement, or weights, they are the rows. Clusters take the place of rows. Where sets
        reach across clusters, both count (Cameron, Gelbach and Miller 2011):

            var = var_clusters + var_sets - var_(cluster and set)

        That can be negative, so it is kept at or above the smaller of the first two.
        """

        def clustered_by(units: np.ndarray) -> InfluenceEstimate:
            return _sum_of_terms(effect, terms, signed_weights, units)

        clusters = self.clusters
        sets = None if design.plan.replace else design.small_sets
        if sets is None:
            return clustered_by(np.arange(len(terms)) if clusters is None else clusters)
        if clusters is None:
            return clustered_by(sets)

        _, intersections = np.unique(sets * (clusters.max() + 1) + clusters, return_inverse=True)
        by_cluster = clustered_by(clusters)
        cluster_variance = (by_cluster.influence**2).sum()
        if cluster_variance == 0:
            return by_cluster
        set_variance = (clustered_by(sets).influence ** 2).sum()
        intersection_variance = (clustered_by(intersections).influence ** 2).sum()
        two_way = cluster_variance + set_variance - intersection_variance
        variance = max(two_way, min(cluster_variance, set_variance))
        # The clusters' terms, rescaled, serve for covariances and for the bootstrap.
        scaled = by_cluster.influence * np.sqrt(variance / cluster_variance)
        return replace(by_cluster, influence=scaled)


def _smaller_arm(design: Design) -> int:
    """The number of matched rows in the arm that has fewer."""
    return int(np.bincount(design.treated[design.analysis_weights > 0], minlength=2).min())


def _sum_of_terms(
    effect: float, terms: np.ndarray, signed_weights: np.ndarray, units: np.ndarray
) -> InfluenceEstimate:
    """sum(psi) is the mean of n psi, so it gets the jackknife and degrees of freedom of a mean."""
    rows = len(terms)
    moment = Moment(numerator=rows * terms, denominator=np.ones(rows), riesz=rows * signed_weights)
    sampling = Sampling(weights=np.ones(rows), units=units)  # the weights are already in psi
    mean = group_ratios(moment, np.zeros(rows, np.int8), 1, sampling)
    # Estimates for different subsets of the rows are stacked, so all get the same number of units.
    influence = np.pad(mean.influence, ((0, rows - len(mean.influence)), (0, 0)))
    return replace(mean, estimate=np.array([effect]), influence=influence, variance_weights=None)


def _regression(x: Regressors, outcome: np.ndarray, weights: np.ndarray) -> _OutcomeModel:
    """Weighted least squares."""
    gram, moments = least_squares.normal_equations(x, weights, weights * outcome)
    inverse = least_squares.solve(gram, np.eye(x.terms))
    leverage = least_squares.leverages(x, weights, inverse)
    return _OutcomeModel(x.predict(inverse @ moments), _hc3_shrinkage(leverage))


def _cell_means(cell: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> _OutcomeModel:
    """The weighted mean of each row's cell."""
    total = np.maximum(np.bincount(cell, weights), TINY)[cell]
    means = np.bincount(cell, weights * outcome)[cell] / total
    return _OutcomeModel(means, _hc3_shrinkage(weights / total))


def _moving_average(score: np.ndarray, outcome: np.ndarray, in_arm: np.ndarray) -> _OutcomeModel:
    """The mean outcome of the arm's J neighbours along the score, interpolated for other rows.

    A row is one of its own neighbours, so its residual has the variance (1 - 1 / J) sigma^2. The
    idea is that of Abadie and Imbens's (2006) estimate of the conditional variance.
    """
    rows = np.flatnonzero(in_arm)
    rows = rows[np.argsort(score[rows], kind="stable")]
    smoothed = uniform_filter1d(outcome[rows], min(_NEIGHBOURS, len(rows)))
    return _OutcomeModel(np.interp(score, score[rows], smoothed), np.sqrt(1 - 1 / _NEIGHBOURS))


def _hc3_shrinkage(leverage: np.ndarray) -> np.ndarray:
    """r / (1 - h) is the leave-one-out residual of HC3 (MacKinnon and White 1985).

    A row that is fitted exactly has none, and counts as 0.
    """
    return np.where(leverage < 1 - _EXACT_FIT, 1 - leverage, np.inf)
