"""Resampling scores for pointwise and simultaneous intervals. Nothing is relearned."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.infer.covariance import InfluenceEstimate, VcovEstimate
from cflstat.infer.intervals import estimate_table, from_draws, multiplier_draws

_MOST_REPLICATE_CELLS = 50_000_000
_CHUNK_CELLS = 4_000_000
# If fewer draws than this succeed, those that do are a selected sample.
_LEAST_SUCCESS = 0.5


@dataclass(frozen=True, eq=False)
class Resamples:
    """`replicates` has a row for each draw that succeeded; `failed` counts the others."""

    table: pd.DataFrame
    vcov: np.ndarray
    replicates: np.ndarray
    failed: int


def multiplier_bootstrap(
    estimates: VcovEstimate,
    labels: pd.DataFrame,
    draws: int,
    level: float,
    rng: np.random.Generator,
) -> Resamples:
    """Each unit's influence is multiplied by a standard normal draw."""
    _check_size(draws, len(labels))
    statistics = multiplier_draws(estimates, draws, rng)
    return _bootstrap_t(estimates, labels, level, statistics * estimates.std_error, statistics)


def unit_bootstrap(
    estimates: InfluenceEstimate,
    labels: pd.DataFrame,
    draws: int,
    level: float,
    rng: np.random.Generator,
) -> Resamples:
    """Units' influences are drawn with replacement: Kline and Santos's (2012) score bootstrap."""
    _check_size(draws, len(labels))
    units, width = estimates.influence.shape
    centred = estimates.influence - estimates.influence.mean(axis=0)
    moments = np.hstack([centred, centred**2, estimates.influence != 0])
    sums = np.empty((draws, 3 * width))
    for batch in np.array_split(np.arange(draws), draws * units // _CHUNK_CELLS + 1):
        counts = [np.bincount(rng.integers(units, size=units), minlength=units) for _ in batch]
        sums[batch] = np.array(counts, dtype=float).reshape(-1, units) @ moments
    errors, squares, present = np.split(sums, 3, axis=1)
    variance = squares - errors**2 / units
    statistics = errors / np.sqrt(np.where((present > 0) & (variance > 0), variance, np.nan))
    return _bootstrap_t(estimates.with_vcov(), labels, level, errors, statistics)


def _check_size(draws: int, estimates: int) -> None:
    if draws * estimates > _MOST_REPLICATE_CELLS:
        raise CflstatError(
            f"{draws:,} draws of {estimates:,} estimates pass the limit of"
            f" {_MOST_REPLICATE_CELLS:,} numbers. Ask for fewer draws."
        )


def _bootstrap_t(
    estimates: VcovEstimate,
    labels: pd.DataFrame,
    level: float,
    errors: np.ndarray,
    statistics: np.ndarray,
) -> Resamples:
    """Symmetric bootstrap-t intervals (Hall 1988): estimate +- the quantile of |t*| times its SE.

    Simultaneous intervals take the quantile of the largest |t*| in each draw.
    """
    table, usable = estimate_table(estimates, labels, level), estimates.usable
    succeeded = np.isfinite(statistics[:, usable]).all(axis=1)
    if succeeded.mean() < _LEAST_SUCCESS:
        raise CflstatError(
            f"Most resamples left a macrostate empty. Use {arg('method', 'multiplier')}."
        )
    absolute = np.where(usable, np.abs(statistics[succeeded]), 0)
    observed = table["statistic"].to_numpy()
    pointwise, p_value = from_draws(observed, absolute, level)
    simultaneous, p_simultaneous = from_draws(observed, absolute.max(axis=1, keepdims=True), level)
    estimate, std_error = estimates.estimate, estimates.std_error
    table = table.drop(columns="df").assign(
        p_value=p_value,
        conf_low=estimate - pointwise * std_error,
        conf_high=estimate + pointwise * std_error,
        simultaneous_low=estimate - simultaneous * std_error,
        simultaneous_high=estimate + simultaneous * std_error,
        p_simultaneous=p_simultaneous,
    )
    replicates = np.where(usable, estimate + errors[succeeded], np.nan)
    return Resamples(table, estimates.shown_vcov, replicates, int((~succeeded).sum()))
