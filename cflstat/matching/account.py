"""What became of every row, and what that means for the estimand."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from cflstat._base import notes
from cflstat.data.column import Column
from cflstat.data.sampling import effective_size
from cflstat.matching.design import Design

# Overlap is poor if more than this share of an arm scores beyond the other arm's range, and...
_POOR_OVERLAP_SHARE = 0.1
# ...if chance cannot explain the count. Of n rows distributed like the other arm's m, about 2 n / m
# lie beyond them. The count must exceed five times that, and a few rows for small samples.
_TIMES_EXPECTED = 5
_FEW_ROWS = 5


class Fate(Enum):
    """What became of a complete row."""

    MATCHED = auto()
    OUTSIDE_SUPPORT = auto()
    NO_WEIGHT = auto()  # as in a subclass that lacks an arm
    ONE_ARM_STRATUM = auto()
    NO_PARTNER = auto()  # a focal row for which no candidate was left, or near enough
    NOT_NEEDED = auto()  # a candidate that no focal row chose


@dataclass(frozen=True)
class ArmSizes:
    """Each arm's number of rows with a weight, and its effective sample size."""

    treated: int
    control: int
    effective_treated: float
    effective_control: float

    @classmethod
    def of(cls, weights: np.ndarray, treated: np.ndarray) -> ArmSizes:
        treated_weights, control_weights = weights[treated], weights[~treated]
        return cls(
            treated=int(np.count_nonzero(treated_weights)),
            control=int(np.count_nonzero(control_weights)),
            effective_treated=effective_size(treated_weights),
            effective_control=effective_size(control_weights),
        )


@dataclass(frozen=True)
class Sizes:
    """The arms before and after matching."""

    complete: ArmSizes
    matched: ArmSizes

    @classmethod
    def of(cls, design: Design, rows: np.ndarray | slice = slice(None)) -> Sizes:
        treated = design.treated[rows]
        return cls(
            complete=ArmSizes.of(design.sampling_weights[rows], treated),
            matched=ArmSizes.of(design.analysis_weights[rows], treated),
        )


def fates(design: Design, strata: Column | None) -> dict[Fate, np.ndarray]:
    """The rows that met each fate. Every row has exactly one."""
    unmatched = design.eligible & ~design.matched
    rows = {fate: np.zeros(len(unmatched), bool) for fate in Fate}
    rows[Fate.MATCHED] = design.matched
    rows[Fate.OUTSIDE_SUPPORT] = ~design.eligible
    if design.pairs is None:
        rows[Fate.NO_WEIGHT] = unmatched
        return rows
    if strata is not None:
        rows[Fate.ONE_ARM_STRATUM] = unmatched & _lacks_other_arm(design, strata.codes)
    with_other_arm = unmatched & ~rows[Fate.ONE_ARM_STRATUM]
    rows[Fate.NO_PARTNER] = with_other_arm & design.focal
    rows[Fate.NOT_NEEDED] = with_other_arm & ~design.focal
    return rows


def losses(design: Design, strata: Column | None) -> dict[Fate, tuple[int, int]]:
    """The numbers of treated and of control rows lost, for each fate that any row met."""
    return {
        fate: (int((rows & design.treated).sum()), int((rows & ~design.treated).sum()))
        for fate, rows in fates(design, strata).items()
        if fate is not Fate.MATCHED and rows.any()
    }


def shortfalls(design: Design, strata: Column | None) -> Iterator[notes.Note]:
    """Where the match gives less than was asked for: in focal rows, partners or subclasses."""
    plan = design.plan
    counts = {
        fate: int((rows & design.focal).sum()) for fate, rows in fates(design, strata).items()
    }
    if counts[Fate.MATCHED] < design.focal.sum():
        yield notes.FocalRowsLost(
            estimand=plan.estimand,
            matched=counts[Fate.MATCHED],
            outside_support=counts[Fate.OUTSIDE_SUPPORT],
            without_weight=counts[Fate.NO_WEIGHT],
            without_other_arm=counts[Fate.ONE_ARM_STRATUM],
            without_partner=counts[Fate.NO_PARTNER],
            caliper=plan.caliper is not None,
        )
    if design.pairs is not None:
        partners = design.partner_counts
        with_fewer = int(np.count_nonzero((partners > 0) & (partners < plan.ratio)))
        if with_fewer:
            yield notes.FewerPartners(plan.estimand, with_fewer, plan.ratio)
    if design.subclass is not None and not plan.engine:
        remaining = int(design.subclass.max()) + 1
        if remaining < plan.subclass:
            yield notes.SubclassesMerged(remaining, plan.subclass)


def cautions(design: Design, strata: Column | None) -> Iterator[notes.Note]:
    """What deserves a warning: poor overlap, and shortfalls that no option explains."""
    plan = design.plan
    yield from _poor_overlap(design)
    drops_rows = strata is not None or bool(plan.calipers) or plan.discard != "none"
    if not drops_rows and not plan.engine:
        yield from shortfalls(design, strata)


def _poor_overlap(design: Design) -> Iterator[notes.Note]:
    """Where a method keeps every focal row, those beyond the other arm have nothing like them."""
    plan, score = design.plan, design.score
    if score is None or plan.caliper is not None or plan.method == "overlap":
        return
    for arm in plan.focal_arms:
        focal = score[design.eligible & (design.treated == arm)]
        other = score[design.eligible & (design.treated != arm)]
        beyond = int(np.count_nonzero((focal < other.min()) | (focal > other.max())))
        by_chance = _TIMES_EXPECTED * 2 * len(focal) / len(other) + _FEW_ROWS
        if beyond > max(_POOR_OVERLAP_SHARE * len(focal), by_chance):
            yield notes.ScoresBeyondOtherArm(beyond, arm)


def _lacks_other_arm(design: Design, stratum: np.ndarray) -> np.ndarray:
    """Whether each row's stratum has no eligible row of the other arm."""
    strata = stratum.max() + 1
    treated = np.bincount(stratum[design.eligible & design.treated], minlength=strata)
    controls = np.bincount(stratum[design.eligible & ~design.treated], minlength=strata)
    return np.where(design.treated, controls[stratum], treated[stratum]) == 0
