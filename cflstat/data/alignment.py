"""Whether a table that is handed back to a fit still has the fit's rows, in their places."""

from collections.abc import Iterator

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg, call
from cflstat.data.column import Column
from cflstat.data.formula.model import Formula
from cflstat.data.sample import Sample
from cflstat.data.table import Table

# A table may have been through a file that keeps fewer digits. So a number may be off by this
# share of its column's SD, plus this share of its own size, which is about a float32's precision.
_TOLERANCE_IN_SDS = 1e-5
_RELATIVE_TOLERANCE = 1e-7


def check_aligned(table: Table, sample: Sample, formula: Formula) -> None:
    """Every variable of the fit that the table can give must equal the one that was stored."""
    stored = {one.name: one for one in (*sample.outcomes, *sample.covariates)}
    stored |= {one.name: one for one in (sample.treatment, sample.instrument) if one is not None}
    compared = False
    for column in _recomputed(table, sample, formula):
        if column.name in stored:
            compared = True
            if differing := _differences(stored[column.name], column.take(sample.rows)):
                raise CflstatError(
                    f"{arg('data')} is not the fitted table: {column.name!r} differs in"
                    f" {differing:,} rows. If it was sorted or changed since the fit, restore it"
                    f" or refit. For effects on fresh rows, use {call('validate')}."
                )
    if not compared:
        raise CflstatError(
            f"{arg('data')} has none of the fit's columns, so nothing shows that its rows are in"
            " the same order. Pass the whole table that was fitted, with any new columns added."
        )


def _recomputed(table: Table, sample: Sample, formula: Formula) -> Iterator[Column]:
    """The fit's variables, as far as the table has the columns to compute them."""
    for text, expression in formula.expressions.items():
        if all(name in table for name in expression.columns):
            yield from formula.columns(text, table)
    for factor in (sample.treatment, sample.instrument):
        if factor is not None and factor.name in table:
            yield table.factor(factor.name)


def _differences(stored: Column, given: Column) -> int:
    """The number of rows in which the columns disagree.

    Levels may have been renamed or merged, so factors agree if each given level corresponds to
    one stored level.
    """
    if stored.levels is None and given.levels is None:
        sd = 0 if stored.missing.all() else np.nanstd(stored.values)
        same = np.isclose(
            stored.values,
            given.values,
            rtol=_RELATIVE_TOLERANCE,
            atol=_TOLERANCE_IN_SDS * sd,
            equal_nan=True,
        )
        return int((~same).sum())
    stored_codes = stored.as_factor().codes
    given_codes = given.as_factor().codes + 1  # so that missing, -1, can be an index
    stored_code_of = np.zeros(given_codes.max() + 1, np.intp)
    stored_code_of[given_codes] = stored_codes
    return int((stored_code_of[given_codes] != stored_codes).sum())
