"""The partitions of a known discrete model in which Z confounds X and Y.

They are those of Huang, Lu and Tolbert (2025, Definition 3.2 and Remark 3.1), after Chalupka,
Eberhardt and Perona (2017).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN

from cflstat._base.errors import CflstatError

# Before rows are compared, those in one cell of a grid so much finer than the tolerance are taken
# as one. That saves time where many are equal, and moves a distance by under a quarter of it.
_GRID_STEPS_PER_TOLERANCE = 8


@dataclass(frozen=True, eq=False)
class ModelPartitions:
    """The class, from 1, of every value of X or (`outcome_`) of Y. The tables are [x, y]."""

    observational: np.ndarray
    causal: np.ndarray
    confounding: np.ndarray
    outcome_observational: np.ndarray
    outcome_causal: np.ndarray
    p_y_given_x: np.ndarray
    p_y_do_x: np.ndarray


def model_partitions(
    p_z: np.ndarray, p_x_given_z: np.ndarray, p_y_given_xz: np.ndarray, tolerance: float
) -> ModelPartitions:
    """The classes of equal rows (values of X) and equal columns (values of Y) in

        P(y | x) = sum_z P(z | x) P(y | x, z),
        P(y | do(x)) = sum_z P(z) P(y | x, z),

    the second being the back-door adjustment (Pearl 1995). The confounding partition joins values
    of X that have the same P(x | z) at every possible z. The arrays are [z], [z, x] and [z, x, y].
    """
    p_zx = p_z[:, None] * p_x_given_z
    p_x = p_zx.sum(axis=0)
    if not p_x.all():
        raise CflstatError(
            f"X never takes its value number {p_x.argmin() + 1}, so P(Y|X) is undefined there."
            " Remove that value."
        )
    p_y_given_x = np.einsum("zx,zxy->xy", p_zx / p_x, p_y_given_xz)
    p_y_do_x = np.einsum("z,zxy->xy", p_z, p_y_given_xz)
    return ModelPartitions(
        observational=_equal_rows(p_y_given_x, tolerance),
        causal=_equal_rows(p_y_do_x, tolerance),
        confounding=_equal_rows(p_x_given_z[p_z > 0].T, tolerance),
        outcome_observational=_equal_rows(p_y_given_x.T, tolerance),
        outcome_causal=_equal_rows(p_y_do_x.T, tolerance),
        p_y_given_x=p_y_given_x,
        p_y_do_x=p_y_do_x,
    )


def _equal_rows(table: np.ndarray, tolerance: float) -> np.ndarray:
    """Classes of rows, numbered from 1 in order of appearance.

    Two rows are linked if no entry differs by more than `tolerance`, and a class is a connected
    component of the links. DBSCAN with min_samples=1 finds exactly those.
    """
    grid = (_GRID_STEPS_PER_TOLERANCE * table / tolerance).round() + 0.0  # turns -0.0 into 0.0
    _, representatives, cell = np.unique(grid, return_index=True, return_inverse=True, axis=0)
    linkage = DBSCAN(tolerance, min_samples=1, metric="chebyshev", algorithm="ball_tree")
    components = linkage.fit_predict(table[representatives])
    return pd.factorize(components[cell.ravel()])[0] + 1
