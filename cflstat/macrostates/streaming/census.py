"""What must be known of all rows before any is drawn: counts, and the levels of factors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_LEVELS
from cflstat._base.runtime import child_seed, stream
from cflstat._base.spelling import arg
from cflstat.data.account import RowFilter
from cflstat.data.column import Column
from cflstat.data.formula.syntax import quote
from cflstat.data.study import StudyColumns
from cflstat.data.table import Table
from cflstat.macrostates.records import Settings
from cflstat.macrostates.streaming.passes import bundles_of, total


@dataclass(frozen=True, eq=False)
class Census:
    """`strata` and `bundles` have the rows and weight of each assigned arm, by its name."""

    lengths: list[int]
    levels: dict[str, list[str]]
    strata: pd.DataFrame
    bundles: pd.DataFrame

    def __add__(self, other: Census) -> Census:
        levels = {
            name: _limited(name, [*self.levels.get(name, ()), *other.levels.get(name, ())])
            for name in self.levels | other.levels
        }
        strata, bundles = (
            pd.concat(pair).groupby(level=[0, 1]).sum()
            for pair in ((self.strata, other.strata), (self.bundles, other.bundles))
        )
        return Census(self.lengths + other.lengths, levels, strata, bundles)

    @property
    def starts(self) -> list[int]:
        return np.cumsum([0, *self.lengths[:-1]]).tolist()


def take_census(partitions: Sequence[Any], settings: Settings) -> Census:
    return total(partial(_count, settings), partitions)


def cluster_bundles(cluster: Column, seed: int) -> np.ndarray:
    """Each row's bundle, from its cluster's name."""
    names = np.array([*(cluster.levels or ()), ""], object)
    return bundles_of(names, child_seed(stream(seed, "bundles")))[cluster.codes]


def _count(settings: Settings, partition: pd.DataFrame) -> Census:
    table, rows = Table(partition), RowFilter(len(partition))
    formula, given = settings.formula, StudyColumns.read(table, settings.study)
    numbers = {quote(str(name)) for name, kind in partition.dtypes.items() if kind.kind in "biuf"}
    # The levels of cut(x, c(0, median(x), 9)) are settled by the rows drawn, not by a partition.
    fixed = [
        text
        for text in (*formula.outcomes, *formula.variables)
        if text not in numbers and not formula.expressions[text].summarises
    ]

    def evaluated(texts: Iterable[str]) -> list[Column]:
        unchecked = replace(formula, memory={}, fitted=True)  # a partition may lack any level
        return [one for text in texts if len(table) for one in unchecked.columns(text, table)]

    given.drop_incomplete(rows, evaluated(formula.outcomes))
    kept = np.flatnonzero(rows.kept)
    columns = [*evaluated(fixed), given.treatment, given.instrument, given.strata]
    factors = [one.take(kept).as_factor() for one in columns if one is not None and one.levels]
    whole = Column("", np.zeros(len(table)), ("",))
    weight = np.ones(len(table)) if given.weights is None else given.weights.values
    arm = whole if given.assigned is None else given.assigned

    def counts(by: pd.Series) -> pd.DataFrame:
        cells = pd.DataFrame({"by": by, "arm": arm.series(), "rows": 1, "weight": weight})
        totals = cells.iloc[kept].groupby(["by", "arm"], observed=True).sum().reset_index()
        return totals.astype({"by": object, "arm": object}).set_index(["by", "arm"])

    units = whole.codes if given.cluster is None else cluster_bundles(given.cluster, settings.seed)
    return Census(
        [len(table)],
        {one.name: _limited(one.name, one.levels or ()) for one in factors},
        counts((whole if given.strata is None else given.strata).series()),
        counts(pd.Series(units)),
    )


def _limited(name: str, levels: Iterable[str]) -> list[str]:
    if len(distinct := list(dict.fromkeys(levels))) > MAX_LEVELS:
        raise CflstatError(
            f"{name!r} has over {MAX_LEVELS:,} levels, which is the limit. If it is an id, leave"
            f" it out or pass it as {arg('cluster')}. Otherwise merge levels."
        )
    return distinct
