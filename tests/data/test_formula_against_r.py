"""Expressions, terms and design matrices, beside live R's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cflstat as cs
from benchmarks.expressions import compare, draw_table
from cflstat.data.formula import design
from cflstat.data.formula.model import parse_formula
from cflstat.data.formula.options import named_columns
from cflstat.data.table import Table
from cflstat.graphs.parsing import as_dag


@pytest.mark.parametrize("seed", range(3))
def test_random_expressions_give_rs_values_or_are_refused(r, seed):
    verdicts = pd.DataFrame(compare(r, seed, 700), columns=["text", "verdict"])
    assert verdicts.query("verdict == 'different'")["text"].to_list() == []
    assert (verdicts["verdict"] == "same").mean() > 0.5


@pytest.mark.parametrize(
    ("text", "in_r"),
    [
        ("2 * x %% 3", [2, 4, 0, 2]),
        ("10 * x %/% 2", [0, 10, 10, 20]),
        ("1 + x %in% c(1, 2)", [2, 2, 1, 1]),
        ("x * !x > 2", [1, 2, 0, 0]),
        ("-2^x", [-2, -4, -8, -16]),
        ("round(0.35 + 0 * x, 1)", [0.3] * 4),
        ("ifelse(x > 2, log(x - 2), 0)", [0, 0, 0, np.log(2)]),
        ("(x > 2) == T", [0, 0, 1, 1]),
        ("x %in% 1:3 + 2L", [3, 3, 3, 2]),
        ("x > quantile(x, probs = 0.25)", [0, 1, 1, 1]),
        ("scale(x, center = 3)", np.array([-2, -1, 0, 1]) / np.sqrt(2)),
        ("relevel(factor(x * 10), ref = 2)", [1, 0, 2, 3]),
        ("cut(x, c(1, 3, 5), right = FALSE)", [0, 0, 1, 1]),
        ("day >= '2020-01-03'", [0, 0, 1, 1]),
        ("as.numeric(day - as.Date('2020-01-01'))", [0, 1, 2, 3]),
    ],
)
def test_expressions_that_other_languages_read_otherwise(text, in_r):
    data = pd.DataFrame({"x": [1, 2, 3, 4], "day": pd.date_range("2020-01-01", periods=4)})
    np.testing.assert_allclose(named_columns(text, Table(data))[0].values, in_r)


def test_a_column_named_t_is_no_constant():
    table = Table(pd.DataFrame({"T": [5.0, 7], "y": [1, 2]}))
    assert parse_formula("y ~ I(T + F)", table).covariate_columns(table)[0].values.tolist() == [
        5,
        7,
    ]


def draw_terms(rng, depth):
    if not depth:
        return rng.choice(["x", "p", "o", "g", "b", "poly(n, 2)", "log(p)"])
    left, right = (draw_terms(rng, rng.integers(depth)) for _ in range(2))
    operator = rng.choice(["+", "+", "*", ":", "/", "%in%", "-"])
    return rng.choice(
        [f"{left} {operator} {right}", f"({left} {operator} {right})", f"({left} + {right})^2"]
    )


def test_random_terms_span_rs_model_matrix(r):
    rng = np.random.default_rng(0)
    data = draw_table(rng, 400).assign(g=rng.choice(list("uvw"), 400), y=0.0)
    theirs, table, compared = cs.to_r(data), Table(data), 0
    for _ in range(150):
        text = f"y ~ {draw_terms(rng, 3)}"
        try:
            blocks = parse_formula(text, table).frame(table).blocks()
        except cs.CflstatError:
            continue
        ours = design.dense(blocks, 400).T
        in_r = np.array(
            r("function(text, data) c(model.matrix(as.formula(text), data))")(text, theirs)
        )
        in_r = in_r.reshape(-1, 400).T
        ranks = [np.linalg.matrix_rank(one, 1e-8) for one in (ours, in_r, np.hstack([ours, in_r]))]
        assert len(set(ranks)) == 1, text
        if blocks:
            np.testing.assert_array_equal(design.sparse_matrix(blocks, 400).toarray(), ours[:, 1:])
        compared += 1
    assert compared > 80


PIECES = [
    *[
        "x",
        "p",
        "f",
        "s",
        "q",
        "m",
        "o",
        ".",
        "(",
        ")",
        "(",
        ")",
        ",",
        "+",
        "-",
        "*",
        "/",
        "^",
        ":",
        "~",
        "!",
        "&",
        "|",
        "==",
        "<",
        "=",
        "%%",
        "%in%",
        "0",
        "1",
        "2",
        "1e400",
        "-1",
        "NA",
        "TRUE",
        "Inf",
    ],
    *[
        "I(",
        "c(",
        "cut(",
        "factor(",
        "ifelse(",
        "mean(",
        "poly(",
        "ns(",
        "bs(",
        "scale(",
        "round(",
        "seq(",
        "relevel(",
        "quantile(",
    ],
    *["labels =", "'a'", '"', "`", "\\", "$", "[", "\n", "é", "cbind(", "log(", "as.Date("],
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=10))
def test_any_text_is_a_formula_or_is_refused(pieces):
    table = Table(draw_table(np.random.default_rng(0)))
    try:
        columns = parse_formula(f"n ~ {' '.join(pieces)}", table).covariate_columns(table)
    except cs.CflstatError:
        return
    assert all(len(one) == len(table) and not np.isinf(one.values).any() for one in columns)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'ab{}[]";,=`\\\n#', "->", "<-", "<->", "dag"]), max_size=12))
def test_any_text_is_a_graph_or_is_refused(pieces):
    try:
        graph = as_dag(" ".join(pieces))
    except cs.CflstatError:
        return
    assert all(isinstance(node, str) for node in graph)
