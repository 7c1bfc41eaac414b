"""Who is compared with whom, and the weights that follow."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cflstat.matching.plan import Plan

# Past this share of the matched rows in one unit, too few units are left to split into folds.
_LARGEST_UNIT_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Design:
    """A match, as arrays over the complete rows. With neither pairs nor subclasses it weights.

    Attributes
    ----------
    plan
        The user's choices.
    treated
        Whether each row is treated.
    sampling_weights
        The sampling weights.
    eligible
        Whether each row is within the common support.
    score
        The score on the matching scale. None for Mahalanobis distance alone.
    propensity
        The propensity score as a probability. None without a score, and for MatchIt's.
    pairs
        Pairs by (focal row, partner). A focal row's pairs are adjacent.
    subclass
        Each row's subclass, counted from 0.
    """

    plan: Plan
    treated: np.ndarray
    sampling_weights: np.ndarray
    eligible: np.ndarray
    score: np.ndarray | None
    propensity: np.ndarray | None
    pairs: np.ndarray | None = None
    subclass: np.ndarray | None = None

    def within(self, rows: np.ndarray) -> Design:
        """The design as it stands for the marked rows: a pair that loses one side is gone."""
        pairs = None if self.pairs is None else self.pairs[rows[self.pairs].all(axis=1)]
        return replace(self, eligible=self.eligible & rows, pairs=pairs)

    def splits_a_pair(self, rows: np.ndarray) -> bool:
        """Whether any pair has just one side among the marked rows."""
        if self.pairs is None:
            return False
        return bool((rows[self.pairs].sum(axis=1) == 1).any())

    @cached_property
    def focal(self) -> np.ndarray:
        """Whether each row is in an arm over which the estimand averages."""
        return np.isin(self.treated, self.plan.focal_arms)

    @cached_property
    def matched(self) -> np.ndarray:
        return self.weights > 0

    @cached_property
    def partner_counts(self) -> np.ndarray:
        """How many partners each focal row has."""
        assert self.pairs is not None
        return np.bincount(self.pairs[:, 0], minlength=len(self.treated))

    @cached_property
    def weights(self) -> np.ndarray:
        """Matching weights, with mean 1 among the matched rows of each arm, as in MatchIt."""
        weights = self._balancing_weights() if self.pairs is None else self._pair_weights()
        for in_arm in (self.treated, ~self.treated):
            total = in_arm @ weights
            if total > 0:
                matched_rows = np.count_nonzero(in_arm & (weights > 0))
                weights *= np.where(in_arm, matched_rows / total, 1)
        return weights

    @cached_property
    def analysis_weights(self) -> np.ndarray:
        """Matching weights times sampling weights: the weights of every analysis."""
        return self.weights * self.sampling_weights

    @cached_property
    def target_weights(self) -> np.ndarray:
        """Each row's weight in the population that the effect describes."""
        if self.plan.estimand == "overlap":
            return self.analysis_weights
        has_comparison = self.matched if self.pairs is None else self.partner_counts > 0
        return self.sampling_weights * (self.focal & has_comparison)

    @property
    def keeps_every_focal_row(self) -> bool:
        """If not, the effect describes the matched rows only."""
        return bool((self.target_weights[self.focal] > 0).all())

    @cached_property
    def small_sets(self) -> np.ndarray | None:
        """A number for each row's matched set, the same whichever other sets are present.

        Sets that share a row are one. Weights and large subclasses make no sets.
        """
        if self.pairs is None:
            return self.subclass if self.plan.method == "sets" else None
        focal, partner = self.pairs.T
        if self.plan.replace:
            return _components(focal, partner, len(self.treated))
        labels = np.arange(len(self.treated))
        labels[partner] = focal
        return labels

    @cached_property
    def sets(self) -> np.ndarray:
        """Each row's matched set or subclass, counted from 0; -1 if it is unmatched."""
        labels = self.subclass if self.small_sets is None else self.small_sets
        assert labels is not None
        is_used = np.bincount(labels[self.matched], minlength=labels.max() + 1) > 0
        renumbered = is_used.cumsum() - 1
        return np.where(self.matched, renumbered[labels], -1)

    def independent_units(self, clusters: np.ndarray | None) -> np.ndarray | None:
        """Each row's unit, such that no unit splits a matched set or a cluster.

        None if there are no small sets, or if they chain too many rows into one unit.
        """
        if self.small_sets is None:
            return None
        units = self.sets
        if clusters is not None:
            # A graph whose nodes are the sets and then the clusters. Each matched row is an edge.
            set_count = units.max() + 1
            cluster_nodes = set_count + clusters[self.matched]
            nodes = set_count + clusters.max() + 1
            units = _components(units[self.matched], cluster_nodes, nodes)[units]
        if np.bincount(units[self.matched]).max() > _LARGEST_UNIT_SHARE * self.matched.sum():
            return None
        return units

    def _pair_weights(self) -> np.ndarray:
        """w_j = 1{j has a partner} + sum 1 / k_i, over the focal rows i that j is a partner of.

        k_i counts the partners of i. This is 1 + K / M of Abadie and Imbens (2006).
        """
        assert self.pairs is not None
        focal, partner = self.pairs.T
        as_partner = np.bincount(partner, 1 / self.partner_counts[focal], len(self.treated))
        return as_partner + (self.partner_counts > 0).astype(float)

    def _balancing_weights(self) -> np.ndarray:
        """w = h(e) / e if treated, and h(e) / (1 - e) if not (Li, Morgan and Zaslavsky 2018).

        e is the propensity score, or with subclasses the treated share of the row's subclass
        (Hong 2010). h is the estimand's `tilting_function`.
        """
        if self.subclass is None:
            assert self.propensity is not None
            propensity, usable = self.propensity, self.eligible
        else:
            treated_rows = np.bincount(self.subclass, self.eligible & self.treated)
            all_rows = np.bincount(self.subclass, self.eligible)
            propensity = (treated_rows / np.maximum(all_rows, 1))[self.subclass]
            usable = self.eligible & (propensity > 0) & (propensity < 1)
        arm_probability = np.where(self.treated, propensity, 1 - propensity)
        tilting = tilting_function(propensity, self.plan.estimand)
        return np.divide(tilting, arm_probability, out=np.zeros(len(usable)), where=usable)


def tilting_function(propensity: np.ndarray, estimand: str) -> np.ndarray:
    """h(e): the density of the estimand's population, relative to that of all rows."""
    match estimand:
        case "ATE":
            return np.ones_like(propensity)
        case "ATT":
            return propensity
        case "ATC":
            return 1 - propensity
        case "overlap":
            return propensity * (1 - propensity)
    raise ValueError(estimand)


def log_tilting_derivative(propensity: np.ndarray, estimand: str) -> np.ndarray:
    """d log h(e) / d logit(e), for the h of `tilting_function`."""
    match estimand:
        case "ATE":
            return np.zeros_like(propensity)
        case "ATT":
            return 1 - propensity
        case "ATC":
            return -propensity
        case "overlap":
            return 1 - 2 * propensity
    raise ValueError(estimand)


def _components(first: np.ndarray, second: np.ndarray, nodes: int) -> np.ndarray:
    """Each node's connected component, given the two ends of each edge."""
    edges = coo_array((np.ones(len(first), bool), (first, second)), (nodes, nodes))
    return connected_components(edges, directed=False)[1]
