"""What became of every row, and what that means for the estimand."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cflstat._base import notes
from cflstat.data.column import Column
from cflstat.matching.balance import effective_size
from cflstat.matching.design import Design, linked

MATCHED = "matched"
# Past this share of the rows in one unit, too few are left to hold out.
_LARGEST_UNIT = 0.1


def fates(design: Design, strata: Column | None) -> dict[str, np.ndarray]:
    """The rows that met each fate. Every row has exactly one."""
    matched, plan = design.weights > 0, design.plan
    left = design.eligible & ~matched
    found = {MATCHED: matched, "outside common support": ~design.eligible}
    if design.pairs is None:
        return found | {"with no weight": left}
    focal = np.isin(design.treated, plan.focal_arms)
    alone = np.zeros(len(left), bool)
    if strata is not None:
        codes = strata.codes
        cells = np.bincount(
            (2 * codes + design.treated)[design.eligible], minlength=2 * codes.max() + 2
        )
        alone = cells[2 * codes + ~design.treated] == 0
    cause = (
        "with no partner left" if plan.caliper is None else "with no free partner in the caliper"
    )
    return found | {
        "in a stratum without the other arm": left & alone,
        cause: left & focal & ~alone,
        "not needed as a partner": left & ~focal & ~alone,
    }


def account_table(design: Design, strata: Column | None) -> pd.DataFrame:
    arms = {"treated": design.treated, "control": ~design.treated}
    lost = [
        {"rows": fate, **{name: np.count_nonzero(marked & arm) for name, arm in arms.items()}}
        for fate, marked in fates(design, strata).items()
        if fate != MATCHED and marked.any()
    ]
    return pd.DataFrame(
        [*sizes(design, np.ones(len(design.treated), bool)).to_dict("records"), *lost]
    )


def shortfalls(design: Design, strata: Column | None) -> Iterator[notes.Note]:
    """Focal rows that were lost, or that got fewer partners than asked for."""
    plan = design.plan
    focal = np.isin(design.treated, plan.focal_arms)
    lost = {name: int((rows & focal).sum()) for name, rows in fates(design, strata).items()}
    if lost[MATCHED] < focal.sum():
        yield notes.FocalRowsLost(
            plan.estimand,
            lost[MATCHED],
            lost["outside common support"],
            lost.get("with no weight", 0),
            lost.get("in a stratum without the other arm", 0),
            lost.get("with no partner left", 0)
            + lost.get("with no free partner in the caliper", 0),
            plan.caliper is not None,
        )
    if design.pairs is not None:
        counts = design.partner_counts
        if short := np.count_nonzero((counts > 0) & (counts < plan.ratio)):
            yield notes.FewerPartners(plan.estimand, int(short), plan.ratio)
    if (
        design.subclass is not None
        and not plan.engine
        and (made := design.subclass.max() + 1) < plan.subclass
    ):
        yield notes.SubclassesMerged(int(made), plan.subclass)


def overlap_cautions(design: Design) -> Iterator[notes.Note]:
    """Where a method keeps every focal row, those beyond the other arm have nothing like them."""
    plan, score = design.plan, design.score
    if score is None or plan.caliper is not None or plan.method == "overlap":
        return
    for arm in plan.focal_arms:
        own, other = (score[design.eligible & (design.treated == side)] for side in (arm, not arm))
        beyond = np.count_nonzero((own < other.min()) | (own > other.max()))
        if beyond > 0.1 * len(own) and beyond > 10 * len(own) / len(other) + 5:
            yield notes.ScoresBeyondOtherArm(int(beyond), arm)


def sizes(design: Design, rows: np.ndarray) -> pd.DataFrame:
    """The complete and matched rows among those marked, with their effective sizes."""
    arms = (rows & design.treated, rows & ~design.treated)
    lines = [
        [
            name,
            *(np.count_nonzero(w[arm]) for arm in arms),
            *(effective_size(w[arm]) for arm in arms),
        ]
        for name, w in (("complete", design.sampling), (MATCHED, design.mass))
    ]
    return pd.DataFrame(
        lines, columns=["rows", "treated", "control", "effective_treated", "effective_control"]
    )


def dependent_units(
    design: Design, clusters: np.ndarray | None
) -> tuple[np.ndarray | None, bool | None]:
    """New units of rows that must stay together, if any, and whether sets are kept whole."""
    if design.small_sets is None:
        return None, None
    matched, units = design.weights > 0, design.sets
    if clusters is not None:
        first = units.max() + 1
        units = linked(units[matched], first + clusters[matched], first + clusters.max() + 1)[units]
    if np.bincount(units[matched]).max() <= _LARGEST_UNIT * matched.sum():
        return units, True
    return None, False
