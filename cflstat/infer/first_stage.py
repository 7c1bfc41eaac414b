"""Whether an instrument is strong enough."""

import numpy as np

from cflstat._base.reasons import Cause, Reason, Reasons
from cflstat.infer.covariance import TINY, VcovEstimate

# Staiger and Stock's (1997) rule of thumb.
WEAKEST_FIRST_STAGE = 10
# A squared t statistic this large means a standard error of rounding error: everyone complies.
_PERFECT_COMPLIANCE = 1e20


def first_stage_f(first_stage: VcovEstimate) -> np.ndarray:
    """The squared robust t statistic of the first stage. It is infinite where everyone complies."""
    variance = np.diag(first_stage.vcov)
    squared = np.nan_to_num(first_stage.estimate) ** 2
    perfect = squared > _PERFECT_COMPLIANCE * variance
    return np.where(perfect, np.inf, squared / np.maximum(variance, TINY))


def weak_instrument(first_stage: VcovEstimate | None, k: int) -> Reasons:
    if first_stage is None:
        return (None,) * k
    return tuple(
        Reason(Cause.WEAK_INSTRUMENT, float(f)) if f < WEAKEST_FIRST_STAGE else None
        for f in first_stage_f(first_stage)
    )
