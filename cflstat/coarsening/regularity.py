"""How far a block of P(y|x) is from being even, in Szemerédi's sense.

A block is ε-regular if every sub-block with over a share ε of its rows and of its columns has a
mean within ε of the block's. So the least such ε is the largest, over sub-blocks, of the least
of three numbers: the gap in means, the share of rows and the share of columns.
"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, fraction
from cflstat._base.spelling import arg
from cflstat.report.results import Report

_MOST_ENUMERATED = 8
_ROUNDS = 10


def regularity(
    p_y_given_x: Any, causes: Any = None, outcomes: Any = None, *, epsilon: float | None = None
) -> Report:
    """Bounds on the least ε for which each pair of macrostates is ε-regular.

    Args:
        p_y_given_x: A table of probabilities, indexed [x, y].
        causes: Each row's macrostate. By default all rows are one.
        outcomes: Each column's macrostate, likewise.
        epsilon: Adds a verdict for this tolerance.
    """
    try:
        table = np.asarray(p_y_given_x, float)
    except TypeError, ValueError:
        table = np.zeros(0)
    if table.ndim != 2 or not table.size or not ((table >= 0) & (table <= 1)).all():
        raise CflstatError("p_y_given_x must be a table of probabilities, indexed [x, y].")
    sides = [
        np.ones(size, int) if labels is None else np.ravel(labels)
        for size, labels in zip(table.shape, (causes, outcomes), strict=True)
    ]
    if tuple(map(len, sides)) != table.shape or any(pd.isna(side).any() for side in sides):
        raise CflstatError(
            f"Give one label for each row in {arg('causes')}, and each column in {arg('outcomes')}."
        )
    rows = []
    for cause, outcome in product(*map(np.unique, sides)):
        block = table[np.ix_(sides[0] == cause, sides[1] == outcome)]
        rows.append((cause, outcome, block.mean(), *bounds(block)))
    names = ["macrostate", "outcome_macrostate", "density", "lower", "upper"]
    found = pd.DataFrame(rows, columns=[*names, "witness_causes", "witness_outcomes"])
    note = (
        "The pair is regular for every epsilon above upper, and for none below lower. The witness"
        " to lower is a sub-block with the shares of causes and outcomes shown."
    )
    if epsilon is not None:
        verdicts = [found["upper"] < fraction("epsilon", epsilon), found["lower"] > epsilon]
        found["regular"] = np.select(verdicts, ["yes", "no"], "undecided")
    return Report("Regularity of each pair of macrostates", found, (note,))


def bounds(block: np.ndarray) -> tuple[float, float, float, float]:
    """The lower and upper bounds, and the witness's shares of rows and columns."""
    if block.shape[1] > block.shape[0]:
        lower, upper, columns, rows = bounds(block.T)
        return lower, upper, rows, columns
    centred, width = block - block.mean(), block.shape[1]
    if width <= _MOST_ENUMERATED:
        subsets = [np.flatnonzero(bits) for bits in product((0, 1), repeat=width)][1:]
        found = (_best_rows(side, subset) for side in (centred, -centred) for subset in subsets)
        value, own, other = max(found, key=lambda witness: witness[0])
        return value, value, len(own) / len(block), len(other) / width
    sizes, axes = np.linalg.eigh(centred.T @ centred)
    starts = [sign * axis for axis in (centred.mean(axis=0), *axes.T[-3:]) for sign in (1, -1)]
    subsets = [np.argsort(start)[: width // part + 1] for start in starts for part in (2, 4, 8)]
    climbed = (_climb(side, subset) for side in (centred, -centred) for subset in subsets)
    value, own, other = max(climbed, key=lambda witness: witness[0])
    upper = max(_ceiling(side, np.sqrt(abs(sizes[-1]))) for side in (centred, -centred))
    return value, max(upper, value), len(own) / len(block), len(other) / width


def _best_rows(centred: np.ndarray, columns: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Given its columns, the best sub-block is some number of the highest rows."""
    means = centred[:, columns].mean(axis=1)
    order, counts = np.argsort(-means), np.arange(1, len(means) + 1)
    values = np.minimum(means[order].cumsum() / counts, counts / len(means))
    value = min(float(values.max()), len(columns) / centred.shape[1])
    return max(value, 0.0), order[: values.argmax() + 1], columns


def _climb(centred: np.ndarray, columns: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    best = _best_rows(centred, columns)
    for _ in range(_ROUNDS):
        found = _best_rows(centred, _best_rows(centred.T, best[1])[1])
        if found[0] <= best[0]:
            break
        best = found
    return best


def _ceiling(centred: np.ndarray, singular_value: float) -> float:
    """No sub-block beats one whose every row picks its own columns, nor the spectral bound."""

    def top_means(table: np.ndarray, axis: int) -> np.ndarray:
        counts = np.expand_dims(np.arange(1, table.shape[axis] + 1), 1 - axis)
        return -np.sort(-table, axis).cumsum(axis) / counts

    rows, columns = np.ogrid[1 : centred.shape[0] + 1, 1 : centred.shape[1] + 1]
    gaps = np.minimum(top_means(top_means(centred, 1), 0), top_means(top_means(centred, 0), 1))
    gaps = np.minimum(gaps, singular_value / np.sqrt(rows * columns))
    return float(np.minimum(gaps, np.minimum(rows / rows.max(), columns / columns.max())).max())
