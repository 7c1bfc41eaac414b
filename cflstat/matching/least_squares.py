"""The linear algebra of a weighted regression whose matrix comes a chunk of rows at a time.

Each chunk is regressors by rows, and is a dense or a sparse array.
"""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from scipy import linalg, sparse

from cflstat._base.runtime import chunks

# Up to this many terms the pseudo-inverse is quick. Beyond it, a Cholesky factor stands in...
_MOST_INVERTED = 500
# ...with this ridge on the unit diagonal: above rounding error, far below any real eigenvalue.
_RIDGE = 1e-10
# An eigenvalue this small beside the largest comes from collinearity, and is taken as 0.
_COLLINEAR = 1e-12
# Keeps the scaling finite for a regressor that is 0 in every row with a weight.
_SMALLEST_DIAGONAL = 1e-100


class Chunked(Protocol):
    def chunks(self) -> Iterable[tuple[slice, Any]]:
        """Each chunk's rows and matrix."""


def gram(matrix: Any, weights: np.ndarray) -> Any:
    """sum_i w_i x_i x_i', sparse if the matrix is."""
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix.multiply(weights[None])) @ matrix.T
    scaled = matrix * np.sqrt(weights)
    return scaled @ scaled.T


def normal_equations(x: Chunked, weights: np.ndarray, values: np.ndarray) -> tuple[Any, np.ndarray]:
    """sum_i w_i x_i x_i' and sum_i x_i v_i. For least squares, v is w times the outcome."""
    left_side: Any = 0
    right_side: Any = 0
    for rows, matrix in x.chunks():
        left_side = gram(matrix, weights[rows]) + left_side
        right_side = matrix @ values[rows] + right_side
    return left_side, right_side


def solve(left_side: Any, right_side: np.ndarray, ridge: float = 0) -> np.ndarray:
    """(A + ridge I)^-1 B, for a positive semidefinite A.

    Collinear regressors share their coefficient, which leaves the predictions as they would be.
    A is first scaled to a unit diagonal, so that collinearity does not depend on units.
    """
    matrix = left_side.toarray() if sparse.issparse(left_side) else left_side.copy()
    diagonal = np.diag_indices_from(matrix)
    matrix[diagonal] += ridge
    scale = 1 / np.sqrt(np.maximum(matrix[diagonal], _SMALLEST_DIAGONAL))
    matrix *= scale
    matrix *= scale[:, None]
    if len(matrix) <= _MOST_INVERTED:
        inverse = np.linalg.pinv(matrix, _COLLINEAR, hermitian=True) * np.outer(scale, scale)
        return inverse @ right_side

    matrix[diagonal] += _RIDGE
    factor = linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
    columns = right_side.reshape(len(right_side), -1) * scale[:, None]
    for part in chunks(columns.shape[1], _MOST_INVERTED):  # Ctrl-C is heard between them
        columns[:, part] = linalg.cho_solve(factor, columns[:, part], check_finite=False)
    return (columns * scale[:, None]).reshape(right_side.shape)


def leverages(x: Chunked, weights: np.ndarray, inverse_gram: np.ndarray) -> np.ndarray:
    """h_i = w_i x_i' (sum_j w_j x_j x_j')^-1 x_i."""
    parts = []
    for rows, matrix in x.chunks():
        mapped = matrix.T @ inverse_gram
        products = matrix.T.multiply(mapped) if sparse.issparse(matrix) else matrix.T * mapped
        parts.append(weights[rows] * np.ravel(products.sum(axis=1)))
    return np.concatenate(parts)
