"""How alike the arms' covariates are, before and after matching."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cflstat.data.column import Column
from cflstat.matching.design import Design

_STATISTICS = (
    "mean_treated",
    "mean_control",
    "std_difference",
    "variance_ratio",
    "ecdf_mean",
    "ecdf_max",
)


def balance_table(
    design: Design, columns: Sequence[Column], rows: np.ndarray | None = None
) -> pd.DataFrame:
    """A row for each number or level, among `rows` if given.

    Differences are in SDs of the whole unmatched sample: the focal arm's, or both arms' pooled.
    """
    treated, chosen = design.treated, slice(None) if rows is None else rows
    arms = np.array([treated, ~treated])
    whole = _shares(arms * design.sampling)
    # Treated and control before, then treated and control after: each sums to 1.
    masses = np.vstack(
        [_shares(arms[:, chosen] * w[chosen]) for w in (design.sampling, design.mass)]
    )
    focal = [0 if arm else 1 for arm in design.plan.focal_arms]
    table = []
    for column in columns:
        if _is_continuous(column):
            table.append(_continuous(column, chosen, whole, masses, focal))
        else:
            table += _levels(column, chosen, whole, masses, focal)
    names = [f"{name}_{stage}" for name in _STATISTICS for stage in ("before", "after")]
    return pd.DataFrame(table, columns=["covariate", *names])


def effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _is_continuous(column: Column) -> bool:
    return column.levels is None and not ((column.values == 0) | (column.values == 1)).all()


def _shares(mass: np.ndarray) -> np.ndarray:
    total = mass.sum(axis=1, keepdims=True)
    return mass / np.where(total > 0, total, np.nan)


def _moments(values: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = values.mean()
    centred = values - centre
    means, freedom = masses @ centred, 1 - np.einsum("ar,ar->a", masses, masses)
    variances = (masses @ centred**2 - means**2).clip(0) / np.where(
        freedom > 1e-12, freedom, np.nan
    )
    return centre + means, variances


def _standardised(means: np.ndarray, variances: np.ndarray, focal: list[int]) -> np.ndarray:
    """Where the focal arm is constant, the arms' pooled SD stands in."""
    spread = np.sqrt(
        variances[focal].mean()
        if variances[focal].mean() > 1e-14 * variances.sum()
        else variances.mean()
    )
    return (means[::2] - means[1::2]) / (spread or 1)


def _continuous(
    column: Column,
    chosen: np.ndarray | slice,
    whole: np.ndarray,
    masses: np.ndarray,
    focal: list[int],
) -> list:
    values = column.values[chosen]
    means, variances = _moments(values, masses)
    reference = variances[:2] if isinstance(chosen, slice) else _moments(column.values, whole)[1]
    order = np.argsort(values)
    last = np.r_[np.diff(values[order]) > 0, True]
    gaps = [np.abs((masses[at] - masses[at + 1])[order].cumsum()[last]) for at in (0, 2)]
    ratios = variances[::2] / np.where(variances[1::2] > 0, variances[1::2], np.nan)
    differences = _standardised(means, reference, focal)
    return [
        column.name,
        *means[::2],
        *means[1::2],
        *differences,
        *ratios,
        *map(np.mean, gaps),
        *map(np.max, gaps),
    ]


def _levels(
    column: Column,
    chosen: np.ndarray | slice,
    whole: np.ndarray,
    masses: np.ndarray,
    focal: list[int],
) -> Iterator[list]:
    codes, count = column.codes, len(column.levels or "01")
    overall = np.array([np.bincount(codes, mass, count) for mass in whole])
    shares = np.array([np.bincount(codes[chosen], mass, count) for mass in masses])
    names = (
        {1: column.name}
        if column.levels is None
        else {at: f"{column.name}={x}" for at, x in enumerate(column.levels)}
    )
    for at, name in names.items():
        means, gaps = shares[:, at], np.abs(shares[::2, at] - shares[1::2, at])
        differences = _standardised(means, (overall[:, at] * (1 - overall[:, at])).clip(0), focal)
        yield [name, *means[::2], *means[1::2], *differences, np.nan, np.nan, *gaps, *gaps]
