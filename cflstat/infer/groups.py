"""The groups of rows that estimates are about."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Groups:
    """`labels` count from 0 to k - 1, with -1 for a row in no group.

    Groups that were learned from these rows' outcomes also have `out_of_fold`: the label that the
    same partition gives to a prediction made without the row. `from_effects` says that they were
    learned from the scores themselves.
    """

    labels: np.ndarray
    k: int
    out_of_fold: np.ndarray | None = None
    from_effects: bool = False

    @property
    def scored(self) -> np.ndarray:
        """The labels under which the rows' own outcomes may be averaged."""
        return self.labels if self.out_of_fold is None else self.out_of_fold

    @property
    def sizes(self) -> np.ndarray:
        return group_sums(self.labels, self.k)

    def take(self, rows: np.ndarray) -> Groups:
        out_of_fold = None if self.out_of_fold is None else self.out_of_fold[rows]
        return replace(self, labels=self.labels[rows], out_of_fold=out_of_fold)


def group_sums(labels: np.ndarray, k: int, values: np.ndarray | None = None) -> np.ndarray:
    """The sum of `values` in each group, or without them its number of rows."""
    return np.bincount(labels.astype(np.intp) + 1, values, k + 1)[1:]


def dummies(labels: np.ndarray, k: int) -> np.ndarray:
    """Rows by groups."""
    return (labels[:, None] == np.arange(k)).astype(float)
