"""Numbers from `infer`, as the results that users get."""

from collections.abc import Sequence

import pandas as pd

from cflstat.infer.bootstrap import Resamples
from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.intervals import estimate_table
from cflstat.report import wording
from cflstat.report.reasons import worded
from cflstat.report.results import Bootstrap, Estimates


def summarise(
    estimates: VcovEstimate,
    labels: pd.DataFrame,
    title: str,
    level: float,
    notes: Sequence[str] = (),
    adjust: str = "none",
) -> Estimates:
    table = worded(estimate_table(estimates, labels, level, adjust))
    notes = (*notes, *wording.adjustment(adjust))
    return Estimates(title, table, notes, level=level, _covariance=estimates.shown_vcov)


def summarise_resamples(
    resamples: Resamples, title: str, method: str, level: float, notes: Sequence[str] = ()
) -> Bootstrap:
    draws = len(resamples.replicates) + resamples.failed
    return Bootstrap(
        title,
        worded(resamples.table),
        (wording.bootstrap(draws, method, resamples.failed), *notes),
        level=level,
        _covariance=resamples.vcov,
        replicates=resamples.replicates,
        failed=resamples.failed,
    )
