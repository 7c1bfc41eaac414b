"""Does the effect vary with the covariates at all?

Every term of a basis that was fixed before seeing outcomes gets a z statistic against the
scores. Their Bayes factors are averaged, and the average is compared with its distribution
when the signs of independent units are flipped. Nothing is learned, so nothing is held out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from cflstat.data.sample import Sample
from cflstat.infer.covariance import withheld_test
from cflstat.infer.scores import Partialled
from cflstat.learn.basis import Basis, inputs_of, shape_values
from cflstat.learn.features import Features
from cflstat.learn.focus import focused_prior
from cflstat.results import HypothesisTest
from cflstat.runtime import chunks, in_threads
from cflstat.splits import scatter

# Units are pooled at random into this many bundles, so that a draw's cost is not the rows'.
_BUNDLES = 400
_CHUNK = 8_192
# Past this many rows, the bundles alone give the variance.
_VARIANCE_ROWS = 20_000
_DRAWS_AT_ONCE = 500
_MOST_DRAWS = 10_000
_MOST_DRAWN_CELLS = 60_000_000
_ENOUGH_EXCEEDANCES = 250
# Prior variances of a z statistic's mean: one term alone, and all slopes together.
_ONE_TERM = 6.0
_ALL_SLOPES = 2.0
_ALL_SLOPES_WEIGHT = 0.1
_OVERALL_WEIGHT = 0.4
# Cross-fitted scores are not quite independent, and the largest of many z's magnifies that.
_CROSS_FITTING_ALLOWANCE = 1.06


@dataclass(frozen=True, eq=False)
class _Evidence:
    """`bundles` is bundles by terms, scaled so that each column's sum under sign flips is a z."""

    z: np.ndarray
    bundles: np.ndarray
    log_prior: np.ndarray
    slopes: np.ndarray
    slope_form: np.ndarray
    slope_offset: float

    def log_bayes_factor(self, z: np.ndarray) -> np.ndarray:
        lines = z[:, self.slopes].astype(float)
        together = 0.5 * ((lines @ self.slope_form) * lines).sum(axis=1) + self.slope_offset
        single = z * z
        single *= _ONE_TERM / (2 + 2 * _ONE_TERM)
        single += self.log_prior
        largest = single.max(axis=1, keepdims=True)
        single -= largest
        total = np.exp(np.maximum(single, -40, out=single), out=single).sum(axis=1)
        return np.logaddexp(largest[:, 0] + np.log(total), together)


def heterogeneity_test(
    null: str,
    constant: Sequence[Partialled],
    absent: Sequence[Partialled],
    sample: Sample,
    features: Features,
    basis: Basis,
    rng: np.random.Generator,
) -> HypothesisTest:
    """Under the null, the effects in `constant` do not vary, and those in `absent` are zero."""
    units = int(sample.units.max()) + 1
    bundle = (rng.permutation(units) % _BUNDLES).astype(np.int16)[sample.units]
    parts = [(one, False) for one in constant] + [(one, True) for one in absent]
    found = [_evidence(one, zero, sample, features, basis, bundle) for one, zero in parts]
    evidence = [one for one in found if one is not None]
    if not evidence:
        return withheld_test(null, "neither the covariates nor the scores vary enough to test it")

    def statistic(zs: Sequence[np.ndarray]) -> np.ndarray:
        each = [one.log_bayes_factor(z) for one, z in zip(evidence, zs, strict=True)]
        return logsumexp(each, axis=0) - np.log(len(each))

    observed = float(statistic([one.z[None] for one in evidence])[0])
    affordable = _MOST_DRAWN_CELLS // sum(len(one.z) for one in evidence)
    exceedances = draws = 0
    while exceedances < _ENOUGH_EXCEEDANCES and draws < np.clip(affordable, 2_000, _MOST_DRAWS):
        signs = rng.choice(np.array([-1, 1], np.float32), (_DRAWS_AT_ONCE, min(units, _BUNDLES)))
        exceedances += int((statistic([signs @ e.bundles for e in evidence]) >= observed).sum())
        draws += _DRAWS_AT_ONCE
        if not exceedances and observed > np.log(_MOST_DRAWS):
            break
    p_value = (exceedances + 1) / (draws + 1)
    if not exceedances:  # a Bayes factor has mean 1 under the null, so its inverse bounds p
        p_value = min(p_value, float(np.exp(-np.clip(observed, 0, 700))))
    return HypothesisTest(null, "log Bayes factor", observed, p_value)


def _evidence(
    scores: Partialled,
    zero: bool,
    sample: Sample,
    features: Features,
    basis: Basis,
    bundle: np.ndarray,
) -> _Evidence | None:
    weights, noise = sample.weights, scores.noise(sample.weights)
    if np.abs(noise.residual).max() <= 1e-9 * np.abs(scores.outcome).max():
        return None
    residual = scores.outcome if zero else noise.residual
    residual = weights * residual / np.sqrt(np.mean((weights * residual) ** 2))
    push, information = noise.lever * residual, weights * scores.assignment * scores.treatment
    some = scatter(len(push), _VARIANCE_ROWS)
    own, pooled = push[some] ** 2, noise.second[some] * residual[some] ** 2
    information = information[some]
    linear, squared = _moments(features.take(some), basis, np.array([information, own, pooled]))
    by_bundle = _bundle_sums(features, basis, push, bundle)

    # Centring each term on the information allows for the common effect being estimated.
    centre = linear[0] / information.sum()
    totals = np.array([[own.sum()], [pooled.sum()]])
    variances = np.hstack([squared - 2 * centre * linear[1:] + centre**2 * totals, totals])
    by_bundle[:, -1] = np.bincount(bundle, push)
    by_bundle[:, :-1] -= by_bundle[:, -1:] * centre
    bundled = np.einsum("bt,bt->t", by_bundle, by_bundle)

    prior = basis.prior
    if scores.observed is not None:
        outcome, treatment = scores.observed
        pooled_outcome = outcome - scores.effect(weights) * treatment
        prior = focused_prior(basis, features, pooled_outcome, weights * (scores.assignment != 0))
    prior = np.r_[prior, _OVERALL_WEIGHT if zero else 0]
    live = (prior > 0) & (np.minimum(variances[0], bundled) > 1e-4 * np.r_[squared[0], 0] + 1e-9)
    if not live.any():
        return None
    variances, bundled, by_bundle = variances[:, live], bundled[live], by_bundle[:, live]
    # As for intervals, a small arm's variance is not believed below the one pooled over arms.
    by_row = sample.clusters is None and len(some) == len(push)
    variance = variances.max(axis=0) * (1 if by_row else bundled / variances[0])
    inflation = noise.inflation(len(push), variances[0] / bundled * len(push) / len(some))
    variance *= np.maximum(inflation, _CROSS_FITTING_ALLOWANCE)
    scaled = (by_bundle / np.sqrt(bundled)).astype(np.float32)

    slopes = np.flatnonzero(np.isin(np.flatnonzero(live), basis.slopes[:_BUNDLES]))
    lines = scaled[:, slopes].astype(float)
    widened = np.eye(len(slopes)) + _ALL_SLOPES * lines.T @ lines
    prior = prior[live] / prior[live].sum() * (1 - _ALL_SLOPES_WEIGHT) / np.sqrt(1 + _ONE_TERM)
    return _Evidence(
        z=by_bundle.sum(axis=0) / np.sqrt(variance),
        bundles=scaled,
        log_prior=np.log(prior).astype(np.float32),
        slopes=slopes,
        slope_form=_ALL_SLOPES * np.linalg.inv(widened),
        slope_offset=np.log(_ALL_SLOPES_WEIGHT) - 0.5 * np.linalg.slogdet(widened)[1],
    )


def _moments(features: Features, basis: Basis, masses: np.ndarray) -> list[np.ndarray]:
    """Each term's sum under every row of `masses`, and its square's under all but the first."""

    def sums(rows: slice) -> np.ndarray:
        shapes = shape_values(basis.shapes, inputs_of(features.take(rows)))
        linear, squares = [basis.sums(shapes, mass[rows]) for mass in masses], shapes * shapes
        return np.array(linear + [basis.sums(squares, mass[rows]) for mass in masses[1:]])

    parts = chunks(len(features), basis.affordable_rows(_CHUNK) // 2)
    return np.split(np.sum(list(in_threads(sums, parts)), axis=0), [len(masses)])


def _bundle_sums(
    features: Features, basis: Basis, push: np.ndarray, bundle: np.ndarray
) -> np.ndarray:
    """Bundles by terms, with a last column left free for the constant."""
    ordered = np.argsort(bundle, kind="stable")

    def sums(part: slice) -> list[tuple[int, np.ndarray]]:
        rows = ordered[part]
        shapes = shape_values(basis.shapes, inputs_of(features.take(rows)))
        ids, starts = np.unique(bundle[rows], return_index=True)
        spans = map(slice, starts, [*starts[1:], len(rows)])
        return [
            (at, basis.sums(shapes[:, span], push[rows[span]]))
            for at, span in zip(ids, spans, strict=True)
        ]

    totals = np.zeros((bundle.max() + 1, len(basis.prior) + 1))
    for found in in_threads(sums, chunks(len(push), basis.affordable_rows(_CHUNK) // 2)):
        for at, values in found:
            totals[at, :-1] += values
    return totals
