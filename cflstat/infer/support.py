"""Whether a group's rows can support its effect. The counts of two sets of rows add up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cflstat._base.reasons import Cause, Reason, Reasons, first_reason
from cflstat.infer.covariance import TINY, Estimate, VcovEstimate
from cflstat.infer.first_stage import weak_instrument
from cflstat.infer.groups import group_sums
from cflstat.infer.scores import Scores

# With fewer rows in an arm its variance is too uncertain for a t interval.
FEWEST_ARM_ROWS = 5
# Cochran's (1954) rule for the normal approximation to a count.
FEWEST_EVENTS = 5
# Past this share of a population without counterparts, its effect is mostly extrapolation.
MOST_WITHOUT_COUNTERPARTS = 0.1


@dataclass(frozen=True, eq=False)
class CellCounts:
    """Assigned arms by groups: the rows, and the lowest and highest unit among them.

    `events` is measures by arms by groups. It counts the rows whose outcome is not the measure's
    `usual_value`, and is infinite for a measure that has none.
    """

    rows: np.ndarray
    lowest_unit: np.ndarray
    highest_unit: np.ndarray
    events: np.ndarray

    @classmethod
    def of(
        cls,
        scores: Scores,
        labels: np.ndarray,
        k: int,
        units: np.ndarray,
        usual: Sequence[float | None],
    ) -> CellCounts:
        cell, cells = scores.assigned * (k + 1) + labels + 1, scores.arms * (k + 1)

        def table(counts: np.ndarray) -> np.ndarray:
            return counts.reshape(scores.arms, k + 1)[:, 1:]

        lowest, highest = np.full(cells, np.iinfo(np.intp).max), np.full(cells, -1)
        np.minimum.at(lowest, cell, units)
        np.maximum.at(highest, cell, units)
        events = np.full((len(usual), scores.arms, k), np.inf)
        for measure, value in enumerate(usual):
            if value is not None:
                events[measure] = table(np.bincount(cell, scores.outcomes[measure] != value, cells))
        return cls(table(np.bincount(cell, None, cells)), table(lowest), table(highest), events)

    def __add__(self, other: CellCounts) -> CellCounts:
        return CellCounts(
            self.rows + other.rows,
            np.minimum(self.lowest_unit, other.lowest_unit),
            np.maximum(self.highest_unit, other.highest_unit),
            self.events + other.events,
        )

    def pooled(self) -> CellCounts:
        """All groups as one."""
        return CellCounts(
            self.rows.sum(axis=-1, keepdims=True),
            self.lowest_unit.min(axis=-1, keepdims=True),
            self.highest_unit.max(axis=-1, keepdims=True),
            self.events.sum(axis=-1, keepdims=True),
        )


@dataclass(frozen=True)
class Support:
    """For each effect, any reason to give no estimate, and any to give no interval."""

    no_estimate: Reasons
    no_interval: Reasons

    @classmethod
    def of(
        cls,
        columns: Sequence[tuple[int, int]],
        counts: Sequence[CellCounts],
        first_stage: VcovEstimate | None,
        overlap: Reasons,
    ) -> Support:
        """A group must pass under each of the labellings in `counts`."""
        k = counts[0].rows.shape[1]
        weak = weak_instrument(first_stage, k) * len(columns)
        small = [reason for _, arm in columns for reason in _small_arm(counts, arm)]
        rare = [reason for column in columns for reason in _rare_outcome(counts, *column)]
        return cls(tuple(map(first_reason, small, weak, overlap, strict=True)), tuple(rare))

    def applied_to[E: Estimate](self, estimates: E) -> E:
        without_intervals = estimates.withholding(self.no_interval)
        return without_intervals.withholding(self.no_estimate, estimates_too=True)


def usual_value(outcome: np.ndarray) -> float | None:
    """The value that at least half of the rows have, if there is one. Any other is an event."""
    median = float(np.median(outcome))
    return median if np.mean(outcome == median) >= 0.5 else None


def _small_arm(counts: Sequence[CellCounts], arm: int) -> list[Reason | None]:
    sides = [0, arm]
    smaller = np.min([one.rows[sides] for one in counts], axis=(0, 1))
    several = [one.highest_unit[sides] > one.lowest_unit[sides] for one in counts]
    reasons: list[Reason | None] = []
    for rows, several_units in zip(smaller, np.all(several, axis=(0, 1)), strict=True):
        if rows < FEWEST_ARM_ROWS:
            reasons.append(Reason(Cause.SMALL_ARM, int(rows)))
        elif not several_units:
            reasons.append(Reason(Cause.ARM_IN_ONE_UNIT))
        else:
            reasons.append(None)
    return reasons


def _rare_outcome(counts: Sequence[CellCounts], measure: int, arm: int) -> list[Reason | None]:
    """Where the smaller arm expects too few events, at the rate of both arms together."""
    sides = [0, arm]
    rows = np.min([one.rows[sides] for one in counts], axis=0)
    events = np.min([one.events[measure, sides].sum(axis=0) for one in counts], axis=0)
    if np.isinf(events).all():
        return [None] * len(events)
    expected = rows.min(axis=0) * events / np.maximum(rows.sum(axis=0), 1)
    return [Reason(Cause.RARE_OUTCOME) if count < FEWEST_EVENTS else None for count in expected]


def poor_overlap(
    scores: Scores, weights: np.ndarray, labels: np.ndarray, k: int, estimand: str
) -> Reasons:
    """For each column and group, whether too much of its population lacks counterparts."""
    assignment = scores.assignment
    if assignment is None or assignment.known or estimand == "overlap":
        return (None,) * (k * len(scores.columns))
    scarce = assignment.scarce_arms()
    reasons: list[Reason | None] = []
    for _, arm in scores.columns:
        needed_arms = {"ATE": [0, arm], "ATT": [0], "ATC": [arm]}[estimand]
        population = weights * scores.population(arm, estimand)
        lacking = group_sums(labels, k, population * scarce[:, needed_arms].any(axis=1))
        for share in lacking / np.maximum(group_sums(labels, k, population), TINY):
            poor = share > MOST_WITHOUT_COUNTERPARTS
            reasons.append(Reason(Cause.POOR_OVERLAP, float(share), estimand) if poor else None)
    return tuple(reasons)
