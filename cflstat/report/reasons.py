"""Why something is withheld, in words."""

import pandas as pd

from cflstat._base.reasons import Cause, Reason
from cflstat._base.spelling import arg, literal
from cflstat.data.disclosure import FEWEST_PEOPLE
from cflstat.infer.first_stage import WEAKEST_FIRST_STAGE
from cflstat.infer.support import FEWEST_EVENTS

_FIXED = {
    Cause.ARM_IN_ONE_UNIT: "an arm is in fewer than two independent units there",
    Cause.RARE_OUTCOME: (
        f"the outcome is rare there: the smaller arm expects under {FEWEST_EVENTS} events"
    ),
    Cause.DISCLOSURE: f"an arm has under {FEWEST_PEOPLE} rows there",
    Cause.NO_ROWS: "no row informs it",
    Cause.NO_HELD_OUT_ROWS: "no held-out row informs it",
    Cause.ONE_OR_TWO_UNITS: "it rests on one or two units",
    Cause.NO_VARIATION: "it does not vary in these rows",
    Cause.MEAN_NOT_POSITIVE: "an arm's mean is not clearly above zero",
    Cause.THIN_TAIL: "too few rows lie beyond this quantile",
    Cause.TIED_QUANTILE: "many outcomes are tied at this quantile",
    Cause.ARMS_NOT_COMPARABLE: "the arms cannot be compared there",
    Cause.COLLINEAR_TERM: "earlier terms determine it",
    Cause.LEVERAGE_OF_ONE: "it rests on a row that the regression fits exactly",
    Cause.TOO_FEW_UNITS: "it rests on too few independent units",
    Cause.TOO_FEW_GROUPS: "fewer than two groups have an estimate to compare",
    Cause.NOTHING_VARIES: "neither the covariates nor the scores vary enough to test it",
}


def reason_text(reason: Reason | None) -> str:
    """A clause, or "" where nothing is withheld."""
    if reason is None:
        return ""
    match reason.cause:
        case Cause.SMALL_ARM:
            return f"an arm has too few rows there ({reason.value:.0f})"
        case Cause.SMALL_MATCHED_ARM:
            return f"an arm has too few matched rows ({reason.value:.0f})"
        case Cause.POOR_OVERLAP:
            others = arg("estimand", "overlap")
            if reason.detail == "ATE":
                others += f" or {literal('ATT')}"
            return (
                f"poor overlap: {reason.value:.0%} of the population has almost no counterpart in"
                f" the other arm; use {others}"
            )
        case Cause.WEAK_INSTRUMENT:
            return (
                f"the instrument is weak (first-stage F = {reason.value:.1f}, under"
                f" {WEAKEST_FIRST_STAGE})"
            )
        case Cause.TOO_MANY_COMPARISONS:
            return f"{reason.value:.0f} comparisons are too many for so few independent units"
        case Cause.STORED_TEXT:
            return str(reason.detail)
    return _FIXED[reason.cause]


def worded(table: pd.DataFrame) -> pd.DataFrame:
    """A table from `infer`, with the reasons in its `withheld` column as text."""
    return table.assign(withheld=[reason_text(reason) for reason in table["withheld"]])
