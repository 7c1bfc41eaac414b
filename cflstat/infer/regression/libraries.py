"""Fits by statsmodels and linearmodels, where they are accurate and cheap.

Each library takes about a second to import, so it is imported where it is used.
"""

import numpy as np

from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.regression.sandwich import FULL_LEVERAGE
from cflstat.infer.regression.within import WithinDesign

STATSMODELS_KINDS = {"classical": "nonrobust", "HC1": "HC1", "HC3": "HC3", "CR1": "cluster"}
LINEARMODELS_KINDS = {"classical": "unadjusted", "HC1": "robust", "CR1": "clustered"}

# Both libraries hold many copies of the design, and decompose it whole, in steps that Ctrl-C cannot
# interrupt. Their memory grows with its cells, and their time with its cells times its columns.
_MOST_CELLS = 1_000_000
_MOST_COLUMNS = 100
# Both use X'X, which squares the condition number. At this one, 8 of 16 digits remain.
_LARGEST_CONDITION_NUMBER = 1e4


def library_fit(design: WithinDesign, kind: str) -> VcovEstimate | None:
    """The design's coefficients with their covariance, or None if `sandwich` must give them."""
    regressors = design.rows.regressors
    instrumented = design.rows.instruments is not None
    if kind not in (LINEARMODELS_KINDS if instrumented else STATSMODELS_KINDS):
        return None
    if regressors.size > _MOST_CELLS or regressors.shape[1] > _MOST_COLUMNS:
        return None
    if design.condition_number > _LARGEST_CONDITION_NUMBER:
        return None
    if kind == "HC3" and (design.orthonormal() ** 2).sum(axis=1).max() > FULL_LEVERAGE:
        return None  # statsmodels would divide 0 by 0, and spoil every coefficient's variance

    fit = _two_stage_least_squares if instrumented else _least_squares
    coefficients, vcov = fit(design, kind)
    df = design.units.max() if kind == "CR1" else design.residual_df  # units count from 0
    count = len(coefficients)
    return VcovEstimate(coefficients, np.full(count, float(df)), (None,) * count, vcov)


def _least_squares(design: WithinDesign, kind: str) -> tuple[np.ndarray, np.ndarray]:
    from statsmodels.regression.linear_model import WLS

    rows, columns = design.rows.regressors.shape
    model = WLS(design.rows.outcome, design.rows.regressors, hasconst=False)  # already weighted
    model.df_resid = design.residual_df
    if kind != "CR1":
        results = model.fit(cov_type=STATSMODELS_KINDS[kind])
        return results.params, results.cov_params()
    results = model.fit(cov_type=STATSMODELS_KINDS[kind], cov_kwds={"groups": design.units})
    # Its factor for clusters ignores df_resid, and so the absorbed effects.
    return results.params, results.cov_params() * (rows - columns) / design.residual_df


def _two_stage_least_squares(design: WithinDesign, kind: str) -> tuple[np.ndarray, np.ndarray]:
    from linearmodels.iv import IV2SLS

    assert design.rows.instruments is not None
    rows, columns = design.rows.regressors.shape
    count = design.rows.instruments.shape[1]
    treatments, controls = np.hsplit(design.rows.regressors, [count])
    model = IV2SLS(
        design.rows.outcome,
        controls if controls.size else None,
        treatments,
        design.rows.instruments,
    )
    options = {"clusters": design.units} if kind == "CR1" else {}
    results = model.fit(
        cov_type=LINEARMODELS_KINDS[kind],
        debiased=True,
        extra_df=rows - columns - design.residual_df,
        **options,
    )
    order = np.roll(np.arange(columns), count)  # it puts the treatments last
    return results.params.to_numpy()[order], results.cov.to_numpy()[np.ix_(order, order)]
