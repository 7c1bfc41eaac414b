"""Linear restrictions on named coefficients, as users write them for statsmodels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from patsy import DesignInfo

from cflstat.infer.regression.model import INTERCEPT


def read_restrictions(written: Any, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """R and q of R b = q, from text such as "d + d:g=b = 0", a matrix, or the pair (R, q)."""
    names = list(names)
    bare = INTERCEPT.strip("()")
    if INTERCEPT in names and bare not in names:  # the parser reads brackets as grouping
        names[names.index(INTERCEPT)] = bare
        if isinstance(written, dict):
            written = {bare if key == INTERCEPT else key: value for key, value in written.items()}
    restrictions = DesignInfo(names).linear_constraint(written)
    return restrictions.coefs, restrictions.constants.ravel()
