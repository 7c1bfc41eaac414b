"""From predicted distributions to macrostates, with the choice of their number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.folds import MOST_TRAINING_ROWS, scatter
from cflstat._base.limits import MAX_K
from cflstat._base.runtime import child_seed
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.learn.bins import classify
from cflstat.learn.conditional import FOLDS, fit_conditional, sharpen
from cflstat.learn.features import Features
from cflstat.learn.judge import Judge
from cflstat.learn.model import Grouping, Information, Learned
from cflstat.learn.partition import Partition, cluster, group_means
from cflstat.learn.predictors import NetworkPredictor, Predictor, probabilities
from cflstat.learn.task import Options, Task, standardised

_FINE_CELLS = 12
_PILOT_BINS = 20
# Held-out gain, in nats, below which no share of it can be measured.
_LEAST_GAIN = 2
# Held-out gain, in nats, below which moving boundaries would only chase noise.
_SHARPENING_GAIN = 30
# In a smaller trial the out-of-fold groups, which carry the effects, are too rough to gain by it.
_FEWEST_SHARPENED_TRIAL_ROWS = 1_000
_SLICES_KEEP = 0.9
# A score statistic that noise all but never reaches, though folds can double its variance.
_PLAIN_SIGNAL = 4.0
# Sharpening mends blur. Groups that keep less information than this lack more than sharp edges.
_MENDABLE = 0.9


@dataclass(frozen=True, eq=False)
class _Candidate:
    grouping: Grouping
    labels: np.ndarray
    held_out: np.ndarray
    members: Sequence[Predictor]


def make_task(
    features: Features,
    outcomes: Sequence[Column],
    arm: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray,
    options: Options,
    rng: np.random.Generator,
) -> Task:
    """Bin the outcomes of the training rows, which are `scatter(rows, MOST_TRAINING_ROWS)`."""
    rows = scatter(len(features), MOST_TRAINING_ROWS)
    outcomes, arm = [outcome.take(rows) for outcome in outcomes], arm[rows]
    parts = [p for one in outcomes for p in ([one] if one.ordered else one.indicators())]
    guided = options.binning == "entropy" and not isinstance(options.bins, list)
    bins = _PILOT_BINS if guided else options.bins
    task = Task(
        features.take(rows),
        classify(outcomes, arm, bins, options.binning),
        standardised([part.values for part in parts]),
        outcomes[0].values,
        arm,
        int(arm.max()) + 1,
        weights[rows] / weights[rows].mean(),
        np.unique(units[rows], return_inverse=True)[1],
    )
    if not guided:
        return task
    pilot = fit_conditional(task, options, rng)
    guide = cluster(pilot.predictor.embed(task.features), task.weights, 6)
    guiding = guide.label(pilot.held_out_points)
    return replace(task, classes=classify(outcomes, arm, options.bins, "entropy", guiding))


def learn_macrostates(
    task: Task, options: Options, rng: np.random.Generator, least_share: float = 0
) -> Learned:
    """`least_share` keeps every macrostate large enough to compare arms within it."""
    search = _Search(task, options, rng, least_share)
    best = search.best()
    grouping = best.grouping.ordered(best.labels, task.ranking, task.weights)
    members = [member.embed for member in best.members]
    return Learned(grouping, lambda: members, search.unseen, search.information(best))


def row_deviations(chances: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's largest gap, over classes, from the mean chances of its group."""
    means = group_means(chances, labels, labels.max() + 1, weights)
    return np.abs(chances - means[labels]).max(axis=1)


class _Search:
    """Plain clusters of the predictions compete, on held-out rows, with sharpened ones."""

    def __init__(
        self, task: Task, options: Options, rng: np.random.Generator, least_share: float
    ) -> None:
        self._task, self._options, self._rng, self._least_share = task, options, rng, least_share
        self._conditional = fit_conditional(task, options, rng)
        self._points = self._conditional.predictor.embed(task.features)
        self.unseen = self._conditional.unseen
        self._judge = Judge(task, self.unseen[:FOLDS].argmax(axis=0))
        self._seed = child_seed(rng)

        halved, fine = (self._kmeans(k, restarts=0) for k in (2, 6))
        gains = [self._gain(halved), self._gain(fine)]
        if self._conditional.held_out_chances is not None:
            gains.append(self._judge.model_gain(self._conditional.held_out_chances))
        self._full = max(gains, key=np.sum)
        self._signal = self._judge.clearness(self._full) > 1.5 and self._full.sum() > _LEAST_GAIN
        if not self._signal:
            slope = self._judge.first_order_gain(halved.held_out)
            self._signal = self._judge.clearness(slope) > _PLAIN_SIGNAL
        self._can_sharpen = (
            isinstance(self._conditional.predictor, NetworkPredictor)
            and self._full.sum() > _SHARPENING_GAIN
            and (task.arms == 1 or len(task) >= _FEWEST_SHARPENED_TRIAL_ROWS)
        )

    def best(self) -> _Candidate:
        k = self._options.k
        if self._options.epsilon is not None:
            return self._coarsest(self._options.epsilon)
        if self._options.partitioner != "kmeans":
            return self._clustered(k, self._options.partitioner)
        if k == 1 or (k is None and not self._signal):
            return self._kmeans(1)
        if k is not None and not self._can_sharpen:
            return self._kmeans(k)

        fine, maps, fewest, close = self._merges(k or 0)
        if k is not None:
            return self._of_size(k, fine, maps)
        size = max(fewest, min(2, fine.grouping.k))
        best = self._of_size(size, fine, maps)
        if self.information(best).sliced:
            slicings = (self._kmeans(fewer) for fewer in range(2, size))
            return next((one for one in slicings if self._explained(one) >= _SLICES_KEEP), best)
        if close and size > 2:
            # The last group may be blur, which the others absorb once they are sharpened again.
            simpler = self._of_size(size - 1, fine, maps)
            if self._judge.clearness(self._gain(best) - self._gain(simpler)) < 2:
                return simpler
        return best

    def _merges(self, k: int) -> tuple[_Candidate, dict[int, np.ndarray], int, bool]:
        cells = self._kmeans(max(_FINE_CELLS, k + 4), restarts=0, free=True)
        fine = self._sharpened(cells, effort=0.6)
        return fine, *self._judge.merge(fine.held_out, fine.grouping.k)

    def _coarsest(self, epsilon: float) -> _Candidate:
        task, measure = self._task, self._options.deviation
        chances, closest = probabilities(self._conditional.predictor, task.features), np.inf

        def deviation(candidate: _Candidate) -> float:
            gaps = row_deviations(chances, candidate.labels, task.weights)
            return gaps.max() if measure == "worst" else np.average(gaps, weights=task.weights)

        for k in range(1, min(MAX_K, len(task) // 5) + 1):
            plain = self._kmeans(k, restarts=4 * (k <= _FINE_CELLS))
            if (found := deviation(plain)) <= epsilon:
                sharp = self._of_size(k, *self._merges(k)[:2]) if k > 1 else plain
                return sharp if deviation(sharp) <= epsilon else plain
            closest = min(closest, found)
        raise CflstatError(
            f"No partition into at most {k} macrostates meets {arg('epsilon', epsilon)}: the least"
            f" {measure} deviation found is {closest:.3g}. Choose an epsilon above that."
        )

    def _of_size(self, k: int, fine: _Candidate, maps: dict[int, np.ndarray]) -> _Candidate:
        plain = self._kmeans(k)
        rough = _merged(fine, maps[k]) if k in maps else None
        if rough is None or self._gain(rough).sum() < _MENDABLE * self._full.sum():
            return plain
        merged = self._sharpened(rough, effort=1.2)
        shares = np.bincount(merged.labels, self._task.weights, k) / len(self._task)
        # On a smooth gradient sharpened boundaries have nowhere to settle, and follow the seed.
        needed = max(0.97 * self._full.sum(), self._gain(plain).sum())
        better = self._gain(merged).sum() > needed and shares.min() > self._least_share
        return merged if better else plain

    def information(self, candidate: _Candidate) -> Information:
        if not self._signal:
            return Information(signal=False, kept=None, sliced=False)
        if self._full.sum() <= _LEAST_GAIN:
            return Information(signal=True, kept=None, sliced=False)
        gain = self._gain(candidate)
        kept = float(np.clip(gain.sum() / self._full.sum(), 0, 1))
        return Information(
            True, kept, kept < 0.985 and self._judge.clearness(self._full - gain) > 1
        )

    def _gain(self, candidate: _Candidate) -> np.ndarray:
        return self._judge.grouping_gain(candidate.held_out)

    def _explained(self, candidate: _Candidate) -> float:
        """The share of the predictions' variance that lies between groups."""
        weights, labels = self._task.weights, candidate.labels
        centres = group_means(self._points, labels, candidate.grouping.k, weights)
        overall = np.average(self._points, axis=0, weights=weights)
        within, total = (weights @ (self._points - c) ** 2 for c in (centres[labels], overall))
        return float(1 - within.sum() / total.sum())

    def _kmeans(self, k: int, restarts: int = 4, free: bool = False) -> _Candidate:
        share = 0 if free else self._least_share
        weights = self._task.weights
        return self._candidate(
            cluster(self._points, weights, k, least_share=share, restarts=restarts)
        )

    def _clustered(self, k: int | None, partitioner: object) -> _Candidate:
        weights = self._task.weights
        return self._candidate(cluster(self._points, weights, k, partitioner, seed=self._seed))

    def _candidate(self, partition: Partition) -> _Candidate:
        return _Candidate(
            Grouping(self._conditional.predictor, partition),
            partition.label(self._points),
            partition.label(self._conditional.held_out_points),
            self._conditional.members,
        )

    def _sharpened(self, rough: _Candidate, effort: float) -> _Candidate:
        k = rough.grouping.k
        if not self._can_sharpen or k == 1:
            return rough
        distributions = self._judge.distributions(rough.labels, k)
        gate = sharpen(
            self._task,
            self._conditional,
            rough.labels,
            distributions,
            effort,
            self._rng,
            self._options.device,
        )
        grouping = Grouping(gate, Partition.nearest(np.eye(k)))
        features, network = self._task.features, gate.network
        held_out = network.held_out(features, self.unseen, heads=1).argmax(axis=1)
        members = [replace(gate, network=network.member(at)) for at in range(len(self.unseen))]
        return _Candidate(grouping, grouping.label(features), held_out, members)


def _merged(fine: _Candidate, groups: np.ndarray) -> _Candidate:
    grouping = replace(fine.grouping, partition=fine.grouping.partition.renamed(groups))
    return _Candidate(grouping, groups[fine.labels], groups[fine.held_out], fine.members)
