"""A column's distribution in each macrostate and arm, in bins that disclose nobody."""

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.data.column import Column
from cflstat.data.disclosure import FEWEST_PEOPLE, OTHER, people_of, with_rare_levels
from cflstat.data.sample import Sample

# These only shape a figure. Each outer bin takes in a tail of between these shares of the rows.
_MOST_BARS = 12
_SCREENED_VALUES = 10_000
_LEAST_TAIL, _MOST_TAIL = 0.005, 0.2
_FEWEST_BINS, _MOST_BINS = 8, 40
_ROOT_ROWS_A_BIN = 1.5
# Over a shorter range, whole numbers are centred in their bins.
_LONGEST_CENTRED_RANGE = 200


def distribution_by_group(
    column: Column, sample: Sample, labels: np.ndarray
) -> tuple[dict[tuple[int, str], np.ndarray], np.ndarray | list[str]]:
    """Shares in each macrostate and arm that is not too small, and the bins' edges or names."""
    present = column.values[~column.missing]
    bins: np.ndarray | list[str]
    if column.levels is None and len(np.unique(present[:_SCREENED_VALUES])) > _MOST_BARS:
        bins = _edges(present)
        count = len(bins) - 1
        codes = np.clip(np.searchsorted(bins, column.values, "right") - 1, 0, count - 1)
    else:
        bins, codes = _commonest_levels(column, sample)
        count = len(bins)
    shares = {}
    for state in np.unique(labels):
        for arm, name in enumerate(sample.arms or ("",)):
            rows = (labels == state) & (sample.arm == arm) & ~column.missing
            if rows.sum() >= FEWEST_PEOPLE:
                totals = np.bincount(codes[rows], sample.weights[rows], count)
                series = "" if sample.treatment is None else f"{sample.treatment.name} = {name}"
                shares[int(state) + 1, series] = totals / totals.sum()
    if not shares:
        raise CflstatError(f"Too few rows have {column.name!r} to plot its distribution.")
    return shares, bins


def _edges(values: np.ndarray) -> np.ndarray:
    """Round numbers, none of which is one person's extreme value."""
    from matplotlib.ticker import MaxNLocator

    tail = np.clip(FEWEST_PEOPLE / len(values), _LEAST_TAIL, _MOST_TAIL)
    low, high = np.quantile(values, [tail, 1 - tail])
    count = int(np.clip(len(values) ** 0.5 / _ROOT_ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS))
    whole = bool((values == values.round()).all())
    locator = MaxNLocator(count, integer=whole, steps=[1, 2, 2.5, 5, 10])
    edges = np.asarray(locator.tick_values(low, high), float)
    if whole and high - low < _LONGEST_CENTRED_RANGE:
        return edges - 0.5
    return edges


def _commonest_levels(column: Column, sample: Sample) -> tuple[list[str], np.ndarray]:
    """Their names, with one more for all others, and each row's place among them."""
    factor = with_rare_levels(column.as_factor(), people_of(sample.clusters))
    levels = factor.levels or ()
    names = [levels[at] for at in factor.commonest(_MOST_BARS)]
    codes = factor.with_levels(tuple(names)).codes
    codes = np.where(codes < 0, len(names), codes)
    if len(names) < len(levels):
        names.append(OTHER)
    return names, codes
