"""Whether rows could have been in either arm."""

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat.data.sample import Sample
from cflstat.data.sampling import effective_size
from cflstat.infer.scores import Assignment, Scores
from cflstat.infer.support import MOST_WITHOUT_COUNTERPARTS

# The share of assignment's variance that the covariates must leave unexplained. Below it, an effect
# rests on the few rows that the propensity model gets wrong.
_LEAST_UNEXPLAINED = 0.15
_LEAST_VARIANCE = 1e-12


def check_overlap(sample: Sample, assignment: Assignment) -> None:
    for arm in range(1, assignment.propensity.shape[1]):
        compared = assignment.compared(arm)
        treated, weights = assignment.assigned[compared] == arm, sample.weights[compared]
        unexplained = weights @ (treated - assignment.pairwise_propensity(arm)[compared]) ** 2
        total = weights @ (treated - np.average(treated, weights=weights)) ** 2
        if unexplained < _LEAST_UNEXPLAINED * total:
            raise CflstatError(
                "There is almost no overlap: together the covariates reveal"
                f" {sample.assigned_factor.name!r}, so like cannot be compared with like. Remove"
                " the covariates that determine it, or keep the rows that could be in either arm."
            )


def overlapping_rows(scores: Scores, weights: np.ndarray, arm: int) -> np.ndarray:
    """All rows, unless many lack counterparts. There a model's error would pass for an effect.

    The rows kept then follow Crump, Hotz, Imbens and Mitnik (2009): those whose 1 / (e (1 - e)) is
    at most twice its mean among the rows kept.
    """
    assignment, everyone = scores.assignment, np.ones(len(weights), bool)
    if assignment is None or assignment.known:
        return everyone
    scarce = assignment.scarce_arms()
    if np.average(scarce[:, 0] | scarce[:, arm], weights=weights) <= MOST_WITHOUT_COUNTERPARTS:
        return everyone
    e = assignment.pairwise_propensity(arm)
    inverse_variance = 1 / np.maximum(e * (1 - e), _LEAST_VARIANCE)
    ordered = np.sort(inverse_variance)
    running_mean = ordered.cumsum() / np.arange(1, len(ordered) + 1)
    return inverse_variance <= ordered[ordered <= 2 * running_mean].max()


def overlap_table(sample: Sample, assignment: Assignment) -> pd.DataFrame:
    """Each arm's propensities, and its effective size under their inverse weights."""
    rows = []
    for arm, level in enumerate(sample.assigned_factor.levels or ()):
        propensity, in_arm = assignment.propensity[:, arm], assignment.assigned == arm
        weights = sample.weights[in_arm] / propensity[in_arm]
        lowest, median, highest = np.quantile(propensity, [0, 0.5, 1])
        rows.append(
            {
                "arm": level,
                "rows": int(in_arm.sum()),
                "effective_rows": effective_size(weights),
                "lowest": lowest,
                "median": median,
                "highest": highest,
                "share_below_1%": np.mean(propensity < 0.01),
                "share_below_5%": np.mean(propensity < 0.05),
            }
        )
    return pd.DataFrame(rows)
