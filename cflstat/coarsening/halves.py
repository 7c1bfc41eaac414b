"""Two-fold cross-fitting: macrostates learned on each half of the rows, to evaluate on the other.

A statistic is computed on each held-out half, and `infer.covariance.average` combines the two.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from cflstat._base.folds import folds_with_every_arm, subsample_rows
from cflstat._base.runtime import stream
from cflstat.data.column import Column
from cflstat.data.sample import Sample
from cflstat.learn.features import Encoder
from cflstat.learn.model import Grouping
from cflstat.macrostates.records import Settings
from cflstat.macrostates.stages import Stages

# Bounds the time of the refits. At this size a share of one half's rows has a standard error
# under 0.003, so further rows would add little.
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
    """`sample` holds these `rows` of the fit's `total_rows`.

    `labels` is halves by rows: every row's macrostate under each of the two `models`.
    """

    rows: np.ndarray
    total_rows: int
    sample: Sample
    settings: Settings
    models: tuple[Half, ...]
    labels: np.ndarray
    k: int


def split_in_halves(sample: Sample, settings: Settings, labels: np.ndarray) -> Halves:
    """Split by whole units, balanced over arms. `labels` are final, and `settings` must fix k."""
    rows = subsample_rows(len(sample), MOST_ROWS)
    subsample = sample.take(rows)
    folds = folds_with_every_arm(
        subsample.units, subsample.assigned, 2, stream(settings.seed, "halves")
    )
    models = tuple(learn_half(subsample, settings, labels[rows], folds == fold) for fold in (0, 1))
    return Halves(
        rows=rows,
        total_rows=len(sample),
        sample=subsample,
        settings=settings,
        models=models,
        labels=np.array([half.label(subsample.covariates) for half in models]),
        k=_fixed_k(settings),
    )


def learn_half(
    sample: Sample, settings: Settings, final_labels: np.ndarray, held_out: np.ndarray
) -> Half:
    """Learn macrostates without the `held_out` rows.

    They are numbered to agree with `final_labels` on as many training rows as possible, which is
    a linear assignment problem on the confusion matrix.
    """
    k = _fixed_k(settings)
    stages = Stages(sample.take(np.flatnonzero(~held_out)), settings)
    grouping = stages.macrostates().grouping
    cells = grouping.label(stages.features) * k + final_labels[~held_out]
    confusion = np.bincount(cells, minlength=k * k).reshape(k, k)
    _, numbers = linear_sum_assignment(confusion, maximize=True)
    renumbered = replace(grouping, partition=grouping.partition.renamed(numbers))
    return Half(held_out, stages.encoder, renumbered)


def _fixed_k(settings: Settings) -> int:
    assert settings.options.k is not None
    return settings.options.k
