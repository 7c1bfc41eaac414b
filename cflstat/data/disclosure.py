"""Statistical disclosure control: nothing that is saved or reported describes under five people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat.data.column import Column

FEWEST_PEOPLE = 5
OTHER = "(other)"
# Clusters of up to this many rows, on average, may each be one person followed over time.
_MOST_ROWS_A_PERSON = 20
# A factor with over this share of its rows in levels of a few clusters names sites, not traits.
_MOST_RARE_SHARE = 0.25
# A column with more distinct values than this is a measurement, not a list of answers.
MOST_ANSWERS = 30


def people_of(clusters: np.ndarray | None) -> np.ndarray | None:
    """Each row's person, where a person may have several rows."""
    small = clusters is not None and len(clusters) <= _MOST_ROWS_A_PERSON * (clusters.max() + 1)
    return clusters if small else None


def head_counts(codes: np.ndarray, size: int, people: np.ndarray | None = None) -> np.ndarray:
    """The people with each code from 0 to `size` - 1. A code of -1 counts for none."""
    codes = codes.astype(np.intp) + 1
    if people is not None:
        codes = np.unique(people * (size + 1) + codes) % (size + 1)
    return np.bincount(codes, minlength=size + 1)[1:]


def with_rare_levels(column: Column, people: np.ndarray | None = None) -> Column:
    """The factor, with those levels marked that too few people hold."""
    if not column.levels:
        return column
    rows = column.counts()
    heads = rows if people is None else head_counts(column.codes, len(rows), people)
    rare = heads < FEWEST_PEOPLE
    if rows[rare].sum() > _MOST_RARE_SHARE * rows.sum():
        rare = rows < FEWEST_PEOPLE
    return replace(column, rare=tuple(np.flatnonzero(rare).tolist()))


def rests_on_few(values: np.ndarray) -> bool:
    """Whether under five of the values differ from the rest, so that a mean gives them away."""
    if len(np.unique(values[: 4 * FEWEST_PEOPLE])) > FEWEST_PEOPLE + 1:
        return False
    values = values[~np.isnan(values)]
    if len(values) < FEWEST_PEOPLE:
        return len(values) > 0
    usual = np.median(values[: 2 * FEWEST_PEOPLE - 1])
    return 0 < int(np.count_nonzero(values != usual)) < FEWEST_PEOPLE


def is_personal(ordered: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Whether each number is a value that few hold, or lies beyond all but a few.

    One person may have many rows, so a measurement's value is common only if it is a heap.
    """
    below, upto = (np.searchsorted(ordered, found, side) for side in ("left", "right"))
    distinct = 1 + np.count_nonzero(np.diff(ordered))
    fewest = FEWEST_PEOPLE
    if distinct > MOST_ANSWERS and (ordered != ordered.round()).any() | (np.ptp(ordered) > 1_000):
        fewest *= _MOST_ROWS_A_PERSON
    outlying = (upto < FEWEST_PEOPLE) | (len(ordered) - below < FEWEST_PEOPLE)
    return (upto - below < fewest) & ((upto > below) | outlying)


def pooled(ordered: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The numbers, with each personal one replaced by the mean of its five distinct values.

    This is microaggregation: the distinct values are dealt, in order, into fixed runs of five.
    """
    shape, found = np.shape(found), np.ravel(found).astype(float)
    if len(ordered) >= 2 * FEWEST_PEOPLE:  # the fifth from the end may be a common value
        found = found.clip(ordered[FEWEST_PEOPLE - 1], ordered[-FEWEST_PEOPLE])
    distinct = ordered[np.r_[True, np.diff(ordered) > 0]].astype(float)
    starts = FEWEST_PEOPLE * np.arange(max(len(distinct) // FEWEST_PEOPLE, 1))
    means = np.add.reduceat(distinct, starts) / np.diff(starts, append=len(distinct))
    run = np.maximum(np.searchsorted(distinct[starts], found, "right") - 1, 0)
    return np.where(is_personal(ordered, found), means[run], found).reshape(shape)


def round_between(low: float, high: float) -> float:
    """A number with few digits that lies strictly between the two, if any does."""
    middle = low / 2 + high / 2
    shorter = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((one for one in shorter if low < one < high), middle)


def with_other_level(column: Column, named: Sequence[str] | None = None) -> Column:
    """The factor with every level but those `named`, by default its common ones, as OTHER."""
    levels = column.levels or ()
    if named is None:
        named = [level for at, level in enumerate(levels) if at not in column.rare]
    names = tuple(level if level in named else OTHER for level in levels)
    merged = Column(column.name, column.values, names)
    return merged.with_levels(tuple(dict.fromkeys((*named, OTHER))))


def pooled_outcome(outcome: Column) -> Column:
    """Each level of an unordered outcome is named in every table, so the rare ones are merged."""
    if outcome.ordered or len(outcome.levels or ()) <= 2:
        return outcome
    marked = with_rare_levels(outcome)
    return with_other_level(marked) if marked.rare else outcome
