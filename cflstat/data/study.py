"""The columns that the user names for a study, and their values. See `designs` for their use."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.data.account import RowFilter
from cflstat.data.column import Column, crossed, label
from cflstat.data.formula.options import crossings
from cflstat.data.table import Table


@dataclass(frozen=True)
class Study:
    """The design, as names of columns. `estimand` is that of the match, if rows are `matched`.

    A cluster or an absorbed effect may be several columns crossed, which `crossings` lists by name.
    """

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
    crossings: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def propensity_column(self) -> str | None:
        return None if self.propensity in ("estimate", "design") else self.propensity

    @property
    def columns(self) -> list[str]:
        single = (self.treatment, self.cluster, self.weights, self.instrument)
        named = (*single, self.propensity_column, *self.strata, *self.absorb)
        return [part for name in filter(None, named) for part in self.crossings.get(name, [name])]

    def factor(self, name: str, table: Table) -> Column:
        """The cluster or absorbed effect of this name."""
        parts = [table.factor(part) for part in self.crossings.get(name, [name])]
        return replace(crossed(parts), name=name)


def describe_study(table: Table, **options: Any) -> Study:
    """Check the user's design options against the table."""
    options = {name: given for name, given in options.items() if given is not None}
    terms: dict[str, list[tuple[str, ...]]] = {}
    for name, given in options.items():
        several = name in ("strata", "absorb", "cluster")
        values = given if several and isinstance(given, list | tuple) else [given]
        if name != "reference" and not all(isinstance(value, str) and value for value in values):
            raise CflstatError(
                f"{arg(name)} takes the name of a column. Add the values to the data and name them."
            )
        if several:
            named = (term for value in values for term in crossings(value, table, name))
            terms[name] = list(dict.fromkeys(named))
    options |= _crossed_options(**terms)
    if "reference" in options:
        options["reference"] = label(options["reference"])
    study = Study(**options)
    if study.propensity_column not in (None, *table.names):
        raise CflstatError(
            f"{arg('propensity', study.propensity)} is not 'estimate', 'design' or a column of the"
            " data."
        )
    for name in study.columns:
        table.require(name)
    if study.treatment is None:
        for name in ("reference", "propensity", "strata", "instrument", "absorb"):
            if getattr(study, name) != getattr(Study, name):
                raise CflstatError(
                    f"{arg(name)} describes a treatment. Name one with {arg('treatment')}."
                )
    if study.absorb and study.cluster is None:
        return replace(study, cluster=study.absorb[0])  # a unit's rows are not independent
    return study


def _crossed_options(
    strata: Sequence[tuple[str, ...]] = (),
    absorb: Sequence[tuple[str, ...]] = (),
    cluster: Sequence[tuple[str, ...]] = (),
) -> dict[str, Any]:
    """A study's fields, from the columns of each term. Strata are always crossed."""
    if len(cluster) > 1:
        raise CflstatError(
            f"{arg('cluster')} takes one grouping, and two-way clustering is not offered. Name the"
            f" coarser column, or cluster by their cells with {':'.join(sum(cluster, ()))!r}."
        )
    return {
        "strata": tuple(dict.fromkeys(sum(strata, ()))),
        "absorb": tuple(":".join(term) for term in absorb),
        "cluster": ":".join(cluster[0]) if cluster else None,
        "crossings": {":".join(term): term for term in (*absorb, *cluster) if len(term) > 1},
    }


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
    def read(cls, table: Table, study: Study) -> StudyColumns:
        return cls(
            table.labels(study.treatment) if study.treatment else None,
            table.labels(study.instrument) if study.instrument else None,
            read_weights(table, study.weights),
            study.factor(study.cluster, table) if study.cluster else None,
            crossed([table.factor(name) for name in study.strata]) if study.strata else None,
            _numbers(table, study.propensity_column, "propensity"),
            tuple(study.factor(name, table) for name in study.absorb),
        )

    @property
    def assigned(self) -> Column | None:
        return self.treatment if self.instrument is None else self.instrument

    def drop_incomplete(self, rows: RowFilter, outcomes: Sequence[Column]) -> None:
        design = [self.treatment, self.instrument, self.weights, self.cluster, self.strata]
        rows.drop_missing([*outcomes, *design, self.propensity, *self.absorb])
        if self.weights is not None:
            rows.drop(self.weights.values == 0, "with zero weight")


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


def checked_propensity(column: Column) -> np.ndarray:
    if outside := int(((column.values <= 0) | (column.values >= 1)).sum()):
        raise CflstatError(
            f"The propensity {column.name!r} is not strictly between 0 and 1 in {outside:,} rows,"
            " which have no overlap between the arms. Remove those rows or correct the column."
        )
    return column.values
