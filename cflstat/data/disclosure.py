"""Statistical disclosure control: nothing that is saved or reported describes under five people.

The tools are the standard ones of Hundepool et al. (2012, *Statistical Disclosure Control*): a
minimum frequency for each cell, the merging of rare categories, top and bottom coding, and
microaggregation. The rules that decide which values need them are heuristics of our own. They
give no formal guarantee such as differential privacy.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat.data.column import Column

# The minimum frequency. Statistical agencies commonly use 3, 5 or 10; a larger one hides more.
FEWEST_PEOPLE = 5
# The level into which rare levels are merged.
OTHER = "(other)"
# A column with more distinct values than this is a measurement, not a list of answers.
MOST_ANSWERS = 30
# Clusters of up to this many rows, on average, may each be one person followed over time. A larger
# value protects longer panels, but also takes small classes or villages for single people.
_MAX_ROWS_PER_PERSON = 20
# A factor with over this share of its rows in levels of a few clusters names sites, not traits.
_MAX_RARE_SHARE = 0.25
# Whole numbers with a wider range than this, such as incomes, can single a person out as a
# fraction can. Those with a narrower one, such as ages, are shared by many.
_MAX_COARSE_RANGE = 1_000
# A float64 is identified by 17 significant digits, so only fewer can shorten it.
_FLOAT_DIGITS = 17


def people_of(clusters: np.ndarray | None) -> np.ndarray | None:
    """The clusters if they are small enough to be people with several rows, and otherwise None."""
    if clusters is None:
        return None
    cluster_count = clusters.max() + 1
    if len(clusters) > _MAX_ROWS_PER_PERSON * cluster_count:
        return None
    return clusters


def head_counts(codes: np.ndarray, size: int, people: np.ndarray | None = None) -> np.ndarray:
    """The number of people with each code from 0 to `size` - 1. A code of -1 is not counted.

    `people` has each row's person. Without it, each row is one person.
    """
    codes = codes.astype(np.intp) + 1
    if people is not None:
        distinct_pairs = np.unique(people * (size + 1) + codes)
        codes = distinct_pairs % (size + 1)
    return np.bincount(codes, minlength=size + 1)[1:]


def with_rare_levels(column: Column, people: np.ndarray | None = None) -> Column:
    """The factor, with the levels that fewer than `FEWEST_PEOPLE` hold marked as `rare`."""
    if not column.levels:
        return column
    row_counts = column.counts()
    rare = row_counts < FEWEST_PEOPLE
    if people is not None:
        few_people = head_counts(column.codes, len(row_counts), people) < FEWEST_PEOPLE
        if row_counts[few_people].sum() <= _MAX_RARE_SHARE * row_counts.sum():
            rare = few_people
    return replace(column, rare=tuple(np.flatnonzero(rare).tolist()))


def rests_on_few(values: np.ndarray) -> bool:
    """Whether the mean of the values would disclose those of one to four people.

    That is so if there are only so many values, or if only so many differ from all the rest.
    """
    # A shortcut: such a column has at most the common value, four others and NaN.
    if len(np.unique(values[: 4 * FEWEST_PEOPLE])) > FEWEST_PEOPLE + 1:
        return False
    values = values[~np.isnan(values)]
    if len(values) < FEWEST_PEOPLE:
        return len(values) > 0
    # If at most four values differ, the common one is the median of any nine.
    common_value = np.median(values[: 2 * FEWEST_PEOPLE - 1])
    return 0 < int(np.count_nonzero(values != common_value)) < FEWEST_PEOPLE


def is_disclosive(ordered: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Whether each statistic of the sorted column `ordered` tells of fewer than five people.

    It does if it equals a value that few hold, or lies beyond all but a few values.
    """
    count_below = np.searchsorted(ordered, statistics, "left")
    count_up_to = np.searchsorted(ordered, statistics, "right")
    ties = count_up_to - count_below
    min_ties = FEWEST_PEOPLE
    if _is_fine_measurement(ordered):  # its ties may all be the rows of one person
        min_ties *= _MAX_ROWS_PER_PERSON
    in_tail = (count_up_to < FEWEST_PEOPLE) | (len(ordered) - count_below < FEWEST_PEOPLE)
    return (ties < min_ties) & ((ties > 0) | in_tail)


def _is_fine_measurement(ordered: np.ndarray) -> bool:
    """Whether a sorted column is so precise that two people seldom share a value."""
    distinct_count = 1 + np.count_nonzero(np.diff(ordered))
    if distinct_count <= MOST_ANSWERS:
        return False
    has_fractions = (ordered != ordered.round()).any()
    return bool(has_fractions or np.ptp(ordered) > _MAX_COARSE_RANGE)


def pooled(ordered: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Statistics of the sorted column `ordered`, such as quantiles, made safe to disclose.

    Each is first top- and bottom-coded at the fifth value from either end. One that is still
    disclosive is replaced by the mean of its group, where the distinct values are cut, in order,
    into groups of five and the last group takes the remainder. This is univariate fixed-size
    microaggregation (Defays and Nanopoulos 1993; Domingo-Ferrer and Mateo-Sanz 2002).
    """
    shape = np.shape(statistics)
    statistics = np.ravel(statistics).astype(float)
    if len(ordered) >= 2 * FEWEST_PEOPLE:
        statistics = statistics.clip(ordered[FEWEST_PEOPLE - 1], ordered[-FEWEST_PEOPLE])
    distinct = ordered[np.r_[True, np.diff(ordered) > 0]].astype(float)
    group_starts = FEWEST_PEOPLE * np.arange(max(len(distinct) // FEWEST_PEOPLE, 1))
    group_sizes = np.diff(group_starts, append=len(distinct))
    group_means = np.add.reduceat(distinct, group_starts) / group_sizes
    group = np.maximum(np.searchsorted(distinct[group_starts], statistics, "right") - 1, 0)
    safe = np.where(is_disclosive(ordered, statistics), group_means[group], statistics)
    return safe.reshape(shape)


def round_between(low: float, high: float) -> float:
    """The midpoint, rounded to the fewest digits that keep it strictly between the two."""
    midpoint = low / 2 + high / 2
    for digits in range(1, _FLOAT_DIGITS):
        rounded = float(f"{midpoint:.{digits}g}")
        if low < rounded < high:
            return rounded
    return midpoint


def with_other_level(column: Column, named: Sequence[str] | None = None) -> Column:
    """The factor with all levels but those `named` merged into OTHER. By default, the rare ones."""
    levels = column.levels or ()
    if named is None:
        named = [level for at, level in enumerate(levels) if at not in column.rare]
    names = tuple(level if level in named else OTHER for level in levels)
    merged = Column(column.name, column.values, names)
    return merged.with_levels(tuple(dict.fromkeys((*named, OTHER))))


def pooled_outcome(outcome: Column) -> Column:
    """An unordered outcome with its rare levels merged, because every table names its levels."""
    if outcome.ordered or len(outcome.levels or ()) <= 2:
        return outcome
    marked = with_rare_levels(outcome)
    return with_other_level(marked) if marked.rare else outcome
