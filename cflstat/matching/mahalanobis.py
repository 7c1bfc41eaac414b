"""Mahalanobis distance between rows (Rubin 1980)."""

import numpy as np

from cflstat._base import limits
from cflstat._base.errors import CflstatError
from cflstat._base.runtime import chunks
from cflstat._base.spelling import arg

# Keeps the scaling finite for a covariate that is constant within each arm.
_SMALLEST_SD = 1e-12
# An eigenvalue this small beside the largest comes from collinearity, and its axis is dropped.
_COLLINEAR = 1e-10
_PRODUCTS_A_CALL = 200_000_000  # Ctrl-C is heard between calls


def whiten(
    matrix: np.ndarray, treated: np.ndarray, weights: np.ndarray, eligible: np.ndarray
) -> np.ndarray:
    """Points whose Euclidean distance is the Mahalanobis distance of the matrix's rows.

        d(i, j)^2 = (x_i - x_j)' S^+ (x_i - x_j)

    S is the pooled within-arm covariance of the eligible rows, and S^+ its pseudo-inverse. As in
    MatchIt, the sampling weights count in S but not in the arms' means.
    """
    columns = matrix.shape[1]
    if columns > limits.MAX_MAHALANOBIS_COLUMNS:
        raise CflstatError(
            f"Mahalanobis distance takes {limits.MAX_MAHALANOBIS_COLUMNS} columns, dummies"
            f" included, and these are {columns:,}. Match on the score, or put a large"
            f" factor in {arg('exact')}."
        )
    centred = matrix[eligible]
    for in_arm in (treated[eligible], ~treated[eligible]):
        centred[in_arm] -= centred[in_arm].mean(axis=0)
    sd = np.maximum(centred.std(axis=0), _SMALLEST_SD)
    covariance = np.atleast_2d(np.cov((centred / sd).T, aweights=weights[eligible]))
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    kept = eigenvalues > _COLLINEAR * eigenvalues[-1]
    whitening = np.ascontiguousarray(eigenvectors[:, kept] / np.sqrt(eigenvalues[kept]))
    parts = chunks(len(matrix), _PRODUCTS_A_CALL // columns**2)
    # einsum, unlike BLAS, gives equal rows equal results.
    return np.vstack(
        [np.einsum("rc,cw->rw", matrix[rows] / sd, whitening, order="C") for rows in parts]
    )
