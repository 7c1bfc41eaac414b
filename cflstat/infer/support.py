"""Reasons to withhold a group's effect."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from cflstat._base.spelling import arg
from cflstat.data.sample import Sample
from cflstat.infer.covariance import Joint, Linearised
from cflstat.infer.scores import Scores

FEWEST_ARM_ROWS = 5
FEWEST_EVENTS = 5
WEAKEST_FIRST_STAGE = 10
# A row has almost no counterpart in an arm whose chance is below this, and below a tenth of that
# arm's share. An effect is withheld when more than a tenth of its population is like that.
LEAST_CHANCE = 0.02
MOST_UNMATCHED = 0.1
POOR_OVERLAP = "poor overlap"
_Estimates = TypeVar("_Estimates", Joint, Linearised)


@dataclass(frozen=True)
class Doubts:
    """For each effect, a reason to give no estimate, and one to give no interval, or ""."""

    no_estimate: tuple[str, ...]
    no_interval: tuple[str, ...]

    @classmethod
    def of(cls, thin: Iterable[tuple[list[str], list[str]]], weak: list[str]) -> Doubts:
        """From each column's `thin_reasons`, and the groups' `weak_instrument`."""
        no_estimate: list[str] = []
        no_interval: list[str] = []
        for empty, rare in thin:
            no_estimate += [first or second for first, second in zip(empty, weak, strict=True)]
            no_interval += rare
        return cls(tuple(no_estimate), tuple(no_interval))

    def also(self, reasons: Sequence[str]) -> Doubts:
        """With further reasons to give no estimate, where there was none."""
        pairs = zip(self.no_estimate, reasons, strict=True)
        return replace(self, no_estimate=tuple(first or second for first, second in pairs))

    def guard(self, estimates: _Estimates) -> _Estimates:
        doubted = estimates.withholding(self.no_interval)
        return doubted.withholding(self.no_estimate, estimates_too=True)


def thin_cells(
    sample: Sample, outcome: np.ndarray, arm: int, labels: Sequence[np.ndarray], k: int
) -> tuple[list[str], list[str]]:
    """For each group, a reason to give no estimate, and one to give no interval, or "".

    The group must pass under each labelling in `labels`.
    """
    sides = [np.flatnonzero(sample.assigned == side) for side in (0, arm)]

    def counts(rows: np.ndarray) -> np.ndarray:
        """Labellings by groups."""
        return np.array([np.bincount(own[rows] + 1, minlength=k + 1)[1:] for own in labels])

    def clusters(rows: np.ndarray) -> np.ndarray:
        cells = (np.unique(sample.units[rows] * (k + 1) + own[rows] + 1) for own in labels)
        return np.array([np.bincount(own % (k + 1), minlength=k + 1)[1:] for own in cells])

    rows = np.array([counts(side) for side in sides])
    units = rows if sample.clusters is None else np.array([clusters(side) for side in sides])
    usual, events = usual_value(outcome), None
    if usual is not None:
        events = counts(np.concatenate([s[outcome[s] != usual] for s in sides])).min(axis=0)
    return thin_reasons(rows.min(axis=1), units.min(axis=(0, 1)), events)


def usual_value(outcome: np.ndarray) -> float | None:
    """The value that most rows have, if there is one. Any other is an event."""
    middle = float(np.median(outcome))
    return middle if np.mean(outcome == middle) >= 0.5 else None


def thin_reasons(
    rows: np.ndarray, units: np.ndarray, events: np.ndarray | None
) -> tuple[list[str], list[str]]:
    """`rows` is the two arms by groups; `units` counts those of the arm that has fewer."""
    smaller = rows.min(axis=0)
    empty = [
        f"an arm has too few rows there ({size:.0f})" if size < FEWEST_ARM_ROWS
        else "an arm is in fewer than two independent units there" if fewest < 2
        else ""
        for size, fewest in zip(smaller, units, strict=True)
    ]  # fmt: skip
    if events is None:
        return empty, [""] * len(empty)
    expected = smaller * events / np.maximum(rows.sum(axis=0), 1)
    rare = f"the outcome is rare there: the smaller arm expects under {FEWEST_EVENTS} events"
    return empty, [rare * bool(count < FEWEST_EVENTS) for count in expected]


def scarce_arms(scores: Scores) -> np.ndarray:
    """Rows by arms: where a row has almost no counterpart in the arm."""
    shares = np.bincount(scores.assigned) / len(scores.assigned)
    return scores.chances < np.minimum(LEAST_CHANCE, shares / 10)


def poor_overlap(
    sample: Sample, scores: Scores, labels: np.ndarray, k: int, estimand: str
) -> list[str]:
    """For each column and group, a reason why the estimand's population lacks counterparts."""
    if scores.known or estimand == "overlap":
        return [""] * (k * len(scores.columns))
    scarce, slots, reasons = scarce_arms(scores), labels.astype(np.intp) + 1, []
    others = "'overlap' or 'ATT'" if estimand == "ATE" else "'overlap'"
    for _, arm in scores.columns:
        needed = {"ATE": [0, arm], "ATT": [0], "ATC": [arm]}[estimand]
        mass = sample.weights * scores.population(arm, estimand)
        lacking, total = (
            np.bincount(slots, own, k + 1)[1:]
            for own in (mass * scarce[:, needed].any(axis=1), mass)
        )
        reasons += [
            f"{POOR_OVERLAP}: {share:.0%} of the population has almost no counterpart in the other"
            f" arm; use {arg('estimand', others)}"
            if share > MOST_UNMATCHED
            else ""
            for share in lacking / np.maximum(total, 1e-300)
        ]
    return reasons


def first_stage_f(first_stage: Joint) -> np.ndarray:
    """Infinite where everyone complies."""
    variance = np.diag(first_stage.covariance)
    squared = np.nan_to_num(first_stage.estimate) ** 2
    return np.where(squared > 1e20 * variance, np.inf, squared / np.maximum(variance, 1e-300))


def weak_instrument(first_stage: Joint | None, k: int) -> list[str]:
    if first_stage is None:
        return [""] * k
    return [
        f"the instrument is weak (first-stage F = {f:.1f}, under {WEAKEST_FIRST_STAGE})"
        * bool(f < WEAKEST_FIRST_STAGE)
        for f in first_stage_f(first_stage)
    ]
