"""Does the effect vary with the covariates at all? An exp-LM test with a wild bootstrap.

Each term b of a dictionary that is built without outcomes (slopes, steps and two-way corners) has
the score statistic for its interaction with treatment,

    z_b = sum_i (b_i - mean b) (d_i - e_i) r_i / its standard error,

where r is the residual under a constant effect. The statistic is Andrews and Ploberger's (1994)
average exponential, log sum_b prior_b (1 + c)^(-1/2) exp(z_b^2 c / (2 + 2c)), with one more term
for all slopes together. Its null distribution comes from flipping the signs of independent units'
scores (Hemerik, Goeman and Finos 2020), which keeps each row's own variance, whatever its arm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import logsumexp

from cflstat._base.folds import subsample_rows
from cflstat._base.notes import Note, TermsTested, TrimmedForOverlap, WithheldEffectsLeftOut
from cflstat._base.reasons import Cause, Reason
from cflstat._base.runtime import chunks, in_threads
from cflstat.data.sample import Sample
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.hypotheses import Statistic, withheld_test
from cflstat.infer.overlap import overlapping_rows
from cflstat.infer.scores import Residuals, Scores
from cflstat.infer.strata import QuasiDemeaning

# Units are pooled at random into this many bundles, so that a draw's cost is not the rows'.
_BUNDLES = 400
# The terms' means and variances need no more rows than this.
_VARIANCE_ROWS = 20_000

# Draws stop early once so many exceed the statistic that the p-value is known to about 6% of
# itself (Besag and Clifford 1991). A large dictionary gets fewer draws, to bound the time.
_ENOUGH_EXCEEDANCES = 250
_DRAWS_AT_ONCE = 500
_FEWEST_DRAWS, _MOST_DRAWS = 2_000, 10_000
_MOST_DRAWN_CELLS = 60_000_000

# The constant c: the variance of a z statistic's mean under the alternatives that the test is
# tuned to, of one term alone and of all slopes together. These and the prior weights of all slopes
# and of an overall effect move power between alternatives. None affects the level.
_ONE_TERM = 6.0
_ALL_SLOPES = 2.0
_ALL_SLOPES_PRIOR = 0.1
_OVERALL_PRIOR = 0.4

# Flips that reproduce the data differ from it by rounding, and must count as ties.
_TIE = 1e-4
# Residuals this small, relative to the outcome, are rounding error.
_ROUNDING = 1e-9
# Centring leaves so little of a nearly constant term's variance that float32 cannot measure it.
_CONSTANT_TERM = 1e-4
# exp() is slow below the first, where it adds nothing to a sum, and underflows past the second.
_LEAST_EXPONENT, _MOST_EXPONENT = -40, 700


class Dictionary(Protocol):
    """Terms in the covariates of a sample's rows. Each is a product of two simple shapes."""

    @property
    def prior(self) -> np.ndarray:
        """Each term's weight."""

    @property
    def slopes(self) -> np.ndarray:
        """Which terms are plain slopes."""

    @property
    def rows_at_once(self) -> int:
        """How many rows' shapes fit in the cache."""

    def shapes(self, rows: np.ndarray) -> np.ndarray:
        """Shapes by these rows."""

    def sums(self, shapes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each term's weighted sum over the rows of `shapes`."""


@dataclass(frozen=True, eq=False)
class _Hypothesis:
    """One effect. Under the null it is `zero`, or else merely constant."""

    residuals: Residuals
    zero: bool


@dataclass(frozen=True, eq=False)
class _ScoreStatistics:
    """`bundles` is bundles by terms, on the scale of `z`: with random signs, they sum to a draw.

    The slopes' joint term is z' `slope_form` z / 2 + `slope_offset`, over the terms in `slopes`.
    """

    z: np.ndarray
    bundles: np.ndarray
    log_prior: np.ndarray
    slopes: np.ndarray
    slope_form: np.ndarray
    slope_offset: float

    def exp_lm(self, z: np.ndarray) -> np.ndarray:
        """The statistic for each row of z. It works in place, because this is the inner loop."""
        slopes = z[:, self.slopes].astype(float)
        together = 0.5 * ((slopes @ self.slope_form) * slopes).sum(axis=1) + self.slope_offset
        exponents = z * z
        exponents *= _ONE_TERM / (2 + 2 * _ONE_TERM)
        exponents += self.log_prior
        largest = exponents.max(axis=1, keepdims=True)
        exponents -= largest
        np.maximum(exponents, _LEAST_EXPONENT, out=exponents)
        total = np.exp(exponents, out=exponents).sum(axis=1)
        return np.logaddexp(largest[:, 0] + np.log(total), together)


def heterogeneity_test(
    estimator: EffectEstimator,
    dictionary: Dictionary,
    rng: np.random.Generator,
    unaffected: Scores | None = None,
) -> Statistic:
    """Under the null, the estimator's effects do not vary, and those on `unaffected` are zero.

    An arm or outcome whose overall effect can have no interval takes no part.
    """
    scores, sample = estimator.scores, estimator.sample
    overall = estimator.for_estimand("overlap").overall
    columns = [one for one, usable in zip(scores.columns, overall.usable, strict=True) if usable]
    if not columns:
        return withheld_test(overall.withheld[0])
    notes: list[Note] = []
    if not overall.usable.all():
        notes.append(WithheldEffectsLeftOut(overall=True))
    tested = {arm: overlapping_rows(scores, sample.weights, arm) for _, arm in columns}
    kept_share = float(min(rows.mean() for rows in tested.values()))
    if kept_share < 1:
        notes.append(TrimmedForOverlap(kept_share))

    hypotheses = [
        _Hypothesis(scores.residuals(measure, arm).within(tested[arm]), zero=False)
        for measure, arm in columns
    ]
    if unaffected is not None:
        hypotheses += [
            _Hypothesis(unaffected.residuals(measure, arm).within(tested[arm]), zero=True)
            for measure, arm in unaffected.columns
            if arm in tested
        ]
    return _sign_flip_test(hypotheses, sample, dictionary, rng).noting(*notes)


def _sign_flip_test(
    hypotheses: Sequence[_Hypothesis],
    sample: Sample,
    dictionary: Dictionary,
    rng: np.random.Generator,
) -> Statistic:
    """The statistic averages exp-LM over the hypotheses, whose signs are flipped together."""
    units = int(sample.units.max()) + 1
    bundle = (rng.permutation(units) % _BUNDLES).astype(np.int16)[sample.units]
    candidates = [_score_statistics(one, sample, dictionary, bundle) for one in hypotheses]
    parts = [part for part in candidates if part is not None]
    if not parts:
        return withheld_test(Reason(Cause.NOTHING_VARIES))

    def statistic(zs: Sequence[np.ndarray]) -> np.ndarray:
        each = [part.exp_lm(z) for part, z in zip(parts, zs, strict=True)]
        return logsumexp(each, axis=0) - np.log(len(each))

    observed = float(statistic([part.z[None] for part in parts])[0])
    terms = [part.bundles.shape[1] for part in parts]
    most_draws = np.clip(_MOST_DRAWN_CELLS // sum(terms), _FEWEST_DRAWS, _MOST_DRAWS)
    exceedances = draws = 0
    while exceedances < _ENOUGH_EXCEEDANCES and draws < most_draws:
        signs = rng.choice(np.array([-1, 1], np.float32), (_DRAWS_AT_ONCE, min(units, _BUNDLES)))
        flipped = statistic([signs @ part.bundles for part in parts])
        exceedances += int((flipped >= observed - _TIE).sum())
        draws += _DRAWS_AT_ONCE
        if exceedances == 0 and observed > np.log(_MOST_DRAWS):
            break  # the bound below is already smaller than more draws could give
    p_value = (exceedances + 1) / (draws + 1)
    if exceedances == 0:  # under flips exp(statistic) has a mean of at most 1: Markov's inequality
        p_value = min(p_value, float(np.exp(-np.clip(observed, 0, _MOST_EXPONENT))))
    return Statistic("exp-LM", observed, p_value, notes=(TermsTested(max(terms)),))


def _null_scores(hypothesis: _Hypothesis, sample: Sample) -> np.ndarray | None:
    """Each row's w (d - e) r, scaled to a mean square of 1. None if they are all zero."""
    residuals, weights = hypothesis.residuals, sample.weights
    riesz = residuals.assignment
    if not riesz.any():
        return None
    error = residuals.outcome - residuals.effect(weights) * residuals.treatment
    if np.abs(error).max() <= _ROUNDING * np.abs(residuals.outcome).max():
        return None
    score = riesz * (residuals.outcome if hypothesis.zero else error)
    if sample.small_strata is not None:
        score = QuasiDemeaning.of(score, riesz, sample.small_strata)(score)
    return weights * score / np.sqrt(np.mean((weights * score) ** 2))


def _score_statistics(
    hypothesis: _Hypothesis, sample: Sample, dictionary: Dictionary, bundle: np.ndarray
) -> _ScoreStatistics | None:
    """Arrays over terms have one more entry, for the constant: the overall effect."""
    score = _null_scores(hypothesis, sample)
    if score is None:
        return None
    riesz, weights = hypothesis.residuals.assignment, sample.weights
    information = weights * riesz * hypothesis.residuals.treatment

    # Each term's variance in two ways: from the rows' own squared scores, and from their mean.
    rows = subsample_rows(len(score), _VARIANCE_ROWS)
    robust = score[rows] ** 2
    homoskedastic = (weights**2 * (riesz != 0))[rows]
    homoskedastic = homoskedastic * robust.sum() / homoskedastic.sum()
    row_weights = np.array([information[rows], robust, homoskedastic])
    sums, squares = _term_moments(dictionary, rows, row_weights)
    # Centring each term on the information allows for the common effect being estimated.
    centre = sums[0] / information[rows].sum()
    totals = np.array([[robust.sum()], [homoskedastic.sum()]])
    centred_squares = squares - 2 * centre * sums[1:] + centre**2 * totals
    robust_variance, homoskedastic_variance = np.hstack([centred_squares, totals])

    by_bundle = _bundle_sums(dictionary, score, bundle)
    by_bundle[:, :-1] -= by_bundle[:, -1:] * centre
    observed = by_bundle.sum(axis=0)
    if not hypothesis.zero:  # estimating the common effect shrinks each residual, as in HC2
        leverage = np.bincount(bundle, np.abs(information)) / np.abs(information).sum()
        by_bundle /= np.sqrt(np.where(leverage < 1, 1 - leverage, np.inf))[:, None]
    bundle_variance = np.einsum("bt,bt->t", by_bundle, by_bundle)

    prior = np.r_[dictionary.prior, _OVERALL_PRIOR if hypothesis.zero else 0]
    least_variance = _CONSTANT_TERM * np.r_[squares[0], 0] + _ROUNDING
    tested = (prior > 0) & (np.minimum(robust_variance, bundle_variance) > least_variance)
    if not tested.any():
        return None
    # Any divisor that flips leave alone gives a valid test. This one keeps a corner whose few rows
    # happen to be alike from outshining all others.
    shortfall = np.maximum(homoskedastic_variance[tested] / robust_variance[tested], 1)
    std_error = np.sqrt(bundle_variance[tested] * shortfall)
    bundles = (by_bundle[:, tested] / std_error).astype(np.float32)

    # With a prior variance c on each slope, the log Bayes factor of all together is
    # c z' (I + c R)^-1 z / 2 - log|I + c R| / 2, where R is the covariance of their z.
    slopes = np.flatnonzero(np.isin(np.flatnonzero(tested), dictionary.slopes[:_BUNDLES]))
    slope_bundles = bundles[:, slopes].astype(float)
    marginal = np.eye(len(slopes)) + _ALL_SLOPES * slope_bundles.T @ slope_bundles
    prior = prior[tested] / prior[tested].sum() * (1 - _ALL_SLOPES_PRIOR) / np.sqrt(1 + _ONE_TERM)
    return _ScoreStatistics(
        z=observed[tested] / std_error,
        bundles=bundles,
        log_prior=np.log(prior).astype(np.float32),
        slopes=slopes,
        slope_form=_ALL_SLOPES * np.linalg.inv(marginal),
        slope_offset=np.log(_ALL_SLOPES_PRIOR) - 0.5 * np.linalg.slogdet(marginal)[1],
    )


def _term_moments(
    dictionary: Dictionary, rows: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Each term's sum under every row of `weights`, and its square's under all but the first."""

    def of_chunk(chunk: slice) -> np.ndarray:
        shapes = dictionary.shapes(rows[chunk])
        squared = shapes * shapes
        sums = [dictionary.sums(shapes, one[chunk]) for one in weights]
        squares = [dictionary.sums(squared, one[chunk]) for one in weights[1:]]
        return np.array(sums + squares)

    parts = in_threads(of_chunk, chunks(len(rows), dictionary.rows_at_once))
    return np.split(np.sum(list(parts), axis=0), [len(weights)])


def _bundle_sums(dictionary: Dictionary, score: np.ndarray, bundle: np.ndarray) -> np.ndarray:
    """Bundles by terms, and lastly the constant: the sums of term times score."""
    order = np.argsort(bundle, kind="stable")

    def of_chunk(chunk: slice) -> list[tuple[int, np.ndarray]]:
        rows = order[chunk]
        shapes = dictionary.shapes(rows)
        present, starts = np.unique(bundle[rows], return_index=True)
        spans = map(slice, starts, [*starts[1:], len(rows)], strict=True)
        return [
            (one, dictionary.sums(shapes[:, span], score[rows[span]]))
            for one, span in zip(present, spans, strict=True)
        ]

    totals = np.zeros((bundle.max() + 1, len(dictionary.prior) + 1))
    for parts in in_threads(of_chunk, chunks(len(score), dictionary.rows_at_once)):
        for one, sums in parts:
            totals[one, :-1] += sums
    totals[:, -1] = np.bincount(bundle, score)
    return totals
