"""The rows that an analysis uses."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError, CflstatWarning
from cflstat._base.limits import MAX_ARMS
from cflstat._base.spelling import arg
from cflstat.data.account import RowAccount, RowFilter
from cflstat.data.arms import control_arm, named_arm
from cflstat.data.column import Column
from cflstat.data.disclosure import people_of, with_rare_levels
from cflstat.data.formula.design import Terms
from cflstat.data.sampling import Sampling
from cflstat.data.strata import merged_units, small_strata
from cflstat.data.study import Study, StudyColumns, checked_propensity
from cflstat.data.table import Table

# Rare levels that hold less than this share of the rows can confound too little to matter.
_NEGLIGIBLE_SHARE = 0.01
LACKING_AN_ARM = "in strata that lack an arm"


@dataclass(frozen=True, eq=False)
class Sample:
    """Arrays over the rows in use. The treatment's first level is the control arm.

    `partial` says that the rows are part of a larger table, so that no stratum is whole. `terms`
    are the formula's, by positions among the covariates. Without them each is a term of its own.
    """

    rows: np.ndarray
    outcomes: tuple[Column, ...]
    covariates: tuple[Column, ...]
    weights: np.ndarray
    clusters: np.ndarray | None = None
    treatment: Column | None = None
    strata: Column | None = None
    propensity: np.ndarray | None = None
    instrument: Column | None = None
    absorb: tuple[Column, ...] = ()
    partial: bool = False
    terms: Terms | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def arms(self) -> tuple[str, ...]:
        return (self.treatment.levels or ()) if self.treatment is not None else ()

    @cached_property
    def arm(self) -> np.ndarray:
        return np.zeros(len(self), np.intp) if self.treatment is None else self.treatment.codes

    @property
    def assigned(self) -> np.ndarray:
        """What was (as good as) randomised: the instrument if there is one, else the arm."""
        return self.arm if self.instrument is None else self.instrument.codes

    @property
    def assigned_factor(self) -> Column:
        """The column behind `assigned`, in a sample that has a treatment."""
        factor = self.treatment if self.instrument is None else self.instrument
        assert factor is not None
        return factor

    @property
    def units(self) -> np.ndarray:
        """Each row's independent unit, from 0: its small stratum, its cluster, or the row."""
        return self._clusters_or_rows if self.small_strata is None else self._units_in_strata

    @property
    def _clusters_or_rows(self) -> np.ndarray:
        return np.arange(len(self)) if self.clusters is None else self.clusters

    @cached_property
    def small_strata(self) -> np.ndarray | None:
        """Each row's stratum if that is as small as a pair or a block, else -1. None for none."""
        if self.strata is None or self.partial:
            return None
        return small_strata(self.stratum, self._clusters_or_rows)

    @cached_property
    def _units_in_strata(self) -> np.ndarray:
        assert self.small_strata is not None
        return merged_units(self.small_strata, self._clusters_or_rows)

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(self.weights, self.units, self.small_strata)

    @property
    def stratum(self) -> np.ndarray:
        return np.zeros(len(self), np.intp) if self.strata is None else self.strata.codes

    @property
    def adjusters(self) -> tuple[Column, ...]:
        """What models adjust for. Strata predict outcomes, but define no macrostate.

        Small strata are left out: they are differenced away instead.
        """
        covariates = self._with_every_level
        if self.strata is None:
            return covariates
        if self.small_strata is None:
            return (*covariates, self.strata)
        small = self.small_strata >= 0
        if small.all():
            return covariates
        large = replace(self.strata, values=np.where(small, np.nan, self.strata.values))
        return (*covariates, large.as_factor())

    @cached_property
    def _with_every_level(self) -> tuple[Column, ...]:
        """Adjustment models are never saved, so they tell rare levels apart where those matter."""
        rare = (np.isin(one.values, one.rare).mean() for one in self.covariates if one.rare)
        if max(rare, default=0) < _NEGLIGIBLE_SHARE:
            return self.covariates
        return tuple(replace(one, rare=()) for one in self.covariates)

    def with_rare_levels(self) -> Sample:
        people = people_of(self.clusters)
        return replace(
            self, covariates=tuple(with_rare_levels(one, people) for one in self.covariates)
        )

    @cached_property
    def incomplete(self) -> int:
        """How many rows lack a covariate."""
        return int(np.any([column.missing for column in self.covariates], axis=0).sum())

    def arm_counts(self, weighted: bool) -> np.ndarray:
        """Strata by assigned arms."""
        arms = len(self.arms) if self.instrument is None else 2
        strata = 1 if self.strata is None else len(self.strata.levels or ())
        cells, weights = self.stratum * arms + self.assigned, self.weights if weighted else None
        return np.bincount(cells, weights, strata * arms).reshape(strata, arms)

    def measures(self) -> list[Column]:
        return measures_of(self.outcomes)

    def take(self, rows: np.ndarray) -> Sample:
        def subset(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(column.take(rows) for column in value)
            if isinstance(value, Column):
                return value.take(rows)
            return value[rows] if isinstance(value, np.ndarray) else value

        by_row = (field.name for field in fields(self) if field.name != "terms")
        taken = {name: subset(getattr(self, name)) for name in by_row}
        if self.clusters is not None:
            taken["clusters"] = np.unique(taken["clusters"], return_inverse=True)[1]
        taken["absorb"] = tuple(factor.as_factor() for factor in taken["absorb"])
        return replace(self, **taken)


def measures_of(outcomes: Sequence[Column]) -> list[Column]:
    """Outcomes as numbers: a score for two or ordered levels, else each level's indicator."""
    columns = []
    for outcome in outcomes:
        levels = outcome.levels or ()
        if outcome.ordered and len(levels) > 2:
            columns.append(Column(f"{outcome.name} (level number)", outcome.values + 1))
        else:
            columns += outcome.indicators(drop_first=len(levels) == 2)
    return columns


def build_sample(
    table: Table,
    study: Study,
    outcomes: Sequence[Column],
    covariates: Sequence[Column],
    required: Sequence[Column] = (),
    excluded: dict[str, np.ndarray] | None = None,
) -> tuple[Sample, RowAccount]:
    """Drop and count the rows that lack an outcome, a design column or a `required` one.

    `excluded` gives rows to drop first, by reason.
    """
    given, rows = StudyColumns.read(table, study), RowFilter(len(table))
    for reason, lost in (excluded or {}).items():
        rows.drop(lost, reason)
    given.drop_incomplete(rows, outcomes)
    rows.drop_missing(required)
    _drop_incomparable(rows, given.assigned, given.strata, given.absorb)

    treatment, instrument, weights = given.treatment, given.instrument, given.weights
    cluster, strata, propensity = given.cluster, given.strata, given.propensity
    kept = np.flatnonzero(rows.kept)
    subset = slice(None) if rows.kept.all() else kept  # a slice shares memory
    raw_weights = np.ones(len(kept)) if weights is None else weights.values[kept]
    sample = Sample(
        rows=kept,
        outcomes=tuple(checked_outcome(column.take(subset).trimmed()) for column in outcomes),
        covariates=tuple(column.take(subset).trimmed() for column in covariates),
        weights=raw_weights / raw_weights.mean(),
        clusters=None if cluster is None else _cluster_codes(cluster.take(kept)),
        treatment=None if treatment is None else _arms(treatment.take(subset), study, table),
        strata=None if strata is None else strata.take(kept).as_factor(),
        propensity=None if propensity is None else checked_propensity(propensity.take(kept)),
        instrument=None if instrument is None else _instrument(instrument.take(kept), table),
        absorb=tuple(column.take(kept).as_factor() for column in given.absorb),
    )
    return sample, rows.account


def with_outcomes(
    sample: Sample, outcomes: Sequence[Column]
) -> tuple[Sample, np.ndarray, RowAccount]:
    """The sample for other outcomes (columns of the whole table), and which rows it keeps."""
    outcomes = [outcome.take(sample.rows) for outcome in outcomes]
    rows = RowFilter(len(sample))
    rows.drop_missing(outcomes)
    _drop_incomparable(rows, sample.instrument or sample.treatment, sample.strata, sample.absorb)
    kept = np.flatnonzero(rows.kept)
    checked = tuple(checked_outcome(outcome.take(kept).trimmed()) for outcome in outcomes)
    return replace(sample.take(kept), outcomes=checked), kept, rows.account


def _drop_incomparable(
    rows: RowFilter, assigned: Column | None, strata: Column | None, absorb: Sequence[Column]
) -> None:
    if strata is not None and assigned is not None and rows.kept.any():
        rows.drop(_in_incomplete_stratum(strata, assigned, rows.kept), LACKING_AN_ARM)
    while absorb and (alone := _singletons(absorb, rows.kept)).any():
        rows.drop(alone, "alone in a fixed effect")
    if not rows.kept.any():
        raise CflstatError(f"No row is left to analyse ({rows.account}). Check those columns.")


def checked_outcome(column: Column) -> Column:
    if column.values.min() == column.values.max():
        raise CflstatError(
            f"The outcome {column.name!r} is constant in the rows used, so there is nothing to"
            " explain. Choose an outcome that varies."
        )
    return column


def _in_incomplete_stratum(strata: Column, assigned: Column, kept: np.ndarray) -> np.ndarray:
    arms = assigned.take(kept).as_factor()
    _check_arm_count(arms, "treatment")
    seen = np.zeros((len(strata.levels or ()), len(arms.levels or ())), bool)
    seen[strata.codes[kept], arms.codes] = True
    return seen.sum(axis=1)[strata.codes] < seen.shape[1]


def _singletons(factors: Sequence[Column], kept: np.ndarray) -> np.ndarray:
    alone = np.zeros(len(kept), bool)
    for factor in factors:
        codes = factor.codes[kept]
        alone[kept] |= np.bincount(codes)[codes] == 1
    return alone


def _cluster_codes(cluster: Column) -> np.ndarray:
    codes = np.unique(cluster.values, return_inverse=True)[1]
    if codes.max() == 0:
        raise CflstatError(
            f"The rows form one cluster of {cluster.name!r}, so their sampling error is unknown."
            f" Cluster at a finer level, or leave {arg('cluster')} out."
        )
    return codes


def _check_arm_count(factor: Column, role: str) -> None:
    levels = factor.levels or ()
    if len(levels) < 2:
        raise CflstatError(
            f"The {role} {factor.name!r} has one arm ({levels[0]!r}): it is constant in the rows"
            " used, so nothing can be compared. Include rows from another arm."
        )
    if len(levels) > (most := 2 if role == "instrument" else MAX_ARMS):
        raise CflstatError(
            f"The {role} {factor.name!r} takes {len(levels):,} values; the limit is {most}."
            " Recode it into arms, for example at a threshold."
        )


def _arms(column: Column, study: Study, table: Table) -> Column:
    factor = column.as_factor()
    _check_arm_count(factor, "treatment")
    if study.reference is not None:
        return _starting_with(named_arm(factor, study.reference, table), factor)
    control, caution = control_arm(factor, table)
    if caution:
        warnings.warn(caution, CflstatWarning, stacklevel=4)
    return _starting_with(control, factor)


def _instrument(column: Column, table: Table) -> Column:
    """Either order gives the same effect on compliers, so an unclear one is no fault."""
    factor = column.as_factor()
    _check_arm_count(factor, "instrument")
    with suppress(CflstatError):
        return _starting_with(control_arm(factor, table)[0], factor)
    return factor


def _starting_with(level: str, factor: Column) -> Column:
    return factor.with_levels(tuple(dict.fromkeys((level, *(factor.levels or ())))))
