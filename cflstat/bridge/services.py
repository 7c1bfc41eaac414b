"""What the R package needs that Python's users get as methods, or do not need."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import cflstat
from cflstat import results
from cflstat.bridge.matchit import design_from
from cflstat.data.partitioned import as_partitioned
from cflstat.data.table import Table
from cflstat.matching.inputs import read_inputs
from cflstat.matching.result import Match
from cflstat.report import tables
from cflstat.report.sheets import Sheet


def adopt(formula: str, data: pd.DataFrame, parts: dict[str, Any], **design: Any) -> Match:
    """A matchit object that R already holds."""
    inputs = read_inputs(formula, Table(data), design)
    made = design_from(parts, inputs.sample, np.arange(len(inputs.sample)), seed=0)
    return Match(
        replace(inputs, source="" if made.score is None else "MatchIt's distance"), made, ()
    )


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
