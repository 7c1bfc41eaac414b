"""Random splits of the rows, by whole units and balanced over arms."""

import numpy as np

from cflstat._base.errors import CflstatError

SCORE_FOLDS = 5
# Small networks stop improving well before this; further rows are labelled but not trained on.
MOST_TRAINING_ROWS = 100_000


def deal(units: np.ndarray, arm: np.ndarray, parts: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's part. Units are dealt like cards, one arm after another."""
    mean_arm = np.bincount(units, arm) / np.bincount(units)
    # Ranking clusters that mix arms by their exact mix would make every deal nearly the same.
    kind = np.where(mean_arm % 1 == 0, mean_arm, -1).astype(np.int8)
    shuffled = rng.permutation(len(kind))
    parts = min(parts, len(kind))
    part = np.empty(len(kind), np.int8)
    dealt = shuffled[np.argsort(kind[shuffled], kind="stable")]
    part[dealt] = np.resize(rng.permutation(parts), len(kind))
    return part[units]


def scatter(rows: int, most: int) -> np.ndarray:
    """At most `most` row positions, the same for every seed.

    An even stride would be simpler, but could lock onto one wave of a sorted panel.
    """
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def deal_covering(
    units: np.ndarray, arm: np.ndarray, parts: int, rng: np.random.Generator
) -> np.ndarray:
    """A deal in which no part holds the whole of an arm, so that the others can predict it."""
    arms = arm.max() + 1
    for _ in range(100):
        part = deal(units, arm, parts, rng)
        counts = np.bincount(arm * parts + part, minlength=arms * parts).reshape(arms, parts)
        if ((counts > 0).sum(axis=1) > 1).all():
            return part
    raise CflstatError("An arm has too few rows or clusters to be split. Merge it or drop it.")
