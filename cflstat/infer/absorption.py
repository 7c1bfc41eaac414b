"""Partialling out fixed effects, and other terms too wide to write as dummies."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from cflstat.data.formula.design import Block, sparse_matrix
from cflstat.errors import CflstatError

_TOLERANCE = 1e-14
_MOST_ITERATIONS = 50_000


def absorb(values: np.ndarray, effects: Sequence[Block], weights: np.ndarray) -> np.ndarray:
    """The columns less their weighted least-squares fit on the effects.

    One factor is swept out by its means. Several need LSMR (Fong and Saunders 2011), whose
    memory is that of the sparse design.
    """
    if not effects:
        return values
    root = np.sqrt(weights)
    design = sparse.diags(root) @ sparse_matrix(effects, len(values))
    lengths = np.sqrt(np.asarray(design.power(2).sum(axis=0)).ravel())
    design = (design @ sparse.diags(1 / np.where(lengths > 0, lengths, 1))).tocsr()
    within = values * root[:, None]
    if len(effects) == 1:  # its columns are orthonormal
        within -= design @ (design.T @ within)
        return within / root[:, None]
    for at in np.flatnonzero(within.any(axis=0)):
        column = np.ascontiguousarray(within[:, at])
        solved = lsmr(design, column, 0, _TOLERANCE, _TOLERANCE, 0, _MOST_ITERATIONS)
        if solved[2] >= _MOST_ITERATIONS:
            raise CflstatError(
                "The absorbed effects are so thinly connected that they cannot be told apart."
                " Absorb fewer columns."
            )
        within[:, at] -= design @ solved[0]
    return within / root[:, None]
