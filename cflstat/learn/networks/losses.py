"""What the networks are trained for, each as the gradient of a weighted loss."""

import numpy as np

from cflstat.learn.bins import Classes
from cflstat.learn.networks.training import LossGradient, Tensor, Trainer

_IMITATION_SHARE = 0.3


def class_loss(trainer: Trainer, classes: Classes, weights: np.ndarray) -> LossGradient:
    """Cross-entropy, summed over the heads that a row has."""
    mass = trainer.tensor((classes.codes >= 0) * weights[:, None])
    chosen = classes.codes[:, :, None] == np.arange(classes.width)
    targets = trainer.tensor(chosen.reshape(len(weights), -1) * weights[:, None].astype("f4"))

    def gradient(outputs: Tensor, rows: Tensor, done: float) -> Tensor:
        members, _, size = outputs.shape
        chances = outputs.view(members, -1, classes.width, size).softmax(2)
        chances.mul_(_gather(mass, rows, members).unsqueeze(2))
        return chances.view(outputs.shape).sub_(_gather(targets, rows, members))

    return gradient


def squared_loss(
    trainer: Trainer, values: np.ndarray, taken: np.ndarray, weights: np.ndarray
) -> LossGradient:
    """Half the squared error of the first output plus that of the arm `taken` marks."""
    design = np.column_stack([np.ones(len(taken)), taken[:, 1:]])
    packed = trainer.tensor(np.column_stack([values, weights, design]))

    def gradient(outputs: Tensor, rows: Tensor, done: float) -> Tensor:
        batch = _gather(packed, rows, len(outputs)).contiguous()
        error = outputs.mul_(batch[:, 2:]).sum(1, keepdim=True).sub_(batch[:, :1])
        return error.mul_(batch[:, 1:2]) * batch[:, 2:]

    return gradient


def boundary_loss(
    trainer: Trainer, labels: np.ndarray, log_likelihoods: np.ndarray, weights: np.ndarray
) -> LossGradient:
    """Imitate `labels`, then move each boundary to where the outcomes change.

    With macrostate chances g and a row's likelihoods L the loss is -log(sum(g L^t)) / t.
    At t = 1 it fits a mixture; as t falls it rewards putting each row wholly on one side.
    """
    imitated = trainer.tensor(np.eye(log_likelihoods.shape[1])[labels])
    relative = log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)
    evidence, mass = trainer.tensor(np.maximum(relative, -20)), trainer.tensor(weights[:, None])

    def gradient(outputs: Tensor, rows: Tensor, done: float) -> Tensor:
        members = len(outputs)
        chances = outputs.softmax(1)
        if done < _IMITATION_SHARE:
            error = chances.sub_(_gather(imitated, rows, members))
        else:
            power = 1 - 0.9 * (done - _IMITATION_SHARE) / (1 - _IMITATION_SHARE)
            posterior = outputs.add_(_gather(evidence, rows, members), alpha=power).softmax(1)
            error = chances.sub_(posterior).div_(power)
        return error.mul_(_gather(mass, rows, members))

    return gradient


def _gather(table: Tensor, rows: Tensor, members: int) -> Tensor:
    return table.index_select(0, rows).view(members, -1, table.shape[1]).mT
