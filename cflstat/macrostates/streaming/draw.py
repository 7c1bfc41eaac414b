"""Which rows of a partitioned table the models learn from."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, listing
from cflstat._base.folds import MOST_TRAINING_ROWS, SCORE_FOLDS
from cflstat._base.runtime import child_seed, stream
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.data.table import Table
from cflstat.macrostates.records import Settings
from cflstat.macrostates.streaming.census import Census, cluster_bundles, take_census
from cflstat.macrostates.streaming.passes import BUNDLES, bundles_of, total, uniform_hash

# Up to half are set aside, and both parts need enough to estimate a variance.
_FEWEST_CLUSTERS = 20
_MOST_SET_ASIDE = 0.5
# Large clusters are thinned, so that the models see up to this many, but at most a fifth of all.
_WANTED_CLUSTERS = 200
_WANTED_SHARE = 0.2
# The learning rows need a cluster of each arm in every fold, and what `check_size` asks in all.
_FEWEST_LEARNING_CLUSTERS = 8


@dataclass(frozen=True, eq=False)
class Selection:
    """A `share` of the rows is drawn: of all, or of those in the `chosen` bundles of clusters."""

    seed: int
    share: float
    chosen: np.ndarray | None = None

    def bundles(self, table: Table, cluster: Column | None) -> np.ndarray:
        if cluster is not None:
            return cluster_bundles(cluster, self.seed)
        return bundles_of(table.index.to_numpy(), child_seed(stream(self.seed, "bundles")))

    def drawn(self, table: Table, cluster: Column | None) -> np.ndarray:
        if self.chosen is None:
            return self._in_share(table)
        return self._in_share(table) & self.chosen[self.bundles(table, cluster)]

    def set_aside(self, table: Table, bundles: np.ndarray) -> np.ndarray:
        """The rows that cannot be scored: those drawn, and all others of their clusters."""
        return self._in_share(table) if self.chosen is None else self.chosen[bundles]

    def _in_share(self, table: Table) -> np.ndarray:
        return (
            uniform_hash(table.index.to_numpy(), child_seed(stream(self.seed, "draw"))) < self.share
        )


@dataclass(frozen=True, eq=False)
class Drawn:
    """`table` holds the rows to learn from, out of the Dask table's delayed `partitions`."""

    partitions: list[Any]
    census: Census
    selection: Selection
    table: Table

    def with_all_levels(self, sample: Sample) -> Sample:
        """The sample, with the levels that only other rows have, so that models accept those."""
        for column in filter(None, (*sample.outcomes, sample.treatment, sample.instrument)):
            if absent := self._absent(column):
                raise CflstatError(
                    f"{column.name!r} is {listing(absent)} in too few rows for any to be among the"
                    f" {len(sample):,} drawn to learn from. Merge it with another level, or remove"
                    " those rows."
                )
        return replace(
            sample,
            covariates=tuple(map(self._widened, sample.covariates)),
            strata=None if sample.strata is None else self._widened(sample.strata),
            partial=True,
        )

    def _absent(self, column: Column) -> list[str]:
        drawn_levels = set(column.levels or ())
        return sorted(
            level for level in self.census.levels.get(column.name, ()) if level not in drawn_levels
        )

    def _widened(self, column: Column) -> Column:
        if column.levels is None or not (absent := self._absent(column)):
            return column
        # Where the new levels belong in an order is unknown.
        return replace(column, levels=(*column.levels, *absent), ordered=False)


def draw_learning_rows(table: Any, settings: Settings) -> Drawn:
    formula, study = settings.formula, settings.study
    if study.treatment is not None:
        settings.design.require_partitions()
    needed = [*formula.outcome_sources, *formula.covariate_sources, *study.columns]
    # Every pass reads these same partitions: Dask would fuse them differently for fewer columns.
    partitions = table[list(dict.fromkeys(needed))].to_delayed()
    census = take_census(partitions, settings)
    selection = _select(census, settings)
    parts = total(partial(_pick, selection, study), partitions, census.starts)
    return Drawn(partitions, census, selection, Table(_joined(parts)))


def _select(census: Census, settings: Settings) -> Selection:
    counts = census.bundles["rows"].unstack(fill_value=0)
    sizes = counts.sum(axis=1).to_numpy()
    if not sizes.sum():
        raise CflstatError("No row has the outcome and every design column. Check those columns.")
    share = min(MOST_TRAINING_ROWS / sizes.sum(), _MOST_SET_ASIDE)
    if settings.study.cluster is None:
        return Selection(settings.seed, share)
    if len(counts) < _FEWEST_CLUSTERS:
        raise CflstatError(
            f"A Dask table needs {_FEWEST_CLUSTERS} clusters, because whole ones are set aside to"
            f" learn from, and {settings.study.cluster!r} has about {len(counts)}. Cluster at a"
            " finer level, or pass a table in memory."
        )
    wanted = max(
        share * len(counts),
        min(_WANTED_CLUSTERS, len(counts) * _WANTED_SHARE),
        SCORE_FOLDS * counts.shape[1],
        _FEWEST_LEARNING_CLUSTERS,
    )
    # Bundles that hold one arm are drawn in the arms' proportions.
    sole_arm = np.where((counts > 0).sum(axis=1) == 1, counts.to_numpy().argmax(axis=1), -1)
    draws = pd.Series(stream(settings.seed, "clusters").random(len(counts))).groupby(sole_arm)
    mid_rank = ((draws.rank() - 0.5) / draws.transform("size")).to_numpy()
    first = np.argsort(mid_rank, kind="stable")[: int(min(wanted, len(counts) * _MOST_SET_ASIDE))]
    chosen = np.isin(np.arange(BUNDLES), counts.index[first].astype(int))
    return Selection(settings.seed, MOST_TRAINING_ROWS / sizes[first].sum(), chosen)


def _pick(selection: Selection, study: Study, partition: pd.DataFrame) -> list[pd.DataFrame]:
    table = Table(partition)
    cluster = study.factor(study.cluster, table) if study.cluster else None
    return [partition[selection.drawn(table, cluster)]]


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Partitions whose categories differ concatenate to plain values, which lose their kind."""
    factors = [name for name, kind in parts[0].dtypes.items() if kind == "category"]
    return pd.concat(parts).astype(dict.fromkeys(factors, "category"))
