from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cflstat import CflstatError
from cflstat.data.formula.model import parse_formula
from cflstat.data.formula.options import named_columns
from cflstat.data.formula.syntax import quote
from cflstat.data.table import Table

NAN = np.nan
DATA = pd.DataFrame(
    {
        "age": np.array([20, 30, 40, 100], np.int8),
        "pay": [0.0, 4.0, NAN, 9.0],
        "re.74": [1.0, 2.0, 3.0, 4.0],
        "class": ["a", "b", None, "NA"],
        "a b+c": [1, 0, 1, 0],
    }
)


@pytest.mark.parametrize(
    ("text", "in_r"),
    [
        ("I(age^2)", [400, 900, 1600, 10000]),
        ("I(age^2 + 1)", [401, 901, 1601, 10001]),
        ("I(-re.74^2)", [-1, -4, -9, -16]),
        ("sqrt(pay)", [0, 2, NAN, 3]),
        ("np.log1p(pay)", np.log([1, 5, NAN, 10])),
        ("I(pay > 1)", [0, 1, NAN, 1]),
        ("I(age > 25 & age < 50)", [0, 1, 1, 0]),
        ("I(age < 25 & pay > 1)", [0, 0, 0, 0]),
        ("I(age > 35 | pay > 1)", [0, 1, 1, 1]),
        ("I(!age > 25)", [1, 0, 0, 0]),
        ("I(age %% 30)", [20, 0, 10, 10]),
        ("I(age %in% c(20, 40))", [1, 0, 1, 0]),
        ("I(class == 'NA')", [0, 0, NAN, 1]),
        ('I(class != "a")', [0, 1, NAN, 1]),
        ("is.na(pay)", [0, 0, 1, 0]),
        ("ifelse(pay > 1, age, 0)", [0, 30, NAN, 100]),
        ("I(pay - mean(pay, na.rm = TRUE))", np.array([0, 4, NAN, 9]) - 13 / 3),
        ("scale(re.74)", [-1.161895, -0.3872983, 0.3872983, 1.161895]),
        ("pmin(age, 35)", [20, 30, 35, 35]),
        ("`a b+c`", [1, 0, 1, 0]),
    ],
)
def test_expressions_mean_what_they_mean_in_r(text, in_r):
    np.testing.assert_allclose(named_columns(text, Table(DATA))[0].values, in_r, rtol=1e-6)


def test_poly_gives_rs_orthogonal_polynomials():
    columns = named_columns("poly(re.74, 2)", Table(DATA))
    in_r = [[-0.6708204, -0.2236068, 0.2236068, 0.6708204], [0.5, -0.5, -0.5, 0.5]]
    np.testing.assert_allclose([column.values for column in columns], in_r, rtol=1e-6)


@pytest.mark.parametrize("text", ["scale(age)", "poly(age, 2)", "ns(age, 2)", "I(age > mean(age))"])
def test_new_rows_are_transformed_as_the_training_rows_were(text):
    formula = parse_formula(f"pay ~ {text}", Table(DATA))
    whole = formula.covariate_columns(Table(DATA))
    one = replace(formula, fitted=True).covariate_columns(Table(DATA.tail(1)))
    np.testing.assert_allclose([c.values[0] for c in one], [c.values[-1] for c in whole])


def test_the_left_side_is_arithmetic_and_cbind_names_several():
    table = Table(DATA)
    (difference,) = parse_formula("age - re.74 ~ pay", table).outcome_columns(table)
    assert difference.values.tolist() == [19, 28, 37, 96]
    assert parse_formula("cbind(age, pmax(pay, 1)) ~ re.74", table).outcomes == (
        "age",
        "pmax(pay, 1)",
    )


def test_dot_leaves_out_the_outcome_and_the_design():
    formula = parse_formula("I(age - re.74) ~ . - class", Table(DATA), reserved=["pay"])
    assert formula.terms == (("`a b+c`",),)


def test_powers_and_stars_expand_to_interactions():
    terms = parse_formula("pay ~ (age + re.74 + class)^2 - age:class", Table(DATA)).terms
    assert [":".join(term) for term in terms] == [
        "age",
        "re.74",
        "class",
        "age:re.74",
        "re.74:class",
    ]


def test_dot_expands_to_thousands_of_columns():
    wide = pd.DataFrame(np.zeros((2, 3_000))).add_prefix("x")
    assert len(parse_formula("x0 ~ .", Table(wide)).terms) == 2_999


@given(st.text(st.characters(exclude_characters="`", exclude_categories=["Cs"]), min_size=1))
def test_any_name_is_opaque_text(name):
    table = Table(pd.DataFrame({"outcome_": [1.0, 2.0], name: [3.0, 5.0]}))
    for right in (".", quote(name)):
        (column,) = parse_formula(f"outcome_ ~ {right}", table).covariate_columns(table)
        assert (column.name, column.values.tolist()) == (name, [3, 5])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("pay ~ agee", "no column 'agee'. Did you mean 'age'"),
        ("age ~ log(pay)", "'log.pay.' is infinite in 1 rows.*log1p"),
        ("pay ~ sqrt(25 - age)", "undefined in 3 rows"),
        ("pay ~ log(age, 2, 3)", "too many or too few arguments"),
        ("pay ~ mean(age, trim = 0.1)", "no argument trim"),
        ("pay ~ I(class == 'c')", "'c' is no level of 'class'"),
        ("pay ~ I(class %in% c('A', 'b'))", "Did you mean 'a'"),
        ("pay ~ I(class == 2)", "'2' is no level of 'class'"),
        ("pay ~ I(age == 'old')", "holds numbers"),
        ("pay ~ I(age == c(20, 30))", "use %in%"),
        ("pay ~ I(age<-1)", "<- assigns"),
        ("age ~ I(pay - mean(pay))", "Add na.rm = TRUE"),
        ("pay ~ age + age^2", r"write I\(age\^2\)"),
        ("pay ~ age - re.74", "inside I"),
        ("pay ~ age + offset(re.74)", "Subtract the offset"),
        ("Surv(pay, age) ~ re.74", "censored duration"),
        ("pay ~ " + "(" * 5_000 + "age" + ")" * 5_000, "nests over"),
        ("pay ~ I(class + 1)", "'class' is a factor"),
        ("pay ~ age | class", "absorb="),
        ("pay ~ I(20 < age < 40)", "Cannot read"),
        ("pay ~ I(age", "brackets"),
        ("pay ~ age re.74", "join terms with"),
        ("pay ~ pay + age", "both sides"),
        ("pay age", "must be text such as"),
        ("~ age", "must be text such as"),
        ("pay ~ __import__('os')", "do not allow the function"),
        ("pay ~ I(age.__class__)", "no column"),
        ("pay ~ I((lambda: 1)())", "Cannot read"),
        ("pay ~ I(age[0])", "Cannot read"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_formula_is_named(formula, message):
    table = Table(DATA)
    with pytest.raises(CflstatError, match=message):
        parse_formula(formula, table).covariate_columns(table)
