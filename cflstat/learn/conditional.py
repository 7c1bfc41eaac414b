"""Estimating the outcome's distribution given the covariates, with held-out predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from cflstat._base.folds import deal, scatter
from cflstat._base.runtime import child_seed
from cflstat.learn.features import Features, from_unseen
from cflstat.learn.foreign import fit_learner
from cflstat.learn.networks.losses import boundary_loss, class_loss
from cflstat.learn.networks.training import Schedule, Trainer
from cflstat.learn.predictors import (
    NetworkPredictor,
    Predictor,
    RegressorPredictor,
    probabilities,
    weigh_heads,
)
from cflstat.learn.task import Options, Task, effective_size

FOLDS = 4
_MOST_TILT_COLUMNS = 500
_FEWEST_STEPS = 250
_TILT = 0.5


@dataclass(frozen=True, eq=False)
class Conditional:
    """`unseen` marks, for each of the ensemble's `members`, the rows that it never trained on."""

    predictor: Predictor
    members: Sequence[Predictor]
    unseen: np.ndarray
    held_out_points: np.ndarray
    held_out_chances: np.ndarray | None


def schedule_for(weights: np.ndarray) -> Schedule:
    """Small samples get stronger penalties, and large ones longer training."""
    rows = effective_size(weights)
    scarcity = max(10_000 / rows, 1.0)
    return Schedule(
        steps=int(np.clip(6 * np.sqrt(len(weights)), _FEWEST_STEPS, 1_000)),
        batch=min(len(weights), 128 if len(weights) < 4_000 else 256),
        rate=0.03,
        lasso=scarcity**0.25 / np.sqrt(rows),
        decay=0.7 * scarcity**0.7 / rows,
    )


def fit_conditional(task: Task, options: Options, rng: np.random.Generator) -> Conditional:
    # Weak signals need more members to agree across seeds, and small samples can afford them.
    deals = 1 if options.learner is not None else int(np.clip(6_000 // len(task), 1, 4))
    folds = [deal(task.units, task.arm, FOLDS, rng) for _ in range(deals)]
    unseen = np.array([fold == part for fold in folds for part in range(fold.max() + 1)])
    if options.learner is not None:
        return _fit_foreign(task, options, unseen, child_seed(rng))
    trainer = _class_trainer(task, len(unseen), rng, options.device)
    loss = class_loss(trainer, task.classes, task.weights)
    schedule = schedule_for(task.weights)
    if task.arms > 1:
        # Long runs at the full rate can kill a member's units before they find a weak signal. That
        # blurs the ensemble little, but leaves the fold's rows without useful out-of-fold labels.
        schedule = replace(
            schedule, rate=schedule.rate * max(_FEWEST_STEPS / schedule.steps, 1 / 3)
        )
    trainer.train([np.flatnonzero(~rows) for rows in unseen], loss, schedule)
    network, head_weights = trainer.network(), task.classes.head_weights
    predictor = NetworkPredictor(network, head_weights, _tilt(task, np.arange(len(task))))
    tilts = [_tilt(task, np.flatnonzero(~rows)) for rows in unseen]
    members = [
        NetworkPredictor(network.member(at), head_weights, tilt) for at, tilt in enumerate(tilts)
    ]
    chances = network.held_out(task.features, unseen, len(head_weights))
    linear = from_unseen([partial(Features.linear, slopes=t) for t in tilts], task.features, unseen)
    points = weigh_heads(np.sqrt(chances) + linear, head_weights)
    return Conditional(predictor, members, unseen, points, chances)


def sharpen(
    task: Task,
    conditional: Conditional,
    labels: np.ndarray,
    distributions: np.ndarray,
    effort: float,
    rng: np.random.Generator,
    device: str,
) -> NetworkPredictor:
    """A network that assigns macrostates directly. Its members keep their `unseen` rows.

    Smooth predictions blur a boundary, and put the rows beside it in some third macrostate.
    Training on the macrostates' own `distributions` removes that.
    """
    assert isinstance(conditional.predictor, NetworkPredictor)
    unseen, trunk = conditional.unseen, conditional.predictor.network
    evidence = np.column_stack([task.classes.log_likelihood(one[None]) for one in distributions])
    trainer = Trainer(task.features, np.zeros(len(distributions)), len(unseen), rng, device, trunk)
    base = schedule_for(task.weights)
    schedule = replace(base, steps=int(effort * base.steps), rate=0.02, lasso=0.6 * base.lasso)
    loss = boundary_loss(trainer, labels, evidence, task.weights)
    trainer.train([np.flatnonzero(~rows) for rows in unseen], loss, schedule)
    return NetworkPredictor(trainer.network(), np.ones(1), np.zeros((0, 0)))


def _class_trainer(task: Task, members: int, rng: np.random.Generator, device: str) -> Trainer:
    shares = task.classes.shares(task.weights).ravel()
    # Padding classes start so unlikely that their gradient is exactly zero.
    start = np.where(shares > 0, np.log(np.maximum(shares, 1e-30)), -1e4)
    return Trainer(task.features, start, members, rng, device)


def _tilt(task: Task, rows: np.ndarray) -> np.ndarray:
    """Strongly shrunken slopes of the root probabilities on the plain covariates."""
    rows = rows[scatter(len(rows), 3_000)]
    classes, weights = task.classes.take(rows), task.weights[rows] / task.weights[rows].sum()
    shares = classes.shares(weights * len(rows))
    surprise = (classes.codes[:, :, None] == np.arange(classes.width)) - shares
    surprise *= ((classes.codes >= 0) / task.classes.head_weights)[:, :, None] / (
        2 * np.sqrt(shares + 1e-12)
    )
    x = task.features.dense[rows, : min(task.features.plain, _MOST_TILT_COLUMNS)].astype(float)
    weighted = x.T * weights
    surprise = surprise.reshape(len(rows), -1)
    ridge = np.linalg.solve(weighted @ x + np.eye(x.shape[1]), weighted @ surprise)
    by_level = np.zeros((task.features.levels, surprise.shape[1]))
    for codes in task.features.codes[rows].T:  # a level's dummy is 2, and it is nearly all ridge
        np.add.at(by_level, codes, 4 * weights[:, None] * surprise)
    return _TILT * np.vstack([ridge, by_level])


def _fit_foreign(task: Task, options: Options, unseen: np.ndarray, seed: int) -> Conditional:
    tasks = [task, *(task.take(np.flatnonzero(~rows)) for rows in unseen)]
    full, *members = Parallel(options.n_jobs)(
        delayed(fit_learner)(one, options, seed) for one in tasks
    )
    if isinstance(full, RegressorPredictor):
        points = from_unseen([member.embed for member in members], task.features, unseen)
        return Conditional(full, members, unseen, points, None)
    chances = from_unseen([partial(probabilities, one) for one in members], task.features, unseen)
    points = weigh_heads(np.sqrt(chances), full.head_weights)
    return Conditional(full, members, unseen, points, chances)
