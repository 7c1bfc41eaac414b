"""The one layer that turns scores into covariances, intervals and p-values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import special

from cflstat._base.errors import fraction, one_of
from cflstat._base.runtime import stream
from cflstat.report.results import Estimates, HypothesisTest

ADJUSTMENTS = ("none", "holm", "max-t")
_MAX_T_DRAWS = 20_000
_Self = TypeVar("_Self", bound="_Vector")


@dataclass(frozen=True, eq=False)
class _Vector:
    """`withheld` gives, for each estimate, the reason that it gets no interval, or ""."""

    estimate: np.ndarray
    df: np.ndarray
    withheld: tuple[str, ...]

    @property
    def usable(self) -> np.ndarray:
        return np.array([not reason for reason in self.withheld], dtype=bool)

    def withholding(self: _Self, reasons: Sequence[str], estimates_too: bool = False) -> _Self:
        """A reason given here replaces an earlier one."""
        hidden = np.array([bool(reason) and estimates_too for reason in reasons])
        withheld = tuple(str(new or old) for old, new in zip(self.withheld, reasons, strict=True))
        return replace(self, estimate=np.where(hidden, np.nan, self.estimate), withheld=withheld)

    def _combined(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
        """A combination is as doubtful as the most doubtful of its parts."""
        used = matrix != 0
        undefined = (used & np.isnan(self.estimate)).any(axis=1)
        estimate = np.where(undefined, np.nan, matrix @ np.nan_to_num(self.estimate))
        reasons = np.array(self.withheld, dtype=object)
        withheld = tuple(next(filter(None, reasons[row]), "") for row in used)
        return estimate, np.where(used, self.df, np.inf).min(axis=1), withheld


@dataclass(frozen=True, eq=False)
class Linearised(_Vector):
    """Estimates whose errors are the column sums of `influence`, which has a row for each unit.

    `mass` holds each unit's part in each variance, going by its weights alone. `bias` is a further
    error from `margins`, whose outer product is added to the covariance.
    """

    influence: np.ndarray
    mass: np.ndarray | None = None
    bias: np.ndarray | None = None

    def joint(self) -> Joint:
        covariance = self.influence.T @ self.influence
        if self.bias is not None:
            covariance += np.outer(self.bias, self.bias)
        sharing = None if self.mass is None else _cosines(self.mass.T @ self.mass)
        return Joint(self.estimate, self.df, self.withheld, covariance, sharing)

    def combine(self, matrix: np.ndarray) -> Linearised:
        bias = None if self.bias is None else matrix @ self.bias
        return Linearised(*self._combined(matrix), self.influence @ matrix.T, bias=bias)


@dataclass(frozen=True, eq=False)
class Joint(_Vector):
    """Estimates with their covariance.

    `sharing` says how far two variances rest on the same units, from 0 to 1. Where it is unknown,
    a combination gets the fewest degrees of freedom among its parts.
    """

    covariance: np.ndarray
    sharing: np.ndarray | None = None

    @property
    def std_error(self) -> np.ndarray:
        return np.where(self.usable, np.sqrt(np.abs(np.diag(self.covariance))), np.nan)

    def combine(self, matrix: np.ndarray) -> Joint:
        """Linear combinations, with Welch and Satterthwaite's degrees of freedom."""
        estimate, df, withheld = self._combined(matrix)
        covariance = matrix @ self.covariance @ matrix.T
        if self.sharing is None:
            return Joint(estimate, df, withheld, covariance)
        parts = matrix**2 * (np.diag(self.covariance) + 1e-300)
        parts /= parts.sum(axis=1, keepdims=True)
        wobble = parts @ self._variance_errors @ parts.T
        df = np.fmax(1 / np.maximum(np.diag(wobble), 1e-300), df)
        return Joint(estimate, df, withheld, covariance, _cosines(wobble))

    def hotelling_df(self, matrix: np.ndarray) -> float:
        """The degrees of freedom of the Wishart whose total variance is that of the combinations'
        estimated covariance, as in Tipton and Pustejovsky's approximate Hotelling test."""
        if self.sharing is None:
            return float(self.combine(matrix).df.min())
        scaled = matrix * np.sqrt(np.diag(self.covariance))
        hat, rank = np.linalg.pinv(scaled) @ scaled, np.linalg.matrix_rank(scaled)
        spread = hat**2 + np.outer(np.diag(hat), np.diag(hat))
        return float(rank * (rank + 1) / (self._variance_errors * spread).sum())

    @property
    def _variance_errors(self) -> np.ndarray:
        """Half the covariance of the estimated variances, each relative to its size."""
        return self.sharing / np.sqrt(np.outer(self.df, self.df))

    def take(self, which: Sequence[int] | np.ndarray) -> Joint:
        return self.combine(np.eye(len(self.estimate))[which])


def _cosines(products: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.diag(products)) + 1e-150
    return products / np.outer(lengths, lengths)


def side_by_side(parts: Sequence[Linearised]) -> Linearised:
    masses = [part.mass for part in parts if part.mass is not None]
    biases = [np.zeros(len(part.df)) if part.bias is None else part.bias for part in parts]
    return Linearised(
        np.concatenate([part.estimate for part in parts]),
        np.concatenate([part.df for part in parts]),
        tuple(reason for part in parts for reason in part.withheld),
        np.hstack([part.influence for part in parts]),
        np.hstack(masses) if len(masses) == len(parts) else None,
        np.concatenate(biases),
    )


def average(halves: Iterable[Linearised]) -> Joint:
    """The mean over halves. However they correlate, its covariance is at most their mean."""
    joints = [one.joint() for one in halves]
    reasons = zip(*(joint.withheld for joint in joints), strict=True)
    return Joint(
        np.mean([joint.estimate for joint in joints], axis=0),
        np.mean([joint.df for joint in joints], axis=0),
        tuple(next(filter(None, own), "") for own in reasons),
        np.mean([joint.covariance for joint in joints], axis=0),
    )


def critical_value(df: np.ndarray, level: float) -> np.ndarray:
    return special.stdtrit(df, (1 + level) / 2)


def two_sided_p(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    return 2 * special.stdtr(df, -np.abs(statistic))


def upper_p(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    return special.stdtr(df, -statistic)


def multiplier_draws(joint: Joint, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Draws by estimates: t statistics under the Gaussian multiplier bootstrap.

    Influences times normal multipliers sum to a normal vector with the estimates' covariance,
    so that is drawn directly and no row is touched. Each margin then gets its t tails.
    """
    scale = np.nan_to_num(1 / joint.std_error)
    sizes, axes = np.linalg.eigh(joint.covariance * np.outer(scale, scale))
    root = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T
    normal = rng.standard_normal((draws, len(scale))) @ root
    grid = np.linspace(-6, 6, 241)
    tails = (special.stdtrit(df, special.ndtr(grid)) for df in joint.df)
    return np.column_stack([np.interp(z, grid, t) for z, t in zip(normal.T, tails, strict=True)])


def from_draws(statistic: np.ndarray, draws: np.ndarray, level: float) -> tuple[np.ndarray, ...]:
    """Critical values and p-values from absolute t draws, one column each or one for all."""
    ordered = np.sort(draws, axis=0)
    critical = ordered[min(int(np.ceil(level * (len(draws) + 1))), len(draws)) - 1]
    columns = np.broadcast_to(ordered, (len(draws), len(statistic))).T
    below = [np.searchsorted(own, abs(t)) for own, t in zip(columns, statistic, strict=True)]
    p_value = 1 - np.array(below) / (len(draws) + 1)
    return critical, np.where(np.isnan(statistic), np.nan, p_value)


def estimate_table(
    joint: Joint, labels: pd.DataFrame, level: float, adjust: str = "none"
) -> pd.DataFrame:
    """With an adjustment, p-values and intervals hold for the whole table at once."""
    level = fraction("level", level)
    error, df = joint.std_error, joint.df
    statistic = joint.estimate / error
    p_value = raw = two_sided_p(statistic, df)
    critical, tests = critical_value(df, level), int(joint.usable.sum())
    if one_of("adjust", adjust, ADJUSTMENTS) != "none" and tests > 1:
        # Holm's steps have no intervals of their own; Bonferroni's agree with its first step.
        p_value, critical = holm(raw), critical_value(df, 1 - (1 - level) / tests)
    if adjust == "max-t" and tests > 1:
        draws = multiplier_draws(joint, _MAX_T_DRAWS, stream(0, "max-t"))
        largest = np.abs(draws[:, joint.usable]).max(axis=1, keepdims=True)
        critical, simulated = from_draws(statistic, largest, level)
        p_value = np.clip(simulated, raw, np.minimum(tests * raw, 1))
    table = labels.reset_index(drop=True).assign(
        estimate=joint.estimate,
        std_error=error,
        statistic=statistic,
        p_value=p_value,
        conf_low=joint.estimate - critical * error,
        conf_high=joint.estimate + critical * error,
        df=np.where(joint.usable, df, np.nan),
        withheld=list(joint.withheld),
    )
    return table if adjust == "none" else table.assign(p_unadjusted=raw)


def proportion_table(
    joint: Joint, labels: pd.DataFrame, rows: np.ndarray, level: float
) -> pd.DataFrame:
    """Clopper-Pearson intervals on the effective number of `rows`, which hold at 0 and 1 too."""
    share, variance = joint.estimate.clip(0, 1), np.diag(joint.covariance)
    with np.errstate(invalid="ignore", divide="ignore"):
        size = np.fmin(np.where(variance > 1e-20, share * (1 - share) / variance, np.nan), rows)
        size *= (special.ndtri((1 + level) / 2) / critical_value(joint.df, level)) ** 2
        reasons = tuple("no held-out row informs it" * bool(np.isnan(one)) for one in share)
        table = estimate_table(replace(joint, withheld=reasons), labels, level)
    hits, misses, tail = share * size, (1 - share) * size, (1 - level) / 2
    return table.assign(
        statistic=np.nan,
        p_value=np.nan,
        conf_low=np.where(share == 0, 0, special.betaincinv(hits, misses + 1, tail)),
        conf_high=np.where(share == 1, 1, special.betaincinv(hits + 1, misses, 1 - tail)),
    )


def summarise(
    joint: Joint,
    labels: pd.DataFrame,
    title: str,
    level: float,
    notes: Sequence[str] = (),
    adjust: str = "none",
) -> Estimates:
    table = estimate_table(joint, labels, level, adjust)
    if adjust != "none":
        method = "Holm's method, with Bonferroni intervals" if adjust == "holm" else "max-t"
        notes = [*notes, f"P-values and intervals hold for all rows at once ({method})."]
    return Estimates(title, table, tuple(notes), level=level, _covariance=shown_covariance(joint))


def exponentiated(logs: Estimates, less: float) -> Estimates:
    """Ratios from their logarithms, less a constant. The tests stay those of the logarithm."""
    table = logs.tidy()
    ratio = np.exp(table["estimate"].to_numpy())
    ends = ["estimate", "conf_low", "conf_high"]
    table[ends] = np.exp(table[ends]) - less
    table["std_error"] *= ratio
    return replace(logs, _table=table, _covariance=logs._covariance * np.outer(ratio, ratio))


def shown_covariance(joint: Joint) -> np.ndarray:
    return np.where(np.outer(joint.usable, joint.usable), joint.covariance, np.nan)


def wald(joint: Joint, null: str, hotelling_df: float | None = None) -> HypothesisTest:
    """The F test that all estimates are zero, on the fewest degrees of freedom among them.

    Given `hotelling_df`, it is Hotelling's test, which allows for the error in the covariance.
    """
    error, df = joint.std_error, hotelling_df or float(joint.df.min())
    sizes, axes = np.linalg.eigh(joint.covariance / np.outer(error, error))
    real = sizes > 1e-8 * sizes[-1]  # the shares of an outcome's levels sum to one
    rank = int(real.sum())
    if rank >= df + 1:
        return withheld_test(null, f"{rank} comparisons are too many for so few independent units")
    statistic = float(((axes.T @ (joint.estimate / error))[real] ** 2 / sizes[real]).sum() / rank)
    if hotelling_df:
        statistic, df = statistic * (df - rank + 1) / df, df - rank + 1
    return HypothesisTest(
        null, "F", statistic, float(special.fdtrc(rank, df, statistic)), (rank, df)
    )


def withheld_test(null: str, reason: str) -> HypothesisTest:
    return HypothesisTest(null, "none", np.nan, np.nan, withheld=reason)


def one_sided_test(joint: Joint, null: str, *notes: str) -> HypothesisTest:
    """The t test that a single estimate is at most zero."""
    if not joint.usable[0]:
        return withheld_test(null, joint.withheld[0])
    statistic, df = joint.estimate / joint.std_error, joint.df
    p_value = float(upper_p(statistic, df)[0])
    return HypothesisTest(null, "t", float(statistic[0]), p_value, (float(df[0]),), notes=notes)


def holm(p_value: np.ndarray) -> np.ndarray:
    """Adjusted over the p-values that are not missing."""
    tests = int(np.isfinite(p_value).sum())
    order = np.argsort(p_value)[:tests]
    adjusted = np.full(len(p_value), np.nan)
    adjusted[order] = np.maximum.accumulate(p_value[order] * np.arange(tests, 0, -1))
    return np.minimum(adjusted, 1)
