"""What the networks are trained for, each as the gradient of a weighted loss in the outputs."""

import numpy as np

from cflstat.learn.bins import Classes
from cflstat.learn.networks.training import LossGradient, Tensor, Trainer

# This share of the steps only imitates the labels, so that boundaries start where they were.
_IMITATION_SHARE = 0.3
# The likelihood's exponent then falls from 1 by this much. It stays positive, as it is a divisor.
_EXPONENT_DROP = 0.9
# A floor, in nats below a row's best macrostate, that bounds the influence of one outcome.
_LEAST_LOG_RATIO = -20


def class_loss(trainer: Trainer, classes: Classes, weights: np.ndarray) -> LossGradient:
    """Cross-entropy, summed over the heads that a row has.

    In each head the gradient is weight * (softmax(outputs) - indicator of the row's class).
    """
    head_weights = trainer.tensor((classes.codes >= 0) * weights[:, None])
    indicators = classes.codes[:, :, None] == np.arange(classes.width)
    targets = trainer.tensor(indicators.reshape(len(weights), -1) * weights[:, None].astype("f4"))

    def gradient(outputs: Tensor, rows: Tensor, progress: float) -> Tensor:
        members, _, batch_size = outputs.shape
        probabilities = outputs.view(members, -1, classes.width, batch_size).softmax(2)
        probabilities.mul_(_gather(head_weights, rows, members).unsqueeze(2))
        return probabilities.view(outputs.shape).sub_(_gather(targets, rows, members))

    return gradient


def squared_loss(
    trainer: Trainer, values: np.ndarray, in_arm: np.ndarray, weights: np.ndarray
) -> LossGradient:
    """Half the squared error, where `in_arm` is rows by arms.

    Output 0 is the mean in the first arm, and output a is arm a's difference from it, so that
    weight decay shrinks the arms towards one another.
    """
    design = np.column_stack([np.ones(len(in_arm)), in_arm[:, 1:]])
    packed = trainer.tensor(np.column_stack([values, weights, design]))  # one gather a step

    def gradient(outputs: Tensor, rows: Tensor, progress: float) -> Tensor:
        batch = _gather(packed, rows, len(outputs)).contiguous()
        value, weight, dummies = batch[:, :1], batch[:, 1:2], batch[:, 2:]
        error = outputs.mul_(dummies).sum(1, keepdim=True).sub_(value)
        return error.mul_(weight) * dummies

    return gradient


def boundary_loss(
    trainer: Trainer, labels: np.ndarray, log_likelihoods: np.ndarray, weights: np.ndarray
) -> LossGradient:
    """Imitate `labels` by cross-entropy, then move each boundary to where the outcomes change.

    With g_j the network's probability of macrostate j, and L_j the likelihood of the row's outcome
    in it, the second loss is -log(sum_j g_j L_j^t) / t. At t = 1 that fits the gate of a mixture
    of experts (Jacobs, Jordan, Nowlan and Hinton 1991). Lowering t, which rewards putting each row
    wholly on one side, is our own addition. The gradient is (g - posterior) / t, where
    posterior_j is proportional to g_j L_j^t.
    """
    indicators = trainer.tensor(np.eye(log_likelihoods.shape[1])[labels])
    relative = log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)
    log_ratios = trainer.tensor(np.maximum(relative, _LEAST_LOG_RATIO))
    row_weights = trainer.tensor(weights[:, None])

    def gradient(outputs: Tensor, rows: Tensor, progress: float) -> Tensor:
        members = len(outputs)
        gate = outputs.softmax(1)
        if progress < _IMITATION_SHARE:
            error = gate.sub_(_gather(indicators, rows, members))
        else:
            exponent = 1 - _EXPONENT_DROP * (progress - _IMITATION_SHARE) / (1 - _IMITATION_SHARE)
            posterior = outputs.add_(_gather(log_ratios, rows, members), alpha=exponent).softmax(1)
            error = gate.sub_(posterior).div_(exponent)
        return error.mul_(_gather(row_weights, rows, members))

    return gradient


def _gather(table: Tensor, rows: Tensor, members: int) -> Tensor:
    """The table's `rows`, laid out like the outputs: members by columns by batch."""
    return table.index_select(0, rows).view(members, -1, table.shape[1]).mT
