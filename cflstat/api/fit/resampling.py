"""A fit under resampling, other seeds and other numbers of macrostates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, one_of, whole_number
from cflstat._base.limits import MAX_DRAWS, MAX_K, MAX_REFITS, MIN_DRAWS
from cflstat._base.runtime import one_thread, stream
from cflstat._base.spelling import arg
from cflstat.api.fit.state import FitState
from cflstat.api.results import summarise_resamples
from cflstat.infer.bootstrap import multiplier_bootstrap, unit_bootstrap
from cflstat.infer.composition import group_shares, profile_means
from cflstat.infer.covariance import InfluenceEstimate, VcovEstimate
from cflstat.infer.means import numeric_parts
from cflstat.report import wording
from cflstat.report.results import Bootstrap, Stability, Sweep

# By default a sweep goes so far past the fit's k, and at least to the second.
_SWEPT_BEYOND, _LEAST_SWEPT = 2, 5


def bootstrap(
    fit: FitState,
    draws: int,
    of: str | None = None,
    method: str = "multiplier",
    level: float = 0.95,
) -> Bootstrap:
    draws = whole_number("draws", draws, MIN_DRAWS, MAX_DRAWS)
    _check_method(method, clustered=fit.record.description.clusters is not None)
    if of is None:
        of = "shares" if fit.record.findings is None else "effects"
    estimates: VcovEstimate | InfluenceEstimate
    notes: tuple[str, ...] = ()
    if one_of("of", of, ("effects", "contrasts", "shares", "profile")) == "shares":
        title, (estimates, labels) = "Shares of the rows, as in the profile", _shares(fit)
    elif of == "profile":
        title, (estimates, labels) = "Profile", _profile(fit)
    else:
        title = fit.titled(f"{of.capitalize()} of macrostates")
        notes = wording.if_stored(fit.findings)
        # Multipliers need only the stored vcov, so they work without the rows.
        estimates = fit.findings.effects if method == "multiplier" else fit.estimator.effects()
        labels = fit.findings.layout.macrostates()
        if of == "contrasts":
            fit.require_several()
            matrix, labels = fit.findings.layout.pairs()
            estimates = estimates.combine(matrix)

    rng = stream(fit.settings.seed, "bootstrap")
    with one_thread():
        if method == "multiplier":
            resamples = multiplier_bootstrap(estimates.with_vcov(), labels, draws, level, rng)
        else:
            assert isinstance(estimates, InfluenceEstimate)
            resamples = unit_bootstrap(estimates, labels, draws, level, rng)
    return summarise_resamples(
        resamples, f"{title}, with bootstrap intervals", method, level, notes
    )


def stability(fit: FitState, refits: int = 10, progress: bool | None = None) -> Stability:
    refits, sample = whole_number("refits", refits, 1, MAX_REFITS), fit.rows.sample
    from cflstat.macrostates.stability import measure_stability

    figures = measure_stability(sample, fit.relearning, fit.labels, refits, progress)
    notes = wording.stability(refits, figures.failed, figures.rand_index)
    title = "Stability of the macrostates"
    return Stability(title, figures.jaccard, notes, agreement=figures.rand_index)


def sweep(fit: FitState, k: Sequence[int] | None = None, progress: bool | None = None) -> Sweep:
    if k is None:
        k = range(1, min(max(fit.k + _SWEPT_BEYOND, _LEAST_SWEPT), MAX_K) + 1)
    given = np.ravel(k).tolist() or [None]  # an empty list is refused as None is
    sizes, sample = (
        sorted({whole_number("Each k", one, 1, MAX_K) for one in given}),
        fit.rows.sample,
    )
    from cflstat.macrostates.stability import sweep_k

    figures = sweep_k(sample, fit.relearning_k, fit.labels, sizes, progress)
    missed = [size for size in sizes if size not in figures.labels]
    return Sweep(
        "Macrostates as k grows",
        figures.macrostates,
        wording.sweep(sample.measures()[0].name, missed),
        labels=pd.DataFrame({size: fit.per_row(one) for size, one in figures.labels.items()}),
        flows=figures.flows,
    )


def _check_method(method: str, clustered: bool) -> None:
    units = "clusters" if clustered else "rows"
    if one_of("method", method, ("multiplier", "rows", "clusters")) not in ("multiplier", units):
        raise CflstatError(
            f"{arg('method', method)} does not match a fit {'with' if clustered else 'without'}"
            f" {arg('cluster')}. Use {units!r} or 'multiplier'."
        )


def _shares(fit: FitState) -> tuple[InfluenceEstimate, pd.DataFrame]:
    states = range(1, fit.k + 1)
    labels = pd.DataFrame({"term": [f"macrostate {s}" for s in states], "macrostate": states})
    return group_shares(fit.rows.sample, fit.groups, np.ones(len(fit.rows.sample))), labels


def _profile(fit: FitState) -> tuple[InfluenceEstimate, pd.DataFrame]:
    sample = fit.rows.sample
    measures, covariates = sample.measures(), numeric_parts(sample.covariates)
    cells = [
        (f"{column.name} in macrostate {state}", state, column.name)
        for column in (*measures, *covariates)
        for state in range(1, fit.k + 1)
    ]
    labels = pd.DataFrame(cells, columns=["term", "macrostate", "variable"])
    return profile_means(sample, measures, covariates, fit.groups), labels
