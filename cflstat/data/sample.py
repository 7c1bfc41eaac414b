"""The rows that an analysis uses, with the design of the study that produced them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from cflstat.data.column import Column, label
from cflstat.data.table import Table
from cflstat.errors import CflstatError, listing
from cflstat.limits import MAX_ARMS

MOST_BUNDLES = 100_000
_CONTROL_NAMES = {"control", "placebo", "untreated"}


@dataclass(frozen=True)
class Study:
    """The design, as names of columns."""

    treatment: str | None = None
    reference: str | None = None
    propensity: str = "estimate"
    strata: tuple[str, ...] = ()
    cluster: str | None = None
    weights: str | None = None
    instrument: str | None = None
    absorb: tuple[str, ...] = ()
    matched: bool = False

    @property
    def propensity_column(self) -> str | None:
        return None if self.propensity in ("estimate", "design") else self.propensity

    @property
    def columns(self) -> list[str]:
        single = (self.treatment, self.cluster, self.weights, self.instrument)
        named = (*single, self.propensity_column, *self.strata, *self.absorb)
        return [name for name in named if name is not None]


def describe_study(table: Table, **options: Any) -> Study:
    """Check the user's design options against the table."""
    for name in ("strata", "absorb"):
        given = options.get(name)
        many = isinstance(given, list | tuple)
        options[name] = () if given is None else tuple(given or ()) if many else (given,)
    for name, given in options.items():
        values = given if name in ("strata", "absorb") else [given]
        if name != "reference" and not all(isinstance(value, str | None) for value in values):
            raise CflstatError(
                f"{name}= takes the name of a column. Add the values to the data and name them."
            )
    if options.get("reference") is not None:
        options["reference"] = label(options["reference"])
    study = Study(**{name: given for name, given in options.items() if given is not None})
    if study.propensity_column not in (None, *table.names):
        raise CflstatError(
            f"propensity={study.propensity!r} is not 'estimate', 'design' or a column of the data."
        )
    for name in study.columns:
        table.require(name)
    if study.treatment is None:
        for name in ("reference", "propensity", "strata", "instrument", "absorb"):
            if getattr(study, name) != getattr(Study, name):
                raise CflstatError(f"{name}= describes a treatment. Name one with treatment=.")
    if study.absorb and study.cluster is None:
        return replace(study, cluster=study.absorb[0])  # a unit's rows are not independent
    return study


@dataclass(frozen=True)
class RowAccount:
    """What became of every row of the table."""

    total: int
    dropped: dict[str, int]

    @property
    def used(self) -> int:
        return self.total - sum(self.dropped.values())

    def __str__(self) -> str:
        text = f"{self.used:,} of {self.total:,} used"
        reasons = [f"{rows:,} {reason}" for reason, rows in self.dropped.items()]
        return f"{text}; dropped: {', '.join(reasons)}" if reasons else text


@dataclass(frozen=True, eq=False)
class Sample:
    """Arrays over the rows in use. The treatment's first level is the control arm."""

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
    def units(self) -> np.ndarray:
        """Each row's independent unit, numbered from 0: its cluster, or the row itself."""
        return np.arange(len(self)) if self.clusters is None else self.clusters

    @cached_property
    def bundles(self) -> np.ndarray:
        """Units, pooled where there are very many. Their sums show the same sampling error."""
        return self.units % MOST_BUNDLES

    @property
    def stratum(self) -> np.ndarray:
        return np.zeros(len(self), np.intp) if self.strata is None else self.strata.codes

    @property
    def adjusters(self) -> tuple[Column, ...]:
        """What scores adjust for. Strata predict outcomes, but define no macrostate."""
        return self.covariates if self.strata is None else (*self.covariates, self.strata)

    def arm_counts(self, weighted: bool) -> np.ndarray:
        """Strata by assigned arms."""
        arms = len(self.arms) if self.instrument is None else 2
        strata = 1 if self.strata is None else len(self.strata.levels or ())
        cells, weights = self.stratum * arms + self.assigned, self.weights if weighted else None
        return np.bincount(cells, weights, strata * arms).reshape(strata, arms)

    def measures(self) -> list[Column]:
        """The outcomes as numbers: a score for two or ordered levels, else each level's share."""
        columns = []
        for outcome in self.outcomes:
            levels = outcome.levels or ()
            if outcome.ordered and len(levels) > 2:
                columns.append(Column(f"{outcome.name} (level number)", outcome.values + 1))
            else:
                columns += outcome.indicators(drop_first=len(levels) == 2)
        return columns

    def take(self, rows: np.ndarray) -> "Sample":
        def subset(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(column.take(rows) for column in value)
            if isinstance(value, Column):
                return value.take(rows)
            return None if value is None else value[rows]

        taken = {field.name: subset(getattr(self, field.name)) for field in fields(self)}
        if self.clusters is not None:
            taken["clusters"] = np.unique(taken["clusters"], return_inverse=True)[1]
        taken["absorb"] = tuple(factor.as_factor() for factor in taken["absorb"])
        return Sample(**taken)


class RowFilter:
    """Drops rows one reason at a time, so that each is counted once."""

    def __init__(self, total: int) -> None:
        self.kept = np.ones(total, bool)
        self._dropped: dict[str, int] = {}

    def drop(self, rows: np.ndarray, reason: str) -> None:
        if lost := int((rows & self.kept).sum()):
            self._dropped[reason] = self._dropped.get(reason, 0) + lost
            self.kept &= ~rows

    def drop_missing(self, columns: Sequence[Column | None]) -> None:
        for column in columns:
            if column is not None:
                self.drop(column.missing, f"without {column.name}")

    @property
    def account(self) -> RowAccount:
        return RowAccount(len(self.kept), dict(self._dropped))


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
    treatment = table.labels(study.treatment) if study.treatment else None
    instrument = table.labels(study.instrument) if study.instrument else None
    cluster = table.factor(study.cluster) if study.cluster else None
    strata = crossed([table.factor(name) for name in study.strata])
    absorb = [table.factor(name) for name in study.absorb]
    weights = read_weights(table, study.weights)
    propensity = _numbers(table, study.propensity_column, "propensity")

    rows = RowFilter(len(table))
    for reason, lost in (excluded or {}).items():
        rows.drop(lost, reason)
    design = [treatment, instrument, weights, cluster, strata, propensity, *absorb]
    rows.drop_missing([*outcomes, *design, *required])
    if weights is not None:
        rows.drop(weights.values == 0, "with zero weight")
    _drop_incomparable(rows, instrument or treatment, strata, absorb)

    kept = np.flatnonzero(rows.kept)
    subset = slice(None) if rows.kept.all() else kept  # a slice shares memory
    raw_weights = np.ones(len(kept)) if weights is None else weights.values[kept]
    sample = Sample(
        rows=kept,
        outcomes=tuple(checked_outcome(column.take(subset).trimmed()) for column in outcomes),
        covariates=tuple(column.take(subset).trimmed() for column in covariates),
        weights=raw_weights / raw_weights.mean(),
        clusters=None if cluster is None else _cluster_codes(cluster.take(kept)),
        treatment=treatment and _arms(treatment.take(subset), study.reference, "treatment"),
        strata=strata and strata.take(kept).as_factor(),
        propensity=None if propensity is None else _checked_chances(propensity.take(kept)),
        instrument=instrument and _arms(instrument.take(kept), None, "instrument"),
        absorb=tuple(column.take(kept).as_factor() for column in absorb),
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
        rows.drop(_in_incomplete_stratum(strata, assigned, rows.kept), "in strata that lack an arm")
    while absorb and (alone := _singletons(absorb, rows.kept)).any():
        rows.drop(alone, "alone in a fixed effect")
    if not rows.kept.any():
        raise CflstatError(f"No row is left to analyse ({rows.account}). Check those columns.")


def crossed(factors: Sequence[Column]) -> Column | None:
    """One factor whose levels are the observed combinations."""
    if not factors:
        return None
    first, *others = factors
    for other in others:
        left, right = first.levels or (), other.levels or ()
        pairs = Column("", first.values * len(right) + other.values).as_factor()
        cells = (divmod(int(code), len(right)) for code in pairs.levels or ())
        names = tuple(f"{left[a]}, {right[b]}" for a, b in cells)
        first = Column(f"{first.name}, {other.name}", pairs.values, names)
    return first


def checked_outcome(column: Column) -> Column:
    if column.values.min() == column.values.max():
        raise CflstatError(
            f"The outcome {column.name!r} is constant in the rows used, so there is nothing to"
            " explain. Choose an outcome that varies."
        )
    return column


def read_weights(table: Table, name: str | None) -> Column | None:
    weights = _numbers(table, name, "weights")
    if weights is not None and (negative := int((weights.values < 0).sum())):
        raise CflstatError(
            f"The weights {name!r} are negative in {negative:,} rows. Sampling weights are zero or"
            " more: set missing-value codes to missing."
        )
    return weights


def _numbers(table: Table, name: str | None, role: str) -> Column | None:
    column = None if name is None else table.column(name)
    if column is not None and (column.levels is not None or np.isinf(column.values).any()):
        raise CflstatError(
            f"The {role} column {name!r} holds text or infinite values. Make it finite numbers."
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
            " Cluster at a finer level, or leave cluster= out."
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


def _arms(column: Column, reference: str | None, role: str) -> Column:
    factor = column.as_factor()
    _check_arm_count(factor, role)
    levels = factor.levels or ()
    if reference is None:
        reference = next((x for x in levels if x.casefold() in _CONTROL_NAMES), levels[0])
    if reference not in levels:
        raise CflstatError(
            f"reference={reference!r} is not an arm of {column.name!r}."
            f" Choose from {listing(levels, MAX_ARMS)}."
        )
    return factor.with_levels((reference, *(level for level in levels if level != reference)))


def _checked_chances(column: Column) -> np.ndarray:
    if outside := int(((column.values <= 0) | (column.values >= 1)).sum()):
        raise CflstatError(
            f"The propensity {column.name!r} is not strictly between 0 and 1 in {outside:,} rows,"
            " which have no overlap between the arms. Remove those rows or correct the column."
        )
    return column.values
