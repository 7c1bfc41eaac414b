"""Who is compared with whom, and the weights that follow."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.matching.plan import Plan


@dataclass(frozen=True, eq=False)
class Design:
    """Arrays over the complete rows. `pairs` is pairs by (focal row, partner)."""

    plan: Plan
    treated: np.ndarray
    sampling: np.ndarray
    eligible: np.ndarray
    score: np.ndarray | None
    chance: np.ndarray | None
    pairs: np.ndarray | None = None
    subclass: np.ndarray | None = None

    def within(self, rows: np.ndarray) -> Design:
        """The design as it stands for the marked rows: a pair that loses one side is gone."""
        pairs = None if self.pairs is None else self.pairs[rows[self.pairs].all(axis=1)]
        return replace(self, eligible=self.eligible & rows, pairs=pairs)

    def check_unsplit(self, groups: list[np.ndarray]) -> None:
        for rows in groups if self.pairs is not None else ():
            if (rows[self.pairs].sum(axis=1) == 1).any():
                raise CflstatError(
                    f"Pairs cross the groups of {arg('by')}, so the arms are not matched within"
                    f" them. Match again with these groups in {arg('exact')}, or use cfl(formula,"
                    " match)."
                )

    @cached_property
    def partner_counts(self) -> np.ndarray:
        """How many partners each focal row has."""
        assert self.pairs is not None
        return np.bincount(self.pairs[:, 0], minlength=len(self.treated))

    @cached_property
    def weights(self) -> np.ndarray:
        """Matching weights, with mean 1 among the matched rows of each arm."""
        weights = self._raw_weights()
        for arm in (self.treated, ~self.treated):
            if total := arm @ weights:
                weights *= np.where(arm, np.count_nonzero(arm & (weights > 0)) / total, 1)
        return weights

    @cached_property
    def mass(self) -> np.ndarray:
        """Matching weights times sampling weights."""
        return self.weights * self.sampling

    @cached_property
    def target(self) -> np.ndarray:
        """Each row's weight in the population that the effect describes."""
        if self.plan.estimand == "overlap":
            return self.mass
        counted = self.weights > 0 if self.pairs is None else self.partner_counts > 0
        return self.sampling * (counted & np.isin(self.treated, self.plan.focal_arms))

    @cached_property
    def small_sets(self) -> np.ndarray | None:
        """A number for each row's matched set, the same whichever other sets are present.

        Sets that share a row are one. Weights and large subclasses make no sets.
        """
        if self.pairs is None:
            return self.subclass if self.plan.method == "sets" else None
        if self.plan.replace:
            return linked(self.pairs[:, 0], self.pairs[:, 1], len(self.treated))
        labels = np.arange(len(self.treated))
        labels[self.pairs[:, 1]] = self.pairs[:, 0]
        return labels

    @cached_property
    def sets(self) -> np.ndarray:
        """Each row's matched set or subclass, counted from 0; -1 if it is unmatched."""
        labels = self.subclass if self.small_sets is None else self.small_sets
        assert labels is not None
        matched = self.weights > 0
        used = np.bincount(labels[matched], minlength=labels.max() + 1) > 0
        return np.where(matched, (used.cumsum() - 1)[labels], -1)

    def _raw_weights(self) -> np.ndarray:
        treated, estimand = self.treated, self.plan.estimand
        if self.pairs is not None:
            focal, partner = self.pairs.T
            served = np.bincount(partner, 1 / self.partner_counts[focal], len(treated))
            return served + (self.partner_counts > 0).astype(float)
        if self.subclass is None:
            assert self.chance is not None
            chance, usable = self.chance, self.eligible
        else:
            sides = [np.bincount(self.subclass, self.eligible & arm) for arm in (treated, ~treated)]
            chance = (sides[0] / np.maximum(sides[0] + sides[1], 1e-300))[self.subclass]
            usable = self.eligible & (chance > 0) & (chance < 1)
        own = np.where(treated, chance, 1 - chance)
        tilt = {"ATT": chance, "ATC": 1 - chance, "ATE": 1.0, "overlap": chance * (1 - chance)}
        return np.divide(tilt[estimand], own, out=np.zeros(len(own)), where=usable)


def linked(first: np.ndarray, second: np.ndarray, nodes: int) -> np.ndarray:
    """Each node's connected component, given the two ends of each link."""
    links = coo_array((np.ones(len(first), bool), (first, second)), (nodes, nodes))
    return connected_components(links, directed=False)[1]


def common_support(score: np.ndarray, treated: np.ndarray, discard: str) -> np.ndarray:
    """The rows that remain once the named arms lose those outside the other arm's range."""
    kept = np.ones(len(score), bool)
    for name, arm in (("treated", treated), ("control", ~treated)):
        if discard in (name, "both"):
            kept &= ~arm | ((score[~arm].min() <= score) & (score <= score[~arm].max()))
    return kept


def subclassify(
    score: np.ndarray, treated: np.ndarray, eligible: np.ndarray, plan: Plan
) -> np.ndarray:
    """Cut at quantiles of the focal rows' scores. A subclass that lacks an arm joins the next."""
    focal = np.isin(treated, plan.focal_arms)
    cuts = np.quantile(score[focal], np.linspace(0, 1, plan.subclass + 1)[1:-1])
    raw = np.searchsorted(cuts, score, side="right")
    present = [
        np.bincount(raw[eligible & arm], minlength=plan.subclass) > 0 for arm in (treated, ~treated)
    ]
    merged, current, seen = np.zeros(plan.subclass, np.intp), 0, np.zeros(2, bool)
    for at, arms in enumerate(np.transpose(present)):
        merged[at], seen = current, seen | arms
        if seen.all():
            current, seen = current + 1, np.zeros(2, bool)
    return np.minimum(merged, max(current - 1, 0))[raw]
