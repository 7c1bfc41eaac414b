"""Moving the boundaries between macrostates to where the outcomes change."""

from dataclasses import replace

import numpy as np

from cflstat.learn.networks.losses import boundary_loss
from cflstat.learn.networks.network import Network
from cflstat.learn.networks.schedule import schedule_for
from cflstat.learn.networks.training import Trainer
from cflstat.learn.predictors import NetworkPredictor
from cflstat.learn.task import Task

# Lower than in the first training, because the hidden layers start from trained weights.
_LEARNING_RATE = 0.02
# A sharp boundary needs large weights, so the lasso has only this share of its usual strength.
_LASSO_SHARE = 0.6


def sharpen(
    task: Task,
    network: Network,
    held_out: np.ndarray,
    labels: np.ndarray,
    distributions: np.ndarray,
    relative_steps: float,
    rng: np.random.Generator,
    device: str,
) -> NetworkPredictor:
    """An ensemble that gives each macrostate's probability. The method is our own.

    Smooth predictions blur a boundary, and clustering puts the rows beside it in some third
    macrostate. Here each macrostate's outcome distribution is held fixed (`distributions`, which
    is macrostates by heads by classes), and only the assignment is learned: see `boundary_loss`.

    Each member starts from its hidden layers in `network`, and again leaves out its `held_out`
    rows. `relative_steps` is the length of training, as a multiple of the usual.
    """
    log_likelihoods = np.column_stack(
        [task.classes.log_likelihood(distribution[None]) for distribution in distributions]
    )
    intercepts = np.zeros(len(distributions))
    trainer = Trainer(task.features, intercepts, len(held_out), rng, device, warm_start=network)
    usual = schedule_for(task.weights)
    schedule = replace(
        usual,
        steps=int(relative_steps * usual.steps),
        rate=_LEARNING_RATE,
        lasso=_LASSO_SHARE * usual.lasso,
    )
    loss = boundary_loss(trainer, labels, log_likelihoods, task.weights)
    trainer.train([np.flatnonzero(~rows) for rows in held_out], loss, schedule)
    return NetworkPredictor(trainer.network(), np.ones(1), np.zeros((0, 0)))
