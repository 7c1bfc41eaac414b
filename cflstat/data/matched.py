"""What matching hands to `cfl`, so that neither imports the other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.notes import Note
from cflstat._base.spelling import arg, call
from cflstat.data.study import Study
from cflstat.data.table import Table


@dataclass(frozen=True, eq=False)
class MatchedSample:
    """`study` names the weights and clusters that `table` has gained.

    `excluded` gives the rows left out, by reason; `reserved` are columns that `.` must skip.
    """

    table: Table
    study: Study
    excluded: dict[str, np.ndarray]
    reserved: tuple[str, ...]
    notes: tuple[Note, ...]

    def agreed_study(self, given: dict[str, Any]) -> Study:
        """The study, once the user's design options are found not to conflict with it."""
        of_match = vars(self.study)
        for name, value in given.items():
            if value is not None and not (isinstance(value, str) and value == of_match[name]):
                raise CflstatError(
                    f"A matched sample brings its own design, so {arg(name)} cannot be set here."
                    f" Give {arg('weights')} and {arg('cluster')} to {call('match')}, or pass the"
                    " table itself to cfl()."
                )
        return self.study


def matched_sample_of(data: Any) -> MatchedSample | None:
    """None unless `data` is a match."""
    return data.matched_sample() if hasattr(type(data), "matched_sample") else None
