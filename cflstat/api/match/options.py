"""The options of a match's methods, read for its complete rows and checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_GROUPS
from cflstat._base.spelling import arg, literal
from cflstat.data import provenance
from cflstat.data.column import Column
from cflstat.data.disclosure import pooled_outcome
from cflstat.data.formula.model import parse_formula
from cflstat.data.formula.options import named_columns, named_sources
from cflstat.data.formula.syntax import quote
from cflstat.data.groups import read_groups
from cflstat.data.sample import checked_outcome, measures_of
from cflstat.matching.inputs import Inputs
from cflstat.matching.propensity import Regressors
from cflstat.matching.record import MatchRecord

type Names = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Grouping:
    """The heading of the groups' column, and each group's label and marked rows."""

    name: str
    levels: list[Any]
    members: list[np.ndarray]


def read_outcomes(record: MatchRecord, outcome: Names) -> list[Column]:
    """A numeric column for each measure of each outcome. They may have missing values."""
    inputs = record.inputs
    columns = [
        pooled_outcome(column.take(inputs.sample.rows).trimmed())
        for column in named_columns(outcome, inputs.table)
    ]
    for column in columns:
        if column.name in inputs.formula.covariate_sources:
            raise CflstatError(
                f"{column.name!r} was matched on, so the arms agree on it by construction. If"
                " it is the outcome, take it out of the formula (after `.`, subtract it)."
            )
        observed = record.design.matched & ~column.missing
        if not observed.any():
            raise CflstatError(f"No matched row has {column.name!r}. Check that column.")
        checked_outcome(column.take(observed))
    return measures_of(columns)


def read_adjustment(inputs: Inputs, adjust: object) -> Regressors | None:
    """The regressors that `adjust` asks for, if any."""
    if isinstance(adjust, bool | np.bool_):
        return inputs.regressors if adjust else None
    table = inputs.table
    names = adjust if isinstance(adjust, list | tuple) else [adjust]
    terms = [quote(name) if name in table.names else str(name).lstrip("~ ") for name in names]
    right_side = " + ".join(terms)
    formula = parse_formula(f"{quote(str(inputs.study.treatment))} ~ {right_side}", table)
    formula.require_intercept()
    frame = formula.frame(table).restricted(inputs.sample.rows)
    if not frame.terms or "." in right_side.split():  # `.` would take in the outcome
        raise CflstatError(
            f"{arg('adjust')} is {literal(True)}, {literal(False)}, or the names of"
            " pre-treatment covariates."
        )
    for column in frame.covariates():
        if column.missing.any():
            raise CflstatError(
                f"{column.name!r} is missing in {column.missing.sum():,} rows, so it cannot"
                " adjust them. Put it in the matching formula, which drops those rows first."
            )
    return Regressors.of(frame, len(inputs.sample))


def read_grouping(inputs: Inputs, by: Any, outcome: Names | None = None) -> Grouping:
    """The groups of `by`. They must not have been learned from the `outcome`, if one is named."""
    table = inputs.table
    factor = read_groups(by, table, "by")
    if outcome is not None:
        provenance.refuse_final_labels(by, table, named_sources(outcome, table))
    factor = factor.take(inputs.sample.rows).as_factor()
    levels = list(factor.levels or ())
    if not 0 < len(levels) <= MAX_GROUPS:
        raise CflstatError(
            f"{arg('by')} forms {len(levels):,} groups; it must form 1 to {MAX_GROUPS}."
        )
    members = [factor.values == at for at in range(len(levels))]
    if factor.name.endswith("macrostate") and all(level.isdecimal() for level in levels):
        return Grouping("macrostate", [int(level) for level in levels], members)
    return Grouping("group", levels, members)


def read_gammas(gamma: float | Sequence[float]) -> list[float]:
    gammas = np.ravel(gamma)
    are_numbers = gammas.dtype.kind in "iuf" and len(gammas) > 0
    if not are_numbers or not ((gammas >= 1) & (gammas < np.inf)).all():
        raise CflstatError(
            f"{arg('gamma')} must be one or more odds ratios of at least 1, not {literal(gamma)}."
        )
    return gammas.astype(float).tolist()
