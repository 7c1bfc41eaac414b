"""Weighted regressions with absorbed effects and instruments, on statsmodels and linearmodels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.errors import CflstatError, one_of
from cflstat.infer.sandwich import CLUSTER_KINDS, LEVERAGED_KINDS, ROW_KINDS, LeastSquares

_MOST_DUMMIES = 300


@dataclass(frozen=True, eq=False)
class Regression:
    """`kept` lists the regressors, treatments first, that were not collinear with earlier ones."""

    fit: LeastSquares
    kept: np.ndarray
    vcov: str

    def placed(self, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Combinations of all regressors as ones of those fitted, and which of them are lost."""
        padded = np.zeros((len(combinations), max(self.kept.max() + 1, combinations.shape[1])))
        padded[:, : combinations.shape[1]] = combinations
        dropped = np.delete(padded, self.kept, axis=1)
        return padded[:, self.kept], np.count_nonzero(dropped, axis=1) > 0


def choose_vcov(vcov: str | None, sample: Sample) -> str:
    clustered = sample.clusters is not None
    if vcov is None:
        if sum(len(f.levels or ()) for f in _crossing(sample, clustered)) > _MOST_DUMMIES:
            return "CR1" if clustered else "HC1"
        return "CR2" if clustered else "HC3"
    one_of("vcov", vcov, (*ROW_KINDS, *CLUSTER_KINDS))
    if vcov in ROW_KINDS and clustered:
        raise CflstatError(
            f"vcov={vcov!r} ignores the clusters. Use 'CR2', 'CR1' or 'jackknife' with cluster=."
        )
    if vcov in ("CR1", "CR2") and not clustered:
        raise CflstatError(f"vcov={vcov!r} needs clusters. Name them with cluster=, or use 'HC3'.")
    return vcov


def regress(
    sample: Sample,
    outcome: np.ndarray,
    treatments: np.ndarray,
    instruments: np.ndarray | None,
    controls: np.ndarray,
    vcov: str,
) -> Regression:
    """Matrices are rows by columns. There is one instrument for each treatment, or none."""
    absorbed = list(sample.absorb)
    if vcov in LEVERAGED_KINDS:
        # Leverage must count the effects that span clusters, so those become dummies.
        crossing = _crossing(sample, sample.clusters is not None)
        if sum(len(factor.levels or ()) for factor in crossing) > 10 * _MOST_DUMMIES:
            raise CflstatError(
                f"vcov={vcov!r} handles at most {10 * _MOST_DUMMIES:,} absorbed levels that span"
                " clusters. Use 'CR1' or 'HC1', or cluster by the absorbed column."
            )
        absorbed = [factor for factor in absorbed if factor not in crossing]
        controls = np.column_stack(
            [controls, *(d.values for f in crossing for d in f.indicators())]
        )

    count, root = treatments.shape[1], np.sqrt(sample.weights)[:, None]
    levers = treatments if instruments is None else instruments
    raw = np.column_stack([outcome, treatments, levers, controls]).astype(float)
    within = absorb(raw, absorbed, sample.weights) * root
    sizes = np.sqrt(sample.weights @ raw**2) + 1e-300
    y, d, z, x = np.split(within / sizes, [1, 1 + count, 1 + 2 * count], axis=1)

    # A treatment that the controls explain is dropped before any control is.
    kept_x = independent_columns(x)
    x = x[:, kept_x]
    kept_d = np.arange(count)
    for own in (z,) if instruments is None else (z, d):
        found = independent_columns(np.hstack([x, own[:, kept_d]]))
        kept_d = kept_d[found[found >= x.shape[1]] - x.shape[1]]
    d, z = d[:, kept_d], z[:, kept_d]
    cost = _absorbed_count(absorbed, sample)
    if not len(kept_d) or len(y) <= len(kept_d) + x.shape[1] + cost:
        raise CflstatError(
            "The treatment does not vary once covariates and fixed effects are held constant, or"
            " there are as many coefficients as rows. Remove what determines the treatment."
        )
    design, coefficients = _solve(y[:, 0], d, x, None if instruments is None else z)
    residuals = (y[:, 0] - np.hstack([d, x]) @ coefficients) * sizes[0]
    scales = np.r_[sizes[1 + kept_d], sizes[1 + 2 * count + kept_x]]
    coefficients = coefficients * sizes[0] / scales
    fit = LeastSquares(coefficients, design * scales, residuals, sample.units, sample.weights, cost)
    return Regression(fit, np.r_[kept_d, count + kept_x], vcov)


def absorb(values: np.ndarray, factors: Sequence[Column], weights: np.ndarray) -> np.ndarray:
    """Columns less their fit on the factors."""
    if not factors:
        return values
    import pyhdfe

    ids = np.column_stack([factor.codes for factor in factors])
    options = {} if len(factors) == 1 else {"tol": 1e-11}
    algorithm = pyhdfe.create(ids, drop_singletons=False, compute_degrees=False, options=options)
    scale = np.abs(values).max(axis=0) + 1e-300
    return algorithm.residualize(values / scale, weights[:, None]) * scale


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """Columns, of at most unit length, that earlier ones do not explain: the ones R keeps."""
    left = np.asarray(np.linalg.qr(matrix, mode="r")) if matrix.size else matrix
    kept = []
    for at in range(left.shape[1]):
        if (length := np.linalg.norm(left[:, at])) > 1e-7:
            kept.append(at)
            direction = left[:, at] / length
            left[:, at:] -= np.outer(direction, direction @ left[:, at:])
    return np.array(kept, dtype=np.intp)


def control_matrix(covariates: Sequence[Column], rows: int) -> np.ndarray:
    """A constant and the covariates as numbers, with an indicator wherever one is missing."""
    columns = [np.ones(rows)]
    for covariate in covariates:
        columns += [np.nan_to_num(part.values) for part in covariate.indicators(drop_first=True)]
        columns += [covariate.missing] if covariate.missing.any() else []
    return np.column_stack(columns)


def _solve(
    y: np.ndarray, d: np.ndarray, x: np.ndarray, z: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    from statsmodels.regression.linear_model import OLS

    if z is None:
        design = np.hstack([d, x])
        return design, OLS(y, design, hasconst=False).fit(method="qr").params
    from linearmodels.iv import IV2SLS

    fitted = IV2SLS(y, x if x.size else None, d, z).fit(cov_type="unadjusted").params.to_numpy()
    exogenous = np.hstack([z, x])
    first_stage = exogenous @ np.linalg.lstsq(exogenous, d, rcond=None)[0]
    return np.hstack([first_stage, x]), np.roll(fitted, d.shape[1])


def _crossing(sample: Sample, clustered: bool) -> list[Column]:
    """The absorbed factors that are not nested within clusters."""

    def nested(factor: Column) -> bool:
        home = np.zeros(len(factor.levels or ()), np.intp)
        home[factor.codes] = sample.units
        return bool((home[factor.codes] == sample.units).all())

    return [factor for factor in sample.absorb if not (clustered and nested(factor))]


def _absorbed_count(absorbed: Sequence[Column], sample: Sample) -> int:
    """As fixest counts: effects nested within clusters cost nothing beyond the constant."""
    crossing = _crossing(sample, sample.clusters is not None)
    levels = [len(factor.levels or ()) - 1 for factor in absorbed if factor in crossing]
    return sum(levels) + 1 if absorbed else 0
