"""Intervals and p-values for a vector of estimates, one at a time or all at once.

The tables' `withheld` column holds a `Reason` or None.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from cflstat._base.errors import fraction, one_of
from cflstat._base.reasons import Cause, Reason
from cflstat._base.runtime import stream
from cflstat.infer.covariance import VcovEstimate

ADJUSTMENTS = ("none", "holm", "max-t")
# A simulated p-value near 0.05 then has a standard error of 0.0015.
_MAX_T_DRAWS = 20_000
# Where normal quantiles are mapped to t quantiles. One draw in 500,000,000 falls outside.
_NORMAL_GRID = np.linspace(-6, 6, 241)
# A share's variance below this is rounding error, and says nothing of the effective sample size.
_ZERO_VARIANCE = 1e-20


def critical_value(df: np.ndarray, level: float) -> np.ndarray:
    return special.stdtrit(df, (1 + level) / 2)


def two_sided_p(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    return 2 * special.stdtr(df, -np.abs(statistic))


def upper_p(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    return special.stdtr(df, -statistic)


def holm(p_value: np.ndarray) -> np.ndarray:
    """Holm's (1979) step-down p-values, max_{j <= i} (m - j + 1) p_(j), over those not missing."""
    tests = int(np.isfinite(p_value).sum())
    order = np.argsort(p_value)[:tests]
    adjusted = np.full(len(p_value), np.nan)
    adjusted[order] = np.maximum.accumulate(p_value[order] * np.arange(tests, 0, -1))
    return np.minimum(adjusted, 1)


def multiplier_draws(estimates: VcovEstimate, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Draws by estimates: t statistics under the Gaussian multiplier bootstrap.

    Influences times normal multipliers sum to a normal vector with the estimates' vcov
    (Chernozhukov, Chetverikov and Kato 2013), so that is drawn directly and no row is touched.
    Each margin is then given the tails of its t distribution.
    """
    scale = np.nan_to_num(1 / estimates.std_error)
    eigenvalues, eigenvectors = np.linalg.eigh(estimates.vcov * np.outer(scale, scale))
    root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
    normal = rng.standard_normal((draws, len(scale))) @ root
    margins = [
        np.interp(z, _NORMAL_GRID, special.stdtrit(df, special.ndtr(_NORMAL_GRID)))
        for z, df in zip(normal.T, estimates.df, strict=True)
    ]
    return np.column_stack(margins)


def from_draws(statistic: np.ndarray, draws: np.ndarray, level: float) -> tuple[np.ndarray, ...]:
    """Critical values and p-values from B draws of |t|: a column for each estimate, or one for all.

    The critical value is draw number ceil(level (B + 1)) in order, and
    p = (1 + draws at least |statistic|) / (B + 1) (Davison and Hinkley 1997, chapter 4).
    """
    count, ordered = len(draws), np.sort(draws, axis=0)
    critical = ordered[min(int(np.ceil(level * (count + 1))), count) - 1]
    columns = np.broadcast_to(ordered, (count, len(statistic))).T
    below = [np.searchsorted(column, abs(t)) for column, t in zip(columns, statistic, strict=True)]
    p_value = 1 - np.array(below) / (count + 1)
    return critical, np.where(np.isnan(statistic), np.nan, p_value)


def estimate_table(
    estimates: VcovEstimate, labels: pd.DataFrame, level: float, adjust: str = "none"
) -> pd.DataFrame:
    """t tests and intervals. With an adjustment, they hold for the whole table at once.

    "max-t" is the single-step method of Hothorn, Bretz and Westfall (2008).
    """
    level, adjust = fraction("level", level), one_of("adjust", adjust, ADJUSTMENTS)
    std_error, df, tests = estimates.std_error, estimates.df, int(estimates.usable.sum())
    statistic = estimates.estimate / std_error
    unadjusted = two_sided_p(statistic, df)
    if adjust == "none" or tests <= 1:
        p_value, critical = unadjusted, critical_value(df, level)
    elif adjust == "holm":
        # Holm's steps have no intervals of their own; Bonferroni's agree with its first step.
        p_value, critical = holm(unadjusted), critical_value(df, 1 - (1 - level) / tests)
    else:
        draws = multiplier_draws(estimates, _MAX_T_DRAWS, stream(0, "max-t"))
        largest = np.abs(draws[:, estimates.usable]).max(axis=1, keepdims=True)
        critical, simulated = from_draws(statistic, largest, level)
        p_value = np.clip(simulated, unadjusted, np.minimum(tests * unadjusted, 1))
    table = labels.reset_index(drop=True).assign(
        estimate=estimates.estimate,
        std_error=std_error,
        statistic=statistic,
        p_value=p_value,
        conf_low=estimates.estimate - critical * std_error,
        conf_high=estimates.estimate + critical * std_error,
        df=np.where(estimates.usable, df, np.nan),
        withheld=list(estimates.withheld),
    )
    return table if adjust == "none" else table.assign(p_unadjusted=unadjusted)


def proportion_table(
    shares: VcovEstimate, labels: pd.DataFrame, rows: np.ndarray, level: float
) -> pd.DataFrame:
    """Clopper-Pearson intervals on the effective sample size (Korn and Graubard 1998).

        size = min(p (1 - p) / var(p), rows) (z / t)^2

    Unlike Wald's, they hold at shares of 0 and 1 too.
    """
    share, variance = shares.estimate.clip(0, 1), np.diag(shares.vcov)
    reasons = tuple(Reason(Cause.NO_HELD_OUT_ROWS) if np.isnan(one) else None for one in share)
    with np.errstate(invalid="ignore", divide="ignore"):
        size = np.where(variance > _ZERO_VARIANCE, share * (1 - share) / variance, np.nan)
        size = np.fmin(size, rows)
        size *= (special.ndtri((1 + level) / 2) / critical_value(shares.df, level)) ** 2
        table = estimate_table(replace(shares, withheld=reasons), labels, level)
    successes, failures, tail = share * size, (1 - share) * size, (1 - level) / 2
    return table.assign(
        statistic=np.nan,
        p_value=np.nan,
        conf_low=np.where(share == 0, 0, special.betaincinv(successes, failures + 1, tail)),
        conf_high=np.where(share == 1, 1, special.betaincinv(successes + 1, failures, 1 - tail)),
    )


def exponentiated(
    logs: pd.DataFrame, vcov: np.ndarray, minus: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """The table and vcov of exp(estimate) - `minus`, by the delta method.

    The intervals are transformed end by end, and the tests stay those of the logarithm.
    """
    table, ratio = logs.copy(), np.exp(logs["estimate"].to_numpy())
    ends = ["estimate", "conf_low", "conf_high"]
    table[ends] = np.exp(table[ends]) - minus
    table["std_error"] *= ratio
    return table, vcov * np.outer(ratio, ratio)


def minimum_detectable(estimates: VcovEstimate, power: float, level: float) -> np.ndarray:
    """The true size that a two-sided test finds with that power (Bloom 1995).

    size = (t_{(1 + level) / 2} + t_power) * standard error
    """
    for_power = special.stdtrit(estimates.df, fraction("power", power))
    for_level = critical_value(estimates.df, fraction("level", level))
    return (for_level + for_power) * estimates.std_error
