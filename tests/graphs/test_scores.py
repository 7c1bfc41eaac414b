"""The compiled scores and the tests of inequalities, against slow versions of their formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import cflstat as cs
from cflstat.graphs import kernels
from cflstat.graphs.annealing import make_problem
from cflstat.graphs.independence import correlate
from cflstat.graphs.knowledge import read_knowledge
from cflstat.graphs.nodes import read_variables

EDGE_PENALTY = 2


def score_of_y_given_a_and_b(table):
    names = ["a", "b", "y"]
    columns = read_variables(table).nodes(names, most_discrete_values=5).columns
    knowledge = read_knowledge(names, tiers=None, required="a -> y; b -> y", forbidden=None)
    problem = make_problem(columns, correlate(columns), knowledge)
    return kernels.best_parents(problem, 2, 0b011)[1]


def test_the_gaussian_score_is_the_likelihood_less_bics_penalty():
    n = 300
    a, b, noise = np.random.default_rng(0).normal(size=(3, n))
    y = a - 2 * b + noise
    squares = np.linalg.lstsq(np.column_stack([np.ones(n), a, b]), y)[1][0]
    expected = -n / 2 * np.log(squares / n / y.var()) - np.log(n) - 2 * EDGE_PENALTY
    table = pd.DataFrame({"a": a, "b": b, "y": y})
    assert score_of_y_given_a_and_b(table) == pytest.approx(expected)


def test_the_discrete_score_is_bdeu():
    levels = (2, 3, 4)
    rows = np.random.default_rng(0).integers(levels, size=(60, 3))
    # The marginal likelihood is the product of each row's probability given the earlier rows.
    counts = np.full(levels, 10 / np.prod(levels))
    expected = -2.0 * EDGE_PENALTY
    for a, b, y in rows:
        expected += np.log(counts[a, b, y] / counts[a, b].sum())
        counts[a, b, y] += 1
    table = pd.DataFrame(rows, columns=["a", "b", "y"])
    assert score_of_y_given_a_and_b(table) == pytest.approx(expected)


def test_the_leave_one_out_test_follows_its_formula():
    n = 120
    rng = np.random.default_rng(0)
    a = rng.integers(3, size=n)
    b = np.where(rng.random(n) < 0.4, a % 2, rng.integers(2, size=n))
    # For H(a, b) >= H(a) + H(b), the right side is plug-in and the left leaves its row out.
    scores = np.zeros(n)
    for row in range(n):
        others = np.arange(n) != row
        alike = ((a == a[row]) & (b == b[row]) & others).sum()
        scores[row] = np.log((alike + 1 / 2) / (n - 1 + 6 / 2))
        scores[row] -= np.log(np.mean(a == a[row])) + np.log(np.mean(b == b[row]))
    z = (scores.mean() - np.log(n) / (2 * n)) / (scores.std(ddof=1) / np.sqrt(n))
    test = cs.graph_test("a; b", pd.DataFrame({"a": a, "b": b}), groups=["a", "b"])
    assert test.tidy()["statistic"].item() == pytest.approx(z)
    assert test.p_value == pytest.approx(special.ndtr(-z))
