"""Estimating the outcome's distribution given the covariates, with out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from cflstat._base.folds import random_folds, subsample_rows
from cflstat._base.runtime import child_seed
from cflstat.learn.features import INDICATOR, Features, out_of_fold_mean
from cflstat.learn.foreign import fit_learner
from cflstat.learn.networks.losses import class_loss
from cflstat.learn.networks.schedule import FEWEST_STEPS, Schedule, schedule_for
from cflstat.learn.networks.training import Trainer
from cflstat.learn.predictors import (
    NetworkPredictor,
    Predictor,
    RegressorPredictor,
    probabilities,
    weigh_heads,
)
from cflstat.learn.task import Options, Task

# Each fold costs one more network, and leaves the others more rows.
FOLDS = 4
# Weak signals need more members to agree across seeds, and small samples can afford them: the
# split into folds is repeated as often as the sample fits into this many rows, up to a limit.
_REPETITION_ROWS = 6_000
_MOST_REPETITIONS = 4
# A trial's learning rate falls as its run lengthens, down to this share of the usual rate.
_LEAST_RATE_SHARE = 1 / 3
# Classes that only pad a head start so unlikely that their gradient is exactly zero.
_PADDING_LOGIT = -1e4
# The linear term must outweigh the noise of a network that found nothing, but not a real signal.
_LINEAR_WEIGHT = 0.5
# Its fit is rough by design, so these bounds on its cost lose little.
_MOST_LINEAR_ROWS = 3_000
_MOST_LINEAR_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Conditional:
    """A model of the outcome given the covariates.

    `held_out` is members by rows, and marks the rows that each of the `members` never trained on.
    From those members alone come a row's embedding, `held_out_points`, and its class
    probabilities, `held_out_probabilities`. A regressor has no probabilities.
    """

    predictor: Predictor
    members: Sequence[Predictor]
    held_out: np.ndarray
    held_out_points: np.ndarray
    held_out_probabilities: np.ndarray | None


def fit_conditional(task: Task, options: Options, rng: np.random.Generator) -> Conditional:
    """Estimate P(class of Y | X, arm), the first stage of Causal Feature Learning.

    By default one network is trained, by cross-entropy, without each fold. The final predictor
    averages their probabilities: a cross-validation ensemble (Krogh and Vedelsby 1995). A user's
    learner is fitted once without each fold, and once to all rows for the final predictor.
    """
    if options.learner is not None:
        return _fit_foreign(task, options, _held_out_rows(task, 1, rng), child_seed(rng))
    repetitions = int(np.clip(_REPETITION_ROWS // len(task), 1, _MOST_REPETITIONS))
    return _fit_networks(task, _held_out_rows(task, repetitions, rng), rng, options.device)


def _held_out_rows(task: Task, repetitions: int, rng: np.random.Generator) -> np.ndarray:
    splits = [random_folds(task.units, task.arm, FOLDS, rng) for _ in range(repetitions)]
    return np.array([folds == fold for folds in splits for fold in range(folds.max() + 1)])


def _fit_networks(
    task: Task, held_out: np.ndarray, rng: np.random.Generator, device: str
) -> Conditional:
    shares = task.classes.shares(task.weights).ravel()
    intercepts = np.where(shares > 0, np.log(np.maximum(shares, 1e-30)), _PADDING_LOGIT)
    training_rows = [np.flatnonzero(~rows) for rows in held_out]
    trainer = Trainer(task.features, intercepts, len(held_out), rng, device)
    trainer.train(training_rows, class_loss(trainer, task.classes, task.weights), _schedule(task))
    network = trainer.network()

    head_weights = task.classes.head_weights
    predictor = NetworkPredictor(network, head_weights, _linear_slopes(task, np.arange(len(task))))
    member_slopes = [_linear_slopes(task, rows) for rows in training_rows]
    members = [
        NetworkPredictor(network.member(at), head_weights, slopes)
        for at, slopes in enumerate(member_slopes)
    ]

    predicted = network.out_of_fold(task.features, held_out, len(head_weights))
    linear_terms = [partial(Features.linear, slopes=slopes) for slopes in member_slopes]
    linear = out_of_fold_mean(linear_terms, task.features, held_out)
    points = weigh_heads(np.sqrt(predicted) + linear, head_weights)
    return Conditional(predictor, members, held_out, points, predicted)


def _schedule(task: Task) -> Schedule:
    schedule = schedule_for(task.weights)
    if task.arms == 1:
        return schedule
    # Long runs at the full rate can kill a member's units before they find a weak signal. That
    # blurs the ensemble little, but leaves the fold's rows without useful out-of-fold labels.
    share = max(FEWEST_STEPS / schedule.steps, _LEAST_RATE_SHARE)
    return replace(schedule, rate=schedule.rate * share)


def _linear_slopes(task: Task, rows: np.ndarray) -> np.ndarray:
    """Strongly shrunken slopes of the root probabilities on the plain covariates. Our own device.

    Around a class's overall share p, sqrt(P(class | x)) is to first order sqrt(p) + E(r | x), where
    r = (indicator of the class - p) / (2 sqrt(p)). The slopes are those of a ridge regression of r
    (Hoerl and Kennard 1970), (X'WX + I)^-1 X'Wr. The weights W sum to 1, so the shrinkage does not
    fade as rows are added.
    """
    rows = rows[subsample_rows(len(rows), _MOST_LINEAR_ROWS)]
    classes = task.classes.take(rows)
    weights = task.weights[rows] / task.weights[rows].sum()
    shares = classes.shares(weights * len(rows))
    residuals = (classes.codes[:, :, None] == np.arange(classes.width)) - shares
    inverse_arm_share = (classes.codes >= 0) / task.classes.head_weights  # 0 outside the row's arm
    residuals *= inverse_arm_share[:, :, None] / (2 * np.sqrt(shares + 1e-12))
    residuals = residuals.reshape(len(rows), -1)

    x = task.features.dense[rows, : min(task.features.plain, _MOST_LINEAR_COLUMNS)].astype(float)
    weighted = x.T * weights
    slopes = np.linalg.solve(weighted @ x + np.eye(x.shape[1]), weighted @ residuals)

    # A level of a large factor holds so little weight that X'WX is negligible beside I. Its
    # dummy enters twice: once in X'Wr, and once in the prediction.
    by_level = np.zeros((task.features.levels, residuals.shape[1]))
    for codes in task.features.codes[rows].T:
        np.add.at(by_level, codes, INDICATOR**2 * weights[:, None] * residuals)
    return _LINEAR_WEIGHT * np.vstack([slopes, by_level])


def _fit_foreign(task: Task, options: Options, held_out: np.ndarray, seed: int) -> Conditional:
    tasks = [task, *(task.take(np.flatnonzero(~rows)) for rows in held_out)]
    predictor, *members = Parallel(options.n_jobs)(
        delayed(fit_learner)(one, options, seed) for one in tasks
    )
    if isinstance(predictor, RegressorPredictor):
        points = out_of_fold_mean([member.embed for member in members], task.features, held_out)
        return Conditional(predictor, members, held_out, points, None)
    classifiers = [partial(probabilities, member) for member in members]
    predicted = out_of_fold_mean(classifiers, task.features, held_out)
    points = weigh_heads(np.sqrt(predicted), predictor.head_weights)
    return Conditional(predictor, members, held_out, points, predicted)
