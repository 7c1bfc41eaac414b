"""Does the effect vary with the covariates at all? An exp-LM test with a wild bootstrap.

Each term b of a basis that is built without outcomes (slopes, steps and two-way corners) has the
score statistic for its interaction with treatment,

    z_b = sum_i (b_i - mean b) (d_i - e_i) r_i / its standard error,

where r is the residual under a constant effect. The statistic is Andrews and Ploberger's average
exponential, log sum_b weight_b (1 + c)^(-1/2) exp(z_b^2 c / (2 + 2c)), with one more term for all
slopes together. Its null distribution comes from flipping the signs of independent units' scores
(Hemerik, Goeman and Finos 2020), which keeps each row's own variance, whatever its arm.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from cflstat._base.folds import scatter
from cflstat._base.runtime import chunks, in_threads
from cflstat.data.sample import Sample
from cflstat.infer.covariance import withheld_test
from cflstat.infer.effects import Trial
from cflstat.infer.scores import Partialled, Scores
from cflstat.infer.strata import WithinStrata
from cflstat.infer.support import MOST_UNMATCHED, scarce_arms
from cflstat.learn.features import Features
from cflstat.learn.sparse.basis import Basis, inputs_of, shape_values
from cflstat.report.results import HypothesisTest

# Units are pooled at random into this many bundles, so that a draw's cost is not the rows'.
_BUNDLES = 400
_CHUNK = 8_192
# Past this many rows, the bundles alone give the variance.
_VARIANCE_ROWS = 20_000
_DRAWS_AT_ONCE = 500
_MOST_DRAWS = 10_000
_MOST_DRAWN_CELLS = 60_000_000
_ENOUGH_EXCEEDANCES = 250
# The constant c, which is the variance of a z statistic's mean under the alternatives that the
# test is tuned to: one term alone, and all slopes together.
_ONE_TERM = 6.0
_ALL_SLOPES = 2.0
_ALL_SLOPES_WEIGHT = 0.1
_OVERALL_WEIGHT = 0.4
# Flips that reproduce the data differ from it by rounding, and must count as ties.
_TIE = 1e-4


@dataclass(frozen=True, eq=False)
class _Evidence:
    """`bundles` is bundles by terms, on the scale of `z`: with random signs, they sum to a draw."""

    z: np.ndarray
    bundles: np.ndarray
    log_prior: np.ndarray
    slopes: np.ndarray
    slope_form: np.ndarray
    slope_offset: float

    def exp_lm(self, z: np.ndarray) -> np.ndarray:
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
    trial: Trial,
    features: Features,
    basis: Basis,
    rng: np.random.Generator,
    unaffected: Scores | None = None,
) -> HypothesisTest:
    """Under the null, the trial's effects do not vary, and those on `unaffected` are zero.

    An arm or outcome whose overall effect can have no interval takes no part.
    """
    scores, notes = trial.scores, []
    overall = replace(trial, estimand="overlap").overall
    columns = [one for one, usable in zip(scores.columns, overall.usable, strict=True) if usable]
    if not columns:
        return withheld_test(null, overall.withheld[0])
    if not overall.usable.all():
        notes.append("Effects whose overall intervals are withheld take no part in this test.")
    tested = {arm: _overlapping(trial, arm) for _, arm in columns}
    if (fewest := min(rows.mean() for rows in tested.values())) < 1:
        notes.append(
            f"Overlap is poor, so it covers only the {fewest:.0%} of rows where arms overlap."
        )
    parts = [(scores.partialled(m, arm).within(tested[arm]), False) for m, arm in columns]
    if unaffected is not None:
        wanted = [(m, arm) for m, arm in unaffected.columns if arm in tested]
        parts += [(unaffected.partialled(m, arm).within(tested[arm]), True) for m, arm in wanted]
    test = _sign_flip_test(null, parts, trial.sample, features, basis, rng)
    return replace(test, notes=(*test.notes, *notes))


def _overlapping(trial: Trial, arm: int) -> np.ndarray:
    """All rows, unless many lack counterparts. There a model's error would pass for an effect.

    The rows kept then follow Crump, Hotz, Imbens and Mitnik's rule: those whose 1 / (e (1 - e)) is
    at most twice its mean among the rows kept.
    """
    scores, everyone = trial.scores, np.ones(len(trial.sample), bool)
    if not isinstance(scores, Scores) or scores.known:
        return everyone
    scarce = scarce_arms(scores)
    if np.average(scarce[:, 0] | scarce[:, arm], weights=trial.sample.weights) <= MOST_UNMATCHED:
        return everyone
    variance = 1 / np.maximum(scores.chance(arm) * (1 - scores.chance(arm)), 1e-12)
    ordered = np.sort(variance)
    allowed = ordered <= 2 * ordered.cumsum() / np.arange(1, len(ordered) + 1)
    return variance <= ordered[allowed].max()


def _sign_flip_test(
    null: str,
    parts: Sequence[tuple[Partialled, bool]],
    sample: Sample,
    features: Features,
    basis: Basis,
    rng: np.random.Generator,
) -> HypothesisTest:
    """Each part is marked if its effect is zero under the null, and not merely constant."""
    units = int(sample.units.max()) + 1
    bundle = (rng.permutation(units) % _BUNDLES).astype(np.int16)[sample.units]
    found = [_evidence(one, zero, sample, features, basis, bundle) for one, zero in parts]
    evidence = [one for one in found if one is not None]
    if not evidence:
        return withheld_test(null, "neither the covariates nor the scores vary enough to test it")

    def statistic(zs: Sequence[np.ndarray]) -> np.ndarray:
        each = [one.exp_lm(z) for one, z in zip(evidence, zs, strict=True)]
        return logsumexp(each, axis=0) - np.log(len(each))

    observed = float(statistic([one.z[None] for one in evidence])[0])
    affordable = _MOST_DRAWN_CELLS // sum(one.bundles.shape[1] for one in evidence)
    exceedances = draws = 0
    while exceedances < _ENOUGH_EXCEEDANCES and draws < np.clip(affordable, 2_000, _MOST_DRAWS):
        signs = rng.choice(np.array([-1, 1], np.float32), (_DRAWS_AT_ONCE, min(units, _BUNDLES)))
        flipped = statistic([signs @ one.bundles for one in evidence])
        exceedances += int((flipped >= observed - _TIE).sum())
        draws += _DRAWS_AT_ONCE
        if not exceedances and observed > np.log(_MOST_DRAWS):
            break
    p_value = (exceedances + 1) / (draws + 1)
    if not exceedances:  # under flips exp(statistic) has a mean of at most 1: Markov's inequality
        p_value = min(p_value, float(np.exp(-np.clip(observed, 0, 700))))
    terms = max(one.bundles.shape[1] for one in evidence)
    note = (
        f"Score tests of {terms:,} slopes, steps and corners in the covariates, combined as Andrews"
        " and Ploberger's average exponential. The p-value is from a wild bootstrap (sign flips)."
    )
    return HypothesisTest(null, "exp-LM", observed, p_value, notes=(note,))


def _evidence(
    scores: Partialled,
    zero: bool,
    sample: Sample,
    features: Features,
    basis: Basis,
    bundle: np.ndarray,
) -> _Evidence | None:
    weights, riesz = sample.weights, scores.assignment
    if not riesz.any():
        return None
    residual = scores.outcome - scores.effect(weights) * scores.treatment
    if np.abs(residual).max() <= 1e-9 * np.abs(scores.outcome).max():
        return None
    score = riesz * (scores.outcome if zero else residual)
    if sample.small_strata is not None:
        score = WithinStrata.of(score, riesz, sample.small_strata)(score)
    score = weights * score / np.sqrt(np.mean((weights * score) ** 2))
    some = scatter(len(score), _VARIANCE_ROWS)
    information = weights * riesz * scores.treatment
    leverage = np.bincount(bundle, np.abs(information)) / np.abs(information).sum()
    information = information[some]
    own = score[some] ** 2
    pooled = (weights**2 * (riesz != 0))[some]
    pooled = pooled * own.sum() / pooled.sum()
    linear, squared = _moments(features.take(some), basis, np.array([information, own, pooled]))
    by_bundle = _bundle_sums(features, basis, score, bundle)

    # Centring each term on the information allows for the common effect being estimated.
    centre = linear[0] / information.sum()
    totals = np.array([[own.sum()], [pooled.sum()]])
    variances = np.hstack([squared - 2 * centre * linear[1:] + centre**2 * totals, totals])
    by_bundle[:, -1] = np.bincount(bundle, score)
    by_bundle[:, :-1] -= by_bundle[:, -1:] * centre
    observed = by_bundle.sum(axis=0)
    if not zero:  # estimating the common effect shrinks each unit's residual, as HC2 knows
        by_bundle /= np.sqrt(np.where(leverage < 1, 1 - leverage, np.inf))[:, None]
    bundled = np.einsum("bt,bt->t", by_bundle, by_bundle)

    prior = np.r_[basis.prior, _OVERALL_WEIGHT if zero else 0]
    live = (prior > 0) & (np.minimum(variances[0], bundled) > 1e-4 * np.r_[squared[0], 0] + 1e-9)
    if not live.any():
        return None
    variances, bundled, by_bundle = variances[:, live], bundled[live], by_bundle[:, live]
    # Any divisor that flips leave alone gives a valid test. This one keeps a corner whose few rows
    # happen to be alike from outshining all others.
    variance = bundled * np.maximum(variances[1] / variances[0], 1)
    scaled = (by_bundle / np.sqrt(variance)).astype(np.float32)

    slopes = np.flatnonzero(np.isin(np.flatnonzero(live), basis.slopes[:_BUNDLES]))
    lines = scaled[:, slopes].astype(float)
    widened = np.eye(len(slopes)) + _ALL_SLOPES * lines.T @ lines
    prior = prior[live] / prior[live].sum() * (1 - _ALL_SLOPES_WEIGHT) / np.sqrt(1 + _ONE_TERM)
    return _Evidence(
        z=observed[live] / np.sqrt(variance),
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
    features: Features, basis: Basis, score: np.ndarray, bundle: np.ndarray
) -> np.ndarray:
    """Bundles by terms, with a last column left free for the constant."""
    ordered = np.argsort(bundle, kind="stable")

    def sums(part: slice) -> list[tuple[int, np.ndarray]]:
        rows = ordered[part]
        shapes = shape_values(basis.shapes, inputs_of(features.take(rows)))
        ids, starts = np.unique(bundle[rows], return_index=True)
        spans = map(slice, starts, [*starts[1:], len(rows)])
        return [
            (at, basis.sums(shapes[:, span], score[rows[span]]))
            for at, span in zip(ids, spans, strict=True)
        ]

    totals = np.zeros((bundle.max() + 1, len(basis.prior) + 1))
    for found in in_threads(sums, chunks(len(score), basis.affordable_rows(_CHUNK) // 2)):
        for at, values in found:
            totals[at, :-1] += values
    return totals
