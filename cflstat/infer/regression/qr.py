"""The R of a tall matrix's QR decomposition, and which of its columns are independent."""

import numpy as np

from cflstat._base.runtime import chunks

# Work on tall matrices is done in chunks, between which Ctrl-C is heard.
_QR_CHUNK_CELLS = 500_000
_PRODUCT_CHUNK_CELLS = 5_000_000
# The tolerance of R's lm.
_COLLINEAR = 1e-7


def triangle(matrix: np.ndarray) -> np.ndarray:
    """The upper triangular R of matrix = Q R, built without a copy of the matrix.

    R'R = matrix' matrix, so a regression among the columns of R has the coefficients and the
    residual sum of squares of the same regression on all rows.
    """
    width = matrix.shape[1]
    r = matrix[:0]
    for rows in chunks(len(matrix), max(_QR_CHUNK_CELLS // max(width, 1), 2 * width)):
        r = np.asarray(np.linalg.qr(np.vstack([r, matrix[rows]]), mode="r"))
    return r


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """The positions of the columns that earlier ones do not determine: those that R's lm keeps.

    This is modified Gram-Schmidt. The tolerance is absolute, so the caller scales the columns.
    """
    residuals = matrix.copy()
    kept = []
    for at in range(residuals.shape[1]):
        norm = np.linalg.norm(residuals[:, at])
        if norm > _COLLINEAR:
            kept.append(at)
            direction = residuals[:, at] / norm
            residuals[:, at:] -= np.outer(direction, direction @ residuals[:, at:])
    return np.array(kept, dtype=np.intp)


def chunked_product(tall: np.ndarray, right: np.ndarray) -> np.ndarray:
    """tall @ right."""
    product = np.empty((len(tall), right.shape[1]))
    for rows in chunks(len(tall), max(_PRODUCT_CHUNK_CELLS // max(tall.shape[1], 1), 1)):
        np.matmul(tall[rows], right, out=product[rows])
    return product
