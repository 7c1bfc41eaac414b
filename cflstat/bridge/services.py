"""What the R package needs that Python's users get as methods, or do not need."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import cflstat
from cflstat.api.match.result import Match
from cflstat.data.formula.expression import Expression, name_of, resolved
from cflstat.data.formula.syntax import UnsupportedError, parse
from cflstat.data.formula.terms import Expansion
from cflstat.data.formula.values import Scope
from cflstat.data.partitioned import as_partitioned
from cflstat.data.table import Table
from cflstat.matching.inputs import read_inputs
from cflstat.matching.matchit import design_from
from cflstat.matching.record import MatchRecord
from cflstat.matching.source import ScoreSource, Source
from cflstat.report import results, tables
from cflstat.report.sheets import Sheet


def adopt(formula: str, data: pd.DataFrame, parts: dict[str, Any], **design: Any) -> Match:
    """A matchit object that R already holds."""
    inputs = read_inputs(formula, Table(data), design)
    made = design_from(parts, inputs.sample, np.arange(len(inputs.sample)), seed=0)
    source = None if made.score is None else ScoreSource(Source.MATCHIT, "distance")
    return Match(MatchRecord(replace(inputs, source=source), made, ()))


def model_terms(right: str, others: list[str]) -> dict[str, Any]:
    """The terms of a right-hand side whose variables R has put in backticks."""
    expansion = Expansion(right, lambda: [f"`{name}`" for name in others])
    terms = expansion.terms(parse(right))
    return {
        "terms": [np.array([name_of(text) for text in term]) for term in terms],
        "intercept": expansion.intercept,
    }


def evaluated(
    code: str, data: pd.DataFrame, name: str, new_rows: bool, values: bool
) -> pd.Series | bool | None:
    """None if only R can evaluate the code. Else its `values`, or just True."""
    table = Table(data)
    try:
        expression = Expression(resolved(code, table), name)
        columns = expression.evaluate(Scope(table, name, {}, new_rows))
    except UnsupportedError:
        return None
    if not values:
        return True
    if len(columns) > 1:
        return None
    return columns[0].series().astype("boolean") if columns[0].logical else columns[0].series()


def column_names(path: str) -> np.ndarray:
    return np.array(as_partitioned(path).columns, str)


def write_sheets(sheets: str, format: str | None = None, path: str | None = None) -> str | None:
    return tables.write_table([Sheet(**one) for one in json.loads(sheets)], format, path)


def is_coarser(coarse: Any, fine: Any) -> bool:
    return results.coarsens(np.ravel(coarse), np.ravel(fine))


def inequality_table(**options: Any) -> pd.DataFrame:
    rows = [
        (repr(one), ", ".join(one.sources), "; ".join(one.reasons), one.vacuous)
        for one in cflstat.graphs.inequalities(**options)
    ]
    return pd.DataFrame(rows, columns=["inequality", "source", "reasons", "vacuous"])


def design_columns(fit: Any) -> np.ndarray:
    """The columns that R must send with a fit's fresh rows. A match brings its own."""
    study = fit.record.settings.study
    return np.array([] if study.matched else study.columns, str)
