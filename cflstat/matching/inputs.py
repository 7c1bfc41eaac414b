"""The complete rows and covariates that a match starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cflstat._base.errors import CflstatError
from cflstat.data.account import RowAccount
from cflstat.data.checks import check_unrevealed
from cflstat.data.column import Column
from cflstat.data.formula.model import Formula, parse_formula
from cflstat.data.groups import read_groups
from cflstat.data.sample import Sample, build_sample
from cflstat.data.study import Study, describe_study
from cflstat.data.table import Table, unused_name
from cflstat.matching.propensity import Regressors
from cflstat.matching.source import ScoreSource


@dataclass(frozen=True, eq=False)
class Inputs:
    """`reserved` are the design's columns; `source` is None without a score."""

    formula: Formula
    table: Table
    study: Study
    sample: Sample
    account: RowAccount
    strata: Column | None
    regressors: Regressors
    reserved: tuple[str, ...]
    source: ScoreSource | None = None


def read_inputs(
    formula: str,
    table: Table,
    design: dict[str, Any],
    exact: Any = None,
    mahvars: Sequence[Column] = (),
    scores: Column | None = None,
) -> Inputs:
    given = describe_study(table, weights=design.get("weights"), cluster=design.get("cluster"))
    reserved = (*given.columns, *([] if scores is None else [scores.name]))
    parsed = parse_formula(formula, table, reserved)
    parsed.require_intercept()
    if len(parsed.outcomes) > 1 or not parsed.terms:
        raise CflstatError(
            "The formula needs one treatment on the left and covariates on the right."
        )
    left = parsed.expressions[parsed.outcomes[0]]
    treatment = left.name
    if left.columns != [treatment]:
        treatment, column = unused_name(treatment, table.names), parsed.outcome_columns(table)[0]
        table = table.with_columns({treatment: column.series()})
    series = table.series(treatment)
    if len(series.unique()) > 2 and (count := len(table.labels(treatment).levels or ())) > 2:
        raise CflstatError(
            f"Matching needs a binary treatment, but {treatment!r} takes {count:,} values. Keep the"
            " rows of two arms, or write a comparison such as I(dose > 0) ~ ..."
        )

    study, frame = describe_study(table, treatment=treatment, **design), parsed.frame(table)
    strata = None if exact is None else read_groups(exact, table, "exact")
    covariates = list({column.name: column for column in (*frame.covariates(), *mahvars)}.values())
    required = [*covariates, *(column for column in (strata, scores) if column is not None)]
    sample, account = build_sample(table, study, [], covariates, required)
    assert sample.treatment is not None
    check_unrevealed(sample.covariates, sample.treatment)
    used = slice(None) if len(sample) == len(table) else sample.rows
    regressors = Regressors.of(frame.restricted(used), len(sample))
    strata = strata and strata.take(used).as_factor()
    return Inputs(parsed, table, study, sample, account, strata, regressors, reserved)
