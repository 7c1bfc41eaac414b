"""What became of every row, and what that means for the estimand."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.matching.balance import effective_size
from cflstat.matching.design import Design, linked

MATCHED = "matched"
# Past this share of the rows in one unit, too few are left to hold out.
_LARGEST_UNIT = 0.1
_ARM_NAMES = {True: "treated", False: "control"}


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


def shortfalls(design: Design, strata: Column | None) -> Iterator[str]:
    """Sentences on focal rows that were lost, or that got fewer partners than asked for."""
    plan = design.plan
    focal = np.isin(design.treated, plan.focal_arms)
    who = _ARM_NAMES[plan.focal_arms[0]] + " rows" if len(plan.focal_arms) == 1 else "rows"
    lost = {name: np.count_nonzero(rows & focal) for name, rows in fates(design, strata).items()}
    if causes := [f"{count:,} {name}" for name, count in lost.items() if count and name != MATCHED]:
        yield (
            f"Only {lost[MATCHED]:,} of the {focal.sum():,} {who} are matched"
            f" ({', '.join(causes)}), so the effect is that on the matched {who}, which may differ"
            f" from the {plan.estimand}."
        )
    if design.pairs is not None:
        counts = design.partner_counts
        if short := np.count_nonzero((counts > 0) & (counts < plan.ratio)):
            yield f"{short:,} matched {who} have fewer than the {plan.ratio} partners asked for."
    if (
        design.subclass is not None
        and not plan.engine
        and (made := design.subclass.max() + 1) < plan.subclass
    ):
        yield f"{made} of {plan.subclass} subclasses remain after merging those that lacked an arm."


def overlap_cautions(design: Design) -> Iterator[str]:
    """Where a method keeps every focal row, those beyond the other arm have nothing like them."""
    plan, score = design.plan, design.score
    if score is None or plan.caliper is not None or plan.method == "overlap":
        return
    for arm in plan.focal_arms:
        own, other = (score[design.eligible & (design.treated == side)] for side in (arm, not arm))
        beyond = np.count_nonzero((own < other.min()) | (own > other.max()))
        if beyond > 0.1 * len(own) and beyond > 10 * len(own) / len(other) + 5:
            yield (
                f"Overlap is poor: {beyond:,} {_ARM_NAMES[arm]} rows have scores beyond every row"
                f" of the other arm. Consider {arg('discard')}, a caliper, or"
                f" {arg('method', 'overlap')}."
            )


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


def dependent_units(design: Design, clusters: np.ndarray | None) -> tuple[np.ndarray | None, str]:
    """Groups of rows that must stay together, with a sentence on them; None for no new ones."""
    if design.small_sets is None:
        return None, ""
    matched, units = design.weights > 0, design.sets
    if clusters is not None:
        first = units.max() + 1
        units = linked(units[matched], first + clusters[matched], first + clusters.max() + 1)[units]
    if np.bincount(units[matched]).max() <= _LARGEST_UNIT * matched.sum():
        return units, "Rows linked by a matched set or a cluster are never split."
    kept = "rows" if clusters is None else "clusters"
    return None, f"Matched sets link too many rows to keep whole, so {kept} are the units."
