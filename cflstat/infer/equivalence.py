"""Whether groups' probabilities are equal within a margin. Failing to differ is not enough."""

import math
from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy import special

from cflstat.infer.covariance import InfluenceEstimate
from cflstat.infer.intervals import holm, upper_p

# A smaller group is not tested, since a t approximation to its shares cannot be trusted.
FEWEST_TESTED_ROWS = 10
# With fewer independent units, a group's variance has at most one degree of freedom.
_FEWEST_TESTED_UNITS = 3
# A pair whose p-value for equivalence reaches this is plainly beyond the margin. Not counting such
# pairs in Holm's method saves the others' power, and raises their p-values by only 0.1%.
_CONDITIONING_THRESHOLD = 0.999
# Keeps t finite where two shares from the same clusters move exactly together.
_LEAST_VARIANCE = 1e-12
# The largest p (1 - p).
_LARGEST_BERNOULLI_VARIANCE = 0.25


class Verdict(Enum):
    """What the tests say of a pair of groups. A gap shown to be real but small is EQUIVALENT."""

    EQUIVALENT = auto()
    DIFFERENT = auto()
    UNDECIDED = auto()
    UNTESTED = auto()


def compare_shares(
    shares: InfluenceEstimate,
    rows: np.ndarray,
    units: np.ndarray,
    pairs: np.ndarray,
    margin: float,
    level: float,
) -> pd.DataFrame:
    """For each of the `pairs` of groups, tests of equivalence and of difference, and a `Verdict`.

    `shares` runs over E events and, within each, over the groups. `rows` and `units` count each
    group's. With d_e the pair's difference in the share of event e, and s_e its standard error,

        p_equivalence = max_e P(T > (margin - |d_e|) / s_e),
        p_difference = 2 E min_e P(T > |d_e| / s_e).

    The first makes Schuirmann's (1987) two one-sided tests of every difference. All must reject,
    so it is an intersection-union test (Berger 1982) and needs no adjustment over the events. The
    second is Bonferroni's. Both are then adjusted over the pairs by Holm's (1979) method.
    """
    large_enough = (rows >= FEWEST_TESTED_ROWS) & (units >= _FEWEST_TESTED_UNITS)
    tested = large_enough[pairs].all(axis=1)
    gap, std_error, df = _absolute_differences(shares, rows, pairs)
    events = len(gap)

    p_equivalence = upper_p((margin - gap) / std_error, df).max(axis=0)
    p_equivalence = _conditional_holm(np.where(tested, p_equivalence, np.nan))
    p_difference = 2 * events * upper_p(gap / std_error, df).min(axis=0)
    p_difference = holm(np.where(tested, p_difference, np.nan))
    p_values = zip(tested, p_equivalence, p_difference, strict=True)
    return pd.DataFrame(
        {
            "largest_gap": np.where(tested, gap.max(axis=0), np.nan),
            "p_equivalence": p_equivalence,
            "p_difference": p_difference,
            "verdict": [_verdict(*of_pair, alpha=1 - level) for of_pair in p_values],
        }
    )


def rows_for_equivalence(k: int, events: int, margin: float, power: float, level: float) -> int:
    """The independent rows in each of k groups that show all equal pairs to be EQUIVALENT.

        n = 2 (1/4) (z_a + z_b)^2 / margin^2,  a = (1 - level) / m,  b = (1 - power) / (2 m E),

    for m pairs and E events, where z_a is the upper normal quantile. This is the usual normal
    approximation for two one-sided tests at a true difference of zero, with Bonferroni's bound on
    both errors and the largest variance that a share can have, whatever the distributions.
    """
    pairs = math.comb(k, 2)
    z_level = -special.ndtri((1 - level) / pairs)
    z_power = -special.ndtri((1 - power) / (2 * pairs * events))
    rows = 2 * _LARGEST_BERNOULLI_VARIANCE * ((z_level + z_power) / margin) ** 2
    return max(math.ceil(rows), FEWEST_TESTED_ROWS)


def _absolute_differences(
    shares: InfluenceEstimate, rows: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Events by pairs: |p_a - p_b|, its standard error, and the smaller of the two groups' df.

    An event that no row had is not impossible. So a share's variance is at least Agresti and
    Caffo's (2000), q (1 - q) / (n + 2), where q = (n p + 1) / (n + 2).
    """
    k = len(rows)
    estimate = np.nan_to_num(shares.estimate).reshape(-1, k)
    df = shares.df.reshape(-1, k)
    influence = shares.influence.reshape(len(shares.influence), -1, k)
    vcov = np.einsum("uea,ueb->eab", influence, influence)  # summed over units, for each event

    smoothed = (rows * estimate + 1) / (rows + 2)
    variance = np.maximum(np.einsum("eaa->ea", vcov), smoothed * (1 - smoothed) / (rows + 2))
    first, second = pairs.T
    gap = np.abs(estimate[:, first] - estimate[:, second])
    gap_variance = variance[:, first] + variance[:, second] - 2 * vcov[:, first, second]
    std_error = np.sqrt(np.maximum(gap_variance, _LEAST_VARIANCE))
    return gap, std_error, np.minimum(df[:, first], df[:, second])


def _conditional_holm(p_value: np.ndarray) -> np.ndarray:
    """Holm's method on p / c, over the p-values under the threshold c. The others become 1.

    This is the conditionalisation of Ellis, Pecanka and Goeman (2020). It is proved for
    independent p-values, which those of pairs that share a group are not; hence a c so near 1.
    """
    below = p_value < _CONDITIONING_THRESHOLD
    adjusted = holm(np.where(below, p_value / _CONDITIONING_THRESHOLD, np.nan))
    return np.where(p_value >= _CONDITIONING_THRESHOLD, 1, adjusted)


def _verdict(tested: bool, p_equivalence: float, p_difference: float, alpha: float) -> Verdict:
    if not tested:
        return Verdict.UNTESTED
    if p_equivalence < alpha:
        return Verdict.EQUIVALENT
    if p_difference < alpha:
        return Verdict.DIFFERENT
    return Verdict.UNDECIDED
