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
    """The user's table, and its complete rows in the forms that matching needs.

    Attributes
    ----------
    formula, table, study
        The formula of the treatment, the whole table, and the names of its design columns.
    sample, account
        The complete rows, which have no outcome, and why the others were left out.
    strata
        Each complete row's stratum for exact matching, or None.
    regressors
        The formula's regressors for the complete rows.
    reserved
        The columns of weights, clusters and given scores, which `.` in a formula skips.
    source
        Where the score came from. None without a score.
    """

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
    other_covariates: Sequence[Column] = (),
    scores: Column | None = None,
) -> Inputs:
    """`design` holds the options `reference`, `weights` and `cluster`.

    A complete row also has its stratum of `exact`, its given score, and the `other_covariates`,
    which are those that only a caliper or the Mahalanobis distance uses.
    """
    sampling = describe_study(table, weights=design.get("weights"), cluster=design.get("cluster"))
    reserved = tuple(sampling.columns)
    if scores is not None:
        reserved += (scores.name,)
    parsed = parse_formula(formula, table, reserved)
    parsed.require_intercept()
    if len(parsed.outcomes) > 1 or not parsed.terms:
        raise CflstatError(
            "The formula needs one treatment on the left and covariates on the right."
        )
    table, treatment = _with_treatment(parsed, table)
    _check_binary(table, treatment)
    study = describe_study(table, treatment=treatment, **design)

    frame = parsed.frame(table)
    strata = None if exact is None else read_groups(exact, table, "exact")
    by_name = {column.name: column for column in (*frame.covariates(), *other_covariates)}
    covariates = list(by_name.values())
    required = [column for column in (*covariates, strata, scores) if column is not None]
    sample, account = build_sample(table, study, [], covariates, required)
    assert sample.treatment is not None
    check_unrevealed(sample.covariates, sample.treatment)

    rows = slice(None) if len(sample) == len(table) else sample.rows  # a slice copies nothing
    regressors = Regressors.of(frame.restricted(rows), len(sample))
    if strata is not None:
        strata = strata.take(rows).as_factor()
    return Inputs(parsed, table, study, sample, account, strata, regressors, reserved)


def _with_treatment(formula: Formula, table: Table) -> tuple[Table, str]:
    """The table and the treatment's name in it. An expression such as I(dose > 0) is added."""
    expression = formula.expressions[formula.outcomes[0]]
    if expression.columns == [expression.name]:
        return table, expression.name
    name = unused_name(expression.name, table.names)
    column = formula.outcome_columns(table)[0]
    return table.with_columns({name: column.series()}), name


def _check_binary(table: Table, treatment: str) -> None:
    if len(table.series(treatment).unique()) <= 2:  # quick, but counts missing values too
        return
    arms = len(table.labels(treatment).levels or ())
    if arms > 2:
        raise CflstatError(
            f"Matching needs a binary treatment, but {treatment!r} takes {arms:,} values. Keep the"
            " rows of two arms, or write a comparison such as I(dose > 0) ~ ..."
        )
