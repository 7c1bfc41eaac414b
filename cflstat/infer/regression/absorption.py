"""Partialling out fixed effects, and other terms too wide to write as dummies."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from cflstat._base.errors import CflstatError
from cflstat.data.formula.design import Block, sparse_matrix

# Near machine precision, so that what remains of an absorbed column is seen to be collinear.
_TOLERANCE = 1e-14
# LSMR is slow where few rows link the factors' levels. This bounds the wait before a refusal.
_MOST_ITERATIONS = 50_000


def absorb(values: np.ndarray, effects: Sequence[Block], weights: np.ndarray) -> np.ndarray:
    """Replace each column v, in place, by its residual on the effects' dummies F.

        v - F a,   where a minimises sum_i w_i (v_i - F_i a)^2

    A regression on such residuals has the coefficients and the residuals of the regression that
    includes F (Frisch and Waugh 1933; Lovell 1963). For one factor, a is its levels' means. For
    several it is found by LSMR (Fong and Saunders 2011), which needs only the sparse F.
    """
    if not effects:
        return values
    root_weights = np.sqrt(weights)
    dummies = sparse.diags(root_weights) @ sparse_matrix(effects, len(values))
    norms = np.sqrt(np.asarray(dummies.power(2).sum(axis=0)).ravel())
    dummies = (dummies @ sparse.diags(1 / np.where(norms > 0, norms, 1))).tocsr()
    for at in range(values.shape[1]):
        column = values[:, at] * root_weights
        # The scaled dummies of one factor are orthonormal.
        coefficients = dummies.T @ column if len(effects) == 1 else _lsmr(dummies, column)
        values[:, at] -= dummies @ coefficients / root_weights
    return values


def _lsmr(dummies: sparse.csr_matrix, column: np.ndarray) -> np.ndarray:
    # The dummies of several factors are collinear, so no limit is set on the condition number.
    coefficients, _, iterations, *_ = lsmr(
        dummies, column, atol=_TOLERANCE, btol=_TOLERANCE, conlim=0, maxiter=_MOST_ITERATIONS
    )
    if iterations >= _MOST_ITERATIONS:
        raise CflstatError(
            "The absorbed effects are so thinly connected that they cannot be told apart."
            " Absorb fewer columns."
        )
    return coefficients
