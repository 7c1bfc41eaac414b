"""Random folds of whole units, balanced over arms, and fixed subsamples of rows."""

import numpy as np

from cflstat._base.errors import CflstatError

# As Chernozhukov et al. (2018) advise: more folds train on more rows, but each costs a fit.
SCORE_FOLDS = 5
# Small networks stop improving well before this; further rows are labelled but not trained on.
MOST_TRAINING_ROWS = 100_000
_MOST_ATTEMPTS = 100


def random_folds(
    units: np.ndarray, arm: np.ndarray, folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's fold. Units are shuffled within arms, and then given to the folds in turn."""
    mean_arm = np.bincount(units, arm) / np.bincount(units)
    # Clusters that mix arms are one stratum: ranked by their mix, they would hardly move.
    stratum = np.where(mean_arm % 1 == 0, mean_arm, -1).astype(np.int8)
    shuffled = rng.permutation(len(stratum))
    in_turn = shuffled[np.argsort(stratum[shuffled], kind="stable")]
    fold = np.empty(len(stratum), np.int8)
    fold[in_turn] = np.resize(rng.permutation(min(folds, len(stratum))), len(stratum))
    return fold[units]


def folds_with_every_arm(
    units: np.ndarray, arm: np.ndarray, folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Folds of which none holds the whole of an arm, so that the others can predict it."""
    arms = arm.max() + 1
    for _ in range(_MOST_ATTEMPTS):
        fold = random_folds(units, arm, folds, rng)
        counts = np.bincount(arm * folds + fold, minlength=arms * folds).reshape(arms, folds)
        if ((counts > 0).sum(axis=1) > 1).all():
            return fold
    raise CflstatError("An arm has too few rows or clusters to be split. Merge it or drop it.")


def subsample_rows(rows: int, most: int) -> np.ndarray:
    """At most `most` row positions, the same for every seed.

    An even stride would be simpler, but could lock onto one wave of a sorted panel.
    """
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
