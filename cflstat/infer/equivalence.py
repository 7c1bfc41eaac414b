"""Whether groups' shares are equal within a margin. Failing to differ is not enough."""

import numpy as np
import pandas as pd

from cflstat.infer.covariance import InfluenceEstimate
from cflstat.infer.intervals import holm, upper_p

# A pair whose p-value passes this is plainly beyond the margin, and costs the others no power.
_HOPELESS = 0.999


def compare_shares(
    shares: InfluenceEstimate,
    rows: np.ndarray,
    tested: np.ndarray,
    pairs: np.ndarray,
    margin: float,
    level: float,
) -> pd.DataFrame:
    """`shares` runs over events, then groups. A pair is equivalent if every event's gap is.

    That takes two one-sided tests of each gap, and no adjustment within the pair.
    """
    k, usable = len(rows), tested[pairs].all(axis=1)
    estimate, df = np.nan_to_num(shares.estimate).reshape(-1, k), shares.df.reshape(-1, k)
    influence = shares.influence.reshape(len(shares.influence), -1, k)
    covariance = np.einsum("uea,ueb->eab", influence, influence)
    # An event that nobody had is not certain: Agresti and Caffo's variance is the floor.
    smoothed = (rows * estimate + 1) / (rows + 2)
    variance = np.maximum(np.einsum("eaa->ea", covariance), smoothed * (1 - smoothed) / (rows + 2))
    first, second = pairs.T
    gap = np.abs(estimate[:, first] - estimate[:, second])
    spread = variance[:, first] + variance[:, second] - 2 * covariance[:, first, second]
    error, df = np.sqrt(np.maximum(spread, 1e-12)), np.minimum(df[:, first], df[:, second])

    within = np.where(usable, upper_p((margin - gap) / error, df).max(axis=0), np.nan)
    apart = np.where(usable, 2 * len(gap) * upper_p(gap / error, df).min(axis=0), np.nan)
    hopeful = np.where(within < _HOPELESS, within / _HOPELESS, np.nan)
    within = np.where(within >= _HOPELESS, 1, holm(hopeful))
    apart, alpha = holm(apart), 1 - level
    verdicts = np.select(
        [~usable, within < alpha, apart < alpha],
        ["untested", "equivalent", "different"],
        "undecided",
    )
    return pd.DataFrame(
        {
            "largest_gap": np.where(usable, gap.max(axis=0), np.nan),
            "p_equivalence": within,
            "p_difference": apart,
            "verdict": verdicts,
        }
    )
