"""How a match is checked before any outcome is seen: the account of its rows, and its balance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.runtime import one_thread
from cflstat.api.match.options import Grouping, read_grouping
from cflstat.data.column import Column
from cflstat.data.table import unused_name
from cflstat.matching.account import Sizes, losses
from cflstat.matching.balance import balance_table
from cflstat.matching.record import MatchRecord
from cflstat.report import matching as words
from cflstat.report import wording
from cflstat.report.results import Balance, Report


def arms_note(record: MatchRecord) -> str:
    """Says which arm is the treated one."""
    return wording.arms(record.inputs.study.treatment, record.inputs.sample.arms)


def account(record: MatchRecord) -> Report:
    design = record.design
    table = words.account_table(Sizes.of(design), losses(design, record.inputs.strata), design.plan)
    return Report("Account of rows", table, (arms_note(record),))


def balance(record: MatchRecord, by: Any = None) -> Balance:
    design, columns = record.design, _score_and_covariates(record)
    if by is None:
        with one_thread():
            table, sizes = balance_table(design, columns), account(record)
    else:
        grouping = read_grouping(record.inputs, by)
        groups = [np.flatnonzero(members) for members in grouping.members]
        with one_thread():
            tables = [balance_table(design, columns, rows) for rows in groups]
            counts = [words.sizes_table(Sizes.of(design, rows)) for rows in groups]
        table = _stacked(tables, grouping)
        sizes = Report("Rows in each group", _stacked(counts, grouping))
    return Balance("Balance", table, (arms_note(record),), sizes=sizes)


def _score_and_covariates(record: MatchRecord) -> list[Column]:
    covariates, score = list(record.inputs.sample.covariates), record.design.score
    if score is None:
        return covariates
    name = unused_name("distance", [column.name for column in covariates])
    return [Column(name, score), *covariates]


def _stacked(tables: Sequence[pd.DataFrame], grouping: Grouping) -> pd.DataFrame:
    """The groups' tables as one, whose first column names the group."""
    table = pd.concat(tables, keys=grouping.levels, names=[grouping.name])
    return table.reset_index(level=0).reset_index(drop=True)
