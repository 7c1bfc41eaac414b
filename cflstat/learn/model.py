"""A finished rule for assigning macrostates. Using it needs no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cflstat._base.runtime import chunks, in_threads
from cflstat.learn.features import Features, out_of_fold_mean
from cflstat.learn.partition import Partition, group_means
from cflstat.learn.predictors import Predictor

_CHUNK = 8_192

type Embedding = Callable[[Features], np.ndarray]


@dataclass(frozen=True)
class Information:
    """What held-out rows say of a grouping.

    `signal`: the covariates predict the outcome. `kept`: the share of that information which
    the groups keep. `sliced`: distributions clearly still vary within the groups.
    """

    signal: bool
    kept: float | None
    sliced: bool


@dataclass(frozen=True, eq=False)
class Grouping:
    """A predictor places each row at a point, and a partition gives that point's group."""

    predictor: Predictor
    partition: Partition

    @property
    def k(self) -> int:
        return self.partition.k

    def label(self, features: Features) -> np.ndarray:
        """Each row's group, counted from 0."""

        def label(rows: slice) -> np.ndarray:
            return self.partition.label(self.predictor.embed(features.take(rows)))

        return np.concatenate(list(in_threads(label, chunks(len(features), _CHUNK))))

    def ordered(self, labels: np.ndarray, ranking: np.ndarray, weights: np.ndarray) -> Grouping:
        """Without its empty groups, and numbered by rising mean of `ranking`."""
        filled = np.unique(labels)
        means = group_means(ranking[:, None], labels, self.k, weights)[filled, 0]
        order = filled[np.argsort(means, kind="stable")]
        return replace(self, partition=self.partition.keeping(order))


@dataclass(frozen=True, eq=False)
class Learned:
    """A grouping, and the ensemble behind it.

    `members` builds the ensemble's models on demand, since only out-of-fold labels need them.
    `held_out` is members by training rows, and marks the rows that each member never trained on.
    """

    grouping: Grouping
    members: Callable[[], Sequence[Embedding]]
    held_out: np.ndarray
    information: Information | None

    def out_of_fold(
        self, features: Features, training_row: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """The group that the one partition gives to a prediction made without the row's unit.

        `training_row` is, for each row, some training row of the same unit. Where it is -1, no
        model saw the unit, and the final label in `labels` stands.
        """
        trained_on = np.flatnonzero(training_row >= 0)
        members = self.members()
        result = labels.copy()

        def relabel(chunk: slice) -> None:
            rows = trained_on[chunk]
            held_out = self.held_out[:, training_row[rows]]
            points = out_of_fold_mean(members, features.take(rows), held_out)
            result[rows] = self.grouping.partition.label(points)

        list(in_threads(relabel, chunks(len(trained_on), _CHUNK)))
        return result
