"""Training in torch: all members of an ensemble advance in one batched product.

The networks are so small that autograd and torch.optim would cost more than the arithmetic,
so gradients and Adam are written out. The tests check the gradients against autograd.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import own_symbols
from cflstat._base.spelling import arg
from cflstat.learn.features import Features
from cflstat.learn.networks.network import Network
from cflstat.learn.networks.schedule import Schedule

with own_symbols():
    import torch
    from torch import Tensor

# Units in the two hidden layers. More would draw finer boundaries, at a cost in time and noise.
_HIDDEN = (32, 16)
# Initial SDs. A layer's is its gain over the root of its inputs. The first and last gains are
# small, so that a new network predicts little more than the overall distribution.
_LAYER_GAINS = (0.5, 1, 0.3)
_LOOKUP_SD = 0.05
_BIAS_SD = 0.1
# The lasso fades for inputs whose weights outgrow this norm, so that real signals are not shrunk.
_LASSO_KNEE = 0.3
# It reaches full strength after this share of the steps, so that inputs can first show their use.
_LASSO_WARM_UP = 0.25
# Inputs' norms change slowly, so the lasso measures them only once in this many steps.
_NORM_STEPS = 4
# Adam's 1 - beta1 and 1 - beta2. The second is ten times the usual, because runs are short.
_FIRST_MOMENT_RATE = 0.1
_SECOND_MOMENT_RATE = 0.01

# Positions in `Trainer.parameters` and `Trainer.gradients`
_FIRST_LAYER, _SECOND_LAYER, _OUTPUT_LAYER, _LOOKUP, _FIRST_BIAS, _SECOND_BIAS, _OUTPUT_BIAS = (
    range(7)
)

# (outputs as members by outputs by batch, the batch's rows, share of training done) -> gradient
LossGradient = Callable[[Tensor, Tensor, float], Tensor]


def find_device(device: str) -> torch.device:
    name = device
    if device == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        chosen = torch.device(name)
        torch.zeros(1, device=chosen).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise CflstatError(
            f"{arg('device', device)} is not available to torch here. Use 'cpu', or 'auto' for a"
            " GPU where there is one."
        ) from error
    return chosen


@contextmanager
def single_threaded() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Trainer:
    """The weights of an ensemble's members, and the means to train them.

    Each member minimises

        mean loss + decay / 2 * |weights|^2 + lasso * sum_j c * log(1 + |w_j| / c),

    where w_j are the first layer's weights from input j and c is `_LASSO_KNEE`. Near zero the last
    term is the group lasso (Yuan and Lin 2006), which drops whole inputs.
    """

    def __init__(
        self,
        features: Features,
        intercepts: np.ndarray,
        members: int,
        rng: np.random.Generator,
        device: str,
        warm_start: Network | None = None,
    ) -> None:
        """Outputs begin near `intercepts`; hidden layers begin as those of `warm_start`."""
        self.device = find_device(device)
        self._rng = rng
        self._dense = self.tensor(features.dense)
        self._codes = torch.as_tensor(features.codes, device=self.device)
        self._level_offsets = features.levels * torch.arange(members, device=self.device)

        sizes = (features.dense.shape[1], *_HIDDEN, len(intercepts))
        layers = [
            rng.normal(size=(members, outputs, inputs)) * gain / np.sqrt(max(inputs, 1))
            for inputs, outputs, gain in zip(sizes[:-1], sizes[1:], _LAYER_GAINS, strict=True)
        ]
        lookup = _LOOKUP_SD * rng.normal(size=(members, features.levels, _HIDDEN[0]))
        hidden_biases = [_BIAS_SD * rng.normal(size=(members, size, 1)) for size in _HIDDEN]
        if warm_start is not None:
            layers[:_OUTPUT_LAYER] = warm_start.layers[:_OUTPUT_LAYER]
            hidden_biases = list(warm_start.biases[:_OUTPUT_LAYER])
            lookup = warm_start.lookup
        output_bias = np.tile(intercepts[:, None], (members, 1, 1))
        arrays = [*layers, lookup, *hidden_biases, output_bias]

        # All parameters share one vector, so that a step of Adam is a few calls.
        self._flat = self.tensor(np.concatenate([array.ravel() for array in arrays]))
        self._flat_gradient = torch.zeros_like(self._flat)
        self._weight_count = sum(array.size for array in arrays[:_FIRST_BIAS])
        self.parameters = _split_like(self._flat, arrays)
        self.gradients = _split_like(self._flat_gradient, arrays)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(np.require(array, np.float32, ["C", "W"]), device=self.device)

    def network(self) -> Network:
        arrays = [parameter.cpu().numpy().copy() for parameter in self.parameters]
        return Network(tuple(arrays[:_LOOKUP]), tuple(arrays[_FIRST_BIAS:]), arrays[_LOOKUP])

    def train(self, rows: Sequence[np.ndarray], loss: LossGradient, schedule: Schedule) -> None:
        """Adam (Kingma and Ba 2015), with a rate that falls linearly to zero.

        Each member learns from its own entry of `rows`.
        """
        batches = torch.as_tensor(self._batches(rows, schedule), device=self.device)
        gradient = self._flat_gradient
        weights = self._flat[: self._weight_count]  # biases do not decay
        weights_gradient = gradient[: self._weight_count]
        first_moment = torch.zeros_like(gradient)
        second_moment = torch.zeros_like(gradient)
        beta1, beta2 = 1 - _FIRST_MOMENT_RATE, 1 - _SECOND_MOMENT_RATE
        with single_threaded(), torch.inference_mode():
            for step, batch in enumerate(batches):
                progress = step / schedule.steps
                self.backpropagate(batch, loss, progress)

                if step % _NORM_STEPS == 0:
                    divisors = self._lasso_divisors()
                lasso = schedule.lasso * min(1, progress / _LASSO_WARM_UP)
                for at, divisor in divisors.items():
                    self.gradients[at].addcdiv_(self.parameters[at], divisor, value=lasso)
                weights_gradient.add_(weights, alpha=schedule.decay)

                first_moment.lerp_(gradient, _FIRST_MOMENT_RATE)
                second_moment.mul_(beta2).addcmul_(gradient, gradient, value=_SECOND_MOMENT_RATE)
                second_moment.add_(1e-20)
                bias_correction = (1 - beta2 ** (step + 1)) ** 0.5 / (1 - beta1 ** (step + 1))
                rate = schedule.rate * (1 - progress) * bias_correction
                self._flat.addcdiv_(first_moment, second_moment.sqrt(), value=-rate)

    def backpropagate(self, batch: Tensor, loss: LossGradient, progress: float) -> None:
        """Fill `gradients` for the mean loss over `batch`, which is members by rows."""
        first, second, output, lookup, first_bias, second_bias, output_bias = self.parameters
        gradients = self.gradients
        members, size = batch.shape
        rows = batch.view(-1)

        inputs = self._dense.index_select(0, rows).view(members, size, self._dense.shape[1])
        hidden1 = torch.baddbmm(first_bias, first, inputs.mT)
        if lookup.numel():
            codes = self._codes.index_select(0, rows).view(members, size, -1)
            codes += self._level_offsets[:, None, None]
            hidden1 += lookup.view(-1, _HIDDEN[0])[codes].sum(2).mT
        hidden2 = torch.baddbmm(second_bias, second, hidden1.relu_()).relu_()
        outputs = torch.baddbmm(output_bias, output, hidden2)

        # The sign of a ReLU's value is its derivative.
        error = loss(outputs, rows, progress).div_(size)
        torch.bmm(error, hidden2.mT, out=gradients[_OUTPUT_LAYER])
        torch.sum(error, 2, keepdim=True, out=gradients[_OUTPUT_BIAS])
        error = torch.bmm(output.mT, error).mul_(hidden2.sign_())
        torch.bmm(error, hidden1.mT, out=gradients[_SECOND_LAYER])
        torch.sum(error, 2, keepdim=True, out=gradients[_SECOND_BIAS])
        error = torch.bmm(second.mT, error).mul_(hidden1.sign_())
        torch.bmm(error, inputs, out=gradients[_FIRST_LAYER])
        torch.sum(error, 2, keepdim=True, out=gradients[_FIRST_BIAS])
        if lookup.numel():
            by_level = gradients[_LOOKUP].view(-1, _HIDDEN[0]).zero_()
            by_row = error.mT.reshape(-1, _HIDDEN[0])
            for factor in codes.view(members * size, -1).T:
                if by_level.is_cuda:  # there index_add_ sums in no fixed order
                    by_level.index_put_((factor,), by_row, accumulate=True)
                else:
                    by_level.index_add_(0, factor, by_row)

    def _lasso_divisors(self) -> dict[int, Tensor]:
        """|w_j| + |w_j|^2 / c, by position: the penalty's gradient is w_j divided by this."""
        # A level of a large factor touches few rows, so its penalty is scaled like its gradient.
        level_scale = self.parameters[_LOOKUP].shape[1] ** 0.5
        divisors = {}
        for at, hidden_axis, scale in ((_FIRST_LAYER, 1, 1.0), (_LOOKUP, 2, level_scale)):
            if self.parameters[at].numel():
                squares = self.parameters[at].square().sum(hidden_axis, keepdim=True).add_(1e-8)
                divisors[at] = squares.sqrt().add_(squares, alpha=1 / _LASSO_KNEE).mul_(scale)
        return divisors

    def _batches(self, rows: Sequence[np.ndarray], schedule: Schedule) -> np.ndarray:
        """Steps by members by rows. Each member's rows are shuffled anew in each epoch."""
        needed = schedule.steps * schedule.batch
        batches = []
        for member_rows in rows:
            epochs = np.tile(member_rows, (needed // len(member_rows) + 1, 1))
            shuffled = self._rng.permuted(epochs, axis=1).ravel()[:needed]
            batches.append(shuffled.reshape(schedule.steps, -1))
        return np.stack(batches, axis=1)


def _split_like(flat: Tensor, arrays: Sequence[np.ndarray]) -> list[Tensor]:
    """Tensors with the shapes of `arrays` that share the memory of `flat`."""
    pieces = flat.split([array.size for array in arrays])
    return [piece.view(array.shape) for piece, array in zip(pieces, arrays, strict=True)]
