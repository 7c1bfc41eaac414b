"""Why an estimate, an interval or a test is withheld. `report.reasons` words each."""

from dataclasses import dataclass
from enum import Enum, auto


class Cause(Enum):
    """A comment says what the reason's `value` or `detail` holds, where it has one."""

    # The rows of a group cannot support its effect.
    SMALL_ARM = auto()  # value: the rows of the smaller arm
    SMALL_MATCHED_ARM = auto()  # value: the matched rows of the smaller arm
    ARM_IN_ONE_UNIT = auto()
    RARE_OUTCOME = auto()
    POOR_OVERLAP = auto()  # value: the share without counterparts; detail: the estimand
    WEAK_INSTRUMENT = auto()  # value: the first-stage F
    DISCLOSURE = auto()

    # A mean or a ratio has no variance to speak of.
    NO_ROWS = auto()
    NO_HELD_OUT_ROWS = auto()
    ONE_OR_TWO_UNITS = auto()
    NO_VARIATION = auto()
    MEAN_NOT_POSITIVE = auto()
    THIN_TAIL = auto()
    TIED_QUANTILE = auto()

    # A regression does not identify a coefficient, or its variance.
    ARMS_NOT_COMPARABLE = auto()
    COLLINEAR_TERM = auto()
    LEVERAGE_OF_ONE = auto()
    TOO_FEW_UNITS = auto()

    # A test cannot be made.
    TOO_MANY_COMPARISONS = auto()  # value: their number
    TOO_FEW_GROUPS = auto()
    NOTHING_VARIES = auto()

    STORED_TEXT = auto()  # detail: the sentence that a file of format 1 holds


@dataclass(frozen=True)
class Reason:
    cause: Cause
    value: float | None = None
    detail: str | None = None


# One for each estimate, with None where nothing is withheld.
Reasons = tuple[Reason | None, ...]


def first_reason(*reasons: Reason | None) -> Reason | None:
    return next((reason for reason in reasons if reason is not None), None)
