"""The R of a tall matrix's QR decomposition, and which of its columns are independent."""

import numpy as np

from cflstat._base.runtime import chunks

_CHUNK_CELLS = 500_000
_TOLERANCE = 1e-7  # lm's


def triangle(matrix: np.ndarray) -> np.ndarray:
    """Its few rows have the inner products of all rows, so they give every regression's slopes.

    It is built a chunk at a time, which needs no copy of the matrix and lets Ctrl-C be heard.
    """
    found, width = matrix[:0], matrix.shape[1]
    for rows in chunks(len(matrix), max(_CHUNK_CELLS // (width or 1), 2 * width)):
        found = np.asarray(np.linalg.qr(np.vstack([found, matrix[rows]]), mode="r"))
    return found


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """Columns, of at most unit length, that earlier ones do not explain: the ones R keeps."""
    left, kept = matrix.copy(), []
    for at in range(left.shape[1]):
        if (length := np.linalg.norm(left[:, at])) > _TOLERANCE:
            kept.append(at)
            direction = left[:, at] / length
            left[:, at:] -= np.outer(direction, direction @ left[:, at:])
    return np.array(kept, dtype=np.intp)


def times(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The product, a chunk of rows at a time."""
    product = np.empty((len(matrix), right.shape[1]))
    for rows in chunks(len(matrix), max(10 * _CHUNK_CELLS // (matrix.shape[1] or 1), 1)):
        np.matmul(matrix[rows], right, out=product[rows])
    return product
