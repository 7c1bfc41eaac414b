"""The design of a study: the columns that the user names for it, and their values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cflstat.data.account import RowFilter
from cflstat.data.column import Column, label
from cflstat.data.table import Table
from cflstat.errors import CflstatError


@dataclass(frozen=True)
class Study:
    """The design, as names of columns. `estimand` is that of the match, if rows are `matched`."""

    treatment: str | None = None
    reference: str | None = None
    propensity: str = "estimate"
    strata: tuple[str, ...] = ()
    cluster: str | None = None
    weights: str | None = None
    instrument: str | None = None
    absorb: tuple[str, ...] = ()
    matched: bool = False
    estimand: str | None = None

    @property
    def default_estimand(self) -> str:
        """Overlap weights keep the errors of an estimated propensity small."""
        estimated = self.propensity == "estimate" and not self.absorb
        return self.estimand or ("overlap" if estimated else "ATE")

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


@dataclass(frozen=True, eq=False)
class StudyColumns:
    """A study's columns, over all rows of a table."""

    treatment: Column | None
    instrument: Column | None
    weights: Column | None
    cluster: Column | None
    strata: Column | None
    propensity: Column | None
    absorb: tuple[Column, ...]

    @classmethod
    def read(cls, table: Table, study: Study) -> "StudyColumns":
        return cls(
            table.labels(study.treatment) if study.treatment else None,
            table.labels(study.instrument) if study.instrument else None,
            read_weights(table, study.weights),
            table.factor(study.cluster) if study.cluster else None,
            crossed([table.factor(name) for name in study.strata]),
            _numbers(table, study.propensity_column, "propensity"),
            tuple(table.factor(name) for name in study.absorb),
        )

    @property
    def assigned(self) -> Column | None:
        return self.treatment if self.instrument is None else self.instrument

    def drop_incomplete(self, rows: RowFilter, outcomes: Sequence[Column]) -> None:
        own = [self.treatment, self.instrument, self.weights, self.cluster, self.strata]
        rows.drop_missing([*outcomes, *own, self.propensity, *self.absorb])
        if self.weights is not None:
            rows.drop(self.weights.values == 0, "with zero weight")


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


def checked_chances(column: Column) -> np.ndarray:
    if outside := int(((column.values <= 0) | (column.values >= 1)).sum()):
        raise CflstatError(
            f"The propensity {column.name!r} is not strictly between 0 and 1 in {outside:,} rows,"
            " which have no overlap between the arms. Remove those rows or correct the column."
        )
    return column.values
