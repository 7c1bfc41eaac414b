"""Covariances of regression coefficients, from their influence functions.

Rows are scaled by their root weights. X = Q R is the design, or with instruments its first stage's
fitted values, and e the residuals. There are n rows, k coefficients and G clusters. H = Q Q' is the
hat matrix, and h its diagonal. A combination c'b has the error a'Q'(errors), where a = R^-T c.

    kind        variance of c'b                                       df
    classical   a'a e'e / (n - k)                                     n - k
    HC1         n / (n - k) sum_i (Q_i a e_i)^2                       n - k
    HC3         sum_i (Q_i a e_i / (1 - h_i))^2                       n - k
    CR1         G / (G - 1) (n - 1) / (n - k) sum_g (a'Q_g' e_g)^2    G - 1
    CR2         sum_g (a'Q_g' (I - H_gg)^(-1/2) e_g)^2                Satterthwaite's
    jackknife   (G - 1) / G sum_g (a'Q_g' (I - H_gg)^-1 e_g)^2        Satterthwaite's

HC1 and HC3 are from MacKinnon and White (1985), with HC3 as simplified by Davidson and MacKinnon
(1993). CR1 is Liang and Zeger's (1986), with Stata's factor. CR2 is Bell and McCaffrey's (2002);
`_adjusted_cluster_influence` gives its weighted form. The jackknife is CV3 of MacKinnon, Nielsen
and Webb (2023): each term is the change in c'b without one cluster, with any first stage held
fixed. Where each row is a cluster, those two have n - k degrees of freedom.
"""

from collections.abc import Iterator

import numpy as np

from cflstat._base.reasons import Cause, Reason
from cflstat.infer.covariance import TINY, InfluenceEstimate, VcovEstimate
from cflstat.infer.regression.qr import chunked_product
from cflstat.infer.regression.within import WithinDesign

# A leverage, or an eigenvalue of H_gg, this close to 1 is 1: the residual there is always zero.
FULL_LEVERAGE = 1 - 1e-9
# A combination rests on some rows if they give it more than this share of its classical variance.
_NEGLIGIBLE_SHARE = 1e-9
# Satterthwaite's df are at least 1, up to rounding, unless no cluster tells of the variance.
_FEWEST_DF = 0.99
# Bounds the memory of a batch of clusters. It does not affect results.
_BATCH_CELLS = 4_000_000


def classical(design: WithinDesign, combinations: np.ndarray) -> VcovEstimate:
    """The combinations of the design's coefficients, one a row, with s^2 (X'X)^-1."""
    directions = combinations @ design.inverse_r
    return VcovEstimate(
        estimate=combinations @ design.coefficients,
        df=np.full(len(combinations), design.residual_df),
        withheld=(None,) * len(combinations),
        vcov=design.residual_variance * directions @ directions.T,
    )


def linearised(design: WithinDesign, kind: str, combinations: np.ndarray) -> InfluenceEstimate:
    """The combinations with each unit's influence, whose squares sum to a robust variance."""
    q, residuals = design.orthonormal(), design.residuals()
    directions = (combinations @ design.inverse_r).T  # each column is an a
    rows, clusters = len(q), design.units.max() + 1
    df = np.full(len(combinations), float(design.residual_df))
    on_full_leverage = np.zeros(len(combinations), bool)

    if kind == "HC1":
        influence = _row_influence(q, residuals, directions)
        influence *= np.sqrt(rows / design.residual_df)
    elif kind == "CR1":
        by_row = _row_influence(q, residuals, directions)
        influence = np.column_stack([np.bincount(design.units, column) for column in by_row.T])
        influence *= np.sqrt(clusters / (clusters - 1) * (rows - 1) / design.residual_df)
        df[:] = clusters - 1
    else:
        power = -0.5 if kind == "CR2" else -1.0
        if kind == "HC3" or clusters == rows:
            influence, on_full_leverage = _adjusted_row_influence(q, residuals, directions, power)
        else:
            # The jackknife's formula holds for the scaled rows, whatever the weights mean.
            weights = design.weights if kind == "CR2" else np.ones(rows)
            influence, df = _adjusted_cluster_influence(
                q, residuals, directions, power, design.units, weights
            )
        if kind == "jackknife":
            influence *= np.sqrt((clusters - 1) / clusters)

    reasons = np.full(len(combinations), None, dtype=object)
    reasons[on_full_leverage] = Reason(Cause.LEVERAGE_OF_ONE)
    reasons[~(df > _FEWEST_DF) | ~influence.any(axis=0)] = Reason(Cause.TOO_FEW_UNITS)
    estimate = combinations @ design.coefficients
    return InfluenceEstimate(estimate, np.fmax(df, 1), tuple(reasons), influence)


def _row_influence(q: np.ndarray, residuals: np.ndarray, directions: np.ndarray) -> np.ndarray:
    influence = chunked_product(q, directions)
    influence *= residuals[:, None]
    return influence


def _adjusted_row_influence(
    q: np.ndarray, residuals: np.ndarray, directions: np.ndarray, power: float
) -> tuple[np.ndarray, np.ndarray]:
    """Q_i a e_i (1 - h_i)^power, and which combinations rest on a row with a leverage of 1."""
    leverage = np.einsum("ij,ij->i", q, q)
    full = leverage > FULL_LEVERAGE
    adjusted = residuals * np.where(full, np.inf, 1 - leverage) ** power
    from_full = ((q[full] @ directions) ** 2).sum(axis=0)
    rests_on_full = from_full > _NEGLIGIBLE_SHARE * (directions**2).sum(axis=0)
    return _row_influence(q, adjusted, directions), rests_on_full


def _adjusted_cluster_influence(
    q: np.ndarray,
    residuals: np.ndarray,
    directions: np.ndarray,
    power: float,
    units: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's influence, with its residuals times B_gg^power, and Satterthwaite's df.

    The weights are sampling weights, so in the working model the unscaled errors are independent
    with equal variances (Bell and McCaffrey 2002; Pustejovsky and Tipton 2018). With L = Q / sqrt w
    and M = Q sqrt w, the unscaled residuals u then have a covariance proportional to

        B = (I - L M')(I - L M')' = I + U C U',   U = [L, M],   C = [[M'M, -I], [-I, 0]].

    With equal weights that is I - H, so U = Q and C = -I. Then

        influence_g = p_g' u_g,   p_g = B_gg^power M_g a
        df = (tr O)^2 / tr(O^2),   O_gh = p_g' B_gh p_h = [g = h] p_g'p_g + s_g' C s_h

    where s_g = U_g' p_g. The power is that of the pseudo-inverse. With U_g = P T by QR, it needs
    only the eigenvalues of T C T', so the work is linear in a cluster's size.
    """
    columns, count = directions.shape
    if count > 1 and columns**2 * count > _BATCH_CELLS:  # each direction needs a square matrix
        halves = [
            _adjusted_cluster_influence(q, residuals, half, power, units, weights)
            for half in np.array_split(directions, 2, axis=1)
        ]
        influences, dfs = zip(*halves, strict=True)
        return np.hstack(influences), np.hstack(dfs)

    root_weights = np.sqrt(weights / weights.mean())
    unscaled = residuals / root_weights
    identity = np.eye(columns)
    if np.ptp(weights) == 0:
        u, c = q, -identity
    else:
        m = q * root_weights[:, None]
        u = np.hstack([q / root_weights[:, None], m])
        c = np.block([[m.T @ m, -identity], [-identity, np.zeros_like(identity)]])
        directions = np.vstack([np.zeros_like(directions), directions])  # so that U a is M a

    width = u.shape[1]
    influence = np.empty((units.max() + 1, count))
    trace = np.zeros(count)
    trace_of_square = np.zeros(count)
    s_outer_sum = np.zeros((count, width, width))
    for clusters, rows in _batches(units, width, width * max(width, count)):
        basis, t = np.linalg.qr(u[rows])
        eigenvalues, eigenvectors = np.linalg.eigh(t @ c @ t.mT)
        powers = np.where(-eigenvalues < FULL_LEVERAGE, 1 + eigenvalues, np.inf) ** power
        p = (eigenvectors * powers[:, None]) @ (eigenvectors.mT @ t @ directions)  # in that basis
        residuals_in_basis = np.einsum("gn,gnk->gk", unscaled[rows], basis)
        influence[clusters] = np.einsum("gk,gkc->gc", residuals_in_basis, p)

        s = t.mT @ p
        p_p = (p**2).sum(axis=1)
        s_c_s = (s * (c @ s)).sum(axis=1)
        trace += (p_p + s_c_s).sum(axis=0)
        trace_of_square += (p_p**2 + 2 * p_p * s_c_s).sum(axis=0)
        s_outer_sum += s.transpose(2, 1, 0) @ s.transpose(2, 0, 1)
    # sum_gh (s_g' C s_h)^2 = tr((C sum_g s_g s_g')^2)
    product = c @ s_outer_sum
    trace_of_square += np.einsum("cij,cji->c", product, product)
    return influence, trace**2 / (trace_of_square + TINY)


def _batches(
    units: np.ndarray, cells_per_row: int, cells_per_cluster: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Clusters of one size, with their rows as a matrix of clusters by that size."""
    order = np.argsort(units, kind="stable")
    sizes = np.bincount(units)
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes):
        of_size = np.flatnonzero(sizes == size)
        cells = len(of_size) * max(cells_per_cluster, size * cells_per_row)
        for clusters in np.array_split(of_size, min(len(of_size), cells // _BATCH_CELLS + 1)):
            yield clusters, order[starts[clusters, None] + np.arange(size)]
