import numpy as np
import pytest
from scipy import stats

from cflstat.coarsening.experiment import merge_cliques
from cflstat.infer.covariance import InfluenceEstimate
from cflstat.infer.equivalence import Verdict, compare_shares, rows_for_equivalence


def compared(successes, rows, margin=0.15, units=None):
    """Two independent groups of `rows` each, and one event."""
    share = np.array(successes) / rows
    std_error = np.sqrt(share * (1 - share) / (rows - 1))
    shares = InfluenceEstimate(
        estimate=share,
        df=np.full(2, rows - 1.0),
        withheld=(None, None),
        influence=np.diag(std_error),
    )
    sizes = np.full(2, rows), np.full(2, units or rows)
    return compare_shares(shares, *sizes, np.array([[0, 1]]), margin, 0.95).iloc[0]


def test_p_values_are_those_of_two_one_sided_tests_and_a_t_test():
    pair = compared([100, 90], 200)
    std_error, t = np.sqrt((0.5 * 0.5 + 0.45 * 0.55) / 199), stats.t(199)
    one_sided = t.sf((0.05 + 0.15) / std_error), t.cdf((0.05 - 0.15) / std_error)
    assert pair["p_equivalence"] == pytest.approx(max(one_sided) / 0.999)
    assert pair["p_difference"] == pytest.approx(2 * t.sf(0.05 / std_error))


@pytest.mark.parametrize(
    ("successes", "rows", "units", "verdict"),
    [
        ([100, 100], 200, None, Verdict.EQUIVALENT),
        ([5_000, 5_500], 10_000, None, Verdict.EQUIVALENT),  # a real gap, but within the margin
        ([40, 160], 200, None, Verdict.DIFFERENT),
        ([10, 10], 20, None, Verdict.UNDECIDED),
        ([0, 0], 10, None, Verdict.UNDECIDED),  # an event that no row had is not impossible
        ([4, 4], 9, None, Verdict.UNTESTED),
        ([100, 100], 200, 2, Verdict.UNTESTED),
    ],
)
def test_verdicts(successes, rows, units, verdict):
    assert compared(successes, rows, units=units)["verdict"] is verdict


def test_the_planned_rows_give_the_planned_power_at_the_largest_variance():
    rows = rows_for_equivalence(k=2, events=1, margin=0.15, power=0.8, level=0.95)
    draws = np.random.default_rng(0).binomial(rows, 0.5, (1_000, 2))
    merged = [compared(one, rows)["verdict"] is Verdict.EQUIVALENT for one in draws]
    assert np.mean(merged) == pytest.approx(0.8, abs=0.04)


def test_a_chain_of_equivalent_pairs_does_not_merge_its_ends():
    assert merge_cliques(np.array([[1, 2], [0, 1]]), 4).tolist() == [0, 1, 1, 2]
    assert merge_cliques(np.array([[1, 2], [0, 1], [0, 2]]), 4).tolist() == [0, 0, 0, 1]
