"""Macrostates learned on each half of the rows, for questions that the other half answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from cflstat._base.folds import deal_covering, scatter
from cflstat._base.runtime import stream
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.learn.features import Encoder
from cflstat.learn.model import Grouping
from cflstat.macrostates.records import Settings
from cflstat.macrostates.stages import Stages

# More rows than this would narrow no interval that matters, and only take longer.
MOST_ROWS = 60_000


@dataclass(frozen=True, eq=False)
class Half:
    """A model of the rows that are not `held_out`, numbered as the final macrostates are."""

    held_out: np.ndarray
    encoder: Encoder
    grouping: Grouping

    def label(self, covariates: Sequence[Column]) -> np.ndarray:
        return self.grouping.label(self.encoder.transform(covariates))


@dataclass(frozen=True, eq=False)
class Halves:
    """`sample` is the fit's at `rows`; `labels` is halves by rows, under each half's model."""

    rows: np.ndarray
    sample: Sample
    settings: Settings
    models: tuple[Half, ...]
    labels: np.ndarray
    k: int
    note: str


def split_in_halves(sample: Sample, settings: Settings, labels: np.ndarray) -> Halves:
    """`settings` must fix k."""
    rows = scatter(len(sample), MOST_ROWS)
    some, k = sample.take(rows), int(settings.options.k or 1)
    side = deal_covering(some.units, some.assigned, 2, stream(settings.seed, "halves"))
    models = tuple(learn_half(some, settings, labels[rows], side == one) for one in (0, 1))
    note = "Each half of the rows is judged by what was learned from the other half."
    note += f" {len(rows):,} rows drawn at random are used." * (len(rows) < len(sample))
    found = np.array([half.label(some.covariates) for half in models])
    return Halves(rows, some, settings, models, found, k, note)


def learn_half(sample: Sample, settings: Settings, final: np.ndarray, held_out: np.ndarray) -> Half:
    stages = Stages(sample.take(np.flatnonzero(~held_out)), settings)
    grouping, k = stages.macrostates().grouping, int(settings.options.k or 1)
    both = np.bincount(grouping.label(stages.features) * k + final[~held_out], minlength=k * k)
    names = linear_sum_assignment(both.reshape(k, k), maximize=True)[1]
    renamed = replace(grouping, partition=grouping.partition.renamed(names))
    return Half(held_out, stages.encoder, renamed)
