"""Resampling scores for pointwise and simultaneous intervals. Nothing is relearned."""

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.infer.covariance import (
    Joint,
    Linearised,
    estimate_table,
    from_draws,
    multiplier_draws,
    shown_covariance,
)
from cflstat.report.results import Bootstrap

METHODS = ("multiplier", "rows", "clusters")
_MOST_REPLICATE_CELLS = 50_000_000
_CHUNK_CELLS = 4_000_000


def bootstrap(
    estimates: Joint | Linearised,
    labels: pd.DataFrame,
    title: str,
    method: str,
    draws: int,
    level: float,
    rng: np.random.Generator,
) -> Bootstrap:
    """Symmetric bootstrap-t intervals. Only the multiplier method can do without influences."""
    if draws * len(labels) > _MOST_REPLICATE_CELLS:
        raise CflstatError(
            f"{draws:,} draws of {len(labels):,} estimates pass the limit of"
            f" {_MOST_REPLICATE_CELLS:,} numbers. Ask for fewer draws."
        )
    joint = estimates.joint() if isinstance(estimates, Linearised) else estimates
    table, usable = estimate_table(joint, labels, level), joint.usable
    if method == "multiplier":
        statistics = multiplier_draws(joint, draws, rng)
        errors = statistics * joint.std_error
    else:
        assert isinstance(estimates, Linearised)
        errors, statistics = _resample(estimates, draws, rng)
    worked = np.isfinite(statistics[:, usable]).all(axis=1)
    if worked.sum() < draws / 2:
        raise CflstatError(
            f"Most resamples left a macrostate empty. Use {arg('method', 'multiplier')}."
        )
    sizes = np.where(usable, np.abs(statistics[worked]), 0)

    observed = table["statistic"].to_numpy()
    pointwise, p_value = from_draws(observed, sizes, level)
    overall, p_overall = from_draws(observed, sizes.max(axis=1, keepdims=True), level)
    table = table.drop(columns="df").assign(
        p_value=p_value,
        conf_low=joint.estimate - pointwise * joint.std_error,
        conf_high=joint.estimate + pointwise * joint.std_error,
        simultaneous_low=joint.estimate - overall * joint.std_error,
        simultaneous_high=joint.estimate + overall * joint.std_error,
        p_simultaneous=p_overall,
    )
    failed = int(draws - worked.sum())
    note = (
        f"{draws:,} draws ({method}), of which {failed:,} failed. The simultaneous intervals hold"
        " for all rows at once."
    )
    return Bootstrap(
        title,
        table,
        (note,),
        level=level,
        _covariance=shown_covariance(joint),
        replicates=np.where(usable, joint.estimate + errors[worked], np.nan),
        failed=failed,
    )


def _resample(
    estimates: Linearised, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Errors and t statistics, draws by estimates, from drawing units with replacement."""
    units, width = estimates.influence.shape
    centred = estimates.influence - estimates.influence.mean(axis=0)
    moments = np.hstack([centred, centred**2, estimates.influence != 0])
    sums = np.empty((draws, 3 * width))
    for batch in np.array_split(np.arange(draws), draws * units // _CHUNK_CELLS + 1):
        picks = (rng.integers(units, size=units) for _ in batch)
        counts = np.array([np.bincount(own, minlength=units) for own in picks], dtype=float)
        sums[batch] = counts.reshape(-1, units) @ moments
    errors, squares, present = np.split(sums, 3, axis=1)
    variance = squares - errors**2 / units
    return errors, errors / np.sqrt(np.where((present > 0) & (variance > 0), variance, np.nan))
