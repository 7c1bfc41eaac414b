"""Results as plain text."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from cflstat.results import (
    Balance,
    Bootstrap,
    Estimates,
    HypothesisTest,
    InteractionTest,
    Report,
    Rules,
)

WIDTH = 92
_MOST_ROWS = 120
_SAID_BY_TERM = ("macrostate", "versus", "contrast", "outcome", "withheld")


def render(result: object) -> str:
    if isinstance(result, InteractionTest):
        return "\n\n".join([render(result.coefficients), render(result.effects), test_text(result)])
    if isinstance(result, HypothesisTest):
        return test_text(result)
    assert isinstance(result, Report)
    table = result.tidy()
    if isinstance(result, Balance):
        return "\n".join([result.title, *_balance(table), "", render(result.sizes)])
    if isinstance(result, Rules):
        body = _rules(table)
    else:
        shown = table.head(_MOST_ROWS)
        body = _estimates(result, shown) if isinstance(result, Estimates) else _plain(shown)
        body += [f"  ... {len(table) - len(shown):,} more rows in tidy()"] * (
            len(table) > len(shown)
        )
    return "\n".join([result.title, *body, *paragraphs([*_reasons(table), *result.notes])])


def test_text(test: HypothesisTest) -> str:
    if test.withheld:
        outcome = f"Not tested: {test.withheld}."
    else:
        df = f"({', '.join(f'{round(one, 1):g}' for one in test.df)})" if test.df else ""
        p = p_value(test.p_value)
        outcome = f"{test.method}{df} = {test.statistic:.2f}, p {p if '<' in p else '= ' + p}"
    return "\n".join(
        [*paragraphs([f"Null: {test.null}."], ""), *paragraphs([outcome, *test.notes])]
    )


def paragraphs(texts: Iterable[str], indent: str = "  ") -> list[str]:
    return [
        textwrap.fill(
            text, WIDTH, initial_indent=indent, subsequent_indent="  ", break_on_hyphens=False
        )
        for text in texts
    ]


def facts(lines: Mapping[str, str | None]) -> list[str]:
    """Labelled lines, leaving out those with nothing to say."""
    return [
        textwrap.fill(
            textwrap.shorten(text, 400, placeholder=" ..."),
            WIDTH,
            initial_indent=f"  {name:<11}",
            subsequent_indent=" " * 13,
        )
        for name, text in lines.items()
        if text
    ]


def grid(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> list[str]:
    """The first `left` columns are text; the others align right."""
    cells = [[" ".join(cell.splitlines()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  " + "  ".join(
            cell.ljust(width) if at < left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]  # fmt: skip


def numbers(values: Iterable[float], scale: float | None = None) -> list[str]:
    """Numbers with the same decimals: three digits of `scale`, by default of the largest."""
    values = list(values)
    if scale is None or not scale > 0:
        scale = max((abs(value) for value in values if math.isfinite(value)), default=0) or 1
    decimals = max(0, 2 - math.floor(math.log10(scale)))
    style = ".3g" if decimals > 8 or scale > 1e15 else f",.{decimals}f"
    return ["-" if math.isnan(value) else format(value + 0.0, style) for value in values]


def p_value(value: float) -> str:
    return "-" if math.isnan(value) else "< 0.001" if value < 0.001 else f"{value:.3f}"


def _estimates(result: Estimates, table: pd.DataFrame) -> list[str]:
    spans = {f"{100 * result.level:g}% interval": ["conf_low", "conf_high"]}
    if isinstance(result, Bootstrap):
        spans["simultaneous"] = ["simultaneous_low", "simultaneous_high"]
    rows = []
    for _, row in table.iterrows():
        error = row["std_error"]
        ends = [", ".join(numbers(row[names], error)) for names in spans.values()]
        intervals = ["withheld" if row["withheld"] else f"[{pair}]" for pair in ends]
        point = numbers([row["estimate"], error], error)
        rows.append([row["term"], *point, *intervals, p_value(row["p_value"])])
    return grid(["", "estimate", "std. error", *spans, "p"], rows)


def _plain(table: pd.DataFrame) -> list[str]:
    table = table.drop(columns=list(_SAID_BY_TERM), errors="ignore") if "term" in table else table
    floats = [pd.api.types.is_float_dtype(kind) for kind in table.dtypes]
    columns = [
        numbers(column)
        if numeric
        else [f"{value:,}" if isinstance(value, int) else str(value) for value in column]
        for numeric, (_, column) in zip(floats, table.items(), strict=True)
    ]
    return grid(
        list(table.columns),
        zip(*columns, strict=True),
        max(int(np.argmax([*map(pd.api.types.is_numeric_dtype, table.dtypes), True])), 1),
    )


def _balance(table: pd.DataFrame) -> list[str]:
    names = list(table.columns[: table.columns.get_loc("covariate") + 1])
    figures = [
        f"{name}_{stage}"
        for name in ("std_difference", "variance_ratio", "ecdf_max")
        for stage in ("before", "after")
    ]
    shown = table.head(_MOST_ROWS)
    rows = [[*map(str, row[names]), *numbers(row[figures], 0.1)] for _, row in shown.iterrows()]
    top = [*[""] * len(names), "std. diff.", "", "var. ratio", "", "eCDF max", ""]
    more = [f"  ... {len(table) - len(shown):,} more rows in tidy()"] * (len(table) > len(shown))
    return [*grid(top, [[*names, *["before", "after"] * 3], *rows], len(names)), *more]


def _rules(table: pd.DataFrame) -> list[str]:
    lines = []
    for state, rules in table.groupby("macrostate"):
        for at, row in enumerate(rules.itertuples()):
            lead = f"  {state:>2}  " if at == 0 else "  or  "
            text = f"{row.rule}  ({row.n:,} rows, {row.accuracy:.0%} right)"
            lines.append(textwrap.fill(text, WIDTH, initial_indent=lead, subsequent_indent=" " * 8))
    return lines


def _reasons(table: pd.DataFrame) -> list[str]:
    if "withheld" not in table:
        return []
    hidden = table[table["withheld"] != ""].groupby("withheld", sort=False)["term"]
    return [
        f"Withheld for {'; '.join(terms.head(4))}{' and more' * (len(terms) > 4)}: {reason}."
        for reason, terms in hidden
    ]
