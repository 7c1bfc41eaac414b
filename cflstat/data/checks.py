"""Whether a sample can answer the question asked of it."""

from collections.abc import Iterator, Sequence

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.folds import subsample_rows
from cflstat._base.notes import LevelsLackAnArm
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.data.study import Study, StudyColumns
from cflstat.data.table import Table

# Each arm must reach every training set of the cross-fitting, with something left to hold out.
_FEWEST_ARM_ROWS = 10
_FEWEST_ARM_CLUSTERS = 3
# The fewest rows in all, rows for each macrostate, and clusters. Comparing arms needs more.
_FEWEST_TO_DESCRIBE = (20, 5, 4)
_FEWEST_TO_COMPARE = (60, 20, 8)
# A number with no more values than this may be a code for categories.
_MOST_CODES = 12
# A first look at so many rows spares most covariates a pass over all of them.
_SCREENED_ROWS, _SCREENED_VALUES = 5_000, 1_000
# True propensities miss by so many standard errors about once in 10,000 studies. A miss that is
# also under two points is rounding, or a few rows lost, and harms little.
_CONTRADICTION = 4.0
_HARMLESS_MISS = 0.02
_ROUNDING = 1e-9
# A level that expects so many rows of an arm has none by chance about once in 3,000 times.
_CLEARLY_EXPECTED = 8
# With more of a covariate missing, the rows that lack it can still be compared.
_MOST_MISSING = 0.1


def check_size(sample: Sample, k: int | None) -> None:
    """`k` is None where no macrostate is to be learned."""
    treated = sample.treatment is not None
    fewest_rows, rows_each, fewest = _FEWEST_TO_COMPARE if treated else _FEWEST_TO_DESCRIBE
    needed = max(fewest_rows, rows_each * (k or 0))
    if len(sample) < needed and k is None:
        raise CflstatError(f"{len(sample):,} rows are too few: effects need at least {needed:,}.")
    if len(sample) < needed:
        task = "learning and testing" if treated else "learning"
        raise CflstatError(
            f"{len(sample):,} rows are too few: {task} macrostates"
            f" with {arg('k', k)} needs at least {needed:,}. Supply more rows, or lower k."
        )
    clusters = len(sample) if sample.clusters is None else int(sample.clusters.max()) + 1
    if clusters < fewest:
        raise CflstatError(
            f"{clusters} clusters are too few: whole clusters are held out, which needs at least"
            f" {fewest}. Cluster at a finer level."
        )


def check_arms(sample: Sample) -> None:
    if sample.instrument is not None and len(sample.arms) > 2:
        raise CflstatError(
            "One instrument cannot tell several treatment arms apart. Keep two arms, or recode"
            " the treatment as taken or not."
        )
    if sample.propensity is not None and len(sample.arms) > 2:
        raise CflstatError(
            "A propensity column describes two arms. With more, use"
            f" {arg('propensity', 'design')}, with {arg('strata')} if the shares differ."
        )
    for factor in filter(None, (sample.treatment, sample.instrument)):
        for code, level in enumerate(factor.levels or ()):
            units = sample.units[factor.values == code]
            rows, clusters = len(units), np.count_nonzero(np.bincount(units))
            if rows < _FEWEST_ARM_ROWS or clusters < _FEWEST_ARM_CLUSTERS:
                size = f"{rows} rows" if rows < _FEWEST_ARM_ROWS else f"rows in {clusters} clusters"
                raise CflstatError(
                    f"Arm {level!r} of {factor.name!r} has {size}; each arm needs"
                    f" {_FEWEST_ARM_ROWS} rows in {_FEWEST_ARM_CLUSTERS} independent units."
                    " Merge it with another arm or remove its rows."
                )
        check_unrevealed(sample.covariates, factor)


def check_propensity(table: Table, study: Study, sample: Sample) -> None:
    """Refuse known propensities that the weighted assignment contradicts, in level or in slope.

    Attrition is no fault of theirs, so it is enough that they suit either the rows in use or
    those with and without an outcome together.
    """
    if study.propensity_column is None:
        return
    given, factor = StudyColumns.read(table, study), sample.instrument or sample.treatment
    assert factor is not None
    assert given.assigned is not None
    assert given.propensity is not None
    levels = factor.levels or ()
    arm, propensity = given.assigned.with_levels(levels).values, given.propensity.values
    unit = np.arange(len(arm)) if given.cluster is None else given.cluster.codes
    weights = np.ones(len(arm)) if given.weights is None else given.weights.values
    assigned = ~np.isnan(arm) & (propensity > 0) & (propensity < 1) & (unit >= 0) & (weights > 0)

    def among(rows: np.ndarray) -> str:
        return _contradiction(arm[rows], propensity[rows], weights[rows], unit[rows])

    if (found := among(assigned)) and among(sample.rows):
        raise CflstatError(
            f"The propensity {study.propensity!r} is read as the probability of arm {levels[1]!r}"
            f" of {factor.name!r}, and the assignment contradicts it:"
            f" {found}{'' if given.weights is None else ', by weight'}. If it is the probability"
            f" of {levels[0]!r}, pass 1 minus it, or change {arg('reference')}."
        )


def _contradiction(
    arm: np.ndarray, propensity: np.ndarray, weights: np.ndarray, unit: np.ndarray
) -> str:
    """Where the share treated misses its propensity by too much, in words, or ""."""
    _, first, unit = np.unique(unit, return_index=True, return_inverse=True)
    whole_units = (arm == arm[first][unit]).all()
    higher = propensity > propensity.mean() + _ROUNDING
    parts = {"all rows": propensity > 0, "its higher values": higher, "its lower values": ~higher}
    for name, rows in parts.items():
        mass = weights * rows
        misses, deviations = (
            np.bincount(unit, mass * (arm - propensity)),
            mass * np.sqrt(propensity * (1 - propensity)),
        )
        if whole_units:  # each was assigned by one draw
            variance = (np.bincount(unit, deviations) ** 2).sum()
        else:
            variance = max(misses @ misses, deviations @ deviations)
        if abs(misses.sum()) > max(_CONTRADICTION * np.sqrt(variance), _HARMLESS_MISS * mass.sum()):
            expected, found = (mass @ values / mass.sum() for values in (propensity, arm))
            return f"over {name} it averages {expected:.2f}, but {found:.0%} are in that arm"
    return ""


def check_unrevealed(covariates: Sequence[Column], factor: Column) -> None:
    some = subsample_rows(len(factor), _SCREENED_ROWS)
    for covariate in covariates:
        if all(_reveals(covariate.take(rows), factor.take(rows)) for rows in (some, slice(None))):
            raise CflstatError(
                f"The covariate {covariate.name!r} reveals {factor.name!r}: it separates the arms"
                " perfectly, so there is no overlap. Remove it from the formula."
            )


def one_arm_levels(sample: Sample) -> Iterator[LevelsLackAnArm]:
    """Each covariate with levels that chance cannot have kept out of an arm."""
    assigned = sample.assigned
    smallest = np.bincount(assigned).min() / len(sample)
    for covariate in sample.covariates:
        if (coded := _coded(covariate)) is None:
            continue
        counts = _cross_counts(coded, assigned)[1:]
        lopsided = (counts.min(axis=1) == 0) & (counts.sum(axis=1) * smallest > _CLEARLY_EXPECTED)
        if lopsided.any() and sample.clusters is None:
            levels = [(coded.levels or ())[at] for at in np.flatnonzero(lopsided)]
            yield LevelsLackAnArm(covariate.name, tuple(levels))


def _reveals(covariate: Column, factor: Column) -> bool:
    arm = factor.codes
    if (coded := _coded(covariate)) is not None:
        return bool(((_cross_counts(coded, arm) > 0).sum(axis=1) <= 1).all())
    missing, control = covariate.missing, arm == 0
    if (missing == control).all() or (missing != control).all():
        return True
    sides = [covariate.values[rows & ~missing] for rows in (control, ~control)]
    if missing.mean() > _MOST_MISSING or min(map(len, sides)) == 0:
        return False
    return bool(sides[0].max() < sides[1].min() or sides[1].max() < sides[0].min())


def _coded(covariate: Column) -> Column | None:
    """The covariate as a factor, if it is one or has only a few values."""
    if covariate.levels is not None:
        return covariate
    if len(np.unique(covariate.values[:_SCREENED_VALUES])) > _MOST_CODES:
        return None
    factor = covariate.as_factor()
    return factor if len(factor.levels or ()) <= _MOST_CODES else None


def _cross_counts(factor: Column, arm: np.ndarray) -> np.ndarray:
    """Levels by arms, after a first row for missing values."""
    arms, slots = arm.max() + 1, len(factor.levels or ()) + 1
    return np.bincount((factor.codes + 1) * arms + arm, minlength=slots * arms).reshape(slots, arms)
