"""Random expressions, evaluated here and by live R: the same values, or a refusal.

It needs R through rpy2, as `make bench` sets it up. The tests draw from the same generator.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd

import cflstat as cs
from cflstat.data.formula.options import named_columns
from cflstat.data.table import Table

IN_R = """function(texts, data) {
  suppressWarnings(lapply(texts, function(text) tryCatch({
    value <- eval(str2lang(text), data, asNamespace("splines"))
    if (is.character(value)) value <- factor(value)
    if (NROW(value) != nrow(data)) stop("not a column")
    list(as.double(unclass(value)), as.character(levels(value)))
  }, error = function(error) NULL)))
}"""


def draw_table(rng, rows=40):
    def holed(values):
        return pd.Series(values).mask(rng.random(rows) < 0.15)

    levels = ["low", "mid", "high"]
    return pd.DataFrame(
        {
            "x": rng.normal(1, 3, rows).round(2),
            "p": rng.lognormal(size=rows),
            "n": rng.integers(-3, 9, rows).astype(float),
            "m": holed(rng.integers(0, 5, rows) * 0.35),
            "b": rng.random(rows) < 0.5,
            "q": holed(rng.random(rows) < 0.5).astype("boolean"),
            "f": pd.Categorical(holed(rng.choice(levels, rows)), levels),
            "o": pd.Categorical(rng.choice(levels, rows), levels, ordered=True),
            "s": holed(rng.choice(["a", "b", "c d"], rows)),
        }
    )


def draw_expression(rng, depth=3):
    """Operators are joined with no brackets, so that precedence decides their meaning."""

    def pick(*options):
        return options[rng.integers(len(options))]

    def constant():
        return pick("2", "3", "0.35", "10", "1", "0", "2L", "1e1", ".5", "T", "FALSE", "pi", "NA")

    def number(left):
        if left <= 0:
            return pick("x", "p", "n", "m", "x", "n", "b", "q", constant(), constant())

        def a():
            return number(left - 1 - rng.integers(2))

        operator = pick("+", "-", "*", "/", "^", "%%", "%/%", "+", "*", "&", "|", "**")
        maths = pick("abs", "sqrt", "exp", "log", "log1p", "floor", "ceiling", "sign", "trunc")
        summary = pick("mean", "median", "sd", "var", "min", "max")
        return pick(
            *[lambda: f"{a()} {operator} {a()}"] * 6,
            lambda: f"{pick('-', '!', '+')}{a()}",
            lambda: f"({a()})",
            lambda: f"({a()} {pick('<', '<=', '>', '>=', '==', '!=')} {a()})",
            lambda: f"{a()} {pick('<', '>=', '==')} {a()}",
            lambda: f"{a()} %in% {pick('c(1, 2)', '1:3', 'c(0, NA)', '-1:2', 'seq(0, 8, 2)')}",
            lambda: f"{maths}({a()})",
            lambda: f"log({a()}, {pick('2', 'base = 10', '3')})",
            lambda: f"round({a()}{pick('', ', 1', ', digits = 1', ', -1', ', 2')})",
            lambda: f"{pick('pmin', 'pmax')}({a()}, {a()}{pick('', ', na.rm = TRUE', ', 1')})",
            lambda: f"ifelse({a()}, {a()}, {a()})",
            lambda: f"{pick('is.na', 'as.numeric', 'as.integer', 'as.logical')}({a()})",
            lambda: f"{summary}({pick('x', 'm', 'n', a())}{pick('', ', na.rm = TRUE')})",
            lambda: f"quantile({pick('x', 'n', 'p')}, {pick('0.3', 'probs = 1/3', '.9')})",
            lambda: f"({factor(left - 1)} {pick('==', '!=', '%in%')} {level()})",
            lambda: f"(o {pick('<', '>=')} {level()})",
        )()

    def level():
        return pick("'low'", '"high"', "'a'", "'mid'", "2", "'2'", "TRUE", "NA", "f", "'c d'")

    def factor(left):
        def inner():
            return pick("x", "n", "m", "p", number(left - 1))

        edges = pick(
            "c(-Inf, 0, 2.5, Inf)", "3", "c(0, 1, 2000, 1e5)", "-1:4", "c(0, 1.234, 1.2345)"
        )
        edges = pick(edges, edges, "quantile(x, 0:4 / 4)", "c(0, Inf)", "c(-Inf, 1, 5)")
        option = pick("", ", right = FALSE", ", include.lowest = TRUE", ", dig.lab = 5")
        option += pick("", "", ", labels = FALSE", ", include = T")
        return pick(
            lambda: pick("f", "s", "o"),
            lambda: f"cut({inner()}, {edges}{option})",
            lambda: (
                f"{pick('factor', 'as.factor', 'ordered')}({pick('n', 'f', 's', 'q', 'x > 1')})"
            ),
            lambda: f"factor(n, levels = c(2, 1, 0){pick('', ', labels = c(1, 2, 2)')})",
            lambda: f"relevel({pick('f', 'factor(n)', 'factor(s)')}, ref = {pick('2', level())})",
            lambda: f"ifelse({inner()} > 1, 'a', {pick('s', 'NA', level())})",
        )()

    def basis():
        inner = pick("x", "p", "n", "m", "log(p)")
        return pick(
            f"poly({inner}, {pick('2', 'degree = 3', '2, raw = TRUE')})",
            f"{pick('ns', 'bs')}({inner}, {pick('3', 'df = 5', 'knots = c(0.5, 1)')})",
            f"ns({inner}, 3, Boundary.knots = c(0, 2))",
            f"scale({inner}{pick('', ', center = 3', ', scale = F', ', F, 2', ', 1, T')})",
        )

    return pick(*[lambda: f"I({number(depth)})"] * 7, *[lambda: factor(depth)] * 2, basis)()


def compare(r, seed, count):
    """Each expression's verdict: 'same', 'refused', 'only here' or 'different'."""
    rng = np.random.default_rng(seed)
    data = draw_table(rng)
    texts = [draw_expression(rng) for _ in range(count)]
    from rpy2.robjects import StrVector

    for text, theirs in zip(texts, r(IN_R)(StrVector(texts), cs.to_r(data)), strict=True):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cs.CflstatWarning)
                ours = named_columns(text, Table(data))
        except cs.CflstatError:
            yield text, "refused" if theirs else "both refuse"
            continue
        if not theirs:
            yield text, "only here"
            continue
        values = np.concatenate([one.values + bool(one.levels) for one in ours])
        same = len(values) == len(theirs[0]) and np.allclose(
            values, np.array(theirs[0]), rtol=1e-9, atol=1e-9, equal_nan=True
        )
        yield (
            text,
            "same" if same and list(ours[0].levels or ()) == list(theirs[1]) else "different",
        )


if __name__ == "__main__":
    from rpy2.robjects import r

    first = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000
    found = [pair for seed in range(first, first + 50) for pair in compare(r, seed, 1_000)]
    print(Counter(verdict for _, verdict in found))
    for text in sorted((text for text, verdict in found if verdict == "different"), key=len)[:30]:
        print(text)
