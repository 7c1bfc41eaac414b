"""Partialling out fixed effects, and other terms too wide to write as dummies."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from cflstat._base.errors import CflstatError
from cflstat.data.formula.design import Block, sparse_matrix

_TOLERANCE = 1e-14
_MOST_ITERATIONS = 50_000


def absorb(values: np.ndarray, effects: Sequence[Block], weights: np.ndarray) -> np.ndarray:
    """The columns less their weighted least-squares fit on the effects. They are changed in place.

    One factor is swept out by its means. Several need LSMR (Fong and Saunders 2011), whose
    memory is that of the sparse design.
    """
    if not effects:
        return values
    root = np.sqrt(weights)
    design = sparse.diags(root) @ sparse_matrix(effects, len(values))
    lengths = np.sqrt(np.asarray(design.power(2).sum(axis=0)).ravel())
    design = (design @ sparse.diags(1 / np.where(lengths > 0, lengths, 1))).tocsr()
    for at in range(values.shape[1]):
        column = values[:, at] * root
        if len(effects) == 1:  # its columns are orthonormal
            values[:, at] -= design @ (design.T @ column) / root
            continue
        solved = lsmr(design, column, 0, _TOLERANCE, _TOLERANCE, 0, _MOST_ITERATIONS)
        if solved[2] >= _MOST_ITERATIONS:
            raise CflstatError(
                "The absorbed effects are so thinly connected that they cannot be told apart."
                " Absorb fewer columns."
            )
        values[:, at] -= design @ solved[0] / root
    return values
