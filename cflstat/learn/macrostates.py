"""From predicted distributions to macrostates, with the choice of their number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.folds import MOST_TRAINING_ROWS, subsample_rows
from cflstat._base.limits import MAX_K
from cflstat._base.runtime import child_seed
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.learn.bins import classify, numeric_parts
from cflstat.learn.conditional import FOLDS, fit_conditional
from cflstat.learn.features import Features
from cflstat.learn.information import HeldOutLikelihood, MergePath
from cflstat.learn.model import Grouping, Information, Learned
from cflstat.learn.partition import RESTARTS, Partition, cluster, group_means
from cflstat.learn.predictors import NetworkPredictor, Predictor, probabilities
from cflstat.learn.sharpening import sharpen
from cflstat.learn.task import Options, Task, standardised

# Entropy bins keep the most information about the groups of a pilot fit, whose own bins are
# narrow enough to hide little.
_PILOT_BINS = 20
_PILOT_GROUPS = 6

# The information available is the best held-out gain of the model itself and of clusterings of
# these sizes. With a weak signal, a few clusters can beat the model's noisy probabilities.
_COARSE_BENCHMARK = 2
_FINE_BENCHMARK = 6
# There is a signal if that gain exceeds this many standard errors, and this many nats. Lower
# values would find weaker signals, and more often split pure noise.
_SIGNAL_Z = 1.5
_LEAST_GAIN = 2
# So there is at a score statistic that noise all but never reaches, though folds can double its
# variance.
_SCORE_Z = 4.0

# Merging starts from this many cells, which bounds the k that can be chosen. Given a large k, it
# starts from some more cells than that, so that there is something to merge.
_FINE_CELLS = 12
_SPARE_CELLS = 4
# After a borderline merger, the extra group stays if it adds this many standard errors of gain.
_EXTRA_GROUP_Z = 2
# Groups are slices of a gradient if they keep under this share of the information, and the
# shortfall exceeds this many standard errors.
_COMPLETE_SHARE = 0.985
_SHORTFALL_Z = 1
# A gradient has no true k. It gets the fewest slices that explain this share of the predictions.
_SLICES_EXPLAIN = 0.9
# The search for `epsilon` stops where groups would average fewer rows than this.
_FEWEST_ROWS_A_GROUP = 5

# Held-out gain, in nats, below which moving boundaries would only chase noise.
_SHARPENING_GAIN = 30
# In a smaller trial the out-of-fold groups, which carry the effects, are too rough to gain by it.
_FEWEST_SHARPENED_TRIAL_ROWS = 1_000
# Sharpening mends blur. Groups that keep less information than this lack more than sharp edges.
_SHARE_BEFORE_SHARPENING = 0.9
# On a smooth gradient sharpened boundaries have nowhere to settle, and follow the seed. So they
# are used only if they keep nearly all the information, as true macrostates do.
_SHARE_AFTER_SHARPENING = 0.97
# Lengths of sharpening, relative to the first training. The fine cells are only a step on the way.
_STEPS_FOR_CELLS = 0.6
_STEPS_FOR_GROUPS = 1.2


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A grouping, with the training rows' labels from it and from its `members` out of fold."""

    grouping: Grouping
    labels: np.ndarray
    out_of_fold: np.ndarray
    members: Sequence[Predictor]

    def merged(self, groups: np.ndarray) -> _Candidate:
        """With each group g replaced by `groups[g]`."""
        grouping = replace(self.grouping, partition=self.grouping.partition.renamed(groups))
        return _Candidate(grouping, groups[self.labels], groups[self.out_of_fold], self.members)


def make_task(
    features: Features,
    outcomes: Sequence[Column],
    arm: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray,
    options: Options,
    rng: np.random.Generator,
) -> Task:
    """Bin the outcomes of the training rows, `subsample_rows(rows, MOST_TRAINING_ROWS)`."""
    rows = subsample_rows(len(features), MOST_TRAINING_ROWS)
    outcomes = [outcome.take(rows) for outcome in outcomes]
    arm = arm[rows]
    needs_pilot = options.binning == "entropy" and not isinstance(options.bins, list)
    bins = _PILOT_BINS if needs_pilot else options.bins
    task = Task(
        features=features.take(rows),
        classes=classify(outcomes, arm, bins, options.binning),
        values=standardised([part.values for part in numeric_parts(outcomes)]),
        ranking=outcomes[0].values,
        arm=arm,
        arms=int(arm.max()) + 1,
        weights=weights[rows] / weights[rows].mean(),
        units=np.unique(units[rows], return_inverse=True)[1],
    )
    if not needs_pilot:
        return task
    pilot = fit_conditional(task, options, rng)
    partition = cluster(pilot.predictor.embed(task.features), task.weights, _PILOT_GROUPS)
    pilot_labels = partition.label(pilot.held_out_points)
    return replace(task, classes=classify(outcomes, arm, options.bins, "entropy", pilot_labels))


def learn_macrostates(
    task: Task, options: Options, rng: np.random.Generator, least_share: float = 0
) -> Learned:
    """Partition the rows so that x and x' share a group when P(Y | x) = P(Y | x').

    This is the observational partition of Chalupka, Perona and Eberhardt (2015). As in Chalupka,
    Eberhardt and Perona (2017), it is estimated by clustering a model's predictions. The choice
    of k and the sharpening of boundaries are our own: see `_Search`.

    `least_share` keeps every macrostate large enough to compare arms within it.
    """
    search = _Search(task, options, rng, least_share)
    best = search.best()
    grouping = best.grouping.ordered(best.labels, task.ranking, task.weights)
    members = [member.embed for member in best.members]
    return Learned(grouping, lambda: members, search.conditional.held_out, search.information(best))


def row_deviations(predicted: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's largest gap, over classes, between its probability and its group's mean."""
    means = group_means(predicted, labels, labels.max() + 1, weights)
    return np.abs(predicted - means[labels]).max(axis=1)


class _Search:
    """The choice among candidate groupings, by their gain in held-out log-likelihood.

    There are two kinds of candidate. *Plain* ones are k-means clusters of the predictions.
    *Merged* ones start from many fine cells, which are sharpened, merged and sharpened again.
    """

    def __init__(
        self, task: Task, options: Options, rng: np.random.Generator, least_share: float
    ) -> None:
        self._task = task
        self._options = options
        self._rng = rng
        self._least_share = least_share
        self.conditional = fit_conditional(task, options, rng)
        self._points = self.conditional.predictor.embed(task.features)
        first_split = self.conditional.held_out[:FOLDS].argmax(axis=0)
        self._likelihood = HeldOutLikelihood(task, first_split)
        self._seed = child_seed(rng)

        coarse = self._plain(_COARSE_BENCHMARK, restarts=0)
        gains = [self._gain(coarse), self._gain(self._plain(_FINE_BENCHMARK, restarts=0))]
        if self.conditional.held_out_probabilities is not None:
            gains.append(self._likelihood.model_gain(self.conditional.held_out_probabilities))
        self._available_gain = max(gains, key=np.sum)
        self._available = self._available_gain.sum()
        self._has_signal = self._finds_signal(coarse)
        self._can_sharpen = (
            isinstance(self.conditional.predictor, NetworkPredictor)
            and self._available > _SHARPENING_GAIN
            and (task.arms == 1 or len(task) >= _FEWEST_SHARPENED_TRIAL_ROWS)
        )

    def best(self) -> _Candidate:
        options = self._options
        if options.epsilon is not None:
            return self._coarsest_within(options.epsilon)
        if options.partitioner != "kmeans":
            partition = cluster(
                self._points, self._task.weights, options.k, options.partitioner, seed=self._seed
            )
            return self._candidate(partition)
        if options.k is None:
            return self._with_chosen_k()
        if options.k == 1 or not self._can_sharpen:
            return self._plain(options.k)
        return self._with_k(options.k, *self._fine_cells(options.k))

    def information(self, candidate: _Candidate) -> Information:
        if not self._has_signal:
            return Information(signal=False, kept=None, sliced=False)
        if self._available <= _LEAST_GAIN:  # too little for a share of it to be measured
            return Information(signal=True, kept=None, sliced=False)
        gain = self._gain(candidate)
        kept = float(np.clip(gain.sum() / self._available, 0, 1))
        shortfall_z = self._likelihood.z_score(self._available_gain - gain)
        sliced = kept < _COMPLETE_SHARE and shortfall_z > _SHORTFALL_Z
        return Information(signal=True, kept=kept, sliced=sliced)

    def _finds_signal(self, coarse: _Candidate) -> bool:
        likelihood = self._likelihood
        if likelihood.z_score(self._available_gain) > _SIGNAL_Z and self._available > _LEAST_GAIN:
            return True
        return likelihood.z_score(likelihood.first_order_gain(coarse.out_of_fold)) > _SCORE_Z

    def _with_chosen_k(self) -> _Candidate:
        """The fewest groups that harmless mergers reach; at least two, if there is a signal."""
        if not self._has_signal:
            return self._plain(1)
        cells, path = self._fine_cells(0)
        k = max(path.fewest, min(2, cells.grouping.k))
        best = self._with_k(k, cells, path)
        if self.information(best).sliced:
            for fewer in range(2, k):
                slices = self._plain(fewer)
                if self._explained(slices) >= _SLICES_EXPLAIN:
                    return slices
        elif path.borderline and k > 2:
            # The last group may be blur, which the others absorb once they are sharpened again.
            simpler = self._with_k(k - 1, cells, path)
            if self._likelihood.z_score(self._gain(best) - self._gain(simpler)) < _EXTRA_GROUP_Z:
                return simpler
        return best

    def _with_k(self, k: int, cells: _Candidate, path: MergePath) -> _Candidate:
        """The merged candidate with `k` groups where it is clearly good, and else the plain one."""
        plain = self._plain(k)
        if k not in path.groups:
            return plain
        merged = cells.merged(path.groups[k])
        if self._gain(merged).sum() < _SHARE_BEFORE_SHARPENING * self._available:
            return plain
        merged = self._sharpened(merged, _STEPS_FOR_GROUPS)
        shares = np.bincount(merged.labels, self._task.weights, k) / len(self._task)
        needed = max(_SHARE_AFTER_SHARPENING * self._available, self._gain(plain).sum())
        if self._gain(merged).sum() > needed and shares.min() > self._least_share:
            return merged
        return plain

    def _coarsest_within(self, epsilon: float) -> _Candidate:
        """The fewest groups whose deviation, average or worst, is at most `epsilon`."""
        task, measure = self._task, self._options.deviation
        predicted = probabilities(self.conditional.predictor, task.features)

        def deviation(candidate: _Candidate) -> float:
            gaps = row_deviations(predicted, candidate.labels, task.weights)
            return gaps.max() if measure == "worst" else np.average(gaps, weights=task.weights)

        least = np.inf
        for k in range(1, min(MAX_K, len(task) // _FEWEST_ROWS_A_GROUP) + 1):
            plain = self._plain(k, restarts=RESTARTS if k <= _FINE_CELLS else 0)  # to save time
            achieved = deviation(plain)
            if achieved <= epsilon:
                if k == 1:
                    return plain
                refined = self._with_k(k, *self._fine_cells(k))
                return refined if deviation(refined) <= epsilon else plain
            least = min(least, achieved)
        raise CflstatError(
            f"No partition into at most {k} macrostates meets {arg('epsilon', epsilon)}: the least"
            f" {measure} deviation found is {least:.3g}. Choose an epsilon above that."
        )

    def _fine_cells(self, least_k: int) -> tuple[_Candidate, MergePath]:
        """More groups than are wanted, of any size, and the order in which to merge them."""
        count = max(_FINE_CELLS, least_k + _SPARE_CELLS)
        cells = self._candidate(cluster(self._points, self._task.weights, count, restarts=0))
        cells = self._sharpened(cells, _STEPS_FOR_CELLS)
        return cells, self._likelihood.merge_path(cells.out_of_fold, cells.grouping.k)

    def _plain(self, k: int, restarts: int = RESTARTS) -> _Candidate:
        partition = cluster(
            self._points, self._task.weights, k, least_share=self._least_share, restarts=restarts
        )
        return self._candidate(partition)

    def _candidate(self, partition: Partition) -> _Candidate:
        return _Candidate(
            Grouping(self.conditional.predictor, partition),
            partition.label(self._points),
            partition.label(self.conditional.held_out_points),
            self.conditional.members,
        )

    def _sharpened(self, candidate: _Candidate, relative_steps: float) -> _Candidate:
        k = candidate.grouping.k
        if not self._can_sharpen or k == 1:
            return candidate
        assert isinstance(self.conditional.predictor, NetworkPredictor)
        features, held_out = self._task.features, self.conditional.held_out
        gate = sharpen(
            self._task,
            self.conditional.predictor.network,
            held_out,
            candidate.labels,
            self._likelihood.distributions(candidate.labels, k),
            relative_steps,
            self._rng,
            self._options.device,
        )
        # The nearest corner of the simplex is the most probable macrostate.
        grouping = Grouping(gate, Partition.nearest(np.eye(k)))
        out_of_fold = gate.network.out_of_fold(features, held_out, heads=1).argmax(axis=1)
        members = [replace(gate, network=gate.network.member(at)) for at in range(len(held_out))]
        return _Candidate(grouping, grouping.label(features), out_of_fold, members)

    def _gain(self, candidate: _Candidate) -> np.ndarray:
        return self._likelihood.grouping_gain(candidate.out_of_fold)

    def _explained(self, candidate: _Candidate) -> float:
        """The share of the predictions' variance that lies between groups."""
        weights, labels = self._task.weights, candidate.labels
        centres = group_means(self._points, labels, candidate.grouping.k, weights)
        overall = np.average(self._points, axis=0, weights=weights)
        within = weights @ (self._points - centres[labels]) ** 2
        total = weights @ (self._points - overall) ** 2
        return float(1 - within.sum() / total.sum())
