"""Results as sheets of finished text, which every output format lays out in its own way."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

_SAID_BY_TERM = ("macrostate", "versus", "contrast", "outcome", "estimand", "withheld")
_LEAST_P = 0.001
_LONGEST_FACT = 400
_MOST_TERMS_NAMED = 4


@dataclass(frozen=True)
class Sheet:
    """The first `left` columns are text. Without a `header`, each row is a label and its prose."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    left: int = 1

    def noting(self, *notes: str) -> Sheet:
        return replace(self, notes=(*self.notes, *notes))


def table_notes(table: pd.DataFrame, rows_not_shown: int) -> list[str]:
    """What a sheet must say because it leaves rows or columns of the table out."""
    notes = []
    if rows_not_shown:
        notes.append(f"tidy() has {rows_not_shown:,} more rows.")
    return [*notes, *_contrast(table), *_reasons(table)]


def facts(title: str, lines: Mapping[str, str | None]) -> Sheet:
    """Labelled lines, leaving out those with nothing to say."""
    return Sheet(title, rows=[(name, _shortened(text)) for name, text in lines.items() if text])


def _shortened(text: str) -> str:
    return text if len(text) < _LONGEST_FACT else text[: _LONGEST_FACT - 4] + " ..."


def test_figures(method: str, statistic: float, df: Sequence[float], p: float) -> str:
    """As in "F(2, 80.5) = 3.10, p = 0.050"."""
    brackets = f"({', '.join(f'{round(one, 1):g}' for one in df)})" if df else ""
    return f"{method}{brackets} = {statistic:.2f}, {p_clause(p)}"


def p_clause(p: float) -> str:
    """As in "p = 0.050" or "p < 0.001"."""
    return f"p {p_value(p)}" if p < _LEAST_P else f"p = {p_value(p)}"


def numbers(values: Iterable[float], scale: float | None = None) -> list[str]:
    """Numbers with the same decimals: three digits of `scale`, by default of the largest."""
    values = list(values)
    if scale is None or not scale > 0:
        scale = max((abs(value) for value in values if math.isfinite(value)), default=0) or 1
    decimals = max(0, 2 - math.floor(math.log10(scale)))
    style = ".3g" if decimals > 8 or scale > 1e15 else f",.{decimals}f"
    return ["-" if math.isnan(value) else format(value + 0.0, style) for value in values]


def p_value(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"< {_LEAST_P}" if value < _LEAST_P else f"{value:.3f}"


def plain(table: pd.DataFrame) -> Sheet:
    table = table.drop(columns=list(_SAID_BY_TERM), errors="ignore") if "term" in table else table
    columns = [_cells(str(name), column) for name, column in table.items()]
    left = int(np.argmax([*map(pd.api.types.is_numeric_dtype, table.dtypes), True]))
    return Sheet("", list(map(str, table.columns)), list(zip(*columns, strict=True)), (), left or 1)


def _cells(name: str, column: pd.Series) -> list[str]:
    if not pd.api.types.is_float_dtype(column.dtype):
        return [f"{value:,}" if type(value) is int else str(value) for value in column]
    is_p = name in ("p_value", "p_adjusted", "p_equivalence", "p_difference")
    return list(map(p_value, column)) if is_p else numbers(column)


def estimates(table: pd.DataFrame, level: float, tested: bool = True) -> Sheet:
    spans = {f"{100 * level:g}% interval": ["conf_low", "conf_high"]}
    if "simultaneous_low" in table:
        spans["simultaneous"] = ["simultaneous_low", "simultaneous_high"]
    rows = []
    for row in table.to_dict("records"):
        error = row["std_error"]
        ends = [", ".join(numbers([row[n] for n in names], error)) for names in spans.values()]
        intervals = ["withheld" if row["withheld"] else f"[{pair}]" for pair in ends]
        point = numbers([row["estimate"], error], error)
        rows.append([row["term"], *point, *intervals, p_value(row["p_value"])])
    header = ["", "estimate", "std. error", *spans, "p"]
    if "control_mean" in table:
        described = _described(table)
        header[1:1] = described
        rows = [
            [row[0], *own, *row[1:]] for row, *own in zip(rows, *described.values(), strict=True)
        ]
    if not tested:
        return Sheet("", header[:-1], [row[:-1] for row in rows])
    return Sheet("", header, rows)


def _described(table: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that say whom each effect is about."""
    outcomes = table["control_mean"].groupby(table["outcome"], sort=False)
    columns = {
        "rows": [f"{rows:,}" for rows in table["n"]],
        "share": ["-" if math.isnan(share) else f"{share:.0%}" for share in table["share"]],
        "control mean": [text for _, means in outcomes for text in numbers(means)],
    }
    if "fitted_estimate" in table:
        pairs = zip(table["fitted_estimate"], table["std_error"], strict=True)
        columns["fitted"] = [numbers([fitted], error)[0] for fitted, error in pairs]
    return columns


def balance(table: pd.DataFrame) -> Sheet:
    names = list(table.columns[: table.columns.get_loc("covariate") + 1])
    measures = {"std_difference": "std. diff.", "variance_ratio": "var. ratio", "ecdf_max": "eCDF"}
    figures = {
        f"{name}_{stage}": f"{short} before" if stage == "before" else stage
        for name, short in measures.items()
        for stage in ("before", "after")
    }
    rows = [
        [*(str(row[name]) for name in names), *numbers([row[name] for name in figures], 0.1)]
        for row in table.to_dict("records")
    ]
    return Sheet("", [*names, *figures.values()], rows, left=len(names))


def rules(table: pd.DataFrame) -> Sheet:
    rows = [
        ("or" if again else str(r.macrostate), f"{r.rule}  ({r.n:,} rows, {r.accuracy:.0%} right)")
        for r, again in zip(table.itertuples(), table["macrostate"].duplicated(), strict=True)
    ]
    return Sheet("", rows=rows)


def _contrast(table: pd.DataFrame) -> list[str]:
    """With several contrasts, each term names its own."""
    if "term" in table and "contrast" in table and table["contrast"].nunique() == 1:
        return [f"Contrast: {table['contrast'].iloc[0]}."]
    return []


def _reasons(table: pd.DataFrame) -> list[str]:
    if "withheld" not in table or "term" not in table:
        return []
    hidden = table[table["withheld"] != ""].groupby("withheld", sort=False)["term"]
    notes = []
    for reason, terms in hidden:
        named = "; ".join(terms.head(_MOST_TERMS_NAMED))
        if len(terms) > _MOST_TERMS_NAMED:
            named += " and more"
        notes.append(f"Withheld for {named}: {reason}.")
    return notes
