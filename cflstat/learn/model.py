"""A finished rule for assigning macrostates. Using it needs no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cflstat._base.runtime import chunks, in_threads
from cflstat.learn.features import Features, from_unseen
from cflstat.learn.partition import Partition, group_means
from cflstat.learn.predictors import Predictor

_CHUNK = 8_192
Embedding = Callable[[Features], np.ndarray]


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

    `members` makes its models, which only out-of-fold labels need. `unseen` marks, for each, the
    training rows that it never saw.
    """

    grouping: Grouping
    members: Callable[[], Sequence[Embedding]]
    unseen: np.ndarray
    information: Information | None

    def out_of_fold(self, features: Features, kin: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The group that the one partition gives to a prediction made without the row's unit.

        `kin` is a training row of each row's unit. Where it is -1, no model saw the unit, and
        the final label in `labels` stands.
        """
        seen, found, members = np.flatnonzero(kin >= 0), labels.copy(), self.members()

        def relabel(part: slice) -> None:
            rows = seen[part]
            points = from_unseen(members, features.take(rows), self.unseen[:, kin[rows]])
            found[rows] = self.grouping.partition.label(points)

        list(in_threads(relabel, chunks(len(seen), _CHUNK)))
        return found
